"""Tells the firewall what a harness has beside its policy, so that it can report what cannot work."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from social_harness._errors import InputError
from social_harness._settings import convert_settings
from social_harness.firewall import Limit, Policy
from social_harness.firewall._internal import UNPINNED, Surroundings, Vocabulary, check_limits
from social_harness.messaging import Transport
from social_harness.norms import Norm
from social_harness.runtime._arguments import require

Limits = Iterable[Mapping[str, Any]]
"""Each is written like one `[[limits]]` table of a policy."""

log = logging.getLogger("social_harness")


@cache
def vocabulary() -> Vocabulary:
    """The names that the bundled norms use. It reads them all, so it is called only when needed."""
    norms = [Norm.load(name) for name in Norm.names()]
    acts = [act for norm in norms for step in norm.steps.values() for act in step.acts.values()]
    return Vocabulary(
        acts={norm.name: {act for step in norm.steps.values() for act in step.acts} for norm in norms},
        roles={norm.name: set(norm.roles) for norm in norms},
        params={name for norm in norms for name in norm.params},
        args=_numbers(norms),
        harmless={act.name for act in acts if not (act.consents or act.approval)},
    )


def read_limits(limits: Limits, norm: Norm, around: Surroundings) -> tuple[Limit, ...]:
    """The limits that a caller gives for one conversation. Raises `InputError` if one would bound nothing."""
    require(
        isinstance(limits, Iterable) and not isinstance(limits, str), "limits", limits, "a list of limits"
    )
    if not (given := [limits] if isinstance(limits, Mapping) else list(limits)):
        return ()
    read = convert_settings({"version": 2, "limits": given}, Policy, "limits").limits
    check_limits(read, _numbers([norm]), around)
    return read


def is_pinned(transport: Transport, policy: Policy) -> bool:
    """Whether we know the relay by more than its own word. A transport of the user's own has to say so."""
    matters = not (policy.admission.relays or policy.unsafe_allow_all)
    pinned = getattr(transport, "pinned", None)
    if pinned is not None and not callable(pinned):  # a method would pass for True, whatever it returns
        if matters and not pinned:
            log.warning("policy: %s: %s; %s", *UNPINNED[:3])
        return bool(pinned)
    if matters:
        cause = f"{type(transport).__name__} does not say whether its relay's key is pinned"
        hint = "give it an attribute `pinned` that is True or False, or list the relay in `admission.relays`"
        if policy.version > 1:
            raise InputError(cause, place="relay", hint=hint)
        log.warning("%s, so any relay that it reaches is accepted; %s", cause, hint)
    return True


def remembers(agent: object) -> bool:
    """Whether an agent says that it keeps state, or is a method or `partial` of one that does."""
    if agent is None:
        return False
    inner = [agent.func, *agent.args] if isinstance(agent, partial) else [getattr(agent, "__self__", None)]
    return bool(getattr(agent, "remembers", False)) or any(map(remembers, inner))


def _numbers(norms: Iterable[Norm]) -> dict[str, set[str]]:
    """For each effect of these norms, the arguments that are numbers."""
    numbers: defaultdict[str, set[str]] = defaultdict(set)
    for effect in (effect for norm in norms for effects in norm.ends.values() for effect in effects):
        numbers[effect.do] |= {name for name, arg in effect.args.items() if arg.type.kind == "int"}
    return dict(numbers)
