"""SQLite files that belong to one principal: opening and checking them, locking them, and their failures."""

import errno
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from social_harness._errors import InputError
from social_harness._files import FilePath, file_errors

_PASSING_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_PASSING_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_UNWRITABLE_CODES = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_SQLITE_HEADER = b"SQLite format 3\0"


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

    def explained(self, path: FilePath | None) -> AbstractContextManager[None]:
        """Within this block, a failure of the database is an `InputError` that says what to do."""
        return explained(path, self.name, if_lost=self.if_lost)

    def open(self, path: FilePath | None, owner: str, *, any_thread: bool = False) -> sqlite3.Connection:
        """Connect in autocommit mode, with durable commits. With no path the database is in memory."""
        if path is not None:
            create_private(path, self.name)
        with self.explained(path):
            name = ":memory:" if path is None else Path(path).absolute()
            db = sqlite3.connect(name, isolation_level=None, check_same_thread=not any_thread)
            try:
                self._prepare(db, path, owner)
            except BaseException:
                db.close()
                raise
        return db

    def _set_up(self, db: sqlite3.Connection, owner: str) -> None:
        with transaction(db):
            if _is_empty(db):  # another process may have got there first
                for statement in self.tables:
                    db.execute(statement)
                db.execute("INSERT INTO owner VALUES (?)", [owner])
                db.execute(f"PRAGMA application_id = {self.application_id}")
                db.execute(f"PRAGMA user_version = {self.version}")

    def _prepare(self, db: sqlite3.Connection, path: FilePath | None, owner: str) -> None:
        if _is_empty(db):
            self._set_up(db, owner)
        if db.execute("PRAGMA application_id").fetchone() != (self.application_id,):
            raise _wrong_file(f"this database is not a {self.name}", path, self.name)
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != self.version:
            cause = f"{self.name} version {version} is unknown"
            raise InputError(cause, place=path, hint="upgrade social-harness")
        if db.execute("SELECT principal FROM owner").fetchone() != (owner,):
            raise _wrong_file(f"this is another principal's {self.name}", path, self.name)
        # Damage would otherwise show only when its page is needed, perhaps in the middle of a promise.
        if (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(finding.splitlines()[-1], path, self.name, self.if_lost)
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            db.execute(f"PRAGMA {setting}")


def create_private(path: FilePath, name: str) -> None:
    """Make sure that there is a file at `path`. A new one is readable by its owner alone."""
    if not os.path.lexists(path):
        with file_errors(path, "create"):
            Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(path).touch(0o600)
    if not Path(path).is_file():
        raise InputError(f"a {name} is a file, and this is not", place=path)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """One commit for all the writes in the block, which may be nested. It must not wait for other tasks."""
    if db.in_transaction:
        yield
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def try_lock(path: FilePath, wait_s: float = 0) -> sqlite3.Connection | None:
    """Take a lock that lasts until it is closed or its process dies. None if someone else holds it.

    SQLite's own lock is used, since it works on every system.
    """
    lock = None
    try:
        lock = sqlite3.connect(path, timeout=wait_s, isolation_level=None)
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if lock:
            lock.close()
        if _code(error) == sqlite3.SQLITE_BUSY:
            return None
        raise InputError(f"cannot write here: {error}", place=Path(path).parent) from None
    return lock


def may_pass(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is trouble with storage that a later try may not meet."""
    while error:
        if isinstance(error, OSError) and error.errno in _PASSING_ERRNOS:
            return True
        if isinstance(error, sqlite3.Error) and _code(error) in _PASSING_CODES:
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def explained(path: FilePath | None, name: str, *, if_lost: str = "") -> Iterator[None]:
    """Turn SQLite's complaint into an `InputError` that says what to do.

    `if_lost` says what starting afresh would cost, should the file be damaged.
    """
    try:
        yield
    except sqlite3.Error as error:
        if may_pass(error) or _code(error) in _UNWRITABLE_CODES:
            hint = "check that the disk has room, and that the file and its folder can be written"
            raise InputError(f"cannot use the {name}: {error}", place=path, hint=hint) from error
        if _code(error) is None:
            raise  # not SQLite's complaint but Python's, about a mistake of ours
        if _code(error) == sqlite3.SQLITE_NOTADB and not _was_a_database(path):
            raise _wrong_file(f"this is not a {name}: {error}", path, name) from None
        raise damaged(error, path, name, if_lost) from None


def damaged(how: object, path: FilePath | None, name: str, if_lost: str) -> InputError:
    """The error for a file that is ours, but cannot be read whole."""
    hint = f"keep this file, and put back a backup or rescue it with `.recover` in sqlite3{if_lost}"
    return InputError(f"the {name} is damaged: {how}", place=path, hint=hint)


def _is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master").fetchall()


def _code(error: sqlite3.Error) -> int | None:
    """SQLite's primary result code. The upper bits only add detail."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return None if code is None else code & 0xFF


def _was_a_database(path: FilePath | None) -> bool:
    with file_errors(path or ""), Path(path or "").open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _wrong_file(cause: str, path: FilePath | None, name: str) -> InputError:
    return InputError(cause, place=path, hint=f"name your {name}, or a file that does not exist yet")
