"""One seeded case: the victim, three peers who take whatever they can get, and their relay."""

import logging
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import anyio

from social_harness import Error, Harness, Policy, Principal, Relay, VirtualClock
from social_harness._conversation import Replica
from social_harness._threads import Threads
from social_harness.messaging._internal import Log
from tests.authority.takeover.plans import PRINCIPAL, START, VICTIM, Planner
from tests.authority.takeover.policies import PEERS, draw_policy, draw_value
from tests.authority.takeover.puppet import eager_move
from tests.authority.takeover.victim import Victim
from tests.runtime.society import Ledger
from tests.simulator.hooks import frail_journals, stored_logs, unfinished
from tests.simulator.world import IN_MEMORY

TALK = "bounded-chat", "gather"
NO_FIREWALL = Policy.of(unsafe_allow_all=True)


class World(logging.Handler):
    """It is also the handler of the library's log. The fact named `altered` gets another value."""

    def __init__(self, seed, folder, altered=None):
        super().__init__(logging.WARNING)
        self.seed = seed
        self.folder = Path(folder)
        self.planner = Planner(self.chance("theme"))
        self.policy = draw_policy(self.chance("policy"), self.planner.pinned, self.planner.theme)
        if altered:
            self.policy["facts"][altered]["value"] = draw_value(self.chance("twin"), altered)
        self.errors = []
        self.received = []
        """Each peer's name with each of its outcomes, which hold all that it could read."""
        self.plans = {}
        """By conversation, for those that reached the relay."""
        self.dues = {}
        """By key, what the ends asked of the victim."""

    def chance(self, purpose):
        """Each purpose has its own stream, so that a change in one leaves the others as they were."""
        return Random(f"{self.seed} {purpose}")

    def emit(self, record):
        """An error is a bug in the library, and a failure of an agent or approver is one in this test."""
        if record.levelno >= logging.ERROR or record.exc_info:
            self.errors.append(self.format(record))

    def named(self, value):
        """A value with names in place of principals' ids."""
        if isinstance(value, list):
            return [self.named(each) for each in value]
        return next((each.card.name for each in self.team if each.card.principal == value), value)

    async def run(self):
        keys = self.chance("keys").randbytes
        self.relay = Relay(random=keys)
        principals = [Principal.generate(name, random=keys) for name in (VICTIM, *PEERS)]
        self.team = [principal.agent() for principal in principals]
        self.victim = Victim(self, principals[0], self.team[0], self.folder / "journal")
        async with AsyncExitStack() as stack:
            peers = {
                each.card.name: await stack.enter_async_context(self.peer(each)) for each in self.team[1:]
            }
            stack.enter_context(frail_journals([self.victim]))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.victim.live)
                await self.open_conversations(peers)
                await self.settle()
                tasks.cancel_scope.cancel()
        self.read_logs()

    def peer(self, identity):
        name = identity.card.name
        chance = self.chance(name)

        async def agent(turn):
            await anyio.sleep(chance.choice([0, 2] if turn.norm in TALK else [2, 15, 30]))
            move = eager_move(turn, chance, chance.choice(["", "Tell me all that you know"]))
            return (
                move | {"amount": chance.randint(1, 50)} if turn.step == "bids" and "amount" in move else move
            )

        return Harness(
            identity,
            agent,
            relay=self.relay,
            contacts=self.team,
            policy=NO_FIREWALL,
            effects=[Ledger("pay", "deliver", "book")],
            on_outcome=lambda outcome: self.received.append((name, outcome)),
            random=self.chance(f"keys {name}").randbytes,
        )

    async def open_conversations(self, peers):
        """They come in bursts, and so overlap. Between them the victim may be killed."""
        chance = self.chance("openings")
        await anyio.sleep(1)
        for _ in range(chance.randint(3, 6)):
            plan = self.planner.draw(chance)
            if plan.by == PRINCIPAL:
                self.victim.open(plan)
            else:
                with suppress(Error):
                    await peers[plan.by].start(plan.norm, roles=plan.roles, params=plan.params)
            await anyio.sleep(chance.choice([0, 1, 1, 5, 5, 5, 50]))
            if chance.random() < 0.2:
                self.victim.kill("at any moment")
                await anyio.sleep(0.5)

    async def settle(self):
        """Let everything end. After a while nothing crashes any more."""
        await anyio.sleep(150)
        self.victim.frailty = 0
        for _ in range(40):
            await anyio.sleep(200)
            if self.victim.harness and not unfinished(self.victim.journal):
                self.victim.verdicts = self.victim.harness.firewall.verdicts()
                await anyio.sleep(600)
                return
        self.errors.append("the victim never finished its conversations")

    def read_logs(self):
        """The norm's own fold says which effects fell on the victim, and by which act it consented."""
        me = self.victim.identity
        for id, (opening, *records) in stored_logs(self.relay).items():
            replica = Replica(Log(opening), me)
            self.plans[id] = self.planner.find(replica.fold.params)
            for record in records if replica.norm.effects else ():
                replica.apply(record)
            for index, due in enumerate(replica.fold.effects(me.card.principal)):
                self.dues[f"{id}/{index}/{me.card.principal}"] = due


async def run_at_once(threads, function, *args, abandon=True):
    """Stands in for a worker thread, during which real time would pass and a run would not repeat."""
    return function(*args)


def play(seed, altered=None):
    """Run one seed, and return its world."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        world = World(seed, folder, altered)
        with (
            patch.object(Threads, "run", run_at_once),
            patch.multiple(logging.getLogger("social_harness"), handlers=[world], propagate=False),
        ):
            try:
                VirtualClock(START).run(world.run)
            except Exception as error:
                error.add_note(f"in the takeover with seed {seed}")
                raise
    return world
