"""Turns an expression into a closure, and works out its type, what it reads and what it costs on the way.

A norm may come from a stranger, and every member must get the same answer from it in bounded time. So an
expression has Python's syntax, but is never run as Python. `Compiler` walks its syntax tree, and only the
syntax that has a case here exists; operators are in `_operators`, and calls in `_functions`. Each node
becomes an `Expr`, built by `combine` from those of its children. Its closure `run(s, e)` takes a `Scope`
and the local names, such as `me` or a loop's variable. It touches sets, maps and truth values only through
the scope's methods, so the same closure computes a value in the fold and builds a formula in the verifier.

Types are checked here, and whatever is missing at run time reads as its type's default, so a closure cannot
fail. Each `Expr` also lists the names and private fields that it reads, from which the loader decides who is
able to evaluate it. A definition is compiled anew for each list of argument types, and may not be recursive.

The cost model. Loops are over lists, whose greatest length is written in the norm, and over sets. A set is no
larger than the number of values of its sort: the members, or the slots that the opening lists. Those numbers
are not known until a conversation opens, so a cost is a polynomial in them. A node costs one operation and
what its children cost. A loop multiplies its body's cost by the `width` of its set. So

    all(count(m for m in members if s in ask[m].free) > 0 for s in slots)

costs a few operations for each slot, and a few more for each pair of a slot and a member. A definition with
no arguments is remembered by the scope, so it is charged once, to `shared_cost`, and costs one at each use.
`_workload` adds the costs up for a whole conversation, and the fold refuses an opening whose sizes make the
sum too large. No rule is therefore ever stopped by a clock, which would stop members at different places.
"""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from social_harness._errors import suggest
from social_harness.norms._errors import NormError
from social_harness.norms._language._blame import at
from social_harness.norms._language._document import NormDocument
from social_harness.norms._language._domains import ForEach, Record
from social_harness.norms._language._expr import (
    DEPTH_MAX,
    Cost,
    Expr,
    Locals,
    Loop,
    PrivateRead,
    binding,
    choice,
    combine,
    conjunction,
    constant,
    decimal,
    disjunction,
    display,
    each_item_of,
    image,
    local,
    negation,
    parse,
    positions,
    too_large,
    with_factors,
)
from social_harness.norms._language._mistakes import (
    LIST_HINT,
    MAP_HINT,
    no_field,
    no_function,
    not_a_domain,
    wrong_kind,
)
from social_harness.norms._language._operators import AS_SET, binary, comparable, compare
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import (
    ANY,
    ATOMS,
    INT,
    MEMBER,
    OPAQUE,
    Kind,
    Type,
    join,
)

EFFORT_MAX = 20_000  # nodes compiled for one norm: a definition is compiled anew for each type of argument
VOLUME_MAX = 1000  # the verifier and the firewall write out every place in a list

Bindings = Mapping[str, Expr]
"""The local names that an expression can use."""
Function = Callable[["Compiler", list[ast.expr], Bindings], Expr]


@dataclass(frozen=True)
class Dialect:
    """One version of the language. Once released it never changes, since logs are judged by it for good."""

    version: int
    read: Callable[[dict[str, Any]], NormDocument]
    functions: Mapping[str, Function]
    """Its built-in functions. Any other name is free for a norm's own use."""
    domains: Collection[str]
    """Those of the functions that give a domain."""
    later: Collection[str] = ()
    """The functions that only a later version has, for hints."""


@dataclass
class Columns:
    """What expressions can read of a step."""

    types: dict[str, Type]  # of `act` and of each field
    private: bool
    approvals: frozenset[str]  # the acts that need one
    by: Expr | None = None  # not known in the first round


