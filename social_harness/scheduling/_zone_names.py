"""Time zones, as people name them.

Only a place says when the clocks change. An abbreviation such as IST stands for several places, and one such
as EST for half of a place's year, so we answer these with the places that the zone data gives for them.
"""

import logging
import re
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

import tzlocal

from social_harness._clock import now
from social_harness._errors import InputError

log = logging.getLogger(__name__)

_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-]) ?(0?\d|1[0-4])(?::?([0-5]\d))?")
_PLACES_MAX = 5


def named_zone(name: str) -> tzinfo | None:
    """The zone with that IANA name, in any letter case."""
    plain = "_".join(name.lower().split())
    if plain in ("utc", "gmt", "z"):
        return UTC
    return ZoneInfo(_zone_names()[plain]) if plain in _zone_names() else None


def time_zone(zone: str | tzinfo) -> tzinfo:
    """The zone that a program or a stored setting names. Raises `InputError`, with what it may have meant."""
    if isinstance(zone, tzinfo):
        return zone
    found = _read(str(zone))
    if doubt := _doubt(zone, found):  # earlier releases took such names, so they must still open
        warn_once(f"{doubt.cause}; {doubt.hint}")
    return found


def typed_zone(name: str) -> str:
    """Check a zone's name while its owner is there to be asked, and return it."""
    zone = _read(name)
    if doubt := _doubt(name, zone):
        raise doubt
    offset = datetime.fromtimestamp(now(), zone).utcoffset()
    if offset and str(zone).startswith("Etc/"):
        warn_once(f"{zone} is {timezone(offset)}, because such names have their sign reversed")
    elif offset is not None and (_offset(name) or name.strip().upper() == "GMT"):
        seasons = {place: [each for each, _ in _seasons(place)] for place in _places()}
        if changing := [place for place, both in seasons.items() if both.count(offset) == 1]:
            warn_once(f"{name!r} is {zone} all year; if your clocks change, {_use(changing)}")
    return name


def local_zone() -> str:
    """The name of this computer's time zone."""
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        raise InputError("this computer's time zone is unclear", hint="name one with --tz") from None


def on_clock(wall: datetime, name: str, own: tzinfo) -> datetime:
    """The moment at which the named clock shows `wall`. An abbreviation is first of all the owner's `own`."""

    def showing(zone: tzinfo) -> list[datetime]:
        # When the clocks go back an hour is shown twice, and the abbreviation tells which is meant.
        both = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        return [each for each in both if each.tzname() == name.upper()]

    if ours := showing(own):
        return ours[0]
    if name.upper() == "GMT" or not (places := _abbreviated(name)):
        return wall.replace(tzinfo=_read(name))
    readings = [each for place in places for each in showing(place)]
    if showing(places[0]) and len({each.utcoffset() for each in readings}) == 1:
        return readings[0]
    raise InputError(f"it is unclear which clock {name.upper()} is on {wall.date()}", hint=_use(places))


@cache
def warn_once(message: str) -> None:
    """Warn about a setting once in a process, however many calendars are built from it."""
    log.warning("%s", message)


def _read(name: str) -> tzinfo:
    if zone := named_zone(name) or _offset(name):
        return zone
    if places := _abbreviated(name):
        raise InputError(f"{name!r} is an abbreviation, and not a time zone", hint=_use(places))
    hint = _use(_resembling(name)) or "use an IANA name, which is Area/City, or an offset such as UTC+05:30"
    raise InputError(f"{name!r:.60} is not a time zone", hint=hint)


def _offset(name: str) -> tzinfo | None:
    """The fixed zone that "GMT+1" or "-03:30" names, with the everyday sign: east of Greenwich is plus."""
    if not (found := _OFFSET.fullmatch(name.strip().lower().replace("\u2212", "-"))):
        return None
    sign, hours, minutes = found.groups("0")
    return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))


def _doubt(name: str, zone: tzinfo) -> InputError | None:
    """What is wrong with an IANA name such as EST, whose clock is not that of most people who say it."""
    (offset, winter), (_, summer) = seasons = _seasons(zone)
    if zone is UTC or offset is None or not winter == summer == name.strip().upper():
        return None
    places = _abbreviated(name)
    if not places or _seasons(places[0]) == seasons:
        return None
    cause = f"the time zone {name!r} is {timezone(offset)} all year, but the clocks of {places[0]} change"
    return InputError(cause, hint=_use(places))


def _use(places: list[ZoneInfo]) -> str:
    names = [place.key for place in places[:_PLACES_MAX]]
    return f"use the place that you mean, such as {' or '.join(names)}" if names else ""


def _abbreviated(name: str) -> list[ZoneInfo]:
    """The places whose clocks go by that abbreviation, the most likely first."""
    short = name.strip().upper()
    spellings = {short, short[:-1] + "ST"} if short.endswith("T") and len(short) == 2 else {short}  # ET, PT
    places = _places() if short.isalpha() else []
    return [place for place in places if spellings & {each for _, each in _seasons(place)}]


def _resembling(name: str) -> list[ZoneInfo]:
    """The zones of the city, country or Windows zone with that name, or else of one that is spelt like it."""
    from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

    def plain(text: str) -> str:
        return re.sub(r"^.*/|( standard| daylight| summer)? time$|[ _.-]", "", text.lower())

    countries = dict(row[:2] for row in _table("iso3166.tab"))
    zones = sorted(_zone_names().values())
    known: dict[str, list[str]] = {}
    for label, zone in (
        *((countries[row[0]], row[2]) for row in _table("zone.tab")),
        *WINDOWS_TO_OLSON.items(),
        *((each, each) for each in zones if "/" in each),
    ):
        if not zone.startswith("Etc/") and zone in zones:
            known.setdefault(plain(label), []).append(zone)
    # A short word is close to too many, and a wrong hint is worse than none.
    close = get_close_matches(word := plain(name[:80]), known, n=1, cutoff=0.85 if len(word) > 4 else 1)
    return [ZoneInfo(zone) for label in close for zone in dict.fromkeys(known[label])]


@cache
def _places() -> list[ZoneInfo]:
    """The most populous place for each way of setting clocks, the most widely used ways first."""
    regions = Counter(_seasons(ZoneInfo(row[2])) for row in _table("zone.tab"))

    def rank(place: ZoneInfo) -> tuple[bool, int, bool]:
        # The data counts no people. Summer time that regions share marks the populous zones, as with
        # Denver against Phoenix. One region's own does not, as with Dublin against India.
        shared, changes = regions[_seasons(place)], len(set(_seasons(place))) > 1
        return changes and shared > 1, shared, not changes

    return sorted((ZoneInfo(row[2]) for row in _table("zonenow.tab")), key=rank, reverse=True)


def _seasons(zone: tzinfo) -> tuple[tuple[timedelta | None, str | None], ...]:
    """A zone's offset and abbreviation in this year's January and July."""
    year = datetime.fromtimestamp(now(), UTC).year
    days = (datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return tuple((day.utcoffset(), day.tzname()) for day in days)


def _table(name: str) -> list[list[str]]:
    lines = files("tzdata.zoneinfo").joinpath(name).read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
