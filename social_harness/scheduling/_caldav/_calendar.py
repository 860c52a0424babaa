"""A calendar on a CalDAV server."""

import hashlib
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, tzinfo
from typing import NamedTuple

import httpx

from social_harness._errors import Error, InputError
from social_harness._times import Duration
from social_harness.scheduling._caldav._credentials import Password, TokenCommand
from social_harness.scheduling._caldav._discovery import KIND, discover, holds_events
from social_harness.scheduling._caldav._webdav import GONE, Properties, WebDAVClient
from social_harness.scheduling._caldav._writes import Write, write_all
from social_harness.scheduling._events import Edit, EventIndex
from social_harness.scheduling._http import wrong_answer
from social_harness.scheduling._ical._agenda import Agenda, index_of
from social_harness.scheduling._ical._writing import vcalendar
from social_harness.scheduling._remote import RemoteCalendar
from social_harness.scheduling._views import View, merged

_BATCH = 200
_PRIVILEGES = "d:current-user-privilege-set"
_RELEASES = "h:released"  # a property of the calendar itself, which calendar programs do not show
_PROBE = "-"  # a mark that stands for no release


class _Object(NamedTuple):
    """One .ics resource on the server, which holds an event and its changed occurrences."""

    url: httpx.URL
    etag: str
    data: bytes
    agenda: Agenda


class CalDAV(RemoteCalendar):
    """A CalDAV calendar. `url` names it, or names a server on which the user has exactly one.

    In place of a password, `token_command` names a program that prints a bearer token.
    Questions are answered from a copy that is at most a minute old. Changes check the server first.
    """

    def __init__(
        self,
        url: str,
        username: str = "",
        password: str = "",
        *,
        token_command: str | Sequence[str] = (),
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
        if token_command and password:
            raise InputError("there is both a password and a `token_command`", hint="keep one")
        login = Password(username, password) if username else None
        self._server = WebDAVClient(url, TokenCommand(token_command) if token_command else login)
        self._objects: dict[str, _Object] = {}  # by path, which servers spell in more than one way
        self._copy = index_of([])
        self._found: httpx.URL | None = None
        self._start(self._server.url)

    @property
    def _url(self) -> httpx.URL:
        """The calendar's own address. It is looked for until it is found, since the server may be down."""
        self._found = self._found or discover(self._server)
        return self._found

    def _download(self) -> EventIndex:
        """List every object's tag, and download only those that changed."""
        listed = self._server.properties(self._url, "d:getetag", _PRIVILEGES, *KIND, depth=1)
        if not (calendar := next(filter(holds_events, listed), None)):
            raise InputError("this is no longer a calendar", place=self._url)
        objects = {}
        changed = []
        for found in listed:
            if found.status >= 300 and found.status not in GONE:  # 507 says that the list is cut short
                raise wrong_answer(found.status, found.url, "check that you may read this calendar")
            known = self._objects.get(found.url.path)
            if known and known.etag and known.etag == found.text("d:getetag"):
                objects[found.url.path] = known
            elif found is not calendar and not found.has("d:resourcetype/d:collection"):
                changed.append(found.url)
        for start in range(0, len(changed), _BATCH):
            objects |= {each.url.path: each for each in self._objects_at(changed[start : start + _BATCH])}
        writable = _may_write(calendar)
        if (writable, _versions(objects)) != (self._writable, _versions(self._objects)):
            index = index_of([each.agenda for each in objects.values()])
            self._copy = index if writable else merged([View(index, movable=False)])
            self._objects, self._writable = objects, writable
        return self._copy

    def _objects_at(self, urls: Sequence[httpx.URL]) -> Iterator[_Object]:
        """Those objects, but for any that the server says were deleted since it listed them."""
        answers = {found.url.path: found for found in self._server.objects(self._url, urls)}
        for url in urls:
            found = answers.get(url.path)
            if found and (data := found.text("c:calendar-data").encode()):
                yield _Object(url, found.text("d:getetag"), data, self._parse(data, url))
            elif found and found.status in GONE:
                continue
            elif reply := self._server.get(url):  # silence is no proof that the time is free
                yield _Object(url, reply.headers.get("etag", ""), reply.body, self._parse(reply.body, url))

    @contextmanager
    def _editing(self, cancelled: threading.Event) -> Iterator[None]:
        self._fetch()
        try:
            yield
        finally:
            with suppress(InputError):
                self._fetch()

    def _store(self, edit: Edit) -> None:
        write_all(self._server, list(self._writes(edit)))

    def _writes(self, edit: Edit) -> Iterator[Write]:
        """One write for each UID that the edit touches, since CalDAV keeps each in a resource of its own."""
        holders = {event.uid: each for each in self._objects.values() for event in each.agenda.listed}
        touched = [*edit.remove, *(old for old, _ in edit.change), *edit.add]
        for uid in dict.fromkeys(event.uid for event in touched):
            part = Edit(
                add=[event for event in edit.add if event.uid == uid],
                remove=[event for event in edit.remove if event.uid == uid],
                change=[(old, new) for old, new in edit.change if old.uid == uid],
            )
            url, etag, before, agenda = holders.get(uid) or self._vacancy(uid)
            after = agenda.edited(part)
            yield Write(url, etag, before, after if self._parse(after, url).listed else b"")

    def _vacancy(self, uid: str) -> _Object:
        """The empty place for a new event. Servers differ on odd characters in a name, so it has none."""
        name = (
            uid if re.fullmatch(r"[\w-]{1,64}", uid, re.ASCII) else hashlib.sha256(uid.encode()).hexdigest()
        )
        url = self._url.join(f"{name}.ics")
        return _Object(url, "", b"", self._parse(vcalendar(), url))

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


def _versions(objects: Mapping[str, _Object]) -> dict[str, tuple[str, bytes]]:
    return {path: (each.etag, each.data) for path, each in objects.items()}


def _may_write(calendar: Properties) -> bool:
    """Whether the server lets us add events (RFC 3744). One that does not say is taken to."""
    granted = (calendar.has(f"{_PRIVILEGES}/d:privilege/d:{name}") for name in ("all", "write", "bind"))
    return any(granted) or not calendar.has(f"{_PRIVILEGES}/d:privilege")
