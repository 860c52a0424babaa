"""Keeps a harness running in a task of its own, so that one task can open it and another close it.

A task group must be left by the task that entered it. A request handler, a notebook cell or a fixture is
over long before the harness is, so none of them can be that task.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from contextvars import Context

import anyio

from social_harness._async import Signal, ungrouped
from social_harness._errors import Error, InputError

UNWINDING_S = 1  # for calls that were cut off, which may still want the journal

log = logging.getLogger("social_harness")


class Lifetime:
    """One run of a harness, from the start of `set_up` until all that it put on its stack is undone.

    A failure on the way interrupts `block`, the task in whose `async with` block the harness runs.
    `on_end` is called last of all.
    """

    def __init__(
        self,
        set_up: Callable[[AsyncExitStack], Awaitable[None]],
        on_end: Callable[[], None],
        context: Context,
        block: asyncio.Task[object] | None,
    ) -> None:
        self.running = False
        """From the start of `set_up`, during which resumed conversations go on, until it begins to stop."""
        self.ended = False
        self.failure: Exception | None = None
        self._on_end = on_end
        self._block = block
        self._is_set_up = False
        self._interrupted = False
        self._failure_raised = False
        self._calls: dict[anyio.CancelScope, None] = {}
        self._changed = Signal()
        self._scope = anyio.CancelScope()
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._live(set_up), context=context)
        self._task.add_done_callback(self._end)

    async def _live(self, set_up: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
        with ungrouped(), self._scope:
            async with AsyncExitStack() as stack:
                self.running = not self._scope.cancel_called
                await set_up(stack)
                self._is_set_up = True
                self._changed.notify()
                try:
                    await self._loop.create_future()  # an endless sleep would make a virtual clock race
                finally:
                    self._cut_off_calls()
                    with anyio.move_on_after(UNWINDING_S, shield=True):
                        await self._changed.until(lambda: not self._calls)

    def _cut_off_calls(self) -> None:
        for call in self._calls:
            call.cancel()

    @contextmanager
    def call(self) -> Iterator[None]:
        """For a block in a caller's task that waits for the harness, and so must not outlast it."""
        with anyio.CancelScope() as scope:
            self._calls[scope] = None
            try:
                yield
                return
            finally:
                del self._calls[scope]
                self._changed.notify()
        raise Error("the harness was closed during the call")

    def _end(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Exception):
            self.failure = error
            if self._is_set_up and self.running:  # or else `started` or `stop` is about to raise it
                self._interrupted = bool(self._block and self._block.cancel())
                if not self._interrupted:
                    log.error("the harness has stopped: %s", error, exc_info=error)
        self.running = False
        self.ended = True
        self._on_end()
        self._changed.notify()

    def check_loop(self) -> None:
        """Raise `InputError` if the caller is in another event loop, where none of our state may be used."""
        if asyncio.get_running_loop() is not self._loop:
            hint = "from another thread, call it through the portal or the loop that opened it"
            raise InputError("the harness runs in another event loop", hint=hint)

    async def started(self) -> None:
        """Wait until it is set up. If that fails or the wait is cancelled, nothing is left running."""
        try:
            await self._changed.until(lambda: self._is_set_up or self.ended)
        except BaseException:
            await self.leave()
            raise
        if not self.running:
            await self.leave()
            raise InputError("the harness was closed while it was being opened")

    async def stop(self) -> None:
        """Stop it, and raise its failure if nobody has been told. Cancelling this stops only the wait."""
        if not self.ended:
            self.check_loop()
            self.running = False
            self._cut_off_calls()
            self._scope.cancel()
            await self._changed.until(lambda: self.ended)
        if self.failure and not self._failure_raised:
            self._failure_raised = True
            raise self.failure

    async def leave(self) -> None:
        """Like `stop`, for the end of a block, which must not be left while the journal is still in use."""
        if self._interrupted and self._block:
            self._block.uncancel()
        cancellation = None
        with anyio.CancelScope(shield=True):
            while True:
                try:
                    await self.stop()
                    break
                except asyncio.CancelledError as error:  # asyncio's own, which no shield keeps out
                    cancellation = error
        if cancellation:
            raise cancellation
