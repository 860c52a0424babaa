"""What a member and a relay server say over a WebSocket. docs/relay-protocol.md is the specification."""

import struct
from typing import Annotated, Any

from msgspec import Meta, Raw
from msgspec.structs import replace

from social_harness._errors import Invalid
from social_harness._json import Wire, decode, encode
from social_harness.identity import Chain, Signed, Statement
from social_harness.messaging._wire._blobs import Blob
from social_harness.messaging._wire._entries import ENTRY_BYTES_MAX, Count, Hash
from social_harness.messaging._wire._transport import Batch

VERSION = 1

# A later addition cannot be a key of a frame, since unknown keys are errors. These are in the HTTP handshake.
PROGRESS: Any = "social-harness.progress"
"""A subprotocol. Where it is agreed, the relay sends `Batch.more` and progress reports."""
SNOOZES: Any = "social-harness.snoozes"
"""A subprotocol. It is all that `PROGRESS` is, and the member may also send `Snooze`."""
BLOBS: Any = "social-harness.blobs"
"""A subprotocol. Where it is agreed, the connection carries blobs and no entries, with progress reports."""
PROGRESS_REPORT = struct.Struct("!Q")
"""The payload of an unasked pong: how many bytes of frames the relay has received on this connection."""
RESUMING = "Social-Harness-Resuming"
"""A request header: how many conversations `follow` will name. An expired card needs at least one."""

LOGIN_BYTES_MAX = 64 << 10
FRAME_BYTES_MAX = 2 * ENTRY_BYTES_MAX + (128 << 10)  # escaping can double an entry
FOLLOWING_MAX = 25_000
APPENDS_AT_ONCE = 64
WINDOW_BYTES = 512 << 10  # of batches on their way or unread; the last may overshoot
FRAME_COST_BYTES = 1000  # what a frame counts for against the rate, beside its length
BURST_S = 10

HANDSHAKE_S = 10
PING_S = 20
SILENCE_S = 2 * PING_S
BYTES_PER_SECOND_MIN = 1000  # a connection that moves a frame more slowly counts as dead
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


class Challenge(Frame, frozen=True, tag="challenge", forbid_unknown_fields=False):
    """The relay's first frame. Unknown keys are ignored, so that a later version can be named as such."""

    version: int
    relay: str = ""
    challenge: bytes = b""


class Hello(Frame, frozen=True, tag="hello"):
    """The member says who it is, and answers the challenge."""

    card: Chain
    login: Signed


class Welcome(Frame, frozen=True, tag="welcome"):
    """The relay accepts the login, and states the rate that the member must keep to."""

    admission: Signed
    bytes_per_second: Annotated[int, Meta(gt=0)]


class Follow(Frame, frozen=True, tag="follow"):
    """The member says what to send it. See `Transport.connect`."""

    since: Count
    following: Annotated[dict[Hash, Count], Meta(max_length=FOLLOWING_MAX)]


class Append(Frame, frozen=True, tag="append"):
    """The member asks for an entry to be kept."""

    id: Count
    entry: Signed


class Answer(Frame, frozen=True, tag="answer"):
    """The append with this `id` is durable, or was refused."""

    id: Count
    refused: Reason | None = None


class Records(Frame, frozen=True, tag="records"):
    """The relay delivers a batch."""

    batch: Batch


class Credit(Frame, frozen=True, tag="credit"):
    """The member has dealt with this many more bytes of `records` frames."""

    bytes: Count


class Unfollow(Frame, frozen=True, tag="unfollow"):
    """The member wants no more of this conversation."""

    conversation: Hash


class Snooze(Frame, frozen=True, tag="snooze"):
    """The member need not be woken for this conversation just yet. See `Snoozing`."""

    conversation: Hash
    length: Count
    milliseconds: Count


class Bye(Frame, frozen=True, tag="bye"):
    """The relay is about to close. With `retry`, a later connection may work."""

    why: Reason
    retry: bool


class Put(Frame, frozen=True, tag="put"):
    """The member asks for the piece that comes with this frame to be kept."""

    blob: Blob
    number: Count


class Get(Frame, frozen=True, tag="get"):
    """The member asks for a piece."""

    blob: Blob
    number: Count


class Done(Frame, frozen=True, tag="done"):
    """The piece that was put is durable, or the one that was asked for comes with this frame."""


class BatchEncoder:
    """Writes `records` frames. Readers who are woken together get the same records, encoded only once."""

    def __init__(self) -> None:
        self._receipt: Signed | None = None
        self._seq = 0
        self._records: Any = None

    def encode(self, batch: Batch) -> bytes:
        if batch.receipt is not self._receipt or batch.seq != self._seq:  # the two fix all of the records
            self._receipt, self._seq, self._records = batch.receipt, batch.seq, Raw(encode(batch.records))
        return encode(Records(replace(batch, records=self._records)))


def with_piece(frame: Frame, piece: bytes) -> bytes:
    """A binary message. Base64 within the frame would make a piece a third longer."""
    return encode(frame) + b"\n" + piece


def split_piece(message: bytes, kind: Any) -> tuple[Any, bytes]:
    """The frame and the piece in a message, or `Invalid`."""
    frame, _, piece = message.partition(b"\n")
    if len(frame) > LOGIN_BYTES_MAX:
        raise Invalid(f"a frame about a blob has at most {LOGIN_BYTES_MAX:,} bytes")
    return decode(frame, kind), piece


# What may come at each point. They are `Any` since a type checker takes no union for a class.
GREETINGS: Any = Challenge | Bye
VERDICTS: Any = Welcome | Bye
REQUESTS: Any = Append | Credit | Unfollow
REQUESTS_WITH_SNOOZES: Any = REQUESTS | Snooze
REPLIES: Any = Answer | Records | Bye
BLOB_REQUESTS: Any = Put | Get
BLOB_REPLIES: Any = Done | Bye
