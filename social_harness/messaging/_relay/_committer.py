"""Writes a relay's entries, deletes what is old, and knows whether writing works."""

import asyncio
import logging
from dataclasses import dataclass
from itertools import islice

import anyio

from social_harness._clock import Clock
from social_harness._errors import Error, Refused
from social_harness.messaging._relay._feed import Feed
from social_harness.messaging._relay._stores._store import Store, Write, for_operator
from social_harness.messaging._wire._transport import Disconnected

_GROUP_MAX = 500
_GATHER_S = 0.004  # a commit costs as much CPU as several appends, so a busy server waits for company
_IDLE_S = 10  # without a commit, after which a trial write takes its place
_HUNG_S = 30
_SWEEP_S = 3600.0

_log = logging.getLogger("social_harness.relay")


@dataclass(eq=False, slots=True)
class _Pending:
    """A write that waits for its commit."""

    write: Write
    done: bool = False
    error: Error | None = None


class Committer:
    """Commits entries in groups, tells the feed of them, and deletes what is past the retention."""

    def __init__(self, store: Store, feed: Feed, retention_s: float | None, clock: Clock) -> None:
        self.served = False
        """Whether a server runs the relay. Only then are failures logged, and groups worth waiting for."""
        self._store = store
        self._feed = feed
        self._retention_s = retention_s
        self._clock = clock
        self._queue: dict[_Pending, None] = {}
        self._committing: asyncio.Event | None = None
        self._busy = False
        self._sweep_at = 0.0
        self._failure: str | None = None  # of the latest write
        self._wrote_at = float("-inf")  # by the event loop's clock

    async def commit(self, write: Write) -> None:
        """Return once it is durable. Whoever finds the store idle writes for all who wait."""
        pending = _Pending(write)
        self._queue[pending] = None
        try:
            while not pending.done:
                if self._committing:
                    await self._committing.wait()
                    continue
                self._committing = finished = asyncio.Event()
                try:
                    await asyncio.sleep(_GATHER_S if self._busy else 0)  # lets others join
                    with anyio.CancelScope(shield=True):
                        await self._commit_group()
                finally:
                    self._committing = None
                    finished.set()
        finally:
            self._queue.pop(pending, None)
        if pending.error:
            raise pending.error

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

    async def _commit_group(self) -> None:
        group = list(islice(self._queue, _GROUP_MAX))
        for pending in group:
            del self._queue[pending]
        self._busy = self.served and 1 < len(group) < _GROUP_MAX
        writes = [pending.write for pending in group]
        topics = {write.conversation: self._feed.topics.get(write.conversation) for write in writes}
        try:
            await self.sweep()
            pages, gone = await self._store.commit(writes, self._clock())
        except BaseException as error:  # it may have been written all the same, and nobody told
            failure = error if isinstance(error, Disconnected) else Disconnected("a commit was interrupted")
            self._failed(failure)
            self._feed.drop_all(str(failure))
            for pending in group:
                pending.done = True
                pending.error = Disconnected(str(failure))
            raise
        if pages:  # entries that were only sent again prove nothing about the disk
            self._wrote()
        seated = {write.conversation: write.agents for write in writes if write.agents}
        urgent = {write.conversation for write in writes if write.urgent}
        for page in pages:
            if page.seq == 0:
                self._feed.opened(page, seated[page.conversation])
            self._feed.committed(page, topics[page.conversation], urgent=page.conversation in urgent)
        for pending in group:
            pending.done = True
            if pending.write.conversation in gone:
                pending.error = Refused("the conversation is older than this relay's retention")

    def _wrote(self) -> None:
        if self.served and self._failure:
            _log.warning("commits work again")
        self._failure = None
        self._wrote_at = anyio.current_time()

    def _failed(self, error: Disconnected) -> None:
        if self.served and self._failure != str(error):
            _log.warning("a commit failed: %s", for_operator(error))
        self._failure = str(error)
