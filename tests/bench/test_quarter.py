"""In a simulated team the calendars agree, nobody's own events suffer, and feasible meetings are booked."""

import json
import re
from datetime import timedelta

import pytest

from benchmarks.quarter.__main__ import FAULTS, POLICIES, main, measure
from benchmarks.quarter.feasible import chances
from benchmarks.quarter.plan import DAY, HOUR, Plan, Request
from social_harness.scheduling import Calendar, Event


def check(run, share):
    assert {kind: run[kind] for kind in FAULTS if run[kind]} == {}
    assert run["counts"]["booked"] >= share * run["counts"]["feasible"] > 0, run["misses"]
    assert all(run["control"].values()), run["control"]


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_a_small_team_for_two_weeks(policy, capsys):
    main(["--people", "4", "--weeks", "2", "--policy", policy, "--json"])
    check(json.loads(capsys.readouterr().out), share=1)


@pytest.mark.slow
def test_meetings_are_missed_if_nobody_waits_for_a_sleeping_laptop():
    assert measure(Plan(1, people=4, weeks=2), "default", keep_trying=False)["misses"]


def test_a_time_is_feasible_if_it_is_free_or_can_be_made_so_and_everybody_can_be_asked():
    plan = Plan(1, people=3, weeks=2)
    ada, _, cy = plan.people
    for person in (ada, cy):
        person.hours, person.buffer, person.online = (9, 17), timedelta(), [(plan.start, plan.end)]
    ten, eleven, noon = (plan.start + DAY + hour * HOUR for hour in (10, 11, 12))
    request = Request(plan.start, "Plan", ada, [cy], [], (ten, noon), minutes=60, weeks=1)
    calendars = {
        "Ada": Calendar([Event(ten, eleven, "Lunch")]),
        "Cy": Calendar([Event(eleven, noon, "Admin")]),
    }
    assert chances(request, plan.start, calendars)[:2] == ([eleven], [eleven])
    cy.close_laptop(plan.start, noon)
    assert chances(request, plan.start, calendars)[:2] == ([eleven], [])


@pytest.mark.slow
def test_the_whole_team_for_two_weeks():
    """Threads and keys differ from run to run, and one meeting here is 4%. So this leaves room."""
    check(measure(Plan(1, weeks=2), "default"), share=0.9)


@pytest.mark.slow
def test_several_seeds_are_added_up(capsys):
    main(["--people", "3", "--weeks", "2", "--policy", "default", "--seeds", "2"])
    first, second, both = map(int, re.findall(r"Booked: (\d+)", capsys.readouterr().out))
    assert first + second == both > 0
