"""`social-harness calendar`: what calendar files say."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from social_harness._errors import InputError
from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import seconds, stamp
from social_harness.scheduling import CalendarFile
from social_harness.scheduling._internal import local_zone, typed_hours, typed_window, typed_zone

app = new_app()

_MINUTES_MAX = 24 * 60


def _minutes(length: str | int) -> int:
    """A meeting's length. A number with no unit counts minutes, alone as in "45" or last as in "1h30"."""
    text = re.sub(r"^(\d+):([0-5]\d)$", r"\1h\2", str(length).strip())
    with suppress(InputError):
        minutes, rest = divmod(round(seconds(text + "m" * text[-1:].isdigit())), 60)
        if not rest and 1 <= minutes <= _MINUTES_MAX:
            return int(minutes)
    cause = f"{length!r:.40} is not a whole number of minutes from 1 to {_MINUTES_MAX:,}"
    raise typer.BadParameter(f"{cause}; write it like 45, 90m, 1h30 or 1.5h")


Minutes = Annotated[
    int, typer.Option(parser=_minutes, metavar="LENGTH", help="How long the meeting lasts, as in 45 or 1h30.")
]
_EACH = "Give it once, or once for each file."
Files = Annotated[list[Path], typer.Argument(help="Calendars, as .ics files.")]
Start = Annotated[
    str, typer.Option("--from", help='The start of the window, as in 2027-03-15 or "tomorrow 2pm".')
]
End = Annotated[str, typer.Option("--to", help="Its end. A bare date means that day's first moment.")]
Zones = Annotated[
    list[str] | None, typer.Option("--tz", help=f"The owner's time zone; by default this computer's. {_EACH}")
]
Emails = Annotated[
    list[str] | None,
    typer.Option("--email", help=f"The owner's address: invitations that it declined are free. {_EACH}"),
]


@app.callback()
def calendar() -> None:
    """Read calendar files."""


@app.command()
def busy(
    files: Files, start: Start, end: End, tz: Zones = None, email: Emails = None, as_json: AsJson = False
) -> None:
    """Print when each calendar is busy."""
    calendars = open_calendars(files, tz, email)
    window = typed_window(start, end, calendars[0].zone)
    times = [each.busy(*window) for each in calendars]
    if as_json:
        stamps = [[[stamp(edge) for edge in span] for span in spans] for spans in times]
        print_json({"calendars": [{"file": str(f), "busy": s} for f, s in zip(files, stamps, strict=True)]})
        return
    for each, spans in zip(calendars, times, strict=True):
        lines = [f"{printable(str(each.path))} ({each.zone})"]
        for span in spans:
            begins, ends = (edge.astimezone(each.zone) for edge in span)
            day = "" if begins.date() == ends.date() else f"{ends:%a %Y-%m-%d} "
            lines.append(f"  {begins:%a %Y-%m-%d %H:%M} to {day}{ends:%H:%M}")
        out.out("\n".join(lines if spans else [*lines, "  free throughout"]))


def open_calendars(
    files: list[Path], zones: list[str] | None, emails: list[str] | None, hours: list[str] | None = None
) -> list[CalendarFile]:
    """Read the files. Each option is given once for all of them, or once for each."""
    zones = [typed_zone(zone) for zone in zones or ()]
    hours = [each and typed_hours(each) for each in hours or ()]
    options = {"--tz": zones or [local_zone()], "--email": emails or [""], "--hours": hours or [""]}
    if len(files) == 1:  # one owner may have several addresses
        options["--email"] = [",".join(options["--email"])]
    for flag, values in options.items():
        if len(values) not in (1, len(files)):
            raise InputError(f"{flag} is given {len(values)} times for {len(files)} file(s)", hint=_EACH)
    columns = [values * (len(files) // len(values)) for values in options.values()]
    return [
        CalendarFile(file, zone=zone, email=email.split(","), hours=working or None)
        for file, zone, email, working in zip(files, *columns, strict=True)
    ]
