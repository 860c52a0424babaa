"""A calendar scores slots by its owner's wishes, and by nothing else."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from social_harness import InputError
from social_harness.daily import Home
from social_harness.scheduling import CalDAV, Calendar, CalendarFile
from tests.calendars.server import radicale, request
from tests.calendars.test_calendar import WEEK, at, event

PREFER = {"Fri 09:00-11:00": 1.0, "Mon-Fri 16:00-17:00": 0.1}
FRIDAY = 19


def score(calendar, slot, minutes=30):
    return calendar.preference(slot, {"minutes": minutes})


def test_a_slot_scores_the_average_over_its_time():
    calendar = Calendar(prefer=PREFER)
    assert [score(calendar, at(clock, FRIDAY)) for clock in ("09:00", "12:00", "16:30")] == [1.0, 0.5, 0.1]
    assert score(calendar, at("10:30", FRIDAY), 60) == 0.75
    assert score(calendar, "2027-03-19T10:59:30Z", 1) == 0.75
    assert score(calendar, at("09:00")) == score(Calendar(), at("09:00", FRIDAY)) == 0.5
    assert [calendar.preference(value, {}) for value in ("lunch", 3, None)] == [0.5] * 3


def test_times_are_on_the_owners_clock_even_while_it_changes():
    calendar = Calendar(zone="Europe/Berlin", prefer={"Sun 03:00-04:00": 1, "Sun 01:00-02:00": 0})
    assert score(calendar, "2027-03-21T02:00:00Z", 60) == score(calendar, "2027-03-28T01:00:00Z", 60) == 1
    assert score(calendar, "2027-03-28T00:45:00Z", 60) == 0.75  # from 01:45 to 03:45


def test_a_night_runs_on_into_the_next_week():
    calendar = Calendar(prefer={"Sun 22:00-06:00": 0})
    assert score(calendar, at("23:00", 21), 120) == score(calendar, at("05:00", 22)) == 0


@pytest.mark.parametrize("order", [1, -1])
def test_the_narrowest_of_overlapping_entries_counts_in_any_order(order):
    entries = [("Mon-Fri 9-17", 0.7), ("Fri 9-11", 1), ("Fri 10-12", 0.2)]
    calendar = Calendar(prefer=dict(entries[::order]))
    assert [score(calendar, at(clock, FRIDAY)) for clock in ("09:00", "10:00", "12:00")] == [1, 0.2, 0.7]


def test_a_score_does_not_depend_on_the_events(tmp_path):
    assert score(Calendar([event("16:00")], prefer=PREFER), at("16:00")) == 0.1
    calendar = CalendarFile(tmp_path / "a.ics", create=True, prefer=PREFER)
    copy = calendar.copy(*WEEK)
    calendar.path.unlink()
    assert score(calendar, at("16:00")) == score(copy, at("16:00")) == 0.1


@pytest.mark.slow
def test_a_calendar_on_a_server_takes_preferences(tmp_path):
    with radicale(tmp_path, "ada") as server:
        request("MKCALENDAR", url := f"{server}/ada/work/", "ada")
        calendar = CalDAV(url, "ada", "secret", prefer=PREFER)
    assert score(calendar, at("16:00")) == 0.1


@pytest.mark.parametrize(
    "prefer",
    [
        "Fri 9-11",
        [("Fri 9-11", 1)],
        {"mornings": 1},
        {5: 1},
        *({"Fri 9-11": bad} for bad in (2, -0.1, float("nan"), "high", True, None)),
    ],
)
def test_bad_preferences_are_refused_with_a_hint(prefer):
    with pytest.raises(InputError, match="`prefer`") as error:
        Calendar(prefer=prefer)
    assert error.value.hint


def test_the_agents_settings_can_hold_them(tmp_path):
    Home(tmp_path).create("Ada", zone="UTC")
    settings = tmp_path / "agent.toml"
    before = settings.read_text()
    settings.write_text(f'{before}\n[calendar.prefer]\n"Fri 09:00-11:00" = 1\n')
    assert score(Home(tmp_path).calendar(), at("09:00", FRIDAY)) == 1
    settings.write_text(f'{before}\n[calendar.prefer]\n"Fri 09:00-11:00" = 7\n')
    with pytest.raises(InputError, match=r"agent\.toml.*`prefer`"):
        Home(tmp_path).calendar()


def test_ten_thousand_long_slots_are_scored_quickly():
    calendar, first = Calendar(zone="America/New_York", prefer=PREFER), datetime(2027, 1, 1, tzinfo=UTC)
    slots = [f"{first + timedelta(hours=7 * n):%Y-%m-%dT%H:%M:%SZ}" for n in range(10_000)]
    began = time.process_time()
    scores = [score(calendar, slot, 7 * 24 * 60) for slot in slots]
    assert time.process_time() - began < 1 and all(0.49 < each < 0.5 for each in scores)
