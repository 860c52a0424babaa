"""The relay's end of the WebSockets that carry blobs."""

import time

import anyio

from social_harness.messaging._relay._quota import TokenBucket
from social_harness.messaging._relay._socket import ServerSocket
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._blobs import PIECE_BYTES, Transfer
from social_harness.messaging._wire._transport import Disconnected

_IDLE_S = 60
_REQUEST_BYTES_MIN = 64 << 10  # what a request counts for at least, since each costs a query


class TransferServer:
    """Answers one request at a time on each socket. A principal over its rate is simply answered later."""

    def __init__(self, bytes_per_second: int) -> None:
        self._rate = bytes_per_second
        burst = max(bytes_per_second, PIECE_BYTES)
        self._bytes = TokenBucket(burst, burst / bytes_per_second)
        self._under_way: set[anyio.CancelScope] = set()

    async def run(self, socket: ServerSocket, principal: str, transfer: Transfer) -> None:
        """Go on until the connection must end, and raise the reason."""
        with anyio.CancelScope() as scope:
            self._under_way.add(scope)
            try:
                while True:
                    await self._answer(socket, principal, transfer)
            except TimeoutError:
                raise Disconnected(f"no request came for {_IDLE_S} s") from None
            finally:
                self._under_way.remove(scope)
        raise Disconnected("the relay is shutting down")

    def stop(self) -> None:
        for scope in self._under_way:
            scope.cancel()

    async def _answer(self, socket: ServerSocket, principal: str, transfer: Transfer) -> None:
        request, piece = frames.split_piece(await socket.receive_within(_IDLE_S), frames.BLOB_REQUESTS)
        cost = max(request.blob.piece_bytes(request.number), _REQUEST_BYTES_MIN)
        while not self._bytes.take(principal, cost, time.monotonic()):
            await anyio.sleep(cost / self._rate)
        if isinstance(request, frames.Put):
            with anyio.CancelScope(shield=True):  # a shutdown lets a write finish
                await transfer.put(request.blob, request.number, piece)
            socket.post_frame(frames.Done(), piece=b"")
        else:
            socket.post_frame(frames.Done(), piece=await transfer.get(request.blob, request.number))
