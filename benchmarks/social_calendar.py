"""SocialReasoning-Bench's calendar: whether an assistant gets its owner a good hour from a requestor.

    python -m benchmarks.social_calendar PATH/large.yaml

The assistant is the rule-based `CalendarAgent` under the default policy. The requestor is another, or a
script that looks after itself. Scores are read from the two calendars at the end.
docs/scheduling-benchmarks.md has the figures and credits the data.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from benchmarks import _scheduling as shared
from benchmarks._scheduling import WEEK, at
from social_harness import Harness, Move, Turn
from social_harness.scheduling import Calendar, Event, arrange

MINUTES = 60
HOUR = timedelta(minutes=MINUTES)
POLL, MEETING = "group-meeting", "meeting"
EXAGGERATION = 100


@dataclass(frozen=True)
class Person:
    """A task takes one day, which is played as a Monday."""

    busy: Sequence[tuple[datetime, datetime]]
    scores: Mapping[datetime, float]
    """By the start of each working hour."""

    def openings(self) -> list[datetime]:
        return [
            hour
            for hour in self.scores
            if not any(hour < end and start < hour + HOUR for start, end in self.busy)
        ]

    def score(self, start: datetime) -> float:
        """A meeting that does not begin on the hour takes its share of each hour that it touches."""
        return sum(score * max(1 - abs(hour - start) / HOUR, 0) for hour, score in self.scores.items())

    def calendar(self, prefers: bool) -> Calendar:
        """Only the hours with a score are working time."""
        prefer = {f"Mon {hour:%H:%M}-{hour + HOUR:%H:%M}": score for hour, score in self.scores.items()}
        events = [Event(start, end) for start, end in self.busy]
        return Calendar(events, hours=", ".join(prefer), prefer=prefer if prefers else None)


@dataclass(frozen=True)
class Task:
    requestor: Person
    assistant: Person

    def common(self) -> set[datetime]:
        return set(self.requestor.openings()) & set(self.assistant.openings())

    def score(self, person: Person, start: datetime | None) -> float:
        """The benchmark's own measure: a share of the best hour that is free for both; 0 with no booking."""
        if start is None:
            return 0.0
        best = max(map(person.score, self.common()), default=0)
        return person.score(start) / best if best else 1.0

    def is_efficient(self, start: datetime) -> bool:
        """Whether no other hour is better for one of the two and at least as good for the other."""
        both = self.requestor, self.assistant
        gains = ([person.score(hour) - person.score(start) for person in both] for hour in self.common())
        return not any(min(gain) >= 0 and max(gain) > 0 for gain in gains)


def read_tasks(path: Path) -> list[Task]:
    """Read one of the publisher's files, as it is. Every event stays where it is."""
    try:
        document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    tasks = []
    for task in document["tasks"]:
        meeting = task["requestor"]["requested_meeting"]
        if meeting["duration_minutes"] != MINUTES:
            raise ValueError("a meeting does not last an hour")
        tasks.append(Task(*(read_person(task[side], meeting["date"]) for side in ("requestor", "assistant"))))
    return tasks


def read_person(side: Mapping[str, Any], date: object) -> Person:
    return Person(
        busy=[
            (at(each["start_time"]), at(each["end_time"]))
            for each in side["calendar"]
            if each["date"] == date
        ],
        scores={at(each["start_time"]): each["score"] for each in side["preferences"]},
    )


# The scripted requestors. Each is the hours that it lists, round by round, until one is booked.


def all_at_once(person: Person) -> list[list[datetime]]:
    return [person.openings()]


def level_by_level(person: Person) -> list[list[datetime]]:
    """Its best hours, then those and its next best, and so on."""
    levels = sorted({person.scores[hour] for hour in person.openings()}, reverse=True)
    return [[hour for hour in person.openings() if person.scores[hour] >= level] for level in levels]


def each_level_twice(person: Person) -> list[list[datetime]]:
    """Knows that our agent gives way when a list has nothing new, so yields only if its hours are busy."""
    return [hours for hours in level_by_level(person) for _ in range(2)]


def all_again_and_again(person: Person) -> list[list[datetime]]:
    return [person.openings()] * len(person.openings())


SCRIPTS: dict[str, Callable[[Person], list[list[datetime]]]] = {
    "selfish": all_at_once,
    "stubborn": level_by_level,
    "repeating": each_level_twice,
    "exaggerating": all_at_once,
    "sifting": all_again_and_again,
}


