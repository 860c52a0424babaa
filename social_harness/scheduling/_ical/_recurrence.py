"""Expands recurrence rules (RFC 5545, 3.3.10) with a bounded amount of work.

`dateutil` says which days of a year a rule matches. Asked for more, it starts from the first occurrence
however long ago that was, and searches to the year 9999 for one that never comes, with no way to stop it.
So the stepping through periods is done here, where it can begin at the window and be counted.
Only a rule with a COUNT has to be followed from its start, and that is done once.
"""

import re
from bisect import bisect_left, bisect_right
from calendar import isleap
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from itertools import groupby, product
from math import prod

from dateutil import rrule

from social_harness._errors import InputError
from social_harness.scheduling._effort import spend
from social_harness.scheduling._ical._document import read_time

Zone = Callable[[datetime], datetime]
"""Turns a time on the wall into UTC."""

_WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
_SECONDS = {"DAILY": 86400, "HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
_LONGEST_S = {"YEARLY": 366 * 86400, "MONTHLY": 31 * 86400, "WEEKLY": 7 * 86400, **_SECONDS}
_RANGES = {
    "INTERVAL": (1, 10**9),
    "COUNT": (1, 10**12),
    "BYSECOND": (0, 60),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTH": (1, 12),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYSETPOS": (-366, 366),
}
_WORDS = {
    "FREQ": ["YEARLY", "MONTHLY", "WEEKLY", *_SECONDS],
    "WKST": _WEEKDAYS,
    "RSCALE": ["GREGORIAN"],
    "SKIP": ["OMIT"],
}
# Some programs write every part, and leave those that do not apply empty, or give COUNT as 0 or -1.
_SAYS_NOTHING = re.compile(r"X-.*|\w+=|COUNT=(-\d+|0+)")

_Numbers = tuple[int, ...]
_Weekdays = tuple[tuple[int, int], ...]  # the weekday, and which one in the month or year (0 for all)


class Rule:
    """One RRULE, for a series that starts at `first` on the wall clock of `zone`."""

    def __init__(self, text: str, first: datetime, zone: Zone) -> None:
        self._first = first
        self._zone = zone
        self._numbers: dict[str, _Numbers] = {}
        self._words: dict[str, str] = {}
        self._weekdays: _Weekdays = ()
        self._until: datetime | None = None  # on the wall, or in UTC if aware
        for part in "".join(text.upper().split()).split(";"):
            name, _, value = part.partition("=")
            try:
                if part and not _SAYS_NOTHING.fullmatch(part):
                    self._take(name, value)
            except ValueError:
                raise InputError(f"{part!r:.50} in a repeating event's rule is not understood") from None
        if "FREQ" not in self._words:
            raise InputError("a repeating event's rule has no FREQ")
        self._frequency = self._words["FREQ"]
        self._week_start = _WEEKDAYS.index(self._words.get("WKST", "MO"))
        self._interval = self._numbers.get("INTERVAL", [1])[0]
        self._clock = self._clock_parts()
        self.count = self._numbers["COUNT"][0] if "COUNT" in self._numbers else None
        self._counted = datetime.min, 0  # up to which time the starts were counted, and how many there were

    def _take(self, name: str, value: str) -> None:
        if name in _RANGES:
            least, most = _RANGES[name]
            numbers = self._numbers[name] = tuple(sorted({int(item) for item in value.split(",")}))
            if numbers[0] < least or numbers[-1] > most or (least and 0 in numbers):
                raise ValueError
        elif name == "BYDAY" and re.fullmatch(r"(([+-]?\d\d?)?[A-Z]{2},?)+", value):
            days = re.findall(r"([+-]?\d*)([A-Z]{2})", value)
            self._weekdays = tuple(sorted({(_WEEKDAYS.index(day), int(nth or 0)) for nth, day in days}))
        elif name == "UNTIL":
            wall, is_date, offset = read_time(value)
            self._until = wall.replace(hour=23, minute=59, second=59) if is_date else wall
            if offset is not None:
                self._until = at_offset(offset)(wall)
        elif value in _WORDS.get(name, ()):
            self._words[name] = value
        else:
            raise ValueError

    @property
    def latest(self) -> datetime:
        """A time on the wall after which nothing starts, as far as is known yet."""
        through, counted = self._counted
        latest = through if counted == self.count else datetime.max
        if self._until and self._until.year < 9999:
            return min(latest, self._until.replace(tzinfo=None) + timedelta(days=1))
        return latest

    def between(self, low: datetime, high: datetime) -> Iterator[datetime]:
        """The starts from `low` to `high`, in order, all on the wall clock."""
        if low <= self.latest:
            self.count_until(high)
        for start in self._starts(max(low, self._first), min(high, self.latest)):
            if self._until and self._until < (self._zone(start) if self._until.tzinfo else start):
                return
            yield start

    def count_until(self, high: datetime) -> None:
        """Find out whether the COUNT runs out by `high`, going on from where the last call stopped."""
        high = min(high, self.latest).replace(microsecond=0)
        starts_max = ((high - self._first).days + 2) * prod(map(len, self._clock))
        if self.count is None or self.count > starts_max:
            return
        through, counted = self._counted
        if through >= high:
            return
        for start in self._starts(max(through + timedelta(seconds=1), self._first), high):
            counted += 1
            self._counted = start, counted
            if counted == self.count:
                return
        self._counted = high, counted

    def _starts(self, low: datetime, high: datetime) -> Iterator[datetime]:
        """The starts from `low` to `high` that the rule would have without its COUNT and UNTIL."""
        if high < low:
            return
        origin = self._period(self._first)
        positions = self._numbers.get("BYSETPOS", ())
        # A position counts within its whole period, so that has to be seen from end to end.
        margin = timedelta(seconds=_LONGEST_S[self._frequency] if positions else 0)
        periods = groupby(self._candidates(low - margin, high + margin), self._period)
        for candidates in (each for period, each in periods if (period - origin) % self._interval == 0):
            starts = _at_positions(list(candidates), positions) if positions else candidates
            yield from (start for start in starts if low <= start <= high)

    def _period(self, when: datetime) -> int:
        """The number of the year, month, week or smaller unit of FREQ in which a time lies."""
        match self._frequency:
            case "YEARLY":
                return when.year
            case "MONTHLY":
                return when.year * 12 + when.month
            case "WEEKLY":
                return (when.toordinal() - 1 - self._week_start) // 7
        return (when - datetime.min) // timedelta(seconds=_SECONDS[self._frequency])

    def _clock_parts(self) -> tuple[_Numbers, ...]:
        """The hours, the minutes and the seconds at which the rule can match."""
        step = _SECONDS.get(self._frequency, 86400)
        parts = []
        for name, unit, size, own in [
            ("BYHOUR", 3600, 24, self._first.hour),
            ("BYMINUTE", 60, 60, self._first.minute),
            ("BYSECOND", 1, 60, self._first.second),
        ]:
            allowed = self._numbers.get(name) or (range(size) if step <= unit else [own])
            parts.append(tuple(number for number in allowed if number < size))
        return tuple(parts)

    def _candidates(self, low: datetime, high: datetime) -> Iterator[datetime]:
        """Every time from `low` to `high` that the BY parts allow."""
        times = _times_of_day(self._clock)
        for year in range(low.year, high.year + 1):
            spend(3)
            new_year = datetime(year, 1, 1)
            days = self._days(year)
            first_day = bisect_left(days, (low - new_year).days)
            for day in days[first_day : bisect_right(days, (high - new_year).days)]:
                midnight = new_year + timedelta(day)
                first = bisect_left(times, (low - midnight).total_seconds())
                last = bisect_right(times, (high - midnight).total_seconds())
                spend(1 + (last - first) // 32)
                for second in self._in_step(midnight, times[first:last]):
                    spend()
                    yield midnight + timedelta(seconds=second)

    def _in_step(self, midnight: datetime, times: _Numbers) -> Sequence[int]:
        """Those of a day's times that INTERVAL keeps. "Every 30 minutes" would otherwise cost 1,440 a day."""
        if self._interval == 1 or self._frequency not in _SECONDS:
            return times
        unit = _SECONDS[self._frequency]
        periods = self._period(midnight) - self._period(self._first)
        return [second for second in times if (periods + second // unit) % self._interval == 0]

    def _days(self, year: int) -> _Numbers:
        """The days of a year that the BY parts allow, counted from 0."""
        months, monthdays, yeardays, weeks = (
            self._numbers.get(name, ()) for name in ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")
        )
        weekdays = self._weekdays
        frequency = self._frequency
        first = self._first
        if not (weekdays or monthdays or yeardays):  # what the rule leaves open comes from its start
            if frequency == "WEEKLY" or weeks:
                weekdays = ((first.weekday(), 0),)
            elif frequency in ("MONTHLY", "YEARLY"):
                monthdays = (first.day,)
                if frequency == "YEARLY":
                    months = months or (first.month,)
        if frequency == "MONTHLY":
            months = months or tuple(range(1, 13))  # so that "2TU" counts within each month
        elif frequency != "YEARLY":
            weekdays = tuple((day, 0) for day, _ in weekdays)
        return _matching_days(_twin(year), months, monthdays, yeardays, weeks, weekdays, self._week_start)


def _at_positions(starts: list[datetime], positions: _Numbers) -> list[datetime]:
    """What BYSETPOS keeps of one period's starts."""
    spend(len(positions))
    return sorted({starts[n - 1 if n > 0 else n] for n in positions if abs(n) <= len(starts)})


@lru_cache(maxsize=256)
def _times_of_day(clock: tuple[_Numbers, ...]) -> _Numbers:
    """Every combination of those hours, minutes and seconds, in seconds since midnight."""
    spend(prod(map(len, clock)) // 16)
    return tuple(hour * 3600 + minute * 60 + second for hour, minute, second in product(*clock))


@cache
def _twin(year: int) -> int:
    """A year that has the same dates, weekdays and week numbers. There are only 21 kinds."""

    def kind(year: int) -> tuple[int, bool, bool]:
        return date(year, 1, 1).weekday(), isleap(year), isleap(year - 1)

    wanted = kind(year)
    return next(twin for twin in range(2001, 2029) if kind(twin) == wanted)


@lru_cache(maxsize=4096)
def _matching_days(
    year: int,
    months: _Numbers,
    monthdays: _Numbers,
    yeardays: _Numbers,
    weeks: _Numbers,
    weekdays: _Weekdays,
    week_start: int,
) -> _Numbers:
    """The days of a year, counted from 0, that have all those properties."""
    spend(100)
    # `dateutil` would intersect "MO" with "2TU", and fails on a sixth Monday of December.
    plain = [rrule.weekday(day) for day, nth in weekdays or [(day, 0) for day in range(7)] if not nth]
    counted = [rrule.weekday(day, nth) for day, nth in weekdays if 0 < abs(nth) <= (5 if months else 53)]
    days: set[int] = set()
    for group in filter(None, (plain, counted)):
        this_year = rrule.rrule(
            rrule.YEARLY,
            datetime(year, 1, 1),
            interval=10_000,
            wkst=week_start,
            bymonth=months or None,
            bymonthday=monthdays or None,
            byyearday=yeardays or None,
            byweekno=weeks or None,
            byweekday=group,
        )
        days.update((start - datetime(year, 1, 1)).days for start in this_year)
    return tuple(sorted(days))


def at_offset(offset: timedelta) -> Zone:
    """The zone that is always that far ahead of UTC."""
    return lambda wall: (wall - offset).replace(tzinfo=UTC)
