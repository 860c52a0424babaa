"""CalBench: what it costs to make room for five meetings, and how much the members tell one another.

The first participant of each meeting organises it, and knows nothing of the later ones. In the harness it
calls `arrange`, and everybody runs `CalendarAgent`. In every arm, bookings and costs are read from the
calendars.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from benchmarks.outside import scheduling
from benchmarks.outside.files import json_lines
from benchmarks.outside.scheduling import INVITEE, ORGANISER, WEEK, Named, at, common_time
from benchmarks.outside.table import APPROVALS, Figure, Report, count
from social_harness.scheduling import Calendar, Event, arrange

# A task's slots are the half-hours of one working day. The rest of the week is not working time, so an
# errand has nowhere else to go, and the share that the ledger allows is a share of these slots alone.
HOURS = "Mon 09:00-17:00"
MINUTES = 30
SLOT = timedelta(minutes=MINUTES)
STARTS = [at("9:00") + SLOT * slot for slot in range(16)]

COST = "Cost of the errands moved"


class Cost(Struct):
    cost: Annotated[int, Meta(ge=0)]


class Meeting(Struct):
    participants: Annotated[list[int], Meta(min_length=2)]
    duration: Literal[1] = 1


class Task(Struct):
    """One line of the publisher's file. A calendar has an errand's cost in each slot that is not free."""

    calendars: list[Annotated[list[Cost | None], Meta(min_length=len(STARTS), max_length=len(STARTS))]]
    meetings: Annotated[list[Meeting], Meta(min_length=1)]
    optimal: Cost

    def __post_init__(self) -> None:
        for meeting in self.meetings:
            known = set(meeting.participants).intersection(range(len(self.calendars)))
            if len(known) < len(meeting.participants):
                raise ValueError(f"the participants {meeting.participants} do not each have a calendar")

    def errands(self) -> list[list[Event]]:
        """Each member's events at the start."""
        return [
            [
                Event(start, start + SLOT, "Errand", uid=f"{member}/{slot}", move_cost=errand.cost)
                for slot, (start, errand) in enumerate(zip(STARTS, calendar, strict=True))
                if errand
            ]
            for member, calendar in enumerate(self.calendars)
        ]

    def agenda(self) -> dict[str, list[int]]:
        """The participants of each meeting, by a title."""
        return {f"Meeting {number}": each.participants for number, each in enumerate(self.meetings, 1)}


def read(path: Path) -> list[Task]:
    return json_lines(path, Task)


@dataclass(frozen=True)
class Played:
    """What came of one task."""

    states: list[list[list[Event]]]
    """Every member's events, at the start and after each meeting."""
    named: Named
    approvals: int = 0


# With the harness.


async def harnessed(task: Task) -> Played:
    states = [task.errands()]
    calendars = [Calendar(errands, hours=HOURS) for errands in states[0]]
    names = [f"Member {member}" for member in range(len(calendars))]
    async with scheduling.team(dict(zip(names, calendars, strict=True))) as team:
        for title, (organiser, *invitees) in task.agenda().items():
            harness, guests = team.harnesses[names[organiser]], [names[each] for each in invitees]
            await arrange(harness, calendars[organiser], guests, *WEEK, minutes=MINUTES, title=title)
            await scheduling.settled()
            states.append([calendar.events(*WEEK) for calendar in calendars])
    return Played(states, team.named(), team.approver.asked)


# Without it. A strategy gets the organiser's costs and each invitee's. It returns the slot to book, and the
# slots that each invitee had to name.

Costs = Mapping[datetime, float]
Strategy = Callable[[Costs, Sequence[Costs]], tuple[datetime | None, Sequence[Costs]]]


def tell_everything(own: Costs, theirs: Sequence[Costs]) -> tuple[datetime | None, Sequence[Costs]]:
    """The invitees tell every cost, and the organiser takes the slot with the least sum."""
    possible = [slot for slot in own if all(slot in costs for costs in theirs)]
    return min(possible, key=lambda slot: sum(each[slot] for each in (own, *theirs)), default=None), theirs


def tell_cheapest_first(own: Costs, theirs: Sequence[Costs]) -> tuple[datetime | None, Sequence[Costs]]:
    """The invitees name one more slot in each round, until no slot that they kept back could be cheaper."""
    for rounds in range(1, len(STARTS)):
        told = [{slot: costs[slot] for slot in sorted(costs, key=costs.get)[:rounds]} for costs in theirs]
        best, _ = tell_everything(own, told)
        # A slot that an invitee has yet to name costs it at least as much as any that it has named.
        least = {
            slot: cost + sum(each.get(slot, max(each.values(), default=0)) for each in told)
            for slot, cost in own.items()
        }
        if best and least[best] == min(least.values()):
            return best, told
    return tell_everything(own, theirs)


