"""Asking the running agent to open a conversation."""

import logging
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import msgspec

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._json import Wire
from social_harness._storage_errors import may_pass
from social_harness.daily._file_queue import POLL_S, FileQueue, when_there_is_room
from social_harness.daily._guests import Guests, contact_name, warn_of_local_links
from social_harness.daily._history import HistoryRecord
from social_harness.daily._home import Home, needed_calendar
from social_harness.daily._lock import is_running
from social_harness.daily._meetings import MeetingRequest, renewed_invitees, see_to
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling._internal import CANCEL, displaced

START_S = 10  # an agent that was started a moment ago has this long to come up

log = logging.getLogger("social_harness")


class OpenRequest(Wire, frozen=True):
    """The arguments of `Harness.start`."""

    norm: str
    roles: dict[str, list[str]]
    params: dict[str, Any]
    brief: str = ""


Errand = OpenRequest | MeetingRequest


class _QueuedRequest(Wire, frozen=True):
    """A request as it is stored."""

    expires: float  # so that what a killed command left behind is not done next week
    opening: OpenRequest | None = msgspec.field(default=None, name="errand")
    meeting: MeetingRequest | None = None


class _OpenResult(Wire, frozen=True):
    """The conversation that was opened, or why none was."""

    conversation: str = ""
    error: str = ""
    bad_input: bool = False


async def request_opening(home: Home, request: Errand) -> str:
    """Ask the agent that runs in `home` to open a conversation. Returns its id, once it is open.

    For a cancellation or a drop-out, which have no outcome to wait for, it returns "" once that is done.
    """
    queue = _queue(home)
    id = secrets.token_hex(8)
    expires = now() + 3 * START_S
    # Only version 2 has meetings. An opening stays at 1, which an agent of the first release can carry out.
    if isinstance(request, OpenRequest):
        queue.ask(id, _QueuedRequest(expires, opening=request), 1)
    else:
        queue.ask(id, _QueuedRequest(expires, meeting=request), 2)
    # A cancellation takes as long as one wait if a reader is away, so that wait is no sign of trouble.
    is_overdue = not (isinstance(request, MeetingRequest) and request.do in ("cancel", "drop"))
    try:
        while True:
            with anyio.move_on_after(START_S):
                reply = await queue.wait(id)
                break
            if queue.take(id) or not is_running(home):
                hint = "start it with `social-harness agent run`"
                raise InputError("your agent is not running", place=home.path, hint=hint)
            if is_overdue:
                log.warning(
                    "your agent has not opened it yet; is the relay running? `agent status` says. "
                    "If you stop this command, your agent still goes on with it"
                )
            is_overdue = True
    finally:
        queue.clear(id)
    if reply.error:
        raise (InputError if reply.bad_input else Error)(reply.error)
    if not (isinstance(request, OpenRequest) and request.norm == CANCEL):  # which needs no guest's answer
        warn_of_local_links(home, _named(request))
    return reply.conversation


async def wait_for_record(
    home: Home, conversation: str, meanwhile: Callable[[HistoryRecord], object] = lambda record: None
) -> HistoryRecord:
    """A conversation's record, even a provisional one; for a negotiation, that of its last round.

    `meanwhile` is told of each approval that waits.
    """
    offset, rounds = 0, {conversation}
    while True:
        alive = is_running(home)
        waiting = home.approvals.waiting()
        latest, asked = None, []
        for record, following in home.history.after(offset):
            offset = following
            if record.conversation in rounds or (record.ours and record.continues in rounds):
                rounds.add(record.conversation)
                latest = None if record.interim else record
            elif not latest and record.kind == "asked":
                asked.append(record)
        for record in asked:
            if any(id in record.text and each.conversation in rounds for id, each in waiting.items()):
                meanwhile(record)
        if latest:
            return latest
        if not alive:
            raise Error("your agent stopped; the conversation goes on when you start it again")
        await anyio.sleep(POLL_S)


def take_requests(home: Home) -> Iterator[tuple[str, Errand | InputError]]:
    """Take the waiting requests from the folder, each with its id. One that is damaged gives its error."""
    queue = _queue(home)
    for id in queue.unanswered():
        found: Errand | InputError | None
        try:
            sent = queue.question(id)
            found = (sent.opening or sent.meeting) if sent and now() < sent.expires else None
        except InputError as error:
            found = error
        if queue.take(id) and found:
            yield id, found


