"""A move, and the menu of moves that are open to a member on one turn.

The fold draws up a `Menu` from the norm, the firewall takes out what the principal's policy forbids, and the
agent is shown what is left as a JSON Schema. A menu has one `Option` for each act, and each of an option's
fields has a domain: the `Values` that it may take. Menus never change; narrowing one gives another.

Members are principal ids throughout. They get their names only when a menu is written as a schema.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from social_harness._json import copied
from social_harness._schemas import (
    Keep,
    Schema,
    alternatives_in,
    is_plain,
    only_empty_list,
    parts_of,
    restricted,
)

Names = Mapping[str, str]
"""What to call each member, by principal id."""


@dataclass(frozen=True, init=False)
class Move:
    """An act and its fields: `Move("available", free=[...])`."""

    act: str
    fields: dict[str, Any]

    def __init__(self, act: str, /, **fields: Any) -> None:
        object.__setattr__(self, "act", act)
        object.__setattr__(self, "fields", fields)


# Domains. They are structs because every turn makes several, and a frozen dataclass is slow to make.


class Values(Struct, frozen=True):
    """The values that a field may take. There is always at least one: no values at all is `None`."""

    def to_json_schema(self, names: Names) -> Schema:
        """A fresh schema, which the caller may change."""
        raise NotImplementedError

    def listed(self) -> Iterable[Any]:
        """Every plain value that is spelt out to be chosen, at any depth."""
        return ()

    def listed_keys(self) -> Iterable[str]:
        """Every key of an object that is spelt out, at any depth."""
        return ()

    def alternatives(self) -> Sequence[Any] | None:
        """The field's possible values, if it takes exactly one from a list."""
        return None

    def can_be_empty_list(self) -> bool:
        return False

    def keeping(self, keep: Keep) -> "Values | None":
        """This domain without the listed values that `keep` rejects, or None if nothing would be left."""
        return self


class Choice(Values, frozen=True):
    """One value from a list."""

    values: Sequence[Any]
    json_type: Literal["string", "integer", "number", "boolean"] = "string"
    of_members: bool = False

    def to_json_schema(self, names: Names) -> Schema:
        labels = [names.get(each, each) for each in self.values] if self.of_members else list(self.values)
        return {
            "type": self.json_type,
            "enum": list(map(float, labels)) if self.json_type == "number" else labels,
        }

    def listed(self) -> Iterable[Any]:
        return self.values

    def alternatives(self) -> Sequence[Any]:
        return self.values

    def keeping(self, keep: Keep) -> Values | None:
        kept = tuple(filter(keep, self.values))
        return replace(self, values=kept) if kept else None


class Subset(Values, frozen=True):
    """A list of distinct items, of exactly `size` if that is given. With no `item`, only the empty list."""

    item: Values | None
    size: int | None = None

    def to_json_schema(self, names: Names) -> Schema:
        if self.item is None:
            schema = only_empty_list()
        else:
            schema = {"type": "array", "items": self.item.to_json_schema(names), "uniqueItems": True}
        if self.size is not None:
            schema |= {"minItems": self.size, "maxItems": self.size}
        return schema

    def listed(self) -> Iterable[Any]:
        return self.item.listed() if self.item else ()

    def can_be_empty_list(self) -> bool:
        return not self.size

    def keeping(self, keep: Keep) -> Values | None:
        if self.item is None:
            return self
        item = self.item.keeping(keep)
        left = item.alternatives() if item else ()
        if self.size and left is not None and len(left) < self.size:
            return None
        return replace(self, item=item)


EMPTY_LIST = Subset(None)


class Items(Values, frozen=True):
    """A list of up to `length` items, whose order and repeats count. With no `item`, only the empty list."""

    item: Values | None
    length: int

    def to_json_schema(self, names: Names) -> Schema:
        if self.item is None:
            return only_empty_list()
        return {"type": "array", "items": self.item.to_json_schema(names), "maxItems": self.length}

    def listed(self) -> Iterable[Any]:
        return self.item.listed() if self.item else ()

    def listed_keys(self) -> Iterable[str]:
        return self.item.listed_keys() if self.item else ()

    def can_be_empty_list(self) -> bool:
        return True

    def keeping(self, keep: Keep) -> Values:
        return replace(self, item=self.item and self.item.keeping(keep))


