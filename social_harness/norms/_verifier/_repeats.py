"""Finds effects that can fall twice on one member, of which a claim would read only the first."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from social_harness.norms._language._builtins import PICK, reads_args
from social_harness.norms._language._parts import ClaimSpec, EffectSpec
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import BOOL, Type
from social_harness.norms._norm import Norm
from social_harness.norms._verifier._symbolic import SymbolicScope


class Repeat(NamedTuple):
    """Two effects of one name at one end, and a role whose members might have both."""

    end: str
    one: EffectSpec
    other: EffectSpec
    role: str
    single: bool
    """Whether the role has just one member."""

    @property
    def do(self) -> str:
        return self.one.do

    def happens(self, scope: Scope) -> Any:
        """Whether a run has this end, and a member in the role has both effects there."""
        if scope.values["end"] != self.end:
            return False
        owners = [effect.who.run(scope, {}) for effect in (self.one, self.other)]

        def is_spared(member: Any) -> Any:
            return scope.negate(scope.all(scope.has(each, member) for each in owners))

        members = scope.values[self.role]
        return scope.negate(is_spared(members) if self.single else scope.every(members, is_spared))


def repeats(norm: Norm, claim: ClaimSpec) -> Iterator[Repeat]:
    """The repeats that would matter to a claim, and that the roles alone do not rule out."""
    read = claim.names
    for end, effects in norm.ends.items():
        for one, other in combinations(effects, 2):
            if one.do == other.do:
                for role in sorted(_roles(norm, one) & _roles(norm, other)):
                    if reads_args(one.do, role) in read:
                        yield Repeat(end, one, other, role, norm.roles[role] == "one")


def _roles(norm: Norm, effect: EffectSpec) -> frozenset[str]:
    """The roles whose members may have this effect."""
    return effect.who.type.item.labels or frozenset(norm.roles)


def picking(norm: Norm, scope: Scope) -> Scope:
    """The scope in which the solver chooses from which of a member's effects `does` reads an arg."""
    assert isinstance(scope, SymbolicScope)
    anyone = Type("member", labels=frozenset(norm.roles))

    def pick(effect: str, member: Any) -> Any:
        return member is not None and scope.unknown(f"{PICK} {effect}", BOOL, ((member, anyone),))

    return scope.given({PICK: pick})
