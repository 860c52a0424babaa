"""A relay's store in one SQLite file, or in memory."""

import logging
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import anyio

from social_harness._clock import in_thread
from social_harness._errors import InputError
from social_harness._files import FilePath, file_errors
from social_harness._sqlite import create_private
from social_harness._storage_errors import damaged, explained, may_pass
from social_harness.messaging._relay._stores._sql import IF_LOST, Sql, SqlStore, prepare
from social_harness.messaging._relay._stores._store import Page
from social_harness.messaging._wire._transport import Disconnected

T = TypeVar("T")

_VALUES_MAX = 500
_WATCH_S = 1
_NAME = "relay's store"
_HEADER = b"SQLite format 3\0"
_USUAL_PAGE_BYTES = 4096
_RESCUE = f"keep this file, and put back a backup or rescue it with `.recover` in sqlite3{IF_LOST}"

_log = logging.getLogger("social_harness.relay")


class _Connection(sqlite3.Connection):
    """The `Sql` of SQLite."""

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
        pass  # no other process shares the file

    def atomically(self, work: Callable[[Sql], T]) -> T:
        """Run `work` in one transaction."""
        with self:
            self.execute("BEGIN IMMEDIATE")
            return work(self)


class SqliteStore(SqlStore):
    """The `Store` in SQLite. One process owns the file, since nothing would tell it of another's writes."""

    shared = False

    def __init__(self, path: FilePath | None, seed: bytes) -> None:
        self._path = path
        self._turn = anyio.Lock(fast_acquire=True)  # so that waiting takes no thread
        self._in_use = threading.Lock()  # asyncio's own cancellation can leave a thread at work
        self._damage: str | None = None
        if path is not None:
            _check_length(path)
            create_private(path, _NAME)  # it holds the relay's key
        name = ":memory:" if path is None else Path(path).absolute()
        with explained(path, _NAME, if_lost=IF_LOST):
            self._sql = sqlite3.connect(
                name, timeout=0, isolation_level=None, check_same_thread=False, factory=_Connection
            )
            try:
                self._prepare(seed)
            except BaseException as error:
                self._sql.close()
                if refusal := _refusal(error, path):
                    raise refusal from None
                raise
        if path is None:  # nobody has to close a relay in memory, and from 3.13 Python would warn of it
            weakref.finalize(self, self._sql.close).atexit = False

    def _prepare(self, seed: bytes) -> None:
        """Take the file for this process, and make its tables if it has none."""
        self._sql.run("PRAGMA locking_mode = EXCLUSIVE")
        empty = not self._sql.run("SELECT 1 FROM sqlite_master")
        seed = self._sql.atomically(lambda sql: prepare(sql, seed, empty=empty, place=self._path))
        self._sql.run("PRAGMA journal_mode = WAL")
        self._sql.run("PRAGMA synchronous = FULL")  # a lost commit would look like a lying relay
        self._sql.run("PRAGMA fullfsync = ON")  # what that takes on macOS
        super().__init__(seed, new=empty)

    async def _reading(self, work: Callable[[Sql], T]) -> T:
        # A read is bounded and uses an index, so it costs less than the hop to a thread would.
        return await self._run(lambda: work(self._sql), slow=False)

    async def _writing(self, work: Callable[[Sql], T]) -> T:
        return await self._run(lambda: self._sql.atomically(work), slow=True)

    async def _run(self, work: Callable[[], T], *, slow: bool) -> T:
        """Run `work` with the connection to itself, and in a thread if it is `slow`."""

        def alone() -> T:
            with self._in_use:
                if self._damage:
                    raise Disconnected(self._damage)
                try:
                    return work()
                except sqlite3.Error as error:
                    raise self._failed(error) from None

        if self._path is None:
            return alone()
        async with self._turn:
            return await in_thread(alone) if slow else alone()

    def _failed(self, error: sqlite3.Error) -> Disconnected:
        """What to tell members. Damage ends all use of the file, since writing on would spread it."""
        if not _shows_damage(error):
            return Disconnected(f"the {_NAME} failed: {error}")
        self._damage = f"the {_NAME} is damaged"
        hint = f"stop the relay, {_RESCUE}"
        _log.error("%s", InputError(f"{self._damage}: {error}", place=self._path, hint=hint))
        return Disconnected(self._damage)

    async def watch(
        self, grew: Callable[[str, int], None], arrived: Callable[[str], None], ready: Callable[[], None]
    ) -> None:
        if not self._damage:
            ready()
        while not self._damage:
            await anyio.sleep(_WATCH_S)
        raise Disconnected(self._damage)

    def close(self) -> None:
        with self._in_use:
            self._sql.close()


def _check_length(path: FilePath) -> None:
    """Refuse a file that was cut short where SQLite would not notice, and would write over the rest."""
    with file_errors(path):
        if Path(path).is_dir():
            raise InputError(f"this is no {_NAME}, but a folder", place=path, hint="name a file")
        if not Path(path).is_file():
            return
        size = Path(path).stat().st_size
        # SQLite mends a write that was cut off from the write-ahead log.
        has_wal = _has_content(Path(f"{Path(path).resolve()}-wal"))
    if size == 0 and has_wal:
        cause = f"the {_NAME} is damaged: it is empty, though its -wal file is not"
        raise InputError(cause, place=path, hint=f"keep both files, and put back a backup{IF_LOST}")
    if size == 0:  # which is also how some people make a new store
        _log.warning("%s is empty, so the relay gets a new key; if it held a store, put back a backup", path)
    elif not has_wal and _ends_within_page(path, size):
        raise damaged("it ends within a page", path, _NAME, IF_LOST)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _ends_within_page(path: FilePath, size: int) -> bool:
    """Whether the file begins as a database, and its size is no multiple of the page size in its header."""
    if size % _USUAL_PAGE_BYTES == 0:
        return False  # and left unopened, since closing a file drops the locks that this process has on it
    with file_errors(path), Path(path).open("rb") as file:
        start = file.read(len(_HEADER))
        page_bytes = int.from_bytes(file.read(2))  # 1 stands for 65,536
    return _HEADER.startswith(start) and (page_bytes <= 1 or size % page_bytes != 0)


def _refusal(error: BaseException, path: FilePath | None) -> InputError | None:
    """What to say of a file that cannot be opened as a store, where `explained` would mislead."""
    if not isinstance(error, sqlite3.Error | UnicodeDecodeError):
        return None
    code = getattr(error, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_BUSY:
        hint = "stop the other relay; to run several, use PostgreSQL"
        return InputError("the store is in use", place=path, hint=hint)
    if may_pass(error):
        return None
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):  # a lost header or table looks just the same
        hint = f"check the name; if it is the right one, {_RESCUE}"
        return InputError(f"this is no {_NAME}, or it is damaged: {error}", place=path, hint=hint)
    return damaged(error, path, _NAME, IF_LOST)


def _shows_damage(error: sqlite3.Error) -> bool:
    name = getattr(error, "sqlite_errorname", None)
    if name is None:  # Python's own complaint: about text that is not UTF-8, or about a closed connection
        return isinstance(error, sqlite3.OperationalError)
    return bool(name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")))
