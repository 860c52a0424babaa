"""Serves a gateway's desk on the A2A SDK's routes, to authenticated clients only.

The SDK's default handler runs a repeated message twice, and bounds nothing. So the routes get a handler of
our own, which only translates: the desk and its tasks keep the rules.
"""

import asyncio
import logging
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from a2a import helpers, types
from a2a.server import routes
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from starlette.applications import Starlette
from starlette.authentication import SimpleUser
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route

from social_harness._async import call_back
from social_harness._errors import InputError, Refused
from social_harness._json import encode
from social_harness.adapters._a2a import data_in
from social_harness.adapters._a2a_desk import Desk
from social_harness.adapters._a2a_tasks import KEPT_MAX, Task, task_id

BODY_BYTES_MAX = 256 << 10
QUESTION_CHARS_MAX = 20_000  # as in a gather
ID_CHARS_MAX = 256
REQUESTS_MAX = 16  # at once, for each client
BLOCKING_S = 50  # after which a client that asked to wait gets its unfinished task, and must poll
PAGE_SIZE = 50

_RETRY = {"Retry-After": "5"}

log = logging.getLogger("social_harness")


def agent_card(name: str, description: str, url: str) -> Any:
    # The slash spares clients a redirect where the app is mounted under a path.
    interface = {"url": f"{url.rstrip('/')}/", "protocol_binding": "JSONRPC", "protocol_version": "1.0"}
    return types.AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[interface],
        capabilities={"streaming": False, "push_notifications": False},
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme={"scheme": "Bearer"})},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[{"id": "answer", "name": "Answer a question", "description": description, "tags": ["text"]}],
    )


def serving(card: Any, desk: Callable[[], Desk], authenticate: Callable[[str], object], within: int) -> Any:
    """The ASGI app. `desk` raises `InputError` while the gateway is not running."""
    [rpc] = routes.create_jsonrpc_routes(_Handler(desk, within), "/")
    door = Route("/", _Door(rpc.app, desk, authenticate), methods=["POST"])
    return Starlette(routes=[*routes.create_agent_card_routes(card), door])


class _Door:
    """Lets a request through to `app` once it is authenticated, and within its client's limits."""

    def __init__(self, app: Any, desk: Callable[[], Desk], authenticate: Callable[[str], object]) -> None:
        self._app = app
        self._desk = desk
        self._authenticate = authenticate
        self._requests: Counter[str] = Counter()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        request = Request(scope, receive)
        client = await self._client(request)
        self._check_running()
        if self._requests[client] >= REQUESTS_MAX:
            raise HTTPException(429, f"a client can make {REQUESTS_MAX} requests at once", _RETRY)
        self._requests[client] += 1
        try:
            unread = [{"type": "http.request", "body": await _body(request)}]

            async def replay() -> Any:
                return unread.pop() if unread else await receive()

            await self._app({**scope, "user": SimpleUser(client)}, replay, send)
        except ClientDisconnect:
            pass
        finally:
            self._requests -= Counter([client])

    async def _client(self, request: Request) -> str:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        client = None
        if scheme.lower() == "bearer" and (token := token.strip()):
            try:
                client = await call_back(self._authenticate, token)
            except Exception as error:  # its message may repeat the token
                log.error("`authenticate` failed with %s, so the request is refused", type(error).__name__)
        if isinstance(client, str) and client.strip() and len(client) <= ID_CHARS_MAX:
            return client
        if client:  # such as True, under which all clients would be one
            log.error("`authenticate` must return None, or a client's id of 1 to %d characters", ID_CHARS_MAX)
        raise HTTPException(401, "a valid bearer token is required", {"WWW-Authenticate": "Bearer"})

    def _check_running(self) -> None:
        try:
            if self._desk().loop is not asyncio.get_running_loop():
                raise InputError("the app is not in the event loop of its gateway")
        except InputError as error:
            log.error("cannot serve an A2A request: %s", error)
            raise HTTPException(503, "this agent is not running", _RETRY) from None


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES_MAX:
            raise HTTPException(413, f"a request has at most {BODY_BYTES_MAX:,} bytes")
    return bytes(body)


