"""A scope for groups up to one size, with that many values of each type. Every set can be listed."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import z3

from social_harness._times import stamp
from social_harness.norms._language._types import Type
from social_harness.norms._norm import Norm
from social_harness.norms._verifier._logic import Logic, symbolic
from social_harness.norms._verifier._symbolic import Arguments, SymbolicScope, SymbolicSet

VALUES_MAX = 13

_FIRST = datetime(2030, 1, 7, 9, tzinfo=UTC)


class SmallScope(SymbolicScope):
    """Each role of many has from one to `size` members: the solver chooses."""

    def __init__(self, logic: Logic, norm: Norm, size: int) -> None:
        super().__init__(logic)
        self.constants: dict[tuple[Any, ...], Any] = {}
        self.digests: list[str] = []
        self.members = _members(norm, size)
        self.labels: dict[str, str] = {}  # how a story spells a date-time
        self._atoms: dict[str, list[str]] = {}
        for sort, type_ in norm.compiled.sorts.items():
            atoms = _numbered(sort.lower(), min(max(size, 2), VALUES_MAX))
            if type_.kind == "date-time":
                moments = [stamp(_FIRST + timedelta(weeks=len(self.labels) + i)) for i in range(len(atoms))]
                self.labels |= dict(zip(moments, atoms, strict=True))
                atoms = moments
            self._atoms[sort] = atoms
        for moment in self.labels:
            logic.term(moment)  # numbered in order, so that a date-time's number is its rank
        self._joined: dict[str, Any] = {}
        for first, *others in self.members.values():
            joined = {member: z3.Const(logic.name(member), logic.bool) for member in others}
            self.facts += [logic.implies(later, earlier) for earlier, later in pairwise(joined.values())]
            self._joined |= {first: True, **joined}
        self.values = {
            role: members[0] if norm.roles[role] == "one" else self._everyone_in(role)
            for role, members in self.members.items()
        } | {"everyone": self._everyone_in(*norm.roles)}

    def _everyone_in(self, *roles: str) -> SymbolicSet:
        """The set of those members of these roles who take part."""
        type_ = Type("member", labels=frozenset(roles))
        return SymbolicSet(type_, lambda member: self.belongs(member, type_), self.listed(type_))

    def listed(self, type: Type) -> Sequence[Any] | None:
        if type.kind == "member":
            return sorted(member for role in type.labels for member in self.members[role])
        if type.kind == "digest":
            return list(self.digests)
        return self._atoms[type.sort] if type.sort else super().listed(type)

    def belongs(self, value: Any, type: Type) -> Any:
        if type.kind != "member":
            return super().belongs(value, type)
        return self.any(
            self.all([self.logic.equal(value, member), self._joined[member]])
            for member in self.listed(type) or ()
        )

    def unknown(self, name: str, type: Type, arguments: Arguments) -> Any:
        """One constant for each combination of arguments, so that a trap can quantify over them."""
        logic = self.logic
        sort = self.logic.bool if type.kind == "bool" else self.logic.int
        for index, (value, kind) in enumerate(arguments):
            if symbolic(value):
                result = False if type.kind == "bool" else 0
                for each in self.listed(kind) or ():
                    case = self.unknown(
                        name, type, (*arguments[:index], (each, kind), *arguments[index + 1 :])
                    )
                    result = logic.choose(logic.equal(value, each), case, result)
                return result
        if (key := (name, *(value for value, _ in arguments))) not in self.constants:
            logic.spend()
            self.constants[key] = z3.Const(logic.name("value"), sort)
        return self.constants[key]

    def new_digest(self) -> str:
        """A stand-in, which a replay swaps for the real one."""
        self.digests.append(f"{len(self.digests):032x}")
        return self.digests[-1]


def _members(norm: Norm, size: int) -> dict[str, list[str]]:
    """Names for the members of a story, such as invitee1, which are distinct across roles."""
    members = {
        role: [role] if count == "one" else _numbered(role.removesuffix("s"), size)
        for role, count in norm.roles.items()
    }
    if len({name for names in members.values() for name in names}) == sum(map(len, members.values())):
        return members
    return {role: _numbered(f"{role}-", len(names)) for role, names in members.items()}


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number:0{len(str(count))}}" for number in range(1, count + 1)]
