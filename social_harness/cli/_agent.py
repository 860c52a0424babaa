"""`social-harness agent`: run a person's agent, ask it to open conversations, and read what it did."""

import json
import logging
from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import moment, seconds, stamp
from social_harness.cli._approvals import localised
from social_harness.cli._id import HomeOption
from social_harness.cli._stopping import run_until_stopped
from social_harness.daily import Home, open_harness
from social_harness.daily._internal import HistoryRecord, OpenRequest, request_opening, wait_for_record

app = new_app("Run your agent, ask it for a meeting, and read what it did.")

Start = Annotated[str | None, typer.Option("--from", help="The earliest start; by default tomorrow.")]
End = Annotated[str | None, typer.Option("--to", help="The latest end; by default a week after the start.")]
Within = Annotated[str, typer.Option(help="How long each person has to answer.")]
Slots = Annotated[int, typer.Option(min=1, max=200, help="How many of your free slots to offer.")]
Brief = Annotated[str, typer.Option(help="A private instruction to your own agent's model.")]
Wait = Annotated[bool, typer.Option(help="Wait for the outcome. The agent goes on either way.")]
Meeting = Annotated[str, typer.Argument(help="A meeting that you organised, by its id in `agent history`.")]


@app.command()
def run(home: HomeOption = None) -> None:
    """Take part in conversations until stopped. A later run goes on where this one left off."""
    folder = Home(home)
    logger = logging.getLogger("social_harness")
    handler = _Commentary(folder.zone())
    logger.addHandler(handler)
    logging.getLogger("social_harness.history").setLevel(logging.INFO)
    try:
        run_until_stopped(partial(_serve, folder))
    finally:
        logger.removeHandler(handler)


async def _serve(home: Home) -> None:
    async with open_harness(home) as harness:
        name = printable(harness.identity.card.name)
        relays = ", ".join(home.relay().urls)
        err.out(f"The agent of {name} is running, with the relay {relays}. Ctrl-C stops it.")
        await anyio.sleep_forever()


