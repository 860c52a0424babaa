"""Small tools for tasks: waiting for a change, pausing between tries, and calling the principal's code."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from social_harness._threads import current_share


class Signal:
    """An event that can happen again. Each `notify` wakes every task that is waiting at that moment."""

    def __init__(self) -> None:
        self._event: asyncio.Event | None = None  # anyio's would look for its backend each time

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or asyncio.Event()
        await self._event.wait()

    async def until(self, done: Callable[[], object]) -> None:
        while not done():
            await self.wait()


def backoff(random: Callable[[int], bytes], longest_s: float = 15) -> Iterator[float]:
    """Pauses that double from about 0.1 s. They are uneven, so that members do not all retry at once."""
    for tries in count():
        yield min(0.1 * 2 ** min(tries, 20), longest_s) * (0.5 + random(1)[0] / 510)


class CancelledError(Exception):
    """Code awaited something that was cancelled, though nobody had cancelled the code itself."""


@contextmanager
def contained() -> Iterator[None]:
    """Make a stray cancellation a failure like any other. It would otherwise end the harness, unannounced."""
    try:
        yield
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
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
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            result = function(*args)
        else:
            result = await current_share().callbacks.run(function, *args, abandon=abandon)
        while inspect.isawaitable(result):
            result = await result
        return result
