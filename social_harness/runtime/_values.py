"""Turns the values that callers and agents give us into those of a log: plain JSON, ids and time stamps."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date
from typing import Any

import msgspec

from social_harness._attachment import Attachment
from social_harness._errors import Invalid
from social_harness._json import leaves
from social_harness._times import moment, stamp
from social_harness.norms._internal import Type

_SCALARS = frozenset({str, int, float, bool})
_REWRITTEN = frozenset({"member", "date-time", "attachment"})  # a scalar of any other kind stays as it is


def _stamp(value: str | date) -> str:
    return stamp(moment(value))


def to_wire(
    types: Mapping[str, Type],
    values: Mapping[str, Any],
    member: Callable[[Any], str],
    attachment: Callable[[Any], Any] | None = None,
) -> dict[str, Any]:
    """Fields or parameters as a log holds them. `member` gives the principal that a value stands for.

    Whatever has the wrong name or shape passes through, for the fold to refuse with a reason.
    """
    wire = dict(values)
    for name, value in values.items():
        if name not in types or (type(value) in _SCALARS and _REWRITTEN.isdisjoint(types[name].kinds)):
            continue
        if (
            types[name].kind in ("set", "list")
            and isinstance(value, Iterable)
            and not isinstance(value, str | bytes | Mapping)
        ):
            value = list(value)
        if "json" in types[name].kinds:
            value = json_value(value, name)
        wire[name] = types[name].map(value, member, moment=_stamp, attachment=attachment)
    return wire


def json_value(value: Any, name: str) -> Any:
    """Like `as_json`, for a `json` domain. An attachment would arrive there without its bytes."""
    plain = as_json(value, name)
    if plain != value and _has_attachment(value):
        raise Invalid(f"`{name}` is plain JSON, and only a norm's `attachment(n)` can carry an attachment")
    return plain


def _has_attachment(value: Any) -> bool:
    return any(
        isinstance(each, Attachment)
        or _has_attachment([getattr(each, name) for name in fields_of(type(each)) or ()])
        for each in leaves(value)
    )


def fields_of(kind: Any) -> Collection[str] | None:
    """The names of the fields of a dataclass, or of a msgspec or pydantic model."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return kind.__struct_fields__
    return getattr(kind, "model_fields", None)


def as_json(value: Any, name: str) -> Any:
    """Dataclasses, and msgspec and pydantic models, as plain data."""
    try:
        return msgspec.to_builtins(value, str_keys=True, enc_hook=_dump)
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise Invalid(f"`{name}` cannot be written as JSON") from None


def _dump(model: Any) -> Any:
    """A pydantic model under the names that its schema has: its aliases, unless they are for output only."""
    aliased, named = (model.model_dump(mode="json", by_alias=each, round_trip=True) for each in (True, False))
    if aliased == named or model.model_json_schema() == model.model_json_schema(by_alias=False):
        return named
    return aliased
