"""A compiled expression: a closure, with its type, reads and cost. Also builds the simplest kinds."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from social_harness.norms._errors import NormError
from social_harness.norms._language._scope import ItemFunction, Scope
from social_harness.norms._language._types import ANY, BOOL, INT, INT_MAX, NONE, Type, join, set_of, words

CHARS_MAX = 500
NODES_MAX = 2000
DEPTH_MAX = 48
LOOPS_MAX = 3

Locals = Mapping[str, Any]
Run = Callable[[Scope, Locals], Any]
Cost = Counter[tuple[str, ...]]
"""A polynomial in the sizes of the sorts: {("member", "Slot"): 3} is three operations for each pair."""


class PrivateRead(NamedTuple):
    """A read of a private step's fields. `row` and `entry` name the member, if a fixed name does."""

    step: str
    row: str | None
    entry: str | None = None


@dataclass(frozen=True)
class Expr:
    """A compiled expression. `run` gives its value, and the rest is what is known without running it."""

    type: Type
    run: Run
    source: str = ""
    names: frozenset[str] = frozenset()  # the parameters, steps, facts and such that it reads
    locals: frozenset[str] = frozenset()  # the local names that it reads: `me`, fields and arguments
    private_reads: frozenset[PrivateRead] = frozenset()
    alias: str | None = None  # `me`, a role or a parameter, if it is just that member
    size: tuple[str, ...] = ()  # sorts whose sizes add up to a bound on this set's; "" counts one
    cost: Cost = field(default_factory=lambda: Counter({(): 1}))
    # How large it is with its definitions written out, how deep, and how deeply its loops nest.
    nodes: int = 1
    depth: int = 1
    loops: int = 0

    @property
    def width(self) -> tuple[str, ...]:
        """A bound on how many items a loop over it meets: `size`, or else the size of the items' sort."""
        item = self.type.key
        if item.kind == "word":
            return ("",) * len(item.labels)
        return ("member",) if item.kind == "member" else self.size or (item.sort or item.kind,)


class Loop(NamedTuple):
    """`body for x in items if ...`."""

    items: Expr
    body: Expr
    bind: Callable[[Scope, Locals], ItemFunction]  # gives the body as a function of `x`
    plain: bool  # the body is just `x`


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
        private_reads=frozenset().union(*(part.private_reads for part in every)),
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
    """The error for an expression that passes the limits on size."""
    return NormError(
        f"with its definitions written out it has over {NODES_MAX:,} parts or {DEPTH_MAX} levels"
    )


@lru_cache(maxsize=1024)
def parse(source: str) -> ast.expr:
    """An expression's syntax tree. Python's parser does the reading, and nothing is passed to `eval`."""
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


def constant(value: object) -> Expr:
    """A literal: a word, a whole number, a truth value or `None`."""
    if isinstance(value, str):
        type_ = words(value)
    elif value is None or isinstance(value, bool):
        type_ = NONE if value is None else BOOL
    elif isinstance(value, int) and abs(value) <= INT_MAX:
        type_ = INT
    else:
        raise NormError(f"{value!r:.30} is not allowed", hint=f"numbers are whole, and at most {INT_MAX:,}")
    return Expr(type_, lambda s, e: value)


def local(name: str, type: Type, alias: str | None = None, size: tuple[str, ...] = ()) -> Expr:
    """A name that is bound while a rule runs: `me`, a field, an argument or a loop's variable."""
    return Expr(type, lambda s, e: e[name], locals=frozenset([name]), alias=alias, size=size)


def variable(name: str, type: Type) -> Expr:
    """A role, parameter or fact: it stays the same for the whole conversation."""
    alias = name if type.kind == "member" else None
    return Expr(type, lambda s, e: s.values[name], names=frozenset([name]), alias=alias)


def conjunction(parts: list[Expr]) -> Expr:
    runs = [part.run for part in parts]
    return parts[0] if len(parts) == 1 else combine(BOOL, lambda s, e: s.all(r(s, e) for r in runs), *parts)


def disjunction(parts: list[Expr]) -> Expr:
    runs = [part.run for part in parts]
    return combine(BOOL, lambda s, e: s.any(run(s, e) for run in runs), *parts)


def negation(part: Expr) -> Expr:
    run = part.run
    return combine(BOOL, lambda s, e: s.negate(run(s, e)), part)


def choice(test: Expr, one: Expr, other: Expr) -> Expr:
    """`one if test else other`."""
    type_ = join(one.type, other.type)
    size = one.width + other.width if type_.parts else ()
    return combine(
        type_,
        lambda s, e: s.choose(test.run(s, e), one.run(s, e), other.run(s, e), type_),
        test,
        one,
        other,
        size=size,
    )


def display(parts: list[Expr]) -> Expr:
    """The set `{a, b, c}`."""
    item = ANY
    for part in parts:
        item = join(item, part.type)
    size = ("",) * max(len(parts), 1)
    return combine(
        set_of(item), lambda s, e: s.collect([p.run(s, e) for p in parts], item), *parts, size=size
    )


def image(loop: Loop) -> Expr:
    """The set of the values that a loop's body takes."""
    items, body, bind, plain = loop
    if plain:
        return items
    type_ = body.type
    return combine(
        set_of(type_),
        lambda s, e: s.image(items.run(s, e), bind(s, e), type_),
        items,
        each=(body,),
        size=items.width,
    )
