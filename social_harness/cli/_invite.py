"""`social-harness invite`: bring somebody into the team that you organise."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import anyio
import typer

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness._net import is_loopback
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import seconds, stamp
from social_harness.cli._id import HomeOption, unlock
from social_harness.daily import Home
from social_harness.daily._internal import team
from social_harness.identity import Principal
from social_harness.messaging import Disconnected

app = new_app()


@app.command(no_args_is_help=True)
def invite(
    name: Annotated[str, typer.Argument(help="What the team will call the newcomer.")] = "",
    expires: Annotated[str, typer.Option(help="How long it can be used, up to 90d.")] = "7d",
    relay: Annotated[
        list[str] | None, typer.Option(help="The relay's address for the newcomer, if it is not yours.")
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back NAME's invitation, or NAME's place in the team.")
    ] = False,
    listing: Annotated[
        bool, typer.Option("--list", help="Print your members and unused invitations.")
    ] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Print one line that brings one person to your relay and into your team. Keep it between you two."""
    folder = Home(home)
    if listing:
        _list(folder, as_json)
    elif not name.strip():
        raise InputError("whom is the invitation for?", hint="as in `social-harness invite Ben`")
    elif withdraw:
        _withdraw(folder, name, as_json)
    else:
        _invite(folder, name, seconds(expires), relay or [], as_json)


def _invite(home: Home, name: str, lifetime_s: float, addresses: list[str], as_json: bool) -> None:
    principal = unlock(home)
    try:
        line, invitation = anyio.run(team.invite, home, principal, name, lifetime_s, addresses)
    except Disconnected as error:
        raise Refused(
            f"cannot reach the relay: {error}\nhint: an invitation pins its key, so start it first"
        ) from None
    _tell_tickets(home, principal)  # it may have replaced one
    if all(is_loopback(urlsplit(url).hostname or "") for url in invitation.relay):
        err.out("The relay's address works only on this computer. For another, give one with --relay.")
    if team.read_state(home).teams:
        err.out("This is for a team of your own. Only its organiser can invite to a team that you joined.")
    if as_json:
        print_json({"name": invitation.name, "expires": stamp(invitation.expires), "invitation": line})
        return
    err.out(
        f"Send this privately to {printable(invitation.name)}, who gives it to `social-harness join`. "
        f"It works once, until {stamp(invitation.expires)}, and your running agent lets them in."
    )
    print(line)


def _withdraw(home: Home, name: str, as_json: bool) -> None:
    principal = unlock(home)
    revocation = team.withdraw(home, principal, name)
    _tell_tickets(home, principal)
    line = revocation.line("revocation") if revocation else None
    if as_json:
        print_json({"withdrawn": name, "revocation": line})
    elif line:
        err.out(
            f"{printable(name)} is out of your team, but stays in each member's contacts. "
            "To close a relay with --admit to them, add this to `revocations` in its file:"
        )
        print(line)
    else:
        out.out(f"The invitation for {printable(name)} is withdrawn.")


def _tell_tickets(home: Home, principal: Principal) -> None:
    """Let `join` refuse a withdrawn invitation at once. If this fails, our agent refuses it later."""
    with suppress(Disconnected, Refused):
        anyio.run(team.spread, home, principal, home.identity().card)


def _list(home: Home, as_json: bool) -> None:
    contacts, state = home.contacts(), team.read_state(home)
    rows = [(member.name, "member") for id, member in state.members.items() if id in contacts]
    for each in state.invited.values():
        if each.verdict != "used":
            unused = f"invited until {stamp(each.expires)}" if now() < each.expires else "expired"
            rows.append((each.name, unused if each.verdict == "open" else each.verdict))
    if as_json:
        print_json({"team": [{"name": name, "state": how} for name, how in rows]})
        return
    width = max((len(name) for name, _ in rows), default=0)
    out.out(
        "\n".join(f"{printable(name):{width}}  {how}" for name, how in rows) or "You have invited nobody."
    )
