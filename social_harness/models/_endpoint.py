"""Posts requests to a chat completions endpoint, and tries again after a passing failure."""

import json
import random
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import httpx
from anyio import current_effective_deadline, current_time, sleep

from social_harness._errors import Error, InputError
from social_harness._json import encode
from social_harness._net import http_route
from social_harness._text import printable
from social_harness.models._response import Response

RESPONSE_BYTES_MAX = 1 << 20


class Failure(Error):
    """Why a call gave nothing. `Model` adds which model it was."""


class Endpoint:
    """One server's address and key. It holds no connection."""

    def __init__(self, base_url: str, api_key: str | None, retries: int) -> None:
        self.url = _completions_url(base_url)
        self._key = (api_key or "").strip()
        self._retries = retries
        if not re.fullmatch("[!-~]*", self._key):
            raise InputError("the API key has spaces or characters outside ASCII", hint="copy it again")

    async def tries(self, request: Mapping[str, Any]) -> AsyncIterator[Response]:
        """Each response to a request, which is sent again while the failure is transient and time remains.

        The time is that of the enclosing cancel scopes, so under a harness it ends with the turn.
        """
        for attempt in range(self._retries + 1):
            response = None
            try:
                yield (response := await self._send(request))
            except httpx.TransportError as error:
                if attempt == self._retries:
                    raise Failure(_unreachable(error)) from None
            if attempt == self._retries or (response and not response.transient):
                return
            left_s = current_effective_deadline() - current_time()
            if (wait_s := _pause_s(response, attempt, left_s)) > left_s and response:
                return
            await sleep(wait_s)

    async def _send(self, request: Mapping[str, Any]) -> Response:
        """Make one HTTP request, and read at most `RESPONSE_BYTES_MAX` of the response."""
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        with http_route(str(self.url)) as route:
            async with (
                httpx.AsyncClient(verify=_tls(), timeout=httpx.Timeout(None, connect=10), **route) as client,
                client.stream("POST", self.url, content=encode(request), headers=headers) as response,
            ):
                body = bytearray()
                async for chunk in response.aiter_raw():  # never decompressed, so the limit holds
                    body += chunk
                    if len(body) > RESPONSE_BYTES_MAX:
                        raise Failure(f"the response is over the limit of {RESPONSE_BYTES_MAX:,} bytes")
        return Response.of(response.status_code, response.headers, bytes(body))

    def describe(self, response: Response) -> str:
        """An error message for a failed request, with the API key kept out of it."""
        status = f"status {response.status}"
        if response.status in (401, 403):  # these bodies often quote part of the key
            return f"{status}\nhint: check the API key"
        text = " ".join(response.text.split())
        if key := self._key:
            for spelling in (key, json.dumps(key)[1:-1], key.replace("/", "\\/")):
                text = text.replace(spelling, "[key]")
        message = f"{status}: {printable(text[:300])}"
        if response.status == 404:
            message += "\nhint: check the model's name, and that the base URL ends in /v1"
        elif response.transient and response.wait_s:
            message += f"\nhint: the server asks for a wait of {response.wait_s:g} seconds"
        return message


def _pause_s(response: Response | None, attempt: int, left_s: float) -> float:
    """How long to wait: as long as the server asks, or else longer each time, but within the time left."""
    if response and response.wait_s is not None:
        return response.wait_s
    growth = 12 if response and response.status == 429 else 2  # three pauses outlast a limit per minute
    return min(0.5 * float(growth ** min(attempt, 8)) * random.uniform(0.75, 1), 60, left_s / 2)


def _unreachable(error: httpx.TransportError) -> str:
    if isinstance(error, httpx.ProxyError):
        return f"{error}\nhint: check that proxy, or list this host in no_proxy"
    return f"cannot reach it ({type(error).__name__})\nhint: check the base URL and the server"


def _completions_url(base_url: str) -> httpx.URL:
    """The URL for chat completions under a base URL, which may already end in that path."""
    with suppress(httpx.InvalidURL):
        url = httpx.URL(base_url.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            path = url.path.rstrip("/").removesuffix("/chat/completions")
            return url.copy_with(path=f"{path}/chat/completions")
    # The URL is not quoted, since it may hold a password.
    raise InputError("the base URL is not an HTTP address", hint="write it like http://127.0.0.1:11434/v1")


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # loading the certificates costs more than a request
