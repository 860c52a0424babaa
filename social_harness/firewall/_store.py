"""The firewall's tables, and its log of verdicts."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from social_harness import _telemetry
from social_harness._clock import Clock
from social_harness._errors import InputError
from social_harness._sqlite import Database, on_rollback, transaction, unsynced
from social_harness._storage_errors import may_pass
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.firewall._rows import rows_of

VERSION = 2
SWEEP_S = 3600
REASON_CHARS_MAX = 600
UNWRITTEN_MAX = 1000  # verdicts that wait for room on the disk

OWN_TIME = "time"  # the timeline of the principal's calendars, and the only one that version 1 had

_FIRST_TABLES = (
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

# A new journal gets the first tables too, and then these changes, so that there is one way to the present.
_TO_VERSION_2 = (
    "ALTER TABLE firewall_holds RENAME TO firewall_old_holds",
    "CREATE TABLE firewall_holds (conversation TEXT, peer TEXT, start REAL, stop REAL, lapses REAL,"
    " timeline TEXT, PRIMARY KEY (conversation, timeline, start, stop))",
    f"INSERT INTO firewall_holds SELECT *, '{OWN_TIME}' FROM firewall_old_holds",
    "DROP TABLE firewall_old_holds",
    "CREATE TABLE firewall_charged (timeline TEXT, start REAL, stop REAL, peer TEXT,"
    " PRIMARY KEY (timeline, start, stop, peer))",
    f"INSERT INTO firewall_charged SELECT '{OWN_TIME}', start, stop, peer FROM firewall_told WHERE free",
    "DROP TABLE firewall_told",
    "CREATE TABLE firewall_cleared (conversation TEXT, step TEXT, clearance BLOB, lapses REAL,"
    " PRIMARY KEY (conversation, step))",
    "CREATE TABLE firewall_reserved (conversation TEXT, step TEXT, account TEXT, ending TEXT, place INTEGER,"
    " charge BLOB, lapses REAL)",
    "CREATE TABLE firewall_spent (key TEXT PRIMARY KEY, account TEXT, charge BLOB, at REAL)",
    "CREATE TABLE firewall_begun (conversation TEXT, effect TEXT, lapses REAL,"
    " PRIMARY KEY (conversation, effect))",
    "UPDATE firewall_version SET version = 2",
)

_MOST = 2**63 - 1  # that SQLite can hold in a counter, and beyond any budget

_ASIDE = "holds", "cleared", "reserved", "begun"  # tables whose rows last until a conversation is settled

_REFUSED_ADMISSION = "gate = 'admission' AND decision = 'refused'"
_SPAN = "SELECT (SELECT max(id) FROM firewall_verdicts) - (SELECT min(id) FROM firewall_verdicts) + 1"
_KEEP_LATEST = """DELETE FROM firewall_verdicts WHERE id IN
(SELECT id FROM firewall_verdicts WHERE {} ORDER BY id DESC LIMIT -1 OFFSET ?)"""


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
    """The firewall's tables in the journal's database, which it sets up if they are missing."""

    def __init__(self, db: Database, clock: Clock, verdicts_kept: int) -> None:
        self.db = db
        self.clock = clock
        self._verdicts_kept = verdicts_kept
        self._sweep_at = clock() + SWEEP_S
        self._last_verdict = 1
        self._unwritten: deque[tuple[object, ...]] = deque(maxlen=UNWRITTEN_MAX)
        self._set_up()
        self._counters = rows_of(db, "firewall_counters", "name", ("count", "tokens", "money", "lapses"))
        self._admitted = rows_of(db, "firewall_admitted", "conversation", ("expires",))
        self._aside = self._setting_aside("TRUE")  # most conversations never do, and so need no release

    def _set_up(self) -> None:
        db = self.db
        new = not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'firewall_version'").fetchone()
        found = 1 if new else db.execute("SELECT version FROM firewall_version").fetchone()[0]
        if found == 1:
            first = [f"CREATE TABLE firewall_{table}" for table in _FIRST_TABLES]
            first.append("INSERT INTO firewall_version VALUES (1)")
            with self.together():
                for statement in (*(first if new else ()), *_TO_VERSION_2):
                    db.execute(statement)
        elif found != VERSION:
            cause = f"the firewall's records are of version {found}, which is unknown"
            raise InputError(cause, place="journal", hint="upgrade social-harness")

    def together(self) -> AbstractContextManager[None]:
        """One commit for several writes. The block must not wait, since others share the connection."""
        return transaction(self.db)

    def unsynced(self) -> AbstractContextManager[None]:
        """For writes that may reach the disk with the next commit, since nothing hangs on them until then."""
        return unsynced(self.db)

    def check_open(self) -> None:
        """Raise what `while_open` would, for a call that the rows at hand might otherwise let through."""
        with while_open():
            self.db.execute("SELECT 1")

    def note(self, conversation: str, gate: str, decision: str, peer: str, reason: str) -> None:
        """Record a verdict. On a full disk it waits in memory, so that no decision hangs on it."""
        reason = printable(reason[:REASON_CHARS_MAX])
        _telemetry.verdict(gate, decision, conversation_id=conversation, reason=reason)
        row = self.clock(), conversation, gate, decision, peer, reason
        if self.db.in_transaction:  # then it stands or falls with the rest
            self._write_verdict(row)
        else:
            self._unwritten.append(row)
            self._write_waiting()

    def _write_waiting(self) -> None:
        try:
            while self._unwritten:
                self._write_verdict(self._unwritten[0])
                self._unwritten.popleft()
        except sqlite3.Error as error:
            if not may_pass(error):
                raise

    def _write_verdict(self, row: tuple[object, ...]) -> None:
        if self.clock() >= self._sweep_at or not self._last_verdict % 1000:
            self._sweep()
        query = "INSERT INTO firewall_verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        self._last_verdict = self.db.execute(query, row).lastrowid or 0

    def _sweep(self) -> None:
        """Drop what has lapsed, and make room for one more verdict."""
        with self.together():
            self._drop_verdicts(room=self._verdicts_kept - 1)
            self._counters.drop_below("lapses", self.clock())
            self._admitted.drop_below("expires", self.clock())
        self._sweep_at = self.clock() + SWEEP_S

    def _drop_verdicts(self, room: int) -> None:
        """Drop the oldest until the rest fit.

        Anyone can cause refused admissions, so beyond half of the room they get only what is left over.
        """
        if (self.db.execute(_SPAN).fetchone()[0] or 0) <= room:  # which spares reading them all
            return
        query = f"SELECT count(*) FROM firewall_verdicts WHERE NOT ({_REFUSED_ADMISSION})"
        left_over = room - self.db.execute(query).fetchone()[0]
        self.db.execute(_KEEP_LATEST.format(_REFUSED_ADMISSION), [max(left_over, room // 2)])
        self.db.execute(_KEEP_LATEST.format("TRUE"), [room])

    def has_admitted(self, conversation: str) -> bool:
        return self._admitted.get(conversation) is not None

    def remember_admission(self, conversation: str, until: float) -> None:
        self._admitted.put({conversation: (until,)})

    def forget_admission(self, conversation: str) -> bool:
        """Forget that a conversation was admitted, and return whether that was remembered."""
        if remembered := self.has_admitted(conversation):
            self._admitted.drop(conversation)
        return remembered

    def has_begun(self, conversation: str, effect: str) -> bool:
        query = "SELECT 1 FROM firewall_begun WHERE conversation = ? AND effect = ?"
        return self.db.execute(query, [conversation, effect]).fetchone() is not None

    def remember_begun(self, conversation: str, effect: str, lapses: float) -> None:
        self.set_aside("begun", conversation, [(effect, lapses)])

    def set_aside(self, table: str, conversation: str, rows: Sequence[Sequence[object]]) -> None:
        """Write rows that last until a conversation is released. Each lacks its first column, the id."""
        if rows:
            self._aside.add(conversation)
            statement = f"REPLACE INTO firewall_{table} VALUES (?{', ?' * len(rows[0])})"
            self.db.executemany(statement, [(conversation, *row) for row in rows])

    def may_have_aside(self, conversation: str) -> bool:
        """If not, no table has anything set aside for this conversation."""
        return conversation in self._aside

    def lapsed(self) -> set[str]:
        """The conversations that still have something set aside, though they should have ended by now."""
        return self._setting_aside("lapses < ?1", self.clock()) if self._aside else set()

    def _setting_aside(self, condition: str, *values: object) -> set[str]:
        query = " UNION ".join(
            f"SELECT conversation FROM firewall_{each} WHERE {condition}" for each in _ASIDE
        )
        return {conversation for (conversation,) in self.db.execute(query, values)}

    def release(self, conversation: str) -> None:
        """Drop all that is set aside for a conversation."""
        if conversation not in self._aside:
            return
        with self.together():
            for table in _ASIDE:
                self.db.execute(f"DELETE FROM firewall_{table} WHERE conversation = ?", [conversation])
            self._aside.remove(conversation)
            on_rollback(self.db, partial(self._aside.add, conversation))

    def verdicts(self, conversation: str | None) -> list[Verdict]:
        self._write_waiting()
        query = "SELECT * FROM firewall_verdicts WHERE conversation = coalesce(?, conversation) ORDER BY id"
        rows = self.db.execute(query, [conversation])
        return [Verdict(datetime.fromtimestamp(at, UTC), *rest) for _, at, *rest in rows]

    def counters(self, names: Iterable[str]) -> list[tuple[int, int, int]]:
        """For each name a count, and the tokens and millionths of money that go with it, or 0 if lapsed."""
        now = self.clock()
        return [row[:3] if row and row[3] > now else (0, 0, 0) for row in map(self._counters.get, names)]

    def counter(self, name: str) -> tuple[int, int, int]:
        row = self._counters.get(name)
        return row[:3] if row and row[3] > self.clock() else (0, 0, 0)

    def add(self, lapses: Mapping[str, float], count: int = 1, tokens: int = 0, money: int = 0) -> None:
        """Add to several counters in one statement. `lapses` says until when each of them counts."""
        rows = {}
        for (name, at), had in zip(lapses.items(), self.counters(lapses), strict=True):
            rows[name] = had[0] + count, min(had[1] + tokens, _MOST), min(had[2] + money, _MOST), at
        self._counters.put(rows)

    def time(self, name: str) -> float | None:
        """The time that is kept under this name, if any."""
        count, milliseconds, _ = self.counter(name)
        return milliseconds / 1000 if count else None

    def first_time(self, name: str, time: float, lapses: float) -> float:
        """Keep a time, unless one has that name already, and give the one that is kept.

        It is for the end of a wait, which every restart would otherwise put off.
        """
        if (kept := self.time(name)) is not None:
            return kept
        self.add({name: lapses}, tokens=round(time * 1000))
        return time

    def allow(self, name: str, limit: int, period: int) -> bool:
        """Count one more in this hour or day, unless that would pass the limit."""
        index = int(self.clock() // period)
        if allowed := self.counter(f"{name} {index}")[0] < limit:
            self.add({f"{name} {index}": (index + 1) * period})
        return allowed


@contextmanager
def while_open() -> Iterator[None]:
    """For the principal's own calls, which may come too late or from the wrong thread."""
    try:
        yield
    except sqlite3.ProgrammingError as error:
        if "closed" in str(error):
            raise InputError("the harness is not running", hint="ask before it is closed") from None
        if "thread" in str(error):
            hint = "ask in its event loop, or through the portal that opened it"
            raise InputError("the harness runs in another thread", hint=hint) from None
        raise
