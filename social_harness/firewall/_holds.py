"""Time that we have promised in a conversation that has not ended, and the queue for it.

A turn waits only for conversations that arrived before its own. Every member of a relay sees the same
order of arrival, so no two conversations can wait for each other.

A hold lasts until its conversation is settled, whatever the clock says: we may have slept through the end.
It lapses by the clock only if this harness is not in that conversation, as when the agent's key was replaced.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import anyio

from social_harness._async import Signal
from social_harness._intervals import IntervalSet, Span
from social_harness._times import seconds
from social_harness.firewall._policy import Policy
from social_harness.firewall._store import FirewallStore

SETTLING_S = 30  # for a conversation that ended while we were away


class _Place(NamedTuple):
    """A conversation's place in the queue."""

    arrival: int
    wanted: IntervalSet
    joined: float
    lapses: float
    settling_until: float = 0


class Holds:
    def __init__(self, policy: Policy, store: FirewallStore) -> None:
        self._rules, self._store = policy.holds, store
        self._queue: dict[str, _Place] = {}
        self._unsettled: set[str] = set()
        self._left = Signal()

    def resume(self, conversations: Collection[str]) -> None:
        """Keep the holds of these conversations, and drop the lapsed ones that nothing will ever settle."""
        self._unsettled.update(conversations)
        db, query = self._store.db, "SELECT DISTINCT conversation FROM firewall_holds WHERE lapses < ?"
        for (conversation,) in db.execute(query, [self._store.clock()]).fetchall():
            if conversation not in self._unsettled:
                self.release(conversation)

    def join(self, conversation: str, arrival: int, wanted: Iterable[Span], lapses: float) -> None:
        self._unsettled.add(conversation)
        times = IntervalSet([*wanted, *self.of(conversation)])
        self._queue[conversation] = _Place(arrival, times, self._store.clock(), lapses)

    def reconnected(self) -> None:
        """Any conversation may have ended unseen, so each is worth a short wait, however old it is."""
        until = self._store.clock() + SETTLING_S
        self._queue = {id: place._replace(settling_until=until) for id, place in self._queue.items()}

    async def wait(self, conversation: str, wanted: Collection[Span], deadline: float, skip: str) -> bool:
        """Whether all earlier conversations that want any of this time were over in time."""
        arrival, clock = self._queue[conversation].arrival, self._store.clock
        left = deadline - clock()
        until = clock() + left * self._rules.wait
        # One that has gone on for longer than our whole turn is not about to end, so it slows nobody.
        ahead = {
            other: max(min(place.lapses, place.joined + left), place.settling_until)
            for other, place in self._queue.items()
            if place.arrival < arrival and other != skip and place.wanted.meets(wanted)
        }
        while ahead := {other: at for other, at in ahead.items() if other in self._queue and at > clock()}:
            if clock() >= until - 0.001:
                return False
            with anyio.move_on_after(max(min(until, *ahead.values()) - clock(), 0.001)):
                await self._left.wait()
        return True

    async def outwait(self, conversations: Collection[str], seconds: float) -> None:
        """Wait until none of these is under way, for so long at most."""
        with anyio.move_on_after(seconds):
            await self._left.until(lambda: self._queue.keys().isdisjoint(conversations))

    def holding(self, spans: Collection[Span]) -> set[str]:
        """The conversations under way that hold any of this time."""
        wanting = (id for id, place in self._queue.items() if place.wanted.meets(spans))
        return {id for id in wanting if self.of(id).meets(spans)}

    def of(self, conversation: str) -> IntervalSet:
        return self._select("conversation = ?", conversation)

    def of_others(self, conversation: str) -> IntervalSet:
        return self._select("conversation != ?", conversation)

    def caps(self, peer: str) -> list[tuple[IntervalSet, float]]:
        """What is held for this peer and for all peers, each with its limit in seconds."""
        return [
            (self._select("peer = ?", peer), seconds(self._rules.per_peer)),
            (self._select("peer != ?", ""), seconds(self._rules.total)),
        ]

    def take(self, conversation: str, peer: str | None, spans: Iterable[Span]) -> None:
        place = self._queue[conversation]
        for span in spans:
            place.wanted.add(span)
            row = conversation, peer or "", *span, place.lapses
            self._store.db.execute("REPLACE INTO firewall_holds VALUES (?, ?, ?, ?, ?)", row)

    def leave(self, conversation: str) -> None:
        """Give up the place in the queue. What is held stays held until it lapses."""
        self._unsettled.discard(conversation)
        if self._queue.pop(conversation, None):
            self._left.notify()

    def release(self, conversation: str) -> None:
        self._store.db.execute("DELETE FROM firewall_holds WHERE conversation = ?", [conversation])
        self.leave(conversation)

    def _select(self, condition: str, value: str) -> IntervalSet:
        query = f"SELECT conversation, lapses, start, stop FROM firewall_holds WHERE {condition}"
        rows, now = self._store.db.execute(query, [value]), self._store.clock()
        return IntervalSet(
            (start, stop) for owner, lapses, start, stop in rows if owner in self._unsettled or lapses > now
        )
