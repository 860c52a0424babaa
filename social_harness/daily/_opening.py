"""Asking the running agent to open a conversation."""

import logging
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anyio
import msgspec

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._json import Wire
from social_harness._storage_errors import may_pass
from social_harness.daily._file_queue import POLL_S, FileQueue, when_there_is_room
from social_harness.daily._history import HistoryRecord
from social_harness.daily._home import Home
from social_harness.daily._lock import is_running
from social_harness.runtime import Harness

START_S = 10  # an agent that was started a moment ago has this long to come up

log = logging.getLogger("social_harness")


class OpenRequest(Wire, frozen=True):
    """The arguments of `Harness.start`. With a `window`, the agent shortlists `slots` from its calendar."""

    norm: str
    roles: dict[str, list[str]]
    params: dict[str, Any]
    brief: str = ""
    window: tuple[str, str] | None = None
    slots: int = 12


class _QueuedRequest(Wire, frozen=True):
    """A request as it is stored."""

    request: OpenRequest = msgspec.field(name="errand")
    expires: float  # so that what a killed command left behind is not done next week


class _OpenResult(Wire, frozen=True):
    """The conversation that was opened, or why none was."""

    conversation: str = ""
    error: str = ""
    bad_input: bool = False


async def request_opening(home: Home, request: OpenRequest) -> str:
    """Ask the agent that runs in `home` to open a conversation. Returns its id, once it is open."""
    queue = _queue(home)
    id = secrets.token_hex(8)
    queue.ask(id, _QueuedRequest(request, now() + 3 * START_S))
    try:
        while True:
            with anyio.move_on_after(START_S):
                reply = await queue.wait(id)
                break
            if queue.take(id) or not is_running(home):
                hint = "start it with `social-harness agent run`"
                raise InputError("your agent is not running", place=home.path, hint=hint)
            log.warning("your agent has not opened it yet; is the relay running? `agent run` prints why")
    finally:
        queue.clear(id)
    if reply.error:
        raise (InputError if reply.bad_input else Error)(reply.error)
    return reply.conversation


async def wait_for_record(
    home: Home, conversation: str, meanwhile: Callable[[HistoryRecord], object] = lambda record: None
) -> HistoryRecord:
    """A conversation's record, even a provisional one. `meanwhile` is told of each approval that waits."""
    offset = 0
    while True:
        alive = is_running(home)
        waiting = home.approvals.waiting()
        latest = None
        for record, following in home.history.after(offset):
            offset = following
            if record.conversation == conversation:
                latest = record
            elif not latest and record.kind == "asked" and any(id in record.text for id in waiting):
                meanwhile(record)
        if latest:
            return latest
        if not alive:
            raise Error("your agent stopped; the conversation goes on when you start it again")
        await anyio.sleep(POLL_S)


def take_requests(home: Home) -> Iterator[tuple[str, OpenRequest | InputError]]:
    """Take the waiting requests from the folder, each with its id. One that is damaged gives its error."""
    queue = _queue(home)
    for id in queue.unanswered():
        found: OpenRequest | InputError | None
        try:
            sent = queue.question(id)
            found = sent.request if sent and now() < sent.expires else None
        except InputError as error:
            found = error
        if queue.take(id) and found:
            yield id, found


async def carry_out(home: Home, harness: Harness, id: str, request: OpenRequest | InputError) -> None:
    """Open the conversation that was asked for, and answer the command that is waiting."""
    if isinstance(request, InputError):
        reply = _OpenResult(error=str(request), bad_input=True)
    else:
        reply = await _open(home, harness, request)
    await when_there_is_room(partial(_queue(home).answer, id, reply))


async def _open(home: Home, harness: Harness, request: OpenRequest) -> _OpenResult:
    try:
        harness.identity.card.check(now())
        params = request.params | await _slots(home, request)
        opened = await harness.start(request.norm, roles=request.roles, params=params, brief=request.brief)
    except Exception as error:
        if not (isinstance(error, Error) or may_pass(error)):
            raise
        cause = str(error).partition("\nhint: ")[0].removeprefix(f"opening {request.norm}: ")
        home.history.note("refused", f"Could not open {request.norm}: {cause}")
        return _OpenResult(error=str(error), bad_input=isinstance(error, InputError))
    return _OpenResult(opened.id)


async def _slots(home: Home, request: OpenRequest) -> dict[str, list[str]]:
    """The parameter `slots`, shortlisted from the calendar, if the request has a window."""
    if not request.window:
        return {}
    if not (calendar := home.calendar()):
        raise InputError("the agent has no calendar", hint="add a [calendar] to agent.toml")
    await calendar.refresh()
    minutes = request.params.get("minutes", 30)
    if not isinstance(minutes, int):
        raise InputError(f"{minutes!r:.40} is not a number of minutes")
    if not (slots := calendar.shortlist(*request.window, minutes, count=request.slots)):
        raise Error(f"you have no {minutes} free minutes of working time from {' to '.join(request.window)}")
    return {"slots": slots}


def _queue(home: Home) -> FileQueue[_QueuedRequest, _OpenResult]:
    return FileQueue(home.path / "errands", _QueuedRequest, _OpenResult)
