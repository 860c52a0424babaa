"""Keeps a small table's rows at hand, so that what every turn looks up costs no statement.

A journal has one writer, so the rows cannot change behind our back. Each change goes to a file at once. A
journal in memory is never read back, so there the rows at hand are the only copy.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, Protocol

from social_harness._sqlite import Database, is_in_memory, on_rollback

AT_HAND_MAX = 512  # rows of a file's table

Row = tuple[Any, ...]


class Rows(Protocol):
    """Some columns of one table, by its key. Changes stand or fall with the `transaction` that is open."""

    @property
    def get(self) -> Callable[[str], Row | None]: ...

    def put(self, rows: Mapping[str, Row]) -> None:
        """Add or change some rows, in one statement."""

    def drop(self, key: str) -> None: ...

    def drop_below(self, column: str, least: float) -> None:
        """Drop the rows that have less than this in a column."""


def rows_of(db: Database, table: str, key: str, columns: tuple[str, ...]) -> Rows:
    """The `Rows` of a table, to which nothing else may then write."""
    return _InMemory(db, columns) if is_in_memory(db) else _InFile(db, table, key, columns)


class _InMemory:
    """`Rows` that are kept only in a dict. A rollback puts back what was there."""

    def __init__(self, db: Database, columns: tuple[str, ...]) -> None:
        self._db, self._columns = db, columns
        self._rows: dict[str, Row] = {}
        self.get = self._rows.get

    def put(self, rows: Mapping[str, Row]) -> None:
        if self._db.in_transaction:
            self._expect_rollback(rows)
        self._rows.update(rows)

    def drop(self, key: str) -> None:
        self._expect_rollback([key])
        self._rows.pop(key, None)

    def drop_below(self, column: str, least: float) -> None:
        place = self._columns.index(column)
        for key in [key for key, row in self._rows.items() if row[place] < least]:
            self.drop(key)

    def _expect_rollback(self, keys: Iterable[str]) -> None:
        for key in keys:
            on_rollback(self._db, partial(self._restore, key, self.get(key)))

    def _restore(self, key: str, row: Row | None) -> None:
        if row is None:
            self._rows.pop(key, None)
        else:
            self._rows[key] = row


class _InFile:
    """`Rows` of a table in a file, with some at hand. A rollback forgets those, and they are read again."""

    def __init__(self, db: Database, table: str, key: str, columns: tuple[str, ...]) -> None:
        self._db, self._table, self._key, self._columns = db, table, key, columns
        self._select = f"SELECT {key}, {', '.join(columns)} FROM {table}"
        first = db.execute(f"{self._select} LIMIT {AT_HAND_MAX}")
        self._at_hand: dict[str, Row | None] = {row[0]: row[1:] for row in first}
        self._has_all = len(self._at_hand) < AT_HAND_MAX  # so that what is not at hand does not exist

    def get(self, key: str) -> Row | None:
        if self._has_all or key in self._at_hand:
            return self._at_hand.get(key)
        found = self._db.execute(f"{self._select} WHERE {self._key} = ?", [key]).fetchone()
        row: Row | None = found and found[1:]
        self._keep({key: row})
        return row

    def put(self, rows: Mapping[str, Row]) -> None:
        values = [value for key, row in rows.items() for value in (key, *row)]
        self._write(_upsert(self._table, self._key, self._columns, len(rows)), values)
        self._keep(rows)

    def drop(self, key: str) -> None:
        self._write(f"DELETE FROM {self._table} WHERE {self._key} = ?", [key])
        self._at_hand.pop(key, None)

    def drop_below(self, column: str, least: float) -> None:
        self._write(f"DELETE FROM {self._table} WHERE {column} < ?", [least])
        place = self._columns.index(column)
        self._at_hand = {key: row for key, row in self._at_hand.items() if row and row[place] >= least}

    def _write(self, statement: str, values: list[Any]) -> None:
        on_rollback(self._db, self._forget)
        self._db.execute(statement, values)

    def _keep(self, rows: Mapping[str, Row | None]) -> None:
        if len(self._at_hand) >= AT_HAND_MAX:
            self._forget()
        self._at_hand.update(rows)

    def _forget(self) -> None:
        self._at_hand, self._has_all = {}, False


@lru_cache(64)
def _upsert(table: str, key: str, columns: tuple[str, ...], count: int) -> str:
    """The statement that writes so many rows. Unlike `REPLACE`, it leaves the index alone."""
    rows = ", ".join([f"(?{', ?' * len(columns)})"] * count)
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
    return f"INSERT INTO {table} VALUES {rows} ON CONFLICT ({key}) DO UPDATE SET {changes}"
