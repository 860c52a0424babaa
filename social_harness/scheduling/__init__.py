"""Calendars, and agents that book meetings in them."""

from importlib import import_module
from typing import TYPE_CHECKING

from social_harness.scheduling._agent import CalendarAgent
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._changes import arrange, cancel, drop_out, move, propose
from social_harness.scheduling._events import Event
from social_harness.scheduling._file import CalendarFile
from social_harness.scheduling._ical._writing import invitation
from social_harness.scheduling._meetings import hold_office_hours, schedule
from social_harness.scheduling._seating import allocate

if TYPE_CHECKING:
    from social_harness.scheduling._caldav import CalDAV
    from social_harness.scheduling._combined import CombinedCalendar
    from social_harness.scheduling._feed import CalendarFeed
    from social_harness.scheduling._mail import Mail
else:
    _LATER = {"CalDAV": "_caldav", "CalendarFeed": "_feed", "CombinedCalendar": "_combined", "Mail": "_mail"}

    def __getattr__(name):
        """The HTTP and mail clients are slow to import, and a file has no need of them."""
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LATER[name]}"), name)


__all__ = [
    "CalDAV",
    "Calendar",
    "CalendarAgent",
    "CalendarFeed",
    "CalendarFile",
    "CombinedCalendar",
    "Event",
    "Mail",
    "allocate",
    "arrange",
    "cancel",
    "drop_out",
    "hold_office_hours",
    "invitation",
    "move",
    "propose",
    "schedule",
]
