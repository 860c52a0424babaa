"""One VEVENT, and the times at which it occurs."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from social_harness._errors import InputError
from social_harness._intervals import Span
from social_harness.scheduling._effort import spend
from social_harness.scheduling._hours import Interval
from social_harness.scheduling._ical._document import Component, Property, read_duration, read_time
from social_harness.scheduling._ical._recurrence import Rule, Zone, at_offset
from social_harness.scheduling._ical._zones import Zones

OCCURRENCES_MAX = 100_000
TRAVEL = "X-APPLE-TRAVEL-DURATION", "X-APPLE-TRAVEL-RETURN-DURATION"
TRAVEL_MAX = timedelta(days=7)

_CLOCK_CHANGE = timedelta(hours=3)  # more than any change between summer and winter
_ANY_OFFSET = timedelta(days=2)  # more than any wall clock differs from UTC
_NONE = timedelta()
_GAP_MAX = timedelta(days=8 * 366)  # between two occurrences, even on 29 February
_LAST_WALL = datetime(9000, 1, 1)


class Time(NamedTuple):
    """A time as a calendar writes it: on the wall clock of some zone."""

    wall: datetime
    zone: Zone
    is_date: bool
    is_absolute: bool = False  # it states its own offset from UTC

    def utc(self) -> datetime:
        return self.zone(self.wall)


@dataclass(frozen=True, slots=True)
class Clocks:
    """How one calendar's times are read. Dates, and times without a zone, are the owner's."""

    zones: Zones
    owner: Zone

    def read(self, found: Property, text: str | None = None, floating: Zone | None = None) -> Time:
        """The time in a property, or in `text` if it lists several. `floating` replaces the owner's zone."""
        wall, is_date, offset = read_time(found.value if text is None else text)
        if offset is not None:
            return Time(wall, at_offset(offset), is_date=False, is_absolute=True)
        tzid = "" if is_date else found.parameter("TZID")
        return Time(wall, self.zones[tzid] if tzid else floating or self.owner, is_date)

    def period(self, found: Property, text: str, floating: Zone | None = None) -> Interval:
        """A PERIOD value: a start, and an end or a duration."""
        begins, _, ends = text.partition("/")
        start = self.read(found, begins, floating)
        if "P" in ends.upper():
            days, exact = read_duration(ends)
            return start.utc(), start.zone(start.wall + days) + exact
        return start.utc(), self.read(found, ends, floating).utc()


