"""The times that an organiser could offer, in the order in which to ask about them."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import groupby

from social_harness._intervals import IntervalSet
from social_harness._times import moment, stamp
from social_harness.scheduling._bargaining import is_ragged
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._effort import Effort
from social_harness.scheduling._events import seconds_of
from social_harness.scheduling._hours import OFFICE_HOURS
from social_harness.scheduling._room import Room
from social_harness.scheduling._slots import spread

SHORTLIST = 12  # by default a firewall answers its week's first list in full, if that is no longer

_GRID = timedelta(minutes=30)
_STEPS_MAX = 30_000_000  # a year of a full calendar


class Candidates:
    """Hands out an organiser's times for one meeting, the cheapest first, each of them once."""

    def __init__(
        self,
        calendar: Calendar,
        slots: Iterable[str],
        minutes: int,
        contested: IntervalSet,
        poor: Collection[str] = (),
    ) -> None:
        """Put the slots in order.

        Times that another conversation has `contested` come late, since a turn would queue for them.
        Those that are `poor` for some other reason come last of all.
        """
        self._length = timedelta(minutes=minutes)
        with Effort(_STEPS_MAX).current():
            costs = calendar._bargainer.costs(list(slots), {"minutes": minutes})
        apart = self._apart(costs, calendar, minutes)
        office = Calendar(zone=calendar.zone, hours=None if calendar._hours else OFFICE_HOURS)

        def tier(slot: str) -> tuple[bool, bool, bool, bool, float]:
            start = moment(slot)
            is_late = bool(office._closed(start, start + self._length))
            is_contested = bool(contested.shared(self._span(slot)))
            return slot in poor, is_contested, is_late, slot not in apart, costs[slot]

        tiers = {slot: tier(slot) for slot in costs}
        in_order = sorted(sorted(costs), key=tiers.__getitem__)
        self._tiers = deque(list(slots) for _, slots in groupby(in_order, tiers.__getitem__))

    def __len__(self) -> int:
        return sum(map(len, self._tiers))

    @property
    def equally_good(self) -> int:
        """How many share the first place."""
        return len(self._tiers[0]) if self._tiers else 0

    def take(self, count: int) -> list[str]:
        """The next so many. Of those that are equally good, it takes some from all over the window."""
        taken: list[str] = []
        while self._tiers and len(taken) < count:
            tier = self._tiers.popleft()
            some = spread(tier, count - len(taken))
            taken += some
            if rest := sorted(set(tier) - set(some)):
                self._tiers.appendleft(rest)
        return sorted(taken)

    def put_back(self, slots: Collection[str], *, first: bool = False) -> None:
        """Have these asked about again, at once or after all the others."""
        if slots:
            (self._tiers.appendleft if first else self._tiers.append)(sorted(slots))

    def discard(self, is_useless: Callable[[str], bool]) -> None:
        """Drop the times that are not worth asking about."""
        tiers = ([slot for slot in tier if not is_useless(slot)] for tier in self._tiers)
        self._tiers = deque(filter(None, tiers))

    def _apart(self, costs: Mapping[str, float], calendar: Calendar, minutes: int) -> set[str]:
        """The best that do not overlap. A time just beside one of them adds little to a short list."""

        def rank(slot: str) -> tuple[float, bool, str]:
            return costs[slot], is_ragged(moment(slot).astimezone(calendar.zone), minutes), slot

        taken, apart = IntervalSet(), set()
        for slot in sorted(costs, key=rank):
            if not taken.shared(span := self._span(slot)):
                taken.add(span)
                apart.add(slot)
        return apart

    def _span(self, slot: str) -> tuple[float, float]:
        return seconds_of(moment(slot), moment(slot) + self._length)


def starts(calendar: Calendar, low: datetime, high: datetime, minutes: int) -> set[str]:
    """When a meeting could begin in the window: in free time, or where it would displace movable events."""
    found, room, length = set(calendar.slots(low, high, minutes)), Room(calendar), timedelta(minutes=minutes)
    for event in calendar.events(low, high):
        if room.move_cost(event) is not None:
            reach = calendar._habits.buffer
            start = event.start - (length + reach - timedelta(seconds=1)) // _GRID * _GRID
            while start < event.end + reach:
                if low <= start <= high - length:
                    found.add(stamp(start))
                start += _GRID
    return found
