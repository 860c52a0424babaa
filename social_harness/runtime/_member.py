"""Our part in one conversation, from admission to outcome. However others behave, it ends."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Literal

import anyio

from social_harness import _telemetry
from social_harness._errors import Refused
from social_harness._moves import Move
from social_harness.firewall._internal import Gate
from social_harness.runtime._copy import Broken
from social_harness.runtime._floor import Floor
from social_harness.runtime._outcome import Change, Outcome
from social_harness.runtime._seat import SEND_S, Seat
from social_harness.runtime._settle import Settlement
from social_harness.runtime._side import Side
from social_harness.runtime._speaker import Speaker
from social_harness.runtime._view import View

OUTAGE_S = 3600  # for which we go on trying to send a report, once the outcome is delivered
SCREENING_S = 30  # for the text in an outcome that the agent had not been shown


class Member:
    def __init__(self, seat: Seat, side: Side, first: Move | None) -> None:
        self._seat, self._side, self._first = seat, side, first
        self._view_through = partial(View, seat.replica, side.card, side.contacts)
        self._view: View | None = None
        self._gate: Gate | None = None
        self._speaker: Speaker | None = None
        self._changes: list[Change] = []
        self._settlement: Settlement | None = None

    async def run(self, deliver: Callable[[Outcome], Awaitable[None]]) -> None:
        """The outcome is delivered before the journal lets go, so a crash may repeat it but not lose it."""
        seat = self._seat
        if seat.resumed:
            await seat.link.connected()  # it may have ended while we were away
        with _telemetry.conversation(seat.id, seat.replica.norm.name) as span:
            try:
                status, why = await self._take_part()
            except Broken as error:
                status, why = "abandoned", str(error)
            outcome = await self._outcome(status, why)
            span.set(status=status, end=outcome.end)
        await deliver(outcome)
        if self._settlement:
            with anyio.move_on_after(OUTAGE_S):
                await self._settlement.tell()
        seat.journal.finish(seat.id)
        if self._gate:
            self._gate.close(ended=status == "ended", faulty=seat.copy.faulty)

    async def _take_part(self) -> tuple[Literal["ended", "declined", "abandoned"], str]:
        seat, fold = self._seat, self._seat.fold
        seat.copy.confirm()
        try:
            self._gate = gate = await self._admit()
        except Refused as error:
            await self._decline()
            return "declined", str(error)
        self._view = view = self._view_through(gate)
        self._speaker = Speaker(seat, self._side, gate, view, self._first)
        with anyio.move_on_after(gate.expires - seat.clock()):
            await Floor(seat, self._speaker).run()
        seat.copy.confirm()
        if fold.end is None:
            await self._decline()
            return "abandoned", "it had not ended within the norm's time bound"
        self._settlement = settlement = Settlement(seat, gate, view)
        await settlement.run()
        view.until = seat.clock() + SCREENING_S
        for due, status, why in settlement.results:
            types = {
                name: arg.type
                for each in seat.replica.norm.ends[fold.end]
                if each.do == due.do
                for name, arg in each.args.items()
            }
            self._changes.append(
                Change(due.do, await view.values(seat.replica.opener, types, due.args), status, why)
            )
        with suppress(Broken):  # the end stands, and the transcript stops at the last good receipt
            seat.copy.confirm()
        absent = view.label(sorted(seat.replica.declined))
        return "ended", fold.why + (f" Declined to take part: {', '.join(absent)}." if absent else "")

    async def _admit(self) -> Gate:
        seat, replica = self._seat, self._seat.replica
        invitation = self._side.invitation(
            seat.fold,
            replica.terms,
            replica.cards,
            conversation=seat.id,
            arrival=seat.copy.arrival,
            relay=replica.log.opening.relay,
            opened=replica.opened_at / 1000,
            asked_by=replica.asked_by,
            parent=seat.parent,
            resumed=seat.resumed,
        )
        return await self._side.firewall.admit(invitation)

    async def _decline(self) -> None:
        """So that nobody waits for us. The reason stays private."""
        seat = self._seat
        if seat.fold.end is None and seat.me not in seat.replica.declined:
            with anyio.move_on_after(SEND_S), suppress(Broken):
                await seat.send_once("decline", lambda: seat.writer.sign("decline"))
                seat.copy.confirm()

    async def _outcome(self, status: Literal["ended", "declined", "abandoned"], why: str) -> Outcome:
        seat, view, replica = self._seat, self._view or self._view_through(None), self._seat.replica
        view.until = seat.clock() + SCREENING_S
        reports = {owner: replica.reports.get(owner, ()) for owner in sorted(seat.fold.owners)}
        return Outcome(
            id=seat.id,
            norm=replica.norm.name,
            end=seat.fold.end if status == "ended" else None,
            status=status,
            why=why,
            opener=view.names[replica.opener],
            roles=view.roles,
            params=await view.params(),
            history=list(await view.history()),
            effects=self._changes,
            reports={view.names[owner]: [(r.do, r.status) for r in said] for owner, said in reports.items()},
            messages=replica.messages,
            log_entries=len(seat.copy),
            moves=self._speaker.moves if self._speaker else Counter(),
            calls=self._speaker.calls if self._speaker else 0,
            transcript=seat.copy.transcript(),
            fork=seat.copy.fork,
        )
