"""SQLite files that belong to one principal: opening and checking them, and locking them.

An open file takes three descriptors and its own caches, which is too much for a process with thousands of
principals. So a `Database` can close its file while it is idle, and open it again when it is next used.
"""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol
from urllib.parse import quote

from social_harness._clock import running_loop
from social_harness._errors import InputError
from social_harness._files import FilePath, file_errors
from social_harness._idle import closer_of
from social_harness._storage_errors import (
    OutOfReach,
    damaged,
    explained,
    out_of_descriptors,
    result_code,
    unusable,
    wrong_file,
)

_BUSY_S = 5  # that a statement waits for another connection
_CACHED_PAGES = 16  # in place of 2 MB for each open file; the system's own cache has the rest
_NOTHING = nullcontext()

_undoing: dict[object, list[Callable[[], object]]] = {}  # by database, while it has a `transaction` open


class Database(Protocol):
    """What we use of a connection in autocommit mode, and the means to have it closed between uses.

    Any statement may have to open the file again, and then raises `InputError` if it cannot.
    """

    @property
    def in_transaction(self) -> bool: ...
    def execute(self, statement: str, values: Any = ..., /) -> sqlite3.Cursor: ...
    def executemany(self, statement: str, rows: Iterable[Any], /) -> sqlite3.Cursor: ...
    def __enter__(self) -> object: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> Literal[False]: ...
    def close(self) -> None: ...

    def close_when_idle(self) -> None:
        """Close the file now unless it is held, and from now on soon after each use, in the running loop."""

    def hold(self) -> None:
        """Once open, the file stays so until `release`. Other threads must hold it while they use it."""

    def release(self) -> None: ...

    def reach(self) -> sqlite3.Connection:
        """The connection of the moment, which is made if the file is closed."""


