"""The step graph: which way a run goes, that every run ends, and how long the longest can be."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from social_harness.norms._language._parts import Edge, Step
from social_harness.norms._language._scope import Scope


@dataclass
class Position:
    """Where one conversation is in the graph, and how it got there."""

    state: str  # a step or an end
    taken: Counter[tuple[str, int]] = field(default_factory=Counter)  # each edge, by its step and number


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
        # For each step, the steps to which an edge with no `max` leads.
        self._free = {
            name: [e.go for source, e in edges if source == name and not e.max] for name in self.steps
        }
        self._undated = [name for name, step in self.steps.items() if step.within is None]
        self._cycle: list[str] = []
        try:
            self._backwards = list(TopologicalSorter(self._free).static_order())
        except CycleError as error:
            self._cycle = error.args[1][::-1]

    def follow(self, position: Position, scope: Scope) -> Edge:
        """Move `position` along the edge that `way_out` chooses, and return that edge."""
        number, edge = self.way_out(position, scope)
        position.taken[position.state, number] += 1
        position.state = edge.go
        return edge

    def way_out(self, position: Position, scope: Scope) -> tuple[int, Edge]:
        """The first edge whose `max` is not used up and whose `if` holds, with its number in the step."""
        for number, edge in enumerate(self.steps[position.state].next):
            used_up = edge.max is not None and position.taken[position.state, number] >= edge.max
            if not used_up and (edge.test is None or edge.test.run(scope, {})):
                return number, edge
        raise AssertionError("the loader gives every step a last edge that is always open")

    @property
    def endless(self) -> str | None:
        """Why a conversation might never end, if it might."""
        if self._undated:
            return (
                f"step `{self._undated[0]}` has no `within`, so one silent member can hold it open for ever"
            )
        if self._cycle:
            return f"the loop {' -> '.join(self._cycle)} has no `max`, so it can go round for ever"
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
