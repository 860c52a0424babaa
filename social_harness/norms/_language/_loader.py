"""Compiles a document, and refuses whatever could make members disagree or a proof mislead.

The compiler checks each expression by itself. What is checked here is where it stands: a step's speakers and
edges may read only what everyone knows, an act's rules only what its speaker knows, and an opening no step.
"""

import ast
import re
from dataclasses import replace
from typing import Any

from social_harness._errors import suggest
from social_harness._times import seconds
from social_harness.norms._errors import UPGRADE, Illegal, NormError
from social_harness.norms._language._blame import at
from social_harness.norms._language._builtins import CLAIM, SPACED
from social_harness.norms._language._compiler import Bindings, Dialect
from social_harness.norms._language._declarations import LABEL, NAME, check_known, check_name, declare
from social_harness.norms._language._document import (
    ActTable,
    ClaimTable,
    EdgeTable,
    EffectTable,
    NormDocument,
    StepTable,
)
from social_harness.norms._language._expr import Expr, display, local, parse, variable
from social_harness.norms._language._mistakes import hinting_at_quotes, hinting_at_require
from social_harness.norms._language._parts import (
    ActRule,
    ActSpec,
    ClaimSpec,
    CompiledNorm,
    Edge,
    EffectSpec,
    Step,
)
from social_harness.norms._language._privacy import Viewer, check_privacy
from social_harness.norms._language._types import ANY, INT, JSON, MEMBER, Kind, Type, join, set_of
from social_harness.norms._language._universe import Universe

REPEATS_MAX = 100
ROUNDS_MAX = 8

_NOBODY = Expr(set_of(MEMBER), lambda s, e: s.collect([], MEMBER), source="nobody")


def compile_norm(document: NormDocument, dialect: Dialect) -> CompiledNorm:
    """Compile every expression of a norm. Raises a `NormError` whose place is the dotted key at fault."""
    return _Loader(document, dialect).load()


