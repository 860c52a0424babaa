"""Exposure: the worst that can follow for our principal from one move, or from one opening.

The norms layer works it out, over every way in which the conversation can go on. The firewall measures it
against limits, puts it to the principal in words, and stores it. At the end it lets no effect through that
lies outside it. Members are principal ids throughout.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec import to_builtins

from social_harness._json import Wire, leaves


class Exactly(Wire, frozen=True, tag="exactly"):
    """An argument whose value is already settled."""

    value: Any

    def covers(self, value: Any) -> bool:
        return bool(to_builtins(value) == to_builtins(self.value))  # once stored, a decimal is a string

    def listed(self) -> Sequence[Any]:
        return list(leaves(self.value))


class Between(Wire, frozen=True, tag="between"):
    """A number from `low` to `high`, both included. None means that there is no bound on that side."""

    low: int | Decimal | None
    high: int | Decimal | None

    def covers(self, value: Any) -> bool:
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)

    def listed(self) -> Sequence[Any]:
        return ()


class Among(Wire, frozen=True, tag="among"):
    """One of these values or none. If there can be `several`, it is a list or map that is made of them."""

    values: tuple[Any, ...]
    several: bool = False

    def covers(self, value: Any) -> bool:
        return set(leaves(value)) <= set(self.values)

    def listed(self) -> Sequence[Any]:
        return self.values


class Unbounded(Wire, frozen=True, tag="unbounded"):
    """An argument about which nothing could be found out."""

    def covers(self, value: Any) -> bool:
        return True

    def listed(self) -> Sequence[Any]:
        return ()


Bound = Exactly | Between | Among | Unbounded
"""What is known of one argument. `listed` gives the plain values that are known to occur in it."""


class Prospect(Wire, frozen=True):
    """One effect that may come about, with a bound on each argument."""

    do: str
    args: dict[str, Bound]
    named: tuple[str, ...] = ()
    """The members, other than its owner, whom the arguments may name."""
    end: str = ""
    index: int = 0
    """Its place among the effects of that end."""
    owners: tuple[str, ...] = ()
    """Who may have to carry it out, if that is not our principal."""
    consented: bool = True
    """If not, others will rely on it all the same: the move settles its terms, or it precedes one here."""

    @staticmethod
    def certain(do: str, args: Mapping[str, Any], named: Sequence[str] = ()) -> "Prospect":
        """An effect that is about to be carried out."""
        return Prospect(do, {name: Exactly(value) for name, value in args.items()}, tuple(named))

    def covers(self, do: str, args: Mapping[str, Any]) -> bool:
        """Whether an actual effect lies within this one."""
        same = do == self.do and args.keys() == self.args.keys()
        return same and all(bound.covers(args[name]) for name, bound in self.args.items())


Exposure = Sequence[Prospect]
"""All that one move exposes us to. Only the prospects of one end can come about together."""
