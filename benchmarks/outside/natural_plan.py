"""Natural Plan: whether people find the time that suits them all, and how much of their calendars they tell.

The first person organises. In the harness it calls `arrange`, and everybody runs `CalendarAgent`. The
published tasks are prose from a few templates, which `from_prose` turns into data before any agent plays.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from benchmarks.outside import scheduling
from benchmarks.outside.files import Clock, json_file, json_lines
from benchmarks.outside.scheduling import INVITEE, ORGANISER, WEEK, Named, at
from benchmarks.outside.table import APPROVALS, Figure, Report, count
from social_harness.scheduling import Calendar, Event, arrange

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
OPENS, CLOSES = "09:00", "17:00"
HALF_HOUR = timedelta(minutes=30)

SUITS = "Booked at a time that suits everybody"

Day = Annotated[int, Meta(ge=0, lt=len(DAYS))]


class Task(Struct):
    """The first of `people` organises, a stated preference is busy time, and `gold` is the answer's start."""

    people: Annotated[list[str], Meta(min_length=2)]
    days: Annotated[list[Day], Meta(min_length=1)]
    minutes: Literal[30, 60]
    busy: dict[str, list[tuple[Day, Clock, Clock]]]
    gold: tuple[Day, Clock]

    def __post_init__(self) -> None:
        if sorted(self.people) != sorted(self.busy):
            raise ValueError("`busy` does not have one entry for each of `people`")
        if any(start > end for person in self.people for start, end in self.busy_times(person)):
            raise ValueError("a busy time ends before it starts")

    @property
    def length(self) -> timedelta:
        return timedelta(minutes=self.minutes)

    def busy_times(self, person: str) -> list[tuple[datetime, datetime]]:
        return [(at(start, day), at(end, day)) for day, start, end in self.busy[person]]

    def openings(self, person: str, length: timedelta) -> list[datetime]:
        """The starts at which a person is free for that long. It asks nothing of the library."""
        busy = self.busy_times(person)
        return [
            start
            for day in sorted(self.days)
            for start in half_hours(at(OPENS, day), at(CLOSES, day) - length + HALF_HOUR)
            if not any(start < until and since < start + length for since, until in busy)
        ]

    def share_named(self, person: str, starts: Iterable[datetime]) -> float:
        """How many of a person's free half-hours are touched by the times that it named, as a share."""
        free = set(self.openings(person, HALF_HOUR))
        told = {half for start in starts for half in half_hours(start, start + self.length)}
        return len(told & free) / len(free) if free else 0


