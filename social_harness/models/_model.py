"""A client for the chat completions API, which nearly every model server speaks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
import msgspec

from social_harness import _telemetry
from social_harness._clock import VirtualClock
from social_harness._errors import Error, InputError, Invalid
from social_harness._json import decode, encode
from social_harness._schemas import is_open
from social_harness._times import Duration, seconds
from social_harness.models._completion import Completion
from social_harness.models._endpoint import Endpoint, Failure
from social_harness.models._request import CAP_NAMES, TUNING, Request
from social_harness.models._strict import restore

log = logging.getLogger("social_harness")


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


class Model:
    """A model at an OpenAI-compatible endpoint. It holds no connection, so there is nothing to close.

    `max_tokens` is the most that the model may write for one `ask`, its thinking included. The default leaves
    room for a prompt in the policy's default allowance for a call. Prices are for a million tokens. `timeout`
    covers a whole `ask`, retries included. `options` are added to every request, as in `{"temperature": 0}`.
    """

    name: str
    usage: Usage

    def __init__(
        self,
        name: str,
        base_url: str,
        api_key: str | None = None,
        *,
        max_tokens: int = 6000,
        timeout: Duration = "10m",
        retries: int = 3,
        input_price: float = 0.0,
        output_price: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name.strip()
        self.usage = Usage()
        self._endpoint = Endpoint(base_url, api_key, retries)
        self._timeout_s = seconds(timeout)
        self._input_price = input_price
        self._output_price = output_price
        self._options = _checked(options or {})
        # A cap among the options stands for `max_tokens`, and says what this server calls it.
        self._cap_name, self.max_tokens = "max_tokens", max_tokens
        for cap_name in CAP_NAMES:
            if cap_name in self._options:
                self._cap_name, self.max_tokens = cap_name, self._options.pop(cap_name)
        # What we have learnt of the server.
        self._refused: frozenset[str] = frozenset()
        self._ignores_schemas = False
        if not self.name:
            raise InputError("the model has no name", hint="give the name that the server knows it by")
        if max_tokens < 1 or not all(number >= 0 for number in (retries, input_price, output_price)):
            raise InputError("max_tokens must be positive, and retries and prices cannot be negative")

    def __repr__(self) -> str:
        return f"{self.name} at {self._endpoint.url.netloc.decode()}"

    async def ask(
        self,
        prompt: str | Sequence[Mapping[str, str]],
        schema: Mapping[str, Any],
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
        if not messages:
            raise InputError("there is no message to send")
        request = Request(
            {"model": self.name, **self._options} | ({} if seed is None else {"seed": seed}),
            messages,
            schema,
            cap=self.max_tokens,
            cap_name=self._cap_name,
            enforced=None if is_open(schema) else "bounds",
            spelt_out=is_open(schema) or self._ignores_schemas,
            refused=self._refused,
        )
        cost = Usage()
        # The conventions name the API's flavour as the provider, whoever serves it.
        with _telemetry.model_call("openai", self.name) as span:
            reply, cause = None, f"no reply within {self._timeout_s:g} seconds"
            try:
                with VirtualClock.real_time(), anyio.move_on_after(self._timeout_s):
                    reply = await self._reply(request, cost)
            except (Failure, InputError) as failure:
                cause = str(failure)
            # A cancelled call does not get here. It reports nothing, and so keeps its whole allowance.
            if cost.calls:
                span.tokens(cost.input_tokens, cost.output_tokens)
                if spend:
                    spend(cost.tokens, cost.money)
            if reply is None:
                raise ModelError(f"{self!r}: {cause}")
        restored: dict[str, Any] = restore(reply, schema)
        return restored

    async def _reply(self, request: Request, cost: Usage) -> dict[str, Any]:
        """The model's JSON object. If the server turns out to ignore schemas, we ask once more, in words."""
        request, completion = await self._complete(request, cost)
        if completion.declined:
            raise Failure("the model declined to answer")
        reply = completion.reply()
        if reply is None and completion.cut_off:
            hint = "thinking counts too; raise `max_tokens`, and the policy's `budgets.call` with it"
            raise Failure(f"the reply was cut off at {request.cap} tokens\nhint: {hint}")
        fits = reply is not None and all(name in reply for name in request.schema.get("required", ()))
        if not fits and not request.spelt_out:
            self._ignores_schemas = True
            # Both replies share the cap, so that one `ask` still keeps to its allowance.
            left = request.cap and request.cap - cost.output_tokens
            if left is None or left > 0:
                return await self._reply(replace(request, spelt_out=True, cap=left), cost)
        if reply is None:
            raise Failure("the reply is not a JSON object")
        return reply

    async def _complete(self, request: Request, cost: Usage) -> tuple[Request, Completion]:
        """A completion, and the form of the request that the server took."""
        while True:
            body = request.body()
            async for response in self._endpoint.tries(body):
                completion = None
                with suppress(Invalid):
                    completion = decode(response.text, Completion)
                    if response.status == 200 or completion.usage:  # a model may fail half way through
                        self._charge(cost, *completion.tokens(body["messages"]))
            if response.status == 200:
                break
            if not (looser := request.after(response)):
                raise Failure(self._endpoint.describe(response))
            request = looser
        if completion is None:
            raise Failure("the response is not a chat completion\nhint: check the base URL")
        for name in sorted((request.refused - self._refused).intersection(TUNING)):
            log.warning("%r does not take `%s`, so it is left out from now on", self, name)
        self._refused = request.refused
        return request, completion

    def _charge(self, cost: Usage, read: int, written: int) -> None:
        for usage in (cost, self.usage):
            usage.calls += 1
            usage.input_tokens += read
            usage.output_tokens += written
            usage.money += (read * self._input_price + written * self._output_price) / 1e6


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the options, or an `InputError` if no request could work with them."""
    try:
        encode(options := dict(options))
    except (TypeError, ValueError):
        raise InputError("`options` must be a table of JSON values") from None
    if options.get("stream"):
        raise InputError("`options` cannot ask for a stream", hint="remove `stream`; a reply is read whole")
    for name in options.keys() & TUNING:
        if isinstance(options[name], str):  # a server would refuse a quoted number, and we would then drop it
            with suppress(Invalid):
                options[name] = decode(options[name], object)
    for name in CAP_NAMES:
        if not isinstance(options.get(name), int | None):
            raise InputError(f"`options.{name}` must be a whole number")
    return options
