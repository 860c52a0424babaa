"""Reads durations and date-times as people write them, and writes date-times in one fixed spelling."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from social_harness._errors import InputError

Duration = str | float | timedelta
"""Such as "10m", "1h30m" or "2 days"; a number counts seconds."""

STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII)
"""What `stamp` writes."""

_UNITS = {
    name: size
    for size, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_PART = r"(\d{1,9}(?:\.\d{1,6})?) *([a-z]+) *"
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d-%b-%Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M%p", " %I%p", " %I %p")


def seconds(duration: Duration) -> float:
    """The length of a duration in seconds. Raises `InputError` if it is unreadable or negative."""
    total = math.nan
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        total = duration
    elif isinstance(duration, str):
        total = _spelt_seconds(duration)
    if not 0 <= total < 1e10:
        raise InputError(f"{duration!r:.60} is not a duration", hint="write it like 90s, 10m, 1h30m or 7d")
    return total


@lru_cache(maxsize=64)  # the policy's durations are read for every message
def _spelt_seconds(duration: str) -> float:
    text = duration.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        return math.nan
    return sum(float(count) * _UNITS.get(unit, math.nan) for count, unit in re.findall(_PART, text))


def moment(value: str | date, zone: tzinfo = UTC) -> datetime:
    """Read a date or date-time in any unambiguous spelling. One that names no offset is in `zone`."""
    if isinstance(value, str):
        value = _parse(" ".join(value.replace(",", " ").upper().split()))
    if not isinstance(value, date):
        raise InputError(
            f"{value!r:.40} is not a time", hint="give a datetime, or text such as 2030-03-05 15:00"
        )
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return value if value.tzinfo else value.replace(tzinfo=zone)


def stamp(when: datetime | float) -> str:
    """Write a date-time as all logs and messages spell it, in UTC to the second: 2027-03-16T15:00:00Z."""
    utc = when.astimezone(UTC) if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    return utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def _parse(text: str) -> datetime:
    """Try ISO 8601, and then each spelling of a day with each spelling of a time."""
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text))
    for day in _DAYS:
        for clock in _TIMES:
            with suppress(ValueError):
                return datetime.strptime(text, day + clock)
    unordered = re.match(r"\d\d?[/.-]\d\d?[/.-]\d", text)
    cause = "could be day first or month first" if unordered else "is not a date or time"
    raise InputError(f"{text!r:.60} {cause}", hint="write it like 2027-03-16 or 2027-03-16T15:00")
