"""Reads an opening's roles and parameters into the values that a norm's expressions run on."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from social_harness._errors import suggest
from social_harness._times import seconds
from social_harness.norms._errors import Illegal, brief
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import write_all
from social_harness.norms._language._universe import Universe
from social_harness.norms._norm import Norm

MEMBERS_MAX = 10_000

Roles = Mapping[str, Sequence[str]]


def read_params(norm: Norm, roles: Roles, params: Mapping[str, Any], opener: str) -> dict[str, Any]:
    """An opening's parameters as plain JSON, checked for shape only. Raises `Illegal`.

    No expression of the norm runs, so this is safe for an opening that we have not admitted. For the same
    reason, a parameter that the opening leaves to its default is left out.
    """
    universe = Universe(_role_of(norm, roles))
    _same_keys("parameter", params, norm.params, optional=norm.compiled.defaults)
    values = {name: _read(norm, universe, name, params[name]) for name in norm.params if name in params}
    check_opener(norm, universe, opener)
    return write_all(norm.params, values)


def complete_params(norm: Norm, roles: Roles, params: Mapping[str, Any], opener: str) -> dict[str, Any]:
    """Our own parameters, with the norm's defaults filled in, and with seconds for a deadline like "10m"."""
    given = dict(params)
    for name in {step.within for step in norm.steps.values()} & given.keys():
        if isinstance(name, str) and isinstance(given[name], str | timedelta):
            given[name] = round(seconds(given[name]))
    _, values = opening_values(norm, roles, given, opener)
    return given | write_all(norm.params, {name: values[name] for name in values if name not in given})


def opening_values(
    norm: Norm, roles: Roles, params: Mapping[str, Any], opener: str
) -> tuple[Universe, dict[str, Any]]:
    """The members, and the value of each role and parameter, with defaults. Only shapes are checked here."""
    universe = Universe(_role_of(norm, roles))
    values: dict[str, Any] = {"everyone": frozenset(universe.role_of), "(opener)": opener}
    for role, count in norm.roles.items():
        values[role] = roles[role][0] if count == "one" else frozenset(roles[role])
    defaults = norm.compiled.defaults
    _same_keys("parameter", params, norm.params, optional=defaults)
    # By name, since what a default may cost depends on the values so far, and the hash ignores their order.
    waiting = sorted(norm.params)
    while waiting:  # a default may read other parameters, so those go first
        ready = [name for name in waiting if name in params or defaults[name].names.isdisjoint(waiting)]
        if not ready:
            raise Illegal(f"the parameter `{min(waiting)}` is missing, and its default depends on itself")
        for name in ready:
            value = params[name] if name in params else _default(norm, universe, name, values)
            values[name] = _read(norm, universe, name, value)
            waiting.remove(name)
    return universe, values


def check_opener(norm: Norm, universe: Universe, opener: str) -> None:
    """Raises `Illegal` unless the norm lets this member open it."""
    role = universe.role_of.get(opener) if isinstance(opener, str) else None
    if role is None or norm.opener not in (None, role):
        raise Illegal(f"only a member{f' in the role `{norm.opener}`' if norm.opener else ''} may open this")


def _read(norm: Norm, universe: Universe, name: str, value: Any) -> Any:
    try:
        return universe.read(norm.params[name], value)
    except Illegal as error:
        raise Illegal(f"parameter `{name}`: {error}") from None


def _default(norm: Norm, universe: Universe, name: str, values: Mapping[str, Any]) -> Any:
    """Work out a parameter's default from the values so far, unless that could take too long."""
    default = norm.compiled.defaults[name]
    try:
        universe.afford(default.cost + norm.compiled.shared_cost, len(norm.params))
    except Illegal as error:
        raise Illegal(f"parameter `{name}`: {error}") from None
    return default.type.write(default.run(Scope(values), {}))


def _role_of(norm: Norm, roles: Roles) -> dict[str, str]:
    """Each member's role. Proofs take roles to be filled and disjoint, so nothing else may open."""
    _same_keys("role", roles, norm.roles)
    role_of: dict[str, str] = {}
    for role, count in norm.roles.items():
        members = roles[role]
        if not isinstance(members, list | tuple) or not all(
            isinstance(each, str) and each for each in members
        ):
            raise Illegal(f"the role `{role}` needs a list of members")
        if not members or (count == "one" and len(members) > 1):
            wanted = "exactly" if count == "one" else "at least"
            raise Illegal(f"the role `{role}` needs {wanted} one member, and has {len(members)}")
        if len(role_of) + len(members) > MEMBERS_MAX:
            raise Illegal(f"a conversation may have at most {MEMBERS_MAX:,} members")
        for member in members:
            if member in role_of:
                raise Illegal(f"{brief(member)} fills two places: in `{role_of[member]}` and in `{role}`")
            role_of[member] = role
    return role_of


def _same_keys(what: str, given: Any, known: Collection[str], optional: Collection[str] = ()) -> None:
    """Raises `Illegal` unless `given` has all the `known` keys, the optional ones apart, and no others."""
    if not isinstance(given, Mapping):
        raise Illegal(f"the {what}s must be an object")
    for name in given:
        if name not in known:
            raise Illegal(f"the norm has no {what} {brief(name)}; {suggest(str(name), known)}")
    if missing := [name for name in known if name not in given and name not in optional]:
        raise Illegal(f"the {what} `{missing[0]}` is missing")
