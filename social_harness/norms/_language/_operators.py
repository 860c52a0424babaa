"""Compiles arithmetic, the operators on sets, and comparisons, given their compiled operands."""

import ast
import operator
from typing import Any

from social_harness._errors import suggest
from social_harness.norms._errors import UPGRADE, NormError
from social_harness.norms._language._expr import Expr, Locals, combine, negation, rescaled, with_factors
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import BOOL, COMPOUNDS, OPAQUE, Type, join, number, set_of

FACTOR_MAX = 1_000_000

AS_SET = "the set of what is in a list is {x for x in LIST}"

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub}
_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def binary(node: ast.BinOp, left: Expr, right: Expr, version: int) -> Expr:
    """`+`, `-` and `*` of numbers, and `|`, `&` and `-` of sets."""
    type_ = join(left.type, right.type)
    if type_.kind != "set" and isinstance(node.op, ast.Mult):
        return _product(left, right) if version > 1 else _multiple(node, left, right)
    left, right = rescaled(left, type_), rescaled(right, type_)
    a = left.run
    b = right.run
    if type_.kind != "set" and (apply := _ARITHMETIC.get(type(node.op))):
        return combine(type_, lambda s, e: apply(a(s, e), b(s, e)), left, right)
    if type_.kind != "int" and isinstance(node.op, ast.BitOr):
        size = left.width + right.width
        both = combine(type_, lambda s, e: s.union(a(s, e), b(s, e), type_.item), left, right, size=size)
        return combine(type_, both.run, both, each=(), size=size)
    if type_.kind != "int" and isinstance(node.op, ast.BitAnd | ast.Sub):
        keep = isinstance(node.op, ast.BitAnd)

        def run(s: Scope, e: Locals) -> Any:
            other = b(s, e)
            return s.select(a(s, e), lambda x: s.has(other, x) if keep else s.negate(s.has(other, x)))

        return combine(left.type, run, left, right, each=(), size=left.size)
    hint = "numbers have + - *, and sets have | & -. For two thirds, write 3 * part >= 2 * whole"
    if version > 1:
        hint += ", and for a quarter, round(0.25 * whole, 2)"
    raise NormError(f"`{ast.unparse(node):.60}` is not part of the language", hint=hint)


def _product(left: Expr, right: Expr) -> Expr:
    """`left * right`. The product has the decimal places of both sides, so nothing is lost."""
    a = left.run
    b = right.run
    made = combine(
        number(left.type.places + right.type.places), lambda s, e: s.product(a(s, e), b(s, e)), left, right
    )
    return with_factors(made, left.factors + right.factors)


def _multiple(node: ast.BinOp, left: Expr, right: Expr) -> Expr:
    """`left * right` in version 1, where one side must be a literal."""
    literals = [each.value for each in (node.left, node.right) if isinstance(each, ast.Constant)]
    if not any(isinstance(n, int) and n <= FACTOR_MAX for n in literals):
        raise NormError(f"one side of `*` must be a plain number, up to {FACTOR_MAX:,}", hint=UPGRADE)
    return combine(join(left.type, right.type), lambda s, e: left.run(s, e) * right.run(s, e), left, right)


def compare(op: ast.cmpop, left: Expr, right: Expr, settled: bool) -> Expr:
    """One comparison, or a test with `in`. `settled` is as for `comparable`."""
    if isinstance(op, ast.In | ast.NotIn):
        made = _membership(left, right, settled)
        return made if isinstance(op, ast.In) else negation(made)
    type_ = comparable(left.type, right.type, settled)
    left, right = rescaled(left, type_), rescaled(right, type_)
    a = left.run
    b = right.run
    each = () if type_.kind == "set" else None
    if isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        made = combine(BOOL, lambda s, e: s.equal(a(s, e), b(s, e), type_), left, right, each=each)
        return made if isinstance(op, ast.Eq | ast.Is) else negation(made)
    if type_.kind in ("int", "any"):
        apply = _ORDER[type(op)]
        return combine(BOOL, lambda s, e: apply(a(s, e), b(s, e)), left, right)
    if type_.kind == "set" and isinstance(op, ast.LtE | ast.GtE):
        if isinstance(op, ast.GtE):
            a, b = b, a
        return combine(BOOL, lambda s, e: s.subset(a(s, e), b(s, e)), left, right, each=each)
    if type_.kind == "date-time":
        if isinstance(op, ast.Gt | ast.LtE):  # all four are `before`, turned round or negated
            a, b = b, a
        made = combine(BOOL, lambda s, e: s.before(a(s, e), b(s, e), type_), left, right)
        return made if isinstance(op, ast.Lt | ast.Gt) else negation(made)
    raise NormError(f"{type_} cannot be ordered so", hint="numbers and date-times have <, and sets have <=")


def _membership(item: Expr, items: Expr, settled: bool) -> Expr:
    if items.type.kind not in ("set", "any"):
        hint = AS_SET if items.type.kind == "list" else None
        raise NormError(f"`in` needs a set on its right, not {items.type}", hint=hint)
    type_ = comparable(item.type, items.type.item, settled)
    item, items = rescaled(item, type_), rescaled(items, set_of(type_))
    a = item.run
    b = items.run
    return combine(BOOL, lambda s, e: s.has(b(s, e), a(s, e)), item, items)


def comparable(one: Type, other: Type, settled: bool) -> Type:
    """The type in which two values are compared, or `NormError` if they cannot be.

    Once the norm's types are `settled`, a word that the other side can never be is refused as a misspelling.
    """
    for each in (one, other):
        if each.kind in OPAQUE:
            raise NormError(f"rules cannot read {each}", hint="use one_of(['a', 'b']) for a choice")
    if (both := join(one, other)).kind == "map":
        raise NormError("maps cannot be compared", hint="write all(a[k] == b[k] for k in ...)")
    if both.kind in COMPOUNDS:
        hint = "compare their fields, or what you work out from their items"
        raise NormError(f"{both.kind}s cannot be compared", hint=hint)
    if settled and one.kind == other.kind == "word":
        for few, many in ((other.labels, one.labels), (one.labels, other.labels)):
            if not (few <= many or many <= few):
                odd = min(few - many) if len(few) <= len(many) else min(many - few)
                raise NormError(
                    f"'{odd}' can never occur here", hint=suggest(odd, many if odd in few else few)
                )
    return both
