"""Closes what has gone unused for a moment, so that one process can keep thousands of things at hand.

Closing at once would make a steady user pay for an opening each time. Waiting alone would let a burst keep
everything open together. So a thing is closed after `LINGER_S`, or sooner if too many are waiting.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from weakref import WeakKeyDictionary

from social_harness._clock import call_in_passing

LINGER_S = 1
LINGERING_MAX = 500  # in one event loop

Close = Callable[[], bool]
"""Returns False if it cannot close just now, and wants to be called again."""


class Closer:
    """All that lingers in one event loop, with one timer between them. Only that loop may call it."""

    def __init__(self) -> None:
        self._due: OrderedDict[Close, float] = OrderedDict()  # the earliest first
        self._timer_is_set = False

    def close_later(self, close: Close) -> None:
        """Call `close` in a moment. Asking again puts it off."""
        self._queue(close)
        if len(self._due) > LINGERING_MAX:
            self._close_first()
        self._set_timer()

    def cancel(self, close: Close) -> None:
        self._due.pop(close, None)

    def _queue(self, close: Close) -> None:
        self._due[close] = asyncio.get_running_loop().time() + LINGER_S
        self._due.move_to_end(close)

    def _close_first(self) -> None:
        close, _ = self._due.popitem(last=False)
        if not close():
            self._queue(close)

    def _set_timer(self) -> None:
        if self._due and not self._timer_is_set:
            self._timer_is_set = True
            due = next(iter(self._due.values()))
            call_in_passing(due, lambda: self._go_off(due))

    def _go_off(self, at: float) -> None:
        """One at a time, since closing may wait for the disk and other tasks must get their turns."""
        self._timer_is_set = False
        if self._due and next(iter(self._due.values())) <= at:
            self._close_first()
        self._set_timer()


_closers: WeakKeyDictionary[asyncio.AbstractEventLoop, Closer] = WeakKeyDictionary()


def closer_of(loop: asyncio.AbstractEventLoop) -> Closer:
    return _closers.setdefault(loop, Closer())
