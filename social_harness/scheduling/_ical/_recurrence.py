"""Expands recurrence rules (RFC 5545, 3.3.10) with a bounded amount of work.

`dateutil` says which days of a year a rule matches. Asked for more, it starts from the first occurrence
however long ago that was, and searches to the year 9999 for one that never comes, with no way to stop it.
So the stepping through periods is done here, where it can begin at the window and be counted.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import groupby, islice, product

from dateutil import rrule

from social_harness._errors import InputError
from social_harness.scheduling._ical._document import read_time

STEPS_MAX = 3_000_000

Zone = Callable[[datetime], datetime]
"""Turns a time on the wall into UTC."""

_WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
_SECONDS = {"DAILY": 86400, "HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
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

_Numbers = tuple[int, ...]
_Weekdays = tuple[tuple[int, int], ...]  # the weekday, and which one in the month or year (0 for all)


class Effort:
    """The work that one question about one calendar may take."""

    def __init__(self) -> None:
        self._left = STEPS_MAX

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            cause = f"events repeat too often: following them takes more than {STEPS_MAX:,} steps"
            raise InputError(cause, hint="ask about a shorter time, or mend this event's RRULE")


class Rule:
    """One RRULE, for a series that starts at `first` on the wall clock of `zone`."""

    def __init__(self, text: str, first: datetime, zone: Zone) -> None:
        self._first, self._zone = first, zone
        self._numbers: dict[str, _Numbers] = {}
        self._words: dict[str, str] = {}
        self._weekdays: _Weekdays = ()
        self._until: datetime | None = None  # on the wall, or in UTC if aware
        for part in "".join(text.upper().split()).split(";"):
            name, _, value = part.partition("=")
            try:
                if part and not name.startswith("X-"):
                    self._take(name, value)
            except ValueError:
                raise InputError(f"{part!r:.50} in a repeating event's rule is not understood") from None
        if "FREQ" not in self._words:
            raise InputError("a repeating event's rule has no FREQ")
        self._frequency, self._week_start = (
            self._words["FREQ"],
            _WEEKDAYS.index(self._words.get("WKST", "MO")),
        )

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

    def between(self, low: datetime, high: datetime, effort: Effort) -> Iterator[datetime]:
        """The starts from `low` to `high`, in order, all on the wall clock."""
        count = self._numbers.get("COUNT", [None])[0]
        if self._until and self._until.year < 9999:
            high = min(high, self._until.replace(tzinfo=None) + timedelta(days=1))
        if high < max(low, self._first):
            return
        starts = self._starts(self._first if count else max(low, self._first), high, effort)
        for start in islice((start for start in starts if start >= self._first), count):
            if start > high:
                return
            if start < low:
                effort.spend(3)
            elif self._until and self._until < (self._zone(start) if self._until.tzinfo else start):
                return
            else:
                yield start

    def _starts(self, low: datetime, high: datetime, effort: Effort) -> Iterator[datetime]:
        interval, origin = self._numbers.get("INTERVAL", [1])[0], self._period(self._first)
        positions = self._numbers.get("BYSETPOS")
        candidates = self._candidates(low.date(), high.date(), effort, whole_periods=bool(positions))
        for period, starts in groupby(candidates, self._period):
            if (period - origin) % interval:
                continue
            if positions:
                every = list(starts)
                effort.spend(len(positions))
                yield from sorted({every[n - (n > 0)] for n in positions if abs(n) <= len(every)})
            else:
                yield from starts

    def _period(self, when: datetime) -> int:
        match self._frequency:
            case "YEARLY":
                return when.year
            case "MONTHLY":
                return when.year * 12 + when.month
            case "WEEKLY":
                return (when.toordinal() - 1 - self._week_start) // 7
        return (when - datetime.min) // timedelta(seconds=_SECONDS[self._frequency])

    def _candidates(
        self, low: date, high: date, effort: Effort, *, whole_periods: bool
    ) -> Iterator[datetime]:
        """Every time that the BY parts allow, before INTERVAL and BYSETPOS have thinned them."""
        reach = {"YEARLY": 366, "MONTHLY": 31, "WEEKLY": 7}.get(self._frequency, 0) * whole_periods
        low, high = low - timedelta(reach), high + timedelta(reach)
        step = _SECONDS.get(self._frequency, 86400)
        clock = [
            [n for n in self._numbers.get(name) or (range(size) if step <= unit else [own]) if n < size]
            for name, unit, size, own in [
                ("BYHOUR", 3600, 24, self._first.hour),
                ("BYMINUTE", 60, 60, self._first.minute),
                ("BYSECOND", 1, 60, self._first.second),
            ]
        ]
        for year in range(low.year, high.year + 1):
            days = self._days(year)
            effort.spend(10)
            for day in days[bisect_left(days, low) :]:
                if day > high:
                    return
                effort.spend()
                for hour, minute, second in product(*clock):
                    effort.spend()
                    yield datetime(year, day.month, day.day, hour, minute, second)

    def _days(self, year: int) -> tuple[date, ...]:
        months, monthdays, yeardays, weeks = (
            self._numbers.get(name, ()) for name in ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")
        )
        weekdays, frequency, first = self._weekdays, self._frequency, self._first
        if not (weekdays or monthdays or yeardays):  # what the rule leaves open comes from its start
            if frequency == "WEEKLY" or weeks:
                weekdays = ((first.weekday(), 0),)
            elif frequency in ("MONTHLY", "YEARLY"):
                monthdays, months = (first.day,), months or (first.month,) * (frequency == "YEARLY")
        if frequency == "MONTHLY":
            months = months or tuple(range(1, 13))  # so that "2TU" counts within each month
        elif frequency != "YEARLY":
            weekdays = tuple((day, 0) for day, _ in weekdays)
        return _matching_days(year, months, monthdays, yeardays, weeks, weekdays, self._week_start)


@lru_cache(maxsize=4096)
def _matching_days(
    year: int,
    months: _Numbers,
    monthdays: _Numbers,
    yeardays: _Numbers,
    weeks: _Numbers,
    weekdays: _Weekdays,
    week_start: int,
) -> tuple[date, ...]:
    # `dateutil` would intersect "MO" with "2TU", and fails on a sixth Monday of December.
    plain = [rrule.weekday(day) for day, nth in weekdays or [(day, 0) for day in range(7)] if not nth]
    counted = [rrule.weekday(day, nth) for day, nth in weekdays if 0 < abs(nth) <= (5 if months else 53)]
    days: set[date] = set()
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
        days.update(start.date() for start in this_year)
    return tuple(sorted(days))


def at_offset(offset: timedelta) -> Zone:
    return lambda wall: (wall - offset).replace(tzinfo=UTC)
