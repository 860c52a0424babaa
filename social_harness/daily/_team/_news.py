"""What to write in letters, and what to believe of those that come. There is no I/O here.

Cards and revocations prove themselves, so any contact may pass them on, but they only ever update a contact
that we have. A new contact takes somebody's word: that of an organiser whose team we joined, or of a contact
who `vouches`. The one exception is a principal's own old signature, by which it knows its team again after it
has lost everything else.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace as with_fields
from typing import NamedTuple

from msgspec.structs import replace

from social_harness._errors import InputError, Invalid
from social_harness._json import canonical, encode
from social_harness.daily._team._letters import (
    REVOCATIONS_MAX,
    SCOPE,
    TEAM_MAX,
    Delivered,
    Joining,
    Letter,
)
from social_harness.daily._team._state import Books, Member, Membership, State
from social_harness.identity import Card, Chain, Contacts, Signed
from social_harness.identity._internal import Voucher, fingerprint

RECOVERING_S = 90 * 86_400
REPEAT_AFTER_DAYS = (14, 30, 60, 120, 240)
REVOCATIONS_EACH_MAX = 100  # that letters can make us keep for one principal
MET_MAX = 10 * TEAM_MAX
# What we take from one letter goes into others, and must not make them too large to send.
CARD_BYTES_MAX = 2500
REVOCATION_BYTES_MAX = VOUCHER_BYTES_MAX = 400


class Due(NamedTuple):
    """A letter that is to be sent. `State.told[key]` then becomes `digest`."""

    key: str
    reader: Card
    letter: Letter

    @property
    def digest(self) -> str:
        return hashlib.sha256(canonical([self.reader.agent, self.letter])).hexdigest()[:32]


# Writing.


def letters_due(me: Card, contacts: Contacts, state: State, at: float) -> list[Due]:
    """The letters that differ from what their readers were last told.

    Newcomers come last, so that nobody gets an opening from one before the introduction.
    """
    letters = [*_to_contacts(me, contacts, state, at), *_to_tickets(me, contacts, state, at)]
    due = [each for each in letters if state.told.get(each.key) != each.digest]
    return sorted(due, key=lambda each: each.key not in state.told)


def about(me: Card, contacts: Contacts, others: Iterable[str] = ()) -> Letter:
    """A letter with the cards and revocations of ourselves and of those other principals."""
    cards = [me, *(card for other in sorted(others) if (card := _card(contacts, other)))]
    signers = {card.principal for card in cards}
    revocations = [each for each in contacts.revocations if each.signer in signers]
    revocations.sort(key=lambda each: each.signer == me.principal)
    return Letter(tuple(card.chain for card in cards), tuple(revocations[-REVOCATIONS_MAX:]))


def _to_contacts(me: Card, contacts: Contacts, state: State, at: float) -> Iterator[Due]:
    """A letter for each member of our teams, and for every other contact once we have news."""
    ours = {id: member.name for id, member in state.members.items() if _card(contacts, id)}
    has_news = _has_news(me, contacts, state) or state.asks
    # Whoever has missed our new keys would ask the old ones, so that news is repeated unasked.
    rotated = any(each.signer == me.principal for each in contacts.revocations)
    repeat = sum(at > me.issued + days * 86_400 for days in REPEAT_AFTER_DAYS) if rotated else 0
    for contact in contacts:
        id, card = contact.principal, _card(contacts, contact.principal)
        member, team = state.members.get(id), state.teams.get(id)
        if not card or contacts.revoked(card, at) or (team and team.invitation):
            continue
        if member or team or has_news:
            theirs = team.members if team else {}
            others = {*(ours if member else ()), *theirs} - {id, me.principal}
            if team:  # an organiser gets its own revocations back, in case it has lost them
                others.add(id)
            letter = about(me, contacts, others)
            letter = replace(letter, asks=state.asks, repeat=repeat)
            if team:
                letter = replace(letter, yours=theirs, joining=team.joining)
            if member:
                letter = replace(letter, team=ours, joining=member.joining, voucher=member.voucher)
            yield Due(id, card, letter)


def _to_tickets(me: Card, contacts: Contacts, state: State, at: float) -> Iterator[Due]:
    """A letter for each invitation's ticket, since its newcomer may not be let into the relay yet."""
    for id, invited in state.invited.items():
        ticket, member = Card.verify(invited.ticket), state.members.get(invited.used_by)
        if at < ticket.expires and (invited.verdict != "open" or _has_news(me, contacts, state)):
            letter = replace(about(me, contacts), verdict=invited.verdict, used_by=invited.used_by)
            yield Due(id, ticket, replace(letter, voucher=member.voucher if member else None))


