"""Keeps other people's text from acting as anything but text."""

import unicodedata
from collections.abc import Iterable

import msgspec

_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # controls, direction marks, surrogates and line separators
_JOINERS = "\u200c\u200d"  # part of ordinary words in Persian and Indic scripts, and of emoji
_encode = msgspec.json.Encoder(decimal_format="number").encode  # as a reader would write it in a move


def printable(text: str, *, keep: str = "") -> str:
    """`text` with terminal escapes, line breaks and direction marks spelled out, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE and char not in keep + _JOINERS else char
        for char in text
    )


class Prose:
    """Text for a model or a person to read, in which all that others wrote stands in quotation marks.

    Prompts and questions to the principal are made of nothing else. `say` and `listing` quote every part
    that is not `Prose` already, so a string that somebody forgets to treat is quoted, and never bare.
    Call the constructor only on our own words.
    """

    __slots__ = ("_text",)

    def __init__(self, own_words: str) -> None:
        self._text = own_words

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return bool(self._text)


def quote(value: object) -> Prose:
    """Anyone's value as JSON on one line, where it cannot pose as our own words."""
    return value if isinstance(value, Prose) else Prose(printable(_encode(value).decode()))


def say(template: str, *parts: object) -> Prose:
    """Our own `template`, with a part in place of each `{}`."""
    return Prose(template.format(*map(quote, parts)))


def listing(parts: Iterable[object], separator: str = ", ") -> Prose:
    """The parts, each quoted unless it is `Prose`, with `separator` between them."""
    return Prose(separator.join(str(quote(part)) for part in parts))
