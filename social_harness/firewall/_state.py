"""What all the conversations of one principal share."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from social_harness._clock import Clock
from social_harness._errors import InputError, Invalid
from social_harness._intervals import Span
from social_harness.firewall._budgets import Budgets
from social_harness.firewall._holds import Holds
from social_harness.firewall._ledger import Ledger
from social_harness.firewall._policy import Level, Policy
from social_harness.firewall._protocols import Handler, Resource, Screen
from social_harness.firewall._secrets import find_secret, squeezed
from social_harness.firewall._statements import Approver
from social_harness.firewall._store import FirewallStore
from social_harness.firewall._trust import Reputations, Trust
from social_harness.identity import Card, Contacts

Sanctions = Callable[[Card, str, float], str | None]
"""Given a card, a bundled norm's name or another's hash, and the time: why it is barred, or None."""

STRANGERS = "strangers"


class Slot(NamedTuple):
    """A value that stands for some of a resource's time."""

    span: Span
    resource: Resource


class State:
    def __init__(
        self,
        card: Card,
        policy: Policy,
        contacts: Contacts,
        handlers: Iterable[Handler],
        approver: Approver | None,
        screen: Screen | None,
        db: sqlite3.Connection,
        clock: Clock,
    ) -> None:
        if not isinstance(policy, Policy):
            raise InputError("that is not a Policy", place="policy", hint="use Policy.load(path) for a file")
        self.card, self.policy, self.contacts, self.clock = card, policy, contacts, clock
        self.approver, self.screen = approver, screen
        self.handlers: dict[str, Handler] = {}
        self.resources: list[Resource] = []
        for handler in handlers:
            for name in handler.handles:
                if self.handlers.setdefault(name, handler) is not handler:
                    raise InputError(f"two handlers carry out {name!r}", place="effects", hint="remove one")
            if isinstance(handler, Resource):
                self.resources.append(handler)
        listed: dict[str, Level] = {
            self.principal(who, "trust.trusted"): "trusted" for who in policy.trust.trusted
        }
        listed |= {self.principal(who, "trust.blocked"): "blocked" for who in policy.trust.blocked}
        self.standing = [
            (rule, {self.principal(who, "standing.openers") for who in rule.openers})
            for rule in policy.standing
        ]
        self.store = FirewallStore(db, clock, policy.verdicts.keep)
        self.reputations = Reputations(policy, self.store, listed)
        self.budgets = Budgets(policy, self.store)
        self.holds = Holds(policy, self.store)
        self.ledger = Ledger(policy, self.store, self.resources)
        self.sanctions: list[Sanctions] = []
        self.open: dict[str, str | None] = {}  # the peer of each conversation that we are in
        self.problems: dict[str, list[str]] = {}  # of each norm that was verified
        self.answers: dict[bytes, tuple[float, Any]] = {}

    def principal(self, who: str | Card, setting: str | None = None) -> str:
        """The id of a contact's name, a card or an id."""
        if isinstance(who, Card):
            return who.principal
        if not isinstance(who, str):
            raise InputError(f"expected a contact's name, a card or a did:key, not {who!r:.70}")
        try:
            return (Contacts().add(who) if who.startswith("did:") else self.contacts[who]).principal
        except (InputError, Invalid) as error:
            cause, hint = (error.cause, error.hint) if isinstance(error, InputError) else (str(error), None)
            raise InputError(cause, place=setting and f"policy: {setting}", hint=hint) from None

    def trust(self, card: Card) -> Trust:
        if card.principal == self.card.principal:
            return Trust("trusted", 1.0, "it is our own principal")
        return self.reputations.of(card.principal, self.contacts.knows(card, self.clock()))

    def party(self, card: Card) -> str:
        """Whose share a card's wishes are charged to. Keys are free, so all strangers have only one."""
        known = self.contacts.knows(card, self.clock()) or self.trust(card).level in ("known", "trusted")
        return card.principal if known else STRANGERS

    def barred(self, card: Card, norm: str) -> str | None:
        """Why we have nothing to do with this card in this norm now, if so."""
        if reason := self.shunned(card):
            return reason
        if card.principal != self.card.principal:
            for sanctions in self.sanctions:
                if reason := sanctions(card, norm, self.clock()):
                    return f"{self.contacts.label(card)} is under a sanction: {reason}"
        return None

    def shunned(self, card: Card) -> str | None:
        """Why we have nothing to do with this card in any norm, if so."""
        if self.contacts.revoked(card, self.clock()):
            return f"the key of {self.contacts.label(card)} is revoked"
        if self.reputations.may_block(card.principal) and (trust := self.trust(card)).level == "blocked":
            return f"{self.contacts.label(card)} is blocked: {trust.reason}"
        return None

    def retired(self, principal: str) -> bool:
        return self.contacts.revoked(replace(self.card, lineage=(principal,)), self.clock())

    def slots(self, values: Iterable[Any], params: Mapping[str, Any]) -> dict[Any, Slot]:
        """Those of the values that belong to a resource, earliest first."""
        found = {}
        for value in values if self.resources else ():
            for resource in self.resources:
                if value not in found and (span := resource.span(value, params)):
                    found[value] = Slot(span, resource)
        return dict(sorted(found.items(), key=lambda item: item[1].span))

    def commitment_in(self, text: str) -> str | None:
        """Why this text might give away one of a resource's secrets."""
        harmless = set(map(squeezed, self.policy.disclosure.harmless))
        try:
            secrets = [each for resource in self.resources for each in resource.secrets()]
        except Exception:  # with no list to compare it to, no text is known to be safe
            return "cannot be checked, since a resource cannot be read"
        found = find_secret(text, (each for each in secrets if squeezed(each) not in harmless))
        return found and "names another of our commitments"

    def free(self, slots: Mapping[Any, Slot], params: Mapping[str, Any]) -> set[Any]:
        free: set[Any] = set()
        for resource in self.resources:
            if values := [value for value, slot in slots.items() if slot.resource is resource]:
                free.update(resource.available(values, params))
        return free
