"""A plain value for a JSON Schema, so that a replay has something to put in a `json` field."""

import math
from collections.abc import Iterator
from typing import Any

from social_harness.norms._language._jsonschema import Schema, fault

_LENGTH_MAX = 200


def example(schema: Schema | bool) -> Any:
    """A value that fits, if one of the obvious ones does."""
    if not isinstance(schema, dict):
        return None
    return next((value for value in _guesses(schema) if not fault(schema, value)), None)


def _guesses(schema: Schema) -> Iterator[Any]:
    """Values that might fit, with those that the schema spells out first."""
    yield from schema.get("enum", ())
    yield from (schema[key] for key in ("const", "default") if key in schema)
    if isinstance(examples := schema.get("examples"), list):
        yield from examples
    yield from (example(each) for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ()))
    yield from (None, False, 0)
    for edge in ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"):
        if edge in schema:
            yield from (schema[edge], math.floor(schema[edge]) + 1, math.ceil(schema[edge]) - 1)
    edges: list[Any] = [
        schema.get(f"exclusive{end}", schema.get(end.lower(), 0)) for end in ("Minimum", "Maximum")
    ]
    yield sum(edges) / 2
    yield "x" * _length(schema, "minLength")
    first = [example(each) for each in schema.get("prefixItems", ())]
    missing = _length(schema, "minItems") - len(first)
    yield first + ([example(schema.get("items", True))] * missing if missing > 0 else [])
    yield {name: example(schema.get("properties", {}).get(name, True)) for name in schema.get("required", ())}


def _length(schema: Schema, key: str) -> int:
    return min(math.ceil(schema.get(key, 0)), _LENGTH_MAX)
