"""Repeats a booked meeting in later weeks. A week that somebody cannot make becomes an exception."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from social_harness._intervals import IntervalSet
from social_harness._times import moment, stamp
from social_harness.identity import Card
from social_harness.runtime import Conversation, Harness, Outcome
from social_harness.scheduling import _results as results
from social_harness.scheduling._calendar import Calendar, instant
from social_harness.scheduling._events import Event, minutes_of, seconds_of
from social_harness.scheduling._negotiation import Negotiation
from social_harness.scheduling._norms import MEETING, SERIES
from social_harness.scheduling._notices import cards
from social_harness.scheduling._room import Room
from social_harness.scheduling._waiting import wait_to_repeat
from social_harness.scheduling._wish import Wish

_HELD_MINUTES_MAX = 20 * 60  # by default a firewall holds 24 hours for one peer
_TRIES_MAX = 3


async def repeat_weekly(
    harness: Harness, calendar: Calendar, wish: Wish, first: Outcome, weeks: int, skip: Collection[date]
) -> Outcome:
    """Book the later weeks of the meeting that `first` booked. Returns `first`, with any exceptions."""
    start = results.booked_slot(first)
    if not (start and (meeting := calendar._occurrence(first.id, start))):
        return first
    wanted = later_weeks(calendar, start, weeks, skip)
    if first.norm == MEETING:
        members = [card for card in (*wish.required, *wish.optional) if card.principal in meeting.attendees]
        remark, is_waiting = await _book_weeks(harness, calendar, meeting, members, wanted, wish)
        if is_waiting:
            return replace(first, why=f"{first.why} {remark}")
    else:  # a member with the first release knows no series, so each week is a meeting of its own
        remark = ""
        for each in wanted:
            await Negotiation(harness, calendar, replace(wish, plain=True)).run([stamp(each)])
    booked = {
        event.start
        for event in calendar.events(start, start + timedelta(weeks=weeks))
        if _is_like(event, meeting)
    }
    missed = [f"{each.astimezone(calendar.zone):%a %Y-%m-%d}" for each in wanted if each not in booked]
    why = f"{first.why} It is booked in {1 + len(wanted) - len(missed)} of {1 + len(wanted)} weeks."
    if missed:
        why += f" It is left out on {results.listing(missed)}; not everybody offered those. {remark}"
    return replace(first, why=why.strip())


def later_weeks(calendar: Calendar, start: datetime, weeks: int, skip: Collection[date]) -> list[datetime]:
    """When a meeting that is first held at `start` is to be held again."""
    local = start.astimezone(calendar.zone)  # so that it keeps its hour when the clocks change
    later = (local + timedelta(weeks=week) for week in range(1, weeks))
    return [each.astimezone(UTC) for each in later if each.date() not in skip]


def poor_starts(calendar: Calendar, slots: Collection[str], minutes: int, weeks: int) -> set[str]:
    """The times at which a series would lose most of its later weeks to our own fixed events."""
    if weeks == 1 or not slots:
        return set()
    room, length = Room(calendar), timedelta(minutes=minutes)
    events = calendar.events(min(slots), moment(max(slots)) + timedelta(weeks=weeks))
    fixed = IntervalSet(seconds_of(e.start, e.end) for e in events if room.move_cost(e) is None)

    def lost(slot: str) -> int:
        later = later_weeks(calendar, moment(slot), weeks, ())
        return sum(bool(fixed.shared(seconds_of(each, each + length))) for each in later)

    return {slot for slot in slots if 2 * lost(slot) >= weeks}


async def ask_for_weeks(
    harness: Harness,
    calendar: Calendar,
    meeting: Event,
    members: Sequence[Card],
    starts: Sequence[datetime],
    within: int,
    search: int,
    rounds: int,
) -> Conversation:
    """Open a round about as many of those weeks as members will hold at once. It names the rest too."""
    minutes = minutes_of(meeting)
    at_once = max(_HELD_MINUTES_MAX // max(minutes, 30), 1)
    params = {
        "booking": meeting.booking,
        "title": meeting.title,
        "minutes": minutes,
        "zone": str(calendar.zone),
        "optional": [card for card in members if card.principal in meeting.optional],
        "within": within,
        "slots": starts[:at_once],
        "later": [int(each.timestamp()) for each in starts[at_once:]],
        "round": rounds + 1,
        "search": search,
    }
    return await harness.start(SERIES, roles={"invitees": members}, params=params)


def weeks_left(outcome: Outcome) -> tuple[list[datetime], int]:
    """The weeks that are still to be asked for after a round, and the rounds that they have used up."""
    params, needed = outcome.params, results.required(outcome)
    later = list(map(instant, params["later"]))
    undone = not set(needed).isdisjoint(results.unwritten(outcome))
    if results.cut_short(outcome) or (undone and params["round"] < _TRIES_MAX):
        return [*sorted(params["slots"]), *later], params["round"]
    return [] if outcome.provisional or results.refusers(outcome, needed) else later, 0


async def _book_weeks(
    harness: Harness,
    calendar: Calendar,
    meeting: Event,
    members: Sequence[Card],
    starts: Sequence[datetime],
    wish: Wish,
) -> tuple[str, bool]:
    """Ask for those weeks. Returns why it had to stop if it did, and whether it will go on by itself."""
    search, rounds = wish.search.id if wish.search else 0, 0
    while starts:
        asking = await ask_for_weeks(harness, calendar, meeting, members, starts, wish.within, search, rounds)
        outcome = await asking.outcome()
        starts, rounds = weeks_left(outcome)
        if search and results.cut_short(outcome) and outcome._particulars.principals_own:
            optional = cards(outcome, outcome.params["optional"])
            await wait_to_repeat(harness, meeting.booking, members, optional, starts, wish.within, rounds)
            return "Your agent will ask for the later weeks when everybody is back.", True
        if why := results.obstacle(outcome, results.required(outcome)):
            return why, False
    return "", False


def _is_like(event: Event, meeting: Event) -> bool:
    return (event.title, event.organiser) == (meeting.title, meeting.organiser)
