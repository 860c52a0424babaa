"""One seeded simulation: open some conversations under faults, lift the faults, and let everything end."""

import logging
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from unittest.mock import patch

import anyio

from social_harness import Principal
from social_harness._clock import now
from tests.runtime.society import NAMES
from tests.simulator.absences import Absence, restore_store
from tests.simulator.checks import CHECKS, keys, replay
from tests.simulator.hooks import frail_journals, stored_logs, unfinished
from tests.simulator.machines import SharedLoop
from tests.simulator.members import WANTED, Node, hostile
from tests.simulator.network import Network

START = datetime(2030, 3, 1, tzinfo=UTC)
SLOTS = [START + timedelta(days=31, hours=hours) for hours in range(8)]
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # a simulated crash needs no real sync


class World(logging.Handler):
    """A few members and their relay. It is also the handler of the library's log."""

    def __init__(self, seed, folder):
        super().__init__(logging.ERROR)
        self.rng = Random(seed)
        self.folder = Path(folder)
        self.slots = SLOTS
        self.hostile_relay = self.rng.random() < 0.3
        self.team = []
        self.nodes = []
        """The honest members of the team."""
        self.faults = Counter()
        self.late = False
        """Whether faults lasted so long that a conversation could pass its time bound."""
        self.replicas = {}
        """Each conversation as the relay's log has it."""
        self.afterwards = None
        self.violations = []

    def emit(self, record):
        """An error in the library's log is a bug, unless it plainly reports a full disk."""
        disk_filled = any(fault.startswith("full disk") for fault in self.faults)
        if not (disk_filled and record.getMessage().startswith("cannot write") and not record.exc_info):
            self.violations.append(f"the log has an error: {self.format(record)}")

    async def run(self):
        async with anyio.create_task_group() as self.tasks:
            self.network = Network(Random(self.rng.random()), self.tasks)
            self.populate()
            await self.cause_faults()
            self.late = anyio.current_time() > 200
            self.network.heal()
            if self.hostile_relay:  # to give a member's numbers out again would be to go on censoring it
                self.network.number_afresh()
            for node in self.nodes:
                node.faulty = False
            if await self.settle() and not self.hostile_relay and self.rng.random() < 0.12:
                await restore_store(self)
            await self.meet_afterwards()
            self.read_logs()
            self.key = keys(self)
            self.violations += [violation for check in CHECKS for violation in check(self)]
            self.tasks.cancel_scope.cancel()

    def populate(self):
        rng = self.rng
        size = rng.choice([2, 3, 3, 3, 4, 4])
        honest = size - 1 if size > 2 and rng.random() < 0.25 else size
        lifetimes = ["365d"] * size
        if honest > 2 and not self.hostile_relay and rng.random() < 0.25:  # two are left to meet afterwards
            lifetimes[rng.randrange(honest)] = rng.randint(10, rng.choice([60, 200, 600]))
        for name, lifetime in zip(NAMES, lifetimes, strict=False):
            self.team.append(Principal.generate(name, random=rng.randbytes).agent(lifetime=lifetime))
        for identity in self.team[:honest]:
            journal = self.folder / identity.card.name
            node = Node(identity, self.team, self.network, journal, Random(rng.random()))
            self.nodes.append(node)
            self.tasks.start_soon(node.live)
            if node.short_lived:
                self.tasks.start_soon(self.expire, node)
        if honest < size:
            self.faults["hostile member"] += 1
            self.tasks.start_soon(hostile, self.team[-1], self.network, Random(rng.random()))

    async def cause_faults(self):
        """First come brief faults, which may overlap, and then long ones, one at a time."""
        rng = self.rng
        absences = rng.choice([0, 0, 0, 1] if self.hostile_relay else [0, 1, 1, 1, 2])
        for _ in range(rng.randint(1, 2 if absences else 3)):
            self.later(rng.uniform(0, 40), self.open)
        for _ in range(rng.randint(0, 4)):
            await anyio.sleep(rng.expovariate(1 / 15))
            self.disturb()
        await anyio.sleep(rng.uniform(1, 45) if absences else rng.choice([45, 120, 1200]))
        for _ in range(absences):
            await Absence(self).run()
        for node in (node for node in self.nodes if node.short_lived):
            await anyio.sleep(max(node.identity.card.expires - now(), 0))

    def later(self, delay_s, function, *args):
        async def call():
            await anyio.sleep(delay_s)
            function(*args)

        self.tasks.start_soon(call)

    async def expire(self, node):
        """A served relay drops a card's connections when it expires, and judges it anew if it returns."""
        left_s = node.identity.card.expires - now()
        self.later(left_s - self.rng.uniform(1, 10), self.open)
        await anyio.sleep(left_s)
        away = node.machine.asleep or not node.powered or node.name in self.network.partitioned
        if away or self.network.down:
            self.faults["card expired while away"] += 1
        elif unfinished(node.journal):
            self.faults["card expired in a conversation"] += 1
        else:
            self.faults["card expired while idle"] += 1
        self.network.cut({node.name})

    async def settle(self):
        """Wait for up to three hours until no member has a conversation open. Returns whether none has."""
        for seconds in 300, 600, 2700, 7200:
            await anyio.sleep(seconds)
            if not any(unfinished(node.journal) for node in self.nodes):
                return True
        return False

    async def meet_afterwards(self):
        opener, *others = (node for node in self.nodes if not node.short_lived)
        roles = {"invitees": [node.name for node in others]}
        params = {"title": WANTED, "slots": [START + timedelta(days=40)]}
        if opener.harness:
            with anyio.move_on_after(600):
                self.afterwards = await opener.harness.run("group-meeting", roles=roles, params=params)
        await anyio.sleep(60)

    def read_logs(self):
        """Only an honest relay's logs say what happened."""
        if not self.hostile_relay:
            for id, records in stored_logs(self.network.relay).items():
                self.replicas[id] = replay(records, self.team)

    def disturb(self):
        rng, network = self.rng, self.network
        some = {node.name for node in rng.sample(self.nodes, rng.randint(1, len(self.nodes) - 1))}
        misdeeds = ["fork", "fork", "rollback", "lie about time", "censor", "corrupt"] * self.hostile_relay
        self.faults[fault := rng.choice(["partition", "rejoin", "restart", *misdeeds])] += 1
        if fault == "partition":
            network.partitioned = some
        elif fault == "rejoin":
            network.partitioned = set()
        elif fault == "restart":
            network.cut()
        elif fault == "fork":
            network.routes = dict.fromkeys(some, network.twin(network.relay))
            network.cut(some)
        elif fault == "rollback":
            network.tasks.start_soon(self.roll_back, network.twin(network.relay), rng.uniform(1, 40))
        elif fault == "lie about time":
            network.offset = rng.choice([-900, -40, 40, 900])
        elif fault == "censor":
            network.censored = some
        else:
            network.corrupting = True

    async def roll_back(self, earlier, delay):
        await anyio.sleep(delay)
        self.network.relay = earlier
        self.network.cut()

    def open(self):
        """Have some member open a conversation with all the others whose cards are good."""
        rng, node = self.rng, self.rng.choice(self.nodes)
        others = [each for each in self.team if each is not node.identity and each.card.expires > now()]
        meeting = {"slots": rng.sample(SLOTS[:4], 3), "quorum": rng.randint(1, len(others))}
        norm, roles, params = rng.choice(
            [
                ("group-meeting", {"invitees": others}, meeting),
                ("all-reduce-meeting", {"members": others}, meeting),
                ("sealed-bid-auction", {"bidders": others}, {"item": "a lamp", "reserve": 5}),
                ("alternating-offers", {"buyer": others[-1]}, {"item": "a desk", "list_price": 90}),
            ]
        )
        node.open(norm, roles, params | {"within": 60})

    def tally(self):
        """What this run met with, so that a campaign can show that it tried what it claims to."""
        outcomes = [outcome for node in self.nodes for outcome in node.outcomes]
        return self.faults + Counter(
            [
                *(f"crash {where}" for node in self.nodes for where in node.crashes),
                *(f"outcome {outcome.end or outcome.status}" for outcome in outcomes),
                *(
                    f"effect {change.do} {change.status}"
                    for outcome in outcomes
                    for change in outcome.effects
                ),
                *("outcome was provisional" for outcome in outcomes if outcome.provisional),
                *("fork proved" for outcome in outcomes if outcome.fork),
            ]
        )


def simulate(seed):
    """Run one seed, and return its world with the violations that it showed."""
    logger = logging.getLogger("social_harness")
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        world = World(seed, folder)
        with (
            frail_journals(world.nodes),
            patch.multiple(logger, handlers=[world], propagate=False),
        ):
            try:
                anyio.run(world.run, backend_options={"loop_factory": lambda: SharedLoop(START.timestamp())})
            except Exception as error:
                error.add_note(f"in the simulation with seed {seed}")
                raise
    world.violations = [f"seed {seed}: {violation}" for violation in world.violations]
    return world


def summarise(seed):
    """One seed's tally and violations, which unlike its world can be sent to another process."""
    world = simulate(seed)
    return world.tally(), world.violations
