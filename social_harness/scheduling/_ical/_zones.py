"""What a TZID means. A name belongs to its own calendar, so nothing here is shared between files."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, partial

from social_harness._errors import InputError
from social_harness.scheduling._effort import spend
from social_harness.scheduling._ical._document import Component, read_offset, read_time, unescape
from social_harness.scheduling._ical._recurrence import Rule, Zone, at_offset
from social_harness.scheduling._ical._undefined_zones import implied_zone
from social_harness.scheduling._zone_names import named_zone


def in_zone(zone: tzinfo) -> Zone:
    """The `Zone` of one of Python's time zones."""
    return lambda wall: wall.replace(tzinfo=zone).astimezone(UTC)


class Zones:
    """The time zones that one calendar may name."""

    def __init__(self, calendar: Component) -> None:
        zones = [child for child in calendar.children if child.name == "VTIMEZONE" and child.children]
        self._defined = {_plain(zone.text("TZID")).casefold(): zone for zone in zones}
        self._defined |= {_plain(zone.text("TZID")): zone for zone in zones}  # the exact spelling comes first
        self._known: dict[str, Zone] = {}

    def __getitem__(self, tzid: str) -> Zone:
        if tzid not in self._known:
            self._known[tzid] = self._resolve(tzid)
        return self._known[tzid]

    def _resolve(self, tzid: str) -> Zone:
        name = _plain(unescape(tzid))
        # A place such as Europe/Paris means its current rules: exports often carry old or partial ones.
        # In any other spelling it is the file's own name, and may be defined as something else entirely.
        if "/" in name and (zone := named_zone(name)) and str(zone) == name:
            return in_zone(zone)
        if definition := self._defined.get(name) or self._defined.get(name.casefold()):
            return _defined_zone(definition)
        if zone := implied_zone(name.casefold()):
            return in_zone(zone)
        cause = f"the event uses the time zone {tzid!r:.70}, which the file never defines"
        raise InputError(cause, hint="export the calendar again with its time zones included")


def _plain(tzid: str) -> str:
    return tzid.strip(' "\0')  # Exchange pads names with NUL bytes


def _defined_zone(definition: Component) -> Zone:
    """The zone that a VTIMEZONE describes. Its rules are followed only for the years that are needed."""
    changes_in = cache(partial(_changes, definition))

    def to_utc(wall: datetime) -> datetime:
        changes = changes_in(wall.year)
        offset = next((after for when, _, after in changes if when <= wall), changes[-1][1])
        return (wall - offset).replace(tzinfo=UTC)

    return to_utc


def _changes(definition: Component, year: int) -> list[tuple[datetime, timedelta, timedelta]]:
    """Changes of the clock, latest first, that settle that year: when, and the offsets before and after."""
    changes = []
    for part in definition.children:
        spend(30)
        part.check()
        before, after = read_offset(part.text("TZOFFSETFROM")), read_offset(part.text("TZOFFSETTO"))
        first = read_time(part.text("DTSTART"))[0]
        onsets = [first, *(read_time(t)[0] for dates in part.all("RDATE") for t in dates.value.split(","))]
        for text in part.all("RRULE"):
            rule, high = Rule(text.value, first, at_offset(before)), datetime(min(year + 1, 9997), 1, 1)
            recent = list(rule.between(datetime(max(year - 1, 3), 1, 1), high))
            onsets += recent or rule.between(first, high)  # a rule that ended may still be the last
        # A time that the change skips or repeats keeps the old offset (RFC 5545, 3.3.5).
        changes += [(onset + max(after - before, timedelta()), before, after) for onset in onsets]
    spend(len(changes))
    return sorted(changes, reverse=True)
