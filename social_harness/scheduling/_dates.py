"""Dates and times as an owner types them, such as "tomorrow 2pm" or "Fri 5th March".

What these mean depends on the day, and the first costs an import. So they are for the owner's own questions
only. Values in logs and from peers go through `moment`, which never looks at the clock.

`dateparser` finds some date in nearly anything: "5" is May, and "tomorrow at 9" loses its hour. So we take
out the time of day and the weekday, give it only the day, and keep a reading only if it uses every word.
"""

import logging
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._times import moment
from social_harness.scheduling._hours import DAYS, plain_clocks, weekday
from social_harness.scheduling._zone_names import on_clock

log = logging.getLogger(__name__)

_CHARS_MAX = 100
_HINT = 'write it like 2027-03-16, "16 March 2027 15:00", "tomorrow 2pm" or "in 2 weeks"'
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_STEPS = {"last": -1, "this": 0, "next": 1}

_TIME = re.compile(
    r"(?<![\w:+./-])(?:at (?=\d)|(?=\d\d?(?::\d\d|(?:\.\d\d)? ?[ap]m)))"
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)?(?: ?(?P<half>[ap]m))?"
    r"(?![\w:.-]| - )"  # in "9:00-10:00" the end of a range would pass for an offset
)
_ZONE = re.compile(
    r"(?<!\S)(?:(?:utc|gmt)? ?[+-][\d:]+|[a-z]+/[a-z][\w/+-]*|(?!sat|sept|oct)[a-z]{1,4}t|utc|msk|wib|z)$"
)
_WEEKDAY = re.compile(r"\b(?:(last|this|next) )?((?:mon(?!th)|tue|wed|thu|fri|sat|sun)[a-z]*)\b\.?")
_FILLER = re.compile(r"\b(?:the|of|on)\b|(?<=\d)(?:st|nd|rd|th)\b")
_LENGTH = r"(?:(?:\d+ ?|[a-z]+ )(?:year|month|week|day|hour|hr|h|minute|min)s?(?: and)? ?)+"
_RELATIVE = re.compile(
    rf"now|today|tomorrow|yesterday|day after tomorrow|day before yesterday|in {_LENGTH}|{_LENGTH} ago"
)


def typed_window(start: str | date, end: str | date, zone: tzinfo) -> tuple[datetime, datetime]:
    """A window's two edges. An end such as "friday" or "5pm" is completed from the start."""
    low = typed_moment(start, zone)
    return low, typed_moment(end, zone, after=low)


def typed_moment(value: str | date, zone: tzinfo, *, after: datetime | None = None) -> datetime:
    """Read what `moment` does, and everyday English too. What is left out comes from `after`, or today."""
    try:
        return moment(value, zone)
    except InputError:
        text = " ".join(str(value).lower().replace(",", " ").split())
    try:
        if len(text) > _CHARS_MAX:
            raise ValueError
        present = datetime.fromtimestamp(now(), zone)
        return _read(text, present, (after or present).astimezone(zone).date(), zone)
    except InputError as error:
        raise InputError(f"{value!r:.60}: {error.cause}", hint=error.hint) from None
    except (ValueError, OverflowError):
        raise InputError(f"{value!r:.60} is not a date or time", hint=_HINT) from None


def _read(text: str, present: datetime, earliest: date, zone: tzinfo) -> datetime:
    if "midnight" in text:
        raise InputError("midnight could begin the day or end it", hint="write 00:00 or 24:00")
    text = re.sub(r"^(.+) from (?:now|today)$", r"in \1", plain_clocks(text))
    text = re.sub(r"(?<=\d)t(?=\d)", " ", text)  # as in ISO 8601
    clock, text = _take(_TIME, text)
    named, text = _take(_ZONE, text) if clock else (None, text)
    day_name, text = _take(_WEEKDAY, text)
    text = " ".join(_FILLER.sub(" ", text).split())
    if not (text or clock or day_name):
        raise ValueError
    if _RELATIVE.fullmatch(text) and re.search(r"now|(?<![a-z])(?:h|min)", text):
        if clock or day_name:
            raise ValueError
        # Hours are exact, even across a change of the clocks.
        return _relative(text, present.astimezone(UTC)).replace(tzinfo=UTC, microsecond=0).astimezone(zone)
    day = _day(text, day_name, present, earliest)
    wall = datetime.combine(day, time()) + (_time_of_day(clock) if clock else timedelta())
    return on_clock(wall, named[0], zone) if named else wall.replace(tzinfo=zone)


