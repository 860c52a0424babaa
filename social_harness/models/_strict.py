"""Rewrites a JSON Schema for servers that constrain their output, and undoes the rewriting in the reply.

Such servers take only part of JSON Schema: every object is closed, every property is required, and every
value has a type. What they cannot enforce is dropped here, so the caller still has to check the reply.
"""

from collections.abc import Mapping
from typing import Any

Schema = Mapping[str, Any]

_PLAIN = {"type", "enum", "description", "$ref"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "format"}
_REPEATS_MAX = 1000  # llama.cpp spells a length out in its grammar, and refuses long ones
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def strict(schema: Schema | bool, *, bounds: bool = True) -> dict[str, Any]:
    """Rewrite `schema` in the subset that such servers take. An optional property becomes a nullable one.

    With `bounds`, limits on numbers and lengths are kept. They make a small model stop, but some servers
    refuse them.
    """
    schema = _as_mapping(schema)
    result = {key: value for key, value in schema.items() if key in _PLAIN or (bounds and key in _BOUNDS)}
    for key in ("maxItems", "maxLength"):
        if result.get(key, 0) > _REPEATS_MAX:
            del result[key]
    if "const" in schema:
        result["enum"] = [schema["const"]]
    kinds = {_TYPES.get(type(value)) for value in result.get("enum", ())}
    if len(kinds) == 1 and None not in kinds:
        result.setdefault("type", kinds.pop())
    if branches := _branches(schema):
        result["anyOf"] = [strict(branch, bounds=bounds) for branch in branches]
    if "$defs" in schema:
        result["$defs"] = {name: strict(part, bounds=bounds) for name, part in schema["$defs"].items()}
    if isinstance(items := schema.get("items"), Mapping):
        result["items"] = {"type": "string"} if items.get("enum") == [] else strict(items, bounds=bounds)
        if bounds and "enum" in items and (schema.get("uniqueItems") or not items["enum"]):
            result["maxItems"] = min(len(items["enum"]), schema.get("maxItems", _REPEATS_MAX))
    if "properties" in schema:
        properties = {name: strict(part, bounds=bounds) for name, part in schema["properties"].items()}
        for name in properties.keys() - set(schema.get("required", ())):
            properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
        result.update(
            type="object", properties=properties, required=[*properties], additionalProperties=False
        )
    return result


def restore(value: Any, schema: Schema | bool) -> Any:
    """Turn a reply to `strict(schema)` into one for `schema` itself.

    It drops the nulls that stand for optional properties, and the repeats in a set, which no grammar can
    forbid.
    """
    schema = _as_mapping(schema)
    schema = next((branch for branch in _branches(schema) if _fits(value, branch)), schema)
    if isinstance(value, dict) and "properties" in schema:
        return {
            name: restore(item, schema["properties"].get(name, {}))
            for name, item in value.items()
            if item is not None or name in schema.get("required", ())
        }
    if isinstance(value, list) and isinstance(schema.get("items"), Mapping):
        items = [restore(item, schema["items"]) for item in value]
        return list({repr(item): item for item in items}.values()) if schema.get("uniqueItems") else items
    return value


def _as_mapping(schema: Schema | bool) -> Schema:
    """A schema that may be a boolean, as a mapping.

    `true` allows anything. The nearest to `false` is null, which `restore` drops where it may.
    """
    return ({} if schema else {"type": "null"}) if isinstance(schema, bool) else schema


def _branches(schema: Schema) -> list[Schema]:
    """The alternatives under `anyOf` and `oneOf` that some value could fit."""
    return [
        _as_mapping(each)
        for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
        if each is not False
    ]


def _fits(value: Any, branch: Schema) -> bool:
    """Whether `value` was written for this branch, going by its keys and by any constant properties."""
    if not isinstance(value, dict) or "properties" not in branch:
        return isinstance(value, list) and "items" in branch
    allowed = {}
    for name, shape in branch["properties"].items():
        part = _as_mapping(shape)
        allowed[name] = [part["const"]] if "const" in part else part.get("enum", ())
    return value.keys() <= allowed.keys() and all(
        item is None or item in allowed[name] for name, item in value.items() if len(allowed[name]) == 1
    )
