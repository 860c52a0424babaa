"""One member's scripted moves, and the record of what became of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from social_harness._errors import InputError, suggest
from social_harness._moves import Move
from social_harness.norms import Norm
from social_harness.testing._rehearsal import Attempt

Moves = Sequence[Move | Mapping[str, Any] | None]
"""What an agent might answer, turn by turn. None is silence."""


class Script:
    """Hands out moves in order. Each waits for a step that has its act, and silence fits any step."""

    def __init__(self, norm: Norm, member: str, moves: Moves) -> None:
        place = f"moves[{member!r}]"
        if not isinstance(moves, list | tuple):
            hint = "put even a single one in brackets"
            raise InputError(f"expected a list of moves, not {moves!r:.70}", place=place, hint=hint)
        self.attempts = [Attempt(_read(norm, move, f"{place}[{at}]")) for at, move in enumerate(moves)]
        self._norm = norm
        self._taken = 0

    def take(self, step: str) -> int | None:
        """The number of the move to make in this step, or None if the script has none for it."""
        if self._taken == len(self.attempts):
            return None
        move = self.attempts[self._taken].move
        # A policy can withhold a step's name, and then it is for the norm to say whether the move fits.
        if move and step in self._norm.steps and move.act not in self._norm.steps[step].acts:
            return None
        self._taken += 1
        self.note(self._taken - 1, step=step, decision="allowed")
        return self._taken - 1

    def note(self, number: int, **learnt: Any) -> None:
        """Add to the record of one move."""
        self.attempts[number] = replace(self.attempts[number], **learnt)


def _read(norm: Norm, move: object, place: str) -> Move | None:
    """Only a misspelt act is an error. It is for the norm to judge the fields, as it would an agent's."""
    if move is None:
        return None
    if isinstance(move, Mapping) and "act" in move:
        move = Move(move["act"], **{str(name): value for name, value in move.items() if name != "act"})
    if not (isinstance(move, Move) and isinstance(move.act, str)):
        hint = 'write Move("accept"), or None for silence'
        raise InputError(f"{move!r:.70} is not a move", place=place, hint=hint)
    acts = {act for step in norm.steps.values() for act in step.acts}
    if move.act not in acts:
        hint = "write None for silence" if move.act == "silent" else suggest(move.act, acts)
        raise InputError(f"`{norm.name}` has no act {move.act!r:.70}", place=place, hint=hint)
    return move