class Range(Values, frozen=True):
    """A number from `low` to `high`, both included, with at most so many decimal `places`."""

    low: int | Decimal
    high: int | Decimal
    places: int = 0

    def to_json_schema(self, names: Names) -> Schema:
        if not self.places:
            return {"type": "integer", "minimum": self.low, "maximum": self.high}
        # Not `multipleOf`: validators work that out in floats, and then refuse 19.99 as no multiple of 0.01.
        description = f"With at most {self.places} decimal places."
        return {
            "type": "number",
            "minimum": float(self.low),
            "maximum": float(self.high),
            "description": description,
        }


class FreeText(Values, frozen=True):
    """Any string of a bounded length: prose, or a name that the speaker makes up."""

    chars_max: int
    chars_min: int = 0

    def to_json_schema(self, names: Names) -> Schema:
        least = {"minLength": self.chars_min} if self.chars_min else {}
        return {"type": "string", **least, "maxLength": self.chars_max}


class Attached(Values, frozen=True):
    """A file of a bounded size, named as the log names it."""

    bytes_max: int

    def to_json_schema(self, names: Names) -> Schema:
        parts = {
            "hash": FreeText(64, chars_min=64).to_json_schema(names),
            "size": Range(0, self.bytes_max).to_json_schema(names),
            "type": FreeText(120).to_json_schema(names),
        }
        return {"type": "object", "description": "An attachment.", **_exactly(parts, parts)}

    def listed_keys(self) -> Iterable[str]:
        return "hash", "size", "type"


class AnyDateTime(Values, frozen=True):
    """A date-time that the speaker makes up."""

    def to_json_schema(self, names: Names) -> Schema:
        return {"type": "string", "description": "In UTC, like 2027-03-16T15:00:00Z."}


class AnyOfType(Values, frozen=True):
    """Every value of one of JSON's types."""

    json_type: Literal["null", "boolean", "object"]

    def to_json_schema(self, names: Names) -> Schema:
        return {"type": self.json_type}


NULL = AnyOfType("null")


class OrNull(Values, frozen=True):
    """Null, or one of the `others`. Narrowing may leave none of those."""

    others: Values | None

    def to_json_schema(self, names: Names) -> Schema:
        return {"anyOf": [form.to_json_schema(names) for form in (self.others, NULL) if form]}

    def listed(self) -> Iterable[Any]:
        return self.others.listed() if self.others else ()

    def keeping(self, keep: Keep) -> Values:
        return OrNull(self.others and self.others.keeping(keep))


class PerKey(Values, frozen=True):
    """An object with exactly these keys, each of which has a domain of its own."""

    entries: Mapping[str, Values]
    of_members: bool = False

    def to_json_schema(self, names: Names) -> Schema:
        labels = names if self.of_members else {}
        entries = {labels.get(key, key): each.to_json_schema(names) for key, each in self.entries.items()}
        return {"type": "object", **_exactly(entries, entries)}

    def listed(self) -> Iterator[Any]:
        for each in self.entries.values():
            yield from each.listed()

    def listed_keys(self) -> Iterator[str]:
        for key, each in self.entries.items():
            yield key
            yield from each.listed_keys()

    def keeping(self, keep: Keep) -> Values | None:
        entries = {}
        for key, each in self.entries.items():
            if (kept := each.keeping(keep)) is None:
                return None
            entries[key] = kept
        return replace(self, entries=entries)


