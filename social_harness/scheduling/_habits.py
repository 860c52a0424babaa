"""What an owner asks of new meetings beyond being free, and which of their events may give way to one."""

from collections.abc import Mapping
from datetime import timedelta

from social_harness._errors import InputError
from social_harness._times import Duration, seconds
from social_harness.scheduling._events import Event, checked_cost

_EXAMPLE = 'write it like {"Focus time": 3}'


class Habits:
    """The settings `buffer`, `notice`, `daily_cap` and `movable` of a calendar."""

    def __init__(
        self,
        buffer: Duration,
        notice: Duration,
        daily_cap: Duration | None,
        movable: Mapping[str, float] | None,
    ) -> None:
        self.buffer = _length("buffer", buffer, days_max=1)
        self.notice = _length("notice", notice, days_max=366)
        self.daily_cap = None if daily_cap is None else _length("daily_cap", daily_cap, days_max=1)
        if not isinstance(movable, Mapping | None):
            raise InputError(f"`movable` maps titles to costs, and cannot be {movable!r:.60}", hint=_EXAMPLE)
        self._costs = {_plain(str(title)): checked_cost(cost) for title, cost in (movable or {}).items()}

    @property
    def rule_out_free_time(self) -> bool:
        return bool(self.buffer or self.notice or self.daily_cap is not None)

    @property
    def has_movable_titles(self) -> bool:
        return bool(self._costs)

    def move_cost(self, event: Event) -> float | None:
        """What it costs to move an event, if it may be moved. A meeting with others never may."""
        if event.booking:
            return None
        return self._costs.get(_plain(event.title)) if event.move_cost is None else event.move_cost


def _length(name: str, duration: Duration, days_max: int) -> timedelta:
    try:
        length = timedelta(seconds=seconds(duration))
    except InputError as error:
        raise InputError(f"in `{name}`, {error.cause}", hint=error.hint) from None
    if timedelta() < length < timedelta(minutes=1):  # a bare number counts seconds, which nobody means here
        raise InputError(f"`{name}` is under a minute", hint='give it a unit, as in "10m" or "4h"')
    if length > timedelta(days=days_max):
        raise InputError(f"`{name}` is longer than {days_max * 24:,} hours")
    return length


def _plain(title: str) -> str:
    return " ".join(title.casefold().split())
