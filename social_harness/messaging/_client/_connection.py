"""A member's connection for entries. What a relay can make us hold or wait for is bounded."""

import asyncio
import ssl
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

import anyio
from websockets.exceptions import ConnectionClosed

from social_harness._async import Alarm, Signal
from social_harness._errors import Invalid, Refused
from social_harness._json import decode, encode
from social_harness._text import printable
from social_harness.identity import Identity, Signed
from social_harness.messaging._client._sender import Sender
from social_harness.messaging._client._socket import (
    ANSWER_S,
    AnswerDeadline,
    ClientSocket,
    explained,
    farewell,
    logged_in,
)
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._entries import ENTRY_BYTES_MAX
from social_harness.messaging._wire._transport import SNOOZE_S_MAX, Batch, Disconnected

_COUNT_MAX = 2**53 - 1


@asynccontextmanager
async def dial(
    url: str, tls: ssl.SSLContext | None, key: str | None, identity: Identity, follow: frames.Follow
) -> AsyncIterator["WebSocketConnection"]:
    """Connect to one address, log in and follow. `key` is the only relay to accept, if it is given."""
    headers = {frames.RESUMING: str(len(follow.following))}
    offered = [frames.SNOOZES, frames.PROGRESS]
    reading = None
    try:
        async with logged_in(url, tls, key, identity, offered, headers) as (socket, welcome):
            connection = WebSocketConnection(socket, welcome, follow)
            # A task group would wrap the block's errors in a group.
            reading = asyncio.create_task(connection.read())
            yield connection
    finally:
        if reading:
            with anyio.CancelScope(shield=True):
                await reading


class WebSocketConnection:
    """A `Connection` over a socket. Batches have a window, so answers never wait for us to read them."""

    def __init__(self, socket: ClientSocket, welcome: frames.Welcome, follow: frames.Follow) -> None:
        self.relay = welcome.admission.signer
        self.broken: str | None = None  # why
        self._socket = socket
        self._sender = Sender(socket, welcome.bytes_per_second)
        self._takes_snoozes = socket.subprotocol == frames.SNOOZES
        self._ended = asyncio.Event()
        self._ids = count()
        self._append_slots = asyncio.Semaphore(frames.APPENDS_AT_ONCE)
        self._unanswered: dict[int, tuple[asyncio.Future[frames.Answer | None], AnswerDeadline]] = {}
        self._overdue = Alarm(self._check_deadlines)  # rings no later than the first of those deadlines
        self._batches: deque[tuple[Batch, int]] = deque()
        self._arrived = Signal()
        self._held_bytes = 0  # of batches for which we have given no credit yet
        self._used_bytes = 0  # of those, the ones that have been received
        self._sender.send(follow)

    @property
    def bytes_moved(self) -> int:
        """See `Metered`. What we send counts once the relay has reported or answered it."""
        return self._socket.received_bytes + self._socket.delivered_bytes

    async def append(self, entry: Signed) -> None:
        number = next(self._ids)
        frame = encode(frames.Append(number, entry))
        if len(entry.body) > ENTRY_BYTES_MAX or len(frame) > frames.FRAME_BYTES_MAX:
            raise Refused(f"an entry is ASCII, and at most {ENTRY_BYTES_MAX:,} bytes")
        # The slot is given back with the answer, even if we have stopped waiting for it.
        await self._append_slots.acquire()
        try:
            if (wait := self._sender.pay(len(frame))) > 0:
                with anyio.move_on_after(wait):
                    await self._ended.wait()
            if self.broken:
                raise Disconnected(self.broken)
        except BaseException:
            self._append_slots.release()
            raise
        self._sender.post(frame)
        answered, deadline = self._socket.loop.create_future(), AnswerDeadline(self._socket)
        if not self._unanswered:
            self._overdue.set(deadline.due)
        self._unanswered[number] = answered, deadline
        if (answer := await answered) is None:
            raise Disconnected(self.broken)
        if answer.refused is not None:
            raise Refused(printable(answer.refused))

    async def receive(self) -> Batch:
        if self._batches:  # a backlog must leave turns for other tasks
            await asyncio.sleep(0)
        while not self._batches:
            if self.broken:
                raise Disconnected(self.broken)
            await self._arrived.wait()
        batch, size = self._batches.popleft()
        self._used_bytes += size
        if self._used_bytes >= frames.WINDOW_BYTES // 2:
            self._sender.send(frames.Credit(self._used_bytes))
            self._held_bytes -= self._used_bytes
            self._used_bytes = 0
        return batch

    def unfollow(self, conversation: str) -> None:
        if not self.broken:
            self._sender.unfollow(conversation)

    def snooze_batches(self, conversation: str, length: int, seconds: float) -> None:
        """See `Snoozing`. A relay that knows no snoozes is not told."""
        if self._takes_snoozes and not self.broken:
            milliseconds = int(min(seconds, SNOOZE_S_MAX) * 1000) if seconds > 0 else 0
            self._sender.snooze(frames.Snooze(conversation, max(0, min(length, _COUNT_MAX)), milliseconds))

    async def read(self) -> None:
        """Take in the relay's frames until the connection ends."""
        self._socket.shortcut = self._take
        why = "the connection is closed"
        try:
            while not self.broken:
                self._take(await self._socket.next_message())
        except ConnectionClosed as error:
            why = self._socket.gave_up or str(explained(error))
        finally:
            self._socket.shortcut = None
            self._break(why)

    def _take(self, data: bytes) -> bool:
        """Hand a frame to whoever waits for it, or end the connection. See `KeptAlive.shortcut`."""
        if self.broken:
            return True
        try:
            frame = decode(data, frames.REPLIES)
            if isinstance(frame, frames.Bye):
                self._break(str(farewell(frame)))
            elif isinstance(frame, frames.Answer):
                if frame.id not in self._unanswered:
                    raise Invalid("it answered what we did not ask")
                self._settle(frame.id, frame)
            elif self._held_bytes >= frames.WINDOW_BYTES:
                raise Invalid("it sent more than the window allows")
            else:
                self._held_bytes += len(data)
                self._batches.append((frame.batch, len(data)))
                self._arrived.notify()
        except Invalid as error:
            self._break(f"the relay broke the protocol: {printable(str(error))}")
        return True

    def _settle(self, number: int, answer: frames.Answer | None) -> None:
        answered, _ = self._unanswered.pop(number)
        if not answered.cancelled():
            answered.set_result(answer)
        self._append_slots.release()

    def _check_deadlines(self) -> None:
        at = self._socket.loop.time()
        deadlines = [deadline for _, deadline in self._unanswered.values()]
        if any(deadline.due <= at and deadline.missed() for deadline in deadlines):
            self._break(f"the relay did not answer in {ANSWER_S} s")
        elif deadlines:
            self._overdue.set(min(deadline.due for deadline in deadlines))

    def _break(self, why: str) -> None:
        """End the connection, and wake everybody who waits on it."""
        self.broken = self.broken or why
        self._socket.transport.abort()
        self._sender.close()
        self._overdue.close()
        self._ended.set()
        self._arrived.notify()
        for number in list(self._unanswered):
            self._settle(number, None)
