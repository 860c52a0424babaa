"""The one common time is found, none is made up, and the grader can tell."""

import json

import pytest

from benchmarks import natural_plan
from benchmarks._scheduling import POLICIES, at
from benchmarks.natural_plan import Task, is_right, measure
from social_harness.scheduling import Event

# Made up. Only Wednesday from 15:30 to 16:30 suits both.
LINE = {
    "people": ["Ada", "Bo"],
    "days": [0, 2],
    "minutes": 60,
    "busy": {"Bo": [[0, "9:00", "17:00"], [2, "9:00", "15:30"]], "Ada": [[2, "16:30", "17:00"]]},
}


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "parsed.jsonl").write_text(json.dumps(LINE))
    return path


def test_the_command_finds_the_one_common_time(path, capsys):
    natural_plan.main([str(path), "--json"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["booked"], row["wrongly_booked"]) for row in rows] == [(1, 0)] * len(POLICIES)
    assert rows[0]["invitees"]["most"] == pytest.approx(2 / 3)  # of Bo's three free half-hours


def test_only_the_tasks_days_are_working_time():
    row = measure([Task({"Ada": [], "Bo": [(at("9:00"), at("17:00"))]}, days=[0], minutes=30)], "default")
    assert (row.booked, row.wrongly_booked) == (0, 0)


def test_the_grader_takes_no_other_booking(path):
    [task] = natural_plan.read_tasks(path)

    def booked(start, end, day=2):
        return [Event(at(start, day), at(end, day))]

    assert is_right(task, [booked("15:30", "16:30")] * 2)
    assert not is_right(task, [booked("15:30", "16:30"), []])
    for wrong in (booked("16:00", "17:00"), booked("15:30", "16:00"), booked("15:30", "16:30", day=1)):
        assert not is_right(task, [wrong] * 2)


@pytest.mark.slow
def test_on_the_published_tasks_nearly_all_is_booked_and_nothing_wrongly(shared):
    if not (path := shared / "outside/natural-plan/parsed.jsonl").exists():
        pytest.skip("the extract is not there")
    row = measure(natural_plan.read_tasks(path), "default")
    assert row.booked >= row.tasks - 1 and row.wrongly_booked == 0
