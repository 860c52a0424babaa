"""Time that we have promised in a conversation that has not ended, and the queue for it.

A turn waits only for conversations that arrived before its own. Every member of a relay sees the same
order of arrival, so no two conversations can wait for each other.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import anyio

from social_harness._intervals import IntervalSet, Span
from social_harness.firewall._policy import Policy
from social_harness.firewall._store import FirewallStore
from social_harness.firewall._underway import SETTLING_S, Underway


class _Place(NamedTuple):
    """A conversation's place in the queue."""

    arrival: int
    wanted: IntervalSet
    joined: float
    lapses: float
    settling_until: float = 0


class Holds:
    """The holds on one timeline."""

    def __init__(self, timeline: str, policy: Policy, store: FirewallStore, underway: Underway) -> None:
        self._timeline = timeline
        self._patience = policy.holds.wait
        self._store = store
        self._underway = underway
        self._queue: dict[str, _Place] = {}

    def join(self, conversation: str, arrival: int, wanted: Iterable[Span], lapses: float) -> None:
        times = IntervalSet([*wanted, *self.of(conversation)])
        self._queue[conversation] = _Place(arrival, times, self._store.clock(), lapses)

    def leave(self, conversation: str) -> None:
        """Give up the place in the queue."""
        self._queue.pop(conversation, None)

    def reconnected(self) -> None:
        """Any conversation may have ended unseen, so each is worth a short wait, however old it is."""
        until = self._store.clock() + SETTLING_S
        self._queue = {id: place._replace(settling_until=until) for id, place in self._queue.items()}

    def ahead(
        self, conversation: str, wanted: Collection[Span], deadline: float, skip: str
    ) -> dict[str, float]:
        """The earlier conversations that want any of this time, each with the time until which we wait."""
        arrival = self._queue[conversation].arrival
        now = self._store.clock()
        # One that has gone on for longer than our whole turn is not about to end, so it slows nobody.
        ahead = {
            other: max(min(place.lapses, place.joined + deadline - now), place.settling_until)
            for other, place in self._queue.items()
            if place.arrival < arrival and other != skip and place.wanted.meets(wanted)
        }
        return {other: until for other, until in ahead.items() if until > now}

    async def wait(self, conversation: str, ahead: dict[str, float], deadline: float, most_s: float) -> bool:
        """Whether all those conversations were over in time."""
        clock = self._store.clock
        until = clock() + min((deadline - clock()) * self._patience, most_s)
        if ahead:
            until = self._store.first_time(f"waits {conversation} {deadline:.0f}", until, deadline)
        while ahead := self._still(ahead):
            if clock() >= until - 0.001:
                return False
            with anyio.move_on_after(max(min(until, *ahead.values()) - clock(), 0.001)):
                await self._underway.left.wait()
        return True

    def _still(self, ahead: dict[str, float]) -> dict[str, float]:
        """Those that are still worth waiting for, each with the time until which it is."""
        queued = {
            id: min(at, self._underway.gives_way_at(id)) for id, at in ahead.items() if id in self._queue
        }
        return {id: at for id, at in queued.items() if at > self._store.clock()}

    def wanted(self) -> dict[str, IntervalSet]:
        """The time that each conversation under way holds, or has asked about."""
        return {id: place.wanted for id, place in self._queue.items() if place.wanted}

    def holding(self, spans: Collection[Span]) -> set[str]:
        """The conversations under way that hold any of this time."""
        wanting = (id for id, place in self._queue.items() if place.wanted.meets(spans))
        return {id for id in wanting if self.of(id).meets(spans)}

    def of(self, conversation: str) -> IntervalSet:
        if not self._store.may_have_aside(conversation):
            return IntervalSet()
        return self._select("conversation = ?", conversation)

    def of_others(self, conversation: str) -> IntervalSet:
        return self._select("conversation != ?", conversation)

    def for_peer(self, peer: str) -> IntervalSet:
        return self._select("peer = ?", peer)

    def for_all_peers(self) -> IntervalSet:
        """All but what is held in conversations that our principal opened."""
        return self._select("peer != ?", "")

    def take(self, conversation: str, peer: str | None, spans: Iterable[Span]) -> None:
        place = self._queue[conversation]
        for span in spans:
            place.wanted.add(span)
            self._store.set_aside("holds", conversation, [(peer or "", *span, place.lapses, self._timeline)])

    def _select(self, condition: str, value: str) -> IntervalSet:
        query = (
            f"SELECT conversation, lapses, start, stop FROM firewall_holds WHERE timeline = ? AND {condition}"
        )
        rows = self._store.db.execute(query, [self._timeline, value])
        stands = self._underway.stands
        return IntervalSet((start, stop) for owner, lapses, start, stop in rows if stands(owner, lapses))
