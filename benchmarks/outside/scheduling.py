"""What the three scheduling benchmarks share: one week, people with real harnesses, and what they named."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import TypeVar

import anyio

from benchmarks.outside.parties import Approver
from benchmarks.outside.table import Figure, share
from social_harness import Agent, Harness, Identity, Outcome, Policy, Relay, VirtualClock
from social_harness.scheduling import Calendar, CalendarAgent, Event

T = TypeVar("T")

MONDAY = datetime(2030, 1, 7, tzinfo=UTC)  # every task is played in this week
WEEK = MONDAY, MONDAY + timedelta(days=7)
POLICY = Policy.of(version=2)

ORGANISER, INVITEE = "organiser", "invitees"  # as the bundled norms name the roles
Named = dict[tuple[str, str], set[datetime]]
"""The starts that each member has given as possible, by its name and the role in which it did."""


def at(clock: str, day: int = 0) -> datetime:
    """A time such as "9:30", so many days after Monday."""
    hours, minutes = map(int, clock.split(":"))
    return MONDAY + timedelta(days=day, hours=hours, minutes=minutes)


def simulate(play: Callable[..., Awaitable[T]], *args: object) -> T:
    """Play one task on a clock of its own, a few days before its week."""
    return VirtualClock(MONDAY - timedelta(days=3)).run(play, *args)


@dataclass(frozen=True)
class Team:
    """Everybody's harness by name, each conversation as its opener saw it, and the principals' approver."""

    harnesses: dict[str, Harness] = field(default_factory=dict)
    logs: list[Outcome] = field(default_factory=list)
    approver: Approver = field(default_factory=Approver)

    def named(self) -> Named:
        """An organiser lists only times that it could make, so its whole list counts."""
        times: Named = {}
        for log in self.logs:
            for role, members in log.roles.items():
                for member in members:
                    told = times.setdefault((member, role), set())
                    told.update(log.params.get("slots", ()) if member == log.opener else ())
                    for said in log.history:
                        told.update(said.fields.get("free") or () if said.member == member else ())
        return times


@asynccontextmanager
async def team(
    calendars: Mapping[str, Calendar], agents: Mapping[str, Agent] | None = None
) -> AsyncIterator[Team]:
    """Contacts under the default policy. Whoever is not in `agents` runs a `CalendarAgent`."""
    identities = {name: Identity.generate(name) for name in calendars}
    people = Team()

    def keep(name: str) -> Callable[[Outcome], None]:
        return lambda outcome: people.logs.append(outcome) if outcome.opener == name else None

    async with AsyncExitStack() as stack:
        relay = stack.enter_context(closing(Relay()))
        for name, calendar in calendars.items():
            harness = Harness(
                identities[name],
                (agents or {}).get(name) or CalendarAgent(calendar),
                relay=relay,
                contacts=[identity for other, identity in identities.items() if other != name],
                policy=POLICY,
                effects=[calendar],
                approver=people.approver,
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


def disclosure(what: str, shares: Sequence[tuple[str, float]]) -> dict[str, Figure]:
    """The rows on how much was told. `shares` has a role and a share for each calendar."""
    organisers, invitees = (
        [value for role, value in shares if role == wanted] or [0] for wanted in (ORGANISER, INVITEE)
    )
    return {
        f"{what} that an invitee named, mean": share(fmean(invitees)),
        f"{what} that an invitee named, most": share(max(invitees)),
        f"{what} that an organiser named, mean": share(fmean(organisers)),
    }
