"""Turns an expression into a closure, inferring and checking its type on the way.

Only the syntax that has a case here exists. Calls are in `_functions`.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from social_harness._errors import suggest
from social_harness.norms._errors import NormError
from social_harness.norms._language._domains import ForEach
from social_harness.norms._language._expr import (
    DEPTH_MAX,
    Cost,
    Expr,
    Locals,
    Secret,
    combine,
    parse,
    too_large,
)
from social_harness.norms._language._scope import Body, Scope
from social_harness.norms._language._types import (
    ANY,
    ATOMS,
    BOOL,
    INT,
    INT_MAX,
    MEMBER,
    NONE,
    OPAQUE,
    Type,
    join,
    set_of,
    words,
)

FACTOR_MAX = 1_000_000
EFFORT_MAX = 20_000  # nodes compiled for one norm: a definition is compiled anew for each type of argument

Bound = Mapping[str, Expr]
Function = Callable[["Compiler", list[ast.expr], Bound], Expr]

_MAP_HINT = "go through a map by its keys, as in sum(share[m] for m in members)"
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ORDER = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


@dataclass
class Columns:
    """What expressions can read of a step."""

    types: dict[str, Type]  # of `act` and of each field
    private: bool
    approvals: frozenset[str]  # the acts that need one
    by: Expr | None = None  # not known in the first round


class Loop(NamedTuple):
    """`body for x in items if ...`."""

    items: Expr
    body: Expr
    bind: Callable[[Scope, Locals], Body]
    plain: bool  # the body is just `x`


@dataclass
class Compiler:
    """Holds the names of one norm."""

    functions: Mapping[str, Function]
    names: dict[str, Expr] = field(default_factory=dict)
    open_types: dict[str, Type] = field(default_factory=dict)
    steps: dict[str, Columns] = field(default_factory=dict)
    defines: dict[str, tuple[list[str], str]] = field(default_factory=dict)
    effects: dict[str, list[tuple[str, Expr, Mapping[str, Expr]]]] = field(default_factory=dict)
    settled: bool = False  # whether the types of parameters and fields are final
    compiled: dict[tuple[Any, ...], Expr] = field(default_factory=dict)
    shared_cost: Cost = field(default_factory=Counter)  # of what is worked out once in a step
    _expanding: list[str] = field(default_factory=list)
    _depth: int = 0
    _effort: int = 0

    def compile(self, node: ast.expr, bound: Bound) -> Expr:
        self._depth += 1
        self._effort += 1
        try:
            if self._effort > EFFORT_MAX:
                raise NormError(f"the norm's expressions come to more than {EFFORT_MAX:,} parts")
            if self._depth > DEPTH_MAX:
                raise too_large()
            return self._node(node, bound)
        finally:
            self._depth -= 1

    def expect(self, node: ast.expr, bound: Bound, *kinds: str) -> Expr:
        made = self.compile(node, bound)
        if made.type.kind not in (*kinds, "any"):
            wanted = " or ".join(kinds) if len(kinds) < 4 else "a single value"
            hint = None
            if made.type.kind in OPAQUE:
                hint = "rules cannot read free text or JSON; use one_of(...) for a choice"
            elif kinds == ("bool",):
                hint = "compare it with something, as in len(x) > 0 or x != None"
            elif (made.type.kind, kinds) == ("set", ("member",)):
                hint = f"take one at a time, as in all(... for m in {ast.unparse(node):.60})"
            elif made.type.kind == "map":
                hint = _MAP_HINT
            raise NormError(f"`{ast.unparse(node):.60}` is {made.type}, but {wanted} is needed", hint=hint)
        return made

    def value(self, node: ast.expr, bound: Bound) -> Expr:
        made = self.compile(node, bound)
        if made.type.kind == "domain":
            raise NormError(f"`{ast.unparse(node):.60}` is a domain, which only a field or parameter has")
        return made

    def _node(self, node: ast.expr, bound: Bound) -> Expr:
        match node:
            case ast.Constant(value):
                return constant(value)
            case ast.Name(name):
                return self._name(name, bound)
            case ast.BoolOp(op, values):
                parts = [self.expect(each, bound, "bool") for each in values]
                return conjunction(parts) if isinstance(op, ast.And) else disjunction(parts)
            case ast.UnaryOp(ast.Not(), operand):
                return negation(self.expect(operand, bound, "bool"))
            case ast.UnaryOp(ast.USub(), operand):
                number = self.expect(operand, bound, "int")
                return combine(INT, lambda s, e: -number.run(s, e), number)
            case ast.BinOp():
                return self._binary(node, bound)
            case ast.Compare(left, ops, others):
                sides = pairwise(self.value(each, bound) for each in (left, *others))
                return conjunction([self._compare(op, *pair) for op, pair in zip(ops, sides, strict=True)])
            case ast.IfExp(test, body, orelse):
                return choice(
                    self.expect(test, bound, "bool"), self.value(body, bound), self.value(orelse, bound)
                )
            case ast.Set(items) | ast.List(items) | ast.Tuple(items):
                return display([self.expect(each, bound, *ATOMS, "int") for each in items])
            case ast.SetComp() | ast.ListComp() | ast.GeneratorExp():
                return image(self.loop(node, bound, *ATOMS, "int"))
            case ast.DictComp():
                return self._map(node, bound)
            case ast.Subscript(value, index):
                return self._lookup(value, index, bound)
            case ast.Attribute():
                return self._attribute(node, bound)
            case ast.Call(ast.Name(name), args, []) if name in self.defines:
                return self._define(name, [self.value(each, bound) for each in args])
            case ast.Call(ast.Name(name), args, []):
                if name not in self.functions:
                    hint = suggest(name, [*self.functions, *self.defines])
                    raise NormError(f"there is no function `{name}`", hint=hint)
                return self.functions[name](self, args, bound)
            case ast.Call(ast.Attribute(attr="keys" | "values" | "items")):
                raise NormError("a map has no methods", hint=_MAP_HINT)
        advice = "write [] for the empty set" if isinstance(node, ast.Dict) else None
        raise NormError(f"`{ast.unparse(node):.60}` is not part of the language", hint=advice)

    def _name(self, name: str, bound: Bound) -> Expr:
        if found := bound.get(name) or self.names.get(name):
            return found
        if name in self.defines:
            return self._define(name, [])
        if name == "bool":
            return self.functions[name](self, [], bound)
        if name in self.steps:
            raise NormError(f"`{name}` is a step, not a value", hint=f"write {name}[member].act")
        if name in self.open_types:
            hint = f"declare a parameter as some_of({name}), and use that"
            raise NormError(f"`{name}` has no end of values, so only a domain can name it", hint=hint)
        known = [*bound, *self.names, *self.defines, *self.steps, *self.open_types]
        spoken = [self.names["end"].type, *(step.types["act"] for step in self.steps.values())]
        hints = {
            "me": "`me` is known in an act's rules and an effect's args; a definition needs it passed in",
            **{word.lower(): f"write {word}" for word in ("True", "False", "None")},
            **{word: f"put it in quotes: '{word}'" for each in spoken for word in each.labels},
        }
        raise NormError(f"unknown name `{name}`", hint=hints.get(name) or suggest(name, known))

    def _define(self, name: str, args: list[Expr]) -> Expr:
        formals, source = self.defines[name]
        if len(args) != len(formals):
            raise NormError(f"`{name}` takes {len(formals)} argument(s), not {len(args)}")
        signature = (name, *((arg.type, arg.alias, arg.size) for arg in args))
        if signature not in self.compiled:
            if name in self._expanding:
                raise NormError(
                    f"`{name}` is defined in terms of itself", hint="a definition cannot be recursive"
                )
            self._expanding.append(name)
            try:
                inner = {
                    f: local(f, arg.type, arg.alias, arg.size) for f, arg in zip(formals, args, strict=True)
                }
                body = replace(self.value(parse(source), inner), locals=frozenset())
            except NormError as error:
                error.place = error.place or f"define.{name}"
                raise
            finally:
                self._expanding.pop()
            if not args:
                self.shared_cost += body.cost
                body = replace(body, cost=Counter({(): 1}), loops=0)
            self.compiled[signature] = body
        body = self.compiled[signature]
        scalars = not any(arg.type.parts or arg.type.kind in OPAQUE for arg in args)

        def run(scope: Scope, env: Locals) -> Any:
            values = [arg.run(scope, env) for arg in args]
            if not scalars:
                return body.run(scope, dict(zip(formals, values, strict=True)))
            key = (id(body), *map(scope.key, values))
            if key not in scope.memo:  # the arguments are kept so that their identities stay theirs
                scope.memo[key] = body.run(scope, dict(zip(formals, values, strict=True))), values
            return scope.memo[key][0]

        return replace(combine(body.type, run, body, *args, size=body.size), alias=body.alias)

    def _binary(self, node: ast.BinOp, bound: Bound) -> Expr:
        left, right = (self.expect(each, bound, "int", "set") for each in (node.left, node.right))
        type_, a, b = join(left.type, right.type), left.run, right.run
        if type_.kind != "set" and (apply := _ARITHMETIC.get(type(node.op))):
            factors = [each.value for each in (node.left, node.right) if isinstance(each, ast.Constant)]
            if apply is operator.mul and not any(isinstance(n, int) and n <= FACTOR_MAX for n in factors):
                raise NormError(f"one side of `*` must be a plain number, up to {FACTOR_MAX:,}")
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
        raise NormError(f"`{ast.unparse(node):.60}` is not part of the language", hint=hint)

    def _compare(self, op: ast.cmpop, left: Expr, right: Expr) -> Expr:
        a, b = left.run, right.run
        if isinstance(op, ast.In | ast.NotIn):
            if right.type.kind not in ("set", "any"):
                raise NormError(f"`in` needs a set on its right, not {right.type}")
            self._comparable(left.type, right.type.item)
            made = combine(BOOL, lambda s, e: s.has(b(s, e), a(s, e)), left, right)
            return made if isinstance(op, ast.In) else negation(made)
        type_ = self._comparable(left.type, right.type)
        each = () if type_.kind == "set" else None
        if isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
            made = combine(BOOL, lambda s, e: s.equal(a(s, e), b(s, e), type_), left, right, each=each)
            return made if isinstance(op, ast.Eq | ast.Is) else negation(made)
        if type_.kind in ("int", "any"):
            apply = _ORDER[type(op)]
            return combine(BOOL, lambda s, e: apply(a(s, e), b(s, e)), left, right)
        if type_.kind == "set" and isinstance(op, ast.LtE | ast.GtE):
            a, b = (a, b) if isinstance(op, ast.LtE) else (b, a)
            return combine(BOOL, lambda s, e: s.subset(a(s, e), b(s, e)), left, right, each=each)
        if type_.kind == "date-time":
            a, b = (a, b) if isinstance(op, ast.Lt | ast.GtE) else (b, a)
            made = combine(BOOL, lambda s, e: s.before(a(s, e), b(s, e), type_), left, right)
            return made if isinstance(op, ast.Lt | ast.Gt) else negation(made)
        raise NormError(
            f"{type_} cannot be ordered so", hint="numbers and date-times have <, and sets have <="
        )

    def _comparable(self, one: Type, other: Type) -> Type:
        for each in (one, other):
            if each.kind in OPAQUE:
                raise NormError(f"rules cannot read {each}", hint="use one_of(['a', 'b']) for a choice")
        if (both := join(one, other)).kind == "map":
            raise NormError("maps cannot be compared", hint="write all(a[k] == b[k] for k in ...)")
        if self.settled and one.kind == other.kind == "word":
            for few, many in ((other.labels, one.labels), (one.labels, other.labels)):
                if not (few <= many or many <= few):
                    odd = min(few - many) if len(few) <= len(many) else min(many - few)
                    raise NormError(
                        f"'{odd}' can never occur here", hint=suggest(odd, many if odd in few else few)
                    )
        return both

    def loop(self, node: ast.expr, bound: Bound, *kinds: str) -> Loop:
        """Read a comprehension, or a plain set as `x for x in it`."""
        if not isinstance(node, ast.SetComp | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            name = ast.Name("each item")
            node = ast.GeneratorExp(name, [ast.comprehension(name, node, [], 0)])
        head, *more = node.generators
        if more or head.is_async or not isinstance(head.target, ast.Name) or head.target.id == "me":
            hint = "nest them: all(all(... for b in B) for a in A)"
            raise NormError("a comprehension has one `for`, over one name other than `me`", hint=hint)
        variable, source = head.target.id, self.expect(head.iter, bound, "set")
        if self.settled and source.type.item == ANY:  # its items would pass for any type at all
            raise NormError(
                f"`{ast.unparse(head.iter):.60}` is always empty, so there is nothing to go through"
            )
        inner = {**bound, variable: replace(local(variable, source.type.item), locals=frozenset())}
        items = source
        if head.ifs:
            test = conjunction([self.expect(each, inner, "bool") for each in head.ifs])
            passes = test.run
            items = combine(
                source.type,
                lambda s, e: s.select(source.run(s, e), lambda x: passes(s, {**e, variable: x})),
                source,
                each=(test,),
                size=source.size,
            )
        element = node.value if isinstance(node, ast.DictComp) else node.elt
        body = self.expect(element, inner, *kinds) if kinds else self.compile(element, inner)
        run, plain = body.run, body is inner[variable]
        return Loop(items, body, lambda s, e: lambda x: run(s, {**e, variable: x}), plain)

    def _map(self, node: ast.DictComp, bound: Bound) -> Expr:
        keys, body, bind, _ = self.loop(node, bound)
        if ast.unparse(node.key) != ast.unparse(node.generators[0].target) or keys.type.item == INT:
            raise NormError(
                "a map's key is the name after `for`, and is no number", hint="write {k: ... for k in S}"
            )
        if body.type.kind == "domain":
            type_ = Type("map", parts=(keys.type.item, body.type.item))
            domain = Type("domain", parts=(type_,))
            return combine(
                domain, lambda s, e: ForEach(type_, keys.run(s, e), bind(s, e)), keys, each=(body,)
            )
        type_ = Type("map", parts=(keys.type.item, body.type))
        size = body.width if body.type.kind == "set" else body.size
        return combine(
            type_, lambda s, e: s.tabulate(keys.run(s, e), bind(s, e), type_), keys, each=(body,), size=size
        )

    def _lookup(self, value: ast.expr, index: ast.expr, bound: Bound) -> Expr:
        key = self.expect(index, bound, *ATOMS)
        if isinstance(value, ast.Attribute):
            table = self._attribute(value, bound, key.alias)
        else:
            table = self.compile(value, bound)
        if table.type.kind not in ("map", "any"):
            raise NormError(f"`{ast.unparse(value):.60}` is {table.type}, but only a map has entries")
        self._comparable(table.type.key, key.type)
        item, a, b = table.type.item, table.run, key.run
        return combine(item, lambda s, e: s.lookup(a(s, e), b(s, e), item), table, key, size=table.size)

    def _attribute(self, node: ast.Attribute, bound: Bound, entry: str | None = None) -> Expr:
        match node.value:
            case ast.Call(ast.Name("does"), [who, do], []):
                return self.functions["does"](self, [who, do, ast.Constant(node.attr)], bound)
            case ast.Name(step):
                return self._cell(step, None, node.attr, entry)
            case ast.Subscript(ast.Name(step), index):
                return self._cell(step, self.expect(index, bound, "member"), node.attr, entry)
        raise NormError(f"`.{node.attr}` must follow a step", hint=f"write step[member].{node.attr}")

    def _cell(self, step: str, who: Expr | None, name: str, entry: str | None = None) -> Expr:
        if step not in self.steps:
            raise NormError(f"there is no step `{step}`", hint=suggest(step, self.steps))
        columns = self.steps[step]
        if name == "approved":
            acts = display([constant(act) for act in sorted(columns.approvals)])
            return self._compare(ast.In(), self._cell(step, who, "act"), acts)
        if name not in columns.types:
            raise NormError(f"no act in `{step}` has a field `{name}`", hint=suggest(name, columns.types))
        if who is None:
            if columns.by and columns.by.type.kind == "set":
                hint = f"say whose: {step}[m].{name}, as in any({step}[m].{name} == ... for m in ...)"
                raise NormError(f"`{step}` has many speakers, so `{step}.{name}` means nothing", hint=hint)
            alias = columns.by.alias if columns.by else None
            who = Expr(MEMBER, lambda s, e: s.values[step].speaker, alias=alias)
        type_, member = columns.types[name], who.run
        made = combine(type_, lambda s, e: s.cell(s.values[step], member(s, e), name, type_), who)
        secrets = {Secret(step, who.alias, entry)} if columns.private and name != "act" else set()
        return replace(made, names=made.names | {step}, secrets=made.secrets | secrets)


def constant(value: object) -> Expr:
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
