"""Edits to an iCalendar document that leave every other byte as it was.

Each VEVENT that an edit touches is cut into its properties, which are replaced one by one. The results are
then put back where they came from, so alarms, unknown properties and odd spellings all survive.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from social_harness._errors import Refused
from social_harness._times import stamp
from social_harness.scheduling._events import Edit, Event
from social_harness.scheduling._ical._document import Component, Document, read_duration
from social_harness.scheduling._ical._fields import BOOKING, description, details, line, prose_line
from social_harness.scheduling._ical._series import Series
from social_harness.scheduling._ical._versions import Versions
from social_harness.scheduling._ical._writing import utc_line, vevents, vtimezones

_REPETITION = "RRULE", "RDATE", "EXRULE", "EXDATE"


def edited(document: Document, by_uid: Mapping[str, Versions], edit: Edit) -> bytes:
    """The document after an edit. Raises `Refused` if any part of it cannot be made safely."""
    editor = _Editor(document, by_uid)
    for event in edit.remove:
        editor.remove(event)
    for before, after in dict(edit.change).items():
        if before != after and before not in edit.remove:
            editor.change(before, after)
    if edit.add:
        editor.add(edit.add)
    return editor.result()


class _Draft:
    """A VEVENT that is being rewritten. What is put into it takes the document's line endings."""

    def __init__(self, document: Document, component: Component) -> None:
        self._document = document
        self._pieces = document.pieces(component)

    def set(self, name: str, lines: bytes) -> None:
        """Put these lines in place of all the properties of that name."""
        place = next((index for index, piece in enumerate(self._pieces) if piece[0] == name), None)
        self._pieces = [piece for piece in self._pieces if piece[0] != name]
        self.add(name, lines, place)

    def add(self, name: str, lines: bytes, place: int | None = None) -> None:
        """Put in more lines, by default after the last property, which must come before any alarm."""
        if place is None:
            place = next(index for index, piece in enumerate(self._pieces) if piece[0] in ("BEGIN", "END"))
        self._pieces.insert(place, (name, _native(lines, self._document)))

    def __bytes__(self) -> bytes:
        return b"".join(text for _, text in self._pieces)


class _Editor:
    """Gathers the parts of one edit, all of which refer to the document as it was."""

    def __init__(self, document: Document, by_uid: Mapping[str, Versions]) -> None:
        self._document = document
        self._by_uid = by_uid
        self._drafts: dict[Series, _Draft] = {}
        self._dropped: set[Series] = set()
        self._removed: dict[str, set[datetime]] = {}  # the occurrences of each UID
        self._inserted: list[tuple[int, bytes]] = []

    def remove(self, event: Event) -> None:
        """Take out one occurrence, if it is there. The rest of a series stays."""
        if not event.uid:
            raise Refused("an event without a UID can be removed only in your calendar program")
        for versions, series, original in self._occurrences(event):
            if series.shapes_later_ones:
                raise Refused("later occurrences depend on this one; cancel it in your calendar program")
            removed = self._removed.setdefault(event.uid, set())
            if original in removed:
                continue
            removed.add(original)
            self._dropped.update(versions.changes.get(original, ()))
            for master in versions.masters:
                self._draft(master).add("EXDATE", _time_line("EXDATE", original, master))
            if _ends_with(removed, versions):
                self._dropped.update(versions.all)

    def change(self, before: Event, after: Event) -> None:
        """Rewrite what differs in one occurrence. One that a rule yields gets a VEVENT of its own."""
        found = list(self._occurrences(before))
        if not found or after.uid != before.uid:
            raise Refused(f"the calendar has no event with that UID at {stamp(before.start)}")
        for versions, series, original in found:
            if versions.obstacle:
                raise Refused(f"the event at {stamp(before.start)} cannot be changed: {versions.obstacle}")
            draft = _Draft(self._document, series.component) if series.repeats else self._draft(series)
            changes = _changed_details(before, after, series.component)
            if series.repeats or (before.start, before.end) != (after.start, after.end):
                changes |= _times(after, series)
            if series.repeats:
                changes |= dict.fromkeys(_REPETITION, b"")
                changes["RECURRENCE-ID"] = _time_line("RECURRENCE-ID", original, series)
            changes["SEQUENCE"] = line("SEQUENCE", max(each.sequence for each in versions.all) + 1)
            for name, lines in changes.items():
                draft.set(name, lines)
            if series.repeats:
                self._inserted.append((series.component.end, bytes(draft)))

    def add(self, events: Sequence[Event]) -> None:
        """Put new events at the end of the last calendar that is in force, after any zones that it lacks."""
        calendars = [each for each in self._document.calendars if each.keyword("METHOD") != "CANCEL"]
        if not calendars:
            raise Refused("this file is a cancellation, not a calendar")
        for event in events:
            # One of the two would pass for an old version of the other, and take no time.
            if event.uid in self._by_uid and not self._dropped.issuperset(self._by_uid[event.uid].all):
                raise Refused(f"the calendar already has an event with the UID {event.uid!r:.70}")
        calendar, new = calendars[-1], vevents(events)
        defined = {child.text("TZID") for child in calendar.children if child.name == "VTIMEZONE"}
        zones = [text for tzid, text in vtimezones(new).items() if tzid not in defined]
        text = b"".join([*zones, *(each.text for each in new)])
        self._inserted.append((calendar.closing, _native(text, self._document)))

    def result(self) -> bytes:
        """The document with all that was gathered."""
        texts = {series: bytes(draft) for series, draft in self._drafts.items()}
        texts |= dict.fromkeys(self._dropped, b"")
        splices = [(each.component.start, each.component.end, text) for each, text in texts.items()]
        splices += [(offset, offset, text) for offset, text in self._inserted]
        data, parts, done = self._document.data, [], 0
        for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
            parts += [data[done:start], text]
            done = end
        return b"".join([*parts, data[done:]])

    def _draft(self, series: Series) -> _Draft:
        if series not in self._drafts:
            self._drafts[series] = _Draft(self._document, series.component)
        return self._drafts[series]

    def _occurrences(self, event: Event) -> Iterator[tuple[Versions, Series, datetime]]:
        """Where an occurrence comes from, and the instant by which its series knows it."""
        if not (versions := self._by_uid.get(event.uid)):
            return
        wanted = event.start.astimezone(UTC), event.end.astimezone(UTC)
        replaced = {each: original for original, rivals in versions.overrides.items() for each in rivals}
        for series in versions.current:
            if series.component.text(BOOKING) == event.booking:
                with self._document.blaming(series.component):
                    spans = series.between(*wanted)
                for start, span in spans.items():
                    if span == wanted:
                        yield versions, series, replaced.get(series, start)


