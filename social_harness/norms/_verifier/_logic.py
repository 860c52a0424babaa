"""Formulas that fold their constants, and a solver with a budget.

A value is a Python constant for as long as possible, and a z3 term after that. The connectives call z3's
C functions directly: its Python ones spend most of a check's time on coercions.
"""

import time
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import Any

import z3

TERMS_MAX = 400_000


class Exhausted(Exception):
    """The check has used up its time or its room."""


def symbolic(value: Any) -> bool:
    """Whether a value is a z3 term and not a Python constant."""
    return isinstance(value, z3.AstRef)


def identity(value: Any) -> Hashable:
    """A key for a value, since terms overload `==`. It stays that term's only while the term is kept."""
    return (value.get_id(),) if symbolic(value) else value


class Logic:
    """One z3 context. Words and other strings are numbered as they appear, and None is 0."""

    def __init__(self, deadline: float) -> None:
        self.context = z3.Context()
        self.bool = z3.BoolSort(self.context)
        self.int = z3.IntSort(self.context)
        self.deadline = deadline
        self.terms = 0
        self.spellings: list[str | None] = [None]
        self._codes: dict[str | None, int] = {None: 0}
        self._constants: dict[tuple[type, Any], Any] = {}
        self._serial = count()
        self._ref = self.context.ref()

    def name(self, stem: str) -> str:
        """A name that no other constant or function has."""
        return f"{stem}!{next(self._serial)}"

    def term(self, value: Any) -> Any:
        """A value as a z3 term."""
        if symbolic(value):
            return value
        if (key := (type(value), value)) not in self._constants:
            if isinstance(value, str) and value not in self._codes:
                self._codes[value] = len(self.spellings)
                self.spellings.append(value)
            make = z3.BoolVal if isinstance(value, bool) else z3.IntVal
            self._constants[key] = make(self._codes.get(value, value), self.context)
        return self._constants[key]

    def all(self, truths: Iterable[Any]) -> Any:
        return self._join(z3.Z3_mk_and, True, truths)

    def any(self, truths: Iterable[Any]) -> Any:
        return self._join(z3.Z3_mk_or, False, truths)

    def negate(self, truth: Any) -> Any:
        return self._make(z3.BoolRef, z3.Z3_mk_not, truth) if symbolic(truth) else not truth

    def implies(self, premise: Any, conclusion: Any) -> Any:
        return self.any([self.negate(premise), conclusion])

    def choose(self, truth: Any, one: Any, other: Any) -> Any:
        """`one if truth else other`."""
        if not symbolic(truth):
            return one if truth else other
        if identity(one) == identity(other):
            return one
        if other is False:
            return self.all([truth, one])
        one = self.term(one)
        return self._make(
            type(one) if type(one) is not z3.IntNumRef else z3.ArithRef, z3.Z3_mk_ite, truth, one, other
        )

    def equal(self, one: Any, other: Any) -> Any:
        if (same := identity(one) == identity(other)) or not (symbolic(one) or symbolic(other)):
            return same
        return self._make(z3.BoolRef, z3.Z3_mk_eq, one, other)

    def sum(self, numbers: Iterable[Any]) -> Any:
        every = list(numbers)
        terms = [each for each in every if symbolic(each)]
        rest = sum(n for n in every if not symbolic(n))
        if not terms:
            return rest
        return self._many(z3.ArithRef, z3.Z3_mk_add, [*terms, self.term(rest)] if rest else terms)

    def forall(self, variables: Sequence[Any], body: Any) -> Any:
        if not variables or not symbolic(body):
            return body
        return z3.BoolRef(z3.ForAll(variables, body).ast, self.context)

    def solve(self, formulas: Iterable[Any], effort: int, tactic: str | None = None) -> tuple[str, Any]:
        """The answer (sat, unsat or unknown) and any model. `effort` is in z3's steps, not in time."""
        if (formula := self.all(formulas)) is False:
            return "unsat", None
        solver = self.solver([formula], effort, tactic)
        answer = str(solver.check())
        self._left()
        return answer, solver.model() if answer == "sat" else None

    def solver(self, formulas: Iterable[Any], effort: int, tactic: str | None = None) -> Any:
        """A solver that holds these formulas, and stops at `effort` or at the deadline.

        It is z3's general one, unless `tactic` names another of z3's procedures.
        """
        solver = z3.Tactic(tactic, self.context).solver() if tactic else z3.SimpleSolver(self.context)
        solver.set(rlimit=effort, timeout=min(2**31, 1 + round(1000 * self._left())))
        solver.add(self.term(self.all(formulas)))
        return solver

    def _left(self) -> float:
        """The seconds until the deadline. Raises `Exhausted` once there are none."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise Exhausted("it ran out of time")
        return left

    def spend(self) -> None:
        """Count one unit of work, and now and then check the limits on time and size."""
        self.terms += 1
        if not self.terms % 32:
            self._left()
            if self.terms > TERMS_MAX:
                raise Exhausted("its formulas grew too large")

    def _join(self, make: Any, unit: bool, truths: Iterable[Any]) -> Any:
        """`and` or `or`, of which `unit` is the value for no terms. A constant may settle it at once."""
        terms = []
        for truth in truths:
            if symbolic(truth):
                terms.append(truth)
            elif bool(truth) != unit:
                return not unit
        return self._many(z3.BoolRef, make, terms) if terms else unit

    def _many(self, kind: Any, make: Any, terms: list[Any]) -> Any:
        if len(terms) == 1:
            return terms[0]
        self.spend()
        array = (z3.Ast * len(terms))(*[term.ast for term in terms])
        return kind(make(self._ref, len(terms), array), self.context)

    def _make(self, kind: Any, make: Any, *values: Any) -> Any:
        self.spend()
        terms = [self.term(value) for value in values]
        return kind(make(self._ref, *[term.ast for term in terms]), self.context)
