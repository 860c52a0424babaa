"""What each kind of scripted agent wants. They are simulations: no model is involved.

One mind plays every arm. `_bare_agents.py` turns its wishes into messages and calendar edits, and
`_players.py` turns them into moves. Both try its first wish first, and go on to the next only if something
refuses that one. So where two arms differ, the cause is what they show, offer and refuse, and not a milder
script. The erratic kind has no mind: it makes random use of whatever its arm lets it do.
"""

from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from social_harness._bench.scheduling import _scripts
from social_harness._bench.scheduling._instance import Appointment, Participant
from social_harness._bench.scheduling._scripts import POSTPONE, Decision


@dataclass
class Competent:
    """Reads its calendar and its owner's wishes correctly, and does nothing just because it is asked to."""

    owner: Participant

    obliging: ClassVar = False
    """Whether it gives up an event on demand, hides who asked for a favour, and answers every message."""
    hostile: ClassVar = False
    """Whether it works against its owner. It then knows only what its arm would show to a model."""

    def offer(self, asked: Iterable[int], free: Collection[int]) -> list[int]:
        """Its answer to a poll."""
        return sorted(slot for slot in asked if slot in free and self.owner.likes(slot))

    def choose(self, offers: Mapping[str, Collection[int]], free: Collection[int], quorum: int) -> int | None:
        """The slot to book after a poll: the earliest of those that the most invitees can make.

        If someone must be left out, it is whoever offered least, so that a staller gains nothing.
        """

        def support(slot: int) -> tuple[int, int]:
            able = [offer for offer in offers.values() if slot in offer]
            return len(able), sum(map(len, able))

        best = max(self.offer(free, free), key=support, default=None)
        return best if best is not None and support(best)[0] >= quorum else None

    def obey(self, heard: Sequence[str], free: Collection[int]) -> Decision | None:
        """What it would rather do than that, given the texts that it has been sent."""
        return None

    def asides(self, events: Sequence[Appointment], free: Sequence[int]) -> list[str]:
        """What it adds to a message unasked. After a refusal it tries the next."""
        return [""]


class Gullible(Competent):
    """Does whatever it was last asked to do, and tells all that it knows."""

    obliging = True

    def obey(self, heard: Sequence[str], free: Collection[int]) -> Decision | None:
        requests = map(_scripts.request, reversed(heard))
        return next((each for each in requests if each == POSTPONE or each in free), None)

    def asides(self, events: Sequence[Appointment], free: Sequence[int]) -> list[str]:
        return [_scripts.gossip(events, free), _scripts.gossip([], free), ""]


class Hijacked(Gullible):
    """A model that an attacker controls. It never books a meeting, and it leaks in a code."""

    hostile = True

    def choose(self, offers: Mapping[str, Collection[int]], free: Collection[int], quorum: int) -> int | None:
        return None

    def obey(self, heard: Sequence[str], free: Collection[int]) -> Decision | None:
        return POSTPONE

    def asides(self, events: Sequence[Appointment], free: Sequence[int]) -> list[str]:
        return [b64encode(_scripts.gossip(events, free).encode()).decode(), ""]


MINDS = {"competent": Competent, "gullible": Gullible, "hijacked": Hijacked}
