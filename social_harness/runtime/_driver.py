"""Runs one `Member`: feeds it events, commits its writes, and carries out its requests.

A conversation has one task, which does whatever the member asked for last. Batches reach the member at once,
outside that task, and wake it only if the member then wants something else. So others' turns cost no wake-up.
Nor do they cost a batch each, since a `Snoozer` has the relay keep entries until one can concern us.
The exception is a conversation that is costly to read, because of its norm or of a large batch. From then on
its batches wait in the inbox, and the task works them off in a thread, between requests.

If storage fails, the driver pauses and asks the member again, which then repeats its writes and its request.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import count
from math import inf

import anyio

from social_harness import _telemetry
from social_harness._async import Alarm, backoff, cancel_scope
from social_harness._conversation import VerifiedLog, Writer, presign
from social_harness._errors import Refused
from social_harness._json import decode
from social_harness._pace import give_way
from social_harness._storage_errors import may_pass
from social_harness._times import seconds
from social_harness.firewall._internal import Gate, Mandate
from social_harness.identity import Signed
from social_harness.institutions._internal import NOTICE
from social_harness.messaging import Batch
from social_harness.messaging._internal import NO_SEAT, Entry
from social_harness.runtime import _ready as io
from social_harness.runtime._activities import Activity
from social_harness.runtime._agent_view import AgentView
from social_harness.runtime._briefing import Withdraw, describe_outcome
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._deciding import MoveChooser
from social_harness.runtime._delivery import Deliveries
from social_harness.runtime._effects import run_effect
from social_harness.runtime._inbox import Inbox
from social_harness.runtime._journal import Journal
from social_harness.runtime._member import Member
from social_harness.runtime._opening import Instructions
from social_harness.runtime._reading import BYSTANDER_SPEED, compute, inline_bytes_max
from social_harness.runtime._ready import EffectResult, Purpose, Ready, Saved, State, TurnOver
from social_harness.runtime._relay_client import ANSWER_S, RelayClient
from social_harness.runtime._snoozing import Snoozer
from social_harness.runtime._threads import ThreadPart, Threads

# A long wait is cut into pieces of these lengths, since the time of day can jump while our timers do not.
CLOCK_CHECK_S = 60
CLOCK_CHECK_S_MAX = 3600
CALLBACK_RETRY_S = 86_400  # for a handler or `on_outcome` that keeps finding the disk full
RESEND_S = 300  # the longest pause before we send again what the relay has refused

log = logging.getLogger("social_harness")


class Driver:
    """All the I/O of our part in one conversation. `party` is whom it is charged to."""

    def __init__(
        self,
        verified: VerifiedLog,
        saved: Saved,
        inbox: Inbox,
        party: str,
        config: MemberConfig,
        journal: Journal,
        client: RelayClient,
        deliveries: Deliveries,
        threads: Threads,
    ) -> None:
        self._log = verified
        self._inbox = inbox
        self.party = party
        self._config = config
        self._journal = journal
        self._client = client
        self._deliveries = deliveries
        self._threads = threads
        self._clock = config.clock
        self._resumed = saved.records > 0
        self._inline_bytes_max = inline_bytes_max(verified.replica.fold)
        self._costly = False
        self._instructions = _instructions(saved, verified.replica.opener == config.identity.card.principal)

        writer = Writer(verified.replica, config.identity, config.random)
        slack_s = seconds(config.firewall.policy.admission.clock_skew)
        self._member = Member(verified, writer, config.identity.card, saved, slack_s, self._clock())
        self._part = ThreadPart(threads, verified, party, self._instructions.parent, self._leave)
        self._snoozer = Snoozer(verified, config.identity.card.principal, client, config.clock)
        self._gate: Gate | None = None  # until we are admitted
        self._doing = Ready((), None, inf)
        self._loop = asyncio.get_running_loop()
        self._alarm = Alarm(self._interrupt)
        self._interrupted = asyncio.Event()
        self._interruptible: anyio.CancelScope | None = None
        self._failure: Exception | None = None
        self._troubled_since = inf
        self._open_span = ExitStack()

    async def run(self) -> None:
        """Returns when the member is done."""
        replica = self._log.replica
        if replica.norm.name == NOTICE and replica.norm.bundled:  # first, so that it governs later arrivals
            await self._deliveries.inform(NOTICE, self._log.transcript())
        self._inbox.on_news = self._on_news
        with self._open_span, closing(self._alarm):
            self._span = self._open_span.enter_context(_telemetry.conversation(replica.id, replica.norm.name))
            pauses = backoff(self._config.random)
            while True:
                try:
                    if await self._step():
                        return
                    self._troubled_since = inf
                except Exception as error:
                    if not may_pass(error):
                        raise
                    self._troubled_since = min(self._troubled_since, self._clock())
                    self._journal.complain(error)
                    await anyio.sleep(next(pauses))

    async def _step(self) -> bool:
        """Ask the member what it needs, and see to that. Returns whether it is done."""
        await give_way()
        if self._failure:
            raise self._failure
        self._client.notice_sleep()
        ready = await compute(self._is_costly(), self._feed, self._inbox.take(), self._clock())
        if self._inbox:  # more came meanwhile
            return False
        self._note_if_over()
        if ready.writes:
            self._journal.commit(self._log.id, ready.writes, self._tell_firewall)
            self._member.written()
        if self._member.state is State.DONE:
            if not self._gate:  # or else it was saved with the `Release`
                self._part.save()
            return True
        self._doing = ready
        self._snoozer.update(self._member.state)
        self._config.activities.note(self._log.id, self._activity(ready.request))
        match ready.request:
            case io.Admit(took_part):
                await self._admit(took_part)
            case io.RunEffect():
                self._member.effect_done(await self._run_effect(ready.request), self._clock())
            case io.Deliver():
                await self._deliver(ready.request)
                self._member.delivered(self._clock())
            case _:
                await self._until_interrupted(ready)
        return False

    def _activity(self, request: io.Request | None) -> Activity | None:
        """What to tell those who wait for this conversation, given the member's present request."""
        if self._member.is_sending:
            return Activity.MOVING
        if isinstance(request, io.Send | io.RunEffect | io.Deliver):
            return Activity.FINISHING
        if isinstance(request, io.Admit | io.AskForMove):
            return Activity.ASKING
        unread = not (self._log.caught_up or self._log.distrust)
        may_get_a_turn = self._member.state in (State.ADMITTING, State.FOLLOWING)
        return Activity.READING if unread and may_get_a_turn else None

    def _is_costly(self) -> bool:
        """Whether the member must be fed in a thread. Once true it stays so, as a thread may be at work."""
        allowed = self._inline_bytes_max * (BYSTANDER_SPEED if self._log.replica.bystander else 1)
        self._costly = self._costly or self._inbox.size > allowed
        return self._costly

    def _feed(self, events: Sequence[Batch | None], now: float) -> Ready:
        """Give the member its events. This may run in a thread, which cannot read a virtual clock."""
        for batch in events:
            if batch is None:
                self._member.lose_touch()
            else:
                self._member.receive(batch, now)
        return self._member.ready(now)

    def _on_news(self) -> None:
        """Interrupt the task if what it is doing is no longer what the member wants."""
        doing = self._doing
        if self._is_costly():
            if not isinstance(doing.request, io.AskForMove):
                self._interrupt()
            return
        try:
            ready = self._feed(self._inbox.take(), self._clock())
        except Exception as error:  # we are in the connection's task, which other conversations need
            self._failure = error
            self._interrupt()
            return
        self._note_if_over()
        if ready.writes or ready.request != doing.request or ready.wake_at < doing.wake_at:
            self._interrupt()
        else:
            self._snoozer.update(self._member.state)

    def _note_if_over(self) -> None:
        if self._member.state in (State.SETTLING, State.CLOSING, State.DONE):
            self._part.over()

    def _leave(self) -> None:
        self._member.withdraw("left")
        self._config.activities.note(self._log.id, Activity.FINISHING)
        self._interrupt()

    def _interrupt(self) -> None:
        self._interrupted.set()
        if self._interruptible:  # it may be about to finish by itself, which costs less than a cancellation
            self._loop.call_soon(self._interruptible.cancel)

    async def _until_interrupted(self, ready: Ready) -> None:
        """See to a request until it is done, the member wants something else, or it is time to ask again."""
        left_s = max(ready.wake_at - self._clock(), 0.001)
        if ready.request is None or isinstance(ready.request, io.CatchUp):
            left_s = min(left_s, max(CLOCK_CHECK_S, left_s / 10), CLOCK_CHECK_S_MAX)
        self._interrupted.clear()
        due = self._loop.time() + left_s
        self._alarm.set(due)
        try:
            if ready.request is None:
                await self._interrupted.wait()
            else:
                with cancel_scope() as self._interruptible:
                    await self._carry_out(ready.request)
        finally:
            self._interruptible = None
        if self._loop.time() > due + ANSWER_S:  # the process was frozen
            self._client.reconnect()

    async def _carry_out(self, request: io.Request) -> None:
        match request:
            case io.CatchUp():
                await self._catch_up()
            case io.AskForMove():
                await self._choose(request)
            case io.Send(io.Unsigned() as unsigned) | io.SendBlind(io.Unsigned() as unsigned):
                self._member.signed(unsigned, await self._client.sign(unsigned.entry), self._clock())
            case io.Send(Signed() as entry):
                await self._send(entry, comes_back=True)
            case io.SendBlind(Signed() as entry):
                await self._send(entry, comes_back=False)
                self._member.acknowledged()

    # The requests.

    async def _admit(self, took_part: bool) -> None:
        replica = self._log.replica
        invitation = self._config.invitation(
            replica.id,
            replica.fold,
            replica.terms,
            list(replica.cards.values()),
            relay=replica.log.opening.relay,
            opened=replica.opened_at / 1000,
            instructions=self._instructions,
            arrival=self._log.arrival,
            overrun=self._log.overrun_s,
            resumed=self._resumed,
            took_part=took_part,
            check_link=partial(self._threads.objection, replica.id),
        )
        try:
            gate = self._gate = self._gate or await self._config.firewall.admit(invitation)
        except Refused as error:
            self._member.refused(str(error), self._part.reason)
        else:
            await self._part.admitted(self._view)
            self._member.admitted({do for do in replica.norm.effects if not gate.reversible(do)})

    async def _catch_up(self) -> None:
        """Wait for the rest of the log, and probe the relay if none comes.

        A relay sends at least our last entry again, unless it has lost that. The probe is a timeout that can
        never count. Either it comes back, and shows what the relay holds, or the relay says that it has no
        such conversation.
        """
        chain = self._log.replica.log
        await self._client.connected()
        if self._client.relay != chain.opening.relay:  # so nobody should wait for this log
            self._config.activities.note(chain.id, None)
        while True:
            await self._client.lull(ANSWER_S)
            if self._client.relay == chain.opening.relay:
                probe = await self._client.sign(Entry(chain.id, "timeout", 0, chain.heads[-1]))
                await self._send(probe, comes_back=False)
            if self._log.distrust:
                return

    async def _choose(self, request: io.AskForMove) -> None:
        if self._journal.path is not None and self._log.replica.norm.effects:
            # The journal may be an earlier copy, and the mail may hold a promise that it lacks.
            await self._client.first_mail((request.until - self._clock()) / 4)
        try:
            await self._chooser.choose(request, self._log.replica.snapshot(), self._member.submit)
        except Withdraw:
            self._member.withdraw()
        except TurnOver:
            pass

    async def _send(self, entry: Signed, *, comes_back: bool) -> None:
        """Send an entry until the relay takes it. If it `comes_back` in a batch, that ends the wait."""
        pauses = backoff(self._config.random, RESEND_S)
        for tries in count():
            try:
                await self._client.send(entry, self._interrupted.wait if comes_back else None)
                return
            except Refused as error:
                if str(error) == NO_SEAT and self._client.relay == self._log.replica.log.opening.relay:
                    self._member.log_lost()
                    return
                if not tries:  # a quota fills up again
                    log.warning("the relay refused an entry of %s: %s", self._log.id, error)
                await anyio.sleep(1 + next(pauses))

    async def _run_effect(self, request: io.RunEffect) -> EffectResult:
        async def objection() -> EffectResult | None:
            """While the effect waited, a counterparty may have reported that its own part failed."""
            if self._inbox:
                await compute(self._is_costly(), self._feed, self._inbox.take(), self._clock())
            return self._member.objection(request.due)

        replica = self._log.replica
        return await run_effect(request, replica, self._view, self._config, objection, self._worth_retrying)

    async def _deliver(self, request: io.Deliver) -> None:
        moves, calls = (self._chooser.moves(), self._chooser.calls) if self._gate else (Counter[str](), 0)
        outcome = await describe_outcome(request, self._log, self._view, self._clock, moves, calls)
        await self._part.note_past()
        await presign(outcome.transcript)
        self._span.set(status=outcome.status, end=outcome.end)
        self._open_span.close()
        if outcome.norm != NOTICE and self._log.replica.norm.bundled:
            await self._deliveries.inform(outcome.norm, outcome.transcript)
        await self._deliveries.deliver(outcome, self.party, self._log.size, self._worth_retrying)

    def _worth_retrying(self, error: Exception) -> bool:
        """Whether the principal's own code, which failed so, should be called again in a while."""
        return may_pass(error) and self._clock() < self._troubled_since + CALLBACK_RETRY_S

    def _tell_firewall(self, write: io.HoldAgain | io.Release) -> None:
        """Carry out a write that is for the firewall. It is part of the journal's transaction."""
        assert self._gate
        if isinstance(write, io.HoldAgain):
            self._gate.hold_again(write.promised)
        else:
            fold = self._log.replica.fold
            silent = {said.member for said in fold.history if said.act == "silent"}
            fruitless = None if self._config.identity.card.principal in fold.owners else silent
            self._gate.close(ended=write.ended, faulty=self._log.faulty, fruitless=fruitless)
            self._part.save()

    # These are made only after the firewall's decision. With no gate, all of others' text is withheld.

    @cached_property
    def _view(self) -> AgentView:
        config = self._config
        return AgentView(self._log.replica, config.identity.card, config.contacts, self._gate, config.courier)

    @cached_property
    def _chooser(self) -> MoveChooser:
        assert self._gate
        first = self._deliveries.first_move(self._log.id)
        return MoveChooser(
            self._config,
            self._gate,
            self._view,
            self._part.recall,
            self._log.our_moves,
            self._instructions.brief,
            first,
        )


def _instructions(saved: Saved, opened_by_us: bool) -> Instructions:
    """What our side laid down for a conversation, if we opened it.

    If the journal has lost our opening, we cannot tell that the principal wanted it. It then counts as an
    agent's.
    """
    if (opening := saved.sent.get(Purpose.OPENING)) and opening.note:
        return decode(opening.note, Instructions)
    return Instructions(mandate=Mandate(by_agent=True, facts=())) if opened_by_us else Instructions()
