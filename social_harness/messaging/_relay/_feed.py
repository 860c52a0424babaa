"""Gets committed records to the members who follow them.

Readers pull. Each has a cursor for every conversation that it follows and a set of those that are due, so
a slow reader costs no memory and slows nobody. The end of each followed log stays in memory, so those who
keep up, or who asked to be woken later, need no query, and those who reach one head share its receipt.
"""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from social_harness.identity import Signed
from social_harness.identity._internal import Key
from social_harness.messaging._relay._stores._store import PAGE_BYTES_MAX, PAGE_RECORDS_MAX, Page, Store
from social_harness.messaging._wire._entries import RECORD_OVERHEAD_BYTES, Receipt

if TYPE_CHECKING:
    from social_harness.messaging._relay._reader import Reader

_TAILS_BYTES_MAX = 32 << 20


@dataclass(slots=True)
class Topic:
    """A conversation that somebody follows. Its length is at least `length`; any more will be announced."""

    length: int = 0
    readers: dict["Reader", None] = field(default_factory=dict)  # ordered, so that runs repeat


class _Tail:
    """The newest records of a log, as many as fit in one batch."""

    __slots__ = ("body_bytes", "page", "receipt")

    def __init__(self, start: Page) -> None:
        self.page = Page(start.conversation, start.arrival, start.seq, [], start.heads[:1])
        self.body_bytes = 0
        self.receipt: Signed | None = None  # for the last record, once somebody has needed it

    @property
    def size(self) -> int:
        """Roughly the memory that it takes."""
        return self.body_bytes + (len(self.page.records) + 1) * RECORD_OVERHEAD_BYTES

    def extend(self, following: Page) -> None:
        """Add the records that come next, and let go of the oldest if there are then too many."""
        page = self.page
        self.receipt = None
        for record in following.records:
            self.body_bytes += len(record.entry.body)
        page.records += following.records
        page.heads += following.heads[1:]
        while self.body_bytes > PAGE_BYTES_MAX or len(page.records) > PAGE_RECORDS_MAX:
            self.body_bytes -= len(page.records.pop(0).entry.body)
            del page.heads[0]
            page.seq += 1


class Feed:
    """All the readers of one relay process."""

    def __init__(self, store: Store, key: Key) -> None:
        self.store = store
        self._key = key
        self.readers: dict[str, list[Reader]] = {}  # by agent
        self.topics: dict[str, Topic] = {}
        self._tails: OrderedDict[str, _Tail] = OrderedDict()  # the one that grew last is last
        self._tails_bytes = 0

    def committed(self, page: Page, before: Topic | None, *, urgent: bool) -> None:
        """Announce what this process has committed, and keep it at hand for those who follow it.

        `before` is the topic as the commit began. A later one may have missed another process's news of
        newer records. What is `urgent` ends every snooze.
        """
        if not (topic := self.topics.get(page.conversation)):
            return
        if topic is before or not self.store.shared:
            self._keep(page)
        # We cannot tell what is in a gap that another process has left.
        known = not urgent and page.seq == topic.length
        self.grew(page.conversation, page.end, {each.entry.signer for each in page.records} if known else ())

    def grew(self, conversation: str, length: int, speakers: Collection[str] = ()) -> None:
        """Tell those who follow a conversation that it has at least this many records.

        With `speakers`, all of the new entries are of the kind `say`, and by those agents.
        """
        if (topic := self.topics.get(conversation)) and length > topic.length:
            topic.length = length
            for reader in topic.readers:
                reader.notify_growth(conversation, length, speakers)

    def nobody_awaits(self, conversation: str, count: int, *, surely: bool) -> bool:
        """Whether all who follow a conversation hold out for more than `count` new records.

        Unless it must be known `surely`, those who may still be reading the opening count like the others.
        """
        if self.store.shared or not (topic := self.topics.get(conversation)):
            return False
        snoozing = False
        for reader in topic.readers:
            if said := reader.snoozes_past(conversation, topic.length + count):
                snoozing = True
            elif said is not None or surely or topic.length > 1:
                return False
        return snoozing

    def arrived(self, agent: str) -> None:
        """Tell an agent's readers that it has a seat in a new conversation."""
        for reader in self.readers.get(agent, ()):
            reader.notify_new_conversation()

    def opened(self, page: Page, agents: Collection[str]) -> None:
        """Like `arrived`, for the seats of an opening that this process has just committed."""
        # In a shared store, news of an earlier arrival may still be on its way.
        arrival = None if self.store.shared else (page.conversation, page.arrival)
        for agent in agents:
            for reader in self.readers.get(agent, ()):
                reader.notify_new_conversation(arrival)

    def drop_all(self, why: str) -> None:
        """Close every reader, when news may have been missed. Members reconnect, and catch up."""
        for reader in [reader for readers in self.readers.values() for reader in readers]:
            reader.close(why)

    def recent(self, conversation: str, seq: int) -> tuple[Page, Signed] | None:
        """Records from `seq` and their receipt, if they are in memory up to the end of the log."""
        if not (tail := self._tails.get(conversation)):
            return None
        page = tail.page
        skip, count = seq - page.seq, len(page.records)
        if not 0 <= skip < count or page.seq + count < self.topics[conversation].length:
            return None
        tail.receipt = tail.receipt or self._sign(page)
        return Page(conversation, page.arrival, seq, page.records[skip:], page.heads[skip:]), tail.receipt

    async def stored(self, conversation: str, seq: int) -> tuple[Page, Signed] | None:
        """Records from `seq`. If even the one before it is missing, the newest: the member must be told."""
        topic = self.topics[conversation]
        page, length = await self.store.read(conversation, seq)
        if 0 < length < seq:
            page, length = await self.store.read(conversation, length - 1)
        if not page:
            return None
        if self.topics.get(conversation) is topic:  # otherwise news may have gone by unheard
            self.grew(conversation, length)
            if page.end == topic.length:
                self._keep(page)
                return self.recent(conversation, page.seq) or (page, self._sign(page))
        return page, self._sign(page)

    def leave(self, conversation: str, reader: "Reader") -> None:
        """Stop telling a reader of a conversation, and forget it if that was the last reader."""
        readers = self.topics[conversation].readers
        del readers[reader]
        if not readers:
            del self.topics[conversation]
            self._forget(conversation)

    def _sign(self, page: Page) -> Signed:
        return self._key.sign(Receipt(page.conversation, page.end - 1, page.heads[-1]))

    def _keep(self, page: Page) -> None:
        """Make a page the end of its conversation's tail."""
        old = self._forget(page.conversation)
        tail = old if old and old.page.heads[-1] == page.heads[0] else _Tail(page)
        tail.extend(page)
        if old and old is not tail and old.page.heads[-1] == page.heads[-1]:
            tail.receipt = old.receipt
        self._tails[page.conversation] = tail
        self._tails_bytes += tail.size
        while self._tails_bytes > _TAILS_BYTES_MAX:
            self._forget(next(iter(self._tails)))

    def _forget(self, conversation: str) -> _Tail | None:
        if tail := self._tails.pop(conversation, None):
            self._tails_bytes -= tail.size
        return tail
