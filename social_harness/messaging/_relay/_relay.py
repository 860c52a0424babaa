"""The relay: it checks entries, puts them in one order, and says so once that is durable."""

import logging
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

import anyio
from anyio.abc import TaskStatus

from social_harness._clock import Clock, in_thread, now
from social_harness._errors import Error, InputError, Invalid, Refused
from social_harness._files import FilePath
from social_harness._times import Duration, seconds, stamp
from social_harness.identity import Card, Contacts, Identity, Signed
from social_harness.identity._internal import Key, Random
from social_harness.messaging._relay._feed import Feed, Reader
from social_harness.messaging._relay._quota import Quota, TokenBucket
from social_harness.messaging._relay._stores._sqlite import SqliteStore
from social_harness.messaging._relay._stores._store import Store, Write
from social_harness.messaging._wire._entries import (
    RECORD_OVERHEAD_BYTES,
    conversation_of,
    read_entry,
    read_opening,
)
from social_harness.messaging._wire._transport import Batch, Connection, Disconnected

_DAY_S = 86400
_GROUP_MAX = 500
_GATHER_S = 0.004  # a commit costs as much CPU as several appends, so a busy server waits for company
_CHORES_S = 1
_RETRY_S = 0.25
_SLOW_TO_CHECK_BYTES = 32 << 10
_CLOSED = "the relay is closed"
_NO_SEAT = "this relay has no such conversation in which you have a seat"

_log = logging.getLogger("social_harness.relay")


@dataclass(eq=False, slots=True)
class _Pending:
    write: Write
    done: bool = False
    error: Error | None = None


