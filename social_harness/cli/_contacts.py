"""`social-harness contacts`: whose keys a person knows."""

import os
import re
import sys
from typing import Annotated

import typer

from social_harness._clock import now
from social_harness._errors import InputError, Invalid, Refused
from social_harness._files import encoding_of, read_text
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._times import stamp
from social_harness.cli._id import HomeOption
from social_harness.daily import Home
from social_harness.daily._internal import team
from social_harness.identity import Card, Contacts, Signed
from social_harness.identity._internal import fingerprint

app = new_app("Say whose keys you know.")

_START = r"(?i)(?=\b(?:card\d+|revocation\d+|did:key):)"
_BYTES_MAX = 1 << 20


@app.command()
def add(
    given: Annotated[
        list[str],
        typer.Argument(metavar="CARD...", help="Cards or revocations, a file of them, or - for input."),
    ],
    name: Annotated[str | None, typer.Option(help="Your name for them; by default the card's.")] = None,
    expected: Annotated[
        str | None, typer.Option("--fingerprint", help="Add them only if this is their fingerprint.")
    ] = None,
    vouches: Annotated[
        bool | None, typer.Option("--vouches/--no-vouches", help="Also accept whoever they vouch for.")
    ] = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Add or update a contact, or take note of a revocation."""
    people, revocations = _parse("\n".join(map(read_given, given)))
    if (name or expected) and len(people) != 1:
        raise InputError(f"--name and --fingerprint are for one card, and there are {len(people)}")
    folder = Home(home)
    with folder.editing_contacts() as contacts:
        me = folder.identity().card.principal
        others = [who for who in people if (who.principal if isinstance(who, Card) else who) != me]
        if people and not others and all(revocation.signer == me for revocation in revocations):
            raise InputError("this is your own card", hint="ask the other person for theirs")
        added = [contacts.add(who, name, vouches=vouches).principal for who in others]
        if expected is not None and _digits(expected) != _digits(fingerprint(added[0] if added else "")):
            raise Refused(
                "the card does not have that fingerprint, so it may not be theirs; nothing was added"
            )
        for revocation in revocations:
            try:
                contacts.revoke(revocation)
            except Invalid as error:
                raise InputError(str(error), hint="ask for the whole line again") from None
    _print(contacts, {*added, *(revocation.signer for revocation in revocations)}, as_json)
    if len(others) < len(people):
        err.out("Your own card was passed over.")
    if added and not (expected or as_json):
        out.out("Check the fingerprint with its owner, by voice or in person: `id show` prints theirs.")


@app.command("list")
def list_(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Print your contacts and their fingerprints."""
    contacts = Home(home).contacts()
    _print(contacts, {contact.principal for contact in contacts}, as_json)


@app.command()
def remove(name: str, home: HomeOption = None) -> None:
    """Forget a contact. Your agent then treats them as a stranger, and no team brings them back."""
    with team.editing(Home(home)) as books:
        removed = books.contacts[name]
        books.contacts.remove(name)
        books.state.forget(removed.principal)
    out.out(f"Removed {removed.name}.")


def read_given(word: str) -> str:
    """The text that an argument stands for: standard input, a file's, or its own."""
    if word == "-":
        data = sys.stdin.buffer.read(_BYTES_MAX)
        return data.decode(encoding_of(data), errors="replace")
    return read_text(word, _BYTES_MAX) if os.path.isfile(word) else word  # noqa: PTH113  (a card is too long a name)


def first_line(text: str) -> str:
    """A long line that a mail program may have wrapped. It ends at a blank line, or one of several words."""
    return re.split(r"\n[\s>]*\n|\n(?=[ \t>]*[^\s>]+[ \t]+\S)", text)[0]


def _parse(text: str) -> tuple[list[Card | str], list[Signed]]:
    people: list[Card | str] = []
    revocations = []
    for part in re.split(_START, text)[1:]:
        line = first_line(part)
        try:
            if line.lower().startswith("revocation"):
                revocations.append(Signed.parse("revocation", line))
            else:
                people.append(line.split()[0] if line.startswith("did:") else Card.parse(line))
        except Invalid as error:
            raise InputError(str(error), hint="ask for the whole line again") from None
    if not people and not revocations:
        hint = "a card begins with card1: and `id show` prints it"
        raise InputError(f"{text.strip()!r:.60} is not a card, or a file that holds one", hint=hint)
    return people, revocations


def _digits(text: str) -> str:
    return re.sub(r"[\s:-]", "", text.lower())


def _print(contacts: Contacts, principals: set[str], as_json: bool) -> None:
    rows = [
        {
            "name": contact.name,
            "principal": contact.principal,
            "fingerprint": fingerprint(contact.principal),
            "card": _state(contacts, contact.card),
            "vouches": contact.vouches,
        }
        for contact in contacts
        if contact.principal in principals
    ]
    if as_json:
        print_json({"contacts": rows})
        return
    width = max((len(str(row["name"])) for row in rows), default=0)
    for row in rows:
        out.out(
            f"{row['name']:{width}}  {row['fingerprint']}  {row['card']}{', vouches' * bool(row['vouches'])}"
        )
    if not rows:
        out.out("Noted, though it is from none of your contacts." if principals else "You have no contacts.")


def _state(contacts: Contacts, card: Card | None) -> str:
    if not card:
        return "no card"
    if contacts.revoked(card, now()):
        return "revoked"
    return "expired" if card.expires <= now() else f"valid until {stamp(card.expires)[:10]}"
