"""The network and the relay of a simulation. The relay is the real one; its misdeeds are done around it."""

import sqlite3
from collections import defaultdict
from contextlib import asynccontextmanager, closing, suppress
from contextvars import copy_context

import anyio
from msgspec.structs import replace

from social_harness import Error, Relay
from social_harness._async import Signal
from social_harness._clock import now
from social_harness.messaging import Disconnected
from tests.simulator.hooks import copy_store, store_of, stored_logs
from tests.simulator.machines import MACHINE


class Network:
    def __init__(self, rng, tasks):
        self.rng, self.tasks = rng, tasks
        self.loss = rng.choice([0, 0.02, 0.1, 0.25])
        self.latency = rng.choice([0.01, 0.3, 3])
        self.offset = 0  # of the relay's clock
        self.corrupting = False
        self.down = False
        self.partitioned, self.censored = set(), set()
        self.seed = rng.randbytes(32)
        self.relay = self.twin(None)
        self.routes = {}  # members who are shown another history
        self.connections = []
        self.appended = defaultdict(Signal)  # by member, that the relay has taken an entry
        self.sent = defaultdict(dict)  # by agent, everything that it ever put on the wire

    def new_relay(self, store=None):
        return Relay(store, clock=lambda: now() + self.offset, random=lambda size: self.seed)

    def twin(self, original):
        """A relay with the same key, and a copy of the other's store as it now stands."""
        relay = self.new_relay()
        if original:
            copy_store(original, relay)
        return relay

    def back_up(self, path):
        with closing(sqlite3.connect(path)) as copy:
            store_of(self.relay).backup(copy)

    def stop_relay(self):
        self.down = True
        self.cut()
        self.relay.close()

    def start_relay(self, path):
        """Open a relay on a store's file, as an operator would.

        It goes on in memory, since a file is written in threads, whose timing would differ between runs.
        """
        with closing(self.new_relay(path)) as opened:
            self.relay = self.twin(opened)
        self.down = False

    def forget_undelivered(self, agent):
        """Strike out what an agent sent in vain. A restored journal cannot know of it."""
        stored = {record.entry.signature for log in stored_logs(self.relay).values() for record in log}
        self.sent[agent] = {key: entry for key, entry in self.sent[agent].items() if key in stored}

    def cut(self, names=None):
        for connection in self.connections:
            if names is None or connection.name in names:
                connection.cut()

    def mute(self, name):
        """Let a member's connections die without a sign. Returns them, to be cut when it finds out."""
        connections = [connection for connection in self.connections if connection.name == name]
        for connection in connections:
            connection.muted = True
        return connections

    def heal(self):
        self.loss, self.latency, self.offset, self.corrupting = 0, 0.01, 0, False
        self.partitioned, self.censored, self.routes = set(), set(), {}
        self.cut()  # as a transport's pings would, to whoever lost the last frame

    def number_afresh(self):
        """Number new mail above all that another history had, as a relay does whose store was restored."""
        self.relay._store._arrivals.use_clock()

    def unlucky(self):
        return self.rng.random() < self.loss / 3

    async def travel(self, name):
        await anyio.sleep(self.rng.expovariate(1 / self.latency))
        if name in self.partitioned:
            await anyio.sleep(20)
            raise Disconnected("partitioned")

    @asynccontextmanager
    async def connect(self, identity, since, following):
        name = identity.card.name
        await self.travel(name)
        if self.down:
            raise Disconnected("connection refused")
        async with self.routes.get(name, self.relay).connect(identity, since, following) as inner:
            self.connections.append(connection := Connection(self, name, inner))
            try:
                yield connection
            finally:
                self.connections.remove(connection)


class Connection:
    def __init__(self, network, name, inner):
        self.network, self.name, self.inner = network, name, inner
        self.relay, self.unfollow, self.snooze_batches = inner.relay, inner.unfollow, inner.snooze_batches
        self.scope, self.broken, self.stale = anyio.CancelScope(), False, []
        self.muted = False
        self.context = copy_context()

    def cut(self):
        self.broken = True
        self.context.run(self.scope.cancel)  # on its machine, or the loop would spin while that sleeps

    async def append(self, entry):
        network = self.network
        network.sent[entry.signer][entry.signature] = entry
        if self.muted:
            await anyio.sleep_forever()
        if network.unlucky():
            network.tasks.start_soon(self.much_later, entry)
        await network.travel(self.name)
        if self.broken or self.muted or network.unlucky():
            raise Disconnected("the entry was lost")
        if self.name not in network.censored:
            await self.inner.append(entry)
            network.appended[self.name].notify()
        if network.unlucky():
            await anyio.sleep_forever()  # the acknowledgement was lost

    async def much_later(self, entry):
        """Deliver an entry again, unless its connection has closed by then, as it has after any restart."""
        MACHINE.set(None)
        await anyio.sleep(self.network.rng.uniform(0, 90))
        with suppress(Error):
            await self.inner.append(entry)

    async def receive(self):
        network = self.network
        with anyio.CancelScope() as self.scope:
            while not self.broken:
                if self.stale and not self.muted and network.rng.random() < 0.5:
                    return self.stale.pop()
                batch = await self.inner.receive()
                await network.travel(self.name)
                if self.muted:
                    await anyio.sleep_forever()
                if network.unlucky():
                    self.stale.append(batch)  # it comes again, or, if it is dropped below, out of order
                if network.corrupting and network.rng.random() < 0.1:
                    return self.corrupted(batch)
                if not network.unlucky():
                    return batch
        raise Disconnected("the connection broke")

    def corrupted(self, batch):
        *records, last = batch.records
        return self.network.rng.choice(
            [
                replace(batch, records=(*records, replace(last, time=last.time + 40_000))),
                replace(
                    batch, records=(*records, replace(last, entry=replace(last.entry, signature=bytes(64))))
                ),
                replace(batch, records=(*records, last, last)),
                replace(batch, records=tuple(records)),
                replace(batch, records=batch.records[::-1]),
                replace(batch, seq=batch.seq + 1),
                replace(batch, receipt=last.entry),
            ]
        )
