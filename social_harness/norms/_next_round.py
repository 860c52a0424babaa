"""Works out who speaks after a visit that is still open, if its acts so far already settle that.

A chat goes another round as soon as one member has said something. Whoever knows so need not be woken when
the round closes. Nothing but the timing of news depends on this: the fold itself never looks ahead.
"""

from collections.abc import Container, Mapping
from typing import Any

from social_harness.norms._graph import Position
from social_harness.norms._language._parts import Step
from social_harness.norms._language._scope import ItemFunction, Row, Scope, Table
from social_harness.norms._language._types import Type
from social_harness.norms._norm import Norm


class _Unsettled(Exception):
    """It depends on an act that is yet to come."""


class _OpenTable(Table):
    """The table of a visit that has not closed, and so has no digest yet."""

    @property
    def digest(self) -> str:
        raise _Unsettled


class _OpenScope(Scope):
    """The scope as it will be once the visit has closed, with the rows of the `awaited` members unknown."""

    def __init__(self, values: Mapping[str, Any], awaited: Container[str]) -> None:
        super().__init__(values)
        self._awaited = awaited

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        if isinstance(table, _OpenTable) and member in self._awaited:
            raise _Unsettled
        return super().cell(table, member, name, type)

    def every(self, items: Any, test: ItemFunction) -> Any:
        """One item that fails settles it, whatever the awaited members will do.

        `_Unsettled` is never caught, so this costs no more than the close of the visit will.
        """
        known = [item for item in items if item not in self._awaited]
        if not all(map(test, known)):
            return False
        if len(known) < len(items):
            raise _Unsettled
        return True


def next_round(
    norm: Norm, position: Position, scope: Scope, step: Step, rows: Mapping[str, Row], awaited: Container[str]
) -> list[str]:
    """The speakers, in order, of the visit that is sure to follow, if that is to the same step.

    Another step may allow less time, and a snooze must not outlast its deadline.
    """
    if step.single:
        return []
    closed = _OpenScope({**scope.values, step.name: _OpenTable(rows)}, awaited)
    try:
        _, edge = norm.graph.way_out(position, closed)
        return sorted(step.by.run(closed, {})) if edge.go == step.name else []
    except _Unsettled:
        return []
