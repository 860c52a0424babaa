"""What each of a harness's conversations is busy with, for the callers that have to wait for some of that."""

from collections.abc import Iterable
from enum import Enum, auto

import anyio

from social_harness._async import Signal


class Activity(Enum):
    """What a conversation can be busy with."""

    READING = auto()
    """We do not know yet whether it has a turn for us."""
    ASKING = auto()
    """The principal or the agent is being asked."""
    MOVING = auto()
    """A move of ours is on its way to the log."""
    FINISHING = auto()
    """An effect, an outcome or a last word is under way, and would have to start again after a restart."""


class Activities:
    """The present activity of each conversation of one harness."""

    def __init__(self) -> None:
        self._of: dict[str, Activity] = {}
        self._changed = Signal()

    def note(self, conversation: str, activity: Activity | None) -> None:
        """Record what a conversation is doing. None means that it only waits, or is over."""
        if activity:
            self._of[conversation] = activity
        else:
            self._of.pop(conversation, None)
        self._changed.notify()

    async def wait(self, *kinds: Activity, among: Iterable[str] | None = None, patience_s: float) -> bool:
        """Wait until none of the present conversations, or of those named, is busy in one of these ways.

        Returns False if `patience_s` pass in which not one of them gets done.
        """

        def still_busy(conversations: Iterable[str]) -> list[str]:
            return [each for each in conversations if self._of.get(each) in kinds]

        busy = still_busy(self._of if among is None else among)
        with anyio.move_on_after(patience_s) as patience:
            while busy:
                await self._changed.wait()
                if len(left := still_busy(busy)) < len(busy):
                    busy, patience.deadline = left, anyio.current_time() + patience_s
        return not busy