def _has_news(me: Card, contacts: Contacts, state: State) -> bool:
    """Whether our card has changed since the first, which we gave out by hand."""
    return state.renewed or any(each.signer == me.principal for each in contacts.revocations)


def _card(contacts: Contacts, principal: str) -> Card | None:
    """A contact's card. A guest's stand-in is its host's own affair, and is neither told nor told of."""
    contact = contacts.get(principal)
    return contact.card if contact and contact.card and not contact.card.host else None


# Reading.


def is_wanted(principal: str, contacts: Contacts, state: State, at: float) -> bool:
    """Whether a letter from this principal is worth opening."""
    return principal in contacts or principal in state.invited or _is_recovering(state, at)


def take_in(delivered: Delivered, me: Card, books: Books) -> None:
    """Believe as much of a letter as its sender may say. Raises `Invalid` if some part of it is forged."""
    letter, sender, at, _ = delivered
    contacts, state = books.contacts, books.state
    if sender.host or sender.principal == me.principal:
        return
    if sender.principal in state.invited:
        _admit(delivered, me, books)
        return
    if _is_recovering(state, at):
        _recognise(delivered, me, books)
    if not (contact := contacts.get(sender.principal)):
        return

    # 1. Revocations come first, since they decide whether the sender still speaks for anybody.
    _note_revocations(letter, me, books)
    speaks = not contacts.revoked(sender, at) and bool({"*", SCOPE} & sender.scopes)
    team = state.teams.get(sender.principal) if speaks else None
    introduces = bool(team or (speaks and contact.vouches))

    # 2. New contacts, and their revocations.
    if introduces:
        for card in _cards(letter, contacts, letter.team):
            _introduce(card, letter.team[card.principal], f"{contact.name} introduced", me, books)
        _note_revocations(letter, me, books)

    # 3. Newer cards for those whom we know.
    for card in _cards(letter, contacts, [each.principal for each in contacts]):
        _update(card, books, at, first_hand=introduces or (speaks and card.principal == sender.principal))

    # 4. What it says of ourselves.
    if team:
        team.members = letter.team or team.members  # an organiser who has lost them needs them back
        team.voucher = _voucher(letter, sender, me) or team.voucher
        if me.principal in letter.team:
            _joined(team, contact.name, books)
    if speaks and min(letter.asks, at) > state.answered.get(sender.principal, 0):
        state.answered[sender.principal] = min(letter.asks, int(at) + 1)
        state.told.pop(sender.principal, None)


def take_answer(delivered: Delivered, me: Card, books: Books) -> None:
    """Believe what an organiser has left in the mailbox of the ticket with which we asked to join."""
    letter, sender, at, _ = delivered
    take_in(delivered, me, books)
    team, contact = books.state.teams.get(sender.principal), books.contacts.get(sender.principal)
    if not (team and team.invitation and contact) or books.contacts.revoked(sender, at):
        return
    if why := refusal(letter, me.principal):
        give_up(sender.principal, why, books)
    elif _voucher(letter, sender, me):
        _joined(team, contact.name, books)


def refusal(letter: Letter, me: str | None = None) -> str | None:
    """Why the invitation of a ticket that got this letter is of no use, unless it is `me` who used it."""
    if letter.verdict == "open" or (letter.verdict == "used" and letter.used_by == me):
        return None
    reasons = {"used": "has been used already", "withdrawn": "was withdrawn", "expired": "has expired"}
    return f"the invitation {reasons[letter.verdict]}"


