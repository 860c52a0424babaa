"""One member's part in one conversation, as a state machine that does no I/O and reads no clock.

A driver tells the member what has happened: a batch came, the connection broke, the agent chose a move.
After each event it calls `ready(now)`, which answers with what to write to the journal, one thing to do, and
when to ask again. That answer follows from the member's state alone, so asking twice is harmless, and a
request that the driver could not carry out is simply made again. A member built from what the journal
remembers asks for the same things as the one before it, which is all that recovery takes.

    ADMITTING -> FOLLOWING -> DECIDING -> SENDING -> FOLLOWING ... -> SETTLING -> CLOSING -> DONE
                     ^                                                   ^           ^
                     '--------------> LEAVING ---------------------------'-----------'

Three rules run through the states.

*Read before acting.* The member signs and sends only while it is caught up: it has read the log to the
relay's end since it last lost touch. It acts only on a log whose receipt it has checked. If the log has a
move of ours that the journal has lost, the member adopts that move instead of making another.

*A promise outlives the clock.* When the time bound passes, the member does not conclude that nothing came of
its offers, for it may have slept through the end. It declines, and lets go only once the log itself shows
that decline, a time past the bound, and no end. Until then any end that turns up is settled. If the relay is
out of reach, the principal meanwhile gets a provisional outcome.

*Admission comes before cost.* Nothing is written to the journal but the id, unless the firewall admits us.

`Outbox` keeps what we have signed and `Settlement` our effects. `_ready` has the states, writes and requests.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from social_harness._conversation import SKEW_S, Reason, VerifiedLog, Writer
from social_harness.identity import Card, Signed
from social_harness.messaging import Batch
from social_harness.norms._internal import Due
from social_harness.runtime import _ready as io
from social_harness.runtime._outbox import Outbox
from social_harness.runtime._ready import (
    ClearedMove,
    Delivery,
    EffectResult,
    Ending,
    Ready,
    Saved,
    State,
    TurnOver,
)
from social_harness.runtime._settlement import Settlement, in_doubt

MARGIN_S = 5  # of a turn, or a tenth if that is less, is kept for sending the move
LATE_S = 30  # for a turn that is overdue, but that nobody has timed out yet
STAGGER_S = 0.5  # between one group of members' timeouts and the next
PATIENCE_S = 60  # with the relay, before the principal hears how things stand
FOLLOW_S = 30 * 86_400  # after that, for an end to turn up or for our last word to get through
LAST_CHANCE_S = 3600  # after a start or a sleep, even if `FOLLOW_S` has passed
ENDORSEMENT_S = 60  # the least that we wait for counterparties; a norm with longer turns gets one of those
LINGER_S = 10  # for the others' reports, so that outcomes and transcripts show them
RECHECK_S = 5  # for a clock to be set right, or for members to reconnect

OUT_OF_TIME = "it had not ended within the norm's time bound"
OUT_OF_TOUCH = "the rest of the log could not be read"
RELAY_AHEAD = f"the relay's clock is more than {SKEW_S} s ahead of ours"
RELAY_BEHIND = f"the relay's clock is more than {SKEW_S} s behind ours"

# These requests reach the principal's own code, and so are never called off halfway.
_UNINTERRUPTED = io.Admit, io.RunEffect, io.Deliver
# These have consequences outside, so the records that led to them are saved first.
_SEEN_OUTSIDE = io.Send, io.RunEffect, io.Deliver


class _Stay(NamedTuple):
    """To stay in the same state: what to ask for meanwhile, and until when."""

    request: io.Request | None = None
    wake_at: float = inf


class Member:
    """Our part in the conversation of `log`. `slack_s` is added to the norm's time bound."""

    def __init__(
        self, log: VerifiedLog, writer: Writer, card: Card, saved: Saved, slack_s: float, now: float
    ) -> None:
        self._log = log
        self._replica = log.replica
        self._fold = log.replica.fold
        self._card = card
        self._me = card.principal
        # Members send timeouts in doubling groups, the opener first, so one is the rule and a crowd is rare.
        rank = 0 if self._me == self._replica.opener else self._fold.members.index(self._me) + 1
        self._stagger_s = STAGGER_S * rank.bit_length() + 0.01
        self._punctual_bound = (
            log.replica.opened_at / 1000 + self._fold.seconds_max + self._stagger_s + slack_s
        )

        # What the journal has, or will have once `_writes` are committed.
        self._writes: list[io.Write] = []
        self._outbox = Outbox(log, writer, saved.sent, self._writes.append)
        self._records_saved = saved.records
        self._settlement = Settlement(log, self._me, saved.results)
        self._delivery = saved.delivery

        self._admitted = False
        self._withdrawing = saved.delivery is not None
        self._turn = 0  # the latest that we have taken up
        self._move: ClearedMove | None = None
        self._ending: tuple[Ending, str] | None = None
        self._silenced = False  # whether nothing more of ours need or can be sent

        self.state = State.ADMITTING
        self._stay = _Stay()
        log.note_time(now)
        self._now = now
        self._since = now  # our latest progress, from which all waiting is counted
        if self._delivered_for_good:
            assert saved.delivery
            self._admitted = True
            self.state = self._close(saved.delivery.status, "")

    # Events.

    def receive(self, batch: Batch, now: float) -> None:
        """The relay has sent more of the log, or some of it again."""
        our_entries = self._log.our_entries
        self._log.extend(batch, now)
        if self._log.our_entries > our_entries:
            self._since = now
        if self._admitted:
            self._outbox.adopt()

    def lose_touch(self) -> None:
        """The connection broke, or the clock jumped. The log may have grown unseen."""
        self._log.lose_touch()

    def log_lost(self) -> None:
        """The relay says that it has no such conversation, so nothing more can be read or said in it."""
        self._log.distrust = self._log.distrust or "the relay no longer has its log"
        self._silenced = True

    def admitted(self, irreversible: Collection[str]) -> None:
        """We take part. The effects named cannot be undone, and so wait for endorsements."""
        self._stay = _Stay()
        self._admitted = True
        self._settlement.irreversible = irreversible
        self._save_records()
        self._outbox.adopt()

    def refused(self, why: str, reason: Reason | None = None) -> None:
        """The firewall keeps us out. `why` is for our principal only, and `reason` for the others."""
        self._outbox.reason = reason
        self._stay = _Stay()
        self._ending = "declined", why

    def submit(self, turn: int, move: ClearedMove | None) -> None:
        """Take our move, or None for silence. Raises `TurnOver` if it is late, which nothing else checks."""
        if self.state is not State.DECIDING or not turn == self._turn == self._fold.turn:
            raise TurnOver
        self._move = move
        if move is None:
            self.state = State.FOLLOWING

    def withdraw(self, reason: Reason | None = None) -> None:
        """Make no more moves, and tell the others not to wait for any. What we have said stands."""
        self._outbox.reason = reason
        self._withdrawing = True

    def signed(self, unsigned: io.Unsigned, entry: Signed, now: float) -> None:
        """A key that is kept elsewhere has signed the entry of a `Send` or a `SendBlind`."""
        self._outbox.signed(unsigned, entry, now)

    def acknowledged(self) -> None:
        """The relay has taken the entry of a `SendBlind`."""
        self._silenced = True

    def effect_done(self, result: EffectResult, now: float) -> None:
        """What became of our next effect."""
        self._stay = _Stay()
        self._since = now
        self._writes.append(io.SaveResult(len(self._settlement.results), result))
        self._settlement.results.append(result)

    def delivered(self, now: float) -> None:
        """Our principal has the outcome. A crash before that is saved repeats it, and cannot lose it."""
        request, self._stay = self._stay.request, _Stay()
        assert isinstance(request, io.Deliver)
        self._withdrawing = True
        self._note_delivery(Delivery(request.status, request.provisional, now))

    def written(self) -> None:
        """The writes of the last `Ready` are committed."""
        self._writes.clear()

    def ready(self, now: float) -> Ready:
        """Move on as far as events and the time allow, and say what is needed next."""
        if now > self._stay.wake_at + PATIENCE_S:  # we slept, and nobody could have answered us meanwhile
            self._since = now
        self._now = now
        if not isinstance(self._stay.request, _UNINTERRUPTED):
            self._stay = self._advance()
            if isinstance(self._stay.request, _SEEN_OUTSIDE):
                self._save_records()
        request, wake_at = self._stay
        if request is None and self._admitted and not (self._log.caught_up or self._log.distrust):
            request = io.CatchUp()
        writes = self._writes if self._admitted else [each for each in self._writes if each == io.Finish()]
        return Ready(tuple(writes), request, wake_at)

    @property
    def is_sending(self) -> bool:
        """Whether we have a move for the open turn that the log does not have yet."""
        return self.state is State.SENDING or (self.state is State.DECIDING and self._move is not None)

    def objection(self, due: Due) -> EffectResult | None:
        """Why not to go on with a `RunEffect` after all. Ask after any wait, such as for an approval."""
        return self._settlement.objection(due)

    def _advance(self) -> _Stay:
        while True:
            step = _STEPS[self.state](self)
            if self._log.unconfirmed and self._relies_on_log(step):
                self._log.confirm()
                if self._log.distrust:
                    continue
            if isinstance(step, _Stay):
                return step
            self._enter(step)

    def _relies_on_log(self, step: State | _Stay) -> bool:
        """Whether the log's receipt must be checked before this step.

        Merely following the log needs no check, which saves one for most entries.
        """
        if isinstance(step, _Stay):
            return step.request is not None and step.request != self._stay.request
        return step is not State.FOLLOWING

    def _enter(self, state: State) -> None:
        self.state = state
        self._since = self._now
        match state:
            case State.DECIDING:
                self._turn, self._move = self._fold.turn, None
            case State.SENDING:
                self._turn = self._fold.turn
            case State.LEAVING:
                self._turn = 0  # if we are in time after all, an open turn is ours to take up again
            case State.DONE:
                self._writes.append(io.Finish())

    # The states. Each gives the next one, or what to do while it lasts.

    def _admitting(self) -> State | _Stay:
        """Read the log, unless we may have promised something already, and then ask the firewall."""
        if self._admitted:
            return State.FOLLOWING
        if self._ending:
            return State.CLOSING
        took_part = bool(self._log.found)
        if not (took_part or self._records_saved):  # we have promised nothing, as far as we have read
            if self._log.distrust:
                return self._close("abandoned", self._log.distrust)
            if (self._relay_ahead or not self._log.caught_up) and self._now < self._since + PATIENCE_S:
                return _Stay(None, self._now + RECHECK_S)
            if self._relay_ahead:
                return self._close("abandoned", RELAY_AHEAD)
        return _Stay(io.Admit(took_part))

    def _following(self) -> State | _Stay:
        """Wait for our turn, and time out a turn whose deadline has passed."""
        if state := self._interruption():
            return state
        if not self._log.caught_up:
            return _Stay(None, self._bound)
        if self._withdrawing and self._me not in self._replica.declined:
            return _Stay(io.Send(self._outbox.decline(self._now)), self._bound)
        if self._has_floor and self._fold.turn != self._turn:
            if self._outbox.has_answer():
                return State.SENDING
            if self._fold.phase != "reveal":
                return State.DECIDING
        deadline = self._replica.deadline / 1000
        if self._now < deadline + self._stagger_s:
            return _Stay(None, min(deadline + self._stagger_s, self._bound))
        return self._time_out(deadline, self._bound)

    def _deciding(self) -> State | _Stay:
        """Ask for a move, for as long as it could still reach the relay in time."""
        if state := self._interruption():
            return state
        if self._now >= self._card.expires:  # our authority to make promises has run out
            self._withdrawing = True
        if self._withdrawing or self._fold.turn != self._turn or not self._has_floor:
            return State.FOLLOWING
        if self._move:
            return State.SENDING if self._log.caught_up else _Stay(None, self._bound)
        margin_s = min(self._fold.within / 10, MARGIN_S)
        until = self._replica.deadline / 1000 - margin_s
        if until <= self._since:  # we slept, or our clock is fast
            until = self._since + min(self._fold.within, LATE_S)
        if self._now >= until + margin_s:
            return State.FOLLOWING
        return _Stay(io.AskForMove(self._turn, until), until + margin_s)

    def _sending(self) -> State | _Stay:
        """Send our entry until the log has it, or the turn is over."""
        if state := self._interruption():
            return state
        if self._fold.turn != self._turn or not self._has_floor:
            return State.FOLLOWING
        if not self._log.caught_up:
            return _Stay(None, self._bound)
        return _Stay(io.Send(self._outbox.answer(self._move, self._now)), self._bound)

    def _interruption(self) -> State | None:
        """What takes us out of the round of turns, if anything does."""
        if self._log.distrust:
            return self._close("abandoned", self._log.distrust)
        if self._relay_ahead:
            return State.LEAVING
        if self._fold.end is not None:
            return State.SETTLING
        late = max(self._now, self._log.time) >= self._bound
        return State.LEAVING if late or self._log.backdated else None

    def _leaving(self) -> State | _Stay:
        """Decline, and follow the log until it shows that no end can come any more."""
        if self._interruption() is not State.LEAVING:
            return State.FOLLOWING
        ahead, declined = self._relay_ahead, self._me in self._replica.declined
        why = RELAY_AHEAD if ahead else RELAY_BEHIND if self._log.backdated else OUT_OF_TIME
        if declined and self._log.time >= self._bound and self._log.caught_up and not ahead:
            return self._close("abandoned", why)
        until = self._patient_until
        if self._now >= until:
            if self._delivery:
                return self._close("abandoned", why)
            return _Stay(io.Deliver("abandoned", why, provisional=True))
        if ahead and not self._delivery:  # our own clock may be about to be set right, as after a sleep
            return _Stay(None, min(until, self._now + RECHECK_S))
        if ahead:
            until = min(until, self._log.time - SKEW_S)
        if self._log.caught_up and not declined and self._fold.end is None:
            return _Stay(io.Send(self._outbox.decline(self._now)), until)
        if self._log.caught_up and not ahead:  # only a new entry can show that the relay's time is up too
            return self._time_out(self._bound, until)
        return _Stay(None, until)

    def _settling(self) -> State | _Stay:
        """Carry out our effects, one at a time."""
        while due := self._settlement.next:
            step = self._settlement.foregone(due) or self._settle(due)
            if isinstance(step, _Stay):
                return step
            self.effect_done(step, self._now)
        return self._close("ended", self._fold.why)

    def _settle(self, due: Due) -> EffectResult | _Stay:
        """Run an effect once the log allows it. An irreversible one first waits for endorsements."""
        if not self._log.ever_caught_up and self._now < self._since + PATIENCE_S:
            return _Stay(None, self._since + PATIENCE_S)  # the log may show that we have carried it out
        consented = self._outbox.consented(due)
        missing = self._settlement.unendorsed(due, consented)
        # The part of the log that we have not read may have a report that takes an endorsement back.
        if missing or (due.do in self._settlement.irreversible and not self._log.caught_up):
            return self._await_endorsements(missing)
        return _Stay(io.RunEffect(len(self._settlement.results), due, consented))

    def _await_endorsements(self, missing: Sequence[str]) -> EffectResult | _Stay:
        doubt = in_doubt(f"{', '.join(missing)} did not endorse the end" if missing else OUT_OF_TOUCH)
        until = self._since + max(ENDORSEMENT_S, *self._fold.deadlines)
        if self._log.caught_up and self._me not in missing:
            return doubt if self._now >= until else _Stay(None, until)
        # We are cut off. Their endorsements may be there, and they may have relied on ours.
        until = max(until, self._patient_until)
        if self._now < until:
            return _Stay(io.Send(self._outbox.endorsement(self._now)) if self._log.caught_up else None, until)
        if self._delivery:
            return doubt
        effects = self._settlement.so_far(doubt)
        return _Stay(io.Deliver("ended", self._fold.why, provisional=True, effects=effects))

    def _closing(self) -> State | _Stay:
        """Send our last word, give the others a moment to report, and deliver the outcome."""
        assert self._ending
        status, why = self._ending
        if self._delivery and self._delivery.provisional and status != "ended" and not self._log.distrust:
            self._note_delivery(self._delivery._replace(provisional=False))  # there is nothing new to tell
        owed = self._last_word(status)
        if self._delivered_for_good:
            until = self._patient_until
            if not (owed and self._admitted) or self._now >= until:
                return State.DONE
        else:
            wait_s = PATIENCE_S if owed else LINGER_S if self._expects_reports(status) else 0
            until = self._since + wait_s
            if self._now >= until or self._log.distrust:
                effects = self._settlement.so_far() if status == "ended" else []
                return _Stay(io.Deliver(status, why, provisional=False, effects=effects))
        if not (owed and (self._log.caught_up or self._log.distrust)):
            return _Stay(None, until)
        if not self._log.distrust:
            return _Stay(io.Send(owed(self._now)), until)
        # The others should first see for themselves what the relay has lost, before we write over it.
        if self._now < self._since + RECHECK_S:
            return _Stay(None, self._since + RECHECK_S)
        return _Stay(io.SendBlind(owed(self._now)), until)

    def _close(self, status: Ending, why: str) -> State:
        self._ending = status, why
        return State.CLOSING

    # What the states ask.

    @property
    def _has_floor(self) -> bool:
        return self._me in self._fold.speakers and not self._replica.has_answered(self._me)

    @property
    def _bound(self) -> float:
        """By when the conversation ends, if the relay is honest and one member is there to send timeouts."""
        return self._punctual_bound + self._log.overrun_s

    @property
    def _relay_ahead(self) -> bool:
        return self._log.time > self._now + SKEW_S

    @property
    def _patient_until(self) -> float:
        """How long we wait for the relay: briefly before the principal has heard anything, and long after."""
        if self._delivery:
            return max(self._delivery.at + FOLLOW_S, self._since + LAST_CHANCE_S)
        return self._since + PATIENCE_S

    @property
    def _delivered_for_good(self) -> bool:
        return self._delivery is not None and not self._delivery.provisional

    def _time_out(self, counts_from: float, until: float) -> _Stay:
        """Send a timeout. If one came too early, the time that the relay gave it says when to try again."""
        again_at = self._since + max(counts_from - self._log.time, STAGGER_S)
        if self._outbox.timed_out_in_vain() and self._now < again_at:
            return _Stay(None, min(again_at, until))
        return _Stay(io.Send(self._outbox.timeout(self._now)), until)

    def _last_word(self, status: Ending) -> Callable[[float], io.Outgoing] | None:
        """How to sign what the others are still owed: our decline, our report or our endorsement."""
        replica = self._replica
        if self._silenced:
            return None
        if self._fold.end is None or (status != "ended" and self._log.distrust):
            return None if self._me in replica.declined else self._outbox.decline
        if status != "ended" or self._me in replica.reports:
            return None
        if self._settlement.dues:
            return partial(self._outbox.report, self._settlement.report())
        owed = self._me not in replica.endorsed and self._settlement.is_counterparty
        return self._outbox.endorsement if owed else None

    def _expects_reports(self, status: Ending) -> bool:
        """Whether some report may be about to come. If the log has long been quiet, none is."""
        if status != "ended" or self._log.distrust or self._log.time + PATIENCE_S <= self._since:
            return False
        return not self._settlement.all_have_reported

    # The journal.

    def _save_records(self) -> None:
        records, receipt = self._log.confirmed_from(self._records_saved)
        if records:
            self._writes.append(io.SaveRecords(self._records_saved, records, receipt))
            self._records_saved += len(records)

    def _note_delivery(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self._writes.append(io.SaveDelivery(delivery))
        if not delivery.provisional:
            self._writes.append(io.Release(ended=delivery.status == "ended"))


_STEPS: dict[State, Callable[[Member], State | _Stay]] = {
    State.ADMITTING: Member._admitting,
    State.FOLLOWING: Member._following,
    State.DECIDING: Member._deciding,
    State.SENDING: Member._sending,
    State.LEAVING: Member._leaving,
    State.SETTLING: Member._settling,
    State.CLOSING: Member._closing,
    State.DONE: lambda member: _Stay(),
}
