"""Has each A2A client's stand-in put that client's questions to the host.

A question is written down as a task first. One clerk for each client with work then runs its stand-in, opens
a gather for each task, and writes down how that went. So a task outlives its request, and a restart.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from pathlib import Path

import anyio

from social_harness._async import Signal
from social_harness._errors import Error, InputError, Refused
from social_harness._guests import StandIns
from social_harness._sqlite import try_lock
from social_harness._text import printable
from social_harness.adapters._a2a_tasks import State, Task, Tasks
from social_harness.firewall import WITHHELD
from social_harness.identity import Identity
from social_harness.runtime import Conversation, Harness, Outcome
from social_harness.runtime._internal import unfinished

RUNNING_MAX = 256
IDLE_S = 60

# A client is told no more than this. Why the host declined is the host's own affair.
DECLINED = "The agent declined this request."
SILENT = "The agent did not answer in time."
TROUBLE = "The request could not be completed."

log = logging.getLogger("social_harness")


class Desk:
    """Takes in all clients' questions, and keeps their `tasks` in the file at `path`."""

    def __init__(self, stand_ins: StandIns, path: Path) -> None:
        self.stand_ins = stand_ins
        self.loop = asyncio.get_running_loop()
        self._clerks: dict[str, _Clerk] = {}
        self._is_closed = False
        if not (lock := try_lock(path.with_suffix(".lock"))):
            raise InputError("another gateway is using this folder", place=path.parent)
        self._lock = lock
        try:
            self.tasks = Tasks(path, stand_ins.host.identity.card.principal)
        except BaseException:
            lock.close()
            raise

    async def aclose(self) -> None:
        self._is_closed = True
        for clerk in self._clerks.values():
            clerk.task.cancel()
            clerk.changed.notify()  # one that has yet to begin cannot do so itself
        await asyncio.gather(*(clerk.task for clerk in self._clerks.values()), return_exceptions=True)
        self.tasks.close()
        self._lock.close()

    async def identity(self, client: str) -> Identity:
        return await self.stand_ins.identity(f"a2a client {client}", printable(client.strip())[:64])

    def submit(self, client: str, id: str, context: str, question: str, within: int) -> None:
        """Take on a new task. Raises `Refused` at a limit."""
        self._make_room(client)
        self.tasks.add(client, id, context, question, within)
        self._wake(client)

    def resume(self, client: str) -> None:
        """Go on with any tasks that a restart has interrupted, if there is room."""
        if client not in self._clerks and self.tasks.open(client):
            with suppress(Refused):
                self._make_room(client)
                self._wake(client)

    async def wait(self, client: str, task: Task, seconds: float) -> Task:
        """The task once it is finished, or else as it stands after so long, or when the desk closes."""
        with anyio.move_on_after(seconds):
            while task.is_open and not self._is_closed and (clerk := self._clerks.get(client)):
                await clerk.changed.wait()
                task = self._latest(client, task)
        return self._latest(client, task)

    def _latest(self, client: str, task: Task) -> Task:
        return task if self._is_closed else self.tasks.find(client, task.id) or task

    def _make_room(self, client: str) -> None:
        """Have an idle stand-in give way to this client's if need be. Raises `Refused` if none is idle."""
        staying = [name for name, clerk in self._clerks.items() if not clerk.leaving]
        if client not in staying and len(staying) >= RUNNING_MAX:
            idle = next((self._clerks[name] for name in staying if not self.tasks.open(name)), None)
            if idle is None:
                raise Refused("this agent is busy with other clients")
            idle.leaving = True
            idle.changed.notify()

    def _wake(self, client: str) -> None:
        if client not in self._clerks:
            self._clerks[client] = _Clerk(self, client, lambda: self._clerks.pop(client))
        self._clerks[client].leaving = False
        self._clerks[client].changed.notify()


class _Clerk:
    """Runs one client's stand-in until it has been idle for a while. `on_end` is then called."""

    def __init__(self, desk: Desk, client: str, on_end: Callable[[], object]) -> None:
        self.changed = Signal()
        self.leaving = False
        self._desk = desk
        self._tasks = desk.tasks
        self._client = client
        self._host = desk.stand_ins.host.identity.card
        self._opening = anyio.Lock()  # an outcome must not come before its task knows the conversation
        self.task = desk.loop.create_task(self._run(on_end), context=Context())

    async def _run(self, on_end: Callable[[], object]) -> None:
        try:
            identity = await self._desk.identity(self._client)
            while self._tasks.open(self._client):  # more may come while the stand-in closes
                async with self._desk.stand_ins.harness(identity, on_outcome=self._note) as harness:
                    await self._attend(harness)
        except Exception:
            log.exception("the stand-in of the A2A client %a has stopped", self._client)
            for task in self._tasks.open(self._client):
                self._finish(task, "failed", TROUBLE)
        finally:
            on_end()
            self.changed.notify()

    async def _attend(self, harness: Harness) -> None:
        for task in self._tasks.open(self._client):
            # It may have been put to the host before a crash, and so is not put again.
            if task.state == "working" and not (task.conversation and unfinished(harness)):
                self._finish(task, "failed", TROUBLE)
        while (tasks := self._tasks.open(self._client)) or not self.leaving:
            if new := next((task for task in tasks if task.state == "submitted"), None):
                async with self._opening:
                    await self._put(harness, new)
            else:
                with anyio.move_on_after(None if tasks else IDLE_S) as idle:
                    await self.changed.wait()
                self.leaving |= idle.cancelled_caught and not self._tasks.open(self._client)

    async def _put(self, harness: Harness, task: Task) -> None:
        self._tasks.update(self._client, task, state="working")
        try:
            conversation = await self._start(harness, task)
        except Error as error:
            log.warning("cannot put a question of the A2A client %a: %s", self._client, error)
            self._finish(task, "failed", TROUBLE)
        else:
            self._tasks.update(self._client, task, state="working", conversation=conversation.id)

    async def _start(self, harness: Harness, task: Task) -> Conversation:
        params = {"question": task.text, "within": task.within}
        start = partial(harness.start, "gather", roles={"members": [self._host]}, params=params)
        if earlier := self._tasks.latest_answered(self._client, task.context):
            with suppress(InputError):  # the host has new keys, and so this stand-in has no such past
                return await start(continues=earlier)
        return await start()

    async def _note(self, outcome: Outcome) -> None:
        async with self._opening:
            for task in self._tasks.open(self._client):
                if task.conversation == outcome.id:
                    self._finish(task, *_result(outcome))

    def _finish(self, task: Task, state: State, text: str) -> None:
        self._tasks.update(self._client, task, state=state, text=text)
        self.changed.notify()


def _result(outcome: Outcome) -> tuple[State, str]:
    answer = next((said.fields.get("value") for said in outcome.history if said.act == "reply"), None)
    if isinstance(answer, str):
        return ("failed", TROUBLE) if answer == WITHHELD else ("completed", answer)
    if outcome.declined:
        return "rejected", DECLINED
    return "failed", SILENT if outcome.status == "ended" else TROUBLE
