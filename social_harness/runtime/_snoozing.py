"""Has the relay keep back the entries that cannot concern us yet, so that they come in one batch."""

from social_harness._clock import Clock
from social_harness._conversation import VerifiedLog
from social_harness.messaging._internal import SNOOZE_S_MAX
from social_harness.runtime._ready import State
from social_harness.runtime._relay_client import RelayClient

SNOOZED_MIN = 3  # entries; to wait for fewer saves less than it costs to ask

_IN_THE_ROUND = State.FOLLOWING, State.DECIDING, State.SENDING


class Snoozer:
    """The snooze on one conversation.

    It ends when our turn or the end can have come, so it delays neither. It also ends halfway to the turn's
    deadline, since by that deadline we have to know whether to send a timeout.
    """

    def __init__(self, log: VerifiedLog, me: str, client: RelayClient, clock: Clock) -> None:
        self._log = log
        self._me = me
        self._client = client
        self._clock = clock
        self._length = 0  # of the log, that we last asked for
        self._until = 0.0

    def update(self, state: State) -> None:
        """Ask for a snooze if one is worth it, or lift one that is now too long."""
        log, have = self._log, len(self._log)
        ahead = log.replica.fold.acts_ahead_of(self._me) if state in _IN_THE_ROUND and log.caught_up else 0
        if ahead >= SNOOZED_MIN or self._length > have + ahead:
            now = self._clock()
            if have + ahead != self._length or now >= self._until:
                snooze_s = min(max(log.replica.deadline / 1000 - now, 0) / 2, SNOOZE_S_MAX)
                self._length, self._until = have + ahead, now + snooze_s
                self._client.snooze(log.id, self._length, snooze_s)
