"""One conversation's batches, on their way from the relay to its member."""

from collections.abc import Callable

from social_harness.messaging import Batch, Disconnected
from social_harness.messaging._internal import size_of
from social_harness.runtime._relay_client import RelayClient

BACKLOG_BYTES_MAX = 4 << 20


class Inbox:
    """Keeps batches in order while the member is busy in a thread, or is not built yet.

    Batches that do not fit are dropped, and fetched again once the backlog has been taken.
    """

    def __init__(self, first: Batch, client: RelayClient) -> None:
        self.received = len(first.records)
        """How many of the log's records have got this far."""
        self.on_news: Callable[[], None] = lambda: None
        self._client = client
        self._backlog: list[Batch | None] = []
        self.size = 0
        """The bytes that are waiting."""
        self._overflowed = False

    def put(self, batch: Batch) -> None:
        if self._overflowed:
            return
        if batch.seq > self.received:
            raise Disconnected("some entries were skipped")
        if self.size > BACKLOG_BYTES_MAX:
            self._client.unfollow(batch.conversation)
            self.lose_touch()
            self._overflowed = True
            return
        self.received = max(self.received, batch.seq + len(batch.records))
        self.size += size_of(batch.records)
        self._backlog.append(batch)
        self.on_news()

    def lose_touch(self) -> None:
        """What comes next will come over a new connection."""
        self._overflowed = False
        self._backlog.append(None)
        self.on_news()

    def take(self) -> list[Batch | None]:
        """The backlog. None marks each place at which we lost touch with the relay."""
        if self._overflowed:
            self._overflowed = False
            self._client.reconnect(at_once=True)
        backlog, self._backlog, self.size = self._backlog, [], 0
        return backlog

    def __bool__(self) -> bool:
        return bool(self._backlog)
