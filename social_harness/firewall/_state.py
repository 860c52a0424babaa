"""What all the conversations of one principal share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec

from social_harness._clock import Clock
from social_harness._errors import InputError
from social_harness._sqlite import Database
from social_harness._text import Prose, quote, say
from social_harness.firewall._accounts import Accounts
from social_harness.firewall._budgets import Budgets
from social_harness.firewall._guards._time._timeline import timelines
from social_harness.firewall._policy import Level, Limit, Policy
from social_harness.firewall._protocols import AnyScreen, Handler, Resource, Stock
from social_harness.firewall._startup import principal_of
from social_harness.firewall._statements import AnyApprover
from social_harness.firewall._store import FirewallStore
from social_harness.firewall._trust import Reputations, Trust
from social_harness.firewall._underway import Underway
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import counts_as, host_of

Sanctions = Callable[[Card, str, float], str | None]
"""Given a card, a bundled norm's name or another's hash, and the time: why it is barred, or None."""

STRANGERS = "strangers"


class FirewallState:
    """The policy with its names resolved, the handlers, and the books that the guards keep."""

    def __init__(
        self,
        card: Card,
        policy: Policy,
        contacts: Contacts,
        handlers: Iterable[Handler],
        approver: AnyApprover | None,
        screen: AnyScreen | None,
        db: Database,
        clock: Clock,
    ) -> None:
        if not isinstance(policy, Policy):
            raise InputError("that is not a Policy", place="policy", hint="use Policy.load(path) for a file")
        self.card, self.policy, self.contacts, self.clock = card, policy, contacts, clock
        self.approver, self.screen = approver, screen
        self.handlers: dict[str, Handler] = {}
        self.resources: list[Resource] = []
        self.stocks: list[Stock] = []
        for handler in handlers:
            for name in handler.handles:
                if self.handlers.setdefault(name, handler) is not handler:
                    raise InputError(f"two handlers carry out {name!r}", place="effects", hint="remove one")
            if isinstance(handler, Resource):
                self.resources.append(handler)
            if isinstance(handler, Stock) and handler.handles:
                self.stocks.append(handler)
        self.timed_effects = {do for resource in self.resources for do in resource.handles}
        self.agent_remembers = False
        """Whether the agent carries what it has seen from one conversation to the next."""
        listed: dict[str, Level] = {
            self.principal(who, "policy: trust.trusted"): "trusted" for who in policy.trust.trusted
        }
        listed |= {self.principal(who, "policy: trust.blocked"): "blocked" for who in policy.trust.blocked}
        self.hosts = frozenset(self.principal(who, "policy: trust.hosts") for who in policy.trust.hosts)
        """Whose stand-ins count as principals of their own, as ours do."""
        self._accepted = self.hosts | {card.principal}
        self.standing = [
            (rule, {self.principal(who, "policy: standing.openers") for who in rule.openers})
            for rule in policy.standing
        ]
        self.limits = self.resolve(policy.limits, "policy: limits.to")
        self.facts = {
            name: (fact, {self.principal(who, f"policy: facts.{name}.to") for who in fact.to})
            for name, fact in policy.facts.items()
        }
        self.store = FirewallStore(db, clock, policy.verdicts.keep)
        self.reputations = Reputations(policy, self.store, listed)
        self.budgets = Budgets(policy, self.store)
        self.underway = Underway(self.store)
        self.accounts = Accounts(self.store, self.underway)
        self.timelines = timelines(self.resources, policy, self.store, self.underway)
        self.sanctions: list[Sanctions] = []
        self.problems: dict[str, list[str]] = {}  # of each norm that was verified
        self.answers: dict[bytes, tuple[float, Any]] = {}

    def principal(self, who: str | Card, setting: str | None = None) -> str:
        """The id of a contact's name, a card or an id."""
        if isinstance(who, Card):
            return who.principal
        if not isinstance(who, str):
            raise InputError(f"expected a contact's name, a card or a did:key, not {who!r:.70}")
        return principal_of(who, self.contacts, setting)

    def trust(self, card: Card) -> Trust:
        """Where a card's principal stands with us. A stand-in is blocked if its host is."""
        if card.principal == self.card.principal:
            return Trust("trusted", 1.0, "it is our own principal")
        if (host := self.other_host(card)) and (of_host := self.trust(host)).level == "blocked":
            return replace(of_host, reason=f"its host is blocked: {of_host.reason}")
        return self.reputations.of(card.principal, self.contacts.knows(card, self.clock()))

    def is_our_guest(self, card: Card) -> bool:
        """Whether it is a stand-in whose key our own side holds."""
        return card.host is not None and card.host.principal == self.card.principal

    def other_host(self, card: Card) -> Card | None:
        """Who holds its key, if it is the stand-in of someone other than us."""
        host = host_of(card, self.contacts)
        return None if host is None or self.is_our_guest(card) else host

    def counts_as(self, card: Card) -> Card:
        """The card itself, or for a stand-in that we do not accept as a principal of its own, its host's."""
        return counts_as(card, self.contacts, self._accepted)

    def party(self, card: Card) -> str:
        """Whose share a card's wishes are charged to. Keys cost nothing, so all strangers share one."""
        if self.is_our_guest(card):
            return card.principal
        for each in (self.counts_as(card), card):
            if self.contacts.knows(each, self.clock()) or self.trust(each).level in ("known", "trusted"):
                return each.principal
        return STRANGERS

    def barred(self, card: Card, norm: str) -> str | None:
        """Why we have nothing to do with this card in this norm now, if so."""
        if reason := self.shunned(card):
            return reason
        if not self.sanctions:
            return None
        for bound in filter(None, (card, self.other_host(card))):
            for sanctions in self.sanctions if bound.principal != self.card.principal else ():
                if reason := sanctions(bound, norm, self.clock()):
                    return f"{self.mention(bound)} is under a sanction: {reason}"
        return None

    def shunned(self, card: Card) -> str | None:
        """Why we have nothing to do with this card in any norm, if so."""
        if self.contacts.revoked(card, self.clock()):
            return f"the key of {self.mention(card)} is revoked"
        if self.reputations.may_block(card.principal) and (trust := self.trust(card)).level == "blocked":
            return f"{self.mention(card)} is blocked: {trust.reason}"
        host = self.other_host(card)
        return self.shunned(host) if host else None

    def retired(self, principal: str) -> bool:
        """Whether a principal's own key is revoked."""
        return self.contacts.revoked(replace(self.card, lineage=(principal,)), self.clock())

    def leave(self, conversation: str) -> None:
        """We are no longer in a conversation, so nothing waits for it."""
        for timeline in self.timelines:
            timeline.holds.leave(conversation)
        self.underway.leave(conversation)

    def mention(self, card: Card) -> Prose:
        """Our own name for someone, or else in quotation marks the one that its card claims."""
        if host := host_of(card, self.contacts):
            return say("{} (stand-in held by {})", self._name(card), self._name(host))
        return self._name(card)

    def _name(self, card: Card) -> Prose:
        if card.principal == self.card.principal:
            return Prose(self.card.name)
        label = self.contacts.label(card)
        return Prose(label) if self.contacts.get(card.principal) else quote(label)

    def resolve(self, limits: Iterable[Limit], setting: str) -> tuple[Limit, ...]:
        """Limits with principals' ids in `to`, so that renaming a contact cannot move one."""
        return tuple(
            msgspec.structs.replace(
                limit, to=limit.to and tuple(self.principal(who, setting) for who in limit.to)
            )
            for limit in limits
        )
