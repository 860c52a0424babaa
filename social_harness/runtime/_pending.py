"""The turns that an agent has left pending, and the way from `Harness.submit` to their conversations.

A pending turn is one whose conversation's task waits here, and no longer in the agent. An answer is handed to
that task, which puts it through the same gates as an agent's. The journal keeps only that the turn was left
pending. After a restart the member takes up the turn as it would any other, and so it comes back here.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

import anyio

from social_harness._async import Signal
from social_harness._errors import Error, Refused
from social_harness.messaging import Disconnected
from social_harness.runtime._turn import Turn

PREPARING_S = 5  # for turns that are on their way, since a slow agent or screen may be in between
SENDING_S = 60  # for the relay to take a move


class Activity(Enum):
    """What a conversation is doing, as far as those who list and answer turns have to wait for it."""

    READING = auto()
    """We do not know yet whether it has a turn for us."""
    ASKING = auto()
    """The principal or the agent is being asked."""
    SENDING = auto()


@dataclass
class Submission:
    """One answer to a pending turn, and what the gates made of it."""

    answer: object
    judged: bool = False
    error: Error | None = None


@dataclass
class PendingTurn:
    """`counted` tells whether the log has a move of ours for it."""

    turn: Turn
    counted: Callable[[], bool]
    submission: Submission | None = None


def turn_id(conversation: str, seat: int, turn: int) -> str:
    """Follows from the log alone, so it survives a restart, and differs between the members."""
    return f"{conversation}-{seat}-{turn}"


class PendingTurns:
    """One harness's pending turns. A conversation has at most one at a time."""

    def __init__(self) -> None:
        self._turns: dict[str, PendingTurn] = {}  # by conversation
        self._activities: dict[str, Activity] = {}
        self._changed = Signal()
        self._closed = False

    # For the conversations.

    def note(self, conversation: str, activity: Activity | None) -> None:
        """What a conversation is doing now. None is for one that only waits, or is over."""
        if activity:
            self._activities[conversation] = activity
        else:
            self._activities.pop(conversation, None)
        self._changed.notify()

    @contextmanager
    def offering(self, pending: PendingTurn) -> Iterator[None]:
        """List a turn for as long as the block lasts."""
        conversation = pending.turn.conversation
        self._turns[conversation] = pending
        self.note(conversation, None)
        reason = "the turn was over before the answer had passed every gate"
        try:
            yield
        except sqlite3.Error as error:  # the driver takes up the turn again in a while
            reason = f"the journal cannot be written just now: {error}"
            raise
        finally:
            del self._turns[conversation]
            self.note(conversation, Activity.SENDING)
            self.judge(pending, Refused(reason))

    async def next_answer(self, pending: PendingTurn) -> object:
        while not pending.submission:
            await self._changed.wait()
        return pending.submission.answer

    def judge(self, pending: PendingTurn, error: Error | None) -> None:
        """Tell whoever submitted the present answer, if anyone did, what became of it."""
        if submission := pending.submission:
            submission.judged, submission.error, pending.submission = True, error, None
            self._changed.notify()

    def close(self) -> None:
        self._closed = True
        self._changed.notify()

    # For the principal's code.

    def turns(self) -> list[Turn]:
        return sorted((each.turn for each in self._turns.values()), key=lambda turn: turn.deadline)

    async def prepared(self, conversation: str | None = None) -> None:
        """Wait for the turns that may be about to be listed, in one conversation or in all."""

        def none_is(activity: Activity) -> bool:
            if conversation is not None:
                return self._closed or self._activities.get(conversation) is not activity
            return self._closed or activity not in self._activities.values()

        with anyio.move_on_after(SENDING_S) as reading:
            await self._changed.until(lambda: none_is(Activity.READING))
        if reading.cancelled_caught:
            raise Disconnected("cannot tell which turns are pending, since the relay has not sent the logs")
        with anyio.move_on_after(PREPARING_S):
            await self._changed.until(lambda: none_is(Activity.READING) and none_is(Activity.ASKING))

    async def submit(self, id: str, answer: object) -> None:
        """See `Harness.submit`."""
        conversation = id.partition("-")[0]
        await self.prepared(conversation)  # an agent may give away the id before it has returned `LATER`
        pending = self._turns.get(conversation)
        if pending is None or pending.turn.id != id:
            raise Refused(
                f"the turn {id!r:.100} is not pending: it is unknown, answered or past its deadline"
            )
        if pending.submission:
            raise Refused("another answer to this turn is on its way through the gates")
        submission = pending.submission = Submission(answer)
        self._changed.notify()
        await self._changed.until(lambda: submission.judged)
        if submission.error:
            raise submission.error
        if answer is not None:
            await self._sent(pending)

    async def _sent(self, pending: PendingTurn) -> None:
        """A worker may be stopped as soon as `submit` returns, so by then the relay must have the move."""

        def is_sending() -> bool:
            return self._activities.get(pending.turn.conversation) is Activity.SENDING

        with anyio.move_on_after(SENDING_S) as sending:
            await self._changed.until(lambda: self._closed or not is_sending())
        if pending.counted():
            return
        if self._closed:
            raise Error("the harness was closed before the relay had the answer; list the turns again")
        if sending.cancelled_caught:
            raise Disconnected("the answer has not reached the relay; it is sent as soon as it can be")
        raise Refused("the turn was over before the answer reached the relay")
