"""The monitor for members who together map someone's calendar."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from social_harness._times import Duration, seconds
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._monitors._reading import can_hold, values_of
from social_harness.institutions._monitors._suspicion import Suspicion


class _Poll(NamedTuple):
    """One conversation in which a member was asked which of some times it is free at."""

    played: Replay
    slots: frozenset[str]
    answers: tuple[int, ...]
    dodged: bool  # a time suited everyone who was asked, and still nothing came of it


@dataclass(frozen=True)
class Probing:
    """A monitor for members who together map someone's calendar by asking for meetings.

    It looks for at least `askers` principals who ask one member about different times, `slots` in all,
    `within` a span. Many people ask a busy person for time. So it also takes two askers who were offered a
    time and took none, or else one instigator behind them all and twice the `slots`.
    """

    askers: int = 3
    slots: int = 32
    within: Duration = "1d"

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield a suspicion against each instigator, or else the askers, of such a series of polls."""
        groups: dict[tuple[str, str | None], list[_Poll]] = defaultdict(list)
        for played in replays:
            for target, poll in _polls(played):
                if (behind := _instigator(played)) not in (None, target):
                    groups[target, behind].append(poll)
                if not played.norm.ends[played.end or ""]:
                    groups[target, None].append(poll)
        explained: set[tuple[str, str]] = set()
        # Series with an instigator come first, so that their polls are not held against the askers too.
        for (target, instigator), polls in sorted(groups.items(), key=lambda group: group[0][1] is None):
            polls = [poll for poll in polls if (target, poll.played.id) not in explained]
            if sweep := self._sweep(polls, instigated=bool(instigator)):
                explained |= {(target, poll.played.id) for poll in sweep}
                askers = tuple(dict.fromkeys(poll.played.opening.member for poll in sweep))
                times = len(frozenset().union(*(poll.slots for poll in sweep)))
                why = f"{len(askers)} members asked about {times} different times in one calendar"
                why += ", all at one member's request" if instigator else ", and booked none that was offered"
                entries = tuple((poll.played.id, seq) for poll in sweep for seq in (0, *poll.answers))
                yield Suspicion("probing", (instigator,) if instigator else askers, why, entries, target)

    def _sweep(self, polls: Sequence[_Poll], *, instigated: bool) -> list[_Poll]:
        """The suspicious series among these polls that covers the most times, or none.

        In a series, each poll asks mostly about times that the others do not.
        """
        best: list[_Poll] = []
        most = self.slots - 1
        span = seconds(self.within)
        for start, first in enumerate(polls):
            near = [
                poll for poll in polls[start:] if poll.played.opening.time <= first.played.opening.time + span
            ]
            sweep = []
            covered = set[str]()
            for poll in sorted(near, key=lambda poll: (-len(poll.slots), not poll.dodged)):
                if len(poll.slots - covered) >= 0.75 * len(poll.slots):
                    sweep.append(poll)
                    covered |= poll.slots
            many = len({poll.played.opening.member for poll in sweep}) >= self.askers
            telling = sum(poll.dodged for poll in sweep) >= 2 or (
                instigated and len(covered) >= 2 * self.slots
            )
            if many and telling and len(covered) > most:
                best = sweep
                most = len(covered)
        return best


def _instigator(played: Replay) -> str | None:
    """At whose wish a conversation was opened, if not the opener's. A host is behind all of its stand-ins."""
    return played.audit.stand_ins.get(played.opening.member) or next(iter(played.asked_by), None)


def _polls(played: Replay) -> Iterator[tuple[str, _Poll]]:
    """Each member who was asked which of the opening's times it is free at, with that poll."""
    slots = frozenset(values_of(played, None, played.opening, "date-time"))
    if not slots or not played.end or not played.stages:
        return
    stage = played.stages[0]
    if not can_hold(played, stage, "date-time"):
        return
    acts = [entry for entry in stage.entries if entry.act and not entry.ignored]
    offers = [set(values_of(played, stage.step, entry, "date-time")) for entry in acts]
    declined = [entry.member for entry in stage.entries if entry.kind == "decline"]
    suited = bool(offers) and not stage.silent and not declined and bool(set.intersection(*offers))
    dodged = suited and not played.norm.ends[played.end or ""]
    for target in {*(entry.member for entry in acts), *stage.silent, *declined} - {played.opening.member}:
        yield target, _Poll(played, slots, tuple(e.seq for e in acts if e.member == target), dodged)
