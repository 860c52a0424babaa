"""The firewall's tables, and its log of verdicts."""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime

from social_harness import _telemetry
from social_harness._clock import Clock
from social_harness._errors import InputError
from social_harness._sqlite import transaction
from social_harness._text import printable
from social_harness._times import stamp

VERSION = 1
SWEEP_S = 3600
REASON_CHARS_MAX = 600

_TABLES = (
    "version (version INTEGER)",
    "verdicts (id INTEGER PRIMARY KEY, at REAL, conversation TEXT, gate TEXT, decision TEXT, peer TEXT,"
    " reason TEXT)",
    "trust (principal TEXT PRIMARY KEY, good REAL, bad REAL, at REAL, level TEXT)",
    "admitted (conversation TEXT PRIMARY KEY, expires REAL)",
    "holds (conversation TEXT, peer TEXT, start REAL, stop REAL, lapses REAL,"
    " PRIMARY KEY (conversation, start, stop))",
    "told (start REAL, stop REAL, free INTEGER, peer TEXT, PRIMARY KEY (start, stop, peer))",
    "counters (name TEXT PRIMARY KEY, count INTEGER, tokens INTEGER, money INTEGER, lapses REAL)",
)

# A counter that has lapsed starts again from nothing.
_ADD = """INSERT INTO firewall_counters VALUES (:name, :count, :tokens, :money, :lapses)
ON CONFLICT (name) DO UPDATE SET lapses = :lapses, count = :count + count * (lapses > :now),
tokens = :tokens + tokens * (lapses > :now), money = :money + money * (lapses > :now)"""


@dataclass(frozen=True)
class Verdict:
    """One decision, for the principal's eyes only. `peer` is our own name for whom it concerns."""

    at: datetime
    conversation: str
    gate: str
    decision: str
    peer: str
    reason: str

    def __str__(self) -> str:
        return f"{stamp(self.at)} {self.gate} {self.decision} ({self.peer}): {self.reason}"


class FirewallStore:
    def __init__(self, db: sqlite3.Connection, clock: Clock, verdicts_kept: int) -> None:
        self.db, self.clock = db, clock
        self._verdicts_kept, self._sweep_at = verdicts_kept, clock() + SWEEP_S
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'firewall_version'").fetchone():
            with self.together():
                for table in _TABLES:
                    db.execute(f"CREATE TABLE firewall_{table}")
                db.execute("INSERT INTO firewall_version VALUES (?)", [VERSION])
        if (found := db.execute("SELECT version FROM firewall_version").fetchone()[0]) != VERSION:
            cause = f"the firewall's records are of version {found}, which is unknown"
            raise InputError(cause, place="journal", hint="upgrade social-harness")

    def together(self) -> AbstractContextManager[None]:
        """One commit for several writes. The block must not wait, since others share the connection."""
        return transaction(self.db)

    def note(self, conversation: str, gate: str, decision: str, peer: str, reason: str) -> None:
        reason = printable(reason[:REASON_CHARS_MAX])
        row = self.clock(), conversation, gate, decision, peer, reason
        number = self.db.execute(
            "INSERT INTO firewall_verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row
        ).lastrowid
        if number and (not number % 1000 or self.clock() >= self._sweep_at):
            self._forget(number - self._verdicts_kept)
        _telemetry.verdict(gate, decision, conversation_id=conversation, reason=reason)

    def _forget(self, verdict: int) -> None:
        self._sweep_at = self.clock() + SWEEP_S
        with self.together():
            self.db.execute("DELETE FROM firewall_verdicts WHERE id <= ?", [verdict])
            for table, column in ("counters", "lapses"), ("holds", "lapses"), ("admitted", "expires"):
                self.db.execute(f"DELETE FROM firewall_{table} WHERE {column} < ?", [self.clock()])

    def verdicts(self, conversation: str | None) -> list[Verdict]:
        query = "SELECT * FROM firewall_verdicts WHERE conversation = coalesce(?, conversation) ORDER BY id"
        rows = self.db.execute(query, [conversation])
        return [Verdict(datetime.fromtimestamp(at, UTC), *rest) for _, at, *rest in rows]

    def counter(self, name: str) -> tuple[int, int, int]:
        """A count, and the tokens and millionths of money that go with it."""
        query = "SELECT count, tokens, money FROM firewall_counters WHERE name = ? AND lapses > ?"
        return self.db.execute(query, [name, self.clock()]).fetchone() or (0, 0, 0)

    def add(self, name: str, lapses: float, count: int = 1, tokens: int = 0, money: int = 0) -> None:
        row = {"name": name, "count": count, "tokens": tokens, "money": money, "lapses": lapses}
        self.db.execute(_ADD, row | {"now": self.clock()})

    def allow(self, name: str, limit: int, period: int) -> bool:
        """Count one more in this hour or day, unless that would pass the limit."""
        index = int(self.clock() // period)
        if allowed := self.counter(f"{name} {index}")[0] < limit:
            self.add(f"{name} {index}", (index + 1) * period)
        return allowed
