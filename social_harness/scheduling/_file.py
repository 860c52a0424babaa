"""A calendar in an .ics file."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

from social_harness._clock import in_thread
from social_harness._errors import InputError, Refused
from social_harness._files import FilePath, file_errors, read_bytes, write_atomically
from social_harness.scheduling._calendar import Event
from social_harness.scheduling._ical._agenda import Agenda
from social_harness.scheduling._ical._document import BYTES_MAX
from social_harness.scheduling._ical._writing import vcalendar
from social_harness.scheduling._stored import StoredCalendar

_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class _Reading(NamedTuple):
    version: tuple[int, ...]
    data: bytes
    agenda: Agenda


class CalendarFile(StoredCalendar):
    """An .ics file, read again whenever it changes. A booking leaves every other byte as it was.

    Dates and floating times are in `zone`. Invitations that `email` declined take no time.
    """

    def __init__(
        self,
        path: FilePath,
        *,
        zone: str | tzinfo = UTC,
        hours: str | None = None,
        email: str | Iterable[str] = (),
        create: bool = False,
    ) -> None:
        super().__init__(zone, hours, email)
        self.path = Path(path)
        if create and not self.path.exists():
            write_atomically(self.path, vcalendar(), private=True)
        self._reading = self._read()

    async def refresh(self) -> None:
        if self._version() != self._reading.version:
            await in_thread(self._agendas)

    def _version(self) -> tuple[int, ...]:
        with file_errors(self.path):
            status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self) -> _Reading:
        version, data = self._version(), read_bytes(self.path, BYTES_MAX)
        try:
            text = data.decode(_WIDE[data[:2]]).encode() if data[:2] in _WIDE else data
        except UnicodeError:
            raise InputError("this UTF-16 text is damaged", place=self.path, hint="export it again") from None
        return _Reading(version, data, self._parse(text, self.path))

    def _agendas(self) -> list[Agenda]:
        if self._version() != self._reading.version:
            self._reading = self._read()
        return [self._reading.agenda]

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with _locked(self.path.resolve().parent):
            self._agendas()
            self._checked = self._reading  # what the change is judged against
            yield

    def _add(self, events: Sequence[Event]) -> None:
        self._write(self._checked.agenda.adding(events))

    def _remove(self, events: Sequence[Event]) -> None:
        self._write(self._checked.agenda.removing(events))

    def _write(self, data: bytes) -> None:
        before = self._checked.data
        if not (os.access(self.path, os.W_OK) and self.path.stat().st_mode & 0o222):
            raise Refused(f"{self.path} is read-only")
        if read_bytes(self.path, BYTES_MAX) != before:  # calendar programs do not take our lock
            raise Refused(f"another program changed {self.path} at the same moment")
        write_atomically(self.path, data.decode().encode(_WIDE[before[:2]]) if before[:2] in _WIDE else data)
        self._agendas()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps other harnesses out. The lock is on the folder, since each write replaces the file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with file_errors(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
