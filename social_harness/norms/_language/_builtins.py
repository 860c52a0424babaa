"""What the modules with built-in functions share: a table to put them in, and marks for what they read."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from social_harness.norms._errors import NormError
from social_harness.norms._language._compiler import Bindings, Compiler, Function
from social_harness.norms._language._expr import Expr

# Marks among an expression's `names`, which no name in a norm can spell.
CLAIM = "(claim)"  # it reads what is known only in a proof
HONEST = "(honest)"
OPEN = "(open)"  # a speaker may bring in values of its own
SPACED = "(spaced)"

PICK = "(pick)"
"""In a proof's scope: a function that says whether to read a member's args from one effect of several."""


def reads_args(do: str, role: str) -> str:
    """The mark of an expression that reads an arg of the effect `do`, as a member in this role has it."""
    return f"(does {do} {role})"


Make = Callable[..., Expr]


class Functions(dict[str, Function]):
    """Built-in functions by name."""

    def add(self, usage: str, *counts: int) -> Callable[[Make], Make]:
        """Register a function, which takes as many arguments as `usage` shows unless `counts` says so."""

        def register(make: Make) -> Make:
            def call(compiler: Compiler, args: list[ast.expr], bound: Bindings) -> Expr:
                if len(args) not in (counts or [usage.count(",") + 1]):
                    raise NormError("the number of arguments is wrong", hint=f"write {usage}")
                return make(compiler, bound, *args)

            self[usage.partition("(")[0]] = call
            return make

        return register


def marked(made: Expr, *marks: str) -> Expr:
    """The expression with marks such as `CLAIM`, which every expression that contains it inherits."""
    return replace(made, names=made.names | set(marks))


def literal(node: ast.expr) -> Any:
    """The value of an argument that has to be written out."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, SyntaxError):
        raise NormError(f"`{ast.unparse(node):.60}` must be written out, not computed") from None


def whole(node: ast.expr, what: str, low: int, high: int) -> int:
    """An argument that has to be a whole number in this range, written out."""
    if type(value := literal(node)) is not int or not low <= value <= high:
        raise NormError(f"{what} is from {low} to {high:,}")
    return value
