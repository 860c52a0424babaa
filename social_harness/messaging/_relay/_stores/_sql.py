"""The tables and queries that the SQLite and PostgreSQL stores share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from social_harness._errors import InputError
from social_harness.identity import Signed
from social_harness.messaging._relay._stores import _sql_blobs as blobs
from social_harness.messaging._relay._stores._arrivals import ArrivalCounter
from social_harness.messaging._relay._stores._store import (
    PAGE_BYTES_MAX,
    PAGE_RECORDS_MAX,
    Page,
    Place,
    Write,
)
from social_harness.messaging._wire._blobs import Blob
from social_harness.messaging._wire._entries import Record, next_head
from social_harness.messaging._wire._transport import Disconnected

T = TypeVar("T")

VERSION = 1

_TABLES = (
    "CREATE TABLE relay (version INTEGER NOT NULL, seed BYTEA NOT NULL, arrivals BIGINT NOT NULL)",
    """CREATE TABLE conversations (
        id TEXT PRIMARY KEY, arrival BIGINT NOT NULL UNIQUE, expires BIGINT NOT NULL,
        length BIGINT NOT NULL, head TEXT NOT NULL, time BIGINT NOT NULL, bytes BIGINT NOT NULL)""",
    "CREATE TABLE seats (agent TEXT, arrival BIGINT, PRIMARY KEY (agent, arrival))",
    "CREATE INDEX seats_by_arrival ON seats (arrival)",
    # `bytes` is a running total, so that a page can be bounded before its bodies are fetched.
    """CREATE TABLE records (
        arrival BIGINT, seq BIGINT, bytes BIGINT NOT NULL, time BIGINT NOT NULL, head TEXT NOT NULL,
        signer TEXT NOT NULL, signature BYTEA NOT NULL UNIQUE, body TEXT NOT NULL,
        PRIMARY KEY (arrival, seq))""",
    "CREATE TABLE expired (id TEXT PRIMARY KEY, expires BIGINT NOT NULL)",
)
_PLACES = "SELECT id, arrival, length FROM seats JOIN conversations USING (arrival) WHERE agent = ?"
_SWEEP_MAX = 100
_SEED_BYTES = 32
_INDEX_BYTES = 128 << 10  # more than a commit writes beside its entries
_PROBE_BYTES_MAX = 2 << 20

IF_LOST = "; it holds the relay's key, without which no open conversation or pinned member can go on"
"""Ends every hint about a damaged store, so that nobody starts afresh unawares."""


class Sql(Protocol):
    """A connection. Parameters are written `?`."""

    for_update: str  # the clause that locks selected rows

    def run(self, query: str, *values: object) -> list[Any]:
        """Run one statement, and return its rows."""

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        """Add rows that give every column in order."""

    def among(self, query: str, values: Sequence[object], *first: object) -> list[Any]:
        """Run a query in which `{}` tests for being one of `values`."""

    def advance(self, tips: Sequence[Sequence[object]]) -> None:
        """Set the length, head, time and bytes of conversations. Each row starts with the arrival."""

    def announce(self, pages: Iterable[Page], agents: Iterable[str]) -> None:
        """Tell other processes, if and when this transaction commits."""


def prepare(sql: Sql, seed: bytes, *, empty: bool, place: object) -> bytes:
    """Make the tables that are missing, and return the seed that the store keeps."""
    if empty:
        for table in _TABLES:
            sql.run(table)
        sql.insert("relay", [(VERSION, seed, 0)])
    versions = [row[0] for row in sql.run("SELECT version FROM relay")]
    if versions and versions[0] != VERSION:
        raise InputError(
            f"schema version {versions[0]} is unknown", place=place, hint="upgrade social-harness"
        )
    seeds = [row[0] for row in sql.run("SELECT seed FROM relay")]
    if not seeds or not isinstance(seeds[0], bytes) or len(seeds[0]) != _SEED_BYTES:
        hint = f"keep this store, and put back a backup{IF_LOST}"
        raise InputError("the relay's store is damaged: its key cannot be read", place=place, hint=hint)
    blobs.add_tables(sql)
    return seeds[0]


class _Tip(NamedTuple):
    """Where a conversation's log ends."""

    arrival: int
    length: int = 0
    head: str = ""
    time: int = 0
    bytes: int = 0


