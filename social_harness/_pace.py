"""Keeps a burst of conversations from stalling an event loop that is shared with a service's own work.

A loop runs every task that is ready before it looks at its sockets and timers again. If twenty signatures or
openings come at once, a web request would wait for all twenty. So each piece of our work first calls
`give_way`. Once a slice of time is used up, the pieces queue, and the loop looks round between them.

Work takes no time on the virtual clock, so nothing ever queues there.
"""

import asyncio
from collections import deque
from weakref import WeakKeyDictionary

SLICE_S = 0.001


class _Slice:
    """The time for which one loop's harnesses may go on working, and who waits for the next."""

    def __init__(self, ends: float) -> None:
        self.ends = ends
        self.waiting: deque[asyncio.Future[None]] = deque()


_slices: WeakKeyDictionary[asyncio.AbstractEventLoop, _Slice] = WeakKeyDictionary()


async def give_way() -> None:
    """Return at once, unless harnesses have kept this loop busy for a while."""
    loop = asyncio.get_running_loop()
    if (current := _slices.get(loop)) is None:
        _slices[loop] = _Slice(loop.time() + SLICE_S)
        _end_slice(loop)
    elif loop.time() >= current.ends:
        current.waiting.append(turn := loop.create_future())
        await turn


def _end_slice(loop: asyncio.AbstractEventLoop) -> None:
    # A timer that is set after the work has run goes off behind all that fell due meanwhile.
    loop.call_soon(loop.call_later, 0, _next_slice, loop)


def _next_slice(loop: asyncio.AbstractEventLoop) -> None:
    current = _slices[loop]
    while current.waiting:
        if not (turn := current.waiting.popleft()).cancelled():
            current.ends = loop.time() + SLICE_S
            turn.set_result(None)
            _end_slice(loop)
            return
    del _slices[loop]
