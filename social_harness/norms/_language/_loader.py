"""Compiles a document, and refuses whatever could make replicas disagree or a proof mislead."""

import ast
import keyword
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from social_harness._errors import InputError, suggest
from social_harness._times import seconds
from social_harness.norms._errors import Illegal, NormError
from social_harness.norms._language._compiler import (
    Bound,
    Columns,
    Compiler,
    constant,
    display,
    local,
    variable,
)
from social_harness.norms._language._document import ActTable, Document, EdgeTable, EffectTable, StepTable
from social_harness.norms._language._expr import Expr, parse
from social_harness.norms._language._functions import CLAIM, FUNCTIONS, SPACED
from social_harness.norms._language._parts import Act, Claim, Edge, Effect, Rule, Step
from social_harness.norms._language._types import ANY, INT, Type, Universe, join, set_of, words

STEPS_MAX = 64
REPEATS_MAX = 100
ROUNDS_MAX = 8

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_WORDS = re.compile(r"[\w ]{1,60}")
_DOMAINS = ("one_of", "maybe", "some_of", "spaced", "exactly", "int", "bool", "text", "json", "schema")
_LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Located(NormError):
    """An error whose place is a dotted key. `quote` helps to find its line."""

    quote = ""


@contextmanager
def at(path: str, quote: str = "") -> Iterator[None]:
    try:
        yield
    except Located:
        raise
    except InputError as error:
        located = Located(error.cause, place=error.place or path, hint=error.hint)
        located.quote = "" if error.place else quote
        raise located from None


def _among(word: str, known: Collection[str], what: str) -> None:
    if word not in known:
        raise NormError(f"there is no {what} `{word}`", hint=suggest(word, known))


def _check_name(name: str, pattern: re.Pattern[str] = _NAME, reserved: Collection[str] = ()) -> None:
    if not pattern.fullmatch(name):
        marks = " and underscores, with a letter first" if pattern is _NAME else ", hyphens and underscores"
        raise NormError(f"{name!r:.70} is not a name", hint=f"use up to 64 letters, digits{marks}")
    if name in reserved or (pattern is _NAME and keyword.iskeyword(name)):
        raise NormError(f"`{name}` already has a meaning", hint="choose another name")


