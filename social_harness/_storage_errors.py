"""What a failure of storage means: whether a later try may work, and what to tell the user."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from social_harness._errors import InputError
from social_harness._files import OPEN_FILES_HINT, FilePath, file_errors

_PASSING_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_PASSING_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_UNWRITABLE_CODES = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM)
_SQLITE_HEADER = b"SQLite format 3\0"
_DESCRIPTORS = 3  # of an open database: its file, its write-ahead log and that log's index


class OutOfReach(InputError):
    """A database that we had open cannot be opened again just now, as when descriptors have run out."""


def may_pass(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is trouble with storage that a later try may not meet."""
    while error:
        if isinstance(error, OutOfReach):
            return True
        if isinstance(error, OSError) and error.errno in _PASSING_ERRNOS:
            return True
        if isinstance(error, sqlite3.Error) and result_code(error) in _PASSING_CODES:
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
        if may_pass(error) or result_code(error) in _UNWRITABLE_CODES:
            raise unusable(error, path, name) from error
        if result_code(error) is None:
            raise  # not SQLite's complaint but Python's, about a mistake of ours
        if result_code(error) == sqlite3.SQLITE_NOTADB and not _was_a_database(path):
            raise wrong_file(f"this is not a {name}: {error}", path, name) from None
        raise damaged(error, path, name, if_lost) from None


def damaged(how: object, path: FilePath | None, name: str, if_lost: str) -> InputError:
    """The error for a file that is ours, but cannot be read whole."""
    hint = f"keep this file, and put back a backup or rescue it with `.recover` in sqlite3{if_lost}"
    return InputError(f"the {name} is damaged: {how}", place=path, hint=hint)


def unusable(
    error: Exception, path: FilePath | None, name: str, kind: type[InputError] = InputError
) -> InputError:
    hint = "check that the disk has room, and that the file and its folder can be written"
    return out_of_descriptors(path, kind) or kind(f"cannot use the {name}: {error}", place=path, hint=hint)


def out_of_descriptors(path: FilePath | None, kind: type[InputError] = InputError) -> InputError | None:
    """SQLite does not say why it cannot open a file, so we try whether any could be opened."""
    try:
        with ExitStack() as opened:
            for _ in range(_DESCRIPTORS):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            return kind("cannot open it: too many open files", place=path, hint=OPEN_FILES_HINT)
    return None


def result_code(error: sqlite3.Error) -> int | None:
    """SQLite's primary result code. The upper bits only add detail."""
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return None if code is None else code & 0xFF


def _was_a_database(path: FilePath | None) -> bool:
    with file_errors(path or ""), Path(path or "").open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def wrong_file(cause: str, path: FilePath | None, name: str) -> InputError:
    return InputError(cause, place=path, hint=f"name your {name}, or a file that does not exist yet")
