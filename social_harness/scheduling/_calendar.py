"""A person's calendar: when they are free, and the bookings that conversations make in it."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, TypeVarTuple

from social_harness._errors import InputError, Refused
from social_harness._intervals import IntervalSet
from social_harness._times import Duration, moment, stamp
from social_harness.firewall import Effect, Span
from social_harness.firewall._internal import Offer, Poll
from social_harness.scheduling._bargaining import Bargainer
from social_harness.scheduling._booking import edit_for, time_of
from social_harness.scheduling._dates import typed_window
from social_harness.scheduling._effort import Effort, current_effort, spend
from social_harness.scheduling._events import Edit, Event, EventIndex, names_of, seconds_of, without_attendee
from social_harness.scheduling._free_time import POLL_STEPS_MAX, FreeTime
from social_harness.scheduling._habits import Habits
from social_harness.scheduling._hours import Hours, Interval
from social_harness.scheduling._norms import is_negotiated
from social_harness.scheduling._preferences import NEUTRAL, Preferences
from social_harness.scheduling._room import Room
from social_harness.scheduling._slots import MINUTES_MAX, WEEKS_MAX, YEARS, interval_of, spread
from social_harness.scheduling._zone_names import time_zone

if TYPE_CHECKING:
    from social_harness.runtime import Harness, Outcome
    from social_harness.scheduling._negotiation import Negotiation

Args = TypeVarTuple("Args")

When = datetime | date | str
"""A date or time in any unambiguous spelling, such as "tomorrow 2pm". By default in the calendar's zone."""

