"""The VEVENTs that share a UID: an event, its changed occurrences, and older versions of either."""

from collections.abc import Callable
from datetime import datetime

from social_harness.scheduling._effort import spend
from social_harness.scheduling._ical._document import Property
from social_harness.scheduling._ical._series import Series


class Versions:
    """Works out which of one UID's VEVENTs count. Where versions tie, all do."""

    def __init__(self, found: list[Series], is_owner: Callable[[Property], bool]) -> None:
        self.all = found
        self.masters = _latest([series for series in found if not series.replaces])
        self.changes: dict[datetime, list[Series]] = {}
        """Every version of each changed occurrence, by the instant at which it would have started."""
        for change in found:
            if change.replaces:
                self.changes.setdefault((self.masters or found)[0].original(change), []).append(change)
        latest = {original: _latest(rivals) for original, rivals in self.changes.items()}
        self.overrides = {start: each for start, each in latest.items() if not self._is_stale(each[0], start)}
        """Those of them that count."""
        overrides = [change for rivals in self.overrides.values() for change in rivals]
        for change in overrides:
            spend(len(self.masters))
            for master in self.masters:
                master.override(change)
        self.current = self.masters + overrides
        self.obstacle = self._obstacle(is_owner)
        """Why the event cannot be changed safely, or "" if it can."""

    def _is_stale(self, change: Series, original: datetime) -> bool:
        """Whether a later version of the series has deleted the occurrence. Some programs leave it in."""
        if not self.masters or change.shapes_later_ones:
            return False
        return all(each.sequence > change.sequence and each.has_deleted(original) for each in self.masters)

    def _obstacle(self, is_owner: Callable[[Property], bool]) -> str:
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
            if not all(map(is_owner, people)):
                return "other people are invited to it"
        return ""


def _latest(versions: list[Series]) -> list[Series]:
    """The versions that have the highest SEQUENCE."""
    if len(versions) < 2:
        return versions
    highest = max(series.sequence for series in versions)
    return [series for series in versions if series.sequence == highest]
