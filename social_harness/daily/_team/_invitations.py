"""Invitations: making one, using one and withdrawing one.

An invitation holds a *ticket*: the keys of an agent that may take part in no norm, of a principal that is
thrown away. The organiser vouches for it, so it gets into a relay with `--admit`. The newcomer writes to the
organiser as the ticket, which nobody without the invitation can do. It reads the answer in the ticket's
mailbox, where a second user of the invitation also finds that it is spent.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import Meta
from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import InputError, Invalid, Refused
from social_harness._files import parse_toml, read_text, write_atomically
from social_harness._json import encode
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.daily._config import in_folder
from social_harness.daily._home import Home, settings
from social_harness.daily._team._letters import SCOPE, TEAM_MAX, Joining, Letter, open_letter, post
from social_harness.daily._team._news import Due, about, add_contact, refusal, take_answer
from social_harness.daily._team._post import is_not_admitted, visiting, waiting_mail
from social_harness.daily._team._state import Invited, Membership, editing
from social_harness.identity import Card, Chain, Contacts, Identity, Principal, Signed, Statement
from social_harness.identity._internal import Key, revoke_key
from social_harness.messaging import Connection, Disconnected, Remote

LIFETIME_MAX_S = 90 * 86_400
ANSWER_S = 60 * 86_400  # by which a ticket outlasts its invitation, for an organiser who is away
CA_BYTES_MAX = 32 << 10
CA_FILE = "relay-ca.pem"

_ASK_AGAIN = "ask its sender for a new one"
_Secret = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Invitation(Statement, frozen=True):
    """The signer asks somebody into its team. Whoever has this can join, so it is a secret."""

    purpose = "invitation"
    name: str
    expires: Annotated[int, Meta(ge=0, le=253402300799)]
    organiser: Chain
    relay: Annotated[tuple[str, ...], Meta(min_length=1, max_length=16)]
    relay_key: str
    ticket: Chain
    seed: _Secret
    decryption_key: _Secret
    relay_ca: str = ""
    only: str = ""  # the one principal that may use it, if it is for a contact

    def holder(self) -> Identity:
        """The ticket, with its keys."""
        secret = X25519PrivateKey.from_private_bytes(self.decryption_key)
        return Identity(Key(self.seed), secret, Card.verify(self.ticket))

    def remote(self) -> Remote:
        """The team's relay, with its key pinned."""
        with TemporaryDirectory() as folder:  # a `Remote` takes its authorities from a file
            (ca := Path(folder, CA_FILE)).write_text(self.relay_ca, "utf-8")
            return Remote(*self.relay, key=self.relay_key, ca=ca if self.relay_ca else None)


# The organiser.


