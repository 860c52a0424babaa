"""A calendar in an .ics file."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

from social_harness._errors import InputError, Refused, Unavailable
from social_harness._files import FilePath, file_errors, read_bytes, utf16_codec, write_atomically
from social_harness._times import Duration
from social_harness.scheduling._events import Edit, EventIndex
from social_harness.scheduling._ical._agenda import Agenda, index_of
from social_harness.scheduling._ical._document import BYTES_MAX
from social_harness.scheduling._ical._writing import vcalendar
from social_harness.scheduling._stored import StoredCalendar, wait_for_lock

_Version = tuple[int, ...]


class _Content(NamedTuple):
    """The bytes of the file, and what they mean."""

    data: bytes
    agenda: Agenda
    events: EventIndex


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
        prefer: Mapping[str, float] | None = None,
        buffer: Duration = 0,
        notice: Duration = 0,
        daily_cap: Duration | None = None,
        movable: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(
            email,
            zone=zone,
            hours=hours,
            prefer=prefer,
            buffer=buffer,
            notice=notice,
            daily_cap=daily_cap,
            movable=movable,
        )
        self.path = Path(path)
        if create and not self.path.exists():
            write_atomically(self.path, vcalendar(), private=True)
        self._last_read: tuple[_Version, _Content | InputError] | None = None
        self._last_written: _Content | None = None
        self._checked = self._content()  # what a change is judged against

    async def refresh(self) -> None:
        """Read the file again if it has changed, without holding up other tasks."""
        if not self._last_read or self._last_read[0] != self._version():
            await self._reader.run(self._content)

    def _index(self) -> EventIndex:
        return self._content().events

    def _version(self) -> _Version:
        with file_errors(self.path):
            status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _content(self) -> _Content:
        """The file as it stands. Each version of it is parsed once, even one that turns out to be faulty."""
        version = self._version()
        last = self._last_read
        if not last or last[0] != version:
            data = read_bytes(self.path, BYTES_MAX)
            try:
                last = version, self._understand(data)
            except InputError as error:
                last = version, error
            self._last_read = last
        if isinstance(last[1], InputError):
            raise copy(last[1])  # a traceback grows each time that the same error is raised
        return last[1]

    def _understand(self, data: bytes) -> _Content:
        written = self._last_written
        if written and written.data == data:
            return written
        codec = utf16_codec(data)
        try:
            text = data.decode(codec).encode() if codec else data
        except UnicodeError:
            raise InputError("this UTF-16 text is damaged", place=self.path, hint="export it again") from None
        agenda = self._parse(text, self.path)
        return _Content(data, agenda, index_of([agenda]))

    @contextmanager
    def _editing(self, cancelled: threading.Event) -> Iterator[None]:
        with _locked(self.path.resolve().parent, cancelled):
            self._checked = self._content()
            yield

    def _store(self, edit: Edit) -> None:
        self._write(self._checked.agenda.edited(edit))

    @property
    def _releases_path(self) -> Path:
        """A hidden file beside the calendar, which itself must be left as it was before the booking."""
        path = self.path.resolve()
        return path.with_name(f".{path.name}.released")

    def _read_releases(self) -> list[str]:
        path = self._releases_path
        return read_bytes(path, BYTES_MAX).decode(errors="replace").split() if path.exists() else []

    def _write_releases(self, marks: Sequence[str]) -> None:
        path = self._releases_path
        if marks:
            write_atomically(path, "\n".join(marks).encode())
        else:
            with file_errors(path, "write"):
                path.unlink(missing_ok=True)

    def _is_writable(self) -> bool:
        path = self.path.resolve()  # a write replaces the file, so its folder counts too
        with suppress(OSError):
            return _may_write(path) and _may_write(path.parent)
        return False

    def _write(self, text: bytes) -> None:
        before = self._checked.data
        if not _may_write(self.path):
            raise Refused(f"{self.path} is read-only")
        codec = utf16_codec(before)
        data = text.decode().encode(codec) if codec else text
        # Parsed here and now, or the next question would have to do it on the event loop.
        self._last_written = self._understand(data)
        if read_bytes(self.path, BYTES_MAX) != before:  # calendar programs do not take our lock
            raise Unavailable(f"another program changed {self.path} at the same moment")
        write_atomically(self.path, data)
        self._last_read = None


def _may_write(path: Path) -> bool:
    """Whether we may change a file or folder. One that is marked read-only counts as such even for root."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


@contextmanager
def _locked(folder: Path, cancelled: threading.Event) -> Iterator[None]:
    """Keeps other harnesses out. The lock is on the folder, since each write replaces the file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    def try_lock() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    with file_errors(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        wait_for_lock(try_lock, cancelled)
        yield
    finally:
        os.close(descriptor)
