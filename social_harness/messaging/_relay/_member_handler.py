"""Carries frames between the socket of a member who has logged in and its session."""

import asyncio
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from social_harness._async import Signal
from social_harness._errors import Invalid, Refused
from social_harness._json import decode
from social_harness.messaging._relay._sequencer import Session
from social_harness.messaging._relay._socket import ServerSocket
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._transport import Disconnected


class Host(Protocol):
    """What the handlers of one server share."""

    batches: frames.BatchEncoder

    def charge(self, principal: str, size: int) -> None:
        """Count a frame against the principal's rate, and raise `Disconnected` if it is over."""

    def tolerates_refusal(self, principal: str) -> bool:
        """Count a refused append, and say whether the principal may stay."""


class MemberHandler:
    """One task delivers batches. A request is acted on as it is parsed, or by a task if they pile up.

    The tasks are asyncio's own, which cost less for each switch.
    """

    def __init__(self, host: Host, socket: ServerSocket, principal: str, session: Session) -> None:
        self._host = host
        self._socket = socket
        self._principal = principal
        self._session = session
        self._requests = (
            frames.REQUESTS_WITH_SNOOZES if socket.subprotocol == frames.SNOOZES else frames.REQUESTS
        )
        self._unanswered = 0
        self._unanswered_bytes = 0
        self._room = frames.WINDOW_BYTES  # what is left of the window
        self._credited = Signal()
        self._answered = Signal()
        self._ended: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Go on until the connection must end, finish the appends under way, and raise the reason."""
        loops = [asyncio.create_task(self._listen()), asyncio.create_task(self._deliver())]
        for task in loops:
            task.add_done_callback(self._finished)
        self._socket.shortcut = self._take_at_once
        try:
            error = await self._ended
        finally:
            self._socket.shortcut = None
            for task in loops:
                task.cancel()
            await asyncio.wait(loops)
            await self._answered.until(lambda: not self._unanswered)
        raise error

    def end(self, error: BaseException) -> None:
        """Have `run` raise this, unless it has a reason already."""
        if not self._ended.done():
            self._ended.set_result(error)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.end(error)

    def _take_at_once(self, data: bytes) -> bool:
        """See `KeptAlive.shortcut`."""
        if not self._socket.shortcuts_left or self._unanswered_bytes + len(data) > frames.WINDOW_BYTES:
            return False
        self._socket.shortcuts_left -= 1
        self._take(data)
        return True

    async def _listen(self) -> None:
        """Act on the requests that had to queue. While any do, the socket is not read."""
        while True:
            self._take(await self._socket.next_message())
            await asyncio.sleep(0)  # one at a time from each member, so that none starves the rest
            while self._unanswered_bytes > frames.WINDOW_BYTES:
                await self._answered.wait()

    def _take(self, data: bytes) -> None:
        """Act on a request. One that oversteps ends the connection, and none after it counts."""
        if self._ended.done():
            return
        try:
            self._host.charge(self._principal, len(data))
            match decode(data, self._requests):
                case frames.Append(number, entry):
                    if self._unanswered >= frames.APPENDS_AT_ONCE:
                        raise Invalid(f"at most {frames.APPENDS_AT_ONCE} appends may wait for an answer")
                    self._session.submit(entry).add_done_callback(partial(self._answer, number, len(data)))
                    self._unanswered += 1
                    self._unanswered_bytes += len(data)
                case frames.Snooze(conversation, length, milliseconds):
                    self._session.snooze_batches(conversation, length, milliseconds / 1000)
                case frames.Unfollow(conversation):
                    self._session.unfollow(conversation)
                case frames.Credit(credit):
                    self._room += credit
                    if self._room > frames.WINDOW_BYTES:
                        raise Invalid("the credit is for more than was sent")
                    self._credited.notify()
        except Exception as error:
            self.end(error)

    def _answer(self, number: int, size: int, appended: asyncio.Future[None]) -> None:
        """Say how an append went. The answer waits a moment for the entry itself, which goes the same way."""
        self._unanswered -= 1
        self._unanswered_bytes -= size
        self._answered.notify()
        error = Disconnected("an append was interrupted") if appended.cancelled() else appended.exception()
        if error is None:
            self._socket.post_soon(frames.Answer(number))
        elif isinstance(error, Refused):
            self._socket.post_soon(frames.Answer(number, refused := str(error)[:900]))
            if not self._host.tolerates_refusal(self._principal):
                self.end(Disconnected(f"too many appends were refused, the last because: {refused}"))
        else:
            self.end(error)

    async def _deliver(self) -> None:
        """Send the member its batches, as far as its window allows."""
        shows_progress = self._socket.shows_progress
        while True:
            while self._room <= 0:
                await self._credited.wait()
            batch = await self._session.receive()
            if batch.more and not shows_progress:
                batch = replace(batch, more=False)
            self._socket.post(data := self._host.batches.encode(batch))
            self._room -= len(data)
            del batch, data  # an idle connection should not hold its last frame
