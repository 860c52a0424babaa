"""What a TZID means if its file does not define it, as those of Outlook and Exchange often do not."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from social_harness._clock import now
from social_harness.scheduling._zone_names import named_zone

_WINDOWS = {windows.casefold(): iana for windows, iana in WINDOWS_TO_OLSON.items()}

# "gmt+2", "(utc+01:00) amsterdam, berlin" or "(gmt-05.00) eastern time (us & canada)"
_LABEL = re.compile(r"\(?(?:utc|gmt|(?=[+-])) ?(?:([+-]) ?(0?\d|1[0-4])(?:[:.]?([0-5]\d))?)?(?:\)(.*))?")
_NO_PLACE = re.compile(r"(co-?ordinated universal time.*)?")
_BETWEEN_PLACES = re.compile(r"[,;:/()]| - |\b(?:time|islands?|is|city of)\b")
_DRIFT_MAX = timedelta(hours=1)  # a place may have changed its offset since the label was written

# What labels name that is neither in an IANA name nor in a Windows one.
_OTHER_PLACES = {
    "baja california": "America/Tijuana",
    "brasilia": "America/Sao_Paulo",
    "cabo verde": "Atlantic/Cape_Verde",
    "chetumal": "America/Cancun",
    "chokurdakh": "Asia/Srednekolymsk",
    "indiana": "America/Indiana/Indianapolis",
    "new caledonia": "Pacific/Noumea",
    "saint pierre and miquelon": "America/Miquelon",
    "salvador": "America/Bahia",
    "west central africa": "Africa/Lagos",
}


@lru_cache(maxsize=256)
def implied_zone(name: str) -> tzinfo | None:
    """The zone that a name in lower case stands for, or None if that would be a guess."""
    if label := _LABEL.fullmatch(name):
        sign, hours, minutes = (part or "0" for part in label.groups()[:3])
        offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        return _labelled(offset, (label[4] or "").strip())
    windows = re.sub(r"(standard|daylight) time( \d+)?$", "standard time", name)  # Outlook numbers repeats
    parts = name.split("/")  # as in /mozilla.org/20050126_1/America/New_York
    candidates = _WINDOWS.get(windows, name), *("/".join(parts[-n:]) for n in (3, 2, 1))
    return next(filter(None, map(named_zone, candidates)), None)


def _labelled(offset: timedelta, places: str) -> tzinfo | None:
    """A label gives the offset in winter. Only its places tell whether there is summer time."""
    if _NO_PLACE.fullmatch(places):
        return timezone(offset)
    words = (word.strip() for word in _BETWEEN_PLACES.split(places))
    zones = [ZoneInfo(key) for word in words for key in _places().get(word, ())]
    if near := [zone for zone in zones if abs(_offsets(zone)[0] - offset) <= _DRIFT_MAX]:
        return min(near, key=lambda zone: abs(_offsets(zone)[0] - offset))
    return None if offset in _offsets_with_summer_time() else timezone(offset)


@cache
def _places() -> dict[str, list[str]]:
    """The zones that each city or region may mean."""
    places: dict[str, list[str]] = {}
    for place, key in (
        *_OTHER_PLACES.items(),
        *((windows.removesuffix(" standard time"), key) for windows, key in _WINDOWS.items()),
        *((key.rpartition("/")[2].replace("_", " ").lower(), key) for key in sorted(available_timezones())),
    ):
        if "/" in key and named_zone(key):
            places.setdefault(place, []).append(key)
    return places


@cache
def _offsets_with_summer_time() -> set[timedelta]:
    every = (_offsets(ZoneInfo(key)) for keys in _places().values() for key in keys)
    return {winter for winter, summer in every if winter != summer}


def _offsets(zone: tzinfo) -> list[timedelta]:
    """A zone's offsets in this year's winter and summer."""
    year = datetime.fromtimestamp(now(), UTC).year
    return sorted(zone.utcoffset(datetime(year, month, 15)) or timedelta() for month in (1, 7))
