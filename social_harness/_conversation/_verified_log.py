"""A member's own copy of one conversation's log, checked against everything that the relay said before."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from math import inf
from typing import Any, NamedTuple

from social_harness._conversation._bodies import Secret
from social_harness._conversation._replica import Judged, Replica
from social_harness._conversation._transcript import Transcript
from social_harness._errors import Invalid
from social_harness._json import encode
from social_harness._text import quote
from social_harness.identity import Identity, Signed
from social_harness.messaging import Batch, Fork, Record
from social_harness.messaging._internal import size_of

SKEW_S = 120  # how far the relay's clock may be from ours
LATENESS_S = SKEW_S + 15  # of a timeout, whose sender may have a slow clock and also waits its turn to send

# Noise is whatever members append that counts for nothing: whole entries, or padding in those that count.
NOISE_BYTES_FREE = 64 << 10  # ample for the late entries of honest members, and for one entry's envelope
NOISE_BYTES_MAX = 8 << 20  # beyond this we follow the log, but no longer keep it
NOISE_ENTRIES_MAX = 50_000  # beyond this we stop following, since even hashes take room

MayKeep = Callable[[int, float], bool]
"""Whether so many more bytes of noise may be kept at this time. Several logs can share one allowance."""


class FoundMove(NamedTuple):
    """A move of ours from before this process started."""

    visit: int
    entry: Signed
    promised: Any
    """The value of the field that its act holds, if it has one."""


class _Prefix(NamedTuple):
    """The first `length` records, the relay's receipt for them, and the end that they reach."""

    length: int
    receipt: Signed
    end: str | None


