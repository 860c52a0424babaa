"""The VEVENTs that share a UID: an event, its changed occurrences, and older versions of either."""

from collections.abc import Collection
from datetime import datetime

from social_harness.scheduling._effort import spend
from social_harness.scheduling._ical._document import Document, Property
from social_harness.scheduling._ical._series import Series


class Versions:
    """Works out which of them count, for an owner with those e-mail addresses. Where they tie, all do."""

    def __init__(self, found: list[Series], document: Document, emails: Collection[str]) -> None:
        self.all = found
        self.masters = _latest([series for series in found if not series.replaces])
        self.changes: dict[datetime, list[Series]] = {}
        """Every version of each changed occurrence, by the instant at which it would have started."""
        for change in found:
            if change.replaces:
                with document.blaming(change.component):
                    self.changes.setdefault((self.masters or found)[0].original(change), []).append(change)
        self.overrides = {original: _latest(rivals) for original, rivals in self.changes.items()}
        """Those of them that count."""
        overrides = [change for rivals in self.overrides.values() for change in rivals]
        for change in overrides:
            with document.blaming(change.component):
                spend(len(self.masters))
                for master in self.masters:
                    master.override(change)
        self.current = self.masters + overrides
        self.obstacle = self._obstacle(emails)
        """Why the event cannot be changed safely, or "" if it can."""

    def _obstacle(self, emails: Collection[str]) -> str:
        if not self.all[0].component.first("UID"):
            return "it has no UID"
        if any(len(rivals) > 1 for rivals in (self.masters, *self.overrides.values())):
            return "the calendar has rival versions of it"
        for series in self.current:
            if series.first.is_date:
                return "it takes whole days"
            if series.shapes_later_ones:
                return "its later occurrences depend on earlier ones"
            people = series.component.all("ORGANIZER") + series.component.all("ATTENDEE")
            if not all(is_among(person, emails) for person in people):
                return "other people are invited to it"
        return ""


def address(text: str) -> str:
    """An e-mail address in the spelling in which it is compared."""
    return text.strip().casefold().removeprefix("mailto:").strip()


def is_among(person: Property, emails: Collection[str]) -> bool:
    """Whether an ORGANIZER or ATTENDEE has one of those addresses."""
    return address(person.value) in emails or address(person.parameter("EMAIL")) in emails


def _latest(versions: list[Series]) -> list[Series]:
    """The versions that have the highest SEQUENCE."""
    if len(versions) < 2:
        return versions
    highest = max(series.sequence for series in versions)
    return [series for series in versions if series.sequence == highest]
