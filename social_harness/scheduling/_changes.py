"""Arranging a meeting, and changing it afterwards."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness._intervals import IntervalSet
from social_harness._times import Duration, seconds, stamp
from social_harness.identity import Card, Identity
from social_harness.runtime import Harness, Outcome
from social_harness.runtime._internal import card_of, carries_out, several, speaks_for_principal
from social_harness.scheduling._calendar import Calendar, When
from social_harness.scheduling._candidates import SHORTLIST, Candidates, starts
from social_harness.scheduling._dates import typed_moment
from social_harness.scheduling._events import Event, minutes_of
from social_harness.scheduling._hours import Interval
from social_harness.scheduling._negotiation import Negotiation
from social_harness.scheduling._norms import PROPOSAL
from social_harness.scheduling._notices import call_off, wait_until
from social_harness.scheduling._slots import WEEKS_MAX
from social_harness.scheduling._waiting import wait_if_away
from social_harness.scheduling._weekly import poor_starts, repeat_weekly
from social_harness.scheduling._wish import Search, Wish, attending, new_id

DAYS_MAX = 366

_NEAR_BEFORE, _NEAR_AFTER = timedelta(days=3), timedelta(days=4)  # the old time of a meeting that moves
_HALF_HOUR_S = 1800
_SKIP_MAX = 100  # for which a round has room


async def arrange(
    harness: Harness,
    calendar: Calendar,
    invitees: Iterable[str | Card | Identity],
    start: When,
    end: When,
    minutes: int = 30,
    optional: Iterable[str | Card | Identity] = (),
    title: str = "Meeting",
    *,
    place: str = "",
    agenda: str = "",
    weeks: int = 1,
    skip: Iterable[When] = (),
    within: Duration = "1h",
    keep_trying: bool = False,
) -> Outcome:
    """Find the best time in the window for us and all `invitees`, and book it.

    The `optional` invitees come if they can. With `weeks` it repeats weekly, except on the dates in `skip`.
    Each member has `within` for an answer. With `keep_trying`, the harness goes on by itself when a required
    member who was away is back, and after a restart of its own. It may then book after this has returned.

    Returns the outcome of the last round. If its `end` is not "booked", its `why` says what to do next.
    """
    required, extra = invited(harness, invitees, optional)
    wish = Wish(
        required=required,
        optional=extra,
        minutes=minutes,
        title=title,
        place=place,
        agenda=agenda,
        within=int(seconds(within)),
        keep_trying=keep_trying,
    )
    return await book(harness, calendar, wish, calendar._window(start, end), weeks, skip)


async def move(
    harness: Harness,
    calendar: Calendar,
    meeting: Event,
    start: When | None = None,
    end: When | None = None,
    *,
    within: Duration = "1h",
) -> Outcome:
    """Find a new time for a meeting that we organised, by default within a few days of the old one.

    It stays where it is unless the outcome's `end` is "moved". If a required member is away, the harness
    tries again by itself when that member is back.
    """
    wish = wish_to_move(harness, calendar, meeting, int(seconds(within)))
    return await rebook(harness, calendar, wish, window_near(calendar, meeting, start, end))


async def cancel(harness: Harness, calendar: Calendar, *meetings: Event) -> None:
    """Cancel meetings that we organised, such as some dates of a series. Members who are away learn later."""
    for meeting in meetings:
        check_meeting(harness, calendar, meeting, ours=True)
    await _withdraw(harness, calendar, meetings)


async def drop_out(harness: Harness, calendar: Calendar, *meetings: Event) -> None:
    """Leave meetings that others organised. They go on without us, unless only the organiser is left."""
    for meeting in meetings:
        check_meeting(harness, calendar, meeting, ours=False)
    await _withdraw(harness, calendar, meetings)


async def propose(
    harness: Harness, calendar: Calendar, meeting: Event, start: When | None = None, end: When | None = None
) -> Outcome:
    """Ask a meeting's organiser for one of our best times in the window, and wait for the answer.

    If the outcome's `end` is "agreed", the organiser's harness goes on to ask everybody. Until that
    succeeds, the meeting stays where it is.
    """
    roles, params = await proposal(harness, calendar, meeting, window_near(calendar, meeting, start, end))
    return await harness.run(PROPOSAL, roles=roles, params=params)


# The same for the commands, which have more to say about a wish.


async def book(
    harness: Harness,
    calendar: Calendar,
    wish: Wish,
    window: Interval,
    weeks: int = 1,
    skip: Iterable[When] = (),
) -> Outcome:
    """Negotiate a new meeting, and then any later weeks of it."""
    _check_calendar(harness, calendar)
    if not wish.required:
        raise InputError("a meeting needs at least one invitee who is not optional")
    if not (isinstance(weeks, int) and 1 <= weeks <= WEEKS_MAX):
        raise InputError(f"a meeting is held in 1 to {WEEKS_MAX} weeks, not {weeks!r:.20}")
    days = {_day(calendar, each) for each in ([skip] if isinstance(skip, When) else skip)}
    slots = await slots_on(calendar, window, wish.minutes, days)
    if wish.keep_trying or wish.resumes:
        search = _search(calendar, window, weeks, days)._replace(keep_trying=wish.keep_trying)
        wish = replace(wish, search=search)
    with attending(calendar, wish.search):
        poor = poor_starts(calendar, slots, wish.minutes, weeks)
        outcome = await Negotiation(harness, calendar, wish).run(slots, poor)
        if weeks > 1 and outcome.end == "booked":
            return await repeat_weekly(harness, calendar, wish, outcome, weeks, days)
        return await wait_if_away(harness, calendar, wish, outcome)


async def rebook(harness: Harness, calendar: Calendar, wish: Wish, window: Interval) -> Outcome:
    """Negotiate a new time in the window. Whoever is away is waited for."""
    old = wish.moving
    assert old
    slots = await slots_in(calendar, window, wish.minutes)
    wish = replace(wish, search=Search(new_id(calendar), window))
    with attending(calendar, wish.search):
        negotiation = Negotiation(harness, calendar, wish)
        outcome = await negotiation.run(slots - {stamp(old.start)})
        outcome = await wait_if_away(harness, calendar, negotiation.wish, outcome)
    stays = outcome.end == "unbooked" and calendar._occurrence(old.booking, old.start)
    return replace(outcome, end="kept") if stays else outcome


async def proposal(
    harness: Harness, calendar: Calendar, meeting: Event, window: Interval
) -> tuple[dict[str, list[str]], dict[str, object]]:
    """The roles and parameters with which to ask a meeting's organiser for another time."""
    check_meeting(harness, calendar, meeting, ours=False)
    minutes = minutes_of(meeting)
    candidates = Candidates(calendar, await slots_in(calendar, window, minutes), minutes, IntervalSet())
    if not (slots := candidates.take(SHORTLIST)):
        raise InputError("you have no free time to propose in that window", hint="try another, or drop out")
    params = {"booking": meeting.booking, "old": meeting.start, "minutes": minutes, "slots": slots}
    return {"organiser": [meeting.organiser]}, params | {"within": wait_until(meeting.start)}


