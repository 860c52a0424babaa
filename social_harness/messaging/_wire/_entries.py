"""What members and relays sign, and how entries chain into a log. The relay can read all of this."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta

from social_harness._errors import Invalid
from social_harness._json import Wire, decode
from social_harness.identity import Card, Chain, Signed, Statement
from social_harness.identity._internal import Seconds, signed_body

ENTRY_BYTES_MAX = 1 << 20
MEMBERS_MAX = 500
_SIGNATURE_BYTES = 64
RECORD_OVERHEAD_BYTES = 500  # what a record takes beside its body, in memory or on disk

Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**53)]
Milliseconds = Annotated[int, Meta(ge=0, le=253402300799000)]  # since 1970, up to the year 9999


class Seat(Wire, frozen=True, gc=False):  # every member keeps one for every other
    """A member's card, and the conversation key sealed to it."""

    card: Chain
    key: bytes


class Opening(Statement, frozen=True):
    """Entry 0. Its hash is the conversation's id, so every later entry is bound to all that it pins."""

    purpose = "opening"
    relay: str
    seats: Annotated[tuple[Seat, ...], Meta(min_length=1, max_length=MEMBERS_MAX)]
    key_hash: Hash
    body: bytes
    expires: Seconds | None = None  # no relay takes it from then on, so nobody need remember it for ever


class Entry(Statement, frozen=True):
    """What a member adds to a conversation after its opening.

    It names the turn that it answers and the latest head that its author had seen, not the entry before
    it: members who speak at once would otherwise race for one place. The body is encrypted. A timeout needs
    none and a decline may have none, so that a member who cannot open the key can still decline.
    """

    purpose = "entry"
    conversation: Hash
    kind: Literal["say", "timeout", "decline"]
    turn: Count
    seen: Hash
    body: bytes = b""


class Receipt(Statement, frozen=True):
    """The relay's word for a log up to and including `seq`. The head covers every entry and time in it."""

    purpose = "receipt"
    conversation: Hash
    seq: Count
    head: Hash


class Record(Wire, frozen=True):
    """An entry with the time that the relay gave it, in milliseconds since 1970."""

    time: Milliseconds
    entry: Signed


def size_of(records: Iterable[Record]) -> int:
    """Roughly the memory that they take."""
    return sum(len(record.entry.body) + RECORD_OVERHEAD_BYTES for record in records)


def conversation_of(opening: Signed) -> str:
    """The id of the conversation that this opens."""
    return opening.digest().hex()


def next_head(head: str, seq: int, record: Record) -> str:
    """The head once `record` has place `seq`. The head before entry 0 is the empty string."""
    return chain(head, seq, record.time, record.entry.digest().hex())


def chain(head: str, seq: int, time: int, digest: str) -> str:
    """`next_head` for someone who has only the entry's digest."""
    return hashlib.sha256(f"social-harness/1/head\n{head}\n{seq}\n{time}\n{digest}".encode()).hexdigest()


def read_opening(
    signed: Signed, verify_card: Callable[[Chain], Card] = Card.verify, parsed: Opening | None = None
) -> tuple[Opening, dict[str, Card]]:
    """Verify an opening and its cards, which are returned by agent key, in the order of the seats.

    `parsed` is its body, if the caller has decoded that already.
    """
    body = signed_body(_sized(signed), Opening)
    opening = parsed or decode(body, Opening)
    cards = {card.agent: card for card in (verify_card(seat.card) for seat in opening.seats)}
    if len({card.principal for card in cards.values()}) < len(opening.seats):
        raise Invalid("a principal or agent has two seats")
    if signed.signer not in cards:
        raise Invalid("the opener has no seat")
    return opening, cards


def read_entry(signed: Signed) -> Entry:
    """Verify the size and signature of an entry that is not an opening, or raise `Invalid`."""
    return decode(signed_body(_sized(signed), Entry), Entry)


def read_unverified_entry(signed: Signed) -> Entry:
    """Like `read_entry`, but of the signature it checks only the size, so that no padding can hide there."""
    if len(signed.signature) != _SIGNATURE_BYTES:
        raise Invalid("the entry's signature does not verify")
    return decode(_sized(signed).body, Entry)


def read_entries(records: Iterable[Record]) -> list[Entry]:
    """`read_entry` for each of these, up to the first that is bad.

    The curve's arithmetic and the parser evict each other from the processor's caches, so each has a run.
    """
    bodies, entries = [], []
    with suppress(Invalid):
        for record in records:
            bodies.append(signed_body(_sized(record.entry), Entry))
    with suppress(Invalid):
        for body in bodies:
            entries.append(decode(body, Entry))
    return entries


def _sized(signed: Signed) -> Signed:
    if len(signed.body) > ENTRY_BYTES_MAX or not signed.body.isascii():
        raise Invalid(f"an entry is ASCII, and at most {ENTRY_BYTES_MAX:,} bytes")
    return signed
