"""Facts about network addresses, and the way to them.

Every connection that we open takes its proxy from here. Left to themselves, httpx and websockets read
different variables, fail on one that they would not even use, and quote its password when they do.
"""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from social_harness._errors import InputError
from social_harness._text import printable

# For each kind of address, the variables that may name its proxy, without their `_proxy`. The first wins.
_VARIABLES = {
    "http": ("http", "all"),
    "https": ("https", "all"),
    "ws": ("ws", "socks", "https", "http", "all"),
    "wss": ("wss", "socks", "https", "all"),
}
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_SOCKS_PORT = 1080


class Proxy(NamedTuple):
    """A proxy's address, which may hold a password, and the variable that gave it."""

    url: str
    variable: str

    def __repr__(self) -> str:
        return f"the proxy in {self.variable}"


def is_loopback(host: str) -> bool:
    """Whether traffic to this host name or address stays on this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def proxy_for(url: str) -> Proxy | None:
    """The proxy that the environment names for an HTTP or WebSocket address. Loopback never has one.

    Raises `InputError` if that proxy cannot be used, since going round it might show what it should hide.
    """
    from urllib.request import getproxies  # which is slow to import

    target = urlsplit(url)
    if is_loopback(target.hostname or ""):
        return None
    named = {name: value.strip() for name, value in getproxies().items()}
    name = next((name for name in _VARIABLES[target.scheme] if named.get(name)), None)
    if name is None or _is_exempt(target, named.get("no", "")):
        return None
    # A system's own settings give a SOCKS proxy as an http:// address.
    address = named[name].replace("http://", "socks://") if name == "socks" else named[name]
    if "://" not in address:
        address = f"{'socks' if name == 'socks' else 'http'}://{address}"
    variable = f"{name}_proxy"
    return Proxy(_usable(address, variable, websocket=target.scheme in ("ws", "wss")), variable)


@contextmanager
def http_route(url: str) -> Iterator[dict[str, Any]]:
    """The keywords with which an httpx client reaches `url`, for a block that makes and uses that client.

    Raises as `proxy_for` does. A failure to connect through a proxy becomes an `httpx.ProxyError` that
    names the variable.
    """
    import httpx

    proxy = proxy_for(url)
    try:
        yield {"proxy": proxy and proxy.url, "trust_env": False}
    except Exception as error:
        connecting = isinstance(error, httpx.ProxyError | httpx.ConnectError | httpx.ConnectTimeout)
        # httpx lets socksio's own errors out, as when the proxy speaks something else.
        if proxy and (connecting or type(error).__module__.startswith("socksio")):
            cause = printable(str(error)[:200]) or type(error).__name__
            raise httpx.ProxyError(f"no connection through {proxy!r}: {cause}") from None
        raise


def _is_exempt(target: SplitResult, no_proxy: str) -> bool:
    """Whether `no_proxy`, or the system's own list, says to reach this address directly."""
    from urllib.request import proxy_bypass

    place = f"{target.hostname}:{target.port or _PORTS[target.scheme]}"
    also = {"*", f"{target.scheme}://{target.hostname}", f"{target.scheme}://{place}"}  # as httpx reads it
    return bool(proxy_bypass(place)) or any(entry.strip().lower() in also for entry in no_proxy.split(","))


def _usable(address: str, variable: str, *, websocket: bool) -> str:
    """A proxy's address as the library that will dial it wants it. No error quotes it."""
    parts = _split(address, variable)
    scheme = "socks5h" if parts.scheme == "socks" else parts.scheme
    known = ["http", "https", "socks5", "socks5h", *(["socks4", "socks4a"] if websocket else [])]
    if scheme not in known:
        cause = f"a proxy of the kind {scheme!r:.20} is not supported here"
        raise InputError(cause, place=variable, hint=f"use one of: {', '.join(known)}")
    if scheme.startswith("socks") and not find_spec(module := "python_socks" if websocket else "socksio"):
        cause = f"a SOCKS proxy needs the package {module.replace('_', '-')}"
        raise InputError(cause, place=variable, hint='in the project\'s folder, run: pip install ".[socks]"')
    if scheme == "socks5h" and not websocket:
        scheme = "socks5"  # httpx always lets the proxy resolve names, and before 0.28 has only this spelling
    login = f"{parts.username}:{parts.password or ''}@" if parts.username else ""
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{scheme}://{login}{host}:{parts.port or _PORTS.get(scheme, _SOCKS_PORT)}"


def _split(address: str, variable: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(address)
        # An `@` after the host means that a `/`, `?` or `#` in the password has been taken for its end.
        whole = address.isprintable() and address.count("@") == parts.netloc.count("@")
        host = (parts.hostname or "").encode("idna")
        if whole and parts.scheme and parts.port != 0 and re.fullmatch(rb"[\w.:-]+", host):
            return parts
    hint = "write it like http://host:3128 or socks5h://user:password@host:1080, with the password %-encoded"
    raise InputError("this is not a proxy's address", place=variable, hint=hint)
