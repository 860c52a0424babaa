"""The errors that every layer shares, named by whose fault they are."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The base of every error that this library raises on purpose."""


class InputError(Error, ValueError):
    """A file, argument or setting of the caller's is wrong.

    `cause` says what is wrong, `place` names the file, line or setting, and `hint` says what to try next.
    """

    cause: str
    place: str | None
    hint: str | None

    def __init__(self, cause: str, *, place: object = None, hint: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint
        self.place = None if place is None else str(place)

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return where + self.cause + (f"\nhint: {self.hint}" if self.hint else "")


class Invalid(Error):
    """Someone else's bytes are malformed, or do not verify."""


class Refused(Error):
    """A relay, firewall or effect handler understood the request and said no."""


class Unavailable(Refused):
    """A handler changed nothing, because what it keeps cannot be used just now. A later try may work."""


def one_line(error: object) -> str:
    """An error and its hint, for a log or a table."""
    return str(error).replace("\n", "; ")


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a word that is not among the `known` ones: the closest of them, or else a list."""
    choices = sorted(known)
    spelt = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word[:80].lower(), spelt, n=1):
        return f"did you mean {spelt[close[0]]!r}?"
    more = f", or {len(choices) - 20:,} more" if len(choices) > 20 else ""
    return f"use one of: {', '.join(choices[:20])}{more}" if choices else "there are none to choose from"
