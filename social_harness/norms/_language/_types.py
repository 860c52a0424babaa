"""The types of a norm's values, and how such a value is written out again.

Inside, a set is a frozenset, a list is a `Listing`, a map, record or attachment is a dict, and a member,
date-time, name or word is a string or None. Every number is an integer: a decimal is a count of its last
place, so 12.50 is 1250. Arithmetic is therefore exact, and the same in Python and in the solver.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from social_harness.norms._errors import NormError

INT_MAX = 2**53 - 1  # the largest that every JSON reader holds exactly
PLACES_MAX = 6
NAME_CHARS_MAX = 100
TEXT_CHARS_MAX = 100_000

Kind = Literal[
    "member", "date-time", "name", "word", "digest", "int", "bool", "text", "json", "schema", "attachment",
    "set", "map", "list", "record", "none", "domain", "any",
]  # fmt: skip
"""The last three occur only while a norm is compiled: `None` itself, a domain, and a type not known yet."""

ATOMS: tuple[Kind, ...] = ("member", "date-time", "name", "word", "digest")
"""The kinds whose values are strings that rules can compare, and that can be missing."""
OPAQUE: tuple[Kind, ...] = ("text", "json", "schema", "attachment")
"""The kinds that rules cannot read."""
COMPOUNDS: tuple[Kind, ...] = ("list", "record")
"""The kinds whose values have the same form in every scope, and differ only in what their parts are."""

Rewrite = Callable[[Any], Any] | None


class Listing(NamedTuple):
    """A list. Where its `size` is not known, there are `items` for the longest that it can be."""

    size: Any
    items: tuple[Any, ...]


_DEFAULTS: dict[Kind, Any] = {
    "int": 0,
    "bool": False,
    "text": "",
    "set": frozenset[str](),
    "map": {},
    "list": Listing(0, ()),
}


@dataclass(frozen=True)
class Type:
    """What a parameter, field or expression holds."""

    kind: Kind
    sort: str = ""  # the name under `types`, for a date-time, a name or a record
    labels: frozenset[str] = frozenset()  # the roles that a member may have, or the spellings of a word
    parts: tuple["Type", ...] = ()  # a set's or list's item; a map's key and item; a record's fields
    names: tuple[str, ...] = ()  # of a record's fields
    places: int = 0  # of a number, after the point
    length: int = 0  # that a list has at most

    @property
    def item(self) -> "Type":
        return self.parts[-1] if self.parts else ANY

    @property
    def key(self) -> "Type":
        return self.parts[0] if self.parts else ANY

    @cached_property
    def fields(self) -> Mapping[str, "Type"]:
        """A record's fields."""
        return dict(zip(self.names, self.parts, strict=False))

    @property
    def unit(self) -> int:
        """What stands for 1 in a number of this type."""
        return int(10**self.places)

    @cached_property
    def default(self) -> Any:
        """What a missing value reads as. It is shared, like every value."""
        if self.kind == "record":
            return {name: part.default for name, part in self.fields.items()}
        return _DEFAULTS.get(self.kind)

    def __str__(self) -> str:
        if self.kind == "map":
            return f"map from {self.key} to {self.item}"
        if self.places:
            return "decimal"
        return self.sort or (f"{self.kind} of {self.item}" if self.parts else self.kind)

    def within(self) -> Iterator["Type"]:
        """Itself and its parts, at any depth."""
        yield self
        for part in self.parts:
            yield from part.within()

    def leaves(self) -> Iterator["Type"]:
        """The types within it that have no parts."""
        return (each for each in self.within() if not each.parts)

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        """All the kinds within it."""
        return frozenset(each.kind for each in self.within())

    @cached_property
    def scales(self) -> tuple[int, ...]:
        """The decimal places of each decimal within it."""
        return tuple(leaf.places for leaf in self.leaves() if leaf.places)

    @cached_property
    def volume(self) -> int:
        """How many values it has room for in its lists and records. A set or a map counts as one entry."""
        if self.kind == "record":
            return sum(part.volume for part in self.parts)
        return (self.length or 1) * self.item.volume if self.parts else 1

    @cached_property
    def innermost(self) -> str:
        """The sort, or else the kind, of what is left when all sets, lists and maps are taken off."""
        return self.sort or (self.item.innermost if self.parts else self.kind)

    def write(self, value: Any) -> Any:
        """A value as fresh plain data, which `Universe.read` takes back. A decimal becomes a `Decimal`."""
        if not self.scales and "list" not in self.kinds:
            return plain(value)
        match self.kind:
            case "set":
                return [self.item.write(each) for each in sorted(value)]
            case "list":
                return [self.item.write(each) for each in value.items[: value.size]]
            case "map":
                return {key: self.item.write(each) for key, each in value.items()}
            case "record":
                return {name: part.write(value[name]) for name, part in self.fields.items()}
        return Decimal(f"{value}E-{self.places}")  # unlike arithmetic, this ignores the program's precision

    def merge(self, values: Sequence[Any], merge: Callable[[Sequence[Any], "Type"], Any]) -> Any:
        """One list or record, each part of which `merge` makes from that part of those `values` with one."""
        if self.kind == "record":
            return {name: merge([each[name] for each in values], part) for name, part in self.fields.items()}
        longest = max(len(each.items) for each in values)
        columns = ([each.items[at] for each in values if at < len(each.items)] for at in range(longest))
        size = merge([each.size for each in values], INT)
        return Listing(size, tuple(merge(column, self.item) for column in columns))

    def map(
        self,
        value: Any,
        member: Rewrite = None,
        text: Rewrite = None,
        moment: Rewrite = None,
        attachment: Rewrite = None,
    ) -> Any:
        """Plain data with its members, free text, date-times and attachments rewritten, and lists for sets.

        Whatever has the wrong shape passes through, for the fold to refuse with a reason.
        """
        inner = partial(Type.map, member=member, text=text, moment=moment, attachment=attachment)
        match self.kind, value:
            case "set" | "list", list() | tuple() | set() | frozenset():
                items = [inner(self.item, each) for each in value]
                return items if isinstance(value, list | tuple) else sorted(items, key=str)
            case "map", Mapping():
                return {inner(self.key, key): inner(self.item, each) for key, each in value.items()}
            case "record", Mapping():
                return {name: inner(self.fields.get(name, ANY), each) for name, each in value.items()}
            case "member", _ if member and not isinstance(value, int | float | list | dict | None):
                return member(value)
            case "date-time", str() | date() if moment:
                return moment(value)
            case "text", str() if text:
                return text(value)
            case "attachment", _ if attachment and value is not None:
                return attachment(value)
            case "json" | "schema", _:
                return _map_json(value, text, self.kind == "json", 0)
        return value


