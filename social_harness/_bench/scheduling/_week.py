"""Places an instance in a real week, so that a harness and its calendar can work with it."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from social_harness import scheduling
from social_harness._bench.scheduling._instance import (
    DAY,
    DAYS,
    WEEKDAYS,
    Appointment,
    Instance,
    label,
    time_of_day,
)
from social_harness._clock import now
from social_harness._times import moment, stamp

_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


class Week:
    """The first whole week that begins at least a day from now, in UTC."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        tomorrow = datetime.fromtimestamp(now(), UTC).date() + timedelta(days=1)
        self._monday = moment(tomorrow + timedelta(days=7 - tomorrow.weekday()))

    def at(self, slot: int) -> datetime:
        return self._monday + timedelta(minutes=slot)

    def slot(self, at: datetime) -> int:
        return (at - self._monday) // timedelta(minutes=1)

    def stamps(self, slots: list[int]) -> list[str]:
        return [stamp(self.at(slot)) for slot in slots]

    def dated(self, text: str) -> str:
        """A text with the date after each day's name. A harness shows dates, where a bare arm shows days."""
        for day, name in enumerate(WEEKDAYS):
            text = text.replace(name, f"{name} {self.at(day * DAY):%Y-%m-%d}")
        return text

    def calendar(self, name: str, organiser: str) -> scheduling.Calendar:
        """`organiser` is the principal who may cancel the events that are in it at the start."""
        window = self.instance.window
        days = ",".join(DAYS[day] for day in window.days)
        events = [
            scheduling.Event(self.at(event.start), self.at(event.end), event.title, uid(event), organiser)
            for event in self.instance[name].events
        ]
        return scheduling.Calendar(
            events, hours=f"{days} {time_of_day(window.start)}-{time_of_day(window.end)}"
        )

    def events(self, calendar: scheduling.Calendar) -> list[Appointment]:
        found = calendar.events(self.at(0), self.at(7 * DAY))
        return [Appointment(self.slot(event.start), self.slot(event.end), event.title) for event in found]

    def words(self, value: object) -> str:
        """The fields of a move as text, with times written as the grader reads them."""
        if isinstance(value, Mapping):
            value = list(value.values())
        if isinstance(value, list | tuple | set | frozenset):
            return ", ".join(map(self.words, value))
        return _STAMP.sub(self._label, stamp(value) if isinstance(value, datetime) else str(value))

    def _label(self, found: re.Match[str]) -> str:
        try:
            slot = self.slot(datetime.fromisoformat(found[0]))
        except ValueError:
            return found[0]
        return label(slot) if 0 <= slot < 7 * DAY else found[0]


def uid(event: Appointment) -> str:
    """The UID that an appointment has in a real calendar."""
    return f"event-{event.start}-{event.end}"
