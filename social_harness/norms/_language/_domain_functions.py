"""The built-in functions that give a domain."""

import ast
from collections.abc import Callable
from functools import partial

from social_harness.norms._errors import Illegal, NormError
from social_harness.norms._language import _domains as domains
from social_harness.norms._language._builtins import (
    OPEN,
    SPACED,
    Functions,
    literal,
    marked,
    whole,
)
from social_harness.norms._language._compiler import Bindings, Compiler
from social_harness.norms._language._expr import (
    Expr,
    Locals,
    combine,
    constant,
    rescaled,
)
from social_harness.norms._language._jsonschema import SCHEMA_VALUES_MAX, breadth, read_schema
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import (
    ATOMS,
    ATTACHMENT,
    BOOL,
    INT,
    JSON,
    PLACES_MAX,
    SCHEMA,
    TEXT,
    TEXT_CHARS_MAX,
    Type,
    number,
    set_of,
)

LENGTH_MAX = 100
MEGABYTES_MAX = 1024

VERSION_1 = Functions()
VERSION_2 = Functions()
"""What version 2 adds."""


def _domain(type: Type, make: Callable[..., domains.Domain], *parts: Expr) -> Expr:
    """An expression that gives a `Domain` of `type`, which `make` builds from the values of `parts`."""
    runs = [part.run for part in parts]
    each = () if type.kind == "set" and parts[0].type.kind == "set" else None

    def build(scope: Scope, env: Locals) -> domains.Domain:
        return make(type, *[run(scope, env) for run in runs])

    def once(scope: Scope, env: Locals) -> domains.Domain:
        if (domain := scope.memo.get(once)) is None:
            domain = scope.memo[once] = build(scope, env)
        return domain

    # One that reads no name, such as `text(2000)`, is the same for every act.
    fixed = not any(part.names or part.locals or part.private_reads for part in parts)
    return combine(Type("domain", parts=(type,)), once if fixed else build, *parts, each=each)


def _options(compiler: Compiler, bound: Bindings, node: ast.expr, numbers: bool = False) -> Expr:
    """The set that a domain chooses from. For a whole type of date-times or names, its value is None."""
    if isinstance(node, ast.Name) and node.id in compiler.open_types:
        return marked(Expr(set_of(compiler.open_types[node.id]), lambda s, e: None), OPEN)
    if isinstance(node, ast.Name) and node.id in compiler.records:
        raise NormError(
            f"`{node.id}` is a record, not a set", hint=f"write {node.id}, or list_of({node.id}, n)"
        )
    options = compiler.expect(node, bound, "set")
    if options.type.item.kind == "int" and not numbers:
        raise NormError("only one_of can choose among numbers", hint="use one_of([...]) or int(lo, hi)")
    return options


@VERSION_1.add("one_of(S) or one_of(['a', 'b'])", 1)
def _one_of(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node, numbers=True)
    return _domain(options.type.item, domains.OneOf, options)


@VERSION_1.add("maybe(S)")
def _maybe(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    return _domain(options.type.item, partial(domains.OneOf, optional=True), options)


@VERSION_1.add("some_of(S)")
def _some_of(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    return _domain(set_of(options.type.item), domains.SomeOf, options)


@VERSION_1.add("spaced(S, minutes)")
def _spaced(compiler: Compiler, bound: Bindings, node: ast.expr, minutes: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    if options.type.item.kind not in ("date-time", "any"):
        raise NormError(f"only date-times can be spaced, not {options.type.item}")
    gap = compiler.expect(minutes, bound, "int")
    if gap.type.places:
        raise NormError("date-times are spaced by a whole number of minutes")
    return marked(_domain(set_of(options.type.item), domains.SomeOf, options, gap), SPACED)


@VERSION_1.add("exactly(value)")
def _exactly(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    value = compiler.expect(node, bound, *ATOMS, "int", "bool", "set")
    if value.type.item.kind == "int":
        raise NormError("a field cannot hold a set of numbers")
    if value.type.places > PLACES_MAX:
        hint = f"write exactly(round({ast.unparse(node):.60}, 2))"
        raise NormError(
            f"a field has at most {PLACES_MAX} decimal places, not {value.type.places}", hint=hint
        )
    return _domain(value.type, domains.Exactly, value)


def _between(type: Type, compiler: Compiler, bound: Bindings, *nodes: ast.expr) -> Expr:
    ends = [compiler.expect(node, bound, "int") for node in nodes]
    for node, end in zip(nodes, ends, strict=True):
        if (places := end.type.places) > type.places:  # rounding it here would be money that nobody sees
            source = f"{ast.unparse(node):.60}"
            raise NormError(
                f"`{source}` has {places} decimal places, and this domain has {type.places or 'none'}",
                hint=f"write decimal(lo, hi, {min(places, PLACES_MAX)}), or round({source}, {type.places})",
            )
    return _domain(type, domains.Between, *(rescaled(end, type) for end in ends))


VERSION_1.add("int(lo, hi)")(partial(_between, INT))


@VERSION_1.add("text(characters)")
def _text(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    return _domain(TEXT, domains.Text, constant(whole(node, "the length of text", 1, TEXT_CHARS_MAX)))


@VERSION_1.add("json(schema)", 0, 1)
def _json(compiler: Compiler, bound: Bindings, node: ast.expr | None = None) -> Expr:
    if isinstance(node, ast.Name):
        if node.id in bound or node.id not in compiler.names:  # a speaker will give it
            compiler.schema_breadth = SCHEMA_VALUES_MAX
        return _domain(JSON, domains.Json, compiler.expect(node, bound, "schema"))
    try:
        shape = read_schema(literal(node) if node else {})
    except Illegal as error:
        raise NormError(str(error)) from None
    compiler.schema_breadth = max(compiler.schema_breadth, breadth(shape))
    return _domain(JSON, domains.Json, Expr(SCHEMA, lambda s, e: shape))


VERSION_1.add("bool()", 0)(lambda *_: _domain(BOOL, domains.Domain))
VERSION_1.add("schema()", 0)(lambda *_: _domain(SCHEMA, domains.Domain))


@VERSION_2.add("decimal(lo, hi) or decimal(lo, hi, places)", 2, 3)
def _decimal(
    compiler: Compiler, bound: Bindings, low: ast.expr, high: ast.expr, digits: ast.expr | None = None
) -> Expr:
    places = whole(digits, "the number of decimal places", 1, PLACES_MAX) if digits else 2
    return _between(number(places), compiler, bound, low, high)


@VERSION_2.add("list_of(DOMAIN, length)")
def _list_of(compiler: Compiler, bound: Bindings, node: ast.expr, most: ast.expr) -> Expr:
    item = compiler.domain(node, bound)
    length = whole(most, "the greatest length of a list", 1, LENGTH_MAX)
    type_ = Type("list", parts=(item.type.item,), length=length)
    room = Expr(set_of(INT), lambda s, e: None, size=("",) * length)  # each item is checked, at a cost
    domain = Type("domain", parts=(type_,))
    return combine(domain, lambda s, e: domains.ListOf(type_, item.run(s, e)), room, each=(item,))


@VERSION_2.add("attachment(megabytes)")
def _attachment(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    megabytes = whole(node, "the size of an attachment, in megabytes,", 1, MEGABYTES_MAX)
    return _domain(ATTACHMENT, domains.File, constant(megabytes << 20))
