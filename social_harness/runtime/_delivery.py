"""Hands each outcome to our principal: to its callback, to whoever waits for it, or to `outcomes()`."""

import inspect
import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from social_harness._async import Signal, contained
from social_harness._conversation import Transcript, presign
from social_harness._errors import Error
from social_harness._moves import Move
from social_harness.institutions import Institution
from social_harness.institutions._internal import observe
from social_harness.runtime._outcome import Conversation, Outcome

UNREAD_MAX = 256
UNREAD_UNIT_BYTES = 256 << 10  # an outcome counts as one more for each of these in its transcript

log = logging.getLogger("social_harness")


@dataclass
class _Opened:
    """A conversation of our own that has had no outcome yet."""

    conversation: Conversation
    first_move: Move | None
    awaited: bool = True  # if not, its outcome goes to `outcomes`


class _Unread(NamedTuple):
    """An outcome that waits for `outcomes()`, whose room it takes, and how much."""

    outcome: Outcome
    party: str
    weight: int


class Deliveries:
    """Knows who waits for which conversation, and keeps the outcomes that nobody has asked for yet."""

    def __init__(
        self,
        on_outcome: Callable[[Outcome], object] | None,
        institutions: Sequence[Institution],
        follow_ups: Sequence[Callable[[Outcome], object]],
    ) -> None:
        """`follow_ups` finish what an outcome leaves undone. They are called just as `on_outcome` is."""
        self.news = Signal()
        """Notified when there is an outcome to `take`, or when there will be no more."""
        self._callbacks = [on_outcome, *follow_ups] if on_outcome else follow_ups
        self._institutions = institutions
        self._opened: dict[str, _Opened] = {}
        self._unread: deque[_Unread] = deque()
        self._weights: Counter[str] = Counter()

    # Conversations that we opened.

    def expect(self, id: str, first_move: Move | None) -> Conversation:
        """The caller's handle on a new one. The caller may give our `first_move` in the agent's place."""
        self._opened[id] = _Opened(Conversation(id), first_move)
        return self._opened[id].conversation

    def first_move(self, id: str) -> Move | None:
        return self._opened[id].first_move if id in self._opened else None

    def disown(self, conversation: Conversation) -> None:
        """Its caller has stopped waiting, so its outcome goes to `take` instead."""
        if opened := self._opened.get(conversation.id):
            opened.awaited = False
        elif isinstance(conversation._result, Outcome):
            self._keep(_Unread(conversation._result, "", 1))

    def fail(self, id: str, error: Exception) -> None:
        """Tell whoever waits for a conversation that there will be no outcome."""
        if opened := self._opened.pop(id, None):
            opened.conversation._finish(error)

    def close(self) -> None:
        for id in list(self._opened):
            self.fail(id, Error("the harness was closed before the conversation ended"))
        self.news.notify()

    # Outcomes.

    async def inform(self, norm: str, transcript: Transcript) -> None:
        """Let our institutions take in any decision of theirs."""
        for institution in self._institutions:
            await presign(transcript)
            await observe(institution, norm, transcript)

    async def deliver(
        self,
        outcome: Outcome,
        party: str,
        size: int,
        worth_retrying: Callable[[Exception], bool] = lambda error: False,
    ) -> None:
        """Give an outcome to the callbacks, and then to whoever waits for it, or else keep it for `take`.

        A callback's failure is logged, or raised if it is `worth_retrying`. `size` is the log's, in bytes.
        """
        for callback in self._callbacks:
            try:
                with contained():
                    if inspect.isawaitable(result := callback(outcome)):
                        await result
            except Exception as error:
                if worth_retrying(error):
                    raise
                log.exception("on_outcome failed for %s", outcome.id)
        if opened := self._opened.pop(outcome.id, None):
            opened.conversation._finish(outcome)
        if not (opened and opened.awaited):
            party = "declined" if outcome.status == "declined" else party
            self._keep(_Unread(outcome, party, 1 + size // UNREAD_UNIT_BYTES))

    def take(self) -> Outcome | None:
        """The oldest outcome that is unread."""
        return self._release(self._unread.popleft()) if self._unread else None

    def _keep(self, unread: _Unread) -> None:
        """Keep an outcome. If room runs out, the party with most gives way, so none crowds out another."""
        self._unread.append(unread)
        self._weights[unread.party] += unread.weight
        while self._weights.total() > UNREAD_MAX and len(self._unread) > 1:
            older = (each for each in self._unread if each is not unread)
            dropped = max(older, key=lambda each: self._weights[each.party])
            del self._unread[next(at for at, each in enumerate(self._unread) if each is dropped)]
            self._release(dropped)
        self.news.notify()

    def _release(self, unread: _Unread) -> Outcome:
        self._weights[unread.party] -= unread.weight
        if not self._weights[unread.party]:
            del self._weights[unread.party]
        return unread.outcome
