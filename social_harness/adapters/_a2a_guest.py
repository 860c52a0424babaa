"""An outside A2A agent as a guest: it is asked and told things in plain words, and trusted with nothing."""

import logging
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from datetime import tzinfo
from functools import cache, partial
from typing import Any, NamedTuple

import anyio
import httpx
from a2a import helpers, types

from social_harness._clock import VirtualClock
from social_harness._errors import InputError, Invalid, Unavailable
from social_harness._guests import Reply, Wording, interview
from social_harness._json import encode
from social_harness._moves import Move
from social_harness._net import http_route
from social_harness.adapters._a2a import data_in, exchange
from social_harness.runtime import Outcome, Turn

RESPONSE_BYTES_MAX = 1 << 20
TELLING_S = 30
CONNECT_PAUSES_S = 0.5, 2
CONTEXTS_MAX = 1000
ID_CHARS_MAX = 1000

_STATES = types.TaskState
_tls = cache(httpx.create_ssl_context)

log = logging.getLogger("social_harness")


class _Place(NamedTuple):
    """Where a conversation stands with the agent: its context, and any task that waits for us."""

    context: str | None = None
    task: str | None = None


class OutsideAgent:
    """Plays a stand-in's turns by asking the agent at `url`. Each thread has one A2A context."""

    def __init__(self, name: str, url: str, headers: Mapping[str, str] | None, zone: tzinfo) -> None:
        self._name = name
        self._url = url
        self._words = Wording(zone)
        self._places: dict[str, _Place] = {}  # by conversation, the latest last
        try:
            self._origin = _origin(httpx.URL(url))
            self._headers = httpx.Headers(headers)
        except (httpx.InvalidURL, TypeError, ValueError, AttributeError):
            cause = "its URL is malformed, or its headers are not a mapping of text to text"
            raise InputError(cause, place=name) from None
        self._headers["Accept-Encoding"] = "identity"

    async def play(self, turn: Turn) -> Move | None:
        if turn.conversation not in self._places and turn.continues in self._places:
            self._remember(turn.conversation, _Place(self._places[turn.continues].context))
        try:
            return await interview(turn, self._words, partial(self._ask, turn.conversation))
        except Unavailable:
            return None

    async def tell(self, news: str, conversation: str, key: str) -> None:
        """Send news that needs no reply. It counts as told once the agent has taken the message."""
        message_id = str(uuid.uuid5(uuid.NAMESPACE_OID, key))
        with anyio.move_on_after(TELLING_S):
            await self._send(conversation, f"{news} No reply is needed.", message_id, wait=False)
            return
        raise Unavailable(f"{self._name} did not respond in time")

    async def ended(self, outcome: Outcome) -> None:
        if news := self._words.ending(outcome):
            with suppress(Unavailable):
                await self.tell(news, outcome.id, outcome.id)

    async def _ask(self, conversation: str, text: str) -> Reply:
        reply = await self._send(conversation, text, str(uuid.uuid4()))
        if isinstance(reply, types.Message):
            return _as_reply(reply.parts)
        if _waits(reply):
            said = _as_reply(reply.status.message.parts)  # its artifacts may answer an earlier message
            return said._replace(asks=said.words.endswith("?"))
        if reply.status.state != _STATES.TASK_STATE_COMPLETED:
            log.warning("the A2A agent of %s ended its task with no answer", self._name)
            raise Unavailable(f"{self._name} gave no answer")
        # Every artifact is read, since the last alone could be "2" after "anything except". One that was
        # streamed has a part for each chunk, and "1" and "2" are then 12.
        texts = ("".join(helpers.get_text_parts(each.parts)) for each in reply.artifacts)
        said = _as_reply([part for each in reply.artifacts for part in each.parts])
        said = said._replace(text="\n".join(texts))
        return said if said.words else _as_reply(reply.status.message.parts)

    async def _send(self, conversation: str, text: str, message_id: str, *, wait: bool = True) -> Any:
        """The agent's message or task. Raises `Unavailable` on any failure, whose cause is only logged."""
        context, task = self._places.get(conversation, _Place())
        message = helpers.new_text_message(text, context_id=context, task_id=task, role=types.Role.ROLE_USER)
        message.message_id = message_id
        self._remember(conversation, _Place(context))  # after a failure, the task may be gone
        try:
            with VirtualClock.real_time():
                reply = await self._exchange(message, wait)
            place = _Place(reply.context_id or context, reply.id if _waits(reply) else None)
            if any(len(each or "") > ID_CHARS_MAX for each in place):
                raise Invalid(f"an id is over the limit of {ID_CHARS_MAX:,} characters")
        except Exception as error:  # the SDK lets many kinds through when a response is malformed
            log.warning("the A2A agent of %s failed: %.300a", self._name, f"{type(error).__name__}: {error}")
            raise Unavailable(f"{self._name} could not be reached") from None
        self._remember(conversation, place)
        return reply

    async def _exchange(self, message: Any, wait: bool) -> Any:
        """Send a message. It is tried again only if nothing was sent, since an agent may act on it twice."""
        sent = False

        async def check_request(request: httpx.Request) -> None:
            nonlocal sent
            if _origin(request.url) != self._origin:
                raise Invalid(
                    f"its card names {request.url.scheme}://{request.url.netloc.decode()}, another origin"
                )
            sent |= request.method != "GET"

        with http_route(self._url) as route:
            async with httpx.AsyncClient(
                headers=self._headers,
                verify=_tls(),
                timeout=httpx.Timeout(None, connect=10),
                event_hooks={"request": [check_request], "response": [_bound]},
                **route,
            ) as http:
                for pause_s in CONNECT_PAUSES_S:
                    try:
                        return await exchange(http, self._url, message, wait=wait)
                    except Exception as error:
                        if sent or not isinstance(error.__cause__, httpx.TransportError):
                            raise
                    await anyio.sleep(pause_s)
                return await exchange(http, self._url, message, wait=wait)

    def _remember(self, conversation: str, place: _Place) -> None:
        self._places.pop(conversation, None)
        self._places[conversation] = place
        if len(self._places) > CONTEXTS_MAX:
            del self._places[next(iter(self._places))]


def _waits(reply: Any) -> bool:
    return isinstance(reply, types.Task) and reply.status.state == _STATES.TASK_STATE_INPUT_REQUIRED


def _as_reply(parts: Any) -> Reply:
    data = data_in(parts)
    return Reply("\n".join(helpers.get_text_parts(parts)), encode(data[-1]).decode() if data else "")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


async def _bound(response: httpx.Response) -> None:
    """Limit a response's size. A compressed one is refused, since it could grow without limit."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise Invalid("its response is compressed")
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Bounded(response.stream)


class _Bounded(httpx.AsyncByteStream):
    """A response's stream, which fails once it passes `RESPONSE_BYTES_MAX`."""

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > RESPONSE_BYTES_MAX:
                raise Invalid(f"its response is over the limit of {RESPONSE_BYTES_MAX:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
