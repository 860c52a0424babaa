"""Our turn: ask the agent, pass its move through the fold and the firewall, and sign it once."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import anyio
import msgspec

from social_harness import _telemetry
from social_harness._errors import Error, Invalid
from social_harness._json import canonical
from social_harness._moves import Menu, Move
from social_harness.firewall._internal import Gate
from social_harness.messaging._internal import ENTRY_BYTES_MAX
from social_harness.runtime._approvals import Approvals
from social_harness.runtime._briefing import describe
from social_harness.runtime._call import call
from social_harness.runtime._journal import Sent
from social_harness.runtime._opening import Origin
from social_harness.runtime._seat import Seat
from social_harness.runtime._side import Side
from social_harness.runtime._turn import Agent, Turn
from social_harness.runtime._view import View

MARGIN_S = 5  # of a turn, or a tenth if that is less, is kept for sending the move
AGENT_SHARE = 0.9  # of a turn, if a fallback needs the rest
LATE_S = 30  # for a turn that is overdue, but that nobody has timed out yet


class _Overtaken(Exception):
    """The log moved on while we waited, so our move would answer another turn than it was made for."""


class Speaker:
    """`first` is our first move, if the caller gave it in the agent's place."""

    def __init__(self, seat: Seat, side: Side, gate: Gate, view: View, first: Move | None) -> None:
        self._seat, self._side, self._gate, self._view, self._fold = seat, side, gate, view, seat.fold
        self._first, self._approvals = first, Approvals(seat, gate, view)
        self._turn, self._until = 0, 0.0
        self._described: tuple[Turn, Origin] | None = None
        self.moves: Counter[str] = Counter()
        self.calls = 0

    async def speak(self) -> None:
        """Returns once our entry is in the log, or we have chosen silence."""
        seat, fold = self._seat, self._fold
        self._turn, sent = fold.turn, seat.sent(f"visit {fold.visit}")
        if fold.phase == "reveal":
            if committed := sent:
                await seat.send_once(f"reveal {fold.visit}", lambda: seat.writer.say(committed.note))
        elif sent := sent or await self._answer():
            await seat.send(sent.entry)

    async def _answer(self) -> Sent | None:
        seat, fold, source, sent = self._seat, self._fold, "silent", None
        assert fold.step
        margin = min(fold.within / 10, MARGIN_S)
        with _telemetry.turn(seat.id, fold.step.name) as self._span:
            try:
                self._until = seat.replica.deadline / 1000 - margin
                if self._until <= seat.clock():  # we slept, or our clock is fast
                    await anyio.sleep(margin)
                    self._until = seat.clock() + min(fold.within, LATE_S)
                source, sent = await self._choose()
            except _Overtaken:
                pass
            finally:
                self.moves[source] += 1
                self._span.set(source=source)
        return sent

    async def _choose(self) -> tuple[str, Sent | None]:
        seat, side, gate = self._seat, self._side, self._gate
        self._still_our_turn()
        legal = self._fold.menu(seat.me)
        await gate.wait(legal, self._until)
        self._still_our_turn()
        menu = gate.narrow(legal)

        given, self._first, self._described = self._first, None, None
        forced = menu.only_move()
        if move := given or (forced if forced and not gate.binds(menu.options[forced.act]) else None):
            if sent := await self._try(move, menu):
                return "own" if given else "forced", sent
        elif side.agent and menu:
            share = AGENT_SHARE if side.fallback else 1
            end, self._until = self._until, seat.clock() + (self._until - seat.clock()) * share
            with anyio.move_on_after(self._until - seat.clock()) as overrun:
                if answer := await self._consult(side.agent, menu):
                    return answer
            if overrun.cancelled_caught:
                gate.note("agent", "failed", "it did not answer before the deadline")
            self._until = end
        if side.fallback and (sent := await self._fall_back(side.fallback, menu)):
            return "fallback", sent
        act = gate.fallback(menu)
        sent = await self._try(Move(act), menu) if act else None
        return "fallback" if sent else "silent", sent

    async def _consult(self, agent: Agent, menu: Menu) -> tuple[str, Sent | None] | None:
        """None if the agent gave nothing that we could send."""
        gate, view = self._gate, self._view
        turn, origin = self._described = await describe(self._seat, self._side, self._view, menu, self._until)
        question = canonical([turn.prompt, menu.to_json_schema(view.names)]) if gate.caches else None
        if question and (known := gate.recall(question)) and (sent := await self._try(known, menu)):
            return "own", sent
        for _ in range(1 + gate.retries):
            verdict, calls = _Verdict(), self.calls
            try:
                self._still_our_turn()
                async with gate.call() as spend:
                    self.calls += 1
                    move = await call(agent, replace(turn, spend=spend, settled=verdict.wait), origin)
                sent = await self._sign(move, menu) if move else None
                verdict.refusal = None
            except Error as error:
                if self.calls == calls:  # the budget refused the call
                    return None
                verdict.refusal = reason = view.reword(str(error))
                gate.note("agent", "refused", reason)
                # An agent that has been talked into an act cannot spend every retry on it.
                if not (allowed := self._approvals.undenied(menu)):
                    return None
                turn = replace(turn, refused=reason, schema=await self._schema(allowed))
                continue
            finally:
                verdict.given.set()
            if question and move:
                gate.remember(question, move)
            return "own" if sent else "silent", sent
        return None

    async def _fall_back(self, fallback: Agent, menu: Menu) -> Sent | None:
        """One call, which no budget covers. Its move passes the same gates as any other."""
        verdict = _Verdict()
        with anyio.move_on_after(self._until - self._seat.clock()):
            try:
                turn, origin = self._described or await describe(
                    self._seat, self._side, self._view, menu, self._until
                )
                if allowed := self._approvals.undenied(menu):
                    schema = await self._schema(allowed)
                    self._still_our_turn()
                    deadline = datetime.fromtimestamp(self._until, UTC)
                    turn = replace(turn, schema=schema, deadline=deadline, settled=verdict.wait)
                    move = await call(fallback, turn, origin)
                    sent = await self._sign(move, menu) if move else None
                    verdict.refusal = None
                    return sent
            except Error as error:
                verdict.refusal = self._view.reword(str(error))
                self._gate.note("agent", "refused", f"the fallback: {verdict.refusal}")
            finally:
                verdict.given.set()
        return None

    async def _schema(self, menu: Menu) -> dict[str, Any]:
        """Part of a menu that the agent has been shown already, so its text is not screened anew."""
        return await self._view.choices(await self._view.schema(menu))

    async def _try(self, move: Move, menu: Menu) -> Sent | None:
        try:
            return await self._sign(move, menu)
        except Error as error:
            self._gate.note("agent", "refused", self._view.reword(str(error)))
            return None

    async def _sign(self, move: Move, menu: Menu) -> Sent:
        """Raises an `Error` that says why, if the norm or the policy forbids the move."""
        seat, gate, fold, writer = self._seat, self._gate, self._fold, self._seat.writer
        self._still_our_turn()
        assert fold.step
        rule, unread = fold.step.acts.get(move.act), seat.replica.unread
        fields = self._view.from_agent(rule.fields if rule else {}, move.fields)
        fields = fold.check(seat.me, move.act, fields, unread)
        assert rule
        if (cleared := gate.clear(move.act, fields, menu)) != fields:
            fields = fold.check(seat.me, move.act, cleared, unread)
        act = writer.draft(move.act, fields)
        # An empty offer commits us to nothing.
        commits = bool(fields[rule.holds]) if rule.holds else rule.consents
        if rule.approval or gate.needs_approval(move.act, commits):
            subject = act.subject(seat.replica.context(seat.me))
            approval = await self._approvals.ask(
                Move(move.act, **fields), subject, self._until, afresh=rule.approval
            )
            self._still_our_turn()
            act = msgspec.structs.replace(act, approval=approval) if rule.approval else act
        body, note = writer.commit(act) if fold.phase == "commit" else (act, b"")
        entry = writer.say(body)
        if max(len(entry.body), 3 * len(note) // 2) > ENTRY_BYTES_MAX:
            raise Invalid(f"the move is larger than the limit of {ENTRY_BYTES_MAX:,} bytes")
        gate.commit(move.act, fields, rule.holds)
        self._span.set(act=move.act)
        return seat.keep(f"visit {fold.visit}", entry, note)

    def _still_our_turn(self) -> None:
        if self._fold.turn != self._turn or self._seat.copy.broken:
            raise _Overtaken


class _Verdict:
    def __init__(self) -> None:
        self.given = anyio.Event()
        self.refusal: str | None = "the turn is over"

    async def wait(self) -> str | None:
        await self.given.wait()
        return self.refusal
