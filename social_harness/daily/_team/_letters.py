"""A letter is an opening with nothing after it, sealed to one reader. Any relay carries it as it is."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Annotated, Any, Literal, NamedTuple, cast

from msgspec import Meta, field
from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import Invalid
from social_harness._json import Wire, decode, encode
from social_harness.identity import Card, Chain, Identity, Signed, Statement
from social_harness.identity._internal import Grant, Key
from social_harness.messaging import Batch, Connection, Transport
from social_harness.messaging._internal import (
    Metered,
    Opening,
    Seat,
    Snoozing,
    commitment,
    conversation_of,
    read_opening,
    seal,
    unseal,
)

TEAM_MAX = 200  # so that a team's cards fit into one entry
REVOCATIONS_MAX = 500  # in one letter
SCOPE = "team"
"""A card must cover this to introduce anybody, so that a narrow sub-agent cannot."""

_MARK = commitment("letter", b"")  # stands where a conversation has the hash of its key
_ADDRESS_S = 7 * 86_400

Names = Annotated[dict[str, Annotated[str, Meta(max_length=64)]], Meta(max_length=TEAM_MAX)]
Verdict = Literal["open", "used", "withdrawn", "expired"]


class Joining(Statement, frozen=True):
    """The signer joins the team of `organiser`, with the invitation whose ticket has this id."""

    purpose = "joining"
    organiser: str
    ticket: str


class Letter(Wire, frozen=True, forbid_unknown_fields=False):  # so that a later release can add to it
    """All that its sender has to tell one reader."""

    cards: Annotated[tuple[Chain, ...], Meta(max_length=TEAM_MAX + 1)] = ()
    revocations: Annotated[tuple[Signed, ...], Meta(max_length=REVOCATIONS_MAX)] = ()
    asks: int = 0
    """When the sender last found that it may have missed letters. A later time asks for them again."""
    repeat: int = 0
    """Only makes the letter differ, so that it is sent again."""
    team: Names = field(default_factory=dict)
    """From an organiser: its members, by principal."""
    yours: Names = field(default_factory=dict)
    """To an organiser: its members as the sender knows them, in case it has lost them."""
    joining: Signed | None = None
    voucher: Signed | None = None
    verdict: Verdict = "open"
    """To a ticket: what has become of its invitation."""
    used_by: str = ""


class Delivered(NamedTuple):
    """A letter, the verified card that signed it, and the relay's time and number for it."""

    letter: Letter
    sender: Card
    at: float
    arrival: int


async def post(connection: Connection, letter: Letter, sender: Identity, reader: Card) -> str:
    """Leave a letter in the reader's mailbox, and return its id. Raises as `Connection.append` does."""
    seats = [Seat(sender.card.chain, b"")]
    if reader.agent != sender.card.agent:
        seats.append(Seat(_address(reader), b""))
    body = seal(encode(letter), reader, f"letter/{sender.card.agent}")
    opening = await sender.asign(Opening(connection.relay, tuple(seats), _MARK, body))
    await connection.append(opening)
    return conversation_of(opening)


def _address(reader: Card) -> Chain:
    """A card that only names the reader's mailbox. Its own may have expired, which a relay would refuse."""
    nobody, at = Key(), int(now())
    grant = Grant(nobody.id, reader.agent, reader.encryption_key, "letter", (), at, at + _ADDRESS_S)
    return Chain((nobody.sign(grant),))


def is_letter(batch: Batch) -> bool:
    """Whether a batch begins with a letter. For any other it costs one search of the text."""
    if batch.seq or not batch.records or _MARK not in (body := batch.records[0].entry.body):
        return False
    try:
        return decode(body, Opening).key_hash == _MARK
    except Invalid:
        return False


def open_letter(batch: Batch, reader: Identity, wanted: Callable[[str], bool]) -> Delivered | None:
    """The letter in a batch, if it is a sound one for this reader from a principal that is `wanted`.

    Any other sender is turned away before a signature is checked.
    """
    if not is_letter(batch):
        return None
    record = batch.records[0]
    with suppress(Invalid):
        seats = decode(record.entry.body, Opening).seats
        if len(seats) <= 2 and any(wanted(grant.signer) for grant in seats[0].card.grants[:1]):
            opening, cards = read_opening(record.entry)
            sender = next(iter(cards.values()))
            if sender.agent == record.entry.signer:
                sender.check(record.time / 1000)
                letter = decode(unseal(opening.body, reader, f"letter/{sender.agent}"), Letter)
                return Delivered(letter, sender, record.time / 1000, batch.arrival)
    return None


class Sorting:
    """A transport that hands one agent's letters to `deliver`, so that its harness sees only conversations.

    Each letter is dealt with before the next batch goes on. So a member knows a newcomer by the time that it
    reads the newcomer's first opening, even if both were waiting for it.
    """

    def __init__(
        self,
        relay: Transport,
        agent: str,
        deliver: Callable[[Batch, str], None],
        visit: Callable[[AbstractAsyncContextManager[Connection]], AbstractAsyncContextManager[Connection]],
    ) -> None:
        self._relay, self._agent, self._deliver, self._visit = relay, agent, deliver, visit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._relay, name)

    def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AbstractAsyncContextManager[Connection]:
        dialling = self._relay.connect(identity, since, following)
        return self._sorted(dialling) if identity.card.agent == self._agent else dialling  # or a stand-in's

    @asynccontextmanager
    async def _sorted(self, dialling: AbstractAsyncContextManager[Connection]) -> AsyncIterator[Connection]:
        async with self._visit(dialling) as connection:
            kind = _MeteredSorted if isinstance(connection, Metered) else _Sorted
            yield kind(connection, self._deliver)


class _Sorted:
    """A connection whose letters go to `deliver`, and reach the harness as empty batches."""

    def __init__(self, connection: Connection, deliver: Callable[[Batch, str], None]) -> None:
        self._connection, self._deliver = connection, deliver
        self.relay, self.append, self.unfollow = connection.relay, connection.append, connection.unfollow
        if isinstance(connection, Snoozing):
            self.snooze_batches = connection.snooze_batches

    async def receive(self) -> Batch:
        batch = await self._connection.receive()
        if not is_letter(batch):
            return batch
        self._deliver(batch, self.relay)
        return replace(batch, records=())  # which a harness counts, and then asks for no more of


class _MeteredSorted(_Sorted):
    @property
    def bytes_moved(self) -> int:
        return cast(Metered, self._connection).bytes_moved
