"""What the gates of one conversation share: whom it is for, its verdicts, and the way to the principal."""

import logging

import anyio

from social_harness._async import call_back
from social_harness._errors import Invalid, Refused
from social_harness._text import printable
from social_harness._times import seconds
from social_harness.firewall._budgets import DAY
from social_harness.firewall._invitation import Invitation
from social_harness.firewall._state import State
from social_harness.firewall._statements import Request
from social_harness.identity import Card, Signed
from social_harness.identity._internal import check_approval

SENDING_S = 30  # an approval given at the last moment must still be good when the relay gets it

log = logging.getLogger("social_harness")

CATCH_UP_S = 60  # for a conversation whose time was over when we came to it


class _Lapsed(Refused):
    """The principal has not said no, but there is no approval that is good now."""


class Context:
    def __init__(self, state: State, invitation: Invitation) -> None:
        self.state, self.policy, self.invitation = state, state.policy, invitation
        self.id, self.params = invitation.conversation, invitation.params
        self.enforced = not state.policy.unsafe_allow_all
        self.cards = {card.principal: card for card in invitation.members}
        self.opened_by_us = invitation.opener.principal == state.card.principal
        others = invitation.opener, *reversed(invitation.asked_by)
        self.asker = next((card for card in others if card.principal != state.card.principal), None)
        """Whose wish this conversation is, and so whom it is charged to. None if it is our principal's."""
        self.peer = self.asker.principal if self.asker else None
        self.party = state.party(self.asker) if self.asker else None
        self.grounds: dict[str, str] = {}
        """By key, the ground on which each effect was authorised, until it has been carried out."""
        slack = seconds(state.policy.admission.clock_skew)
        self.over = invitation.opened + invitation.seconds_max + invitation.overrun + slack
        self.expires = max(self.over, state.clock() + CATCH_UP_S)
        """By when it should have ended. What we promise is held until it is settled, however late that is."""

    def name(self, card: Card | None = None) -> str:
        card = card or self.asker or self.state.card
        return card.name if card.principal == self.state.card.principal else self.state.contacts.label(card)

    def note(self, gate: str, decision: str, reason: str, about: Card | None = None) -> None:
        self.state.store.note(self.id, gate, decision, self.name(about), reason)

    def refuse(self, gate: str, reason: str) -> Refused:
        self.note(gate, "refused", reason)
        return Refused(reason)

    async def refresh(self) -> None:
        """Let resources that are kept elsewhere catch up. One that fails says so again when it is read."""
        for resource in self.state.resources:
            if refresh := getattr(resource, "refresh", None):
                try:
                    await call_back(refresh)
                except Exception as error:
                    self.note("outbound", "failed", f"a resource could not be read: {error}")

    async def approve(self, subject: str, summary: str, until: float | None = None) -> Signed:
        """Ask the principal to sign `subject`, by `until` or within `approvals.within`. Raises `Refused`.

        With no `until`, a question that lapsed while the machine slept is put again.
        """
        while True:
            deadline = self.state.clock() + seconds(self.policy.approvals.within) if until is None else until
            try:
                return await self._ask(subject, printable(summary), deadline)
            except _Lapsed:
                if until is not None or self.state.clock() < deadline + SENDING_S:
                    raise

    async def _ask(self, subject: str, summary: str, until: float) -> Signed:
        state, rules = self.state, self.policy.approvals

        def refused(why: str, kind: type[Refused] = Refused) -> Refused:
            self.note("approval", "refused", f"{why}: {summary}")
            return kind(f"that needs the principal's approval, and {why}")

        if state.approver is None:
            raise refused("there is no way to ask")
        if self.party and not state.store.allow(f"approvals {self.party}", rules.per_peer_daily, DAY):
            raise refused("this peer has caused too many questions today")
        request = Request(state.card.principal, subject, summary, int(until) + SENDING_S)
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
                raise refused("the principal did not give it")
            try:
                check_approval(approval, request.principal, subject, state.clock())
            except Invalid as error:
                raise refused(str(error), _Lapsed) from None
            self.note("approval", "allowed", summary)
            return approval
        raise _Lapsed("that needs the principal's approval, and no answer came in time")
