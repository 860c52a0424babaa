"""What the events of an iCalendar document mean to its owner."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from operator import attrgetter

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness.scheduling._effort import Effort, current_effort
from social_harness.scheduling._events import Edit, Event, EventIndex, Recurring
from social_harness.scheduling._ical._document import Component, Document, Property
from social_harness.scheduling._ical._doubt import Doubt
from social_harness.scheduling._ical._editing import edited
from social_harness.scheduling._ical._fields import BOOKING, has_unreadable_cost, read_event
from social_harness.scheduling._ical._series import Clocks, Series, listed
from social_harness.scheduling._ical._versions import Versions
from social_harness.scheduling._ical._zones import Zones, in_zone

_DETAILS = attrgetter(*(field.name for field in fields(Event)[2:]))  # far quicker than `replace`
_NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_SHOWN_AS_FREE = {
    "TRANSP": "TRANSPARENT",
    "X-MICROSOFT-CDO-BUSYSTATUS": "FREE",  # Exchange may write OPAQUE beside it
    "X-MICROSOFT-MSNCALENDAR-BUSYSTATUS": "FREE",
}
_COUNT_AHEAD = timedelta(days=3650)
_COUNT_AHEAD_STEPS_MAX = 500_000


class Agenda:
    """What a document means to an owner who lives in `zone` and has those e-mail addresses."""

    def __init__(self, data: bytes, place: object, zone: tzinfo, emails: Collection[str]) -> None:
        self._document = Document(data, place)
        self._emails = emails
        self._found: dict[str, list[Series]] = {}
        self._by_uid: dict[str, Versions] = {}
        self._doubts: list[Doubt] = []
        self._repeating: list[tuple[Series, Event]] = []
        self.single: list[Event] = []  # the busy events that occur once
        self.listed: list[Event] = []  # the first occurrence of everything, busy or not
        self.fixed = {""}  # the UIDs of the events that must never be moved, as one without any must not
        with Effort().current():
            for calendar in self._document.calendars:
                self._read(calendar, Clocks(Zones(calendar), in_zone(zone)))
            for uid, found in self._found.items():
                with self._doubting(*(series.component for series in found)):
                    self._by_uid[uid] = Versions(found, self._is_owner)
                    self._list(self._by_uid[uid])
        self._count_ahead()

    def _read(self, calendar: Component, clocks: Clocks) -> None:
        with self._document.blaming(calendar):
            calendar.check()
            if (version := calendar.text("VERSION")) not in ("", "1.0", "2", "2.0"):
                raise InputError(f"iCalendar version {version!r:.20} is unknown")
        called_off = calendar.keyword("METHOD") == "CANCEL"
        for component in calendar.children:
            if component.name == "VEVENT":
                busy = not called_off and self._takes_time(component)
                with self._doubting(component, busy=busy):
                    component.check()
                    series = Series(component, clocks, busy=busy)
                    self._found.setdefault(component.text("UID") or f"\0{component.start}", []).append(series)
            elif component.name == "VFREEBUSY":
                with self._doubting(component):
                    component.check()
                    for found, text in listed(component, "FREEBUSY"):
                        if found.parameter("FBTYPE").upper() != "FREE":
                            self.single.append(Event(*clocks.period(found, text)))

    @contextmanager
    def _doubting(self, *components: Component, busy: bool = True) -> Iterator[None]:
        """If the block cannot read those components, keep its error for questions about their time."""
        try:
            with self._document.blaming(components[0]):
                yield
        except InputError as error:
            doubts = [Doubt(component, error) for component in components if busy]
            if current_effort().exhausted or any(doubt.is_total for doubt in doubts):
                raise
            self._doubts += doubts
            for component in components:  # its title is still a secret, and its UID still taken
                self.listed.append(replace(read_event(component, _NEVER, _NEVER), move_cost=None))
                self.fixed.add(component.text("UID"))

    def _is_owner(self, person: Property) -> bool:
        """Whether an ORGANIZER or ATTENDEE has one of the owner's addresses."""
        return address(person.value) in self._emails or address(person.parameter("EMAIL")) in self._emails

    def _takes_time(self, event: Component) -> bool:
        """Whether the event keeps the owner busy: it is not cancelled, declined or shown as free."""
        answers = {
            attendee.parameter("PARTSTAT").upper()
            for attendee in (event.all("ATTENDEE") if self._emails else ())
            if self._is_owner(attendee)
        }
        called_off = event.keyword("STATUS") in ("CANCELLED", "CANCELED") or answers == {"DECLINED"}
        shown_free = any(event.keyword(name) == word for name, word in _SHOWN_AS_FREE.items())
        return not (called_off or shown_free)

    def _list(self, versions: Versions) -> None:
        """File an event under `listed`, under `single` or the repeating ones, and perhaps under `fixed`."""
        uid = versions.all[0].component.text("UID")
        if versions.obstacle or any(map(_stays, versions.current)):
            self.fixed.add(uid)
        for series in versions.current:
            start, end = series.span()
            event = read_event(series.component, start, max(start, end))
            if uid in self.fixed and event.move_cost is not None:
                event = replace(event, move_cost=None)
            self.listed.append(event)
            if not series.is_simple:
                self._repeating.append((series, event))
            elif series.busy:
                self.single += [event, *_journeys(series, start, end)]

    def _count_ahead(self) -> None:
        """Follow rules that have a COUNT into the coming years, so that no poll about those has to."""
        horizon = datetime.fromtimestamp(now(), UTC).replace(tzinfo=None) + _COUNT_AHEAD
        rules = [rule for series, _ in self._repeating for rule in series.rules if rule.count]
        # What is left undone, or goes wrong, is met again by the question that needs it.
        with suppress(InputError, OverflowError), Effort(_COUNT_AHEAD_STEPS_MAX).current():
            for rule in sorted(rules, key=lambda rule: rule.count or 0):
                rule.count_until(horizon)

    def recurring(self) -> Iterator[Recurring]:
        """The events that may occur more than once, and those that cannot be read."""
        for doubt in self._doubts:
            yield Recurring(doubt.occurrences, doubt.within)
        for series, first in self._repeating:
            yield Recurring(partial(self._events, series, first), series.within())

    def _events(self, series: Series, first: Event, low: datetime, high: datetime) -> Iterator[Event]:
        with self._document.blaming(series.component):
            spans = series.between(low - series.travel[1], high + series.travel[0]).values()
        details = _DETAILS(first)
        for start, end in spans:
            if start < end:
                yield Event(start, end, *details)
            yield from _journeys(series, start, end)

    def edited(self, edit: Edit) -> bytes:
        """The document after that edit. Raises `Refused` if any part of it cannot be made safely."""
        return edited(self._document, self._by_uid, edit)


def _journeys(series: Series, start: datetime, end: datetime) -> list[Event]:
    """The travel around an occurrence. It stands apart, so that the event is still found by its own start."""
    there, back = series.travel
    if not (there or back):
        return []
    return [Event(*span) for span in ((start - there, start), (end, end + back)) if span[0] < span[1]]


def _stays(series: Series) -> bool:
    """Whether an event that could be changed must still not be moved just to make room."""
    # Its travel would follow it to time that nobody had checked.
    return has_unreadable_cost(series.component) or (
        any(series.travel) and not series.component.first(BOOKING)
    )


def address(text: str) -> str:
    """An e-mail address in the spelling in which it is compared."""
    return text.strip().casefold().removeprefix("mailto:").strip()


def index_of(agendas: Collection[Agenda]) -> EventIndex:
    """The events of all those documents together."""
    return EventIndex(
        (event for agenda in agendas for event in agenda.listed),
        (event for agenda in agendas for event in agenda.single),
        (series for agenda in agendas for series in agenda.recurring()),
        {uid for agenda in agendas for uid in agenda.fixed},
    )
