"""What a harness must not forget in a crash: its copy of each log, what it signed, and what it did.

Every method that writes has committed durably by the time it returns.

A relay must not be able to have us take part in one opening twice. A file keeps every id for that. A journal
in memory is never read back, so of its conversations it keeps only `RecentIds` and our own openings.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from math import inf
from pathlib import Path
from typing import NamedTuple

from social_harness._async import Signal
from social_harness._clock import Clock
from social_harness._conversation import SKEW_S
from social_harness._errors import InputError, Invalid
from social_harness._files import FilePath
from social_harness._json import decode, encode
from social_harness._sqlite import Format, create_private, transaction, try_lock
from social_harness._storage_errors import damaged, may_pass
from social_harness.identity import Card, Signed
from social_harness.messaging import Batch, Record
from social_harness.runtime import _ready as io
from social_harness.runtime._ready import Delivery, EffectResult, Purpose, Saved, Sent
from social_harness.runtime._recent import RecentIds

_TABLES = (
    "owner (principal TEXT)",
    "mailboxes (relay TEXT, agent TEXT, arrival INTEGER, PRIMARY KEY (relay, agent))",
    "conversations (id TEXT PRIMARY KEY, agent TEXT, arrival INTEGER, receipt BLOB, finished INTEGER)",
    "records (conversation TEXT, seq INTEGER, record BLOB, PRIMARY KEY (conversation, seq))",
    "sent (conversation TEXT, slot TEXT, entry BLOB, note BLOB, PRIMARY KEY (conversation, slot))",
    "effects (conversation TEXT, place INTEGER, status TEXT, why TEXT, PRIMARY KEY (conversation, place))",
)
# A journal without this table means the same as one in which it is empty, so it needs no new version.
_DELIVERIES = "deliveries (conversation TEXT PRIMARY KEY, status TEXT, provisional INTEGER, at REAL)"
_FORMAT = Format(
    name="journal",
    application_id=0x53484A4C,  # "SHJL"
    version=1,
    tables=[
        *(f"CREATE TABLE {table}" for table in (*_TABLES, _DELIVERIES)),
        "CREATE INDEX unfinished ON conversations (arrival) WHERE NOT finished",
    ],
    if_lost="; with a new journal, the agent forgets what it has spent, disclosed and learnt about others",
    one_writer=True,
)

_NO_TRANSACTION = nullcontext()  # for a journal in memory, whose writes cannot be cut short by a crash
_FOR_FIREWALL = io.HoldAgain, io.Release
ToFirewall = Callable[[io.HoldAgain | io.Release], None]

log = logging.getLogger("social_harness")


class _Arrival(NamedTuple):
    """Where a new conversation stood in a relay's mailbox, and when its opening expires."""

    relay: str
    number: int
    expires: int | None


