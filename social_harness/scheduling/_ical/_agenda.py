"""What the events of an iCalendar document mean to its owner."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from operator import attrgetter

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness.scheduling._effort import Effort
from social_harness.scheduling._events import Edit, Event, EventIndex, Recurring
from social_harness.scheduling._ical._document import Component, Document
from social_harness.scheduling._ical._editing import edited
from social_harness.scheduling._ical._fields import has_unreadable_cost, read_event
from social_harness.scheduling._ical._series import Clocks, Series, listed
from social_harness.scheduling._ical._versions import Versions, is_among
from social_harness.scheduling._ical._versions import address as address
from social_harness.scheduling._ical._zones import Zones, in_zone

_DETAILS = attrgetter(*(field.name for field in fields(Event)[2:]))  # far quicker than `replace`
_COUNT_AHEAD = timedelta(days=3650)
_COUNT_AHEAD_STEPS_MAX = 500_000


class Agenda:
    """What a document means to an owner who lives in `zone` and has those e-mail addresses."""

    def __init__(self, data: bytes, place: object, zone: tzinfo, emails: Collection[str]) -> None:
        self._document = Document(data, place)
        self._emails = emails
        self._found: dict[str, list[Series]] = {}
        self._repeating: list[tuple[Series, Event]] = []
        self.single: list[Event] = []  # the busy events that occur once
        self.listed: list[Event] = []  # the first occurrence of everything, busy or not
        self.fixed = {""}  # the UIDs of the events that must never be moved, as one without any must not
        with Effort().current():
            for calendar in self._document.calendars:
                self._read(calendar, Clocks(Zones(calendar), in_zone(zone)))
            self._by_uid = {uid: Versions(each, self._document, emails) for uid, each in self._found.items()}
            for versions in self._by_uid.values():
                self._list(versions)
        self._count_ahead()

    def _read(self, calendar: Component, clocks: Clocks) -> None:
        with self._document.blaming(calendar):
            if (version := calendar.text("VERSION")) not in ("", "1.0", "2", "2.0"):
                raise InputError(f"iCalendar version {version!r:.20} is unknown")
        called_off = calendar.keyword("METHOD") == "CANCEL"
        for component in calendar.children:
            with self._document.blaming(component):
                if component.name == "VEVENT":
                    busy = not called_off and self._takes_time(component)
                    if busy or component.first("DTSTART") or component.first("RECURRENCE-ID"):
                        uid = component.text("UID") or f"\0{component.start}"
                        self._found.setdefault(uid, []).append(Series(component, clocks, busy=busy))
                for found, text in listed(component, "FREEBUSY"):
                    if found.parameter("FBTYPE").upper() != "FREE":
                        self.single.append(Event(*clocks.period(found, text)))

    def _takes_time(self, event: Component) -> bool:
        """Whether the event keeps the owner busy: it is not cancelled, declined or transparent."""
        answers = {
            attendee.parameter("PARTSTAT").upper()
            for attendee in (event.all("ATTENDEE") if self._emails else ())
            if is_among(attendee, self._emails)
        }
        called_off = event.keyword("STATUS") in ("CANCELLED", "CANCELED") or answers == {"DECLINED"}
        return not called_off and event.keyword("TRANSP") != "TRANSPARENT"

    def _list(self, versions: Versions) -> None:
        """File an event under `listed`, under `single` or the repeating ones, and perhaps under `fixed`."""
        fixed = versions.obstacle or any(has_unreadable_cost(each.component) for each in versions.current)
        for series in versions.current:
            with self._document.blaming(series.component):
                start, end = series.span()
            event = read_event(series.component, start, max(start, end))
            if fixed:
                self.fixed.add(event.uid)
                event = replace(event, move_cost=None) if event.move_cost is not None else event
            self.listed.append(event)
            if not series.is_simple:
                self._repeating.append((series, event))
            elif series.busy:
                self.single.append(event)

    def _count_ahead(self) -> None:
        """Follow rules that have a COUNT into the coming years, so that no poll about those has to."""
        horizon = datetime.fromtimestamp(now(), UTC).replace(tzinfo=None) + _COUNT_AHEAD
        rules = [rule for series, _ in self._repeating for rule in series.rules if rule.count]
        # What is left undone, or goes wrong, is met again by the question that needs it.
        with suppress(InputError, OverflowError), Effort(_COUNT_AHEAD_STEPS_MAX).current():
            for rule in sorted(rules, key=lambda rule: rule.count or 0):
                rule.count_until(horizon)

    def recurring(self) -> Iterator[Recurring]:
        """The events that may occur more than once."""
        for series, first in self._repeating:
            yield Recurring(partial(self._events, series, first), series.within())

    def _events(self, series: Series, first: Event, low: datetime, high: datetime) -> Iterator[Event]:
        with self._document.blaming(series.component):
            spans = series.between(low, high).values()
        details = _DETAILS(first)
        return (Event(start, end, *details) for start, end in spans if start < end)

    def edited(self, edit: Edit) -> bytes:
        """The document after that edit. Raises `Refused` if any part of it cannot be made safely."""
        return edited(self._document, self._by_uid, edit)

    def adding(self, events: Sequence[Event]) -> bytes:
        return self.edited(Edit(add=events))

    def removing(self, events: Sequence[Event]) -> bytes:
        return self.edited(Edit(remove=events))


def index_of(agendas: Collection[Agenda]) -> EventIndex:
    """The events of all those documents together."""
    return EventIndex(
        (event for agenda in agendas for event in agenda.listed),
        (event for agenda in agendas for event in agenda.single),
        (series for agenda in agendas for series in agenda.recurring()),
        {uid for agenda in agendas for uid in agenda.fixed},
    )
