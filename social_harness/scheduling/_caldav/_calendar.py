"""A calendar on a CalDAV server."""

import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, tzinfo
from typing import NamedTuple

import httpx

from social_harness._clock import in_thread
from social_harness._errors import Error, InputError, Refused
from social_harness.scheduling._caldav._webdav import Found, Server
from social_harness.scheduling._calendar import Event
from social_harness.scheduling._ical._agenda import Agenda
from social_harness.scheduling._ical._writing import vcalendar, vevent
from social_harness.scheduling._stored import StoredCalendar

STALE_S = 60

_BATCH = 200
_IS_CALENDAR = "d:resourcetype/c:calendar"
_ICS = "text/calendar; charset=utf-8"


class _Object(NamedTuple):
    url: httpx.URL
    etag: str
    agenda: Agenda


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
    ) -> None:
        super().__init__(zone, hours, email)
        self._server = Server(url, username, password)
        self._url = self._discover()
        self._objects: dict[str, _Object] = {}  # by path, which servers spell in more than one way
        self._fetched_at = -math.inf
        self._fetching = threading.Lock()
        self._fetch()

    def _discover(self) -> httpx.URL:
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
        await in_thread(self._fetch)

    def _fetch(self) -> None:
        """List every object's tag, and download only those that changed."""
        with self._fetching:
            try:
                self._objects = self._current()
            except InputError:
                self._fetched_at = -math.inf  # so that the old copy answers no question
                raise
            self._fetched_at = time.monotonic()

    def _current(self) -> dict[str, _Object]:
        listed = self._server.properties(self._url, "d:getetag", "d:resourcetype", depth=1)
        if not any(found.has(_IS_CALENDAR) for found in listed):
            raise InputError("this is no longer a calendar", place=self._url)
        objects, changed = {}, []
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

    def _object(self, found: Found) -> _Object:
        agenda = self._parse(found.text("c:calendar-data").encode(), found.url)
        return _Object(found.url, found.text("d:getetag"), agenda)

    def _agendas(self) -> list[Agenda]:
        if time.monotonic() - self._fetched_at > STALE_S:
            self._fetch()
        return [each.agenda for each in self._objects.values()]

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._fetch()
        try:
            yield
        except httpx.HTTPError as error:  # not `Refused`: the change may have been made
            raise Error(f"{self._url} did not answer a change: {error}") from None
        finally:
            with suppress(InputError):
                self._fetch()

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

    def _write(self, method: str, url: httpx.URL, body: bytes, **condition: str) -> None:
        status = self._server.send(method, url, body, content_type=_ICS, **condition).status
        if status == 412:
            raise Refused(f"another program changed {url} at the same moment")
        if status >= 300:
            raise (Refused if status < 500 else Error)(f"the server answered {status} to a change of {url}")


def _folder(url: httpx.URL) -> httpx.URL:
    return httpx.URL(str(url).rstrip("/") + "/")
