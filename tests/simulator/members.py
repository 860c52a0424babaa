"""The members of a simulation: real harnesses with scripted agents that crash, and a hostile one."""

import sqlite3
from contextlib import suppress

import anyio

from social_harness import Error, Harness, Policy
from social_harness._clock import now
from social_harness._conversation import Act, Commit, Endorse, Replica, Writer
from social_harness.messaging._internal import Log
from social_harness.runtime._journal import Journal
from social_harness.scheduling import Calendar
from tests.runtime.society import willing

POLICY = Policy.of(disclosure={"share": 1}, trust={"floor": 0})
STEPS = ("arrived", "extend", "sending", "settled", "finish")


class Crash(BaseException):
    pass


def any_value(shape, rng):
    if "const" in shape:
        return shape["const"]
    if "enum" in shape:
        return rng.choice(shape["enum"])
    if shape["type"] == "array":
        return [each for each in shape["items"].get("enum", ()) if rng.random() < 0.8]
    if shape["type"] == "integer":
        return rng.randint(shape["minimum"], min(shape["maximum"], shape["minimum"] + 50))
    return ""


def any_move(schema, rng):
    options = schema["anyOf"]
    option = options[0] if rng.random() < 0.5 else rng.choice(options)
    return {name: any_value(shape, rng) for name, shape in option["properties"].items()}


class Wallet:
    handles, reversible = ("pay", "deliver"), False

    async def apply(self, effect):
        pass


class Node:
    """A process that is restarted on its journal after every crash. Its calendar and wallet outlive it."""

    def __init__(self, identity, team, network, journal, rng):
        self.identity, self.team, self.network, self.journal, self.rng = identity, team, network, journal, rng
        self.name, self.faulty = identity.card.name, True
        self.skew = rng.choice([0, 0, rng.uniform(-50, 50)])
        self.frailty = rng.choice([0, 0.02, 0.08])
        self.harness, self.db, self.dead, self.scope = None, None, False, None
        self.outcomes, self.moves, self.applied, self.crashes = [], [], {}, []
        self.calendar = Calendar()
        for handler in (self.calendar, wallet := Wallet()):
            handler.apply = self.watched(handler.apply)
        self.handlers = [self.calendar, wallet]

    def watched(self, apply):
        async def watched(effect):
            self.step("before an effect")
            await apply(effect)
            self.applied[effect.key] = effect
            self.step("after an effect")

        return watched

    def step(self, where):
        """A place at which the process may die. Nothing that it does while unwinding takes effect."""
        if not self.dead and self.faulty and self.rng.random() < self.frailty:
            self.dead = True
            self.crashes.append(where)
            self.db.execute("PRAGMA query_only = ON")
            self.scope.cancel()
        if self.dead:
            raise Crash

    async def agent(self, turn):
        rng = self.rng
        await anyio.sleep(rng.expovariate(1 / 3))
        self.step("in a turn")
        if self.faulty and rng.random() < 0.1:
            await anyio.sleep(rng.choice([0, 50, 500]))
            return rng.choice([None, {"act": "nonsense"}])
        move = any_move(turn.schema, rng)
        if not self.faulty and turn.norm == "group-meeting" and turn.params["title"] == "Afterwards":
            move = await willing(turn)
            move = {"act": move.act, **move.fields}
        self.moves.append((turn.conversation, move))
        return move

    async def live(self):
        while True:
            self.dead = False
            harness = Harness(
                self.identity,
                self.agent,
                relay=self.network,
                contacts=self.team,
                policy=POLICY,
                effects=self.handlers,
                journal=self.journal,
                on_outcome=lambda outcome: self.dead or self.outcomes.append(outcome),
                clock=lambda: now() + self.skew,
                random=self.rng.randbytes,
            )
            try:
                with anyio.CancelScope() as self.scope:
                    async with harness as self.harness:
                        await anyio.sleep_forever()
            except* (Crash, sqlite3.OperationalError):
                if not self.dead:
                    raise
            self.harness = None
            await anyio.sleep(self.rng.choice([0.1, 5, 100]))


def frail_journal(nodes, base=Journal):
    """A journal whose process may die just before or just after any of its writes."""

    class Frail(base):
        def __init__(self, path, *rest):
            super().__init__(path, *rest)
            self.node = next(node for node in nodes if node.journal == path)
            self.node.db = self.db

    def frail(name):
        def write(self, *args, **options):
            self.node.step(f"before {name}")
            result = getattr(base, name)(self, *args, **options)
            self.node.step(f"after {name}")
            return result

        return write

    for name in STEPS:
        setattr(Frail, name, frail(name))
    return Frail


async def hostile(identity, network, rng):
    """Has a real seat and key, and no harness: it equivocates, speaks out of turn, rushes and sends noise."""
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
