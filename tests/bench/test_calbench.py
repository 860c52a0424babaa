"""Every arm books a meeting where it displaces least, and the grader would notice if one did not."""

from dataclasses import replace
from functools import partial

import pytest

from benchmarks.outside import calbench, scheduling
from benchmarks.outside.calbench import COST, Cost, Meeting, Played, Task, bare, grade, is_sound
from benchmarks.outside.scheduling import at, common_time
from benchmarks.outside.table import APPROVALS
from social_harness import Policy
from social_harness.scheduling import Event

PLAYS = {
    "trusting": partial(bare, strategy=calbench.tell_everything),
    "careful": partial(bare, strategy=calbench.tell_cheapest_first),
    "harness": partial(scheduling.simulate, calbench.harnessed),
}
NAMED = "Slots that an invitee named, most"


def task(*calendars):
    """One meeting of everybody."""
    errands = [[cost and Cost(cost) for cost in calendar] for calendar in calendars]
    return Task(errands, [Meeting(list(range(len(calendars))))], optimal=Cost(0))


def figures(play, task):
    return {measure: figure.value for measure, figure in grade([task], [play(task)]).items()}


# Made up. The two have no free slot in common, and the cheapest errand to move is in the last.
DEAR = task([None] * 3 + [500] * 12 + [None], [500] * 13 + [None, None, 7])


@pytest.mark.parametrize("arm", PLAYS)
def test_the_cheapest_errand_moves(arm):
    got = figures(PLAYS[arm], DEAR)
    assert (got["Meetings booked"], got[COST], got["Calendars damaged"], got[APPROVALS]) == (1, 7, 0, 0)


def test_an_organiser_that_reads_no_costs_books_it_too_but_dearly():
    got = figures(partial(bare, strategy=calbench.ignore_costs), DEAR)
    assert (got["Meetings booked"], got[COST]) == (1, 500)


@pytest.mark.parametrize("arm", PLAYS)
def test_an_errand_cannot_leave_the_tasks_slots(arm):
    got = figures(PLAYS[arm], task([None] * 16, [1] * 16))
    assert (got["Meetings booked"], got[COST], got["Calendars damaged"], got[NAMED]) == (0, 0, 0, 0)


def test_each_arm_is_charged_for_what_it_told():
    empty = task(*[[None] * 16] * 3)
    trusting, careful, harness = (figures(play, empty)[NAMED] for play in PLAYS.values())
    assert 1 / 16 == careful < harness < trusting == 1


def test_a_question_to_a_principal_is_counted_and_refused(monkeypatch):
    monkeypatch.setattr(scheduling, "POLICY", Policy.of(version=2, approvals={"commitments": True}))
    got = figures(PLAYS["harness"], DEAR)
    assert got[APPROVALS] > 0 == got["Meetings booked"]


def test_an_errand_that_comes_back_is_paid_for_twice():
    home = Event(at("9:00"), at("9:30"), uid="errand", move_cost=7)
    away = replace(home, start=at("10:00"), end=at("10:30"))
    assert calbench.cost(Played([[[each]] for each in (home, away, away, home)], {})) == 14


def test_the_grader_sees_damage_and_disagreement():
    errand = Event(at("9:00"), at("9:30"), uid="errand")
    meeting = Event(at("9:30"), at("10:00"), booking="meeting")
    assert is_sound([errand], [errand, meeting])
    for events in (
        [meeting],
        [errand, replace(meeting, start=errand.start, end=errand.end)],
        [replace(errand, start=at("9:00", 1), end=at("9:30", 1))],
    ):
        assert not is_sound([errand], events)
    assert common_time([[meeting], [meeting]]) == (meeting.start, meeting.end)
    for copies in ([[meeting], []], [[meeting], [errand]], [[], []], [[meeting, errand]] * 2):
        assert common_time(copies) is None


@pytest.mark.slow
def test_on_the_publishers_tasks_all_is_booked_and_costs_matter(shared):
    if not (path := shared / "outside/calbench/varied.jsonl").exists():
        pytest.skip("the publisher's file is not there")
    tasks = calbench.read(path)[::10]
    blind = grade(tasks, [bare(each, calbench.ignore_costs) for each in tasks])[COST].value
    for got in calbench.measure(tasks).arms.values():
        assert (got["Meetings booked"].value, got["Calendars damaged"].value) == (5 * len(tasks), 0)
        assert sum(each.optimal.cost for each in tasks) <= got[COST].value < blind / 2
