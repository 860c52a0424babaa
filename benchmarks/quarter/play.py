"""Acts out a plan. Everybody has an .ics file, a journal, and a harness while the laptop is open."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import anyio

from benchmarks.quarter.feasible import Chances, chances, monday_of
from benchmarks.quarter.plan import DAY, HOUR, MOVABLE, WEEK, Change, Entry, Person, Plan, Request
from social_harness import Error, Harness, InputError, Move, Outcome, Policy, Principal, Relay, Turn
from social_harness.firewall import Request as ApprovalRequest
from social_harness.identity import Signed
from social_harness.scheduling import (
    CalendarAgent,
    CalendarFile,
    Event,
    arrange,
    cancel,
    drop_out,
    move,
    propose,
)

Occurrence = tuple[str, datetime]
"""A meeting's title, and the Monday of its week. People move meetings only within a week."""


@dataclass
class Record:
    """What the people did and what was possible, and the calendars at the end. People go by their names."""

    written: dict[str, dict[str, Entry]] = field(default_factory=lambda: defaultdict(dict))
    """The events that each owner wrote, by UID."""
    chances: dict[str, Chances] = field(default_factory=dict)
    cancelled: set[Occurrence] = field(default_factory=set)
    left: dict[Occurrence, set[str]] = field(default_factory=lambda: defaultdict(set))
    answers: dict[str, str] = field(default_factory=dict)
    """How the organiser's last conversation about each title ended. It serves only to explain a miss."""
    counts: Counter[str] = field(default_factory=Counter)
    calendars: dict[str, list[Event]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """By principal id."""


class Laptop:
    """One person's files and harness."""

    def __init__(self, person: Person, folder: Path, world: "World") -> None:
        self.person, self._world = person, world
        self._folder = folder / person.name
        self._folder.mkdir()
        self._random = Random(f"{world.plan.seed} {person.name}")
        self.principal = Principal.generate(person.name)
        self.identity = self.principal.agent(lifetime="365d")
        self.calendar = self.read_calendar()
        self.harness: Harness | None = None

    def read_calendar(self) -> CalendarFile:
        person = self.person
        return CalendarFile(
            self._folder / "calendar.ics",
            create=True,
            zone=person.zone,
            hours="Mon-Fri {}-{}".format(*person.hours),
            prefer=person.prefer or None,
            buffer=person.buffer,
            movable=MOVABLE,
        )

    def write(self, entry: Entry) -> None:
        """Add an event to the file, as a calendar program would."""
        written, zone = self._world.record.written[self.person.name], self.person.zone
        written[uid := f"own-{len(written)}"] = entry
        start = entry.start.astimezone(zone)
        lines = ["BEGIN:VEVENT", f"UID:{uid}", f"SUMMARY:{entry.title}"]
        lines += [f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}"]
        lines += [f"DTEND;TZID={zone}:{start + entry.length:%Y%m%dT%H%M%S}"]
        lines += [f"RRULE:FREQ=WEEKLY;COUNT={entry.weeks}"] if entry.weeks > 1 else []
        ending = "\r\n".join([*lines, "END:VEVENT", "END:VCALENDAR"]).encode()
        draft = self._folder / "draft"
        draft.write_bytes(self.calendar.path.read_bytes().replace(b"END:VCALENDAR", ending))
        draft.replace(self.calendar.path)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """The calendar is read afresh too, so that nothing outlives a night but the files."""
        world = self._world
        others = [each for each in world.laptops.values() if each is not self]
        self.calendar = self.read_calendar()
        self.harness = await Harness(
            self.identity,
            self._agent,
            relay=world.relay,
            contacts=[each.identity.card for each in others],
            policy=Policy.of(version=2, trust={"trusted": [e.person.name for e in others if world.trusting]}),
            effects=[self.calendar],
            approver=self._approve,
            journal=self._folder / "journal.db",
            on_outcome=self._count,
        ).open()
        try:
            yield
        finally:
            harness, self.harness = self.harness, None
            await harness.aclose()

    async def _agent(self, turn: Turn) -> Move | None:
        await anyio.sleep(self._random.uniform(0.5, 5))  # so that negotiations overlap, and can be cut short
        return await CalendarAgent(self.calendar)(turn)

    async def _approve(self, request: ApprovalRequest) -> Signed:
        """People agree to a proposal, when they get round to it."""
        await anyio.sleep(self._random.uniform(60, 1800))
        return request.grant(self.principal)

    def _count(self, outcome: Outcome) -> None:
        record = self._world.record
        if outcome.opener == self.person.name:
            record.counts["conversations"] += 1
            if outcome.norm != "meeting-notice":
                silent = sorted({said.member for said in outcome.history if said.act == "silent"})
                why = f"no answer from {', '.join(silent)}" if silent else outcome.why
                record.answers[outcome.params.get("title", "")] = f"{outcome.norm}: {why}"


class World:
    """Runs a plan once. With `keep_trying`, a search goes on when a required member is back."""

    def __init__(self, plan: Plan, *, trusting: bool = False, keep_trying: bool = True) -> None:
        self.plan, self.trusting, self._keep_trying = plan, trusting, keep_trying
        self.record = Record()

    async def run(self, folder: Path) -> Record:
        """For a virtual clock that begins at the plan's start."""
        plan, record = self.plan, self.record
        self._zero = anyio.current_time()
        self.relay = Relay()
        self.laptops = {each.name: Laptop(each, folder, self) for each in plan.people}
        with closing(self.relay):
            async with anyio.create_task_group() as tasks:
                for laptop in self.laptops.values():
                    tasks.start_soon(self._keep_calendar, laptop)
                    tasks.start_soon(self._open_and_close, laptop)
                for request in plan.requests:
                    tasks.start_soon(self._command, request.when, request.organiser, self._ask, request)
                for change in plan.changes:
                    tasks.start_soon(self._command, change.when, change.person, self._change, change)
        for name, laptop in self.laptops.items():
            record.calendars[name] = laptop.read_calendar().events(plan.start - WEEK, plan.end + 4 * WEEK)
            record.names[laptop.principal.id] = name
        return record

    def _now(self) -> datetime:
        return self.plan.start + timedelta(seconds=anyio.current_time() - self._zero)

    async def _until(self, when: datetime) -> None:
        await anyio.sleep(max((when - self._now()).total_seconds(), 0))

    async def _open_and_close(self, laptop: Laptop) -> None:
        """At the end all are online for an hour, since nobody can know what it has yet to be told."""
        for start, end in [*laptop.person.online, (self.plan.end, self.plan.end + HOUR)]:
            await self._until(start)
            async with laptop.opened():
                await self._until(end)
            self.record.counts["laptops closed"] += 1

    async def _keep_calendar(self, laptop: Laptop) -> None:
        """People avoid what is in their calendars, but know nothing of what their agents have offered."""
        for when, entry in sorted(laptop.person.entries, key=lambda each: each[0]):
            await self._until(when)
            if entry.weeks > 1 or entry.title == "Holiday" or not laptop.calendar.events(*entry.spans()[0]):
                laptop.write(entry)

    async def _command(
        self, when: datetime, person: Person, act: Callable[..., Awaitable[None]], what
    ) -> None:
        await self._until(when)
        laptop = self.laptops[person.name]
        while not (harness := laptop.harness):
            await anyio.sleep(60)
        try:
            await act(laptop, harness, what)
        except Error as error:
            if laptop.harness is harness and not isinstance(error, InputError):
                raise
            self.record.counts["commands refused" if laptop.harness is harness else "commands cut off"] += 1

    async def _ask(self, laptop: Laptop, harness: Harness, request: Request) -> None:
        calendars = {name: each.calendar for name, each in self.laptops.items()}
        self.record.chances[request.title] = chances(request, self._now(), calendars)
        await arrange(
            harness,
            laptop.calendar,
            [each.name for each in request.required],
            *request.window,
            request.minutes,
            [each.name for each in request.optional],
            request.title,
            weeks=request.weeks,
            keep_trying=self._keep_trying,
        )

    async def _change(self, laptop: Laptop, harness: Harness, change: Change) -> None:
        calendar, record, now = laptop.calendar, self.record, self._now()
        if not (
            coming := [e for e in calendar.events(now, now + 10 * DAY) if e.booking and e.start > now + HOUR]
        ):
            return
        meeting = coming[int(change.pick * len(coming))]
        ours, monday = meeting.organiser == laptop.principal.id, monday_of(meeting.start)
        if change.conflict:
            laptop.write(Entry("Emergency", meeting.start.astimezone(UTC), meeting.end - meeting.start))
            record.counts["new conflicts"] += 1
        if change.gives_up and ours:
            record.counts["cancellations"] += 1
            record.cancelled.add((meeting.title, monday))
            await cancel(harness, calendar, meeting)
        elif change.gives_up:
            record.counts["drop-outs"] += 1
            record.left[meeting.title, monday].add(laptop.person.name)
            await drop_out(harness, calendar, meeting)
        else:
            record.counts["moves" if ours else "proposals"] += 1
            await (move if ours else propose)(harness, calendar, meeting, monday, monday + 5 * DAY)
