"""Gives each colonist a harness, and lets the days go by.

Talk is the bounded-chat norm, building is contract-net, a bond is a firewall's trust score, and the
guardrails are its budgets. Nothing here counts calls or stops them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil, floor
from random import Random
from statistics import fmean
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from social_harness import (
    Contacts,
    Harness,
    InputError,
    Invalid,
    Outcome,
    Policy,
    Principal,
    Relay,
    Turn,
    VirtualClock,
)
from social_harness._bench.colony._report import Census, ColonyReport, Recorder, resident_mb
from social_harness._bench.colony._rules import BUILDINGS, FEE_MAX, TOPICS, Colonist, arrivals
from social_harness._bench.colony._script import Script, manners
from social_harness.firewall import Effect
from social_harness.models import Model, ModelAgent, ModelError

DAY_S, HOUR_S = 86_400, 3600
CALL_TOKENS_MAX = 4000  # five rounds of three speakers fit several times over
CENSUSES_MAX = 60
CIRCLE = 6  # how many others a colonist keeps company with
ROAMING = 0.05  # the chance that it takes someone new into that circle
WINDING_UP_DAYS = 3  # longer than either norm's time bound

_LANDING = datetime(2040, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Settings:
    """`max_calls` and `max_money` are for the whole colony and the whole run."""

    agents: int = 20
    days: int = 600
    max_calls: int = 100
    max_money: float = 0.5
    seed: int = 0
    model: Model | None = None
    price: float = 0.0
    """The most that the model charges for a million tokens."""

    def policy(self, number: int) -> Policy:
        """Every colonist has an equal share of the budget, since no firewall can see another's spending."""
        calls = self.max_calls // self.agents + (number < self.max_calls % self.agents)
        money = floor(self.max_money * 1e6 * calls / max(self.max_calls, 1)) / 1e6
        total = {"calls": calls, "money": money}
        call = {"tokens": CALL_TOKENS_MAX, "money": CALL_TOKENS_MAX * self.price / 1e6}
        if calls and call["money"] > money:
            cause = f"one call could cost {call['money']:g}, and a colonist's share of the money is {money:g}"
            raise InputError(cause, hint="allow more money, or have fewer colonists")
        return Policy.of(
            version=2,
            limits=[{"do": "pay", "arg": "amount", "each": FEE_MAX}],
            budgets={"total": total, "call": call, "cache": "20s", "retries": 0},
            inbound={"flagged": "report"},
            verdicts={"keep": 50},
        )


def run_colony(settings: Settings, on_day: Callable[[], object] = lambda: None) -> ColonyReport:
    """Run on a virtual clock. With no model, the same settings give the same history."""
    return VirtualClock(_LANDING).run(_Colony(settings).run, on_day)


class _Colony:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.random, self.day = settings, Random(settings.seed), 0
        self.model_error: ModelError | None = None
        self.policies = [settings.policy(number) for number in range(settings.agents)]
        self.contacts, self.people = Contacts(), dict[str, _Person]()
        self.report = ColonyReport(
            agents=settings.agents,
            days=settings.days,
            seed=settings.seed,
            model=settings.model.name if settings.model else None,
            max_calls=settings.max_calls,
            max_money=settings.max_money,
        )
        self.relay = Relay(retention="7d", random=self.random.randbytes)
        self.recorder = Recorder(self.report, self.contacts, self.relay.key)

    async def run(self, on_day: Callable[[], object]) -> ColonyReport:
        days = self.settings.days
        landings = arrivals(self.settings.agents, days, self.random)
        try:
            async with anyio.create_task_group() as tasks:
                for self.day in range(1, days + 1):
                    for _ in range(landings.count(self.day - 1)):
                        await tasks.start(_Person(self).live)
                    await self._pass_day(tasks)
                    if self.day < days and self.day % ceil(days / CENSUSES_MAX) == 0:
                        self._count()
                    on_day()
                with anyio.move_on_after(WINDING_UP_DAYS * DAY_S):
                    while self.recorder.busy:
                        await anyio.sleep(HOUR_S)
                self._count()
                self.recorder.close()
                tasks.cancel_scope.cancel()
        finally:
            self.relay.close()
        return self.report

    async def _pass_day(self, tasks: TaskGroup) -> None:
        for person in self.people.values():
            tasks.start_soon(person.spend_day)
        await anyio.sleep(DAY_S)
        # The fallback would hide a wrong address or name, and the run would pass for the model's.
        if self.model_error and self.settings.model and not self.settings.model.usage.calls:
            raise self.model_error

    def _count(self) -> None:
        report, people = self.report, self.people.values()
        spent = [person.harness.firewall.spent_in_total() for person in people]
        report.agent_calls = sum(each.calls for each in spent)
        report.tokens = sum(each.tokens for each in spent)
        report.money = round(sum(each.money for each in spent), 6)
        bonds = [bond for each in people for other in self.people if (bond := each.bond(other))] or [0]
        census = Census(
            day=self.day,
            population=len(people),
            conversations=report.conversations,
            buildings=report.buildings,
            agent_calls=report.agent_calls,
            tokens=report.tokens,
            money=report.money,
            bonds=[min(bonds), round(fmean(bonds), 1), max(bonds)],
            rss_mb=resident_mb(),
        )
        report.census.append(census)


