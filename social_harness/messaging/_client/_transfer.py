"""A member's end of a WebSocket that carries blobs."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from websockets.exceptions import ConnectionClosed

from social_harness._errors import Invalid, Refused
from social_harness.identity import Identity
from social_harness.messaging._client._socket import (
    ANSWER_S,
    AnswerDeadline,
    ClientSocket,
    explained,
    farewell,
    logged_in,
)
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._blobs import Blob
from social_harness.messaging._wire._transport import Disconnected


@asynccontextmanager
async def dial_transfer(
    url: str, tls: ssl.SSLContext | None, key: str | None, identity: Identity
) -> AsyncIterator["WebSocketTransfer"]:
    """Connect to one address and log in. `key` is the only relay to accept, if it is given."""
    async with logged_in(url, tls, key, identity, [frames.BLOBS], {}) as (socket, welcome):
        if socket.subprotocol != frames.BLOBS:
            raise Refused("this relay is too old to carry attachments; ask its operator to upgrade it")
        yield WebSocketTransfer(socket, welcome.admission.signer)


class WebSocketTransfer:
    """A `Transfer` over a socket."""

    def __init__(self, socket: ClientSocket, relay: str) -> None:
        self.relay = relay
        self.broken: str | None = None  # why
        self._socket = socket

    async def put(self, blob: Blob, number: int, piece: bytes) -> None:
        await self._ask(frames.Put(blob, number), piece)

    async def get(self, blob: Blob, number: int) -> bytes:
        return await self._ask(frames.Get(blob, number))

    async def _ask(self, request: frames.Frame, piece: bytes = b"") -> bytes:
        try:
            self._socket.post(frames.with_piece(request, piece), binary=True)
            answer, piece = frames.split_piece(await self._answer(), frames.BLOB_REPLIES)
            if isinstance(answer, frames.Bye):
                raise farewell(answer)
            return piece
        except ConnectionClosed as error:
            self.broken = self._socket.gave_up or str(explained(error))
        except Invalid:
            self.broken = "the relay broke the protocol"
        except Disconnected as error:
            self.broken = str(error)
        raise Disconnected(self.broken)

    async def _answer(self) -> bytes:
        deadline = AnswerDeadline(self._socket)
        while True:
            with anyio.CancelScope(deadline=deadline.due):
                return await self._socket.next_message()
            if deadline.missed():
                raise Disconnected(f"the relay did not answer in {ANSWER_S} s")
