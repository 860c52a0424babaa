"""Follows every way from one move to an end, and bounds the effects that can fall on its speaker there.

A consent counts only while it is the member's latest act in its step. So a way that comes back to that step
need not be followed: whatever we do there is a new move, with an exposure of its own.

Any other loop is cut short. Of a real run, keep only the last visit to each step, which leaves a path that
visits none twice. The visits that were left out can have changed only the steps on a loop with the current
one, and so on entering a step we forget what those hold. Each path is then run on guesses. We assume the
conditions on its edges, and that we are among the effect's owners, and read off the bounds of the arguments.

If that takes too much work, we ignore edges and rules, and in the last resort we know nothing. Each of these
answers is true, and they differ only in how wide they are.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from social_harness._exposure import Among, Between, Bound, Exactly, Exposure, Prospect, Unbounded
from social_harness._json import leaves
from social_harness.norms._fold import Fold
from social_harness.norms._foresight._guesses import (
    Atom,
    Guess,
    Impossible,
    Items,
    Number,
    anything,
    as_items,
    assume,
    either,
    settled,
)
from social_harness.norms._foresight._scope import Effort, GuessingScope, Replies, TooMuchWork
from social_harness.norms._language._expr import Expr
from social_harness.norms._language._parts import EffectSpec
from social_harness.norms._language._scope import Row
from social_harness.norms._language._types import INT_MAX, Type
from social_harness.norms._norm import Norm

STEPS_MAX = 40_000  # for one way of working out an exposure; about a tenth of a second
EDGES_MAX = 2_000  # that are followed in listing the paths

Path = tuple[tuple[str, int], ...]
"""Steps, each with the number of the edge by which it is left."""
Place = tuple[str, int]
"""An end, and the number of one of its effects."""
Args = dict[str, Any]
_OWNERS = "(owners)"
"""Among the `Args` of others' effects, the key for who those members are. No argument can have this name."""


def exposure(fold: Fold, me: str, act: str | None, fields: Mapping[str, Any]) -> Exposure:
    """What can follow for `me` from this act, or from the opening if there is none.

    A field that is left out may be anything.
    """
    return _Foresight(fold, me, act, fields).exposure()


def in_return(fold: Fold, me: str, act: str | None, fields: Mapping[str, Any]) -> Exposure:
    """What other members may have to do towards `me`, at the ends where this act costs us something."""
    return _Foresight(fold, me, act, fields).in_return()


class _Ways(NamedTuple):
    """The step graph from one step on."""

    onward: Mapping[str, frozenset[str]]
    """For each step, the steps and ends that can come after it."""
    paths: Mapping[str, Sequence[Path]] | None
    """By end. None if there are too many."""


@lru_cache(maxsize=256)
def _ways(norm: Norm, first: str, returning: bool) -> _Ways:
    """The ways on from the step `first`. Unless they are `returning`, they never come back to it."""

    def exits(step: str) -> list[tuple[int, str]]:
        edges = enumerate(norm.steps[step].next)
        return [(number, edge.go) for number, edge in edges if returning or edge.go != first]

    def after(step: str) -> frozenset[str]:
        found: set[str] = set()
        waiting = [step]
        while waiting:
            new = {go for _, go in exits(waiting.pop())} - found
            found |= new
            waiting += new & norm.steps.keys()
        return frozenset(found)

    onward = {step: after(step) for step in norm.steps}
    paths: dict[str, list[Path]] = {}
    waiting: list[tuple[Path, str]] = [((), first)]
    for _ in range(EDGES_MAX):
        if not waiting:
            return _Ways(onward, paths)
        path, at = waiting.pop()
        if at not in norm.steps:
            paths.setdefault(at, []).append(path)
        elif all(at != step for step, _ in path):
            waiting += [((*path, (at, number)), go) for number, go in exits(at)]
    return _Ways(onward, None)