class VerifiedLog:
    """Feeds the relay's batches to a replica, and detects forks, lost entries and backdated moves.

    It only grows. Once something is wrong, `distrust` says what, and it takes nothing more. Receipts are
    checked lazily, by `confirm`, since the newest covers all before it. `replica` must stand at the opening
    of `first`. Raises `Invalid` if that batch is bad.

    A journal that was put back to an earlier copy lacks moves that we made. So until we first catch up,
    moves of ours that are dated before `lost_until` are collected in `found`. Any later one that we did
    not sign was made by somebody else who holds our key.
    """

    def __init__(
        self,
        first: Batch,
        replica: Replica,
        identity: Identity,
        lost_until: float,
        may_keep: MayKeep = lambda size, now: True,
    ) -> None:
        self.id = replica.id
        self.arrival = first.arrival
        self.replica = replica
        self.distrust: str | None = None
        self.fork: Fork | None = None
        self.backdated = False
        """Whether the relay dated a move of ours well before we signed it. Either clock may be at fault."""
        self.faulty: set[str] = set()
        """The members who have provably broken the norm."""
        self.our_moves: dict[int, Signed] = {}
        """For each visit to a step, the entry of ours that counted."""
        self.our_readers: dict[int, list[str]] = {}
        """For each visit in which we made a private act, the principals for whom it had a part."""
        self.our_entries = 0
        self.found: list[FoundMove] = []
        self.caught_up = False
        """Whether we have read to the end of the relay's log, and have stayed in touch since."""
        self.ever_caught_up = False
        self.time = first.records[0].time / 1000
        """The relay's time for the last entry, in seconds."""
        self.overrun_s = 0.0
        """By how much the turns so far have outlasted their deadlines, as far as that is to be expected."""

        self._identity = identity
        self._lost_until = lost_until
        self._may_keep = may_keep
        self._chain = replica.log
        self._records = [first.records[0]]
        self._secrets: dict[int, Sequence[Secret]] = {}
        self._our_signatures: set[bytes] = set()
        self._signed_at: dict[Signed, tuple[float, float]] = {}  # by our clock, and its lead then
        self._lead_s = inf  # the most by which our clock can be ahead of the relay's
        self._noise_bytes = 0
        self._noise_entries = 0
        if first.records[0].entry.signer == identity.card.agent:
            self._find(FoundMove(0, first.records[0].entry, None))
        self._read_ahead(first.records[1:])
        for record in first.records[1:]:
            self._apply(record)
        self._records += first.records[1:]
        self._latest = self._kept = self._confirmed = self._prefix(first.receipt)
        self._check_receipt(self._latest)
        self._checked = self._latest
        self.caught_up = self.ever_caught_up = not first.more

    def __len__(self) -> int:
        return len(self._chain.heads)

    @property
    def size(self) -> int:
        """Roughly the memory that the records take."""
        return size_of(self._records)

    @property
    def truncated(self) -> bool:
        """Whether noise has made us stop keeping records, so that the transcript stops early."""
        return self._kept.length < self._latest.length

    def extend(self, batch: Batch, now: float) -> None:
        """Take in a batch that begins no later than just after our last entry."""
        if not self.distrust:
            self._compare_and_append(batch, now)
        if not batch.more:
            self.caught_up = self.ever_caught_up = True
        self.note_time(now)

    def note_time(self, now: float) -> None:
        """The last entry was dated before this moment, which limits how fast our own clock can be."""
        self._lead_s = min(self._lead_s, max(now - self.time, 0))

    def lose_touch(self) -> None:
        """The log may have grown unseen, and our clock may have jumped."""
        self.caught_up = False
        self._lead_s = inf

    def _compare_and_append(self, batch: Batch, now: float) -> None:
        heads = self._chain.heads
        repeated = batch.records[: len(heads) - batch.seq]
        previous = heads[batch.seq - 1] if batch.seq else ""
        if batch.previous != previous or not all(
            self._chain.holds(seq, record) for seq, record in enumerate(repeated, batch.seq)
        ):
            ours = Batch(0, self.id, self.arrival, 0, "", tuple(self._records), self._kept.receipt)
            self.fork = Fork.between(ours, batch)
            self.distrust = "the relay has shown us two different histories"
        elif batch.seq + len(batch.records) < len(heads):  # we always ask from our last entry
            self.distrust = "the relay has lost entries for which it signed a receipt"
        elif new := batch.records[len(repeated) :]:
            self._append(new, batch.receipt, now)

    def _append(self, records: Sequence[Record], receipt: Signed, now: float) -> None:
        whole, noise_before = not self.truncated, self._noise_bytes
        self._read_ahead(records)
        for seq, record in enumerate(records, len(self)):
            try:
                self._apply(record)
            except Invalid as error:
                self.distrust = f"the relay sent a bad entry {seq}: {quote(str(error))}"
                return
        self._latest = self._prefix(receipt)
        if whole and self._has_room(self._noise_bytes - noise_before, now):
            self._records += records
            self._kept = self._latest
        elif self._noise_entries > NOISE_ENTRIES_MAX:
            self.distrust = (
                f"members have sent more than {NOISE_ENTRIES_MAX:,} entries that count for nothing"
            )

    def _read_ahead(self, records: Sequence[Record]) -> None:
        if len(records) > 1:
            us = self._identity.card.agent
            self.replica.read_ahead(list(takewhile(lambda record: record.entry.signer != us, records)))

    def _has_room(self, noise: int, now: float) -> bool:
        if not noise or self._noise_bytes <= NOISE_BYTES_FREE:
            return True
        return self._noise_bytes <= NOISE_BYTES_MAX and self._may_keep(noise, now)

    def _apply(self, record: Record) -> None:
        replica, fold = self.replica, self.replica.fold
        visit, step, turn, deadline = fold.visit, fold.step, fold.turn, replica.deadline
        last_words = len(replica.endorsed) + len(replica.reports)
        ours = record.entry.signer == self._identity.card.agent
        signed_at = self._signed_at.pop(record.entry, None) if ours else None

        event = replica.apply(record, ours=signed_at is not None)

        self.time = record.time / 1000
        if fold.turn != turn:
            self.overrun_s += min(max(record.time - deadline, 0) / 1000, LATENESS_S)
        if event.fault:
            self.faulty.add(event.member)
        if event.opened:
            self._secrets[event.seq] = event.opened
        # After the end, only a member's first endorsement and its first report are news.
        if event.ignored or (step is None and last_words == len(replica.endorsed) + len(replica.reports)):
            self._noise_entries += 1
            self._noise_bytes += size_of([record])
        elif (excess := len(record.entry.body) - NOISE_BYTES_FREE) > 0:
            self._noise_bytes += max(excess - len(encode(event.act)) * 4 // 3, 0)  # it travels as base64
        if not ours:
            return
        self.our_entries += 1
        self._our_signatures.add(record.entry.signature)
        if step and _is_move(event):
            self.our_moves.setdefault(visit, record.entry)
            if event.act and event.act.parts:
                self.our_readers[visit] = [part.reader for part in event.act.parts]
            if signed_at is not None:
                self._check_date(*signed_at)
            else:
                held_field = step.acts[event.act.name].holds if event.act else None
                self._find(FoundMove(visit, record.entry, event.fields.get(held_field or "")))

    def _check_date(self, signed_at: float, lead_s: float) -> None:
        """A move that is dated too early may show that our clock is fast, unless we knew that it is not."""
        early_s = signed_at - self.time
        self.backdated |= early_s > SKEW_S
        if early_s > SKEW_S + lead_s:
            self.distrust = f"the relay's clock has fallen more than {SKEW_S} s behind ours"

    def _find(self, move: FoundMove) -> None:
        if self.time < self._lost_until and not self.ever_caught_up:
            self.found.append(move)

    def note_signed(self, entry: Signed, now: float) -> None:
        """Note a new entry of ours, and when we signed it."""
        self._signed_at[entry] = now, self._lead_s

    def holds(self, entry: Signed) -> bool:
        """Whether this entry of ours is in the log."""
        return entry.signature in self._our_signatures

    @property
    def unconfirmed(self) -> bool:
        """Whether there are records whose receipt is still to be checked."""
        return self._checked is not self._latest and not self.distrust

    def confirm(self) -> None:
        """Check the relay's receipt for all that we hold. A bad one sets `distrust`."""
        try:
            self._check_receipt(self._latest)
            if self.truncated and self._confirmed is not self._kept:
                self._check_receipt(self._kept)
        except Invalid as error:
            self.distrust = f"the relay's receipt is bad: {quote(str(error))}"
        else:
            self._checked = self._latest
            self._confirmed = self._kept

    def confirmed_from(self, seq: int) -> tuple[Sequence[Record], Signed]:
        """The confirmed records that we keep, from `seq` on, and the receipt for the last of them."""
        return self._records[seq : self._confirmed.length], self._confirmed.receipt

    def transcript(self) -> Transcript:
        """Our copy, as far as it is confirmed."""
        length, receipt, end = self._confirmed
        records, heads = self._records[:length], self._chain.heads[:length]
        key = self.replica.key.secret
        unchecked = {seq: entry for seq, entry in self.replica.unchecked.items() if seq < length}
        version = self.replica.transcript_version()
        return Transcript(
            self._identity,
            key,
            records,
            heads,
            receipt,
            lambda: end,
            self._secrets,
            unchecked,
            lambda: version,
        )

    def _prefix(self, receipt: Signed) -> _Prefix:
        return _Prefix(len(self), receipt, self.replica.fold.end)

    def _check_receipt(self, prefix: _Prefix) -> None:
        if self._chain.check(prefix.receipt).seq + 1 < prefix.length:
            raise Invalid("the receipt does not cover all that was sent")


def _is_move(event: Judged) -> bool:
    return event.kind in ("act", "commit") and not event.ignored
