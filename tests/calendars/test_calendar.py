from datetime import UTC, date, datetime, timedelta

import pytest

from social_harness._errors import InputError, Refused
from social_harness.firewall import Effect, Resource
from social_harness.scheduling import Calendar, Event

WEEK = "2027-03-15", "2027-03-22"


def at(clock, day=16):
    return f"2027-03-{day}T{clock}:00Z"


def event(clock, minutes=60, **rest):
    start = datetime.fromisoformat(at(clock))
    return Event(start, start + timedelta(minutes=minutes), **rest)


def effect(do, key="k", conversation="c1", **args):
    return Effect(do, {"minutes": 30, **args}, key, conversation, "ada-id", ("ada-id",), {"ada-id": "Ada"})


def test_slots_keep_to_working_hours_in_the_owners_zone():
    calendar = Calendar([event("13:00", 70)], zone="america/new york", hours="Tue 9am-11:30am")
    assert isinstance(calendar, Resource)
    assert calendar.slots(*WEEK) == [at("14:10"), at("14:30"), at("15:00")]
    asked = [at("13:30"), at("14:15"), at("15:15"), at("15:00", 17), "lunch", 3, "8000-01-01T00:00:00Z"]
    assert calendar.available(asked, {"minutes": 30}) == [at("14:15")]


@pytest.mark.parametrize(
    ("hours", "total"),
    [
        ("Mon-Fri 09:00-17:00", 40),
        ("9:00-17:00", 40),
        (" MONDAY to friday  9 AM \u2013 5 PM ", 40),
        ("Mon,Wed 9-12, 13-17; Fri 10:30-12", 15.5),
        ("Sat-Mon 0900-1000", 3),
        ("daily 00:00-24:00", 168),
        ("Tue 22:00-06:00", 8),
    ],
)
def test_spellings_of_working_hours(hours, total):
    free = Calendar(hours=hours).free(*WEEK)
    assert sum((end - start for start, end in free), timedelta()) == timedelta(hours=total)


@pytest.mark.parametrize("hours", ["", "Mon-Fri", "9-5", "T 9-17", "Mon 9-25", "Mon 9-17 or so"])
def test_unclear_working_hours_are_refused(hours):
    with pytest.raises(InputError, match="hours"):
        Calendar(hours=hours)


async def test_books_once_and_never_over_anything():
    calendar = Calendar([event("10:00", title="Dentist")])
    for _ in range(2):
        await calendar.apply(effect("book", slot=at("11:00"), title="Sync"))
    for slot in (at("10:45"), at("11:15"), "soon", None):
        with pytest.raises(Refused):
            await calendar.apply(effect("book", key="other", slot=slot))
    assert [(e.title, e.guests) for e in calendar.events(*WEEK)] == [("Dentist", ()), ("Sync", ("Ada",))]
    assert (calendar.authority("c1"), calendar.authority("c2")) == ({"ada-id"}, None)


async def test_books_each_guest_or_nobody():
    calendar = Calendar()
    with pytest.raises(Refused):
        await calendar.apply(
            effect("book_each", slots={"a": at("10:00"), "b": at("10:15")}, guests=["a", "b"])
        )
    assert calendar.events(*WEEK) == []
    slots = {"a": at("11:00"), "b": at("10:00"), "c": None, "declined": at("12:00")}
    await calendar.apply(effect("book_each", slots=slots, guests=["a", "b", "c"]))
    assert [e.guests for e in calendar.events(*WEEK)] == [("b",), ("a",)]


async def test_releases_only_its_own_bookings():
    calendar = Calendar([event("10:00", uid="senate", organiser="dean-id")])
    await calendar.apply(effect("book", slot=at("11:00")))
    for booking, clock in [("senate", "10:00"), ("", "10:00"), ("c1", "10:00")]:
        with pytest.raises(Refused):
            await calendar.apply(effect("release", "r", slot=at(clock), booking=booking))
    for _ in range(2):
        await calendar.apply(effect("release", "r", slot=at("11:00"), booking="c1"))
    assert [e.uid for e in calendar.events(*WEEK)] == ["senate"]
    await calendar.cancel("senate", event("10:00").start.timestamp())
    assert calendar.events(*WEEK) == []


def test_a_shortlist_covers_the_days_and_hours_without_overlap():
    calendar = Calendar(hours="Mon-Fri 9-17")
    slots = [datetime.fromisoformat(slot) for slot in calendar.shortlist(*WEEK, 45, count=5)]
    assert len({slot.day for slot in slots}) == len({slot.hour for slot in slots}) == 5
    assert Calendar(hours="Tue 9-11").shortlist(*WEEK, 45) == [at("09:00"), at("10:00")]
    assert Calendar(hours="Tue 9-11").shortlist(*WEEK, 180) == []


def test_a_wrong_step_between_slots_is_named():
    with pytest.raises(InputError, match="`every`"):
        Calendar().slots("2031-03-03", "2031-03-04", every=0)


@pytest.mark.parametrize("start", ["2030-03-05 15:00", date(2030, 3, 5), datetime(2030, 3, 5), 5, None])
def test_an_event_says_what_kind_of_time_it_takes(start):
    with pytest.raises(InputError, match="datetimes with a zone"):
        Event(start, datetime(2030, 3, 6, tzinfo=UTC))
