"""Which of the principal's private facts a conversation's turns are shown.

A model cannot leak what it was never shown, and no filter can stop a model that knows. So a turn sees a fact
only if everybody who could hear of it from there may learn it. Nor is a hidden fact filtered from what the
agent says: a refusal would tell a model that its guess was right.
"""

import hashlib
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from social_harness._json import canonical
from social_harness.firewall._context import Context
from social_harness.firewall._policy import lists


def allowed(context: Context) -> set[str]:
    """The facts that all the members may learn in this norm, and so may their hosts, and whoever asked."""
    return {
        name
        for name, (fact, readers) in context.state.facts.items()
        if readers >= context.audience.keys()
        and readers >= context.hosts()
        and (fact.norms is None or lists(fact.norms, *context.norm_names))
    }


def seen(context: Context) -> set[str]:
    """The facts that may have shaped anything that our agent does in this conversation."""
    if not (context.enforced and context.state.facts):
        return set(context.state.facts)
    if context.state.agent_remembers:
        return set()
    inherited = context.invitation.mandate.facts
    return allowed(context) if inherited is None else allowed(context).intersection(inherited)


def showable(context: Context) -> set[str]:
    """The facts that a turn is shown now."""
    names = seen(context)
    # Whoever holds a revoked key is not the contact whom the policy names.
    shunned = names and context.enforced and any(map(context.state.shunned, context.audience.values()))
    return set() if shunned else names


def fingerprints(context: Context, names: Iterable[str]) -> set[str]:
    """Facts as the journal names them. A later policy may give a name to another value, for other readers."""
    facts = context.state.facts
    return {hashlib.sha256(canonical([name, facts[name][0].value])).hexdigest() for name in names}


def shown(context: Context) -> dict[str, Any]:
    """For each fact, its value or its `otherwise`. One that has neither is not even named."""
    state = context.state
    if not state.facts:
        return {}
    known = showable(context)
    return {
        name: deepcopy(fact.value) if name in known else fact.otherwise
        for name, (fact, _) in state.facts.items()
        if name in known or fact.otherwise is not None
    }
