"""The listening socket. It counts connections as they are accepted, before TLS has cost anything."""

import ipaddress
import re
import socket
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from social_harness._errors import InputError
from social_harness.messaging._relay._quota import Limits

_TOLD_AT_ONCE = 64  # connections beyond a limit that are kept just long enough to be told why


def split_address(listen: str) -> tuple[str, int]:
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


class _Counted(socket.socket):
    leave: Callable[[], None] | None = None

    def close(self) -> None:
        leave, self.leave = self.leave, None
        if leave:
            leave()
        super().close()


class LimitedListener(socket.socket):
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

    def objection(self, source: str, slack: int = 0) -> str | None:
        each = self._limits.connections_per_address
        if each and self._open[source] > each + slack:
            return f"an address may have {each:,} connections at once"
        if self._total > self._limits.connections + slack:
            return f"this relay is full, with {self._limits.connections:,} connections"
        return None

    def accept(self) -> tuple[socket.socket, Any]:
        plain, address = super().accept()
        counted, source = _Counted(fileno=plain.detach()), origin(address[0])
        counted.leave = partial(self._count, source, -1)
        self._count(source, 1)
        if self.objection(source, _TOLD_AT_ONCE):
            counted.close()
            raise ConnectionAbortedError  # which the event loop takes for a peer that gave up
        counted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return counted, address

    def _count(self, source: str, change: int) -> None:
        self._total += change
        self._open[source] += change
        if not self._open[source]:
            del self._open[source]
