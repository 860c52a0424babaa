"""What a member and a relay server say over a WebSocket. docs/relay-protocol.md is the specification."""

from typing import Annotated, Any

from msgspec import Meta

from social_harness._json import Wire
from social_harness.identity import Signed
from social_harness.identity._internal import Chain, Statement
from social_harness.messaging._wire._entries import ENTRY_BYTES_MAX, Count, Hash
from social_harness.messaging._wire._transport import Batch

VERSION = 1
# Unknown keys are errors, so `Batch.more` is sent only where both ends have agreed on this subprotocol.
MORE: Any = "social-harness.more"

LOGIN_BYTES_MAX = 64 << 10
FRAME_BYTES_MAX = 2 * ENTRY_BYTES_MAX + (128 << 10)  # escaping can double an entry
FOLLOWING_MAX = 25_000
APPENDS_AT_ONCE = 64
WINDOW_BYTES = 512 << 10  # of batches on their way or unread; the last may overshoot
FRAME_COST_BYTES = 1000  # what a frame counts for against the rate, beside its length
BURST_S = 10

HANDSHAKE_S = 10
PING_S = 20
CLOSE_S = 2

Nonce = Annotated[bytes, Meta(min_length=16, max_length=16)]
Reason = Annotated[str, Meta(max_length=1000)]


class Login(Statement, frozen=True):
    """Proves that an agent holds its key. It is good for one connection, to one relay, at one host."""

    purpose = "login"
    relay: str
    host: str
    challenge: Nonce
    nonce: Nonce


class Admission(Statement, frozen=True):
    """Proves that the relay holds its key."""

    purpose = "admission"
    login: Hash


class Frame(Wire, frozen=True):
    """One WebSocket message. Its tag travels as the key `type`."""


class Challenge(
    Frame, frozen=True, tag="challenge", forbid_unknown_fields=False
):  # so that a later version is named as such
    version: int
    relay: str = ""
    challenge: bytes = b""


class Hello(Frame, frozen=True, tag="hello"):
    card: Chain
    login: Signed


class Welcome(Frame, frozen=True, tag="welcome"):
    admission: Signed
    bytes_per_second: Annotated[int, Meta(gt=0)]


class Follow(Frame, frozen=True, tag="follow"):
    since: Count
    following: Annotated[dict[Hash, Count], Meta(max_length=FOLLOWING_MAX)]


class Append(Frame, frozen=True, tag="append"):
    id: Count
    entry: Signed


class Answer(Frame, frozen=True, tag="answer"):
    id: Count
    refused: Reason | None = None


class Records(Frame, frozen=True, tag="records"):
    batch: Batch


class Credit(Frame, frozen=True, tag="credit"):
    """The member has dealt with this many more bytes of `records` frames."""

    bytes: Count


class Unfollow(Frame, frozen=True, tag="unfollow"):
    conversation: Hash


class Bye(Frame, frozen=True, tag="bye"):
    why: Reason
    retry: bool


# What may come at each point. They are `Any` since a type checker takes no union for a class.
GREETINGS: Any = Challenge | Bye
VERDICTS: Any = Welcome | Bye
REQUESTS: Any = Append | Credit | Unfollow
REPLIES: Any = Answer | Records | Bye
