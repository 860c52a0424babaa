"""What a check finds, and the part of it that needs no solver."""

from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from social_harness._times import seconds
from social_harness.firewall import Policy
from social_harness.norms._language._builtins import HONEST
from social_harness.norms._language._parts import ClaimSpec, Step
from social_harness.norms._language._scope import Scope
from social_harness.norms._norm import Norm

CUT_SHORT = "the check was cut short"


class Bounds(msgspec.Struct):
    """The worst case after the opening, with default deadlines. N is the size of the largest role."""

    steps: int
    messages: str
    seconds: str


class Report(msgspec.Struct):
    """The verdict on a norm."""

    norm: str
    hash: str
    claims: dict[str, Literal["proved", "refuted", "unknown"]]
    """A proved claim holds in a group of any size."""
    problems: list[str]
    """A run that might not end, a trap, a vacuous claim, an unreachable end, or an effect without consent."""
    bounds: Bounds | None
    """None if a run might not end."""
    assumptions: dict[str, list[str]]
    """What each claim takes for granted."""
    stories: dict[str, list[str]]
    """A run that shows the fault, for a refuted claim or a problem. It has been through the real fold."""
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether the norm has no problems, and every claim is proved."""
        return not self.problems and all(verdict == "proved" for verdict in self.claims.values())

    @property
    def summary(self) -> str:
        """One line, for a log or a refusal."""
        faults = [
            f"the claim `{name}` is {verdict}" for name, verdict in self.claims.items() if verdict != "proved"
        ]
        return (
            "; ".join([*self.problems, *faults])
            or f"it always ends, and {len(self.claims)} claim(s) are proved"
        )


def outline(norm: Norm) -> Report:
    """A report in which every claim is still unknown."""
    claims = norm.compiled.claims
    endless = norm.graph.endless
    return Report(
        norm.name,
        norm.hash,
        claims=dict.fromkeys(claims, "unknown"),
        problems=[f"it might never end: {endless}"] if endless else [],
        bounds=None if endless else _bounds(norm),
        assumptions={name: list(_assumptions(norm, claim)) for name, claim in claims.items()},
        stories={},
        notes=list(_notes(norm)),
    )


def needs_world(norm: Norm, claim: ClaimSpec) -> bool:
    """Whether a claim is about honesty or the world's facts. Any other is proved without them."""
    return HONEST in claim.names or not claim.names.isdisjoint(norm.compiled.world)


def _assumptions(norm: Norm, claim: ClaimSpec) -> Iterator[str]:
    """What a proof of this claim takes for granted, in words."""
    yield from (made.source for made in claim.given)
    if HONEST in claim.names:
        yield "an honest member answers in time, keeps its duties, and gets any approval that it asks for"
        for step in norm.graph.steps.values():
            for act in step.acts.values():
                yield from (f"an honest `{step.name}.{act.name}` has {made.source}" for made in act.should)
    if needs_world(norm, claim):
        yield from (f"the fact `{name}` is {made.source}" for name, made in norm.compiled.world.items())


def _notes(norm: Norm) -> Iterator[str]:
    """What an author should know, though it is no fault."""
    for end, effects in norm.ends.items():
        for effect in effects:
            if not effect.consent:
                yield (
                    f"at the end `{end}`, `{effect.do}` names no consent, so `{effect.who.source}` "
                    "carries it out only under a standing authority"
                )
    for step in norm.steps.values():
        for act in step.acts.values():
            if act.holds and "date-time" not in (held := act.fields[act.holds]).kinds:
                yield (
                    f"`{step.name}.{act.name}` holds `{act.holds}`, which is {held} and not a date-time: "
                    "a name is held exclusively only while the conversation is open, "
                    "and a number is reserved only by a limit in the policy"
                )
    if not norm.graph.endless:
        least = norm.graph.longest(lambda step: sum(_seconds(norm, step).get(unit, 0) for unit in ("", "N")))
        if least > seconds(longest := Policy().admission.longest):
            yield (
                f"it can last {least / 86_400:,.1f} days, so members decline it "
                f"unless their policy raises `admission.longest` from {longest}"
            )
    yield from (f"nothing leads to the step `{name}`" for name in norm.steps if name not in norm.graph.steps)


def _bounds(norm: Norm) -> Bounds:
    return Bounds(int(norm.graph.longest(lambda step: 1)), _worst(norm, _speakers), _worst(norm, _seconds))


def _speakers(norm: Norm, step: Step) -> dict[str, float]:
    """How many can speak in a step, as counts by unit: "" is one, and "N" the size of a role of many."""
    counts = [norm.roles[role] for role in step.roles]
    return {"": 1} if step.single else {"": counts.count("one"), "N": counts.count("many")}


def _seconds(norm: Norm, step: Step) -> dict[str, float]:
    """How long a step can last, as counts by unit. A deadline with no fixed default is a unit of its own."""
    turns = _speakers(norm, step) if step.mode == "turns" else {"": 2 if step.mode == "sealed" else 1}
    length = step.within or 0
    if isinstance(length, str):
        default = norm.compiled.defaults.get(length)
        written_out = default and default.nodes == 1 and not default.names  # so it costs nothing to run
        if not (default and written_out and isinstance(fixed := default.run(Scope({}), {}), int)):
            return {f"{unit}*{length}": count for unit, count in turns.items()}
        length = fixed
    return {unit: count * length for unit, count in turns.items()}


def _worst(norm: Norm, cost: Callable[[Norm, Step], dict[str, float]]) -> str:
    """A sum such as 2+2N, in which each unit has its own worst case."""

    def term(unit: str) -> str:
        count = norm.graph.longest(lambda step: cost(norm, step).get(unit, 0))
        return unit.removeprefix("*") if unit and count == 1 else f"{count:.15g}{unit}" if count else ""

    units = sorted({unit for step in norm.graph.steps.values() for unit in cost(norm, step)})
    return "+".join(filter(None, map(term, units))) or "0"
