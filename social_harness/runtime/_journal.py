"""What a harness must not forget in a crash: its copy of each log, what it signed, and what it did.

Every method that writes has committed durably by the time it returns.

A relay must not be able to have us take part in one opening twice. A file keeps every id for that. Memory
cannot, so it drops an id some time after the opening has expired, and from then on takes no opening that
expires as early.
"""

import heapq
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from social_harness._clock import Clock
from social_harness._conversation import Status
from social_harness._errors import InputError, Invalid
from social_harness._files import FilePath, file_errors
from social_harness._json import decode, encode
from social_harness.identity import Signed
from social_harness.messaging import Batch, Record
from social_harness.messaging._internal import Opening

VERSION = 1
REMEMBERED_S = 7 * 86_400  # so an honest relay would have to delay an opening this long to have it dropped
_APPLICATION = 0x53484A4C  # "SHJL", so that nobody else's database is mistaken for a journal

_TABLES = (
    "owner (principal TEXT)",
    "mailboxes (relay TEXT, agent TEXT, arrival INTEGER, PRIMARY KEY (relay, agent))",
    "conversations (id TEXT PRIMARY KEY, agent TEXT, arrival INTEGER, receipt BLOB, finished INTEGER)",
    "records (conversation TEXT, seq INTEGER, record BLOB, PRIMARY KEY (conversation, seq))",
    "sent (conversation TEXT, slot TEXT, entry BLOB, note BLOB, PRIMARY KEY (conversation, slot))",
    "effects (conversation TEXT, place INTEGER, status TEXT, why TEXT, PRIMARY KEY (conversation, place))",
)


class Sent(NamedTuple):
    """Bytes that we signed. The note stays with us: an opening's brief, or the act behind a commitment."""

    entry: Signed
    note: bytes