class Journal:
    """One principal's SQLite file, held by one process at a time. With no path it is in memory.

    The firewall keeps its tables in the same database, `db`, so that one commit can cover both.
    The lock is kept throughout, but the file is closed while no conversation holds `db`.
    """

    def __init__(self, path: FilePath | None, card: Card, clock: Clock) -> None:
        self.path = path
        self.lost_until = -inf if path is None else clock() + SKEW_S
        """A file may be an earlier copy, which lacks what we did until now. Memory vouches for nothing."""
        self.grew = Signal()
        """Notified whenever `knows` becomes true of another conversation."""
        self._agent = card.agent
        self._undecided: dict[str, _Arrival] = {}  # in order; not on disk, so a restart must fetch them again
        self._recent = RecentIds(clock) if path is None else None
        self._trouble: str | None = None
        with ExitStack() as opened, self.explained():
            if path is not None:
                opened.callback(_lock(path))
            self.db = _FORMAT.open(path, card.principal)
            opened.callback(self.db.close)
            self.db.execute(f"CREATE TABLE IF NOT EXISTS {_DELIVERIES}")
            query = "SELECT relay, arrival FROM mailboxes WHERE agent = ? ORDER BY rowid"
            self._latest: dict[str, int] = dict(self.db.execute(query, [self._agent]))
            self.close = opened.pop_all().close

    def explained(self) -> AbstractContextManager[None]:
        """Within this block, a failure of the database is an `InputError` that says what to do."""
        return _FORMAT.explained(self.path)

    def damaged(self, how: object) -> InputError:
        """The error for a journal whose contents make no sense."""
        return damaged(how, self.path, _FORMAT.name, _FORMAT.if_lost)

    def complain(self, error: Exception) -> None:
        """Log trouble with storage that is going to be retried, once and not for every try."""
        if self._trouble != str(error):
            self._trouble = str(error)
            if isinstance(error, InputError) and error.hint:  # which knows the cause better than we can guess
                log.error("cannot write to the disk, and will keep trying: %s", error)
            else:
                log.error("cannot write to the disk, and will keep trying; is it full? (%s)", error)

    def is_at_hand(self) -> bool:
        """Open the file if it is closed. False if that may work later, and `InputError` if it will not."""
        try:
            self.db.reach()
        except InputError as error:
            if not may_pass(error):
                raise
            self.complain(error)
            return False
        return True

    # The mailbox.

    def since(self, relay: str | None) -> int:
        """The last arrival that we took from that relay's mailbox, or with None from the one used last."""
        return self._latest.get(relay or next(reversed(self._latest), ""), 0)

    def knows(self, conversation: str) -> bool:
        """Whether a conversation has had its first `commit`, and has not been forgotten since."""
        if self._recent:
            return conversation in self._recent
        return bool(self.db.execute("SELECT 1 FROM conversations WHERE id = ?", [conversation]).fetchone())

    def has_met(self, conversation: str) -> bool:
        """Whether this opening has arrived before, as far as we remember."""
        return conversation in self._undecided or self.knows(conversation)

    def may_have_forgotten(self, expires: int | None) -> bool:
        """Whether an opening that expires then could have arrived before, and we would no longer know."""
        return self._recent is not None and self._recent.may_have_forgotten(expires)

    def arrived(self, batch: Batch, relay: str, expires: int | None) -> None:
        """Note a new conversation. Nothing is written until its first `commit`, or until it is `skipped`."""
        self._latest[relay] = batch.arrival
        self._undecided[batch.conversation] = _Arrival(relay, batch.arrival, expires)

    def skipped(self, conversation: str, *, durably: bool) -> None:
        """Move past a conversation and keep nothing of it, not even its id."""
        try:
            if durably:
                self._save_place(conversation)
        finally:
            del self._undecided[conversation]

    def _save_place(self, decided: str) -> None:
        """Save our place in the mailbox. It stays before any other conversation that is still undecided."""
        if self.path is not None:
            relay = self._undecided[decided].relay
            others = (each for id, each in self._undecided.items() if id != decided and each.relay == relay)
            place = next((each.number - 1 for each in others), self._latest[relay])
            self.db.execute("REPLACE INTO mailboxes VALUES (?, ?, ?)", [relay, self._agent, place])

    # Conversations.

    def unfinished(self) -> Iterator[tuple[Batch, Saved]]:
        """Our copy of each conversation that is still to be seen to, in order of arrival."""
        query = (
            "SELECT id, arrival, receipt FROM conversations WHERE NOT finished AND agent = ? ORDER BY arrival"
        )
        for id, arrival, receipt in self.db.execute(query, [self._agent]).fetchall():
            rows = self.db.execute("SELECT record FROM records WHERE conversation = ? ORDER BY seq", [id])
            records = tuple(decode(record, Record) for (record,) in rows)
            if not records:
                raise Invalid(f"it has no record of the conversation {id}")
            batch = Batch(0, id, arrival, 0, "", records, decode(receipt, Signed), more=True)
            yield batch, Saved(len(records), self.sent(id), self._results(id), self._delivery(id))

    def stranded(self, since: float) -> list[str]:
        """The unfinished conversations of the principal's other agent keys that were opened `since`."""
        query = """SELECT id, record FROM conversations JOIN records ON conversation = id AND seq = 0
            WHERE NOT finished AND agent != ? ORDER BY arrival"""
        rows = self.db.execute(query, [self._agent])
        return [id for id, opening in rows if decode(opening, Record).time / 1000 >= since]

    def sent(self, conversation: str) -> dict[str, Sent]:
        """What we have signed in a conversation, by purpose."""
        rows = self.db.execute("SELECT slot, entry, note FROM sent WHERE conversation = ?", [conversation])
        return {purpose: Sent(decode(entry, Signed), note) for purpose, entry, note in rows}

    def _results(self, conversation: str) -> list[EffectResult]:
        query = "SELECT status, why FROM effects WHERE conversation = ? ORDER BY place"
        return [EffectResult(*row) for row in self.db.execute(query, [conversation])]

    def _delivery(self, conversation: str) -> Delivery | None:
        query = "SELECT status, provisional, at FROM deliveries WHERE conversation = ?"
        row = self.db.execute(query, [conversation]).fetchone()
        return Delivery(row[0], bool(row[1]), row[2]) if row else None

    def save_opening(self, conversation: str, opening: Sent) -> None:
        """Call this before anyone sees an opening of ours, so that we know it when it comes back."""
        self._save_entry(conversation, Purpose.OPENING, opening)

    def drop_opening(self, conversation: str) -> None:
        """Forget an opening of ours, because the relay has refused it or its conversation is finished."""
        self.db.execute("DELETE FROM sent WHERE conversation = ?", [conversation])

    def commit(
        self, conversation: str, writes: Sequence[io.Write], to_firewall: ToFirewall | None = None
    ) -> None:
        """Carry out a member's writes, all or none. Those for the firewall go `to_firewall`."""
        arrival = self._undecided.get(conversation)
        with _NO_TRANSACTION if self._recent else transaction(self.db):
            if arrival:
                self._enter(conversation, arrival)
            for write in writes:
                if not isinstance(write, _FOR_FIREWALL):
                    self._write(conversation, write)
                elif to_firewall:
                    to_firewall(write)
        self._trouble = None
        if arrival:
            del self._undecided[conversation]
            self.grew.notify()

    def _enter(self, conversation: str, arrival: _Arrival) -> None:
        """Begin the record of a new conversation."""
        if self._recent:
            self._recent.add(conversation, arrival.expires)
        else:
            row = conversation, self._agent, arrival.number
            self.db.execute("INSERT INTO conversations VALUES (?, ?, ?, NULL, 0)", row)
            self._save_place(conversation)

    def _write(self, id: str, write: io.Write) -> None:
        """Carry out one write that is for the journal itself."""
        if self._recent:  # nothing will read the rest back
            if isinstance(write, io.Finish):
                self._recent.finish(id)
                self.drop_opening(id)
            return
        db = self.db
        match write:
            case io.SaveRecords(first, records, receipt):
                rows = ((id, seq, encode(record)) for seq, record in enumerate(records, first))
                db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
                db.execute("UPDATE conversations SET receipt = ? WHERE id = ?", [encode(receipt), id])
            case io.SaveEntry(purpose, sent):
                self._save_entry(id, purpose, sent)
            case io.SaveResult(index, result):
                db.execute("INSERT INTO effects VALUES (?, ?, ?, ?)", [id, index, *result])
            case io.SaveDelivery(delivery):
                db.execute("REPLACE INTO deliveries VALUES (?, ?, ?, ?)", [id, *delivery])
            case io.Finish():
                db.execute("UPDATE conversations SET finished = 1 WHERE id = ?", [id])
                db.execute("DELETE FROM sent WHERE conversation = ?", [id])
                db.execute("DELETE FROM deliveries WHERE conversation = ?", [id])

    def _save_entry(self, conversation: str, purpose: str, sent: Sent) -> None:
        row = conversation, purpose, encode(sent.entry), sent.note
        self.db.execute("INSERT INTO sent VALUES (?, ?, ?, ?)", row)


def _lock(path: FilePath) -> Callable[[], None]:
    """Keep other harnesses out, and return the way to let go.

    The lock is on a second file, so that commands which only read the journal can run beside the harness.
    """
    create_private(path, "journal")
    if (lock := try_lock(f"{Path(path).resolve()}-lock")) is None:
        hint = "stop the other harness: two that share a key could sign two answers"
        raise InputError("the journal is in use", place=path, hint=hint)
    return lock.close
