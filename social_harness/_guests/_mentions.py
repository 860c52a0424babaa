"""Finds where a reply in English speaks of a time, such as "Tuesday at 2pm" or "5 March"."""

import re
from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

from social_harness._guests._words import MONTHS, WEEKDAYS


def _spellings(names: tuple[str, ...]) -> dict[str, int]:
    return {spelt.lower(): at for at, name in enumerate(names) for spelt in (name, name[:3])}


_WEEKDAYS = _spellings(WEEKDAYS) | {"tues": 1, "thur": 3, "thurs": 3}
_MONTHS = _spellings(MONTHS) | {"sept": 8}
_MONTH = f"(?!may (?:work|suit|be|do|not))(?P<month>{'|'.join(_MONTHS)})"  # "2 may work" is no date
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_ZONE = r"(?: (?P<zone>utc|gmt|[a-z]{1,3}[sd]t|[cew]et|[+-]\d{2,4}))?"
_PARTS = [
    (part, re.compile(pattern + r"(?![\w']|[.:]\d)", re.ASCII))
    for part, pattern in (
        ("weekday", f"(?P<weekday>{'|'.join(_WEEKDAYS)})"),
        ("date", f"{_DAY} (?:of )?{_MONTH}{_YEAR}"),
        ("date", f"{_MONTH} {_DAY}{_YEAR}"),
        ("date", r"(?P<year>\d{4})-(?P<number>\d\d)-(?P<day>\d\d)"),
        ("clock", rf"(?:at )?(?P<hour>1[0-2]|0?[1-9])(?::(?P<minute>\d\d))? ?(?P<half>[ap])m{_ZONE}"),
        ("clock", rf"(?:at )?(?P<hour>\d\d?):(?P<minute>\d\d){_ZONE}"),
    )
]
_JOINT = re.compile(",? (?:on )?(?:the )?")


class Mention(NamedTuple):
    """The parts of a time that were given, each as its pattern found it, and where the last one ends."""

    parts: dict[str, re.Match[str]]
    end: int

    @property
    def kind(self) -> str:
        """Whether it gives a day, a time of day, or both."""
        return " ".join(sorted({"clock" if part == "clock" else "day" for part in self.parts}))

    def fits(self, time: datetime) -> bool:
        """Whether all that was given is true of this time, which is in the guest's zone."""
        given = {
            name: text for found in self.parts.values() for name, text in found.groupdict().items() if text
        }
        hour = int(given.get("hour", time.hour))
        if "half" in given:
            hour = hour % 12 + 12 * (given["half"] == "p")
        month = _MONTHS[given["month"]] + 1 if "month" in given else int(given.get("number", time.month))
        minute = int(given.get("minute", 0)) if "hour" in given else time.minute
        year, day = int(given.get("year", time.year)), int(given.get("day", time.day))
        return (
            (year, month, day, hour, minute) == (time.year, time.month, time.day, time.hour, time.minute)
            and _WEEKDAYS.get(given.get("weekday", ""), time.weekday()) == time.weekday()
            and given.get("zone") in (None, (time.tzname() or "").lower())
        )


def read_time(text: str, at: int) -> Mention | None:
    """The mention that begins there, in text that is in lower case. It has each kind of part once at most."""
    parts: dict[str, re.Match[str]] = {}
    end = start = at
    while found := _next_part(text, start, parts):
        part, match = found
        parts[part], end = match, match.end()
        if not (joint := _JOINT.match(text, end)):
            break
        start = joint.end()
    return Mention(parts, end) if parts else None


def _next_part(text: str, at: int, seen: Container[str]) -> tuple[str, re.Match[str]] | None:
    """The kind of part that begins there and its match, unless that kind has been seen already."""
    for part, pattern in _PARTS:
        if part not in seen and (match := pattern.match(text, at)):
            return part, match
    return None
