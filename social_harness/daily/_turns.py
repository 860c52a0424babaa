"""Turns that wait for a person, kept in a folder so that another process can show and answer them.

The running agent writes each pending turn there, and submits whatever answer appears beside it. Writing to
the folder grants nothing, since an answer passes the same gates as a model's move. The files stay when the
agent stops, so a person can answer meanwhile, and the answer goes out at the next start.
"""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness._json import Wire, encode
from social_harness.daily._file_queue import POLL_S, FileQueue, Pace, typed_json, when_there_is_room
from social_harness.messaging import Disconnected
from social_harness.runtime import Harness, Turn
from social_harness.runtime._internal import is_own_word
from social_harness.scheduling._internal import POLLS, SERIES, is_scheduling

SWEEP_S = 3600

log = logging.getLogger("social_harness")


class WaitingTurn(Wire, frozen=True):
    """What a front end needs of a `Turn`. It has neither the brief nor any private fact."""

    id: str
    conversation: str
    norm: str
    about: str
    step: str
    me: str
    opener: str
    deadline: float
    content: str
    """The `params`, `history` and `schema`. As text, so that our wrapping adds nothing to their depth."""
    own_norm: bool = False
    """Whether the norm is the library's or our own, so that its names are no peer's text."""
    scheduling: bool = False
    """Whether it is in a bundled norm about meetings, so that the norm's name says what it is."""
    asked_by: tuple[str, ...] = ()
    stand_ins: dict[str, str] = msgspec.field(default_factory=dict)
    refused: str = ""
    """Why the latest answer was refused."""

    @classmethod
    def of(cls, turn: Turn) -> "WaitingTurn":
        content = {"params": dict(turn.params), "history": list(turn.history), "schema": turn.schema}
        return cls(
            *(turn.id, turn.conversation, turn.norm, turn.about, turn.step, turn.me, turn.opener),
            deadline=turn.deadline.timestamp(),
            content=encode(content).decode(),
            own_norm=is_own_word(turn, turn.norm),
            scheduling=is_scheduling(turn),
            asked_by=tuple(turn.asked_by),
            stand_ins=dict(turn.stand_ins),
            refused=turn.refused or "",
        )

    @property
    def params(self) -> dict[str, Any]:
        """The conversation's parameters. Times are stamps in UTC, here as in `history` and `schema`."""
        return dict(json.loads(self.content)["params"])

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each move so far, with the keys of `Said`."""
        return list(json.loads(self.content)["history"])

    @property
    def schema(self) -> dict[str, Any]:
        return dict(json.loads(self.content)["schema"])

    @property
    def is_poll(self) -> bool:
        """Whether it asks which times suit."""
        return self.scheduling and self.norm in POLLS

    @property
    def is_series(self) -> bool:
        """Whether it is a poll about the later weeks of a meeting."""
        return self.is_poll and self.norm == SERIES

    def text(self, *names: str) -> str:
        """The first of those parameters that has some text in it, or else ""."""
        params = self.params
        return next((value for name in names if (value := params.get(name)) and isinstance(value, str)), "")


class _Answer(Wire, frozen=True):
    """A move as JSON text, or "null" for silence. It is kept until the deadline, to refuse a second one."""

    move: str
    judged: bool = False
    refusal: str = ""


class TurnFolder:
    """The turns that wait for one person: the owner of a home, or one guest."""

    def __init__(self, folder: Path) -> None:
        self._queue = FileQueue(folder, WaitingTurn, _Answer)
        self._submitting: set[str] = set()
        self._listed: set[str] = set()  # in the folder, by this run or an earlier one
        self._written: set[str] = set()  # by this run
        self._swept = 0.0

    # For a front end.

    def waiting(self) -> dict[str, WaitingTurn]:
        """The turns that can still be answered, by id, the most urgent first."""
        turns = (turn for turn in self._queue.open_questions() if turn.deadline > now())
        return {turn.id: turn for turn in sorted(turns, key=lambda turn: turn.deadline)}

    def find(self, id: str) -> WaitingTurn:
        """The turn with that id. Raises `Refused`, with the reason, unless it can still be answered."""
        if id in self._queue.answered():
            raise Refused("this has been answered already, and the first answer stands")
        turn = self._queue.question(id) if id in self._queue.unanswered() else None
        if not turn or turn.deadline <= now():
            raise Refused("this is not waiting for your answer; its deadline may have passed")
        return turn

    def answer(self, id: str, move: dict[str, Any] | None) -> None:
        """Leave a move, or None for silence. Raises `Refused` as `find` does."""
        self._queue.answer(self.find(id).id, _Answer(typed_json(move).decode()))

    def judgement(self, id: str) -> str | None:
        """Why the answer was refused, "" if it was sent, or None if the agent has yet to judge it."""
        if answer := self._queue.reply(id):
            return answer.refusal if answer.judged else None
        turn = self._queue.question(id)
        return turn.refused if turn else "the turn is over"

    async def verdict(self, id: str) -> str | None:
        """Wait until the agent has judged the answer, and give any refusal. It may need an approval first."""
        while (refusal := self.judgement(id)) is None:
            await anyio.sleep(POLL_S / 4)
        return refusal or None

    # For the running agent.

    async def serve(self, harness: Harness) -> None:
        """Keep the folder in step with a harness's pending turns, and submit the answers."""
        self._listed, self._written = set(self._queue.unanswered()), set()
        pace, complaint = Pace(), ""
        async with anyio.create_task_group() as tasks:
            while True:
                pending = await pending_turns(harness)
                try:
                    self._write(pending)
                    for id in pending.keys() - self._submitting:
                        if answer := self._queue.reply(id):
                            self._submitting.add(id)
                            tasks.start_soon(self._submit, harness, id, answer)
                except InputError as error:  # a full disk, say, which must not stop the agent
                    if str(error) != complaint:
                        log.warning("will keep trying: %s", complaint := str(error))
                await pace.pause((set(pending), len(self._submitting)))

    def _write(self, pending: dict[str, Turn]) -> None:
        """Make the folder list the pending turns.

        An answer stays until its deadline, since after a restart its turn may be slow to come back.
        """
        if now() > self._swept + SWEEP_S:
            self._queue.sweep(lambda turn: turn.deadline <= now())
            self._swept, self._written = now(), self._written & set(self._queue.unanswered())
        for id in self._listed - pending.keys():
            if id not in self._queue.answered():
                self._queue.clear(id)
        self._listed = set(pending)
        self._written &= self._listed
        for id in self._listed - self._written:
            self._queue.ask(id, WaitingTurn.of(pending[id]))
            self._written.add(id)

    async def _submit(self, harness: Harness, id: str, answer: _Answer) -> None:
        refusal = ""
        try:
            await harness.submit(id, json.loads(answer.move))
        except (Refused, InputError) as error:
            refusal = str(error)
        except Disconnected as error:  # if the turn is still pending, the answer is submitted again
            log.warning("an answer is waiting to be sent: %s", error)
            await anyio.sleep(POLL_S)
            self._submitting.discard(id)
            return
        if refusal and (turn := (await pending_turns(harness)).get(id)):
            again = replace(WaitingTurn.of(turn), refused=refusal)
            await when_there_is_room(partial(self._queue.ask, id, again))
            self._queue.withdraw_answer(id)
        else:
            judged = replace(answer, judged=True, refusal=refusal)
            await when_there_is_room(partial(self._queue.answer, id, judged))
        self._submitting.discard(id)


async def pending_turns(harness: Harness) -> dict[str, Turn]:
    """The pending turns by id. After a start this waits for the relay, which alone can tell."""
    while True:
        try:
            return {turn.id: turn for turn in await harness.pending()}
        except Disconnected:
            await anyio.sleep(POLL_S)