def give_up(organiser: str, why: str, books: Books) -> None:
    """Stop waiting to be let into a team. An earlier membership of it stays."""
    team, contact = books.state.teams[organiser], books.contacts.get(organiser)
    team.invitation = None
    if not team.members:
        del books.state.teams[organiser]
    name = contact.name if contact else "its organiser"
    books.notes.append(f"You have not joined the team of {name}: {why}. Ask for a new invitation.")


def _joined(team: Membership, organiser: str, books: Books) -> None:
    if team.invitation:
        team.invitation = None
        books.notes.append(f"You have joined the team of {organiser}.")


def _admit(delivered: Delivered, me: Card, books: Books) -> None:
    """Let in the first principal that asks with an invitation's ticket."""
    letter, ticket, at, _ = delivered
    invited, state = books.state.invited[ticket.principal], books.state
    if invited.verdict != "open" or not letter.joining or not letter.cards:
        return
    card = Card.verify(letter.cards[0])
    if (
        letter.joining.verify(Joining) != Joining(me.principal, ticket.principal)
        or letter.joining.signer != card.principal
        or invited.only not in ("", card.principal)
        or card.principal == me.principal
        or not _may_travel(card)
    ):
        raise Invalid("the request to join is not its card's")
    if at >= invited.expires:  # by the relay's clock, so that it does not matter when we wake
        invited.verdict = "expired"
        return
    invited.verdict, invited.used_by = "used", card.principal
    if card.principal not in books.contacts:
        add_contact(card, invited.name, me, books.contacts)
    _note_revocations(letter, me, books)
    _update(card, books, at, first_hand=True)
    earlier = state.members.get(card.principal)
    state.members[card.principal] = Member(invited.name, letter.joining, earlier.voucher if earlier else None)
    state.told.pop(card.principal, None)
    name = books.contacts[card.principal].name
    books.notes.append(f"{name} has joined your team, with the fingerprint {fingerprint(card.principal)}.")


def _is_recovering(state: State, at: float) -> bool:
    return at < state.recovered + RECOVERING_S


def _recognise(delivered: Delivered, me: Card, books: Books) -> None:
    """Know our teams again by what our own principal once signed: a request to join, or a voucher."""
    letter, sender, at, _ = delivered
    contacts, state = books.contacts, books.state
    if contacts.revoked(sender, at) or not {"*", SCOPE} & sender.scopes:
        return
    joining = letter.joining
    if joining and joining.signer == me.principal and joining.verify(Joining).organiser == sender.principal:
        for card in _cards(letter, contacts, [sender.principal]):
            _introduce(card, card.name, "Your earlier request to join brought back", me, books)
        if sender.principal in contacts:
            state.teams.setdefault(sender.principal, Membership(joining))

    def is_withdrawn(card: Card) -> bool:
        return contacts.revoked(with_fields(card, lineage=(me.principal, card.principal)), at)

    def is_ours(card: Card) -> bool:
        return me.principal in card.vouched_by(at) and not is_withdrawn(card)

    if sender.principal in letter.yours and is_ours(sender):
        _note_revocations(letter, me, books)
        # One who was taken out may have written first, before we knew of that again.
        for id in [id for id in state.members if (held := _card(contacts, id)) and is_withdrawn(held)]:
            del state.members[id]
        for card in filter(is_ours, map(Card.verify, letter.cards)):
            if name := letter.yours.get(card.principal):
                _introduce(card, name, "Your earlier voucher brought back", me, books)
                if card.principal in contacts and len(state.members) < TEAM_MAX:
                    state.members.setdefault(card.principal, Member(name))
        if joining and joining.signer == sender.principal and sender.principal in state.members:
            state.members[sender.principal].joining = joining


def _cards(letter: Letter, contacts: Contacts, principals: Iterable[str]) -> list[Card]:
    """The letter's cards of these principals. One that we hold already is not verified again."""

    def verified(chain: Chain) -> Card:
        held = _card(contacts, chain.grants[0].signer)
        return held if held and held.chain == chain else Card.verify(chain)

    wanted = set(principals)
    cards = [verified(chain) for chain in letter.cards if chain.grants and chain.grants[0].signer in wanted]
    return list(filter(_may_travel, cards))