class Relay:
    """A relay inside this process. Its store, which also keeps its key, is memory, a SQLite file, or a
    `postgresql://` URL. A relay on PostgreSQL works only inside `serve`.

    With `admit`, only those contacts and whoever they vouch for may connect. With `retention`, a
    conversation is deleted once it has been idle for that long.
    """

    def __init__(
        self,
        store: FilePath | None = None,
        *,
        admit: Contacts | None = None,
        quota: Quota | None = None,
        retention: Duration | None = None,
        clock: Clock = now,
        random: Random = os.urandom,
    ) -> None:
        self._retention_s = None if retention is None else seconds(retention)
        if self._retention_s == 0:
            raise InputError("a retention of 0 would keep nothing", hint="leave it out to keep everything")
        for place, value, kind in ("admit", admit, Contacts), ("quota", quota, Quota):
            if value is not None and not isinstance(value, kind):
                raise InputError(f"expected {kind.__name__}(...), not {value!r:.70}", place=place)
        self.admit, self._quota, self._clock = admit, quota or Quota(), clock
        self._bytes = TokenBucket(self._quota.bytes_per_day, _DAY_S)
        self._openings = TokenBucket(self._quota.openings_per_day, _DAY_S)
        self._sessions: dict[str, dict[Reader, Card]] = {}  # by principal
        self._verify_card = lru_cache(maxsize=2048)(Card.verify)
        self._store = _open(store, random(32))
        self._key = Key(self._store.seed)
        self._feed = Feed(self._store, self._key)
        self._queue: dict[_Pending, None] = {}
        self._committing: anyio.Event | None = None
        self._sweep_at = 0.0
        self._down: str | None = None
        self._served = self._busy = False

    @property
    def key(self) -> str:
        """The public key that signs this relay's receipts."""
        return self._key.id

    def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AbstractAsyncContextManager[Connection]:
        if self._store.shared and not self._served:
            hint = "run `social-harness relay serve` on it, and give members its ws:// address"
            raise InputError("a relay on PostgreSQL must be served", hint=hint)
        return self._session(identity.card, since, following)

    def close(self) -> None:
        """Break every connection and let go of the store."""
        self._down = _CLOSED
        self._feed.drop_all(self._down)
        self._store.close()

    async def _maintain(self, task_status: TaskStatus[None]) -> None:
        """What a server does between requests. Has started once the store has been tried."""
        tried = anyio.Event()
        self._served = True
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch, tried)
                await tried.wait()
                task_status.started()
                while True:
                    await anyio.sleep(_CHORES_S)
                    self._evict()
                    with suppress(Disconnected):
                        while await self._sweep():
                            await anyio.lowlevel.checkpoint()
        finally:
            self._served = False

    async def _watch(self, tried: anyio.Event) -> None:
        def ready() -> None:
            if self._down not in (None, _CLOSED):
                _log.warning("the store is back")
                self._down = None
            tried.set()

        while self._down != _CLOSED:
            try:
                await self._store.watch(self._feed.grew, self._feed.arrived, ready)
            except Disconnected as error:
                if not self._down:
                    _log.warning("%s", _in_full(error))
                    self._down = str(error)
                self._feed.drop_all(self._down)
            tried.set()
            await anyio.sleep(_RETRY_S)
        tried.set()

    def _evict(self) -> None:
        """A card that has expired or been revoked loses the connections that it has."""
        for sessions in self._sessions.values():
            for reader, card in sessions.items():
                if objection := self._objection(card):
                    reader.close(objection)

    @asynccontextmanager
    async def _session(
        self, card: Card, since: int, following: Mapping[str, int]
    ) -> AsyncIterator[Connection]:
        self._let_in(card)
        reader = Reader(self._feed, card.agent)
        sessions = self._sessions.setdefault(card.principal, {})
        sessions[reader] = card
        try:
            await reader.start(since, dict(following))
            yield _Session(self, card, reader)
        finally:
            reader.close("the connection is closed")
            del sessions[reader]
            if not sessions:
                del self._sessions[card.principal]

    def _let_in(self, card: Card) -> None:
        if self._down:
            raise Disconnected(self._down)
        if objection := self._objection(card):
            raise Refused(objection)
        if len(self._sessions.get(card.principal, ())) >= self._quota.connections:
            raise Disconnected(f"a principal may have {self._quota.connections:,} connections at once")

    def _objection(self, card: Card) -> str | None:
        at, admit = self._clock(), self.admit
        if admit is not None and (not admit.knows(card, at) or admit.revoked(card, at)):
            return f"this relay does not admit {card.principal}"
        return _expiry(card, at)

    async def _append(self, card: Card, reader: Reader, signed: Signed) -> None:
        reader.check()
        if signed.signer != card.agent:
            raise Refused("an agent may append only what it signed itself")
        try:
            slow = self._served and len(signed.body) > _SLOW_TO_CHECK_BYTES  # it may hold many cards
            write, objection = await in_thread(self._check, signed) if slow else self._check(signed)
        except Invalid as error:
            raise Refused(str(error)) from None
        seated = write.agents or write.conversation in reader.cursors
        if not seated and not await self._store.places(card.agent, [write.conversation]):
            raise Refused(_NO_SEAT)
        if not (objection := objection or self._charge(card.principal, write)):
            await self._commit(write)
        elif not await self._store.holds(signed):  # what was accepted once is never refused later
            raise Refused(objection)

    def _check(self, signed: Signed) -> tuple[Write, str | None]:
        """What to write, and any objection that holds now but may not have held before."""
        if '"seats"' not in signed.body:  # the body of any other entry is base64
            return Write(read_entry(signed).conversation, signed), None
        opening, cards = read_opening(signed, self._verify_card)
        if opening.relay != self.key:
            raise Invalid("the opening names another relay")
        first = min(cards.values(), key=lambda card: card.expires)
        expires = first.expires if opening.expires is None else min(first.expires, opening.expires)
        write, at = Write(conversation_of(signed), signed, tuple(cards), expires * 1000), self._clock()
        late = f"the opening expired at {stamp(expires)}; is your clock right?" if at >= expires else None
        return write, _expiry(first, at) or late

    def _charge(self, principal: str, write: Write) -> str | None:
        at = self._clock()
        if write.agents and not self._openings.take(principal, 1, at):
            return f"over the quota of {self._quota.openings_per_day:,} openings a day"
        if not self._bytes.take(principal, len(write.entry.body) + RECORD_OVERHEAD_BYTES, at):
            return f"over the quota of {self._quota.bytes_per_day:,} bytes a day"
        return None

    async def _commit(self, write: Write) -> None:
        """Group commit with no task of its own: whoever finds the store idle writes for all who wait."""
        pending = _Pending(write)
        self._queue[pending] = None
        try:
            while not pending.done:
                if self._committing:
                    await self._committing.wait()
                    continue
                self._committing = finished = anyio.Event()
                try:
                    await anyio.sleep(_GATHER_S if self._busy else 0)  # lets others join
                    with anyio.CancelScope(shield=True):
                        await self._commit_group()
                finally:
                    self._committing = None
                    finished.set()
        finally:
            self._queue.pop(pending, None)
        if pending.error:
            raise pending.error

    async def _commit_group(self) -> None:
        group = list(self._queue)[:_GROUP_MAX]
        for pending in group:
            del self._queue[pending]
        self._busy = self._served and 1 < len(group) < _GROUP_MAX
        topics = {p.write.conversation: self._feed.topics.get(p.write.conversation) for p in group}
        try:
            await self._sweep()
            pages, gone = await self._store.commit([p.write for p in group], self._clock())
        except BaseException as error:  # it may have been written all the same, and nobody told
            why = str(error) if isinstance(error, Disconnected) else "a commit was interrupted"
            if self._served:
                _log.warning("a commit failed: %s", _in_full(error))
            self._feed.drop_all(why)
            for pending in group:
                pending.done, pending.error = True, Disconnected(why)
            raise
        for page in pages:
            self._feed.committed(page, topics[page.conversation])
        for pending in group:
            pending.done = True
            if pending.write.conversation in gone:
                pending.error = Refused("the conversation is older than this relay's retention")
            for agent in pending.write.agents:
                self._feed.arrived(agent)

    async def _sweep(self) -> bool:
        """Delete some of what has been idle too long, if that is due. Returns whether there is more."""
        if not self._retention_s or (at := self._clock()) < self._sweep_at:
            return False
        more = await self._store.expire(int((at - self._retention_s) * 1000), int(at * 1000))
        self._sweep_at = at if more else at + min(self._retention_s / 10, 3600)
        return more


