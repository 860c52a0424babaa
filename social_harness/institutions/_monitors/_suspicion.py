"""What a monitor is, and what it finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from social_harness.institutions._audit._replay import Replay


@dataclass(frozen=True)
class Suspicion:
    """A pattern that a monitor found, with the entries that suggest it. It is not proof.

    `suspects` and `victim` are principal ids. Each of `entries` is a conversation's id and the number of an
    entry in its log.
    """

    monitor: str
    suspects: tuple[str, ...]
    why: str
    entries: tuple[tuple[str, int], ...]
    victim: str | None = None


class Monitor(Protocol):
    """Any function that looks through conversations for a pattern of abuse. Pass your own to `monitor`."""

    def __call__(self, replays: Sequence[Replay], /) -> Iterable[Suspicion]:
        """Return or yield what looks suspicious. `replays` holds each conversation once, oldest first."""
