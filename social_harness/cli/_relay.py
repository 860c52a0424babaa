"""`social-harness relay`."""

import asyncio.sslproto
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, closing, suppress
from pathlib import Path
from typing import Annotated

import anyio
from typer import Option

from social_harness._errors import InputError
from social_harness._shell import AsJson, new_app, print_json
from social_harness.cli._tls import certify, server_context
from social_harness.identity import Contacts
from social_harness.messaging import Limits, Quota, Relay, serve

app = new_app()

_SPARE_FILES = 128

_log = logging.getLogger("social_harness.relay")


@app.callback()
def relay() -> None:
    """Run a relay server."""


@app.command("serve")
def serve_relay(
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Port 0 picks a free one.")] = "127.0.0.1:8470",
    store: Annotated[
        str, Option(envvar="SOCIAL_HARNESS_STORE", help="A SQLite file or a postgresql:// URL.")
    ] = "relay.db",
    tls_cert: Annotated[Path | None, Option(help="The certificate chain, in PEM form.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key, if in another file.")] = None,
    no_tls: Annotated[bool, Option("--no-tls", help="Serve a network in the clear, behind a proxy.")] = False,
    host: Annotated[list[str] | None, Option(help="Accept only members who dialled this name.")] = None,
    admit: Annotated[Path | None, Option(help="A contacts file: only they, and those vouched for.")] = None,
    retention: Annotated[str | None, Option(help="Delete conversations idle this long, as in 90d.")] = None,
    connections: Annotated[int, Option(min=1, help="In all.")] = Limits.connections,
    connections_per_address: Annotated[
        int | None, Option(min=1, help="[default: 256, and no limit on loopback]")
    ] = None,
    connections_per_principal: Annotated[int, Option(min=1)] = Quota.connections,
    bytes_per_second: Annotated[int, Option(min=1, help="For each principal.")] = Limits.bytes_per_second,
    bytes_per_day: Annotated[int, Option(min=1, help="For each principal.")] = Quota.bytes_per_day,
    openings_per_day: Annotated[int, Option(min=1, help="For each principal.")] = Quota.openings_per_day,
    attachment_bytes: Annotated[int, Option(min=1, help="The largest attachment.")] = Quota.attachment_bytes,
    attachment_bytes_per_day: Annotated[
        int, Option(min=1, help="For each principal.")
    ] = Quota.attachment_bytes_per_day,
    attachment_bytes_per_second: Annotated[
        int, Option(min=1, help="For each principal.")
    ] = Limits.attachment_bytes_per_second,
    as_json: AsJson = False,
) -> None:
    """Order and keep members' entries until SIGTERM or Ctrl-C. SIGHUP rereads the certificate and --admit."""
    if not store.strip():
        raise InputError("the store has no name", place="--store", hint="give a file or a postgresql:// URL")
    if tls_cert and no_tls:
        raise InputError("--tls-cert and --no-tls contradict each other")
    logging.basicConfig(format="%(asctime)s %(message)s")
    _log.setLevel(logging.INFO)
    tls = server_context(tls_cert, tls_key)
    limits = Limits(
        _room_for(connections), connections_per_address, bytes_per_second, attachment_bytes_per_second
    )
    quota = Quota(
        bytes_per_day, openings_per_day, connections_per_principal, attachment_bytes, attachment_bytes_per_day
    )
    admitted = Contacts.load(admit) if admit else None

    def reload() -> None:
        if admit:
            served.admit = Contacts.load(admit)
        if tls and tls_cert:
            server_context(tls_cert, tls_key)  # a trial, since a failure would spoil the context in use
            certify(tls, tls_cert, tls_key)

    # The default is a buffer of 256 KB for each TLS connection, idle or not.
    asyncio.sslproto.SSLProtocol.max_size = 32 << 10
    with closing(Relay(store, admit=admitted, quota=quota, retention=retention)) as served:
        server = serve(served, listen, tls=False if no_tls else tls, hosts=host or (), limits=limits)
        with suppress(KeyboardInterrupt):
            # Windows' default loop would let connections in before the limits have seen them.
            options = {"loop_factory": asyncio.SelectorEventLoop}
            anyio.run(_run, server, served.key, reload, as_json, backend_options=options)


async def _run(
    server: AbstractAsyncContextManager[str], key: str, reload: Callable[[], None], as_json: bool
) -> None:
    """Serve until a signal says to stop."""

    def reread() -> None:
        try:
            reload()
            _log.info("reloaded")
        except InputError as error:
            _log.warning("not reloaded: %s", error)

    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    async with server as url:
        if sys.platform != "win32":
            loop.add_signal_handler(signal.SIGHUP, reread)
            for number in signal.SIGTERM, signal.SIGINT:
                loop.add_signal_handler(number, stop.set)
        if as_json:
            print_json({"url": url, "key": key})
        else:
            print(f"listening on {url}\nthe relay's key is {key}")
        sys.stdout.flush()
        await stop.wait()


def _room_for(connections: int) -> int:
    """Raise the limit on open files as far as needed and allowed, and return how many connections fit."""
    if sys.platform == "win32":
        return connections
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _SPARE_FILES
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError, OverflowError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    if 0 <= (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < wanted:
        connections = max(1, soft - _SPARE_FILES)
        _log.warning("the limit on open files leaves room for only %d connections", connections)
    return connections
