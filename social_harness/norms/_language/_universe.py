"""The door through which JSON becomes a value of a norm.

Whatever has passed `Universe.read` has its type's shape, which is why evaluation cannot fail.
"""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from social_harness._attachment import MEDIA_TYPE
from social_harness._errors import suggest
from social_harness.norms._errors import Illegal, brief
from social_harness.norms._language._jsonschema import copy_json, is_text, read_schema
from social_harness.norms._language._types import (
    ATOMS,
    INT_MAX,
    NAME_CHARS_MAX,
    TEXT_CHARS_MAX,
    Kind,
    Listing,
    Type,
)

ITEMS_MAX = 10_000
NEW_ITEMS_MAX = 64  # in a set, beyond one for each member, that the opening did not list
OPERATIONS_MAX = 50_000_000

_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\dZ", re.ASCII)
_DIGITS_MAX = 20
_NUMERAL = re.compile(rf"-?\d{{1,{_DIGITS_MAX}}}(\.\d{{1,{_DIGITS_MAX}}})?", re.ASCII)
_SHA256 = re.compile("[0-9a-f]{64}")
_EXPECTED: dict[Kind, str] = {
    "bool": "true or false",
    "set": "a list",
    "list": "a list",
    "map": "an object",
    "record": "an object",
    "attachment": "an attachment, which is a file's hash, size and type",
    "date-time": "a date-time like 2027-03-16T15:00:00Z",
    "name": f"a name of 1 to {NAME_CHARS_MAX} printable characters",
    "digest": "a digest",
    "text": f"text of at most {TEXT_CHARS_MAX:,} characters",
}


