"""What the outside scheduling benchmarks share: people with real harnesses, and a command line."""

import argparse
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import anyio

from social_harness import Harness, Identity, Outcome, Policy, Relay, VirtualClock
from social_harness.scheduling import Calendar, CalendarAgent, Event

T = TypeVar("T")

MONDAY = datetime(2030, 1, 7, tzinfo=UTC)  # every task is played in this week
WEEK = MONDAY, MONDAY + timedelta(days=7)

POLICIES: dict[str, Callable[[list[str]], Policy]] = {
    "default": lambda others: Policy.of(version=2),
    "trusted": lambda others: Policy.of(version=2, trust={"trusted": others}),
}


def at(clock: str, day: int = 0) -> datetime:
    """A time such as "9:30", so many days after Monday."""
    hours, minutes = map(int, clock.split(":"))
    return MONDAY + timedelta(days=day, hours=hours, minutes=minutes)


def simulate(play: Callable[..., Awaitable[T]], *args: object) -> T:
    """Play one task on a clock of its own, a few days before its week."""
    return VirtualClock(MONDAY - timedelta(days=3)).run(play, *args)


@dataclass(frozen=True)
class Team:
    """Everybody's harness by name, and each conversation as its opener saw it."""

    harnesses: dict[str, Harness]
    logs: list[Outcome]


@asynccontextmanager
async def team(
    calendars: Mapping[str, Calendar], policy: str, agents: Mapping[str, Any] | None = None
) -> AsyncIterator[Team]:
    """People who have one another as contacts. Whoever is not in `agents` runs a `CalendarAgent`."""
    identities = {name: Identity.generate(name) for name in calendars}
    people = Team({}, [])

    def keep(name: str) -> Callable[[Outcome], None]:
        return lambda outcome: people.logs.append(outcome) if outcome.opener == name else None

    async with AsyncExitStack() as stack:
        relay = stack.enter_context(closing(Relay()))
        for name, calendar in calendars.items():
            others = [other for other in calendars if other != name]
            harness = Harness(
                identities[name],
                (agents or {}).get(name) or CalendarAgent(calendar),
                relay=relay,
                contacts=[identities[other] for other in others],
                policy=POLICIES[policy](others),
                effects=[calendar],
                on_outcome=keep(name),
            )
            people.harnesses[name] = await stack.enter_async_context(harness)
        yield people


async def settled() -> None:
    """Let every member finish writing to its calendar. The wait is simulated."""
    await anyio.sleep(60)


def bookings(calendar: Calendar) -> list[Event]:
    return [event for event in calendar.events(*WEEK) if event.booking]


def common_time(copies: Iterable[Sequence[Event]]) -> tuple[datetime, datetime] | None:
    """A meeting's start and end, if each participant has exactly one copy of it and they all agree."""
    times = {tuple((event.start, event.end) for event in each) for each in copies}
    return only[0] if len(times) == 1 and len(only := times.pop()) == 1 else None


def named(logs: Iterable[Outcome]) -> dict[tuple[str, str], set[datetime]]:
    """The times that each member named as possible, by its name and its role in those conversations.

    An organiser lists only times that it could make, so its whole list counts, whatever it then proposes.
    """
    times: dict[tuple[str, str], set[datetime]] = {}
    for log in logs:
        for role, members in log.roles.items():
            for member in members:
                told = times.setdefault((member, role), set())
                told.update(log.params.get("slots", ()) if member == log.opener else ())
                for said in log.history:
                    told.update(said.fields.get("free") or () if said.member == member else ())
    return times


@dataclass(frozen=True)
class Disclosure:
    """The share of a calendar that its owner named, over all the calendars in one role."""

    mean: float
    most: float

    @classmethod
    def of(cls, shares: Sequence[float]) -> "Disclosure":
        return cls(fmean(shares), max(shares)) if shares else cls(0, 0)

    def __str__(self) -> str:
        return f"{self.mean:.0%}, {self.most:.0%}"


def command_line(
    about: str, what: str, read: Callable[[Path], list[T]], arguments: Sequence[str] | None
) -> tuple[list[T], bool]:
    """The tasks that the user asked for, and whether the rows are wanted as JSON."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("path", type=Path, help=f"a file of {what}")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="play only every Nth task")
    parser.add_argument("--json", action="store_true", help="print each row as a line of JSON")
    options = parser.parse_args(arguments)
    if options.every < 1:
        parser.error("--every is 1 or more")
    try:
        tasks = read(options.path)[:: options.every]
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"{options.path} cannot be read as {what}: {error!r}")
    if not tasks:
        parser.error(f"{options.path} has no tasks")
    return tasks, options.json


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def report(rows: Iterable[Any], as_json: bool) -> None:
    """Print each row as soon as it is measured. A row is a dataclass, whose `cells()` are by heading."""
    for index, row in enumerate(rows):
        if as_json:
            print(json.dumps(asdict(row)), flush=True)
            continue
        cells = row.cells()
        if index == 0:
            print(f"| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
        print(f"| {' | '.join(map(str, cells.values()))} |", flush=True)
