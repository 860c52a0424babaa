"""Time zones and working hours, as people write them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import tzlocal

from social_harness._errors import InputError, suggest
from social_harness.scheduling._effort import spend

Interval = tuple[datetime, datetime]
"""A start and an end in UTC. The end is not part of it."""

OFFICE_HOURS = "Mon-Fri 09:00-17:00"

WEEK_MINUTES = 7 * 24 * 60

_MINUTE = timedelta(minutes=1)
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_CLOCK = r"(\d\d?)(?:[:.h]?(\d\d))? ?([ap]m)?"
_RANGE = re.compile(rf"([a-z ,;:-]*){_CLOCK}-{_CLOCK}")


def named_zone(name: str) -> tzinfo | None:
    """The zone with that IANA name, in any letter case."""
    plain = "_".join(name.lower().split())
    if plain in ("utc", "gmt", "z"):
        return UTC
    return ZoneInfo(_zone_names()[plain]) if plain in _zone_names() else None


def time_zone(zone: str | tzinfo) -> tzinfo:
    """The zone that someone named. Raises `InputError`, with the name that they may have meant."""
    if found := named_zone(zone) if isinstance(zone, str) else zone:
        return found
    names = _zone_names()
    cities = [
        name for plain, name in names.items() if plain.endswith("/" + "_".join(str(zone).lower().split()))
    ]
    hint = suggest(str(zone), names.values())
    if cities or not hint.startswith("did"):
        hint = f"use an IANA name, such as {min(cities, default='America/New_York')}"
    raise InputError(f"{zone!r:.60} is not a time zone", hint=hint)


def local_zone() -> str:
    """The name of this computer's time zone."""
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        raise InputError("this computer's time zone is unclear", hint="name one with --tz") from None


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


class Hours:
    """When someone takes meetings, such as "Mon-Thu 9:00-12:00, 13:00-17:00; Fri 9am-1pm"."""

    def __init__(self, text: str) -> None:
        self._ranges: list[list[tuple[timedelta, timedelta]]] = [[] for _ in _DAYS]
        plain = re.sub(r" ?(?:[-\u2013\u2014]|\bto\b) ?", "-", " ".join(text[:500].lower().split()))
        try:
            if not plain or _RANGE.sub("", plain).strip(" ,;"):
                raise ValueError
            days = _weekdays("weekdays")
            for names, *clocks in _RANGE.findall(plain):
                days = _weekdays(names) or days
                start, end = _clock(*clocks[:3]), _clock(*clocks[3:])
                if end <= start and not clocks[5] and len(clocks[3]) == 1:
                    cause = f"the hours {text!r:.60} could end in the morning or the afternoon"
                    raise InputError(cause, hint="write 9:00-17:00 or 9am-5pm, or 22:00-06:00 for a night")
                for day in days:
                    self._ranges[day].append((start, end if end > start else end + timedelta(days=1)))
        except InputError:
            raise
        except ValueError:
            hint = f'write them like "{OFFICE_HOURS}" or "Mon,Wed 9am-1pm; Fri 10:00-12:00"'
            raise InputError(f"{text!r:.60} are not working hours", hint=hint) from None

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


def _weekdays(text: str) -> list[int]:
    """The days, with Monday as 0, that words such as "mon-wed, fri" name."""
    days = []
    for word in re.findall(r"[a-z-]+", text):
        first, _, last = _GROUPS.get(word, word).partition("-")
        start, end = _weekday(first), _weekday(last or first)
        days += [(start + step) % 7 for step in range((end - start) % 7 + 1)]
    return days


def _weekday(name: str) -> int:
    [number] = [number for number, day in enumerate(_DAYS) if day.startswith(name)]
    return number


def _clock(hour: str, minute: str, half: str) -> timedelta:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or (hours, minutes) > ((12, 59) if half else (24, 0)):
        raise ValueError
    return timedelta(hours=hours % 12 + 12 * (half == "pm") if half else hours, minutes=minutes)