_DISPLACED_MAX = 256
_WINDOW_STEPS = 10  # what it costs to look at a window, even an empty one
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Calendar:
    """A calendar in memory. Give it to a harness as an effect handler: `effects=[calendar]`.

    It never books over an event or outside `hours`, and releases only what a conversation booked.
    `prefer` gives scores from 0 to 1 to times that are written like `hours`. Other times score 0.5.
    It offers no time within `buffer` of an event, sooner than `notice`, or that would take a day's bookings
    past `daily_cap`. `movable` gives a `move_cost` to the events with those titles.
    """

    handles = ("book", "book_each", "book_weekly", "release")
    """The effects that a calendar carries out."""
    reversible = True
    """A booking can be undone."""

    def __init__(
        self,
        events: Iterable[Event] = (),
        *,
        zone: str | tzinfo = UTC,
        hours: str | None = None,
        prefer: Mapping[str, float] | None = None,
        buffer: Duration = 0,
        notice: Duration = 0,
        daily_cap: Duration | None = None,
        movable: Mapping[str, float] | None = None,
    ):
        self.zone = time_zone(zone)
        self._hours = None if hours is None else Hours(hours)
        self._preferences = None if prefer is None else Preferences(prefer)
        self._habits = Habits(buffer, notice, daily_cap, movable)
        self._bargainer = Bargainer(self)
        self._departures: dict[tuple[str, float, str], Event] = {}
        """The meetings from which someone has just dropped out, until the other attendees have been told."""
        self._searches: dict[int, Negotiation | None] = {}
        """Our searches for a time that are under way. None is for one that its caller leads."""
        self._displaced: deque[tuple[str, Event, Event]] = deque(maxlen=_DISPLACED_MAX)
        """The owner's events that have lately made room: for which conversation, from where and to where."""
        self._events = list(events)
        self._indexed: EventIndex | None = None
        self._remembered: tuple[EventIndex, FreeTime] | None = None
        self._released: set[str] = set()

    def events(self, start: When, end: When) -> list[Event]:
        """Whatever takes time in the window, in order."""
        low, high = self._window(start, end)
        with current_effort().current():
            near = self._index().near(low, high)
            found = [event for event in near if max(event.start, low) < min(event.end, high)]
        return sorted(found, key=lambda event: (event.start, event.end))

    def busy(self, start: When, end: When) -> list[Interval]:
        """The time that events take, merged and clipped to the window."""
        low, high = self._window(start, end)
        return _merged(((event.start, event.end) for event in self.events(low, high)), low, high)

    def free(self, start: When, end: When) -> list[Interval]:
        """The working time in the window that no event takes."""
        low, high = self._window(start, end)
        return _gaps([*self._closed(low, high), *self.busy(low, high)], low, high)

    def conflicts(self, start: When, end: When) -> list[tuple[Event, Event]]:
        """Each booked meeting in the window with which another event overlaps, and that event."""
        events = self.events(start, end)
        return [
            (meeting, other)
            for meeting in events
            if meeting.booking
            for other in self.events(meeting.start, meeting.end)
            if other != meeting
        ]

    def slots(self, start: When, end: When, minutes: int = 30, *, every: int = 30) -> list[str]:
        """When a meeting could begin: as each free stretch starts, and on the clock's `every` minutes."""
        if not 0 < minutes <= MINUTES_MAX:
            raise InputError(f"a meeting lasts from 1 to {MINUTES_MAX:,} minutes")
        if every < 1:
            raise InputError("`every`, the step between slots, is at least one minute")
        length = timedelta(minutes=minutes)
        step = timedelta(minutes=every)
        room = Room(self) if self._habits.rule_out_free_time else None
        slots = []
        for begins, ends in self.free(start, end):
            while begins + length <= ends:
                if not room or room.suits(begins, begins + length):
                    slots.append(stamp(begins))
                local = begins.astimezone(self.zone).replace(tzinfo=None)
                begins += step - (local - datetime.min) % step
        return slots

    def shortlist(self, start: When, end: When, minutes: int = 30, *, count: int = 12) -> list[str]:
        """At most `count` slots to offer, spread over the window. No two of them overlap."""
        if count < 1:
            raise InputError("a shortlist has room for at least one slot")
        apart: list[str] = []
        for slot in self.slots(start, end, minutes):
            if not apart or moment(slot) - moment(apart[-1]) >= timedelta(minutes=minutes):
                apart.append(slot)
        return spread(apart, count)

    def copy(self, start: When, end: When) -> "Calendar":
        """The window in memory, to try bookings in. All time outside it is busy."""
        low, high = self._window(start, end)
        outside = Event(datetime.min.replace(tzinfo=UTC), low), Event(high, datetime.max.replace(tzinfo=UTC))
        copy = Calendar([*self.events(low, high), *outside], zone=self.zone)
        copy._hours, copy._preferences, copy._habits = self._hours, self._preferences, self._habits
        return copy

    # What the firewall asks of a resource.

    async def refresh(self) -> None:
        """Catch up with changes made elsewhere, without holding up other tasks."""

    def span(self, value: Any, params: Mapping[str, Any]) -> Span | None:
        """The time that a slot takes, for `params["minutes"]`. None for any value that is not a slot."""
        interval = interval_of(value, params.get("minutes"))
        return interval and seconds_of(*interval)

    def available(self, values: Iterable[Any], params: Mapping[str, Any]) -> Collection[Any]:
        """Those of the slots that are free to offer. Any beyond the limit on work count as not free."""
        wanted = {value: each for value in values if (each := interval_of(value, params.get("minutes")))}
        spans = self._free_time().among(seconds_of(*each) for each in wanted.values()) if wanted else set()
        free = [value for value, interval in wanted.items() if seconds_of(*interval) in spans]
        if not (free and self._habits.rule_out_free_time):
            return free
        room, suitable = Room(self), []
        with suppress(InputError), Effort(POLL_STEPS_MAX).current():
            for value in free:
                if room.suits(*wanted[value]):
                    suitable.append(value)
        return suitable

    def openings(self, within: Span) -> Iterable[Span]:
        """The time in a span that is free or has only movable events; none beyond the limit on work."""
        return self._free_time().openings((within[0], within[1]))

    def preference(self, value: Any, params: Mapping[str, Any]) -> float:
        """How much the owner likes a slot, from 0 to 1, on average over its time. 0.5 for any other value.

        It reads no events, so an order that follows from it tells nobody what is free.
        """
        if self._preferences and (interval := interval_of(value, params.get("minutes"))):
            return self._preferences.score(*interval, self.zone)
        return NEUTRAL

    def secrets(self) -> Iterable[str]:
        """The titles of all events, which must not leave in free text."""
        return set(self._index().titles)

    def authors(self, title: str) -> Collection[str]:
        """Who chose a title: the organiser of each booking that has it, and "" for any other event."""
        return set(self._index().titles.get(title, ()))

    def authority(self, event: str) -> Collection[str] | None:
        """Who may cancel the event with that UID or booking id. None if there is no such event."""
        # If two events go by one name, neither's organiser may cancel the other.
        organisers = [{each.organiser} - {""} for each in self._index().known_as(event)]
        return set.intersection(*organisers) if organisers else None

    async def cancel(self, event: str, start: float) -> None:
        """Remove the occurrence of `event` that begins at `start`, if there is one."""
        await self._change(self._cancel, event, instant(start))

    async def apply(self, effect: Effect) -> None:
        """Book or release, once for each `effect.key`. Raises `Refused` if the time is not ours to change."""
        await self._change(self._release if effect.do == "release" else self._book, effect)

    # What the firewall and the harness ask of the library's own calendars.

    def _offer(self, values: Collection[Any], poll: Poll) -> Offer:
        return self._bargainer.offer(values, poll)

    def _overhear(self, poll: Poll) -> None:
        self._bargainer.overhear(poll)

    def _title(self, event: str) -> str:
        return next((each.title for each in self._index().known_as(event)), "")

    def _attends(self, event: str, start: float, principal: str) -> bool:
        found = self._occurrence(event, instant(start))
        return found is not None and principal in found.attendees

    async def _excuse(self, event: str, start: float, principal: str) -> None:
        await self._change(self._strike_off, event, instant(start), principal)

    async def _follow_up(self, harness: "Harness", outcome: "Outcome") -> None:
        from social_harness.scheduling._follow_up import follow_up  # which is built on this class

        await follow_up(harness, self, outcome)

    # The work behind those.

    def _free_time(self) -> FreeTime:
        """What is known of our free time. It is forgotten whenever the events change."""
        index = self._index()
        remembered = self._remembered
        if not remembered or remembered[0] is not index or remembered[1].is_full or self._has_other_sources():
            remembered = self._remembered = index, FreeTime(self._free_spans, self._open_spans)
        return remembered[1]

    def _has_other_sources(self) -> bool:
        """Whether a subclass finds busy time in its own way, so that we cannot tell when that changes."""
        return any(
            getattr(type(self), name) != getattr(Calendar, name) for name in ("events", "busy", "free")
        )

    def _free_spans(self, window: Span) -> list[Span]:
        spend(_WINDOW_STEPS)
        return [seconds_of(*interval) for interval in self.free(*map(instant, window))]

    def _open_spans(self, window: Span) -> list[Span]:
        if not (room := Room(self)).has_movable_events or self._has_other_sources():
            return self._free_spans(window)
        spend(_WINDOW_STEPS)
        low, high = map(instant, window)
        fixed = [(each.start, each.end) for each in self.events(low, high) if room.move_cost(each) is None]
        return [seconds_of(*each) for each in _gaps([*self._closed(low, high), *fixed], low, high)]

    def _book(self, effect: Effect) -> None:
        with current_effort().current():
            edit = edit_for(self, effect)
        if any(edit):
            self._store(edit)
        self._displaced.extend((effect.conversation, *shift) for shift in edit.change if not shift[0].booking)

    def _release(self, effect: Effect) -> None:
        booking = effect.args.get("booking")
        start, end = time_of(effect.args.get("slot"), effect)
        booked = [
            event for event in self.events(start, end) if (event.booking, event.start) == (booking, start)
        ]
        if booking and booked:
            with self._noting_release(effect.key):
                self._store(Edit(remove=booked))
            self._released.add(effect.key)
        elif is_negotiated(effect) and self._index().known_as(effect.conversation):
            return  # the event itself has moved, and so has left its old time already
        elif effect.key not in self._released and not self._released_earlier(effect.key):
            raise Refused(f"the calendar has no booking of that conversation at {stamp(start)}")

    def _cancel(self, event: str, start: datetime) -> None:
        if found := self._beginning(event, start):
            self._store(Edit(remove=found))

    def _strike_off(self, event: str, start: datetime, principal: str) -> None:
        """A meeting with nobody else left in it is off."""
        if not (found := self._occurrence(event, start)):
            return
        rest = without_attendee(found, principal)
        self._store(Edit(change=[(found, rest)]) if rest.attendees else Edit(remove=[found]))
        if rest.attendees:
            self._departures[event, start.timestamp(), principal] = rest

    def _beginning(self, name: str, start: datetime) -> list[Event]:
        at_start = self.events(start, start + timedelta(seconds=1))
        return [each for each in at_start if each.start == start and name in names_of(each)]

    def _occurrence(self, name: str, start: datetime) -> Event | None:
        """The occurrence that begins then, of the event with that UID or booking id."""
        return next(iter(self._beginning(name, start)), None)

    def _series(self, event: Event) -> list[Event]:
        """All that shares an event's UID, within the longest time that a series of ours can last."""
        reach = timedelta(weeks=WEEKS_MAX + 1)
        return [each for each in self.events(event.start - reach, event.end + reach) if each.uid == event.uid]

    def _closed(self, low: datetime, high: datetime) -> list[Interval]:
        """The time outside working hours."""
        return _gaps(self._hours.between(low, high, self.zone), low, high) if self._hours else []

    def _window(self, start: When, end: When) -> Interval:
        """The window in UTC. Raises `InputError` if it is empty or out of range."""
        low, high = typed_window(start, end, self.zone)
        if low.year not in YEARS or high.year not in YEARS:
            raise InputError(f"times must lie in the years {YEARS[0]} to {YEARS[-1]}")
        low, high = low.astimezone(UTC), high.astimezone(UTC)
        if high <= low:
            cause = f"the window from {stamp(low)} to {stamp(high)} is empty"
            raise InputError(cause, hint="its end must come later; a bare date means that day's first moment")
        return low, high

    # Where the events are kept. Calendars in files and on servers replace these.

    async def _change(self, change: Callable[[*Args], None], *args: *Args) -> None:
        change(*args)

    def _is_writable(self) -> bool:
        return True

    def _index(self) -> EventIndex:
        """The events as they stand."""
        if self._indexed is None:
            self._indexed = EventIndex(self._events, self._events)
        return self._indexed

    def _store(self, edit: Edit) -> None:
        changed = dict(edit.change)
        kept = (changed.get(event, event) for event in self._events if event not in edit.remove)
        self._events = [*kept, *edit.add]
        self._indexed = None

    def _noting_release(self, key: str) -> AbstractContextManager[None]:
        """Surrounds a release, so that a calendar which outlives this object can note it for a later one."""
        return nullcontext()

    def _released_earlier(self, key: str) -> bool:
        """Whether this release was carried out before the object was made."""
        return False


def instant(seconds: float) -> datetime:
    """The time so many seconds after the start of 1970, in UTC."""
    return _EPOCH + timedelta(seconds=seconds)  # `fromtimestamp` stops at 1970 and 3000 on Windows


def _merged(intervals: Iterable[Interval], low: datetime, high: datetime) -> list[Interval]:
    """The time from `low` to `high` that any of the intervals takes, in order."""

    # In whole microseconds, since a float would round them in far years.
    def count(when: datetime) -> int:
        return (when - _EPOCH) // _MICROSECOND

    first, last = count(low), count(high)
    clipped = ((max(count(start), first), min(count(end), last)) for start, end in intervals)
    union = IntervalSet((start, end) for start, end in clipped if start < end)
    return [(_EPOCH + start * _MICROSECOND, _EPOCH + end * _MICROSECOND) for start, end in union]


def _gaps(intervals: Iterable[Interval], low: datetime, high: datetime) -> list[Interval]:
    """The time from `low` to `high` that none of the intervals takes, in order."""
    edges = [low, *(edge for interval in _merged(intervals, low, high) for edge in interval), high]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
