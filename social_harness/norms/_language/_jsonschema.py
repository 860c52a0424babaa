"""The part of JSON Schema that every replica judges alike, in bounded time.

It covers what msgspec and pydantic emit for plain data. A general validator would not do: replicas with
different versions or regular-expression engines would disagree on which acts count.
"""

import math
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import count
from typing import Any

from social_harness._json import canonical
from social_harness.norms._errors import Illegal, brief

DEPTH_MAX = 16
VALUES_MAX = 20_000
SCHEMA_VALUES_MAX = 2_000
COMPARISONS_MAX = 200_000
_DIVISION = 15  # an exact one takes as long as so many comparisons

Schema = dict[str, Any]

_KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_KINDS |= {list: "array", dict: "object"}
_NOTES = {"title", "description", "default", "examples", "format", "contentEncoding", "deprecated"}
_DROPPED = {"$defs", "definitions", "$schema", "$id", "$comment", "discriminator", "readOnly", "writeOnly"}
_PAIRED = {"additionalProperties": "properties", "items": "prefixItems"}  # each reads its neighbour
_LIMITS: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "minimum": ((int, float), operator.ge),
    "maximum": ((int, float), operator.le),
    "exclusiveMinimum": ((int, float), operator.gt),
    "exclusiveMaximum": ((int, float), operator.lt),
    "multipleOf": (
        (int, float),
        lambda value, unit: not unit or not Fraction(str(value)) % Fraction(str(unit)),
    ),
    **{
        f"{end}{noun}": ((kind,), test)
        for noun, kind in {"Length": str, "Items": list, "Properties": dict}.items()
        for end, test in {"min": lambda v, n: len(v) >= n, "max": lambda v, n: len(v) <= n}.items()
    },
}


def is_text(value: object) -> bool:
    """Whether this is a string that UTF-8 can carry: JSON lets lone surrogates through."""
    return isinstance(value, str) and (value.isascii() or value.encode(errors="replace").decode() == value)


def copy_json(value: Any, values_max: int = VALUES_MAX) -> Any:
    """A private copy of `value`, which must be plain JSON within the limits."""
    return _copy(value, 0, count(1), values_max)


def _copy(item: Any, depth: int, counter: Iterator[int], values_max: int) -> Any:
    if next(counter) > values_max or depth > DEPTH_MAX:
        raise Illegal(f"it has more than {values_max:,} values or {DEPTH_MAX} levels")
    if item is None or is_text(item) or (isinstance(item, int) and -(2**63) <= item < 2**64):
        return item
    if isinstance(item, list | tuple):
        return [_copy(each, depth + 1, counter, values_max) for each in item]
    if isinstance(item, dict) and all(map(is_text, item)):
        return {key: _copy(each, depth + 1, counter, values_max) for key, each in item.items()}
    if isinstance(item, float) and math.isfinite(item):
        return item
    raise Illegal(f"{brief(item)} is not plain JSON")


def read_schema(document: Any) -> Schema:
    """A schema with its references inlined. Raises `Illegal` if it is outside the subset."""
    root = copy_json(document, SCHEMA_VALUES_MAX)
    inlined: Schema = copy_json(_SchemaReader(root).read(0, root), SCHEMA_VALUES_MAX)
    return inlined


class _SchemaReader:
    """Inlines the references of one schema, until that has taken too many values."""

    left = SCHEMA_VALUES_MAX

    def __init__(self, root: Schema) -> None:
        self._root = root

    def read(self, depth: int, schema: Any) -> Any:
        if isinstance(schema, bool) and depth:
            return schema
        if not isinstance(schema, dict):
            raise Illegal(f"a schema must be an object, not {brief(schema)}")
        self.left -= 1 + len(schema)
        if self.left < 0 or depth > DEPTH_MAX:
            raise Illegal("the schema is recursive, or too large")
        read = partial(self.read, depth + 1)
        inlined = read(_target(self._root, schema["$ref"])) if "$ref" in schema else {}
        own = {
            key: _keyword(key, value, read)
            for key, value in schema.items()
            if key not in _DROPPED and key != "$ref" and not key.startswith("x-")
        }
        if not inlined:
            return own
        theirs, ours = ({_PAIRED.get(key, key) for key in each} - _NOTES for each in (inlined, own))
        return {"allOf": [inlined, own]} if theirs & ours else inlined | own


def _target(root: Schema, reference: Any) -> Schema:
    """The schema that a `$ref` names. Only the root's own definitions can be named."""
    for folder in ("$defs", "definitions"):
        if isinstance(reference, str) and isinstance(known := root.get(folder), dict):
            found = known.get(reference.removeprefix(f"#/{folder}/"))
            if isinstance(found, dict):
                return found
    raise Illegal(f"the schema does not define {brief(reference)}")


