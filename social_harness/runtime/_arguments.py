"""Refuses a wrong argument at once, where it would otherwise fail in the middle of a conversation."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from social_harness._errors import InputError
from social_harness.firewall import Handler
from social_harness.identity import Card, Identity

Who = str | Card | Identity
"""A contact's name or principal id, a card, or an identity."""

Roles = Mapping[str, Who | Iterable[Who]]

T = TypeVar("T")


def require(fits: bool, place: str, value: object, wanted: str, hint: str | None = None) -> None:
    """Unless the argument at `place` `fits`, raise an `InputError` that says what was `wanted`."""
    if isinstance(value, type) and not hint:
        hint = f"make one: {value.__name__}(...)"
    if not fits:
        raise InputError(f"expected {wanted}, not {value!r:.70}", place=place, hint=hint)


def listed(place: str, values: Iterable[T], kind: type = object) -> list[T]:
    """An argument that must be several objects of one `kind`, as a list."""
    fits = isinstance(values, Iterable) and not isinstance(values, str)
    require(fits, place, values, "a list", "put even a single one in brackets")
    items = list(values)
    for item in items:
        require(isinstance(item, kind), place, item, f"an object of the class {kind.__name__}")
    return items


def check_functions(**functions: Any) -> None:
    """Check that each of these arguments is a function, or None."""
    for place, function in functions.items():
        fits = function is None or (callable(function) and not isinstance(function, type))
        require(fits, place, function, "a function")


def handlers(effects: Iterable[Handler]) -> list[Handler]:
    """The argument `effects` as a list, once each item is known to have what a handler needs."""
    items = listed("effects", effects)
    for item in items:
        parts = all(hasattr(item, part) for part in ("handles", "reversible", "apply"))
        wanted = "a handler, which has `handles`, `reversible` and `apply`"
        require(parts and not isinstance(item, type), "effects", item, wanted)
        fits = isinstance(item.handles, Collection) and not isinstance(item.handles, str)
        place = f"effects: {type(item).__name__}.handles"
        require(fits, place, item.handles, "a list of names", 'as in handles = ["pay"]')
    return items
