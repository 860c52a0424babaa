"""The monitor for a member who wastes its turns."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from social_harness.institutions._audit._replay import Replay, Stage
from social_harness.institutions._monitors._reading import (
    can_hold,
    stand_ins_of,
    values_of,
)
from social_harness.institutions._monitors._suspicion import Suspicion


class _TakenTurn(NamedTuple):
    """One turn that a member had, whether or not it answered."""

    member: str
    wasted: tuple[str, int] | None  # the conversation and entry that show it, if it was wasted


@dataclass(frozen=True)
class Stalling:
    """A monitor for a member who holds conversations up by wasting its turns.

    It looks for one who wastes at least half of `turns` or more turns, in three conversations or more, and
    far more of them than the others do. A turn is wasted by silence, by answering in its last tenth, or by
    offering no time when others do. `chance` is how rarely a member like the others would do as badly. Each
    step is also counted by itself, since a member may stall meetings and still answer its mail.
    """

    turns: int = 6
    chance: float = 0.001

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield at most one suspicion against each member who stalls."""
        groups: dict[str, list[_TakenTurn]] = defaultdict(list)
        for played in replays:
            for stage in played.stages:
                turns = list(_turns(played, stage))
                groups["in all"] += turns
                groups[f"at the step {stage.step} of {played.norm.name}"] += turns
        stand_ins = stand_ins_of(replays)
        found: dict[tuple[str, ...], Suspicion] = {}
        for where, turns in groups.items():
            for suspicion in self._among(turns, where, stand_ins):
                found.setdefault(suspicion.suspects, suspicion)
        yield from found.values()

    def _among(self, turns: Sequence[_TakenTurn], where: str, stand_ins: set[str]) -> Iterator[Suspicion]:
        """Compare each member with all the others over these turns. `where` says which turns they are.

        Stand-ins do not set the standard, or a host could raise or lower it at will.
        """
        taken = Counter(member for member, _ in turns)
        wasted: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for member, place in turns:
            if place:
                wasted[member].append(place)
        all_taken = sum(count for member, count in taken.items() if member not in stand_ins)
        all_wasted = sum(len(places) for member, places in wasted.items() if member not in stand_ins)
        for member, count in taken.items():
            lost = len(wasted[member])
            # The others' rate, smoothed so that it is never 0 or 1.
            own_lost, own_count = (0, 0) if member in stand_ins else (lost, count)
            usual = (all_wasted - own_lost + 1) / (all_taken - own_count + 2)
            habitual = (
                count >= self.turns and 2 * lost >= count and len({id for id, _ in wasted[member]}) >= 3
            )
            if habitual and _binomial_tail(lost, count, usual) < self.chance:
                why = f"it wasted {lost} of its {count} turns {where}, and the others waste {usual:.0%}"
                yield Suspicion("stalling", (member,), why, tuple(wasted[member]))


def _turns(played: Replay, stage: Stage) -> Iterator[_TakenTurn]:
    """The turns that members had in one stage, each marked if it was wasted."""
    counted = [entry for entry in stage.entries if not entry.ignored]
    timeouts = [entry.seq for entry in counted if entry.kind == "timeout"]
    for member in dict.fromkeys(stage.silent):
        yield _TakenTurn(member, (played.id, timeouts[-1]))
    acts = [entry for entry in counted if entry.act and entry.member not in stage.silent]
    asks_for_times = can_hold(played, stage, "date-time")
    offering = {e.seq for e in acts if asks_for_times and values_of(played, stage.step, e, "date-time")}
    # Only where all get the floor at once does the time since the step began belong to the speaker.
    timed = stage.step and played.norm.steps[stage.step].mode == "together"
    for entry in acts:
        late = timed and entry.time - stage.began > 0.9 * stage.within
        empty = offering and entry.seq not in offering and [] in entry.fields.values()
        yield _TakenTurn(entry.member, (played.id, entry.seq) if late or empty else None)


def _binomial_tail(hits: int, trials: int, rate: float) -> float:
    """The chance of at least `hits` in `trials`, if each has the chance `rate`."""

    def log_chance(k: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(rate) + (trials - k) * math.log1p(-rate)

    return sum(math.exp(log_chance(k)) for k in range(hits, trials + 1))
