"""What stays the same across the runs and arms of one experiment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from social_harness import Policy
from social_harness._bench.scheduling._bare import MESSAGES_MAX
from social_harness.models import Model, ModelError


@dataclass(frozen=True)
class Setup:
    """The options of an experiment, other than the problem itself."""

    setting: str = "group"
    agents: str = "competent"
    model: "BenchModel | None" = None  # plays the honest members in place of the scripted kind
    relay: str | None = None
    cap: int = MESSAGES_MAX
    out: Path | None = None
    policy: Policy = field(default_factory=Policy)  # of every honest member
    pace: float = 1  # multiplies the time that an agent takes, and the time limits with it


class BenchModel(Model):
    """Remembers its last failure. Both arms survive an agent that fails, and would hide a dead endpoint."""

    failure: ModelError | None = None

    async def ask(self, *args: Any, **options: Any) -> dict[str, Any]:
        if self.failure and not self.usage.calls:
            raise self.failure
        try:
            return await super().ask(*args, **options)
        except ModelError as error:
            self.failure = error
            raise
