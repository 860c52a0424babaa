"""What the library's other packages need of a `Harness`.

These are functions and not methods, so that they are no part of what users are promised.
"""

from typing import Any

from social_harness._intervals import IntervalSet
from social_harness.firewall import Policy
from social_harness.identity import Identity
from social_harness.runtime._harness import Harness
from social_harness.runtime._turn import Agent


def shows_facts(harness: Harness) -> bool:
    """Whether a harness has private facts, and takes its agent to forget them between conversations."""
    return bool(harness._policy.facts) and not harness._surroundings().agent_remembers


def policy_of(harness: Harness) -> Policy:
    """A harness's policy, whether or not it is running."""
    return harness._policy


def sibling(harness: Harness, identity: Identity, agent: Agent | None, **options: Any) -> Harness:
    """A harness for another identity, with the same relay and the same clock."""
    return Harness(identity, agent, relay=harness._relay, clock=harness._clock, **options)


def carries_out(harness: Harness, handler: Any) -> bool:
    """Whether a harness follows up its outcomes with this calendar, which may be inside a wrapper."""
    return any(getattr(each, "_follow_up", None) == handler._follow_up for each in harness._effects)


async def contested(harness: Harness, patience_s: float) -> IntervalSet:
    """The time that a running harness's open conversations want, after a wait for them to end."""
    return await harness._started().firewall.contested(patience_s)


def reconnect(harness: Harness) -> None:
    """Have a running harness log in to its relay afresh, as it must once its card has changed."""
    harness._router._client.reconnect(at_once=True)


def unfinished(harness: Harness) -> int:
    """How many conversations a running harness is still in."""
    return len(harness._router)


async def relay_trouble(harness: Harness, patience_s: float) -> str:
    """Why a running harness cannot reach its relay just now, or "" if the relay answers within that time."""
    return await harness._router.probe(patience_s)
