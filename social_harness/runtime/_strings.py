"""Finds the strings in a value that could carry a message, and copies a value without some of them.

Values here are plain data, as a fold or a menu writes it: dicts, lists and scalars. Every turn passes through
these walks, so they collect into one list and make no call for a scalar.
"""

import re
from collections.abc import Collection
from typing import Any

from social_harness.firewall import WITHHELD
from social_harness.identity._internal import DID_KEY
from social_harness.norms._internal import Type

LABEL_CHARS_MAX = 32  # a longer key or option is room enough for a message, and is treated as text

_IDENTIFIER = re.compile(f"[0-9a-f]+|{DID_KEY.pattern}")
_WITH_TEXT = frozenset({"text", "json", "schema"})
_NESTED = (dict, list, tuple)


def texts_in(type: Type, value: Any) -> list[str]:
    """Its free text, in order."""
    if type.kind == "schema":
        return prose_in(value)
    texts: list[str] = []
    if not _WITH_TEXT.isdisjoint(type.kinds):
        type.map(value, text=texts.append)
    return texts


def prose_in(schema: Any) -> list[str]:
    """The titles and descriptions of a JSON Schema, in order: all that `Type.map` takes for its text."""
    prose: list[str] = []
    if isinstance(schema, _NESTED):
        _add_prose(schema, prose)
    return prose


def _add_prose(part: Any, prose: list[str]) -> None:
    for key, item in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(item, str):
            if key == "description" or key == "title":
                prose.append(item)
        elif isinstance(item, _NESTED):
            _add_prose(item, prose)


def long_labels(value: Any) -> set[str]:
    """Its keys and strings that are long enough to hold a message, and are not just a hash or a key's id."""
    labels: set[str] = set()
    _add_labels((value,), labels)
    return labels


def _add_labels(part: Any, labels: set[str]) -> None:
    for item in (*part, *part.values()) if isinstance(part, dict) else part:
        if isinstance(item, str):
            if len(item) > LABEL_CHARS_MAX and not _IDENTIFIER.fullmatch(item):
                labels.add(item)
        elif isinstance(item, _NESTED):
            _add_labels(item, labels)


def without(value: Any, withheld: Collection[str]) -> Any:
    """A copy in which each of these keys and strings is `WITHHELD`."""
    if isinstance(value, dict):
        return {without(key, withheld): without(item, withheld) for key, item in value.items()}
    if isinstance(value, list):
        return [without(item, withheld) for item in value]
    return WITHHELD if isinstance(value, str) and value in withheld else value
