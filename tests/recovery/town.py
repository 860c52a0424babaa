"""A few people on one relay, and what can go wrong around them: networks, clocks, disks and backups."""

import asyncio
import json
import math
import os
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from typing import ClassVar

import anyio
import msgspec
import pytest

from social_harness import Harness, Identity, Relay
from social_harness._clock import now
from social_harness.messaging import Disconnected
from social_harness.scheduling import Calendar, CalendarAgent

MINUTE = 60
HOUR = 3600
DAY = 86_400
THREE = "2030-03-05 15:00"
FOUR = "2030-03-05 16:00"
BOUND = 4 * 10 * MINUTE  # of a group meeting: four steps at most, of ten minutes each
SEVERAL_PAGES = 600  # a relay sends at most 256 records at a time


class Town:
    def __init__(self, folder):
        self.folder = folder
        self.people = []
        self._skipped = 0
        self.relay = Relay(clock=self.clock)

    def clock(self):
        return now() + self._skipped

    def jump(self, seconds):
        """Move every clock on and no timer, as a laptop finds when it wakes."""
        self._skipped += seconds

    def freeze(self, seconds):
        """Move every clock and timer on with nothing running meanwhile, as a stopped process finds."""
        loop = asyncio.get_running_loop()
        before = loop.time
        loop.time = lambda: before() + seconds

    def person(self, name, *, identity=None, journal=False, stranger=False):
        person = Person(self, identity or Identity.generate(name), journal)
        if not stranger:
            self.people.append(person)
        return person


class Person:
    """Someone whose calendar, journal and list of outcomes outlast each harness that they start."""

    def __init__(self, town, identity, journal):
        self.town = town
        self.identity = identity
        self.calendar = Diary()
        self.network = Network(town.relay)
        self.journal = town.folder / identity.card.name / "journal.db" if journal else None
        self.outcomes = []
        self.behind = 0  # seconds by which this person's clock is wrong

    def harness(self, agent=None, **options):
        usual = {
            "relay": self.network,
            "contacts": [person.identity for person in self.town.people],
            "effects": [self.calendar],
            "journal": self.journal,
            "on_outcome": self.outcomes.append,
            "clock": lambda: self.town.clock() - self.behind,
        }
        return Harness(self.identity, agent or self.agent, **usual | options)

    async def agent(self, turn):
        return await CalendarAgent(self.calendar)(turn)

    def after(self, seconds):
        """An agent that thinks for so long before each move."""

        async def agent(turn):
            await anyio.sleep(seconds)
            return await self.agent(turn)

        return agent

    @property
    def booked(self):
        return [f"{event.start:%Y-%m-%d %H:%M}" for event in self.calendar.events("2030-03-05", "2030-03-06")]

    def told(self, conversation):
        """The status of each outcome of that conversation so far, with a provisional one marked as such."""
        return [
            f"provisionally {outcome.status}" if outcome.provisional else outcome.status
            for outcome in self.outcomes
            if outcome.id == conversation.id
        ]

    def back_up(self):
        shutil.copytree(self.journal.parent, self.journal.parent.with_suffix(".backup"))

    def restore(self):
        shutil.rmtree(self.journal.parent)
        shutil.copytree(self.journal.parent.with_suffix(".backup"), self.journal.parent)

    def journal_bytes(self):
        """What the journal keeps. Pages that it has freed for reuse do not count."""
        with closing(sqlite3.connect(self.journal)) as db:
            pages, free, size = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size

    async def in_log(self, conversation):
        """The kinds of this person's entries after the opening, as the relay has them."""
        records = []
        async with self.town.relay.connect(self.identity, 0, {}) as connection:
            with anyio.move_on_after(1):
                while True:
                    batch = await connection.receive()
                    if batch.conversation == conversation.id:
                        records += batch.records
        return [kind(each.entry) for each in records[1:] if each.entry.signer == self.identity.card.agent]

    async def make_noise(self, conversation, count, size=16):
        """Append well-signed entries that nobody can read, and that therefore count for nothing."""
        async with self.town.relay.connect(self.identity, 0, {}) as connection:
            for _ in range(count):
                entry = Entry(conversation.id, "say", 0, "0" * 64, os.urandom(size))
                await connection.append(self.identity.sign(entry))


class Entry(msgspec.Struct):
    """As docs/wire-format.md describes it."""

    purpose: ClassVar[str] = "entry"
    conversation: str
    kind: str
    turn: int
    seen: str
    body: bytes


def kind(entry):
    return json.loads(entry.body).get("kind", "opening")


def poll(harness, *invitees, slots=(THREE,), **params):
    roles = {"invitees": [person.identity for person in invitees]}
    return harness.start("group-meeting", roles=roles, params={"slots": list(slots), **params})


async def silent(turn):
    """An agent that is still thinking when its harness stops."""
    await anyio.sleep_forever()


class Diary(Calendar):
    """A calendar that counts its writes. Each takes half a second, as over a network."""

    writes = 0

    async def apply(self, effect):
        await anyio.sleep(0.5)
        await super().apply(effect)
        self.writes += 1


class Network:
    """One person's way to the relay. Each batch takes a moment, so a member could act too early."""

    pinned = True

    def __init__(self, relay):
        self._relay = relay
        self._up = True
        self._line = None
        self._sent = {}  # by signature, since sending the same bytes again signs nothing new
        self.following = set()  # the conversations that it asked for when it last connected

    @property
    def sent(self):
        """The kind of each entry that the member has signed and tried to append."""
        return list(self._sent.values())

    def cut(self):
        self._up = False
        if self._line:
            self._line.scope.cancel()

    def heal(self):
        self._up = True

    def move_to(self, relay):
        """From now on, this address leads to another relay."""
        self._relay = relay
        if self._line:
            self._line.scope.cancel()

    def stall(self):
        """The present connection goes dead, and neither end is told. A new one works."""
        self._line.stalled = True

    @asynccontextmanager
    async def connect(self, identity, since, following):
        if not self._up:
            raise Disconnected("no network")
        self.following = set(following)
        async with self._relay.connect(identity, since, following) as connection:
            self._line = _Line(connection, self._sent)
            with self._line.scope:
                yield self._line
        raise Disconnected("no network")


class _Line:
    def __init__(self, connection, sent):
        self._connection = connection
        self._sent = sent
        self.scope = anyio.CancelScope()
        self.stalled = False

    def __getattr__(self, name):
        return getattr(self._connection, name)

    async def append(self, entry):
        self._sent[entry.signature] = kind(entry)
        if self.scope.cancel_called:
            raise Disconnected("no network")
        if self.stalled:
            await anyio.sleep_forever()
        await self._connection.append(entry)

    async def receive(self):
        batch = await self._connection.receive()
        await anyio.sleep(math.inf if self.stalled else 0.01)
        return batch


async def tries_to_book(cy, bo):
    """How a short poll of Bo for the same slot ends."""
    async with cy.harness() as harness:
        return (await (await poll(harness, bo, within=60)).outcome()).end


@contextmanager
def disk():
    """Yields `fill(seconds)`, after which no file of this process can be written for that long.

    That includes the files in which pytest keeps its output, so there is room again when the block ends.
    """
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def make_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))

    def fill(seconds=None):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, hard))
        if seconds:
            asyncio.get_running_loop().call_later(seconds, make_room)

    try:
        yield fill
    finally:
        make_room()
