"""Gets committed records to the members who follow them.

Readers pull. Each has a cursor for every conversation that it follows and a set of those that may have
more, so a slow reader costs no memory and slows nobody. Those who keep up share one page and one receipt.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from social_harness._async import Signal
from social_harness.identity import Signed
from social_harness.identity._internal import Key
from social_harness.messaging._relay._stores._store import PAGE_BYTES_MAX, PAGE_RECORDS_MAX, Page, Store
from social_harness.messaging._wire._entries import RECORD_OVERHEAD_BYTES, Receipt
from social_harness.messaging._wire._transport import Batch, Disconnected

_CACHE_BYTES_MAX = 32 << 20
_MAIL_AT_ONCE = 256


@dataclass(slots=True)
class _Topic:
    """A conversation that somebody follows. Its length is at least `length`; any more will be announced."""

    length: int = 0
    readers: dict["Reader", None] = field(default_factory=dict)  # ordered, so that runs repeat


@dataclass(slots=True)
class _Cached:
    """A page with the memory that it takes, and its receipt once somebody has needed one."""

    page: Page
    size: int
    receipt: Signed | None = None


class Feed:
    """All the readers of one relay process."""

    def __init__(self, store: Store, key: Key) -> None:
        self.store = store
        self._key = key
        self.readers: dict[str, list[Reader]] = {}  # by agent
        self.topics: dict[str, _Topic] = {}
        self._newest: OrderedDict[str, _Cached] = OrderedDict()
        self._cached_bytes = 0

    def committed(self, page: Page, before: _Topic | None) -> None:
        """Announce what this process has committed, and keep it at hand for those who follow it.

        `before` is the topic as the commit began. A later one may have missed news of newer records.
        """
        if before and before is self.topics.get(page.conversation):
            self._keep(page)
        self.grew(page.conversation, page.end)

    def grew(self, conversation: str, length: int) -> None:
        """Tell those who follow a conversation that it has at least this many records."""
        if (topic := self.topics.get(conversation)) and length > topic.length:
            topic.length = length
            for reader in topic.readers:
                reader.mark_unread(conversation)

    def arrived(self, agent: str) -> None:
        """Tell an agent's readers that it has a seat in a new conversation."""
        for reader in self.readers.get(agent, ()):
            reader.notify_new_conversation()

    def drop_all(self, why: str) -> None:
        """Close every reader, when news may have been missed. Members reconnect, and catch up."""
        for reader in [reader for readers in self.readers.values() for reader in readers]:
            reader.close(why)

    async def page(self, conversation: str, seq: int) -> tuple[Page, Signed] | None:
        """Records from `seq`. If even the one before it is missing, the newest: the member must be told."""
        cached = self._newest.get(conversation)
        if not cached or cached.page.seq != seq:
            topic = self.topics[conversation]
            page, length = await self.store.read(conversation, seq)
            if 0 < length < seq:
                page, length = await self.store.read(conversation, length - 1)
            if not page:
                return None
            cached = _Cached(page, 0)
            if self.topics.get(conversation) is topic:  # otherwise news may have gone by unheard
                self.grew(conversation, length)
                if page.end == topic.length:
                    cached = self._keep(page)
        page = cached.page
        cached.receipt = cached.receipt or self._key.sign(Receipt(conversation, page.end - 1, page.head))
        return page, cached.receipt

    def leave(self, conversation: str, reader: "Reader") -> None:
        """Stop telling a reader of a conversation, and forget it if that was the last reader."""
        readers = self.topics[conversation].readers
        del readers[reader]
        if not readers:
            del self.topics[conversation]
            self._forget(conversation)

    def _keep(self, page: Page) -> _Cached:
        """Cache a conversation's newest page, unless it is too large to be one batch."""
        size = sum(len(record.entry.body) for record in page.records)
        count = len(page.records)
        cached = _Cached(page, size + (count + 1) * RECORD_OVERHEAD_BYTES)
        self._forget(page.conversation)
        if size <= PAGE_BYTES_MAX and count <= PAGE_RECORDS_MAX:
            self._newest[page.conversation] = cached
            self._cached_bytes += cached.size
        while self._cached_bytes > _CACHE_BYTES_MAX:
            self._forget(next(iter(self._newest)))
        return cached

    def _forget(self, conversation: str) -> None:
        if cached := self._newest.pop(conversation, None):
            self._cached_bytes -= cached.size


