"""Meetings are booked where they displace least, and the grader would notice if they were not."""

import json
from dataclasses import replace

import pytest

from benchmarks import calbench
from benchmarks._scheduling import at, common_time
from benchmarks.calbench import Task, cost_between, is_sound, measure
from social_harness.scheduling import Calendar, Event

# Made up. The two have no free slot in common, and the cheapest errand to move is in the last.
DEAR = Task(calendars=[[None] * 3 + [500] * 12 + [None], [500] * 13 + [None, None, 7]], meetings=[[0, 1]])


@pytest.mark.parametrize(("arm", "cost"), [("default", 7), ("trusted", 7), ("blind to costs", 500)])
def test_the_cheapest_errand_moves_unless_the_members_are_blind(arm, cost):
    row = measure([DEAR], arm)
    assert (row.booked, row.cost, row.displacement, row.damaged) == (1, cost, cost, 0)


def test_an_errand_cannot_leave_the_tasks_slots():
    row = measure([Task([[None] * 16, [1] * 16], [[0, 1]])], "default")
    assert (row.booked, row.cost, row.damaged) == (0, 0, 0)
    assert (row.organisers.most, row.invitees.most) == (1, 0)


def test_the_ledger_binds_among_those_who_do_not_trust_each_other():
    empty = Task([[None] * 16] * 3, [[0, 1, 2]])
    assert measure([empty], "default").invitees.most < measure([empty], "trusted").invitees.most == 1


def test_an_errand_that_comes_back_is_paid_for_twice_but_is_not_displaced():
    home, away = {"1/15": at("16:30")}, {"1/15": at("16:00")}
    assert [cost_between(DEAR, *pair) for pair in ((home, away), (away, home), (home, home))] == [7, 7, 0]


def test_the_grader_sees_damage_and_disagreement():
    errand = Event(at("9:00"), at("9:30"), uid="errand")
    meeting = Event(at("9:30"), at("10:00"), booking="meeting")
    assert is_sound(Calendar([errand, meeting]), {"errand"})
    for events in (
        [meeting],
        [errand, replace(meeting, start=errand.start, end=errand.end)],
        [replace(errand, start=at("9:00", 1), end=at("9:30", 1))],
    ):
        assert not is_sound(Calendar(events), {"errand"})
    assert common_time([[meeting], [meeting]]) == (meeting.start, meeting.end)
    for copies in ([[meeting], []], [[meeting], [errand]], [[], []], [[meeting, errand]] * 2):
        assert common_time(copies) is None


def test_the_command_reads_the_publishers_format(tmp_path, capsys):
    task = {
        "calendars": [[cost and {"cost": cost} for cost in each] for each in DEAR.calendars],
        "meetings": [{"participants": [0, 1], "duration": 1}],
        "optimal": {"cost": 7},
    }
    (path := tmp_path / "tasks.jsonl").write_text(f"{json.dumps(task)}\n" * 2)
    calbench.main([str(path), "--json", "--every", "2"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["meetings"], row["cost"], row["oracle"]) for row in rows] == [(1, 7, 7)] * 2 + [(1, 500, 7)]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", [], "has no tasks"),
        ("[1]", [], "cannot be read as CalBench tasks"),
        ('{"calendars": [[null]]}', [], "16 slots"),
        ("", ["--every", "0"], "1 or more"),
    ],
)
def test_bad_input_is_an_error(tmp_path, capsys, text, flags, cause):
    (path := tmp_path / "tasks.jsonl").write_text(text)
    with pytest.raises(SystemExit):
        calbench.main([str(path), *flags])
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_on_the_publishers_tasks_all_is_booked_and_costs_matter(shared):
    if not (path := shared / "outside/calbench/varied.jsonl").exists():
        pytest.skip("the publisher's file is not there")
    tasks = calbench.read_tasks(path)[::10]
    default, trusted, blind = rows = [measure(tasks, arm) for arm in calbench.ARMS]
    assert all((row.booked, row.damaged) == (row.meetings, 0) for row in rows)
    assert default.oracle <= min(trusted.cost, default.cost)
    assert max(trusted.cost, default.cost) < blind.cost / 2
