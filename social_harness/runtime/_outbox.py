"""Every entry that one member signs in one conversation. Like the member, it does no I/O."""

from collections.abc import Callable, Mapping, Sequence

from social_harness._conversation import EffectsReport, Endorse, Reason, ReportedEffect, VerifiedLog, Writer
from social_harness.identity import Signed
from social_harness.norms._internal import Due
from social_harness.runtime._ready import ClearedMove, HoldAgain, Purpose, SaveEntry, Sent, Write


class Outbox:
    """Signs one entry for each purpose, and gives the same bytes whenever it is asked again.

    Two different answers to one turn are proof of a fault, so each entry is passed to `save` when it is
    signed, and the driver commits it before it sends it. `saved` has those of an earlier life.
    """

    def __init__(
        self, log: VerifiedLog, writer: Writer, saved: Mapping[str, Sent], save: Callable[[Write], None]
    ) -> None:
        self.reason: Reason | None = None
        """What our decline is to say, should we sign one."""
        self._log = log
        self._fold = log.replica.fold
        self._writer = writer
        self._save = save
        self._saved = saved
        self._sent = dict(saved)
        self._timeouts: dict[int, Signed] = {}  # only the latest, by its turn

    def has_answer(self) -> bool:
        """Whether we know what to say in this turn without choosing: our move, or its reveal."""
        move = self._sent.get(Purpose.move(self._fold.visit))
        # An adopted commitment has no note, and so can never be opened.
        return move is not None and (self._fold.phase != "reveal" or bool(move.note))

    def answer(self, move: ClearedMove | None, now: float) -> Signed:
        """Our entry for this turn. `move` is needed unless `has_answer`."""
        purpose = Purpose.move(self._fold.visit)
        if self._fold.phase == "reveal":
            act = self._sent[purpose].note
            return self._once(Purpose.reveal(self._fold.visit), lambda: self._writer.say(act), now)
        if purpose in self._sent:
            return self._sent[purpose].entry
        assert move
        return self._once(purpose, lambda: self._writer.say(move.plaintext), now, move.note)

    def decline(self, now: float) -> Signed:
        return self._once(Purpose.DECLINE, lambda: self._writer.decline(self.reason), now)

    def endorsement(self, now: float) -> Signed:
        return self._once(Purpose.ENDORSE, lambda: self._writer.say(Endorse()), now)

    def report(self, results: Sequence[ReportedEffect], now: float) -> Signed:
        return self._once(Purpose.REPORT, lambda: self._writer.say(EffectsReport(tuple(results))), now)

    def timeout(self, now: float) -> Signed:
        """A timeout of this turn that is not in the log yet. They commit us to nothing, so none is saved."""
        if self._fold.turn not in self._timeouts or self.timed_out_in_vain():
            self._timeouts = {self._fold.turn: self._writer.sign("timeout")}
            self._log.note_signed(self._timeouts[self._fold.turn], now)
        return self._timeouts[self._fold.turn]

    def timed_out_in_vain(self) -> bool:
        """Whether our timeout is in the log and the turn is still open, as happens if our clock is fast."""
        entry = self._timeouts.get(self._fold.turn)
        return entry is not None and self._log.holds(entry)

    def adopt(self) -> None:
        """Take as sent the moves of ours that the log has and the journal has lost."""
        for visit, entry, promised in self._log.found:
            purpose = Purpose.move(visit)
            if purpose not in self._sent:
                self._keep(purpose, Sent(entry))
            if promised and purpose not in self._saved:
                self._save(HoldAgain(promised))
        self._log.found.clear()

    def consented(self, due: Due) -> bool:
        """Whether we made the act that consents to this effect. Our key's signature is not enough."""
        if due.visit is None or (sent := self._sent.get(Purpose.move(due.visit))) is None:
            return False
        return due.visit == 0 or self._log.our_moves.get(due.visit) == sent.entry

    def _once(self, purpose: str, sign: Callable[[], Signed], now: float, note: bytes = b"") -> Signed:
        if purpose not in self._sent:
            entry = sign()
            self._log.note_signed(entry, now)
            self._keep(purpose, Sent(entry, note))
        return self._sent[purpose].entry

    def _keep(self, purpose: str, sent: Sent) -> None:
        self._sent[purpose] = sent
        self._save(SaveEntry(purpose, sent))
