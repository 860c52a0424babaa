"""No poll may take more than a stated amount of work, and what it does not reach is never free."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from social_harness import Harness, Identity, Relay
from social_harness.scheduling import Calendar, CalendarAgent, CalendarFile, Event, schedule
from social_harness.scheduling._effort import Effort
from social_harness.scheduling._free_time import POLL_STEPS_MAX
from tests.calendars.ics import save, vevent
from tests.calendars.test_calendar import at, effect

pytestmark = pytest.mark.slow

FIRST = datetime(2027, 3, 1, 14, tzinfo=UTC)
OVERSHOOT = 10_000  # the last thing that is counted may be large
OFFICE = """BEGIN:VTIMEZONE
TZID:Office
BEGIN:STANDARD
DTSTART:16010101T030000
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010101T020000
TZOFFSETFROM:+0100
TZOFFSETTO:+0200
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3
END:DAYLIGHT
END:VTIMEZONE"""


def slots(times):
    return [f"{time:%Y-%m-%dT%H:%M}:00Z" for time in times]


def yearly(years):
    return slots(FIRST.replace(year=year) for year in years)


def repeating(tmp_path, rule, count=1, start="DTSTART:20260105T140000Z"):
    events = (vevent(start, "DURATION:PT1H", f"RRULE:FREQ={rule}", uid=str(n)) for n in range(count))
    return CalendarFile(save(tmp_path / "a.ics", OFFICE, *events))


@pytest.fixture
def steps(monkeypatch):
    """`steps()` is the work done since it was last called."""
    efforts, create = [], Effort.__init__
    monkeypatch.setattr(Effort, "__init__", lambda self, *args: efforts.append(self) or create(self, *args))

    def since():
        total = sum(effort.steps for effort in efforts)
        efforts.clear()
        return total

    return since


def test_a_far_slot_costs_no_more_than_a_near_one_and_is_worked_out_once(tmp_path, steps):
    calendar = repeating(tmp_path, "WEEKLY", 20)
    asked = yearly(range(8000, 8080))
    steps()
    assert calendar.available(asked, {}) == [s for s in asked if datetime.fromisoformat(s).weekday() != 0]
    assert steps() < 80 * 20 * 15
    assert calendar.available(asked[:40], {}) and steps() == 0


@pytest.mark.parametrize("minutes", [1, 1440, 10_080])
@pytest.mark.parametrize(
    ("rule", "count"),
    [("DAILY", 100), ("DAILY;COUNT=2000000", 5), ("MINUTELY", 1), ("SECONDLY", 1), ("DAILY;BYSETPOS=1", 3)],
)
def test_what_is_too_much_work_is_not_free(tmp_path, steps, rule, count, minutes):
    calendar = repeating(tmp_path, rule, count)
    steps()
    assert calendar.available(yearly(range(3000, 7000)), {"minutes": minutes}) == []
    assert steps() < POLL_STEPS_MAX + OVERSHOOT


def test_far_slots_take_nothing_from_near_ones_or_from_later_polls(tmp_path, steps):
    calendar = repeating(tmp_path, "WEEKLY", start="DTSTART;TZID=Office:20260106T150000")
    near = [at("14:00"), at("15:00")]
    steps()
    free = calendar.available([*yearly(range(8990, 3000, -1)), *near], {})
    assert steps() < POLL_STEPS_MAX + OVERSHOOT
    assert [slot for slot in near if slot in free] == [at("15:00")] and max(free) < "8000"
    assert calendar.available(["8500-06-01T03:00:00Z"], {}) == ["8500-06-01T03:00:00Z"]


def test_a_count_ends_where_it_should_whatever_was_asked_before(tmp_path):
    calendar = repeating(tmp_path, "WEEKLY;COUNT=3000")
    last = datetime(2026, 1, 5, 14, tzinfo=UTC) + timedelta(weeks=2999)
    for weeks in (-700, -1500, 0, 1, -1, 500):
        [slot] = slots([last + timedelta(weeks=weeks)])
        assert bool(calendar.available([slot], {})) == (weeks > 0)


async def test_the_weeks_of_one_poll_share_a_limit(tmp_path, steps):
    calendar = repeating(tmp_path, "MINUTELY;BYHOUR=0,1,2,3")
    starts = [(FIRST + timedelta(weeks=n)).timestamp() for n in range(60)]
    steps()
    found = [calendar.openings((start, start + 7 * 86_400)) for start in starts]
    assert steps() < POLL_STEPS_MAX + OVERSHOOT
    assert found[0] and not found[-1]
    await anyio.sleep(1)
    assert calendar.openings((starts[-1], starts[-1] + 7 * 86_400))


def test_events_at_other_times_cost_nothing(steps):
    days = (FIRST + timedelta(days=n) for n in range(20_000))
    calendar = Calendar(Event(day, day + timedelta(hours=1)) for day in days)
    assert calendar.available([at("14:00"), at("15:00")], {}) == [at("15:00")]
    assert steps() < 50


async def test_answers_are_forgotten_when_the_calendar_changes(tmp_path):
    file = CalendarFile(save(tmp_path / "a.ics"))
    asked = [at("10:00"), at("11:00")]
    for calendar in (Calendar(), file):
        assert calendar.available(asked, {}) == asked
        await calendar.apply(effect("book", slot=at("10:00")))
        assert calendar.available(asked, {}) == asked[1:]
    save(file.path, vevent("DTSTART:20270316T110000Z", "DURATION:PT1H"))
    assert file.available(asked, {}) == asked[:1]


def test_a_subclass_with_busy_time_of_its_own_is_asked_each_time():
    taken = []

    class Mirror(Calendar):
        def busy(self, start, end):
            return [(start, end)] if taken else []

    calendar = Mirror()
    assert calendar.available([at("10:00")], {})
    taken.append(True)
    assert not calendar.available([at("10:00")], {})


async def test_a_poll_across_centuries_books_its_near_slot_with_bounded_work(tmp_path, steps):
    calendar = repeating(tmp_path, "DAILY;COUNT=2000000", 20)
    relay, eve, bo = Relay(), Identity.generate("Eve"), Identity.generate("Bo")
    near = datetime.now(UTC).replace(hour=9, minute=0) + timedelta(days=2)
    steps()
    async with (
        Harness(eve, CalendarAgent(Calendar()), relay=relay, contacts=[bo]) as harness,
        Harness(bo, CalendarAgent(calendar), relay=relay, contacts=[eve], effects=[calendar]),
    ):
        params = {"slots": slots([near]) + yearly(range(6000, 6400))}
        outcome = await harness.run("group-meeting", roles={"invitees": [bo]}, params=params)
    assert outcome.end == "booked" and calendar.busy(near, near + timedelta(minutes=1))
    assert steps() < 2 * POLL_STEPS_MAX


async def test_our_own_search_of_a_long_window_is_not_cut_short(tmp_path):
    crowded = repeating(tmp_path, "HOURLY;UNTIL=20290101T000000Z")
    outcome = await schedule({"a": crowded, "b": Calendar()}, "2027-01-01", "2029-01-03")
    assert outcome.end == "booked"
