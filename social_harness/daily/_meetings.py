"""What the running agent does about meetings: the commands' requests, and a watch for new conflicts."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._json import Wire
from social_harness._threads import Threads
from social_harness._times import moment, stamp
from social_harness.daily._history import HistoryFile
from social_harness.identity import Signed
from social_harness.identity._internal import check_approval
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling import Calendar, Event, cancel, drop_out
from social_harness.scheduling._internal import (
    CANCEL,
    PROPOSAL,
    Wish,
    book,
    booked_meeting,
    invited,
    proposal,
    rebook,
    slots_in,
    successors,
    wish_to_move,
)

AHEAD = timedelta(days=366)


class MeetingRequest(Wire, frozen=True):
    """A command's wish for a new meeting, or for a change to some `dates` of a booked one."""

    do: Literal["meet", "move", "propose", "cancel", "drop"]
    window: tuple[str, str] = ("", "")
    within: int = 3600
    slots: int | None = None
    dates: tuple[tuple[str, str], ...] = ()  # the booking id and the start of each
    approval: Signed | None = None  # of a cancellation, since any program could leave a request in the folder
    invitees: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    quorum: int | None = None
    title: str = ""
    place: str = ""
    agenda: str = ""
    minutes: int = 30
    weeks: int = 1
    skip: tuple[str, ...] = ()
    keep_trying: bool = False
    brief: str = ""

    @property
    def subject(self) -> str:
        """What an approval of it must name."""
        return " ".join([self.do, *map(" ".join, self.dates)])


async def see_to(
    harness: Harness, calendar: Calendar, request: MeetingRequest, opened: Callable[[str], object]
) -> Outcome | None:
    """Carry out a request. `opened` is told of each conversation that the command should follow."""
    await calendar.refresh()
    meetings = [booked_meeting(calendar, booking, moment(start)) for booking, start in request.dates]
    if request.do == "cancel":
        if not request.approval:
            raise InputError("a cancellation needs your approval")
        check_approval(request.approval, harness.identity.card.principal, request.subject, now())
        await cancel(harness, calendar, *meetings)
        return None
    if request.do == "drop":
        await drop_out(harness, calendar, *meetings)
        return None
    window = moment(request.window[0]), moment(request.window[1])
    if request.do == "propose":
        roles, params = await proposal(harness, calendar, meetings[0], window)
        conversation = await harness.start(PROPOSAL, roles=roles, params=params)
        opened(conversation.id)
        return await conversation.outcome()
    if request.do == "move":
        wish = wish_to_move(harness, calendar, meetings[0], request.within)
    else:
        wish = _wish(harness, request)
    wish = replace(wish, per_round=request.slots, opened=opened)
    if not await slots_in(calendar, window, wish.minutes):
        low, high = (f"{each.astimezone(calendar.zone):%a %Y-%m-%d %H:%M}" for each in window)
        cause = f"you have no {wish.minutes} free minutes of working time from {low} to {high}"
        raise Error(f"{cause}\nhint: your notice, buffer and daily cap count too; try another window")
    if wish.moving:
        return await rebook(harness, calendar, wish, window)
    return await book(harness, calendar, wish, window, request.weeks, request.skip)


async def renewed_invitees(
    harness: Harness, calendar: Calendar, norm: str, params: Mapping[str, Any]
) -> dict[str, str]:
    """For a cancellation, the present id of each guest whose id has changed since the booking."""
    with suppress(InputError):  # then the norm itself says what is wrong
        if norm == CANCEL:
            await calendar.refresh()
            meeting = booked_meeting(calendar, str(params.get("booking")), moment(str(params.get("slot"))))
            return {id: card.principal for id, card in successors(harness, meeting).items()}
    return {}


def _wish(harness: Harness, request: MeetingRequest) -> Wish:
    required, optional = invited(harness, request.invitees, request.optional)
    return Wish(
        required=required,
        optional=optional,
        quorum=request.quorum,
        minutes=request.minutes,
        title=request.title,
        place=request.place,
        agenda=request.agenda,
        within=request.within,
        keep_trying=request.keep_trying,
        resumes=True,
        brief=request.brief,
    )


class ConflictWatch:
    """Notes in the history, once each, the events that come to overlap a booked meeting."""

    def __init__(self, history: HistoryFile, calendar: Calendar, me: str) -> None:
        self._history = history
        self._calendar = calendar
        self._me = me
        self._thread = Threads(1)
        self._noted: set[str] | None = None

    async def look(self) -> None:
        """Note any new conflicts. Raises `InputError` if the calendar cannot be read."""
        for text in await self._thread.run(self._news):
            self._history.note("conflict", text)

    def _news(self) -> list[str]:
        present = datetime.fromtimestamp(now(), self._calendar.zone)
        found = [
            f'"{meeting.title}" at {stamp(meeting.start)} {advice(meeting, other, self._me)}'
            for meeting, other in self._calendar.conflicts(present, present + AHEAD)
        ]
        if found and self._noted is None:  # the history is read only if there is something to compare
            self._noted = {record.text for record in self._history if record.kind == "conflict"}
        news = [text for text in dict.fromkeys(found) if text not in (self._noted or ())]
        if self._noted is not None:
            self._noted.update(news)
        return news


def advice(meeting: Event, other: Event, me: str) -> str:
    """What a meeting clashes with, and what its owner can do about that."""
    first, second = ("move", "cancel") if meeting.organiser == me else ("propose", "drop")
    what = f'"{other.title}"' if other.title else "another event"
    return f"is in conflict with {what}; try `agent {first} {meeting.booking[:8]}` or `agent {second}`."