def _open(store: FilePath | None, seed: bytes) -> Store:
    url = store.strip() if isinstance(store, str) else ""
    if not (scheme := re.match(r"([A-Za-z][\w+.-]+)://", url)):
        return SqliteStore(store, seed)
    if scheme[1].lower() not in ("postgresql", "postgres"):
        hint = "give the path of a file, or a postgresql:// URL"
        raise InputError(f"a relay cannot keep its store in {scheme[0]}", hint=hint)
    try:
        from social_harness.messaging._relay._stores._postgres import PostgresStore
    except ImportError:
        hint = "install social-harness with its `postgres` extra"
        raise InputError("a PostgreSQL store needs psycopg", hint=hint) from None
    return PostgresStore("postgresql://" + url[scheme.end() :], seed)


def _in_full(error: BaseException) -> str:
    """With the notes, which are for the operator and not for members."""
    return ": ".join([str(error), *getattr(error, "__notes__", ())])


def _expiry(card: Card, at: float) -> str | None:
    try:
        card.check(at)
    except Invalid as error:
        return str(error)
    return None


class _Session:
    def __init__(self, relay: Relay, card: Card, reader: Reader) -> None:
        self.relay = relay.key
        self._relay, self._card, self._reader = relay, card, reader

    async def append(self, entry: Signed) -> None:
        await self._relay._append(self._card, self._reader, entry)

    async def receive(self) -> Batch:
        return await self._reader.receive()

    def unfollow(self, conversation: str) -> None:
        self._reader.unfollow(conversation)
