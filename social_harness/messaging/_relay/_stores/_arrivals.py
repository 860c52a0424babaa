"""Numbers conversations as they arrive, in a way that survives the restoring of a backup.

A member asks for the conversations above the highest arrival that it has seen. A restored store has
forgotten its latest arrivals, and if it gave those numbers out again, members would skip their mail.
Nothing in a store can show that it was restored. So only the process that made a store counts 1, 2, 3,
and only while it is sure that the count is its own. From then on an arrival is the time in microseconds.
"""

_CLOCK_MAX = 2**53 - 2**48  # leaves room to count on within JSON's integers, however wrong the clock is


class ArrivalCounter:
    """Chooses each arrival for one process. The store's own counter must be locked meanwhile."""

    def __init__(self, *, new_store: bool) -> None:
        self._counted = 0 if new_store else None

    def after(self, latest: int, at: float) -> int:
        """The arrival that follows the store's `latest`, at that many seconds since 1970."""
        if latest == self._counted:
            self._counted = latest + 1
            return latest + 1
        self.use_clock()
        return max(latest + 1, min(int(at * 1_000_000), _CLOCK_MAX))

    def use_clock(self) -> None:
        """Stop counting, since the store has been out of our sight or another process shares it."""
        self._counted = None
