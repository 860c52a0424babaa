"""A client for the chat completions API, which nearly every model server speaks."""

import json
import random
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, NamedTuple

import anyio
import httpx
import msgspec

from social_harness import _telemetry
from social_harness._clock import VirtualClock
from social_harness._errors import Error, InputError, Invalid
from social_harness._json import decode, encode, object_in
from social_harness._net import is_loopback
from social_harness._text import printable
from social_harness._times import Duration, seconds
from social_harness.models._strict import Schema, restore, strict

RESPONSE_BYTES_MAX = 1 << 20

_TRANSIENT = {408, 409, 429, 500, 502, 503, 504, 529}  # statuses that a later try may not get


class ModelError(Error):
    """The endpoint failed, or the model's reply is of no use."""


class Usage(msgspec.Struct):
    """The calls, tokens and money that a model has used so far, replies that were of no use included."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    money: float = 0.0

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens


class _ChatMessage(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _ChatChoice(msgspec.Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _TokenCounts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    """The parts of the API's response that we read."""

    choices: list[_ChatChoice]
    usage: _TokenCounts | None = None


class _Response(NamedTuple):
    """An HTTP response, read whole."""

    status: int
    body: bytes
    retry_after_s: float | None


class Model:
    """A model at an OpenAI-compatible endpoint. It holds no connection, so there is nothing to close.

    Prices are for a million tokens. `timeout` covers a whole `ask`, retries included. `options` are added
    to every request, as in `{"temperature": 0}`.
    """

    def __init__(
        self,
        name: str,
        base_url: str,
        api_key: str | None = None,
        *,
        max_tokens: int = 1024,
        timeout: Duration = "10m",
        retries: int = 3,
        input_price: float = 0.0,
        output_price: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name.strip()
        self.max_tokens = max_tokens
        self.usage = Usage()
        self._url = _endpoint(base_url)
        self._key = (api_key or "").strip()
        self._timeout_s = seconds(timeout)
        self._retries = retries
        self._input_price = input_price
        self._output_price = output_price
        self._options = dict(options or {})
        if not self.name:
            raise InputError("the model has no name", hint="give the name that the server knows it by")
        if not re.fullmatch("[!-~]*", self._key):
            raise InputError("the API key has spaces or characters outside ASCII", hint="copy it again")
        if max_tokens < 1 or not all(number >= 0 for number in (retries, input_price, output_price)):
            raise InputError("max_tokens must be positive, and retries and prices cannot be negative")

    def __repr__(self) -> str:
        return f"{self.name} at {self._url.netloc.decode()}"

    async def ask(
        self,
        prompt: str | Sequence[Mapping[str, str]],
        schema: Schema,
        *,
        system: str = "",
        seed: int | None = None,
        spend: Callable[[int, float], object] | None = None,
    ) -> dict[str, Any]:
        """Send a text or a list of chat messages, and return the model's reply as a JSON object.

        The server is asked to hold the model to `schema`, which describes an object. Not all servers do, so
        check the reply. `spend(tokens, money)` hears of the cost, even if the reply is of no use. Raises
        `ModelError` if the endpoint fails, or the reply is no JSON object.
        """
        messages = [{"role": "system", "content": system}] if system else []
        messages += [{"role": "user", "content": prompt}] if isinstance(prompt, str) else map(dict, prompt)
        request = {"model": self.name, "messages": messages, "max_tokens": self.max_tokens, **self._options}
        if seed is not None:
            request["seed"] = seed
        # The conventions name the API's flavour as the provider, whoever serves it.
        with _telemetry.model_call("openai", self.name) as span:
            completion = await self._complete(request, schema)
            read, written = _tokens(messages, completion)
            span.tokens(read, written)
            money = (read * self._input_price + written * self._output_price) / 1e6
            self.usage.calls += 1
            self.usage.input_tokens += read
            self.usage.output_tokens += written
            self.usage.money += money
            if spend:
                spend(read + written, money)
            reply: dict[str, Any] = restore(self._read(completion), schema)
        return reply

    async def _complete(self, request: dict[str, Any], schema: Schema) -> _Completion:
        """Get a completion, asking for the schema in a looser way each time that the server rejects one."""
        with VirtualClock.real_time(), anyio.move_on_after(self._timeout_s) as limit:
            for constraint in _constraints(request["messages"], schema):
                response = await self._post(request | constraint, limit.deadline)
                if _rejects(response, b"max_completion_tokens") and "max_tokens" in request:
                    request["max_completion_tokens"] = request.pop("max_tokens")  # as reasoning models ask
                    response = await self._post(request | constraint, limit.deadline)
                if not _rejects(response, b"schema|response_format|grammar"):
                    break
        if limit.cancelled_caught:
            raise self._error(f"no reply within {self._timeout_s:g} seconds")
        if response.status != 200:
            raise self._error(_describe_failure(response, self._key))
        try:
            return decode(response.body, _Completion)
        except Invalid:
            raise self._error("the response is not a chat completion\nhint: check the base URL") from None

    async def _post(self, request: Mapping[str, Any], deadline: float) -> _Response:
        """Send a request, and retry while the failure is transient and there is time left to wait."""
        for attempt in range(self._retries):
            wait_s = min(0.5 * 2**attempt, 30) * random.uniform(0.75, 1)
            with suppress(httpx.TransportError):
                response = await self._send(request)
                wait_s = wait_s if response.retry_after_s is None else response.retry_after_s
                if response.status not in _TRANSIENT or anyio.current_time() + wait_s > deadline:
                    return response
            await anyio.sleep(wait_s)
        try:
            return await self._send(request)
        except httpx.TransportError as error:
            cause = f"cannot reach it ({type(error).__name__})\nhint: check the base URL and the server"
            raise self._error(cause) from None

    async def _send(self, request: Mapping[str, Any]) -> _Response:
        """Make one HTTP request, and read at most `RESPONSE_BYTES_MAX` of the response."""
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        timeout = httpx.Timeout(None, connect=10)
        proxied = not is_loopback(self._url.host)  # other hosts follow the environment's proxy settings
        async with (
            httpx.AsyncClient(verify=_tls(), timeout=timeout, trust_env=proxied) as client,
            client.stream("POST", self._url, content=encode(request), headers=headers) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_raw():  # never decompressed, so the limit holds
                body += chunk
                if len(body) > RESPONSE_BYTES_MAX:
                    raise self._error(f"the response is over the limit of {RESPONSE_BYTES_MAX:,} bytes")
        return _Response(response.status_code, bytes(body), _retry_after_s(response.headers))

    def _read(self, completion: _Completion) -> dict[str, Any]:
        """The JSON object in a completion. Raises `ModelError`, saying why, if there is none."""
        if not completion.choices or completion.choices[0].message.refusal:
            raise self._error("the model declined to answer")
        choice = completion.choices[0]
        try:
            return object_in(choice.message.content or "")
        except Invalid:
            if choice.finish_reason == "length":
                raise self._error(f"the reply was cut off at {self.max_tokens} tokens") from None
            raise self._error("the reply is not a JSON object") from None

    def _error(self, cause: str) -> ModelError:
        return ModelError(f"{self!r}: {cause}")


def _endpoint(base_url: str) -> httpx.URL:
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


def _constraints(messages: list[dict[str, str]], schema: Schema) -> Iterator[dict[str, Any]]:
    """Ways to ask for `schema`, from the tightest to the one that any server takes."""
    for bounds in (True, False):
        form = {"name": "reply", "strict": True, "schema": strict(schema, bounds=bounds)}
        yield {"response_format": {"type": "json_schema", "json_schema": form}}
    *earlier, last = messages
    wish = f"\n\nReply with one JSON object that fits this schema: {json.dumps(schema)}"
    yield {"messages": [*earlier, last | {"content": last["content"] + wish}]}


def _tokens(messages: list[dict[str, str]], completion: _Completion) -> tuple[int, int]:
    """The input and output tokens of a call.

    A server that counts nothing must not look free, so we then guess four bytes to a token.
    """
    counted = completion.usage or _TokenCounts()
    return (
        max(counted.prompt_tokens or 0, 0) or len(encode(messages)) // 4,
        max(counted.completion_tokens or 0, 0) or len(encode(completion.choices)) // 4,
    )


def _rejects(response: _Response, pattern: bytes) -> bool:
    """Whether the server called the request bad, in words that match `pattern`."""
    return response.status in (400, 422) and bool(re.search(pattern, response.body, re.IGNORECASE))


def _retry_after_s(headers: httpx.Headers) -> float | None:
    """How long the server asks us to wait, which it may give in seconds or as a date."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value, re.ASCII):
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None


def _describe_failure(response: _Response, key: str) -> str:
    """An error message for a failed request, with the API key kept out of it."""
    status = f"status {response.status}"
    if response.status in (401, 403):  # these bodies often quote part of the key
        return f"{status}\nhint: check the API key"
    text = " ".join(response.body.decode(errors="replace").split())
    if key:
        for spelling in (key, json.dumps(key)[1:-1], key.replace("/", "\\/")):
            text = text.replace(spelling, "[key]")
    message = f"{status}: {printable(text[:300])}"
    if response.status == 404:
        message += "\nhint: check the model's name, and that the base URL ends in /v1"
    return message
