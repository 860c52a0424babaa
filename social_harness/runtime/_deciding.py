"""Chooses our move for one turn: asks the agent, and passes its answer through the norm and the firewall."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Mapping
from functools import partial
from typing import Any, Literal

import msgspec

from social_harness import _telemetry
from social_harness._async import Signal, call_back, move_on_after
from social_harness._conversation import Replica, Writer
from social_harness._errors import Error, Invalid, Refused
from social_harness._json import canonical, encode
from social_harness._moves import Menu, Move
from social_harness.firewall._internal import Gate, Place
from social_harness.norms._internal import exposure, in_return
from social_harness.runtime._activities import Activity
from social_harness.runtime._agent_view import AgentView
from social_harness.runtime._approvals import MoveApprovals, approval_deadline
from social_harness.runtime._attachments import Enclosures, InSight
from social_harness.runtime._briefing import describe_turn
from social_harness.runtime._config import AnyAgent, MemberConfig
from social_harness.runtime._earlier import Recalled
from social_harness.runtime._opening import Origin
from social_harness.runtime._pending import PendingTurn, turn_id
from social_harness.runtime._reading import compute, foreseeing, inline_bytes_max
from social_harness.runtime._ready import AskForMove, ClearedMove
from social_harness.runtime._repeats import Repeats
from social_harness.runtime._tools import ToolAccess
from social_harness.runtime._turn import Later, Turn

AGENT_SHARE = 0.9  # of a turn, if a fallback agent needs the rest
USUAL_MOVE_BYTES = 2000  # our own agent writes it, so only a peer's norm or schema can make it costly

Source = Literal["own", "forced", "fallback", "silent"]
Submit = Callable[[int, ClearedMove | None], None]

_NOTHING = InSight()

log = logging.getLogger("social_harness")


class MoveChooser:
    """Chooses our moves in one conversation, and counts where they came from.

    For each turn it tries, in order: a move given by the caller, or the only legal one; the agent; the
    fallback agent; the policy's fallback act; silence. An agent that returns `LATER` gives its part of the
    turn to `Harness.submit`.

    `first` is the caller's move for our first turn, and `counted` has the visits in which the log has ours.
    """

    def __init__(
        self,
        config: MemberConfig,
        gate: Gate,
        view: AgentView,
        recall: Callable[[], Recalled],
        counted: Container[int],
        brief: str,
        first: Move | None,
    ) -> None:
        self.config = config
        self.gate = gate
        self.view = view
        self.recall = recall
        self.counted = counted
        self.brief = brief
        self.approvals = MoveApprovals(gate, config.clock)
        self.calls = 0
        """How often the agent was called."""
        self._first = first
        self._sources: dict[int, Source] = {}  # by turn, since one may be taken up twice

    def moves(self) -> Counter[str]:
        """How many of our turns were played from each source."""
        return Counter(self._sources.values())

    async def choose(self, request: AskForMove, replica: Replica, submit: Submit) -> None:
        """Hand a move, or None for silence, to `submit`. `replica` must stay as it is meanwhile."""
        assert replica.fold.step
        self._sources[request.turn] = "silent"
        with _telemetry.turn(replica.id, replica.fold.step.name) as span:
            try:
                source = await _Attempts(self, request, replica, submit, span).make(self._first)
                self._sources[request.turn], self._first = source, None
                if source == "silent":
                    submit(request.turn, None)
            finally:
                span.set(source=self._sources[request.turn])


class _Attempts:
    """The tries at one turn. The first move that passes every gate is submitted."""

    def __init__(
        self,
        chooser: MoveChooser,
        request: AskForMove,
        replica: Replica,
        submit: Submit,
        span: _telemetry.Span,
    ) -> None:
        self._chooser = chooser
        self._config = chooser.config
        self._gate = chooser.gate
        self._view = chooser.view
        self._me = chooser.config.identity.card.principal
        self._request = request
        self._replica = replica
        self._id = turn_id(replica.id, replica.fold.members.index(self._me), replica.fold.turn)
        self._costly = inline_bytes_max(replica.fold) < USUAL_MOVE_BYTES
        assert replica.fold.step
        self._place = Place(replica.fold.step.name, replica.fold.visit)
        self._foresee = foreseeing(exposure, replica.fold, self._me)
        self._submit = submit
        self._span = span
        self._shown = _NOTHING
        self._repeats = Repeats()

    async def make(self, given: Move | None) -> Source:
        """Play the turn, trying each source of a move in order. Returns the source that gave one."""
        config, gate, until = self._config, self._gate, self._request.until
        if gate.calls.is_passed(self._id):
            return "silent"
        legal = await self._legal()
        if (pending_until := gate.calls.pending_until(self._id)) is None:
            config.activities.note(self._replica.id, None)  # for as long as earlier conversations go first
            await gate.wait(legal, until)
            config.activities.note(self._replica.id, Activity.ASKING)
        menu = await self._narrow(legal)

        forced, source = menu.only_move(), None
        if pending_until is not None:
            source = await self._in_time(self._await_answer, menu, min(pending_until, until))
        elif move := given or (forced if forced and gate.may_make(menu.options[forced.act]) else None):
            if await self._try(move, menu, until):
                return "own" if given else "forced"
        elif config.agent and menu:
            now = config.clock()
            allowed_s = (until - now) * (AGENT_SHARE if config.fallback else 1)
            source = await self._in_time(partial(self._ask_agent, config.agent), menu, now + allowed_s)
        if config.fallback and not source:
            with move_on_after(until - config.clock()):
                source = await self._ask_fallback(config.fallback, menu, until)
        if source:
            return source
        act = gate.fallback(menu)
        return "fallback" if act and await self._try(Move(act), menu, until) else "silent"

    async def _narrow(self, legal: Menu) -> Menu:
        await self._gate.refresh()
        return await self._gate.narrow(legal, self._place.step, self._foresee)

    async def _legal(self) -> Menu:
        return await compute(self._costly, self._replica.fold.menu, self._me)

    async def _in_time(
        self, ask: Callable[[Menu, float], Awaitable[Source | None]], menu: Menu, until: float
    ) -> Source | None:
        """Call `ask`, and give up on it at `until`."""
        with move_on_after(until - self._config.clock()):
            return await ask(menu, until)
        self._gate.note("agent", "failed", "it did not answer before the deadline")
        return None

    async def _ask_agent(self, agent: AnyAgent, menu: Menu, until: float) -> Source | None:
        """Ask the agent for a move, and ask again with the reason after each refusal.

        Returns None if the agent gave nothing that we could send, and did not choose silence either.
        """
        gate, view, chooser = self._gate, self._view, self._chooser
        turn, origin = await self._describe(menu, until)
        question = _question(turn(), menu.to_json_schema(view.names)) if gate.calls.caches else None
        if question and (known := gate.calls.recall(question)) and await self._try(known, menu, until):
            return "own"
        for _ in range(1 + gate.calls.retries):
            judgement, calls_before = _Judgement(), chooser.calls
            try:
                async with gate.calls.reserve() as spend:
                    chooser.calls += 1
                    move = await self._call(agent, turn(spend=spend, settled=judgement.wait), origin, until)
                    if isinstance(move, Later):
                        spend.waive()
                if move and not isinstance(move, Later):
                    await self._clear_and_submit(move, menu, until)
                judgement.refusal = None
            except Error as error:
                if chooser.calls == calls_before:  # the budget refused the call
                    return None
                judgement.refusal = reason = await self._explain(error, until)
                if not (schema := await self._schema_left(menu, until)):
                    return None
                turn = partial(turn, refused=reason, schema=schema)
                continue
            finally:
                judgement.give()
            if isinstance(move, Later):
                return await self._await_answer(menu, until)
            if question and move:
                gate.calls.remember(question, move)
            return "own" if move else "silent"
        log.warning("the agent gave no move that could be sent in step %s: %r", self._place.step, reason)
        return None

    async def _await_answer(self, menu: Menu, until: float) -> Source:
        """Leave the turn pending, until an answer that is submitted passes every gate."""
        gate, turns = self._gate, self._config.pending
        until = round(until, 3)  # as the journal keeps it
        turn, _ = await self._describe(menu, until)
        with gate.calls.pending(self._id, until) as spend:
            pending = PendingTurn(turn(spend=spend), lambda: self._place.visit in self._chooser.counted)
            with turns.offering(pending):
                while True:
                    answer = await turns.next_answer(pending)
                    # It may be days since the turn was drawn up. An act that has gone since then is still
                    # put to the guards, which say why.
                    fresh = await self._narrow(await self._legal())
                    either = Menu.of({**menu.options, **fresh.options}.values())
                    try:
                        if move := _as_move(answer):
                            await self._clear_and_submit(move, either, until)
                        else:
                            gate.calls.let_pass(self._id)
                    except Error as error:
                        reason = await self._explain(error, until)
                        schema = await self._schema_left(fresh, until) or {"anyOf": []}
                        pending.turn = turn(spend=spend, refused=reason, schema=schema)
                        turns.judge(pending, reason)
                    else:
                        turns.judge(pending, None)
                        spend.count()
                        return "own" if move else "silent"

    async def _explain(self, error: Error, until: float) -> str:
        """Record why a move was refused, and give the reason as the agent may see it."""
        self._gate.note("agent", "refused", self._view.reword(str(error)))
        return await self._view.refusal(error, until)

    async def _schema_left(self, menu: Menu, until: float) -> dict[str, Any] | None:
        """The moves that the principal has not denied. An agent that was talked into one cannot insist."""
        allowed = self._chooser.approvals.undenied(menu, self._replica.fold.visit)
        return await self._view.choices(await self._view.schema(allowed, until), until) if allowed else None

    async def _ask_fallback(self, fallback: AnyAgent, menu: Menu, until: float) -> Source | None:
        """One call, which no budget covers. Its move passes the same gates as any other."""
        if not (allowed := self._chooser.approvals.undenied(menu, self._replica.fold.visit)):
            return None
        judgement = _Judgement()
        try:
            turn, origin = await self._describe(allowed, until)
            move = await self._call(fallback, turn(settled=judgement.wait), origin, until)
            if move and not isinstance(move, Later):
                await self._clear_and_submit(move, menu, until)
            judgement.refusal = None
        except Error as error:
            self._gate.note("agent", "refused", f"the fallback: {self._view.reword(str(error))}")
            judgement.refusal = await self._view.refusal(error, until)
            return None
        finally:
            judgement.give()
        if isinstance(move, Later):
            return await self._await_answer(menu, until)
        return "fallback" if move else None

    async def _describe(self, menu: Menu, until: float) -> tuple[partial[Turn], Origin]:
        recalled, brief = self._chooser.recall(), self._chooser.brief
        turn, origin = await describe_turn(
            self._id, self._replica, self._view, recalled, menu, self._config, brief, until
        )
        self._shown = origin.shown
        return turn, origin

    async def _call(self, agent: AnyAgent, turn: Turn, origin: Origin, until: float) -> Move | None:
        """One call of an agent, during which it may open conversations and use guarded tools."""
        approved_by = approval_deadline(self._config.clock(), until)
        tools = ToolAccess(self._gate, self._view, origin.shown, self._repeats, approved_by)
        with origin.current(), tools:
            return await _answer_of(agent, turn)

    async def _try(self, move: Move, menu: Menu, until: float) -> bool:
        """Submit a move that gets no second try, and say whether it passed every gate."""
        try:
            await self._clear_and_submit(move, menu, until)
        except Error as error:
            self._gate.note("agent", "refused", self._view.reword(str(error)))
            return False
        return True

    async def _clear_and_submit(self, move: Move, menu: Menu, until: float) -> None:
        """Put a move through every check, and submit it. Raises an `Error` that says why if one fails."""
        gate, replica, fold = self._gate, self._replica, self._replica.fold
        assert fold.step

        # 1. The norm's rules, and then the firewall's, which may empty an optional text.
        rule = fold.step.acts.get(move.act)
        enclosures = Enclosures(self._shown)
        given = self._view.from_agent(rule.fields if rule else {}, move.fields, enclosures.take)
        fields = await self._check(move.act, given)
        assert rule
        released_by = approval_deadline(self._config.clock(), until)
        cleared = await gate.clear(menu, move.act, fields, self._place, released_by, enclosures.given)
        if cleared != fields:
            fields = await self._check(move.act, cleared)

        # 2. Its attachments. Nobody can read them without the keys in the move, so it may still be refused.
        if keys := enclosures.assign_keys(self._me, replica.id, self._config.random):
            courier = self._config.courier
            await enclosures.upload(courier, replica.id, fold.visit, gate.attachments, released_by)

        # 3. Its exposure, against the limits, the holds and the ledger.
        proposal = await gate.propose(menu.options[move.act], fields, self._place, self._foresee)

        # 4. The principal's approval, if the norm or the policy asks for it.
        writer = Writer(replica, self._config.identity, self._config.random)
        act = writer.draft(move.act, fields, keys)
        if approved := rule.approval or gate.needs_approval(proposal):
            await self._view.params(until)  # so that the question has no text that the screen rejects
            returns = await foreseeing(in_return, fold, self._me)(move.act, fields)
            subject = act.subject(replica.context(self._me))
            legal = await self._legal()
            asked = await gate.widened(proposal, legal, self._foresee)
            approval = await self._chooser.approvals.ask(asked, returns, subject, until)
            if rule.approval:
                act = msgspec.structs.replace(act, approval=approval)
            elif (left := await gate.as_approved(asked, approval, legal, self._narrow, until)) != fields:
                fields = await self._check(move.act, left)
                proposal = await gate.propose(proposal.option, fields, self._place, self._foresee)
                act = writer.draft(move.act, fields, keys)
            gate.check_granted(proposal, approval)

        # 5. Its size.
        body, note = writer.commit(act) if fold.phase == "commit" else (act, b"")
        plaintext = encode(body)
        writer.check_size(note or plaintext)

        # 6. Set aside what it promises. Nothing waits from here on, so no other turn can take the same.
        gate.commit(proposal, approved=approved)
        self._submit(self._request.turn, ClearedMove(plaintext, note))
        self._span.set(act=move.act)

    async def _check(self, act: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        return await compute(
            self._costly, self._replica.fold.check, self._me, act, fields, self._replica.unread
        )


class _Judgement:
    """What became of one call's move, for `Turn.settled`."""

    def __init__(self) -> None:
        self.refusal: str | None = "the turn is over"
        self._given = False
        self._changed = Signal()

    def give(self) -> None:
        self._given = True
        self._changed.notify()

    async def wait(self) -> str | None:
        await self._changed.until(lambda: self._given)
        return self.refusal


