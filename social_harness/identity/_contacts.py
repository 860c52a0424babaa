"""Whose keys a principal knows, under which names, and which keys are revoked."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Self

import msgspec

from social_harness._errors import InputError, Invalid, suggest
from social_harness._files import FilePath, write_atomically
from social_harness._json import encode
from social_harness._settings import load_settings
from social_harness._text import printable
from social_harness.identity._cards import ISSUED_BEFORE, Card, Revocation
from social_harness.identity._holders import Identity, Principal
from social_harness.identity._keys import Signed, public_key

Known = Card | Identity | Principal | str
"""Someone to add: a card, a holder of keys, a card's line of text, or a principal's id."""


@dataclass(frozen=True)
class Contact:
    """One principal in `Contacts`, under the name that the address book's owner gave it.

    `principal` is its id, which is enough to recognise it. To invite it takes its `card` too. If it
    `vouches`, the principals for whom it has signed vouchers count as known.
    """

    name: str
    principal: str
    card: Card | None
    vouches: bool


class _SavedContact(msgspec.Struct):
    """One `[contacts.NAME]` table of the file. It needs a card or a principal's id."""

    card: str = ""
    principal: str = ""
    vouches: bool = False


class _ContactsFile(msgspec.Struct):
    """The TOML file that `Contacts.save` writes, and that people may edit."""

    revocations: list[str] = []
    contacts: dict[str, _SavedContact] = {}


