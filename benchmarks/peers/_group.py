"""What the peers have in common: the work, and the check that all of it was done."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

import uvicorn
from starlette.types import ASGIApp
from websockets.asyncio.client import ClientConnection, connect

from social_harness._bench._internal import message

SIZE = 8
MEMBERS = range(SIZE)
ASKER = 0
TURNS, GATHERS = 120, 10


def others(member: int) -> list[int]:
    return [other for other in MEMBERS if other != member]


def answer(member: int, question: str) -> str:
    """As long as the question, and different for each member and question."""
    return f"{member} {question}"[: len(question)]


class Group(ABC):
    """Members of one system, connected over loopback. Each puts the texts that it hears in its inbox."""

    def __init__(self) -> None:
        self.inboxes = [asyncio.Queue[str]() for _ in MEMBERS]
        self._texts = map(message, count())

    @abstractmethod
    async def start(self, stack: AsyncExitStack) -> None: ...

    @abstractmethod
    async def tell(self, sender: int, text: str) -> None:
        """Send to all the others."""

    @abstractmethod
    async def ask(self, question: str) -> list[str]:
        """The others' answers to the asker."""

    async def measure(self) -> tuple[float, float]:
        """CPU seconds for a turn and for a gather."""
        async with asyncio.timeout(300), AsyncExitStack() as stack:  # a lost message ends in this timeout
            await self.start(stack)
            await self._turns(2 * SIZE)  # every connection is now open and has been used
            await self._gathers(2)
            costs = await self._turns(TURNS), await self._gathers(GATHERS)
            self._expect([inbox.qsize() for inbox in self.inboxes], [0] * SIZE)
            return costs

    async def _turns(self, turns: int) -> float:
        began = time.process_time()
        for turn in range(turns):
            await self.tell(speaker := turn % SIZE, text := next(self._texts))
            for reader in others(speaker):
                self._expect(await self.inboxes[reader].get(), text)
        return (time.process_time() - began) / turns

    async def _gathers(self, gathers: int) -> float:
        began = time.process_time()
        for _ in range(gathers):
            answers = await self.ask(question := next(self._texts))
            self._expect(sorted(answers), [answer(member, question) for member in others(ASKER)])
        return (time.process_time() - began) / gathers

    def _expect(self, got: object, expected: object) -> None:
        if got != expected:
            raise RuntimeError(f"{type(self).__name__} delivered {got!r} in place of {expected!r}")


class Relayed(Group):
    """A system with one-way messages only, and one WebSocket for each member."""

    def __init__(self) -> None:
        super().__init__()
        self.sockets: list[ClientConnection] = []

    @abstractmethod
    async def send(self, sender: int, readers: list[int], text: str) -> None: ...

    @abstractmethod
    def read(self, reader: int, frame: str | bytes) -> str:
        """The text of a frame, once this reader has checked who sent it."""

    async def join(self, stack: AsyncExitStack, url: str) -> ClientConnection:
        """Connect the next member. Compression would cost more than it saves."""
        member, socket = len(self.sockets), await connect(url, compression=None, proxy=None)
        self.sockets.append(socket)

        async def listen() -> None:
            async for frame in socket:
                self.inboxes[member].put_nowait(self.read(member, frame))

        (await stack.enter_async_context(asyncio.TaskGroup())).create_task(listen())
        stack.push_async_callback(socket.close)  # normally even after a failure, which errors here would bury
        return socket

    async def tell(self, sender: int, text: str) -> None:
        await self.send(sender, others(sender), text)

    async def ask(self, question: str) -> list[str]:
        await self.tell(ASKER, question)
        for member in others(ASKER):
            await self.send(member, [ASKER], answer(member, await self.inboxes[member].get()))
        return [await self.inboxes[ASKER].get() for _ in others(ASKER)]


@asynccontextmanager
async def serve_app(app: ASGIApp) -> AsyncIterator[int]:
    """Yields the port. uvicorn makes the socket itself: asyncio sets TCP_NODELAY only on such a one."""
    config = uvicorn.Config(
        app, "127.0.0.1", 0, log_level="warning", access_log=False, lifespan="off", timeout_keep_alive=600
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup()  # `serve` would also take over Ctrl-C, and poll ten times a second
    try:
        yield server.servers[0].sockets[0].getsockname()[1]
    finally:
        await server.shutdown()
