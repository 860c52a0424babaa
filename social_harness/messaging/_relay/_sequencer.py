"""The working part of a relay, which members in this process and a server's members share.

An entry goes from a `Session` to `Sequencer.submit`, which checks its signature, its author's seat and the
quotas. The `Committer` then has the store give it a place and a time. Only once that is durable does the
`Feed` hand it to the `Reader` of each session that follows its conversation.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskStatus

from social_harness._clock import Clock, in_thread
from social_harness._errors import Invalid, Refused
from social_harness._times import stamp
from social_harness.identity import Card, Contacts, Signed
from social_harness.identity._internal import CardVerifier, Key
from social_harness.messaging._relay._access import expiry_of, objection_to
from social_harness.messaging._relay._committer import Committer
from social_harness.messaging._relay._depot import Depot, DepotSession
from social_harness.messaging._relay._feed import Feed
from social_harness.messaging._relay._quota import DAY_S, Quota, TokenBucket
from social_harness.messaging._relay._reader import Reader
from social_harness.messaging._relay._stores._store import Store, Write, for_operator
from social_harness.messaging._wire._blobs import Transfer
from social_harness.messaging._wire._entries import (
    RECORD_OVERHEAD_BYTES,
    conversation_of,
    read_entry,
    read_opening,
)
from social_harness.messaging._wire._transport import NO_SEAT, Batch, Disconnected

_MAINTENANCE_S = 1
_RETRY_S = 0.25
_SLOW_TO_CHECK_BYTES = 32 << 10
_CLOSED = "the relay is closed"

_log = logging.getLogger("social_harness.relay")


class Sequencer:
    """Lets members in, checks their entries, and has them put in one order."""

    def __init__(
        self,
        store: Store,
        admitted: Callable[[], Contacts | None],
        quota: Quota,
        retention_s: float | None,
        clock: Clock,
    ) -> None:
        self.key = Key(store.seed)
        self.verify_card = CardVerifier(2048)
        self.outage: str | None = None
        """Why nobody can connect just now: the store cannot be used at all, or the relay is closed."""
        self._store = store
        self._admitted = admitted
        self._quota = quota
        self._clock = clock
        self._bytes = TokenBucket(quota.bytes_per_day, DAY_S)
        self._openings = TokenBucket(quota.openings_per_day, DAY_S)
        self._sessions: dict[str, dict[Reader, Card]] = {}  # by principal
        self._transfers: Counter[str] = Counter()  # by principal
        self._depot = Depot(store, quota, clock)
        self._feed = Feed(store, self.key)
        self._committer = Committer(store, self._feed, retention_s, clock)

    @property
    def served(self) -> bool:
        """Whether a server is running `maintain`."""
        return self._committer.served

    def trouble(self) -> str | None:
        """Why a served relay cannot do its work just now, if it cannot."""
        return self.outage or self._committer.trouble()

    def close(self) -> None:
        """End every session, and take no more."""
        self.outage = _CLOSED
        self._feed.drop_all(_CLOSED)

    async def check_login(self, card: Card, *, may_follow: bool) -> None:
        """Raise as `session` would, as far as can be told before the member has said what it follows."""
        self._let_in(card, following=may_follow)
        if expiry_of(card, self._clock()) and not await self._store.mailbox(card.agent, 0, 1):
            self._let_in(card, following=False)

    @asynccontextmanager
    async def session(self, card: Card, since: int, following: Mapping[str, int]) -> AsyncIterator["Session"]:
        """A connection for an agent that is known to hold this card's key. See `Transport.connect`."""
        self._let_in(card, following=bool(following))
        reader = Reader(self._feed, card.agent, takes_mail=lambda: self._clock() < card.expires)
        sessions = self._sessions.setdefault(card.principal, {})
        sessions[reader] = card
        try:
            await reader.start(since, dict(following))
            if objection := self._objection(card, following=reader.following):
                raise Refused(objection)
            yield Session(self, card, reader)
        finally:
            reader.close("the connection is closed")
            del sessions[reader]
            if not sessions:
                del self._sessions[card.principal]

    @asynccontextmanager
    async def transfer(self, card: Card) -> AsyncIterator[Transfer]:
        """Like `session`, for blobs. An expired card may finish its conversations, and so use theirs."""
        self._let_in(card, following=True)
        self._transfers[card.principal] += 1
        try:
            yield DepotSession(self._depot, card, partial(self._check_access, card, following=True))
        finally:
            self._transfers -= Counter([card.principal])

    def _let_in(self, card: Card, *, following: bool) -> None:
        self._check_access(card, following=following)
        connections = len(self._sessions.get(card.principal, ())) + self._transfers[card.principal]
        if connections >= self._quota.connections:
            raise Disconnected(f"a principal may have {self._quota.connections:,} connections at once")

    def _check_access(self, card: Card, *, following: bool) -> None:
        if self.outage:
            raise Disconnected(self.outage)
        if objection := self._objection(card, following=following):
            raise Refused(objection)

    def _objection(self, card: Card, *, following: bool) -> str | None:
        return objection_to(card, self._admitted(), self._clock(), following=following)

    def submit(self, card: Card, reader: Reader, signed: Signed) -> asyncio.Future[None]:
        """Check and commit what the agent of one session has sent. The future ends as `Connection.append`.

        Nearly every entry can be checked on the spot, and then needs no task of its own.
        """
        reader.check_open()
        if self.served and len(signed.body) > _SLOW_TO_CHECK_BYTES:  # it may hold many cards
            return asyncio.create_task(self._check_in_thread(card, reader, signed))
        try:
            return self._accept(card, reader, *self._verify(card, signed))
        except Refused as refusal:
            refused = asyncio.get_running_loop().create_future()
            refused.set_exception(refusal)
            return refused

    async def _check_in_thread(self, card: Card, reader: Reader, signed: Signed) -> None:
        await self._accept(card, reader, *await in_thread(self._verify, card, signed))

    def _accept(
        self, card: Card, reader: Reader, write: Write, objection: str | None
    ) -> asyncio.Future[None]:
        """Commit a verified entry, once its author is known to have a seat."""
        if write.agents or write.conversation in reader.cursors:
            return self._commit(card, write, objection)
        return asyncio.create_task(self._commit_if_seated(card, write, objection))

    async def _commit_if_seated(self, card: Card, write: Write, objection: str | None) -> None:
        if not await self._store.places(card.agent, [write.conversation]):
            raise Refused(NO_SEAT)
        await self._commit(card, write, objection)

    def _commit(self, card: Card, write: Write, objection: str | None) -> asyncio.Future[None]:
        if objection := objection or self._charge(card.principal, write):
            return asyncio.create_task(self._refuse_unless_held(write.entry, objection))
        return self._committer.commit(write)

    async def _refuse_unless_held(self, signed: Signed, objection: str) -> None:
        if not await self._store.holds(signed):  # what was accepted once is never refused later
            raise Refused(objection)

    def _verify(self, sender: Card, signed: Signed) -> tuple[Write, str | None]:
        """What to write, and any objection that holds now but may not have held before."""
        if signed.signer != sender.agent:
            raise Refused("an agent may append only what it signed itself")
        try:
            if '"seats"' not in signed.body:  # the body of any other entry is base64
                entry = read_entry(signed)
                return Write(entry.conversation, signed, urgent=entry.kind != "say"), None
            opening, cards = read_opening(signed, self.verify_card)
        except Invalid as error:
            raise Refused(str(error)) from None
        if opening.relay != self.key.id:
            raise Refused("the opening names another relay")
        soonest = min(cards.values(), key=lambda card: card.expires)
        expires = soonest.expires if opening.expires is None else min(soonest.expires, opening.expires)
        write = Write(conversation_of(signed), signed, tuple(cards), expires * 1000)
        at = self._clock()
        late = f"the opening expired at {stamp(expires)}; is your clock right?" if at >= expires else None
        return write, expiry_of(soonest, at) or expiry_of(sender, at) or late

    def _charge(self, principal: str, write: Write) -> str | None:
        """Count a write against the daily quotas, or say which of them it would exceed."""
        at = self._clock()
        if write.agents and not self._openings.take(principal, 1, at):
            return f"over the quota of {self._quota.openings_per_day:,} openings a day"
        if not self._bytes.take(principal, len(write.entry.body) + RECORD_OVERHEAD_BYTES, at):
            return f"over the quota of {self._quota.bytes_per_day:,} bytes a day"
        return None

    async def maintain(self, task_status: TaskStatus[None]) -> None:
        """What a server does between requests. It has started once the store has been tried."""
        tried = anyio.Event()
        self._committer.served = True
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch_store, tried)
                await tried.wait()
                await self._probe_store()
                tasks.start_soon(self._evict)
                task_status.started()
                while True:
                    await anyio.sleep(_MAINTENANCE_S)
                    await self._probe_store()
                    with suppress(Disconnected):
                        while await self._committer.sweep():
                            await anyio.lowlevel.checkpoint()
                            await self._probe_store()
        finally:
            self._committer.served = False

    async def _probe_store(self) -> None:
        if not self.outage:
            await self._committer.probe()

    async def _watch_store(self, tried: anyio.Event) -> None:
        """Pass on what other processes commit. While the store is lost, keep members out and try again."""

        def ready() -> None:
            if self.outage not in (None, _CLOSED):
                _log.warning("the store is back")
                self.outage = None
            tried.set()

        while self.outage != _CLOSED:
            try:
                await self._store.watch(self._feed.grew, self._feed.arrived, ready)
            except Disconnected as error:
                if not self.outage:
                    _log.warning("%s", for_operator(error))
                    self.outage = str(error)
                self._feed.drop_all(self.outage)
            tried.set()
            await anyio.sleep(_RETRY_S)
        tried.set()

    async def _evict(self) -> None:
        """Keep ending the sessions of cards that would no longer be let in."""
        while True:
            await anyio.sleep(_MAINTENANCE_S)
            for sessions in self._sessions.values():
                for reader, card in sessions.items():
                    if objection := self._objection(card, following=reader.following):
                        reader.close(objection)


class Session:
    """One agent's `Connection` to the sequencer."""

    def __init__(self, sequencer: Sequencer, card: Card, reader: Reader) -> None:
        self.relay = sequencer.key.id
        self._sequencer = sequencer
        self._card = card
        self._reader = reader

    async def append(self, entry: Signed) -> None:
        await self.submit(entry)

    def submit(self, entry: Signed) -> asyncio.Future[None]:
        """Like `append`, for a caller that is no task."""
        return self._sequencer.submit(self._card, self._reader, entry)

    async def receive(self) -> Batch:
        return await self._reader.receive()

    def unfollow(self, conversation: str) -> None:
        self._reader.unfollow(conversation)

    def snooze_batches(self, conversation: str, length: int, seconds: float) -> None:
        """See `Snoozing`."""
        self._reader.snooze(conversation, length, seconds)