class Contacts:
    """An address book. Names come from here, never from the cards that others present.

    Whoever is vouched for by one of `vouchers` counts as known too.
    """

    def __init__(self, known: Iterable[Known] | Mapping[str, Known] = (), *, vouchers: Iterable[Known] = ()):
        self._by_principal: dict[str, Contact] = {}
        self._by_name: dict[str, Contact] = {}
        self._hosts: dict[str, Card] = {}  # of the stand-ins, by principal
        self._revocations: dict[tuple[str, str], tuple[int, Signed]] = {}  # by signer and revoked key
        self._sweeps: dict[str, set[tuple[int, int]]] = {}  # by signer: issued before when, and as from when
        for place, some in {"contacts": known, "vouchers": vouchers}.items():
            if isinstance(some, str) or not isinstance(some, Iterable):
                hint = "put even a single one in brackets; Contacts.load(path) reads a file"
                raise InputError(f"expected a list, not {some!r:.70}", place=place, hint=hint)
        named = known.items() if isinstance(known, Mapping) else ((None, who) for who in known)
        for name, who in named:
            self.add(who, name)
        for who in vouchers:
            self.add(who, vouches=True)

    def add(self, who: Known, name: str | None = None, *, vouches: bool | None = None) -> Contact:
        """Add or update a contact, and return it. With `vouches`, those whom it vouches for count as known.

        Without a `name`, it keeps the one that it had, or takes the one that it claims. An older card never
        replaces a newer one. Raises `InputError` if the name is another contact's.
        """
        if not isinstance(name, str | None):
            raise InputError(f"a name is text, not {name!r:.70}")
        principal, card, claimed = _identify(who)
        old = self._by_principal.get(principal)
        name = " ".join((name or (old.name if old else claimed)).split())
        if not 0 < len(name) <= 64 or printable(name) != name or "(unverified" in name.lower():
            raise InputError(f"{name!r:.70} will not do as a name", hint="give 1 to 64 ordinary characters")
        if self._by_name.get(name.casefold(), old) is not old:
            hint = "compare fingerprints with its owner; then choose another name, or remove the old contact"
            raise InputError(f"{name!r} is already the name of another key", hint=hint)
        if old and card and not card.host and host_of(card, self):
            raise InputError(
                f"{old.name!r} is a stand-in, and this card hides that", hint="keep the old card"
            )
        if old:
            self.remove(principal)
            if not card or (old.card and self._is_older(card, old.card)):
                card = old.card
        if vouches is None:
            vouches = bool(old and old.vouches)
        contact = Contact(name, principal, card, vouches)
        self._by_principal[principal] = contact
        self._by_name[name.casefold()] = contact
        if card and card.host:
            self._hosts[principal] = card.host
        return contact

    def _is_older(self, card: Card, other: Card) -> bool:
        """Whether `card` has been superseded by `other`, which is of the same principal.

        A renewal keeps the time of issue, so that renewing an old key can never undo a rotation.
        """
        if card.issued != other.issued:
            return card.issued < other.issued
        if card.agent == other.agent:
            return card.expires < other.expires
        return self.revoked(card, inf) and not self.revoked(other, inf)

    def remove(self, who: str) -> None:
        """Forget the contact with this name or principal's id. Raises `InputError` if there is none."""
        contact = self[who]
        del self._by_principal[contact.principal]
        del self._by_name[contact.name.casefold()]
        self._hosts.pop(contact.principal, None)

    def get(self, who: str) -> Contact | None:
        """The contact with this principal's id, or this name in any letter case. None if there is none."""
        if not isinstance(who, str):
            hint = "a card has its principal's id as `.principal`"
            raise InputError(f"expected a contact's name or id, not {who!r:.70}", hint=hint)
        return self._by_principal.get(who) or self._by_name.get(" ".join(who.split()).casefold())

    def __getitem__(self, who: str) -> Contact:
        if contact := self.get(who):
            return contact
        raise InputError(f"{who!r:.70} is not a contact", hint=suggest(who, (c.name for c in self)))

    def __contains__(self, who: object) -> bool:
        if isinstance(who, Card | Identity | Principal):
            who = _identify(who)[0]
        return self.get(who) is not None if isinstance(who, str) else who in self._by_principal.values()

    def __iter__(self) -> Iterator[Contact]:
        return iter(list(self._by_principal.values()))

    def knows(self, card: Card, at: float) -> bool:
        """Whether this card's principal is a contact, or is vouched for by one who may vouch.

        Whoever has vouched for a principal takes that back by revoking the principal's key.
        """
        if card.principal in self._by_principal:
            return True
        vouchers = (self._by_principal.get(signer) for signer in card.vouched_by(at))
        return any(
            voucher and voucher.vouches and not self._any_revoked((voucher.principal, card.principal), at)
            for voucher in vouchers
        )

    def label(self, card: Card) -> str:
        """What to call a card's principal: our own name for it, or its claim, marked as such."""
        if contact := self._by_principal.get(card.principal):
            return contact.name
        return f"{_claim(card.name, bool(card.host))} (unverified {card.principal[-8:]})"

    def revoke(self, revocation: Signed) -> None:
        """Stop trusting the key that a signed revocation names. Of two for one key, the earlier counts."""
        if not isinstance(revocation, Signed):
            hint = 'Signed.parse("revocation", line) reads one from text'
            raise InputError(f"{revocation!r:.70} is not a revocation", hint=hint)
        statement = revocation.verify(Revocation)
        key = revocation.signer, statement.key
        if key not in self._revocations or statement.effective < self._revocations[key][0]:
            self._revocations[key] = statement.effective, revocation
        if sweep := re.fullmatch(ISSUED_BEFORE + "([0-9]{1,12})", statement.key):
            self._sweeps.setdefault(revocation.signer, set()).add((int(sweep[1]), statement.effective))

    @property
    def revocations(self) -> list[Signed]:
        """The signed revocations that we hold, to store or to pass on to others."""
        return [signed for _, signed in self._revocations.values()]

    def revoked(self, card: Card, at: float) -> bool:
        """Whether some key in the card's chain had by then been revoked, by itself or from above."""
        return bool(self._revocations) and (self._any_revoked(card.lineage, at) or self._swept(card, at))

    def _swept(self, card: Card, at: float) -> bool:
        """Whether its principal, or its host's, had by then revoked all the agents that are as old."""
        return any(
            each.issued < before and effective <= at
            for each in (card, card.host)
            if each and each.agent in card.lineage
            for before, effective in self._sweeps.get(each.principal, ())
        )

    def _any_revoked(self, lineage: tuple[str, ...], at: float) -> bool:
        """Whether a key in this chain had been revoked `at` that time, by itself or a key before it."""
        pairs = ((signer, key) for depth, signer in enumerate(lineage) for key in lineage[depth:])
        return any(pair in self._revocations and self._revocations[pair][0] <= at for pair in pairs)

    def save(self, path: FilePath) -> None:
        """Write the contacts and revocations to a TOML file that only its owner can read."""
        revocations = "".join(f'\n  "{signed.line("revocation")}",' for signed in self.revocations)
        # Version 1 knows no stand-ins, and would ignore a revocation of all older cards without a word.
        lines = [f"version = {2 if self._hosts or self._sweeps else 1}"]
        lines.append(f"revocations = [{revocations}\n]" if revocations else "revocations = []")
        for contact in self:
            lines += ["", f"[contacts.{encode(contact.name).decode()}]", f'principal = "{contact.principal}"']
            if contact.card:
                lines.append(f'card = "{contact.card}"')
            if contact.vouches:
                lines.append("vouches = true")
        write_atomically(path, "\n".join([*lines, ""]).encode(), private=True)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file that `save` or a person wrote. Raises `InputError`, naming the entry at fault."""
        file = load_settings(path, _ContactsFile, version=2)
        contacts = cls()
        place = "revocations"
        try:
            for line in file.revocations:
                contacts.revoke(Signed.parse("revocation", line))
            for name, listed in file.contacts.items():
                place = f"contact {name!r}"
                principal = _identify(listed.card or listed.principal)[0]
                if listed.principal not in ("", principal):
                    raise InputError("the card is another principal's")
                if twin := contacts.get(principal):
                    raise InputError(f"it has the same key as {twin.name!r}", hint="remove one of them")
                contacts.add(listed.card or principal, name, vouches=listed.vouches)
        except InputError as error:
            raise InputError(error.cause, place=f"{path}: {place}", hint=error.hint) from None
        except Invalid as error:
            raise InputError(str(error), place=f"{path}: {place}") from None
        return contacts


def host_of(card: Card, contacts: Contacts | None) -> Card | None:
    """The card of the host that holds a stand-in's key, or None if this card is no stand-in's.

    A host could sign a second card that hides the mark, so the card in our contacts is believed first.
    """
    return contacts._hosts.get(card.principal, card.host) if contacts else card.host


def contact_names(principals: Iterable[str], contacts: Contacts) -> dict[str, str]:
    """Our names for those of the `principals` who are contacts. No two are the same."""
    known = contacts._by_principal
    return {principal: known[principal].name for principal in principals if principal in known}


def counts_as(card: Card, contacts: Contacts, accepted: Container[str]) -> Card:
    """Whom to count a card as. A host can make any number of stand-ins, so each counts only as that host.

    Those of the `accepted` hosts count as themselves.
    """
    host = host_of(card, contacts)
    return host if host and host.principal not in accepted else card


@lru_cache(maxsize=1024)
def _claim(name: str, is_stand_in: bool) -> str:
    """A name that a card claims, with nothing in it that could pass for our own marks."""
    name, marks = (name, ".-@+_") if is_stand_in else (name[:32], ".-")  # a guest's is an address
    return " ".join("".join(char if char.isalnum() or char in marks else " " for char in name).split())


def _identify(who: Known) -> tuple[str, Card | None, str]:
    """The principal's id, its card if one was given, and the name that it claims."""
    if isinstance(who, Principal):
        return who.id, None, who.name
    if isinstance(who, str) and (principal := who.strip()).startswith("did:"):
        try:
            public_key(principal)
        except Invalid as error:
            raise InputError(str(error)) from None
        return principal, None, principal[-8:]
    if not isinstance(who, Known) or (isinstance(who, str) and ":" not in who):
        hint = "give a card, its line of text, an identity or a did:key; a name alone has no key"
        raise InputError(f"{who!r:.70} cannot be made a contact", hint=hint)
    if isinstance(who, str):
        who = Card.parse(who)
    card = who.card if isinstance(who, Identity) else who
    return card.principal, card, card.name
