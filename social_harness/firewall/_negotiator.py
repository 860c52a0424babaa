"""What the firewall asks of the library's own calendars, beyond what it asks of any resource.

A negotiation must know which times are cheap before the ledger is charged for them, since whatever reaches
the agent's menu counts as told. So the calendar ranks the times, and the firewall rations them in that order.
The methods are private, which keeps them out of what users' resources must implement and may rely on.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeGuard

from social_harness.firewall._protocols import Resource


class Reply(Protocol):
    """What one member did with one turn, as the log has it."""

    @property
    def step(self) -> str: ...

    @property
    def member(self) -> str: ...

    @property
    def fields(self) -> Mapping[str, Any]: ...


class Progress(NamedTuple):
    """How far a conversation has got."""

    step: str = ""
    visit: int = 0
    replies: Sequence[Reply] = ()


class Poll(NamedTuple):
    """The occasion on which a calendar is asked about some times."""

    conversation: str
    norm: str
    """A bundled norm's name, or any other's hash."""
    params: Mapping[str, Any]
    progress: Progress
    me: str
    others: Collection[str]
    asker: str | None
    """Whose wish it is, if the ledger applies to it."""


class Offer(NamedTuple):
    """A calendar's answer."""

    ranks: Mapping[Any, tuple[float, ...]]
    """The times that can be promised. Those with the lowest rank are offered first."""
    disliked: Collection[Any] = ()
    """Times that are kept back for now, whether or not they are free."""
    most: int | None = None
    """How many are worth charging to the ledger."""
    binding: bool = False
    """Whether the time that we name is booked at once, so that one is enough."""


class Negotiator(Resource, Protocol):
    """A calendar that weighs times, and knows who attends its meetings."""

    def _offer(self, values: Collection[Any], poll: Poll) -> Offer:
        """Which of the values to offer."""

    def _overhear(self, poll: Poll) -> None:
        """Take note of a conversation whose effects are about to be carried out."""

    def _title(self, event: str) -> str:
        """What the owner knows a commitment as, or "" if there is none."""

    def _attends(self, event: str, start: float, principal: str) -> bool:
        """Whether a principal is among the attendees of the occurrence that begins then."""

    async def _excuse(self, event: str, start: float, principal: str) -> None:
        """Strike an attendee off that occurrence."""


def negotiates(handler: object) -> TypeGuard[Negotiator]:
    return hasattr(handler, "_offer")
