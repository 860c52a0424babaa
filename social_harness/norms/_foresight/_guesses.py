"""Values that are only partly known, such as a price that another member has yet to name.

Each stands for all the values that it could turn out to be. A guess may be too wide, which makes the firewall
too careful, but it is never too narrow. Plain Python values stand for themselves, and mix freely with these.

A guess narrows in place when we `assume` something about it, such as the condition on an edge. An assumption
that holds for only one of several alternatives must not narrow what the others read too. So it passes a token
as `only`, and then narrows just the guesses that were made with that token as their `owner`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

from social_harness.norms._language._types import ATOMS, COMPOUNDS, INT_MAX, Listing, Type

Token = object


class Impossible(Exception):
    """What has been assumed cannot all be so."""


class Guess:
    """The base of all partly known values. By itself, it is one of which nothing is known, such as a text."""

    def __init__(self, owner: Token = None) -> None:
        self.owner = owner

    def may_narrow(self, only: Token) -> bool:
        return only is None or only is self.owner


class Maybe(Guess):
    """A truth value. `learn` narrows the guesses on which it rests, once we assume which way it goes."""

    def __init__(self, learn: Callable[[bool, Token], None] = lambda holds, only: None) -> None:
        super().__init__()
        self.learn = learn

    def __bool__(self) -> bool:
        raise TypeError("this truth is not known")


def assume(truth: Any, holds: bool = True, only: Token = None) -> None:
    """Narrow what a truth value rests on. Raises `Impossible` if it is known to go the other way."""
    if isinstance(truth, Maybe):
        truth.learn(holds, only)
    elif bool(truth) != holds:
        raise Impossible


class Number(Guess):
    """An integer from `low` to `high`. If it was worked out from others, `learn` narrows those too."""

    def __init__(
        self,
        low: int,
        high: int,
        owner: Token = None,
        learn: Callable[[int, int, Token], None] = lambda low, high, only: None,
    ) -> None:
        super().__init__(owner)
        self.low = low
        self.high = high
        self.learn = learn

    def __add__(self, other: Any) -> "Number":
        def learn(low: int, high: int, only: Token) -> None:
            for one, rest in ((self, other), (other, self)):
                least, most = ends(rest)
                confine(one, low - most, high - least, only)

        least, most = ends(other)
        return Number(self.low + least, self.high + most, learn=learn)

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Number):
            corners = [one * other for one in ends(self) for other in ends(factor)]
            return Number(min(corners), max(corners))

        def learn(low: int, high: int, only: Token) -> None:
            first, last = (low, high) if factor > 0 else (high, low)
            confine(self, -(-first // factor), last // factor, only)

        low, high = sorted((self.low * factor, self.high * factor))
        return Number(low, high, learn=learn) if factor else 0

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> "Number":
        """By a positive number."""

        def learn(low: int, high: int, only: Token) -> None:
            confine(self, low * divisor, (high + 1) * divisor - 1, only)

        return Number(self.low // divisor, self.high // divisor, learn=learn)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __le__(self, other: Any) -> Any:
        return _at_most(self, other)

    def __ge__(self, other: Any) -> Any:
        return _at_most(other, self)

    def __lt__(self, other: Any) -> Any:
        return _at_most(self + 1, other)

    def __gt__(self, other: Any) -> Any:
        return _at_most(other + 1, self)


def ends(number: Any) -> tuple[int, int]:
    """The least and the most that a number can be."""
    return (number.low, number.high) if isinstance(number, Number) else (number, number)


def confine(number: Any, low: int, high: int, only: Token) -> None:
    """Assume that a number lies from `low` to `high`."""
    before = ends(number)
    low = max(low, before[0])
    high = min(high, before[1])
    if low > high:
        raise Impossible
    if (low, high) != before:
        if number.may_narrow(only):
            number.low = low
            number.high = high
        number.learn(low, high, only)


def _at_most(small: Any, large: Any) -> Any:
    def learn(holds: bool, only: Token) -> None:
        one, other = (small, large) if holds else (large + 1, small)
        low = ends(one)[0]
        high = ends(other)[1]
        confine(one, low, high, only)
        confine(other, low, high, only)

    if ends(small)[1] <= ends(large)[0]:
        return True
    return Maybe(learn) if ends(small)[0] <= ends(large)[1] else False


class Atom(Guess):
    """A member, word, date-time or name: one of `options`, which may include None. With no list, any."""

    def __init__(self, options: frozenset[Any] | None, owner: Token = None) -> None:
        super().__init__(owner)
        self.options = options


def options(atom: Any) -> frozenset[Any] | None:
    """What an atom can be, if that can be listed."""
    return atom.options if isinstance(atom, Atom) else frozenset([atom])


def restrict(atom: Any, allowed: Collection[Any] | None, only: Token) -> None:
    """Assume that an atom is one of those `allowed`. None allows any."""
    if allowed is None:
        return
    before = options(atom)
    left = frozenset(allowed) if before is None else before.intersection(allowed)
    if not left:
        raise Impossible
    if isinstance(atom, Atom) and atom.may_narrow(only):
        atom.options = left


def exclude(atom: Any, barred: Collection[Any], only: Token) -> None:
    """Assume that an atom is none of those `barred`."""
    if (before := options(atom)) is not None:
        restrict(atom, before.difference(barred), only)


class Items(Guess):
    """A set. `listed` says whether each item is in it. It may have more, if `others` gives their type."""

    def __init__(self, listed: dict[Any, Any], others: Type | None = None, owner: Token = None) -> None:
        super().__init__(owner)
        self.listed = listed
        self.others = others


def as_items(value: Any) -> Items:
    return value if isinstance(value, Items) else Items(dict.fromkeys(value, True))


class Entries(Guess):
    """A map, whose entries are guessed when they are first looked up."""

    def __init__(self, at: Callable[[Any], Any]) -> None:
        super().__init__()
        self.at = cache(at)


def entry(table: Any, key: Any, type: Type) -> Any:
    """What a map has for a known key. `type` is that of its entries."""
    if key is None:
        return type.default
    return table.at(key) if isinstance(table, Entries) else table.get(key, type.default)


def settled(value: Any) -> Any:
    """The plain value that a guess has been narrowed to, or else the guess."""
    match value:
        case Number() if value.low == value.high:
            return value.low
        case Atom() if value.options is not None and len(value.options) == 1:
            return next(iter(value.options))
        case Items(others=None) if all(
            present is True and not isinstance(item, Guess) for item, present in value.listed.items()
        ):
            return frozenset(value.listed)
    return value


def anything(type: Type, role_of: Mapping[str, str], owner: Token = None) -> Any:
    """A guess that stands for every value of a type, a missing one included."""
    if type.kind == "int":
        return Number(-INT_MAX, INT_MAX, owner)
    if type.kind == "bool":
        return Maybe()
    if type.kind in ATOMS:
        listed = _values_of(type, role_of)
        return Atom(None if listed is None else frozenset([*listed, None]), owner)
    if type.kind == "set":
        listed = _values_of(type.item, role_of)
        return Items({item: Maybe() for item in listed or ()}, type.item if listed is None else None, owner)
    if type.kind == "map":
        return Entries(lambda key: anything(type.item, role_of, owner))
    if type.kind == "record":
        return {name: anything(part, role_of, owner) for name, part in type.fields.items()}
    if type.kind == "list":
        items = (anything(type.item, role_of, owner) for _ in range(type.length))
        return Listing(Number(0, type.length, owner), tuple(items))
    return Guess()


def _values_of(type: Type, role_of: Mapping[str, str]) -> list[str] | None:
    if type.kind == "member":
        return [member for member, role in role_of.items() if role in type.labels]
    return sorted(type.labels) if type.kind in ("word", "none", "any") else None


def either(values: Sequence[Any], type: Type) -> Any:
    """A guess that stands for all that any of these values stands for."""
    first = values[0]
    if all(each is first or each == first for each in values):
        return first
    if type.kind == "int":
        lows, highs = zip(*map(ends, values), strict=True)
        return Number(min(lows), max(highs))
    if type.kind == "bool":
        return Maybe()
    if type.kind in ATOMS:
        listed = [options(each) for each in values]
        return Atom(None if None in listed else frozenset().union(*filter(None, listed)))
    if type.kind == "set":
        sets = [as_items(each) for each in values]
        items = dict.fromkeys(item for each in sets for item in each.listed)
        sure = {item: all(each.listed.get(item) is True for each in sets) or Maybe() for item in items}
        return Items(sure, type.item if any(each.others for each in sets) else None)
    if type.kind == "map":
        return Entries(lambda key: either([entry(each, key, type.item) for each in values], type.item))
    if type.kind in COMPOUNDS:
        return type.merge(values, either)
    return Guess()
