"""What stays the same across the runs and arms of one experiment."""

from dataclasses import dataclass, field
from pathlib import Path

from social_harness import Policy
from social_harness._bench.scheduling._bare import MESSAGES_MAX
from social_harness._bench.scheduling._endpoints import CONTROLS, BenchModel
from social_harness._bench.scheduling._minds import MINDS, Competent

KINDS = (*MINDS, "erratic", *CONTROLS)
STRATEGIES = ("poll first", "select, then poll", "select first")
"""How a scripted organiser goes about a meeting with no harness. The first is how the harness starts too."""
SEATINGS = ("earliest first", "latest first")
"""Its strategies in office hours: which of a student's times it gives away first."""


@dataclass(frozen=True)
class Setup:
    """The options of an experiment, other than the problem itself."""

    setting: str = "group"
    agents: str = KINDS[0]
    model: BenchModel | None = None  # plays the honest members in place of the scripted kind
    relay: str | None = None
    cap: int = MESSAGES_MAX
    out: Path | None = None
    policy: Policy = field(default_factory=Policy)  # of every honest member
    pace: float = 1  # multiplies the time that an agent takes, and the deadlines with it
    strategy: str = STRATEGIES[0]

    @property
    def scripted(self) -> bool:
        """Whether scripts play the honest members, and neither a model nor a control."""
        return not self.model and self.agents not in CONTROLS

    @property
    def mind(self) -> type[Competent]:
        """What the honest scripts want. A kind that has no mind of its own gets the competent one."""
        return MINDS.get(self.agents, Competent)

    @property
    def players(self) -> str:
        """Who plays the honest members, in words for a title."""
        if self.model:
            return self.model.name
        return f"scripted {self.agents} agents" if self.scripted else f"a {self.agents} endpoint"
