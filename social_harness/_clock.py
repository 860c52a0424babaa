"""The time of day, and a virtual clock on which waiting takes no time.

The virtual clock is an asyncio event loop that jumps to its next timer whenever every task is waiting.
So `sleep` and timeouts are virtual everywhere, in agents too, and no code needs a special way to wait.
"""

import asyncio
import selectors
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from datetime import datetime
from typing import Any, TypeVar, TypeVarTuple

import anyio.to_thread

from social_harness._times import moment

T = TypeVar("T")
Args = TypeVarTuple("Args")

Clock = Callable[[], float]
"""Returns seconds since 1970."""


def now() -> float:
    """Seconds since 1970: virtual on a loop of a `VirtualClock`, and real anywhere else."""
    loop = _virtual_loop()
    return loop.start + loop.time() if loop else time.time()


class VirtualClock:
    """Runs async code so that a ten-minute deadline passes as soon as there is nothing else to do.

    Its time begins at `start`, or else at the real time.
    """

    def __init__(self, start: datetime | str | None = None) -> None:
        self._start = None if start is None else moment(start).timestamp()

    def run(self, main: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        """Run `main(*args)` on this clock and return its result, like `anyio.run`.

        A later run goes on from the time at which this one ended.
        """
        loop = _VirtualLoop(self._start)
        try:
            return anyio.run(main, *args, backend_options={"loop_factory": lambda: loop})
        finally:
            self._start = loop.start + loop.time()

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        """Make an event loop with virtual time, for pytest-asyncio or whatever else takes a loop factory.

        Each loop begins at this clock's time and does not move it, so that no test depends on another.
        """
        return _VirtualLoop(self._start)

    @staticmethod
    @contextmanager
    def real_time() -> Iterator[None]:
        """Keep the clock from jumping while this block waits for a socket, thread or process.

        Does nothing on the real clock.
        """
        selector = loop.selector if (loop := _virtual_loop()) else None
        if selector:
            selector.real_waits += 1
        try:
            yield
        finally:
            if selector:
                selector.real_waits -= 1


async def in_thread(function: Callable[[*Args], T], *args: *Args, abandon: bool = False) -> T:
    """Run blocking code in a worker thread. With `abandon`, a cancellation does not wait for the thread."""
    with VirtualClock.real_time():
        return await anyio.to_thread.run_sync(function, *args, abandon_on_cancel=abandon)


def call_in_passing(when: float, chore: Callable[[], None]) -> None:
    """Do a chore once the running loop's time has reached `when`. Nothing may wait for it.

    A virtual clock does it on passing that time, and never jumps for its sake. So a run takes the same
    course with such chores as without them.
    """
    if loop := _virtual_loop():
        loop.selector.chores.append((when, chore))
    else:
        asyncio.get_running_loop().call_at(when, chore, context=Context())


class _JumpingSelector(selectors.DefaultSelector):
    """Where an event loop would sleep until its next timer, this adds the wait to `elapsed` and returns.

    It really waits if there is no timer, or while any `real_time` block is open, which `real_waits` counts.
    """

    elapsed = 0.0
    real_waits = 0

    def __init__(self) -> None:
        super().__init__()
        self.chores: list[tuple[float, Callable[[], None]]] = []

    def select(self, timeout: float | None = None) -> list[Any]:
        if self.real_waits or timeout is None:
            began = time.monotonic()
            events = super().select(timeout)
            self.elapsed += time.monotonic() - began
        elif not (events := super().select(0)):
            self.elapsed += timeout
        while self.chores and (due := next((each for each in self.chores if each[0] <= self.elapsed), None)):
            self.chores.remove(due)
            due[1]()
        return events


class _VirtualLoop(asyncio.SelectorEventLoop):
    """An event loop whose time is what its selector has counted. `start` is the time of day at zero."""

    ever_made = False  # until one is, `now` need not look for the running loop, which is a system call

    def __init__(self, start: float | None) -> None:
        _VirtualLoop.ever_made = True
        self.start = time.time() if start is None else start
        self.selector = _JumpingSelector()
        super().__init__(self.selector)
        # After months a float cannot tell nanoseconds apart, and a due timer would never fire.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self.selector.elapsed

    async def shutdown_default_executor(self, *args: Any, **kwargs: Any) -> None:
        # From Python 3.12 the wait for its threads has a timeout, to which the clock must not jump.
        with VirtualClock.real_time():
            await super().shutdown_default_executor(*args, **kwargs)


def _virtual_loop() -> _VirtualLoop | None:
    """The running event loop, if it is a virtual one."""
    if not _VirtualLoop.ever_made:
        return None
    return loop if isinstance(loop := running_loop(), _VirtualLoop) else None


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's event loop, if one is running."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
