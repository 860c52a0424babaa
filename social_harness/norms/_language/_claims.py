"""The built-in functions that only a claim can use: about honesty, turns and effects."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from social_harness._errors import suggest
from social_harness.norms._errors import UPGRADE, NormError
from social_harness.norms._language._builtins import (
    CLAIM,
    PICK,
    Functions,
    literal,
    marked,
    reads_args,
)
from social_harness.norms._language._compiler import Bindings, Compiler
from social_harness.norms._language._expr import (
    Expr,
    Locals,
    choice,
    combine,
    disjunction,
    rescaled,
)
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import (
    BOOL,
    INT,
    Type,
    join,
)

VERSION_1 = Functions()


def _of_member(name: str, type: Type, compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    """A fact about a member that only a proof knows. The verifier puts it in the scope as a function."""
    who = compiler.expect(node, bound, "member")
    return marked(combine(type, lambda s, e: s.values[f"({name})"](who.run(s, e)), who), CLAIM, f"({name})")


VERSION_1.add("honest(member)")(partial(_of_member, "honest", BOOL))
VERSION_1.add("turns(member)")(partial(_of_member, "turns", INT))


@VERSION_1.add("does(member, 'effect') or does(member, 'effect').arg", 2, 3)
def _does(
    compiler: Compiler, bound: Bindings, node: ast.expr, do: ast.expr, arg: ast.expr | None = None
) -> Expr:
    """Whether a member is due to carry out an effect at the end, or else the value of one of its args."""
    who = compiler.expect(node, bound, "member")
    name = str(literal(do))
    if arg is None:
        return disjunction([test for test, _ in _cases(compiler, who, name)])
    values = _args(compiler, who, name, str(literal(arg)))
    type_ = values[0][2].type
    first = Expr(type_, lambda s, e: type_.default)
    for _, test, value in reversed(values):
        first = choice(test, value, first)
    values = [(place, test, rescaled(value, first.type)) for place, test, value in values]

    def run(s: Scope, e: Locals) -> Any:
        """The arg of the member's first such effect, unless the verifier is trying its others too."""
        found = first.run(s, e)
        for place, test, value in values if PICK in s.values else ():
            picked = s.all([test.run(s, e), s.values[PICK](f"{name} {place}", who.run(s, e))])
            found = s.choose(picked, value.run(s, e), found, first.type)
        return found

    roles = who.type.labels or compiler.names["everyone"].type.item.labels
    return marked(replace(first, run=run), *(reads_args(name, role) for role in roles))


def total_of_effects(compiler: Compiler, bound: Bindings, node: ast.expr, do: ast.expr, arg: str) -> Expr:
    """`sum(does(member, 'effect').arg)`: the sum over all of a member's effects with that name."""
    if compiler.dialect.version == 1:
        raise NormError("version 1 cannot add up a member's effects", hint=UPGRADE)
    values = _args(compiler, compiler.expect(node, bound, "member"), str(literal(do)), arg)
    for _, _, value in values:
        if value.type.kind != "int":
            raise NormError(f"`{arg}` is {value.type}, and only numbers can be added up")
    type_ = reduce(join, (value.type for _, _, value in values))
    parts = [choice(test, rescaled(value, type_), Expr(type_, lambda s, e: 0)) for _, test, value in values]
    return combine(type_, lambda s, e: sum(part.run(s, e) for part in parts), *parts)


def _cases(compiler: Compiler, who: Expr, name: str) -> list[tuple[Expr, Mapping[str, Expr]]]:
    """For each effect with this name at any end: whether it falls on `who`, and its args."""
    if name not in compiler.effects:
        hint = (
            suggest(name, compiler.effects)
            if compiler.effects
            else "only a claim can ask, about an effect at an end"
        )
        raise NormError(f"there is no effect '{name}' to read here", hint=hint)

    def due(end: str, owners: Expr) -> Expr:
        def run(s: Scope, e: Locals) -> Any:
            return s.values["end"] == end and s.has(owners.run(s, e), who.run(s, e))

        return marked(combine(BOOL, run, owners, who), CLAIM)

    return [(due(end, owners), args) for end, owners, args in compiler.effects[name]]


def _args(compiler: Compiler, who: Expr, name: str, key: str) -> list[tuple[int, Expr, Expr]]:
    """For each of the `_cases` that has this arg: its place among them, its test, and the arg's value."""
    cases = _cases(compiler, who, name)
    values = [(place, test, _as(who, args[key])) for place, (test, args) in enumerate(cases) if key in args]
    if not values:
        raise NormError(
            f"'{name}' has no arg `{key}`", hint=suggest(key, {k for _, args in cases for k in args})
        )
    return values


def _as(who: Expr, value: Expr) -> Expr:
    """An effect's arg, worked out with `who` as `me`."""
    return combine(value.type, lambda s, e: value.run(s, {"me": who.run(s, e)}), value, who, size=value.size)
