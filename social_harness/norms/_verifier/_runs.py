"""Every run of a norm at once, as formulas. This is the fold's step loop, written a second time.

A location is a step or an end, with how often each capped edge has been taken. No run visits a location
twice, so the locations form a graph without cycles. Runs that meet at a location are merged, which keeps the
work in proportion to the locations and not to the paths.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from social_harness.norms._language._parts import ActSpec, Step
from social_harness.norms._language._types import BOOL, DIGEST, MEMBER, Type
from social_harness.norms._norm import Norm
from social_harness.norms._verifier._logic import Exhausted, identity
from social_harness.norms._verifier._symbolic import SymbolicScope, SymbolicTable, as_set, silence

LOCATIONS_MAX = 1000

S = TypeVar("S", bound=SymbolicScope)


class Location(NamedTuple):
    """A step or an end, with each capped edge that was taken on the way, once for each time."""

    name: str
    taken: tuple[tuple[str, int], ...] = ()


@dataclass(eq=False)
class TrailLink:
    """Something that holds on the way to a location: a guard, or the rules of a visit to a step."""

    fact: Any
    step: Step | None = None
    speakers: Any = None
    replies: SymbolicTable | None = None
    order: int = field(default_factory=count().__next__)  # links are made in an order that every run keeps


@dataclass
class SymbolicState:
    """The runs that arrive at one location. `trail` has each link, with the condition for passing it."""

    location: Location
    scope: SymbolicScope
    trail: Mapping[TrailLink, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.location.name

    @cached_property
    def facts(self) -> list[Any]:
        """The latest first."""
        return [
            self.scope.logic.implies(when, link.fact) for link, when in reversed(list(self.trail.items()))
        ]

    @cached_property
    def recent(self) -> list[Any]:
        """The facts of the last lap of a loop, which are often enough for a proof and are much fewer."""
        seen = set()
        for index, link in enumerate(reversed(list(self.trail))):
            if link.step in seen:
                return self.facts[: index - 1]
            if link.step:
                seen.add(link.step)
        return self.facts


class Runs(Generic[S]):
    """All the runs of a norm in one scope, as the states in which they arrive at each step and each end."""

    def __init__(self, norm: Norm, scope: S) -> None:
        self.norm = norm
        self.root = scope
        self.logic = scope.logic
        self._anyone = Type("member", labels=frozenset(norm.roles))
        self.start = self._open()
        self.steps: list[SymbolicState] = []
        self.ends: list[SymbolicState] = []
        self.visits: dict[Location, TrailLink] = {}
        """The link of the visit at each location, by which a real run can be held against the formulas."""
        graph = locations(norm)
        first = Location(norm.graph.start)
        arrivals = {first: SymbolicState(first, self.start)}
        for location in reversed(
            list(TopologicalSorter({p: ways.values() for p, ways in graph.items()}).static_order())
        ):
            if (state := arrivals.pop(location, None)) is None:
                continue
            if location.name in norm.ends:
                self.ends.append(self._ended(state))
                continue
            self.steps.append(state)
            for target, after in self._leave(self._visit(state), graph[location]):
                arrivals[target] = self._merge(after, arrivals[target]) if target in arrivals else after

    def _open(self) -> S:
        """The scope of any legal opening. What makes it legal joins the root's facts."""
        norm = self.norm
        root = self.root
        compiled = self.norm.compiled
        given = {
            name: root.fresh(name, made.type.item)
            for name, made in {**compiled.params, **compiled.world}.items()
        }
        openers = Type("member", labels=frozenset([norm.opener] if norm.opener else norm.roles))
        alone = len(openers.labels) == 1 and norm.roles[min(openers.labels)] == "one"
        opener = root.values[min(openers.labels)] if alone else root.unknown("(opener)", openers, ())
        tables = dict.fromkeys(norm.steps, SymbolicTable(silence, None, root.new_digest()))
        scope = root.given({**given, **tables, "(opener)": opener, "(honest)": self.honest})
        root.facts += [
            root.belongs(opener, openers),
            *(made.run(scope, {}).holds(scope, given[name]) for name, made in compiled.params.items()),
            *(made.run(scope, {}) for made in compiled.require),
            *(given[step.within] > 0 for step in norm.graph.steps.values() if isinstance(step.within, str)),
        ]
        # Apart from the rest: a world that cannot exist must not hide runs from a claim that ignores it.
        self.world = [made.run(scope, {}).holds(scope, given[name]) for name, made in compiled.world.items()]
        return scope

    def honest(self, member: Any) -> Any:
        """Whether a member is honest, which the solver chooses."""
        root = self.root
        if member is None:
            return False
        chosen = root.unknown("(honest)", BOOL, ((member, self._anyone),))
        return root.all([root.belongs(member, self._anyone), chosen])

    def speakers(self, state: SymbolicState) -> tuple[Any, Any]:
        """Who has a turn here, as a set, and the one speaker of a step for one."""
        step = self.norm.steps[state.name]
        scope = state.scope
        by = step.by.run(scope, {})
        return (scope.collect([by], step.by.type), by) if step.single else (as_set(by), None)

    def dutiful(self, scope: SymbolicScope, act: ActSpec, member: Any, row: Mapping[str, Any]) -> Any:
        """Whether an honest member could say this."""
        env = {**row, "me": member}
        rules = (_keeps(scope, rule.expr, rule.field, env) for rule in act.rules)
        return scope.all([*rules, *(made.run(scope, env) for made in act.should)])

    def _accepted(self, scope: SymbolicScope, act: ActSpec, member: Any, row: Mapping[str, Any]) -> Any:
        """Whether anyone could say this, as its readers would hear it."""
        env = {**row, "me": member}
        kept = []
        for rule in act.rules:
            if rule.public:
                kept.append(_keeps(scope, rule.expr, rule.field, env))
            elif rule.field and not rule.expr.private_reads:
                kept.append(rule.expr.run(scope, {"me": member}).tolerates(scope, row[rule.field]))
        return scope.all(kept)

    def _visit(self, state: SymbolicState) -> SymbolicState:
        """The state after a visit in which each speaker makes any acceptable act, or is silent."""
        step = self.norm.steps[state.name]
        scope = state.scope
        logic = self.logic
        speakers, speaker = self.speakers(state)
        tag = logic.name(step.name)
        memo: dict[Hashable, Any] = {}

        def said(member: Any, name: str) -> Any:
            arguments = () if step.single else ((member, speakers.type),)
            make = scope.unknown if name == "act" else scope.fresh
            return make(f"{tag}.{name}", step.columns[name], arguments)

        def cell(member: Any, name: str, type_: Type) -> Any:
            if (key := (identity(member), name)) not in memo:
                acts = [act.name for act in step.acts.values() if name in act.fields]
                spoke = speakers.has(member)
                if spoke is not False and name != "act":
                    spoke = logic.all([spoke, logic.any(logic.equal(said(member, "act"), a) for a in acts)])
                value = None if spoke is False else said(member, name)
                memo[key] = (
                    scope.choose(spoke, value, silence(member, name, type_), step.columns[name]),
                    member,
                )
            return memo[key][0]

        def behaves(member: Any) -> Any:
            chosen = said(member, "act")
            honest = self.honest(member)
            ways = [logic.all([logic.equal(chosen, "silent"), logic.negate(honest)])]
            for act in step.acts.values():
                row = {name: said(member, name) for name in act.fields}
                dutiful = logic.implies(honest, self.dutiful(scope, act, member, row))
                ways.append(
                    logic.all(
                        [logic.equal(chosen, act.name), self._accepted(scope, act, member, row), dutiful]
                    )
                )
            return logic.any(ways)

        replies = SymbolicTable(cell, speaker, scope.new_digest())
        link = TrailLink(scope.every(speakers, behaves), step, speakers, replies)
        self.visits[state.location] = link
        return SymbolicState(state.location, scope.given({step.name: replies}), {**state.trail, link: True})

    def _leave(
        self, state: SymbolicState, ways: Mapping[int, Location]
    ) -> list[tuple[Location, SymbolicState]]:
        """Each location that can come next, with the state in which the first open edge leads there."""
        logic = self.logic
        edges = self.norm.steps[state.name].next
        guards: dict[Location, Any] = {}
        untaken = True
        for index, target in ways.items():
            test = edges[index].test
            passes = test.run(state.scope, {}) if test else True
            guards[target] = logic.any([guards.get(target, False), logic.all([untaken, passes])])
            untaken = logic.all([untaken, logic.negate(passes)])
        return [
            (target, SymbolicState(target, state.scope, {**state.trail, TrailLink(guard): True}))
            for target, guard in guards.items()
            if guard is not False
        ]

    def _merge(self, one: SymbolicState, other: SymbolicState) -> SymbolicState:
        """Either set of runs: the solver chooses."""
        root = self.root
        logic = self.logic
        first = root.unknown(logic.name("(way)"), BOOL, ())

        def either(a: SymbolicTable, b: SymbolicTable) -> SymbolicTable:
            memo: dict[Hashable, Any] = {}

            def cell(member: Any, name: str, type_: Type) -> Any:
                if (key := (identity(member), name)) not in memo:
                    cells = a.cell(member, name, type_), b.cell(member, name, type_)
                    memo[key] = root.choose(first, *cells, type_), member
                return memo[key][0]

            speaker = root.choose(first, a.speaker, b.speaker, MEMBER)
            return (
                a if a is b else SymbolicTable(cell, speaker, root.choose(first, a.digest, b.digest, DIGEST))
            )

        tables = {name: either(one.scope.values[name], other.scope.values[name]) for name in self.norm.steps}
        trail = {
            link: logic.choose(first, one.trail.get(link, False), other.trail.get(link, False))
            for link in sorted({**one.trail, **other.trail}, key=lambda link: link.order)
        }
        return SymbolicState(one.location, one.scope.given(tables), trail)

    def _ended(self, state: SymbolicState) -> SymbolicState:
        """The state at an end, in which claims can also read `end` and `turns`."""
        logic = self.logic
        visits = [(link, when) for link, when in state.trail.items() if link.step]

        def turns(member: Any) -> Any:
            had = (logic.all([when, state.scope.has(link.speakers, member)]) for link, when in visits)
            return logic.sum(logic.choose(each, 1, 0) for each in had)

        return SymbolicState(
            state.location, state.scope.given({"end": state.name, "(turns)": turns}), state.trail
        )


def _keeps(scope: SymbolicScope, made: Any, field: str | None, env: Mapping[str, Any]) -> Any:
    """Whether a move keeps one rule: a field's domain, or else a `require`."""
    return made.run(scope, {"me": env["me"]}).holds(scope, env[field]) if field else made.run(scope, env)


def locations(norm: Norm) -> dict[Location, dict[int, Location]]:
    """Each location, with where each of its step's edges that are still open leads."""
    graph: dict[Location, dict[int, Location]] = {}
    waiting = [Location(norm.graph.start)]
    while waiting:
        if (location := waiting.pop()) in graph:
            continue
        ways = graph[location] = {}
        if len(graph) > LOCATIONS_MAX:
            raise Exhausted(f"its loops unroll to more than {LOCATIONS_MAX:,} steps; lower a `max`")
        for index, edge in enumerate(norm.steps[location.name].next if location.name in norm.steps else ()):
            if edge.max is None:
                ways[index] = Location(edge.go, location.taken)
            elif location.taken.count((location.name, index)) < edge.max:
                ways[index] = Location(edge.go, tuple(sorted((*location.taken, (location.name, index)))))
            if index in ways and edge.test is None:
                break
        waiting += ways.values()
    return graph
