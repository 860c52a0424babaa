"""How much each principal may ask of a relay."""

from collections import OrderedDict
from dataclasses import dataclass, fields

from social_harness._errors import InputError

DAY_S = 86400

_KEYS_MAX = 100_000


@dataclass(frozen=True)
class Quota:
    """How much a relay takes from each principal, over all of its agents.

    `bytes_per_day` counts entries, and `connections` those that are open at once. `attachment_bytes` is the
    size of the largest attachment. Each relay process counts by itself.
    """

    bytes_per_day: int = 1 << 30
    openings_per_day: int = 100_000
    connections: int = 64
    attachment_bytes: int = 100 << 20
    attachment_bytes_per_day: int = 1 << 30

    def __post_init__(self) -> None:
        _check_positive(self)


@dataclass(frozen=True)
class Limits:
    """How much one server process takes.

    Both rates are for each principal. `bytes_per_second` is averaged over ten seconds, and
    `attachment_bytes_per_second` counts uploads and downloads together.
    """

    connections: int = 10_000
    connections_per_address: int | None = None
    bytes_per_second: int = 1 << 20
    attachment_bytes_per_second: int = 32 << 20

    def __post_init__(self) -> None:
        _check_positive(self)


def _check_positive(limits: Quota | Limits) -> None:
    for field in fields(limits):
        limit = getattr(limits, field.name)
        if limit is not field.default and not (isinstance(limit, int | float) and 0 < limit < 2**63):
            raise InputError(f"the limit `{field.name}` must be above 0 and below 2^63, not {limit!r:.70}")


class TokenBucket:
    """A token bucket for each key: `amount` at once, and that much again in every `period_s`."""

    def __init__(self, amount: float, period_s: float) -> None:
        self._amount = amount
        self._rate = amount / period_s
        self._spent: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, key: str, cost: float, at: float) -> bool:
        """Spend `cost` of a key's tokens at that time, if it has so many. Returns whether it had."""
        spent, then = self._spent.pop(key, (0, at))
        spent = max(0, spent - max(0, at - then) * self._rate)
        allowed = spent + cost <= self._amount
        self._spent[key] = (spent + cost if allowed else spent), at
        if len(self._spent) > _KEYS_MAX:
            self._spent.popitem(last=False)
        return allowed
