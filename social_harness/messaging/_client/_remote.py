"""A relay server as a member names it: where it is, and how to know that it is the right one."""

import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

from social_harness._clock import VirtualClock
from social_harness._errors import InputError, Refused
from social_harness._files import FilePath, read_text
from social_harness._net import is_loopback
from social_harness.identity import Identity
from social_harness.identity._internal import DID_KEY
from social_harness.messaging._wire._frames import FOLLOWING_MAX, Follow
from social_harness.messaging._wire._transport import Connection, Disconnected


class _Link(Protocol):
    """What both kinds of connection tell a `Remote`."""

    relay: str
    broken: str | None


Dialled = TypeVar("Dialled", bound=_Link)


class Remote:
    """A relay server, at one address or at several that share a store and are tried in turn.

    Only a relay that proves it holds `key` is accepted; without one, the first key seen is kept.
    `ca` is a PEM file of the authorities to trust for `wss://`, in place of the system's. `pinned` says
    whether the first connection can be trusted to reach the right relay: by its key, TLS or loopback.
    """

    def __init__(self, *urls: str, key: str | None = None, ca: FilePath | None = None) -> None:
        if not urls:
            raise InputError("a relay needs an address", hint="write it like ws://127.0.0.1:8470")
        self.urls = tuple(map(_checked, urls))
        self.key = None if key is None else str(key).strip()
        if self.key is not None and not DID_KEY.fullmatch(self.key):
            raise InputError(f"{key!r:.70} is not a key", hint="copy the one that `relay serve` prints")
        secure = [url.startswith("wss:") for url in self.urls]
        if ca is not None and not all(secure):
            raise InputError("a ws:// address has no certificate to check", place=ca, hint="use wss://")
        self._tls = _trusting(ca) if any(secure) else None
        self.pinned = self.key is not None or all(map(_authentic, self.urls))
        self._first = 0  # the address to try first
        self._reached = False  # whether any connection has succeeded

    def __repr__(self) -> str:
        return f"<Remote {' '.join(self.urls)}>"

    @asynccontextmanager
    async def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AsyncIterator[Connection]:
        """Log in as `identity` at the first address that works, and stay connected while the block runs.

        A harness calls this for you. `Transport.connect` explains the arguments and the errors.
        """
        from social_harness.messaging._client._connection import dial

        if len(following) > FOLLOWING_MAX:
            raise Refused(f"a connection can resume at most {FOLLOWING_MAX:,} conversations")
        async with self._first_that_works(
            partial(dial, follow=Follow(since, dict(following))), identity
        ) as connection:
            yield connection

    def transfer(self, identity: Identity) -> AbstractAsyncContextManager[object]:
        """Like `connect`, for a connection that carries attachments.

        Only a harness can use what it gives. A `Transport` that wraps this one passes the call on.
        """
        from social_harness.messaging._client._transfer import dial_transfer

        return self._first_that_works(dial_transfer, identity)

    @asynccontextmanager
    async def _first_that_works(
        self, dial: Callable[..., AbstractAsyncContextManager[Dialled]], identity: Identity
    ) -> AsyncIterator[Dialled]:
        from social_harness.messaging._client._socket import NoRelay

        order = [(self._first + step) % len(self.urls) for step in range(len(self.urls))]
        reasons = []
        hopeful = False
        async with AsyncExitStack() as stack:
            stack.enter_context(VirtualClock.real_time())
            for index in order:
                url = self.urls[index]
                try:
                    connection = await stack.enter_async_context(dial(url, self._tls, self.key, identity))
                    break
                except (Disconnected, Refused) as error:
                    reasons.append(f"{url}: {error}")
                    # Where a relay has been, a wrong certificate or page may be a hotel's network.
                    hopeful |= isinstance(error, Disconnected) or (
                        isinstance(error, NoRelay) and self._reached
                    )
            else:
                raise (Disconnected if hopeful else Refused)("; ".join(reasons))
            self.key = connection.relay
            self._reached = True
            try:
                yield connection
            finally:
                self._first = index + 1 if connection.broken else index


def _checked(url: str) -> str:
    """A relay's address in its usual form, or an `InputError`."""
    hint = "write it like ws://127.0.0.1:8470 or wss://relay.example.org"
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("ws", "wss") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except (ValueError, AttributeError):
        raise InputError(f"{url!r:.80} is not a relay's address", hint=hint) from None
    if parts.username is not None:
        raise InputError("a relay's address takes no user name or password", hint=hint)
    if not usable or parts.fragment or " " in parts.geturl():
        raise InputError(f"{url!r:.80} is not a relay's address", hint=hint)
    return parts.geturl()


def _authentic(url: str) -> bool:
    """Whether the address alone shows who answers there."""
    return url.startswith("wss:") or is_loopback(urlsplit(url).hostname or "")


def _trusting(ca: FilePath | None) -> ssl.SSLContext:
    """A TLS context that trusts the authorities in that file, or else the system's.

    Whoever trusts the same ones shares it, since the system's take most of a megabyte.
    """
    if ca is None:
        paths = ssl.get_default_verify_paths()
        return _trusting_system(paths, paths.cafile and Path(paths.cafile).stat().st_mtime_ns)
    pem = read_text(ca).encode("ascii", "ignore").decode()  # bundles have comments in any script
    try:
        return _trusting_only(pem)
    except (ssl.SSLError, ValueError):
        raise InputError("there is no certificate in it", place=ca, hint="it must be in PEM form") from None


@lru_cache(maxsize=1)
def _trusting_system(*version: object) -> ssl.SSLContext:
    """`version` is anything that changes when the system's authorities do."""
    return ssl.create_default_context()


@lru_cache(maxsize=16)
def _trusting_only(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem)
    return context
