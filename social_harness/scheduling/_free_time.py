"""Answers other people's questions about free time, with a bounded amount of work.

The firewall asks on the event loop, several times in each turn, about whatever times a peer chose. So only
the time that is asked about is worked out, earliest first, and it is worked out once. What a question has
not reached when its steps run out counts as not free.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from social_harness._errors import InputError
from social_harness._intervals import IntervalSet, Span
from social_harness.scheduling._effort import Effort, current_effort, spend

POLL_STEPS_MAX = 60_000

_REMEMBERED_STEPS_MAX = 20 * POLL_STEPS_MAX  # which bounds the memory that the answers take
_DAY_S = 86_400
_WINDOW_S = 7 * _DAY_S

log = logging.getLogger("social_harness")


class FreeTime:
    """What is known so far of the free time in one state of a calendar. Any thread may ask."""

    def __init__(self, free: Callable[[Span], list[Span]], openings: Callable[[Span], list[Span]]) -> None:
        self._work_out = free
        self._work_out_openings = openings
        self._lock = threading.Lock()
        self._examined = IntervalSet()
        self._free = IntervalSet()
        self._openings: dict[Span, list[Span]] = {}
        self._shared_efforts: dict[object, Effort] = {}
        self._steps = 0

    @property
    def is_full(self) -> bool:
        """Whether it remembers so much that it is time to start afresh."""
        return self._steps > _REMEMBERED_STEPS_MAX

    def among(self, spans: Iterable[Span]) -> set[Span]:
        """Those of the spans that are known to be wholly free."""
        wanted = sorted(set(spans))
        with self._up_to_the_limit(Effort(POLL_STEPS_MAX)):
            for window in _windows(wanted):
                if not _readable(partial(self._examine, window)):
                    for span in (each for each in wanted if each[0] < window[1] and window[0] < each[1]):
                        _readable(partial(self._examine, span))
        with self._lock:
            return {span for span in wanted if not self._free.missing(span)}

    def openings(self, within: Span) -> list[Span]:
        """The openings in a span, or none if that is too much work to find."""
        if within not in self._openings:
            with self._up_to_the_limit(self._effort_until_next_wait()):
                spend()
                found: list[Span] = []

                def look(window: Span) -> None:
                    found.extend(self._work_out_openings(window))

                if not _readable(partial(look, within)):
                    for start in range(int(within[0]), int(within[1]), _DAY_S):
                        _readable(partial(look, (start, min(start + _DAY_S, within[1]))))
                self._openings[within] = found
        return list(self._openings.get(within, ()))

    def _examine(self, window: Span) -> None:
        with self._lock:
            if not self._examined.missing(window):
                return
        free = self._work_out(window)
        with self._lock:
            self._examined.add(window)
            for span in free:
                self._free.add(span)

    @contextmanager
    def _up_to_the_limit(self, effort: Effort) -> Iterator[None]:
        """Leave the block when the effort is exhausted. Any other error is the calendar's, and is raised."""
        steps_before = effort.steps
        was_exhausted = effort.exhausted
        try:
            with effort.current():
                yield
        except InputError:
            if not effort.exhausted:
                raise
            if not was_exhausted:
                log.warning("a poll is too much work to check in full, so its later times count as not free")
        finally:
            self._steps += effort.steps - steps_before

    def _effort_until_next_wait(self) -> Effort:
        """One effort for all that a task asks without waiting. The ledger asks week by week."""
        with suppress(RuntimeError):  # there is no event loop to stall
            task = asyncio.current_task()
            if task not in self._shared_efforts:
                self._shared_efforts[task] = Effort(POLL_STEPS_MAX)
                asyncio.get_running_loop().call_soon(self._shared_efforts.pop, task)
            return self._shared_efforts[task]
        return Effort(POLL_STEPS_MAX)


def _readable(work: Callable[[], None]) -> bool:
    """Whether the work could be done. An unreadable event spoils only the time that it might take."""
    try:
        work()
    except InputError as error:
        if current_effort().exhausted:
            raise
        _warn_once(str(error))
        return False
    return True


@lru_cache(maxsize=64)
def _warn_once(error: str) -> None:
    log.warning("offering no time near an event that cannot be read: %s", error)


def _windows(spans: list[Span]) -> Iterator[Span]:
    """Stretches of at most a week that cover the sorted spans.

    Each stretch has a cost of its own, so gaps of less than a day are bridged.
    """
    for start, padded_end in IntervalSet((start, end + _DAY_S) for start, end in spans):
        end = padded_end - _DAY_S
        while start < end:
            yield start, min(start + _WINDOW_S, end)
            start += _WINDOW_S
