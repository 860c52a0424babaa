"""The least that a signed group message can cost: one signature, a hub that copies bytes, seven checks."""

from contextlib import AsyncExitStack

from nacl.bindings import crypto_sign, crypto_sign_keypair, crypto_sign_open
from websockets.asyncio.server import ServerConnection, serve

from benchmarks.peers._group import MEMBERS, Relayed

_SIGNATURE_BYTES = 64


class Hub(Relayed):
    """A frame is a bit for each reader, the sender's number, the text and a signature over all three."""

    async def start(self, stack: AsyncExitStack) -> None:
        self._public, self._secret = zip(*(crypto_sign_keypair() for _ in MEMBERS), strict=True)
        connected: list[ServerConnection] = []

        async def forward(connection: ServerConnection) -> None:
            connected.append(connection)
            async for frame in connection:
                for member in MEMBERS:
                    if frame[0] >> member & 1:
                        await connected[member].send(frame)

        server = await stack.enter_async_context(serve(forward, "127.0.0.1", 0, compression=None))
        for _ in MEMBERS:
            await self.join(stack, f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}")

    async def send(self, sender: int, readers: list[int], text: str) -> None:
        signed = bytes([sum(1 << reader for reader in readers), sender]) + text.encode()
        await self.sockets[sender].send(signed + crypto_sign(signed, self._secret[sender])[:_SIGNATURE_BYTES])

    def read(self, reader: int, frame: bytes) -> str:
        signed, signature = frame[:-_SIGNATURE_BYTES], frame[-_SIGNATURE_BYTES:]
        crypto_sign_open(signature + signed, self._public[signed[1]])
        return signed[2:].decode()
