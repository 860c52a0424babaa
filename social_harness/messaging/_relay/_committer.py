"""Writes a relay's entries, deletes what is old, and knows whether writing works.

Entries that wait together share a commit, and then also a receipt and a batch for each reader. So a server
lets an entry wait a moment for company when it is busy, and a little longer when every reader has said that
it needs more entries than that, as those who answer one question at once do.
"""

import asyncio
import logging

import anyio

from social_harness._clock import Clock
from social_harness._errors import Refused
from social_harness.messaging._relay._feed import Feed
from social_harness.messaging._relay._stores._store import Store, Write, for_operator
from social_harness.messaging._wire._transport import Disconnected

_GROUP_MAX = 500
_GATHER_S = 0.004  # a commit costs as much CPU as several appends, so a busy server waits for company
_PATIENCE_S = 0.025  # the longest that an entry waits for company, if nobody is waiting to read it
_IDLE_S = 10  # without a commit, after which a trial write takes its place
_HUNG_S = 30
_SWEEP_S = 3600.0
_INTERRUPTED = "a commit was interrupted"

_Pending = tuple[Write, asyncio.Future[None]]

_log = logging.getLogger("social_harness.relay")


class Committer:
    """Commits entries in groups, tells the feed of them, and deletes what is past the retention."""

    def __init__(self, store: Store, feed: Feed, retention_s: float | None, clock: Clock) -> None:
        self.served = False
        """Whether a server runs the relay. Only then are failures logged, and groups worth waiting for."""
        self._store = store
        self._feed = feed
        self._retention_s = retention_s
        self._clock = clock
        self._queue: list[_Pending] = []
        self._writer: asyncio.Task[None] | None = None
        self._unannounced: dict[str, int] = {}  # writes of each conversation, queued or being committed
        self._hurried = 0  # how many of the queued writes somebody is waiting to read
        self._patience: asyncio.TimerHandle | None = None  # runs while the others wait
        self._busy = False
        self._sweep_at = 0.0
        self._failure: str | None = None  # of the latest write
        self._wrote_at = float("-inf")  # by the event loop's clock

    def commit(self, write: Write) -> asyncio.Future[None]:
        """A future that is done once the write is durable. If it is cancelled in time, nothing is written."""
        loop = asyncio.get_running_loop()
        self._queue.append((write, durable := loop.create_future()))
        count = self._unannounced[write.conversation] = self._unannounced.get(write.conversation, 0) + 1
        if (
            write.urgent
            or not self.served
            or not self._feed.nobody_awaits(write.conversation, count, surely=False)
        ):
            self._hurry()
        elif not self._patience:
            self._patience = loop.call_later(_GATHER_S, self._wait_on, loop.time() + _PATIENCE_S)
        return durable

    async def sweep(self) -> bool:
        """Delete some of what has been idle too long, if that is due. Returns whether there may be more."""
        if (at := self._clock()) < self._sweep_at:
            return False
        more, pause_s = False, _SWEEP_S
        if self._retention_s:
            more = await self._store.expire(int((at - self._retention_s) * 1000), int(at * 1000))
            pause_s = min(self._retention_s / 10, _SWEEP_S)
        more |= await self._store.sweep_blobs(int(at * 1000))
        self._sweep_at = at if more else at + pause_s
        return more

    def trouble(self) -> str | None:
        """Why entries cannot be kept just now, if they cannot. It is current only while `probe` is called."""
        if not self._failure and anyio.current_time() - self._wrote_at > _HUNG_S:
            return f"the relay's store has not finished a write in {_HUNG_S} s"
        return self._failure

    async def probe(self) -> None:
        """Make a trial write, unless a recent one has shown that writing works."""
        if self._failure or anyio.current_time() - self._wrote_at >= _IDLE_S:
            try:
                await self._store.probe()
            except Disconnected as error:
                self._failed(error)
            else:
                self._wrote()

    def _wait_on(self, until: float) -> None:
        """Have the queue written, unless there is time left and still nobody is waiting to read any of it."""
        loop = asyncio.get_running_loop()
        unwanted = (self._feed.nobody_awaits(*each, surely=True) for each in self._unannounced.items())
        if loop.time() + _GATHER_S < until and all(unwanted):
            self._patience = loop.call_later(_GATHER_S, self._wait_on, until)
        else:
            self._hurry()

    def _hurry(self) -> None:
        """Have the queue written. That starts in the loop's next round, so all of this round's share it."""
        self._hurried += 1
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write_while_hurried())

    async def _write_while_hurried(self) -> None:
        try:
            while self._hurried:
                if self._busy:
                    await asyncio.sleep(_GATHER_S)
                group = self._take_group()
                try:
                    await self._commit_group([each for each in group if not each[1].cancelled()])
                finally:
                    self._count_out(group)
                if self._hurried and not self._busy:
                    await asyncio.sleep(0)  # a store in memory never waits, and readers need their turns
        except BaseException:
            while self._queue:
                self._count_out(group := self._take_group())
                self._abandon(group, Disconnected(_INTERRUPTED))
            raise
        finally:
            self._writer = None

    def _take_group(self) -> list[_Pending]:
        group, self._queue = self._queue[:_GROUP_MAX], self._queue[_GROUP_MAX:]
        self._busy = self.served and self._hurried > 1 and len(group) < _GROUP_MAX
        self._hurried = len(self._queue)
        if self._patience:
            self._patience.cancel()
            self._patience = None
        return group

    def _count_out(self, group: list[_Pending]) -> None:
        for write, _ in group:
            if left := self._unannounced.pop(write.conversation) - 1:
                self._unannounced[write.conversation] = left

    async def _commit_group(self, group: list[_Pending]) -> None:
        if not (writes := [write for write, _ in group]):
            return
        topics = {write.conversation: self._feed.topics.get(write.conversation) for write in writes}
        try:
            await self.sweep()
            pages, gone = await self._store.commit(writes, self._clock())
        except BaseException as error:  # it may have been written all the same, and nobody told
            failure = error if isinstance(error, Disconnected) else Disconnected(_INTERRUPTED)
            self._failed(failure)
            self._feed.drop_all(str(failure))
            self._abandon(group, error if isinstance(error, Exception) else failure)
            if isinstance(error, Exception):
                return
            raise
        if pages:  # entries that were only sent again prove nothing about the disk
            self._wrote()
        # Authors hear first, so that an answer can leave together with the entry.
        for write, durable in group:
            if durable.cancelled():
                continue
            if write.conversation in gone:
                durable.set_exception(Refused("the conversation is older than this relay's retention"))
            else:
                durable.set_result(None)
        seated = {write.conversation: write.agents for write in writes if write.agents}
        urgent = {write.conversation for write in writes if write.urgent}
        for page in pages:
            if page.seq == 0:
                self._feed.opened(page, seated[page.conversation])
            self._feed.committed(page, topics[page.conversation], urgent=page.conversation in urgent)

    def _abandon(self, group: list[_Pending], error: Exception) -> None:
        for _, durable in group:
            if not durable.cancelled():
                durable.set_exception(Disconnected(str(error)) if isinstance(error, Disconnected) else error)

    def _wrote(self) -> None:
        if self.served and self._failure:
            _log.warning("commits work again")
        self._failure = None
        self._wrote_at = asyncio.get_running_loop().time()

    def _failed(self, error: Disconnected) -> None:
        if self.served and self._failure != str(error):
            _log.warning("a commit failed: %s", for_operator(error))
        self._failure = str(error)
