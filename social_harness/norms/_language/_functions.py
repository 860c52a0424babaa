"""The language's built-in functions, domains among them."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from social_harness._errors import suggest
from social_harness.norms._errors import Illegal, NormError
from social_harness.norms._language import _domains as domains
from social_harness.norms._language._compiler import Bindings, Compiler, Function
from social_harness.norms._language._expr import (
    Expr,
    Locals,
    choice,
    combine,
    constant,
    disjunction,
    display,
    image,
    negation,
)
from social_harness.norms._language._jsonschema import SCHEMA_VALUES_MAX, breadth, read_schema
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import (
    ATOMS,
    BOOL,
    DIGEST,
    INT,
    JSON,
    SCHEMA,
    TEXT,
    TEXT_CHARS_MAX,
    Type,
    set_of,
)

FUNCTIONS: dict[str, Function] = {}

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


def function(usage: str, *counts: int) -> Callable[[Callable[..., Expr]], Callable[..., Expr]]:
    """Register a function, which takes as many arguments as `usage` shows unless `counts` says otherwise."""

    def register(make: Callable[..., Expr]) -> Callable[..., Expr]:
        def call(compiler: Compiler, args: list[ast.expr], bound: Bindings) -> Expr:
            if len(args) not in (counts or [usage.count(",") + 1]):
                raise NormError("the number of arguments is wrong", hint=f"write {usage}")
            return make(compiler, bound, *args)

        FUNCTIONS[usage.partition("(")[0]] = call
        return make

    return register


def _marked(made: Expr, *marks: str) -> Expr:
    """The expression with marks such as `CLAIM`, which every expression that contains it inherits."""
    return replace(made, names=made.names | set(marks))


@function("all(test for x in S)")
def _all(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, _ = compiler.loop(node, bound, "bool")
    return combine(BOOL, lambda s, e: s.every(items.run(s, e), bind(s, e)), items, each=(body,))


@function("any(test for x in S)")
def _any(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, _ = compiler.loop(node, bound, "bool")

    def run(s: Scope, e: Locals) -> Any:
        test = bind(s, e)
        return s.negate(s.every(items.run(s, e), lambda x: s.negate(test(x))))

    return combine(BOOL, run, items, each=(body,))


@function("len(S)")
@function("count(x for x in S if test)")
def _count(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    if isinstance(node, ast.GeneratorExp | ast.ListComp):
        loop = compiler.loop(node, bound)
        if not loop.plain:  # it could mean the true ones, the distinct ones or all of them
            raise NormError("it is not clear what to count", hint="write count(x for x in S if ...)")
        items = loop.items
    else:
        items = compiler.expect(node, bound, "set")
    return combine(INT, lambda s, e: s.size(items.run(s, e)), items)


@function("sum(number for x in S)")
def _sum(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    if isinstance(node, ast.List | ast.Tuple):
        raise NormError("a list is a set, in which equal numbers count once", hint="write a + b")
    items, body, bind, _ = compiler.loop(_distinct(node), bound, "int")
    return combine(INT, lambda s, e: s.total(items.run(s, e), bind(s, e)), items, each=(body,))


def _distinct(node: ast.expr) -> ast.expr:
    """`sum({... for ...})` adds each distinct number once, as it does in Python."""
    name = ast.Name("each item")
    return (
        ast.GeneratorExp(name, [ast.comprehension(name, node, [], 0)])
        if isinstance(node, ast.SetComp)
        else node
    )


@function("argmax(score for x in S)")
def _argmax(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    items, body, bind, _ = compiler.loop(node, bound, "int")
    if items.type.item == INT:
        raise NormError("argmax chooses among members, date-times or names", hint="use max for numbers")
    return combine(items.type.item, lambda s, e: s.best(items.run(s, e), bind(s, e)), items, each=(body,))


def _extreme(sign: int, compiler: Compiler, bound: Bindings, *nodes: ast.expr) -> Expr:
    """`max` if `sign` is 1, and `min` if it is -1."""
    loop = compiler.loop(nodes[0] if len(nodes) == 1 else ast.Set(list(nodes)), bound, "int", "date-time")
    items, body, bind, _ = loop
    if body.type.kind == "date-time":
        moments = image(loop)
        return combine(body.type, lambda s, e: s.extreme(moments.run(s, e), sign > 0), moments, each=())

    def run(s: Scope, e: Locals) -> Any:
        score = bind(s, e)
        return sign * s.peak(items.run(s, e), lambda x: sign * score(x))

    return combine(body.type, run, items, each=(body,))


function("max(value for x in S) or max(a, b)", *range(1, 9))(partial(_extreme, 1))
function("min(value for x in S) or min(a, b)", *range(1, 9))(partial(_extreme, -1))


@function("implies(a, b)")
def _implies(compiler: Compiler, bound: Bindings, premise: ast.expr, conclusion: ast.expr) -> Expr:
    one, other = (compiler.expect(each, bound, "bool") for each in (premise, conclusion))
    return disjunction([negation(one), other])


@function("digest(step)")
def _digest(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    step = ast.unparse(node)
    if step not in compiler.steps or compiler.steps[step].private:
        public = [name for name, columns in compiler.steps.items() if not columns.private]
        raise NormError("digest takes the name of a public step", hint=suggest(step, public))
    return Expr(DIGEST, lambda s, e: s.values[step].digest, names=frozenset([step]))


def _of_member(name: str, type: Type, compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    """A fact about a member that only a proof knows. The verifier puts it in the scope as a function."""
    who = compiler.expect(node, bound, "member")
    return _marked(combine(type, lambda s, e: s.values[f"({name})"](who.run(s, e)), who), CLAIM, f"({name})")


function("honest(member)")(partial(_of_member, "honest", BOOL))
function("turns(member)")(partial(_of_member, "turns", INT))


@function("does(member, 'effect') or does(member, 'effect').arg", 2, 3)
def _does(
    compiler: Compiler, bound: Bindings, node: ast.expr, do: ast.expr, arg: ast.expr | None = None
) -> Expr:
    """Whether a member is due to carry out an effect at the end, or else the value of one of its args."""
    who = compiler.expect(node, bound, "member")
    name = str(_literal(do))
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

        return _marked(combine(BOOL, run, owners, who), CLAIM)

    cases = [(due(end, owners), args) for end, owners, args in compiler.effects[name]]
    if arg is None:
        return disjunction([test for test, _ in cases])
    key = str(_literal(arg))
    values = [(place, test, _as(who, args[key])) for place, (test, args) in enumerate(cases) if key in args]
    if not values:
        raise NormError(
            f"'{name}' has no arg `{key}`", hint=suggest(key, {k for _, args in cases for k in args})
        )
    type_ = values[0][2].type
    first = Expr(type_, lambda s, e: type_.default)
    for _, test, value in reversed(values):
        first = choice(test, value, first)

    def run(s: Scope, e: Locals) -> Any:
        """The arg of the member's first such effect, unless the verifier is trying its others too."""
        found = first.run(s, e)
        for place, test, value in values if PICK in s.values else ():
            picked = s.all([test.run(s, e), s.values[PICK](f"{name} {place}", who.run(s, e))])
            found = s.choose(picked, value.run(s, e), found, first.type)
        return found

    roles = who.type.labels or compiler.names["everyone"].type.item.labels
    return _marked(replace(first, run=run), *(reads_args(name, role) for role in roles))


