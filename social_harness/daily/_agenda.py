"""The meetings that a person's agent has booked, as the commands and the inbox list them."""

from datetime import datetime

from social_harness.scheduling import Calendar, Event


def coming_meetings(calendar: Calendar, start: datetime, end: datetime) -> dict[Event, list[Event]]:
    """The booked meetings in a window, in order, each with the events that clash with it."""
    coming: dict[Event, list[Event]] = {event: [] for event in calendar.events(start, end) if event.booking}
    for meeting, other in calendar.conflicts(start, end):
        coming[meeting].append(other)
    return coming
