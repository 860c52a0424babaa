"""What expressions run on: the values of names, and the few primitives that differ between Python and z3.

A compiled expression is a closure that calls these methods and nothing else. The verifier's scope overrides
them with ones that build formulas, so what is proved is what runs.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from social_harness._json import canonical
from social_harness.norms._language._jsonschema import fault
from social_harness.norms._language._types import Listing, Type, plain

ItemFunction = Callable[[Any], Any]
Row = dict[str, Any]

SILENT: Row = {"act": "silent"}


@dataclass
class Table:
    """The latest replies in one step: each speaker's act and fields."""

    rows: Mapping[str, Row] = field(default_factory=dict)
    speaker: str | None = None  # in a step for one member
    visit: int = 0

    @cached_property
    def digest(self) -> str:
        """A hash of the replies, by which a later act can name exactly what was said."""
        return hashlib.sha256(canonical(plain(self.rows))).hexdigest()[:32]


class Scope:
    """Evaluates over Python values. It lasts for one step, so it can remember what it has worked out."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.memo: dict[Hashable, Any] = {}

    def key(self, value: Any) -> Hashable:
        """What identifies a scalar in `memo`."""
        return value  # type: ignore[no-any-return]

    def all(self, truths: Iterable[Any]) -> Any:
        return all(truths)

    def any(self, truths: Iterable[Any]) -> Any:
        return any(truths)

    def negate(self, truth: Any) -> Any:
        return not truth

    def choose(self, truth: Any, one: Any, other: Any, type: Type) -> Any:
        """`one if truth else other`, for values of `type`."""
        return one if truth else other

    def equal(self, one: Any, other: Any, type: Type) -> Any:
        return one == other

    def before(self, one: Any, other: Any, type: Type) -> Any:
        """The order of date-times, in which None comes first."""
        return (one or "") < (other or "")

    def product(self, one: Any, other: Any) -> Any:
        return one * other

    def quotient(self, number: Any, divisor: int) -> Any:
        """A number divided by a positive one, and rounded down."""
        return number // divisor

    def fits(self, shape: Any, value: Any) -> Any:
        """Whether JSON fits a schema."""
        return not shape or not fault(shape, value)

    def has(self, items: Any, item: Any) -> Any:
        return item in items

    def subset(self, one: Any, other: Any) -> Any:
        return one <= other

    def collect(self, items: Iterable[Any], type: Type) -> Any:
        """The set of these items of `type`. None is never in a set."""
        return frozenset(items) - {None}

    def union(self, one: Any, other: Any, type: Type) -> Any:
        return one | other

    def select(self, items: Any, test: ItemFunction) -> Any:
        """The items that pass a test."""
        return frozenset(filter(test, items))

    def image(self, items: Any, body: ItemFunction, type: Type) -> Any:
        """The set of what `body` gives for each item."""
        return self.collect(map(body, items), type)

    def every(self, items: Any, test: ItemFunction) -> Any:
        """Whether all the items pass a test."""
        return all(map(test, items))

    def every_item(self, listing: Listing, test: ItemFunction) -> Any:
        """Whether all the items of a list pass a test."""
        return self.all(self.any([listing.size <= at, test(item)]) for at, item in enumerate(listing.items))

    def size(self, items: Any) -> Any:
        return len(items)

    def total(self, items: Any, body: ItemFunction) -> Any:
        """The sum of what `body` gives for each item."""
        return sum(map(body, items))

    def peak(self, items: Any, body: ItemFunction) -> Any:
        """The greatest score, or 0."""
        return max(map(body, items), default=0)

    def best(self, items: Any, body: ItemFunction) -> Any:
        """The first item with the greatest score, or None."""
        return max(sorted(items), key=body, default=None)

    def extreme(self, items: Any, last: bool) -> Any:
        """The first or last item, or None."""
        return (max if last else min)(items, default=None)

    def tabulate(self, keys: Any, body: ItemFunction, type: Type) -> Any:
        """The map from each key to what `body` gives for it."""
        return {key: body(key) for key in sorted(keys)}

    def lookup(self, table: Any, key: Any, type: Type) -> Any:
        """A map's entry of `type`, or that type's default."""
        return table.get(key, type.default)

    def keyed(self, table: Any, keys: Any, type: Type) -> Any:
        """Whether a map of `type` has just these keys."""
        return table.keys() == keys

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        """The act or a field in one member's row of a step's table, or the default."""
        return table.rows.get(member, SILENT).get(name, type.default)
