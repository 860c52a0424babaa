"""The commands of `social-harness agent` that arrange, list and change meetings."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

import anyio
import typer
from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._shell import AsJson, err, out, print_json
from social_harness._text import printable
from social_harness._times import seconds, stamp
from social_harness.cli._calendar import Minutes
from social_harness.cli._id import HomeOption, unlock
from social_harness.cli._records import Brief, Wait, open_and_report
from social_harness.daily import Home
from social_harness.daily._internal import (
    AHEAD,
    MeetingRequest,
    OpenRequest,
    advice,
    coming_meetings,
    needed_calendar,
    request_opening,
)
from social_harness.identity._internal import Approval
from social_harness.scheduling import Event
from social_harness.scheduling._internal import SHORTLIST, WEEKS_MAX, minutes_of, typed_moment, window_near

Start = Annotated[str | None, typer.Option("--from", help="The earliest start; by default tomorrow.")]
End = Annotated[str | None, typer.Option("--to", help="The latest end; by default a week after the start.")]
NewStart = Annotated[
    str | None, typer.Option("--from", help="The earliest start; by default near the old one.")
]
NewEnd = Annotated[str | None, typer.Option("--to", help="The latest end; by default about a week later.")]
Within = Annotated[str, typer.Option(help="How long each person has to answer.")]
Slots = Annotated[int, typer.Option(min=1, max=200, help="How many of your times to offer in one round.")]
Meeting = Annotated[str, typer.Argument(help="The meeting's id, as `agent meetings` prints it.")]
On = Annotated[str | None, typer.Option(help="Which date of a weekly meeting.")]

_APPROVAL_S = 600
_FOR_PEOPLE = "2d"  # an approval gets three quarters of a turn, and so more than a day


def meet(
    names: Annotated[list[str], typer.Argument(help="The contacts or e-mail addresses that must attend.")],
    title: str = "Meeting",
    minutes: Minutes = 30,
    start: Start = None,
    end: End = None,
    optional: Annotated[list[str] | None, typer.Option(help="A contact who attends if they can.")] = None,
    place: Annotated[str, typer.Option(help="A room, an address or a link.")] = "",
    agenda: str = "",
    weeks: Annotated[int, typer.Option(min=1, max=WEEKS_MAX, help="Repeat it for so many weeks.")] = 1,
    skip: Annotated[list[str] | None, typer.Option(help="A date on which it is not held.")] = None,
    quorum: Annotated[int | None, typer.Option(help="How many invitees are enough; by default all.")] = None,
    within: Within = _FOR_PEOPLE,
    slots: Slots = SHORTLIST,
    keep_trying: Annotated[
        bool, typer.Option("--keep-trying", help="If somebody is away, ask again on their return.")
    ] = False,
    brief: Brief = "",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Ask your running agent to book a meeting."""
    folder = Home(home)
    zone = folder.zone()
    if quorum is not None and (optional or place or agenda or weeks > 1 or keep_trying):
        cause = (
            "--quorum makes it a plain poll, without --optional, --place, --agenda, --weeks or --keep-trying"
        )
        raise InputError(cause, hint="leave out --quorum, and name with --optional those who need not come")
    low = typed_moment(start or datetime.fromtimestamp(now(), zone).date() + timedelta(days=1), zone)
    if low < datetime.fromtimestamp(now(), zone) - timedelta(days=1) and not end:
        err.out(f"warning: --from is {low:%Y-%m-%d}, which is past, so the search begins now")
    request = MeetingRequest(
        "meet",
        _window(low, typed_moment(end, zone, after=low) if end else None),
        within=int(seconds(within)),
        slots=None if slots == SHORTLIST else slots,
        invitees=tuple(names),
        optional=tuple(optional or ()),
        quorum=quorum,
        title=title,
        place=place,
        agenda=agenda,
        minutes=minutes,
        weeks=weeks,
        skip=tuple(stamp(typed_moment(day, zone)) for day in skip or ()),
        keep_trying=keep_trying,
        brief=brief,
    )
    open_and_report(folder, request, "booked", wait, as_json)