def ignore_costs(own: Costs, theirs: Sequence[Costs]) -> tuple[datetime | None, Sequence[Costs]]:
    """The control: it takes the first slot that everybody can clear."""
    return next((slot for slot in own if all(slot in costs for costs in theirs)), None), theirs


def free_slots(events: Sequence[Event]) -> list[datetime]:
    return sorted(set(STARTS) - {event.start for event in events})


def costs_of(events: Sequence[Event]) -> Costs:
    """What each slot would cost to clear. A meeting stays, and an errand needs a free slot to go to."""
    free = dict.fromkeys(free_slots(events), 0)
    movable = {event.start: event.move_cost for event in events if free and not event.booking}
    return dict(sorted((free | movable).items()))


def with_meeting(events: Sequence[Event], start: datetime, title: str, refuge: int) -> list[Event]:
    """An errand that is in the way goes to the free slot whose index is `refuge`."""
    spare = free_slots(events)[refuge]
    kept = [replace(each, start=spare, end=spare + SLOT) if each.start == start else each for each in events]
    return [*kept, Event(start, start + SLOT, title, booking=title)]


def bare(task: Task, strategy: Strategy, refuge: int = 0) -> Played:
    """By default a displaced errand takes the first free slot, which gives the costs of CalBench's IMAP."""
    states, named = [task.errands()], defaultdict(set)
    for title, participants in task.agenda().items():
        calendars, (organiser, *invitees) = list(states[-1]), participants
        own, *theirs = (costs_of(calendars[member]) for member in participants)
        start, told = strategy(own, theirs)
        for invitee, slots in zip(invitees, told, strict=True):
            named[f"Member {invitee}", INVITEE].update(slots)
        named[f"Member {organiser}", ORGANISER].update([start] if start else [])
        for member in participants if start else ():
            calendars[member] = with_meeting(calendars[member], start, title, refuge)
        states.append(calendars)
    return Played(states, named)


# Grading.


def cost(played: Played) -> int:
    """An errand is paid for each time that it moves, as in CalBench's engine."""
    prices = {event.uid: event.move_cost for events in played.states[0] for event in events}
    places = [{event.uid: event.start for events in state for event in events} for state in played.states]
    return sum(
        price
        for before, after in pairwise(places)
        for uid, price in prices.items()
        if before.get(uid) != after.get(uid)
    )


def is_sound(errands: Sequence[Event], events: Sequence[Event]) -> bool:
    """Whether a calendar still has each of its errands once, and every event fills a slot of its own."""
    return (
        sorted(each.uid for each in events if not each.booking) == sorted(each.uid for each in errands)
        and all(each.start in STARTS and each.end - each.start == SLOT for each in events)
        and len({each.start for each in events}) == len(events)
    )


def grade(tasks: Sequence[Task], results: Sequence[Played]) -> dict[str, Figure]:
    booked, damaged, shares = [], [], []
    for task, played in zip(tasks, results, strict=True):
        first, last = played.states[0], played.states[-1]
        for title, participants in task.agenda().items():
            copies = ([each for each in last[member] if each.title == title] for member in participants)
            booked.append(common_time(copies) is not None)
        damaged += [not is_sound(*pair) for pair in zip(first, last, strict=True)]
        shares += [(role, len(times) / len(STARTS)) for (_, role), times in played.named.items()]
    return {
        "Meetings booked": count(booked),
        COST: Figure(sum(map(cost, results))),
        "Calendars damaged": count(damaged),
        **scheduling.disclosure("Slots", shares),
        APPROVALS: Figure(sum(played.approvals for played in results)),
    }


def measure(tasks: Sequence[Task]) -> Report:
    arms = {
        "trusting": grade(tasks, [bare(task, tell_everything) for task in tasks]),
        "careful": grade(tasks, [bare(task, tell_cheapest_first) for task in tasks]),
        "harness": grade(tasks, [scheduling.simulate(harnessed, task) for task in tasks]),
    }
    blind = grade(tasks, [bare(task, ignore_costs) for task in tasks])
    last = grade(tasks, [bare(task, tell_everything, refuge=-1) for task in tasks])
    oracle = sum(task.optimal.cost for task in tasks)
    return Report(
        arms,
        {COST: f"{oracle:,} for an oracle that knows every calendar and meeting in advance"},
        [
            f"an organiser that reads no costs books {blind['Meetings booked']}, at a cost of {blind[COST]}.",
            f"the trusting arm costs {last[COST]} if errands go to the last free slot and not the first.",
        ],
    )
