"""Keeps the members' calendars in agreement after a conversation has ended.

The harness calls this with every outcome, and again if it stopped before the call had returned. So all that
is needed comes from the outcome and the calendar, and doing a thing twice is harmless. What it waits for is
a conversation of its own, which the journal keeps.
"""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

import anyio

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness._storage_errors import may_pass
from social_harness.firewall._internal import cancellations_among
from social_harness.messaging import Disconnected
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling import _norms as norms
from social_harness.scheduling import _results as results
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._changes import members, wish_like, wish_to_move
from social_harness.scheduling._events import Event
from social_harness.scheduling._notices import call_off, call_roll, cards, pass_on
from social_harness.scheduling._resuming import begin, begin_weeks, go_on
from social_harness.scheduling._slots import spelled
from social_harness.scheduling._waiting import wait_to_repeat
from social_harness.scheduling._wish import ROUNDS_MAX, Search, skipped, wish_in

_RETRY_S = 30
# For answers to a proposed move. Times stay held so long, and a roll call waits for sleepers.
_AGENTS_ANSWER_S = 3600
_PEOPLE_ANSWER_S = 2 * 86_400

log = logging.getLogger("social_harness")


async def follow_up(harness: Harness, calendar: Calendar, outcome: Outcome) -> None:
    """Do whatever an outcome leaves for our side to do."""
    if not outcome._particulars.bundled:
        return None
    while True:
        try:
            return await _FollowUp(harness, calendar, outcome).run()
        except Disconnected:
            await anyio.sleep(_RETRY_S)
        except (InputError, Refused) as error:
            if may_pass(error):
                raise
            log.warning("the calendars may disagree after %s %s: %s", outcome.norm, outcome.id[:8], error)
            return None


