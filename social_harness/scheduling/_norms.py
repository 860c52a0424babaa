"""The names of the bundled norms that the scheduling code plays."""

from functools import cache

from social_harness.firewall import Effect
from social_harness.norms import Norm
from social_harness.runtime import Turn
from social_harness.runtime._internal import is_own_word

MEETING = "meeting"
SERIES = "meeting-series"
PROPOSAL = "meeting-proposal"
ROLL_CALL = "meeting-roll-call"
NOTICE = "meeting-notice"

# Members with the first release know only these.
POLL = "group-meeting"
RESCHEDULE = "reschedule"
CANCEL = "cancel"

POLLS = MEETING, SERIES, POLL, RESCHEDULE
"""Those in which an invitee ticks the times that suit."""

_SCHEDULING = (
    *(MEETING, SERIES, PROPOSAL, ROLL_CALL, NOTICE, POLL, RESCHEDULE, CANCEL),
    *("all-reduce-meeting", "group-meeting-private", "invitation", "invitation-on-behalf", "office-hours"),
)


def is_negotiated(effect: Effect) -> bool:
    """Whether an effect comes from the bundled `meeting`. A user's own norm can have that name too."""
    return effect.norm == MEETING and effect.norm_hash == _bundled(MEETING).hash


def is_scheduling(turn: Turn) -> bool:
    """Whether a turn is in a bundled norm about meetings, and not in another that has the name of one."""
    if turn.norm not in _SCHEDULING or not is_own_word(turn, turn.norm):  # which rules out a peer's
        return False
    return turn.about == _bundled(turn.norm).about and is_bundled(turn)


def is_bundled(turn: Turn) -> bool:
    """Whether a turn in a norm with one of these names has the bundled norm's parameters."""
    return turn.params.keys() == _bundled(turn.norm).params.keys()


@cache
def _bundled(name: str) -> Norm:
    return Norm.load(name)
