"""What CalDAV calendars and feeds share: questions are answered from a recent copy of what a server has."""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import NamedTuple

from social_harness._clock import running_loop
from social_harness._errors import InputError
from social_harness.scheduling._events import EventIndex
from social_harness.scheduling._stored import StoredCalendar

STALE_S = 60
"""How long a copy still answers questions once `refresh` would have replaced it."""

START_PATIENCE_S = 5

_LOOP_PATIENCE_S = 1  # for a fetch that another thread has begun
_RETRY_S_MAX = 20

_tolerant = ContextVar("tolerant", default=False)

log = logging.getLogger("social_harness")


class Unreachable(InputError):
    """A service is down or out of reach, which says nothing against the settings."""


@contextmanager
def tolerating_outages() -> Iterator[None]:
    """A calendar made in this block only warns if its server is down. It is unreadable until that is back."""
    token = _tolerant.set(True)
    try:
        yield
    finally:
        _tolerant.reset(token)


class _Fetched(NamedTuple):
    """How the latest fetch went. Its times are monotonic."""

    began: float
    ended: float
    result: EventIndex | InputError


class RemoteCalendar(StoredCalendar):
    """A calendar on a server. After a fetch has failed, the old copy answers no question."""

    _holds_bookings = True
    _writable = False
    """Whether the server lets us change it, as of the latest fetch."""

    @abstractmethod
    def _download(self) -> EventIndex:
        """The server's events. If none has changed this is the same index, with all that is remembered."""

    def _start(self, place: object, every_s: float = 0) -> None:
        """Make the first copy. `refresh` leaves the server alone for `every_s` after each."""
        self._every_s = every_s
        self._slow = Unreachable("cannot reach the calendar: it is slow to answer", place=place)
        self._fetched = _Fetched(-math.inf, -math.inf, self._slow)
        self._fetching = threading.Lock()
        if not _tolerant.get():
            self._fetch()
            return

        def fetch() -> None:
            with suppress(InputError):
                self._fetch()

        thread = threading.Thread(target=fetch, daemon=True)
        thread.start()
        thread.join(START_PATIENCE_S)
        try:
            _raising(self._fetched.result)
        except Unreachable as error:
            log.warning("offering no time until the calendar can be read: %s", error)

    async def refresh(self) -> None:
        """Fetch what has changed on the server, without holding up other tasks."""
        _, ended, result = self._fetched
        rest_s = self._every_s if isinstance(result, EventIndex) else min(self._every_s, _RETRY_S_MAX)
        if time.monotonic() - ended < rest_s:
            _raising(result)
        else:
            await self._reader.run(self._fetch, time.monotonic())

    def _fetch(self, asked: float = math.inf) -> EventIndex:
        """Bring our copy up to date. All who `asked` before a fetch began share that one."""
        with self._fetching:
            if self._fetched.began <= asked:
                began = time.monotonic()
                result: EventIndex | InputError
                try:
                    result = self._download()
                except InputError as error:
                    result = error
                self._fetched = _Fetched(began, time.monotonic(), result)
            return _raising(self._fetched.result)

    def _is_writable(self) -> bool:
        return self._writable

    def _index(self) -> EventIndex:
        _, ended, result = self._fetched
        expires = ended + self._every_s + STALE_S
        recent = time.monotonic() <= expires
        if recent and isinstance(result, EventIndex):
            return result
        if not running_loop():
            return self._fetch()
        # A server that is down must not stall the loop at every question. `refresh` tries it again.
        if recent:
            return _raising(result)
        if self._fetching.acquire(timeout=_LOOP_PATIENCE_S):
            self._fetching.release()
            return self._fetch(asked=expires)
        self._fetched = _Fetched(-math.inf, time.monotonic(), self._slow)
        return _raising(self._slow)


def _raising(result: EventIndex | InputError) -> EventIndex:
    if isinstance(result, InputError):
        raise copy(result)  # a traceback grows each time that the same error is raised
    return result