class Errands:
    """Carries out the commands' requests in the running agent, and records every outcome."""

    def __init__(self, home: Home, guests: Guests) -> None:
        self._home = home
        self._guests = guests
        self._rounds: dict[str, Outcome | None] = {}  # of the negotiations that are going on

    def record(self, harness: Harness, outcome: Outcome) -> None:
        """Put an outcome in the history."""
        if interim := outcome.id in self._rounds:
            self._rounds[outcome.id] = outcome
        verdicts = harness.firewall.verdicts(outcome.id)
        if calendar := self._home.calendar():
            outcome = replace(outcome, why=" ".join([outcome.why, *displaced(calendar, outcome.id)]))
        self._home.history.finished(outcome, verdicts, harness.identity.card.name, interim)
        self._guests.heard(outcome, is_last=not interim)

    async def carry_out(self, harness: Harness, id: str, request: Errand | InputError) -> None:
        """Do what was asked, and answer the waiting command as soon as a conversation is open."""
        opened: list[str] = []

        async def answer(reply: _OpenResult) -> None:
            await when_there_is_room(partial(_queue(self._home).answer, id, reply))

        def on_opened(conversation: str) -> None:
            if not opened:
                tasks.start_soon(answer, _OpenResult(conversation))
            opened.append(conversation)
            self._rounds[conversation] = None

        async with anyio.create_task_group() as tasks:
            result = await self._attempt(harness, request, on_opened)
            rounds = [outcome for each in opened if (outcome := self._rounds.pop(each))]
            if isinstance(result, Exception) and not opened:
                await answer(_OpenResult(error=str(result), bad_input=isinstance(result, InputError)))
            elif isinstance(result, str):
                await answer(_OpenResult(result))
            elif isinstance(result, Outcome):
                await when_there_is_room(partial(self.record, harness, result))
            elif rounds:
                last = replace(rounds[-1], why=f"{rounds[-1].why} Your agent could not go on: {result}")
                await when_there_is_room(partial(self.record, harness, last))

    async def _attempt(
        self, harness: Harness, request: Errand | InputError, on_opened: Callable[[str], None]
    ) -> Outcome | str | Exception:
        """A negotiation's last outcome, the id of any other conversation, or why there is neither."""
        if isinstance(request, InputError):
            return request
        what = f"open {request.norm}" if isinstance(request, OpenRequest) else request.do
        try:
            harness.identity.card.check(now())
            request = _renamed(request, partial(contact_name, harness.contacts))
            calendar = self._home.calendar()
            if calendar and isinstance(request, OpenRequest):
                renewed = await renewed_invitees(harness, calendar, request.norm, request.params)
                request = _renamed(request, lambda name: renewed.get(name, name))
            await self._guests.welcome(harness, _named(request))
            if isinstance(request, OpenRequest):
                roles, params, brief = request.roles, request.params, request.brief
                return (await harness.start(request.norm, roles=roles, params=params, brief=brief)).id
            return await see_to(harness, needed_calendar(self._home), request, on_opened) or ""
        except Exception as error:
            if not (isinstance(error, Error) or may_pass(error)):
                raise
            cause = re.sub(r"^opening \S+: ", "", str(error).partition("\nhint: ")[0])
            self._home.history.note("refused", f"Could not {what}: {cause}")
            return error


def _named(request: Errand) -> list[str]:
    """All the people whom a request names."""
    if isinstance(request, OpenRequest):
        return [name for names in request.roles.values() for name in names]
    return [*request.invitees, *request.optional]


def _renamed(request: Errand, rename: Callable[[str], str]) -> Errand:
    if isinstance(request, OpenRequest):
        roles = {role: list(map(rename, names)) for role, names in request.roles.items()}
        return msgspec.structs.replace(request, roles=roles)
    invitees, optional = (tuple(map(rename, names)) for names in (request.invitees, request.optional))
    return msgspec.structs.replace(request, invitees=invitees, optional=optional)


def _queue(home: Home) -> FileQueue[_QueuedRequest, _OpenResult]:
    return FileQueue(home.path / "errands", _QueuedRequest, _OpenResult, latest=2)
