"""The SQLite file behind a claim memory: each agent's latest word on each subject, and our own notes."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from social_harness._errors import InputError, Refused
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._sqlite import Format, held, transaction
from social_harness.firewall._claim import Verified, plain, verify
from social_harness.identity import Card

CLAIMS_MAX = 100_000
CLAIMS_PER_PRINCIPAL_MAX = 1000
CLAIMS_PER_SUBJECT_MAX = 500
AGENTS_PER_SUBJECT_MAX = 8  # of one principal, so that new agent keys cannot crowd other principals out

_DROP_AGENT = "DELETE FROM claims WHERE principal = ? AND agent = ?"
# Rows are kept by agent, not by principal: once a stolen key is revoked, what it overrode counts again.
_TABLES = (
    "CREATE TABLE owner (principal TEXT)",
    "CREATE TABLE notes (subject TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE claims (subject TEXT, principal TEXT, agent TEXT, expires INTEGER, signed BLOB,"
    " PRIMARY KEY (subject, principal, agent))",
    "CREATE INDEX by_principal ON claims (principal)",
)
_FORMAT = Format(
    "claim memory",
    application_id=0x5348434D,  # "SHCM"
    version=1,
    tables=_TABLES,
    if_lost="; or move it away, and the agent forgets the claims and notes in it",
)


class ClaimStore:
    """Stores claims and notes. Whatever a method writes is durable when it returns. Any thread may call."""

    def __init__(self, path: FilePath | None, owner: str) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._db = _FORMAT.open(path, owner, any_thread=True)

    def close(self) -> None:
        """Close the database."""
        with self._lock:
            self._db.close()

    def close_when_idle(self) -> None:
        """Keep the file closed between uses. It needs the running event loop for that."""
        self._db.close_when_idle()

    def claims(self, subject: str) -> list[Verified]:
        """Each agent's latest claim on a subject."""
        return [verify(data) for data in self._column("SELECT signed FROM claims WHERE subject = ?", subject)]

    def subjects(self) -> list[str]:
        """Every subject that has a claim or a note."""
        return self._column("SELECT subject FROM claims UNION SELECT subject FROM notes")

    def add(self, new: Verified, at: float, revoked: Callable[[Card], bool]) -> bool:
        """Keep a claim in place of its agent's earlier one, and return whether it was news.

        Raises `Refused` at a limit, since evicting would let a flood erase things.
        """
        subject = plain(new.claim.subject)
        card = new.card
        with self._transaction():
            siblings = [old for old in self.claims(subject) if old.card.principal == card.principal]
            replaced = next((old for old in siblings if old.card.agent == card.agent), None)
            if not replaced and len(siblings) >= AGENTS_PER_SUBJECT_MAX:
                replaced = min(siblings, key=lambda old: (not revoked(old.card), old.order))
            if not replaced:
                self._make_room(subject, card.principal, at, revoked)
            elif replaced.order >= new.order and not revoked(replaced.card):
                return False
            else:
                self._column(f"{_DROP_AGENT} AND subject = ?", card.principal, replaced.card.agent, subject)
            row = subject, card.principal, card.agent, card.expires, encode(new.signed)
            self._column("INSERT INTO claims VALUES (?, ?, ?, ?, ?)", *row)
        return True

    def note(self, subject: str) -> str | None:
        """Our own note on a subject."""
        return next(iter(self._column("SELECT value FROM notes WHERE subject = ?", subject)), None)

    def set_note(self, subject: str, value: str | None) -> None:
        """Replace our own note on a subject, or with None remove it."""
        if value is None:
            self._column("DELETE FROM notes WHERE subject = ?", subject)
            return
        with self._transaction():
            self._column("REPLACE INTO notes VALUES (?, ?)", subject, value)
            if self._column("SELECT count(*) FROM notes")[0] > CLAIMS_PER_PRINCIPAL_MAX:
                raise Refused(f"the claim memory is at its limit of {CLAIMS_PER_PRINCIPAL_MAX:,} notes")

    def forget(self, subject: str) -> None:
        """Remove the claims and the note on a subject."""
        with self._transaction():
            self._column("DELETE FROM claims WHERE subject = ?", subject)
            self.set_note(subject, None)

    def _make_room(self, subject: str, principal: str, at: float, revoked: Callable[[Card], bool]) -> None:
        """At a limit, drop claims that are expired or revoked. Raises `Refused` if that is not enough."""
        if not self._full(subject, principal):
            return
        self._column("DELETE FROM claims WHERE expires <= ?", at)
        for data in self._column("SELECT signed FROM claims WHERE principal = ? GROUP BY agent", principal):
            if revoked(card := verify(data).card):
                self._column(_DROP_AGENT, principal, card.agent)
        if limit := self._full(subject, principal):
            raise Refused(f"the claim memory is at its limit of {limit}")

    def _full(self, subject: str, principal: str) -> str | None:
        """The limit that one more claim would pass, if any."""
        for limit, what, where, *args in (
            (CLAIMS_PER_SUBJECT_MAX, "claims on one subject", "subject=?", subject),
            (CLAIMS_PER_PRINCIPAL_MAX, "claims from one principal", "principal=?", principal),
            (CLAIMS_MAX, "claims", "true"),
        ):
            if self._column(f"SELECT count(*) FROM claims WHERE {where}", *args)[0] >= limit:
                return f"{limit:,} {what}"
        return None

    def _column(self, query: str, *args: object) -> list[Any]:
        """Run a statement, and return the first column of its rows."""
        with self._using():
            return [row[0] for row in self._db.execute(query, args)]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._using(), transaction(self._db):
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        """Have the database to ourselves, and turn its failures into errors that say what to do."""
        try:
            with self._lock, held(self._db), _FORMAT.explained(self._path):
                yield
        except sqlite3.ProgrammingError as error:  # such as a use after `close`
            raise InputError(f"cannot use the claim memory: {error}", place=self._path) from None
