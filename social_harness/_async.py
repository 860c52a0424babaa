"""Small tools for tasks: waiting for a change, pausing between tries, and calling the principal's code."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from math import inf
from types import FunctionType, TracebackType
from typing import Any

import anyio

from social_harness._threads import current_share


class Signal:
    """An event that can happen again. Each `notify` wakes every task that is waiting at that moment."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], None] = {}  # ordered, so that runs repeat

    def notify(self) -> None:
        for woken in self._waiting:
            if not woken.done():
                woken.set_result(None)

    async def wait(self) -> None:
        woken = asyncio.get_running_loop().create_future()
        self._waiting[woken] = None
        try:
            await woken
        finally:
            del self._waiting[woken]

    async def until(self, done: Callable[[], object]) -> None:
        while not done():
            await self.wait()


class Alarm:
    """Calls `ring` at a time that keeps changing. Putting it off costs no new timer."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring: Callable[[], None] | None = ring
        self._loop = asyncio.get_running_loop()
        self._due = self._timer_due = inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, due: float) -> None:
        """Ring when the event loop's clock shows `due`, and not at any time that was set before."""
        self._due = due
        if due < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = self._loop.call_at(due, self._go_off)

    def close(self) -> None:
        self._ring = None
        if self._timer:
            self._timer.cancel()

    def _go_off(self) -> None:
        put_off = self._due > self._timer_due
        self._timer_due = inf
        if put_off:
            self.set(self._due)
        elif self._ring:
            self._ring()


def move_on_after(delay_s: float) -> anyio.CancelScope:
    """Like anyio's, with the quicker `cancel_scope`."""
    return cancel_scope(asyncio.get_running_loop().time() + delay_s)


def cancel_scope(deadline: float = inf) -> anyio.CancelScope:
    """Like `anyio.CancelScope`, which spends as long again on finding out that the loop is asyncio's."""
    return _scope_class()(deadline=deadline)


@cache
def _scope_class() -> type[anyio.CancelScope]:
    return type(anyio.CancelScope())


def backoff(random: Callable[[int], bytes], longest_s: float = 15) -> Iterator[float]:
    """Pauses that double from about 0.1 s. They are uneven, so that members do not all retry at once."""
    for tries in count():
        yield min(0.1 * 2 ** min(tries, 20), longest_s) * (0.5 + random(1)[0] / 510)


class CancelledError(Exception):
    """Code awaited something that was cancelled, though nobody had cancelled the code itself."""


class contained:
    """Make a stray cancellation a failure like any other. It would otherwise end the harness, unannounced."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, asyncio.CancelledError) and not (
            (task := asyncio.current_task()) and task.cancelling()
        ):
            raise CancelledError("it awaited something that was cancelled") from error


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raise a lone error as itself, since callers do not expect our task group's wrapping."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) == 1:
            raise group.exceptions[0] from group.exceptions[0].__cause__
        raise


async def call_back(function: Callable[..., Any], *args: Any, abandon: bool = True) -> Any:
    """Call an agent, handler, approver or screen, whether it is async or not.

    A plain function runs in a thread of the current peer's share. If it may `abandon` that thread, a
    cancellation leaves it behind instead of waiting for it.
    """
    with contained():
        if _is_async(function):
            result = function(*args)
        else:
            result = await current_share().callbacks.run(function, *args, abandon=abandon)
        while inspect.isawaitable(result):
            result = await result
        return result


def _is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE:
        return True  # the usual case, which `inspect` is slow to recognise
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