class _FollowUp:
    """What is left to do after one outcome."""

    def __init__(self, harness: Harness, calendar: Calendar, outcome: Outcome) -> None:
        self._harness = harness
        self._calendar = calendar
        self._outcome = outcome
        self._params = outcome.params
        self._cards = outcome._particulars.cards
        self._title = str(outcome.params.get("title") or "")

    async def run(self) -> None:
        outcome = self._outcome
        opener = self._cards.get(outcome.opener)
        ours = opener is not None and opener.principal == self._harness.identity.card.principal
        match outcome.norm, outcome.end, ours:
            case norms.MEETING, "booked" | "moved", True:
                await self._after_booking()
            case norms.SERIES, "booked", True:
                await self._after_series()
            case ((norms.CANCEL | norms.RESCHEDULE), "cancelled" | "moved", True):
                await self._tell_the_rest()
            case norms.ROLL_CALL, str(), True if outcome._particulars.principals_own:
                await self._after_roll_call()
            case norms.PROPOSAL, "agreed", False:
                await self._move_as_proposed()
            case norms.NOTICE, _, False:
                await self._pass_on_departures()
            case ((norms.MEETING | norms.SERIES), "booked" | "moved", False):
                await self._leave_if_unwritten()
        if (outcome.norm, outcome.end) == (norms.SERIES, "booked"):
            await self._strike_off_absentees()
        if ours and outcome.norm in (norms.MEETING, norms.SERIES):
            await go_on(self._harness, self._calendar, outcome)

    async def _after_booking(self) -> None:
        """Undo a booking that a required member has not written, and ask any who are away to confirm."""
        outcome, params = self._outcome, self._params
        slot, needed = results.booked_slot(outcome), results.required(outcome)
        assert slot
        if set(needed) & set(results.unwritten(outcome)):
            # Some have left the old time and some have not, so only its absence can be made common to all.
            may_cancel = params["booking"] and outcome._particulars.principals_own
            old = [(params["booking"], params["old"])] if may_cancel else []
            await self._call_off([(outcome.id, slot), *old], outcome.roles["invitees"])
            return
        await self._tell_the_rest()
        if away := results.unconfirmed(outcome):
            listed = params["slots"]
            window = min(listed), max(listed) + timedelta(minutes=params["minutes"])
            search = Search.of(params) if params["search"] else Search(0, window)
            await self._ask_to_confirm("confirm", outcome.id, [slot], away, search)

    async def _after_series(self) -> None:
        """Do for later weeks what `_after_booking` does for the first."""
        outcome, booking = self._outcome, self._params["booking"]
        slots = sorted(outcome.effects[0].args["slots"])
        if set(results.required(outcome)) & set(results.unwritten(outcome)):
            await self._call_off([(booking, slot) for slot in slots], outcome.roles["invitees"])
        elif away := results.unconfirmed(outcome):
            await self._ask_to_confirm(
                "confirm_series", booking, slots, away, Search(0, (slots[0], slots[-1]))
            )

    async def _strike_off_absentees(self) -> None:
        """Take each optional invitee out of the later weeks that it did not offer.

        Those weeks are written as copies of the first. Every member reads the offers from the same log, so
        nobody need be told.
        """
        outcome, calendar, booking = self._outcome, self._calendar, self._params["booking"]
        offers = results.offered(outcome, "poll", self._params["optional"])
        for slot in (slot for change in outcome.effects for slot in change.args["slots"]):
            for name in self._params["optional"]:
                principal, start = self._cards[name].principal, slot.timestamp()
                if spelled(slot) not in offers.get(name, ()) and calendar._attends(booking, start, principal):
                    await calendar._excuse(booking, start, principal)
                    calendar._departures.pop((booking, start, principal), None)

    async def _leave_if_unwritten(self) -> None:
        """Drop out if we are optional and could not write the meeting, which goes on without us."""
        outcome, me = self._outcome, self._harness.identity.card.principal
        is_optional = any(card.principal == me for card in cards(outcome, self._params["optional"]))
        if is_optional and outcome.effects and (change := outcome.effects[0]).status != "applied":
            booking = self._params["booking"] if outcome.norm == norms.SERIES else outcome.id
            slots = change.args.get("slots") or [change.args["slot"]]
            await self._call_off([(booking, slot) for slot in slots], [outcome.opener])

    async def _tell_the_rest(self) -> None:
        """Take a meeting's old time from those who had no part in cancelling or moving it."""
        outcome = self._outcome
        rest = [name for name in outcome.roles["invitees"] if name not in outcome.reports]
        rest += results.unwritten(outcome) if outcome.norm == norms.MEETING else []
        for change in outcome.effects:
            if rest and (change.do, change.status) == ("release", "applied"):
                old, readers = [(change.args["booking"], change.args["slot"])], cards(outcome, rest)
                missed = "" if outcome.norm == norms.MEETING else outcome.id
                await call_off(self._harness, self._calendar, self._title, old, readers, missed)

    async def _ask_to_confirm(
        self,
        purpose: str,
        meeting: str,
        slots: list[datetime],
        away: list[str],
        search: Search,
    ) -> None:
        """Ask the required members among those who are `away` whether they have written the meeting."""
        outcome = self._outcome
        needed = [name for name in away if name in results.required(outcome)]
        if not (needed and outcome._particulars.principals_own):
            return
        params = {
            "purpose": purpose,
            "meeting": meeting,
            "booking": outcome.id,
            "slots": slots,
            "earliest": search.window[0],
            "latest": search.window[1],
            **search.terms(),
            "round": self._params["round"],
            "answer_within": self._params["within"],
        }
        await call_roll(self._harness, cards(outcome, needed), params)

    async def _after_roll_call(self) -> None:
        await self._calendar.refresh()
        if self._params["purpose"] in ("confirm", "confirm_series"):
            await self._after_confirmations()
        elif self._outcome.opener not in self._outcome.left:
            await self._after_waiting()

    async def _after_confirmations(self) -> None:
        """Repair what somebody has not written, or else go on waiting for those who are away."""
        outcome, params = self._outcome, self._params
        slots, coming = sorted(params["slots"]), self._coming()
        lacking = [
            coming[slot]
            for said in outcome.history
            for slot, written in zip(slots, said.fields.get("written") or (), strict=False)
            if not written and slot in coming and self._cards[said.member].principal in coming[slot].attendees
        ]
        if lacking:
            await self._repair(list(dict.fromkeys(lacking)))
        elif coming and (away := results.absent(outcome, outcome.roles["invitees"])):
            await call_roll(self._harness, cards(outcome, away), params)  # one waits for a month at most

    async def _after_waiting(self) -> None:
        """Go on with the search that was put aside, if there is still any point in it."""
        harness, calendar, outcome, params = self._harness, self._calendar, self._outcome, self._params
        purpose, within, moving = params["purpose"], params["answer_within"], self._coming()
        if max(params["slots"]).timestamp() <= now() or (purpose == "move" and not moving):
            return
        if results.absent(outcome, outcome.roles["invitees"]):  # one waits for a month at most
            await call_roll(harness, cards(outcome, outcome.roles["invitees"]), params)
        elif purpose == "repeat":
            await begin_weeks(harness, calendar, outcome)
        elif purpose == "book":
            await begin(harness, calendar, wish_in(outcome, within), self._search(), params["round"])
        else:
            wish = wish_to_move(harness, calendar, moving[min(moving)], within, self._cards.values())
            await begin(harness, calendar, wish, self._search(), params["round"])

    def _coming(self) -> dict[datetime, Event]:
        """The occurrences that a roll call is about, and that have yet to begin."""
        found = (self._calendar._occurrence(self._params["meeting"], slot) for slot in self._params["slots"])
        return {each.start: each for each in found if each and each.start.timestamp() > now()}

    async def _repair(self, meetings: list[Event]) -> None:
        """Undo what a required member turns out not to have written, and negotiate it again."""
        harness, calendar, params, first = self._harness, self._calendar, self._params, meetings[0]
        wish = wish_like(harness, first, params["answer_within"], self._cards.values())
        everybody = [*wish.required, *wish.optional]
        # No lingering: if we stopped here, the meeting would be gone and nothing would call for another.
        occurrences = [(each.booking, each.start) for each in meetings]
        await call_off(harness, calendar, first.title, occurrences, everybody, linger=False)
        if params["purpose"] == "confirm_series":
            starts = [each.start for each in meetings]
            await wait_to_repeat(
                harness, first.booking, everybody, wish.optional, starts, wish.within, params["round"]
            )
        elif params["round"] < ROUNDS_MAX:
            await begin(harness, calendar, wish, self._search(), params["round"])

    async def _move_as_proposed(self) -> None:
        """Ask everybody about the times that an attendee proposed, and that our principal approved."""
        params, calendar = self._params, self._calendar
        await calendar.refresh()
        if meeting := calendar._occurrence(params["booking"], params["old"]):
            times = self._outcome.history[-1].fields["free"]
            # If our own principal approves each commitment, the others most likely do too.
            by_hand = self._harness.firewall.policy.approvals.commitments
            within = _PEOPLE_ANSWER_S if by_hand else _AGENTS_ANSWER_S
            wish = wish_to_move(self._harness, calendar, meeting, within, self._cards.values())
            window = min(times), max(times) + (meeting.end - meeting.start)
            await begin(self._harness, calendar, wish, Search(0, window), slots=list(map(spelled, times)))

    async def _pass_on_departures(self) -> None:
        """As the organiser, tell the attendees who has dropped out. They need not know one another."""
        outcome, me = self._outcome, self._harness.identity.card.principal
        if not (sender := self._cards.get(outcome.opener)):
            return
        departures, news = self._calendar._departures, {}
        for signed, said in cancellations_among(outcome._particulars.attestations):
            if meeting := departures.get((said.event, said.start, sender.principal)):
                news[said.event, said.start, sender.principal] = signed, meeting
        if ours := [(signed, meeting) for signed, meeting in news.values() if meeting.organiser == me]:
            others = members(self._harness, {each for _, meeting in ours for each in meeting.attendees})
            # The sender has a seat, since its card shows whose signature this is.
            await pass_on(self._harness, ours[0][1].title, [signed for signed, _ in ours], [*others, sender])
        for key in news:
            departures.pop(key, None)

    async def _call_off(self, occurrences: Sequence[tuple[str, datetime]], names: Sequence[str]) -> None:
        await call_off(self._harness, self._calendar, self._title, occurrences, cards(self._outcome, names))

    def _search(self) -> Search:
        """The search that a roll call describes."""
        params = self._params
        window = params["earliest"], params["latest"]
        return Search(0, window, params["weeks"], skipped(params), params["keep_trying"])
