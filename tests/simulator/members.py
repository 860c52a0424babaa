"""The members of a simulation: real harnesses with scripted agents that crash, and a hostile one."""

import errno
import os
import sqlite3
import traceback
from contextlib import asynccontextmanager, suppress

import anyio

from social_harness import Error, Harness, Policy, Refused
from social_harness._async import Signal
from social_harness._clock import now
from social_harness._conversation import Act, Commit, Endorse, Replica, Writer
from social_harness.messaging import Disconnected
from social_harness.messaging._internal import Log
from social_harness.scheduling import Calendar
from tests.recorded.record import any_move
from tests.runtime.society import willing
from tests.simulator.machines import MACHINE, Machine

POLICY = Policy.of(disclosure={"share": 1}, trust={"floor": 0})
WANTED = "Wanted"  # the title of a meeting that agents try to book, where otherwise they move at random


class Crash(BaseException):
    pass


class Wallet:
    handles, reversible = ("pay", "deliver"), False

    async def apply(self, effect):
        pass


class Node:
    """A process that is restarted on its journal after every crash. Its calendar and wallet outlive it."""

    def __init__(self, identity, team, network, journal, rng):
        self.identity = identity
        self.name = identity.card.name
        self.team = team
        self.network = network
        self.journal = journal
        self.rng = rng
        self.machine = Machine()
        self.calendar = Calendar()
        self.handlers = [self.calendar, Wallet()]
        for handler in self.handlers:
            handler.apply = self.watched(handler, handler.apply)

        # Its faults.
        self.faulty = True
        self.skew = rng.choice([0, 0, rng.uniform(-50, 50)])
        self.frailty = rng.choice([0, 0.01, 0.04])
        self.thinking_s = rng.choice([0.1, 3])
        self.effect_s = rng.choice([0.5, 5, 20])
        self.behind_s = 0
        """How far its time of day lags, just after it wakes."""
        self.full = set()
        """Which of "journal" and "calendar" cannot be written."""
        self.powered = True
        self.short_lived = identity.card.expires < now() + 86_400
        """Whether its card will expire during the run."""
        self.may_break_promises = False
        """Whether it has been unable to write for more than a day."""
        self.restored = False
        """Whether its journal has been put back from a backup."""

        # The process that is running, if any.
        self.harness = None
        self.errands = None
        self.scope = anyio.CancelScope()
        self.running = False
        self.dead = False
        self.changed = Signal()

        # What it has done.
        self.outcomes = []
        self.moves = []
        self.asked = Signal()
        self.answered = Signal()
        """Its agent has begun, or finished, a turn in a meeting that is wanted."""
        self.applied = {}
        self.sent_before = {}
        """For each effect, the signatures of all that anybody had sent when it was first tried."""
        self.crashes = []
        self.failures = []

    @property
    def expired(self):
        return now() >= self.identity.card.expires

    def clock(self):
        return now() + self.skew - self.behind_s

    def watched(self, handler, apply):
        async def watched(effect):
            self.sent_before.setdefault(effect.key, set().union(*self.network.sent.values()))
            self.step("before an effect")
            await anyio.sleep(self.rng.uniform(0, self.effect_s))
            if handler is self.calendar and "calendar" in self.full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            await apply(effect)
            self.applied[effect.key] = effect
            self.step("after an effect")

        return watched

    def step(self, where):
        """A place at which the process may die. Nothing that it does while unwinding takes effect."""
        if not self.dead and self.faulty and self.rng.random() < self.frailty:
            self.crashes.append(where)
            self.kill()
        if self.dead:
            raise Crash

    def kill(self):
        """End the process with no warning. It starts again by itself."""
        self.dead = True
        self.scope.cancel()

    @asynccontextmanager
    async def powered_off(self):
        """No process runs during the block, and the journal is closed."""
        self.powered = False
        self.kill()
        await self.changed.until(lambda: not self.running)
        yield
        self.powered = True
        self.changed.notify()

    def set_full(self, *files):
        self.full = set(files)
        self.changed.notify()

    def open(self, norm, roles, params):
        """Have the process open a conversation, if it is running. It may well fail to."""

        async def errand(harness):
            MACHINE.set(self.machine)
            with suppress(Error, sqlite3.Error), anyio.move_on_after(200):
                await harness.start(norm, roles=roles, params=params)

        if self.harness and not self.dead and not self.machine.asleep:
            self.errands.start_soon(errand, self.harness)

    async def agent(self, turn):
        rng = self.rng
        wanted = turn.params.get("title") == WANTED
        if wanted:
            self.asked.notify()
        await anyio.sleep(rng.expovariate(1 / self.thinking_s))
        self.step("in a turn")
        if self.faulty and rng.random() < 0.1:
            await anyio.sleep(rng.choice([0, 50, 500]))
            return rng.choice([None, {"act": "nonsense"}])
        move = any_move(turn.schema, rng)
        if wanted:
            self.answered.notify()
            move = await willing(turn)
            move = {"act": move.act, **move.fields}
        self.moves.append((turn.conversation, move))
        return move

    async def live(self):
        """Keep a process running, as a service manager would."""
        MACHINE.set(self.machine)
        while True:
            await self.changed.until(lambda: self.powered)
            error = await self.run_process()
            if isinstance(error, Refused) and self.expired:
                return
            if error:
                # Stopping with a clear message is a fair answer to a full disk.
                if not (isinstance(error, Error) and self.full):
                    self.failures.append("".join(traceback.format_exception(error)))
                await self.changed.until(lambda: not self.full)
            await anyio.sleep(self.rng.choice([0.1, 5, 100]))

    async def run_process(self):
        """Run one harness until it dies. Returns the error, if it stopped by itself."""
        harness = Harness(
            self.identity,
            self.agent,
            relay=self.network,
            contacts=self.team,
            policy=POLICY,
            effects=self.handlers,
            journal=self.journal,
            on_outcome=lambda outcome: self.dead or self.outcomes.append(outcome),
            clock=self.clock,
            random=self.rng.randbytes,
        )
        error = None
        self.dead = False
        self.running = True
        try:
            with anyio.CancelScope() as self.scope:
                async with harness, anyio.create_task_group() as self.errands:
                    self.harness = harness
                    self.changed.notify()
                    try:
                        await anyio.sleep_forever()
                    finally:
                        self.harness = None
        except* Crash:
            pass
        except* Exception as errors:
            error = errors.exceptions[0]
        self.running = False
        self.changed.notify()
        return error