class Series:
    """An event, which may repeat. An occurrence is known by the instant at which it would first start."""

    def __init__(self, component: Component, clocks: Clocks, *, busy: bool) -> None:
        self.component = component
        self.busy = busy
        self._clocks = clocks
        self.replaces = component.first("RECURRENCE-ID")
        if not (start := component.first("DTSTART") or self.replaces):
            raise InputError("this event has no start")
        for name in ("DTSTART", "DTEND", "DURATION"):
            if len({(found.parameters, found.value) for found in component.all(name)}) > 1:
                raise InputError(f"this event has more than one {name}")
        self.start = start
        self.first = clocks.read(start)
        self._length = self._read_length()
        self._skipped: set[datetime | date] = set()
        self._changes: list[tuple[datetime, timedelta, Series]] = []
        self._rules, self._exceptions = (
            [Rule(rule.value, *self.first[:2]) for rule in component.all(name) if not self.replaces]
            for name in ("RRULE", "EXRULE")
        )
        self._dates = [] if self.replaces else [self._extra(*each) for each in listed(component, "RDATE")]
        self.repeats = bool(self._rules or self._dates)
        if not self.replaces:
            self._skipped.update(self._named(*each) for each in listed(component, "EXDATE"))
        self.travel = self._read_travel(TRAVEL[0]), self._read_travel(TRAVEL[1])
        """How long the owner needs to get there, and to get back."""
        # Whatever is wrong must show now, while it can still be laid to this one VEVENT.
        self.span()
        if self.replaces:
            self._named(self.replaces)

    def _read_travel(self, name: str) -> timedelta:
        found = None if self.first.is_date else self.component.first(name)
        travel = abs(sum(read_duration(found.value), _NONE)) if found else _NONE
        if travel > TRAVEL_MAX:
            raise InputError(f"this event has more than {TRAVEL_MAX.days} days of travel")
        return travel

    def _read_length(self) -> tuple[timedelta, timedelta] | None:
        """How long it lasts: days, which follow the wall clock, and exact time."""
        first = self.first
        length = None
        if found := self.component.first("DTEND"):
            end = self._clocks.read(found, floating=first.zone)
            length = (end.wall - first.wall, _NONE) if end.is_date else (_NONE, end.utc() - first.utc())
        elif found := self.component.first("DURATION"):
            length = read_duration(found.value)
        return (timedelta(days=1), _NONE) if first.is_date and not any(length or ()) else length

    def span(self, wall: datetime | None = None, zone: Zone | None = None) -> Interval:
        """The time that an occurrence takes, by default the first."""
        wall, zone = wall or self.first.wall, zone or self.first.zone
        start, (days, exact) = zone(wall), self._length or (_NONE, _NONE)
        return start, (zone(wall + days) if days else start) + exact

    def _extra(self, found: Property, text: str) -> Interval:
        """The occurrence that an RDATE adds."""
        if "/" in text:
            return self._clocks.period(found, text, self.first.zone)
        wall, zone, is_date, _ = self._clocks.read(found, text, self.first.zone)
        return self.span(datetime.combine(wall, self.first.wall.time()) if is_date else wall, zone)

    def _named(self, found: Property, text: str | None = None) -> datetime | date:
        """The occurrence, or day of occurrences, that an EXDATE or RECURRENCE-ID means."""
        named = self._clocks.read(found, text, self.first.zone)
        if named.is_date or (self.first.is_date and named.wall.time() == time()):
            return named.wall.date()
        return self.wall(named.utc()).date() if self.first.is_date else named.utc()

    def wall(self, instant: datetime) -> datetime:
        """An instant on the clock that the event keeps."""
        return _on_wall(instant, self.first.zone)

    def original(self, change: "Series") -> datetime:
        """The occurrence of this series that `change` stands in for."""
        assert change.replaces
        named = self._named(change.replaces)
        if isinstance(named, datetime):
            return named
        return self.first.zone(datetime.combine(named, self.first.wall.time()))

    def has_deleted(self, original: datetime) -> bool:
        """Whether it excludes that occurrence, or stops repeating before the day of it."""
        day = datetime.combine(self.wall(original), time())
        if not self._skipped.isdisjoint((original, day.date())):
            return True
        return self.repeats and not any(wall >= day for wall, _ in self._starts(day, day + _GAP_MAX))

    def override(self, change: "Series") -> None:
        """Let `change` stand in for one occurrence, and shape the later ones if it says so."""
        assert change.replaces
        since = self.original(change)
        self._skipped.add(since)
        change._length = change._length or self._length
        if change.shapes_later_ones:
            self._changes.append((since, self.wall(change.first.utc()) - self.wall(since), change))
            self._changes.sort(key=lambda each: each[0])

    def originals(self) -> Iterator[datetime]:
        """The occurrences that are neither skipped nor replaced, busy or not. There may be no end to them."""
        for wall, (start, _) in self._starts(self.first.wall, _LAST_WALL):
            if self._skipped.isdisjoint((start, wall.date())):
                yield start

    @property
    def sequence(self) -> int:
        """Which version of the event this is."""
        return int(text) if re.fullmatch(r"\d{1,18}", text := self.component.text("SEQUENCE")) else 0

    @property
    def shapes_later_ones(self) -> bool:
        """Whether it changes one occurrence of a series and all that follow."""
        return self.replaces is not None and self.replaces.parameter("RANGE").upper() == "THISANDFUTURE"

    @property
    def is_simple(self) -> bool:
        """Whether `span()` is its only occurrence."""
        return not (self.repeats or self._skipped) and self.span()[0] <= self.span()[1]

    @property
    def rules(self) -> list[Rule]:
        """Its RRULEs and EXRULEs."""
        return self._rules + self._exceptions

    def within(self) -> Span:
        """A span that holds every occurrence, so that questions about other times can skip this series."""
        if self._changes or self._dates:
            return -math.inf, math.inf
        latest = max([self.first.wall, *(rule.latest for rule in self._rules)])
        margin_s = (abs(sum(self._length or (), _NONE)) + max(self.travel) + _ANY_OFFSET).total_seconds()
        first_s, latest_s = (wall.replace(tzinfo=UTC).timestamp() for wall in (self.first.wall, latest))
        return first_s - margin_s, latest_s + margin_s

    def between(self, low: datetime, high: datetime) -> dict[datetime, Interval]:
        """The busy occurrences in the window, and perhaps a few beside it."""
        found: dict[datetime, Interval] = {}
        parts = [(datetime.min.replace(tzinfo=UTC), _NONE, self), *self._changes]
        ends = [since for since, _, _ in self._changes] + [datetime.max.replace(tzinfo=UTC)]
        for (since, shift, shape), until in zip(parts, ends, strict=True):
            if not shape.busy:
                continue
            spend(3)
            reach = abs(sum(shape._length or (), _NONE)) + _CLOCK_CHANGE
            earliest = self.wall(low) - shift
            earliest -= min(reach, earliest - datetime(5, 1, 1))
            for wall, span in self._starts(earliest, self.wall(high) - shift + _CLOCK_CHANGE):
                if since <= span[0] < until and self._skipped.isdisjoint((span[0], wall.date())):
                    found[span[0]] = span if shape is self else shape.span(wall + shift, self.first.zone)
                if len(found) > OCCURRENCES_MAX:
                    cause = f"this event repeats more than {OCCURRENCES_MAX:,} times in the time asked about"
                    raise InputError(cause, hint="ask about a shorter time, or mend its RRULE")
        if any(
            end < start and end < high and low - timedelta(days=1) < start for start, end in found.values()
        ):
            raise InputError("this event ends before it starts", hint="correct its times in your calendar")
        return found

    def _starts(self, low: datetime, high: datetime) -> Iterator[tuple[datetime, Interval]]:
        """The occurrences between two times on the wall, before any is skipped or changed."""
        excepted = {wall for rule in self._exceptions for wall in rule.between(low, high)}
        first = [self.first.wall] if low <= self.first.wall <= high else []
        for wall in chain(first, *(rule.between(low, high) for rule in self._rules)):
            if wall not in excepted:
                spend(3)
                yield wall, self.span(wall)
        spend(1 + 2 * len(self._dates))
        yield from ((self.wall(span[0]), span) for span in self._dates)


@lru_cache(maxsize=64)  # every series in a zone asks about the same window
def _on_wall(instant: datetime, zone: Zone) -> datetime:
    """An instant on the zone's clocks. A `Zone` only goes the other way, so this corrects a guess."""
    wall = instant.replace(tzinfo=None)
    for _ in range(2):
        wall += instant - zone(wall)
    return wall


def listed(component: Component, name: str) -> Iterator[tuple[Property, str]]:
    """Each value of a property that may be repeated, and may hold a list."""
    return ((found, text) for found in component.all(name) for text in found.value.split(",") if text.strip())
