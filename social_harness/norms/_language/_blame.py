"""Finds the key at fault in a norm, so that an error can name it and its line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

import msgspec

from social_harness._errors import InputError
from social_harness._settings import convert_settings
from social_harness.norms._errors import NormError

_WORDS = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
    list: "a list",
    dict: "a table",
}
_HINTS = {  # by the end of the key
    r"\.(by|who)": 'write a set as one expression, as in "{chair} | members"',
    r"\.to": 'write "all", "each" or the name of one role',
    r"\.next": 'write next = [{ if = "...", go = "NAME" }, { go = "NAME" }]',
    r"\.consent": 'write "step.act", or "open" for the opener',
    r"\.acts\.[^.]+": "write {} for an act that has no fields",
    r"(^params|^world|\.fields)\.[^.]+": "write a domain, as in \"int(0, 9)\" or \"one_of(['a', 'b'])\"",
    r"^ends\.[^.]+": 'write [] for no effects, or [{ do = "NAME", who = "ROLE" }]',
}


class LocatedError(NormError):
    """An error whose place is a dotted key. `quote` helps to find its line."""

    quote = ""


@contextmanager
def at(path: str, quote: str = "") -> Iterator[None]:
    """Give any `InputError` in this block a dotted key as its place, unless it has one already."""
    try:
        yield
    except LocatedError:
        raise
    except InputError as error:
        located = LocatedError(error.cause, place=error.place or path, hint=error.hint)
        located.quote = "" if error.place else quote
        raise located from None


def blame(value: Any, kind: Any, error: InputError, path: str = "") -> NormError:
    """Narrow down `error`, which converting `value` to `kind` raised. The place is a dotted key.

    msgspec names Python's types and not TOML's, and does not say under which key of a dict it failed.
    """
    for key, part, wanted in _parts(value, kind):
        try:
            convert_settings(part, wanted)
        except InputError as inner:
            return blame(part, wanted, inner, f"{path}.{key}".strip("."))
    if unknown := re.fullmatch(r"unknown key `(.*)`", error.cause, re.DOTALL):
        return NormError(error.cause, place=f"{path}.{unknown[1]}".strip("."), hint=error.hint)
    cause = error.cause.replace("Object missing required field", "it lacks the key")
    if cause.startswith("``"):
        cause = "it" + cause[2:]
    elif cause.startswith("Expected"):
        cause = f"it is {_WORDS.get(type(value), 'a date or time')}, but {_spell(kind)} is needed"
    hints = (hint for key, hint in _HINTS.items() if re.search(f"{key}$", path))
    return NormError(cause, place=path, hint=error.hint or next(hints, None))


def _parts(value: Any, kind: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each part of a list or table, with its key and the type that it should have."""
    if get_origin(kind) is list:
        yield from (("", item, get_args(kind)[0]) for item in (value if isinstance(value, list) else [value]))
    elif isinstance(value, dict) and get_origin(kind) is dict:
        yield from ((key, item, get_args(kind)[1]) for key, item in value.items())
    elif isinstance(value, dict) and hasattr(kind, "__struct_fields__"):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key, item in value.items():
            if (name := key.strip().lower()) in fields:
                yield key, item, fields[name]


def _spell(kind: Any) -> str:
    """A Python type in TOML's words."""
    origin = get_origin(kind) or kind
    if origin is Literal:
        return " or ".join(f'"{word}"' for word in get_args(kind))
    if origin in _WORDS:
        return _WORDS[origin]
    return " or ".join(_spell(each) for each in get_args(kind) if each is not type(None)) or _WORDS[dict]
