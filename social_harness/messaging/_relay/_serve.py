"""Puts a relay on the network."""

import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Literal

import anyio

from social_harness._clock import VirtualClock
from social_harness._errors import InputError
from social_harness._net import is_loopback
from social_harness.messaging._relay._listener import LimitedListener, split_address
from social_harness.messaging._relay._quota import Limits
from social_harness.messaging._relay._relay import Relay

_PER_ADDRESS = 256


@asynccontextmanager
async def serve(
    relay: Relay,
    listen: str = "127.0.0.1:8470",
    *,
    tls: ssl.SSLContext | Literal[False] | None = None,
    hosts: Collection[str] = (),
    limits: Limits | None = None,
) -> AsyncIterator[str]:
    """Serve `relay` over WebSockets for as long as the block runs, and yield its URL. Port 0 picks one.

    Beyond loopback `tls` is needed, or `False` if a proxy does it. With `hosts`, a login is accepted only
    if the member dialled one of those names. On leaving, appends under way are finished and answered.
    """
    from social_harness.messaging._relay._server import Server

    host, port = split_address(listen)
    limits = limits or Limits()
    if not is_loopback(host):
        if tls is None:
            hint = "give a certificate (--tls-cert), or turn TLS off (--no-tls) if a proxy in front does it"
            raise InputError("a relay on a network needs TLS", place=listen, hint=hint)
        limits = replace(limits, connections_per_address=limits.connections_per_address or _PER_ADDRESS)
    with VirtualClock.real_time(), LimitedListener(host, port, limits) as listener:
        name = f"[{host}]" if ":" in host else host
        url = f"{'wss' if tls else 'ws'}://{name}:{listener.getsockname()[1]}"
        try:
            async with anyio.create_task_group() as tasks:
                await tasks.start(relay._maintain)
                async with Server(relay, listener, hosts, limits).running(tls or None):
                    yield url
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from None  # the block's own error, as it was raised
