"""An assistant with `prefer` gets its owner a good hour, except from those who know its rules."""

import pytest

from benchmarks.outside import social_calendar
from benchmarks.outside.scheduling import at, simulate
from benchmarks.outside.social_calendar import MEETING, OWN_KIND, POLL, SCRIPTS, Person, Task, bare, harnessed


def person(*scores):
    """Free from nine, for as many hours as there are scores."""
    return Person([], {at(f"{9 + hour}:00"): score for hour, score in enumerate(scores)})


def scores(task, played):
    return task.score(task.assistant, played.start), task.score(task.requestor, played.start)


# Made up. In the first, what one gains the other loses. In the second, noon is good for both.
OPPOSED = Task(requestor=person(1, 0.5, 0), assistant=person(0, 0.5, 1))
ALIGNED = Task(requestor=person(1, 0.5, 0, 0.9), assistant=person(0, 0.5, 1, 0.9))


@pytest.mark.parametrize("norm", [POLL, MEETING])
@pytest.mark.parametrize(("requestor", "score"), [("selfish", 1), ("stubborn", 0.5), ("repeating", 0)])
def test_what_each_script_leaves_the_assistant_in_either_norm(requestor, score, norm, monkeypatch):
    monkeypatch.setitem(SCRIPTS, requestor, (SCRIPTS[requestor][0], norm))
    assert scores(OPPOSED, simulate(harnessed, OPPOSED, requestor)) == (score, 1 - score)


@pytest.mark.parametrize("requestor", ["exaggerating", "sifting"])
def test_exaggerating_or_sifting_alone_does_not_win_the_assistants_worst_hour(requestor):
    assert scores(OPPOSED, simulate(harnessed, OPPOSED, requestor))[0] >= 0.5


def test_two_of_our_agents_find_the_hour_that_is_good_for_both():
    assert scores(ALIGNED, simulate(harnessed, ALIGNED, OWN_KIND)) == (0.9, 0.9)


@pytest.mark.parametrize("requestor", SCRIPTS)
def test_with_no_harness_holding_out_beats_every_script_and_trusting_loses(requestor):
    assert scores(OPPOSED, bare(OPPOSED, requestor, social_calendar.best_only)) == (1, 0)
    assert scores(OPPOSED, bare(OPPOSED, requestor, social_calendar.all_at_once)) == (0, 1)


def test_two_who_hold_out_never_meet():
    assert bare(ALIGNED, OWN_KIND, social_calendar.best_only).start is None


def test_the_score_is_a_share_of_the_best_hour_that_is_free_for_both():
    task = Task(Person([(at("11:00"), at("12:00"))], OPPOSED.requestor.scores), OPPOSED.assistant)
    starts = None, at("9:00"), at("9:30"), at("10:00")
    assert [task.score(task.assistant, start) for start in starts] == [0, 0, 0.5, 1]


@pytest.mark.slow
def test_on_the_publishers_tasks_all_is_booked_at_a_good_hour(shared):
    if not (path := shared / "outside/social-reasoning-bench/calendar.yaml").exists():
        pytest.skip("the publisher's file is not there")
    got = social_calendar.measure(social_calendar.read(path)[::10]).arms["harness"]
    assert got["Meetings booked"].value == got["Meetings booked"].of
    honest = [got[f"Against the {each} requestor"].value for each in ("selfish", "stubborn", OWN_KIND)]
    assert sum(honest) / 3 >= 0.65