async def invite(
    home: Home, principal: Principal, name: str, lifetime_s: float, addresses: list[str]
) -> tuple[str, Invitation]:
    """Make an invitation, and return its line too. It replaces any unused one for the same name.

    `addresses` are the relay's as the newcomer must dial it, if they differ from ours.
    """
    me, contacts, name = home.identity().card, home.contacts(), " ".join(name.split())
    known = contacts.get(name)
    _check_inviter(me, principal, contacts, home)
    if not 0 < lifetime_s <= LIFETIME_MAX_S:
        raise InputError("an invitation lasts for more than no time, and at most 90d", place="--expires")
    if name.casefold() == me.name.casefold() or (known and known.card and known.card.host):
        raise InputError(f"{name!r} is your own name or a guest's", hint="choose another for the newcomer")
    guest, expires = Principal.generate("ticket"), int(now() + lifetime_s)
    Contacts({name or " ": guest})  # which checks the name
    seed, lasts = os.urandom(32), lifetime_s + ANSWER_S
    voucher = principal.vouch(guest.id, lifetime=lasts)
    ticket = guest.agent(scopes=(), lifetime=lasts, vouchers=[voucher], signer=Key(seed))  # type: ignore[arg-type]

    ours, ca = home.relay(), settings(home).relay_ca
    urls = Remote(*addresses).urls if addresses else ours.urls
    uses_ca = ca and all(url.startswith("wss:") for url in urls)
    pem = read_text(in_folder(home.path, ca)) if ca and uses_ca else ""
    # Only the certificates: such a file may hold a private key too.
    pem = "".join(re.findall(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n?", pem))
    if len(pem) > CA_BYTES_MAX:
        hint = "keep only the authority of your relay in it"
        raise InputError(f"an invitation holds at most {CA_BYTES_MAX:,} bytes of it", place=ca, hint=hint)
    try:
        async with visiting(ours, ticket) as connection:  # which shows that the newcomer will get in
            key = connection.relay
    except Refused as error:
        if not is_not_admitted(error):
            raise
        entry = f'principal = "{me.principal}" and vouches = true'
        hint = f"its --admit file needs a contact with {entry}"
        raise Refused(f"the relay does not take your word for newcomers\nhint: {hint}") from None

    only = known.principal if known else ""
    secret = ticket.decryption_key.private_bytes_raw()
    invitation = Invitation(name, expires, me.chain, urls, key, ticket.card.chain, seed, secret, pem, only)
    with editing(home) as books:
        state = books.state
        for id, old in list(state.invited.items()):
            if old.expires + ANSWER_S < now():
                del state.invited[id]
                state.told.pop(id, None)
            elif old.verdict == "open" and old.name.casefold() == name.casefold():
                old.verdict = "withdrawn"
        unused = sum(each.verdict == "open" and now() < each.expires for each in state.invited.values())
        if len(state.members) + unused >= TEAM_MAX:
            hint = "`social-harness invite NAME --withdraw` makes room"
            raise InputError(f"a team has at most {TEAM_MAX} members and unused invitations", hint=hint)
        state.invited[guest.id] = Invited(name, ticket.card.chain, expires, only)
    return principal.sign(invitation).line("invitation"), invitation


def _check_inviter(me: Card, principal: Principal, contacts: Contacts, home: Home) -> None:
    try:
        me.check(now(), SCOPE)
        if contacts.revoked(me, now()) or me.principal != principal.id:
            raise Invalid("this agent's key is revoked, or is another principal's")
    except Invalid as error:
        hint = "run `social-harness id renew`, or `id rotate` for new keys"
        raise InputError(str(error), place=home.path, hint=hint) from None


def withdraw(home: Home, principal: Principal, name: str) -> Signed | None:
    """Take back an invitation. If it was used, the member leaves the team, and we revoke our voucher."""
    plain = " ".join(name.split()).casefold()
    with editing(home) as books:
        state, contact = books.state, books.contacts.get(name)
        named = [each for each in state.invited.values() if each.name.casefold() == plain]
        unused = [each for each in named if each.verdict == "open"]
        ids = [id for id, member in state.members.items() if member.name.casefold() == plain]
        ids = [contact.principal] if contact and contact.principal in state.members else ids
        if not (unused or ids):
            hint = "`social-harness invite --list` shows them"
            raise InputError(f"{name!r:.70} has no unused invitation, and is not in your team", hint=hint)
        for invited in unused or [each for each in state.invited.values() if each.used_by == ids[0]]:
            invited.verdict = "withdrawn"
        if unused:
            return None
        books.notes.append(f"{state.members.pop(ids[0]).name} is no longer in your team.")
        books.contacts.revoke(revocation := revoke_key(principal, ids[0]))
    return revocation


# The newcomer.


def read_invitation(line: str) -> tuple[Signed, Invitation]:
    """The invitation on a line. Raises `InputError` if it is damaged, and `Refused` if it has expired."""
    try:
        signed = Signed.parse("invitation", line)
        invitation = signed.verify(Invitation)
        invitation.holder()
        if Card.verify(invitation.organiser).principal != signed.signer:
            raise Invalid("it is not signed by the organiser whom it names")
    except Invalid as error:
        if not re.match("(?i)invitation1:", line):
            raise InputError("the invitation is of a later version", hint="upgrade social-harness") from error
        raise InputError(
            "the invitation is cut off or damaged", hint="ask for the whole line again"
        ) from error
    if now() >= invitation.expires:
        raise Refused(f"the invitation expired at {stamp(invitation.expires)}\nhint: {_ASK_AGAIN}")
    return signed, invitation


async def join(home: Home, signed: Signed, own: Principal | None, settle: Callable[[], Principal]) -> str:
    """Ask to join a team, and return our name for its organiser. Our agent does the rest.

    `own` is the home's principal, if it has one. `settle` makes the home ready and returns its principal.
    It is called only once the invitation is known to be good, so that a refusal leaves nothing behind.
    """
    invitation = signed.verify(Invitation)
    organiser, ticket, mine = Card.verify(invitation.organiser), invitation.holder(), own.id if own else ""
    if mine == organiser.principal:
        raise InputError("this is your own invitation", hint="send it to the person whom it is for")
    if invitation.only not in ("", mine):
        raise Refused(
            f"the invitation is for the key that its sender knows as {printable(invitation.name)}\n"
            "hint: put that principal.key in your folder; if it is lost, the sender must remove that contact "
            "and invite you again"
        )
    if (home.path / "agent.toml").exists():
        _relay_settings(home, invitation)  # raises if the home is bound to another relay

    async with visiting(invitation.remote(), ticket, since=0) as connection:
        writers = (organiser.principal, ticket.card.principal)
        mail = [
            letter
            async for batch in waiting_mail(connection, ticket)
            if (letter := open_letter(batch, ticket, writers.__contains__))
        ]
        if why := next(filter(None, (refusal(each.letter) for each in mail)), None):
            raise Refused(f"{why}\nhint: {_ASK_AGAIN}")

    principal = settle()
    me = home.identity().card
    _use_relay(home, invitation)
    joining = principal.sign(Joining(organiser.principal, ticket.card.principal))
    with editing(home) as books:
        if organiser.principal in books.contacts:
            books.contacts.add(organiser)
        else:
            name = add_contact(organiser, organiser.name, me, books.contacts)
            books.notes.append(f"Your invitation introduced {name}.")
        team = books.state.teams.setdefault(organiser.principal, Membership(joining))
        team.joining, team.invitation = joining, signed
        for letter in mail:  # the organiser's keys may have changed since
            if letter.sender.principal == organiser.principal:
                take_answer(letter, me, books)
    request = request_to_join(me, books.contacts, organiser.principal, joining)
    with suppress(Disconnected):  # our agent asks too
        async with visiting(invitation.remote(), ticket) as connection:
            await ask(connection, ticket, request)
    return books.contacts[organiser.principal].name


def request_to_join(me: Card, contacts: Contacts, organiser: str, joining: Signed) -> Due:
    """The letter with which a newcomer asks the organiser to be let in."""
    if not (card := contacts[organiser].card):
        raise InputError("the organiser's card is no longer among the contacts")
    return Due(organiser, card, replace(about(me, contacts), joining=joining))


async def ask(connection: Connection, ticket: Identity, request: Due) -> None:
    """Send a request to join, and leave word for whoever tries the invitation next."""
    await post(connection, request.letter, ticket, request.reader)
    spent = Letter(verdict="used", used_by=request.letter.cards[0].grants[0].signer)
    await post(connection, spent, ticket, ticket.card)


def _use_relay(home: Home, invitation: Invitation) -> None:
    if text := _relay_settings(home, invitation):
        if invitation.relay_ca:
            write_atomically(home.path / CA_FILE, invitation.relay_ca.encode())
        write_atomically(home.path / "agent.toml", text.encode(), private=True)


def _relay_settings(home: Home, invitation: Invitation) -> str | None:
    """What `agent.toml` must say to use the invitation's relay, or None if it may stay as it is."""
    config, path = settings(Home(home.path)), home.path / "agent.toml"
    if config.relay_key == invitation.relay_key:
        return None
    wanted: dict[str, object] = {"relay_key": invitation.relay_key}
    same = not config.relay_key and set(Remote(*config.relay).urls) & set(invitation.relay)
    if not same:
        wanted["relay"] = invitation.relay[0] if len(invitation.relay) == 1 else list(invitation.relay)
    if invitation.relay_ca:
        wanted["relay_ca"] = CA_FILE
    lines = "".join(f"{key} = {encode(value).decode()}\n" for key, value in sorted(wanted.items()))
    hint = f"an agent has one relay; to move yours, begin this file with: {'; '.join(lines.splitlines())}"
    if not same and any(home.contacts()):
        raise InputError("your contacts know you at another relay than the team's", place=path, hint=hint)

    # The file is its owner's, so only those lines are touched. They go where the first of them was.
    keys = "|".join(wanted if same else ["relay", "relay_key", "relay_ca"]).replace("_", "[ _-]")
    old = rf"""(?im)^[ \t]*(?:{keys})[ \t]*=[ \t]*(?:\[[^\]]*\]|"[^"\n]*"|'[^'\n]*').*\n?"""
    text = read_text(path)
    place = found.start() if (found := re.search(r"(?im)^[ \t]*relay", text)) else 0
    text = text[:place] + lines + re.sub(old, "", text[place:])
    try:
        if wanted.items() <= parse_toml(text, path).items():
            return text
    except InputError:
        pass
    raise InputError("cannot set the team's relay in this file", place=path, hint=hint)
