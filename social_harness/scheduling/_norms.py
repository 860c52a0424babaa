"""The names of the bundled norms that the scheduling code plays."""

from functools import cache

from social_harness.firewall import Effect
from social_harness.norms import Norm
from social_harness.runtime import Turn

MEETING = "meeting"
SERIES = "meeting-series"
PROPOSAL = "meeting-proposal"
ROLL_CALL = "meeting-roll-call"
NOTICE = "meeting-notice"

# Members with the first release know only these.
POLL = "group-meeting"
RESCHEDULE = "reschedule"
CANCEL = "cancel"


def is_negotiated(effect: Effect) -> bool:
    """Whether an effect comes from the bundled `meeting`. A user's own norm can have that name too."""
    return effect.norm == MEETING and effect.norm_hash == _bundled(MEETING).hash


def is_bundled(turn: Turn) -> bool:
    """Whether a turn in a norm with one of these names has the bundled norm's parameters."""
    return turn.params.keys() == _bundled(turn.norm).params.keys()


@cache
def _bundled(name: str) -> Norm:
    return Norm.load(name)
