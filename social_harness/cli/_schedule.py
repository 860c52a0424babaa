"""`social-harness schedule`: one meeting for several calendar files."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
import typer

from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import moment
from social_harness.cli._calendar import Emails, End, Files, Minutes, Start, Zones, open_calendars
from social_harness.scheduling import Calendar
from social_harness.scheduling._internal import INVITATION, Arrangement, arrange_files, check_paths

app = new_app()


@app.command()
def run(
    files: Files,
    start: Start,
    end: End,
    minutes: Minutes = 30,
    tz: Zones = None,
    hours: Annotated[
        list[str] | None,
        typer.Option(help='Book only in these, as in "Mon-Fri 9-17". Once, or for each file.'),
    ] = None,
    email: Emails = None,
    title: str = "Meeting",
    quorum: Annotated[int | None, typer.Option(help="How many invitees are enough; by default all.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--out", help="For the invitation and the transcript.")
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Also put the meeting into the files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find a meeting time for several calendar files. Each has its own agent, and the first organises."""
    opened = open_calendars(files, tz, email, hours)
    check_paths(files, folder)
    arrange = partial(arrange_files, title=title, quorum=quorum, write=write)
    found = anyio.run(arrange, opened, start, end, minutes)
    saved = found.save(folder) if folder else {}
    if folder and not found.event and (folder / INVITATION).exists():
        err.out(f"warning: the {INVITATION} in the output folder is from an earlier run")
    if as_json:
        paths = {kind: str(path) for kind, path in saved.items()}
        print_json({"end": found.outcome.end, "slot": found.slot, "attending": found.attending, **paths})
    else:
        _print(found, minutes, saved)
    if found.unwritten:
        err.out(f"error: cannot write the meeting for {', '.join(found.unwritten)}; is the file read-only?")
    raise typer.Exit(0 if found.event and not found.unwritten else 1)


def _print(found: Arrangement, minutes: int, saved: dict[str, Path]) -> None:
    out.out(f"{found.outcome.end or found.outcome.status}: {found.outcome.why}")
    if found.slot:
        for name in found.attending:
            out.out(f"  {name}: {_local(found.calendars[name], found.slot, minutes)}")
    for kind, path in saved.items():
        out.out(f"{kind}: {printable(str(path))}")


def _local(calendar: Calendar, slot: str, minutes: int) -> str:
    """The meeting's time on the clock of that calendar's owner."""
    begins, ends = ((moment(slot) + timedelta(minutes=n)).astimezone(calendar.zone) for n in (0, minutes))
    return f"{begins:%a %Y-%m-%d %H:%M} to {ends:%H:%M} {calendar.zone}"
