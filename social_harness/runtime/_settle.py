"""After the end: endorse it, carry out our effects once each, and tell the others what became of them."""

import logging
from copy import deepcopy

import anyio

from social_harness._conversation import Endorse, Report, Result, Status
from social_harness._errors import Refused
from social_harness.firewall import Effect
from social_harness.firewall._internal import Gate
from social_harness.norms._internal import Due
from social_harness.runtime._seat import SEND_S, Seat
from social_harness.runtime._side import deadlines
from social_harness.runtime._view import View

ENDORSEMENT_S = 60  # the least that we wait for counterparties; a norm with longer turns gets one of those
LINGER_S = 10  # for the others' reports, so that outcomes and transcripts show them

log = logging.getLogger("social_harness")


class Settlement:
    def __init__(self, seat: Seat, gate: Gate, view: View) -> None:
        self._seat, self._gate, self._view = seat, gate, view
        self.results: list[tuple[Due, Status, str]] = []

    async def run(self) -> None:
        seat, replica = self._seat, self._seat.replica
        for place, due in enumerate(seat.fold.effects(seat.me)):
            if not (result := seat.journal.effect(seat.id, place) or self._reported(place)):
                result = await self._apply(place, due)
                seat.journal.settled(seat.id, place, *result)
            self.results.append((due, *result))
        with anyio.move_on_after(SEND_S):
            await self.tell()
        if replica.log.time / 1000 + SEND_S > seat.clock():  # otherwise the others finished long ago
            with anyio.move_on_after(LINGER_S):
                owners = seat.fold.owners
                await seat.copy.news.until(lambda: owners <= replica.reports.keys() | replica.declined)

    async def tell(self) -> None:
        """Return once the log has our report or endorsement; at once, if it has it or needs none."""
        seat = self._seat
        if self.results and seat.me not in seat.replica.reports:
            report = Report(tuple(Result(due.do, status) for due, status, _ in self.results))
            await seat.send_once("report", lambda: seat.writer.say(report))
        elif not self.results and self._named():
            await self._endorse()

    def _reported(self, place: int) -> tuple[Status, str] | None:
        """For a harness that keeps no journal, and meets a conversation of its earlier life."""
        results = self._seat.replica.reports.get(self._seat.me, ())
        return (results[place].status, "we reported so earlier") if place < len(results) else None

    def _named(self) -> bool:
        """Only an effect's owner knows whether it is reversible, so whoever it names always endorses."""
        fold, me = self._seat.fold, self._seat.me
        return any(me in due.counterparties for owner in fold.owners for due in fold.effects(owner))

    async def _endorse(self) -> None:
        seat = self._seat
        if seat.me not in seat.replica.endorsed:
            await seat.send_once("endorse", lambda: seat.writer.say(Endorse()))

    async def _apply(self, place: int, due: Due) -> tuple[Status, str]:
        seat, replica = self._seat, self._seat.replica
        if failed := next((earlier for earlier, status, _ in self.results if status != "applied"), None):
            return "declined", f"it follows the effect {failed.do}, which was not applied"
        if not self._gate.reversible(due.do):
            needed = {seat.me, *due.counterparties}
            with anyio.move_on_after(max(ENDORSEMENT_S, *deadlines(seat.fold))):
                await self._endorse()
                await seat.copy.news.until(lambda: needed <= replica.endorsed or seat.copy.broken)
            if seat.copy.broken:
                return "in doubt", f"it cannot be undone, and {seat.copy.broken}"
            if missing := self._view.label(sorted(needed - replica.endorsed)):
                return "in doubt", f"it cannot be undone, and {', '.join(missing)} did not endorse the end"
        key = f"{seat.id}/{place}/{seat.me}"
        args, names = deepcopy(due.args), dict(self._view.names)  # the handler may change its own
        effect = Effect(due.do, args, key, seat.id, replica.opener, tuple(due.counterparties), names)
        try:
            await self._gate.apply(effect, consented=self._consented(due))
        except Refused as error:
            return "declined", str(error)
        except Exception as error:
            log.exception("the handler of %s failed in %s", due.do, seat.id)
            return "in doubt", f"its handler failed: {error!r}"
        return "applied", ""

    def _consented(self, due: Due) -> bool:
        """Our key's signature in the log is not enough: it must be the one that this journal made."""
        if due.visit is None:
            return False
        sent = self._seat.sent(f"visit {due.visit}")
        return sent is not None and (due.visit == 0 or self._seat.copy.acted.get(due.visit) == sent.entry)
