"""Every entry that one member signs in one conversation. Like the member, it does no I/O."""

from collections.abc import Callable, Mapping, Sequence

from social_harness._conversation import (
    Decline,
    EffectsReport,
    Endorse,
    Reason,
    ReportedEffect,
    VerifiedLog,
    Writer,
)
from social_harness.identity import Signed
from social_harness.identity._internal import signs_at_once
from social_harness.messaging._internal import Entry
from social_harness.norms._internal import Due
from social_harness.runtime._ready import (
    ClearedMove,
    HoldAgain,
    Outgoing,
    Purpose,
    SaveEntry,
    Sent,
    Unsigned,
    Write,
)

_TIMEOUT = "timeout"  # a purpose under which nothing is saved


class Outbox:
    """Signs one entry for each purpose, and gives the same bytes whenever it is asked again.

    Two different answers to one turn are proof of a fault, so each entry is passed to `save` when it is
    signed, and the driver commits it before it sends it. `saved` has those of an earlier life.

    With a key that is kept elsewhere, it gives the same `Unsigned` entry until that has been `signed`.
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
        self._unsigned: dict[str, Unsigned] = {}
        self._timeouts: dict[int, Outgoing] = {}  # only the latest, by its turn

    def has_answer(self) -> bool:
        """Whether we know what to say in this turn without choosing: our move, or its reveal."""
        purpose = Purpose.move(self._fold.visit)
        if self._fold.phase != "reveal":
            return self._has(purpose)
        # An adopted commitment has no note, and so can never be opened.
        return purpose in self._sent and bool(self._sent[purpose].note)

    def answer(self, move: ClearedMove | None, now: float) -> Outgoing:
        """Our entry for this turn. `move` is needed unless `has_answer`."""
        purpose = Purpose.move(self._fold.visit)
        if self._fold.phase == "reveal":
            act = self._sent[purpose].note
            return self._once(Purpose.reveal(self._fold.visit), lambda: self._writer.entry("say", act), now)
        if self._has(purpose):
            return self._get(purpose)
        assert move
        return self._once(purpose, lambda: self._writer.entry("say", move.plaintext), now, move.note)

    def decline(self, now: float) -> Outgoing:
        body = Decline(self.reason) if self.reason else None
        return self._once(Purpose.DECLINE, lambda: self._writer.entry("decline", body), now)

    def endorsement(self, now: float) -> Outgoing:
        return self._once(Purpose.ENDORSE, lambda: self._writer.entry("say", Endorse()), now)

    def report(self, results: Sequence[ReportedEffect], now: float) -> Outgoing:
        return self._once(
            Purpose.REPORT, lambda: self._writer.entry("say", EffectsReport(tuple(results))), now
        )

    def timeout(self, now: float) -> Outgoing:
        """A timeout of this turn that is not in the log yet. They commit us to nothing, so none is saved."""
        if self._fold.turn not in self._timeouts or self.timed_out_in_vain():
            unsigned = Unsigned(_TIMEOUT, self._writer.entry("timeout"))
            self._timeouts = {self._fold.turn: unsigned}
            self._sign_if_we_can(unsigned, now)
        return self._timeouts[self._fold.turn]

    def timed_out_in_vain(self) -> bool:
        """Whether our timeout is in the log and the turn is still open, as happens if our clock is fast."""
        entry = self._timeouts.get(self._fold.turn)
        return isinstance(entry, Signed) and self._log.holds(entry)

    def signed(self, unsigned: Unsigned, entry: Signed, now: float) -> None:
        """Take an entry as ours, unless the log has meanwhile shown another for the same purpose."""
        self._unsigned.pop(unsigned.purpose, None)
        if unsigned.purpose in self._sent:
            return
        self._log.note_signed(entry, now)
        if unsigned.purpose == _TIMEOUT:
            self._timeouts = {unsigned.entry.turn: entry}
        else:
            self._keep(unsigned.purpose, Sent(entry, unsigned.note))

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

    def _once(self, purpose: str, write: Callable[[], Entry], now: float, note: bytes = b"") -> Outgoing:
        if not self._has(purpose):
            self._unsigned[purpose] = Unsigned(purpose, write(), note)
            self._sign_if_we_can(self._unsigned[purpose], now)
        return self._get(purpose)

    def _has(self, purpose: str) -> bool:
        return purpose in self._sent or purpose in self._unsigned

    def _get(self, purpose: str) -> Outgoing:
        return self._sent[purpose].entry if purpose in self._sent else self._unsigned[purpose]

    def _sign_if_we_can(self, unsigned: Unsigned, now: float) -> None:
        if signs_at_once(identity := self._writer.identity):
            self.signed(unsigned, identity.sign(unsigned.entry), now)

    def _keep(self, purpose: str, sent: Sent) -> None:
        self._sent[purpose] = sent
        self._save(SaveEntry(purpose, sent))