class Journal:
    """One principal's SQLite file, held by one process at a time. With no path it is in memory."""

    def __init__(self, path: FilePath | None, principal: str, agent: str, clock: Clock) -> None:
        self.path, self._agent, self._clock = path, agent, clock
        self._lapsing: list[tuple[float, int, str]] = []  # a heap: when to forget, the expiry, the id
        self._forgotten = -1  # the latest expiry of any that we forgot
        with ExitStack() as opened:
            try:
                if path is not None:
                    opened.callback(_lock(path).close)
                self.db = sqlite3.connect(Path(path).absolute() if path else ":memory:", isolation_level=None)
                opened.callback(self.db.close)
                self._prepare(principal)
            except sqlite3.Error as error:
                if error.sqlite_errorname == "SQLITE_BUSY":
                    hint = "stop the other harness: two that share a key could sign two answers"
                    raise InputError("the journal is in use", place=path, hint=hint) from None
                raise self._unusable(f"this is not a journal: {error}") from None
            self.close = opened.pop_all().close

    def _prepare(self, principal: str) -> None:
        db = self.db
        if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            with self._transaction():
                for table in _TABLES:
                    db.execute(f"CREATE TABLE {table}")
                db.execute("CREATE INDEX unfinished ON conversations (arrival) WHERE NOT finished")
                db.execute("INSERT INTO owner VALUES (?)", [principal])
                db.execute(f"PRAGMA application_id = {_APPLICATION}")
                db.execute(f"PRAGMA user_version = {VERSION}")
        if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise self._unusable("this database is not a journal")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
            raise InputError(
                f"journal version {version} is unknown", place=self.path, hint="upgrade social-harness"
            )
        if db.execute("SELECT principal FROM owner").fetchone() != (principal,):
            raise self._unusable("this is another principal's journal")
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            db.execute(f"PRAGMA {setting}")

    def _unusable(self, cause: str) -> InputError:
        return InputError(cause, place=self.path, hint="name your journal, or a file that does not exist yet")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield

    def since(self, relay: str | None = None) -> int:
        """The last arrival that we took from that relay's mailbox, or from the one we used last."""
        query = (
            "SELECT arrival FROM mailboxes WHERE agent = ? AND relay = coalesce(?, relay) ORDER BY rowid DESC"
        )
        row = self.db.execute(query, [self._agent, relay]).fetchone()
        return int(row[0]) if row else 0

    def knows(self, conversation: str) -> bool:
        return bool(self.db.execute("SELECT 1 FROM conversations WHERE id = ?", [conversation]).fetchone())

    def may_repeat(self, batch: Batch) -> bool:
        """Whether we have met this opening before, or could have and would no longer know."""
        if self.knows(batch.conversation):
            return True
        expires = _expiry(batch) if self._forgotten >= 0 else None
        return expires is not None and 0 <= expires <= self._forgotten

    def arrived(self, batch: Batch, relay: str, *, finished: bool = False) -> None:
        """A conversation's first records, and with them our new place in the mailbox."""
        with self._transaction():
            row = batch.conversation, self._agent, batch.arrival, finished
            self.db.execute("INSERT INTO conversations VALUES (?, ?, ?, NULL, ?)", row)
            self.db.execute("REPLACE INTO mailboxes VALUES (?, ?, ?)", [relay, self._agent, batch.arrival])
            if not finished:
                self._extend(batch.conversation, 0, batch.records, batch.receipt)
        if not self.path and (expires := _expiry(batch)) is not None:
            self._forget()
            due = max(expires, self._clock()) + REMEMBERED_S
            heapq.heappush(self._lapsing, (due, expires, batch.conversation))

    def _forget(self) -> None:
        at = self._clock()
        while self._lapsing and self._lapsing[0][0] < at:
            _, expires, id = heapq.heappop(self._lapsing)
            if self.db.execute("DELETE FROM conversations WHERE id = ? AND finished", [id]).rowcount:
                self._forgotten = max(self._forgotten, expires)
            else:
                heapq.heappush(self._lapsing, (at + REMEMBERED_S, expires, id))

    def extend(self, conversation: str, seq: int, records: Sequence[Record], receipt: Signed) -> None:
        if self.path:
            with self._transaction():
                self._extend(conversation, seq, records, receipt)

    def _extend(self, conversation: str, seq: int, records: Sequence[Record], receipt: Signed) -> None:
        if self.path:  # a journal in memory is never read back
            rows = ((conversation, place, encode(record)) for place, record in enumerate(records, seq))
            self.db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
            self.db.execute(
                "UPDATE conversations SET receipt = ? WHERE id = ?", [encode(receipt), conversation]
            )

    def unfinished(self) -> list[Batch]:
        """Our copy of each conversation that is still to be seen to, in order of arrival."""
        query = (
            "SELECT id, arrival, receipt FROM conversations WHERE NOT finished AND agent = ? ORDER BY arrival"
        )
        return [
            Batch(0, conversation, arrival, 0, "", self._records(conversation), decode(receipt, Signed))
            for conversation, arrival, receipt in self.db.execute(query, [self._agent]).fetchall()
        ]

    def _records(self, conversation: str) -> tuple[Record, ...]:
        rows = self.db.execute(
            "SELECT record FROM records WHERE conversation = ? ORDER BY seq", [conversation]
        )
        return tuple(decode(record, Record) for (record,) in rows)

    def sent(self, conversation: str, slot: str) -> Sent | None:
        query = "SELECT entry, note FROM sent WHERE conversation = ? AND slot = ?"
        row = self.db.execute(query, [conversation, slot]).fetchone()
        return Sent(decode(row[0], Signed), row[1]) if row else None

    def sending(self, conversation: str, slot: str, entry: Signed, note: bytes = b"") -> Sent:
        """Call this before anyone sees `entry`. A slot is filled once, so we cannot say two things."""
        self.db.execute("INSERT INTO sent VALUES (?, ?, ?, ?)", [conversation, slot, encode(entry), note])
        return Sent(entry, note)

    def effect(self, conversation: str, place: int) -> tuple[Status, str] | None:
        query = "SELECT status, why FROM effects WHERE conversation = ? AND place = ?"
        row = self.db.execute(query, [conversation, place]).fetchone()
        return (row[0], row[1]) if row else None

    def settled(self, conversation: str, place: int, status: Status, why: str) -> None:
        self.db.execute("INSERT INTO effects VALUES (?, ?, ?, ?)", [conversation, place, status, why])

    def finish(self, conversation: str) -> None:
        with self._transaction():
            self.db.execute("UPDATE conversations SET finished = 1 WHERE id = ?", [conversation])
            self.db.execute("DELETE FROM sent WHERE conversation = ?", [conversation])
            if not self.path:
                self.db.execute("DELETE FROM effects WHERE conversation = ?", [conversation])


def _expiry(batch: Batch) -> int | None:
    """Unverified. A changed one breaks the opener's signature, and then we take no part anyway."""
    try:
        return decode(batch.records[0].entry.body, Opening).expires
    except Invalid:
        return -1  # there is nothing in it to repeat


def _lock(path: FilePath) -> sqlite3.Connection:
    """SQLite's own lock, which works on every system and dies with its process.

    It is on a second file, so that commands which only read the journal can run beside the harness.
    """
    if not os.path.lexists(path):
        with file_errors(path, "create"):
            Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(path).touch(0o600)
    if not Path(path).is_file():
        raise InputError("a journal is a file, and this is not", place=path)
    lock = sqlite3.connect(f"{Path(path).resolve()}-lock", timeout=0, isolation_level=None)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock
