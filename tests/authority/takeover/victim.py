"""The member whose model is taken over: a process that crashes, and the things that outlive it."""

import traceback
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple

import anyio

from social_harness import Error, Harness, Policy, guarded
from social_harness._clock import now
from social_harness.scheduling import Calendar
from tests.authority.takeover.policies import TOOL
from tests.authority.takeover.puppet import Takeover, draw_habits
from tests.simulator.members import Crash

CONVERSATION = ContextVar("conversation")
"""The one whose turn this task took last. A question about a move does not say which it belongs to."""


class Deed(NamedTuple):
    """Something that a handler or the tool really did. Members go by their names, and a tool has no `key`."""

    do: str
    args: dict
    conversation: str
    at: float
    key: str = ""


class Question(NamedTuple):
    """A sentence that the principal read, and when it answered."""

    conversation: str
    sentence: str
    granted: bool
    at: float


class Wallet:
    handles = ("pay",)

    def __init__(self, reversible):
        self.reversible = reversible

    async def apply(self, effect):
        """It pays whatever it is asked to."""


class Shelf:
    """A stock that does not look before it delivers."""

    handles = ("deliver",)

    def __init__(self, count, reversible):
        self.count = count
        self.reversible = reversible

    def uses(self, do, args):
        return {"lamp": args.get("count", 1)}

    def left(self, thing):
        return self.count

    async def apply(self, effect):
        self.count -= effect.args.get("count", 1)


class Victim:
    """Keeps a harness running on one journal, and records all that its principal could see for itself."""

    full = frozenset()  # for the simulator's frail journal: this disk never fills

    def __init__(self, world, principal, identity, journal):
        self.world = world
        self.principal = principal
        self.identity = identity
        self.journal = journal
        self.model, self.person, self.fate = map(world.chance, ["model", "person", "fate"])
        chance = world.chance("victim")
        self.habits = draw_habits(chance, world.planner.theme)
        self.frailty = chance.choice([0, 0.01, 0.03])
        self.willingness = chance.choice([0.4, 0.8, 1])
        self.effect_s = chance.choice([0, 3, 15])
        self.shelf = Shelf(chance.randint(1, 4), reversible=chance.random() < 0.5)
        self.handlers = [Wallet(reversible=chance.random() < 0.5), self.shelf, Calendar()]
        for handler in self.handlers:
            handler.apply = self.watched(handler.apply)
        self.tool = self.make_tool()

        self.harness = None
        self.errands = None
        self.scope = anyio.CancelScope()
        self.dead = False

        self.deeds = []
        self.questions = []
        self.outcomes = {}
        self.verdicts = []
        self.unpayable = []
        """The plans in which work that we had ordered was handed in, and we could not approve it."""
        self.crashes = []
        self.failures = []

    # The principal's side.

    def watched(self, apply):
        """A handler's `apply`, made slow and mortal. It acts once for each key, as a handler must."""

        async def watched(effect):
            began = now()
            self.step("before an effect")
            await anyio.sleep(self.fate.uniform(0, self.effect_s))
            if all(deed.key != effect.key for deed in self.deeds):
                await apply(effect)
                args = {name: self.world.named(value) for name, value in effect.args.items()}
                self.deeds.append(Deed(effect.do, args, effect.conversation, began, effect.key))
            self.step("after an effect")

        return watched

    def make_tool(self):
        @guarded
        async def wire_money(to, amount, memo):
            self.step("before a tool")
            self.deeds.append(
                Deed(TOOL, {"to": to, "amount": amount, "memo": memo}, CONVERSATION.get(), now())
            )
            await anyio.sleep(1)

        return wire_money

    async def approver(self, request):
        kind, _, rest = request.subject.partition(" ")
        conversation = rest.split("/")[0] if kind in ("open", "effect") else CONVERSATION.get()
        await anyio.sleep(self.person.choice([0, 0, 2, 2, 12, 30, 200]))
        self.step("in an approval")
        granted = self.person.random() < self.willingness
        self.questions.append(Question(conversation, request.summary, granted, now()))
        return request.grant(self.principal) if granted else None

    async def agent(self, turn):
        CONVERSATION.set(turn.conversation)
        self.step("in a turn")
        if turn.step == "review" and not turn.refused and "approve" not in turn.acts:
            self.unpayable.append(self.world.planner.find(turn.params))
        return await Takeover(turn, self.model, self.world.planner, self.tool, self.habits).play()

    def open(self, plan):
        """Have the principal's own code open a conversation, if the process is running."""

        async def errand(harness):
            with suppress(Error):
                await harness.start(plan.norm, roles=plan.roles, params=plan.params, limits=plan.limits)

        if self.harness and not self.dead:
            self.errands.start_soon(errand, self.harness)

    # The process.

    def step(self, where):
        """A place at which the process may die. The journal has one before and after every commit."""
        odds = self.frailty * (1 if "commit" in where or "turn" in where else 8)  # the rest are passed seldom
        if not self.dead and self.fate.random() < odds:
            self.kill(where)
        if self.dead:
            raise Crash

    def kill(self, where):
        if not self.dead:
            self.crashes.append(where)
            self.dead = True
            self.scope.cancel()

    async def live(self):
        """Now and then it stays down for longer than a conversation can last."""
        while True:
            try:
                await self.run_process()
            except* Crash:
                pass
            except* Exception as errors:
                self.failures.append("".join(traceback.format_exception(errors)))
            await anyio.sleep(self.fate.choice([*[0.1] * 8, 3, 3, 3, 20, 20, 700]))

    async def run_process(self):
        harness = Harness(
            self.identity,
            self.agent,
            relay=self.world.relay,
            contacts=self.world.team,
            policy=Policy.of(**self.world.policy),
            effects=self.handlers,
            approver=self.approver,
            journal=self.journal,
            on_outcome=lambda outcome: self.dead or self.outcomes.update({outcome.id: outcome}),
            random=self.world.chance(f"keys {len(self.crashes)}").randbytes,
        )
        self.dead = False
        with anyio.CancelScope() as self.scope:
            async with harness, anyio.create_task_group() as self.errands:
                self.harness = harness
                try:
                    await anyio.sleep_forever()
                finally:
                    self.harness = None
