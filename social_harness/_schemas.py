"""Reads and narrows JSON Schemas that others wrote, such as the type of a collective's reply.

Only the keywords that spell out values are understood. All others are left as they stand.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Schema = dict[str, Any]
Keep = Callable[[Any], bool]
"""Says whether a value that a schema lists may stay in it."""


def only_empty_list() -> Schema:
    """A fresh schema that nothing fits but `[]`."""
    return {"type": "array", "items": {"type": "string"}, "maxItems": 0}


def is_open(schema: Mapping[str, Any] | bool) -> bool:
    """Whether a JSON Schema leaves some key or type to the writer, as that of `dict[str, int]` does.

    Services that enforce schemas cannot express that. Some refuse such a schema, and others close it
    silently, so that the model can only answer `{}`. It belongs in the prompt.
    """
    if isinstance(schema, bool):
        return schema
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    if others not in (None, False) or schema.keys() & {"patternProperties", "prefixItems", "allOf"}:
        return True
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    parts = [*branches, *properties.values(), *schema.get("$defs", {}).values(), schema.get("items", False)]
    if any(isinstance(part, list) or is_open(part) for part in parts):
        return True
    if branches or schema.keys() & {"enum", "const", "$ref", "items"}:
        return False
    lists_its_keys = others is False or (properties and properties.keys() >= set(schema.get("required", ())))
    return "object" in schema.get("type", "object") and not lists_its_keys


def is_plain(value: Any) -> bool:
    """Whether a value is a text, a number or a boolean."""
    return isinstance(value, str | int | float)


def alternatives_in(schema: Schema) -> Sequence[Any] | None:
    """The values that a schema allows, if it lists them all."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def parts_of(schema: Any) -> Iterator[Schema]:
    """A schema, and those within it that `restricted` can narrow."""
    if isinstance(schema, dict):
        yield schema
        for inner in (schema.get("items"), *schema.get("anyOf", ()), *schema.get("properties", {}).values()):
            yield from parts_of(inner)


def restricted(schema: Any, keep: Keep) -> Any:
    """The schema with only the listed values that `keep` accepts, or None if nothing would fit it."""
    if not isinstance(schema, dict):
        return schema
    narrow = dict(schema)
    if "const" in schema and not keep(schema["const"]):
        return None
    if "enum" in schema:
        narrow["enum"] = [value for value in schema["enum"] if keep(value)]
    if "anyOf" in schema:
        forms = (restricted(form, keep) for form in schema["anyOf"])
        narrow["anyOf"] = [form for form in forms if form is not None]
    if narrow.get("enum") == [] or narrow.get("anyOf") == []:
        return None
    if "items" in schema:
        items = restricted(schema["items"], keep)
        needed = schema.get("minItems", 0)
        if items is None:
            return None if needed else only_empty_list()
        listed = items.get("enum") if isinstance(items, dict) else None
        if schema.get("uniqueItems") and listed is not None and len(listed) < needed:
            return None
        narrow["items"] = items
    if "properties" in schema:
        fields = {name: restricted(shape, keep) for name, shape in schema["properties"].items()}
        if any(fields.get(name, True) is None for name in schema.get("required", ())):
            return None
        narrow["properties"] = {name: shape for name, shape in fields.items() if shape is not None}
        gone = [{"required": [name]} for name, shape in fields.items() if shape is None]
        if gone and schema.get("additionalProperties") is not False:  # or they could now hold anything
            narrow["not"] = {"type": "object", "anyOf": gone}
    return narrow
