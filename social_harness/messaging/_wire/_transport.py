"""How a member talks to a relay. The embedded relay, a WebSocket and a simulated network all fit this."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, runtime_checkable

from social_harness._errors import Error
from social_harness._json import Wire
from social_harness.identity import Identity, Signed
from social_harness.messaging._wire._entries import Count, Hash, Record

NO_SEAT = "this relay has no such conversation in which you have a seat"
"""The one refusal whose words are part of the protocol: it tells a member that the relay has lost its log."""
SNOOZE_S_MAX = 60
"""The longest that a snooze lasts. One that asks for more gets this."""


class Disconnected(Error):
    """The relay cannot be reached just now. Whether an append got through is unknown, so send it again."""


class Batch(Wire, frozen=True):
    """Consecutive records of one conversation, and a receipt for the last of them."""

    number: Count  # 0, 1, 2... on each connection, so that a lost frame shows
    conversation: Hash
    arrival: Count  # the conversation's place among all of the relay's; it rises, but may skip
    seq: Count  # of the first record
    previous: str  # the head before that record, empty before entry 0; with it a fork can be proved
    records: tuple[Record, ...]
    receipt: Signed
    more: bool = False
    """Whether the relay already holds later records. An older relay never says so."""


class Connection(Protocol):
    """One agent's session. Both coroutines raise `Disconnected` once it is broken."""

    @property
    def relay(self) -> str:
        """The key that signs the receipts."""

    async def append(self, entry: Signed) -> None:
        """Return once the entry or opening is durable, or raise `Refused`. Sending it again is harmless."""

    async def receive(self) -> Batch:
        """Wait for more of a followed conversation. New ones come from entry 0, in order of arrival."""

    def unfollow(self, conversation: str) -> None:
        """Ask for no more of it. Batches that are on their way may still come."""


@runtime_checkable
class Metered(Protocol):
    """A connection that can show progress, so that a slow one is not taken for dead."""

    @property
    def bytes_moved(self) -> int:
        """Grows while frames move in either direction, even in the middle of one. Pings do not count."""


@runtime_checkable
class Snoozing(Protocol):
    """A connection on which a member who cannot act yet may ask not to be woken for every entry."""

    def snooze_batches(self, conversation: str, length: int, seconds: float) -> None:
        """Ask the relay to hold back the batches of a followed conversation for a while.

        It sends no more until the log has `length` records, or `seconds` have passed. Then it sends all that
        is waiting, as one batch if it fits.

        This is only a hint about timing: order and content never change, and it may be ignored. It replaces
        any earlier snooze, so one whose length has been reached lifts that. A decline or a timeout ends it,
        and so does the end of the connection. The member's own entry comes back at once, with whatever is
        before it, and the snooze goes on. Batches that are on their way may still come.
        """


class Transport(Protocol):
    """A way to reach a relay. `Relay` and `Remote` are the two that come with the library.

    A harness takes any object with this method, such as a wrapper that logs or delays what passes. Its
    attribute `pinned` says whether it knows the relay's key by more than the relay's own word. To carry
    attachments, a wrapper also passes on the method `transfer`.
    """

    def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AbstractAsyncContextManager[Connection]:
        """Log in as `identity`, and stay connected while the block runs.

        The connection follows each of the agent's conversations whose arrival is above `since`, from
        entry 0, and each one in `following`, from the sequence number given there. A card that expired
        in the last 30 days gets only the latter.

        Raises `Disconnected` if a later try may work, and `Refused` if it will not.
        """
