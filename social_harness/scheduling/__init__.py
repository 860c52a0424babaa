"""Calendars, and agents that book meetings in them."""

from typing import TYPE_CHECKING

from social_harness.scheduling._agent import CalendarAgent
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._events import Event
from social_harness.scheduling._file import CalendarFile
from social_harness.scheduling._ical._writing import invitation
from social_harness.scheduling._meetings import hold_office_hours, schedule
from social_harness.scheduling._seating import allocate

if TYPE_CHECKING:
    from social_harness.scheduling._caldav import CalDAV
else:

    def __getattr__(name):
        """The HTTP client is slow to import, and files have no need of it."""
        if name != "CalDAV":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from social_harness.scheduling._caldav import CalDAV

        return CalDAV


__all__ = [
    "CalDAV",
    "Calendar",
    "CalendarAgent",
    "CalendarFile",
    "Event",
    "allocate",
    "hold_office_hours",
    "invitation",
    "schedule",
]
