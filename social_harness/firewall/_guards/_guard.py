"""What every guard does for one conversation. The gate calls these in the order in which they stand here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from social_harness._exposure import Exposure, Prospect
from social_harness._json import leaves
from social_harness._moves import Option
from social_harness.firewall._protocols import Effect

OPENING = ""
"""Stands for the opening where a step is named."""

Objection = Callable[[Exposure], str | None]
"""Says why we cannot afford an exposure, if we cannot."""


class Place(NamedTuple):
    """Where in a conversation we make a move. A later one in the same step takes its place."""

    step: str
    visit: int


class Proposal(NamedTuple):
    """A move or an opening of ours that is not yet signed. An opening's fields are its parameters."""

    option: Option
    fields: Mapping[str, Any]
    place: Place
    exposure: Exposure | None = None
    """None if the policy has no use for it, and it was not worked out."""

    @property
    def held(self) -> list[Any]:
        """The values in the field that the act holds."""
        return list(leaves(self.fields.get(self.option.holds))) if self.option.holds else []


class Guard:
    """Protects one kind of thing. This base class lets all pass, so a guard says only what it minds."""

    def narrow(self, option: Option) -> Option | None:
        """An act without the listed values that we may not use, or None if it could not then be made."""
        return option

    def objection(self, step: str) -> Objection | None:
        """A test for the exposures of many moves in this step, against things as they stand now.

        None if this guard has no use for an exposure in this conversation.
        """
        return None

    def check(self, proposal: Proposal) -> None:
        """Raises `Refused` unless the move may be made."""

    def permits(self, prospect: Prospect) -> bool:
        """Whether this guard bounds an effect, so that the principal need not be asked about it."""
        return False

    def reserve(self, proposal: Proposal) -> None:
        """Set aside what a move promises. It has just passed `check`."""

    def predecessors(self, effect: Effect) -> set[str]:
        """The conversations that must be settled before this effect is judged."""
        return set()

    def authorise(self, effect: Effect, prospect: Prospect, reserved: bool) -> str | None:
        """Raises `Refused` if the effect must not happen. Returns a doubt, if the principal must decide.

        `reserved` says whether it lies within an exposure for which `reserve` was called.
        """
        return None

    def begin(self, effect: Effect, prospect: Prospect, reserved: bool) -> None:
        """Set aside what an authorised effect takes, since others go on while its handler works."""
