"""New events, whole calendars and invitations as iCalendar."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import icalendar

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.scheduling._events import Event
from social_harness.scheduling._ical._fields import details, line, shown_details, text_lines

_WEEK = timedelta(weeks=1)
_ZONE_YEARS = 20  # for how long a VTIMEZONE holds after its series, since later ones will share it


class NewEvent(NamedTuple):
    """The VEVENTs of one UID, and the zone that they name in those years, if any."""

    text: bytes
    zone: ZoneInfo | None = None
    years: tuple[int, ...] = ()


def vevents(events: Iterable[Event]) -> list[NewEvent]:
    """The components for new events. Those that share a UID become one weekly series."""
    by_uid: dict[str, list[Event]] = {}
    for event in events:
        by_uid.setdefault(event.uid, []).append(event)
    return [_series(each) if len(each) > 1 else _single(each[0]) for each in by_uid.values()]


def vtimezones(components: Iterable[NewEvent]) -> dict[str, bytes]:
    """The definitions of the zones that those components name, by TZID."""
    years: dict[ZoneInfo, list[int]] = {}
    for each in components:
        if each.zone:
            years.setdefault(each.zone, []).extend(each.years)
    return {zone.key: _vtimezone(zone, min(used), max(used)) for zone, used in years.items()}


def vcalendar(components: Sequence[NewEvent] = (), method: str = "") -> bytes:
    """A whole iCalendar document with those events, and the zones that they name."""
    return _enclosed(
        "VCALENDAR",
        line("VERSION", "2.0"),
        line("PRODID", "-//social-harness//scheduling//EN"),
        text_lines("METHOD", method),
        *vtimezones(components).values(),
        *(each.text for each in components),
    )


def invitation(event: Event, organiser: str = "", attendees: Mapping[str, str] | None = None) -> bytes:
    """An .ics file to send. With e-mail addresses (`attendees` maps each to a name) it asks for replies.

    Only an organiser can be replied to, so without one it is a plain file to import, and lists nobody.
    """
    guests = [_attendee(email, name) for email, name in (attendees or {}).items()]
    # RFC 5546, 3.2.1 and 3.2.2: both methods need an ORGANIZER and a SUMMARY, and PUBLISH has no ATTENDEE.
    method = ("REQUEST" if guests else "PUBLISH") if organiser else ""
    people = [line("ORGANIZER", f"mailto:{checked_email(organiser)}"), *guests] if organiser else []
    shown = shown_details(replace(event, guests=(), asked_by=""))  # our names for the others stay with us
    shown["SUMMARY"] = shown["SUMMARY"] or line("SUMMARY", "")
    return vcalendar([NewEvent(_component(event, _times(event), *shown.values(), *people))], method)


def checked_email(email: str) -> str:
    """The address without `mailto:`. Raises `InputError` if it is not one."""
    plain = re.sub(r"(?i)^mailto:", "", email.strip())
    if not (plain.isprintable() and re.fullmatch(r'[^\s@,;:"<>]+@[^\s@,;:"<>]+', plain)):
        raise InputError(f"{email!r:.70} is not an e-mail address", hint="write it like ada@example.org")
    return plain


def utc_line(name: str, instant: datetime) -> bytes:
    """The line for a time in UTC."""
    return line(name, f"{instant.astimezone(UTC):%Y%m%dT%H%M%SZ}")


def _single(event: Event) -> NewEvent:
    """The component for an event that occurs once."""
    return NewEvent(_component(event, _times(event), *details(event).values()))


def _series(events: Sequence[Event]) -> NewEvent:
    """A weekly rule from the first of the events to the last, with whatever exceptions make it exact."""
    clock = events[0].start.tzinfo
    # Only the name of a place means the same in every file. "CET" is whatever the file defines it as.
    zone = clock if isinstance(clock, ZoneInfo) and "/" in (clock.key or "") else None
    by_start = {event.start.astimezone(UTC): event for event in events}
    if len(by_start) < len(events):
        raise InputError("two occurrences of one event start at the same time")
    first, last = by_start[min(by_start)], max(by_start)
    begins = first.start.astimezone(zone or UTC).replace(fold=0)
    count = (last.astimezone(begins.tzinfo).date() - begins.date()) // _WEEK + 1
    weekly = {(local := begins + week * _WEEK).astimezone(UTC): local for week in range(count)}
    length, shared = _length(first), details(first)

    def in_zone(name: str, instant: datetime) -> bytes:
        return _time_line(name, weekly.get(instant, instant), zone)

    master = _component(
        first,
        _time_line("DTSTART", begins, zone),
        in_zone("DTEND", begins.astimezone(UTC) + length),
        line("RRULE", f"FREQ=WEEKLY;COUNT={count}"),
        *(in_zone("EXDATE", start) for start in weekly if start not in by_start),
        *(in_zone("RDATE", start) for start in by_start if start not in weekly),
        *shared.values(),
    )
    overrides = [
        _component(event, in_zone("RECURRENCE-ID", start), _times(event, zone), *details(event).values())
        for start, event in by_start.items()
        if (_length(event), details(event)) != (length, shared)
    ]
    return NewEvent(b"".join([master, *overrides]), zone, (begins.year, last.year))


def _length(event: Event) -> timedelta:
    return event.end.astimezone(UTC) - event.start.astimezone(UTC)  # within one zone, `-` follows the wall


def _times(event: Event, zone: ZoneInfo | None = None) -> bytes:
    return _time_line("DTSTART", event.start, zone) + _time_line("DTEND", event.end, zone)


def _time_line(name: str, instant: datetime, zone: ZoneInfo | None) -> bytes:
    """The line for a time on the zone's clock, or in UTC if that clock shows it for the second time."""
    if zone and not (local := instant.astimezone(zone)).fold:
        return line(f"{name};TZID={zone.key}", f"{local:%Y%m%dT%H%M%S}")
    return utc_line(name, instant)


@lru_cache(maxsize=16)
def _vtimezone(zone: ZoneInfo, first_year: int, last_year: int) -> bytes:
    years = date(first_year - 1, 1, 1), date(last_year + _ZONE_YEARS, 1, 1)
    return bytes(icalendar.Timezone.from_tzinfo(zone, zone.key, *years).to_ical())


def _attendee(email: str, name: str) -> bytes:
    parameters = icalendar.Parameters({"CN": printable(name), "RSVP": "TRUE"}).to_ical().decode()
    return line(f"ATTENDEE;{parameters}", f"mailto:{checked_email(email)}")


def _component(event: Event, *lines: bytes) -> bytes:
    if not event.uid:
        raise InputError("the event has no uid")
    made = utc_line("DTSTAMP", datetime.fromtimestamp(int(now()), UTC))
    return _enclosed("VEVENT", text_lines("UID", event.uid), made, *lines)


def _enclosed(name: str, *lines: bytes) -> bytes:
    return b"".join([line("BEGIN", name), *lines, line("END", name)])
