"""What passes between a `Member` and its driver: what to write down, what to do, and what was remembered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from social_harness._conversation import Status
from social_harness.identity import Signed
from social_harness.messaging import Record
from social_harness.messaging._internal import Entry
from social_harness.norms._internal import Due

Ending = Literal["ended", "declined", "abandoned"]


class State(Enum):
    """Where a member stands in its conversation. `_member` has the ways from one state to the next."""

    ADMITTING = auto()
    """The firewall has yet to say whether we take part."""
    FOLLOWING = auto()
    """We wait for our turn, and time out whoever lets a deadline pass."""
    DECIDING = auto()
    """It is our turn, and we have signed nothing for it."""
    SENDING = auto()
    """Our entry for this turn is on its way."""
    LEAVING = auto()
    """Time is up, or the relay's clock and ours disagree. We make no move, but our promises stand."""
    SETTLING = auto()
    """It has ended, and we carry out our effects."""
    CLOSING = auto()
    """We tell the others and our principal how it went."""
    DONE = auto()


class TurnOver(Exception):
    """The log has left the turn for which a move was made."""


class Purpose:
    """What an entry of ours is for. We sign one entry for each. Journals store these strings."""

    DECLINE = "decline"
    ENDORSE = "endorse"
    REPORT = "report"
    OPENING = "visit 0"

    @staticmethod
    def move(visit: int) -> str:
        return f"visit {visit}"

    @staticmethod
    def reveal(visit: int) -> str:
        return f"reveal {visit}"


class Sent(NamedTuple):
    """Bytes that we signed. The note stays with us: an opening's brief, or the act behind a commitment."""

    entry: Signed
    note: bytes = b""


class Unsigned(NamedTuple):
    """An entry that waits for a key that is kept elsewhere. It is saved with its note once it is signed."""

    purpose: str
    entry: Entry
    note: bytes = b""


Outgoing = Signed | Unsigned
"""A request that has an `Unsigned` entry asks only for its signature. Answer with `signed`."""


class ClearedMove(NamedTuple):
    """A move that the norm and the firewall allow, ready to be signed.

    In a sealed step it is only a commitment, and the note is the act to reveal later.
    """

    plaintext: bytes
    note: bytes = b""


class EffectResult(NamedTuple):
    """What became of one of our effects. `why` names members by their principals."""

    status: Status
    why: str = ""


class Delivery(NamedTuple):
    """What our principal was last told of a conversation, and when."""

    status: Ending
    provisional: bool
    at: float


@dataclass(frozen=True)
class Saved:
    """What the journal remembers of a conversation, beside its records."""

    records: int = 0
    sent: Mapping[str, Sent] = field(default_factory=dict)
    results: Sequence[EffectResult] = ()
    delivery: Delivery | None = None


# Writes. The driver commits them together, before it acts on the request that comes with them.


@dataclass(frozen=True)
class SaveRecords:
    """Add these records, from number `seq` on, to our copy of the log."""

    seq: int
    records: Sequence[Record]
    receipt: Signed


@dataclass(frozen=True)
class SaveEntry:
    """Keep an entry that we have signed, so that a restart sends the same one."""

    purpose: str
    sent: Sent


@dataclass(frozen=True)
class SaveResult:
    """Keep what became of one of our effects, so that it is not run again."""

    index: int
    result: EffectResult


@dataclass(frozen=True)
class SaveDelivery:
    """Keep what our principal has been told."""

    delivery: Delivery


@dataclass(frozen=True)
class Finish:
    """Nothing more is to be done, now or after a restart."""


@dataclass(frozen=True)
class HoldAgain:
    """Have the firewall hold what a move promised, which a restored journal had lost."""

    promised: Any


@dataclass(frozen=True)
class Release:
    """Have the firewall let go of our holds, and learn from how the conversation went."""

    ended: bool


Write = SaveRecords | SaveEntry | SaveResult | SaveDelivery | Finish | HoldAgain | Release


# Requests. A member repeats its request until it gets the answer, or no longer needs one.


@dataclass(frozen=True)
class Admit:
    """Ask the firewall whether to take part. Answer with `admitted` or `refused`."""

    took_part: bool
    """Whether the log shows that we did so already, in a life that the journal has lost."""


@dataclass(frozen=True)
class CatchUp:
    """Get the rest of the log. Answer with `receive`, or with `log_lost` if the relay has no such log."""


@dataclass(frozen=True)
class AskForMove:
    """Choose our move for this turn. Answer with `submit` or `withdraw`, from any task and at any time."""

    turn: int
    until: float
    """By when, so that the move can still reach the relay in time."""


@dataclass(frozen=True)
class Send:
    """Get this entry into the log. It needs no answer, since it comes back in a batch."""

    entry: Outgoing


@dataclass(frozen=True)
class SendBlind:
    """Hand this entry to a relay whose batches we no longer believe. Answer with `acknowledged`."""

    entry: Outgoing


@dataclass(frozen=True)
class RunEffect:
    """Put one of our effects to the effect gate. Answer with `effect_done`."""

    index: int
    due: Due
    consented: bool


@dataclass(frozen=True)
class Deliver:
    """Give the outcome to our principal. Answer with `delivered`."""

    status: Ending
    why: str
    provisional: bool
    effects: Sequence[tuple[Due, EffectResult]] = ()


Request = Admit | CatchUp | AskForMove | Send | SendBlind | RunEffect | Deliver


class Ready(NamedTuple):
    """What a member needs now. With no request it only waits, for a batch or for `wake_at`."""

    writes: Sequence[Write]
    request: Request | None
    wake_at: float
