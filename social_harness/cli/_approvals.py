"""`social-harness approvals`: what the agent is waiting to be allowed."""

from datetime import datetime
from typing import Annotated

import typer

from social_harness._errors import InputError
from social_harness._local_times import localised
from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._times import stamp
from social_harness.cli._id import HomeOption, unlock
from social_harness.daily import Home
from social_harness.scheduling._internal import typed_moment

app = new_app("List, grant and deny what your agent is waiting for.")

_ID_CHARS_MIN = 8  # with fewer, a request that arrived since the list was read could match by chance

Id = Annotated[
    str, typer.Argument(help=f"As `approvals list` prints it, or its first {_ID_CHARS_MIN} characters.")
]


@app.command("list")
def list_(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Print what is waiting, the most urgent first."""
    folder = Home(home)
    zone, waiting = folder.zone(), folder.approvals.waiting()
    if as_json:
        rows = [
            {"id": id, "summary": r.summary, "expires": stamp(r.expires), "times": r.times}
            for id, r in waiting.items()
        ]
        print_json({"approvals": rows})
        return
    for id, request in waiting.items():
        out.out(f"{id}  answer by {datetime.fromtimestamp(request.expires, zone):%a %d %b %H:%M %Z}")
        for line in (*request.plain, f"Exactly: {request.summary}" if request.plain else request.summary):
            out.out(f"  {localised(line, zone)}")
    if not waiting:
        out.out("Nothing is waiting.")


@app.command()
def grant(
    id: Id,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="Offer only this of its times. Repeatable.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Sign your approval of exactly this request."""
    folder = Home(home)
    zone = folder.zone()
    times = [stamp(typed_moment(each, zone)) for each in only] if only else None
    request = folder.approvals.grant(_whole_id(folder, id), unlock(folder), only=times)
    part = f" You offer only {', '.join(sorted(times))}." if times else ""
    out.out(f"Granted: {localised(request.summary + part, zone)}")


@app.command()
def deny(id: Id, home: HomeOption = None) -> None:
    """Say no."""
    folder = Home(home)
    request = folder.approvals.deny(_whole_id(folder, id))
    out.out(f"Denied: {localised(request.summary, folder.zone())}")


def _whole_id(folder: Home, typed: str) -> str:
    """The id of the one waiting request that begins so. If none does, it is what was typed."""
    start = typed.strip().lower()
    found = [id for id in folder.approvals.waiting() if id.startswith(start)]
    if found and (len(found) > 1 or len(start) < _ID_CHARS_MIN):
        raise InputError(f"{start!r} is too short to name one request", hint="give the whole id")
    return found[0] if found else typed