class _Foresight:
    """The futures of one conversation in which `me` has made one move."""

    def __init__(self, fold: Fold, me: str, act: str | None, fields: Mapping[str, Any]) -> None:
        self._fold = fold
        self._norm = fold.norm
        self._me = me
        self._role_of = fold.universe.role_of
        self._step = fold.step.name if fold.step and act else None
        self._consent = f"{self._step}.{act}" if act else "open"
        self._row: Row = {}
        if fold.step and act:
            self._row["act"] = act
            for name, type in fold.step.acts[act].fields.items():
                known = name in fields
                self._row[name] = (
                    fold.universe.read(type, fields[name]) if known else anything(type, self._role_of)
                )
        if fold.step:
            self._ways = _ways(fold.norm, fold.step.name, returning=act is None)
            self._ahead = self._ways.onward[fold.step.name] | {fold.step.name}
        else:  # it ends as it opens, since nobody has a turn
            assert fold.end
            self._ways = _Ways({}, {fold.end: [()]})
            self._ahead = frozenset([fold.end])

    def exposure(self) -> Exposure:
        consented: list[Prospect] = []
        settled_here: list[Prospect] = []
        for place, effect in self._effects():
            consents = self._consent in effect.consent
            if consents or (effect.consent and any(self._step in arg.names for arg in effect.args.values())):
                if not (found := [args for args, _ in self._outcomes(place, effect, others=False)]):
                    continue
                prospect = self._prospect(place, effect, found, consented=consents)
                (consented if consents else settled_here).append(prospect)
        # The terms are settled if there is one such effect, and we know its amounts and whom it names.
        names = [prospect.do for prospect in (*consented, *settled_here)]
        firm = [each for each in settled_here if names.count(each.do) == 1 and self._is_firm(each)]
        return [*consented, *firm, *self._preceding([*consented, *firm])]

    def _preceding(self, prospects: Exposure) -> Iterator[Prospect]:
        """Our effects that come before these at their ends. They run first, so they need room too."""
        known = {(each.end, each.index) for each in prospects}
        for place, effect in self._effects():
            precedes = place not in known and any(
                end == place[0] and index > place[1] for end, index in known
            )
            if precedes and (found := [args for args, _ in self._outcomes(place, effect, others=False)]):
                yield self._prospect(place, effect, found, consented=False)

    def in_return(self) -> Exposure:
        found: dict[Place, list[Args]] = {}
        for place, effect in self._effects():
            if self._consent in effect.consent:
                for _, others in self._outcomes(place, effect, others=True):
                    for index, args in others.items():
                        found.setdefault((place[0], index), []).append(args)
        prospects = (self._prospect(at, self._norm.ends[at[0]][at[1]], args) for at, args in found.items())
        return [prospect for prospect in prospects if self._me in prospect.named]

    def _effects(self) -> Iterator[tuple[Place, EffectSpec]]:
        for end, effects in self._norm.ends.items():
            if end in self._ahead:
                yield from (((end, index), effect) for index, effect in enumerate(effects))

    def _is_firm(self, prospect: Prospect) -> bool:
        args = self._norm.ends[prospect.end][prospect.index].args
        terms = (name for name, arg in args.items() if arg.type.kinds & {"int", "member"})
        return all(isinstance(prospect.args[name], Exactly) for name in terms)

    # Running the norm on guesses.

    def _outcomes(self, place: Place, effect: EffectSpec, others: bool) -> list[tuple[Args, dict[int, Args]]]:
        """For each way in which an effect can fall on us: its arguments, and perhaps other members'."""
        end = place[0]
        precise: list[Sequence[Path | None]] = [self._ways.paths.get(end, ())] if self._ways.paths else []
        for paths in (*precise, [None]):
            with suppress(TooMuchWork, RecursionError):
                effort = Effort(STEPS_MAX)
                scopes = [scope for path in paths if (scope := self._run(path, effect, effort))]
                return [
                    (self._args(effect, scope, self._me), self._others(end, scope) if others else {})
                    for scope in scopes
                ]
        return [({name: self._from_opening(arg) for name, arg in effect.args.items()}, {})]

    def _run(self, path: Path | None, effect: EffectSpec, effort: Effort) -> GuessingScope | None:
        """The scope at the end of a path on which the effect falls on us, or None if that cannot be.

        With no path, it is any scope in which the conversation can end.
        """
        scope = GuessingScope(self._fold.scope.values, self._role_of, effort)
        conditions: list[tuple[GuessingScope, Expr, bool]] = []
        if path is None:
            steps = self._ahead & self._norm.steps.keys()
            scope = scope.given({step: self._replies(step, scope, ruled=False) for step in steps})
        for at, (name, taken) in enumerate(path or ()):
            effort.spend(len(self._norm.steps))
            scope = self._after_loops(scope, name, done={step for step, _ in (path or ())[:at]})
            scope = scope.given({name: self._replies(name, scope)})
            for number, edge in enumerate(self._norm.steps[name].next[: taken + 1]):
                # An edge with a `max` can be passed over though its condition holds.
                if edge.test and (number == taken or not edge.max):
                    conditions.append((scope, edge.test, number == taken))
        try:
            for _ in range(2):  # what one condition shows can sharpen those before it
                for where in {scope, *(where for where, _, _ in conditions)}:
                    where.reconsider()
                for where, test, holds in conditions:
                    assume(test.run(where, {}), holds)
                assume(scope.has(effect.who.run(scope, {}), self._me))
        except Impossible:
            return None
        return scope

    def _replies(self, step: str, scope: GuessingScope, ruled: bool = True) -> Replies:
        known = {self._me: self._row} if step == self._step else {}
        return Replies(self._norm.steps[step], scope, known, ruled=ruled)

    def _after_loops(self, scope: GuessingScope, step: str, done: set[str]) -> GuessingScope:
        """The scope on the last visit to a step, by when any step on a loop with it may have been visited."""
        onward = self._ways.onward
        looping = [each for each in onward[step] - done if step in onward.get(each, ())]
        if not looping:
            return scope
        blank = scope.given(
            {name: Replies(each, scope, ruled=False) for name, each in self._norm.steps.items()}
        )
        return scope.given({name: Replies(self._norm.steps[name], blank) for name in looping})

    def _args(self, effect: EffectSpec, scope: GuessingScope, owner: Any) -> Args:
        """An effect's arguments as its `owner` has them.

        Another member's may read private fields that our copy of the log lacks, and can then be anything.
        """
        return {
            name: scope.anything(arg.type)
            if arg.private_reads and owner is not self._me
            else arg.run(scope, {"me": owner})
            for name, arg in effect.args.items()
        }

    def _others(self, end: str, scope: GuessingScope) -> dict[int, Args]:
        found = {}
        for index, effect in enumerate(self._norm.ends[end]):
            if owners := frozenset(as_items(effect.who.run(scope, {})).listed) - {self._me}:
                found[index] = self._args(effect, scope, Atom(owners)) | {_OWNERS: owners}
        return found

    def _from_opening(self, arg: Expr) -> Any:
        if arg.names & self._norm.steps.keys():
            return anything(arg.type, self._role_of)
        return arg.run(self._fold.scope, {"me": self._me})

    # Guesses as bounds.

    def _prospect(
        self, place: Place, effect: EffectSpec, found: Sequence[Args], consented: bool = True
    ) -> Prospect:
        bounds = {}
        named: set[str] = set()
        for name, arg in effect.args.items():
            bound = bounds[name] = _bound(either([args[name] for args in found], arg.type), arg.type)
            if "member" in arg.type.kinds:
                named |= self._role_of.keys() if isinstance(bound, Unbounded) else set(bound.listed())
        owners = frozenset[str]().union(*(args.get(_OWNERS, ()) for args in found))
        named = (named & self._role_of.keys()) - (set() if owners else {self._me})
        return Prospect(effect.do, bounds, tuple(sorted(named)), *place, tuple(sorted(owners)), consented)


def _bound(value: Any, type: Type) -> Bound:
    match value := settled(value):
        case Number(low=low, high=high):
            return Between(
                type.write(low) if low > -INT_MAX else None, type.write(high) if high < INT_MAX else None
            )
        case Atom(options=frozenset() as options):
            return Among(tuple(sorted(options - {None})))
        case Items(others=None) if "int" not in type.kinds:
            return Among(tuple(sorted(value.listed)), several=True)
    return (
        Unbounded() if any(isinstance(each, Guess) for each in leaves(value)) else Exactly(type.write(value))
    )
