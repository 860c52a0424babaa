"""The conversations that are not yet settled, and for which time, money and stock stay set aside.

What we have promised stays set aside whatever the clock says, since we may have slept through the end. It
lapses by the clock only if this harness is not in that conversation, as when the agent's key was replaced.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import inf

import anyio

from social_harness._async import Signal
from social_harness.firewall._store import FirewallStore

SETTLING_S = 30  # for a conversation that ended while we were away
PROMPT_S = 1  # an approver that is a program answers within this, and a person does not


class Underway:
    """Knows which conversations we are in, and lets others wait for them."""

    def __init__(self, store: FirewallStore) -> None:
        self.parties: dict[str, str | None] = {}
        """For each conversation that has come up for admission, the party that it is charged to."""
        self.left = Signal()
        """Notified whenever one of those is over, or begins to wait for the principal."""
        self._store = store
        self._resumed: set[str] = set()
        self._asked: dict[str, float] = {}

    def resume(self, conversations: Collection[str]) -> None:
        """Keep what is set aside for these, and drop what has lapsed and will never be settled."""
        self._resumed.update(conversations)
        for conversation in self._store.lapsed() - self._resumed:
            self._store.release(conversation)

    def stands(self, conversation: str, lapses: float) -> bool:
        """Whether something that was set aside for a conversation still is."""
        return conversation in self.parties or conversation in self._resumed or lapses > self._store.clock()

    @contextmanager
    def asking(self, conversation: str) -> Iterator[None]:
        """Surrounds a question or a pending turn, since a person should see all of those at once."""
        if conversation in self._asked:  # the answer to a pending turn may need an approval
            yield
            return
        self._asked[conversation] = self._store.clock()
        self.left.notify()
        try:
            yield
        finally:
            self._asked.pop(conversation, None)

    def gives_way_at(self, conversation: str) -> float:
        """When later turns stop queueing behind a conversation, because it waits for the principal."""
        return self._asked.get(conversation, inf) + PROMPT_S

    def leave(self, conversation: str) -> None:
        self._resumed.discard(conversation)
        self.parties.pop(conversation, None)
        self.left.notify()

    async def outwait(self, conversations: Collection[str], seconds: float) -> None:
        """Wait until none of these is under way, for so long at most."""
        with anyio.move_on_after(seconds):
            await self.left.until(lambda: not any(map(self._is_open, conversations)))

    def _is_open(self, conversation: str) -> bool:
        return conversation in self.parties or conversation in self._resumed
