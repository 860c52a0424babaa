"""A remote agent that speaks A2A."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from social_harness._errors import Error, InputError
from social_harness._extras import require
from social_harness._net import http_route
from social_harness.adapters._common import Cost, adapt, answer_schema, prompt_with_schema
from social_harness.runtime import Agent, Turn

if TYPE_CHECKING:
    import httpx

_POLL_S = 0.5


def a2a(url: str, *, headers: Mapping[str, str] | None = None) -> Agent:
    """Let your own A2A agent at `url` play the turns. `headers` go with every request.

    It is sent the whole turn, the principal's brief included, in a new A2A context each time. Nothing
    makes it forget the earlier ones, so it counts as an agent that remembers, and is shown no private fact.
    """
    require("a2a", "a2a")
    import httpx
    from a2a import helpers, types

    url = checked_url(url)
    tls = httpx.create_ssl_context()
    states = types.TaskState

    async def ask(turn: Turn, _cost: Cost) -> object:
        schema = answer_schema(turn, alone=True)
        parts = [helpers.new_text_part(prompt_with_schema(turn)), helpers.new_data_part(schema)]
        with http_route(url) as route:
            async with httpx.AsyncClient(
                headers=headers, verify=tls, timeout=httpx.Timeout(None, connect=10), **route
            ) as http:
                reply = await exchange(http, url, helpers.new_message(parts, role=types.Role.ROLE_USER))
        if isinstance(reply, types.Message):
            answer = reply.parts
        elif reply.status.state in (states.TASK_STATE_COMPLETED, states.TASK_STATE_INPUT_REQUIRED):
            answer = reply.artifacts[-1].parts if reply.artifacts else reply.status.message.parts
        else:
            raise Error(f"the A2A agent's task ended as {states.Name(reply.status.state)}")
        data = data_in(answer)
        return data[-1] if data else "".join(helpers.get_text_parts(answer))

    return adapt("a2a", ask, remembers=True)


def checked_url(url: str) -> str:
    """An A2A agent's address without the space around it. Raises `InputError` unless it is one for HTTP."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if isinstance(url, str) else "")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip()
    raise InputError("the A2A agent's URL is not an HTTP address", hint="write it like https://host/agent")


async def exchange(http: "httpx.AsyncClient", url: str, message: Any, *, wait: bool = True) -> Any:
    """Send a message to the agent whose card is at `url`. Returns its message or its task.

    If we `wait`, the task has come to an end, or needs more from us.
    """
    from a2a import types
    from a2a.client import ClientConfig, create_client

    bindings = ["JSONRPC", "HTTP+JSON"]
    config = ClientConfig(streaming=False, httpx_client=http, supported_protocol_bindings=bindings)
    client = await create_client(url, config)
    configuration = None if wait else {"return_immediately": True}
    request = types.SendMessageRequest(message=message, configuration=configuration)
    [reply] = [event async for event in client.send_message(request)]
    if reply.HasField("message"):
        return reply.message
    task, states = reply.task, types.TaskState
    while wait and task.status.state in (states.TASK_STATE_SUBMITTED, states.TASK_STATE_WORKING):
        await anyio.sleep(_POLL_S)
        task = await client.get_task(types.GetTaskRequest(id=task.id))
    return task


def data_in(parts: Any) -> list[Any]:
    """The values of the data parts."""
    from a2a import helpers

    return [_whole_numbers(each) for each in helpers.get_data_parts(parts)]


def _whole_numbers(value: Any) -> Any:
    """Turn whole floats back into integers. A data part makes 3.0 of 3, which an integer field refuses."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
