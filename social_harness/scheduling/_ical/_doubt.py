"""When an event that cannot be read might take place.

Calendars keep years of old events, and their owners often cannot mend a bad one. So it is an error only for
questions about the time that it could take under any reading, which is worked out here from what is legible.
"""

import math
import re
from collections.abc import Iterable
from copy import copy
from datetime import UTC, datetime, timedelta

from social_harness._errors import InputError
from social_harness._intervals import Span
from social_harness.scheduling._events import Event, seconds_of
from social_harness.scheduling._ical._document import Component, read_duration, read_time
from social_harness.scheduling._ical._recurrence import Rule, at_offset
from social_harness.scheduling._ical._series import TRAVEL, TRAVEL_MAX, listed

_ANY_TIME = -math.inf, math.inf
_OFFSET_MAX = timedelta(hours=14)  # no clock is further from UTC
_DAY_S = 86_400
_EPOCH = datetime(1970, 1, 1)
_YEAR = re.compile(r"\s*(19\d\d|2\d\d\d)-?(0[1-9]|1[0-2])")


class Doubt:
    """An unreadable component, and its error. Times here are seconds on a wall clock of unknown zone."""

    def __init__(self, component: Component, error: InputError) -> None:
        self._error = error
        starts = _values(component, "DTSTART") or _values(component, "RECURRENCE-ID", "FREEBUSY")
        low, high = self._first = _first_span(component, starts)
        length_s = high - low
        extras = map(_bounds, _values(component, "RDATE"))
        self._spans = [self._first, *((start, end + length_s) for start, end in extras)]
        self._rules: list[Rule] = []
        for found in component.all("RRULE"):
            try:
                [start] = starts
                # The zone that is furthest ahead lets the most occurrences in before an UNTIL.
                self._rules.append(Rule(found.value, read_time(start)[0], at_offset(_OFFSET_MAX)))
            except (InputError, ValueError, OverflowError):
                until = re.search(r"(?i)UNTIL=([^;]*)", found.value)
                self._spans.append((low, _bounds(until[1])[1] + length_s if until else math.inf))
        # A broken line may have been a rule, and a RANGE moves all later occurrences.
        if component.fault or any(found.parameter("RANGE") for found in component.all("RECURRENCE-ID")):
            self._spans.append((low, math.inf))
        travel_s = max(map(_seconds, _values(component, *TRAVEL)), default=0)
        self._margin_s = _OFFSET_MAX.total_seconds() + min(travel_s, TRAVEL_MAX.total_seconds())

    @property
    def within(self) -> Span:
        """A span that holds all the time that it could take."""
        end = math.inf if self._rules else max(end for _, end in self._spans)
        return min(start for start, _ in self._spans) - self._margin_s, end + self._margin_s

    @property
    def is_total(self) -> bool:
        """Whether there is no time at all that it could not take."""
        return _ANY_TIME in self._spans

    def occurrences(self, start: datetime, end: datetime) -> Iterable[Event]:
        """Raises the component's error if it could take time in the window. Otherwise there are none."""
        low, high = seconds_of(start, end)
        low, high = low - self._margin_s, high + self._margin_s
        begins, ends = self._first
        walls = _wall(low - (ends - begins)), _wall(high)
        if any(begins < high and low < ends for begins, ends in self._spans) or any(
            any(rule.between(*walls)) for rule in self._rules
        ):
            raise copy(self._error)  # a traceback grows each time that the same error is raised
        return ()


def _first_span(component: Component, starts: list[str]) -> Span:
    """From the earliest that the first occurrence could start to the latest that it could end."""
    low, high = _hull(map(_bounds, starts))
    if ends := _values(component, "DTEND"):
        legible = [edge for text in starts + ends for edge in _bounds(text) if math.isfinite(edge)]
        return min([low, *legible]), max([_hull(map(_bounds, ends))[1], *legible])
    return low, high + max(map(_seconds, _values(component, "DURATION")), default=0)


def _bounds(text: str) -> Span:
    """The time that a date, a time or a period could mean. 30 February is at least some day of its year."""
    begins, _, ends = text.partition("/")
    try:
        wall, is_date, offset = read_time(begins)
        low = (wall - _EPOCH - (offset or timedelta())).total_seconds()
        high = low + _DAY_S * is_date
    except InputError:
        if not (year := _YEAR.match(begins)):
            return _ANY_TIME
        low = datetime(int(year[1]), 1, 1, tzinfo=UTC).timestamp()
        high = low + 366 * _DAY_S
    if "P" in ends.upper():
        return low, high + _seconds(ends)
    return _hull([(low, high), _bounds(ends.partition("/")[0])]) if ends else (low, high)


def _seconds(duration: str) -> float:
    try:
        return abs(sum(read_duration(duration), timedelta()).total_seconds())
    except (InputError, ValueError, OverflowError):
        return math.inf


def _hull(spans: Iterable[Span]) -> Span:
    starts, ends = zip(*list(spans) or [_ANY_TIME], strict=True)
    return min(starts), max(ends)


def _values(component: Component, *names: str) -> list[str]:
    return [text for name in names for _, text in listed(component, name)]


def _wall(seconds: float) -> datetime:
    """That time, but no earlier than the year 5, before which a rule's own margins would overflow."""
    return _EPOCH + timedelta(seconds=max(seconds, (datetime(5, 1, 1) - _EPOCH).total_seconds()))
