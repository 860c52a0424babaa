"""What every request passes before any page sees it, and the headers that every response gets."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from social_harness._inbox._rendering import Problem
from social_harness._net import is_loopback

BODY_BYTES_MAX = 2 << 20  # the longest text that a norm allows, in any script, once a browser has encoded it

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with none at all, browsers would not say where a form came from
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
}


class Guard:
    """Middleware for an inbox that people reach at `url`."""

    def __init__(self, app: ASGIApp, url: str, refuse: Callable[[Problem], Response]) -> None:
        self._app = app
        self._url = urlsplit(url)
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        problem = self._objection(scope["method"], Headers(scope=scope))
        await (self._refuse(problem) if problem else self._app)(scope, receive, send_with_headers)

    def _objection(self, method: str, headers: Headers) -> Problem | None:
        """Why a request must be turned away, if there is a reason."""
        # 1. Any site can point a name of its own at our address, and would then count as our own origin.
        if not self._is_our_host(host := headers.get("host", "")):
            return Problem(421, "This inbox does not answer to that name. Use the address that it printed.")
        if method in ("GET", "HEAD"):
            return None
        # 2. Browsers say which page sent a form. Behind a proxy, `Host` may be the proxy's name for us.
        origins = None, f"{self._url.scheme}://{self._url.netloc}", f"http://{host}", f"https://{host}"
        if headers.get("origin") not in origins or headers.get("sec-fetch-site") in (
            "cross-site",
            "same-site",
        ):
            return Problem(403, "That request came from another site, so nothing was done.")
        # 3. The server reads no more of a body than its stated length.
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > BODY_BYTES_MAX:
            return Problem(413, f"A form must state its length, and have at most {BODY_BYTES_MAX:,} bytes.")
        return None

    def _is_our_host(self, host: str) -> bool:
        """Whether a `Host` header names us. The port does not count, since a tunnel may change it."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (name == self._url.hostname or is_loopback(name))
        return False
