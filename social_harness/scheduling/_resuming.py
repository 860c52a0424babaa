"""Leads a search for which no caller is waiting: after a restart, a roll call or a proposal.

Each outcome opens at most one further conversation, and nothing here waits for that to end. An outcome is
followed up again if the harness stops first, so a longer stay here would start the same search twice.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from social_harness._clock import now
from social_harness._times import stamp
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling import _results as results
from social_harness.scheduling._booking import STALE_MOVE
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._changes import slots_on
from social_harness.scheduling._negotiation import Negotiation
from social_harness.scheduling._norms import SERIES
from social_harness.scheduling._notices import cards
from social_harness.scheduling._waiting import wait_if_away, wait_to_repeat, wait_to_search
from social_harness.scheduling._weekly import ask_for_weeks, later_weeks, poor_starts, weeks_left
from social_harness.scheduling._wish import Search, Wish, new_id, wish_in


async def begin(
    harness: Harness,
    calendar: Calendar,
    wish: Wish,
    search: Search,
    rounds: int = 0,
    slots: Collection[str] | None = None,
) -> None:
    """Open a search's next round, about those `slots` or else its whole window."""
    if slots is None:
        slots = await slots_on(calendar, search.window, wish.minutes, search.skip)
    if slots := set(slots) - {stamp(wish.moving.start) if wish.moving else ""}:
        negotiation = Negotiation(harness, calendar, wish, rounds=rounds)
        await negotiation.prepare(slots, poor_starts(calendar, slots, wish.minutes, search.weeks))
        negotiation.wish = replace(wish, search=search._replace(id=new_id(calendar)))
        await _open_round(calendar, negotiation)


async def begin_weeks(harness: Harness, calendar: Calendar, roll_call: Outcome) -> None:
    """Ask for the later weeks that were waiting for a roll call, unless the meeting has gone meanwhile."""
    params = roll_call.params
    starts = sorted(each for each in params["slots"] if each.timestamp() > now())
    known = (each for each in calendar._index().known_as(params["meeting"]) if each.booking)
    if starts and (meeting := next(known, None)):
        invited = cards(roll_call, roll_call.roles["invitees"])
        within, rounds = params["answer_within"], params["round"]
        await ask_for_weeks(harness, calendar, meeting, invited, starts, within, new_id(calendar), rounds)


async def go_on(harness: Harness, calendar: Calendar, outcome: Outcome) -> None:
    """Take the next step after a round of ours, unless its caller does that."""
    id = outcome.params["search"]
    is_led = id in calendar._searches and calendar._searches[id] is None
    if is_led or not (id and outcome._particulars.principals_own):
        return
    negotiation = calendar._searches.pop(id, None)
    if outcome.opener in outcome.left:  # our principal wants no more of it
        return
    if outcome.norm == SERIES:
        await _wait_for_weeks(harness, outcome, outcome.params["booking"], *weeks_left(outcome))
    elif _stands(outcome) and not outcome._particulars.too_old:
        search, slot = Search.of(outcome.params), results.booked_slot(outcome)
        assert slot
        await _wait_for_weeks(
            harness, outcome, outcome.id, later_weeks(calendar, slot, search.weeks, search.skip)
        )
    elif not (negotiation and negotiation.harness is harness):
        await _after_restart(harness, calendar, outcome)
    elif last := await negotiation.conclude(outcome):
        await wait_if_away(harness, calendar, negotiation.wish, last)
    elif negotiation.is_poll:  # whose rounds could not say to which search they belong
        await negotiation.finish()
    else:
        await _open_round(calendar, negotiation)


async def _open_round(calendar: Calendar, negotiation: Negotiation) -> None:
    """Open the next round. The search is noted first, since a round can end before we hear of its start."""
    assert negotiation.wish.search
    id = negotiation.wish.search.id
    calendar._searches[id] = negotiation
    try:
        await negotiation.open_round()
    except BaseException:
        calendar._searches.pop(id, None)
        raise


async def _after_restart(harness: Harness, calendar: Calendar, outcome: Outcome) -> None:
    """Start a search over. What its earlier rounds showed is lost, and the calendars may have changed."""
    params, needed = outcome.params, results.required(outcome)
    # Only a spoken no counts. A harness also declines when it wakes too late to answer.
    said_no = any(said.act == "decline" and said.member in needed for said in outcome.history)
    if (
        said_no
        or outcome.provisional
        or _stands(outcome)
        or any(STALE_MOVE in e.why for e in outcome.effects)
    ):
        return
    wish = replace(wish_in(outcome, params["within"]), search=Search.of(params))
    if params["booking"] and not outcome.effects:  # a move that was undone has left no meeting to move
        await calendar.refresh()
        if not (old := calendar._occurrence(params["booking"], params["old"])):
            return
        wish = replace(wish, moving=old)
    await wait_to_search(harness, calendar, wish, outcome)


async def _wait_for_weeks(
    harness: Harness, outcome: Outcome, booking: str, starts: list[datetime], rounds: int = 0
) -> None:
    """Put the later weeks aside until those who are in the first meeting are all there."""
    names = [name for name in outcome.roles["invitees"] if outcome.norm == SERIES or name in outcome.reports]
    optional = cards(outcome, (name for name in names if name in outcome.params["optional"]))
    within = outcome.params["within"]
    await wait_to_repeat(harness, booking, cards(outcome, names), optional, starts, within, rounds)


def _stands(outcome: Outcome) -> bool:
    """Whether a round booked the meeting, and nobody who is required has failed to write it."""
    return bool(outcome.effects) and set(results.required(outcome)).isdisjoint(results.unwritten(outcome))
