"""What calendars in files and on servers share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import datetime, tzinfo

from social_harness._clock import in_thread
from social_harness._errors import InputError, Refused
from social_harness.scheduling._calendar import Args, Calendar, Event
from social_harness.scheduling._ical._agenda import Agenda, address
from social_harness.scheduling._ical._recurrence import Effort
from social_harness.scheduling._ical._writing import checked_email


class StoredCalendar(Calendar, ABC):
    """A calendar that others may change at any time. One that cannot be read is an error, never free."""

    def __init__(self, zone: str | tzinfo, hours: str | None, email: str | Iterable[str]) -> None:
        super().__init__(zone=zone, hours=hours)
        emails = [email] if isinstance(email, str) else email
        self.emails = [address(checked_email(each)) for each in emails if each.strip()]
        self._writer = threading.Lock()

    @abstractmethod
    def _agendas(self) -> Iterable[Agenda]:
        """The calendar as it stands."""

    @abstractmethod
    def _editing(self) -> AbstractContextManager[object]:
        """Brings the calendar up to date for a change."""

    def _parse(self, data: bytes, place: object) -> Agenda:
        return Agenda(data, place, self.zone, self.emails)

    async def _change(self, change: Callable[[*Args], None], *args: *Args) -> None:
        def run() -> None:
            try:
                with self._writer, self._editing():
                    change(*args)
            except InputError as error:  # nothing was changed
                raise Refused(str(error)) from None

        await in_thread(run)

    def _listed(self) -> Iterable[Event]:
        return [event for agenda in self._agendas() for event in agenda.listed]

    def _near(self, start: datetime, end: datetime) -> Iterable[Event]:
        effort = Effort()
        return [event for agenda in self._agendas() for event in agenda.between(start, end, effort)]