@app.command()
def meet(
    names: Annotated[list[str], typer.Argument(help="The contacts to invite.")],
    title: str = "Meeting",
    minutes: Annotated[int, typer.Option(min=1, max=1440)] = 30,
    start: Start = None,
    end: End = None,
    quorum: Annotated[int | None, typer.Option(help="How many invitees are enough; by default all.")] = None,
    within: Within = "1h",
    slots: Slots = 12,
    brief: Brief = "",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Ask your running agent to book a meeting."""
    folder = Home(home)
    params = {"title": title, "minutes": minutes, "within": int(seconds(within))}
    params |= {} if quorum is None else {"quorum": quorum}
    request = OpenRequest(
        "group-meeting", {"invitees": names}, params, brief, _window(folder, start, end), slots
    )
    _open_and_report(folder, request, "booked", wait, as_json)


@app.command()
def move(
    meeting: Meeting,
    start: Start = None,
    end: End = None,
    within: Within = "1h",
    slots: Slots = 12,
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Move a meeting. It stays where it is unless everyone can make a new time."""
    folder = Home(home)
    roles, params, booked = _booking(folder, meeting, within)
    params |= {"old": booked["slot"], "title": booked["title"]}
    request = OpenRequest("reschedule", roles, params, "", _window(folder, start, end), slots)
    _open_and_report(folder, request, "moved", wait, as_json)


@app.command()
def cancel(
    meeting: Meeting,
    within: Within = "1h",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Cancel a meeting for everyone. Your agent then asks for your approval."""
    folder = Home(home)
    roles, params, booked = _booking(folder, meeting, within)
    _open_and_report(
        folder, OpenRequest("cancel", roles, params | {"slot": booked["slot"]}), "cancelled", wait, as_json
    )


@app.command("open")
def open_(
    norm: Annotated[str, typer.Argument(help="A bundled norm's name, or a file.")],
    role: Annotated[list[str], typer.Option(help="ROLE=NAME, once for each other member.")],
    param: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE. A value is JSON, or else text.")
    ] = None,
    brief: Brief = "",
    wait: Wait = True,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Ask your running agent to open a conversation under any norm."""
    roles: dict[str, list[str]] = {}
    for name, member in map(_pair, role):
        roles.setdefault(name, []).append(member)
    params = {name: _value(text) for name, text in map(_pair, param or [])}
    source = str(Path(norm).absolute()) if norm.lower().endswith(".toml") else norm
    _open_and_report(Home(home), OpenRequest(source, roles, params, brief), None, wait, as_json)


@app.command()
def history(
    last: Annotated[int, typer.Option(min=1, help="How many records to print.")] = 50,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Print what your agent did and refused, oldest first."""
    folder = Home(home)
    zone = folder.zone()
    records = list(deque(folder.history, last))
    if as_json:
        print_json({"history": records})
    else:
        out.out("\n".join(_describe(record, zone) for record in records) or "Nothing has happened yet.")


def _open_and_report(home: Home, request: OpenRequest, wanted: str | None, wait: bool, as_json: bool) -> None:
    """Have the agent open a conversation, and print its outcome. Any end but a `wanted` one exits 1."""
    zone = home.zone()
    conversation = anyio.run(request_opening, home, request)
    waiting = " Waiting; if you stop this command, your agent goes on." if wait else ""
    err.out(f"Opened {conversation[:8]}.{waiting}")
    if not wait:
        if as_json:
            print_json({"conversation": conversation})
        return
    record = anyio.run(wait_for_record, home, conversation, lambda each: err.out(_describe(each, zone)))
    if as_json:
        print_json(record)
    else:
        out.out(_describe(record, zone))
    applied = all(change.status == "applied" for change in record.effects)
    raise typer.Exit(0 if applied and record.end and wanted in (None, record.end) else 1)


def _window(home: Home, start: str | None, end: str | None) -> tuple[str, str]:
    """The window that --from and --to mean, without any part that is past."""
    zone = home.zone()
    present = datetime.fromtimestamp(now(), zone)
    try:
        low = max(moment(start or present.date() + timedelta(days=1), zone), present)
        high = moment(end, zone) if end else low + timedelta(days=7)
        if not low < high <= low + timedelta(days=366):
            cause = f"the window from {stamp(low)} to {stamp(high)} is past, empty or longer than a year"
            raise InputError(cause, hint="a bare date means that day's first moment")
        return stamp(low), stamp(high)
    except OverflowError:
        raise InputError("--from or --to is out of range") from None


def _booking(
    home: Home, meeting: str, within: str
) -> tuple[dict[str, list[str]], dict[str, Any], dict[str, Any]]:
    """The roles and parameters that name an earlier meeting, and what was booked for it."""
    record = home.history.find(meeting)
    booked = [e.args for e in record.effects if (e.do, e.status) == ("book", "applied")] if record else []
    if not record or not booked:
        raise InputError(f"no conversation {meeting!r:.70} booked a meeting", hint="see `agent history`")
    if not record.ours:
        raise InputError(f"{record.opener} organised this meeting", hint="only its organiser can change it")
    if (calendar := home.calendar()) and calendar.authority(record.conversation) is None:
        raise InputError("this meeting is no longer in your calendar", hint="a moved meeting has a new id")
    params = {"booking": record.conversation, "minutes": booked[0]["minutes"], "within": int(seconds(within))}
    return {"invitees": booked[0]["with"]}, params, booked[0]


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text!r:.60} has no = in it", hint="as in --role invitees=Ben --param minutes=45")
    return name.strip(), value.strip()


def _value(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _describe(record: HistoryRecord, zone: tzinfo) -> str:
    """A record as the owner reads it, with times on their own clock."""
    lines = [f"{record.conversation[:8]} {record.text}".strip()]
    if record.provisional is True:
        lines.append("provisional: the relay was out of reach; if more turns up, the history will show it")
    if not record.effects:  # then what was said is the result, or explains why there is none
        lines += [f"{said.member} {said.act}{_details(said.fields)}" for said in record.acts]
    for change in record.effects:
        why = f" ({change.why})" if change.why else ""
        lines.append(f"{change.do} {change.status}{_details(change.args, 'title', 'booking')}{why}")
    for member, results in record.reports.items():
        told = ", ".join(f"{do} {status}" for do, status in results)
        lines.append(f"{member} reports {told}" if told else f"{member} has not reported yet")
    lines += record.verdicts
    text = "\n    ".join(localised(line, zone) for line in lines)
    return f"{moment(record.at).astimezone(zone):%Y-%m-%d %H:%M}  {text}"


def _details(fields: dict[str, Any], *hidden: str) -> str:
    shown = [
        f"{name} {', '.join(map(str, value)) or 'none' if isinstance(value, list) else value}"
        for name, value in fields.items()
        if value != "" and name not in hidden
    ]
    return f": {'; '.join(shown)}" if shown else ""


class _Commentary(logging.Handler):
    """Prints the history as it is made, and the library's warnings."""

    def __init__(self, zone: tzinfo) -> None:
        super().__init__()
        self._zone = zone

    def emit(self, logged: logging.LogRecord) -> None:
        with suppress(OSError):  # the output may go to a disk that is full
            if record := getattr(logged, "record", None):
                out.out(_describe(record, self._zone))
            else:
                cause = f": {logged.exc_info[1]!r}" if logged.exc_info else ""
                err.out(printable(f"{logged.levelname.lower()}: {logged.getMessage()}{cause}"))