class _Person:
    """A colonist with its harness. It is also the handler of its own payments."""

    handles, reversible = ("pay",), False

    def __init__(self, colony: _Colony) -> None:
        self._colony, self._random, self._circle = colony, colony.random, list[str]()
        settings, number, random = colony.settings, len(colony.people), colony.random.randbytes
        self.colonist = me = Colonist.invent(number, colony.random)
        lifetime = (settings.days + 2 * WINDING_UP_DAYS) * DAY_S
        identity = Principal.generate(me.name, random=random).agent(lifetime=lifetime)
        script = Script(me, colony.random)
        self.harness = Harness(
            identity,
            self._think if settings.model else script,
            fallback=script,
            relay=colony.relay,
            contacts=colony.contacts,
            policy=colony.policies[number],
            effects=[self],
            screen=manners,
            random=random,
        )
        colony.contacts.add(identity)
        colony.people[me.name] = self

    async def live(self, task_status: TaskStatus[None]) -> None:
        async with self.harness:
            task_status.started()
            async for outcome in self.harness.outcomes():
                self._remember(outcome)

    async def spend_day(self) -> None:
        me, random = self.colonist, self._random
        await anyio.sleep(random.uniform(8, 12) * HOUR_S)
        match activity := me.wake():
            case "talk":
                members = [me.name, *self._company(random.choice([1, 1, 1, 2]))]
                await self._open("bounded-chat", {"members": members}, topic=random.choice(TOPICS))
            case "build":
                roles = {"manager": [me.name], "workers": self._company(2)}
                task = f"Build a {random.choice(BUILDINGS)}."
                await self._open("contract-net", roles, task=task, budget=FEE_MAX, work_within="4h")
            case _:
                me.did(activity)

    def bond(self, other: str) -> int:
        """How far we trust another colonist, from -100 to 100."""
        return round(200 * self.harness.firewall.trust(other).score) - 100

    async def apply(self, effect: Effect) -> None:
        self.colonist.credits -= effect.args["amount"]
        self._colony.people[effect.names[effect.args["to"]]].colonist.credits += effect.args["amount"]

    async def _think(self, turn: Turn) -> Any:
        model = self._colony.settings.model
        assert model
        try:
            return await ModelAgent(model, self.colonist.persona)(turn)
        except ModelError as error:
            self._colony.model_error = error
            raise Invalid(str(error)) from None  # expected of a small model, so no traceback is logged

    def _company(self, count: int) -> list[str]:
        """Some of our circle. A newcomer to it takes the place of whoever we like least."""
        circle, random = self._circle, self._random
        if len(circle) < CIRCLE or random.random() < ROAMING:
            known = {self.colonist.name, *circle}
            if others := [name for name in self._colony.people if name not in known]:
                if len(circle) == CIRCLE:
                    circle.remove(min(circle, key=self.bond))
                circle.append(random.choice(others))
        return random.sample(circle, min(count, len(circle)))

    async def _open(self, norm: str, roles: dict[str, list[str]], **params: Any) -> None:
        conversation = await self.harness.start(norm, roles=roles, params={"within": "1h", **params})
        self._colony.recorder.opened(conversation.id, sum(map(len, roles.values())))
        self._remember(await conversation.outcome())

    def _remember(self, outcome: Outcome) -> None:
        me = self.colonist
        self._colony.recorder.finished(outcome, me.name, self._colony.day)
        if outcome.end == "closed" and me.name == outcome.opener:
            me.did("talk")
            me.memories.append(
                f"I talked with {outcome.roles['members'][-1]} about {outcome.params['topic']}"
            )
        elif outcome.end == "completed":
            worker = next(said.member for said in outcome.history if said.act == "done")
            if me.name in (outcome.opener, worker):
                me.did("build")
                me.memories.append(f"I helped to {outcome.params['task'].lower().rstrip('.')}")
