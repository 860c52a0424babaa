"""Puts a relay on the network."""

import asyncio
import logging
import platform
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
from social_harness.messaging._relay._relay import Relay, sequencer_of

_PER_ADDRESS = 256
# On Windows a selector loop fails beyond 512 sockets. The rest are for those who are being turned away.
_WINDOWS_SELECTOR_CONNECTIONS_MAX = 400

_log = logging.getLogger("social_harness.relay")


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
    limits = _fitted_to_loop(limits, tls=bool(tls))
    sequencer = sequencer_of(relay)
    with VirtualClock.real_time(), LimitedListener(host, port, limits) as listener:
        name = f"[{host}]" if ":" in host else host
        url = f"{'wss' if tls else 'ws'}://{name}:{listener.getsockname()[1]}"
        try:
            async with anyio.create_task_group() as tasks:
                await tasks.start(sequencer.maintain)
                async with Server(sequencer, listener, hosts, limits).running(tls or None):
                    yield url
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from None  # the block's own error, as it was raised


def _fitted_to_loop(limits: Limits, *, tls: bool) -> Limits:
    """The limits that the running event loop can keep, with a warning where it falls short."""
    most = _WINDOWS_SELECTOR_CONNECTIONS_MAX
    if not isinstance(asyncio.get_running_loop(), asyncio.SelectorEventLoop):
        if tls:
            _log.warning("on this event loop the limits count a connection only after its TLS handshake")
    elif platform.system() == "Windows" and limits.connections > most:
        _log.warning("on Windows this event loop leaves room for only %d connections", most)
        return replace(limits, connections=most)
    return limits
