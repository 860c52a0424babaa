"""Turns the values that callers and agents give us into those of a log: plain JSON, ids and time stamps."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any

import msgspec

from social_harness._errors import Invalid
from social_harness._times import moment, stamp
from social_harness.norms._internal import Type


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
    for name in values.keys() & types.keys():
        value = values[name]
        if (
            types[name].kind in ("set", "list")
            and isinstance(value, Iterable)
            and not isinstance(value, str | bytes | Mapping)
        ):
            value = list(value)
        if "json" in types[name].kinds:
            value = as_json(value, name)
        wire[name] = types[name].map(value, member, moment=_stamp, attachment=attachment)
    return wire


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
