"""Composes an invitation, an update or a cancellation as an e-mail (RFC 6047 and RFC 5546)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from typing import NamedTuple

from social_harness._clock import now
from social_harness._text import printable
from social_harness.scheduling._events import Edit, Event
from social_harness.scheduling._ical._agenda import Agenda
from social_harness.scheduling._ical._fields import description, line
from social_harness.scheduling._ical._writing import vcalendar, vevents

_WEEK = timedelta(weeks=1)
_TITLE_MAX = 120
# Our own properties would show a mail service who the principals are, and let a copy pass for the booking.
_NOT_SENT = re.compile(rb"^(?:X-SOCIAL-HARNESS-|SEQUENCE:).*\n(?: .*\n)*", re.MULTILINE)
_END = re.compile(rb"^(?=END:VEVENT\r\n)", re.MULTILINE)


class Notice(NamedTuple):
    """All that a recipient is told of one meeting. It takes the place of any with a lower `sequence`."""

    events: Sequence[Event]
    """The meeting's occurrences, in order. They share a UID."""
    sequence: int
    cancelled: bool

    @property
    def method(self) -> str:
        return "CANCEL" if self.cancelled else "REQUEST"


def compose(notice: Notice, organiser: str, recipient: str, zone: tzinfo) -> EmailMessage:
    """The e-mail for a notice, from the organiser's address. People read its times in `zone`."""
    kind = "Cancelled" if notice.cancelled else "Updated invitation" if notice.sequence else "Invitation"
    subject = f"{kind}: {printable(notice.events[0].title)[:_TITLE_MAX]}"
    message = letter(organiser, recipient, subject, _prose(kind, notice.events, zone))
    data = _icalendar(notice, organiser, recipient, zone)
    # Some programs look only among the alternatives, and others only among the attachments.
    message.add_alternative(data, "text", "calendar", params={"method": notice.method, "charset": "utf-8"})
    message.add_attachment(data, "application", "ics", filename="invite.ics")
    return message


def letter(sender: str, recipient: str, subject: str, text: str) -> EmailMessage:
    """An e-mail in plain text. Nothing in the subject can become a further header."""
    message = EmailMessage(SMTP)
    message["From"], message["To"] = sender, recipient
    # `email` would decode an RFC 2047 word in a subject, and with it any line break that the word hides.
    message["Subject"] = printable(subject).replace("=?", "= ?")
    message["Date"] = formatdate(now())
    message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"  # so that no out-of-office reply comes back
    message.set_content(text, cte="quoted-printable")
    return message


def _prose(kind: str, events: Sequence[Event], zone: tzinfo) -> str:
    first = events[0]
    times = (
        f"{e.start.astimezone(zone):%a %d %b %Y, %H:%M} to {e.end.astimezone(zone):%H:%M %Z}" for e in events
    )
    lines = [f"{kind}: {first.title}", *(f"When: {time}" for time in times)]
    lines += [f"Where: {first.place}"] if first.place else []
    lines += ["", description(replace(first, agenda=""))]
    lines += [f"> {each}" for each in first.agenda.splitlines()]  # marked, since someone else wrote it
    return "\n".join(map(printable, lines)).strip()


def _icalendar(notice: Notice, organiser: str, recipient: str, zone: tzinfo) -> bytes:
    """The meeting with what iTIP asks for. The guests are only named, so that no service writes to them."""
    itip = [
        line("SEQUENCE", notice.sequence),
        line("STATUS", "CANCELLED" if notice.cancelled else "CONFIRMED"),
        line("ORGANIZER", f"mailto:{organiser}"),
        # Nobody reads replies: the agent has agreed to the meeting already.
        line("ATTENDEE;ROLE=REQ-PARTICIPANT;PARTSTAT=NEEDS-ACTION;RSVP=FALSE", f"mailto:{recipient}"),
    ]
    titled = [replace(event, title=event.title or "Meeting") for event in notice.events]
    return b"".join(itip).join(_END.split(_NOT_SENT.sub(b"", _document(titled, notice.method, zone))))


def _document(events: Sequence[Event], method: str, zone: tzinfo) -> bytes:
    """A weekly rule at the usual time, from which the other occurrences are moved.

    A series could also list those as extra dates, but not every calendar program follows RDATE.
    """
    starts = [event.start.astimezone(zone) for event in events]
    [(habit, _)] = Counter((start.weekday(), start.time()) for start in starts).most_common(1)
    usual = next(start for start in starts if (start.weekday(), start.time()) == habit)
    regular: dict[datetime, Event] = {}
    moves = []
    for event, start in zip(events, starts, strict=True):
        slot = usual + round((start - usual) / _WEEK) * _WEEK
        slot = start if slot in starts or slot in regular else slot
        at_slot = replace(event, start=slot, end=slot.astimezone(UTC) + (event.end - event.start))
        regular[slot.astimezone(UTC)] = at_slot
        if slot != start:
            moves.append((replace(at_slot, start=slot.astimezone(UTC)), event))
    document = vcalendar(vevents(regular.values()), method)
    return Agenda(document, "the invitation", zone, ()).edited(Edit(change=moves))