@dataclass(frozen=True)
class Universe:
    """The members of one conversation, and the date-times and names that it opened with."""

    role_of: Mapping[str, str]
    known: dict[str, set[str]] = field(default_factory=dict)  # by sort; these need no second look
    widths: dict[str, int] = field(default_factory=dict)  # by sort, where no domain limits a set's size
    learning: bool = True  # whether `read` adds to `known`, as it does for the opening

    def after_opening(self, growing_sorts: Iterable[str]) -> "Universe":
        """The universe in which moves are read. It learns no more, and caps the sets that could grow."""
        room = len(self.role_of) + NEW_ITEMS_MAX
        widths = {sort: len(self.known.get(sort, ())) + room for sort in growing_sorts}
        return replace(self, widths=widths, learning=False)

    def read(self, type: Type, value: Any) -> Any:
        """JSON as a value of `type`, or `Illegal`."""
        kind = type.kind
        if kind in ATOMS:
            return None if value is None else self._atom(type, value)
        match kind, value:
            case "text", str() if len(value) <= TEXT_CHARS_MAX and is_text(value):
                return value
            case "bool", bool():
                return value
            case "int", _:
                return _number(type, value)
            case "json", _:
                return copy_json(value)
            case "schema", _:
                return read_schema(value)
            case "attachment", {"hash": str(digest), "size": int(size), "type": str(media), **more}:
                sized = not isinstance(size, bool) and 0 <= size <= INT_MAX
                if sized and _SHA256.fullmatch(digest) and MEDIA_TYPE.fullmatch(media) and not more:
                    return {"hash": digest, "size": size, "type": media}
            case "record", dict():
                return self._record(type, value)
            case "list", list() | tuple():
                if len(value) > type.length:
                    raise Illegal(f"it has {len(value):,} items, and the limit is {type.length}")
                parts = (self._part(f"item {at}", type.item, each) for at, each in enumerate(value, 1))
                return Listing(len(value), tuple(parts))
            case "set", list() | tuple():
                self._limit(type.item, value)
                with suppress(TypeError):
                    if (items := frozenset(value)).issubset(self.known.get(type.item.sort, ())):
                        return items
                return frozenset(self._atom(type.item, each) for each in value)
            case "map", dict():
                self._limit(type.key, value)
                return {self._atom(type.key, key): self.read(type.item, each) for key, each in value.items()}
        raise Illegal(f"expected {_EXPECTED[kind]}, not {brief(value)}")

    def operations(self, cost: Mapping[tuple[str, ...], int]) -> int:
        """What a cost comes to with these members and values."""

        def width(sort: str) -> int:
            if sort == "member":
                return len(self.role_of)
            return self.widths.get(sort) or len(self.known.get(sort, ())) or 1

        return sum(count * math.prod(map(width, term)) for term, count in cost.items())

    def afford(self, cost: Mapping[tuple[str, ...], int], times: int) -> None:
        """Refuse an opening under which rules could take too long, so that no replica stops halfway."""
        total = times * self.operations(cost)
        if total > OPERATIONS_MAX:
            raise Illegal(
                f"with these members and parameters the norm could take {total:,} operations, and the "
                f"limit is {OPERATIONS_MAX:,}; open it with fewer members or options"
            )

    def _limit(self, item: Type, values: Any) -> None:
        """Refuse a set or map that is larger than the cost of the norm was reckoned for."""
        if len(values) > (limit := self.widths.get(item.sort or item.kind, ITEMS_MAX)):
            raise Illegal(f"it has more than {limit:,} items")

    def _record(self, type: Type, value: dict[str, Any]) -> dict[str, Any]:
        """As in an act, every field but text must be given."""
        for name in value:
            if name not in type.fields:
                raise Illegal(f"`{type}` has no field {brief(name)}; {suggest(str(name), type.fields)}")
        for name, part in type.fields.items():
            if name not in value and part.kind != "text":
                raise Illegal(f"`{type}` needs the field `{name}`")
        return {
            name: self._part(f"`{name}`", part, value.get(name, "")) for name, part in type.fields.items()
        }

    def _part(self, place: str, type: Type, value: Any) -> Any:
        try:
            return self.read(type, value)
        except Illegal as error:
            raise Illegal(f"in {place}, {error}") from None

    def _atom(self, type: Type, value: Any) -> str:
        """A member, word, date-time, name or digest of `type`, or `Illegal`."""
        if isinstance(value, str):
            if type.kind == "member":
                if self.role_of.get(value) in type.labels:
                    return value
            elif value in type.labels or value in self.known.get(type.sort, ()):
                return value
            elif _well_formed(type.kind, value):
                if self.learning and type.sort:
                    self.known.setdefault(type.sort, set()).add(value)
                return value
        labels = ", ".join(sorted(type.labels))
        expected = (
            _EXPECTED.get(type.kind) or ("a member in " if type.kind == "member" else "one of ") + labels
        )
        raise Illegal(f"expected {expected}, not {brief(value)}")


def _number(type: Type, value: Any) -> int:
    """A number as a count of its last decimal place. Nothing is rounded, and a float is what it prints as."""
    if type.places and isinstance(value, str):
        value = Decimal(value) if _NUMERAL.fullmatch(value) else value
    exact = Decimal(str(value)) if isinstance(value, float) else value
    # A huge exponent would take long to write out.
    if isinstance(exact, Decimal) and exact.is_finite() and abs(exact.adjusted()) <= _DIGITS_MAX:
        exact = Fraction(exact)
    if isinstance(exact, int | Fraction) and not isinstance(exact, bool):
        units = exact * type.unit
        if units.denominator == 1 and -INT_MAX <= units <= INT_MAX:
            return int(units)
    wanted = f"a number with at most {type.places} decimal places" if type.places else "a whole number"
    raise Illegal(f"expected {wanted}, not {brief(value)}")


def _well_formed(kind: Kind, text: str) -> bool:
    """Whether a string that the opening did not list can be a value of this kind."""
    if kind == "date-time" and _MOMENT.fullmatch(text):
        with suppress(ValueError):
            return bool(datetime.fromisoformat(text))
    if kind == "name":
        # Not `isprintable`, whose answer changes with the version of Unicode, and so between replicas.
        unsafe = re.search("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", text)
        return 0 < len(text) <= NAME_CHARS_MAX and is_text(text) and not unsafe
    return kind == "digest" and bool(re.fullmatch("[0-9a-f]{32}", text))
