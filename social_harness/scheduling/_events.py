"""Events, and an index that finds those of a time or a name without going through them all."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from social_harness._errors import InputError
from social_harness._intervals import Span
from social_harness.scheduling._effort import spend

T = TypeVar("T")

MOVE_COST_MAX = 1_000_000

_SHORT_S = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Event:
    """One stretch of busy time. `start` and `end` are aware, and the end is not part of it."""

    start: datetime
    end: datetime
    title: str = ""
    uid: str = ""
    organiser: str = ""  # the id of the principal who may cancel it
    booking: str = ""  # the id of the conversation that booked it
    guests: tuple[str, ...] = ()  # our own names for the others
    asked_by: str = ""  # our own names for those at whose request it was booked
    move_cost: float | None = None
    """What it costs the owner if the harness moves this to free time in its week. With None it never does."""
    place: str = ""  # a room, an address or a link
    agenda: str = ""
    attendees: tuple[str, ...] = ()
    """In a negotiated meeting, the principal id of each of the `guests`."""
    optional: tuple[str, ...] = ()
    """The ids of those without whom the meeting would be held all the same, perhaps our own among them."""

    def __post_init__(self) -> None:
        if not (getattr(self.start, "tzinfo", None) and getattr(self.end, "tzinfo", None)):
            hint = "write each like datetime(2030, 3, 5, 15, tzinfo=UTC)"
            raise InputError("an event's start and end must be datetimes with a zone", hint=hint)
        if self.end < self.start:
            raise InputError("an event cannot end before it starts")
        if self.move_cost is not None:
            checked_cost(self.move_cost)


class Edit(NamedTuple):
    """One change to a calendar, which is made whole or not at all wherever the store allows that."""

    add: Sequence[Event] = ()
    """Several with one UID are a weekly series, on the wall clock of the first one's `start.tzinfo`."""
    remove: Sequence[Event] = ()
    """Occurrences. They go first, so `add` may use the UID of an event that is removed."""
    change: Sequence[tuple[Event, Event]] = ()
    """An occurrence, and what it becomes. It keeps its UID."""


class Recurring(NamedTuple):
    """A repeating event, whose occurrences are worked out only for the time that is asked about."""

    occurrences: Callable[[datetime, datetime], Iterable[Event]]
    within: Span = -math.inf, math.inf
    """No occurrence lies outside this."""


class EventIndex:
    """A calendar's events at one moment. It never changes: a calendar that does gets a new one.

    `single` and `recurring` take time. `listed` has every event, busy or not, and one for each series.
    `fixed` has the UIDs of those that the store cannot move safely, whatever their owner allows.
    """

    def __init__(
        self,
        listed: Iterable[Event],
        single: Iterable[Event],
        recurring: Iterable[Recurring] = (),
        fixed: Collection[str] = (),
    ) -> None:
        self.fixed = fixed
        self._single = _Timeline((seconds_of(event.start, event.end), event) for event in single)
        self._recurring = _Timeline((series.within, series) for series in recurring)
        self._named: dict[str, list[Event]] = {}
        self.titles: dict[str, set[str]] = {}
        """Each title, with the organisers of the bookings that have it, and "" for any other event."""
        self.has_move_costs = False
        for event in listed:
            self.has_move_costs |= event.move_cost is not None
            if event.title:
                self.titles.setdefault(event.title, set()).add(event.organiser if event.booking else "")
            for name in names_of(event):
                self._named.setdefault(name, []).append(event)

    def known_as(self, name: str) -> Sequence[Event]:
        """The events that have this UID, or that this conversation booked."""
        return self._named.get(name, ())

    def near(self, start: datetime, end: datetime) -> Iterator[Event]:
        """Every occurrence in the window, and perhaps others."""
        window = seconds_of(start, end)
        for event in self._single.meeting(window):
            spend(2)
            yield event
        for series in self._recurring.meeting(window):
            yield from series.occurrences(start, end)


class _Timeline(Generic[T]):
    """Things that take a span each. Short ones are found by bisection, and the few long ones by a scan."""

    def __init__(self, items: Iterable[tuple[Span, T]]) -> None:
        ordered = sorted(items, key=lambda item: item[0])
        self._long = [(span, item) for span, item in ordered if span[1] - span[0] > _SHORT_S]
        self._short = [(span, item) for span, item in ordered if span[1] - span[0] <= _SHORT_S]
        self._starts = [span[0] for span, _ in self._short]

    def meeting(self, window: Span) -> list[T]:
        low, high = window
        first = bisect_right(self._starts, low - _SHORT_S)
        candidates = self._long + self._short[first : bisect_left(self._starts, high)]
        spend(len(candidates) // 32)
        return [item for (start, end), item in candidates if start < high and low < end]


def checked_cost(cost: object) -> float:
    """The cost of moving an event. Raises `InputError` if it is none."""
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost <= MOVE_COST_MAX:
        raise InputError(f"{cost!r:.30} is not a cost of moving", hint=f"give 0 to {MOVE_COST_MAX:,}")
    return cost


def without_attendee(event: Event, principal: str) -> Event:
    """A meeting from which someone has dropped out."""
    names = dict(zip(event.attendees, event.guests, strict=False))
    return replace(
        event,
        attendees=tuple(each for each in event.attendees if each != principal),
        guests=tuple(name for name in event.guests if name != names.get(principal)),
        optional=tuple(each for each in event.optional if each != principal),
    )


def names_of(event: Event) -> set[str]:
    """The names by which a cancellation or a release can mean this event."""
    return {event.uid, event.booking} - {""}


def minutes_of(event: Event) -> int:
    """How long an event lasts, in whole minutes."""
    return (event.end - event.start) // timedelta(minutes=1)


def seconds_of(start: datetime, end: datetime) -> Span:
    """That interval in seconds since 1970."""
    return start.timestamp(), end.timestamp()
