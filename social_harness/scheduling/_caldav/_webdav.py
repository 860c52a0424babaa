"""The few requests that a CalDAV client needs (RFC 4918 and 4791).

Calendar data passes through as it came, so that a server's events are read exactly as a file's are.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import httpx

from social_harness._errors import InputError
from social_harness._net import is_loopback
from social_harness.scheduling._caldav._credentials import same_service
from social_harness.scheduling._http import HttpClient, HttpResponse, no_answer, parse_url, wrong_answer

TIMEOUT_S = 20
GONE = (404, 410)

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav", "h": "urn:x-social-harness"}
_XMLNS = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMES.items())


class NotWebDAV(InputError):
    """The address leads to something else, such as a login page."""


class NotFound(InputError):
    """The address leads to nothing."""


class Properties(NamedTuple):
    """What a server said about one resource."""

    url: httpx.URL
    response: Element

    @property
    def status(self) -> int:
        """That of the resource as a whole, which is stated only in place of its properties."""
        stated = re.search(r"\b\d{3}\b", self.response.findtext("d:status", "", _NAMES))
        return int(stated[0]) if stated else 200

    def has(self, path: str) -> bool:
        return self.response.find(f"d:propstat/d:prop/{path}", _NAMES) is not None

    def text(self, path: str) -> str:
        return self.response.findtext(f"d:propstat/d:prop/{path}", "", _NAMES).strip()

    def link(self, name: str) -> httpx.URL:
        """Where a property points to, or else the resource itself."""
        try:
            return self.url.join(self.text(f"{name}/d:href"))
        except (ValueError, httpx.InvalidURL):
            raise NotWebDAV("the server's answer is not WebDAV", place=self.url) from None


class WebDAVClient:
    """Makes requests of one service. It talks to no other, so that no redirect or link leaks credentials."""

    def __init__(self, url: str, auth: httpx.Auth | None) -> None:
        self.url = parse_url(url)
        if self.url.userinfo:
            raise InputError("the calendar's address holds a name or password", hint="give them separately")
        if self.url.scheme not in ("http", "https") or not self.url.host:
            hint = "it begins with https://; one that begins with webcal:// is a feed"
            raise InputError(f"{url[:24]!r}... is not a CalDAV address", hint=hint)
        if self.url.scheme == "http" and not is_loopback(self.url.host):
            raise InputError("the calendar would travel unencrypted", place=self.url, hint="use https://")
        self._admitted = {(self.url.scheme, self.url.netloc)}
        self._http = HttpClient(self.url, self._admit, TIMEOUT_S, auth)

    def _admit(self, url: httpx.URL) -> None:
        origin = url.scheme, url.netloc
        if origin not in self._admitted and not same_service(self.url, url):
            hint = "if you trust that address, give it in place of this one"
            raise InputError(f"the server points to {url!s:.200}", place=self.url, hint=hint)
        self._admitted.add(origin)

    def send(self, method: str, url: httpx.URL, body: bytes = b"", **headers: str) -> HttpResponse:
        """One request, with its redirects. Raises `httpx.HTTPError` if no whole answer came."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self._http.send(method, url, body, named)

    def get(self, url: httpx.URL) -> HttpResponse | None:
        """A resource's content, or None if there is no such resource."""
        with _reaching(url):
            reply = self.send("GET", url)
        if reply.status not in (200, *GONE):
            raise wrong_answer(reply.status, url, "the server lists this event but does not give it")
        return reply if reply.status == 200 else None

    def properties(self, url: httpx.URL, *names: str, depth: int = 0) -> list[Properties]:
        """The named properties of a resource, and with `depth=1` of its children too."""
        return self._ask("PROPFIND", url, "d:propfind", _prop(names), depth)

    def set_property(self, url: httpx.URL, name: str, text: str) -> None:
        """Ask the server to keep a property of our own. It need not, and only reading it back shows that."""
        body = _document(
            "d:propertyupdate", f"<d:set><d:prop><{name}>{escape(text)}</{name}></d:prop></d:set>"
        )
        with _reaching(url):
            self.send("PROPPATCH", url, body, content_type="application/xml")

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
        with _reaching(url):
            body = _document(root, content)
            reply = self.send(method, url, body, depth=str(depth), content_type="application/xml")
        if reply.status in (401, 403):
            raise wrong_answer(reply.status, url, "check the user name and password, or the token")
        hint = "check the CalDAV address"
        if reply.status in (200, 405, 501, *GONE):
            kind = NotFound if reply.status in GONE else NotWebDAV
            raise kind(f"the server answered {reply.status}, not with a calendar", place=url, hint=hint)
        if reply.status != 207:
            raise wrong_answer(reply.status, url, hint)
        try:
            if (tree := ElementTree.fromstring(reply.body)).tag != "{DAV:}multistatus":
                raise ValueError
            responses = tree.findall("d:response", _NAMES)
            return [
                Properties(reply.url.join(r.findtext("d:href", "", _NAMES).strip()), r) for r in responses
            ]
        except (ElementTree.ParseError, ValueError, LookupError, httpx.InvalidURL):
            raise NotWebDAV("the server's answer is not WebDAV", place=url, hint=hint) from None


@contextmanager
def _reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise no_answer(error, url) from None


def _document(root: str, content: str) -> bytes:
    return f'<?xml version="1.0" encoding="utf-8"?><{root} {_XMLNS}>{content}</{root}>'.encode()


def _prop(names: Iterable[str]) -> str:
    return "<d:prop>" + "".join(f"<{name}/>" for name in names) + "</d:prop>"
