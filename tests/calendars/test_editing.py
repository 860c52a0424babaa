"""Edits to real files, checked against the calendar in memory and against another iCalendar reader."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import icalendar
import pytest
import recurring_ical_events

from social_harness import Refused
from social_harness.scheduling import Calendar, CalendarFile, Event
from social_harness.scheduling._events import Edit
from tests.calendars.ics import save, vevent

YEAR = datetime(2027, 1, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
HOUR, WEEK = timedelta(hours=1), timedelta(weeks=1)
TEN = "DTSTART;TZID=Europe/Berlin:20270316T100000", "DTEND;TZID=Europe/Berlin:20270316T110000"
ALARM = "BEGIN:VALARM", "TRIGGER:-PT5M", "DESCRIPTION:Soon", "DURATION:PT1M", "END:VALARM"
MOVABLE = "X-SOCIAL-HARNESS-MOVE-COST:2"
DETAILS = {
    "title": "Review; C:\\New, é",
    "organiser": "did:key:ada",
    "booking": "c1",
    "guests": ("Ben, Jr.", "Ada"),
    "asked_by": "Cy",
    "move_cost": 0.5,
    "place": "https://meet.example/a?b=1,2;c",
    "agenda": ' 1. "Plans"\n\n\t2. C:\\new\nEND:VEVENT\n' + "長" * 60 + " ",
    "attendees": ("did:key:ben", "did:key:ada"),
    "optional": ("did:key:ben",),
}


async def edit(calendar, **parts):
    await calendar._change(calendar._store, Edit(**parts))


def booking(start, length=HOUR, uid="u", **details):
    return Event(start, start.astimezone(UTC) + length, uid=uid, **DETAILS | details)


def weekly(first, weeks, **details):
    return [booking(first + week * WEEK, **details) for week in weeks]


def moved(event, by=3 * HOUR, **details):
    return replace(event, start=event.start + by, end=event.end + by, **details)


def in_utc(events):
    return sorted(
        (replace(each, start=each.start.astimezone(UTC), end=each.end.astimezone(UTC)) for each in events),
        key=lambda each: (each.start, each.end, each.uid),
    )


def check(calendar, expected):
    """Both we and another reader find exactly those events in the file."""
    expected = in_utc(expected)
    assert in_utc(CalendarFile(calendar.path).events(*YEAR)) == expected
    theirs = recurring_ical_events.of(icalendar.Calendar.from_ical(calendar.path.read_bytes())).between(*YEAR)
    found = [(each.start.astimezone(UTC), each.end.astimezone(UTC), each["UID"]) for each in theirs]
    assert sorted(found) == [(each.start, each.end, each.uid) for each in expected]


@pytest.fixture
def file(tmp_path):
    return lambda *parts, **settings: CalendarFile(save(tmp_path / "a.ics", *parts), **settings)


async def test_every_detail_is_read_back_and_nobody_is_mailed(file):
    calendar, event = file(), booking(datetime(2027, 3, 16, 10, tzinfo=UTC))
    await edit(calendar, add=[event])
    check(calendar, [event])
    [written] = icalendar.Calendar.from_ical(calendar.path.read_bytes()).walk("VEVENT")
    assert written["DESCRIPTION"].startswith('With Ben, Jr., Ada. Asked for by Cy.\n\n 1. "Plans"\n')
    assert written["LOCATION"] == written["URL"] == event.place
    assert "ATTENDEE" not in written and "ORGANIZER" not in written


@pytest.mark.parametrize("field", ["place", "agenda", "title", "asked_by"])
async def test_text_stays_text(file, field):
    calendar, text = file(), "https://a.example/\x1b[2J\rSTATUS:CANCELLED\r\nATTENDEE:x\u2028\0"
    await edit(calendar, add=[booking(YEAR[0], **{field: text})])
    data = calendar.path.read_bytes()
    assert all(line.replace("\t", "").isprintable() for line in data.decode().split("\r\n"))
    [written] = icalendar.Calendar.from_ical(data).walk("VEVENT")
    assert "STATUS" not in written and "ATTENDEE" not in written and calendar.busy(*YEAR)
    assert ("URL" in written) == (field != "place")


async def test_a_series_keeps_to_the_wall_clock_and_goes_with_its_last_occurrence(file):
    calendar, events = file(), weekly(datetime(2027, 3, 16, 10, tzinfo=BERLIN), [0, 1, 3, 33])
    await edit(calendar, add=[events[0]])
    await edit(calendar, remove=[events[0]], add=events)
    await edit(calendar, add=(other := weekly(events[0].start + HOUR, [0, 1], uid="v")))
    check(calendar, events + other)
    text = calendar.path.read_text()
    assert "DTSTART;TZID=Europe/Berlin:20270316T100000" in text and "RDATE;TZID" not in text
    assert (text.count("BEGIN:VEVENT"), text.count("BEGIN:VTIMEZONE")) == (2, 1)
    await edit(calendar, remove=other, change=[(events[1], later := moved(events[1], booking="c2"))])
    assert calendar.authority("c2") == calendar.authority("c1") == calendar.authority("u") == {"did:key:ada"}
    for event in (events[0], events[3], events[2], later):
        assert "VEVENT" in calendar.path.read_text()
        await edit(calendar, remove=[event])
    assert "VEVENT" not in calendar.path.read_text()


@pytest.mark.parametrize(
    "starts",
    [
        [datetime(2027, 3, day, 2, 30, tzinfo=BERLIN) for day in (21, 28)],
        [datetime(2027, 3, 28, 2, 30, tzinfo=BERLIN), datetime(2027, 4, 4, 2, 30, tzinfo=BERLIN)],
        [datetime(2027, 10, day, 2, 30, tzinfo=BERLIN, fold=1) for day in (24, 31)],
        [datetime(2027, 10, 31, 2, 30, tzinfo=BERLIN, fold=1), datetime(2027, 11, 7, 2, 30, tzinfo=BERLIN)],
        [datetime(2027, 3, day, 9, tzinfo=ZoneInfo("CET")) for day in (23, 30)],
    ],
)
async def test_a_series_at_times_that_the_clock_skips_or_repeats(file, starts):
    calendar, events = file(), [booking(start) for start in starts]
    await edit(calendar, add=events)
    assert calendar.events(*YEAR) == in_utc(events)
    for event in in_utc(events):
        await edit(calendar, remove=[event])
    assert "VEVENT" not in calendar.path.read_text()


@pytest.mark.parametrize("newline", [b"\r\n", b"\n"])
async def test_a_move_changes_only_the_times_and_the_sequence(file, newline):
    odd = "X-APPLE-STRUCTURED-LOCATION;X-TITLE=Gym\nWestmere:geo:1,2", "x-odd;Q=1:fol\n ded"
    calendar = file(vevent(*TEN, "SEQUENCE:4", *odd, MOVABLE, "LOCATION:Gym", *ALARM))
    calendar.path.write_bytes(before := calendar.path.read_bytes().replace(b"\r\n", newline))
    [event] = calendar.events(*YEAR)
    assert (event.move_cost, event.place) == (2, "Gym")
    await edit(calendar, change=[(event, moved(event))])
    after = before.replace(b"T100000", b"T130000").replace(b"T110000", b"T140000")
    assert calendar.path.read_bytes() == after.replace(b"SEQUENCE:4", b"SEQUENCE:5")


async def test_a_moved_occurrence_keeps_what_its_series_has(file):
    calendar = file(vevent(TEN[0], "DURATION:PT1H", "RRULE:FREQ=WEEKLY;COUNT=3", MOVABLE, "CLASS:X", *ALARM))
    series = calendar.path.read_bytes().removesuffix(b"END:VCALENDAR\r\n")
    first, second, third = calendar.events(*YEAR)
    await edit(calendar, change=[(third, moved(third))])
    await edit(calendar, change=[(moved(third), longer := replace(third, end=third.end + HOUR))])
    check(calendar, [first, second, longer])
    assert calendar.path.read_bytes().startswith(series)
    _, override = icalendar.Calendar.from_ical(calendar.path.read_bytes()).walk("VEVENT")
    assert (override["CLASS"], override["SEQUENCE"], len(override.subcomponents)) == ("X", 2, 1)
    assert override["RECURRENCE-ID"].params["TZID"] == "Europe/Berlin" and "RRULE" not in override


async def test_the_owners_notes_on_a_booking_stay_and_are_never_its_agenda(file):
    calendar, event = file(), booking(YEAR[0], guests=("Ben",), asked_by="", agenda="Plans")
    await edit(calendar, add=[event])
    calendar.path.write_bytes(calendar.path.read_bytes().replace(b"\\nPlans", b"\\nPlans\\nAsk for a rise"))
    await edit(calendar, change=[(event, after := replace(event, agenda="Budget", place="", optional=()))])
    check(calendar, [after])
    [written] = icalendar.Calendar.from_ical(calendar.path.read_bytes()).walk("VEVENT")
    assert written["DESCRIPTION"] == "With Ben.\n\nBudget\n\nAsk for a rise" and "URL" not in written


@pytest.mark.parametrize(
    "parts",
    [
        [vevent(*TEN, MOVABLE, uid="")],
        [vevent("DTSTART;VALUE=DATE:20270316", MOVABLE)],
        [vevent(*TEN, MOVABLE, "ORGANIZER:mailto:boss@example.org")],
        [vevent(*TEN, MOVABLE, "ORGANIZER:mailto:me@example.org", "ATTENDEE:mailto:you@example.org")],
        [vevent(*TEN, MOVABLE), vevent("DTSTART:20270317T100000Z", "DURATION:PT1H", MOVABLE)],
        [
            vevent(*TEN, MOVABLE, "RRULE:FREQ=DAILY;COUNT=3"),
            vevent("RECURRENCE-ID;RANGE=THISANDFUTURE:20270317T090000Z", "DTSTART:20270317T120000Z"),
        ],
    ],
)
async def test_what_cannot_be_moved_safely_is_not_movable_and_spoils_the_whole_edit(file, parts):
    calendar = file(*parts, email="me@example.org")
    before, event = calendar.path.read_bytes(), calendar.events(*YEAR)[0]
    assert event.move_cost is None and event.uid in calendar._index().fixed
    with pytest.raises(Refused):
        await edit(calendar, add=[booking(YEAR[0])], change=[(event, moved(event))])
    assert calendar.path.read_bytes() == before


@pytest.mark.parametrize("cost", ["never", "-1", "nan", "1e99", "1,5"])
def test_an_unreadable_cost_means_that_the_event_stays(file, cost):
    calendar = file(vevent(*TEN, "SUMMARY:Gym", f"X-SOCIAL-HARNESS-MOVE-COST:{cost}"), movable={"Gym": 1})
    assert [event.move_cost for event in calendar.events(*YEAR)] == [None]


async def test_a_uid_is_not_used_twice_and_a_missing_event_is_not_changed(file):
    calendar = file(vevent(*TEN, "SEQUENCE:1"))
    [event] = calendar.events(*YEAR)
    with pytest.raises(Refused, match="already has"):
        await edit(calendar, add=[moved(event)])
    with pytest.raises(Refused, match="has no event"):
        await edit(calendar, change=[(moved(event), event)])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
async def test_random_edits_agree_with_the_calendar_in_memory(file, seed):
    chance = random.Random(seed)
    calendar = file(
        vevent(*TEN, "RRULE:FREQ=WEEKLY;COUNT=5", MOVABLE, *ALARM),
        vevent("DTSTART:20270320T100000Z", "DURATION:PT1H", "RDATE:20270322T120000Z", uid="two"),
    )
    model = Calendar(calendar.events(*YEAR))
    minutes = iter(chance.sample(range(1, 600), 500))  # so that no two occurrences start together

    def varied(event):
        other = chance.choice([{"booking": f"c{chance.random()}"}, {"agenda": ""}, {"guests": ("Di",)}, {}])
        event = moved(event, chance.choice([0, 1]) * timedelta(minutes=next(minutes)), **other)
        return replace(event, end=event.end + chance.choice([0, 0, 1]) * HOUR)

    for step in range(10):
        zone = chance.choice([UTC, BERLIN, ZoneInfo("America/New_York"), ZoneInfo("Australia/Lord_Howe")])
        first = datetime(2027, chance.choice([3, 10]), chance.choice([1, 2, 9]), 9, tzinfo=zone)
        new = weekly(first, sorted(chance.sample(range(7), chance.randrange(5))), uid=f"u{step}")
        present = model.events(*YEAR)
        chosen = chance.sample(present, min(len(present), 4))
        parts = {
            "add": [varied(each) if chance.random() < 0.3 else each for each in new],
            "remove": chosen[:2],
            "change": [(each, varied(each)) for each in chosen[2:]],
        }
        await edit(model, **parts)
        await edit(calendar, **parts)
        check(calendar, model._events)