def _question(turn: Turn, schema: Mapping[str, Any]) -> bytes:
    """The key for the cache of answers. The prompt alone is not enough, since it may be cut."""
    return canonical([turn.prompt, schema, ascii([turn.params, turn.history, turn.earlier])])


async def _answer_of(agent: AnyAgent, turn: Turn) -> Move | None:
    """Call an agent. Raises `Invalid` if it fails, or answers with something that is not a move."""
    try:
        answer = await call_back(agent, turn)
    except (Invalid, Refused) as error:
        raise Invalid(str(error)) from None
    except (Exception, SystemExit) as error:
        log.warning("the agent of %s failed in step %s", turn.me, turn.step, exc_info=error)
        raise Invalid(f"the call failed with {type(error).__name__}") from None
    return _as_move(answer)


def _as_move(answer: object) -> Move | None:
    """An agent's answer as a move, or None for silence. Raises `Invalid` if it is neither."""
    if answer is None or (isinstance(answer, Move) and isinstance(answer.act, str)):
        return answer
    if isinstance(answer, Mapping) and isinstance(answer.get("act"), str):
        return Move(answer["act"], **{str(name): value for name, value in answer.items() if name != "act"})
    shown = f"{answer!r:.60}" if isinstance(answer, str) else f"this {type(answer).__name__}"  # repr can fail
    raise Invalid(f"an answer is a Move, or an object with an `act`, not {shown}")