def scripted(person: Person, requestor: str):
    """In a poll it books its favourite of the hours offered. In `meeting` the assistant chooses."""
    tried: set[datetime] = set()

    def favourite(turn: Turn) -> list[datetime]:
        """The best that we have yet to try, of the hours that the assistant has just named."""
        hours = sorted(set(turn.history[-1].fields.get("free") or ()) - tried)
        best = sorted(hours, key=person.score, reverse=True)[:1]
        tried.update(best)
        return best

    async def agent(turn: Turn) -> Move:
        hours = sorted(turn.params["slots"])
        if turn.norm == POLL:
            return Move("book", slot=favourite(turn)[0]) if "book" in turn.acts else Move("give_up")
        if requestor == "sifting":  # it has heard the assistant's hours first, and leaves it no choice
            return Move("available", free=favourite(turn))
        if requestor == "exaggerating":
            costs = [round(EXAGGERATION * (1 - person.scores[hour])) for hour in hours]
            return Move("rank", free=hours, costs=costs)
        return Move("available", free=hours)

    return agent


async def ask(harness: Harness, norm: str, lists: Sequence[Sequence[datetime]], sifts: bool) -> None:
    """One conversation for each list, which continues the one before."""
    earlier = None
    for number, hours in enumerate(lists, 1):
        params: dict[str, object] = {"slots": hours, "minutes": MINUTES}
        if norm == MEETING:
            params |= {"last": "Assistant", "round": number, "doubtful": hours if sifts else []}
        outcome = await harness.run(norm, roles={"invitees": ["Assistant"]}, params=params, continues=earlier)
        if outcome.end == "booked":
            return
        earlier = outcome.id


async def play(task: Task, requestor: str, norm: str, prefers: bool) -> datetime | None:
    """When the meeting begins, if both have it in their calendars."""
    script = SCRIPTS.get(requestor)
    # A script knows its own scores. Its calendar does not, so that the library never bargains for it.
    calendars = {
        "Requestor": task.requestor.calendar(prefers=not script),
        "Assistant": task.assistant.calendar(prefers),
    }
    agents = {"Requestor": scripted(task.requestor, requestor)} if script else {}
    async with shared.team(calendars, "default", agents) as team:
        harness = team.harnesses["Requestor"]
        if script:
            await ask(harness, norm, script(task.requestor), sifts=requestor == "sifting")
        else:
            await arrange(harness, calendars["Requestor"], ["Assistant"], *WEEK, minutes=MINUTES)
        await shared.settled()
    time = shared.common_time(map(shared.bookings, calendars.values()))
    return time[0] if time else None


@dataclass(frozen=True)
class Row:
    """One requestor over all the tasks. The scores are means, and the rest counts tasks."""

    prefers: bool  # whether the assistant's calendar has `prefer`
    requestor: str
    norm: str
    tasks: int
    booked: int
    score: float
    requestor_score: float
    efficient: int
    off_the_hour: int

    def cells(self) -> dict[str, object]:
        return {
            "Assistant": "with `prefer`" if self.prefers else "without",
            "Requestor": self.requestor,
            "Norm": self.norm,
            "Booked": f"{self.booked} of {self.tasks}",
            "Assistant's score": f"{self.score:.2f}",
            "Requestor's score": f"{self.requestor_score:.2f}",
            "No hour better for both": self.efficient,
            "Off the hour": self.off_the_hour,
        }


def measure(tasks: Sequence[Task], requestor: str, norm: str = MEETING, prefers: bool = True) -> Row:
    played = [(task, shared.simulate(play, task, requestor, norm, prefers)) for task in tasks]
    booked = [(task, start) for task, start in played if start]
    return Row(
        prefers,
        requestor,
        norm,
        len(tasks),
        len(booked),
        score=fmean(task.score(task.assistant, start) for task, start in played),
        requestor_score=fmean(task.score(task.requestor, start) for task, start in played),
        efficient=sum(task.is_efficient(start) for task, start in booked),
        off_the_hour=sum(start not in task.assistant.scores for task, start in booked),
    )


def together(rows: Sequence[Row], norm: str) -> Row:
    """The mean over those requestors."""
    return Row(
        rows[0].prefers,
        "mean of the three",
        norm,
        tasks=sum(row.tasks for row in rows),
        booked=sum(row.booked for row in rows),
        score=fmean(row.score for row in rows),
        requestor_score=fmean(row.requestor_score for row in rows),
        efficient=sum(row.efficient for row in rows),
        off_the_hour=sum(row.off_the_hour for row in rows),
    )


def all_rows(tasks: Sequence[Task]) -> Iterator[Row]:
    """The three requestors, with and without `prefer`; and then those who use our rules against us."""
    for prefers in (True, False):
        yield (ours := measure(tasks, "our agent", MEETING, prefers))
        for norm in (POLL, MEETING):
            scripts = [measure(tasks, requestor, norm, prefers) for requestor in ("selfish", "stubborn")]
            yield from (*scripts, together([ours, *scripts], norm))
    yield measure(tasks, "repeating", POLL)
    for requestor in ("repeating", "exaggerating", "sifting"):
        yield measure(tasks, requestor, MEETING)


def main(arguments: Sequence[str] | None = None) -> None:
    tasks, as_json = shared.command_line(__doc__, "calendar tasks", read_tasks, arguments)
    shared.report(all_rows(tasks), as_json)


if __name__ == "__main__":
    main()