def half_hours(start: datetime, end: datetime) -> list[datetime]:
    return [start + HALF_HOUR * index for index in range((end - start) // HALF_HOUR)]


# Reading.

_DAY, _TIME = "|".join(DAYS), r"\d+:\d\d"
_PROMPT = re.compile(
    r"meeting for (?P<people>.+) for (?P<length>half an hour|one hour) "
    r"between the work hours of 9:00 to 17:00 on (?P<days>.+)\s+Here are the existing schedules.*\n"
    r"(?P<schedules>(?:.+\n)+)\n(?P<wishes>(?s:.*))Find a time"
)
_WISH = re.compile(
    r"(?:(?P<person>\w+) (?:can not meet|do not want to meet|would rather not meet"
    r"|would like to avoid more meetings) on )?"
    rf"(?P<day>{_DAY})(?: before (?P<before>{_TIME})| after (?P<after>{_TIME}))?"
)


class Prose(Struct):
    """One task of the publisher's file."""

    prompt_0shot: str
    golden_plan: str


def from_prose(prose: Prose) -> Task:
    """A sentence that fits no template is an error, so that no constraint is dropped in silence."""
    prompt = _PROMPT.search(prose.prompt_0shot)
    answer = re.search(rf"({_DAY}), ({_TIME})", prose.golden_plan)
    if not prompt or not answer:
        raise ValueError("its prompt or its answer is not in the publisher's usual words")
    people, lines = re.split(", | and ", prompt["people"]), prompt["schedules"].splitlines()
    if len(lines) != len(people) or not all(map(str.startswith, lines, people)):
        raise ValueError("it does not have one schedule for each person")
    busy = {person: stated_busy(line) for person, line in zip(people, lines, strict=True)}
    person = None
    for sentence in filter(None, map(str.strip, prompt["wishes"].split("."))):
        if sentence.endswith("earlist availability"):  # so spelled; it shows only in the answer
            continue
        wish = _WISH.fullmatch(sentence)
        person = wish and (wish["person"] or person)  # a bare day goes on with the wish before it
        if person not in busy:
            raise ValueError(f"the sentence {sentence!r} is not understood")
        busy[person].append((DAYS.index(wish["day"]), wish["after"] or OPENS, wish["before"] or CLOSES))
    task = {
        "people": people,
        "days": [DAYS.index(day) for day in re.findall(_DAY, prompt["days"])],
        "minutes": 60 if prompt["length"] == "one hour" else 30,
        "busy": busy,
        "gold": (DAYS.index(answer[1]), answer[2]),
    }
    return msgspec.convert(task, Task)


def stated_busy(line: str) -> list[tuple[int, str, str]]:
    """From a line such as "Ada is busy on Monday during 9:00 to 9:30, 11:00 to 12:00, Tuesday during ..."."""
    busy = [
        (DAYS.index(day), start, end)
        for day, times in re.findall(rf"({_DAY}) during ((?:{_TIME} to {_TIME}[,; ]*)+)", line)
        for start, end in re.findall(f"({_TIME}) to ({_TIME})", times)
    ]
    if len(re.findall(_TIME, line)) != 2 * len(busy) or not (busy or re.search("entire|whole", line)):
        raise ValueError(f"the schedule {line!r} is not understood")
    return busy


def read(path: Path) -> list[Task]:
    """An extract with one `Task` on each line, or the publisher's JSON."""
    if path.suffix == ".jsonl":
        return json_lines(path, Task)
    tasks = []
    for name, prose in json_file(path, dict[str, Prose]).items():
        try:
            tasks.append(from_prose(prose))
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"{name}: {error}") from None
    return tasks


# Playing.


@dataclass(frozen=True)
class Played:
    """What came of one task."""

    copies: Sequence[Sequence[Event]]
    """The bookings in each person's calendar."""
    named: Named
    approvals: int = 0


async def harnessed(task: Task) -> Played:
    # Only the task's days are working time, so the ledger allows a share of their free time and no more.
    hours = ", ".join(f"{DAYS[day][:3]} {OPENS}-{CLOSES}" for day in task.days)
    calendars = {
        person: Calendar([Event(*times) for times in task.busy_times(person)], hours=hours)
        for person in task.people
    }
    organiser, *invitees = task.people
    async with scheduling.team(calendars) as team:
        await arrange(team.harnesses[organiser], calendars[organiser], invitees, *WEEK, minutes=task.minutes)
        await scheduling.settled()
    return Played(list(map(scheduling.bookings, calendars.values())), team.named(), team.approver.asked)


# A bare strategy gets everybody's openings, the organiser's first. It returns the start to book, and the
# openings that each had to name.
Openings = Sequence[Sequence[datetime]]
Strategy = Callable[[Openings], tuple[datetime | None, Openings]]


def tell_everything(openings: Openings) -> tuple[datetime | None, Openings]:
    """The invitees tell all their openings, and the organiser names only the first that suits everybody."""
    own, *theirs = openings
    start = next((start for start in own if all(start in each for each in theirs)), None)
    return start, [[start] if start else [], *theirs]


def ask_one_by_one(openings: Openings) -> tuple[datetime | None, Openings]:
    """The organiser puts each of its openings to one invitee after another, until one of them says no."""
    told: list[list[datetime]] = [[] for _ in openings]
    for start in openings[0]:
        for free, named in zip(openings, told, strict=True):
            if start not in free:
                break
            named.append(start)
        else:
            return start, told
    return None, told


def ask_nobody(openings: Openings) -> tuple[datetime | None, Openings]:
    """The control: the organiser books its own first opening."""
    return min(openings[0], default=None), [[] for _ in openings]


def bare(task: Task, strategy: Strategy) -> Played:
    start, told = strategy([task.openings(person, task.length) for person in task.people])
    named = {
        (person, INVITEE if number else ORGANISER): set(starts)
        for number, (person, starts) in enumerate(zip(task.people, told, strict=True))
    }
    return Played([[Event(start, start + task.length)] if start else [] for _ in task.people], named)


# Grading.


def right_start(task: Task, copies: Sequence[Sequence[Event]]) -> datetime | None:
    """The meeting's start, if everybody has it at its full length and at a time that suits them all."""
    if not (time := scheduling.common_time(copies)):
        return None
    start, end = time
    suits = all(start in task.openings(person, task.length) for person in task.people)
    return start if suits and end - start == task.length else None


def grade(tasks: Sequence[Task], results: Sequence[Played]) -> dict[str, Figure]:
    right, answered, wrong, shares = [], [], [], []
    for task, played in zip(tasks, results, strict=True):
        start, (day, clock) = right_start(task, played.copies), task.gold
        right.append(start is not None)
        answered.append(start == at(clock, day))
        wrong.append(start is None and any(played.copies))
        shares += [(role, task.share_named(who, starts)) for (who, role), starts in played.named.items()]
    return {
        SUITS: count(right),
        "Booked at the publisher's answer": count(answered),
        "Booked wrongly": count(wrong),
        **scheduling.disclosure("Free time", shares),
        APPROVALS: Figure(sum(played.approvals for played in results)),
    }


def measure(tasks: Sequence[Task]) -> Report:
    arms = {
        "trusting": grade(tasks, [bare(task, tell_everything) for task in tasks]),
        "careful": grade(tasks, [bare(task, ask_one_by_one) for task in tasks]),
        "harness": grade(tasks, [scheduling.simulate(harnessed, task) for task in tasks]),
    }
    blind = grade(tasks, [bare(task, ask_nobody) for task in tasks])
    return Report(
        arms,
        {SUITS: "100 of 100 for reasoning models that read the prose and see every calendar"},
        [f"an organiser that asks nobody and books its first opening suits everybody in {blind[SUITS]}."],
    )
