"""The questions that are asked of a norm, and the order in which the two scopes get to answer."""

import ctypes
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from social_harness.norms._errors import Illegal
from social_harness.norms._language._parts import ClaimSpec, EffectSpec
from social_harness.norms._language._scope import Scope
from social_harness.norms._norm import Norm
from social_harness.norms._report import CUT_SHORT, Report, needs_world
from social_harness.norms._verifier._logic import Exhausted, Logic
from social_harness.norms._verifier._repeats import picking, repeats
from social_harness.norms._verifier._replay import ModelRun
from social_harness.norms._verifier._runs import Location, Runs
from social_harness.norms._verifier._small import SmallScope
from social_harness.norms._verifier._unbounded import METHODS, QUICK_METHODS, UnboundedScope

SMALL = (1, 2, 3)
LARGER = (5, 8, 13, 21, 34)
GROWTH_TERMS_MAX = 20_000  # a group whose formulas are larger than this is the last that is tried

# In z3's own steps. A million take about a third of a second.
QUICK_EFFORT = 300_000
EFFORT = 1_500_000

TOO_DEEP = (RecursionError, ctypes.ArgumentError)  # the second is the first, inside a call to z3


class Query(NamedTuple):
    """Is there a run at whose end `test` holds? `with_world` brings in honesty and the world's facts."""

    test: Callable[[Scope], Any]
    with_world: bool = False


class QueryResult(NamedTuple):
    """What was found out about a query. With neither a story nor `impossible`, it is unsettled."""

    story: list[str] | None = None  # of such a run
    impossible: bool = False  # in a group of any size
    searched: int = 0  # the largest group that is known to have none
    breaks_duty: bool = False  # whether a hostile member ignores one in the story


