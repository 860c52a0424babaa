"""A member's disk: it can fill up, the process can die around any commit, and files have backups."""

import re
import sqlite3
from contextlib import closing, contextmanager

WRITE = re.compile(r"\s*(INSERT|REPLACE|UPDATE|DELETE|CREATE|ALTER|DROP)\b", re.IGNORECASE)


def disk_full():
    """The error that SQLite raises when the disk has no room."""
    error = sqlite3.OperationalError("database or disk is full")
    error.sqlite_errorcode = sqlite3.SQLITE_FULL
    error.sqlite_errorname = "SQLITE_FULL"
    return error


def copy_database(source, target):
    """Replace one SQLite file with a consistent copy of another, which may be in use."""
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


class FrailConnection(sqlite3.Connection):
    """A connection in autocommit mode that suffers the faults of `node`, from when that is set.

    It knows nothing of the journal's methods or tables, so it covers whoever writes through it.
    A commit is either a write outside a transaction, or the end of a `with` block that wrote.
    """

    node = None
    wrote = False

    def execute(self, statement, *values):
        return self.run(super().execute, statement, *values)

    def executemany(self, statement, *rows):
        return self.run(super().executemany, statement, *rows)

    def run(self, execute, statement, *values):
        if not (self.node and WRITE.match(statement)):
            return execute(statement, *values)
        if not self.in_transaction:
            with self.committing():
                return execute(statement, *values)
        # SQLite finds that the disk is full when it spills its cache, or else when it commits.
        if "journal" in self.node.full and self.node.rng.random() < 0.3:
            raise disk_full()
        self.wrote = True
        return execute(statement, *values)

    def __exit__(self, kind, error, traceback):
        wrote = self.wrote
        self.wrote = False
        if error or not wrote:
            return super().__exit__(kind, error, traceback)
        try:
            with self.committing():
                self.commit()
        finally:
            self.rollback()
        return False

    @contextmanager
    def committing(self):
        self.node.step("before a commit")
        if "journal" in self.node.full:
            raise disk_full()
        yield
        self.node.step("after a commit")
