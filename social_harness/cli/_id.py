"""`social-harness id`: a person's own keys."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._shell import AsJson, err, new_app, print_json
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.daily import Home
from social_harness.identity import Card, Principal, Signed
from social_harness.identity._internal import fingerprint
from social_harness.scheduling._internal import OFFICE_HOURS, typed_hours, typed_moment, typed_zone

app = new_app("Make, show, rotate and revoke your keys.")

_PASSPHRASE = "SOCIAL_HARNESS_PASSPHRASE"
HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="Your folder; by default $SOCIAL_HARNESS_HOME, or else ~/.social-harness."),
]


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The name on your card.")],
    relay: Annotated[
        str, typer.Option(help="The relay that you and your contacts use.")
    ] = "ws://127.0.0.1:8470",
    calendar: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE|URL",
            help="An .ics file, or a feed's https:// or webcal:// address; by default an empty file. "
            "Repeat it for several: all count as busy, and bookings go into the first that can be written.",
        ),
    ] = None,
    tz: Annotated[str | None, typer.Option(help="Your time zone; by default this computer's.")] = None,
    hours: Annotated[str, typer.Option(help="When you take meetings.")] = OFFICE_HOURS,
    email: Annotated[str, typer.Option(help="Your address: invitations that it declined are free.")] = "",
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Encrypt the key that approves.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make your keys and settings, and print the card to give to others."""
    folder, phrase = Home(home), os.environ.get(_PASSPHRASE)
    if passphrase and not phrase:
        phrase = _ask_passphrase(twice=True)
    card = folder.create(
        name,
        relay=relay,
        calendar=calendar,
        zone=tz and typed_zone(tz),
        hours=typed_hours(hours),
        email=email,
        passphrase=phrase,
    )
    err.out(f"Your keys and settings are in {printable(str(folder.path))}.")
    _print(card, None, as_json)


@app.command()
def show(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Print your card and its fingerprint."""
    _print(Home(home).identity().card, None, as_json)


@app.command()
def rotate(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Give your agent new keys and revoke the old ones. Your fingerprint stays the same."""
    folder = Home(home)
    _print(*folder.rotate(unlock(folder)), as_json)


@app.command()
def revoke(
    everything: Annotated[
        bool, typer.Option("--everything", help="Retire your own key too. This cannot be undone.")
    ] = False,
    since: Annotated[str | None, typer.Option(help="When the key was lost, if that was before now.")] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Disown your agent's key, and print the line that tells others."""
    folder = Home(home)
    when = typed_moment(since, folder.zone()) if since else None
    if when and not 0 < when.timestamp() <= now():
        raise InputError(f"--since {since!r} is in the future, or before 1970")
    _print(None, folder.revoke(unlock(folder), everything=everything, since=when), as_json)


def unlock(home: Home) -> Principal:
    """The principal's key, with its passphrase from the environment or else from a prompt."""
    try:
        return home.principal(os.environ.get(_PASSPHRASE))
    except InputError as error:
        if "needs its passphrase" not in error.cause:
            raise
    return home.principal(_ask_passphrase())


def _ask_passphrase(*, twice: bool = False) -> str:
    if not sys.stdin.isatty():
        raise InputError("a passphrase is needed", hint=f"run this in a terminal, or set {_PASSPHRASE}")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True))


def _print(card: Card | None, revocation: Signed | None, as_json: bool) -> None:
    """Only the lines to pass on go to standard output, so that they can be piped or saved."""
    lines = {"card": str(card or ""), "revocation": revocation.line("revocation") if revocation else ""}
    about = {}
    if card:
        about = {"name": card.name, "principal": card.principal, "expires": stamp(card.expires)}
        about["fingerprint"] = fingerprint(card.principal)
    if as_json:
        print_json(about | {key: line for key, line in lines.items() if line})
        return
    if card:
        err.out(
            f"{printable(card.name)}, fingerprint {about['fingerprint']}, valid until {about['expires'][:10]}"
        )
    err.out("Send this to your contacts, who give it to `social-harness contacts add`:")
    print("\n".join(filter(None, lines.values())))
