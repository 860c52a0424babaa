"""Bookings and invitations as iCalendar."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import icalendar

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.scheduling._events import Event

ORGANISER, BOOKING, GUEST, ASKED_BY = (
    f"X-SOCIAL-HARNESS-{name}" for name in ("ORGANISER", "BOOKING", "GUEST", "ASKED-BY")
)


def vevent(event: Event) -> icalendar.Event:
    """A booking. It has no ATTENDEE, which would make a calendar server send mail in its owner's name."""
    notes = [("With", ", ".join(event.guests)), ("Asked for by", event.asked_by)]
    component = _plain_event(event)
    for name, text in [
        ("DESCRIPTION", " ".join(f"{label} {names}." for label, names in notes if names)),
        (ORGANISER, event.organiser),
        (BOOKING, event.booking),
        (ASKED_BY, event.asked_by),
        *((GUEST, guest) for guest in event.guests),
    ]:
        if text:
            component.add(name, icalendar.vText(printable(text)))
    return component


def vcalendar(components: Iterable[icalendar.Event] = (), method: str = "") -> bytes:
    """A whole iCalendar document with those events."""
    calendar = icalendar.Calendar()
    calendar.add("VERSION", "2.0")
    calendar.add("PRODID", "-//social-harness//scheduling//EN")
    if method:
        calendar.add("METHOD", method)
    for component in components:
        calendar.add_component(component)
    return bytes(calendar.to_ical())


def invitation(event: Event, organiser: str = "", attendees: Mapping[str, str] | None = None) -> bytes:
    """An .ics file to send. With e-mail addresses (`attendees` maps each to a name) it asks for replies."""
    component = _plain_event(event)
    if organiser:
        component.add("ORGANIZER", _mailto(organiser))
    for email, name in (attendees or {}).items():
        component.add("ATTENDEE", _mailto(email), {"CN": printable(name), "RSVP": "TRUE"})
    return vcalendar([component], "REQUEST" if organiser and attendees else "PUBLISH")


def checked_email(email: str) -> str:
    """The address without `mailto:`. Raises `InputError` if it is not one."""
    plain = re.sub(r"(?i)^mailto:", "", email.strip())
    if not (plain.isprintable() and re.fullmatch(r'[^\s@,;:"<>]+@[^\s@,;:"<>]+', plain)):
        raise InputError(f"{email!r:.70} is not an e-mail address", hint="write it like ada@example.org")
    return plain


def _mailto(email: str) -> icalendar.vCalAddress:
    return icalendar.vCalAddress(f"mailto:{checked_email(email)}")


def _plain_event(event: Event) -> icalendar.Event:
    if not event.uid:
        raise InputError("the event has no uid")
    component = icalendar.Event()
    component.add("UID", printable(event.uid))
    component.add("DTSTAMP", datetime.fromtimestamp(int(now()), UTC))
    component.add("DTSTART", event.start.astimezone(UTC))
    component.add("DTEND", event.end.astimezone(UTC))
    component.add("SUMMARY", printable(event.title))
    return component
