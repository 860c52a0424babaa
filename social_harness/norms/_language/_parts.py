"""The parts of a compiled norm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from social_harness.norms._language._expr import Cost, Expr
from social_harness.norms._language._types import Type


@dataclass(frozen=True)
class ActRule:
    """A field's domain, or a `require`. Everyone enforces a public one; any other is the speaker's duty."""

    expr: Expr
    field: str | None
    public: bool


@dataclass(frozen=True, eq=False)
class ActSpec:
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
    rules: tuple[ActRule, ...] = field(repr=False)
    should: tuple[Expr, ...] = field(repr=False)


@dataclass(frozen=True)
class Edge:
    """One way out of a step: to the step or end `go`, if `test` holds."""

    go: str
    test: Expr | None
    max: int | None  # how often one conversation may take it
    about: str


@dataclass(frozen=True, eq=False)
class Step:
    """Each chosen member gets one turn before a deadline. With no acts, it just waits for that deadline."""

    name: str
    about: str
    mode: str
    to: str
    """Who sees the fields: "all", "each", or the source of `reader`."""
    within: float | str | None
    """Seconds, or the parameter that gives them."""
    acts: Mapping[str, ActSpec]
    roles: frozenset[str]
    """The roles whose members may get a turn."""
    by: Expr = field(repr=False)
    columns: Mapping[str, Type] = field(repr=False)
    """The type of `act`, and of each field of any of its acts."""
    next: tuple[Edge, ...] = field(repr=False)
    reader: Expr | None = field(default=None, repr=False)
    """The one member who sees the fields, if it is so. It is worked out when the step begins."""

    @property
    def waits(self) -> bool:
        return not self.acts

    @cached_property
    def private(self) -> bool:
        return self.to != "all"

    @property
    def single(self) -> bool:
        """Whether it has one speaker at most."""
        return self.by.type.kind == "member"

    def rules(self) -> Iterator[ActRule]:
        """The rules of all its acts."""
        return (rule for act in self.acts.values() for rule in act.rules)


@dataclass(frozen=True)
class EffectSpec:
    """What each of the members in `who` should do at an end, and the acts that count as consent to it."""

    do: str
    who: Expr  # always a set
    args: Mapping[str, Expr]
    consent: tuple[str, ...]


@dataclass(frozen=True)
class ClaimSpec:
    """What the verifier is to prove: `then` holds at the end of every run that meets `given`."""

    given: tuple[Expr, ...]
    then: Expr
    about: str

    @property
    def names(self) -> frozenset[str]:
        """Everything that the claim reads."""
        return self.then.names.union(*(made.names for made in self.given))


@dataclass(frozen=True, kw_only=True, eq=False)
class CompiledNorm:
    """Everything in a norm that has expressions, ready to run."""

    params: Mapping[str, Expr]
    """Each parameter's domain."""
    defaults: Mapping[str, Expr]
    world: Mapping[str, Expr]
    """The domain of each fact that only proofs know."""
    require: tuple[Expr, ...]
    """The conditions on an opening."""
    steps: Mapping[str, Step]
    ends: Mapping[str, tuple[EffectSpec, ...]]
    claims: Mapping[str, ClaimSpec]
    definitions: Mapping[str, str]
    """The source of each definition, for describing the norm."""
    records: Mapping[str, Mapping[str, str]]
    """Likewise, the source of the domain of each field of each record."""
    public: Mapping[str, Expr]
    """The definitions with no arguments that every member can work out."""
    sorts: Mapping[str, Type]
    """The norm's own types of date-times and names."""
    shared_cost: Cost
    """Of the definitions that are worked out at most once in a visit."""
    schema_breadth: int
    """The `breadth` of the broadest schema that a field must fit, apart from those that are parameters."""