async def hostile(identity, network, rng):
    """Has a real seat and key, and no harness: it equivocates, speaks out of turn, rushes and sends noise."""
    with suppress(Disconnected):  # it does not come back after trouble at the relay
        await misbehave(identity, network, rng)


async def misbehave(identity, network, rng):
    replicas = {}
    async with network.relay.connect(identity, 0, {}) as connection:
        for _ in range(40):
            batch = await connection.receive()
            records = list(batch.records)
            if batch.seq == 0:
                replicas[batch.conversation] = Replica(Log(records.pop(0)), identity)
            replica = replicas[batch.conversation]
            for record in records:
                replica.apply(record)
            if replica.fold.end is None or rng.random() < 0.3:
                writer = Writer(replica, identity, rng.randbytes)
                for entry in [
                    mischief(replica, writer, identity, rng) for _ in range(rng.choice([0, 1, 1, 2]))
                ]:
                    await anyio.sleep(rng.expovariate(1 / 3))
                    with suppress(Error):
                        await connection.append(entry)


def mischief(replica, writer, identity, rng):
    roll, fold = rng.random(), replica.fold
    if roll < 0.6 and fold.step and (schema := fold.menu(identity.card.principal).to_json_schema())["anyOf"]:
        move = any_move(schema, rng)
        return writer.say(writer.draft(move.pop("act"), move))
    if roll > 0.8:
        return writer.sign("timeout" if roll < 0.98 else "decline")
    return writer.say(rng.choice([rng.randbytes(20), Act("book", {"slot": 3}), Commit("0" * 64), Endorse()]))
