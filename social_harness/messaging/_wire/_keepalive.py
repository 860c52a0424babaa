"""What both ends of a WebSocket share: a short way for messages, and telling a slow link from a dead one.

A ping and its pong wait behind whatever was sent before them, so on a slow link a fixed time for the pong
would end the connection at every large frame. Nor can a sender watch its frame leave, since the kernel or a
proxy may take all of it at once. So each end pings regularly, and gives up only in two cases:

1. Nothing at all has come for `SILENCE_S`. An end that is busy receiving still pings, and so is heard.
2. A pong is later than the frames ahead of it can explain, at the least rate. This ends a peer that
   trickles its frames, or that pings and does not read.
"""

import asyncio
import os
from collections.abc import Callable

from websockets.asyncio.connection import Connection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import Event, State

from social_harness.messaging._wire._frames import BYTES_PER_SECOND_MIN, PING_S, SILENCE_S


class KeptAlive(Connection):
    """A WebSocket that counts its traffic and does its own pinging. The library's must be turned off.

    The counts are of the text of frames, and leave out pings and pongs.
    """

    sent_bytes = 0
    received_bytes = 0
    """Includes the part that has come of an unfinished frame."""
    gave_up: str | None = None
    """Why we took the connection for dead, if we did."""

    shortcut: Callable[[bytes], bool] | None = None
    """Is offered each whole message as it is parsed, unless an earlier one is still in the library's queue.

    That saves the queue and a switch of tasks. What it does not take is left for `next_message`. It must
    not raise.
    """

    _queued = 0  # messages that the library has, whole or in part
    _whole_bytes = 0  # received in frames that are complete
    _partial_bytes = 0  # received since the last of those
    _awaited: bytes | None = None  # the payload of the pong that we wait for
    _sent_before_ping = 0
    _received_before_ping = 0
    _pong_due_at = 0.0  # if nothing more were received

    def post(self, data: bytes, *, binary: bool = False) -> None:
        """Send a frame without waiting for the peer to read it. On a closed connection it is dropped."""
        self.stage(data, binary=binary)
        self.send_data()

    def stage(self, data: bytes, *, binary: bool = False) -> None:
        """Like `post`, but the frame leaves only with the next one, or at `send_data`."""
        if self._writable():
            self.sent_bytes += len(data)
            (self.protocol.send_binary if binary else self.protocol.send_text)(data)

    def send_data(self) -> None:
        """Send all that is staged in one system call, where the library would make one for each frame."""
        writes = self.protocol.writes
        if not writes:
            return
        if self.transport.is_closing():
            writes.clear()
        elif len(writes) > 1 and all(writes):  # an empty one stands for the end of the stream
            writes[:] = [b"".join(writes)]
        super().send_data()

    async def next_message(self) -> bytes:
        """Use this in place of `recv`, which would not keep the messages in order with `shortcut`."""
        data = await self.recv(decode=False)
        self._queued -= 1
        return data

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._heard_at = self.loop.time()
        self._ping_at = self._heard_at + PING_S
        self._timer = self.loop.call_at(self._ping_at, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._heard_at = self.loop.time()
        self._partial_bytes += len(data)
        super().data_received(data)
        self.received_bytes = max(self.received_bytes, self._whole_bytes + self._partial_bytes)

    def process_event(self, event: Event) -> None:
        self._partial_bytes = 0
        if isinstance(event, Frame):
            if event.opcode in DATA_OPCODES:
                self._whole_bytes += len(event.data)
                if event.opcode is not Opcode.CONT:
                    if event.fin and not self._queued and self.shortcut and self.shortcut(bytes(event.data)):
                        return
                    self._queued += 1
            elif event.opcode is Opcode.PONG and event.data == self._awaited:
                self._awaited = None
        super().process_event(event)

    def _writable(self) -> bool:
        return self.state is State.OPEN and not self.transport.is_closing()

    def _check(self) -> None:
        """Give up, or ping if that is due, and come back when either may be."""
        at = self.loop.time()
        receiving_s = (self.received_bytes - self._received_before_ping) / BYTES_PER_SECOND_MIN
        if at >= self._heard_at + SILENCE_S:
            self._give_up(f"nothing was heard for {SILENCE_S} s")
        elif self._awaited and at >= self._pong_due_at + receiving_s:
            self._give_up(f"the connection carries less than {BYTES_PER_SECOND_MIN:,} bytes a second")
        else:
            if at >= self._ping_at:
                self._ping(at)
            self._timer = self.loop.call_at(min(self._ping_at, self._heard_at + SILENCE_S), self._check)

    def _ping(self, at: float) -> None:
        """While a pong is awaited the same ping is repeated, only so that the peer hears us."""
        self._ping_at = at + PING_S
        if not self._awaited:
            self._awaited = os.urandom(4)
            # The last pong showed that the peer had read all that we sent before its ping.
            sending_s = (self.sent_bytes - self._sent_before_ping) / BYTES_PER_SECOND_MIN
            self._pong_due_at = at + SILENCE_S + sending_s
            self._sent_before_ping = self.sent_bytes
            self._received_before_ping = self.received_bytes
        if self._writable():
            self.protocol.send_ping(self._awaited)
            self.send_data()

    def _give_up(self, why: str) -> None:
        self.gave_up = why
        self.transport.abort()
