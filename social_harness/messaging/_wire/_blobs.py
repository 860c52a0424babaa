"""A blob is an attachment as a relay holds it: encrypted under a key of its own, and cut into pieces.

The key is random, and travels in the log to whoever may read the attachment. So neither the relay nor a
member who is no reader can even confirm a guess at the content.
"""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Protocol, Self, runtime_checkable

from msgspec import Meta

from social_harness._json import Wire
from social_harness.identity import Identity
from social_harness.messaging._wire._entries import Count, Hash
from social_harness.messaging._wire._sealing import commitment

PIECE_BYTES = 512 << 10
BLOB_KEY_BYTES = 32

BlobKey = Annotated[bytes, Meta(min_length=BLOB_KEY_BYTES, max_length=BLOB_KEY_BYTES)]

NO_BLOB = (
    "the relay does not have it: it was never uploaded, the relay's retention has passed, "
    "or our agent had another key in that conversation"
)

# The layout of Cobblestone (c2sp.org/chunked-encryption), whose last chunk is short and may be empty.
_HEADER_BYTES = 56
_CHUNK_BYTES = 16 << 10
_TAG_BYTES = 16


class Blob(Wire, frozen=True):
    """All that a relay is told about an attachment."""

    conversation: Hash
    name: Hash
    size: Count  # before encryption

    @classmethod
    def under(cls, key: bytes, conversation: str, size: int) -> Self:
        """The blob that this key opens."""
        return cls(conversation, commitment("attachment", key), size)

    @property
    def pieces(self) -> int:
        return -(-self._encrypted_bytes // PIECE_BYTES)

    def piece_bytes(self, number: int) -> int:
        """How long a piece must be. It is not above 0 for one beyond the last."""
        return min(PIECE_BYTES, self._encrypted_bytes - number * PIECE_BYTES)

    @property
    def _encrypted_bytes(self) -> int:
        return _HEADER_BYTES + self.size + _TAG_BYTES * (self.size // _CHUNK_BYTES + 1)


class Transfer(Protocol):
    """A connection for blobs, apart from the one for entries so that it cannot hold those up.

    It takes one request at a time. Both raise `Refused` or `Disconnected`, after which it is of no more use.
    """

    async def put(self, blob: Blob, number: int, piece: bytes) -> None:
        """Return once the piece is durable. Pieces go in order, and sending one again is harmless."""

    async def get(self, blob: Blob, number: int) -> bytes:
        """A piece of a blob that the relay has whole."""


@runtime_checkable
class CarriesBlobs(Protocol):
    """A `Transport` that carries attachments too."""

    def transfer(self, identity: Identity) -> AbstractAsyncContextManager[Transfer]:
        """Log in as `identity`, and stay connected while the block runs."""
