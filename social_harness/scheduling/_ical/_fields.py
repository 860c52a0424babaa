"""How the details of an `Event`, which is all but its times and UID, are spelt in a VEVENT and read back."""

import re
from contextlib import suppress
from datetime import datetime

from icalendar.parser import Contentline

from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.scheduling._events import Event, checked_cost
from social_harness.scheduling._ical._document import Component, unescape

BOOKING, _ORGANISER, _GUEST, _ASKED_BY, _ATTENDEE, _OPTIONAL, _AGENDA, _MOVE_COST = (
    f"X-SOCIAL-HARNESS-{name}"
    for name in ("BOOKING", "ORGANISER", "GUEST", "ASKED-BY", "ATTENDEE", "OPTIONAL", "AGENDA", "MOVE-COST")
)

_LINK = re.compile(r'(?i)https?://[^\s"<>\\]+')


def line(name: str, value: object) -> bytes:
    """One folded line. `name` may have parameters, and `value` is written as it is."""
    folded: bytes = Contentline(f"{name}:{value}").to_ical()  # type: ignore[no-untyped-call]
    return folded + b"\r\n"


def text_lines(name: str, *texts: str, keep: str = "") -> bytes:
    """A line for each text that is not empty. Control characters are spelt out, but for those in `keep`."""
    # `icalendar` would take the backslash and N of "C:\New" for a line break.
    escaped = (re.sub(r"[\\;,]", r"\\\g<0>", printable(text, keep=keep)) for text in texts if text)
    return b"".join(line(name, text.replace("\n", r"\n")) for text in escaped)


def prose_line(name: str, text: str) -> bytes:
    """The line for a text that may have line breaks and tabs."""
    return text_lines(name, text.replace("\r\n", "\n"), keep="\n\t")


def description(event: Event) -> str:
    """What the owner's calendar program shows: who the meeting is with, and its agenda."""
    notes = [("With", ", ".join(event.guests)), ("Asked for by", event.asked_by)]
    people = " ".join(f"{label} {printable(names)}." for label, names in notes if names)
    return "\n\n".join(filter(None, (people, event.agenda)))


def shown_details(event: Event) -> dict[str, bytes]:
    """The lines that calendar programs show, by property. One that the event lacks has none."""
    is_link = event.place.isprintable() and _LINK.fullmatch(event.place)
    return {
        "SUMMARY": text_lines("SUMMARY", event.title),
        "DESCRIPTION": prose_line("DESCRIPTION", description(event)),
        "LOCATION": text_lines("LOCATION", event.place),
        "URL": line("URL", event.place) if is_link else b"",
    }


def details(event: Event) -> dict[str, bytes]:
    """All the lines, by property. None is an ATTENDEE, which would make a server mail in its owner's name."""
    own = {
        _ORGANISER: [event.organiser],
        BOOKING: [event.booking],
        _ASKED_BY: [event.asked_by],
        _GUEST: list(event.guests),
        _ATTENDEE: list(event.attendees),
        _OPTIONAL: list(event.optional),
        _MOVE_COST: [] if event.move_cost is None else [str(event.move_cost)],
    }
    return {
        **shown_details(event),
        **{name: text_lines(name, *texts) for name, texts in own.items()},
        # Apart from DESCRIPTION, where the owner may add notes that no peer must ever be sent.
        # The quotation marks keep the spaces at its ends.
        _AGENDA: prose_line(_AGENDA, event.agenda and f'"{event.agenda}"'),
    }


def read_event(component: Component, start: datetime, end: datetime) -> Event:
    """An event at those times, with all else that a VEVENT says of it."""

    def texts(name: str) -> tuple[str, ...]:
        return tuple(unescape(found.value) for found in component.all(name))

    return Event(
        start,
        end,
        title=component.text("SUMMARY"),
        uid=component.text("UID"),
        organiser=component.text(_ORGANISER),
        booking=component.text(BOOKING),
        guests=texts(_GUEST),
        asked_by=component.text(_ASKED_BY),
        move_cost=_cost(component.text(_MOVE_COST)),
        place=component.text("LOCATION"),
        agenda=component.text(_AGENDA).removeprefix('"').removesuffix('"'),
        attendees=texts(_ATTENDEE),
        optional=texts(_OPTIONAL),
    )


def has_unreadable_cost(component: Component) -> bool:
    """Whether the owner marked the event with something that is no cost, such as "never"."""
    return any(_cost(found.value) is None for found in component.all(_MOVE_COST))


def _cost(text: str) -> float | None:
    if text:
        with suppress(ValueError, InputError):
            return checked_cost(float(text))
    return None
