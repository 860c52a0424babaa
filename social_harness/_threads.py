"""Divides worker threads among peers, so that work which one of them causes never waits behind another's.

With one pool for all, a peer could fill it with calls that hang, and silence us for everybody. So each peer
has a `Share`, and each conversation runs with the share of the peer on whose behalf we are in it.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

from social_harness._clock import VirtualClock

T = TypeVar("T")
Args = TypeVarTuple("Args")

CALLBACK_THREADS_MAX = 40


class Threads:
    """Runs blocking code in at most `limit` threads. One that was left behind counts until it returns."""

    def __init__(self, limit: int) -> None:
        self._free = asyncio.Semaphore(limit)

    async def run(self, function: Callable[[*Args], T], *args: *Args, abandon: bool = True) -> T:
        """With `abandon`, a cancellation leaves the thread behind instead of waiting for it."""
        with VirtualClock.real_time():
            await self._free.acquire()
            return await self._run(partial(function, *args), abandon)

    async def _run(self, function: Callable[[], T], abandon: bool) -> T:
        loop = asyncio.get_running_loop()
        # A cancellation can come before the thread has begun. Whichever side takes this frees the place.
        claim = threading.Lock()

        def work() -> T:
            if not claim.acquire(blocking=False):
                raise asyncio.InvalidStateError("nobody waits for this any more")
            try:
                return function()
            finally:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._free.release)

        try:
            own = anyio.CapacityLimiter(1)  # or it would also take a place in the common pool
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=abandon, limiter=own)
        finally:
            if claim.acquire(blocking=False):
                self._free.release()


class Share:
    """The threads that one peer can keep busy."""

    def __init__(self) -> None:
        self.callbacks = Threads(CALLBACK_THREADS_MAX)
        """For the principal's own plain functions, which mostly wait."""
        self.computing = Threads(1)
        """For evaluating and verifying norms, which would stall the event loop."""

    @contextmanager
    def current(self) -> Iterator[None]:
        """Charge the threads that this block uses to this share."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Share | None] = ContextVar("share", default=None)


def current_share() -> Share:
    """The share of the conversation that we are working for. Work outside any has one to itself."""
    return _current.get() or Share()