class Reader:
    """One connection's cursors. `receive` changes them only after its last wait, so it can be cancelled."""

    def __init__(self, feed: Feed, agent: str, takes_mail: Callable[[], bool]) -> None:
        self._feed = feed
        self._agent = agent
        self._takes_mail = takes_mail  # whether it may begin to follow conversations that it did not name
        self.cursors: dict[str, int] = {}  # the next sequence number of each followed conversation
        self.closed: str | None = None  # why
        self._unread: OrderedDict[str, None] = OrderedDict()  # conversations that may have more, in turn
        self._early: dict[str, int] = {}  # cursors that wait for their turn in the mailbox
        self._since = 0
        self._number = 0  # of the next batch
        self._starting = True
        self._notices = 1  # of new conversations; the first stands for those that were waiting
        self._notices_read = 0
        self._before_mail = 0  # batches to go, so that a long mailbox is opened only as fast as it is read
        self._news = Signal()
        feed.readers.setdefault(agent, []).append(self)

    @property
    def following(self) -> bool:
        """Whether it follows some conversation, or may still turn out to."""
        return bool(self._starting or self.cursors or self._early)

    async def start(self, since: int, following: Mapping[str, int]) -> None:
        """Set the cursors as `Transport.connect` describes."""
        store = self._feed.store
        self._since = min(since, await store.arrivals())  # a restored store is behind its members
        for place in sorted(await store.places(self._agent, following), key=lambda place: place.arrival):
            if place.arrival > self._since:
                self._early[place.conversation] = following[place.conversation]
            else:
                self._follow(place.conversation, following[place.conversation])
        # Only now is growth announced to us, so only now can we tell which cursors are up to date.
        for conversation, _, length in await store.places(self._agent, list(self.cursors)):
            self._feed.grew(conversation, length)
            if not self.closed and self.cursors[conversation] == self._feed.topics[conversation].length:
                self._unread.pop(conversation, None)
        self._starting = False
        self.check_open()

    async def receive(self) -> Batch:
        """Wait for the next batch. The conversations that have more take turns."""
        if self._unread:  # a long backlog must leave turns for other tasks
            await asyncio.sleep(0)
        while True:
            self.check_open()
            if self._notices_read < self._notices and (self._before_mail <= 0 or not self._unread):
                await self._read_mailbox()
            if self._unread:
                self._before_mail -= 1
                if batch := await self._next(next(iter(self._unread))):
                    return batch
            elif self._notices_read == self._notices and not self.closed:
                await self._news.wait()

    def unfollow(self, conversation: str) -> None:
        if self.cursors.pop(conversation, None) is not None:
            self._unread.pop(conversation, None)
            self._feed.leave(conversation, self)

    def mark_unread(self, conversation: str) -> None:
        """Note that a followed conversation has grown."""
        self._unread[conversation] = None
        self._news.notify()

    def notify_new_conversation(self) -> None:
        """Note that the agent's mailbox must be read again."""
        self._notices += 1
        self._news.notify()

    def check_open(self) -> None:
        """Raises `Disconnected` once the reader is closed."""
        if self.closed:
            raise Disconnected(self.closed)

    def close(self, why: str) -> None:
        """Follow nothing more, and have `receive` raise `Disconnected` with this reason."""
        if not self.closed:
            self.closed = why
            for conversation in list(self.cursors):
                self.unfollow(conversation)
            self._feed.readers[self._agent].remove(self)
            if not self._feed.readers[self._agent]:
                del self._feed.readers[self._agent]
            self._news.notify()

    def _follow(self, conversation: str, seq: int) -> None:
        self.check_open()
        self.cursors[conversation] = seq
        self._feed.topics.setdefault(conversation, _Topic()).readers[self] = None
        self._unread[conversation] = None

    async def _read_mailbox(self) -> None:
        """Follow the next few conversations that have arrived for the agent."""
        notices = self._notices
        places = await self._feed.store.mailbox(self._agent, self._since, _MAIL_AT_ONCE)
        takes_mail = self._takes_mail()
        for conversation, arrival, length in places:
            self._since = arrival
            if not takes_mail and conversation not in self._early:
                continue
            self._follow(conversation, self._early.pop(conversation, 0))
            self._feed.grew(conversation, length)  # another process's news of it may still be on its way
        self._before_mail = len(places)
        if len(places) < _MAIL_AT_ONCE:
            self._notices_read = notices

    async def _next(self, conversation: str) -> Batch | None:
        """The batch at a conversation's cursor, if there is one, and the cursor moved past it."""
        topic = self._feed.topics[conversation]
        known = topic.length
        found = await self._feed.page(conversation, self.cursors[conversation])
        if conversation not in self.cursors:
            return None
        if not found:
            if topic.length == known:
                del self._unread[conversation]
            return None
        page, receipt = found
        self.cursors[conversation] = page.end
        del self._unread[conversation]
        more = page.end < topic.length
        if more:
            self._unread[conversation] = None  # at the back, so that a long log holds up no other
        number = self._number
        self._number += 1
        records = tuple(page.records)
        return Batch(number, conversation, page.arrival, page.seq, page.previous, records, receipt, more)