class Opaque(Values, frozen=True):
    """JSON that fits a user's own schema, of which we understand only the values that it spells out."""

    schema: Schema

    def to_json_schema(self, names: Names) -> Schema:
        fresh: Schema = copied(self.schema)
        return fresh

    def listed(self) -> Iterator[Any]:
        for part in parts_of(self.schema):
            yield from filter(is_plain, alternatives_in(part) or ())

    def listed_keys(self) -> Iterator[str]:
        for part in parts_of(self.schema):
            yield from part.get("properties", ())

    def alternatives(self) -> Sequence[Any] | None:
        return alternatives_in(self.schema)

    def can_be_empty_list(self) -> bool:
        return self.schema.get("type") == "array" and not self.schema.get("minItems")

    def keeping(self, keep: Keep) -> Values | None:
        narrow = restricted(self.schema, lambda value: not is_plain(value) or keep(value))
        return None if narrow is None else Opaque(narrow)


# The menu.


class Field(Struct, frozen=True):
    """One field of an act."""

    sort: str
    """What its innermost values are: the norm's name for their type, or else a kind such as "int"."""
    domain: Values
    required: bool = True


class Option(Struct, frozen=True):
    """One act that is open to the member."""

    act: str
    fields: Mapping[str, Field] = {}
    description: str = ""
    holds: str | None = None
    """The field whose values the speaker promises, and its harness reserves."""
    consents: bool = False
    """Whether it counts as the speaker's consent to an effect."""
    needs_approval: bool = False
    """Whether the norm asks for the principal's signature on it."""

    @property
    def held(self) -> Values | None:
        """The domain of the field that it holds, if it holds one."""
        return self.fields[self.holds].domain if self.holds else None

    @property
    def bare(self) -> bool:
        """Whether it can be made with no fields."""
        return not any(field.required for field in self.fields.values())

    def restrict(self, name: str, domain: Values | None) -> "Option | None":
        """This option with a smaller domain for one field, or None if it could not then be made."""
        fields = dict(self.fields)
        if domain is not None:
            fields[name] = replace(fields[name], domain=domain)
        elif fields.pop(name).required:
            return None
        return replace(self, fields=fields)

    def keeping(self, keep: Keep) -> "Option | None":
        """This option without the listed values that `keep` rejects, or None if it could not then be made."""
        option: Option | None = self
        for name, field in self.fields.items():
            option = option and option.restrict(name, field.domain.keeping(keep))
        return option

    def to_json_schema(self, names: Names) -> Schema:
        properties = {"act": {"type": "string", "const": self.act}}
        required = ["act"]
        for name, field in self.fields.items():
            properties[name] = field.domain.to_json_schema(names)
            if field.required:
                required.append(name)
        return {"type": "object", "description": self.description, **_exactly(properties, required)}


class Menu(Struct, frozen=True):
    """The moves that are open to one member on one turn. It is false if there are none."""

    options: Mapping[str, Option]
    """By act, in the norm's order."""

    @staticmethod
    def of(options: Iterable[Option | None]) -> "Menu":
        """The menu of those of the options that are left."""
        return Menu({option.act: option for option in options if option})

    def __bool__(self) -> bool:
        return bool(self.options)

    def without(self, act: str) -> "Menu":
        return Menu.of(option for option in self.options.values() if option.act != act)

    def restrict(self, act: str, field: str, domain: Values | None) -> "Menu":
        """The menu with a smaller domain for one field. The act goes if that leaves no way to make it."""
        changed = {**self.options, act: self.options[act].restrict(field, domain)}
        return Menu.of(changed.values())

    def only_move(self) -> Move | None:
        """The move that the menu leaves no choice about, if it is so. Optional text counts as a choice."""
        if len(self.options) != 1:
            return None
        (option,) = self.options.values()
        fields = {}
        for name, field in option.fields.items():
            alternatives = field.domain.alternatives()
            if alternatives is None or len(alternatives) != 1:
                return None
            fields[name] = copied(alternatives[0])
        return Move(option.act, **fields)

    def to_json_schema(self, names: Names = MappingProxyType({})) -> Schema:
        """The menu as an agent gets it in `turn.schema`: an `anyOf` with one object for each act."""
        return {"anyOf": [option.to_json_schema(names) for option in self.options.values()]}


def _exactly(properties: Mapping[str, Any], required: Iterable[str]) -> Schema:
    """The keywords for an object that has no other properties than these."""
    return {"properties": properties, "required": list(required), "additionalProperties": False}
