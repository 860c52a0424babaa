"""The ids that a harness without a journal file remembers, so that it never takes part in one opening twice.

Memory cannot keep every id. So one is dropped some time after its opening has expired, and from then on we
take no opening that expires as early.
"""

import heapq

from social_harness._clock import Clock

REMEMBERED_S = 7 * 86_400  # so an honest relay would have to delay an opening this long to have it dropped


class RecentIds:
    """The conversations that have arrived lately, and which of them are finished."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._finished: dict[str, bool] = {}  # by id
        self._lapsing: list[tuple[float, int, str]] = []  # a heap: when to forget, the expiry, the id
        self._forgotten = -1  # the latest expiry of any that we forgot

    def __contains__(self, conversation: str) -> bool:
        return conversation in self._finished

    def may_have_forgotten(self, expires: int | None) -> bool:
        """Whether an opening that expires then could have arrived before, and we would no longer know."""
        return expires is not None and 0 <= expires <= self._forgotten

    def add(self, conversation: str, expires: int | None) -> None:
        """Remember an id, and drop the finished ones whose time has come."""
        if conversation in self._finished:  # a commit that failed is being tried again
            return
        self._finished[conversation] = False
        if expires is None:
            return
        now = self._clock()
        heapq.heappush(self._lapsing, (max(expires, now) + REMEMBERED_S, expires, conversation))
        while self._lapsing[0][0] < now:
            _, expires, id = heapq.heappop(self._lapsing)
            if self._finished[id]:
                del self._finished[id]
                self._forgotten = max(self._forgotten, expires)
            else:
                heapq.heappush(self._lapsing, (now + REMEMBERED_S, expires, id))

    def finish(self, conversation: str) -> None:
        self._finished[conversation] = True
