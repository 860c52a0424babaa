"""A domain is a field's set of legal values. One object gives the check, the constraint and the menu.

`holds` and `tolerates` use only the scope's primitives, so they run over z3 terms too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal

from social_harness._moves import (
    NULL,
    AnyDateTime,
    AnyOfType,
    Choice,
    FreeText,
    Opaque,
    OrNull,
    PerKey,
    Range,
    Subset,
    Values,
)
from social_harness.norms._errors import brief
from social_harness.norms._language._jsonschema import Schema, fault
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import INT_MAX, NAME_CHARS_MAX, Type, plain

_JSON_TYPES: dict[str, Literal["integer", "boolean"]] = {"int": "integer", "bool": "boolean"}


@dataclass
class Domain:
    """The legal values of a field or parameter. This base class allows every value of the type."""

    type: Type

    def holds(self, scope: Scope, value: Any) -> Any:
        """Whether `value`, which has the right type, is legal."""
        return True

    def tolerates(self, scope: Scope, value: Any) -> Any:
        """Whether a reader can end up with this value, who takes what is outside the domain as missing."""
        return scope.any([self.holds(scope, value), scope.equal(value, self.type.default, self.type)])

    def complaint(self, scope: Scope, value: Any) -> str:
        """Why `value` is outside."""
        return "it is not allowed"

    def offered(self) -> Values | None:
        """The legal values as a menu gives them, or None if there are none."""
        return AnyOfType("boolean" if self.type.kind == "bool" else "object")


@dataclass
class OneOf(Domain):
    """`one_of(S)`, or `maybe(S)` if it is optional."""

    options: Any  # None for any value of the type
    optional: bool = False

    def holds(self, scope: Scope, value: Any) -> Any:
        if self.options is not None and not self.optional:
            return scope.has(self.options, value)
        missing = scope.equal(value, None, self.type)
        if self.options is None:
            return self.optional or scope.negate(missing)
        return scope.any([missing, scope.has(self.options, value)])

    def complaint(self, scope: Scope, value: Any) -> str:
        return (
            "it cannot be null" if self.options is None else f"{brief(value)} is not {_among(self.options)}"
        )

    def offered(self) -> Values | None:
        one = _choice(self.type, self.options)
        if not self.optional:
            return one
        return OrNull(one) if one else NULL


@dataclass
class SomeOf(Domain):
    """`some_of(S)`, or `spaced(S, minutes)`."""

    options: Any
    minutes_apart: Any = None

    def holds(self, scope: Scope, value: Any) -> Any:
        # A proof ignores the spacing: it then covers more openings than can happen.
        if self.minutes_apart is not None and isinstance(value, frozenset) and self._overlap(value):
            return False
        return self.options is None or scope.subset(value, self.options)

    def _overlap(self, moments: frozenset[str]) -> str | None:
        """The first two date-times that are too close together, in words, if there are any."""
        for one, other in pairwise(sorted(moments)):
            if (
                datetime.fromisoformat(other) - datetime.fromisoformat(one)
            ).total_seconds() < 60 * self.minutes_apart:
                return f"{one} and {other} overlap, being less than {self.minutes_apart} minutes apart"
        return None

    def complaint(self, scope: Scope, value: Any) -> str:
        if self.options is not None and (extra := value - self.options):
            return f"{brief(min(extra))} is not {_among(self.options)}"
        return str(self._overlap(value))

    def offered(self) -> Values | None:
        return Subset(_choice(self.type.item, self.options))


@dataclass
class Exactly(Domain):
    """`exactly(value)`."""

    value: Any

    def holds(self, scope: Scope, value: Any) -> Any:
        return scope.equal(value, self.value, self.type)

    def complaint(self, scope: Scope, value: Any) -> str:
        return f"it must be exactly {plain(self.value)!r:.400}"

    def offered(self) -> Values | None:
        if self.value is None:
            return NULL
        if self.type.kind != "set":
            return _choice(self.type, [self.value])
        return Subset(_choice(self.type.item, self.value), size=len(self.value))


@dataclass
class Between(Domain):
    """`int(lo, hi)`."""

    low: Any
    high: Any

    def holds(self, scope: Scope, value: Any) -> Any:
        return scope.all([self.low <= value, value <= self.high])

    def complaint(self, scope: Scope, value: Any) -> str:
        return f"{value} is not from {self.low} to {self.high}"

    def offered(self) -> Values | None:
        low = max(self.low, -INT_MAX)
        high = min(self.high, INT_MAX)
        return Range(low, high) if low <= high else None


@dataclass
class Text(Domain):
    """`text(characters)`."""

    chars_max: int

    def holds(self, scope: Scope, value: Any) -> Any:
        return not isinstance(value, str) or len(value) <= self.chars_max  # a proof has no text

    def complaint(self, scope: Scope, value: Any) -> str:
        return f"it has {len(value):,} characters, and the limit is {self.chars_max:,}"

    def offered(self) -> Values | None:
        return FreeText(self.chars_max)


@dataclass
class Json(Domain):
    """`json(schema)`."""

    shape: Schema

    def holds(self, scope: Scope, value: Any) -> Any:
        return scope.fits(self.shape, value)

    def complaint(self, scope: Scope, value: Any) -> str:
        return str(fault(self.shape, value))

    def offered(self) -> Values | None:
        return Opaque(self.shape)


@dataclass
class ForEach(Domain):
    """`{k: DOMAIN for k in S}`: a map with an entry for each key, whose domain may depend on the key."""

    keys: Any
    inner: Callable[[Any], Domain]

    def holds(self, scope: Scope, value: Any) -> Any:
        entries = scope.every(
            self.keys, lambda key: self.inner(key).holds(scope, self._at(scope, value, key))
        )
        return scope.all([scope.keyed(value, self.keys, self.type), entries])

    def tolerates(self, scope: Scope, value: Any) -> Any:
        entries = scope.every(self.keys, lambda k: self.inner(k).tolerates(scope, self._at(scope, value, k)))
        return scope.all([scope.keyed(value, self.keys, self.type), entries])

    def _at(self, scope: Scope, value: Any, key: Any) -> Any:
        return scope.lookup(value, key, self.type.item)

    def complaint(self, scope: Scope, value: Any) -> str:
        if odd := value.keys() ^ self.keys:
            return f"it {'lacks an' if min(odd) in self.keys else 'must have no'} entry for {brief(min(odd))}"
        key = min(key for key in self.keys if not self.inner(key).holds(scope, value[key]))
        return f"for {brief(key)}, {self.inner(key).complaint(scope, value[key])}"

    def offered(self) -> Values | None:
        entries = {}
        for key in sorted(self.keys):
            if (values := self.inner(key).offered()) is None:
                return None
            entries[key] = values
        return PerKey(entries, of_members=self.type.key.kind == "member")


def salvage(scope: Scope, domain: Domain, values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """`{key: value}` with as much of the value as is in the domain. A reader may hold only part of a map."""
    value = values[key]
    if not isinstance(domain, ForEach):
        return {key: value} if domain.holds(scope, value) else {}
    parts = (salvage(scope, domain.inner(each), value, each) for each in value if each in domain.keys)
    return {key: {each: item for part in parts for each, item in part.items()}}


def _choice(type: Type, options: Any) -> Values | None:
    """One of `options`, or any value of the type if that is None."""
    if options is None:
        return AnyDateTime() if type.kind == "date-time" else FreeText(NAME_CHARS_MAX, chars_min=1)
    if not options:
        return None
    return Choice(sorted(options), _JSON_TYPES.get(type.kind, "string"), of_members=type.kind == "member")


def _among(options: frozenset[Any]) -> str:
    """The options as a complaint lists them, after "is not"."""
    if not options:
        return "allowed, and nothing else is"
    more = f" and {len(options) - 10} more" if len(options) > 10 else ""
    return f"one of {', '.join(map(brief, sorted(options)[:10]))}{more}"
