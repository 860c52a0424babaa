"""The relay's end of one WebSocket, below the level of the relay's own frames."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Event

from social_harness._json import encode
from social_harness.messaging._relay._listener import LimitedListener
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._keepalive import KeptAlive

UNSENT_BYTES_MAX = frames.WINDOW_BYTES + frames.FRAME_BYTES_MAX + (256 << 10)

_EXTRAS_MAX = 1000  # pings, fragments and the like, on a connection in a burst
_SLICE_BYTES = 4096
_SHORTCUTS_MAX = 4  # enough for an append with the snoozes and unfollows that it takes along
_REPORT_S = 2  # the least time between two reports of progress
_REPORT_BYTES = 4096  # the least progress that is worth a report


class ServerSocket(KeptAlive, ServerConnection):
    """Bounds what the library would do without limit: answer pings, gather fragments, parse tiny frames."""

    def __init__(self, listener: LimitedListener, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._listener = listener
        self._uncount: Callable[[], None] | None = None
        self._logged_in = False
        self._extras = 0.0
        self._extras_at = 0.0
        self.shortcuts_left = 0
        """How many more messages of this read may pass the queue, so that no member starves the rest."""
        self._reported_bytes = 0
        self._reported_at = float("-inf")

    @property
    def shows_progress(self) -> bool:
        """Whether the member has asked for `Batch.more` and for reports of what we have received."""
        return self.subprotocol in (frames.SNOOZES, frames.PROGRESS, frames.BLOBS)

    def mark_logged_in(self) -> None:
        """Lift the limits that apply to strangers."""
        self._logged_in = True
        self.protocol.max_message_size = frames.FRAME_BYTES_MAX

    def post_frame(self, frame: frames.Frame, piece: bytes | None = None) -> None:
        """Send without waiting."""
        self.post(
            encode(frame) if piece is None else frames.with_piece(frame, piece), binary=piece is not None
        )

    def post_soon(self, frame: frames.Frame) -> None:
        """Send a small frame in the event loop's next round, unless another takes it along before."""
        if not self.protocol.writes:
            self.loop.call_soon(self.send_data)
        self.stage(encode(frame))

    def stage(self, data: bytes, *, binary: bool = False) -> None:
        if self.transport.get_write_buffer_size() + len(data) > UNSENT_BYTES_MAX:
            self.transport.abort()  # it grants credit or appends, but does not read
        super().stage(data, binary=binary)

    async def receive_within(self, patience_s: float) -> bytes:
        """The next frame. Raises `TimeoutError` after that long, unless it is coming at the least rate."""
        while True:
            before = self.received_bytes
            with anyio.move_on_after(patience_s):
                return await self.next_message()
            if self.received_bytes - before < patience_s * frames.BYTES_PER_SECOND_MIN:
                raise TimeoutError

    async def hang_up(self, code: CloseCode) -> None:
        """Close, but read on for a moment: unread data would reset the connection and lose our reason."""
        closing = asyncio.create_task(self.close(code))
        with suppress(ConnectionClosed), anyio.move_on_after(frames.CLOSE_S):
            for _ in range(4 * frames.APPENDS_AT_ONCE):
                await self.next_message()
        await closing

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._uncount = self._listener.count_if_missed(self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._uncount:
            self._uncount()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self.shortcuts_left = _SHORTCUTS_MAX
        # One read can hold tens of thousands of frames. But a parser that has failed only discards.
        step = max(len(data), 1) if self.protocol.parser_exc else _SLICE_BYTES
        for start in range(0, len(data), step):
            if not self.transport.is_closing():
                super().data_received(data[start : start + step])
        self._report_progress()

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and not (self._logged_in and _may_be_request(event)):
            self._count_extra()
        super().process_event(event)

    def _count_extra(self) -> None:
        """Count a frame that the principal's rate does not cover, and drop a peer that sends too many."""
        at = self.loop.time()
        forgiven = _EXTRAS_MAX * (at - self._extras_at) / frames.BURST_S
        self._extras = max(0, self._extras - forgiven) + 1
        self._extras_at = at
        if self._extras > _EXTRAS_MAX or self.transport.get_write_buffer_size() > UNSENT_BYTES_MAX:
            self.transport.abort()

    def _report_progress(self) -> None:
        """Tell the member how much has come, since it cannot see past the buffers on the way."""
        at = self.loop.time()
        if self.received_bytes < self._reported_bytes + _REPORT_BYTES or at < self._reported_at + _REPORT_S:
            return
        self._reported_bytes = self.received_bytes
        self._reported_at = at
        if self.shows_progress and self._writable():
            self.protocol.send_pong(frames.PROGRESS_REPORT.pack(self.received_bytes))
            self.send_data()


def _may_be_request(frame: Frame) -> bool:
    return frame.fin and frame.opcode in (Opcode.TEXT, Opcode.BINARY) and len(frame.data) > 20