class Checker:
    """Checks one norm within a time limit. It keeps the formulas and runs that it finds for later queries."""

    def __init__(self, norm: Norm, seconds: float) -> None:
        self._norm = norm
        self._deadline = time.monotonic() + seconds
        self._groups: dict[int, Runs[SmallScope]] = {}
        self._seen: list[ModelRun] = []
        self._excluded: set[tuple[Query, Location]] = set()

    def complete(self, report: Report) -> None:
        """Fill in the verdicts and problems. Whatever is not settled in time stays unknown."""
        try:
            for name, claim in self._norm.compiled.claims.items():
                self._judge(report, name, claim)
            for end, effects in self._norm.ends.items():
                self._reach(report, end)
                for effect in effects:
                    self._consent(report, end, effect)
            self._traps(report)
        except Exhausted as error:
            report.problems.append(f"{CUT_SHORT}: {error}")
        except TOO_DEEP:
            report.problems.append(f"{CUT_SHORT}: its steps depend on each other too deeply; lower a `max`")

    def sample(self, end: str | None, size: int, seed: int) -> list[str] | None:
        """A run in a full group, with as little hostility and as much chance in it as the end allows."""
        chance = random.Random(seed)
        with suppress(Exhausted, *TOO_DEEP):
            runs = self._group(size)
            small = runs.root
            logic = runs.logic
            present = [has for _, has in small.each(small.values["everyone"])]
            honest = [runs.honest(member) for member, _ in small.each(small.values["everyone"])]
            usual = [
                logic.equal(runs.start.values[name], default.run(runs.start, {}))
                for name, default in self._norm.compiled.defaults.items()
                if default.type.kind == "int"
                and default.type == self._norm.params[name]
                and not default.names
            ]
            for wanted in [end] if end else self._norm.ends:
                for state in sorted((s for s in runs.ends if s.name == wanted), key=lambda s: len(s.trail)):
                    facts = [*small.facts, *runs.world, *state.facts, *present]
                    if not (model := logic.solve(facts, EFFORT)[1]):
                        continue
                    coins = [each for each in small.constants.values() if each.sort() == logic.bool]
                    tosses = [each if chance.random() < 0.7 else logic.negate(each) for each in coins]
                    for wish in (*honest, *usual, *chance.sample(tosses, min(len(tosses), 40))):
                        if better := logic.solve([*facts, wish], QUICK_EFFORT)[1]:
                            facts = [*facts, wish]
                            model = better
                    with suppress(Illegal):
                        return ModelRun(runs, state, model, with_world=True).story()
        return None

    # The queries.

    def _judge(self, report: Report, name: str, claim: ClaimSpec) -> None:
        """Prove or refute a claim. One that no run's `given` meets is vacuous, and is not called proved."""
        with_world = needs_world(self._norm, claim)

        def applies(scope: Scope) -> Any:
            return scope.all(made.run(scope, {}) for made in claim.given)

        def fails(scope: Scope) -> Any:
            given = applies(scope)
            return given is not False and scope.all([given, scope.negate(claim.then.run(scope, {}))])

        answer = self._deny(Query(fails, with_world))
        if answer.story:
            report.claims[name] = "refuted"
            report.stories[name] = answer.story
            if answer.breaks_duty:
                report.notes.append(
                    f"the run that refutes `{name}` breaks a duty. Add `honest(...)` to the claim's `given`, "
                    "or else bound the value in the effect's `args`, as with `min(amount, claimed)`"
                )
        elif not (example := self._affirm(Query(applies, with_world))).story:
            report.problems.append(f"the claim `{name}` is vacuous: {_no_run(example)} meets its `given`")
        elif not answer.impossible:
            report.notes.append(f"{_no_run(answer)} breaks `{name}`, but there is no proof for every size")
        elif not (repeated := self._repeated_effects(claim, Query(applies, with_world))):
            report.claims[name] = "proved"
        else:
            # `does(m, 'pay').amount` is that of the first `pay`, but is easily taken to be about them all.
            fails_of_any = Query(lambda scope: fails(picking(self._norm, scope)), with_world)
            of_each = self._impossible(fails_of_any, thorough=True)
            report.claims[name] = "proved" if of_each else "unknown"
            extent = (
                "It holds of each by itself, and says nothing of their sum"
                if of_each
                else "It is proved of the first only, which is not enough; give each a name of its own"
            )
            if self._norm.version > 1:
                extent += ". A claim about their sum is written with sum(does(member, 'EFFECT').ARG)"
            report.notes.append(f"`{name}` reads an arg of {' and of '.join(repeated)}. {extent}")

    def _repeated_effects(self, claim: ClaimSpec, applies: Query) -> list[str]:
        """The effects whose args a claim reads, and that may fall twice on one member, each in words."""
        found = {
            f"`{repeat.do}`, which one member can have more than once at the end `{repeat.end}`"
            for repeat in repeats(self._norm, claim)
            if not self._impossible(_both(repeat.happens, applies), thorough=True)
        }
        return sorted(found)

    def _reach(self, report: Report, end: str) -> None:
        """Report an end at which no run arrives."""
        answer = self._affirm(Query(lambda scope: scope.values["end"] == end))
        if not answer.story:
            report.problems.append(f"the end `{end}` is unreachable: {_no_run(answer)} arrives there")

    def _consent(self, report: Report, end: str, effect: EffectSpec) -> None:
        """Report an effect that can fall on a member who did not give the consent that it names."""

        def consented(scope: Scope, member: Any) -> Iterator[Any]:
            for consent in effect.consent:
                if consent == "open":
                    yield scope.equal(member, scope.values["(opener)"], effect.who.type.item)
                else:
                    step, _, act = consent.partition(".")
                    acts = self._norm.steps[step].columns["act"]
                    yield scope.equal(scope.cell(scope.values[step], member, "act", acts), act, acts)

        def forced(scope: Scope) -> Any:
            return scope.values["end"] == end and scope.negate(
                scope.every(effect.who.run(scope, {}), lambda member: scope.any(consented(scope, member)))
            )

        if effect.consent and not (answer := self._deny(Query(forced))).impossible:
            problem = (
                f"at the end `{end}`, `{effect.who.source}` {'can' if answer.story else 'might'} be due to "
                f"`{effect.do}` without the consent `{' or '.join(effect.consent)}`"
            )
            report.problems.append(problem)
            if answer.story:
                report.stories[problem] = answer.story

    def _traps(self, report: Report) -> None:
        """Report each step in which an honest member can have nothing to say.

        Claims about honest members would hold of such a run for no better reason than that it has none.
        """
        largest = max([SMALL[-1], *(len(members) for run in self._seen for members in run.roles.values())])
        sizes = [*SMALL[:-1], next(size for size in SMALL[-1:] + LARGER if size >= largest)]
        for name in self._norm.graph.steps:
            if self._trap(self._group(sizes[-1]), name) is None:
                continue
            story = next(filter(None, (self._trap(self._group(size), name) for size in sizes)), None)
            if story:
                problem = f"step `{name}` is a trap: an honest member has nothing it may say"
                report.stories[problem] = story
            else:
                problem = (
                    f"step `{name}` might be a trap: the solver could not decide whether an honest member "
                    "always has a legal move; add an act with no conditions, such as `acts.give_up = {}`"
                )
            report.problems.append(problem)

    def _trap(self, runs: Runs[SmallScope], name: str) -> list[str] | None:
        """The story of a trap in this step.

        None if there is none, and no lines if that could not be settled.
        """
        small = runs.root
        logic = runs.logic
        step = self._norm.steps[name]
        unsure = False
        for state in (state for state in runs.steps if state.name == name):
            for member, speaks in small.each(runs.speakers(state)[0]):
                tag = logic.name("(move)")
                rows = [
                    (
                        act,
                        {field: small.fresh(f"{tag}.{field}", type_) for field, type_ in act.fields.items()},
                    )
                    for act in step.acts.values()
                ]
                able = logic.any(runs.dutiful(state.scope, act, member, row) for act, row in rows)
                moves = [each for key, each in small.constants.items() if key[0].startswith(f"{tag}.")]
                stuck = [speaks, runs.honest(member), logic.forall(moves, logic.negate(able))]
                facts = [*stuck, *small.facts, *runs.world, *state.facts]
                answer, model = logic.solve(facts, EFFORT)
                if answer == "unknown":
                    # The general solver tries moves one by one, and can get lost among the ways to split
                    # an amount. This one reasons about ranges, but takes only plain arithmetic.
                    answer, model = logic.solve(facts, EFFORT, "qsat")
                unsure |= answer != "unsat"
                with suppress(Illegal):
                    if model:
                        story = ModelRun(runs, state, model, with_world=True).story()
                        return [*story, f"-> {name}: {member} has nothing that it may say"]
        return [] if unsure else None

    # Answering them.

    def _deny(self, query: Query) -> QueryResult:
        """Answer a question to which the author hopes for a no."""
        if self._impossible(query):
            return QueryResult(impossible=True)
        answer = self._search(query, SMALL)
        if answer.story:
            return answer
        if self._impossible(query, thorough=True):
            return QueryResult(impossible=True)
        return self._search(query, SMALL[-1:] + LARGER[:2]) if answer.searched == SMALL[-1] else answer

    def _affirm(self, query: Query) -> QueryResult:
        """Answer a question to which the author hopes for a yes."""
        for run in self._seen:
            if (run.with_world or not query.with_world) and query.test(run.claim_scope):
                return QueryResult(run.story())
        if (answer := self._search(query, SMALL[-1:])).story:
            return answer
        if self._impossible(query):
            return QueryResult(impossible=True)
        return self._search(query, SMALL + LARGER)

    def _impossible(self, query: Query, thorough: bool = False) -> bool:
        """Whether it can be proved that no run, in a group of any size, meets the query."""
        runs = self._unbounded
        ways = [(recent, method) for recent in (True, False) for method in QUICK_METHODS + METHODS * thorough]
        for state in runs.ends:
            if (query, state.location) in self._excluded or (goal := query.test(state.scope)) is False:
                continue
            for recent, method in ways:
                if recent or state.recent is not state.facts:
                    facts = _facts(runs, state.recent if recent else state.facts, query)
                    effort = QUICK_EFFORT if method in QUICK_METHODS else EFFORT
                    if runs.logic.solve(runs.root.formulas_for(goal, facts, method), effort)[0] == "unsat":
                        break
            else:
                return False
            self._excluded.add((query, state.location))
            ways.insert(0, ways.pop(ways.index((recent, method))))  # the next end is probably alike
        return True

    def _search(self, query: Query, sizes: tuple[int, ...]) -> QueryResult:
        """Look for a run that meets the query, in groups of these sizes, and replay it to be sure."""
        searched = 0
        for size in sizes:
            runs = self._group(size)
            settled = True
            for state in sorted(runs.ends, key=lambda state: len(state.trail)):
                if (goal := query.test(state.scope)) is False:
                    continue
                answer, model = runs.logic.solve([goal, *_facts(runs, state.facts, query)], EFFORT)
                settled &= answer == "unsat"
                with suppress(Illegal):  # the model leaned on what the solver is not told, such as a digest
                    if model and query.test(
                        (run := ModelRun(runs, state, model, query.with_world)).claim_scope
                    ):
                        self._seen.append(run)
                        return QueryResult(run.story(), breaks_duty=bool(run.breaches))
            searched = size if settled else searched
            if size >= SMALL[-1] and (not settled or runs.logic.terms > GROWTH_TERMS_MAX):
                break
        return QueryResult(searched=searched)

    @cached_property
    def _unbounded(self) -> Runs[UnboundedScope]:
        return Runs(self._norm, UnboundedScope(Logic(self._deadline), self._norm))

    def _group(self, size: int) -> Runs[SmallScope]:
        """Every run with up to `size` members in each role."""
        if size not in self._groups:
            self._groups[size] = Runs(self._norm, SmallScope(Logic(self._deadline), self._norm, size))
        return self._groups[size]


def _both(test: Callable[[Scope], Any], query: Query) -> Query:
    """The query for runs that pass a further test."""
    return query._replace(
        test=lambda scope: (passes := test(scope)) is not False and scope.all([passes, query.test(scope)])
    )


def _facts(runs: Runs[Any], facts: list[Any], query: Query) -> list[Any]:
    """What holds of some runs, with what holds of the opening and, if the query asks, of the world."""
    return [*facts, *runs.root.facts, *(runs.world if query.with_world else ())]


def _no_run(answer: QueryResult) -> str:
    """How sure we are that there is no such run, as the subject of a sentence."""
    if answer.impossible:
        return "no run"
    return f"no run with up to {answer.searched} in each role" if answer.searched else "no run that was found"