class SqlStore(ABC):
    """All of `Store` that does not depend on the database. It is `new` if this process made its tables."""

    def __init__(self, seed: bytes, *, new: bool) -> None:
        self.seed = seed
        self._arrivals = ArrivalCounter(new_store=new)
        self._probe_bytes = 0

    @abstractmethod
    async def _reading(self, work: Callable[[Sql], T]) -> T:
        """Run `work`, which changes nothing."""

    @abstractmethod
    async def _writing(self, work: Callable[[Sql], T]) -> T:
        """Run `work` in one durable transaction."""

    async def commit(self, writes: Sequence[Write], at: float) -> tuple[list[Page], set[str]]:
        try:
            return await self._writing(lambda sql: _commit(sql, writes, at, self._arrivals))
        except Disconnected:
            # A nearly full disk may still take a small write, which would prove nothing.
            size = sum(len(write.entry.body) for write in writes)
            self._probe_bytes = min(size + _INDEX_BYTES, _PROBE_BYTES_MAX)
            raise

    async def probe(self) -> None:
        await self._writing(self._write_and_delete)
        self._probe_bytes = 0

    def _write_and_delete(self, sql: Sql) -> None:
        """Add a record to no conversation, and delete it. It is random, so that it cannot be compressed."""
        seq = int.from_bytes(os.urandom(6))  # so that processes do not wait for each other's
        body = os.urandom(self._probe_bytes // 2).hex()
        sql.insert("records", [(0, seq, 0, 0, "", "", os.urandom(16), body)])
        sql.run("DELETE FROM records WHERE arrival = 0 AND seq = ?", seq)

    async def holds(self, entry: Signed) -> bool:
        query = "SELECT 1 FROM records WHERE signature = ?"
        return bool(await self._reading(lambda sql: sql.run(query, entry.signature)))

    async def read(self, conversation: str, seq: int) -> tuple[Page | None, int]:
        return await self._reading(lambda sql: _read(sql, conversation, seq))

    async def places(self, agent: str, conversations: Collection[str]) -> list[Place]:
        query, ids = _PLACES + " AND id {}", list(conversations)
        return await self._reading(lambda sql: [Place(*row) for row in sql.among(query, ids, agent)])

    async def mailbox(self, agent: str, since: int, count: int) -> list[Place]:
        query = _PLACES + " AND arrival > ? ORDER BY arrival LIMIT ?"
        return await self._reading(lambda sql: [Place(*row) for row in sql.run(query, agent, since, count)])

    async def arrivals(self) -> int:
        return int(await self._reading(lambda sql: sql.run("SELECT arrivals FROM relay")[0][0]))

    async def expire(self, before: int, time: int) -> bool:
        return await self._writing(lambda sql: _expire(sql, before, time))

    async def has_conversation(self, conversation: str) -> bool:
        query = "SELECT 1 FROM conversations WHERE id = ?"
        return bool(await self._reading(lambda sql: sql.run(query, conversation)))

    async def has_blob(self, name: str) -> bool:
        return bool(await self._reading(lambda sql: sql.run("SELECT 1 FROM blobs WHERE name = ?", name)))

    async def put_piece(self, agent: str, blob: Blob, number: int, piece: bytes, time: int) -> bool:
        return await self._writing(lambda sql: blobs.put_piece(sql, agent, blob, number, piece, time))

    async def piece(self, agent: str, blob: Blob, number: int) -> bytes | None:
        return await self._reading(lambda sql: blobs.piece(sql, agent, blob, number))

    async def sweep_blobs(self, time: int) -> bool:
        if found := await self._reading(lambda sql: blobs.any_unwanted(sql, time)):
            await self._writing(lambda sql: blobs.sweep(sql, time))
        return found


def _commit(
    sql: Sql, writes: Sequence[Write], at: float, counter: ArrivalCounter
) -> tuple[list[Page], set[str]]:
    """The transaction of `Store.commit`."""
    # Locks are taken in one order, the counter and then conversations by id, so there is no deadlock.
    # The counter stays locked until the commit, which is what makes arrivals visible in order.
    opened = [write.conversation for write in writes if write.agents]
    arrivals = sql.run("SELECT arrivals FROM relay" + sql.for_update)[0][0] if opened else 0
    ids = sorted({write.conversation for write in writes})
    query = "SELECT id, arrival, length, head, time, bytes FROM conversations WHERE id {} ORDER BY id"
    tips = {row[0]: _Tip(*row[1:]) for row in sql.among(query + sql.for_update, ids)}
    gone = {row[0] for row in sql.among("SELECT id FROM expired WHERE id {}", opened)}
    query = "SELECT signature FROM records WHERE signature {}"
    held = {row[0] for row in sql.among(query, [write.entry.signature for write in writes])}

    pages: dict[str, Page] = {}
    conversations = []
    records = []
    seats: list[tuple[str, int]] = []
    for write in writes:
        key = write.conversation
        entry = write.entry
        if entry.signature in held:
            continue
        if key not in tips:
            if key in gone or not write.agents:
                gone.add(key)
                continue
            arrivals = counter.after(arrivals, at)
            tips[key] = _Tip(arrivals)
            conversations.append((key, arrivals, write.expires, *tips[key][1:]))
            seats += [(agent, arrivals) for agent in write.agents]
        held.add(entry.signature)
        arrival, seq, head, latest, size = tips[key]
        page = pages.setdefault(key, Page(key, arrival, seq, [], [head]))
        record = Record(max(int(at * 1000), latest), entry)
        head = next_head(head, seq, record)
        size += len(entry.body)
        tips[key] = _Tip(arrival, seq + 1, head, record.time, size)
        records.append((arrival, seq, size, record.time, head, entry.signer, entry.signature, entry.body))
        page.records.append(record)
        page.heads.append(head)

    if conversations:
        sql.run("UPDATE relay SET arrivals = ?", arrivals)
        sql.insert("conversations", conversations)
        sql.insert("seats", seats)
    if records:
        sql.insert("records", records)
        sql.advance([tips[key] for key in pages])
        sql.announce(pages.values(), {agent for agent, _ in seats})
    return list(pages.values()), gone


def _read(sql: Sql, conversation: str, seq: int) -> tuple[Page | None, int]:
    """`Store.read` in one query, so that the page and the length agree."""
    rows = sql.run(
        """SELECT c.arrival, c.length, r.time, r.signer, r.body, r.signature, prior.head, r.head
        FROM conversations c
        LEFT JOIN records prior ON prior.arrival = c.arrival AND prior.seq = ?
        LEFT JOIN records r ON r.arrival = c.arrival AND r.seq >= ? AND r.seq < ?
            AND r.bytes <= COALESCE(prior.bytes, 0) + ?
        WHERE c.id = ? ORDER BY r.seq""",
        *(seq - 1, seq, seq + PAGE_RECORDS_MAX, PAGE_BYTES_MAX, conversation),
    )
    if not rows:
        return None, 0
    arrival, length, *_, previous, head = rows[-1]
    if head is None:
        return None, length
    records = [Record(row[2], Signed(*row[3:6])) for row in rows]
    return Page(conversation, arrival, seq, records, [previous or "", *(row[7] for row in rows)]), length


def _expire(sql: Sql, before: int, time: int) -> bool:
    """The transaction of `Store.expire`."""
    sql.run("SELECT arrivals FROM relay" + sql.for_update)  # keeps out openings and other sweeps
    query = "SELECT id, expires, arrival FROM conversations WHERE time < ? ORDER BY id LIMIT ?"
    old = sql.run(query + sql.for_update, before, _SWEEP_MAX)
    sql.insert("expired", [row[:2] for row in old])
    blobs.orphan(sql, [row[0] for row in old])
    for table in "records", "seats", "conversations":
        sql.among(f"DELETE FROM {table} WHERE arrival {{}}", [row[2] for row in old])
    sql.run("DELETE FROM expired WHERE expires < ?", time - 86_400_000)  # a day's grace for slow clocks
    return len(old) == _SWEEP_MAX
