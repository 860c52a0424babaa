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
    Attached,
    Choice,
    FreeText,
    Items,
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
from social_harness.norms._language._types import INT_MAX, NAME_CHARS_MAX, Type

_JSON_TYPES: dict[str, Literal["integer", "boolean"]] = {"int": "integer", "bool": "boolean"}


@dataclass
class Domain:
    """The legal values of a field or parameter. This base class allows every value of the type."""

    type: Type

    def holds(self, scope: Scope, value: Any) -> Any:
        """Whether `value`, which has the right type, is legal."""
        return True

    def tolerates(self, scope: Scope, value: Any) -> Any:
        """Whether a private field's reader can end up with this value. It takes an illegal one as missing."""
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
        return "it cannot be null" if self.options is None else _not_among(self.type, value, self.options)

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
            gap = datetime.fromisoformat(other) - datetime.fromisoformat(one)
            if gap.total_seconds() < 60 * self.minutes_apart:
                return f"{one} and {other} overlap, being less than {self.minutes_apart} minutes apart"
        return None

    def complaint(self, scope: Scope, value: Any) -> str:
        if self.options is not None and (extra := value - self.options):
            return _not_among(self.type.item, min(extra), self.options)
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
        value = self.type.write(self.value)
        return f"it must be exactly {str(value) if self.type.places else repr(value):.400}"

    def offered(self) -> Values | None:
        if self.value is None:
            return NULL
        if self.type.kind != "set":
            return _choice(self.type, [self.value])
        return Subset(_choice(self.type.item, self.value), size=len(self.value))


@dataclass
class Between(Domain):
    """`int(lo, hi)` or `decimal(lo, hi)`."""

    low: Any
    high: Any

    def holds(self, scope: Scope, value: Any) -> Any:
        return scope.all([self.low <= value, value <= self.high])

    def complaint(self, scope: Scope, value: Any) -> str:
        return "{} is not from {} to {}".format(*map(self.type.write, (value, self.low, self.high)))

    def offered(self) -> Values | None:
        low = max(self.low, -INT_MAX)
        high = min(self.high, INT_MAX)
        return Range(self.type.write(low), self.type.write(high), self.type.places) if low <= high else None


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
class File(Domain):
    """`attachment(megabytes)`."""

    bytes_max: int

    def holds(self, scope: Scope, value: Any) -> Any:
        return not isinstance(value, dict) or value["size"] <= self.bytes_max  # a proof has no files

    def complaint(self, scope: Scope, value: Any) -> str:
        return f"the file has {value['size']:,} bytes, and the limit is {self.bytes_max:,}"

    def offered(self) -> Values | None:
        return Attached(self.bytes_max)


@dataclass
class Record(Domain):
    """A record from `[types]`, each of whose fields has a domain."""

    fields: Mapping[str, Domain]

    def holds(self, scope: Scope, value: Any) -> Any:
        return scope.all(domain.holds(scope, value[name]) for name, domain in self.fields.items())

    def tolerates(self, scope: Scope, value: Any) -> Any:
        return scope.all(domain.tolerates(scope, value[name]) for name, domain in self.fields.items())

    def complaint(self, scope: Scope, value: Any) -> str:
        name = next(name for name, domain in self.fields.items() if not domain.holds(scope, value[name]))
        return f"in `{name}`, {self.fields[name].complaint(scope, value[name])}"

    def offered(self) -> Values | None:
        return _per_key(self.fields)


@dataclass
class ListOf(Domain):
    """`list_of(DOMAIN, length)`."""

    item: Domain

    def holds(self, scope: Scope, value: Any) -> Any:
        items = scope.every_item(value, lambda item: self.item.holds(scope, item))
        return scope.all([value.size <= self.type.length, items])

    def tolerates(self, scope: Scope, value: Any) -> Any:
        return self.holds(scope, value)  # a missing list is an empty one, and that is legal

    def complaint(self, scope: Scope, value: Any) -> str:
        for at, item in enumerate(value.items, 1):
            if not self.item.holds(scope, item):
                return f"in item {at}, {self.item.complaint(scope, item)}"
        return f"it has {value.size} items, and the limit is {self.type.length}"

    def offered(self) -> Values | None:
        return Items(self.item.offered(), self.type.length)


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
        domains = {key: self.inner(key) for key in sorted(self.keys)}
        return _per_key(domains, of_members=self.type.key.kind == "member")


def salvage(scope: Scope, domain: Domain, values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """`{key: value}` with as much of the value as is in the domain. A reader may hold only part of a map."""
    value = values[key]
    if isinstance(domain, Record):
        record = dict(domain.type.default)
        for name, field in domain.fields.items():
            record |= salvage(scope, field, value, name)
        return {key: record}
    if not isinstance(domain, ForEach):
        return {key: value} if domain.holds(scope, value) else {}
    parts = (salvage(scope, domain.inner(each), value, each) for each in value if each in domain.keys)
    return {key: {each: item for part in parts for each, item in part.items()}}


def _per_key(domains: Mapping[str, Domain], of_members: bool = False) -> Values | None:
    """An object with a value from each of these domains, or None if one of them is empty."""
    entries = {key: values for key, domain in domains.items() if (values := domain.offered()) is not None}
    return PerKey(entries, of_members) if len(entries) == len(domains) else None


def _choice(type: Type, options: Any) -> Values | None:
    """One of `options`, or any value of the type if that is None."""
    if options is None:
        return AnyDateTime() if type.kind == "date-time" else FreeText(NAME_CHARS_MAX, chars_min=1)
    if not options:
        return None
    if type.places:
        return Choice([type.write(each) for each in sorted(options)], "number")
    return Choice(sorted(options), _JSON_TYPES.get(type.kind, "string"), of_members=type.kind == "member")


def _not_among(type: Type, value: Any, options: frozenset[Any]) -> str:
    """The complaint about a value that is none of the options."""
    given, *legal = (brief(type.write(each)) for each in (value, *sorted(options)[:10]))
    if not options:
        return f"{given} is not allowed, and nothing else is"
    more = f" and {len(options) - 10} more" if len(options) > 10 else ""
    return f"{given} is not one of {', '.join(legal)}{more}"