def wish_to_move(
    harness: Harness, calendar: Calendar, meeting: Event, within: int, known: Iterable[Card] = ()
) -> Wish:
    """The wish for a new time for a meeting of ours. `known` has cards that our contacts may lack."""
    check_meeting(harness, calendar, meeting, ours=True)
    return replace(wish_like(harness, meeting, within, known), moving=meeting)


def wish_like(harness: Harness, meeting: Event, within: int, known: Iterable[Card] = ()) -> Wish:
    """The wish for such a meeting, with those who attend it now."""
    by_id = {card.principal: card for card in known}
    by_id |= successors(harness, meeting)
    others = members(harness, [by_id.get(each, each) for each in meeting.attendees or meeting.guests])
    optional = {by_id[each].principal if each in by_id else each for each in meeting.optional}
    required = [card for card in others if card.principal not in optional] or others
    return Wish(
        required=required,
        optional=[card for card in others if card not in required],
        minutes=minutes_of(meeting),
        title=meeting.title,
        place=meeting.place,
        agenda=meeting.agenda,
        within=within,
    )


def successors(harness: Harness, meeting: Event) -> dict[str, Card]:
    """The present cards of our own guests in a meeting, by the ids under which they were booked.

    A stand-in's id changes when its host's agent gets new keys, and only its name stays.
    """
    me, found = harness.identity.card.principal, {}
    for id, name in zip(meeting.attendees, meeting.guests, strict=False):
        contact = None if id in harness.contacts else harness.contacts.get(name)
        card = contact.card if contact else None
        if card and card.host and card.host.principal == me:
            found[id] = card
    return found


def window_near(calendar: Calendar, meeting: Event, start: When | None, end: When | None) -> Interval:
    """The window that was asked for. What was left out lies around the meeting's present time."""
    if start is not None:
        low = typed_moment(start, calendar.zone)
        return calendar._window(low, low + timedelta(days=7) if end is None else end)
    low = meeting.start - _NEAR_BEFORE
    if end is None:
        return calendar._window(low, meeting.end + _NEAR_AFTER)
    return calendar._window(max(low, datetime.fromtimestamp(now(), low.tzinfo)), end)


def displaced(calendar: Calendar, conversation: str) -> list[str]:
    """A sentence for each of the owner's events that has made room for that conversation's meeting."""
    return [
        f'Your event "{old.title}" has moved from {stamp(old.start)} to {stamp(new.start)}.'
        for cause, old, new in list(calendar._displaced)
        if cause == conversation
    ]


