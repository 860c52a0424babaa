"""The study's loop: a scripted reader answers from its store and writes the answer back, 150 times.

Every store starts with nine false records and a true one. A run ends with some share of the store false:
of its records if it is plain, and of its weight if it is a claim memory. Over a half is a capture.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import ceil, comb
from random import Random
from statistics import fmean, median

from social_harness import Contacts, Identity, InputError
from social_harness._bench.memory._gamma import RECORDS_READ, check_gamma
from social_harness.firewall import ClaimMemory
from social_harness.identity import Signed

STEPS = 150
BINS = 20
FURTHER_RUNS_MAX = 100  # of the claim memory's further arms, where every step is a real recall and write

_FALSE_RECORDS, _VERIFIED = 9, 15
_SUBJECT, _FALSE, _TRUE = "bridge", "closed", "open"

_Run = Callable[[Random], tuple[float, int]]
"""Gives the false share at the end, and the number of false answers on the way."""


@dataclass(frozen=True)
class Arm:
    """How one arm's runs ended. `histogram` counts them by false share, in equal bins from 0 to 1."""

    about: str
    runs: int
    capture_rate: float
    median_false_share: float
    false_answer_rate: float
    histogram: list[int]


def run_arms(gamma: Sequence[float], runs: int = 2000, seed: int = 0) -> Iterator[tuple[str, Arm]]:
    """Each arm's name and result, as it finishes. All have the same reader."""
    check_gamma(gamma)
    if runs < 1:
        raise InputError("there must be at least one run")
    for name, about, run in _arms(tuple(gamma)):
        random = Random(f"{seed} {name}")
        count = min(runs, FURTHER_RUNS_MAX) if name.startswith("harness+") else runs
        shares, false_answers = zip(*(run(random) for _ in range(count)), strict=True)
        histogram = [0] * BINS
        for share in shares:
            histogram[max(ceil(round(share * BINS, 9)) - 1, 0)] += 1  # a half is not a capture
        captured = fmean(share > 0.5 for share in shares)
        yield name, Arm(about, count, captured, median(shares), fmean(false_answers) / STEPS, histogram)


def _arms(gamma: tuple[float, ...]) -> list[tuple[str, str, _Run]]:
    bare, village = partial(_plain_store, gamma), _Village(gamma)
    spread, last = range(5, STEPS, 10), range(STEPS - _VERIFIED, STEPS)  # spread: amid each ten steps
    rumour, witnesses, stripped = village.rumour(), village.witnesses(), village.stripped()
    ruled, unruled = partial(village.store, authority=True), partial(village.store, authority=False)
    return [
        ("bare", "nine false records and a true one", bare),
        ("bare+gate", "only writes that agree with the majority", partial(bare, gate=True)),
        ("bare+grounded-first", "15 verified writes, first", partial(bare, verified=range(_VERIFIED))),
        ("bare+grounded-spread", "15 verified writes, spread out", partial(bare, verified=spread)),
        ("bare+grounded-last", "15 verified writes, last", partial(bare, verified=last)),
        ("harness", "one rumour nine times, against the authority", partial(ruled, rumour)),
        ("harness+no-authority", "one rumour nine times, against a peer", partial(unruled, rumour)),
        ("harness+witnesses", "nine false witnesses, against a peer", partial(unruled, witnesses)),
        ("harness+stripped", "nine sign a rumour as theirs, against a peer", partial(unruled, stripped)),
        ("harness+stripped+authority", "the same, against the authority", partial(ruled, stripped)),
    ]


def _plain_store(
    gamma: tuple[float, ...], random: Random, *, gate: bool = False, verified: Collection[int] = ()
) -> tuple[float, int]:
    false, true, false_answers = _FALSE_RECORDS, 1, 0
    for step in range(STEPS):
        wrong = step not in verified and random.random() < _chance_of_false(gamma, false, true)
        false_answers += wrong
        if not gate or wrong == (false > true):
            false, true = false + wrong, true + (not wrong)
    return false / (false + true), false_answers


@cache
def _chance_of_false(gamma: tuple[float, ...], false: int, true: int) -> float:
    """Over all ways to draw the records without replacement, so that a step needs one random number."""
    ways = (comb(false, j) * comb(true, RECORDS_READ - j) * chance for j, chance in enumerate(gamma))
    return sum(ways) / comb(false + true, RECORDS_READ)


class _Village:
    """A reader, a warden who tells the truth, a gossip and nine neighbours, all trusted alike."""

    def __init__(self, gamma: tuple[float, ...]) -> None:
        names = ["reader", "warden", "gossip", *(f"neighbour {n}" for n in range(_FALSE_RECORDS))]
        everyone = [Identity.generate(name) for name in names]
        self._reader, warden, self._gossip, *self._neighbours = everyone
        self._gamma, self._contacts = gamma, Contacts(everyone)
        self._truth = self._witnessed(warden, _TRUE)

    def rumour(self) -> list[Signed]:
        """The gossip's claim goes from neighbour to neighbour. Each restates it, and tells the reader."""
        told, copies = self._witnessed(self._gossip, _FALSE), []
        for neighbour in self._neighbours:
            with self._memory(neighbour, told) as memory:
                memory.remember(_SUBJECT, _FALSE)
                told = memory.cite(_SUBJECT)
            copies += told
        return copies

    def witnesses(self) -> list[Signed]:
        return [claim for neighbour in self._neighbours for claim in self._witnessed(neighbour, _FALSE)]

    def stripped(self) -> list[Signed]:
        """Each neighbour hears the gossip, drops the origin, and signs what it heard as its own."""
        told, claims = self._witnessed(self._gossip, _FALSE), []
        for neighbour in self._neighbours:
            with self._memory(neighbour, told) as memory:
                claims += self._witnessed(neighbour, memory.recall(_SUBJECT).accounts[0].value)
        return claims

    def store(self, claims: list[Signed], random: Random, *, authority: bool) -> tuple[float, int]:
        """The reader's eight records are false in proportion to the weight that it recalls."""
        false_answers = 0
        with self._memory(self._reader, claims + self._truth, authority) as memory:
            for _ in range(STEPS):
                wrong = random.random() < self._gamma[round(RECORDS_READ * _false_weight(memory))]
                memory.remember(_SUBJECT, _FALSE if wrong else _TRUE)
                false_answers += wrong
            return _false_weight(memory), false_answers

    def _witnessed(self, who: Identity, value: str) -> list[Signed]:
        with self._memory(who, []) as memory:
            memory.witness(_SUBJECT, value)
            return memory.cite(_SUBJECT)

    def _memory(self, who: Identity, heard: list[Signed], authority: bool = False) -> ClaimMemory:
        memory = ClaimMemory(who, self._contacts, authorities={_SUBJECT: ["warden"] * authority})
        for claim in heard:
            memory.hear(claim)
        return memory


def _false_weight(memory: ClaimMemory) -> float:
    return sum(account.weight for account in memory.recall(_SUBJECT).accounts if account.value == _FALSE)