class _Loader:
    """Holds what is known of one norm while it is compiled. Later parts read the types of earlier ones."""

    def __init__(self, document: NormDocument, dialect: Dialect) -> None:
        self._doc = document
        self._compiler = declare(document, dialect)
        self._params: dict[str, Expr] = {}
        self._steps: dict[str, Step] = {}

    def load(self) -> CompiledNorm:
        doc = self._doc
        compiler = self._compiler
        self._infer_types()
        for name in compiler.records:  # even one that nothing uses yet
            with at(f"types.{name}"):
                compiler.domain(parse(name), {})
        self._params = {
            name: self._opening_domain("params", name, source) for name, source in doc.params.items()
        }
        world = {name: self._opening_domain("world", name, source) for name, source in doc.world.items()}
        require = tuple(self._opening_expr("require", source, "bool") for source in doc.require)
        self._steps = {name: self._step(name, table) for name, table in doc.steps.items()}
        defaults = {name: self._default(name, value) for name, value in doc.defaults.items()}
        ends = {end: tuple(self._effect(end, each) for each in tables) for end, tables in doc.ends.items()}
        for end, effects in ends.items():
            for effect in effects:
                compiler.effects.setdefault(effect.do, []).append((end, effect.who, effect.args))
        public = self._public_definitions()
        claims = {name: self._claim(name, table) for name, table in doc.prove.items()}
        return CompiledNorm(
            params=self._params,
            defaults=defaults,
            world=world,
            require=require,
            steps=self._steps,
            ends=ends,
            claims=claims,
            definitions=doc.define,
            records=compiler.records,
            public=public,
            sorts=compiler.open_types,
            shared_cost=compiler.shared_cost,
            schema_breadth=compiler.schema_breadth,
        )

    def _infer_types(self) -> None:
        """Find the types of parameters and fields. Domains read each other, so repeat until none changes."""
        compiler = self._compiler
        before = None
        for _ in range(ROUNDS_MAX):
            for section in ("params", "world"):
                for name, source in sorted(getattr(self._doc, section).items()):
                    compiler.names[name] = variable(
                        name, self._expr(f"{section}.{name}", source, "domain").type.item
                    )
            for name, step in sorted(self._doc.steps.items()):
                columns = compiler.steps[name]
                columns.by = (
                    _NOBODY if step.by is None else self._expr(f"steps.{name}.by", step.by, "member", "set")
                )
                for act, table in sorted(step.acts.items()):
                    for field, source in sorted(table.fields.items()):
                        path = f"steps.{name}.acts.{act}.fields.{field}"
                        with at(path, source), hinting_at_require(table.fields):
                            check_name(field, reserved=("act", "approved", "me"))
                            found = self._expr(
                                path, source, "domain", bound=self._bind_me(columns.by)
                            ).type.item
                            columns.types[field] = _one_type(field, columns.types[field], found)
            compiler.compiled.clear()
            compiler.shared_cost.clear()
            now = (
                [each.type for each in compiler.names.values()],
                [
                    (dict(each.types), each.by and (each.by.type, each.by.alias))
                    for each in compiler.steps.values()
                ],
            )
            if now == before:
                compiler.settled = True
                return
            before = now
        raise NormError("the domains depend on each other in too long a chain", place="params")

    def _bind_me(self, who: Expr) -> dict[str, Expr]:
        """The local name `me`, as one of the members that `who` gives."""
        return {"me": local("me", who.type.item if who.type.kind == "set" else who.type, "me")}

    def _expr(self, path: str, source: str, *kinds: Kind, bound: Bindings | None = None) -> Expr:
        """Compile the expression at a key of the document. It must be of one of `kinds`, if any are given."""
        with at(path, source):
            compiler = self._compiler
            node = parse(source)
            if kinds == ("domain",):
                made = self._domain(path, node, bound or {})
            else:
                made = (
                    compiler.expect(node, bound or {}, *kinds) if kinds else compiler.value(node, bound or {})
                )
            return replace(made, source=source)

    def _domain(self, path: str, node: ast.expr, bound: Bindings) -> Expr:
        try:
            made = self._compiler.domain(node, bound)
        except NormError as error:
            if path in ("params.require", "world.require"):
                error.hint = "the norm's own `require` goes above the first [table]"
            raise
        if self._compiler.settled:
            if "any" in made.type.kinds:
                hint = "choose from a set that has items"
                raise NormError("the type of its values cannot be worked out", hint=hint)
            if ("schema" in made.type.kinds or SPACED in made.names) and not path.startswith("params."):
                raise NormError("only a parameter can be schema() or spaced(...)")
        return made

    def _proof_only(self, made: Expr, facts: bool = False) -> str | None:
        """What an expression reads that no harness can know, in words. `facts` allows those of `[world]`."""
        if CLAIM in made.names:
            return "honest, turns, does or end, which only a claim can read"
        if not facts and (read := made.names & self._doc.world.keys()):
            return f"`{min(read)}` from [world], which only `should` and claims can read"
        return None

    def _check_readable(self, path: str, made: Expr, viewer: Viewer | None, facts: bool = False) -> Expr:
        """Insist that `viewer`, or else every member, knows all that an expression reads."""
        with at(path, made.source):
            if what := self._proof_only(made, facts):
                raise NormError(f"it reads {what}")
            check_privacy(self._doc, made, viewer)
        return made

    def _opening_expr(self, path: str, source: str, *kinds: Kind) -> Expr:
        """Compile an expression that is worked out at the opening, and so can read no step."""
        made = self._expr(path, source, *kinds)
        with at(path, source):
            if steps := made.names & self._doc.steps.keys():
                raise NormError(
                    f"it reads `{min(steps)}`, but no step has happened when a conversation opens"
                )
        return self._check_readable(path, made, None, facts=path.startswith("world."))

    def _opening_domain(self, section: str, name: str, source: str) -> Expr:
        return self._opening_expr(f"{section}.{name}", source, "domain")

    def _default(self, name: str, value: Any) -> Expr:
        """A parameter's default. A string is an expression or a duration, and anything else is the value."""
        with at(path := f"defaults.{name}"):
            check_known(name, self._params, "parameter")
            type_ = self._params[name].type.item
            is_deadline = any(step.within == name for step in self._steps.values())
            if is_deadline and re.fullmatch(r"\d+ *[a-z][\w ]*", str(value)):
                value = int(seconds(value))
            if not isinstance(value, str):
                if type_.kind not in ("int", "bool"):  # it is read when a conversation opens
                    return Expr(JSON, lambda s, e: value, source=str(value))
                try:
                    held = Universe({}).read(type_, value)
                except Illegal as error:
                    raise NormError(str(error)) from None
                return Expr(type_, lambda s, e: held, source=str(type_.write(held)))
            with hinting_at_quotes(value):
                made = self._opening_expr(path, value)
            if not (
                type_.kind == "json"
                or (type_.kind in ("text", "name", "date-time") and made.type.kind == "word")
            ):
                join(type_, made.type)
            return made

    def _members(self, path: str, source: str) -> Expr:
        """Compile a `by` or a `who`: a member or a set of them, which everyone can work out."""
        made = self._check_readable(path, self._expr(path, source), None)
        with at(path, source):
            if made.type == set_of(ANY) and path.endswith(".by"):
                hint = 'a step in which nobody speaks has `wait = "1d"` in place of `by`, `within` and `acts`'
                hint += f"; {UPGRADE}" if self._compiler.dialect.version == 1 else ""
                raise NormError(f"`{source}` is nobody, so the step would close at once", hint=hint)
            if (made.type.item if made.type.kind == "set" else made.type).kind != "member":
                raise NormError(
                    f"`{source}` is {made.type}, not a member or a set of them", hint="name a role"
                )
        return made

    def _step(self, name: str, table: StepTable) -> Step:
        path = f"steps.{name}"
        by = _NOBODY if table.by is None else self._members(f"{path}.by", table.by)
        reader = None if table.to in ("all", "each") else self._reader(f"{path}.to", table.to)
        with at(f"{path}.acts"):
            if not table.acts and table.wait is None:
                raise NormError("a step needs an act", hint="add one, such as acts.done = {}")
        with at(f"{path}.next"):
            if not table.next or table.next[-1].test is not None or table.next[-1].max is not None:
                raise NormError("the last `next` must have no `if` and no `max`", hint='add { go = "..." }')
        key, within = ("within", table.within) if table.wait is None else ("wait", table.wait)
        return Step(
            name,
            table.about,
            table.mode,
            table.to,
            self._within(f"{path}.{key}", within),
            {act: self._act(name, act, each, by) for act, each in table.acts.items()},
            next(by.type.leaves()).labels,
            by,
            self._compiler.steps[name].types,
            tuple(self._edge(f"{path}.next", each) for each in table.next),
            reader,
        )

    def _reader(self, path: str, source: str) -> Expr:
        """The one member to whom a private step is addressed. In version 1 that is a role."""
        single = [role for role, count in self._doc.roles.items() if count == "one"]
        compiler = self._compiler
        with at(path):
            misspelt = NAME.fullmatch(source) and source not in (*compiler.names, *compiler.defines)
            if misspelt or (compiler.dialect.version == 1 and source not in single):
                named = misspelt or source in self._doc.roles
                hint = suggest(source, ["all", "each", *single]) if named else UPGRADE
                raise NormError(f"`to` is all, each or a role of one member, not {source!r}", hint=hint)
            made = self._check_readable(path, self._expr(path, source), None)
            if made.type.kind != "member":
                hint = 'to tell several, write to = "each", with a field like {m: DOMAIN for m in S}'
                raise NormError(f"`to` is all, each or one member, and `{source}` is {made.type}", hint=hint)
            return made

    def _within(self, path: str, within: str | int | None) -> float | str | None:
        """A step's deadline: seconds, or the name of the parameter that gives them."""
        with at(path):
            if within is None or (within in self._params and self._params[within].type.item == INT):
                return within
            if isinstance(within, str) and NAME.fullmatch(within):
                hint = 'write it like "10m", or name a parameter of domain int(lo, hi) that counts seconds'
                raise NormError(f"`{within}` is neither a duration nor a whole-number parameter", hint=hint)
            if (length := seconds(within)) <= 0:
                raise NormError("a deadline of no time lets nobody speak")
            return length

    def _act(self, step: str, name: str, table: ActTable, by: Expr) -> ActSpec:
        path = f"steps.{step}.acts.{name}"
        columns = self._compiler.steps[step]
        me = self._bind_me(by)
        speaker = Viewer(by, step)
        with at(path):
            check_name(name, LABEL, ["silent"])
        fields = {field: columns.types[field] for field in table.fields}
        if table.holds is not None:
            with at(f"{path}.holds"):
                check_known(table.holds, fields, "field")
                if "record" in fields[table.holds].kinds:
                    raise NormError("a record cannot be held", hint="give what is held a field of its own")
        bound = me | {field: local(field, type_) for field, type_ in fields.items()}

        def rule(key: str, source: str, field: str | None) -> ActRule:
            made = self._expr(key, source, "domain" if field else "bool", bound=me if field else bound)
            if field:
                with at(key, source):
                    _check_places(field, made.type.item, fields[field])
            public = not columns.private and not made.private_reads
            return ActRule(self._check_readable(key, made, speaker), field, public)

        rules = [rule(f"{path}.fields.{field}", source, field) for field, source in table.fields.items()]
        rules += [rule(f"{path}.require", source, None) for source in table.require]
        should = [self._expr(f"{path}.should", source, "bool", bound=bound) for source in table.should]
        return ActSpec(
            name,
            table.about,
            fields,
            approval=table.approval is not None,
            holds=table.holds,
            consents=any(f"{step}.{name}" in each.consent for end in self._doc.ends.values() for each in end),
            rules=tuple(rules),
            should=tuple(
                self._check_readable(f"{path}.should", made, speaker, facts=True) for made in should
            ),
        )

    def _edge(self, path: str, table: EdgeTable) -> Edge:
        with at(path, f'"{table.go}"'):
            check_known(table.go, [*self._doc.steps, *self._doc.ends], "step or end")
            if table.max is not None and not 1 <= table.max <= REPEATS_MAX:
                raise NormError(
                    f"`max` is how often this way can be taken: from 1 to {REPEATS_MAX}, not {table.max}"
                )
        test = (
            None
            if table.test is None
            else self._check_readable(path, self._expr(path, table.test, "bool"), None)
        )
        return Edge(table.go, test, table.max, table.about)

    def _effect(self, end: str, table: EffectTable) -> EffectSpec:
        who = self._members(path := f"ends.{end}", table.who)
        with at(path, table.do):
            for name in (table.do, *table.args):
                check_name(name, LABEL)
        acts = [f"{step}.{act}" for step, each in self._doc.steps.items() for act in each.acts]
        for consent in table.consent:
            with at(path, consent):
                check_known(consent, [*acts, "open"], "act")
        args: dict[str, Expr] = {}
        for name, source in table.args.items():
            with hinting_at_quotes(str(source)):
                made = self._expr(path, str(source), bound=self._bind_me(who))
                args[name] = self._check_readable(path, made, Viewer(who, end))
        owners = who if who.type.kind == "set" else replace(display([who]), source=who.source)
        return EffectSpec(table.do, owners, args, tuple(table.consent))

    def _public_definitions(self) -> dict[str, Expr]:
        """The definitions with no arguments that every member can work out."""
        public = {}
        for name, (formals, _) in self._compiler.defines.items():
            if not formals:
                made = self._expr(f"define.{name}", name)
                if not made.private_reads and not self._proof_only(made):
                    public[name] = made
        return public

    def _claim(self, name: str, table: ClaimTable) -> ClaimSpec:
        given = tuple(self._expr(f"prove.{name}.given", source, "bool") for source in table.given)
        return ClaimSpec(given, self._expr(f"prove.{name}.then", table.then, "bool"), table.about)


def _check_places(field: str, own: Type, shared: Type) -> None:
    """A field's numbers are read by its name, whichever act had them."""
    if own.scales != shared.scales:
        cause = f"`{field}` has more decimal places in another act of this step"
        raise NormError(cause, hint="give both the same domain, or one of them another name")


def _one_type(field: str, one: Type, other: Type) -> Type:
    """The type of a field that several acts of a step have. Rules read it without knowing the act."""
    try:
        return join(one, other)
    except NormError:
        cause = f"`{field}` is {other} here, but {one} in another act of this step"
        raise NormError(cause, hint="give one of them another name") from None
