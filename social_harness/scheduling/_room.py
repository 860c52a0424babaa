"""Works out whether a meeting fits at some time, and which of the owner's events must move for it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING

from social_harness._clock import now
from social_harness._intervals import IntervalSet
from social_harness._times import stamp
from social_harness.scheduling._effort import spend
from social_harness.scheduling._events import Event, seconds_of
from social_harness.scheduling._hours import Interval

if TYPE_CHECKING:
    from social_harness.scheduling._calendar import Calendar

Shift = tuple[Event, Event]
"""An event, and the same at its new time."""

_MOVE_COST_MIN = 0.001  # so that even an event that is free to move stays put if it can
_SHORTEST_STEP = timedelta(minutes=15)


class Room:
    """Answers for one state of a calendar. `leaving` is a meeting that is about to give up its time.

    `others` has what each time costs the others in the meeting. A displaced event goes where that is
    highest, which keeps free the times that suit the group.
    """

    def __init__(
        self, calendar: "Calendar", leaving: Event | None = None, others: Mapping[str, float] | None = None
    ) -> None:
        self._calendar = calendar
        self._habits = calendar._habits
        index = calendar._index()
        self._fixed = index.fixed
        self.has_movable_events = index.has_move_costs or self._habits.has_movable_titles
        self._leaving = leaving
        self._others = others or {}
        self._weeks: dict[datetime, list[Interval]] = {}

    def move_cost(self, event: Event) -> float | None:
        """What it costs to move an event, if it may be moved now."""
        has_begun = event.start.timestamp() <= now() < event.end.timestamp()
        return None if has_begun or event.uid in self._fixed else self._habits.move_cost(event)

    def _is_short_notice(self, start: datetime) -> bool:
        notice_s = self._habits.notice.total_seconds()
        return bool(notice_s) and start.timestamp() < now() + notice_s

    def suits(self, start: datetime, end: datetime) -> bool:
        """Whether free time is also far enough ahead, clear of other events, and within the daily cap."""
        return not (
            self._is_short_notice(start) or self._in_the_way(start, end) or self._over_cap(start, end)
        )

    def cost(self, interval: Interval | None) -> float | None:
        """What the moves cost that would let us offer a time, or None if none would."""
        if not interval or self._is_short_notice(interval[0]) or not (shifts := self.shifts(*interval)):
            return None
        return sum(max(self.move_cost(event) or 0, _MOVE_COST_MIN) for event, _ in shifts)

    def shifts(self, start: datetime, end: datetime) -> list[Shift] | None:
        """The moves that make room for a meeting, which are none if it fits as it is; or None if none do."""
        in_the_way = self._in_the_way(start, end)
        if any(self.move_cost(event) is None for event in in_the_way) or self._over_cap(start, end):
            return None
        freed = [*self._calendar.free(start, end), *((event.start, event.end) for event in in_the_way)]
        if _time_of(freed).missing(seconds_of(start, end)) or self._calendar._closed(start, end):
            return None
        taken = _time_of([self._padded(start, end)])
        shifts = []
        for event in sorted(in_the_way, key=lambda event: event.start - event.end):  # the longest first
            if not (moved := self._landing(event, taken)):
                return None
            taken.add(seconds_of(moved.start, moved.end))
            shifts.append((event, moved))
        return shifts

    def _padded(self, start: datetime, end: datetime) -> Interval:
        return start - self._habits.buffer, end + self._habits.buffer

    def _in_the_way(self, start: datetime, end: datetime) -> list[Event]:
        return [event for event in self._calendar.events(*self._padded(start, end)) if event != self._leaving]

    def _over_cap(self, start: datetime, end: datetime) -> bool:
        if (cap := self._habits.daily_cap) is None:
            return False
        day = self._midnight(start)
        meetings = (each for each in self._calendar.events(day, day + timedelta(days=1)) if each.booking)
        return sum((each.end - each.start for each in meetings if each != self._leaving), end - start) > cap

    def _landing(self, event: Event, taken: IntervalSet) -> Event | None:
        """The event at the best free time of its week, on its own day if nothing else decides."""
        length, day = event.end - event.start, self._midnight(event.start)
        earliest_s = now() if event.start.timestamp() > now() else -math.inf
        starts = (
            start
            for start in self._starts(day - timedelta(days=day.weekday()), length)
            if start.timestamp() >= earliest_s and not taken.shared(seconds_of(start, start + length))
        )

        def drawback(start: datetime) -> tuple[float, timedelta, bool]:
            is_night = not 9 <= start.astimezone(self._calendar.zone).hour < 17  # if no hours are set
            return -self._others.get(stamp(start), math.inf), abs(self._midnight(start) - day), is_night

        best = min(starts, key=drawback, default=None)
        return replace(event, start=best, end=best + length) if best else None

    def _starts(self, monday: datetime, length: timedelta) -> Iterator[datetime]:
        """Where something of that length fits in a week. Steps of its own length leave no slivers."""
        if monday not in self._weeks:
            self._weeks[monday] = self._calendar.free(monday, monday + timedelta(days=7))
        for start, end in self._weeks[monday]:
            while start + length <= end:
                spend(2)
                yield start.astimezone(UTC)
                start += max(length, _SHORTEST_STEP)

    def _midnight(self, when: datetime) -> datetime:
        zone = self._calendar.zone
        return datetime.combine(when.astimezone(zone).date(), time(), zone)


def _time_of(intervals: Sequence[Interval]) -> IntervalSet:
    return IntervalSet(seconds_of(*interval) for interval in intervals)
