"""Working hours, as people write them.

Hours that could mean two things are refused while their owner is there to be asked. In a program or a stored
setting they must still open if an earlier release took them, so they keep that reading, with a warning.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from social_harness._errors import InputError
from social_harness.scheduling._effort import spend
from social_harness.scheduling._zone_names import warn_once

Interval = tuple[datetime, datetime]
"""A start and an end in UTC. The end is not part of it."""

OFFICE_HOURS = "Mon-Fri 09:00-17:00"

WEEK_MINUTES = 7 * 24 * 60

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_Range = tuple[timedelta, timedelta]
"""When work begins and ends, counted from the first moment of the day on which it begins."""

_MINUTE = timedelta(minutes=1)
_EARLY, _DAWN, _NOON, _DAY = (timedelta(hours=hours) for hours in (5, 6, 12, 24))
_GROUPS = {"daily": "mon-sun", "everyday": "mon-sun", "weekday": "mon-fri", "weekend": "sat-sun"}
_CLOCK = r"(\d\d?)(?:[:.h]?(\d\d))?h?(?: ?([ap])m?(?![a-z]))?"
_RANGE = re.compile(rf"{_CLOCK}-{_CLOCK}")
_RELEASED_CLOCK = r"(\d\d?)(?:[:.h]?(\d\d))? ?(?:([ap])m)?"
_RELEASED_ENTRY = re.compile(rf"([a-z ,;:-]*){_RELEASED_CLOCK}-{_RELEASED_CLOCK}")
_RELEASED_CHARS_MAX = 500
_BETWEEN = r"[ ,;:&/+]|\b(?:and|at|each|every|from|on)\b"
_SYNONYMS = {
    r" ?(?:[-\u2010-\u2015\u2212]|\b(?:to|till?|until|through|thru)\b) ?": "-",
    r"\b(?:every|each) day\b": "daily",
    r"\ball[ -]day\b": "00:00-24:00",
    r"^24/7$": "daily 00:00-24:00",
    r"(?<=[a-z])\.": "",
}


class Hours:
    """When someone takes meetings, such as "Mon-Thu 9:00-12:00, 13:00-17:00; Fri 9am-1pm"."""

    def __init__(self, text: str, *, typed: bool = False) -> None:
        self._ranges: list[list[_Range]] = [[] for _ in DAYS]
        try:
            doubts = self._read(text, typed)
        except InputError as error:
            raise InputError(f"the hours {text!r:.60} {error.cause}", hint=error.hint) from None
        except ValueError:
            hint = f'write them like "{OFFICE_HOURS}" or "Mon,Wed 9am-1pm; Fri 10:00-12:00"'
            raise InputError(f"{text!r:.60} are not working hours", hint=hint) from None
        if doubts:
            warn_once(f"in the hours {text!r:.60}, {'; '.join(dict.fromkeys(doubts))}")

    def _read(self, text: str, typed: bool) -> list[str]:
        """Fill in the ranges, and return what had to be assumed."""
        doubts = []
        try:
            entries = list(_entries(text))
        except ValueError as error:
            if typed or not (entries := _released_entries(text)):
                raise
            if isinstance(error, InputError):
                doubts.append(f"days are taken with the times after them, not those before, so {error.hint}")
            elif text[_RELEASED_CHARS_MAX:].strip():
                doubts.append(f"only the first {_RELEASED_CHARS_MAX} characters are read")
        for days, start, end in entries:
            for day in days:
                taken, other = _range(start, end, self._ranges[day])
                if other:
                    never_opened = end.time <= start.time and len(end.hour) == 1 and not end.half  # "9-5"
                    if typed or never_opened:
                        hint = f"write {_spelt(other)} or {_spelt(taken)}"
                        raise InputError("could be in the morning or the afternoon", hint=hint)
                    doubts.append(f"{_spelt(taken)} is assumed, so write {_spelt(other)} if you mean that")
                self._ranges[day].append(taken)
        return doubts

    def minutes(self) -> set[int]:
        """Every minute of the week that these hours take, counted on the wall clock from Monday's first."""
        return {
            (day * 24 * 60 + minute) % WEEK_MINUTES
            for day, ranges in enumerate(self._ranges)
            for opens, closes in set(ranges)
            for minute in range(opens // _MINUTE, closes // _MINUTE)
        }

    def between(self, start: datetime, end: datetime, zone: tzinfo) -> Iterator[Interval]:
        """The working time of every day that touches the window, neither merged nor clipped."""
        day = datetime.combine(start.astimezone(zone).date() - timedelta(days=1), time(), zone)
        while day < end:
            spend(1 + 3 * len(self._ranges[day.weekday()]))
            for opens, closes in self._ranges[day.weekday()]:
                yield (day + opens).astimezone(UTC), (day + closes).astimezone(UTC)
            day += timedelta(days=1)


def typed_hours(text: str) -> str:
    """Check working hours while their owner is there to be asked, and return them."""
    Hours(text, typed=True)
    return text


def plain_clocks(text: str) -> str:
    """Lower-case text with "p.m.", "noon" and "midnight" spelt as "pm", "12pm" and "12am"."""
    text = re.sub(r"(?<![a-z])([ap])\.m\b\.?", r"\1m", text)
    text = re.sub(r"\b(?:12(?::00)? ?)?(?:noon|midday)\b", "12pm", text)
    return re.sub(r"\b(?:12(?::00)? ?)?midnight\b", "12am", text)


def weekday(name: str) -> int:
    """The day, with Monday as 0, whose name begins so. Raises `ValueError` unless there is just one."""
    start = name.removesuffix("s") if len(name) > 3 else name  # "mondays", "weds"
    [number] = [number for number, day in enumerate(DAYS) if day.startswith(start)]
    return number


class _Clock(NamedTuple):
    """A time of day as it was written. `half` is "a", "p" or nothing."""

    hour: str
    minute: str
    half: str

    @property
    def time(self) -> timedelta:
        """What it says when taken alone: with no am or pm, it is on the 24-hour clock."""
        hours, minutes = int(self.hour), int(self.minute or 0)
        if minutes > 59 or (hours, minutes) > ((12, 59) if self.half else (24, 0)):
            raise ValueError
        return timedelta(hours=hours % 12 + 12 * (self.half == "p") if self.half else hours, minutes=minutes)

    def readings(self, other: "_Clock") -> list[timedelta]:
        """What it could mean, with `other` at the range's other end."""
        # A leading zero marks the 24-hour clock, except in a range such as "02:00-04:30pm".
        padded = self.hour.startswith("0") and not (other.half and other.hour.startswith("0"))
        if self.half or padded or not 1 <= int(self.hour) <= 12:
            return [self.time]
        return [self.time % _NOON, self.time % _NOON + _NOON]


def _entries(text: str) -> Iterator[tuple[list[int], _Clock, _Clock]]:
    """Each range of times, with its days. Within a part, days all come before their times or all after."""
    plain = plain_clocks(" ".join(text.lower().split()))
    for pattern, meaning in _SYNONYMS.items():
        plain = re.sub(pattern, meaning, plain)
    days = _weekdays("weekdays")
    for part in re.findall(r"\D*\d[^;]*|.+", plain.strip(" ,;")) or [""]:
        gaps = _RANGE.split(part)[:: _RANGE.groups + 1]
        named = [_weekdays(gap) for gap in gaps]
        if len(gaps) == 1:
            raise ValueError
        # In "9-17 Mon, Tue 10-12" Monday goes with the times before it, and Tuesday with those after it.
        mixed = not named[0] and re.match(r" ?[a-z].*(?:,|\band\b)", gaps[1])
        if (named[0] and named[-1]) or (mixed and not named[-1]):
            raise InputError("have days both before and after their times", hint="put a ; between the parts")
        each = _carried(named[:0:-1], days)[::-1] if named[-1] else _carried(named[:-1], days)
        for days, clocks in zip(each, _RANGE.findall(part), strict=True):
            yield days, _Clock(*clocks[:3]), _Clock(*clocks[3:])


def _released_entries(text: str) -> list[tuple[list[int], _Clock, _Clock]]:
    """The entries as earlier releases found them, with days always before their times, or else none."""
    plain = " ".join(text[:_RELEASED_CHARS_MAX].lower().split())
    plain = re.sub(r" ?(?:[-\u2013\u2014]|\bto\b) ?", "-", plain)
    if _RELEASED_ENTRY.sub("", plain).strip(" ,;"):
        return []
    found = _RELEASED_ENTRY.findall(plain)
    each = _carried([_weekdays(entry[0]) for entry in found], _weekdays("weekdays"))
    return [(days, _Clock(*entry[1:4]), _Clock(*entry[4:])) for days, entry in zip(each, found, strict=True)]


def _carried(named: list[list[int]], days: list[int]) -> list[list[int]]:
    """Each range's own days, or else those of the range before it, or else `days`."""
    return [days := own or days for own in named]


def _weekdays(text: str) -> list[int]:
    """The days, with Monday as 0, that words such as "mon-wed and fri" name."""
    days = set()
    for word in re.sub(_BETWEEN, " ", text).split():
        word = word.strip("-")
        first, _, last = _GROUPS.get(word.removesuffix("s"), word).partition("-")
        start, end = weekday(first), weekday(last or first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return sorted(days)


def _range(start: _Clock, end: _Clock, earlier: list[_Range]) -> tuple[_Range, _Range | None]:
    """What a range means after the `earlier` ones of its day, and what else it could mean.

    Where it could mean two things, the first takes each end as it is written.
    """
    literal = _span(start.time, end.time)
    starts, ends = start.readings(end), end.readings(start)
    if start.half or end.half:
        shortest = min((_span(opens, closes) for opens in starts for closes in ends), key=_length)
        # One am or pm does for both ends, as in "1-5pm" and "11-1pm". Midnight says too little.
        if len(starts) == 2 and not end.time and start.time > _DAWN:
            return literal, next(_span(opens, end.time) for opens in starts if opens != start.time)
        return shortest, None
    if end.time <= start.time:  # a night, or "9-5"
        shortest = min((_span(start.time, closes) for closes in ends), key=_length)
        full = len(end.hour) == 2 and (end.minute or len(starts) == 1)  # "18:00-10:00", "14-10"
        if shortest != literal and not full:
            return literal, shortest
    elif len(starts) == len(ends) == 2 and end.time < _NOON:  # it would fit in the afternoon too
        afternoon = starts[1], ends[1]
        if earlier and start.time < _EARLY and start.time < earlier[-1][1] <= afternoon[0]:  # "9-12, 1-5"
            return afternoon, None
        if start.time < (_EARLY if start.minute else _DAWN):  # "5:00-9:00" is a shift, but "5-9" is unclear
            return literal, afternoon
        if earlier and start.time < earlier[0][0] < _NOON:  # "9-12, 7-9"
            return literal, afternoon
    return literal, None


def _span(opens: timedelta, closes: timedelta) -> _Range:
    return opens, closes if closes > opens else closes + _DAY


def _length(span: _Range) -> timedelta:
    return span[1] - span[0]


def _spelt(span: _Range) -> str:
    return "-".join(f"{datetime.min + edge:%H:%M}" for edge in span)
