"""What a harness brings to every one of its conversations."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from social_harness._clock import Clock
from social_harness._conversation import Terms, attachments_in, read_link
from social_harness.firewall import ClaimMemory
from social_harness.firewall._internal import Gatekeeper, Invitation, Progress
from social_harness.identity import Card, Contacts, Identity
from social_harness.identity._internal import CardVerifier, Random
from social_harness.messaging._internal import Courier
from social_harness.norms import Norm
from social_harness.norms._internal import Fold, bundled_norm, check_isolated
from social_harness.runtime._activities import Activities
from social_harness.runtime._opening import Instructions
from social_harness.runtime._outcome import Conversation, Outcome
from social_harness.runtime._pending import PendingTurns
from social_harness.runtime._turn import Opener, Turn

AnyAgent = Callable[[Turn], object]
"""An agent as the harness gets it: async or not, and with an answer that has yet to be checked."""


@dataclass(frozen=True, kw_only=True)
class MemberConfig:
    """The principal's keys, agents, contacts and firewall. `start` and `run` are the harness's own."""

    identity: Identity
    agent: AnyAgent | None
    fallback: AnyAgent | None
    brief: str
    contacts: Contacts
    firewall: Gatekeeper
    memory: ClaimMemory
    relay_pinned: bool
    courier: Courier
    activities: Activities
    pending: PendingTurns
    start: Opener[Conversation]
    run: Opener[Outcome]
    clock: Clock
    random: Random
    verify_card: CardVerifier
    """Like `Card.verify`, with a cache that no other harness shares."""

    def invitation(
        self,
        conversation: str,
        fold: Fold,
        terms: Terms,
        members: Sequence[Card],
        *,
        relay: str,
        opened: float,
        instructions: Instructions,
        arrival: int = 0,
        overrun: float = 0,
        resumed: bool = False,
        took_part: bool = False,
        check_link: Callable[[], Awaitable[str | None]] | None = None,
    ) -> Invitation:
        """An opening as plain data, since the firewall knows nothing of norms."""
        norm = fold.norm
        opener = next(card for card in members if card.principal == fold.opener)
        linked = read_link(terms.attestations, opener.agent) is not None
        norm_text, consents = _about(norm)
        return Invitation(
            conversation=conversation,
            relay=relay,
            relay_pinned=self.relay_pinned,
            opener=opener,
            members=members,
            role=fold.role_of(self.identity.card.principal),
            norm=norm.name,
            norm_hash=norm.hash,
            norm_text=norm_text,
            bundled=norm.bundled,
            effects=norm.effects,
            verify=partial(_problems, norm),
            progress=lambda: Progress(fold.step.name if fold.step else "", fold.visit, fold.history),
            params=fold.params,
            attachments=attachments_in(norm.params, fold.params),
            opened=opened,
            seconds_max=fold.seconds_max,
            deadlines=fold.deadlines,
            asked_by=[self.verify_card(asker.card) for asker in terms.asked_by],
            parent=instructions.parent,
            mandate=instructions.mandate,
            consents=consents,
            attestations=terms.attestations[1:] if linked else terms.attestations,
            arrival=arrival,
            overrun=overrun,
            resumed=resumed,
            took_part=took_part,
            check_link=check_link,
        )


@lru_cache(maxsize=128)
def _about(norm: Norm) -> tuple[str, bool]:
    """An invitation's `norm_text` and `consents`."""
    consents = any("open" in effect.consent for effects in norm.ends.values() for effect in effects)
    return "" if bundled_norm(norm.text) else norm.text, consents


async def _problems(norm: Norm) -> Sequence[str]:
    report = await check_isolated(norm)
    return [] if report.ok else [report.summary]
