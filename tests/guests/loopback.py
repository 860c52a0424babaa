"""Real A2A servers and clients of the official SDK, on loopback and in the test's own event loop."""

import socket
from contextlib import asynccontextmanager, nullcontext

import anyio
import pytest

pytest.importorskip("a2a")

import httpx
import uvicorn
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server import routes
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

STATES = types.TaskState
__all__ = ["STATES", "client", "helpers", "httpx", "outside_agent", "send", "served", "types"]


@asynccontextmanager
async def served(make_app):
    """Serves `make_app(url)`, and yields that URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(url), log_config=None, lifespan="off", timeout_graceful_shutdown=0)
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            try:
                yield url
            finally:
                server.should_exit = True


def outside_agent(script, style="message", *, advertise=None):
    """A plain SDK agent that knows nothing of harnesses. Its words are scripted.

    `style` is how it replies. `script.heard` gets each message's context, task and credentials.
    """
    script.heard = []

    class Executor(AgentExecutor):
        async def execute(self, context, queue):
            credentials = context.call_context.state["headers"].get("authorization")
            script.heard.append((context.context_id, context.task_id, credentials))
            text = script.answer(context.get_user_input())
            if style == "message":
                await queue.enqueue_event(helpers.new_text_message(text, context_id=context.context_id))
                return
            if not context.current_task:
                await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
            task = TaskUpdater(queue, context.task_id, context.context_id)
            if style == "failing":
                await task.failed(task.new_agent_message([helpers.new_text_part(text)]))
            elif style == "input-required":
                await task.requires_input(task.new_agent_message([helpers.new_text_part(text)]))
            elif style == "streamed":
                for at, chunk in enumerate(text):
                    await task.add_artifact([helpers.new_text_part(chunk)], "answer", append=at > 0)
                await task.complete()
            else:
                await task.start_work()
                await anyio.sleep(0.1 if style == "polled" else 0)
                await task.add_artifact(
                    [helpers.new_data_part(text) if style == "data" else helpers.new_text_part(text)]
                )
                await task.complete()

        async def cancel(self, context, queue):
            pass

    class Handler(DefaultRequestHandler):
        async def on_message_send(self, params, context):
            params.configuration.return_immediately = style == "polled"
            return await super().on_message_send(params, context)

    def make_app(url):
        interface = {"url": f"{advertise or url}/", "protocol_binding": "JSONRPC", "protocol_version": "1.0"}
        card = types.AgentCard(name="scripted", supported_interfaces=[interface], capabilities={})
        handler = Handler(Executor(), InMemoryTaskStore(), card)
        return Starlette(
            routes=routes.create_agent_card_routes(card) + routes.create_jsonrpc_routes(handler, "/")
        )

    return served(make_app)


@asynccontextmanager
async def client(url, token):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30) as http:
        yield await create_client(url, ClientConfig(streaming=False, httpx_client=http))


async def send(client, text, *, wait=True, **ids):
    """The task that a message leads to."""
    message = helpers.new_text_message(text, role=types.Role.ROLE_USER)
    message.MergeFrom(types.Message(**ids))
    request = types.SendMessageRequest(message=message, configuration={"return_immediately": not wait})
    [reply] = [event async for event in client.send_message(request)]
    return reply.task