class _Handler(RequestHandler):  # type: ignore[misc]
    """Answers the A2A methods from the desk's tasks."""

    def __init__(self, desk: Callable[[], Desk], within: int) -> None:
        self._desk = desk
        self._within = within

    @contextmanager
    def _serving(self, context: Any) -> Iterator[tuple[Desk, str]]:
        """The desk and the client. The SDK would send the text of any error, so ours stop here."""
        try:
            desk, client = self._desk(), context.user.user_name
            desk.resume(client)
            yield desk, client
        except errors.A2AError:
            raise
        except Refused as error:
            raise HTTPException(429, str(error), _RETRY) from None
        except Exception:
            log.exception("an A2A request failed")
            raise errors.InternalError from None

    async def on_message_send(self, params: Any, context: Any) -> Any:
        message = params.message
        with self._serving(context) as (desk, client):
            if not 0 < len(message.message_id) <= ID_CHARS_MAX or len(message.context_id) > ID_CHARS_MAX:
                raise errors.InvalidParamsError(
                    f"a message needs an id, and ids have at most {ID_CHARS_MAX} characters"
                )
            if message.task_id:
                _find(desk, client, message.task_id)
                raise errors.UnsupportedOperationError(
                    "a task takes one message; send the next in its context"
                )
            id = task_id(client, message.message_id)
            if (earlier := desk.tasks.find(client, id)) is None:
                desk.submit(
                    client, id, message.context_id or str(uuid.uuid4()), _question(message), self._within
                )
            elif earlier.text is None:
                raise errors.InvalidParamsError(
                    "a message with this id was handled, and its task is no longer kept"
                )
            task = _find(desk, client, id)
            if not params.configuration.return_immediately:
                task = await desk.wait(client, task, BLOCKING_S)
            return _as_a2a(task)

    async def on_get_task(self, params: Any, context: Any) -> Any:
        with self._serving(context) as (desk, client):
            return _as_a2a(_find(desk, client, params.id))

    async def on_list_tasks(self, params: Any, context: Any) -> Any:
        with self._serving(context) as (desk, client):
            size = params.page_size or PAGE_SIZE
            if not 0 < size <= KEPT_MAX:
                raise errors.InvalidParamsError(f"a page has 1 to {KEPT_MAX} tasks")
            tasks = [
                task
                for task in map(_as_a2a, desk.tasks.kept(client))
                if params.context_id in ("", task.context_id)
                and params.status in (0, task.status.state)
                and task.status.timestamp.ToNanoseconds() >= params.status_timestamp_after.ToNanoseconds()
            ]
            ids = [task.id for task in tasks]
            if params.page_token and params.page_token not in ids:
                raise errors.InvalidParamsError("the page token is unknown")
            start = ids.index(params.page_token) if params.page_token else 0
            following = ids[start + size] if start + size < len(ids) else ""
            return types.ListTasksResponse(
                tasks=tasks[start : start + size],
                next_page_token=following,
                page_size=size,
                total_size=len(ids),
            )

    async def on_cancel_task(self, params: Any, context: Any) -> NoReturn:
        with self._serving(context) as (desk, client):
            _find(desk, client, params.id)
            raise errors.TaskNotCancelableError("a question cannot be taken back")

    async def _no_stream(self, params: Any, context: Any) -> AsyncIterator[Any]:
        yield await self._unsupported(params, context)

    async def _unsupported(self, params: Any, context: Any) -> Any:
        raise errors.UnsupportedOperationError

    async def _no_push(self, params: Any, context: Any) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_message_send_stream = on_subscribe_to_task = _no_stream
    on_get_extended_agent_card = _unsupported
    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push


def _find(desk: Desk, client: str, id: str) -> Task:
    """One of a client's tasks. Another client's task is as unknown as one that never existed."""
    if (task := desk.tasks.find(client, id)) is None or task.text is None:
        raise errors.TaskNotFoundError
    return task


def _question(message: Any) -> str:
    if any(part.WhichOneof("content") in ("raw", "url") for part in message.parts):
        raise errors.ContentTypeNotSupportedError("this agent takes no files")
    data = (encode(each).decode() for each in data_in(message.parts))
    question = "\n".join([*helpers.get_text_parts(message.parts), *data]).strip()
    if not 0 < len(question) <= QUESTION_CHARS_MAX:
        raise errors.InvalidParamsError(f"a message has 1 to {QUESTION_CHARS_MAX:,} characters of text")
    return question


def _as_a2a(task: Task) -> Any:
    result = types.Task(
        id=task.id, context_id=task.context, status={"state": f"TASK_STATE_{task.state.upper()}"}
    )
    result.status.timestamp.FromMilliseconds(int(task.at * 1000))
    if task.state == "completed":
        result.artifacts.append(helpers.new_text_artifact("answer", task.text, artifact_id=task.id))
    elif not task.is_open:
        result.status.message.CopyFrom(
            helpers.new_text_message(task.text, context_id=task.context, task_id=task.id)
        )
        result.status.message.message_id = task.id
    return result
