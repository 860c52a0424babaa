"""Checks the names that a norm declares, and tells a compiler what each of them is."""

import keyword
import re
from collections.abc import Collection
from dataclasses import replace

from social_harness._errors import suggest
from social_harness.norms._errors import NormError
from social_harness.norms._language._blame import at
from social_harness.norms._language._builtins import CLAIM
from social_harness.norms._language._compiler import Columns, Compiler, Dialect
from social_harness.norms._language._document import NormDocument, StepTable
from social_harness.norms._language._expr import constant, display, parse, variable
from social_harness.norms._language._types import ANY, Kind, Type, set_of, words

STEPS_MAX = 64

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
"""What can stand in an expression."""
LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""What is only ever quoted: the name of a norm, an act, an end, an effect or a claim."""

_OPEN_KINDS: dict[str, Kind] = {"date-time": "date-time", "name": "name"}


def declare(doc: NormDocument, dialect: Dialect) -> Compiler:
    """A compiler that knows every name in a norm. The types of parameters and fields are not yet known."""
    _check_outline(doc)
    _check_names(doc, dialect)
    compiler = Compiler(dialect)
    _declare_definitions(doc, compiler)
    _declare_builtins(doc, compiler)
    _declare_types(doc, compiler)
    _declare_steps(doc, compiler)
    return compiler


def _check_outline(doc: NormDocument) -> None:
    with at("norm"):
        check_name(doc.norm, LABEL)
    with at("roles"):
        if not doc.roles:
            raise NormError("a norm needs a role", hint='write roles = { members = "many" }')
    with at("steps"):
        if len(doc.steps) > STEPS_MAX:
            raise NormError(f"a norm may have at most {STEPS_MAX} steps")
    for name, step in doc.steps.items():
        _check_step(name, step)
    with at("start"):
        check_known(doc.start, doc.steps, "step")
    with at("opener"):
        check_known(doc.opener or next(iter(doc.roles)), doc.roles, "role")


def _check_step(name: str, step: StepTable) -> None:
    """A step either has speakers or waits."""
    with at(f"steps.{name}"):
        if step.wait is None and step.by is None:
            hint = 'say who gets a turn; a step in which nobody does has `wait = "1d"` instead'
            raise NormError("it lacks the key `by`", hint=hint)
        if step.wait is not None and step != StepTable(next=step.next, wait=step.wait, about=step.about):
            hint = "it has just `wait`, `next` and `about`; put the acts in a step of their own"
            raise NormError("nobody speaks in a step that waits", hint=hint)


def _check_names(doc: NormDocument, dialect: Dialect) -> None:
    """Whatever an expression can name shares one namespace, so each such name may have one meaning."""
    taken = {"me", "end", "everyone"}
    for section in ("roles", "types", "params", "world", "steps", "define"):
        for key in getattr(doc, section):
            with at(f"{section}.{key}"):
                name = key.partition("(")[0].strip() if section == "define" else key
                special = {"roles": ("all", "each"), "types": ("member", "digest", "int", "word")}
                callable_ = dialect.functions if section == "define" and "(" in key else ()
                check_name(name, reserved={*taken, *special.get(section, callable_)})
                taken.add(name)
    for section, reserved in {"ends": doc.steps, "prove": ()}.items():
        for key in getattr(doc, section):
            with at(f"{section}.{key}"):
                check_name(key, LABEL, reserved)


def _declare_definitions(doc: NormDocument, compiler: Compiler) -> None:
    for key, source in doc.define.items():
        name, _, rest = key.partition("(")
        with at(f"define.{name}", source):
            formals = [each.strip() for each in rest.removesuffix(")").split(",") if each.strip()]
            for index, formal in enumerate(formals):
                check_name(formal, reserved=["me", *formals[:index]])
            parse(source)
            compiler.defines[name.strip()] = formals, source


def _declare_builtins(doc: NormDocument, compiler: Compiler) -> None:
    """The roles, and the names that every norm has: `everyone`, `end` and `opener`."""
    for role, count in doc.roles.items():
        member = Type("member", labels=frozenset([role]))
        compiler.names[role] = variable(role, member if count == "one" else set_of(member))
    compiler.names["everyone"] = variable("everyone", set_of(Type("member", labels=frozenset(doc.roles))))
    compiler.names["end"] = replace(variable("end", words(*doc.ends)), names=frozenset([CLAIM]))
    own = {*doc.roles, *doc.types, *doc.params, *doc.world, *doc.steps, *compiler.defines}
    if "opener" not in own:  # a norm may give that name a meaning of its own
        opener = Type("member", labels=frozenset([doc.opener] if doc.opener else doc.roles))
        compiler.names["opener"] = variable("(opener)", opener)


def _declare_types(doc: NormDocument, compiler: Compiler) -> None:
    """The norm's own types, and then its parameters and facts, each of a type not yet known."""
    for name, base in doc.types.items():
        with at(f"types.{name}"):
            if isinstance(base, list):
                compiler.names[name] = display([constant(word) for word in base])
            elif isinstance(base, dict):
                if not base:
                    raise NormError(
                        "a record needs a field", hint='write one like { quantity = "int(1, 9)" }'
                    )
                for field in base:
                    check_name(field)
                check_name(name, reserved=["bool"])
                compiler.records[name] = base
            elif kind := _OPEN_KINDS.get(base.lower() if compiler.dialect.version == 1 else base):
                compiler.open_types[name] = Type(kind, name)
            else:
                hint = suggest(base, ["date-time", "name"]) + ' (or list the values: ["red", "green"])'
                if "(" in base:
                    hint = "a domain such as this is written out at each field or parameter"
                raise NormError(f"there is no kind of type {base!r}", hint=hint)
    compiler.names |= {name: variable(name, ANY) for name in doc.params | doc.world}


def _declare_steps(doc: NormDocument, compiler: Compiler) -> None:
    for name, step in doc.steps.items():
        types = {field: ANY for act in step.acts.values() for field in act.fields}
        approvals = frozenset(act for act, table in step.acts.items() if table.approval)
        compiler.steps[name] = Columns(
            types | {"act": words("silent", *step.acts)}, step.to != "all", approvals
        )


def check_known(word: str, known: Collection[str], what: str) -> None:
    """Raises `NormError`, with the nearest spelling, unless `word` is one of those known."""
    if word not in known:
        raise NormError(f"there is no {what} `{word}`", hint=suggest(word, known))


def check_name(name: str, pattern: re.Pattern[str] = NAME, reserved: Collection[str] = ()) -> None:
    """Raises `NormError` unless a name is well formed and free to be used."""
    if not pattern.fullmatch(name):
        marks = " and underscores, with a letter first" if pattern is NAME else ", hyphens and underscores"
        raise NormError(f"{name!r:.70} is not a name", hint=f"use up to 64 letters, digits{marks}")
    if name in reserved or (pattern is NAME and keyword.iskeyword(name)):
        raise NormError(f"`{name}` already has a meaning", hint="choose another name")