def _may_travel(card: Card) -> bool:
    """Whether letters may pass a card on. A stand-in's may not, nor that of a command's messenger.

    A messenger has `SCOPE` alone. Every reader sees its card, and its key is thrown away.
    """
    return not card.host and card.scopes != {SCOPE} and len(encode(card.chain)) <= CARD_BYTES_MAX


def _introduce(card: Card, name: str, how: str, me: Card, books: Books) -> None:
    """Add a contact on somebody's word. Nobody is introduced twice, so one who was removed stays so."""
    met = books.state.met
    if card.principal == me.principal or card.principal in met or len(met) >= MET_MAX:
        return
    met[card.principal] = True
    if card.principal not in books.contacts:
        with suppress(InputError):  # every name for it is taken, which only its introducer can have arranged
            name = add_contact(card, name, me, books.contacts)
            books.notes.append(f"{how} {name}, with the fingerprint {fingerprint(card.principal)}.")


def add_contact(card: Card, name: str, me: Card, contacts: Contacts) -> str:
    """Add a new contact, and return its name. One that is taken gets part of the fingerprint after it."""
    digits = fingerprint(card.principal).replace(" ", "")
    for each in (name, f"{name[:55]} {digits[:4]}"):
        plain = " ".join(each.split()).casefold()
        # A name that spells a key could stand for that key's owner in a policy.
        if plain and plain != me.name.casefold() and not plain.startswith("did:"):
            with suppress(InputError):
                return contacts.add(card, each).name
    return contacts.add(card, digits).name


def _update(card: Card, books: Books, at: float, *, first_hand: bool) -> None:
    """Take a newer card for a contact. Its principal must have signed it: any agent can make a sub-agent's.

    Hearsay may only lengthen the card that we hold, or replace one that is revoked. It could otherwise strip
    a card of its vouchers, or swap it for that of another of the principal's agents.
    """
    contacts = books.contacts
    contact = contacts[card.principal]
    old = contact.card
    if card == old or len(card.chain.grants) > 1 or contacts.revoked(card, at) or (old and old.host):
        return
    if old and "*" not in card.scopes and not old.scopes <= card.scopes:
        return  # it is for some helper of the principal's, and would shut the contact out of other norms
    longer = old and old.agent == card.agent and old.expires < card.expires
    if old and not (first_hand or longer or contacts.revoked(old, at)):
        return
    if contacts.add(card).card == card:
        if not old or old.agent != card.agent:
            books.notes.append(f"The agent of {contact.name} has new keys. The fingerprint is the same.")
        elif longer:
            books.notes.append(f"The card of {contact.name} was renewed.")


def _note_revocations(letter: Letter, me: Card, books: Books) -> None:
    """Keep the letter's revocations by ourselves and our contacts, up to a limit for each."""
    contacts = books.contacts
    held = set(contacts.revocations)
    counts = Counter(each.signer for each in held)
    for revocation in letter.revocations:
        signer, contact = revocation.signer, contacts.get(revocation.signer)
        if revocation in held or not (contact or signer == me.principal):
            continue
        if counts[signer] < REVOCATIONS_EACH_MAX and len(encode(revocation)) <= REVOCATION_BYTES_MAX:
            counts[signer] += 1
            card = contact and contact.card
            was_good = card and not contacts.revoked(card, card.expires)
            contacts.revoke(revocation)
            if contact and card and was_good and contacts.revoked(card, card.expires):
                books.notes.append(f"{contact.name} has revoked the key of their agent.")


def _voucher(letter: Letter, sender: Card, me: Card) -> Signed | None:
    """The letter's voucher, if it is the sender's own word for our principal."""
    voucher = letter.voucher if len(encode(letter.voucher)) <= VOUCHER_BYTES_MAX else None
    fits = (
        voucher and voucher.signer == sender.principal and voucher.verify(Voucher).principal == me.principal
    )
    return voucher if fits else None
