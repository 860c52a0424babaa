"""Reads the TOML files that people write by hand into typed settings."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import cache, reduce
from operator import getitem
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from social_harness._errors import InputError, suggest
from social_harness._files import FilePath, parse_toml, read_text
from social_harness._text import printable

T = TypeVar("T")

_BYTES_MAX = 16 << 20
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}  # msgspec reads "true" and "false" itself

# It takes milliseconds, and a service makes a policy for each user.
_type_info: Callable[[type], inspect.Type] = cache(inspect.type_info)


def load_settings(path: FilePath, kind: type[T], *, version: int = 1) -> T:
    """Read a TOML file as the struct `kind`, or raise `InputError`.

    `version` is the latest version of the file that we can read. A file with no `version` key is of version
    1. A struct that has a field `version` is told which it is.
    """
    text = read_text(path, _BYTES_MAX)
    document = parse_toml(text, path)
    if not text.strip():  # a failed save may have lost a block list
        logging.getLogger("social_harness").warning("%s is empty, so only the defaults apply", path)
    _refuse_twins(document, _normalise, "", path)  # before `version` is taken out
    for key in [key for key in document if _normalise(key) == "version"]:
        found = document.pop(key)
        if str(found).strip() not in map(str, range(1, version + 1)):
            raise InputError(f"version {found!r} is unknown", place=path, hint="upgrade social-harness")
        if "version" in getattr(kind, "__struct_fields__", ()):
            document[key] = int(found)
    return convert_settings(document, kind, path)


def convert_settings(document: Mapping[str, Any], kind: type[T], place: object = None) -> T:
    """Turn settings that a person wrote into the struct `kind`, or raise `InputError` about `place`.

    Letter case, hyphens and stray spaces in keys and keywords do not matter. In a name that the writer
    chose, only the spaces around it are dropped. Unknown keys are errors, and so are two keys that come to
    the same: the later would win, and neither a reader nor a hash of the file takes their order into account.
    """
    tidy = _tidy(document, _type_info(kind), "", place)
    try:
        return msgspec.convert(tidy, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_with_key(str(error), tidy, kind).replace("`$.", "`"), place=place) from None


def _with_key(complaint: str, tidy: Any, kind: type) -> str:
    """msgspec writes `facts[...]` for any entry of a table. Name the one that fails by itself."""
    if not (found := re.search(r"`\$\.([\w.]+)\[\.\.\.\]", complaint)):
        return complaint
    table = reduce(getitem, found[1].split("."), tidy)
    for key, item in list(table.items()):
        table.clear()
        table[key] = item
        try:
            msgspec.convert(tidy, kind, strict=False)
        except msgspec.ValidationError as error:
            if str(error) == complaint:
                return complaint.replace(found[0], f"`$.{found[1]}.{printable(key):.70}")
    return complaint


def _normalise(word: str) -> str:
    """One spelling for all the ways to type a key or keyword, such as "Max-Open" and "max_open"."""
    return re.sub(r"[\s_-]+", "_", word.strip().lower())


def _refuse_twins(keys: Iterable[object], spell: Callable[[str], str], path: str, place: object) -> None:
    """Raises `InputError` unless all the keys are text, and still differ once `spell` has tidied them."""
    seen: dict[str, str] = {}
    for key in keys:
        if not isinstance(key, str):
            raise InputError(f"the key `{path}{key!r:.70}` is not text", place=place)
        if (twin := seen.setdefault(spell(key), key)) != key:
            hint = f"{twin!r:.70} and {key!r:.70} are the same key; remove one of them"
            raise InputError(f"`{path}{key}` is set twice", place=place, hint=hint)


def _tidy(value: Any, kind: inspect.Type, path: str, place: object) -> Any:
    """Respell `value` as the type `kind` expects it, and wrap a single item where a list is wanted.

    `path` names the value in errors: its keys so far, each followed by a dot.
    """
    match kind, value:
        case inspect.UnionType(includes_none=True), None:
            return None
        case inspect.UnionType(types=[only, inspect.NoneType()]), _:
            return _tidy(value, only, path, place)
        case inspect.StructType(), Mapping():
            fields = {_normalise(field.encode_name): field for field in kind.fields}
            tidy = {}
            _refuse_twins(value, _normalise, path, place)
            for key, item in value.items():
                if (field := fields.get(_normalise(key))) is None:
                    raise InputError(f"unknown key `{path}{key}`", place=place, hint=suggest(key, fields))
                tidy[field.encode_name] = _tidy(item, field.type, f"{path}{key}.", place)
            return tidy
        case inspect.DictType(), Mapping():
            _refuse_twins(value, str.strip, path, place)
            return {
                key.strip(): _tidy(item, kind.value_type, f"{path}{key}.", place)
                for key, item in value.items()
            }
        case inspect.CollectionType(), _:
            items = value if isinstance(value, list | tuple | set | frozenset) else [value]
            return [_tidy(item, kind.item_type, path, place) for item in items]
        case inspect.LiteralType(values=[int(), *_]), str():
            return int(value) if value.strip().isdecimal() else value
        case inspect.LiteralType(), str():
            words = {_normalise(word): word for word in kind.values if isinstance(word, str)}
            if _normalise(value) not in words:
                cause = f"`{path[:-1]}` cannot be {value!r}"
                raise InputError(cause, place=place, hint=suggest(value, words.values()))
            return words[_normalise(value)]
        case inspect.UnionType(), timedelta():  # a duration is text or seconds
            return value.total_seconds()
        case inspect.BoolType(), str():
            word = _normalise(value)
            return _SWITCHES.get(word, word)
    return value.strip() if isinstance(value, str) else value
