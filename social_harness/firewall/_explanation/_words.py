"""The sentences of an explanation, and how numbers, lengths of time and people are written in them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from social_harness._times import seconds
from social_harness.firewall._accounts import exact
from social_harness.identity import Contacts

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


class Statement(NamedTuple):
    """What holds for one effect, one fact or one topic."""

    about: str
    text: str
    unlimited: bool = False
    """Whether nothing bounds what can be lost here."""


def number(value: float | Decimal) -> str:
    return f"{exact(value).normalize():,f}"


def count(value: float, noun: str) -> str:
    return f"{number(value)} {noun}{'' if value == 1 else 's'}"


def length(duration: str | float, *, days: bool = True) -> str:
    """In the largest unit that divides it."""
    total = seconds(duration)
    units = (unit for unit, size in _UNITS.items() if total % size == 0 and (days or unit != "day"))
    unit = next(units, "second")
    return count(total / _UNITS.get(unit, 1), unit)


def series(words: Iterable[str], joiner: str = "and") -> str:
    *first, last = list(dict.fromkeys(words)) or ["nobody"]
    return f"{', '.join(first)} {joiner} {last}" if first else last


def sentences(*parts: object) -> str:
    """Joins those that are there, so that a caller can write `condition and "Sentence."`."""
    return " ".join(part for part in parts if isinstance(part, str) and part)


class People:
    """Gives each person one name, however the policy spells it. Without contacts, its first spelling."""

    def __init__(self, contacts: Contacts | None) -> None:
        self._contacts = contacts or Contacts()
        self._spellings: dict[str, str] = {}

    def __call__(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self._name, names)))

    def _name(self, who: str) -> str:
        if contact := self._contacts.get(who):
            return contact.name
        return self._spellings.setdefault(" ".join(who.split()).casefold(), who)