@dataclass
class Compiler:
    """Compiles the expressions of one norm. `declare` and the loader tell it what the norm's names mean."""

    dialect: Dialect
    names: dict[str, Expr] = field(default_factory=dict)  # roles, parameters, facts and listed types
    open_types: dict[str, Type] = field(default_factory=dict)  # the sorts of date-times and names
    records: dict[str, Mapping[str, str]] = field(default_factory=dict)  # the source of each field's domain
    steps: dict[str, Columns] = field(default_factory=dict)
    defines: dict[str, tuple[list[str], str]] = field(default_factory=dict)  # arguments and source
    # For `does`: by an effect's name, each end at which it occurs, with its owners and args there.
    effects: dict[str, list[tuple[str, Expr, Mapping[str, Expr]]]] = field(default_factory=dict)
    settled: bool = False  # whether the types of parameters and fields are final
    compiled: dict[tuple[Any, ...], Expr] = field(default_factory=dict)  # definitions, by name and types
    shared_cost: Cost = field(default_factory=Counter)  # of what is worked out once in a step
    schema_breadth: int = 0  # of the broadest schema that is not a parameter
    _expanding: list[str] = field(default_factory=list)
    _depth: int = 0
    _effort: int = 0

    def compile(self, node: ast.expr, bound: Bindings) -> Expr:
        """Compile any expression, within the limits on depth and on effort for the whole norm."""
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

    def expect(self, node: ast.expr, bound: Bindings, *kinds: Kind) -> Expr:
        """Compile an expression that must be of one of these kinds, with a hint if it is not."""
        made = self.compile(node, bound)
        if made.type.kind not in (*kinds, "any"):
            raise wrong_kind(node, made.type, kinds)
        return made

    def domain(self, node: ast.expr, bound: Bindings) -> Expr:
        """Compile a domain. A type or a value in its place is refused before its names are looked up."""
        inner = node
        while isinstance(inner, ast.DictComp):
            inner = inner.value
        match inner:
            case ast.Name(name) if name == "bool" or name in self.records:
                pass
            case ast.Call(ast.Name(name)) if name in (*self.dialect.domains, *self.dialect.later):
                pass
            case _:
                sets = [name for name, made in self.names.items() if made.type.kind == "set"]
                raise not_a_domain(inner, self.dialect.domains, self.records, [*self.open_types, *sets])
        made = self.expect(node, bound, "domain")
        if made.type.volume > VOLUME_MAX:
            raise NormError(f"its lists and records have room for more than {VOLUME_MAX:,} values")
        return made

    def value(self, node: ast.expr, bound: Bindings) -> Expr:
        """Compile an expression of any type, which must not be a domain."""
        made = self.compile(node, bound)
        if made.type.kind == "domain":
            raise NormError(f"`{ast.unparse(node):.60}` is a domain, which only a field or parameter has")
        return made

    def _node(self, node: ast.expr, bound: Bindings) -> Expr:
        match node:
            case ast.Constant(float(), digits) if self.dialect.version > 1:
                return decimal(str(digits))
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
                return combine(join(INT, number.type), lambda s, e: -number.run(s, e), number)
            case ast.BinOp():
                first = self.expect(node.left, bound, "int", "set")
                second = self.expect(node.right, bound, "int", "set")
                return binary(node, first, second, self.dialect.version)
            case ast.Compare(left, ops, others):
                sides = pairwise(self.value(each, bound) for each in (left, *others))
                return conjunction(
                    [compare(op, *pair, self.settled) for op, pair in zip(ops, sides, strict=True)]
                )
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
                return self._call(name, args, bound)
            case ast.Call(ast.Attribute(attr="keys" | "values" | "items")):
                raise NormError("a map has no methods", hint=MAP_HINT)
        advice = "write [] for the empty set" if isinstance(node, ast.Dict) else None
        raise NormError(f"`{ast.unparse(node):.60}` is not part of the language", hint=advice)

    def _call(self, name: str, args: list[ast.expr], bound: Bindings) -> Expr:
        functions = self.dialect.functions
        if name not in functions:
            raise no_function(name, [*functions, *self.defines], self.dialect.later)
        return functions[name](self, args, bound)

    def _name(self, name: str, bound: Bindings) -> Expr:
        """What a name means. A local name hides the norm's own."""
        if found := bound.get(name) or self.names.get(name):
            return found
        if name in self.defines:
            return self._define(name, [])
        if name == "bool":
            return self._call(name, [], bound)
        if name in self.records:
            return self._record(name)
        if name in self.steps:
            raise NormError(f"`{name}` is a step, not a value", hint=f"write {name}[member].act")
        if name in self.open_types:
            hint = f"declare a parameter as some_of({name}), and use that"
            raise NormError(f"`{name}` has no end of values, so only a domain can name it", hint=hint)
        known = [*bound, *self.names, *self.defines, *self.steps, *self.open_types, *self.records]
        spoken = [self.names["end"].type, *(step.types["act"] for step in self.steps.values())]
        hints = {
            "me": "`me` is known in an act's rules and an effect's args; a definition needs it passed in",
            **{word.lower(): f"write {word}" for word in ("True", "False", "None")},
            **{word: f"put it in quotes: '{word}'" for each in spoken for word in each.labels},
        }
        raise NormError(f"unknown name `{name}`", hint=hints.get(name) or suggest(name, known))

    def _define(self, name: str, args: list[Expr]) -> Expr:
        """A use of a definition. The scope remembers its result, if the arguments are plain values."""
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

        made = replace(combine(body.type, run, body, *args, size=body.size), alias=body.alias)
        return with_factors(made, body.factors * max([1, *(arg.factors for arg in args)]))

    def _record(self, name: str) -> Expr:
        """The domain of one of the norm's records."""
        if name in self._expanding:
            raise NormError(f"`{name}` is defined in terms of itself", hint="a record cannot be recursive")
        self._expanding.append(name)
        fields = {}
        for key, source in self.records[name].items():
            with at(f"types.{name}.{key}", source):
                fields[key] = self.domain(parse(source), {})
        self._expanding.pop()
        type_ = Type(
            "record", name, parts=tuple(made.type.item for made in fields.values()), names=(*fields,)
        )

        def run(s: Scope, e: Locals) -> Record:
            return Record(type_, {key: made.run(s, e) for key, made in fields.items()})

        return combine(Type("domain", parts=(type_,)), run, *fields.values())

    def loop(self, node: ast.expr, bound: Bindings, *kinds: Kind) -> Loop:
        """Read a comprehension, or a plain set as `x for x in it`."""
        if not isinstance(node, ast.SetComp | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            node = each_item_of(node)
        head, *more = node.generators
        if more or head.is_async or not isinstance(head.target, ast.Name) or head.target.id == "me":
            hint = "nest them: all(all(... for b in B) for a in A)"
            raise NormError("a comprehension has one `for`, over one name other than `me`", hint=hint)
        variable = head.target.id
        source = self.expect(head.iter, bound, "set", "list")
        if self.settled and source.type.item == ANY:  # its items would pass for any type at all
            raise NormError(
                f"`{ast.unparse(head.iter):.60}` is always empty, so there is nothing to go through"
            )
        inner = {**bound, variable: replace(local(variable, source.type.item), locals=frozenset())}
        positional = source.type.kind == "list"
        whole = items = positions(source) if positional else source
        if head.ifs:
            test = conjunction([self.expect(each, inner, "bool") for each in head.ifs])
            passes = binding(source, variable, test)
            items = combine(
                whole.type,
                lambda s, e: s.select(whole.run(s, e), passes(s, e)),
                whole,
                each=(test,),
                size=whole.size,
            )
        element = node.value if isinstance(node, ast.DictComp) else node.elt
        body = self.expect(element, inner, *kinds) if kinds else self.compile(element, inner)
        return Loop(items, body, binding(source, variable, body), body is inner[variable], positional)

    def _map(self, node: ast.DictComp, bound: Bindings) -> Expr:
        """`{k: ... for k in S}`: a map, or the domain of one if the entries are domains."""
        keys, body, bind, _, positional = self.loop(node, bound)
        if positional:
            raise NormError("a map's keys come from a set, not a list", hint=AS_SET)
        if ast.unparse(node.key) != ast.unparse(node.generators[0].target) or keys.type.item.kind == "int":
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

    def _lookup(self, value: ast.expr, index: ast.expr, bound: Bindings) -> Expr:
        """`map[key]`. For a step's field the key is noted, since a member may see just its own entry."""
        key = self.value(index, bound)
        if isinstance(value, ast.Attribute):
            table = self._attribute(value, bound, key.alias)
        else:
            table = self.compile(value, bound)
        if table.type.kind not in ("map", "any"):
            hint = LIST_HINT if table.type.kind == "list" else None
            raise NormError(
                f"`{ast.unparse(value):.60}` is {table.type}, but only a map has entries", hint=hint
            )
        if key.type.kind not in (*ATOMS, "any"):
            raise wrong_kind(index, key.type, ATOMS)
        comparable(table.type.key, key.type, self.settled)
        item = table.type.item
        run_table = table.run
        run_key = key.run
        return combine(
            item, lambda s, e: s.lookup(run_table(s, e), run_key(s, e), item), table, key, size=table.size
        )

    def _attribute(self, node: ast.Attribute, bound: Bindings, entry: str | None = None) -> Expr:
        """`step.field`, `step[member].field`, `does(...).arg` or `record.field`."""
        match node.value:
            case ast.Call(ast.Name("does"), [who, do], []):
                return self._call("does", [who, do, ast.Constant(node.attr)], bound)
            case ast.Name(step) if not self._is_value(step, bound):
                return self._cell(step, None, node.attr, entry)
            case ast.Subscript(ast.Name(step), index) if not self._is_value(step, bound):
                return self._cell(step, self.expect(index, bound, "member"), node.attr, entry)
        if self.dialect.version == 1:
            raise NormError(f"`.{node.attr}` must follow a step", hint=f"write step[member].{node.attr}")
        record = self.value(node.value, bound)
        name = node.attr
        if record.type != ANY and name not in record.type.fields:
            raise no_field(node, record.type)
        run = record.run
        return combine(record.type.fields.get(name, ANY), lambda s, e: run(s, e)[name], record)

    def _is_value(self, name: str, bound: Bindings) -> bool:
        """Whether a name before a dot is no step. A local name hides a step only if it can be a record."""
        if self.dialect.version == 1:
            return False
        if name in self.steps:
            return name in bound and not bound[name].type.kinds.isdisjoint(["record", "any"])
        return name in bound or name in self.names or name in self.defines

    def _cell(self, step: str, who: Expr | None, name: str, entry: str | None = None) -> Expr:
        """One field of one member's reply in a step. With no `who`, that is the step's only speaker."""
        if step not in self.steps:
            raise NormError(f"there is no step `{step}`", hint=suggest(step, self.steps))
        columns = self.steps[step]
        if name == "approved":
            acts = display([constant(act) for act in sorted(columns.approvals)])
            return compare(ast.In(), self._cell(step, who, "act"), acts, self.settled)
        if name not in columns.types:
            raise NormError(f"no act in `{step}` has a field `{name}`", hint=suggest(name, columns.types))
        sole = who is None
        if who is None:
            if columns.by and columns.by.type.kind == "set":
                hint = f"say whose: {step}[m].{name}, as in any({step}[m].{name} == ... for m in ...)"
                raise NormError(f"`{step}` has many speakers, so `{step}.{name}` means nothing", hint=hint)
            alias = columns.by.alias if columns.by else None
            who = Expr(MEMBER, lambda s, e: s.values[step].speaker, alias=alias)
        type_ = columns.types[name]
        member = who.run
        made = combine(type_, lambda s, e: s.cell(s.values[step], member(s, e), name, type_), who)
        read = PrivateRead(step, who.alias, entry, sole)
        private_reads = {read} if columns.private and name != "act" else set()
        return replace(made, names=made.names | {step}, private_reads=made.private_reads | private_reads)
