"""Changes several resources as one. CalDAV has no transactions, so a failure is followed by undoing."""

from collections.abc import Sequence
from typing import NamedTuple

import httpx

from social_harness._errors import Error, Refused
from social_harness.scheduling._caldav._webdav import WebDAVClient


class Write(NamedTuple):
    """What a resource holds under that tag, and what it is to hold. No bytes means no resource."""

    url: httpx.URL
    etag: str
    before: bytes
    after: bytes


def write_all(server: WebDAVClient, writes: Sequence[Write]) -> None:
    """Raises `Refused` or `InputError` if all is as it was, and a plain `Error` if that is in doubt."""
    undoing: list[Write] = []
    try:
        for write in writes:
            undoing.append(Write(write.url, _write(server, write), write.after, write.before))
    except Error as failure:
        undone = [_undo(server, write) for write in reversed(undoing)]
        if not all(undone):
            raise Error(f"only part of a change was made: {failure}") from None
        raise


def _undo(server: WebDAVClient, write: Write) -> bool:
    try:
        # A server that alters what it is given sends no tag for it (RFC 4791, section 5.3.4).
        if write.before and not write.etag and (stored := server.get(write.url)):
            write = write._replace(etag=stored.headers.get("etag", ""))
        _write(server, write)
    except Error:
        return False
    return True


def _write(server: WebDAVClient, write: Write) -> str:
    """Make the write unless another program got there first. Returns the new tag, if the server gives it."""
    condition = {"if_match": write.etag or "*"} if write.before else {"if_none_match": "*"}
    try:
        reply = server.send(
            "PUT" if write.after else "DELETE",
            write.url,
            write.after,
            content_type="text/calendar; charset=utf-8",
            schedule_reply="F",  # or the server would decline by mail in its owner's name (RFC 6638, 8.1)
            **condition,
        )
    except httpx.HTTPError as error:  # not `Refused`: the change may have been made
        raise Error(f"{write.url} did not answer a change: {error}") from None
    if reply.status == 412:
        raise Refused(f"another program changed {write.url} at the same moment")
    if reply.status >= 300:
        kind = Refused if reply.status < 500 else Error
        raise kind(f"the server answered {reply.status} to a change of {write.url}")
    return str(reply.headers.get("etag", ""))
