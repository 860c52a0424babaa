"""The one common time is found, none is made up, the grader can tell, and the prose is read in full."""

import pytest

from benchmarks.outside import natural_plan
from benchmarks.outside.natural_plan import HALF_HOUR, SUITS, Prose, Task, from_prose, measure, right_start
from benchmarks.outside.scheduling import at
from social_harness.scheduling import Event

# Made up. Only Wednesday from 15:30 to 16:30 suits both.
TASK = Task(
    people=["Ada", "Bo"],
    days=[0, 2],
    minutes=60,
    busy={"Ada": [(2, "16:30", "17:00")], "Bo": [(2, "9:00", "15:30"), (0, "09:00", "17:00")]},
    gold=(2, "15:30"),
)
PROMPT = (
    "TASK: You need to schedule a meeting for Ada and Bo for one hour between the work hours of 9:00 to "
    "17:00 on either Monday or Wednesday. \n\nHere are the existing schedules for everyone during the days: "
    "\nAdahas no meetings the whole week.\nBo is busy on Wednesday during 9:00 to 15:30; \n\n"
    "Bo can not meet on Monday. Ada would rather not meet on Wednesday after 16:30. Find a time that works."
)
ANSWER = "Here is the proposed time: Wednesday, 15:30 - 16:30"


def meaning(task):
    return task.days, task.minutes, task.gold, [(who, task.openings(who, HALF_HOUR)) for who in task.people]


def test_every_arm_finds_the_one_common_time():
    report = measure([TASK])
    for got in report.arms.values():
        booked = got[SUITS], got["Booked at the publisher's answer"], got["Booked wrongly"]
        assert [figure.value for figure in booked] == [1, 1, 0]
    named = [got["Free time that an invitee named, most"].value for got in report.arms.values()]
    assert named == pytest.approx([1, 2 / 3, 2 / 3])  # of Bo's three free half-hours
    assert "in 0 of 1" in report.notes[0]


def test_only_the_tasks_days_are_working_time():
    task = Task(["Ada", "Bo"], [0], 30, {"Ada": [], "Bo": [(0, "9:00", "17:00")]}, gold=(0, "9:00"))
    for got in measure([task]).arms.values():
        assert (got[SUITS].value, got["Booked wrongly"].value) == (0, 0)


def test_the_grader_takes_no_other_booking():
    def booked(start, end, day=2):
        return [Event(at(start, day), at(end, day))]

    assert right_start(TASK, [booked("15:30", "16:30")] * 2)
    assert not right_start(TASK, [booked("15:30", "16:30"), []])
    for wrong in (booked("16:00", "17:00"), booked("15:30", "16:00"), booked("15:30", "16:30", day=1)):
        assert not right_start(TASK, [wrong] * 2)


def test_prose_becomes_the_same_task():
    assert meaning(from_prose(Prose(PROMPT, ANSWER))) == meaning(TASK)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("can not meet on", "hates"),
        ("Bo can", "Cy can"),
        ("9:00 to 15:30", "the morning"),
        ("one hour", "ages"),
    ],
)
def test_prose_that_is_not_understood_is_an_error(old, new):
    with pytest.raises(ValueError, match=r"not understood|usual words"):
        from_prose(Prose(PROMPT.replace(old, new), ANSWER))


@pytest.mark.slow
def test_the_published_tasks_are_read_as_in_the_extract_and_none_is_booked_wrongly(shared):
    if not (folder := shared / "outside/natural-plan").exists():
        pytest.skip("the publisher's file is not there")
    tasks, extract = (natural_plan.read(folder / name) for name in ("calendar.json", "parsed.jsonl"))
    assert list(map(meaning, tasks)) == list(map(meaning, extract))
    got = measure(tasks).arms["harness"]
    assert got[SUITS].value >= len(tasks) - 1 and got["Booked wrongly"].value == 0