def _take(pattern: re.Pattern[str], text: str) -> tuple[re.Match[str] | None, str]:
    """The first match, and the text without it."""
    return pattern.search(text), pattern.sub(" ", text, count=1).strip()


def _time_of_day(clock: re.Match[str]) -> timedelta:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if max(minute, second) > 59 or (hour, minute, second) > ((12, 59, 59) if clock["half"] else (24, 0, 0)):
        raise ValueError
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    elif 0 < hour < (6 if clock["minute"] else 12) and not clock["hour"].startswith("0"):
        hint = f"write {hour:02}:{minute:02} or {hour + 12}:{minute:02}"
        raise InputError("that could be in the morning or the afternoon", hint=hint)
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _day(text: str, day_name: re.Match[str] | None, present: datetime, earliest: date) -> date:
    """The one day that both the text and the weekday beside it allow."""
    if not text:
        return _named_day(day_name, present.date(), earliest) if day_name else earliest
    days = _days(text, present, earliest)
    if day_name:
        fitting = [day for day in days if day.weekday() == weekday(day_name[2])]
        if days and not fitting:
            cause = f"{days[0]} is a {DAYS[days[0].weekday()].title()}"
            raise InputError(cause, hint="correct the date or the weekday")
        days = fitting
    elif text.endswith(" week") and text.split()[0] in _STEPS:
        days = days[:1]
    if len(days) > 1:
        hint = f"write {' or '.join(map(str, days))}"
        raise InputError("that could be day first, month first or year first", hint=hint)
    [day] = days
    return day


def _named_day(day_name: re.Match[str], today: date, earliest: date) -> date:
    """The day that "friday", "this friday", "next friday" or "last friday" means."""
    number, which = weekday(day_name[2]), day_name[1]
    if which == "last":
        return today - timedelta(days=(today.weekday() - number - 1) % 7 + 1)
    first = max(earliest, today + timedelta(days=which == "next"))
    day = first + timedelta(days=(number - first.weekday()) % 7)
    if which == "next" and day.isocalendar()[:2] == today.isocalendar()[:2]:
        log.warning("%r is taken as %s; if you mean %s, write that", day_name[0], day, day + timedelta(7))
    return day


def _days(text: str, present: datetime, earliest: date) -> list[date]:
    """Every day that the text could mean. A week is its seven days, and a month or a year its first."""
    if _RELATIVE.fullmatch(text):
        return [_relative(text, present).date()]
    if period := re.fullmatch("(?:last|this|next) (week|month|year)", text):
        day = _relative(text, present).date()
        if period[1] == "week":
            return [day + timedelta(days=number - day.weekday()) for number in range(7)]
        return [day.replace(day=1, month=day.month if period[1] == "month" else 1)]
    words = re.split(r"[ ./-]+", re.sub(r"(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " ", text).strip("."))
    days = set()
    for order in ("DMY", "MDY", "YMD") if len(words) == 3 else ("DM", "MD"):
        # With no year it is the next such day, and 29 February may be four years off.
        for year in [""] if "Y" in order else range(earliest.year, earliest.year + 5):
            read = _parse(f"{' '.join(words)} {year}", present, DATE_ORDER=(order + "Y")[:3])
            if read and _spells(words, order, read) and (not year or read.date() >= earliest):
                days.add(read.date())
                break
    return sorted(days)


def _spells(words: list[str], order: str, day: date) -> bool:
    """Whether the words are that day's parts, in that order, and nothing else."""
    name = _MONTHS[day.month - 1]
    parts = {
        "D": {f"{day.day}", f"{day.day:02}"},
        "M": {f"{day.month}", f"{day.month:02}", name, name[:3], name[:4]},
        "Y": {f"{day.year}", f"{day.year % 100:02}"},
    }
    return all(word in parts[part] for word, part in zip(words, order, strict=True))


def _relative(text: str, present: datetime) -> datetime:
    if read := _parse(text, present, PARSERS=["relative-time"]):
        return read
    raise ValueError


def _parse(text: str, present: datetime, **settings: Any) -> datetime | None:
    import dateparser  # it takes a quarter of a second, which most commands need not spend

    settings = {"PARSERS": ["absolute-time"], "RELATIVE_BASE": present.replace(tzinfo=None)} | settings
    # Its zone is named so that it never asks for this computer's. We give and take times with no zone.
    read: datetime | None = dateparser.parse(text, languages=["en"], settings=settings | {"TIMEZONE": "UTC"})
    return read and read.replace(tzinfo=None)
