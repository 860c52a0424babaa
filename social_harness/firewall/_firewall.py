"""A firewall as its principal meets it."""

from collections.abc import Callable

from social_harness._errors import Refused
from social_harness.firewall._budgets import Spent
from social_harness.firewall._guards._text import diary_in, secret_in
from social_harness.firewall._policy import Level
from social_harness.firewall._state import FirewallState
from social_harness.firewall._store import Verdict, while_open
from social_harness.firewall._trust import Trust
from social_harness.identity import Card


class Firewall:
    """Enforces a policy over all of a principal's conversations. A harness has one, as `harness.firewall`."""

    def __init__(self, state: FirewallState) -> None:
        self.policy, self._state = state.policy, state

    def verdicts(self, conversation: str | None = None) -> list[Verdict]:
        """What was decided and why, oldest first: in one conversation, or by default in all."""
        return self._running().store.verdicts(conversation)

    @while_open()
    def trust(self, who: str | Card) -> Trust:
        """Where someone stands, given a contact's name, a card or a principal's id."""
        state = self._state  # the rows at hand answer a plain agent too, which runs in another thread
        if isinstance(who, Card):
            return state.trust(who)
        principal = state.principal(who)
        contact = state.contacts.get(principal)
        if contact and contact.card and contact.card.host:
            return state.trust(contact.card)
        return state.reputations.of(principal, contact is not None)

    def revise(self, who: str | Card, level: Level | None) -> None:
        """Overrule what was learnt about someone, or with None forget it and start afresh."""
        state = self._running()
        state.reputations.revise(principal := state.principal(who), level)
        name = contact.name if (contact := state.contacts.get(principal)) else principal
        state.store.note("", "trust", "revised", name, f"the principal set it to {level or 'a fresh start'}")

    def spent(self, who: str | Card | None = None) -> Spent:
        """What today's calls have cost, in all or for one peer. Days begin at midnight in UTC."""
        return self._running().budgets.spent(None if who is None else self._state.principal(who))

    def spent_in_total(self) -> Spent:
        """What all calls have cost since the journal was begun."""
        return self._running().budgets.spent_in_total()

    def check_text(self, text: str) -> None:
        """Raises `Refused` if this text names a secret or one of our commitments."""
        if self.policy.unsafe_allow_all:
            return
        if leak := secret_in(self.policy, text) or diary_in(self._state, text):
            raise Refused(f"the text {leak.problem}")

    def subscribe(self, sanctions: Callable[[Card, str, float], str | None]) -> None:
        """Refuse the conversations, and withhold the text, of whoever `sanctions` bars."""
        self._state.sanctions.append(sanctions)

    def _running(self) -> FirewallState:
        self._state.store.check_open()
        return self._state
