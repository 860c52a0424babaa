"""The types of a norm's values, and the door through which JSON becomes such a value.

Inside, a set is a frozenset, a map is a dict, and a member, date-time, name or word is a string or None.
Whatever has passed `Universe.read` has its type's shape, which is why evaluation cannot fail.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, Literal

from social_harness.norms._errors import Illegal, NormError, brief
from social_harness.norms._language._jsonschema import copy_json, is_text, read_schema

INT_MAX = 2**53 - 1  # the largest that every JSON reader holds exactly
ITEMS_MAX = 10_000
NEW_ITEMS_MAX = 64  # in a set, beyond one for each member, that the opening did not list
OPERATIONS_MAX = 50_000_000
NAME_CHARS_MAX = 100
TEXT_CHARS_MAX = 100_000

Kind = Literal[
    "member", "date-time", "name", "word", "digest", "int", "bool", "text", "json", "schema", "set", "map",
    "none", "domain", "any",
]  # fmt: skip
"""The last three occur only while a norm is compiled: `None` itself, a domain, and a type not known yet."""

ATOMS: tuple[Kind, ...] = ("member", "date-time", "name", "word", "digest")
"""The kinds whose values are strings that rules can compare, and that can be missing."""
OPAQUE: tuple[Kind, ...] = ("text", "json", "schema")
"""The kinds that rules cannot read."""

_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\dZ", re.ASCII)
_DEFAULTS: dict[Kind, Any] = {"int": 0, "bool": False, "text": "", "set": frozenset[str](), "map": {}}
_EXPECTED: dict[Kind, str] = {
    "int": "a whole number",
    "bool": "true or false",
    "set": "a list",
    "map": "an object",
    "date-time": "a date-time like 2027-03-16T15:00:00Z",
    "name": f"a name of 1 to {NAME_CHARS_MAX} printable characters",
    "digest": "a digest",
    "text": f"text of at most {TEXT_CHARS_MAX:,} characters",
}

Rewrite = Callable[[Any], Any] | None


@dataclass(frozen=True)
class Type:
    """What a parameter, field or expression holds."""

    kind: Kind
    sort: str = ""  # the name under `types`, for a date-time or a name
    labels: frozenset[str] = frozenset()  # the roles that a member may have, or the spellings of a word
    parts: tuple["Type", ...] = ()  # a set's item; a map's key and item

    @property
    def item(self) -> "Type":
        return self.parts[-1] if self.parts else ANY

    @property
    def key(self) -> "Type":
        return self.parts[0] if self.parts else ANY

    @property
    def default(self) -> Any:
        """What a missing value reads as."""
        return _DEFAULTS.get(self.kind)

    def __str__(self) -> str:
        if self.kind == "map":
            return f"map from {self.key} to {self.item}"
        return f"{self.kind} of {self.item}" if self.parts else self.sort or self.kind

    def leaves(self) -> Iterator["Type"]:
        """The types within it that have no parts, or else itself."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        """The kinds of its leaves."""
        return frozenset(leaf.kind for leaf in self.leaves())

    @cached_property
    def innermost(self) -> str:
        """The sort, or else the kind, of what is left when all sets and maps are taken off."""
        return self.item.innermost if self.parts else self.sort or self.kind

    def map(self, value: Any, member: Rewrite = None, text: Rewrite = None, moment: Rewrite = None) -> Any:
        """`value` with its members, free text and date-times rewritten, and with lists for sets and tuples.

        Whatever has the wrong shape passes through, for the fold to refuse with a reason.
        """
        match self.kind, value:
            case "set", list() | tuple() | set() | frozenset():
                items = [self.item.map(each, member, text, moment) for each in value]
                return items if isinstance(value, list | tuple) else sorted(items, key=str)
            case "map", Mapping():
                return {
                    self.key.map(key, member, text, moment): self.item.map(each, member, text, moment)
                    for key, each in value.items()
                }
            case "member", _ if member and not isinstance(value, int | float | list | dict | None):
                return member(value)
            case "date-time", str() | date() if moment:
                return moment(value)
            case "text", str() if text:
                return text(value)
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
DIGEST = Type("digest")
MEMBER = Type("member")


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
    return replace(one, labels=one.labels | other.labels, parts=tuple(map(join, one.parts, other.parts)))


def plain(value: Any) -> Any:
    """A value as fresh JSON."""
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list) else value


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
            case "bool", bool():
                return value
            case "int", int() | float() if not isinstance(value, bool) and abs(value) <= INT_MAX:
                if not value % 1:
                    return int(value)
            case "text", str() if len(value) <= TEXT_CHARS_MAX and is_text(value):
                return value
            case "json", _:
                return copy_json(value)
            case "schema", _:
                return read_schema(value)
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
