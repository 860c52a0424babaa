"""A relay's store in one SQLite file, or in memory."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import anyio

from social_harness._clock import in_thread
from social_harness._errors import InputError
from social_harness._files import FilePath, file_errors
from social_harness.messaging._relay._stores._sql import Sql, SqlStore, prepare
from social_harness.messaging._relay._stores._store import Page
from social_harness.messaging._wire._transport import Disconnected

T = TypeVar("T")

_VALUES_MAX = 500


class _Connection(sqlite3.Connection):
    for_update = ""

    def run(self, query: str, *values: object) -> list[Any]:
        return self.execute(query, values).fetchall()

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def among(self, query: str, values: Sequence[object], *first: object) -> list[Any]:
        rows = []
        for start in range(0, len(values), _VALUES_MAX):
            some = values[start : start + _VALUES_MAX]
            rows += self.run(query.format(f"IN ({','.join('?' * len(some))})"), *first, *some)
        return rows

    def advance(self, tips: Sequence[Sequence[object]]) -> None:
        query = "UPDATE conversations SET length = ?, head = ?, time = ?, bytes = ? WHERE arrival = ?"
        self.executemany(query, [(*tip[1:], tip[0]) for tip in tips])

    def announce(self, pages: Iterable[Page], agents: Iterable[str]) -> None:
        pass

    def atomically(self, work: Callable[[Sql], T]) -> T:
        with self:
            self.execute("BEGIN IMMEDIATE")
            return work(self)


class SqliteStore(SqlStore):
    """One process owns the file while it is open, since nothing would tell it of another's writes."""

    shared = False

    def __init__(self, path: FilePath | None, seed: bytes) -> None:
        self._in_memory = path is None
        self._turn = anyio.Lock(fast_acquire=True)  # so that waiting takes no thread
        self._in_use = threading.Lock()  # asyncio's own cancellation can leave a thread at work
        if path is not None and not os.path.lexists(path):
            with file_errors(path, "create"):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).touch(0o600)  # it holds the relay's key
        name = ":memory:" if path is None else Path(path).absolute()
        try:
            self._sql = sqlite3.connect(
                name, timeout=0, isolation_level=None, check_same_thread=False, factory=_Connection
            )
            try:
                self.seed = self._prepare(seed, path)
            except BaseException:
                self._sql.close()
                raise
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                hint = "stop the other relay; to run several, use PostgreSQL"
                raise InputError("the store is in use", place=path, hint=hint) from None
            hint = "name a relay's store, or a file that does not exist yet"
            raise InputError(f"this is no relay's store: {error}", place=path, hint=hint) from None

    def _prepare(self, seed: bytes, path: FilePath | None) -> bytes:
        self._sql.run("PRAGMA locking_mode = EXCLUSIVE")
        empty = not self._sql.run("SELECT 1 FROM sqlite_master")
        seed = self._sql.atomically(lambda sql: prepare(sql, seed, empty=empty, place=path))
        self._sql.run("PRAGMA journal_mode = WAL")
        self._sql.run("PRAGMA synchronous = FULL")  # a lost commit would look like a lying relay
        self._sql.run("PRAGMA fullfsync = ON")  # what that takes on macOS
        return seed

    async def _reading(self, work: Callable[[Sql], T]) -> T:
        # A read is bounded and uses an index, so it costs less than the hop to a thread would.
        return await self._run(lambda: work(self._sql), slow=False)

    async def _writing(self, work: Callable[[Sql], T]) -> T:
        return await self._run(lambda: self._sql.atomically(work), slow=True)

    async def _run(self, work: Callable[[], T], *, slow: bool) -> T:
        def alone() -> T:
            try:
                with self._in_use:
                    return work()
            except sqlite3.Error as error:
                raise Disconnected(f"the relay's store failed: {error}") from None

        if self._in_memory:
            return alone()
        async with self._turn:
            return await in_thread(alone) if slow else alone()

    async def watch(
        self, grew: Callable[[str, int], None], arrived: Callable[[str], None], ready: Callable[[], None]
    ) -> None:
        ready()
        await anyio.sleep_forever()

    def close(self) -> None:
        with self._in_use:
            self._sql.close()
