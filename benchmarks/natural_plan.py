"""Natural Plan: whether people who keep their calendars to themselves find a time that suits them all.

    python -m benchmarks.natural_plan PATH/parsed.jsonl

Everybody has a real harness and the rule-based `CalendarAgent`, and the first person calls `arrange`. The
published tasks are prose, so this reads an extract of them. docs/scheduling-benchmarks.md gives its format,
has the figures and credits the data.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean

from benchmarks import _scheduling as shared
from benchmarks._scheduling import POLICIES, WEEK, Disclosure, at
from social_harness.scheduling import Calendar, Event, arrange

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
OPENS, CLOSES = "09:00", "17:00"
HALF_HOUR = timedelta(minutes=30)

Interval = tuple[datetime, datetime]


@dataclass(frozen=True)
class Task:
    busy: Mapping[str, Sequence[Interval]]
    """By person, with the organiser first."""
    days: Sequence[int]
    minutes: int

    def is_free(self, person: str, start: datetime, end: datetime) -> bool:
        """The grader's own answer, which asks nothing of the library."""
        in_hours = any(at(OPENS, day) <= start and end <= at(CLOSES, day) for day in self.days)
        return in_hours and not any(start < until and since < end for since, until in self.busy[person])

    def share_named(self, person: str, starts: Iterable[datetime]) -> float:
        """How many of a person's free half-hours are touched by the times that it named, as a share."""
        halves = (half for day in self.days for half in half_hours(at(OPENS, day), at(CLOSES, day)))
        free = {half for half in halves if self.is_free(person, half, half + HALF_HOUR)}
        length = timedelta(minutes=self.minutes)
        told = {half for start in starts for half in half_hours(start, start + length)}
        return len(told & free) / len(free) if free else 0


def half_hours(start: datetime, end: datetime) -> list[datetime]:
    return [start + HALF_HOUR * index for index in range(-((start - end) // HALF_HOUR))]


def read_tasks(path: Path) -> list[Task]:
    return [
        Task(
            busy={
                person: [(at(start, day), at(end, day)) for day, start, end in task["busy"][person]]
                for person in task["people"]
            },
            days=task["days"],
            minutes=task["minutes"],
        )
        for task in shared.json_lines(path)
    ]


@dataclass(frozen=True)
class Result:
    """What came of one task. It is wrong if any calendar has a booking and the booking is not right."""

    right: bool
    wrong: bool
    rounds: int
    shares: dict[tuple[str, str], float]


async def play(task: Task, policy: str) -> Result:
    # Only the task's days are working time, so the ledger allows a share of their free time and no more.
    hours = ", ".join(f"{DAYS[day]} {OPENS}-{CLOSES}" for day in task.days)
    calendars = {
        person: Calendar([Event(start, end) for start, end in busy], hours=hours)
        for person, busy in task.busy.items()
    }
    organiser, *invitees = calendars
    async with shared.team(calendars, policy) as team:
        await arrange(team.harnesses[organiser], calendars[organiser], invitees, *WEEK, minutes=task.minutes)
        await shared.settled()
    copies = [shared.bookings(calendar) for calendar in calendars.values()]
    right = is_right(task, copies)
    shares = {who: task.share_named(who[0], times) for who, times in shared.named(team.logs).items()}
    return Result(right, any(copies) and not right, len(team.logs), shares)


def is_right(task: Task, copies: Sequence[Sequence[Event]]) -> bool:
    """Whether everybody has the one meeting, at its full length and at a time that suits them all."""
    if not (time := shared.common_time(copies)):
        return False
    start, end = time
    return end - start == timedelta(minutes=task.minutes) and all(
        task.is_free(person, start, end) for person in task.busy
    )


@dataclass(frozen=True)
class Row:
    """One policy over all the tasks."""

    policy: str
    tasks: int
    booked: int
    wrongly_booked: int
    rounds: float
    rounds_most: int
    organisers: Disclosure
    invitees: Disclosure

    def cells(self) -> dict[str, object]:
        return {
            "Policy": self.policy,
            "Booked": f"{self.booked} of {self.tasks}",
            "Wrongly booked": self.wrongly_booked,
            "Rounds: mean, most": f"{self.rounds:.2f}, {self.rounds_most}",
            "Organisers named: mean, most": self.organisers,
            "Invitees named: mean, most": self.invitees,
        }


def measure(tasks: Sequence[Task], policy: str) -> Row:
    results = [shared.simulate(play, task, policy) for task in tasks]
    shares = [(role, share) for result in results for (_, role), share in result.shares.items()]
    return Row(
        policy,
        len(tasks),
        booked=sum(result.right for result in results),
        wrongly_booked=sum(result.wrong for result in results),
        rounds=fmean(result.rounds for result in results),
        rounds_most=max(result.rounds for result in results),
        organisers=Disclosure.of([share for role, share in shares if role == "organiser"]),
        invitees=Disclosure.of([share for role, share in shares if role == "invitees"]),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    tasks, as_json = shared.command_line(__doc__, "parsed Natural Plan tasks", read_tasks, arguments)
    shared.report((measure(tasks, policy) for policy in POLICIES), as_json)


if __name__ == "__main__":
    main()