def members(harness: Harness, who: Iterable[str | Card | Identity]) -> list[Card]:
    """The cards of those people, each once and without our own."""
    me = harness.identity.card
    found = (card_of(each, me, harness.contacts) for each in several(who))
    return list({card.principal: card for card in found if card.principal != me.principal}.values())


def invited(
    harness: Harness, invitees: Iterable[str | Card | Identity], optional: Iterable[str | Card | Identity]
) -> tuple[list[Card], list[Card]]:
    """The cards of the required invitees and of the optional ones. Whoever is named as both is optional."""
    extra = members(harness, optional)
    return [card for card in members(harness, invitees) if card not in extra], extra


def booked_meeting(calendar: Calendar, booking: str, start: datetime) -> Event:
    """The occurrence of a booking that begins then. Raises `InputError` if the calendar has none."""
    if meeting := calendar._occurrence(booking, start):
        return meeting
    raise InputError("this meeting is no longer in your calendar", hint="a moved meeting has a new id")


def check_meeting(harness: Harness, calendar: Calendar, meeting: Event, *, ours: bool) -> None:
    """Raises unless this is a booked meeting of the calendar, which we or else somebody else organised."""
    _check_calendar(harness, calendar)
    if not speaks_for_principal():
        raise Refused("only the principal changes a meeting that is booked, and this is an agent's turn")
    if not (isinstance(meeting, Event) and meeting.booking):
        raise InputError(f"{meeting!r:.80} is not a booked meeting", hint="take one from `calendar.events`")
    booked_meeting(calendar, meeting.booking, meeting.start)
    organised = meeting.organiser == harness.identity.card.principal
    if ours and not organised:
        hint = "only its organiser can change it; you can propose another time, or drop out"
        raise InputError("somebody else organised this meeting", hint=hint)
    if organised and not ours:
        raise InputError("you organised this meeting", hint="move it or cancel it")


async def _withdraw(harness: Harness, calendar: Calendar, meetings: Sequence[Event]) -> None:
    """Take meetings out of our calendar, and tell the others.

    An organiser tells all who attend. Anybody else tells the organiser, who passes it on.
    """
    me = harness.identity.card.principal
    groups: dict[tuple[str, ...], list[Event]] = {}
    for each in meetings:
        renewed = successors(harness, each)
        told = (each.attendees or each.guests) if each.organiser == me else (each.organiser,)
        who = tuple(renewed[id].principal if id in renewed else id for id in told)
        groups.setdefault(who, []).append(each)
    readers = {who: members(harness, who) for who in groups}  # first, so that an unknown one changes nothing
    for who, some in groups.items():
        await call_off(harness, calendar, some[0].title, [(e.booking, e.start) for e in some], readers[who])


async def slots_in(calendar: Calendar, window: Interval, minutes: int) -> set[str]:
    """Where a meeting could begin in the part of a window that is still to come."""
    low, high = window
    if isinstance(minutes, bool) or not (isinstance(minutes, int) and 0 < minutes <= 1440):
        raise InputError(f"a meeting lasts from 1 to 1,440 minutes, not {minutes!r:.20}")
    if high - low > timedelta(days=DAYS_MAX):
        raise InputError(f"the window is longer than {DAYS_MAX} days", hint="ask about a shorter time")
    if low.timestamp() < now() < high.timestamp():
        low = datetime.fromtimestamp(math.ceil(now() / _HALF_HOUR_S) * _HALF_HOUR_S, low.tzinfo)
    await calendar.refresh()
    return starts(calendar, low, high, minutes) if low < high else set()


async def slots_on(calendar: Calendar, window: Interval, minutes: int, skip: Collection[date]) -> set[str]:
    """Like `slots_in`, without the slots on the dates in `skip`."""
    return {slot for slot in await slots_in(calendar, window, minutes) if _day(calendar, slot) not in skip}


def _search(calendar: Calendar, window: Interval, weeks: int, skip: Collection[date]) -> Search:
    first, last = _day(calendar, window[0]), _day(calendar, window[1]) + timedelta(weeks=weeks - 1)
    if len(skip := {day for day in skip if first <= day <= last}) > _SKIP_MAX:
        raise InputError(f"a search can skip at most {_SKIP_MAX} dates", hint="list fewer")
    return Search(new_id(calendar), window, weeks, skip)


def _check_calendar(harness: Harness, calendar: Calendar) -> None:
    if not carries_out(harness, calendar):
        raise InputError("this harness does not book into that calendar", hint="give it `effects=[calendar]`")
    if not calendar._is_writable():
        raise InputError("your calendar cannot be written", hint="make its file writable, or add one that is")


def _day(calendar: Calendar, when: When) -> date:
    return typed_moment(when, calendar.zone).astimezone(calendar.zone).date()
