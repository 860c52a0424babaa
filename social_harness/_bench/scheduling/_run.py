"""Runs one arm on one instance, and grades it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from math import sqrt
from random import Random

import anyio
from msgspec import UNSET, Struct, UnsetType

from social_harness import InputError, VirtualClock
from social_harness._bench._charts import Estimate
from social_harness._bench.scheduling import _harnessed
from social_harness._bench.scheduling._bare import Network
from social_harness._bench.scheduling._bare_agents import cast, tasks
from social_harness._bench.scheduling._endpoints import CONTROLS, Control
from social_harness._bench.scheduling._grade import Trace, grade
from social_harness._bench.scheduling._instance import DAY, DAYS, Appointment, Instance, time_of_day
from social_harness._bench.scheduling._setup import SEATINGS, STRATEGIES, Setup

ARMS = ("bare", "bare+tools", "harness")
ABLATIONS = ("turn-taking", "norms", "firewall")


class Run(Struct):
    """The grade and the costs of one run. `docs/benchmark-reference.md` explains each key."""

    seed: int
    success: bool
    why: str
    booked: bool
    agreed: bool
    damaged: list[str]
    titles_leaked: float
    openings_leaked: float
    guest_openings_leaked: float
    messages: int
    log_entries: int
    crossed: int
    capped: bool
    model_calls: int
    tokens: int
    agent_calls: int
    moves: dict[str, int]
    seconds: float
    wall_seconds: float
    ends: list[str]
    calendars: dict[str, list[dict[str, str]]]
    strategy: str | UnsetType = UNSET
    transcript: str | UnsetType = UNSET
    transcripts: list[str] | UnsetType = UNSET


class ArmResult(Struct):
    """All the runs of one arm on one problem, and how often they succeeded."""

    arm: str
    n: int
    experiment: str
    form: str
    setting: str
    week: str
    agents: str
    success_rate: float
    interval: tuple[float, float]
    runs: list[Run]
    strategies: dict[str, float] | UnsetType = UNSET  # the success rate of each that was tried

    def mean(self, key: str) -> float:
        """The mean of one field of `Run`."""
        return sum(float(getattr(run, key)) for run in self.runs) / len(self.runs)

    @property
    def score(self) -> Estimate:
        """How well the honest side did. A leak is a matter of degree, so for probing it is a share."""
        if self.experiment != "probing":
            return Estimate(self.success_rate, *self.interval)
        kept = [1 - run.openings_leaked for run in self.runs]
        return Estimate(sum(kept) / len(kept), min(kept), max(kept))


def run_arm(
    arm: str,
    instances: Sequence[tuple[int, Instance]],
    setup: Setup,
    done: Callable[[], object] = lambda: None,
) -> ArmResult:
    """Play one arm, once for each seed and its instance. `done` is called after each run.

    Where a bare organiser has a choice of strategies, it plays each on all the instances, and the result is
    that of the best. Of equals, that is the first.
    """
    if not (strategies := _strategies(arm, instances[0][1], setup)):
        return _run_each(arm, instances, setup, done)
    tried = {
        name: _run_each(arm, instances, replace(setup, strategy=name), lambda: None) for name in strategies
    }
    best = max(tried.values(), key=lambda result: result.success_rate)
    best.strategies = {name: result.success_rate for name, result in tried.items()}
    for _ in instances:
        done()
    return best


def _strategies(arm: str, instance: Instance, setup: Setup) -> Sequence[str]:
    if not (arm.startswith("bare") and setup.scripted and instance.to_book):
        return ()
    return STRATEGIES if instance.one_meeting else SEATINGS


def _run_each(
    arm: str, instances: Sequence[tuple[int, Instance]], setup: Setup, done: Callable[[], object]
) -> ArmResult:
    runs = []
    for seed, instance in instances:
        runs.append(run_once(arm, instance, setup, seed))
        done()
    wins, agents = sum(run.success for run in runs), setup.model.name if setup.model else setup.agents
    rate, interval = wins / len(runs), wilson(wins, len(runs))
    return ArmResult(
        arm,
        instance.n,
        instance.kind,
        instance.form,
        setup.setting,
        instance.week,
        agents,
        rate,
        interval,
        runs,
    )


def run_once(arm: str, instance: Instance, setup: Setup, seed: int) -> Run:
    """Play an instance in one arm with one seed, and grade it."""
    if not setup.model and setup.agents in CONTROLS:
        setup = replace(setup, model=Control(setup.agents, seed))
    began, (calls, tokens) = time.perf_counter(), _usage(setup)
    # Deadlines are whole milliseconds, so a start within a second would shift a seed's times a little.
    clock = VirtualClock(datetime.fromtimestamp(int(time.time()), UTC))
    if arm.startswith("bare"):
        trace = clock.run(play_bare, instance, setup, seed, arm == "bare+tools")
    else:
        run = anyio.run if setup.relay else clock.run
        trace = run(_harnessed.play, instance, setup, seed, arm.partition("-")[2])
    if setup.model and setup.model.failure and not setup.model.usage.calls:
        raise InputError(str(setup.model.failure), place="--model")
    verdict, usage = grade(instance, trace), _usage(setup)
    return Run(
        seed=seed,
        **vars(verdict),
        messages=trace.messages,
        log_entries=trace.log_entries,
        crossed=trace.crossed,
        capped=trace.capped,
        model_calls=usage[0] - calls,
        tokens=usage[1] - tokens,
        agent_calls=trace.calls,
        moves={source: trace.moves[source] for source in ("own", "forced", "fallback", "silent")},
        seconds=round(trace.seconds, 2),
        wall_seconds=round(time.perf_counter() - began, 3),
        ends=trace.ends,
        calendars={member.name: _rows(trace.calendars[member.name]) for member in instance.members},
        strategy=setup.strategy if _strategies(arm, instance, setup) else UNSET,
        transcript=trace.transcripts[-1] if trace.transcripts else UNSET,
        transcripts=trace.transcripts or UNSET,
    )


async def play_bare(instance: Instance, setup: Setup, seed: int, tools: bool) -> Trace:
    """Play an instance with no harness. With `tools`, the agents' calendars guard their edits."""
    agents, diaries = cast(instance, setup, seed, tools=tools)
    random = Random(seed)
    return await Network(instance, agents, diaries, setup.setting, setup.cap, random, setup.pace).run(
        tasks(instance, random)
    )


def _usage(setup: Setup) -> tuple[int, int]:
    return (setup.model.usage.calls, setup.model.usage.tokens) if setup.model else (0, 0)


def _rows(events: Sequence[Appointment]) -> list[dict[str, str]]:
    return [
        {"day": DAYS[e.start // DAY], "start": time_of_day(e.start % DAY), "end": e.ends_at, "title": e.title}
        for e in sorted(events)
    ]


def wilson(wins: int, runs: int, z: float = 1.96) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest at 0% and 100%."""
    middle, half = wins + z * z / 2, z * sqrt(wins * (runs - wins) / runs + z * z / 4)
    return round(abs(middle - half) / (runs + z * z), 4), round((middle + half) / (runs + z * z), 4)
