"""The tables and queries for blobs, which the SQLite and PostgreSQL stores share.

A blob's row counts the pieces that it `has`, and those are always its first ones.
"""

from typing import TYPE_CHECKING

from social_harness.messaging._wire._blobs import Blob

if TYPE_CHECKING:
    from social_harness.messaging._relay._stores._sql import Sql

ABANDONED_MS = 86_400_000

_TABLES = (
    """CREATE TABLE IF NOT EXISTS blobs (
        name TEXT PRIMARY KEY, conversation TEXT NOT NULL, agent TEXT NOT NULL, size BIGINT NOT NULL,
        needs BIGINT NOT NULL, has BIGINT NOT NULL, time BIGINT NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS blobs_by_conversation ON blobs (conversation)",
    """CREATE TABLE IF NOT EXISTS pieces (
        name TEXT, number BIGINT, data BYTEA NOT NULL, PRIMARY KEY (name, number))""",
)
_UNWANTED = """SELECT name, has FROM blobs WHERE time < ?
    AND (has < needs OR NOT EXISTS (SELECT 1 FROM conversations WHERE id = conversation))
    ORDER BY name LIMIT ?"""
_SWEEP_PIECES_MAX = 32  # in one transaction, for which entries wait


def add_tables(sql: "Sql") -> None:
    """Make the tables for blobs, if they are missing.

    A store without them means the same as one in which they are empty. So they need no new version of the
    schema, and relays of the first release can go on sharing the store.
    """
    for table in _TABLES:
        sql.run(table)


def put_piece(sql: "Sql", agent: str, blob: Blob, number: int, piece: bytes, time: int) -> bool:
    """The transaction of `Store.put_piece`."""
    if number == 0:
        query = "INSERT INTO blobs VALUES (?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO NOTHING"
        sql.run(query, blob.name, blob.conversation, agent, blob.size, blob.pieces, time)
    query = "SELECT has FROM blobs WHERE name = ? AND conversation = ? AND agent = ? AND size = ?"
    rows = sql.run(query + sql.for_update, blob.name, blob.conversation, agent, blob.size)
    if not rows or number > (has := rows[0][0]):
        return False
    if number == has:
        sql.run("INSERT INTO pieces VALUES (?, ?, ?)", blob.name, number, piece)
    # This also makes a repeat a write, whose commit shows that a standby has the first one too.
    sql.run("UPDATE blobs SET has = ?, time = ? WHERE name = ?", max(has, number + 1), time, blob.name)
    return True


def piece(sql: "Sql", agent: str, blob: Blob, number: int) -> bytes | None:
    """The query of `Store.piece`."""
    rows = sql.run(
        """SELECT data FROM blobs JOIN pieces USING (name)
        JOIN conversations ON id = conversation JOIN seats USING (arrival)
        WHERE name = ? AND conversation = ? AND seats.agent = ? AND number = ? AND has = needs""",
        *(blob.name, blob.conversation, agent, number),
    )
    return rows[0][0] if rows else None


def orphan(sql: "Sql", conversations: list[str]) -> None:
    """Have the next sweep take the blobs of conversations that are being deleted."""
    sql.among("UPDATE blobs SET time = 0 WHERE conversation {}", conversations)


def any_unwanted(sql: "Sql", time: int) -> bool:
    return bool(sql.run(_UNWANTED, time - ABANDONED_MS, 1))


def sweep(sql: "Sql", time: int) -> None:
    """The transaction of `Store.sweep_blobs`. A large blob goes in several steps, from its end."""
    room = _SWEEP_PIECES_MAX
    for name, has in sql.run(_UNWANTED + sql.for_update, time - ABANDONED_MS, room):
        left = max(0, has - room)
        sql.run("DELETE FROM pieces WHERE name = ? AND number >= ?", name, left)
        if left:
            sql.run("UPDATE blobs SET has = ? WHERE name = ?", left, name)
            return
        sql.run("DELETE FROM blobs WHERE name = ?", name)
        room -= has