class Loader:
    """Its public attributes are the compiled norm."""

    def __init__(self, document: Document) -> None:
        self._doc, self._compiler = document, Compiler(FUNCTIONS)
        self._member = Type("member", labels=frozenset(document.roles))
        self._declare()
        self._infer()
        self.params = {name: self._given("params", name, source) for name, source in document.params.items()}
        self.world = {name: self._given("world", name, source) for name, source in document.world.items()}
        self.require = tuple(self._opening("require", source, "bool") for source in document.require)
        self.steps = {name: self._step(name, table) for name, table in document.steps.items()}
        self.defaults = {name: self._default(name, value) for name, value in document.defaults.items()}
        self.ends = {
            end: tuple(self._effect(end, e) for e in tables) for end, tables in document.ends.items()
        }
        for end, effects in self.ends.items():
            for effect in effects:
                self._compiler.effects.setdefault(effect.do, []).append((end, effect.who, effect.args))
        defines = {
            name: self._expr(f"define.{name}", name)
            for name, (formals, _) in self._compiler.defines.items()
            if not formals
        }
        self.public = {
            name: made for name, made in defines.items() if not made.secrets and not self._unknowable(made)
        }
        self.claims = {
            name: Claim(
                tuple(self._expr(f"prove.{name}.given", source, "bool") for source in table.given),
                self._expr(f"prove.{name}.then", table.then, "bool"),
                table.about,
            )
            for name, table in document.prove.items()
        }
        self.definitions = document.define
        self.sorts, self.shared_cost = self._compiler.open_types, self._compiler.shared_cost

    def _declare(self) -> None:
        doc, compiler = self._doc, self._compiler
        with at("norm"):
            _check_name(doc.norm, _LABEL)
        with at("roles"):
            if not doc.roles:
                raise NormError("a norm needs a role", hint='write roles = { members = "many" }')
        with at("steps"):
            if len(doc.steps) > STEPS_MAX:
                raise NormError(f"a norm may have at most {STEPS_MAX} steps")
        with at("start"):
            _among(doc.start, doc.steps, "step")
        with at("opener"):
            _among(doc.opener or next(iter(doc.roles)), doc.roles, "role")
        taken = {"me", "end", "everyone"}
        for section in ("roles", "types", "params", "world", "steps", "define"):
            for key in getattr(doc, section):
                with at(f"{section}.{key}"):
                    name = key.partition("(")[0].strip() if section == "define" else key
                    special = {"roles": ("all", "each"), "types": ("member", "digest", "int", "word")}
                    callable_ = FUNCTIONS if section == "define" and "(" in key else ()
                    _check_name(name, reserved={*taken, *special.get(section, callable_)})
                    taken.add(name)
        for section, reserved in {"ends": doc.steps, "prove": ()}.items():
            for key in getattr(doc, section):
                with at(f"{section}.{key}"):
                    _check_name(key, _LABEL, reserved)
        for key, source in doc.define.items():
            name, _, rest = key.partition("(")
            with at(f"define.{name}", source):
                formals = [each.strip() for each in rest.removesuffix(")").split(",") if each.strip()]
                for index, formal in enumerate(formals):
                    _check_name(formal, reserved=["me", *formals[:index]])
                parse(source)
                compiler.defines[name.strip()] = formals, source
        for role, count in doc.roles.items():
            member = Type("member", labels=frozenset([role]))
            compiler.names[role] = variable(role, member if count == "one" else set_of(member))
        compiler.names["everyone"] = variable("everyone", set_of(self._member))
        compiler.names["end"] = replace(variable("end", words(*doc.ends)), names=frozenset([CLAIM]))
        if "opener" not in taken:
            opener = Type("member", labels=frozenset([doc.opener] if doc.opener else doc.roles))
            compiler.names["opener"] = variable("(opener)", opener)
        for name, base in doc.types.items():
            with at(f"types.{name}"):
                if isinstance(base, list):
                    compiler.names[name] = display([constant(word) for word in base])
                elif base.lower() in ("date-time", "name"):
                    compiler.open_types[name] = Type(base.lower(), name)
                else:
                    hint = suggest(base, ["date-time", "name"]) + ' (or list the values: ["red", "green"])'
                    raise NormError(f"there is no kind of type {base!r}", hint=hint)
        compiler.names |= {name: variable(name, ANY) for name in doc.params | doc.world}
        for name, step in doc.steps.items():
            types = {field: ANY for act in step.acts.values() for field in act.fields}
            approvals = frozenset(act for act, table in step.acts.items() if table.approval)
            compiler.steps[name] = Columns(
                types | {"act": words("silent", *step.acts)}, step.to != "all", approvals
            )

    def _infer(self) -> None:
        """Find the types of parameters and fields. Domains read each other, so repeat until none changes."""
        compiler, before = self._compiler, None
        for _ in range(ROUNDS_MAX):
            for section in ("params", "world"):
                for name, source in sorted(getattr(self._doc, section).items()):
                    compiler.names[name] = variable(
                        name, self._expr(f"{section}.{name}", source, "domain").type.item
                    )
            for name, step in sorted(self._doc.steps.items()):
                columns = compiler.steps[name]
                columns.by = self._expr(f"steps.{name}.by", step.by, "member", "set")
                for act, table in sorted(step.acts.items()):
                    for field, source in sorted(table.fields.items()):
                        with at(path := f"steps.{name}.acts.{act}.fields.{field}", source):
                            _check_name(field, reserved=("act", "approved", "me"))
                            found = self._expr(path, source, "domain", bound=self._me(columns.by)).type.item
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

    def _me(self, who: Expr) -> dict[str, Expr]:
        return {"me": local("me", who.type.item if who.type.kind == "set" else who.type, "me")}

    def _expr(self, path: str, source: str, *kinds: str, bound: Bound | None = None) -> Expr:
        with at(path, source):
            compiler, node = self._compiler, parse(source)
            if kinds == ("domain",):
                self._check_domain(path, node)
            made = compiler.expect(node, bound or {}, *kinds) if kinds else compiler.value(node, bound or {})
            if compiler.settled and kinds == ("domain",):
                leaves = {leaf.kind for leaf in made.type.leaves()}
                if "any" in leaves:
                    raise NormError(
                        "the type of its values cannot be worked out", hint="choose from a set that has items"
                    )
                if ("schema" in leaves or SPACED in made.names) and not path.startswith("params."):
                    raise NormError("only a parameter can be schema() or spaced(...)")
            return replace(made, source=source)

    def _check_domain(self, path: str, node: ast.expr) -> None:
        """Refuse a type or a value where a domain belongs, before its names are looked up."""
        while isinstance(node, ast.DictComp):
            node = node.value
        source = ast.unparse(node)
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if source == "bool" or called in _DOMAINS:
            return
        hint = "write one_of(S), maybe(S), some_of(S), int(lo, hi), text(n), bool or exactly(x)"
        if source in self._doc.types or source in self._doc.roles:
            hint = f"write one_of({source}) for one, or some_of({source}) for several"
        elif (guess := suggest(called, _DOMAINS)).startswith("did you mean"):
            hint = guess
        elif path.endswith(".require") and path.count(".") == 1:
            hint = "the norm's own `require` goes above the first [table]"
        raise NormError(f"`{source:.60}` is not a domain", hint=hint)

    @contextmanager
    def _maybe_text(self, source: str) -> Iterator[None]:
        """Plain words that do not compile were probably meant as they stand."""
        try:
            yield
        except NormError as error:
            if _WORDS.fullmatch(source) and error.cause.startswith(("unknown name", repr(source))):
                guess = f"{error.hint} " if (error.hint or "").startswith("did you mean") else ""
                quoted = f"""Text needs quotes of its own: "'{source}'\""""
                error.hint = error.hint if source.title() in ("True", "False", "None") else guess + quoted
            raise

    def _unknowable(self, made: Expr, facts: bool = False) -> str | None:
        if CLAIM in made.names:
            return "honest, turns, does or end, which only a claim can read"
        if not facts and (read := made.names & self._doc.world.keys()):
            return f"`{min(read)}` from [world], which only `should` and claims can read"
        return None

    def _seen(self, path: str, made: Expr, reader: Expr | None, facts: bool = False) -> Expr:
        """Insist that `reader`, or else every member, knows all that an expression reads."""
        with at(path, made.source):
            if what := self._unknowable(made, facts):
                raise NormError(f"it reads {what}")
            selves = ("me", reader.alias or "me") if reader else ()
            for secret in sorted(made.secrets, key=str):
                to = self._doc.steps[secret.step].to
                if not (secret.row in selves or (secret.entry if to == "each" else to) in selves):
                    who = f"`{reader.source}`" if reader else "some members"
                    hint = (
                        f"a member can read its own {secret.step}[me]"
                        if reader
                        else "let their reader announce the result in a later step, and branch on that"
                    )
                    raise NormError(
                        f"it reads private fields of `{secret.step}`, which {who} cannot see", hint=hint
                    )
        return made

    def _opening(self, path: str, source: str, *kinds: str) -> Expr:
        made = self._expr(path, source, *kinds)
        with at(path, source):
            if steps := made.names & self._doc.steps.keys():
                raise NormError(
                    f"it reads `{min(steps)}`, but no step has happened when a conversation opens"
                )
        return self._seen(path, made, None, facts=path.startswith("world."))

    def _given(self, section: str, name: str, source: str) -> Expr:
        return self._opening(f"{section}.{name}", source, "domain")

    def _default(self, name: str, value: Any) -> Expr:
        with at(path := f"defaults.{name}"):
            _among(name, self.params, "parameter")
            type_ = self.params[name].type.item
            if any(step.within == name for step in self.steps.values()) and re.fullmatch(
                r"\d+ *[a-z][\w ]*", str(value)
            ):
                value = int(seconds(value))
            if not isinstance(value, str):
                if type_.kind in ("int", "bool"):
                    try:
                        Universe({}).read(type_, value)
                    except Illegal as error:
                        raise NormError(str(error)) from None
                return Expr(type_, lambda s, e: value, source=str(value))
            with self._maybe_text(value):
                made = self._opening(path, value)
            if not (
                type_.kind == "json"
                or (type_.kind in ("text", "name", "date-time") and made.type.kind == "word")
            ):
                join(type_, made.type)
            return made

    def _members(self, path: str, source: str) -> Expr:
        made = self._seen(path, self._expr(path, source), None)
        with at(path, source):
            if [leaf.kind for leaf in made.type.leaves()] != ["member"]:
                raise NormError(
                    f"`{source}` is {made.type}, not a member or a set of them", hint="name a role"
                )
        return made

    def _step(self, name: str, table: StepTable) -> Step:
        path, by = f"steps.{name}", self._members(f"steps.{name}.by", table.by)
        with at(f"{path}.to"):
            readers = ["all", "each", *(role for role, count in self._doc.roles.items() if count == "one")]
            if table.to not in readers:
                cause = f"`to` is all, each or a role of one member, not {table.to!r}"
                raise NormError(cause, hint=suggest(table.to, readers))
        with at(f"{path}.acts"):
            if not table.acts:
                raise NormError("a step needs an act", hint="add one, such as acts.done = {}")
        with at(f"{path}.next"):
            if not table.next or table.next[-1].test is not None or table.next[-1].max is not None:
                raise NormError("the last `next` must have no `if` and no `max`", hint='add { go = "..." }')
        return Step(
            name,
            table.about,
            table.mode,
            table.to,
            self._within(f"{path}.within", table.within),
            {act: self._act(name, act, each, by) for act, each in table.acts.items()},
            next(by.type.leaves()).labels,
            by,
            self._compiler.steps[name].types,
            tuple(self._edge(f"{path}.next", each) for each in table.next),
        )

    def _within(self, path: str, within: str | int | None) -> float | str | None:
        with at(path):
            if within is None or (within in self.params and self.params[within].type.item == INT):
                return within
            if isinstance(within, str) and _NAME.fullmatch(within):
                hint = 'write it like "10m", or name a parameter of domain int(lo, hi) that counts seconds'
                raise NormError(f"`{within}` is neither a duration nor a whole-number parameter", hint=hint)
            if (length := seconds(within)) <= 0:
                raise NormError("a deadline of no time lets nobody speak")
            return length

    def _act(self, step: str, name: str, table: ActTable, by: Expr) -> Act:
        path, columns, me = f"steps.{step}.acts.{name}", self._compiler.steps[step], self._me(by)
        with at(path):
            _check_name(name, _LABEL, ["silent"])
        fields = {field: columns.types[field] for field in table.fields}
        if table.holds is not None:
            with at(f"{path}.holds"):
                _among(table.holds, fields, "field")
        bound = me | {field: local(field, type_) for field, type_ in fields.items()}

        def rule(key: str, source: str, field: str | None) -> Rule:
            made = self._expr(key, source, "domain" if field else "bool", bound=me if field else bound)
            return Rule(self._seen(key, made, by), field, not columns.private and not made.secrets)

        rules = [rule(f"{path}.fields.{field}", source, field) for field, source in table.fields.items()]
        rules += [rule(f"{path}.require", source, None) for source in table.require]
        should = [self._expr(f"{path}.should", source, "bool", bound=bound) for source in table.should]
        return Act(
            name,
            table.about,
            fields,
            approval=table.approval is not None,
            holds=table.holds,
            consents=any(f"{step}.{name}" in each.consent for end in self._doc.ends.values() for each in end),
            rules=tuple(rules),
            should=tuple(self._seen(f"{path}.should", made, by, facts=True) for made in should),
        )

    def _edge(self, path: str, table: EdgeTable) -> Edge:
        with at(path, f'"{table.go}"'):
            _among(table.go, [*self._doc.steps, *self._doc.ends], "step or end")
            if table.max is not None and not 1 <= table.max <= REPEATS_MAX:
                raise NormError(
                    f"`max` is how often this way can be taken: from 1 to {REPEATS_MAX}, not {table.max}"
                )
        test = None if table.test is None else self._seen(path, self._expr(path, table.test, "bool"), None)
        return Edge(table.go, test, table.max, table.about)

    def _effect(self, end: str, table: EffectTable) -> Effect:
        who = self._members(path := f"ends.{end}", table.who)
        with at(path, table.do):
            for name in (table.do, *table.args):
                _check_name(name, _LABEL)
        acts = [f"{step}.{act}" for step, each in self._doc.steps.items() for act in each.acts]
        for consent in table.consent:
            with at(path, consent):
                _among(consent, [*acts, "open"], "act")
        args: dict[str, Expr] = {}
        for name, source in table.args.items():
            with self._maybe_text(str(source)):
                args[name] = self._seen(path, self._expr(path, str(source), bound=self._me(who)), who)
        owners = who if who.type.kind == "set" else replace(display([who]), source=who.source)
        return Effect(table.do, owners, args, tuple(table.consent))


def _one_type(field: str, one: Type, other: Type) -> Type:
    try:
        return join(one, other)
    except NormError:
        cause = f"`{field}` is {other} here, but {one} in another act of this step"
        raise NormError(cause, hint="give one of them another name") from None
