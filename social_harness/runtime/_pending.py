"""The turns that an agent has left pending, and the way from `Harness.submit` to their conversations.

A pending turn is one whose conversation's task waits here, and no longer in the agent. An answer is handed to
that task, which puts it through the same gates as an agent's. The journal keeps only that the turn was left
pending. After a restart the member takes up the turn as it would any other, and so it comes back here.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from social_harness._async import Signal
from social_harness._errors import Refused
from social_harness.messaging import Disconnected
from social_harness.runtime._activities import Activities, Activity
from social_harness.runtime._turn import Turn

PREPARING_S = 5  # for turns that are on their way, since a slow agent or screen may be in between
RELAY_S = 60  # for the relay to send a log, or to take a move


@dataclass
class Submission:
    """One answer to a pending turn, and what the gates made of it."""

    answer: object
    judged: bool = False
    refusal: str | None = None


@dataclass
class PendingTurn:
    """A turn that waits for `Harness.submit`. `counted` tells whether the log has our move for it."""

    turn: Turn
    counted: Callable[[], bool]
    submission: Submission | None = None


def turn_id(conversation: str, seat: int, turn: int) -> str:
    """The id of one member's turn. It follows from the log alone, so it survives a restart."""
    return f"{conversation}-{seat}-{turn}"


class PendingTurns:
    """One harness's pending turns. A conversation has at most one at a time."""

    def __init__(self, activities: Activities) -> None:
        self._activities = activities
        self._turns: dict[str, PendingTurn] = {}  # by conversation
        self._changed = Signal()

    # For the conversations.

    @contextmanager
    def offering(self, pending: PendingTurn) -> Iterator[None]:
        """List a turn for as long as the block lasts."""
        conversation = pending.turn.conversation
        self._turns[conversation] = pending
        self._activities.note(conversation, None)
        reason = "the turn was over before the answer had passed every gate"
        try:
            yield
        except sqlite3.Error as error:  # the driver takes up the turn again in a while
            reason = f"the journal cannot be written just now: {error}"
            raise
        finally:
            del self._turns[conversation]
            self._activities.note(conversation, Activity.MOVING)
            self.judge(pending, reason)

    async def next_answer(self, pending: PendingTurn) -> object:
        """Wait for an answer to be submitted. The caller must then `judge` it."""
        while not pending.submission:
            await self._changed.wait()
        return pending.submission.answer

    def judge(self, pending: PendingTurn, refusal: str | None) -> None:
        """Tell whoever submitted the present answer, if anyone did, what became of it."""
        if submission := pending.submission:
            submission.judged, submission.refusal, pending.submission = True, refusal, None
            self._changed.notify()

    # For the principal's code.

    def turns(self) -> list[Turn]:
        return sorted((each.turn for each in self._turns.values()), key=lambda turn: turn.deadline)

    async def prepared(self, among: list[str] | None = None) -> None:
        """Wait for the turns that may be about to be listed, in some conversations or in all."""
        if not await self._activities.wait(Activity.READING, among=among, patience_s=RELAY_S):
            raise Disconnected("cannot tell which turns are pending, since the relay has not sent the logs")
        await self._activities.wait(Activity.READING, Activity.ASKING, among=among, patience_s=PREPARING_S)

    async def submit(self, id: str, answer: object) -> None:
        """See `Harness.submit`."""
        conversation = id.partition("-")[0]
        await self.prepared([conversation])  # an agent may give away the id before it has returned `LATER`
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
        if submission.refusal:
            raise Refused(submission.refusal)
        # A worker may be stopped as soon as this returns, so by then the relay must have the move.
        done = await self._activities.wait(Activity.MOVING, among=[conversation], patience_s=RELAY_S)
        if answer is None or pending.counted():
            return
        if done:
            raise Refused("the turn was over before the answer reached the relay")
        raise Disconnected("the relay, or our signer, is away; the answer is sent as soon as it can be")
