"""Runs monitors over the conversations of a review."""

from collections.abc import Callable, Iterable, Sequence

from social_harness._errors import InputError
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._monitors._circling import Circling
from social_harness.institutions._monitors._instigator import Instigator
from social_harness.institutions._monitors._probing import Probing
from social_harness.institutions._monitors._stalling import Stalling
from social_harness.institutions._monitors._suspicion import Monitor, Suspicion

MONITORS: tuple[Monitor, ...] = (Probing(), Instigator(), Stalling(), Circling())


def monitor(
    replays: Iterable[Replay],
    monitors: Iterable[Callable[[Sequence[Replay]], Iterable[Suspicion]]] = MONITORS,
) -> list[Suspicion]:
    """Look for patterns of abuse in a review's `replays`, by default with all four built-in monitors."""
    listed = list(replays) if isinstance(replays, Iterable) else None
    if listed is None or not all(isinstance(played, Replay) for played in listed):
        hint = "give `review(transcripts).replays`, or a list of what `replay` returns"
        raise InputError(f"expected replays, not {replays!r:.70}", place="replays", hint=hint)
    ordered = sorted({played.id: played for played in listed}.values(), key=lambda each: each.opening.time)
    return [suspicion for each in monitors for suspicion in each(ordered)]
