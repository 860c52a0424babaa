"""What the journal keeps of each conversation that has ended, so that a later one can continue it.

It keeps an excerpt of what our agent was shown, and not the log. Recalling a conversation then takes the same
work however long that was, needs no key that may since have been replaced, and has no text screened twice.

A file keeps these for ever. Memory keeps them for a stated time, and only so many bytes for each party.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from social_harness._clock import Clock
from social_harness._json import Wire, encode
from social_harness._sqlite import transaction
from social_harness.identity._internal import Chain
from social_harness.runtime._journal import Journal

IN_MEMORY_S = 8 * 86_400
IN_MEMORY_BYTES_MAX = 16 << 20  # for one party

# A journal without these tables means the same as one in which they are empty, so it needs no new version.
_TABLES = (
    "TABLE IF NOT EXISTS pasts (conversation TEXT PRIMARY KEY, thread TEXT, past BLOB)",
    "INDEX IF NOT EXISTS pasts_by_thread ON pasts (thread)",
    "TABLE IF NOT EXISTS facts_shown (conversation TEXT, fact TEXT, PRIMARY KEY (conversation, fact))",
    "TABLE IF NOT EXISTS threads_left (thread TEXT PRIMARY KEY)",
)


class PastMove(Wire, frozen=True):
    """A `Said`, with its fields packed, and with its author's principal."""

    step: str
    member: str
    act: str
    fields: Any
    author: str
    readers: tuple[str, ...] | None = None
    """If its fields were private, the principals who could certainly read all that we could."""


class Shown(Wire, frozen=True):
    """An excerpt of a conversation under our own names, with others' text as the firewall let it through."""

    norm: str
    opener: str
    opened: float
    end: str
    params: Any
    history: list[PastMove]
    shortened: bool
    own_words: list[str]
    cards: dict[str, Chain]
    """By principal, of those whose text it has."""


class Past(Wire, frozen=True):
    """One conversation that we took part in, and saw to its end. Members are principals."""

    conversation: str
    head: str
    thread: str
    continues: str | None
    before: tuple[str, ...]
    """The conversations that it continues and that we took part in, the latest first."""
    parent: str
    """The conversation in whose turn our agent opened it, if it did."""
    opener: str
    members: tuple[str, ...]
    facts: tuple[str, ...]
    """The fingerprints of the private facts that its turns were shown."""
    shown: Shown


class _InMemory(NamedTuple):
    since: float
    party: str
    size: int


class Pasts:
    """The journal's tables about threads."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._db = journal.db
        self._durable = journal.path is not None
        self._clock = clock
        self._in_memory: dict[str, _InMemory] = {}  # the oldest first
        self._bytes: Counter[str] = Counter()  # by party
        with transaction(self._db):
            for table in _TABLES:
                self._db.execute(f"CREATE {table}")

    def save(self, conversation: str, thread: str, past: Past | None, party: str) -> None:
        """With no `past`, as for a conversation that we declined, only its thread is noted."""
        packed = past and encode(past)
        self._db.execute("INSERT OR IGNORE INTO pasts VALUES (?, ?, ?)", [conversation, thread, packed])
        if not self._durable and conversation not in self._in_memory:
            size = len(packed or b"") + len(conversation) + len(thread)
            self._in_memory[conversation] = _InMemory(self._clock(), party, size)
            self._bytes[party] += size
            self._make_room(party)

    def find(self, conversations: Sequence[str]) -> list[Past]:
        """Those of them that we have, in the same order."""
        marks = ", ".join("?" * len(conversations))
        query = f"SELECT conversation, past FROM pasts WHERE conversation IN ({marks}) AND past IS NOT NULL"
        found = dict(self._db.execute(query, conversations))
        return [msgspec.json.decode(found[id], type=Past) for id in conversations if id in found]

    def thread_of(self, conversation: str) -> str | None:
        query = "SELECT thread FROM pasts WHERE conversation = ?1 OR thread = ?1 ORDER BY thread = ?1 LIMIT 1"
        row = self._db.execute(query, [conversation]).fetchone()
        return row[0] if row else None

    def note_facts(self, conversation: str, facts: Collection[str]) -> None:
        """A restart may bring another policy, which no longer tells what the turns before it were shown."""
        if self._durable and facts:
            rows = ", ".join(["(?, ?)"] * len(facts))
            values = [value for fact in facts for value in (conversation, fact)]
            self._db.execute(f"INSERT OR IGNORE INTO facts_shown VALUES {rows}", values)

    def facts(self, conversation: str) -> set[str]:
        query = "SELECT fact FROM facts_shown WHERE conversation = ?"
        return {fact for (fact,) in self._db.execute(query, [conversation])} if self._durable else set()

    def leave(self, thread: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO threads_left VALUES (?)", [thread])

    def has_left(self, thread: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM threads_left WHERE thread = ?", [thread]).fetchone())

    def _make_room(self, party: str) -> None:
        kept = self._in_memory
        while kept[oldest := next(iter(kept))].since < self._clock() - IN_MEMORY_S:
            self._forget(oldest)
        while self._bytes[party] > IN_MEMORY_BYTES_MAX:
            self._forget(next(id for id, each in kept.items() if each.party == party))

    def _forget(self, conversation: str) -> None:
        self._db.execute("DELETE FROM pasts WHERE conversation = ?", [conversation])
        _, party, size = self._in_memory.pop(conversation)
        self._bytes[party] -= size
