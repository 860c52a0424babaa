"""A calendar on a CalDAV server."""

import asyncio
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, tzinfo
from typing import NamedTuple

import httpx

from social_harness._errors import Error, InputError, Refused
from social_harness._times import Duration
from social_harness.scheduling._caldav._webdav import Properties, WebDAVClient
from social_harness.scheduling._events import Edit, Event, EventIndex
from social_harness.scheduling._ical._agenda import Agenda, index_of
from social_harness.scheduling._ical._writing import vcalendar, vevent
from social_harness.scheduling._stored import StoredCalendar

STALE_S = 60

_LOOP_PATIENCE_S = 1  # for a fetch that another thread has begun

_BATCH = 200
_IS_CALENDAR = "d:resourcetype/c:calendar"
_RELEASES = "h:released"  # a property of the calendar itself, which calendar programs do not show
_PROBE = "-"  # a mark that stands for no release
_ICS = "text/calendar; charset=utf-8"


class _Object(NamedTuple):
    """One .ics resource on the server, which holds an event and its changed occurrences."""

    url: httpx.URL
    etag: str
    agenda: Agenda


class _Fetched(NamedTuple):
    """How the latest fetch went. Its times are monotonic."""

    began: float
    ended: float
    result: EventIndex | InputError


class CalDAV(StoredCalendar):
    """A CalDAV calendar. `url` names it, or names a server on which the user has exactly one.

    Questions are answered from a copy that is at most a minute old. Changes check the server first.
    """

    def __init__(
        self,
        url: str,
        username: str = "",
        password: str = "",
        *,
        zone: str | tzinfo = UTC,
        hours: str | None = None,
        email: str | Iterable[str] = (),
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
        self._server = WebDAVClient(url, username, password)
        self._url = self._discover()
        self._objects: dict[str, _Object] = {}  # by path, which servers spell in more than one way
        self._fetched = _Fetched(-math.inf, -math.inf, index_of([]))
        self._fetching = threading.Lock()
        self._fetch()

    def _discover(self) -> httpx.URL:
        """The calendar's own address, found from the one that the user gave (RFC 4791, section 6)."""
        url = self._server.url
        for link in ("d:current-user-principal", "c:calendar-home-set"):
            for found in self._server.properties(url, "d:resourcetype", link)[:1]:
                if found.has(_IS_CALENDAR):
                    return _folder(found.url)
                url = found.url.join(found.text(f"{link}/d:href"))
        listed = self._server.properties(url, "d:resourcetype", "d:displayname", depth=1)
        calendars = [found for found in listed if found.has(_IS_CALENDAR)]
        if len(calendars) != 1:
            choices = "; ".join(
                f"{found.url} ({found.text('d:displayname'):.40})" for found in calendars[:20]
            )
            hint = f"give one of: {choices}" if choices else "make one in your calendar program"
            raise InputError(f"there are {len(calendars)} calendars", place=self._server.url, hint=hint)
        return _folder(calendars[0].url)

    async def refresh(self) -> None:
        """Fetch what has changed on the server, without holding up other tasks."""
        await self._reader.run(self._fetch, time.monotonic())

    def _fetch(self, asked: float = math.inf) -> EventIndex:
        """Bring our copy up to date. All who `asked` before a fetch began share that one."""
        with self._fetching:
            if self._fetched.began <= asked:
                began = time.monotonic()
                result: EventIndex | InputError
                try:
                    result = self._keep(self._current())
                except InputError as error:
                    result = error  # so that the old copy answers no question
                self._fetched = _Fetched(began, time.monotonic(), result)
            return _raising(self._fetched.result)

    def _keep(self, objects: dict[str, _Object]) -> EventIndex:
        """Make these our copy. If nothing has changed the index stays, and with it all that is remembered."""
        if objects == self._objects and isinstance(self._fetched.result, EventIndex):
            return self._fetched.result
        self._objects = objects
        return index_of([each.agenda for each in objects.values()])

    def _current(self) -> dict[str, _Object]:
        """List every object's tag, and download only those that changed."""
        listed = self._server.properties(self._url, "d:getetag", "d:resourcetype", depth=1)
        if not any(found.has(_IS_CALENDAR) for found in listed):
            raise InputError("this is no longer a calendar", place=self._url)
        objects = {}
        changed = []
        for found in listed:
            known = self._objects.get(found.url.path)
            if known and known.etag and known.etag == found.text("d:getetag"):
                objects[found.url.path] = known
            elif not found.has("d:resourcetype/d:collection"):
                changed.append(found.url)
        for start in range(0, len(changed), _BATCH):
            for found in self._server.objects(self._url, changed[start : start + _BATCH]):
                objects[found.url.path] = self._object(found)
        if missing := [url for url in changed if url.path not in objects]:
            raise InputError("the server lists this event but does not give it", place=missing[0])
        return objects

    def _object(self, found: Properties) -> _Object:
        agenda = self._parse(found.text("c:calendar-data").encode(), found.url)
        return _Object(found.url, found.text("d:getetag"), agenda)

    def _index(self) -> EventIndex:
        _, ended, result = self._fetched
        recent = time.monotonic() - ended <= STALE_S
        if recent and isinstance(result, EventIndex):
            return result
        if not _on_event_loop():
            return self._fetch()
        # A server that is down must not stall the loop at every question. `refresh` tries it again.
        if recent:
            return _raising(result)
        if self._fetching.acquire(timeout=_LOOP_PATIENCE_S):
            self._fetching.release()
            return self._fetch(asked=ended + STALE_S)
        error = InputError("cannot reach the calendar: it is slow to answer", place=self._url)
        self._fetched = _Fetched(-math.inf, time.monotonic(), error)
        return _raising(error)

    @contextmanager
    def _editing(self, cancelled: threading.Event) -> Iterator[None]:
        self._fetch()
        try:
            yield
        except httpx.HTTPError as error:  # not `Refused`: the change may have been made
            raise Error(f"{self._url} did not answer a change: {error}") from None
        finally:
            with suppress(InputError):
                self._fetch()

    def _store(self, edit: Edit) -> None:
        self._remove(edit.remove)
        self._add(edit.add)

    def _add(self, events: Sequence[Event]) -> None:
        urls = [self._url.join(f"{event.uid}.ics") for event in events]
        for done, (url, event) in enumerate(zip(urls, events, strict=True)):
            try:
                self._write("PUT", url, vcalendar([vevent(event)]), if_none_match="*")
            except Refused as refusal:
                if any(self._server.send("DELETE", earlier).status >= 300 for earlier in urls[:done]):
                    raise Error(f"only some of the bookings were made: {refusal}") from None
                raise

    def _remove(self, events: Sequence[Event]) -> None:
        for url, etag, agenda in list(self._objects.values()):
            if own := [event for event in events if any(each.uid == event.uid for each in agenda.listed)]:
                rest = agenda.removing(own)
                method, body = ("PUT", rest) if self._parse(rest, url).listed else ("DELETE", b"")
                self._write(method, url, body, if_match=etag)

    def _read_releases(self) -> list[str]:
        found = self._server.properties(self._url, _RELEASES)
        return found[0].text(_RELEASES).split() if found else []

    def _write_releases(self, marks: Sequence[str]) -> None:
        # Some servers hang up on a request that they do not know, and that must not stop a release.
        with suppress(InputError):
            self._server.set_property(self._url, _RELEASES, " ".join(marks))

    def _released_earlier(self, key: str) -> bool:
        """Raises `Error`, which leaves the effect in doubt, if the server would have kept no mark."""
        if super()._released_earlier(key):
            return True
        if not self._read_releases():
            self._write_releases([_PROBE])
            if not self._read_releases():
                raise Error(f"the booking is not in {self._url}, which cannot show whether we removed it")
        return False

    def _write(self, method: str, url: httpx.URL, body: bytes, **condition: str) -> None:
        status = self._server.send(method, url, body, content_type=_ICS, **condition).status
        if status == 412:
            raise Refused(f"another program changed {url} at the same moment")
        if status >= 300:
            raise (Refused if status < 500 else Error)(f"the server answered {status} to a change of {url}")


def _raising(result: EventIndex | InputError) -> EventIndex:
    if isinstance(result, InputError):
        raise copy(result)  # a traceback grows each time that the same error is raised
    return result


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _folder(url: httpx.URL) -> httpx.URL:
    return httpx.URL(str(url).rstrip("/") + "/")
