"""The few requests that a CalDAV client needs (RFC 4918 and 4791).

Calendar data passes through as it came, so that a server's events are read exactly as a file's are.
"""

import ssl
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import httpx

from social_harness._errors import InputError
from social_harness._net import http_route, is_loopback
from social_harness.scheduling._ical._document import BYTES_MAX

TIMEOUT_S = 20

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav", "h": "urn:x-social-harness"}
_XMLNS = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMES.items())


class HttpResponse(NamedTuple):
    """A whole answer, and the address that gave it after any redirects."""

    status: int
    body: bytes
    url: httpx.URL


class Properties(NamedTuple):
    """What a server said about one resource."""

    url: httpx.URL
    response: Element

    def has(self, path: str) -> bool:
        return self.response.find(f"d:propstat/d:prop/{path}", _NAMES) is not None

    def text(self, path: str) -> str:
        return self.response.findtext(f"d:propstat/d:prop/{path}", "", _NAMES).strip()


class WebDAVClient:
    """Makes requests of one server. It talks to no other, so that no redirect or link leaks the password."""

    def __init__(self, url: str, username: str, password: str) -> None:
        try:
            self.url = httpx.URL(url.strip())
        except httpx.InvalidURL:
            self.url = httpx.URL()
        if self.url.userinfo:
            raise InputError("the calendar's address holds a name or password", hint="give them separately")
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise InputError(f"{url!r:.80} is not a CalDAV address", hint="it begins with https://")
        if self.url.scheme == "http" and not is_loopback(self.url.host):
            raise InputError("the calendar would travel unencrypted", place=self.url, hint="use https://")
        self._auth = (username, password) if username else None
        self._tls = ssl.create_default_context()

    def send(self, method: str, url: httpx.URL, body: bytes = b"", **headers: str) -> HttpResponse:
        """One request, with its redirects. Raises `httpx.HTTPError` if no whole answer came."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        traced = {"trace": _time_socks}
        with (
            http_route(str(self.url)) as route,
            httpx.Client(auth=self._auth, timeout=TIMEOUT_S, verify=self._tls, **route) as client,
        ):
            for _ in range(5):
                if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
                    hint = "if you trust that address, give it in place of this one"
                    raise InputError(f"the server points to {url!s:.200}", place=self.url, hint=hint)
                with client.stream(method, url, content=body, headers=named, extensions=traced) as response:
                    if not response.has_redirect_location:
                        return HttpResponse(response.status_code, self._body(response), url)
                    url = url.join(response.headers["location"])
        raise InputError("the server redirects without end", place=self.url)

    def _body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > BYTES_MAX:
                raise InputError(f"the answer is larger than {BYTES_MAX:,} bytes", place=self.url)
        return bytes(body)

    def properties(self, url: httpx.URL, *names: str, depth: int = 0) -> list[Properties]:
        """The named properties of a resource, and with `depth=1` of its children too."""
        return self._ask("PROPFIND", url, "d:propfind", _prop(names), depth)

    def set_property(self, url: httpx.URL, name: str, text: str) -> None:
        """Ask the server to keep a property of our own. It need not, and only reading it back shows that."""
        content = f"<d:set><d:prop><{name}>{escape(text)}</{name}></d:prop></d:set>"
        try:
            self.send(
                "PROPPATCH", url, _document("d:propertyupdate", content), content_type="application/xml"
            )
        except httpx.HTTPError as error:
            raise InputError(f"cannot reach the calendar: {error}", place=url) from None

    def objects(self, calendar: httpx.URL, urls: Iterable[httpx.URL]) -> list[Properties]:
        """The content and the tag of those objects in a calendar."""
        wanted = "".join(f"<d:href>{escape(url.raw_path.decode())}</d:href>" for url in urls)
        content = _prop(["d:getetag", "c:calendar-data"]) + wanted
        return self._ask("REPORT", calendar, "c:calendar-multiget", content, 1)

    def _ask(self, method: str, url: httpx.URL, root: str, content: str, depth: int) -> list[Properties]:
        try:
            from defusedxml import ElementTree
        except ImportError:
            raise InputError("CalDAV is not installed", hint="install the extra named caldav") from None
        body = _document(root, content)
        try:
            reply = self.send(method, url, body, depth=str(depth), content_type="application/xml")
            if (
                reply.status == 207
                and (tree := ElementTree.fromstring(reply.body)).tag == "{DAV:}multistatus"
            ):
                responses = tree.findall("d:response", _NAMES)
                return [
                    Properties(reply.url.join(r.findtext("d:href", "", _NAMES).strip()), r) for r in responses
                ]
        except InputError:
            raise
        except httpx.HTTPError as error:
            raise InputError(f"cannot reach the calendar: {error}", place=url) from None
        except (ElementTree.ParseError, ValueError, LookupError, httpx.InvalidURL):
            raise InputError("the server's answer is not WebDAV", place=url) from None
        hint = (
            "check the user name and password" if reply.status in (401, 403) else "check the CalDAV address"
        )
        raise InputError(f"the server answered {reply.status}, not with a calendar", place=url, hint=hint)


def _time_socks(event: str, details: dict[str, Any]) -> None:
    """Limit the wait for a SOCKS proxy's answers, for which httpcore would wait for ever."""
    if event == "socks.setup_socks5_connection.started":
        details["stream"].read = partial(details["stream"].read, timeout=TIMEOUT_S)


def _document(root: str, content: str) -> bytes:
    return f'<?xml version="1.0" encoding="utf-8"?><{root} {_XMLNS}>{content}</{root}>'.encode()


def _prop(names: Iterable[str]) -> str:
    return "<d:prop>" + "".join(f"<{name}/>" for name in names) + "</d:prop>"
