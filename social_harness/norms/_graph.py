"""The step graph: which way a run goes, that every run ends, and how long the longest can be."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter

from transitions import EventData, Machine, State

from social_harness.norms._language._parts import Edge, Step
from social_harness.norms._language._scope import Scope


@dataclass
class Position:
    """Where one conversation is in the graph, and how it got there."""

    state: str
    edge: Edge | None = None
    taken: Counter[tuple[str, int]] = field(default_factory=Counter)


class _UnloggedState(State):
    """The library logs every entry and exit, which would fill an application's own log."""

    def enter(self, event_data: EventData) -> None: ...

    def exit(self, event_data: EventData) -> None: ...


class Graph:
    """The steps that can be reached from the start. Without its capped edges it must have no cycle."""

    def __init__(self, steps: Mapping[str, Step], start: str) -> None:
        self.start = start
        self.steps = {start: steps[start]}
        waiting = [start]
        while waiting:
            for edge in steps[waiting.pop()].next:
                if edge.go in steps and edge.go not in self.steps:
                    self.steps[edge.go] = steps[edge.go]
                    waiting.append(edge.go)
        edges = [(name, edge) for name, step in self.steps.items() for edge in step.next if edge.go in steps]
        self._capped = [(name, edge.go, edge.max) for name, edge in edges if edge.max]
        self._free = {
            name: [e.go for source, e in edges if source == name and not e.max] for name in self.steps
        }
        self.undated = [name for name, step in self.steps.items() if step.within is None]
        self.cycle: list[str] = []
        try:
            self._backwards = list(TopologicalSorter(self._free).static_order())
        except CycleError as error:
            self.cycle = error.args[1][::-1]

    @cached_property
    def _machine(self) -> Machine:
        """One for all conversations. It gets callables only: it would import a norm's strings."""
        names = dict.fromkeys([self.start, *(edge.go for step in self.steps.values() for edge in step.next)])
        machine = Machine(None, [_UnloggedState(name) for name in names], self.start, auto_transitions=False)
        for name, step in self.steps.items():
            for index, edge in enumerate(step.next):
                way = edge, (name, index)
                machine.add_transition(
                    "close", name, edge.go, partial(_open, *way), after=partial(_take, *way)
                )
        return machine

    def follow(self, position: Position, scope: Scope) -> Edge:
        """Take the first edge whose `if` holds and whose `max` is not used up."""
        self._machine.events["close"].trigger(position, position, scope)
        assert position.edge
        return position.edge

    def way_out(self, position: Position, scope: Scope) -> Edge:
        """The edge that `follow` would take."""
        edges = enumerate(self.steps[position.state].next)
        return next(edge for index, edge in edges if _open(edge, (position.state, index), position, scope))

    @property
    def endless(self) -> str | None:
        """Why a conversation might never end, if it might."""
        if self.undated:
            return f"step `{self.undated[0]}` has no `within`, so one silent member can hold it open for ever"
        if self.cycle:
            return f"the loop {' -> '.join(self.cycle)} has no `max`, so it can go round for ever"
        return None

    def longest(self, weight: Callable[[Step], float]) -> float:
        """An upper bound on the total weight of a run.

        Capped edges cut a run into paths without cycles. Charge each path to the edge before it, or to
        the edge after it: both give a bound, in time linear in the graph.
        """
        own = {name: weight(step) for name, step in self.steps.items()}
        onward: dict[str, float] = {}
        for name in self._backwards:
            onward[name] = own[name] + max((onward[each] for each in self._free[name]), default=0)
        so_far = dict(own)
        for name in reversed(self._backwards):
            for each in self._free[name]:
                so_far[each] = max(so_far[each], so_far[name] + own[each])
        return min(
            onward[self.start] + sum(times * onward[target] for _, target, times in self._capped),
            max(so_far.values()) + sum(times * so_far[source] for source, _, times in self._capped),
        )


def _open(edge: Edge, key: tuple[str, int], position: Position, scope: Scope) -> bool:
    """Whether an edge can be taken: its `max` is not used up, and its `if` holds."""
    return position.taken[key] < (edge.max or math.inf) and (not edge.test or bool(edge.test.run(scope, {})))


def _take(edge: Edge, key: tuple[str, int], position: Position, scope: Scope) -> None:
    position.taken[key] += 1
    position.edge = edge
