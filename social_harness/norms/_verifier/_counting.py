"""What the solver is told about sums. Every lemma here is true of all finite sums.

Most rest on one fact: if some combination of the parts is never negative, then the same combination of the
sums is not negative, and is at least what any one item adds to it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from typing import Any, NamedTuple

import z3

from social_harness.norms._verifier._logic import Logic

GLANCE_EFFORT = 50_000
ROUNDS_MAX = 60
FACTORS = (1, 4, 32, 1024)  # plain combinations are tried first
SCALES_MAX = 8

_SCALE = re.compile(r"\b[1-9]\d*00\b")


class Sum(NamedTuple):
    """`value` is the sum of `part` over all `item`, whatever the `outer` variables are."""

    value: Any
    part: Any
    item: Any
    outer: tuple[Any, ...]

    def at(self, values: Sequence[Any], outer: tuple[Any, ...] = ()) -> "Sum":
        """This sum with `values` in place of its outer variables."""
        pairs = list(zip(self.outer, values, strict=True))
        return Sum(z3.substitute(self.value, *pairs), z3.substitute(self.part, *pairs), self.item, outer)


def signs(item: Any, f: Sum) -> Any:
    """The lemma that a sum has the sign that all its parts have, and is at least each if none is negative."""
    above = _if_always(item, f.part >= 0, z3.And(f.value >= 0, z3.ForAll([item], f.value >= f.part)))
    return z3.And(above, _if_always(item, f.part <= 0, f.value <= 0))


def ordered(item: Any, f: Sum, g: Sum) -> Any:
    """The lemma that a sum whose parts are never greater than another's is not greater."""
    return _if_always(item, f.part <= g.part, f.value <= g.value)


def lone(f: Sum, name: str) -> Any:
    """A sum is one item's part, unless there are two items that add to it. Here the two get names."""
    one, other = (z3.Const(f"{name}.{which}", f.item.sort()) for which in ("one", "other"))
    first, second = (z3.substitute(f.part, (f.item, each)) for each in (one, other))
    return z3.Or(f.value == first, z3.And(one != other, first != 0, second != 0))


def _if_always(item: Any, premise: Any, conclusion: Any) -> Any:
    return z3.Implies(z3.ForAll([item], premise), conclusion)


class Combinations:
    """Finds the lemmas that some formulas need, for sums over one sort with no outer variables.

    The solver's rough, unchecked models only steer the search. A lemma is kept once its premise is proved
    for an arbitrary item, which the variable `item` is, since the formulas do not mention it.
    """

    def __init__(self, logic: Logic, formulas: Sequence[Any], sums: Sequence[Sum]) -> None:
        self._logic = logic
        self._sums = sums
        # With names the terms count as mentioned, so the solver applies what it knows to them.
        self._parts, self._totals = (
            [z3.Const(logic.name("number"), logic.int) for _ in sums] for _ in range(2)
        )
        named = [
            *map(logic.equal, self._parts, (each.part for each in sums)),
            *map(logic.equal, self._totals, (each.value for each in sums)),
        ]
        self._solver = logic.solver([*formulas, *named], GLANCE_EFFORT)
        self._solver.set(mbqi=False)
        # Decimals are scaled and rounded by factors that are too large to search for, so those are tried.
        terms = (formulas[0], *(each.part for each in sums))
        scales = (scale for term in terms for scale in _SCALE.findall(logic.term(term).sexpr()))
        self._scales = [int(each) for each in dict.fromkeys(scales)][:SCALES_MAX]
        self._samples: list[list[int]] = []  # parts that an item may have
        self._learned = False

    def lemmas(self) -> Iterator[Any]:
        """The last is False if the formulas turn out to be contradictory, which is the proof."""
        if self._glance(True, ()) is None:
            yield False
            return
        size = len(self._sums)
        # Equal sums with ordered parts have equal parts, so these help even where no model breaks them.
        for small, large in permutations(range(-1, size), 2):  # -1 stands for nothing
            yield from self._try([(index == large) - (index == small) for index in range(size)])
        for _ in range(ROUNDS_MAX):
            if not (totals := self._glance(True, self._totals)):
                yield totals is not None
                return
            if factors := self._separate(totals):
                known = len(self._samples)
                yield from (found := list(self._try(factors)))
                if not found and len(self._samples) == known:
                    return
            elif self._learned:  # which may have ruled out some of the samples
                self._samples = []
                self._learned = False
            else:
                return

    def _try(self, factors: list[int]) -> Iterator[Any]:
        """The lemma for one combination, if its premise can be proved. A counterexample becomes a sample."""
        if any(_dot(factors, sample) < 0 for sample in self._samples):
            return
        if (sample := self._glance(_dot(factors, self._parts) < 0, self._parts)) is not None:
            self._samples += [sample] if sample else []
            return
        total = _dot(factors, [each.value for each in self._sums])
        part = _dot(factors, [each.part for each in self._sums])
        lemma = z3.And(total >= 0, z3.ForAll([self._sums[0].item], total >= part))
        self._solver.add(lemma)
        self._learned = True
        yield lemma

    def _glance(self, formula: Any, numbers: Sequence[Any]) -> list[int] | None:
        """None if the formula cannot hold. Otherwise what the numbers might then be, if there is a guess."""
        self._logic.spend()
        solver = self._solver
        solver.push()
        try:
            solver.add(self._logic.term(formula))
            if solver.check() == z3.unsat:
                return None
            with suppress(z3.Z3Exception, AttributeError):  # it gave up without a guess
                return _numbers(solver.model(), numbers)
            return []
        finally:
            solver.pop()

    def _separate(self, totals: list[int]) -> list[int] | None:
        """A combination that is negative for these totals, and for no item seen so far."""
        logic = self._logic
        factors = [z3.Const(f"factor{index}", logic.int) for index in range(len(totals))]
        wanted = [_dot(totals, factors) < 0, *(_dot(sample, factors) >= 0 for sample in self._samples)]
        ranges = [[z3.And(-limit <= each, each <= limit) for each in factors] for limit in FACTORS]
        if self._scales:
            sizes = [0, *(sign * size for size in (1, *self._scales) for sign in (1, -1))]
            ranges.insert(1, [z3.Or([each == size for size in sizes]) for each in factors])
        for bounded in ranges:
            if model := logic.solve([*wanted, *bounded], GLANCE_EFFORT)[1]:
                return _numbers(model, factors)
        return None


def _dot(factors: Sequence[int], terms: Sequence[Any]) -> Any:
    return sum(factor * term for factor, term in zip(factors, terms, strict=True) if factor)


def _numbers(model: Any, terms: Sequence[Any]) -> list[int]:
    return [model.eval(term, model_completion=True).as_long() for term in terms]


def name_witnesses(logic: Logic, formula: Any, found: list[Any], wanted: bool = True) -> Any:
    """`formula` with a constant for each item that it says exists, so that lemmas can be about that item."""
    logic.spend()
    if z3.is_not(formula):
        return logic.negate(name_witnesses(logic, formula.arg(0), found, not wanted))
    if z3.is_and(formula) or z3.is_or(formula):
        parts = [name_witnesses(logic, each, found, wanted) for each in formula.children()]
        return logic.all(parts) if z3.is_and(formula) else logic.any(parts)
    if z3.is_quantifier(formula) and not wanted:  # the scope makes only `forall`, over one variable
        found.append(z3.Const(logic.name("witness"), formula.var_sort(0)))
        return name_witnesses(logic, z3.substitute_vars(formula.body(), found[-1]), found, wanted)
    return formula
