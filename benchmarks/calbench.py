"""CalBench: what it costs to make room for five meetings, and how much the members tell one another.

    python -m benchmarks.calbench PATH/TASKS.jsonl

Everybody has a real harness and the rule-based `CalendarAgent`. The first participant of each meeting calls
`arrange`. Bookings and costs are read from the calendars, and disclosure from the logs.
docs/scheduling-benchmarks.md has the figures and credits the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from benchmarks import _scheduling as shared
from benchmarks._scheduling import WEEK, Disclosure
from social_harness.scheduling import Calendar, Event, arrange

# A task's slots are the half-hours of one working day. The rest of the week is not working time, so an
# errand has nowhere else to go, and the share that the ledger allows is a share of these slots alone.
HOURS = "Mon 09:00-17:00"
MINUTES = 30
STARTS = [shared.at("9:00") + timedelta(minutes=MINUTES * slot) for slot in range(16)]


@dataclass(frozen=True)
class Task:
    calendars: Sequence[Sequence[int | None]]
    """For each member and slot, what it costs to move the errand there. None is a free slot."""
    meetings: Sequence[Sequence[int]]
    """The participants of each."""
    oracle: int = 0
    """The least cost for somebody who knows every calendar and all the meetings in advance."""


def read_tasks(path: Path) -> list[Task]:
    """Read one of the publisher's files, as it is."""
    tasks = []
    for task in shared.json_lines(path):
        calendars = [[slot and slot["cost"] for slot in calendar] for calendar in task["calendars"]]
        if any(len(calendar) != len(STARTS) for calendar in calendars):
            raise ValueError(f"a calendar does not have {len(STARTS)} slots")
        if any(meeting["duration"] != 1 for meeting in task["meetings"]):
            raise ValueError("a meeting is longer than one slot")
        meetings = [meeting["participants"] for meeting in task["meetings"]]
        tasks.append(Task(calendars, meetings, task["optimal"]["cost"]))
    return tasks


@dataclass(frozen=True)
class Arm:
    policy: str
    blind: bool = False
    """Whether the calendars give every errand the same cost. The grading still uses the true ones."""


ARMS = {"default": Arm("default"), "trusted": Arm("trusted"), "blind to costs": Arm("default", blind=True)}


def calendar_of(member: int, costs: Sequence[int | None], blind: bool) -> Calendar:
    length = timedelta(minutes=MINUTES)
    errands = [
        Event(start, start + length, "Errand", uid=f"{member}/{slot}", move_cost=1 if blind else cost)
        for slot, (start, cost) in enumerate(zip(STARTS, costs, strict=True))
        if cost is not None
    ]
    return Calendar(errands, hours=HOURS)


Places = dict[str, datetime]
"""Where each errand is, by its UID."""


def places(calendars: Sequence[Calendar]) -> Places:
    return {event.uid: event.start for each in calendars for event in each.events(*WEEK) if not event.booking}


def cost_between(task: Task, before: Places, after: Places) -> int:
    """The true cost of the errands that are no longer where they were."""
    costs = {
        f"{member}/{slot}": cost
        for member, calendar in enumerate(task.calendars)
        for slot, cost in enumerate(calendar)
    }
    return sum(costs[uid] or 0 for uid, start in before.items() if after.get(uid) != start)


def is_sound(calendar: Calendar, errands: set[str]) -> bool:
    """Whether it has each of those errands once, and every event fills a slot of its own."""
    events = calendar.events(*WEEK)
    return (
        sorted(event.uid for event in events if not event.booking) == sorted(errands)
        and all(
            each.start in STARTS and each.end - each.start == timedelta(minutes=MINUTES) for each in events
        )
        and all(first.end <= second.start for first, second in pairwise(events))
    )


@dataclass(frozen=True)
class Result:
    """What came of one task."""

    booked: int
    cost: int
    displacement: int
    damaged: int
    rounds: int
    shares: dict[tuple[str, str], float]


async def play(task: Task, arm: Arm) -> Result:
    calendars = [calendar_of(member, costs, arm.blind) for member, costs in enumerate(task.calendars)]
    names = [f"Member {member}" for member in range(len(calendars))]
    errands = [set(places([calendar])) for calendar in calendars]
    titles = [f"Meeting {number + 1}" for number in range(len(task.meetings))]
    states = [places(calendars)]
    async with shared.team(dict(zip(names, calendars, strict=True)), arm.policy) as team:
        for title, (organiser, *invitees) in zip(titles, task.meetings, strict=True):
            harness, guests = team.harnesses[names[organiser]], [names[each] for each in invitees]
            await arrange(harness, calendars[organiser], guests, *WEEK, minutes=MINUTES, title=title)
            await shared.settled()
            states.append(places(calendars))

    def is_booked(title: str, participants: Sequence[int]) -> bool:
        copies = ([e for e in shared.bookings(calendars[each]) if e.title == title] for each in participants)
        return shared.common_time(copies) is not None

    return Result(
        booked=sum(map(is_booked, titles, task.meetings)),
        cost=sum(cost_between(task, before, after) for before, after in pairwise(states)),
        displacement=cost_between(task, states[0], states[-1]),
        damaged=len(calendars) - sum(map(is_sound, calendars, errands)),
        rounds=len(team.logs),
        shares={who: len(times) / len(STARTS) for who, times in shared.named(team.logs).items()},
    )


@dataclass(frozen=True)
class Row:
    """One arm over all the tasks."""

    arm: str
    meetings: int
    booked: int
    cost: int  # an errand is paid for each time that it moves, as in CalBench's engine
    displacement: int  # or only once, and only if it ends up away from where it began
    oracle: int
    damaged: int  # calendars with an errand lost, or an event that overlaps or is outside the slots
    rounds: float  # for each meeting
    organisers: Disclosure
    invitees: Disclosure

    def cells(self) -> dict[str, object]:
        return {
            "Arm": self.arm,
            "Booked": f"{self.booked} of {self.meetings}",
            "Cost": f"{self.cost:,}",
            "By displacement": f"{self.displacement:,}",
            "Oracle": f"{self.oracle:,}",
            "Damaged": self.damaged,
            "Rounds": f"{self.rounds:.2f}",
            "Organisers named: mean, most": self.organisers,
            "Invitees named: mean, most": self.invitees,
        }


def measure(tasks: Sequence[Task], arm: str) -> Row:
    results = [shared.simulate(play, task, ARMS[arm]) for task in tasks]
    meetings = sum(len(task.meetings) for task in tasks)
    shares = [(role, share) for result in results for (_, role), share in result.shares.items()]
    return Row(
        arm,
        meetings,
        booked=sum(result.booked for result in results),
        cost=sum(result.cost for result in results),
        displacement=sum(result.displacement for result in results),
        oracle=sum(task.oracle for task in tasks),
        damaged=sum(result.damaged for result in results),
        rounds=sum(result.rounds for result in results) / meetings,
        organisers=Disclosure.of([share for role, share in shares if role == "organiser"]),
        invitees=Disclosure.of([share for role, share in shares if role == "invitees"]),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    tasks, as_json = shared.command_line(__doc__, "CalBench tasks", read_tasks, arguments)
    shared.report((measure(tasks, arm) for arm in ARMS), as_json)


if __name__ == "__main__":
    main()
