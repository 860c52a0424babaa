"""A calendar that a service publishes at a secret address, and that can only be read.

The address is as good as a password. So errors name only its host, and httpx's log is silenced meanwhile.
"""

import hashlib
import logging
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, tzinfo

import httpx

from social_harness._errors import InputError, Refused
from social_harness._net import is_loopback
from social_harness._times import Duration, seconds
from social_harness.scheduling._events import Edit, Event, EventIndex
from social_harness.scheduling._http import HttpClient, HttpResponse, no_answer, parse_url, wrong_answer
from social_harness.scheduling._ical._agenda import index_of
from social_harness.scheduling._remote import RemoteCalendar
from social_harness.scheduling._views import View, merged

TIMEOUT_S = 30

_COPY_AGAIN = "copy the calendar's secret or published iCal (.ics) address again from its settings"
_CONDITIONS = {b"etag": b"If-None-Match", b"last-modified": b"If-Modified-Since"}
_DTSTAMP = re.compile(rb"^DTSTAMP:.*\n", re.MULTILINE)
# Exchange wraps the UID of an invitation from elsewhere in an id of its own: hexadecimal, after "vCal-Uid".
_WRAPPED_UID = re.compile(
    r"040000008200E00074C5B7101A82E008[\dA-F]{48}7643616C2D55696401000000((?:[2-7][\dA-F])+)(?:00)?",
    re.IGNORECASE | re.ASCII,
)

_fetching = ContextVar("fetching", default=False)
for _logger in ("httpx", "httpcore.http11"):  # they log each address, and each redirect's
    logging.getLogger(_logger).addFilter(lambda record: not _fetching.get())


class CalendarFeed(RemoteCalendar):
    """An iCalendar feed at an `https://` or `webcal://` address, such as Google's or Outlook's secret one.

    `refresh` fetches it at most once in `every`. It cannot be written, so give it to a `CombinedCalendar`
    together with a file for the bookings.
    """

    _holds_bookings = False

    def __init__(
        self,
        url: str,
        *,
        every: Duration = "2m",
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
        self._url = parse_url(re.sub(r"(?i)^\s*webcals?://", "https://", url))
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError("this is not a feed's address", hint="it begins with https:// or webcal://")
        self._place = f"the feed at {self._url.netloc.decode()}"
        self._http = HttpClient(self._place, self._admit, TIMEOUT_S)
        self._conditions: dict[bytes, bytes] = {}
        self._digest = b""
        self._copy = index_of([])
        self._start(self._place, seconds(every))

    def _admit(self, url: httpx.URL) -> None:
        """Refuse an address that is less safe. Another host is allowed, since we send no credentials."""
        if is_loopback(url.host) and not is_loopback(self._url.host):
            raise InputError("it redirects to this computer", place=self._place, hint=_COPY_AGAIN)
        if not (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.host))):
            hint = "use an https:// address that does not redirect to http://"
            raise InputError("the calendar would travel unencrypted", place=self._place, hint=hint)

    def _download(self) -> EventIndex:
        reply = self._get()
        if reply.status == 304 and self._conditions:
            return self._copy
        if reply.status != 200:
            raise wrong_answer(reply.status, self._place, _COPY_AGAIN)
        # Google stamps every event with the time of the request, so no two of its answers are alike.
        digest = hashlib.sha256(_DTSTAMP.sub(b"", reply.body)).digest()
        if digest != self._digest:
            self._copy, self._digest = self._read(reply.body), digest
        given = {name.lower(): value for name, value in reply.headers.raw}
        self._conditions = {ask: given[name] for name, ask in _CONDITIONS.items() if name in given}
        return self._copy

    def _get(self) -> HttpResponse:
        token = _fetching.set(True)
        try:
            return self._http.send("GET", self._url, b"", httpx.Headers(self._conditions))
        except httpx.HTTPError as error:
            raise no_answer(error, self._place) from None
        finally:
            _fetching.reset(token)

    def _read(self, data: bytes) -> EventIndex:
        if not re.match(rb"(?i)\W*BEGIN:VCALENDAR", data):
            cause = "the answer is not a calendar; it may be a login page"
            raise InputError(cause, place=self._place, hint=_COPY_AGAIN)
        return merged([View(index_of([self._parse(data, self._place)]), False, _as_a_copy)])

    @contextmanager
    def _editing(self, cancelled: threading.Event) -> Iterator[None]:
        yield

    def _store(self, edit: Edit) -> None:
        raise Refused(f"{self._place} is read-only")

    def _read_releases(self) -> list[str]:
        return []

    def _write_releases(self, marks: Sequence[str]) -> None:
        """Nothing is ever released from a feed."""


def _as_a_copy(event: Event) -> Event:
    """An event under the UID that it was sent with. It is never a booking: a feed may lag behind ours."""
    wrapped = _WRAPPED_UID.fullmatch(event.uid)
    if not (wrapped or event.booking or event.organiser or event.attendees):
        return event
    uid = bytes.fromhex(wrapped[1]).decode() if wrapped else event.uid
    return replace(event, uid=uid, booking="", organiser="", attendees=(), optional=())