def _ends_with(removed: set[datetime], versions: Versions) -> bool:
    """Whether the event goes with those occurrences. The owner's own series stays, even with none left."""
    masters = versions.masters
    if not any(master.repeats for master in masters):
        return bool(masters)
    return removed.issuperset(versions.overrides) and all(
        master.component.first(BOOKING) and all(start in removed for start in master.originals())
        for master in masters
    )


def _changed_details(before: Event, after: Event, component: Component) -> dict[str, bytes]:
    """The new lines of each property that differs."""
    old = details(before)
    changes = {name: lines for name, lines in details(after).items() if lines != old[name]}
    if "DESCRIPTION" in changes:  # whatever the owner has written there stays, after ours
        notes = component.text("DESCRIPTION").replace(description(before).strip(), "", 1).strip()
        text = "\n\n".join(filter(None, (description(after), notes)))
        changes["DESCRIPTION"] = prose_line("DESCRIPTION", text)
    return changes


def _times(event: Event, series: Series) -> dict[str, bytes]:
    """The lines that give a VEVENT the event's times. A DURATION that is still right stays."""
    start, end = event.start.astimezone(UTC), event.end.astimezone(UTC)
    lines = {"DTSTART": _time_line("DTSTART", start, series)}
    duration = None if series.component.first("DTEND") else series.component.first("DURATION")
    if duration and read_duration(duration.value) == (timedelta(), end - start):
        return lines
    return lines | {"DTEND": _time_line("DTEND", end, series), "DURATION": b""}


def _time_line(name: str, instant: datetime, series: Series) -> bytes:
    """The line for a time, in the form of the event's start, which RFC 5545 (3.8.4.4) asks for."""
    wall = series.wall(instant)
    if series.first.is_date:
        return line(f"{name};VALUE=DATE", f"{wall:%Y%m%d}")
    # A wall clock cannot name the second of two hours that it shows alike.
    if series.first.is_absolute or series.first.zone(wall) != instant:
        return utc_line(name, instant)
    return line(name + series.start.parameters, f"{wall:%Y%m%dT%H%M%S}")


def _native(lines: bytes, document: Document) -> bytes:
    """Our lines with the document's own line endings."""
    newline = re.search(rb"\r?\n|\r(?![\r\n])", document.data)
    return lines.replace(b"\r\n", newline[0]) if newline else lines
