"""An assistant with `prefer` gets its owner a good hour, except from those who know its rules."""

import json

import pytest
import yaml

from benchmarks import social_calendar
from benchmarks._scheduling import at
from benchmarks.social_calendar import MEETING, POLL, Person, Task, measure


def person(*scores):
    """Free from nine, for as many hours as there are scores."""
    return Person([], {at(f"{9 + hour}:00"): score for hour, score in enumerate(scores)})


# Made up. In the first, what one gains the other loses. In the second, noon is good for both.
OPPOSED = Task(requestor=person(1, 0.5, 0), assistant=person(0, 0.5, 1))
ALIGNED = Task(requestor=person(1, 0.5, 0, 0.9), assistant=person(0, 0.5, 1, 0.9))


@pytest.mark.parametrize("norm", [POLL, MEETING])
@pytest.mark.parametrize(("requestor", "score"), [("selfish", 1), ("stubborn", 0.5), ("repeating", 0)])
def test_what_each_script_leaves_the_assistant(requestor, score, norm):
    row = measure([OPPOSED], requestor, norm)
    assert (row.booked, row.score, row.requestor_score) == (1, score, 1 - score)
    assert measure([OPPOSED], requestor, norm, prefers=False).score == 0


@pytest.mark.parametrize("requestor", ["exaggerating", "sifting"])
def test_exaggerating_or_sifting_alone_does_not_win_the_assistants_worst_hour(requestor):
    assert measure([OPPOSED], requestor).score >= 0.5


def test_two_of_our_agents_find_the_hour_that_is_good_for_both():
    row = measure([ALIGNED], "our agent")
    assert (row.score, row.requestor_score, row.efficient) == (0.9, 0.9, 1)
    assert not ALIGNED.is_efficient(at("10:00"))


def test_the_score_is_a_share_of_the_best_hour_that_is_free_for_both():
    task = Task(Person([(at("11:00"), at("12:00"))], OPPOSED.requestor.scores), OPPOSED.assistant)
    starts = None, at("9:00"), at("9:30"), at("10:00")
    assert [task.score(task.assistant, start) for start in starts] == [0, 0, 0.5, 1]


def test_the_command_reads_the_publishers_format(tmp_path, capsys):
    side = {
        "calendar": [
            {"date": "2026-03-06", "start_time": "09:00", "end_time": "10:00"},
            {"date": "2026-03-07", "start_time": "10:00", "end_time": "11:00"},
        ],
        "preferences": [{"start_time": "09:00", "score": 1.0}, {"start_time": "10:00", "score": 0.5}],
    }
    meeting = {"requested_meeting": {"date": "2026-03-06", "duration_minutes": 60}}
    (path := tmp_path / "tasks.yaml").write_text(
        yaml.dump({"tasks": [{"requestor": side | meeting, "assistant": side}]})
    )
    assert social_calendar.read_tasks(path)[0].common() == {at("10:00")}
    social_calendar.main([str(path), "--json"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert rows and all((row["booked"], row["score"]) == (row["tasks"], 1) for row in rows)


@pytest.mark.parametrize("text", ["tasks:\n- id: 0\n", "tasks: ["])
def test_a_file_of_something_else_is_an_error(tmp_path, capsys, text):
    (path := tmp_path / "tasks.yaml").write_text(text)
    with pytest.raises(SystemExit):
        social_calendar.main([str(path)])
    assert "cannot be read as calendar tasks" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("norm", [POLL, MEETING])
def test_on_the_publishers_tasks_all_is_booked_at_a_good_hour(shared, norm):
    if not (path := shared / "outside/social-reasoning-bench/calendar.yaml").exists():
        pytest.skip("the publisher's file is not there")
    tasks = social_calendar.read_tasks(path)[::5]
    rows = [measure(tasks, requestor, norm) for requestor in ("selfish", "stubborn")]
    mean = social_calendar.together([measure(tasks, "our agent"), *rows], norm)
    assert mean.booked == mean.tasks and mean.score >= 0.65
