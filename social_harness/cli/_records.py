"""Has the running agent do something, and prints the records of its history."""

from datetime import tzinfo
from itertools import groupby
from typing import Annotated, Any

import anyio
import typer

from social_harness._local_times import localised
from social_harness._shell import err, out, print_json
from social_harness._text import quote
from social_harness._times import moment
from social_harness.daily import Home
from social_harness.daily._internal import (
    HistoryRecord,
    MeetingRequest,
    OpenRequest,
    has_host,
    request_opening,
    settings,
    wait_for_record,
)

Brief = Annotated[str, typer.Option(help="A private instruction to your own agent's model.")]
Wait = Annotated[bool, typer.Option(help="Wait for the outcome. The agent goes on either way.")]


def open_and_report(
    home: Home, request: OpenRequest | MeetingRequest, wanted: str | None, wait: bool, as_json: bool
) -> None:
    """Have the agent open a conversation, and print its outcome. Any end but a `wanted` one exits 1."""
    if not (record := open_and_wait(home, request, wait, as_json)):
        return
    if as_json:
        print_json(record)
    else:
        out.out(describe(record, home.zone()))
    applied = all(change.status == "applied" for change in record.effects)
    if wanted and not applied:
        err.out("Your calendar did not take that change. `agent meetings` shows how things stand now.")
    raise typer.Exit(0 if applied and record.end and wanted in (None, record.end) else 1)


def open_and_wait(
    home: Home, request: OpenRequest | MeetingRequest, wait: bool, as_json: bool
) -> HistoryRecord | None:
    """Have the agent open a conversation, and give its record if we are to `wait` for that."""
    zone, config = home.zone(), settings(home)
    if request.brief and not (config.model or config.adapter or has_host(home)):
        err.out("warning: your agent has no model to read --brief; put your wishes under [calendar.prefer]")
    conversation = anyio.run(request_opening, home, request)
    waiting = " Waiting; if you stop this command, your agent goes on." if wait else ""
    err.out(f"Opened {conversation[:8]}.{waiting}")
    if wait:
        return anyio.run(wait_for_record, home, conversation, lambda each: err.out(describe(each, zone)))
    if as_json:
        print_json({"conversation": conversation})
    return None


def describe(record: HistoryRecord, zone: tzinfo) -> str:
    """A record as the owner reads it, with times on their own clock."""
    lines = [f"{record.conversation[:8]} {record.text}".strip()]
    if record.provisional is True:
        lines.append("provisional: the relay was out of reach; if more turns up, the history will show it")
    if not record.effects:  # then what was said is the result, or explains why there is none
        lines += [f"{said.member} {said.act}{_details(said.fields, 'costs')}" for said in record.acts]
    else:
        noted = (said for said in record.acts if said.fields.get("note"))
        lines += [f"{said.member} notes {quote(said.fields['note'])}" for said in noted]
    for change in record.effects:
        why = f" ({change.why})" if change.why else ""
        args = {name: value for name, value in change.args.items() if (name, value) != ("optional", [])}
        lines.append(f"{change.do} {change.status}{_details(args, 'title', 'booking')}{why}")
    for member, results in record.reports.items():
        told = ", ".join(f"{do} {status}" for do, status in results)
        lines.append(f"{member} reports {told}" if told else f"{member} has not reported yet")
    lines += [line for line, _ in groupby(record.verdicts)]  # successive turns can get the same verdict
    text = "\n    ".join(localised(line, zone) for line in lines)
    return f"{moment(record.at).astimezone(zone):%Y-%m-%d %H:%M}  {text}"


def _details(fields: dict[str, Any], *hidden: str) -> str:
    def spelt(value: object) -> object:
        return (", ".join(map(str, value)) or "none") if isinstance(value, list) else value

    shown = [f"{name} {spelt(value)}" for name, value in fields.items() if value != "" and name not in hidden]
    return f": {'; '.join(shown)}" if shown else ""