@dataclass(frozen=True)
class Format:
    """One kind of database. Its `tables` include `owner (principal)`, which `open` fills and checks."""

    name: str
    application_id: int
    """Written in the file's header, so that nobody else's database is mistaken for one of ours."""
    version: int
    tables: Sequence[str]
    """The statements that set up a new one."""
    if_lost: str = ""
    """What starting afresh would cost, should the file be damaged."""
    one_writer: bool = False
    """Whether its user counts on being the only one to change it."""

    def explained(self, path: FilePath | None) -> AbstractContextManager[None]:
        """Within this block, a failure of the database is an `InputError` that says what to do."""
        return explained(path, self.name, if_lost=self.if_lost)

    def open(self, path: FilePath | None, owner: str, *, any_thread: bool = False) -> Database:
        """Connect in autocommit mode, with durable commits. With no path the database is in memory."""
        with self.explained(path):
            if path is not None:
                create_private(path, self.name)
                return _InFile(self, path, owner, any_thread)
            db = sqlite3.connect(
                ":memory:", isolation_level=None, check_same_thread=not any_thread, factory=_InMemory
            )
            self.prepare(db, None, owner)
            return db

    def _set_up(self, db: sqlite3.Connection, owner: str) -> None:
        with transaction(db):
            if _is_empty(db):  # another process may have got there first
                for statement in self.tables:
                    db.execute(statement)
                db.execute("INSERT INTO owner VALUES (?)", [owner])
                db.execute(f"PRAGMA application_id = {self.application_id}")
                db.execute(f"PRAGMA user_version = {self.version}")

    def prepare(self, db: sqlite3.Connection, path: FilePath | None, owner: str) -> None:
        """Make the first connection ready: set up a new database, and check all of an old one."""
        if _is_empty(db):
            self._set_up(db, owner)
        self.recognise(db, path, owner)
        # Damage would otherwise show only when its page is needed, perhaps in the middle of a promise.
        if (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(finding.splitlines()[-1], path, self.name, self.if_lost)
        db.execute("PRAGMA journal_mode = WAL")

    def recognise(self, db: sqlite3.Connection, path: FilePath | None, owner: str) -> None:
        """Raise `InputError` unless the database is of this format, and is that owner's."""
        if db.execute("PRAGMA application_id").fetchone() != (self.application_id,):
            raise wrong_file(f"this database is not a {self.name}", path, self.name)
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != self.version:
            cause = f"{self.name} version {version} is unknown"
            raise InputError(cause, place=path, hint="upgrade social-harness")
        if db.execute("SELECT principal FROM owner").fetchone() != (owner,):
            raise wrong_file(f"this is another principal's {self.name}", path, self.name)


class _InMemory(sqlite3.Connection):
    """A `Database` that has no file to close."""

    def close_when_idle(self) -> None:
        pass

    def hold(self) -> None:
        pass

    def release(self) -> None:
        pass

    def reach(self) -> sqlite3.Connection:
        return self


class _InFile:
    """A `Database` whose connection can come and go.

    An open connection stays with its file whatever happens to the name. A new one could find anything there,
    so we note what we left, and take nothing else back.
    """

    def __init__(self, format: Format, path: FilePath, owner: str, any_thread: bool) -> None:
        self._format, self._owner, self._any_thread = format, owner, any_thread
        self._path = Path(path).resolve()  # the working directory may change, or a link
        self._thread = threading.get_ident()
        self._loop: asyncio.AbstractEventLoop | None = None  # which closes it when it is idle
        self._holds = 0
        self._holding = threading.Lock()
        self._closed = False
        self._syncs = self._must_sync = True  # what the connection does at a commit, and what it should
        self._db: sqlite3.Connection | None = self._connect(lambda db: format.prepare(db, path, owner))
        self._first = self._left = self._path.stat()

    @property
    def in_transaction(self) -> bool:
        return self._db is not None and self._db.in_transaction

    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        return self.reach().execute(statement, values)

    def executemany(self, statement: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        return self.reach().executemany(statement, rows)

    def __enter__(self) -> object:
        return self.reach().__enter__()

    def __exit__(self, *raised: Any) -> Literal[False]:
        return self.reach().__exit__(*raised)

    def close(self) -> None:
        self._closed = True
        if self._loop and threading.get_ident() == self._thread:
            closer_of(self._loop).cancel(self._rest)
        db, self._db = self._db, None
        if db:
            db.close()

    def close_when_idle(self) -> None:
        self._loop = asyncio.get_running_loop()
        if not self._rest():
            self._linger()

    def hold(self) -> None:
        with self._holding:
            self._holds += 1

    def release(self) -> None:
        with self._holding:
            self._holds -= 1
        if not self._holds:
            self._linger()

    def reach(self) -> sqlite3.Connection:
        if (db := self._db) is None:
            db = self._db = self._reopen()
            self._syncs = True
        if self._syncs != self._must_sync and not db.in_transaction:
            db.execute(f"PRAGMA synchronous = {'FULL' if self._must_sync else 'NORMAL'}")
            self._syncs = self._must_sync
        if not self._holds:
            self._linger()
        return db

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        before, self._must_sync = self._must_sync, False
        try:
            yield
        finally:
            self._must_sync = before

    def _linger(self) -> None:
        if not (self._loop and self._db):
            return
        if running_loop() is self._loop:
            closer_of(self._loop).close_later(self._rest)
        else:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._linger)

    def _rest(self) -> bool:
        """Close the connection unless it is held, in which case its release will see to that.

        A file's one writer empties the write-ahead log first. Otherwise a reader that outlasts us would do
        it, and so change the file. If a reader or a full disk is in the way, the connection stays for now.
        """
        with self._holding:
            if self._holds or not self._db:
                return True
            if self._db.in_transaction or (self._format.one_writer and not _checkpoint(self._db)):
                return False
            with suppress(OSError):  # it has gone, which the next use will report
                self._left = self._path.stat()
            self._db.close()
            self._db = None
        return True

    def _reopen(self) -> sqlite3.Connection:
        name = self._format.name
        if self._closed:
            raise sqlite3.ProgrammingError("Cannot operate on a closed database.")
        if not self._any_thread and threading.get_ident() != self._thread:
            raise sqlite3.ProgrammingError(f"the {name} can be used only in the thread that opened it")
        with self._format.explained(self._path):
            try:
                self._check_unchanged()
                return self._connect(lambda db: self._format.recognise(db, self._path, self._owner))
            except (OSError, sqlite3.Error) as error:
                if isinstance(error, sqlite3.Error) and result_code(error) != sqlite3.SQLITE_CANTOPEN:
                    raise
                raise unusable(error, self._path, name, OutOfReach) from error

    def _check_unchanged(self) -> None:
        try:
            found, left = self._path.stat(), self._left
        except (FileNotFoundError, NotADirectoryError):
            raise self._lost("deleted or moved") from None
        if not os.path.samestat(found, self._first):
            raise self._lost("replaced")
        if self._format.one_writer and (found.st_size, found.st_mtime_ns) != (left.st_size, left.st_mtime_ns):
            raise self._lost("changed by another program")

    def _lost(self, how: str) -> InputError:
        hint = "close the harness, put the right file there, and open the harness again"
        cause = f"the {self._format.name} was {how} while its harness was running"
        return InputError(cause, place=self._path, hint=hint)

    def _connect(self, check: Callable[[sqlite3.Connection], None]) -> sqlite3.Connection:
        address = f"file:{quote(os.fsencode(self._path), safe='')}?mode=rw"  # which never creates a file
        db = sqlite3.connect(
            address, timeout=_BUSY_S, isolation_level=None, check_same_thread=not self._any_thread, uri=True
        )
        try:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")
            db.execute(f"PRAGMA cache_size = {_CACHED_PAGES}")
            check(db)
        except BaseException:
            db.close()
            raise
        return db


@contextmanager
def held(db: Database) -> Iterator[None]:
    """Keep a database from being closed for idleness during this block."""
    db.hold()
    try:
        yield
    finally:
        db.release()


def create_private(path: FilePath, name: str) -> None:
    """Make sure that there is a file at `path`. A new one is readable by its owner alone."""
    if not os.path.lexists(path):
        with file_errors(path, "create"):
            Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(path).touch(0o600)
    if not Path(path).is_file():
        raise InputError(f"a {name} is a file, and this is not", place=path)


def is_in_memory(db: Database) -> bool:
    return isinstance(db, _InMemory)


def unsynced(db: Database) -> AbstractContextManager[None]:
    """Commits in this block do not wait for the disk. The block must not wait for other tasks.

    They survive a crash of the process. The write-ahead log is synced as a whole, so from the next ordinary
    commit on they survive a power cut too. It is for what nobody acts on before then.
    """
    return db.unsynced() if isinstance(db, _InFile) else _NOTHING


def transaction(db: Database | sqlite3.Connection) -> AbstractContextManager[None]:
    """One commit for all the writes in the block, which may be nested. It must not wait for other tasks."""
    return _NOTHING if db.in_transaction else _Transaction(db)


class _Transaction:
    """What `transaction` gives if none is open. A failure also runs what was given to `on_rollback`."""

    def __init__(self, db: Database | sqlite3.Connection) -> None:
        self._db = db

    def __enter__(self) -> None:
        self._db.execute("BEGIN IMMEDIATE")
        _undoing[self._db] = []

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        undoing = _undoing.pop(self._db, [])
        try:
            self._db.__exit__(kind, error, traceback)  # which commits, or else rolls back
            if kind is None:
                undoing.clear()
        finally:
            for undo in reversed(undoing):
                undo()


def on_rollback(db: Database, undo: Callable[[], object]) -> None:
    """For whoever mirrors a write in memory: call `undo` if the `transaction` that is open fails."""
    if (undoing := _undoing.get(db)) is not None:
        undoing.append(undo)


def try_lock(path: FilePath, wait_s: float = 0) -> sqlite3.Connection | None:
    """Take a lock that lasts until it is closed or its process dies. None if someone else holds it.

    SQLite's own lock is used, since it works on every system.
    """
    lock = None
    try:
        lock = sqlite3.connect(path, timeout=wait_s, isolation_level=None)
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("PRAGMA cache_size = 0")  # or SQLite would set 90 KB aside for pages that we never read
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if lock:
            lock.close()
        if result_code(error) == sqlite3.SQLITE_BUSY:
            return None
        if shortage := out_of_descriptors(path):
            raise shortage from None
        raise InputError(f"cannot write here: {error}", place=Path(path).parent) from None
    return lock


def _checkpoint(db: sqlite3.Connection) -> bool:
    """Move all of the write-ahead log into the database's own file, if that can be done without waiting."""
    try:
        db.execute("PRAGMA busy_timeout = 0")
        try:
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            db.execute(f"PRAGMA busy_timeout = {_BUSY_S * 1000}")
    except sqlite3.Error:
        return False


def _is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master").fetchall()
