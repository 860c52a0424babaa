"""A compiled expression: a closure, with its type, what it reads and what it costs."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from social_harness.norms._errors import NormError
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import Type

CHARS_MAX = 500
NODES_MAX = 2000
DEPTH_MAX = 48
LOOPS_MAX = 3

Locals = Mapping[str, Any]
Run = Callable[[Scope, Locals], Any]
Cost = Counter[tuple[str, ...]]
"""A polynomial in the sizes of the sorts: {("member", "Slot"): 3} is three operations for each pair."""


class Secret(NamedTuple):
    """A read of a private step's fields. `row` and `entry` name the member, if a fixed name does."""

    step: str
    row: str | None
    entry: str | None = None


@dataclass(frozen=True)
class Expr:
    type: Type
    run: Run
    source: str = ""
    names: frozenset[str] = frozenset()  # the parameters, steps, facts and such that it reads
    locals: frozenset[str] = frozenset()
    secrets: frozenset[Secret] = frozenset()
    alias: str | None = None  # `me`, a role or a parameter, if it is just that member
    size: tuple[str, ...] = ()  # sorts whose sizes add up to a bound on this set's; "" counts one
    cost: Cost = field(default_factory=lambda: Counter({(): 1}))
    nodes: int = 1
    depth: int = 1
    loops: int = 0

    @property
    def width(self) -> tuple[str, ...]:
        """`size`, or else the size of the items' sort."""
        item = self.type.key
        if item.kind == "word":
            return ("",) * len(item.labels)
        return ("member",) if item.kind == "member" else self.size or (item.sort or item.kind,)


def combine(
    type: Type, run: Run, *parts: Expr, each: tuple[Expr, ...] | None = None, size: tuple[str, ...] = ()
) -> Expr:
    """An expression made of `parts`. Those in `each` run once for each item of the first part."""
    cost: Cost = sum((part.cost for part in parts), Cost({(): 1}))
    if each is not None:
        body = sum((part.cost for part in each), Counter({(): 1}))
        for sort, times in Counter(parts[0].width).items():
            cost.update(
                {tuple(sorted((*term, sort))) if sort else term: n * times for term, n in body.items()}
            )
    every = (*parts, *(each or ()))
    made = Expr(
        type,
        run,
        names=frozenset().union(*(part.names for part in every)),
        locals=frozenset().union(*(part.locals for part in every)),
        secrets=frozenset().union(*(part.secrets for part in every)),
        size=size,
        cost=cost,
        nodes=1 + sum(part.nodes for part in every),
        depth=1 + max((part.depth for part in every), default=0),
        loops=max([0, *(part.loops for part in parts), *(part.loops + 1 for part in each or ())]),
    )
    if made.nodes > NODES_MAX or made.depth > DEPTH_MAX or len(size) > NODES_MAX:
        raise too_large()
    if made.loops > LOOPS_MAX:
        raise NormError(
            f"it has more than {LOOPS_MAX} loops inside one another", hint="name a part under [define]"
        )
    return made


def too_large() -> NormError:
    return NormError(
        f"with its definitions written out it has over {NODES_MAX:,} parts or {DEPTH_MAX} levels"
    )


@lru_cache(maxsize=1024)
def parse(source: str) -> ast.expr:
    """Python's parser does the reading. Nothing is ever passed to `eval`."""
    if len(source) > CHARS_MAX:
        raise NormError(f"the expression has over {CHARS_MAX} characters", hint="name a part under [define]")
    if not source.isascii() or "\\" in source:
        raise NormError("an expression must be ASCII, with no backslash", hint="use straight quotes: 'yes'")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return ast.parse(f"({source}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = "expressions are written as in Python: ==, and, or, not, 'quoted words'"
        raise NormError(f"{source!r:.70} is not an expression", hint=hint) from None
