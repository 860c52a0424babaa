"""What the journal keeps of each conversation that has ended, so that a later one can continue it.

It keeps an excerpt of what our agent was shown, and not the log. Recalling a conversation then takes the same
work however long that was, needs no key that may since have been replaced, and has no text screened twice.

A file keeps these for ever. Memory keeps them for a stated time, and only so many bytes for each party.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from social_harness._clock import Clock
from social_harness._json import Wire, encode
from social_harness._sqlite import transaction
from social_harness.identity import Chain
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
    author: str
    fields: Any = None
    """None if it had none, as most have in a large group whose answers are private."""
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


class Pasts(ABC):
    """What one harness remembers about threads."""

    @staticmethod
    def of(journal: Journal, clock: Clock) -> "Pasts":
        return _InMemory(clock) if journal.path is None else _OnDisk(journal)

    @abstractmethod
    def save(self, conversation: str, thread: str, past: Past | None, party: str) -> None:
        """Keep a conversation's record. With no `past`, as for one that we declined, keep only its thread."""

    def find(self, conversations: Sequence[str]) -> list[Past]:
        """Those of them that we have, in the same order."""
        found = self._packed(conversations)
        return [msgspec.json.decode(packed, type=Past) for id in conversations if (packed := found.get(id))]

    @abstractmethod
    def _packed(self, conversations: Sequence[str]) -> dict[str, bytes | None]: ...

    @abstractmethod
    def thread_of(self, conversation: str) -> str | None: ...

    @abstractmethod
    def note_facts(self, conversation: str, facts: Collection[str]) -> None:
        """Record which facts a conversation's turns are shown, since a restart may bring another policy."""

    @abstractmethod
    def facts(self, conversation: str) -> set[str]: ...

    @abstractmethod
    def leave(self, thread: str) -> None: ...

    @abstractmethod
    def has_left(self, thread: str) -> bool: ...


class _OnDisk(Pasts):
    """In tables of the journal, so that one commit covers a conversation's record and its end."""

    def __init__(self, journal: Journal) -> None:
        self._db = journal.db
        with transaction(self._db):
            for table in _TABLES:
                self._db.execute(f"CREATE {table}")

    def save(self, conversation: str, thread: str, past: Past | None, party: str) -> None:
        row = conversation, thread, past and encode(past)
        self._db.execute("INSERT OR IGNORE INTO pasts VALUES (?, ?, ?)", row)

    def _packed(self, conversations: Sequence[str]) -> dict[str, bytes | None]:
        marks = ", ".join("?" * len(conversations))
        query = f"SELECT conversation, past FROM pasts WHERE conversation IN ({marks})"
        return dict(self._db.execute(query, conversations))

    def thread_of(self, conversation: str) -> str | None:
        query = "SELECT thread FROM pasts WHERE conversation = ?1 OR thread = ?1 ORDER BY thread = ?1 LIMIT 1"
        row = self._db.execute(query, [conversation]).fetchone()
        return row[0] if row else None

    def note_facts(self, conversation: str, facts: Collection[str]) -> None:
        if facts:
            rows = ", ".join(["(?, ?)"] * len(facts))
            values = [value for fact in facts for value in (conversation, fact)]
            self._db.execute(f"INSERT OR IGNORE INTO facts_shown VALUES {rows}", values)

    def facts(self, conversation: str) -> set[str]:
        query = "SELECT fact FROM facts_shown WHERE conversation = ?"
        return {fact for (fact,) in self._db.execute(query, [conversation])}

    def leave(self, thread: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO threads_left VALUES (?)", [thread])

    def has_left(self, thread: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM threads_left WHERE thread = ?", [thread]).fetchone())


class _Kept(NamedTuple):
    """One conversation's record in memory, and what it takes of its party's room."""

    thread: str
    packed: bytes | None
    since: float
    party: str
    size: int


class _InMemory(Pasts):
    """Records are encoded here too, so that their size is exact and the garbage collector skips them."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._kept: dict[str, _Kept] = {}  # the oldest first
        self._bytes: Counter[str] = Counter()  # by party
        self._left: set[str] = set()

    def save(self, conversation: str, thread: str, past: Past | None, party: str) -> None:
        kept, now = self._kept, self._clock()
        if conversation in kept:
            return
        packed = encode(past) if past else None
        size = len(packed or b"") + len(conversation) + len(thread)
        kept[conversation] = _Kept(thread, packed, now, party, size)
        self._bytes[party] += size
        while kept[oldest := next(iter(kept))].since < now - IN_MEMORY_S:
            self._forget(oldest)
        while self._bytes[party] > IN_MEMORY_BYTES_MAX:
            self._forget(next(id for id, each in kept.items() if each.party == party))

    def _forget(self, conversation: str) -> None:
        forgotten = self._kept.pop(conversation)
        self._bytes[forgotten.party] -= forgotten.size

    def _packed(self, conversations: Sequence[str]) -> dict[str, bytes | None]:
        return {id: self._kept[id].packed for id in conversations if id in self._kept}

    def thread_of(self, conversation: str) -> str | None:
        if conversation in self._kept:
            return self._kept[conversation].thread
        return conversation if any(each.thread == conversation for each in self._kept.values()) else None

    def note_facts(self, conversation: str, facts: Collection[str]) -> None:
        """Nothing in memory sees a restart."""

    def facts(self, conversation: str) -> set[str]:
        return set()

    def leave(self, thread: str) -> None:
        self._left.add(thread)

    def has_left(self, thread: str) -> bool:
        return thread in self._left
