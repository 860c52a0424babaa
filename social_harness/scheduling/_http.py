"""Requests to calendar services, with limits on size and time, and redirects that the caller judges."""

import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import httpx

from social_harness._errors import InputError
from social_harness._net import http_route
from social_harness._text import printable
from social_harness.scheduling._ical._document import BYTES_MAX
from social_harness.scheduling._remote import Unreachable

REQUEST_S_MAX = 60

_REDIRECTS_MAX = 5
_BUSY = (408, 425, 429)


class HttpResponse(NamedTuple):
    """A whole answer, and the address that gave it after any redirects."""

    status: int
    headers: httpx.Headers
    body: bytes
    url: httpx.URL


@dataclass
class HttpClient:
    """Reaches one service. `admit` raises for an address that must not be asked; errors name `place`."""

    place: object
    admit: Callable[[httpx.URL], None]
    silence_s_max: float
    auth: httpx.Auth | None = None
    _tls: ssl.SSLContext = field(default_factory=ssl.create_default_context, init=False)

    def send(self, method: str, url: httpx.URL, body: bytes, headers: Mapping[str, str]) -> HttpResponse:
        """One request, with its redirects. Raises `httpx.HTTPError` if no whole answer came."""
        deadline = time.monotonic() + REQUEST_S_MAX
        traced = {"trace": self._time_socks}
        for _ in range(_REDIRECTS_MAX + 1):
            self.admit(url)
            with (
                http_route(str(url)) as route,
                httpx.Client(auth=self.auth, timeout=self.silence_s_max, verify=self._tls, **route) as client,
                client.stream(method, url, content=body, headers=headers, extensions=traced) as reply,
            ):
                if not reply.next_request:
                    return HttpResponse(reply.status_code, reply.headers, self._body(reply, deadline), url)
                url = reply.next_request.url
        raise InputError("the server redirects without end", place=self.place, hint="check the address")

    def _body(self, response: httpx.Response, deadline: float) -> bytes:
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > BYTES_MAX:
                raise InputError(f"the answer is larger than {BYTES_MAX:,} bytes", place=self.place)
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout(f"the answer takes more than {REQUEST_S_MAX} seconds")
        return bytes(body)

    def _time_socks(self, event: str, details: dict[str, Any]) -> None:
        """Limit the wait for a SOCKS proxy's answers, for which httpcore would wait for ever."""
        if event == "socks.setup_socks5_connection.started":
            details["stream"].read = partial(details["stream"].read, timeout=self.silence_s_max)


def parse_url(text: str) -> httpx.URL:
    """The address, or an empty one if it is none. No error may quote it, since it can hold a secret."""
    try:
        url = httpx.URL(text.strip())
        url.host.encode("idna")  # as the resolver will
    except (httpx.InvalidURL, UnicodeError):
        return httpx.URL()
    return url


def no_answer(error: httpx.HTTPError, place: object) -> Unreachable:
    """The error for a request that got no whole answer."""
    cause = f"cannot reach the calendar: {printable(str(error))[:300] or type(error).__name__}"
    return Unreachable(cause, place=place, hint="check the network, and that the server is running")


def wrong_answer(status: int, place: object, hint: str) -> InputError:
    """The error for a status that brings no calendar. `hint` is for one that waiting will not mend."""
    cause = f"the server answered {status}, not with a calendar"
    if status in _BUSY or (status >= 500 and status != 501):  # 501: it does not know the method
        return Unreachable(cause, place=place, hint="try again later")
    return InputError(cause, place=place, hint=hint)
