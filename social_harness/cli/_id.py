"""`social-harness id`: a person's own keys."""

import os
import sys
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._shell import AsJson, err, new_app, print_json
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.daily import Home
from social_harness.daily._internal import DEFAULT_HOME, LOCAL_RELAY, has_lost_agent, team, write_settings
from social_harness.identity import Card, Principal, Signed
from social_harness.identity._internal import KeyLocked, fingerprint
from social_harness.scheduling import Calendar
from social_harness.scheduling._internal import (
    OFFICE_HOURS,
    local_zone,
    typed_hours,
    typed_moment,
    typed_zone,
)

app = new_app("Make, show, renew, rotate and revoke your keys.")

PASSPHRASE = "SOCIAL_HARNESS_PASSPHRASE"
HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help=f"Your folder; by default $SOCIAL_HARNESS_HOME, or else {DEFAULT_HOME}."),
]
RelayOption = Annotated[str, typer.Option("--relay", help="The relay that you and your contacts use.")]
CalendarOption = Annotated[
    list[str] | None,
    typer.Option(
        "--calendar",
        metavar="FILE|URL",
        help="An .ics file, or a feed's https:// or webcal:// address; by default an empty file. "
        "Repeat it for several: all count as busy, and bookings go into the first that can be written.",
    ),
]
ZoneOption = Annotated[str | None, typer.Option("--tz", help="Your time zone; by default this computer's.")]
HoursOption = Annotated[str, typer.Option("--hours", help="When you take meetings.")]
EmailOption = Annotated[
    str, typer.Option("--email", help="Your address: invitations that it declined are free.")
]
PassphraseOption = Annotated[bool, typer.Option("--passphrase", help="Encrypt the key that approves.")]
_Since = Annotated[str | None, typer.Option(help="When the key was lost, if that was before now.")]


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The name on your card.")],
    relay: RelayOption = LOCAL_RELAY,
    calendar: CalendarOption = None,
    tz: ZoneOption = None,
    hours: HoursOption = OFFICE_HOURS,
    email: EmailOption = "",
    passphrase: PassphraseOption = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make your keys and settings, and print the card to give to others."""
    folder = Home(home)
    chosen = first_settings(relay, calendar, tz, hours, email)
    card = folder.create(name, **chosen, passphrase=new_passphrase(passphrase))
    err.out(f"Your keys and settings are in {printable(str(folder.path))}.")
    _print(card, None, as_json)


@app.command()
def show(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Print your card and its fingerprint."""
    _print(Home(home).identity().card, None, as_json)


