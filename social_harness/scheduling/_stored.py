"""What calendars in files and on servers share: they are slow, and others change them too."""

import asyncio
import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from social_harness._errors import InputError, Refused, Unavailable
from social_harness._storage_errors import may_pass
from social_harness._threads import Threads
from social_harness.scheduling._calendar import Args, Calendar
from social_harness.scheduling._effort import Effort
from social_harness.scheduling._ical._agenda import Agenda, address
from social_harness.scheduling._ical._writing import checked_email

RELEASES_MAX = 200  # a mark is needed only until the journal has the effect's result

_RETRY_S = 0.02


class OwnThread:
    """Runs one calendar's blocking work, one piece at a time and in order of arrival.

    The pieces that wait take no thread, so a calendar that hangs holds up nothing else. A cancellation
    leaves the running piece behind.
    """

    def __init__(self) -> None:
        self._queue: tuple[asyncio.AbstractEventLoop, Threads] | None = None

    async def run(self, function: Callable[[*Args], object], *args: *Args) -> None:
        """Wait for our turn, and then for the function."""
        loop = asyncio.get_running_loop()
        queue = self._queue
        if queue is None or queue[0] is not loop:  # a calendar can outlive an event loop, and a queue cannot
            queue = self._queue = loop, Threads(1)
        await queue[1].run(function, *args)


class StoredCalendar(Calendar, ABC):
    """A calendar that others may change at any time. One that cannot be read is an error, never free."""

    def __init__(self, email: str | Iterable[str], **settings: Any) -> None:
        """`settings` are those that every `Calendar` takes."""
        super().__init__(**settings)
        emails = [email] if isinstance(email, str) else email
        self.emails = [address(checked_email(each)) for each in emails if each.strip()]
        self._reader = OwnThread()
        self._writer = OwnThread()
        self._writing = threading.Lock()  # against the writer of another event loop

    @abstractmethod
    def _editing(self, cancelled: threading.Event) -> AbstractContextManager[object]:
        """Keeps other writers out as far as it can, and brings the calendar up to date for a change."""

    @abstractmethod
    def _read_releases(self) -> list[str]:
        """The marks of the latest releases, which are kept beside the events."""

    @abstractmethod
    def _write_releases(self, marks: Sequence[str]) -> None:
        """Replace those marks."""

    @contextmanager
    def _noting_release(self, key: str) -> Iterator[None]:
        """Mark a release as begun, and take the mark back if the block fails cleanly.

        After a crash, only this mark tells a release that worked from one of an event that never was.
        It is written first. If we stop before the event goes, the repeat still finds the event.
        """
        before = self._read_releases()
        self._write_releases([*before, _mark(key)][-RELEASES_MAX:])
        try:
            yield
        except (Refused, InputError):  # the event is still there; after any other error it may not be
            with suppress(InputError):
                self._write_releases(before)
            raise

    def _released_earlier(self, key: str) -> bool:
        return _mark(key) in self._read_releases()

    def _parse(self, data: bytes, place: object) -> Agenda:
        return Agenda(data, place, self.zone, self.emails)

    async def _change(self, change: Callable[[*Args], None], *args: *Args) -> None:
        cancelled = threading.Event()

        def run() -> None:
            with _refusing(), self._writing, self._editing(cancelled), Effort().current():
                if not cancelled.is_set():
                    change(*args)

        try:
            await self._writer.run(run)
        finally:
            cancelled.set()


def _mark(key: str) -> str:
    """What stands for an effect's key in the calendar's store. It names no conversation or person.

    It begins with the version of its format, so a mark of another version is kept and matches nothing.
    """
    return "1:" + hashlib.sha256(key.encode()).hexdigest()[:16]


def wait_for_lock(try_lock: Callable[[], bool], cancelled: threading.Event) -> None:
    """Keep trying until the lock is ours. Raises `Refused` once nobody wants the change any more."""
    while not try_lock():
        if cancelled.wait(_RETRY_S):
            raise Refused("the change was cancelled")


@contextmanager
def _refusing() -> Iterator[None]:
    """A calendar that cannot be used refuses the change. A full disk is no refusal: it is tried again."""
    try:
        yield
    except InputError as error:
        if may_pass(error):
            raise
        raise Unavailable(str(error)) from None
