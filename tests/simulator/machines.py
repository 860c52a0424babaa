"""Machines that can sleep, although they all share one event loop.

A task belongs to the machine that `MACHINE` names in its context, and so do its children and its timers.
While a machine sleeps, the loop sets its callbacks aside. Each machine also has its own monotonic clock,
which on a laptop does not count the time asleep. The time of day, `now()`, is true everywhere.
"""

import asyncio
import heapq
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

from tests.simulator.hooks import VirtualLoop

MACHINE = ContextVar("machine", default=None)

ROUNDING_S = 1e-8  # or a deadline could be due by one clock and not by the other, and be tried for ever
LIVED_S = 900  # of a long wait: enough to pass a meeting's time bound, and for members to act on that


class Machine:
    def __init__(self):
        self.asleep = False
        self.uncounted_s = 0.0
        """How far its monotonic clock is behind the loop's."""
        self.callbacks = []
        """What became ready while it slept."""

    @contextmanager
    def sleeping(self, *, timers_stop):
        """Nothing runs here during the block. Timers stop with it, or else fire at once when it ends."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        timers = loop.take_timers(self)
        self.asleep = True
        try:
            yield
        finally:
            self.asleep = False
            uncounted_s = loop.time() - began if timers_stop else 0
            self.uncounted_s += uncounted_s
            loop.resume(self.callbacks, timers, uncounted_s)
            self.callbacks = []


def uncounted_s(context=None):
    machine = machine_of(context)
    return machine.uncounted_s if machine else 0


def machine_of(context):
    return MACHINE.get() if context is None else context.get(MACHINE)


class SharedLoop(VirtualLoop):
    """The virtual loop, with a clock for each machine. Its heap of timers is in the loop's own time."""

    @property
    def start(self):
        """`now()` adds this to `time()`, so it makes up for what that leaves out."""
        return self._start + uncounted_s()

    @start.setter
    def start(self, moment):
        self._start = moment

    def time(self):
        return self.selector.elapsed - uncounted_s()

    def call_at(self, when, callback, *args, context=None):
        when += uncounted_s(context) + ROUNDING_S
        return super().call_at(when, callback, *args, context=context)

    def call_soon(self, callback, *args, context=None):
        machine = machine_of(context)
        if not (machine and machine.asleep):
            return super().call_soon(callback, *args, context=context)
        machine.callbacks.append(asyncio.Handle(callback, args, self, context))
        return machine.callbacks[-1]

    def take_timers(self, machine):
        timers = [timer for timer in self._scheduled if machine_of(timer._context) is machine]
        self._scheduled = [timer for timer in self._scheduled if machine_of(timer._context) is not machine]
        heapq.heapify(self._scheduled)
        return timers

    def resume(self, callbacks, timers, delay_s):
        self._ready.extend(callbacks)
        for timer in timers:
            timer._when += delay_s
            heapq.heappush(self._scheduled, timer)


async def pass_time(seconds):
    """Wait for as long as days, at the cost of minutes.

    The start is lived through and the rest is jumped over, so a member that would have tried the relay
    thousands of times finds that its timers are overdue, and tries once.
    """
    await anyio.sleep(min(seconds, LIVED_S))
    asyncio.get_running_loop().selector.elapsed += max(seconds - LIVED_S, 0)
