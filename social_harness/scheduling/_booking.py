"""Turns an effect that books time into one edit of a calendar, or refuses it."""

import hashlib
from dataclasses import replace
from datetime import UTC
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from social_harness._errors import Refused
from social_harness._times import stamp
from social_harness.firewall import Effect
from social_harness.scheduling._events import Edit, Event
from social_harness.scheduling._hours import Interval
from social_harness.scheduling._norms import is_negotiated
from social_harness.scheduling._room import Room, Shift
from social_harness.scheduling._slots import interval_of
from social_harness.scheduling._zone_names import named_zone

if TYPE_CHECKING:
    from social_harness.scheduling._calendar import Calendar

STALE_MOVE = "the meeting that was to move is no longer at its old time"


def edit_for(calendar: "Calendar", effect: Effect) -> Edit:
    """What the effect comes to. Whatever is there already is left out."""
    if effect.do == "book_weekly":
        return _repeating(calendar, effect)
    new = [event for event in _events(effect) if not _is_there(calendar, effect, event)]
    if not new:
        return Edit()
    return _negotiated(calendar, effect, new[0]) if is_negotiated(effect) else _plain(calendar, new)


def time_of(slot: Any, effect: Effect) -> Interval:
    """The time that one of an effect's slots takes."""
    if interval := interval_of(slot, effect.args.get("minutes")):
        return interval
    raise Refused(f"{slot!r:.40} for {effect.args.get('minutes')!r:.20} minutes is not a slot")


def _plain(calendar: "Calendar", events: list[Event]) -> Edit:
    """The edit for meetings that were not negotiated. Nothing repairs those, so they ignore a buffer."""
    for earlier, event in pairwise(events):
        if earlier.end > event.start:
            raise _not_free(event)
    for event in events:
        if calendar.free(event.start, event.end) != [(event.start, event.end)]:
            raise _not_free(event)
    return Edit(add=events)


def _negotiated(calendar: "Calendar", effect: Effect, event: Event) -> Edit:
    """The meeting, and the moves that make room for it. One that moves stays the same event."""
    old = None
    if booking := effect.args.get("booking"):
        start, _ = time_of(effect.args.get("old"), effect)
        if not (old := calendar._occurrence(booking, start)) or old.booking != booking:
            raise Refused(STALE_MOVE)
    shifts = _making_room(Room(calendar, old, calendar._bargainer.overheard(effect.conversation)), event)
    if not old:
        return Edit(add=[event], change=shifts)
    return Edit(change=[*shifts, (old, replace(event, uid=old.uid, organiser=old.organiser))])


def _repeating(calendar: "Calendar", effect: Effect) -> Edit:
    """Later weeks of a meeting. One that has occurred only once so far becomes a series with them."""
    booking = str(effect.args.get("booking"))
    known = [event for event in calendar._index().known_as(booking) if event.booking == booking]
    if not known:
        raise Refused("the meeting that was to repeat is no longer in the calendar")
    times = [time_of(slot, effect) for slot in sorted(effect.args.get("slots") or ())]
    weeks = [replace(known[0], start=start, end=end) for start, end in times]
    if not (new := [event for event in weeks if not calendar._occurrence(booking, event.start)]):
        return Edit()
    if any(earlier.end > event.start for earlier, event in pairwise(new)):
        raise Refused("those times overlap, and so are no weekly series")
    room = Room(calendar)
    shifts = [shift for event in new for shift in _making_room(room, event)]
    so_far = calendar._series(known[0])
    merged = so_far if len(so_far) == 1 and so_far[0].start < new[0].start else []
    uid = known[0].uid if merged else _uid(effect, "weekly")
    zone = named_zone(str(effect.args.get("zone"))) or UTC
    series = [replace(event, uid=uid, start=event.start.astimezone(zone)) for event in (*merged, *new)]
    return Edit(add=series, remove=merged, change=shifts)


def _making_room(room: Room, event: Event) -> list[Shift]:
    if (shifts := room.shifts(event.start, event.end)) is None:
        raise _not_free(event)
    return shifts


def _not_free(event: Event) -> Refused:
    return Refused(f"{stamp(event.start)} is not free")


def _is_there(calendar: "Calendar", effect: Effect, event: Event) -> bool:
    """Whether we wrote it before a crash. The first release gave it another UID, and a move keeps the old."""
    by_booking = _origin(effect) == event.booking and calendar._occurrence(event.booking, event.start)
    return bool(by_booking or calendar._index().known_as(event.uid))


def _origin(effect: Effect) -> str:
    """What the effect's key shares with the other members' keys: the conversation, if a harness made it."""
    return effect.conversation if effect.key.startswith(f"{effect.conversation}/") else effect.key


def _uid(effect: Effect, slot: Any) -> str:
    """An event's UID. It is the same for every member, so that their calendar programs see one meeting."""
    return hashlib.sha256(repr((_origin(effect), slot)).encode()).hexdigest()[:32]


def _events(effect: Effect) -> list[Event]:
    """The events that a `book` or `book_each` asks for, in order."""
    args = effect.args

    def in_order(members: Any) -> tuple[str, ...]:
        listed = [members] if isinstance(members, str) else members or ()
        return tuple(sorted(listed, key=lambda member: effect.names.get(member, member)))

    def names(members: Any) -> tuple[str, ...]:
        return tuple(effect.names.get(member, member) for member in in_order(members))

    if effect.do == "book":
        wanted = [(args.get("slot"), args.get("with", effect.counterparties))]
    else:
        slots = args.get("slots") or {}
        wanted = [(slots[guest], guest) for guest in args.get("guests", slots) if slots.get(guest)]
    events = [
        Event(
            *time_of(slot, effect),
            title=str(args.get("title") or "Meeting"),
            uid=_uid(effect, slot),
            organiser=effect.opener,
            booking=effect.conversation or effect.key,
            guests=names(guests),
            asked_by=", ".join(names(args.get("asked_by"))),
            place=str(args.get("place") or ""),
            agenda=str(args.get("agenda") or ""),
            attendees=in_order(guests) if is_negotiated(effect) else (),
            optional=in_order(args.get("optional")),
        )
        for slot, guests in wanted
    ]
    return sorted(events, key=lambda event: event.start)
