"""Every run of a norm at once, as formulas. This is the fold's step loop, written a second time.

A place is a step or an end, with how often each capped edge has been taken. No run visits a place twice, so
the places form a graph without cycles. Runs that meet at a place are merged, which keeps the work in
proportion to the places and not to the paths.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

from social_harness.norms._language._parts import Act, Step
from social_harness.norms._language._types import BOOL, DIGEST, MEMBER, Type
from social_harness.norms._norm import Norm
from social_harness.norms._verifier._logic import Exhausted, identity
from social_harness.norms._verifier._symbolic import Replies, Symbolic, as_set, silence

PLACES_MAX = 1000

S = TypeVar("S", bound=Symbolic)


class Place(NamedTuple):
    name: str
    taken: tuple[tuple[str, int], ...] = ()


@dataclass(eq=False)
class Link:
    """Something that holds on the way to a place: a guard, or the rules of a visit to a step."""

    fact: Any
    step: Step | None = None
    speakers: Any = None
    replies: Replies | None = None
    order: int = field(default_factory=count().__next__)  # links are made in an order that every run keeps


@dataclass
class State:
    """The runs that arrive at one place. `trail` has each link with the condition that the run passed it."""

    place: Place
    scope: Symbolic
    trail: Mapping[Link, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.place.name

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
    def __init__(self, norm: Norm, scope: S) -> None:
        self.norm, self.root, self.logic = norm, scope, scope.logic
        self._anyone = Type("member", labels=frozenset(norm.roles))
        self.start = self._open()
        self.steps: list[State] = []
        self.ends: list[State] = []
        self.visits: dict[Place, Link] = {}
        graph = places(norm)
        first = Place(norm.graph.start)
        arrivals = {first: State(first, self.start)}
        for place in reversed(
            list(TopologicalSorter({p: ways.values() for p, ways in graph.items()}).static_order())
        ):
            if (state := arrivals.pop(place, None)) is None:
                continue
            if place.name in norm.ends:
                self.ends.append(self._ended(state))
                continue
            self.steps.append(state)
            for target, after in self._leave(self._visit(state), graph[place]):
                arrivals[target] = self._merge(after, arrivals[target]) if target in arrivals else after

    def _open(self) -> S:
        norm, root, compiled = self.norm, self.root, self.norm.compiled
        given = {
            name: root.fresh(name, made.type.item)
            for name, made in (compiled.params | compiled.world).items()
        }
        openers = Type("member", labels=frozenset([norm.opener] if norm.opener else norm.roles))
        alone = len(openers.labels) == 1 and norm.roles[min(openers.labels)] == "one"
        opener = root.values[min(openers.labels)] if alone else root.unknown("(opener)", openers, ())
        tables = dict.fromkeys(norm.steps, Replies(silence, None, root.new_digest()))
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
        root = self.root
        if member is None:
            return False
        chosen = root.unknown("(honest)", BOOL, ((member, self._anyone),))
        return root.all([root.belongs(member, self._anyone), chosen])

    def speakers(self, state: State) -> tuple[Any, Any]:
        """Who has a turn here, as a set, and the one speaker of a step for one."""
        step, scope = self.norm.steps[state.name], state.scope
        by = step.by.run(scope, {})
        return (scope.collect([by], step.by.type), by) if step.single else (as_set(by), None)

    def dutiful(self, scope: Symbolic, act: Act, member: Any, row: Mapping[str, Any]) -> Any:
        """Whether an honest member could say this."""
        env = {**row, "me": member}
        rules = (_keeps(scope, rule.expr, rule.field, env) for rule in act.rules)
        return scope.all([*rules, *(made.run(scope, env) for made in act.should)])

    def _accepted(self, scope: Symbolic, act: Act, member: Any, row: Mapping[str, Any]) -> Any:
        """Whether anyone could say this, as its readers would hear it."""
        env, kept = {**row, "me": member}, []
        for rule in act.rules:
            if rule.public:
                kept.append(_keeps(scope, rule.expr, rule.field, env))
            elif rule.field and not rule.expr.secrets:
                kept.append(rule.expr.run(scope, {"me": member}).tolerates(scope, row[rule.field]))
        return scope.all(kept)

    def _visit(self, state: State) -> State:
        step, scope, logic = self.norm.steps[state.name], state.scope, self.logic
        (speakers, speaker), tag = self.speakers(state), logic.name(step.name)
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
            chosen, honest = said(member, "act"), self.honest(member)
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

        replies = Replies(cell, speaker, scope.new_digest())
        link = self.visits[state.place] = Link(scope.every(speakers, behaves), step, speakers, replies)
        return State(state.place, scope.given({step.name: replies}), {**state.trail, link: True})

    def _leave(self, state: State, ways: Mapping[int, Place]) -> list[tuple[Place, State]]:
        logic, edges = self.logic, self.norm.steps[state.name].next
        guards: dict[Place, Any] = {}
        untaken = True
        for index, target in ways.items():
            test = edges[index].test
            passes = test.run(state.scope, {}) if test else True
            guards[target] = logic.any([guards.get(target, False), logic.all([untaken, passes])])
            untaken = logic.all([untaken, logic.negate(passes)])
        return [
            (target, State(target, state.scope, {**state.trail, Link(guard): True}))
            for target, guard in guards.items()
            if guard is not False
        ]

    def _merge(self, one: State, other: State) -> State:
        """Either set of runs: the solver chooses."""
        root, logic = self.root, self.logic
        first = root.unknown(logic.name("(way)"), BOOL, ())

        def either(a: Replies, b: Replies) -> Replies:
            memo: dict[Hashable, Any] = {}

            def cell(member: Any, name: str, type_: Type) -> Any:
                if (key := (identity(member), name)) not in memo:
                    cells = a.cell(member, name, type_), b.cell(member, name, type_)
                    memo[key] = root.choose(first, *cells, type_), member
                return memo[key][0]

            speaker = root.choose(first, a.speaker, b.speaker, MEMBER)
            return a if a is b else Replies(cell, speaker, root.choose(first, a.digest, b.digest, DIGEST))

        tables = {name: either(one.scope.values[name], other.scope.values[name]) for name in self.norm.steps}
        trail = {
            link: logic.choose(first, one.trail.get(link, False), other.trail.get(link, False))
            for link in sorted({**one.trail, **other.trail}, key=lambda link: link.order)
        }
        return State(one.place, one.scope.given(tables), trail)

    def _ended(self, state: State) -> State:
        logic, visits = self.logic, [(link, when) for link, when in state.trail.items() if link.step]

        def turns(member: Any) -> Any:
            had = (logic.all([when, state.scope.has(link.speakers, member)]) for link, when in visits)
            return logic.sum(logic.choose(each, 1, 0) for each in had)

        return State(state.place, state.scope.given({"end": state.name, "(turns)": turns}), state.trail)


def _keeps(scope: Symbolic, made: Any, field: str | None, env: Mapping[str, Any]) -> Any:
    return made.run(scope, {"me": env["me"]}).holds(scope, env[field]) if field else made.run(scope, env)


def places(norm: Norm) -> dict[Place, dict[int, Place]]:
    """Each place, with where each of its step's edges that are still open leads."""
    graph: dict[Place, dict[int, Place]] = {}
    waiting = [Place(norm.graph.start)]
    while waiting:
        if (place := waiting.pop()) in graph:
            continue
        ways = graph[place] = {}
        if len(graph) > PLACES_MAX:
            raise Exhausted(f"its loops unroll to more than {PLACES_MAX:,} steps; lower a `max`")
        for index, edge in enumerate(norm.steps[place.name].next if place.name in norm.steps else ()):
            if edge.max is None:
                ways[index] = Place(edge.go, place.taken)
            elif place.taken.count((place.name, index)) < edge.max:
                ways[index] = Place(edge.go, tuple(sorted((*place.taken, (place.name, index)))))
            if index in ways and edge.test is None:
                break
        waiting += ways.values()
    return graph
