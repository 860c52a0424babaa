"""Finds, when a harness starts, the names that a policy has misspelt and the protections that cannot work.

Under version 2 a sure mistake stops the harness. Under version 1 it is a warning, so as to break nothing.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from social_harness._errors import InputError, suggest
from social_harness.firewall._policy import Limit, Policy, lists
from social_harness.firewall._protocols import Handler, Resource, Stock

NEAR = 0.75  # how alike two words are if one is a slip for the other; "pya" and "pay" are anagrams instead

_RESOURCE = "span", "available", "openings", "secrets", "authority", "cancel"
_STOCK = "uses", "left"

log = logging.getLogger("social_harness")


class Vocabulary(NamedTuple):
    """The names that the bundled norms use. Other norms can use any."""

    acts: Mapping[str, Collection[str]]
    """By norm."""
    roles: Mapping[str, Collection[str]]
    params: Collection[str]
    args: Mapping[str, Collection[str]]
    """By effect, those that are numbers."""


class Surroundings(NamedTuple):
    """What a harness has, beside its policy."""

    handlers: Collection[Handler]
    tools: Mapping[str, Collection[str] | None]
    """The guarded tools, each with the names of its arguments, or None if it can have any."""
    vocabulary: Callable[[], Vocabulary]
    has_approver: bool
    has_journal: bool
    agent_remembers: bool = False


class Problem(NamedTuple):
    place: str
    cause: str
    hint: str | None = None
    sure: bool = False
    """If not, the policy may be meant as it stands."""


def check_handler(handler: Handler) -> None:
    """Protection goes by the methods that a handler has, so one that lacks a few would silently get none."""
    for kind, methods, most_by_chance in (("resource", _RESOURCE, 1), ("stock", _STOCK, 0)):
        present = [name for name in methods if callable(getattr(handler, name, None))]
        telling = [name for name in present if name not in ("cancel", "left")]  # any handler might have these
        if len(telling) > most_by_chance and len(present) < len(methods):
            missing = ", ".join(name for name in methods if name not in present)
            cause = f"{type(handler).__name__} is a {kind} without {missing}"
            raise InputError(cause, place="effects", hint="add that, or nothing will guard it")


def report(policy: Policy, around: Surroundings) -> None:
    """Raise the first sure mistake in a policy of version 2, and log all else."""
    if policy.unsafe_allow_all:
        return
    found = list(problems(policy, around))
    for problem in found:
        if problem.sure and policy.version > 1:
            raise InputError(problem.cause, place=f"policy: {problem.place}", hint=problem.hint)
    for problem in found:
        log.warning(
            "policy: %s: %s%s", problem.place, problem.cause, f"; {problem.hint}" if problem.hint else ""
        )


def problems(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    for place, names in {
        "limits": [limit.do for limit in policy.limits],
        "approvals.effects": policy.approvals.effects,
        "standing": [rule.do for rule in policy.standing],
    }.items():
        yield from _effects(place, names, around)
    for limit in policy.limits:
        yield from _argument("limits", limit, around)
    yield from _norm_words(policy, around)
    yield from _inoperative(policy, around)


def check_limits(limits: Iterable[Limit], args: Mapping[str, Collection[str]], around: Surroundings) -> None:
    """Raises `InputError` for a conversation's limit that bounds nothing. `args` are its effects' numbers."""
    for limit in limits:
        known = [names for do, names in [*args.items(), *around.tools.items()] if lists([do], limit.do)]
        if not known:
            cause = f"{limit.do!r} is neither an effect of this norm nor a guarded tool"
            raise InputError(cause, place="limits", hint=suggest(limit.do, [*args, *around.tools]))
        if limit.arg and not any(names is None or lists(names, limit.arg) for names in known):
            hint = suggest(limit.arg, {name for names in known for name in names or ()})
            raise InputError(f"{limit.do} has no number called {limit.arg!r}", place="limits", hint=hint)


def _effects(place: str, names: Iterable[str], around: Surroundings) -> Iterator[Problem]:
    here = {do for handler in around.handlers for do in handler.handles} | around.tools.keys()
    for name in names:
        if not lists(here, name):
            bundled = around.vocabulary().args
            if lists(bundled, name):
                yield Problem(place, f"no handler or guarded tool here carries out {name!r}")
            else:
                hint = suggest(name, here | bundled.keys())
                yield Problem(place, f"{name!r} is neither an effect nor a guarded tool", hint, sure=True)


def _argument(place: str, limit: Limit, around: Surroundings) -> Iterator[Problem]:
    """An effect that lacks the argument is refused, so a slip here fails closed, but it would puzzle."""
    if not limit.arg:
        return
    tools = [names for do, names in around.tools.items() if lists([do], limit.do)]
    handled = any(lists(handler.handles, limit.do) for handler in around.handlers)
    bundled = [names for do, names in around.vocabulary().args.items() if lists([do], limit.do)]
    known = {name for names in (*tools, *bundled) for name in names or ()}
    if None not in tools and not lists(known, limit.arg):
        sure = bool(tools and not handled) or _is_slip(limit.arg, known)
        if sure or bundled:
            cause = f"no guarded tool or bundled norm gives {limit.do} a number called {limit.arg!r}"
            yield Problem(place, cause, suggest(limit.arg, known), sure)


def _norm_words(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """A word that no bundled norm has may be another norm's, unless it looks like a slip."""
    scoped = [name for rule in policy.standing for name in rule.norms]
    scoped += [name for fact in policy.facts.values() for name in fact.norms or ()]
    if not (scoped or policy.approvals.acts or policy.admission.refuse or policy.admission.params):
        return
    words = around.vocabulary()
    norms = words.acts.keys()
    acts = {name for norm, acts in words.acts.items() for act in acts for name in (act, f"{norm}.{act}")}
    seats = {*norms, *(f"{norm}.{role}" for norm, roles in words.roles.items() for role in roles)}
    for place, kind, names, known in [
        ("approvals.acts", "act", policy.approvals.acts, acts),
        ("admission.refuse", "name or role", policy.admission.refuse, seats),
        ("admission.params", "parameter", policy.admission.params, words.params),
        ("norms", "name", [name for name in scoped if len(name) != 64], norms),
    ]:
        for name in names:
            if not lists(known, name):
                sure = _is_slip(name, known) or ("." in name and lists(norms, name.partition(".")[0]))
                yield Problem(place, f"no bundled norm has the {kind} {name!r}", suggest(name, known), sure)


def _inoperative(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    rules = policy.approvals
    if policy.version == 1:
        unguarded = [each for each in around.handlers if not isinstance(each, Resource | Stock)]
        if names := [f"{type(each).__name__} ({', '.join(each.handles)})" for each in unguarded]:
            cause = f"in version 1 there is no limit on what an agent can consent to for {', '.join(names)}"
            yield Problem("version", cause, "write version = 2, and give them [[limits]]")
        return
    if not around.has_approver and (rules.commitments or rules.acts or rules.effects):
        yield Problem("approvals", "the harness has no approver, so all that needs an approval is refused")
    if not around.has_journal and any(
        each.total is not None or each.times is not None for each in policy.limits
    ):
        yield Problem("limits", "the harness has no journal, so its totals start afresh with every start")
    if around.agent_remembers and policy.facts:
        cause = "this agent remembers across conversations, so it is shown only each fact's `otherwise`"
        yield Problem("facts", cause)


def _is_slip(word: str, known: Collection[str]) -> bool:
    plain = word.casefold()
    return bool(get_close_matches(plain, known, 1, NEAR)) or sorted(plain) in map(sorted, known)
