"""A member's own copy of a log. It only grows, and a relay that contradicts it is trusted no further."""

from collections.abc import Callable, Sequence

from social_harness._async import Signal
from social_harness._clock import Clock
from social_harness._conversation import Replica, Secret, Transcript
from social_harness._errors import Invalid
from social_harness.identity import Card, Identity, Signed
from social_harness.identity._internal import Chain
from social_harness.messaging import Batch, Disconnected, Fork, Record
from social_harness.messaging._internal import Log
from social_harness.runtime._journal import Journal

SKEW_S = 120  # how far the relay's clock may be from ours


class Broken(Exception):
    """The relay has contradicted itself or our clock, so no more of this log can be believed."""


class Copy:
    """Raises `Invalid` if the opening is not one that we can read."""

    def __init__(
        self,
        first: Batch,
        identity: Identity,
        journal: Journal,
        clock: Clock,
        verify_card: Callable[[Chain], Card],
    ) -> None:
        self._identity, self._journal, self._clock = identity, journal, clock
        self._log = Log(first.records[0], verify_card)
        self.replica = Replica(self._log, identity, verify_card)
        self.id, self.arrival = self._log.id, first.arrival
        if self.id != first.conversation:
            raise Invalid("the opening belongs to another conversation")
        self._records = [first.records[0]]
        self._secrets: dict[int, Sequence[Secret]] = {}
        self._ours = {first.records[0].entry.signature}
        self._signed_at: dict[Signed, float] = {}
        self.acted: dict[int, Signed] = {}  # by visit, our entries that counted
        self.faulty: set[str] = set()
        for record in first.records[1:]:
            self._apply(record)
        self._check_receipt(first.receipt)
        self._receipt = self._latest = first.receipt
        self._proved, self._end = len(self._log), self.replica.fold.end
        self.news = Signal()
        self.on_change: Callable[[], None] | None = None
        self.broken: str | None = None
        self.fork: Fork | None = None
        self._check_clock()

    def __len__(self) -> int:
        return len(self._records)

    def take(self, batch: Batch) -> None:
        """Its receipt is checked by `confirm`: one check of the newest covers all before it."""
        if self.broken:
            return
        if batch.seq > len(self):
            raise Disconnected("some entries were skipped")
        held = batch.records[: len(self) - batch.seq]
        try:
            if batch.previous != (self._log.heads[batch.seq - 1] if batch.seq else "") or not all(
                self._log.holds(seq, record) for seq, record in enumerate(held, batch.seq)
            ):
                self._forked(batch)
            elif batch.seq + len(batch.records) < len(self):  # we always ask from our last entry
                self.broken = "the relay has lost entries for which it signed a receipt"
            elif len(held) < len(batch.records):
                for record in batch.records[len(held) :]:
                    self._apply(record)
                self._latest = batch.receipt
                self._check_clock()
        except Invalid as error:
            self.broken = f"the relay sent a bad entry {len(self)}: {error}"
        self.news.notify()
        if self.on_change:
            self.on_change()

    def _apply(self, record: Record) -> None:
        visit = self.replica.fold.visit
        mine = record.entry.signer == self._identity.card.agent
        signed_at = self._signed_at.pop(record.entry, None) if mine else None
        event = self.replica.apply(record, ours=signed_at is not None)
        self._records.append(record)
        if event.fault:
            self.faulty.add(event.member)
        if event.opened:
            self._secrets[event.seq] = event.opened
        if mine:
            self._ours.add(record.entry.signature)
            if event.kind in ("act", "commit") and not event.ignored:
                self.acted.setdefault(visit, record.entry)
            if signed_at and record.time / 1000 < signed_at - SKEW_S:
                self.broken = f"the relay's clock is more than {SKEW_S} s behind ours"

    def _check_receipt(self, receipt: Signed) -> None:
        if self._log.check(receipt).seq + 1 < len(self):
            raise Invalid("the receipt does not cover all that was sent")

    def _check_clock(self) -> None:
        if self._log.time / 1000 > self._clock() + SKEW_S:
            self.broken = f"the relay's clock is more than {SKEW_S} s ahead of ours"

    def _forked(self, theirs: Batch) -> None:
        ours = Batch(0, self.id, self.arrival, 0, "", tuple(self._records), self._latest)
        self.fork = Fork.between(ours, theirs)
        self.broken = "the relay has shown us two different histories"

    def signed(self, entry: Signed) -> None:
        """Note a new entry of ours. The relay cannot honestly give it an earlier time than this."""
        self._signed_at[entry] = self._clock()

    def holds(self, entry: Signed) -> bool:
        """Whether this entry of ours is in the log."""
        return entry.signature in self._ours

    def confirm(self) -> None:
        """Before acting on what we hold: check the relay's receipt for it, and write it to the journal."""
        if not self.broken and self._proved < len(self):
            try:
                self._check_receipt(self._latest)
            except Invalid as error:
                self.broken = f"the relay's receipt is bad: {error}"
            else:
                self._journal.extend(self.id, self._proved, self._records[self._proved :], self._latest)
                self._receipt, self._proved, self._end = self._latest, len(self), self.replica.fold.end
        if self.broken:
            raise Broken(self.broken)

    def transcript(self) -> Transcript:
        """As much as was confirmed."""
        records, heads = self._records[: self._proved], self._log.heads[: self._proved]
        key = self.replica.key.secret
        return Transcript(self._identity, key, records, heads, self._receipt, self._end, self._secrets)
