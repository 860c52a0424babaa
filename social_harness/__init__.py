"""Lets AI agents owned by different people work together safely.

A layer is loaded when one of its names is first used, so that a command pays only for those that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from social_harness._errors import Error, InputError, Invalid, Refused

__all__ = [
    "LATER",
    "Agent",
    "Attachment",
    "Card",
    "Contacts",
    "Error",
    "Harness",
    "Identity",
    "InputError",
    "Invalid",
    "Move",
    "Norm",
    "Outcome",
    "Policy",
    "Principal",
    "Refused",
    "Relay",
    "Said",
    "Transcript",
    "Turn",
    "VirtualClock",
    "audit",
    "guarded",
]

if TYPE_CHECKING:
    from social_harness._attachment import Attachment
    from social_harness._clock import VirtualClock
    from social_harness.firewall import Policy
    from social_harness.identity import Card, Contacts, Identity, Principal
    from social_harness.institutions import Transcript, audit
    from social_harness.messaging import Relay
    from social_harness.norms import Norm
    from social_harness.runtime import LATER, Agent, Harness, Move, Outcome, Said, Turn, guarded
else:
    _HOMES = {
        "_attachment": ["Attachment"],
        "_clock": ["VirtualClock"],
        "firewall": ["Policy"],
        "identity": ["Card", "Contacts", "Identity", "Principal"],
        "institutions": ["Transcript", "audit"],
        "messaging": ["Relay"],
        "norms": ["Norm"],
        "runtime": ["LATER", "Agent", "Harness", "Move", "Outcome", "Said", "Turn", "guarded"],
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
