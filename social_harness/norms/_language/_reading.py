"""Turns parsed TOML into the tables of a norm, with an error that names the key at fault.

What is read here decides which openings are valid, for good. So nothing is shared with the reader for
settings files, which is free to become more forgiving.
"""

import re
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from social_harness._errors import suggest
from social_harness.norms._errors import NormError

T = TypeVar("T")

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
    r"\.args\.[^.]+": 'write an expression in quotes, as in "12.50" or "quantity * price"',
    r"(^params|^world|\.fields)\.[^.]+": "write a domain, as in \"int(0, 9)\" or \"one_of(['a', 'b'])\"",
    r"^types\.[^.]+": 'write "date-time", "name", a list of words, or a record: { quantity = "int(1, 9)" }',
    r"^ends\.[^.]+": 'write [] for no effects, or [{ do = "NAME", who = "ROLE" }]',
}


class StrictReader:
    """Takes each key and keyword in one spelling, and each value in one type."""

    def read(self, value: Any, kind: type[T], path: str = "") -> T:
        """`value` as `kind`. A list of one item may be written as that item."""
        origin, args = get_origin(kind), get_args(kind)
        read: Any
        if origin is list:
            read = [
                self.read(item, args[0], path) for item in (value if isinstance(value, list) else [value])
            ]
        elif origin is dict and isinstance(value, dict):
            keys = self._spelt(value, self.name, path)
            read = {name: self.read(value[key], args[1], _join(path, key)) for name, key in keys.items()}
        elif isinstance(kind, msgspec.StructMeta) and isinstance(value, dict):
            read = self._table(value, kind, path)
        else:
            read = self._single(value, kind, path)
        return read  # type: ignore[no-any-return]

    def keyword(self, word: str) -> str:
        """The spelling in which one of the language's own words is looked up."""
        return word

    def name(self, word: str) -> str:
        """The name that the author means by a key."""
        return word

    def convert(self, value: Any, kind: Any) -> Any:
        return msgspec.convert(value, kind)

    def _table(self, table: dict[str, Any], kind: Any, path: str) -> Any:
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        keys = self._spelt(table, self.keyword, path)
        for word, key in keys.items():
            if word not in fields:
                raise NormError(f"unknown key `{key}`", place=_join(path, key), hint=suggest(key, fields))
        given = {
            fields[word].name: self.read(table[key], fields[word].type, _join(path, key))
            for word, key in keys.items()
        }
        for word, field in fields.items():
            if field.required and word not in keys:
                raise NormError(f"it lacks the key `{word}`", place=path, hint=_hint(path))
        return kind(**given)

    def _single(self, value: Any, kind: Any, path: str) -> Any:
        words = [
            word for each in (kind, *get_args(kind)) if get_origin(each) is Literal for word in get_args(each)
        ]
        if words and isinstance(value, str):
            if self.keyword(value) not in words:
                raise NormError(f"it cannot be {value!r:.70}", place=path, hint=suggest(value, words))
            return self.keyword(value)
        try:
            return self.convert(value, kind)
        except msgspec.ValidationError:
            cause = f"it is {_WORDS.get(type(value), 'a date or time')}, but {_spell(kind)} is needed"
            if any(get_origin(each) is type(value) for each in get_args(kind)):
                cause = "all that it holds must be text in quotes"
            raise NormError(cause, place=path, hint=_hint(path)) from None

    def _spelt(self, keys: Iterable[str], spell: Callable[[str], str], path: str) -> dict[str, str]:
        """Each key by what it means. Of two that mean the same, a hash could not tell which one counts."""
        seen: dict[str, str] = {}
        for key in keys:
            if (twin := seen.setdefault(spell(key), key)) != key:
                hint = f"{twin!r:.70} and {key!r:.70} are the same key; remove one of them"
                raise NormError(f"`{key}` is set twice", place=path, hint=hint)
        return seen


class LenientReader(StrictReader):
    """Version 1 overlooks the letter case of keys and keywords, stray spaces, and quotes around a number."""

    def keyword(self, word: str) -> str:
        return re.sub(r"[\s_-]+", "_", word.strip().lower())

    def name(self, word: str) -> str:
        return word.strip()

    def convert(self, value: Any, kind: Any) -> Any:
        return msgspec.convert(value.strip() if isinstance(value, str) else value, kind, strict=False)


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _hint(path: str) -> str | None:
    return next((hint for key, hint in _HINTS.items() if re.search(f"{key}$", path)), None)


def _spell(kind: Any) -> str:
    """A Python type in TOML's words."""
    origin = get_origin(kind) or kind
    if origin is Literal:
        return " or ".join(f'"{word}"' for word in get_args(kind))
    if origin in _WORDS:
        return _WORDS[origin]
    return " or ".join(_spell(each) for each in get_args(kind) if each is not NoneType) or _WORDS[dict]
