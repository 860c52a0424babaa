"""Applies one act's rules: what a speaker may say, whether a move keeps to that, and what a reader heard.

The fold and the auditor both come here. With a second reading of its own, an auditor could disagree with the
speaker's harness, and convict an honest member.
"""

from collections.abc import Mapping
from typing import Any

from social_harness._errors import suggest
from social_harness._moves import Field, Option
from social_harness.norms._errors import Illegal, brief
from social_harness.norms._language._domains import salvage
from social_harness.norms._language._parts import ActSpec
from social_harness.norms._language._scope import Row, Scope
from social_harness.norms._language._universe import Universe


def option_for(scope: Scope, member: str, act: ActSpec) -> Option | None:
    """An act as it stands on a member's menu, or None if no fields could make it legal."""
    env = {"me": member}
    for rule in act.rules:
        if not rule.field and rule.expr.locals <= {"me"} and not rule.expr.run(scope, env):
            return None
    fields = {}
    for rule in act.rules:
        if rule.field:
            domain = rule.expr.run(scope, env).offered()
            if domain is None:
                return None
            type_ = act.fields[rule.field]
            fields[rule.field] = Field(type_.innermost, domain, required=type_.kind != "text")
    return Option(act.name, fields, act.about, act.holds, act.consents, act.approval)


def read_fields(universe: Universe, act: ActSpec, fields: Any) -> Row:
    """A move's JSON as values of its fields' types. Raises `Illegal` if it has the wrong shape."""
    if not isinstance(fields, (dict, Mapping)):
        raise Illegal(f"the fields must be an object, not {brief(fields)}")
    for field in fields:
        if field not in act.fields:
            hint = suggest(field if isinstance(field, str) else "", act.fields)
            raise Illegal(f"`{act.name}` has no field {brief(field)}; {hint}")
    row = {}
    for field, type_ in act.fields.items():
        if field not in fields and type_.kind != "text":
            raise Illegal(f"`{act.name}` needs the field `{field}`")
        try:
            row[field] = universe.read(type_, fields.get(field, ""))
        except Illegal as error:
            raise Illegal(f"`{act.name}.{field}`: {error}") from None
    return row


def enforce(scope: Scope, member: str, act: ActSpec, row: Row, *, public_only: bool) -> None:
    """Raises `Illegal` for the first rule that a move breaks. `public_only` passes over the duties."""
    env = {"me": member}
    for rule in act.rules:
        if public_only and not rule.public:
            continue
        if rule.field is None:
            if not rule.expr.run(scope, row | env):
                raise Illegal(f"`{act.name}` requires `{rule.expr.source}`, which does not hold")
            continue
        domain = rule.expr.run(scope, env)
        if not domain.holds(scope, row[rule.field]):
            raise Illegal(f"`{act.name}.{rule.field}`: {domain.complaint(scope, row[rule.field])}")


def read_private_fields(universe: Universe, scope: Scope, author: str, act: ActSpec, fields: Any) -> Row:
    """What a reader keeps of a private act: the fields that are well formed and in their domains.

    It refuses nothing, since the members who cannot see the fields would not refuse it too. A domain that
    itself reads private fields is not applied, since the reader may not know what the author knew.
    """
    row: Row = {}
    if not fields or not isinstance(fields, Mapping):
        return row
    for rule in act.rules:
        if rule.field and rule.field in fields:
            try:
                found = {rule.field: universe.read(act.fields[rule.field], fields[rule.field])}
            except Illegal:
                continue
            if not rule.expr.private_reads:
                found = salvage(scope, rule.expr.run(scope, {"me": author}), found, rule.field)
            row |= found
    return row
