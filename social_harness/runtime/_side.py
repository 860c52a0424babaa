"""Our principal's side of every conversation."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from social_harness._conversation import Terms
from social_harness.firewall import ClaimMemory
from social_harness.firewall._internal import Gatekeeper, Invitation
from social_harness.identity import Card, Contacts
from social_harness.norms._internal import Fold, check_isolated
from social_harness.runtime._outcome import Conversation, Outcome
from social_harness.runtime._turn import Agent


@dataclass(frozen=True, kw_only=True)
class Side:
    card: Card
    agent: Agent | None
    fallback: Agent | None
    brief: str
    contacts: Contacts
    firewall: Gatekeeper
    memory: ClaimMemory
    relay_pinned: bool
    start: Callable[..., Awaitable[Conversation]]
    run: Callable[..., Awaitable[Outcome]]

    def invitation(self, fold: Fold, terms: Terms, cards: Mapping[str, Card], **rest: Any) -> Invitation:
        """An opening as plain data, since the firewall knows nothing of norms."""
        norm = fold.norm

        async def verify() -> Sequence[str]:
            report = await check_isolated(norm)
            return [] if report.ok else [report.summary]

        return Invitation(
            relay_pinned=self.relay_pinned,
            opener=cards[fold.opener],
            members=list(cards.values()),
            role=role_of(fold, self.card.principal),
            norm=norm.name,
            norm_hash=norm.hash,
            bundled=norm.bundled,
            effects=norm.effects,
            verify=verify,
            params=fold.params,
            seconds_max=fold.seconds_max,
            deadlines=deadlines(fold),
            consents=any("open" in effect.consent for effects in norm.ends.values() for effect in effects),
            attestations=terms.attestations,
            **rest,
        )


def deadlines(fold: Fold) -> list[float]:
    """The seconds that each step allows."""
    return [
        fold.params[step.within] if isinstance(step.within, str) else step.within or 0
        for step in fold.norm.graph.steps.values()
    ]


def role_of(fold: Fold, member: str) -> str:
    return next(role for role, members in fold.roles.items() if member in members)