def _as(who: Expr, value: Expr) -> Expr:
    """An effect's arg, worked out with `who` as `me`."""
    return combine(value.type, lambda s, e: value.run(s, {"me": who.run(s, e)}), value, who, size=value.size)


def _literal(node: ast.expr) -> Any:
    """The value of an argument that has to be written out."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, SyntaxError):
        raise NormError(f"`{ast.unparse(node):.60}` must be written out, not computed") from None


def _domain(type: Type, make: Callable[..., domains.Domain], *parts: Expr) -> Expr:
    """An expression that gives a `Domain` of `type`, which `make` builds from the values of `parts`."""
    runs = [part.run for part in parts]
    each = () if type.kind == "set" and parts[0].type.kind == "set" else None
    return combine(
        Type("domain", parts=(type,)),
        lambda s, e: make(type, *[run(s, e) for run in runs]),
        *parts,
        each=each,
    )


def _options(compiler: Compiler, bound: Bindings, node: ast.expr, numbers: bool = False) -> Expr:
    """The set that a domain chooses from. For a whole type of date-times or names, its value is None."""
    if isinstance(node, ast.Name) and node.id in compiler.open_types:
        return _marked(Expr(set_of(compiler.open_types[node.id]), lambda s, e: None), OPEN)
    options = compiler.expect(node, bound, "set")
    if options.type.item == INT and not numbers:
        raise NormError("only one_of can choose among numbers", hint="use one_of([...]) or int(lo, hi)")
    return options


@function("one_of(S) or one_of(['a', 'b'])", 1)
def _one_of(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node, numbers=True)
    return _domain(options.type.item, domains.OneOf, options)


@function("maybe(S)")
def _maybe(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    return _domain(options.type.item, partial(domains.OneOf, optional=True), options)


@function("some_of(S)")
def _some_of(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    return _domain(set_of(options.type.item), domains.SomeOf, options)


@function("spaced(S, minutes)")
def _spaced(compiler: Compiler, bound: Bindings, node: ast.expr, minutes: ast.expr) -> Expr:
    options = _options(compiler, bound, node)
    if options.type.item.kind not in ("date-time", "any"):
        raise NormError(f"only date-times can be spaced, not {options.type.item}")
    gap = compiler.expect(minutes, bound, "int")
    return _marked(_domain(set_of(options.type.item), domains.SomeOf, options, gap), SPACED)


@function("exactly(value)")
def _exactly(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    value = compiler.expect(node, bound, *ATOMS, "int", "bool", "set")
    if value.type.item == INT:
        raise NormError("a field cannot hold a set of numbers")
    return _domain(value.type, domains.Exactly, value)


@function("int(lo, hi)")
def _int(compiler: Compiler, bound: Bindings, *ends: ast.expr) -> Expr:
    return _domain(INT, domains.Between, *(compiler.expect(each, bound, "int") for each in ends))


@function("text(characters)")
def _text(compiler: Compiler, bound: Bindings, node: ast.expr) -> Expr:
    if type(limit := _literal(node)) is not int or not 0 < limit <= TEXT_CHARS_MAX:
        raise NormError(f"the length of text is from 1 to {TEXT_CHARS_MAX:,}")
    return _domain(TEXT, domains.Text, constant(limit))


@function("json(schema)", 0, 1)
def _json(compiler: Compiler, bound: Bindings, node: ast.expr | None = None) -> Expr:
    if isinstance(node, ast.Name):
        if node.id in bound or node.id not in compiler.names:  # a speaker will give it
            compiler.schema_breadth = SCHEMA_VALUES_MAX
        return _domain(JSON, domains.Json, compiler.expect(node, bound, "schema"))
    try:
        shape = read_schema(_literal(node) if node else {})
    except Illegal as error:
        raise NormError(str(error)) from None
    compiler.schema_breadth = max(compiler.schema_breadth, breadth(shape))
    return _domain(JSON, domains.Json, Expr(SCHEMA, lambda s, e: shape))


function("bool()", 0)(lambda *_: _domain(BOOL, domains.Domain))
function("schema()", 0)(lambda *_: _domain(SCHEMA, domains.Domain))
function("set()", 0)(lambda *_: display([]))
