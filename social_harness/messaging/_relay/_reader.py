"""What one connection follows, how far it has read, and when it wants to be woken."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from social_harness._async import Alarm, Signal
from social_harness.messaging._relay._feed import Feed, Topic
from social_harness.messaging._wire._transport import SNOOZE_S_MAX, Batch, Disconnected

_MAIL_AT_ONCE = 256


@dataclass(slots=True)
class _Snooze:
    """A conversation is not due until it has `length` records. It is kept when lifted, for its timer."""

    alarm: Alarm
    length: int = 0


class Reader:
    """One connection's cursors. `receive` changes them only after its last wait, so it can be cancelled."""

    def __init__(self, feed: Feed, agent: str, takes_mail: Callable[[], bool]) -> None:
        self._feed = feed
        self._agent = agent
        self._takes_mail = takes_mail  # whether it may begin to follow conversations that it did not name
        self.cursors: dict[str, int] = {}  # the next sequence number of each followed conversation
        self.closed: str | None = None  # why
        self._due: OrderedDict[str, None] = OrderedDict()  # conversations that may have more, in turn
        self._snoozes: dict[str, _Snooze] = {}  # only of followed conversations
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
                self._due.pop(conversation, None)
        self._starting = False
        self.check_open()

    async def receive(self) -> Batch:
        """Wait for the next batch. The conversations that have more take turns."""
        if self._due:  # a long backlog must leave turns for other tasks
            await asyncio.sleep(0)
        while True:
            self.check_open()
            if self._notices_read < self._notices and (self._before_mail <= 0 or not self._due):
                await self._read_mailbox()
            if self._due:
                self._before_mail -= 1
                if batch := await self._next(next(iter(self._due))):
                    return batch
            elif self._notices_read == self._notices and not self.closed:
                await self._news.wait()

    def unfollow(self, conversation: str) -> None:
        if self.cursors.pop(conversation, None) is not None:
            self._due.pop(conversation, None)
            if snooze := self._snoozes.pop(conversation, None):
                snooze.alarm.close()
            self._feed.leave(conversation, self)

    def snooze(self, conversation: str, length: int, seconds: float) -> None:
        """See `Snoozing`. What is due already stays so, since it may be our own entry or a decline."""
        if conversation not in self.cursors:
            return
        if not (length > self._feed.topics[conversation].length and seconds > 0):
            self._lift(conversation)
            return
        if not (snooze := self._snoozes.get(conversation)):
            snooze = self._snoozes[conversation] = _Snooze(Alarm(partial(self._lift, conversation)))
        snooze.length = length
        snooze.alarm.set(asyncio.get_running_loop().time() + min(seconds, SNOOZE_S_MAX))

    def snoozes_past(self, conversation: str, length: int) -> bool | None:
        """Whether it has asked not to be woken for a log of this length. None if it has never asked."""
        snooze = self._snoozes.get(conversation)
        return snooze.length > length if snooze else None

    def notify_growth(self, conversation: str, length: int, speakers: Collection[str]) -> None:
        """Note that a followed conversation has grown. See `Feed.grew`."""
        if snooze := self._snoozes.get(conversation):
            if length >= snooze.length or not speakers:
                snooze.length = 0
            elif self._agent not in speakers:
                return
        self._wake(conversation)

    def notify_new_conversation(self, newest: tuple[str, int] | None = None) -> None:
        """Note that the agent has mail. `newest` is its conversation and arrival, if no other came between.

        A reader who has read the rest of its mailbox, and keeps up, then has no need to look there.
        """
        if not newest or self._notices_read < self._notices or len(self._due) >= _MAIL_AT_ONCE:
            self._notices += 1
        elif newest[1] > self._since:
            conversation, self._since = newest
            if self._takes_mail():
                self._follow(conversation, 0)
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
        if not (topic := self._feed.topics.get(conversation)):
            topic = self._feed.topics[conversation] = Topic()
        topic.readers[self] = None
        self._due[conversation] = None

    def _wake(self, conversation: str) -> None:
        self._due[conversation] = None
        self._news.notify()

    def _lift(self, conversation: str) -> None:
        """End the snooze on a conversation, if there is one, and send whatever has waited for that."""
        if (snooze := self._snoozes.get(conversation)) and snooze.length:
            snooze.length = 0
            if self.cursors[conversation] < self._feed.topics[conversation].length:
                self._wake(conversation)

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
        feed = self._feed
        topic = feed.topics[conversation]
        known = topic.length
        seq = self.cursors[conversation]
        found = feed.recent(conversation, seq) or await feed.stored(conversation, seq)
        if conversation not in self.cursors:
            return None
        if not found:
            if topic.length == known:
                del self._due[conversation]
            return None
        page, receipt = found
        self.cursors[conversation] = end = page.end
        del self._due[conversation]
        more = end < topic.length
        if more:
            self._due[conversation] = None  # at the back, so that a long log holds up no other
        number = self._number
        self._number += 1
        records = tuple(page.records)
        return Batch(number, conversation, page.arrival, page.seq, page.heads[0], records, receipt, more)