def _map_json(value: Any, text: Rewrite, prose: bool, depth: int) -> Any:
    """JSON with its prose rewritten by `text`. In a schema, only titles and descriptions are prose."""
    if depth > 64:
        return value
    if isinstance(value, Mapping):
        return {
            key: _map_json(each, text, prose or _describes(key, each), depth + 1)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [_map_json(each, text, prose, depth + 1) for each in items]
    return text(value) if text and prose and isinstance(value, str) else value


def _describes(key: object, value: object) -> bool:
    return key in ("title", "description") and isinstance(value, str)


ANY = Type("any")
NONE = Type("none")
BOOL = Type("bool")
INT = Type("int")
TEXT = Type("text")
JSON = Type("json")
SCHEMA = Type("schema")
ATTACHMENT = Type("attachment")
DIGEST = Type("digest")
MEMBER = Type("member")


def number(places: int) -> Type:
    return Type("int", places=places)


def set_of(item: Type) -> Type:
    return Type("set", parts=(item,))


def words(*spellings: str) -> Type:
    """The type whose values are these quoted words."""
    return Type("word", labels=frozenset(spellings))


def join(one: Type, other: Type) -> Type:
    """The type that holds the values of both."""
    for small, large in ((one, other), (other, one)):
        if small == ANY or (small == NONE and large.kind in ATOMS):
            return large
    if (one.kind, one.sort) != (other.kind, other.sort):
        hint = "a missing number reads as 0, and a missing set as empty" if NONE in (one, other) else None
        raise NormError(f"{one} and {other} are different types", hint=hint)
    return replace(
        one,
        labels=one.labels | other.labels,
        parts=tuple(map(join, one.parts, other.parts)),
        places=max(one.places, other.places),
        length=max(one.length, other.length),
    )


def plain(value: Any) -> Any:
    """A value as fresh JSON, just as it is held. Only `Type.write` knows what its numbers stand for."""
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


def write_all(types: Mapping[str, Type], values: Mapping[str, Any]) -> dict[str, Any]:
    """As plain data, those of the `values` that have one of these names."""
    return {name: type.write(values[name]) for name, type in types.items() if name in values}
