"""`social-harness inbox`: serves the pages through which a person approves and answers."""

import json
import logging
import socket
import ssl
import sys
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import anyio
import typer

from social_harness._errors import InputError
from social_harness._extras import require
from social_harness._net import is_loopback
from social_harness._shell import AsJson, new_app
from social_harness.cli._id import HomeOption, unlock
from social_harness.cli._stopping import run_until_stopped
from social_harness.cli._tls import server_context
from social_harness.daily import Home
from social_harness.daily._internal import in_folder, inbox_running, note_inbox_url, settings, team
from social_harness.identity import Principal

if TYPE_CHECKING:  # it needs the extra
    from social_harness._inbox import Login

CONNECTIONS_MAX = 256
RENEWAL_S = 10  # a newcomer may be waiting

log = logging.getLogger("social_harness")

app = new_app()


@app.command()
def inbox(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="By default 127.0.0.1:8471. Port 0 picks a free one."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="The https:// address at which people reach it.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="The certificate chain, in PEM form.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key, if in another file.")] = None,
    proxy: Annotated[bool, typer.Option("--proxy", help="A proxy in front of it provides the TLS.")] = False,
    new_password: Annotated[
        bool, typer.Option("--new-password", help="Change the password, and sign every browser out.")
    ] = False,
    password: Annotated[bool, typer.Option("--password", help="Print the password, and stop.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Do not print the password, as for a log.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Approve, answer and read in a browser. The table [inbox] in agent.toml can take the place of flags."""
    require_inbox()
    from social_harness._inbox import Login

    folder = Home(home)
    config, principal = settings(folder).inbox, unlock(folder)
    if password and new_password:
        raise InputError("a running inbox would keep its old password", hint="restart it with --new-password")
    if password:
        print(Login(folder, principal).password)
        return
    if config.tls_cert and not tls_cert:
        tls_cert = in_folder(folder.path, config.tls_cert)
        tls_key = tls_key or (in_folder(folder.path, config.tls_key) if config.tls_key else None)
    tls = server_context(tls_cert, tls_key)
    host, port = _host_and_port(listen or config.listen)
    public = _checked_url(url or config.url, host, tls=bool(tls), proxy=proxy or config.proxy)
    with _listening(host, port) as listener, inbox_running(folder):
        here = f"[{host}]" if ":" in host else host
        public = public or f"http{'s' * bool(tls)}://{here}:{listener.getsockname()[1]}"
        login = Login(folder, principal, afresh=new_password)
        note_inbox_url(folder, public)
        secret = {} if quiet else {"password": login.password}
        if as_json:
            print(json.dumps({"url": public, **secret}))
        else:
            print(f"Your inbox is at {public} (Ctrl-C stops it).")
            print(
                f"Its password is {login.password}" if secret else "`inbox --password` prints its password."
            )
        sys.stdout.flush()
        run_until_stopped(partial(_serve, folder, principal, login, public, listener, tls))


def require_inbox() -> None:
    """Raises `InputError` if a package that the inbox needs is missing."""
    for module in "starlette", "jinja2", "uvicorn", "itsdangerous", "python_multipart":
        require(module, "inbox")


async def _serve(
    home: Home,
    principal: Principal,
    login: "Login",
    url: str,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
) -> None:
    import uvicorn

    from social_harness import _inbox

    config = uvicorn.Config(
        _inbox.app(home, principal, login, url),
        log_config=None,
        access_log=False,  # a guest's link is a secret
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        limit_concurrency=CONNECTIONS_MAX,
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_keep_renewing, home, principal)
        await server.serve([listener])
        tasks.cancel_scope.cancel()


async def _keep_renewing(home: Home, principal: Principal) -> None:
    """Renew the agent's card and vouch for newcomers. If the key has a passphrase, the agent cannot."""
    complaint = ""
    while True:
        try:
            await anyio.to_thread.run_sync(team.renew_if_due, home, principal)
            complaint = ""
        except InputError as error:
            if str(error) != complaint:
                log.warning("cannot renew your agent's card: %s", complaint := str(error))
        await anyio.sleep(RENEWAL_S)


def _host_and_port(listen: str) -> tuple[str, int]:
    """Read the value of --listen. A port alone is on loopback."""
    with suppress(ValueError):
        listen = listen.strip()
        parts = urlsplit(f"//:{listen}" if listen.isdecimal() else f"//{listen}")
        if parts.port is not None and not parts.path:
            return parts.hostname or "127.0.0.1", parts.port
    raise InputError(f"{listen!r:.60} is not an address to listen on", hint="write it like 127.0.0.1:8471")


def _checked_url(url: str, host: str, *, tls: bool, proxy: bool) -> str:
    """The address at which people reach the inbox, or "" for the one on which it listens."""
    if not (is_loopback(host) or tls or proxy):
        hint = "give --tls-cert and --tls-key, or --proxy if one in front of it provides the TLS"
        raise InputError(f"on {host} the password would cross the network in the clear", hint=hint)
    example = "write it like --url https://inbox.example.org"
    if not url:
        if proxy or not is_loopback(host):
            raise InputError("the inbox must know the address at which people reach it", hint=example)
        return ""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        name, scheme = (parts.hostname or "").encode("idna").decode(), parts.scheme
        is_safe = scheme == "https" or (scheme == "http" and is_loopback(name) and is_loopback(host))
        if name and is_safe and not (parts.path.strip("/") or parts.query or parts.username):
            # As a browser writes it in `Origin`.
            port = "" if parts.port in (None, 443 if scheme == "https" else 80) else f":{parts.port}"
            return f"{scheme}://{f'[{name}]' if ':' in name else name}{port}"
    raise InputError("the inbox's address must be https:// and a host, with no path", hint=example)


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        hint = "if your inbox is not running already, choose another address with --listen"
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}", hint=hint) from None
