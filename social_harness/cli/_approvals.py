"""`social-harness approvals`: what the agent is waiting to be allowed."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Annotated

import typer

from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.cli._id import HomeOption, unlock
from social_harness.daily import Home

app = new_app("List, grant and deny what your agent is waiting for.")

_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:00Z"

Id = Annotated[str, typer.Argument(help="As `approvals list` prints it.")]


@app.command("list")
def list_(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Print what is waiting, the most urgent first."""
    folder = Home(home)
    zone, waiting = folder.zone(), folder.approvals.waiting()
    if as_json:
        rows = [{"id": id, "summary": r.summary, "expires": stamp(r.expires)} for id, r in waiting.items()]
        print_json({"approvals": rows})
        return
    for id, request in waiting.items():
        out.out(f"{id}  answer by {datetime.fromtimestamp(request.expires, zone):%a %d %b %H:%M %Z}")
        out.out(f"  {localised(request.summary, zone)}")
    if not waiting:
        out.out("Nothing is waiting.")


@app.command()
def grant(id: Id, home: HomeOption = None) -> None:
    """Sign your approval of exactly this request."""
    folder = Home(home)
    out.out(f"Granted: {localised(folder.approvals.grant(id, unlock(folder)).summary, folder.zone())}")


@app.command()
def deny(id: Id, home: HomeOption = None) -> None:
    """Say no."""
    folder = Home(home)
    out.out(f"Denied: {localised(folder.approvals.deny(id).summary, folder.zone())}")


def localised(text: str, zone: tzinfo) -> str:
    """Text that is safe to print, with the times in it on the reader's clock and grouped by day."""

    def local(found: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):
            times = [datetime.fromisoformat(each).astimezone(zone) for each in re.findall(_STAMP, found[0])]
            days = groupby(times, lambda time: (f"{time:%a %d %b %Y}", time.tzname()))
            within, between = (" or ", "; or ") if " or " in found[0] else (", ", "; ")
            return between.join(
                f"{day} {within.join(f'{t:%H:%M}' for t in some)} {name}" for (day, name), some in days
            )
        return found[0]

    return re.sub(rf'{_STAMP}(?:"?(?:, ?| or )"?{_STAMP})*', local, printable(text))