def _keyword(key: str, value: Any, read: Callable[[Any], Any]) -> Any:
    """A keyword's value, with `read` applied to the schemas in it. Raises `Illegal` if it is unsupported."""
    match key, value:
        case "items" | "additionalProperties" | "propertyNames", _:
            return read(value)
        case "anyOf" | "oneOf" | "allOf" | "prefixItems", list():
            return [read(each) for each in value]
        case "properties", dict():
            return {name: read(each) for name, each in value.items()}
        case "type", _ if all(kind in _KINDS.values() for kind in _listed(value)):
            return value
        case "required", list() if all(isinstance(name, str) for name in value):
            return value
        case ("enum", list()) | ("const", _) | ("uniqueItems", bool()):
            return value
    if key in _NOTES or (key in _LIMITS and type(value) in (int, float)):
        return value
    raise Illegal(f"the schema's keyword {brief(key)} is malformed, or is not supported")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def breadth(schema: Schema | bool) -> int:
    """About how many comparisons one part of a value can need. A check's work is this times their number."""
    if isinstance(schema, bool):
        return 1
    branches = (each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ()))
    parts = [*schema.get("properties", {}).values(), *schema.get("prefixItems", ())]
    parts += [schema[key] for key in ("items", "additionalProperties", "propertyNames") if key in schema]
    own = 1 + len(schema.get("enum", ())) + _DIVISION * ("multipleOf" in schema)
    return own + sum(map(breadth, branches)) + max(map(breadth, parts), default=0)


def fault(schema: Schema, value: Any) -> str | None:
    """Why `value` does not fit a schema from `read_schema`, if it does not."""
    try:
        return next(_Validator().faults(schema, value, "the value"), None)
    except Illegal as error:
        return str(error)


class _Validator:
    """Checks one value against a schema.

    It counts its work and not its time, so all members stop together.
    """

    left = COMPARISONS_MAX

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise Illegal("the value takes too long to check against its schema")

    def whole(self, value: Any) -> Any:
        """The value with whole floats as integers, since JSON Schema takes 1.0 to equal 1 at any depth."""
        self.spend(1)
        if isinstance(value, list):
            return [self.whole(item) for item in value]
        if isinstance(value, dict):
            return {key: self.whole(item) for key, item in value.items()}
        return int(value) if isinstance(value, float) and abs(value) < 2**53 and not value % 1 else value

    def spelling(self, value: Any) -> bytes:
        """Bytes that are the same for two values just if JSON Schema takes them to be equal."""
        text = canonical(self.whole(value))
        self.spend(len(text) // 64)
        return text

    def fits(self, schema: Schema | bool, value: Any) -> bool:
        return next(self.faults(schema, value, ""), None) is None

    def faults(self, schema: Schema | bool, value: Any, path: str) -> Iterator[str]:
        """Each way in which the value at `path` does not fit. It is lazy, and callers take the first."""
        self.spend(1 if isinstance(schema, bool) else 1 + len(schema))
        if isinstance(schema, bool):
            yield from () if schema else [f"{path} is not allowed"]
            return
        kinds = {_KINDS.get(type(value), "string")}
        if type(value) in (int, float):
            kinds |= {"number"} if value % 1 else {"number", "integer"}
        if "type" in schema and kinds.isdisjoint(_listed(schema["type"])):
            yield f"{path} must be of type {' or '.join(_listed(schema['type']))}, not {brief(value)}"
        for key, rule in sorted(schema.items()):
            if key in _LIMITS and type(value) in _LIMITS[key][0] and not _LIMITS[key][1](value, rule):
                yield f"{path} breaks {key} = {rule}"
            elif key in ("enum", "const"):
                options = rule if key == "enum" else [rule]
                if self.spelling(value) not in map(self.spelling, options):
                    yield f"{path} must be one of {', '.join(map(brief, options[:10]))}"
            elif key == "allOf":
                for each in rule:
                    yield from self.faults(each, value, path)
            elif key in ("anyOf", "oneOf"):
                fitting = sum(self.fits(each, value) for each in rule)
                if not fitting or (key == "oneOf" and fitting > 1):
                    yield f"{path} fits {fitting} of the allowed forms"
        if isinstance(value, list):
            first = schema.get("prefixItems", [])
            rest = schema.get("items", True)
            for index, item in enumerate(value):
                yield from self.faults(first[index] if index < len(first) else rest, item, f"{path}[{index}]")
            if schema.get("uniqueItems") and len(set(map(self.spelling, value))) < len(value):
                yield f"{path} repeats an item"
        elif isinstance(value, dict):
            self.spend(len(required := schema.get("required", [])))
            yield from (f"{path} lacks {brief(name)}" for name in required if name not in value)
            known = schema.get("properties", {})
            others = schema.get("additionalProperties", True)
            for name in sorted(value):
                inner = f"{path}[{brief(name)}]"
                yield from self.faults(schema.get("propertyNames", True), name, inner)
                yield from self.faults(known.get(name, others), value[name], inner)
