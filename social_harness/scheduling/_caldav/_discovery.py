"""Finds a calendar from the address that its user knows (RFC 4791, section 6, and RFC 6764)."""

import httpx

from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.scheduling._caldav._webdav import NotFound, NotWebDAV, Properties, WebDAVClient
from social_harness.scheduling._remote import Unreachable

_COMPONENTS = "c:supported-calendar-component-set"
_IS_CALENDAR = "d:resourcetype/c:calendar"

KIND = "d:resourcetype", _COMPONENTS
"""The properties that `holds_events` reads."""


def holds_events(found: Properties) -> bool:
    """Whether this is a calendar and not a task list. One that names no components takes them all."""
    return found.has(_IS_CALENDAR) and (
        found.has(f"{_COMPONENTS}/c:comp[@name='VEVENT']") or not found.has(f"{_COMPONENTS}/c:comp")
    )


def discover(server: WebDAVClient) -> httpx.URL:
    """The calendar's own address. Raises `InputError` unless the server's address leads to exactly one."""
    try:
        return _only_calendar(server, server.url)
    except InputError as error:
        # A misspelt calendar must not lead to another one, so only a front page makes us look further.
        front_page = isinstance(error, NotWebDAV) or server.url.path == "/"
        if isinstance(error, Unreachable) or not front_page:
            raise
        failure = error
    try:
        return _only_calendar(server, server.url.join("/.well-known/caldav"))
    except InputError as error:
        # The complaint that counts is that of the address which got further.
        raise (failure if isinstance(error, NotWebDAV | NotFound) else error) from None


def _only_calendar(server: WebDAVClient, url: httpx.URL) -> httpx.URL:
    for link in ("d:current-user-principal", "c:calendar-home-set"):
        for found in server.properties(url, *KIND, link)[:1]:
            if holds_events(found):
                return _folder(found.url)
            if found.has(_IS_CALENDAR):
                hint = "give the address of a calendar of events, or the server's"
                raise InputError("this is a list of tasks or notes, with no events", place=url, hint=hint)
            url = found.link(link)
    listed = server.properties(url, *KIND, "d:displayname", depth=1)
    calendars = [found for found in listed if holds_events(found)]
    if len(calendars) != 1:
        choices = "; ".join(
            f"{found.url} ({printable(found.text('d:displayname')):.40})" for found in calendars[:20]
        )
        hint = f"give one of: {choices}" if choices else "make one in your calendar program"
        raise InputError(f"there are {len(calendars)} calendars", place=server.url, hint=hint)
    return _folder(calendars[0].url)


def _folder(url: httpx.URL) -> httpx.URL:
    return httpx.URL(str(url).rstrip("/") + "/")
