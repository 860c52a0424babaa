"""The listening socket. It counts connections as they are accepted, before TLS has cost anything."""

import asyncio
import ipaddress
import re
import socket
from collections import Counter
from collections.abc import Callable
from typing import Any

from social_harness._errors import InputError
from social_harness.messaging._relay._quota import Limits

_TOLD_AT_ONCE = 64  # connections beyond a limit that are kept just long enough to be told why


def split_address(listen: str) -> tuple[str, int]:
    """The host and port in `HOST:PORT`. The host may be left out, and is then loopback."""
    match = re.fullmatch(r"(?:\[([^]]+)\]:|([^:/\s]*):)?([0-9]{1,5})", listen.strip())
    if not match or int(match[3]) > 65535:
        hint = "write it like 127.0.0.1:8470, 0.0.0.0:8470 or [::]:8470"
        raise InputError(f"{listen!r:.80} is no address to listen on", hint=hint)
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def origin(host: str) -> str:
    """Whom a limit applies to. One IPv6 subscriber has a whole /64."""
    address = ipaddress.ip_address(host.partition("%")[0])
    if isinstance(address, ipaddress.IPv4Address):
        return host
    return str(address.ipv4_mapped or ipaddress.ip_network((address, 64), strict=False))


class _CountedSocket(socket.socket):
    """An accepted socket, which gives up its place in the count when it is closed."""

    on_close: Callable[[], None] | None = None

    def close(self) -> None:
        if self.on_close:
            self.on_close()
            self.on_close = None
        super().close()


class LimitedListener(socket.socket):
    """A listening socket that keeps to the limits on connections, in all and for each address."""

    def __init__(self, host: str, port: int, limits: Limits) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            bound = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
        except (OSError, ValueError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].lower()
            hint = "choose another address or port, or stop what is using it"
            raise InputError(f"cannot listen there: {cause}", place=f"{host}:{port}", hint=hint) from None
        super().__init__(fileno=bound.detach())
        self._limits = limits
        self._open: Counter[str] = Counter()
        self._total = 0
        self._accepted: set[int] = set()  # the descriptors that `accept` has counted

    def objection(self, source: str, slack: int = 0) -> str | None:
        """The limit that an `origin`'s newest connection exceeds by more than `slack`, if any."""
        each = self._limits.connections_per_address
        if each and self._open[source] > each + slack:
            return f"an address may have {each:,} connections at once"
        if self._total > self._limits.connections + slack:
            return f"this relay is full, with {self._limits.connections:,} connections"
        return None

    def accept(self) -> tuple[socket.socket, Any]:
        """Called by the event loop for each new connection."""
        plain, address = super().accept()
        counted = _CountedSocket(fileno=plain.detach())
        descriptor = counted.fileno()
        source = origin(address[0])

        def uncount() -> None:
            self._accepted.remove(descriptor)
            self._count(source, -1)

        self._accepted.add(descriptor)
        self._count(source, 1)
        counted.on_close = uncount
        if self.objection(source, _TOLD_AT_ONCE):
            counted.close()
            raise ConnectionAbortedError  # which the event loop takes for a peer that gave up
        counted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return counted, address

    def count_if_missed(self, transport: asyncio.Transport) -> Callable[[], None] | None:
        """Count a connection that did not come through `accept`, and return what to call at its end.

        Windows' proactor loop and uvloop accept connections by their own means. We first see those here,
        which is after the TLS handshake.
        """
        accepted = transport.get_extra_info("socket")
        address = transport.get_extra_info("peername")
        if not accepted or not address or accepted.fileno() in self._accepted:
            return None
        source = origin(address[0])
        self._count(source, 1)
        if self.objection(source, _TOLD_AT_ONCE):
            transport.abort()
        return lambda: self._count(source, -1)

    def _count(self, source: str, change: int) -> None:
        self._total += change
        self._open[source] += change
        if not self._open[source]:
            del self._open[source]
