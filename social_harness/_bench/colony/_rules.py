"""The simulation's own rules: who arrives when, what a colonist needs, and what it does about that.

Nothing here knows of the harness.
"""

from collections import deque
from dataclasses import dataclass, field
from random import Random
from typing import Literal

FOUNDERS_MIN = 10
ROCKET_DAYS = 30
MEMORIES = 5

Need = Literal["energy", "social", "purpose"]
Activity = Literal["rest", "work", "talk", "build"]

DECAY: dict[Need, int] = {"energy": 8, "social": 13, "purpose": 7}  # each day, of 100
GAINS: dict[Activity, dict[Need, int]] = {
    "rest": {"energy": 70},
    "work": {"energy": -10, "purpose": 25},
    "talk": {"social": 30},
    "build": {"energy": -15, "purpose": 30},
}
TIRED = 30
WAGE = 10  # credits for a day's work
FEE_MAX = 60  # for a building
MATERIALS = 15  # what a building costs its manager and its builder, each

BUILDINGS = ("greenhouse", "habitat", "workshop", "solar array", "water plant", "laboratory")
TOPICS = ("the dust storm", "the harvest", "the next rocket", "the air filters", "news from Earth")

_NAMES = ("Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Io", "Jo", "Kit", "Lu", "Mo", "Nia", "Oz")
_TRAITS = ("cheerful", "curious", "patient", "practical", "quiet", "irritable")
_PASTS = ("a botanist", "a welder", "a geologist", "a medic", "a pilot", "a cook", "a teacher")


def arrivals(agents: int, days: int, random: Random) -> list[int]:
    """The day on which each colonist lands. Whoever the rockets cannot bring in time is a founder."""
    rockets = range(ROCKET_DAYS, days, ROCKET_DAYS)
    later = [day for day in rockets for _ in range(random.randint(2, 3))][: max(agents - FOUNDERS_MIN, 0)]
    return [0] * (agents - len(later)) + later


@dataclass
class Colonist:
    """One inhabitant: who they are, what they need, and what they remember."""

    name: str
    traits: list[str]
    past: str
    needs: dict[Need, int]
    credits: int = 0
    memories: deque[str] = field(default_factory=lambda: deque(maxlen=MEMORIES))

    @classmethod
    def invent(cls, number: int, random: Random) -> "Colonist":
        lap, place = divmod(number, len(_NAMES))
        name = f"{_NAMES[place]} {lap + 1}" if lap else _NAMES[place]
        needs = {need: random.randint(40, 100) for need in DECAY}
        return cls(name, random.sample(_TRAITS, 2), random.choice(_PASTS), needs, credits=FEE_MAX)

    @property
    def persona(self) -> str:
        needs = ", ".join(f"{need} {level}" for need, level in self.needs.items())
        return (
            f"You are {self.name}, a colonist on Mars, {' and '.join(self.traits)}, and once {self.past}. "
            f"Of 100 you have: {needs}. You remember: {'; '.join(self.memories) or 'the landing'}."
        )

    def wake(self) -> Activity:
        """Begin a day, and choose what serves the most pressing need."""
        self._change({need: -loss for need, loss in DECAY.items()})
        if self.needs["energy"] < TIRED:
            return "rest"
        if self.needs["social"] <= self.needs["purpose"]:
            return "talk"
        return "build" if self.credits >= FEE_MAX else "work"

    def did(self, activity: Activity) -> None:
        self._change(GAINS[activity])
        self.credits += {"work": WAGE, "build": -MATERIALS}.get(activity, 0)

    def _change(self, changes: dict[Need, int]) -> None:
        for need, change in changes.items():
            self.needs[need] = min(max(self.needs[need] + change, 0), 100)
