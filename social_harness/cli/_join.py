"""`social-harness join`: use an invitation."""

import re
from typing import Annotated

import anyio
import typer

from social_harness._errors import InputError, Refused
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness.cli._contacts import first_line, read_given
from social_harness.cli._id import (
    CalendarOption,
    EmailOption,
    HomeOption,
    HoursOption,
    PassphraseOption,
    ZoneOption,
    first_settings,
    new_passphrase,
    unlock,
)
from social_harness.daily import Home
from social_harness.daily._internal import has_lost_agent, is_running, team, write_settings
from social_harness.identity import Principal
from social_harness.identity._internal import fingerprint
from social_harness.messaging import Disconnected
from social_harness.scheduling._internal import OFFICE_HOURS

app = new_app()


@app.command(no_args_is_help=True)
def join(
    given: Annotated[
        list[str],
        typer.Argument(metavar="INVITATION", help="The line, a file that holds it, or - for input."),
    ],
    name: Annotated[
        str | None, typer.Option(help="The name on your card; by default the invitation's.")
    ] = None,
    calendar: CalendarOption = None,
    tz: ZoneOption = None,
    hours: HoursOption = OFFICE_HOURS,
    email: EmailOption = "",
    passphrase: PassphraseOption = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Join a team. It makes your keys and settings, unless you have them."""
    signed, invitation = team.read_invitation(_line("\n".join(map(read_given, given))))
    folder = Home(home)
    chosen = first_settings(invitation.relay[0], calendar, tz, hours, email)
    has_keys = any((folder.path / file).exists() for file in ("principal.key", "agent.key"))
    has_settings = (folder.path / "agent.toml").exists()
    if (has_keys and (name or passphrase)) or (
        has_settings and (calendar or tz or email or hours != OFFICE_HOURS)
    ):
        hint = "leave out the options that describe you, or name another folder with --home"
        raise InputError("you have keys or settings here already", place=folder.path, hint=hint)
    own = unlock(folder) if has_keys else None
    phrase = None if own else new_passphrase(passphrase)

    def settle() -> Principal:
        if not own:
            folder.create(name or invitation.name, **chosen, passphrase=phrase)
            err.out(f"Your keys and settings are in {printable(str(folder.path))}.")
        elif has_lost_agent(folder):
            if not has_settings:
                write_settings(folder, **chosen)
            team.recover(folder, own)
            err.out("Your agent has new keys, and all your older cards are revoked.")
        return own or folder.principal(phrase)

    try:
        organiser = anyio.run(team.join, folder, signed, own, settle)
    except Disconnected as error:
        raise Refused(
            f"cannot reach the relay: {error}\nhint: the invitation is unused, so try again"
        ) from None
    ours, theirs = fingerprint(folder.identity().card.principal), fingerprint(signed.signer)
    if as_json:
        print_json({"organiser": organiser, "organiser_fingerprint": theirs, "fingerprint": ours})
        return
    out.out(
        f"You have asked to join the team of {organiser}, whose fingerprint is {theirs}. Yours is {ours}."
    )
    out.out(f"The team's contacts arrive once your agent and that of {organiser} have run.")
    if has_keys and is_running(folder):
        out.out("Your agent is running. If the team's relay is new to you, start it again.")
    else:
        out.out("Next, run `social-harness agent run`, and then `social-harness inbox`.")


def _line(text: str) -> str:
    """The invitation in a text, which may be a whole mail."""
    starts = [found.start() for found in re.finditer(r"(?i)\binvitation\d+:", text)]
    lines = {first_line(text[start:]) for start in starts}
    if len(lines) != 1:
        hint = "an invitation is one line that begins with invitation1: and `social-harness invite` prints it"
        cause = (
            "there are several invitations here" if lines else "this is no invitation, nor a file with one"
        )
        raise InputError(cause, hint=hint)
    return lines.pop()
