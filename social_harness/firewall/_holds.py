"""Time that we have promised in a conversation that has not ended, and the queue for it.

A turn waits only for conversations that arrived before its own. Every member of a relay sees the same
order of arrival, so no two conversations can wait for each other.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import anyio

from social_harness._async import Signal
from social_harness._intervals import IntervalSet, Span
from social_harness._times import seconds
from social_harness.firewall._policy import Policy
from social_harness.firewall._store import FirewallStore


class _Place(NamedTuple):
    arrival: int
    wanted: IntervalSet
    joined: float
    lapses: float


class Holds:
    def __init__(self, policy: Policy, store: FirewallStore) -> None:
        self._rules, self._store = policy.holds, store
        self._queue: dict[str, _Place] = {}
        self._left = Signal()

    def join(self, conversation: str, arrival: int, wanted: Iterable[Span], lapses: float) -> None:
        times = IntervalSet([*wanted, *self.of(conversation)])
        self._queue[conversation] = _Place(arrival, times, self._store.clock(), lapses)

    async def wait(self, conversation: str, wanted: Collection[Span], deadline: float, skip: str) -> bool:
        """Whether all earlier conversations that want any of this time were over in time."""
        arrival, clock = self._queue[conversation].arrival, self._store.clock
        left = deadline - clock()
        until = clock() + left * self._rules.wait
        # One that has gone on for longer than our whole turn is not about to end, so it slows nobody.
        ahead = {
            other: min(place.lapses, place.joined + left)
            for other, place in self._queue.items()
            if place.arrival < arrival and other != skip and place.wanted.meets(wanted)
        }
        while ahead := {other: at for other, at in ahead.items() if other in self._queue and at > clock()}:
            if clock() >= until - 0.001:
                return False
            with anyio.move_on_after(max(min(until, *ahead.values()) - clock(), 0.001)):
                await self._left.wait()
        return True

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
        """Give up the place in the queue. What is held stays held."""
        if self._queue.pop(conversation, None):
            self._left.notify()

    def release(self, conversation: str) -> None:
        self._store.db.execute("DELETE FROM firewall_holds WHERE conversation = ?", [conversation])
        self.leave(conversation)

    def _select(self, condition: str, value: str) -> IntervalSet:
        query = f"SELECT start, stop FROM firewall_holds WHERE {condition} AND lapses > ?"
        return IntervalSet(self._store.db.execute(query, [value, self._store.clock()]))
