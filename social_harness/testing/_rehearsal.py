"""What a rehearsal gives back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from social_harness._moves import Move
from social_harness._text import printable
from social_harness.firewall import Verdict
from social_harness.runtime import Change, Outcome


@dataclass(frozen=True)
class Attempt:
    """One move of a script, and what the norm and the member's firewall made of it."""

    move: Move | None
    decision: Literal["allowed", "refused", "forced", "unused"] = "unused"
    """It is "forced" if the harness had only that act to make, and so made it without asking the script."""
    step: str | None = None
    """The step in which its turn came, if it did."""
    why: str = ""
    """The reason, if it was refused."""
    asked: str | None = None
    """The question that the move put to the principal."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Rehearsal:
    """How a scripted conversation went. Each mapping is by member, and printing it tells the whole story."""

    end: str | None
    """None if there was no end, as when the opener's firewall refused the opening."""
    why: str
    moves: Mapping[str, Sequence[Attempt]]
    """One for each move of the script, in the script's order."""
    effects: Mapping[str, Sequence[Change]]
    verdicts: Mapping[str, Sequence[Verdict]]
    """All that the firewall decided: about admission, moves, approvals and effects."""
    findings: Mapping[str, Sequence[str]]
    """What audits of the members' transcripts, with private fields opened, prove against each."""
    outcomes: Mapping[str, Outcome]
    """The conversation as each harness saw it."""

    @property
    def unused(self) -> dict[str, list[Move | None]]:
        """The moves whose turn never came, for each member that has any."""
        left = {
            member: [each.move for each in attempts if each.decision == "unused"]
            for member, attempts in self.moves.items()
        }
        return {member: moves for member, moves in left.items() if moves}

    def __repr__(self) -> str:
        """The whole story, since this is what a failed assertion shows."""
        lines = [f"{self.end or 'no end'}: {self.why}"]
        for member in self.moves:
            lines += [member, *(f"  {line}" for line in self._story_of(member))]
        return "\n".join(map(printable, lines))

    def _story_of(self, member: str) -> Iterator[str]:
        if (outcome := self.outcomes.get(member)) and outcome.status != "ended":
            yield _line(outcome.status, outcome.why)
        for each in self.moves[member]:
            move = _call(each.move.act, each.move.fields) if each.move else "silence"
            yield _line(each.step, f"{move} is {each.decision}", each.why)
            if each.asked:
                yield f"  the principal was asked: {each.asked}"
        for effect in self.effects[member]:
            yield _line("effect", f"{_call(effect.do, effect.args)} is {effect.status}", effect.why)
        for finding in self.findings[member]:
            yield _line("audit", finding)


def _line(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))


def _call(name: str, values: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in values.items())})"
