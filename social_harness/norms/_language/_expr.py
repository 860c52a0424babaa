"""A compiled expression: a closure, with its type, reads and cost. Also builds the simplest kinds."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from social_harness.norms._errors import UPGRADE, NormError
from social_harness.norms._language._scope import ItemFunction, Scope
from social_harness.norms._language._types import (
    ANY,
    BOOL,
    INT,
    INT_MAX,
    NONE,
    PLACES_MAX,
    Type,
    join,
    number,
    set_of,
    words,
)

CHARS_MAX = 500
NODES_MAX = 2000
DEPTH_MAX = 48
LOOPS_MAX = 3
FACTORS_MAX = 16

Locals = Mapping[str, Any]
Run = Callable[[Scope, Locals], Any]
Cost = Counter[tuple[str, ...]]
"""A polynomial in the sizes of the sorts: {("member", "Slot"): 3} is three operations for each pair."""


class PrivateRead(NamedTuple):
    """A read of a private step's fields. `row` and `entry` name the member, if a fixed name does."""

    step: str
    row: str | None
    entry: str | None = None
    of_sole_speaker: bool = False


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
    factors: int = 1  # at most so many numbers were multiplied to give one in it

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
    positional: bool = False  # it goes through a list, and so `items` is the set of its positions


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
    factors = max([1, *(part.factors for part in parts)]) * max([1, *(part.factors for part in each or ())])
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
        factors=factors if "int" in type.kinds else 1,
    )
    if made.nodes > NODES_MAX or made.depth > DEPTH_MAX or len(size) > NODES_MAX:
        raise too_large()
    if made.loops > LOOPS_MAX:
        raise NormError(
            f"it has more than {LOOPS_MAX} loops inside one another", hint="name a part under [define]"
        )
    return with_factors(made, made.factors)


def with_factors(made: Expr, factors: int) -> Expr:
    """The expression, noting that it multiplies so many numbers. Raises `NormError` if they are too many.

    Products of products would grow too long to work out, though each counts as one operation.
    """
    if factors > FACTORS_MAX:
        raise NormError(f"with its definitions written out it multiplies more than {FACTORS_MAX} numbers")
    return made if factors == made.factors else replace(made, factors=factors)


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
            tree = ast.parse(text := f"({source}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = "expressions are written as in Python: ==, and, or, not, 'quoted words'"
        raise NormError(f"{source!r:.70} is not an expression", hint=hint) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            node.kind = ast.get_source_segment(text, node)  # as a float, 12.50 has lost a digit
    return tree


def each_item_of(items: ast.expr) -> ast.GeneratorExp:
    """The syntax tree of `x for x in items`, with a name for `x` that no norm can spell."""
    name = ast.Name("each item")
    return ast.GeneratorExp(name, [ast.comprehension(name, items, [], 0)])


def constant(value: object) -> Expr:
    """A literal: a word, a whole number, a truth value or `None`."""
    if isinstance(value, str):
        type_ = words(value)
    elif value is None or isinstance(value, bool):
        type_ = NONE if value is None else BOOL
    elif isinstance(value, int) and abs(value) <= INT_MAX:
        type_ = INT
    else:
        hint = f"numbers are whole, and at most {INT_MAX:,}"
        if isinstance(value, float):
            hint = f"in version 1 numbers are whole, so {UPGRADE}"
        raise NormError(f"{value!r:.30} is not allowed", hint=hint)
    return Expr(type_, lambda s, e: value)


def decimal(digits: str) -> Expr:
    """A literal with a point. It has as many places as were written."""
    written = re.fullmatch(rf"(\d*)\.(\d{{1,{PLACES_MAX}}})", digits.replace("_", ""))
    if not written or (units := int(written[1] + written[2])) > INT_MAX:
        hint = f"write it like 12.50, with up to {PLACES_MAX} decimal places and 15 digits in all"
        raise NormError(f"{digits:.30} is not allowed", hint=hint)
    return Expr(number(len(written[2])), lambda s, e: units)


def rescaled(made: Expr, type: Type) -> Expr:
    """An expression with as many decimal places as `type`, which is a `join` of its own type and others."""
    if made.type.scales == type.scales or "any" in made.type.kinds:
        return made
    run = made.run
    if type.kind == "int":
        shift = type.unit // made.type.unit
        return combine(type, lambda s, e: run(s, e) * shift, made)
    if type.kind == "set":
        item = rescaled(replace(local("it", made.type.item), locals=frozenset()), type.item)
        return image(Loop(made, item, binding(made, "it", item), plain=False))
    raise NormError(f"the numbers in one {made.type} have fewer decimal places than those in the other")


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
    one, other = rescaled(one, type_), rescaled(other, type_)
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
    parts = [rescaled(part, item) for part in parts]
    size = ("",) * max(len(parts), 1)
    return combine(
        set_of(item), lambda s, e: s.collect([p.run(s, e) for p in parts], item), *parts, size=size
    )


def binding(source: Expr, variable: str, body: Expr) -> Callable[[Scope, Locals], ItemFunction]:
    """A loop's body as a function of an item of a set, or of a position in a list."""
    run = body.run
    if source.type.kind != "list":
        return lambda s, e: lambda x: run(s, {**e, variable: x})

    def bind(s: Scope, e: Locals) -> ItemFunction:
        items = source.run(s, e).items
        return lambda at: run(s, {**e, variable: items[at]})

    return bind


def positions(listing: Expr) -> Expr:
    """The set of the positions in a list, through which a loop goes so that equal items count separately."""

    def run(s: Scope, e: Locals) -> Any:
        size, items = listing.run(s, e)
        return s.select(s.collect(range(len(items)), INT), lambda at: at < size)

    # A loop works the list out again for its test and for its body, and so pays for it three times.
    return combine(set_of(INT), run, listing, listing, listing, size=("",) * listing.type.length)


def image(loop: Loop) -> Expr:
    """The set of the values that a loop's body takes."""
    items, body, bind = loop.items, loop.body, loop.bind
    if loop.plain and not loop.positional:
        return items
    type_ = body.type
    return combine(
        set_of(type_),
        lambda s, e: s.image(items.run(s, e), bind(s, e), type_),
        items,
        each=(body,),
        size=items.width,
    )
