"""The built-in functions that compute values."""

import ast
from functools import partial
from typing import Any

from social_harness._errors import suggest
from social_harness.norms._errors import NormError
from social_harness.norms._language._builtins import (
    Functions,
    whole,
)
from social_harness.norms._language._claims import total_of_effects
from social_harness.norms._language._compiler import Bindings, Compiler
from social_harness.norms._language._expr import (
    Expr,
    Locals,
    combine,
    disjunction,
    display,
    each_item_of,
    image,
    negation,
    rescaled,
)
from social_harness.norms._language._operators import AS_SET
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import (
    BOOL,
    DIGEST,
    INT,
    PLACES_MAX,
    join,
    number,
)

VERSION_1 = Functions()
VERSION_2 = Functions()
"""What version 2 adds."""


@VERSION_1.add("all(test for x in S)")
def _all(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, *_ = compiler.loop(node, bound, "bool")
    return combine(BOOL, lambda s, e: s.every(items.run(s, e), bind(s, e)), items, each=(body,))


@VERSION_1.add("any(test for x in S)")
def _any(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, *_ = compiler.loop(node, bound, "bool")

    def run(s: Scope, e: Locals) -> Any:
        test = bind(s, e)
        return s.negate(s.every(items.run(s, e), lambda x: s.negate(test(x))))

    return combine(BOOL, run, items, each=(body,))


@VERSION_1.add("len(S)")
@VERSION_1.add("count(x for x in S if test)")
def _count(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    if isinstance(node, ast.GeneratorExp | ast.ListComp):
        loop = compiler.loop(node, bound)
        if not loop.plain:  # it could mean the true ones, the distinct ones or all of them
            raise NormError("it is not clear what to count", hint="write count(x for x in S if ...)")
        items = loop.items
    else:
        items = compiler.expect(node, bound, "set", "list")
    if items.type.kind == "list":
        return combine(INT, lambda s, e: items.run(s, e).size, items)
    return combine(INT, lambda s, e: s.size(items.run(s, e)), items)


@VERSION_1.add("sum(number for x in S)")
def _sum(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    if isinstance(node, ast.List | ast.Tuple):
        raise NormError("a list is a set, in which equal numbers count once", hint="write a + b")
    match node:
        case ast.Attribute(ast.Call(ast.Name("does"), [who, do], []), arg):
            return total_of_effects(compiler, bound, who, do, arg)
        case ast.SetComp():  # each distinct number is added once, as in Python
            node = each_item_of(node)
    items, body, bind, *_ = compiler.loop(node, bound, "int")
    return combine(
        join(INT, body.type), lambda s, e: s.total(items.run(s, e), bind(s, e)), items, each=(body,)
    )


@VERSION_1.add("argmax(score for x in S)")
def _argmax(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, _, positional = compiler.loop(node, bound, "int")
    if positional:
        raise NormError("argmax chooses from a set, not a list", hint=AS_SET)
    if items.type.item.kind == "int":
        raise NormError("argmax chooses among members, date-times or names", hint="use max for numbers")
    return combine(items.type.item, lambda s, e: s.best(items.run(s, e), bind(s, e)), items, each=(body,))


def _extreme(sign: int, compiler: Compiler, bound: Bindings, *nodes: ast.expr) -> Expr:
    """`max` if `sign` is 1, and `min` if it is -1."""
    loop = compiler.loop(nodes[0] if len(nodes) == 1 else ast.Set(list(nodes)), bound, "int", "date-time")
    items, body, bind, *_ = loop
    if body.type.kind == "date-time":
        moments = image(loop)
        return combine(body.type, lambda s, e: s.extreme(moments.run(s, e), sign > 0), moments, each=())

    def run(s: Scope, e: Locals) -> Any:
        score = bind(s, e)
        return sign * s.peak(items.run(s, e), lambda x: sign * score(x))

    return combine(body.type, run, items, each=(body,))


VERSION_1.add("max(value for x in S) or max(a, b)", *range(1, 9))(partial(_extreme, 1))
VERSION_1.add("min(value for x in S) or min(a, b)", *range(1, 9))(partial(_extreme, -1))


@VERSION_1.add("implies(a, b)")
def _implies(compiler: Compiler, bound: Bindings, premise: ast.expr, conclusion: ast.expr) -> Expr:
    one, other = (compiler.expect(each, bound, "bool") for each in (premise, conclusion))
    return disjunction([negation(one), other])


@VERSION_1.add("digest(step)")
def _digest(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    step = ast.unparse(node)
    if step not in compiler.steps or compiler.steps[step].private:
        public = [name for name, columns in compiler.steps.items() if not columns.private]
        raise NormError("digest takes the name of a public step", hint=suggest(step, public))
    return Expr(DIGEST, lambda s, e: s.values[step].digest, names=frozenset([step]))


@VERSION_2.add("round(number, places)", 1, 2)
def _round(compiler: Compiler, bound: Bindings, node: ast.expr, digits: ast.expr | None = None) -> Expr:
    """Rounds a half away from zero, as on an invoice, so that a refund is rounded like its payment."""
    value = compiler.expect(node, bound, "int")
    type_ = number(whole(digits, "the number of decimal places", 0, PLACES_MAX) if digits else 0)
    value = rescaled(value, join(value.type, type_))
    step = max(value.type.unit // type_.unit, 1)

    def run(s: Scope, e: Locals) -> Any:
        exact = value.run(s, e)
        up, down = (s.quotient(sign * exact + step // 2, step) for sign in (1, -1))
        return s.choose(exact >= 0, up, -down, type_)

    return combine(type_, run, value)


VERSION_1.add("set()", 0)(lambda *_: display([]))
