"""Takes attachments to a relay and back, encrypted, with about one piece in memory at a time."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from typing import IO, TypeVar

import anyio
import cryptography
from cryptography.exceptions import InvalidTag

from social_harness._async import backoff
from social_harness._errors import Invalid, Refused
from social_harness.identity import Identity
from social_harness.identity._internal import Random
from social_harness.messaging._wire._blobs import PIECE_BYTES, Blob, CarriesBlobs, Transfer
from social_harness.messaging._wire._transport import Disconnected, Transport

try:
    from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
except ImportError:  # on an Intel Mac, which has no wheel of cryptography 50
    HAS_CIPHER = False
else:
    HAS_CIPHER = True

T = TypeVar("T")

TRANSFERS_AT_ONCE = 8  # for one harness; further ones wait
PATIENCE_S = 120  # for one piece, after the first failure

_CONTEXT = b"social-harness/1/attachment"


class Courier:
    """One agent's uploads and downloads. After a break, each goes on from the piece at which it was.

    Both raise `Refused` if the relay says no, and `Disconnected` if it stays out of reach.
    """

    def __init__(self, transport: Transport, identity: Identity, random: Random) -> None:
        self._transport = transport
        self._identity = identity
        self._random = random
        self._slots = anyio.Semaphore(TRANSFERS_AT_ONCE)
        self.closed = False
        """Whether its harness has stopped. The caller checks this before it begins a transfer."""

    def close(self) -> None:
        self.closed = True

    async def upload(self, conversation: str, key: bytes, size: int, file: IO[bytes]) -> None:
        """Return once the relay holds the rest of `file`, which has `size` bytes."""
        blob = Blob.under(key, conversation, size)
        async with self._slots, self._line() as line:
            for number, piece in enumerate(_encrypted_pieces(file, key)):
                await line.insist(lambda transfer: transfer.put(blob, number, piece))  # noqa: B023

    async def download(
        self, conversation: str, key: bytes, size: int, write: Callable[[bytes], object]
    ) -> None:
        """Hand the content to `write` bit by bit. If this raises, what was written must be thrown away."""
        blob = Blob.under(key, conversation, size)
        try:
            async with self._slots, self._line() as line:
                decryptor = Cobblestone256Decryptor(key, _CONTEXT)
                for number in range(blob.pieces):
                    piece = await line.insist(lambda transfer: transfer.get(blob, number))  # noqa: B023
                    if len(piece) != blob.piece_bytes(number):
                        raise Invalid("what the relay holds is of another size than the log states")
                    write(decryptor.update(piece))
            write(decryptor.finalize())
        except InvalidTag:
            raise Invalid("what the relay holds does not decrypt") from None

    def _line(self) -> "_Line":
        if not HAS_CIPHER:
            raise Refused(
                f"attachments need cryptography 50 or later, and this is {cryptography.__version__}"
            )
        if not isinstance(self._transport, CarriesBlobs):
            name = type(self._transport).__name__
            raise Refused(f"{name} cannot carry attachments, since it has no method `transfer`")
        return _Line(self._transport, self._identity, self._random)


class _Line(AsyncExitStack):
    """A connection that is made when it is needed, and made again after a break."""

    def __init__(self, transport: CarriesBlobs, identity: Identity, random: Random) -> None:
        super().__init__()
        self._transport = transport
        self._identity = identity
        self._random = random
        self._transfer: Transfer | None = None

    async def insist(self, request: Callable[[Transfer], Awaitable[T]]) -> T:
        """Repeat a request until it is answered, or the relay has been out of reach for too long."""
        pauses = backoff(self._random)
        give_up_at = None
        while True:
            try:
                if self._transfer is None:
                    self._transfer = await self.enter_async_context(self._transport.transfer(self._identity))
                return await request(self._transfer)
            except Disconnected as error:
                self._transfer = None
                await self.aclose()
                give_up_at = give_up_at or anyio.current_time() + PATIENCE_S
                if anyio.current_time() >= give_up_at:
                    raise Disconnected(f"cannot reach the relay: {error}") from None
            await anyio.sleep(next(pauses))


def _encrypted_pieces(file: IO[bytes], key: bytes) -> Iterator[bytes]:
    """The rest of a file, encrypted, in pieces of `PIECE_BYTES`. Only the last may be shorter."""
    encryptor = Cobblestone256Encryptor(key, _CONTEXT)
    pending = b""
    ended = False
    while pending or not ended:
        while len(pending) < PIECE_BYTES and not ended:
            ended = not (plain := file.read(PIECE_BYTES))
            pending += encryptor.finalize() if ended else encryptor.update(plain)
        yield pending[:PIECE_BYTES]
        pending = pending[PIECE_BYTES:]
