"""Repeats a booked meeting in later weeks. A week that somebody cannot make becomes an exception."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from social_harness._times import stamp
from social_harness.identity import Card
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling import _results as results
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._events import Event
from social_harness.scheduling._negotiation import Negotiation, Wish
from social_harness.scheduling._norms import MEETING, SERIES

_HELD_MINUTES_MAX = 20 * 60  # by default a firewall holds 24 hours for one peer
_TRIES_MAX = 3


async def repeat_weekly(
    harness: Harness, calendar: Calendar, wish: Wish, first: Outcome, weeks: int, skip: Collection[date]
) -> Outcome:
    """Book the later weeks of the meeting that `first` booked. Returns `first`, with any exceptions."""
    start = results.booked_slot(first)
    if not (start and (meeting := calendar._occurrence(first.id, start))):
        return first
    local = start.astimezone(calendar.zone)  # so that it keeps its hour when the clocks change
    later = (local + timedelta(weeks=week) for week in range(1, weeks))
    wanted = [each.astimezone(UTC) for each in later if each.date() not in skip]
    if first.norm == MEETING:
        members = [card for card in (*wish.required, *wish.optional) if card.principal in meeting.attendees]
        remark = await book_weeks(harness, calendar, meeting, members, wanted, wish)
    else:  # a member with the first release knows no series, so each week is a meeting of its own
        remark = ""
        for each in wanted:
            await Negotiation(harness, calendar, replace(wish, plain=True)).run([stamp(each)])
    booked = {
        event.start
        for event in calendar.events(start, local + timedelta(weeks=weeks))
        if _is_like(event, meeting)
    }
    missed = [f"{each.astimezone(calendar.zone):%a %Y-%m-%d}" for each in wanted if each not in booked]
    why = f"{first.why} It is booked in {1 + len(wanted) - len(missed)} weeks."
    if missed:
        why += f" It is left out on {results.listing(missed)}; arrange another time for those. {remark}"
    return replace(first, why=why.strip())


async def book_weeks(
    harness: Harness,
    calendar: Calendar,
    meeting: Event,
    members: Sequence[Card],
    starts: Sequence[datetime],
    wish: Wish,
    rounds: int = 0,
) -> str:
    """Ask for those weeks, again if somebody could not write them. Returns why it had to stop, if it did."""
    params = {
        "booking": meeting.booking,
        "title": meeting.title,
        "minutes": wish.minutes,
        "zone": str(calendar.zone),
        "optional": [card for card in members if card.principal in meeting.optional],
        "within": wish.within,
    }
    at_once = max(_HELD_MINUTES_MAX // max(wish.minutes, 30), 1)
    for at in range(0, len(starts), at_once):
        for round in range(rounds + 1, _TRIES_MAX + 1):
            slots = starts[at : at + at_once]
            outcome = await harness.run(
                SERIES, roles={"invitees": members}, params=params | {"slots": slots, "round": round}
            )
            needed = results.required(outcome)
            if why := results.obstacle(outcome, needed):
                return why
            if set(needed).isdisjoint(results.unwritten(outcome)):
                break
    return ""


def _is_like(event: Event, meeting: Event) -> bool:
    return (event.title, event.organiser) == (meeting.title, meeting.organiser)
