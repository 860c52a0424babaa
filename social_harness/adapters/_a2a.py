"""A remote agent that speaks A2A."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import anyio

from social_harness._errors import Error, InputError
from social_harness.adapters._common import Cost, adapt, answer_schema, prompt_with_schema, require
from social_harness.runtime import Agent, Turn

_POLL_S = 0.5


def a2a(url: str, *, headers: Mapping[str, str] | None = None) -> Agent:
    """Let your own A2A agent at `url` play the turns. `headers` go with every request.

    It is sent the whole turn, the principal's brief included, in a new A2A context each time. Nothing
    makes it forget the earlier ones, so it counts as an agent that remembers, and is shown no private fact.
    """
    require("a2a", "a2a")
    import httpx
    from a2a import helpers, types
    from a2a.client import ClientConfig, create_client

    if not isinstance(url, str) or urlsplit(url := url.strip()).scheme not in ("http", "https"):
        raise InputError(
            "the A2A agent's URL is not an HTTP address", hint="write it like https://host/agent"
        )
    tls = httpx.create_ssl_context()
    states = types.TaskState

    async def ask(turn: Turn, _cost: Cost) -> object:
        parts = [helpers.new_text_part(prompt_with_schema(turn)), helpers.new_data_part(answer_schema(turn))]
        request = types.SendMessageRequest(message=helpers.new_message(parts, role=types.Role.ROLE_USER))
        async with httpx.AsyncClient(
            headers=headers, verify=tls, timeout=httpx.Timeout(None, connect=10)
        ) as http:
            bindings = ["JSONRPC", "HTTP+JSON"]
            config = ClientConfig(streaming=False, httpx_client=http, supported_protocol_bindings=bindings)
            client = await create_client(url, config)
            [reply] = [event async for event in client.send_message(request)]
            task = reply.task
            while task.status.state in (states.TASK_STATE_SUBMITTED, states.TASK_STATE_WORKING):
                await anyio.sleep(_POLL_S)
                task = await client.get_task(types.GetTaskRequest(id=task.id))
        if reply.HasField("message"):
            answer = reply.message.parts
        elif task.status.state in (states.TASK_STATE_COMPLETED, states.TASK_STATE_INPUT_REQUIRED):
            answer = task.artifacts[-1].parts if task.artifacts else task.status.message.parts
        else:
            raise Error(f"the A2A agent's task ended as {states.Name(task.status.state)}")
        data = helpers.get_data_parts(answer)
        return _whole_numbers(data[-1]) if data else "".join(helpers.get_text_parts(answer))

    return adapt("a2a", ask, remembers=True)


def _whole_numbers(value: Any) -> Any:
    """Turn whole floats back into integers. A data part makes 3.0 of 3, which an integer field refuses."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
