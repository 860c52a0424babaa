"""What the gates of one conversation share: whom it is for, its verdicts, and the way to the principal."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import anyio
from msgspec.structs import replace

from social_harness._async import call_back
from social_harness._errors import Invalid, Refused
from social_harness._text import Prose, printable, quote
from social_harness._times import seconds
from social_harness.firewall._budgets import DAY
from social_harness.firewall._invitation import Invitation
from social_harness.firewall._negotiator import Poll
from social_harness.firewall._policy import lists
from social_harness.firewall._protocols import PRIOR
from social_harness.firewall._state import FirewallState
from social_harness.firewall._statements import Request, granted_times
from social_harness.identity import Card, Signed
from social_harness.identity._internal import Approval, PartialApproval, check_approval

SENDING_S = 30  # an approval given at the last moment must still be good when the relay gets it

log = logging.getLogger("social_harness")

_DENIAL_KEPT_S = 365 * DAY
CATCH_UP_S = 60  # for a conversation whose time was over when we came to it


class _Lapsed(Refused):
    """The principal has not said no, but there is no approval that is good now."""


class Context:
    """One conversation as the firewall sees it."""

    def __init__(self, state: FirewallState, invitation: Invitation) -> None:
        self.state = state
        self.policy = state.policy
        self.invitation = invitation
        self.id = invitation.conversation
        self.params = invitation.params
        self.enforced = not state.policy.unsafe_allow_all
        self.withheld: set[str] = set()
        """Others' texts that the inbound gate has kept from the agent."""

        me = state.card.principal
        self.cards = {card.principal: card for card in invitation.members}

        self.opened_by_us = invitation.opener.principal == me
        self.asker = _last_other(invitation.asked_by, me) if self.opened_by_us else invitation.opener
        """Whose wish this conversation is, and so whom it is charged to. None if it is our own side's."""
        self.peer = self.asker.principal if self.asker else None
        self.party = state.party(self.asker) if self.asker else None
        self.by_agent = self.opened_by_us and bool(
            invitation.mandate.by_agent or invitation.parent or self.asker
        )
        self.is_principals_own = self.opened_by_us and not self.by_agent
        is_stand_in = self.asker and state.other_host(self.asker)
        self.holder = (self.party if is_stand_in else self.peer) or (me if self.by_agent else None)
        """Whose cap on holds applies. None for the principal, who has none."""

        self.is_listed = invitation.bundled or lists(state.policy.admission.norms, invitation.norm_hash)
        self.is_chosen = self.is_listed or self.is_principals_own
        """Whether the principal has chosen the norm. Anyone can give any other norm any name."""
        self.norm_is_ours = invitation.bundled or self.is_principals_own
        """Whether the norm's names and remarks are the library's or our principal's, and not a peer's."""
        self.norm_names = (
            [invitation.norm_hash, invitation.norm] if self.is_chosen else [invitation.norm_hash]
        )
        self.opener_has_scope = self.is_chosen or "*" in invitation.opener.scopes
        """A card's scopes are names of norms, so a narrow card has no authority in a norm that it wrote."""

        concerned = [timeline for timeline in state.timelines if timeline.handles(invitation.effects)]
        self.is_about_time = bool(concerned)
        self.timelines = concerned or state.timelines

        slack = seconds(state.policy.admission.clock_skew)
        self.over = invitation.opened + invitation.seconds_max + invitation.overrun + slack
        self.expires = max(self.over, state.clock() + CATCH_UP_S)
        """By when it should have ended. What we promise is held until it is settled, however late that is."""

    @cached_property
    def others(self) -> list[str]:
        me = self.state.card.principal
        return [principal for principal in self.cards if principal != me]

    @cached_property
    def audience(self) -> dict[str, Card]:
        """All others who may hear what we say: the members, and whoever asked for the conversation."""
        audience = {card.principal: card for card in self.invitation.asked_by} | self.cards
        audience.pop(self.state.card.principal, None)
        return audience

    def lapses(self) -> float:
        """Until when this conversation's counts matter. Late timeouts can stretch it past its bound."""
        return max(self.expires, self.state.clock() + DAY)

    def is_guarded_against(self) -> bool:
        """Whether what we give away here counts. It does not if only those whom we trust wanted it.

        What our agent opens may be anybody's wish, so there it counts unless we trust all who hear it.
        """
        askers = (
            self.audience.values() if self.by_agent else (self.invitation.opener, *self.invitation.asked_by)
        )
        return any(self.state.trust(card).level != "trusted" for card in askers)

    def is_counted(self) -> bool:
        """Whether the disclosure ledger applies."""
        return self.policy.disclosure.share < 1 and self.is_guarded_against()

    def poll(self) -> Poll:
        """The conversation as it stands, for a calendar that negotiates."""
        invitation, me = self.invitation, self.state.card.principal
        asker = (self.peer or me) if self.is_counted() else None
        return Poll(self.id, invitation.known_as, self.params, invitation.progress(), me, self.others, asker)

    def has_denied(self, conversation: object) -> bool:
        """Whether the principal said no in that conversation, which was to change an earlier commitment."""
        return bool(self.state.store.counter(f"denied {conversation}")[0])

    def hosts(self) -> set[str]:
        """Those others who hold the key of a stand-in in the audience, and so can read what it can."""
        hosts = map(self.state.other_host, self.audience.values())
        return {host.principal for host in hosts if host}

    def has_unaccepted_stand_in(self) -> bool:
        """Whether some member is a stand-in that we do not count as a principal of its own."""
        return any(self.state.counts_as(card) is not card for card in self.audience.values())

    def is_time(self, value: Any) -> bool:
        """Whether a value stands for some of a resource's time."""
        if not self.timelines or isinstance(value, list | dict):
            return False
        return any(timeline.slots([value], self.params) for timeline in self.timelines)

    def name(self, card: Card | None = None) -> str:
        """Our name for someone, for a verdict. By default it is whoever asked for the conversation."""
        card = card or self.asker or self.state.card
        return card.name if card.principal == self.state.card.principal else self.state.contacts.label(card)

    def mention(self, principal: str) -> Prose:
        """Someone's name, for a sentence."""
        if card := self.cards.get(principal) or self.audience.get(principal):
            return self.state.mention(card)
        contact = self.state.contacts.get(principal)
        return Prose(contact.name) if contact else quote(principal[:80])

    def word(self, name: str) -> Prose:
        """A name from the norm, for a sentence. A peer's norm is its text, but for our handlers' effects."""
        ours = self.norm_is_ours or name in self.state.handlers
        return Prose(printable(name)) if ours else quote(name)

    def note(self, gate: str, decision: str, reason: str, about: Card | None = None) -> None:
        """Record a verdict in this conversation."""
        self.state.store.note(self.id, gate, decision, self.name(about), reason)

    def refuse(self, gate: str, reason: str) -> Refused:
        """Record a refusal, and return the error for the caller to raise."""
        self.note(gate, "refused", reason)
        return Refused(reason)

    def refuse_overrun(self, error: Refused) -> Refused:
        return self.refuse("budgets", f"a call overran its allowance, and {error}")

    async def refresh(self) -> None:
        """Let resources that are kept elsewhere catch up. One that fails says so again when it is read."""
        for resource in self.state.resources:
            if refresh := getattr(resource, "refresh", None):
                try:
                    await call_back(refresh)
                except Exception as error:
                    self.note("outbound", "failed", f"a resource could not be read: {error}")

    async def approve(
        self,
        subject: str,
        summary: Prose,
        until: float | None = None,
        plain: Iterable[Prose] = (),
        times: Iterable[str] = (),
    ) -> Signed:
        """Ask the principal to sign `subject`, by `until` or within `approvals.within`. Raises `Refused`.

        With no `until`, a question that lapsed while the machine slept is put again. `plain` and `times`
        are those of a `Request`.
        """
        me = self.state.card.principal
        request = Request(me, subject, str(summary), 0, self.id, tuple(map(str, plain)), tuple(times))
        while True:
            deadline = self.state.clock() + seconds(self.policy.approvals.within) if until is None else until
            try:
                with self.state.underway.asking(self.id):
                    return await self._ask(replace(request, expires=int(deadline) + SENDING_S), deadline)
            except _Lapsed:
                if until is not None or self.state.clock() < deadline + SENDING_S:
                    raise

    async def _ask(self, request: Request, until: float) -> Signed:
        """Put one request to the approver, and check the signature that comes back."""
        state, rules, summary = self.state, self.policy.approvals, request.summary

        def refused(why: str, kind: type[Refused] = Refused) -> Refused:
            self.note("approval", "refused", f"{why}: {summary}")
            return kind(f"that needs the principal's approval, and {why}")

        if state.approver is None:
            raise refused("there is no way to ask")
        cause = self.party or self.holder
        if cause and not state.store.allow(f"approvals {cause}", rules.per_peer_daily, DAY):
            raise refused("this peer has caused too many questions today (`approvals.per_peer_daily`)")
        with anyio.move_on_after(until - state.clock()):
            try:
                approval: Signed | None = await call_back(state.approver, request)
            except anyio.get_cancelled_exc_class():
                self.note("approval", "refused", f"no answer came in time: {summary}")
                raise
            except Exception as error:  # the principal's own code: a failure is a no
                log.warning("the approver failed in %s", self.id, exc_info=error)
                raise refused(f"asking failed with {type(error).__name__}") from error
            if approval and not isinstance(approval, Signed):
                raise refused("the approver must return `request.grant(principal)`, which is a signature")
            if not approval:
                if PRIOR in self.params:
                    state.store.add({f"denied {self.id}": state.clock() + _DENIAL_KEPT_S})
                raise refused("the principal did not give it")
            only = granted_times(approval) if request.times else None
            try:
                kind = Approval if only is None else PartialApproval
                check_approval(approval, request.principal, request.subject, state.clock(), kind)
            except Invalid as error:
                raise refused(str(error), _Lapsed) from None
            part = "" if only is None else f" Only these times were approved: {', '.join(only)}."
            self.note("approval", "allowed", summary + part)
            return approval
        raise _Lapsed("that needs the principal's approval, and no answer came in time")


def _last_other(cards: Sequence[Card], me: str) -> Card | None:
    return next((card for card in reversed(cards) if card.principal != me), None)
