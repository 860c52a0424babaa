"""A conversation's opening, as plain data for the firewall to judge."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from social_harness._attachment import Attachment
from social_harness._json import Wire
from social_harness.firewall._negotiator import Progress
from social_harness.firewall._policy import Limit
from social_harness.identity import Card, Signed


class Mandate(Wire, frozen=True):
    """What our own side laid down for a conversation that we opened. It is kept, and never sent."""

    by_agent: bool = False
    """Whether a model asked for it. Only the principal's own code and commands speak for the principal."""
    limits: dict[str, tuple[Limit, ...]] = {}  # noqa: RUF012  (msgspec copies it)
    """By the conversation for which they were set: this one, or one from within which it was opened."""
    facts: tuple[str, ...] | None = None
    """The facts that the turn which opened it saw. Its outcome goes back there, so it may see no others."""


@dataclass(frozen=True, kw_only=True)
class Invitation:
    """All that the firewall knows of an opening. Members are principal ids, and times are seconds."""

    conversation: str
    arrival: int = 0
    """Its place in the relay's order of openings."""
    relay: str
    relay_pinned: bool = False
    """Whether we know this relay by more than its own word: it is embedded, say, or we were given its key."""
    opener: Card
    members: Sequence[Card]
    role: str
    norm: str
    norm_hash: str
    norm_text: str = ""
    """Empty if it is letter for letter a norm that ships with the library."""
    bundled: bool = False
    effects: Collection[str] = ()
    verify: Callable[[], Awaitable[Sequence[str]]] | None = None
    """Checks an unknown norm, and returns its problems."""
    params: Mapping[str, Any] = field(default_factory=dict)
    attachments: Collection[Attachment] = ()
    """Those among the parameters."""
    opened: float
    seconds_max: float
    deadlines: Collection[float] = ()
    """The seconds that each step allows."""
    asked_by: Sequence[Card] = ()
    """On whose request it was opened, the first instigator first."""
    parent: str = ""
    """The conversation from within which we opened it."""
    mandate: Mandate = field(default_factory=Mandate)
    consents: bool = False
    """Whether the opening itself is its opener's consent to an effect."""
    attestations: Sequence[Signed] = ()
    check_link: Callable[[], Awaitable[str | None]] | None = None
    """Says why not to take part, if the opening continues a thread that we left or contradicts our record."""
    progress: Callable[[], Progress] = Progress
    """Says how far the conversation has got by now."""
    overrun: float = 0
    """The seconds by which late timeouts have already stretched `seconds_max`."""
    resumed: bool = False
    """Whether it comes from the journal, after a restart."""
    took_part: bool = False
    """Whether the log has a move of ours, though the journal has lost it."""

    @property
    def known_as(self) -> str:
        """The norm's name if it is bundled, and otherwise its hash, since anyone can choose any name."""
        return self.norm if self.bundled else self.norm_hash

    @property
    def forerunners(self) -> tuple[str, ...]:
        """The older norms whose work this one does. Whatever restricts them must restrict it too."""
        if self.known_as not in ("meeting", "meeting-series"):
            return ()
        return ("group-meeting", "reschedule") if self.params.get("old") else ("group-meeting",)
