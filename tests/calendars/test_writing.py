from datetime import datetime

import anyio
import icalendar
import pytest

from social_harness import Refused
from social_harness.scheduling import CalendarFile, invitation
from tests.calendars.ics import save, vcalendar, vevent
from tests.calendars.test_calendar import WEEK, at, effect, event

HOUR = "DTSTART:20270316T100000Z", "DURATION:PT1H"
HOSTILE = "Sync, é; \\ x\r\nEND:VEVENT\r\nBEGIN:VEVENT\x1b[2J" + "長" * 60


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\n"])
async def test_a_booking_is_written_once_and_its_release_restores_every_byte(tmp_path, encoding, newline):
    text = vcalendar("x-odd;Quirk=1:kept", vevent(*HOUR, "SUMMARY:Fol\n ded é")).replace("\r\n", newline)
    path, before = tmp_path / "a.ics", text.encode(encoding)
    path.write_bytes(before)
    for _ in range(2):
        await CalendarFile(path).apply(effect("book", slot=at("11:00"), title=HOSTILE))
    after = path.read_bytes().decode(encoding)
    assert after.startswith(text.removesuffix(f"END:VCALENDAR{newline}"))
    assert ("\r" in after) == ("\r" in newline) and "\x1b" not in after
    assert len(icalendar.Calendar.from_ical(after).walk("VEVENT")) == 2
    booked = CalendarFile(path).events(*WEEK)[1]
    assert booked.title.startswith("Sync, é; \\ x") and booked.title.endswith("長" * 60)
    assert (booked.guests, CalendarFile(path).authority("c1")) == (("Ada",), {"ada-id"})
    await CalendarFile(path).apply(effect("release", "r", slot=at("11:00"), booking="c1"))
    assert path.read_bytes() == before


async def test_sees_what_another_program_wrote(tmp_path):
    calendar = CalendarFile(tmp_path / "a.ics", create=True)
    save(calendar.path, vevent(*HOUR))
    with pytest.raises(Refused, match="not free"):
        await calendar.apply(effect("book", slot=at("10:30")))
    calendar.path.chmod(0o444)
    with pytest.raises(Refused, match="read-only"):
        await calendar.apply(effect("book", slot=at("12:00")))
    calendar.path.unlink()
    with pytest.raises(Refused, match="cannot read"):
        await calendar.apply(effect("book", slot=at("12:00")))


async def test_rival_writers_lose_nothing_and_share_no_slot(tmp_path):
    path, refused = save(tmp_path / "a.ics"), []

    async def book(number):
        try:
            await CalendarFile(path).apply(effect("book", f"k{number}", slot=at(f"1{number // 2}:00")))
        except Refused:
            refused.append(number)

    async with anyio.create_task_group() as tasks:
        for number in range(12):
            tasks.start_soon(book, number)
    assert len(CalendarFile(path).events(*WEEK)) == len(refused) == 6


@pytest.mark.parametrize(("day", "clock"), [(16, "10:00"), (17, "15:00"), (18, "10:00"), (20, "00:00")])
async def test_cancels_one_occurrence_of_a_series(tmp_path, day, clock):
    moved = "RECURRENCE-ID:20270317T100000Z", "DTSTART:20270317T150000Z", "STATUS:CONFIRMED"
    series = vevent(*HOUR, "RRULE:FREQ=DAILY;COUNT=3", "BEGIN:VALARM", "TRIGGER:-PT5M", "END:VALARM")
    days = vevent("DTSTART;VALUE=DATE:20270319", "RRULE:FREQ=DAILY;COUNT=2", uid="two")
    calendar = CalendarFile(save(tmp_path / "a.ics", series, vevent(*moved), days))
    before, start = calendar.events(*WEEK), datetime.fromisoformat(at(clock, day))
    await calendar.cancel("two" if day == 20 else "one", start.timestamp())
    assert len(before) == 5 and calendar.events(*WEEK) == [each for each in before if each.start != start]


def test_an_invitation_asks_for_replies_only_when_it_has_addresses():
    meeting = event("10:00", title=HOSTILE, uid="u")
    assert icalendar.Calendar.from_ical(invitation(meeting, "a@example.org"))["METHOD"] == "PUBLISH"
    plain = invitation(meeting, "", {"b@example.org": "B"})
    assert b"METHOD" not in plain and b"ATTENDEE" not in plain
    sent = icalendar.Calendar.from_ical(invitation(meeting, "a@example.org", {"b@example.org": 'B";X=1:\n'}))
    [parsed] = sent.walk("VEVENT")
    assert (sent["METHOD"], parsed.start, parsed["ATTENDEE"]) == (
        "REQUEST",
        meeting.start,
        "mailto:b@example.org",
    )
    assert set(parsed["ATTENDEE"].params) == {"CN", "RSVP"}


def test_an_invitation_has_the_place_and_the_agenda_but_not_our_names_for_the_guests():
    meeting = event("10:00", uid="u", place="https://meet.example/a", agenda="One\nTwo", guests=("Bore",))
    [sent] = icalendar.Calendar.from_ical(invitation(meeting, "a@example.org")).walk("VEVENT")
    assert (sent["LOCATION"], sent["URL"], sent["DESCRIPTION"]) == (meeting.place, meeting.place, "One\nTwo")