def meetings(
    start: Annotated[str | None, typer.Option("--from", help="By default now.")] = None,
    end: Annotated[str | None, typer.Option("--to", help="By default a year later.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """List the meetings that are coming, and any that clash with another event."""
    folder = Home(home)
    calendar, me = needed_calendar(folder), folder.identity().card.principal
    low = typed_moment(start, calendar.zone) if start else datetime.fromtimestamp(now(), calendar.zone)
    window = low, typed_moment(end, calendar.zone, after=low) if end else low + AHEAD
    coming = coming_meetings(calendar, *window)
    if as_json:
        print_json({"meetings": [_as_json(meeting, others, me) for meeting, others in coming.items()]})
        return
    for meeting, others in coming.items():
        begins, ends = (each.astimezone(calendar.zone) for each in (meeting.start, meeting.end))
        out.out(
            printable(f"{meeting.booking[:8]}  {begins:%a %Y-%m-%d %H:%M} to {ends:%H:%M}  {meeting.title}")
        )
        details = {"with": ", ".join(meeting.guests), "at": meeting.place, "agenda:": meeting.agenda}
        lines = [f"{label} {' '.join(text.split())}" for label, text in details.items() if text]
        for line in [*lines, *(advice(meeting, other, me) for other in others)]:
            out.out(printable(f"    {line}"))
    if not coming:
        out.out("No meeting is coming.")


def move(
    meeting: Meeting,
    start: NewStart = None,
    end: NewEnd = None,
    on: On = None,
    within: Within = _FOR_PEOPLE,
    slots: Slots = SHORTLIST,
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Move a meeting that you organised. It stays where it is until everyone agrees on a new time."""
    folder = Home(home)
    [found] = _find(folder, meeting, on, ours=True, one=True)
    request = replace(
        _change("move", [found]),
        window=_window(*window_near(needed_calendar(folder), found, start, end)),
        within=int(seconds(within)),
        slots=None if slots == SHORTLIST else slots,
    )
    open_and_report(folder, request, "moved", wait, as_json)


def propose(
    meeting: Meeting,
    start: NewStart = None,
    end: NewEnd = None,
    on: On = None,
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Ask the organiser of a meeting for another time."""
    folder = Home(home)
    [found] = _find(folder, meeting, on, ours=False, one=True)
    window = _window(*window_near(needed_calendar(folder), found, start, end))
    err.out("Nothing moves until the organiser and then all the others agree. `agent meetings` will show it.")
    open_and_report(folder, replace(_change("propose", [found]), window=window), "agreed", wait, as_json)


def cancel(
    meeting: Meeting,
    on: On = None,
    within: Within = "1h",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Cancel a meeting for everyone, after your approval. Without --on, that is all of its coming dates."""
    folder = Home(home)
    found = _find(folder, meeting, on, ours=True)
    if len(found) > 1:  # the norm `cancel` takes one date, so the command itself signs for a series
        request = _change("cancel", found)
        approval = unlock(folder).sign(Approval(request.subject, int(now()) + _APPROVAL_S))
        _withdraw(folder, replace(request, approval=approval), "Cancelled", as_json)
        return
    [one] = found
    params = {"booking": one.booking, "slot": stamp(one.start), "within": int(seconds(within))}
    params["minutes"] = minutes_of(one)
    roles = {"invitees": list(one.attendees or one.guests)}
    err.out(f"After your approval, it is cancelled when all have answered, or {within} later at most.")
    open_and_report(folder, OpenRequest("cancel", roles, params), "cancelled", wait, as_json)


def drop(meeting: Meeting, on: On = None, home: HomeOption = None, as_json: AsJson = False) -> None:
    """Drop out of a meeting that somebody else organised. Without --on, that is all of its coming dates."""
    folder = Home(home)
    _withdraw(folder, _change("drop", _find(folder, meeting, on, ours=False)), "Dropped out of", as_json)


def _withdraw(home: Home, request: MeetingRequest, done: str, as_json: bool) -> None:
    anyio.run(request_opening, home, request)
    if as_json:
        print_json({"meetings": [{"id": id, "start": start} for id, start in request.dates]})
    else:
        dates = "it" if len(request.dates) == 1 else f"{len(request.dates)} dates"
        out.out(f"{done} {dates}. Anybody who is away is told on their return.")


def _change(do: Literal["move", "propose", "cancel", "drop"], found: list[Event]) -> MeetingRequest:
    return MeetingRequest(do, dates=tuple((each.booking, stamp(each.start)) for each in found))


def _find(home: Home, id: str, on: str | None, *, ours: bool, one: bool = False) -> list[Event]:
    """The occurrences that a command means: those on one date, or else all that are still to come."""
    calendar, prefix = needed_calendar(home), id.strip().lower()
    present = datetime.fromtimestamp(now(), calendar.zone)
    around = calendar.events(present - AHEAD, present + 10 * AHEAD)
    found = [event for event in around if prefix and event.booking.startswith(prefix)]
    if len(ids := {event.booking for event in found}) > 1:
        raise InputError(f"{len(ids)} meetings begin with {prefix!r}", hint="give more of the id")
    record = home.history.find(next(iter(ids), id)) if prefix else None
    if not (record and record.end == "moved"):  # a date that was moved has an id of its own, but the same UID
        uids = {event.uid for event in found}
        found = [event for event in around if event.booking and event.uid in uids]
    if not found:
        if record and any((each.do, each.status) == ("book", "applied") for each in record.effects):
            raise InputError(
                "this meeting is no longer in your calendar", hint="a moved meeting has a new id"
            )
        raise InputError(f"no conversation {id!r:.70} booked a meeting", hint="see `agent meetings`")
    if ours != (found[0].organiser == home.identity().card.principal):
        if not ours:
            raise InputError("you organised this meeting", hint="use `agent move` or `agent cancel`")
        contact = home.contacts().get(found[0].organiser)
        hint = "only its organiser can change it; use `agent propose` or `agent drop`"
        raise InputError(f"{contact.name if contact else 'somebody else'} organised this meeting", hint=hint)
    if on:
        day = typed_moment(on, calendar.zone).astimezone(calendar.zone).date()
        if not (found := [event for event in found if event.start.astimezone(calendar.zone).date() == day]):
            raise InputError(f"this meeting is not held on {day}", hint="see `agent meetings`")
    found = [event for event in found if event.end > present] or found[-1:]
    if one and len(found) > 1:
        raise InputError(f"this meeting has {len(found)} dates", hint="say which with --on DATE")
    return found


def _window(low: datetime, high: datetime | None) -> tuple[str, str]:
    """The window that --from and --to mean, without any part that is past."""
    try:
        low = max(low, datetime.fromtimestamp(now(), low.tzinfo))
        high = high or low + timedelta(days=7)
        if not low < high <= low + AHEAD:
            cause = f"the window from {stamp(low)} to {stamp(high)} is past, empty or longer than a year"
            raise InputError(cause, hint="a bare date means that day's first moment")
        return stamp(low), stamp(high)
    except OverflowError:
        raise InputError("--from or --to is out of range") from None


def _as_json(meeting: Event, conflicts: list[Event], me: str) -> dict[str, object]:
    return {
        "id": meeting.booking,
        "title": meeting.title,
        "start": stamp(meeting.start),
        "end": stamp(meeting.end),
        "place": meeting.place,
        "agenda": meeting.agenda,
        "with": meeting.guests,
        "ours": meeting.organiser == me,
        "conflicts": [{"title": e.title, "start": stamp(e.start), "end": stamp(e.end)} for e in conflicts],
    }
