"""Keeps a burst of conversations from stalling an event loop that is shared with a service's own work.

A loop runs every task that is ready before it looks at its sockets and timers again. If twenty signatures or
openings come at once, a web request would wait for all twenty. So each piece of our work first calls
`give_way`. Once a slice of time is used up, the pieces queue, and the loop looks round before the next slice.

Work takes no time on the virtual clock, so nothing ever queues there.
"""

import asyncio
from itertools import islice
from weakref import WeakKeyDictionary

SLICE_S = 0.001
PIECES_MAX = 4  # that are woken for a slice; about so many fit, and the rest would be woken in vain


class _Slice:
    """The time for which one loop's harnesses may go on working, and who waits for the next."""

    def __init__(self, ends: float) -> None:
        self.ends = ends
        self.waiting: dict[object, asyncio.Future[bool]] = {}  # in order; true for the first in a new slice


_slices: WeakKeyDictionary[asyncio.AbstractEventLoop, _Slice] = WeakKeyDictionary()


async def give_way() -> None:
    """Return at once, unless harnesses have kept this loop busy for a while."""
    loop = asyncio.get_running_loop()
    if (current := _slices.get(loop)) is None:
        _slices[loop] = _Slice(loop.time() + SLICE_S)
        loop.call_soon(_end_slice, loop)
    elif loop.time() >= current.ends:
        await _queue(current, loop)


async def _queue(current: _Slice, loop: asyncio.AbstractEventLoop) -> None:
    """A piece that is woken too late for a slice keeps its place. The first always runs, so none starves."""
    place = object()
    try:
        while True:
            woken = current.waiting[place] = loop.create_future()
            if await woken or loop.time() < current.ends:
                return
    finally:
        del current.waiting[place]


def _end_slice(loop: asyncio.AbstractEventLoop) -> None:
    if _slices[loop].waiting:
        loop.call_later(0, _next_slice, loop)  # a timer goes off behind all that fell due during the work
    else:
        del _slices[loop]


def _next_slice(loop: asyncio.AbstractEventLoop) -> None:
    current = _slices[loop]
    current.ends = loop.time() + SLICE_S
    waiting = (woken for woken in current.waiting.values() if not woken.done())
    for rank, woken in enumerate(islice(waiting, PIECES_MAX)):
        woken.set_result(rank == 0)
    loop.call_soon(_end_slice, loop)
