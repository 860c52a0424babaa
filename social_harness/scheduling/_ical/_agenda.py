"""The events of an iCalendar document, and edits to it that leave every other byte as it was."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness.scheduling._effort import Effort, spend
from social_harness.scheduling._events import Event, EventIndex, Recurring
from social_harness.scheduling._hours import Interval
from social_harness.scheduling._ical._document import Component, Document, unescape
from social_harness.scheduling._ical._series import Clocks, Series, listed
from social_harness.scheduling._ical._writing import ASKED_BY, BOOKING, GUEST, ORGANISER, vevent
from social_harness.scheduling._ical._zones import Zones, in_zone

_COUNT_AHEAD = timedelta(days=3650)
_COUNT_AHEAD_STEPS_MAX = 500_000


class Agenda:
    """What a document means to an owner who lives in `zone` and has those e-mail addresses."""

    def __init__(self, data: bytes, place: object, zone: tzinfo, emails: Collection[str]) -> None:
        self._document = Document(data, place)
        self._zone = zone
        self._emails = emails
        self._by_uid: dict[str, list[Series]] = {}
        self._repeating: list[tuple[Series, Event]] = []
        self.single: list[Event] = []  # the busy events that occur once
        self.listed: list[Event] = []  # the first occurrence of everything, busy or not
        with Effort().current():
            for calendar in self._document.calendars:
                self._read(calendar, Clocks(Zones(calendar), in_zone(zone)))
            for versions in self._by_uid.values():
                for series in self._current(versions):
                    with self._document.blaming(series.component):
                        self._list(series)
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
                        self._by_uid.setdefault(uid, []).append(Series(component, clocks, busy=busy))
                for found, text in listed(component, "FREEBUSY"):
                    if found.parameter("FBTYPE").upper() != "FREE":
                        self.single.append(Event(*clocks.period(found, text)))

    def _takes_time(self, event: Component) -> bool:
        """Whether the event keeps the owner busy: it is not cancelled, declined or transparent."""
        answers = {
            attendee.parameter("PARTSTAT").upper()
            for attendee in (event.all("ATTENDEE") if self._emails else ())
            if address(attendee.value) in self._emails or address(attendee.parameter("EMAIL")) in self._emails
        }
        called_off = event.keyword("STATUS") in ("CANCELLED", "CANCELED") or answers == {"DECLINED"}
        return not called_off and event.keyword("TRANSP") != "TRANSPARENT"

    def _current(self, versions: list[Series]) -> list[Series]:
        """The latest versions of an event and of its changed occurrences. Where they tie, all count."""
        if len(versions) == 1:
            return versions
        masters = _latest([series for series in versions if not series.replaces])
        changes: dict[datetime, list[Series]] = {}
        for change in versions:
            if change.replaces:
                with self._document.blaming(change.component):
                    changes.setdefault((masters or versions)[0].original(change), []).append(change)
        current = [change for rivals in changes.values() for change in _latest(rivals)]
        for change in current:
            with self._document.blaming(change.component):
                spend(len(masters))
                for master in masters:
                    master.override(change)
        return masters + current

    def _list(self, series: Series) -> None:
        """File a series under `listed`, and under `single` or the repeating ones."""
        component = series.component
        start, end = series.span()
        event = Event(
            start,
            max(start, end),
            title=component.text("SUMMARY"),
            uid=component.text("UID"),
            organiser=component.text(ORGANISER),
            booking=component.text(BOOKING),
            guests=tuple(unescape(guest.value) for guest in component.all(GUEST)),
            asked_by=component.text(ASKED_BY),
        )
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
        details = first.title, first.uid, first.organiser, first.booking, first.guests, first.asked_by
        for start, end in self._occurrences(series, low, high).values():
            if start < end:
                yield Event(start, end, *details)

    def _occurrences(self, series: Series, low: datetime, high: datetime) -> dict[datetime, Interval]:
        with self._document.blaming(series.component):
            return series.between(low, high)

    def adding(self, events: Sequence[Event]) -> bytes:
        """The document with those events at the end of its last calendar that is in force."""
        calendars = [each for each in self._document.calendars if each.keyword("METHOD") != "CANCEL"]
        if not calendars:
            raise Refused("this file is a cancellation, not a calendar")
        return self._edited({(calendars[-1].closing,) * 2: b"".join(vevent(e).to_ical() for e in events)})

    def removing(self, events: Sequence[Event]) -> bytes:
        """The document without those occurrences. The rest of a series stays."""
        edits: dict[tuple[int, int], bytes] = {}
        for event in events:
            versions = self._by_uid.get(event.uid, [])
            masters = [series for series in versions if not series.replaces]
            if masters and not any(series.repeats for series in masters):
                edits |= {(series.component.start, series.component.end): b"" for series in versions}
                continue
            for series in versions:
                for original, span in self._occurrences(series, event.start, event.end).items():
                    if span == (event.start, event.end):
                        place, line = self._calling_off(series, original)
                        edits[place] = edits.get(place, b"") + line
        return self._edited(edits)

    def _calling_off(self, series: Series, original: datetime) -> tuple[tuple[int, int], bytes]:
        """The edit that cancels one occurrence: which bytes to replace, and with what."""
        component = series.component
        data = self._document.data
        if series.replaces and series.replaces.parameter("RANGE"):
            raise Refused("later occurrences depend on this one; cancel it in your calendar program")
        if series.replaces:  # without it, the occurrence that it replaced would come back
            line = b"STATUS:CANCELLED"
        elif series.first.is_date:
            line = f"EXDATE;VALUE=DATE:{original.astimezone(self._zone):%Y%m%d}".encode()
        else:
            line = f"EXDATE:{original:%Y%m%dT%H%M%SZ}".encode()
        end = component.children[0].start if component.children else component.closing
        status = re.compile(rb"(?<=[\r\n])STATUS[;:][^\r\n]*[\r\n]+", re.I).search(data, component.start, end)
        return status.span() if status and series.replaces else (end, end), line + b"\r\n"

    def _edited(self, edits: dict[tuple[int, int], bytes]) -> bytes:
        """The document with those ranges of bytes replaced, in its own line endings."""
        data = self._document.data
        newline = re.search(rb"\r?\n|\r(?![\r\n])", data)
        for (start, end), text in sorted(edits.items(), reverse=True):
            data = data[:start] + text.replace(b"\r\n", newline[0] if newline else b"\r\n") + data[end:]
        return data


def index_of(agendas: Collection[Agenda]) -> EventIndex:
    """The events of all those documents together."""
    return EventIndex(
        (event for agenda in agendas for event in agenda.listed),
        (event for agenda in agendas for event in agenda.single),
        (series for agenda in agendas for series in agenda.recurring()),
    )


def address(text: str) -> str:
    """An e-mail address in the spelling in which it is compared."""
    return text.strip().casefold().removeprefix("mailto:").strip()


def _latest(versions: list[Series]) -> list[Series]:
    """The versions that have the highest SEQUENCE."""
    numbers = [
        int(n) if re.fullmatch(r"\d{1,18}", n := s.component.text("SEQUENCE")) else 0 for s in versions
    ]
    highest = max(numbers, default=0)
    return [series for series, number in zip(versions, numbers, strict=True) if number == highest]
