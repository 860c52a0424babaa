"""The parts of a compiled norm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from social_harness.norms._language._expr import Expr
from social_harness.norms._language._types import Type


@dataclass(frozen=True)
class Rule:
    """A field's domain, or a `require`. Everyone enforces a public one; any other is the speaker's duty."""

    expr: Expr
    field: str | None
    public: bool


@dataclass(frozen=True, eq=False)
class Act:
    """Something that a speaker can say."""

    name: str
    about: str
    fields: Mapping[str, Type]
    approval: bool
    """Whether it needs the principal's signature. The caller of the fold checks that."""
    holds: str | None
    """The field whose values the speaker's harness reserves."""
    consents: bool
    """Whether some effect names this act as its owner's consent."""
    rules: tuple[Rule, ...] = field(repr=False)
    should: tuple[Expr, ...] = field(repr=False)


@dataclass(frozen=True)
class Edge:
    go: str
    test: Expr | None
    max: int | None
    about: str


@dataclass(frozen=True, eq=False)
class Step:
    """Each chosen member gets one turn before a deadline."""

    name: str
    about: str
    mode: str
    to: str
    within: float | str | None
    """Seconds, or the parameter that gives them."""
    acts: Mapping[str, Act]
    roles: frozenset[str]
    """The roles whose members may get a turn."""
    by: Expr = field(repr=False)
    columns: Mapping[str, Type] = field(repr=False)
    next: tuple[Edge, ...] = field(repr=False)

    @property
    def private(self) -> bool:
        return self.to != "all"

    @property
    def single(self) -> bool:
        """Whether it has one speaker at most."""
        return self.by.type.kind == "member"

    def rules(self) -> Iterator[Rule]:
        return (rule for act in self.acts.values() for rule in act.rules)


@dataclass(frozen=True)
class Effect:
    do: str
    who: Expr  # always a set
    args: Mapping[str, Expr]
    consent: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    given: tuple[Expr, ...]
    then: Expr
    about: str

    @property
    def names(self) -> frozenset[str]:
        return self.then.names.union(*(made.names for made in self.given))