@app.command()
def renew(
    if_due: Annotated[
        bool,
        typer.Option("--if-due", help="Only within 60 days of its end, and leave the telling to the agent."),
    ] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Make your card last another year, with the same keys. A running agent usually sees to this."""
    folder = Home(home)
    principal = unlock(folder)
    if not if_due:
        team.renew(folder, principal)
    team.renew_if_due(folder, principal)
    card = folder.identity().card
    _print(card, None, as_json, "" if if_due else _tell(folder, principal, card))


@app.command()
def rotate(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Give your agent new keys and revoke the old ones. Your fingerprint stays the same."""
    folder = Home(home)
    if has_lost_agent(folder):
        recover(home=home, as_json=as_json)
        return
    principal = unlock(folder)
    anyio.run(team.collect, folder, principal)
    card, revocation = folder.rotate(principal)
    _print(card, revocation, as_json, _tell(folder, principal, card))


@app.command()
def recover(
    since: _Since = None,
    relay: RelayOption = LOCAL_RELAY,
    calendar: CalendarOption = None,
    tz: ZoneOption = None,
    hours: HoursOption = OFFICE_HOURS,
    email: EmailOption = "",
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Start again from principal.key alone: make a new card, and revoke all your older ones."""
    folder = Home(home)
    principal = unlock(folder)
    chosen = first_settings(relay, calendar, tz, hours, email)
    when = _past(since, Calendar(zone=chosen["zone"] or local_zone()).zone)
    if (folder.path / "agent.toml").exists():
        err.out("Your settings in agent.toml are kept as they are.")
    else:
        write_settings(folder, **chosen)
        err.out(f"Your new settings name the relay {printable(relay)}; agent.toml has them.")
    card, revocation = team.recover(folder, principal, when)
    err.out("All your older cards are revoked. Your fingerprint is the same.")
    lost = "One member of your team is enough: once your agent runs, the team comes back by itself."
    _print(card, revocation, as_json, _tell(folder, principal, card) if any(folder.contacts()) else lost)


@app.command()
def revoke(
    everything: Annotated[
        bool, typer.Option("--everything", help="Retire your own key too. This cannot be undone.")
    ] = False,
    since: _Since = None,
    card: Annotated[
        str | None,
        typer.Option(metavar="LINE", help="Revoke this older card of yours, and not your agent's."),
    ] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Disown your agent's key, tell your contacts, and print the line that tells anybody else."""
    folder = Home(home)
    when = _past(since, folder.zone())
    if card and everything:
        raise InputError("--card and --everything contradict each other")
    principal = unlock(folder)
    if card:
        with folder.editing_contacts() as contacts:
            contacts.revoke(revocation := principal.revoke(Card.parse(card), effective=when))
    else:
        revocation = folder.revoke(principal, everything=everything, since=when)
    _print(None, revocation, as_json, _tell(folder, principal))


def first_settings(
    relay: str, calendar: list[str] | None, tz: str | None, hours: str, email: str
) -> dict[str, Any]:
    """What was typed, as `Home.create` takes it."""
    zone = tz and typed_zone(tz)
    return {"relay": relay, "calendar": calendar, "zone": zone, "hours": typed_hours(hours), "email": email}


def new_passphrase(wanted: bool) -> str | None:
    """The passphrase for a new key, from the environment or else, if one is `wanted`, from a prompt."""
    return os.environ.get(PASSPHRASE) or (ask_passphrase(twice=True) if wanted else None)


def _past(since: str | None, zone: tzinfo) -> datetime | None:
    when = typed_moment(since, zone) if since else None
    if when and not 0 < when.timestamp() <= now():
        raise InputError(f"--since {since!r} is in the future, or before 1970")
    return when


def _tell(home: Home, principal: Principal, card: Card | None = None) -> str:
    """Send the news to the contacts, and say how that went. The change is made, so no failure is an error."""
    if not any(home.contacts()) and not team.read_state(home).invited:
        return ""
    try:
        anyio.run(team.spread, home, principal, card or home.identity().card)
    except Error as error:
        then = "Your agent tells them when it can." if card else "Run this again when that is mended."
        return f"Your contacts have NOT been told: {printable(str(error))}. {then}"
    return (
        "Your contacts have been told through the relay. Only those on the first release need the text below."
    )


def unlock(home: Home) -> Principal:
    """The principal's key, with its passphrase from the environment or else from a prompt."""
    if given := os.environ.get(PASSPHRASE):
        return home.principal(given)
    with suppress(KeyLocked):
        return home.principal()
    return home.principal(ask_passphrase())


def ask_passphrase(*, twice: bool = False) -> str:
    """Prompt for it. Raises `InputError` if there is no terminal to type it in."""
    if not sys.stdin.isatty():
        raise InputError("a passphrase is needed", hint=f"run this in a terminal, or set {PASSPHRASE}")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True))


def _print(card: Card | None, revocation: Signed | None, as_json: bool, remark: str = "") -> None:
    """Only the lines to pass on go to standard output, so that they can be piped or saved."""
    lines = {"card": str(card or ""), "revocation": revocation.line("revocation") if revocation else ""}
    about = {}
    if card:
        about = {"name": card.name, "principal": card.principal, "expires": stamp(card.expires)}
        about["fingerprint"] = fingerprint(card.principal)
    if remark:
        err.out(remark)
    if as_json:
        print_json(about | {key: line for key, line in lines.items() if line})
        return
    if card:
        err.out(
            f"{printable(card.name)}, fingerprint {about['fingerprint']}, valid until {about['expires'][:10]}"
        )
    err.out("Send this to your contacts, who give it to `social-harness contacts add`:")
    print("\n".join(filter(None, lines.values())))
