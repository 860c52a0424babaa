"""`social-harness schedule`: one meeting for several calendar files."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import anyio
import typer

from social_harness._errors import InputError
from social_harness._files import file_errors, write_atomically
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import moment, stamp
from social_harness.cli._calendar import Emails, End, Files, Start, Zones, open_calendars
from social_harness.scheduling import Calendar, CalendarFile, invitation, schedule

app = new_app()


@app.command()
def run(
    files: Files,
    start: Start,
    end: End,
    minutes: Annotated[int, typer.Option(min=1, max=1440, help="How long the meeting lasts.")] = 30,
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
    window = moment(start, opened[0].zone), moment(end, opened[0].zone)
    outputs = (
        {"invitation": folder / "invitation.ics", "transcript": folder / "transcript.jsonl"} if folder else {}
    )
    if len({path.resolve() for path in [*files, *outputs.values()]}) < len(files) + len(outputs):
        raise InputError("a calendar is named twice, or would be overwritten by the output")
    for path in outputs.values():  # found out afterwards, a fault would leave the meeting booked
        _check_writable(path)
    names = _names(files)
    calendars = {
        name: each if write else each.copy(*window) for name, each in zip(names, opened, strict=True)
    }
    outcome = anyio.run(partial(schedule, calendars, *window, minutes, title=title, quorum=quorum))

    booked = [event for event in calendars[names[0]].events(*window) if event.booking == outcome.id]
    slot = next((stamp(change.args["slot"]) for change in outcome.effects), None)
    attending = [name for name in names if name in outcome.reports]
    unwritten = [name for name in attending if [*outcome.reports[name]] != [("book", "applied")]]
    if outputs:
        outcome.transcript.save(outputs["transcript"])
        if booked:
            emails = _addresses(dict(zip(names, opened, strict=True)), attending)
            organiser = emails.pop(names[0], "")
            guests = {address: name for name, address in emails.items() if address != organiser}
            write_atomically(outputs["invitation"], invitation(booked[0], organiser, guests))
        elif outputs.pop("invitation").exists():
            err.out("warning: the invitation.ics in the output folder is from an earlier run")
    if as_json:
        paths = {key: str(path) for key, path in outputs.items()}
        print_json({"end": outcome.end, "slot": slot, "attending": attending, **paths})
    else:
        out.out(f"{outcome.end or outcome.status}: {outcome.why}")
        if slot:
            out.out("\n".join(f"  {name}: {_local(calendars[name], slot, minutes)}" for name in attending))
        for key, path in outputs.items():
            out.out(f"{key}: {printable(str(path))}")
    if unwritten:
        err.out(f"error: cannot write the meeting for {', '.join(unwritten)}; is the file read-only?")
    raise typer.Exit(0 if booked and not unwritten else 1)


def _check_writable(path: Path) -> None:
    with file_errors(path, "write"):
        if path.is_dir():
            raise IsADirectoryError("is a directory")
        TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()


def _names(files: list[Path]) -> list[str]:
    """A distinct name for each file's owner."""
    stems = [
        " ".join("".join(c if c.isalnum() or c in "@.-_" else " " for c in f.stem[:50]).split())
        for f in files
    ]
    if all(stems) and len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{stem} {number}".strip() for number, stem in enumerate(stems, 1)]


def _addresses(calendars: dict[str, CalendarFile], names: list[str]) -> dict[str, str]:
    return {name: calendars[name].emails[0] for name in names if calendars[name].emails}


def _local(calendar: Calendar, slot: str, minutes: int) -> str:
    begins, ends = ((moment(slot) + timedelta(minutes=n)).astimezone(calendar.zone) for n in (0, minutes))
    return f"{begins:%a %Y-%m-%d %H:%M} to {ends:%H:%M} {calendar.zone}"
