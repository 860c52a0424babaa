"""`social-harness agent`: run a person's agent, ask it to open conversations, and read what it did."""

import json
import logging
from collections import deque
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer

from social_harness._errors import InputError
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness.cli._asking import answer, ask, questions
from social_harness.cli._id import HomeOption
from social_harness.cli._meetings import cancel, drop, meet, meetings, move, propose
from social_harness.cli._records import Brief, Wait, describe, open_and_report
from social_harness.cli._status import notify, status
from social_harness.cli._stopping import run_until_stopped
from social_harness.daily import Home, open_harness
from social_harness.daily._internal import OpenRequest
from social_harness.runtime._internal import relay_trouble

_GREETING_S = 2

app = new_app("Run your agent, ask it for a meeting, and read what it did.")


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
        if await relay_trouble(harness, _GREETING_S):  # a warning has said why
            err.out(
                f"The agent of {name} cannot reach the relay {relays} yet, and keeps trying. Ctrl-C stops it."
            )
            while await relay_trouble(harness, _GREETING_S):
                await anyio.sleep(_GREETING_S)
        err.out(f"The agent of {name} is running, with the relay {relays}. Ctrl-C stops it.")
        await anyio.sleep_forever()


for command in (meet, meetings, move, cancel, propose, drop, ask, questions, answer, status, notify):
    app.command()(command)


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
    open_and_report(Home(home), OpenRequest(source, roles, params, brief), None, wait, as_json)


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
        out.out("\n".join(describe(record, zone) for record in records) or "Nothing has happened yet.")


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


class _Commentary(logging.Handler):
    """Prints the history as it is made, and the library's warnings."""

    def __init__(self, zone: tzinfo) -> None:
        super().__init__()
        self._zone = zone

    def emit(self, logged: logging.LogRecord) -> None:
        with suppress(OSError):  # the output may go to a disk that is full
            if record := getattr(logged, "record", None):
                out.out(describe(record, self._zone))
            else:
                cause = f": {logged.exc_info[1]!r}" if logged.exc_info else ""
                err.out(printable(f"{logged.levelname.lower()}: {logged.getMessage()}{cause}"))
