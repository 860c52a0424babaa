"""What a relay needs of its storage. Several relay processes may share one store."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from social_harness.identity import Signed
from social_harness.messaging._wire._blobs import Blob
from social_harness.messaging._wire._entries import Record

PAGE_RECORDS_MAX = 256
PAGE_BYTES_MAX = 1 << 20  # of entries' bodies; one entry always fits


@dataclass(frozen=True, slots=True)
class Write:
    """A checked entry. An opening has `agents`, and the time when it or one of its cards runs out.

    A decline or a timeout is `urgent`: it may change whose turn it is, so no reader is kept waiting for it.
    """

    conversation: str
    entry: Signed
    agents: tuple[str, ...] = ()
    expires: int = 0
    urgent: bool = False


class Place(NamedTuple):
    """Where a conversation stands among the relay's, and how many records it has."""

    conversation: str
    arrival: int
    length: int


@dataclass(slots=True)
class Page:
    """Consecutive records from `seq`, with the head before the first and the head after each."""

    conversation: str
    arrival: int
    seq: int
    records: list[Record]
    heads: list[str]

    @property
    def end(self) -> int:
        return self.seq + len(self.records)


class Store(Protocol):
    """Keeps the relay's key, its logs and their blobs.

    Every coroutine raises `Disconnected` if the storage fails. A commit may then have happened or not.
    """

    seed: bytes  # of the relay's key, kept from the first time that the store was opened
    shared: bool  # with other processes; such a store works only while `watch` runs

    async def commit(self, writes: Sequence[Write], at: float) -> tuple[list[Page], set[str]]:
        """Chain what is new, in order, durably and all or nothing. `at` is in seconds since 1970.

        Returns what each conversation gained, and the conversations that are gone. Arrivals become
        visible in order, so whoever has seen one can never miss an earlier one.
        """

    async def probe(self) -> None:
        """Make a durable write that leaves no trace, and needs as much room as the last failed commit."""

    async def holds(self, entry: Signed) -> bool:
        """Whether this very entry has been committed."""

    async def read(self, conversation: str, seq: int) -> tuple[Page | None, int]:
        """A page from `seq`, if the log reaches that far, and the log's length."""

    async def places(self, agent: str, conversations: Collection[str]) -> list[Place]:
        """Those of `conversations` in which `agent` has a seat."""

    async def mailbox(self, agent: str, since: int, count: int) -> list[Place]:
        """The first `count` of the agent's conversations whose arrival is above `since`, in order."""

    async def arrivals(self) -> int:
        """The latest arrival."""

    async def expire(self, before: int, time: int) -> bool:
        """Delete some conversations whose last record is older than `before`. Returns whether more remain.

        Their ids are kept until the openings expire: a second opening would make the relay contradict itself.
        """

    async def has_conversation(self, conversation: str) -> bool:
        """Whether it has been opened, and has not been deleted."""

    async def has_blob(self, name: str) -> bool:
        """Whether its upload has begun."""

    async def put_piece(self, agent: str, blob: Blob, number: int, piece: bytes, time: int) -> bool:
        """Keep a piece durably, unless it is kept already. False if it continues no upload of this agent."""

    async def piece(self, agent: str, blob: Blob, number: int) -> bytes | None:
        """A piece, if the blob is whole and the agent has a seat in its conversation."""

    async def sweep_blobs(self, time: int) -> bool:
        """Delete some pieces of blobs that nobody can get. Returns whether there were any.

        An upload may rest for a day, and a whole blob may wait as long for its conversation to be opened.
        """

    async def watch(
        self, grew: Callable[[str, int], None], arrived: Callable[[str], None], ready: Callable[[], None]
    ) -> None:
        """Report what other processes commit: a conversation's new length, or an agent's new mail.

        Nothing is missed between the call of `ready` and the end, which is an error or a cancellation.
        """

    def close(self) -> None:
        """Let go of the file or the connections."""


def for_operator(error: BaseException) -> str:
    """A store's error with its notes, which may name files and hosts and so are not for members."""
    return ": ".join([str(error), *getattr(error, "__notes__", ())])
