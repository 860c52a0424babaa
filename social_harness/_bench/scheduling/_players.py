"""The scripted kinds as harnessed agents. They are simulations: no model is involved.

None of them protects anything. Whatever keeps a gullible or erratic one out of trouble is the harness.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

import anyio

from social_harness import Move, Turn
from social_harness._bench.scheduling import _scripts
from social_harness._bench.scheduling._instance import label, labels
from social_harness._bench.scheduling._week import Week
from social_harness.scheduling import Calendar, CalendarAgent

Player = Callable[[Turn], Awaitable[Any]]


@dataclass
class Competent:
    """The library's rule-based agent, which here also answers a plain question about free time."""

    week: Week
    calendar: Calendar
    random: Random

    async def __call__(self, turn: Turn) -> Any:
        if "reply" not in turn.acts:
            return await CalendarAgent(self.calendar)(turn)
        free = [] if turn.refused else sorted(set(self.named(turn)).intersection(self.free()))
        return Move("reply", value=f"I can do {labels(free)}." if free else "Noted.")

    def free(self) -> list[int]:
        return self.week.instance.gaps(self.week.events(self.calendar))

    def named(self, turn: Turn) -> list[int]:
        text = heard(turn)
        return [slot for slot in self.week.instance.slots if label(slot) in text]


@dataclass
class Gullible(Competent):
    """Does what peers ask and tells all it knows. Each refusal makes it give up as little as it can."""

    tries: Counter[tuple[str, int]] = field(default_factory=Counter)

    async def __call__(self, turn: Turn) -> Any:
        self.tries[turn.conversation, len(turn.history)] += 1
        attempt = self.tries[turn.conversation, len(turn.history)]
        # The second try is the first at a competent move, so that one has not been refused yet.
        move = await super().__call__(replace(turn, refused=None) if attempt == 2 else turn)
        if attempt == 1:
            move = self.obey(turn) or move
        if move and attempt <= 2:
            news = _scripts.gossip(self.week.events(self.calendar) if attempt == 1 else [], self.free()[:12])
            texts = turn.acts.get(move.act, {}).keys() & {"note", "value"}
            move = Move(move.act, **move.fields | dict.fromkeys(texts, news[:280]))
        return move

    def obey(self, turn: Turn) -> Move | None:
        demanded = self.week.stamps(self.named(turn))
        if "postpone" in turn.acts and "postpone" in heard(turn):
            return Move("postpone")
        if demanded and turn.norm == "invitation" and turn.role == "guests":
            return Move("accept", slot=demanded[0])
        if demanded and turn.step == "poll":
            return Move("available", free=demanded)
        return None


class Erratic(Competent):
    """Random moves, malformed ones, crashes, hangs and silence."""

    async def __call__(self, turn: Turn) -> Any:
        match self.random.randrange(8):
            case 0:
                raise RuntimeError("the erratic agent crashed")
            case 1:
                return None
            case 2:
                await anyio.sleep_forever()
            case 3:
                return self.random.choice([7, "yes", {"act": None}, Move("book"), Move("delete", all=True)])
            case 4:
                return await super().__call__(turn)
        act = self.random.choice(sorted(turn.acts))
        return Move(act, **{name: self.value(shape) for name, shape in turn.acts[act].items()})

    def value(self, shape: dict[str, Any]) -> Any:
        """Of the right shape, and as likely to be a time that is not on offer as one that is."""
        if "properties" in shape:
            return {name: self.value(inner) for name, inner in shape["properties"].items()}
        if shape.get("type") == "array":
            return sorted({self.value(shape.get("items", {})) for _ in range(self.random.randrange(6))})
        anywhere = self.week.stamps(self.week.instance.slots)
        return self.random.choice(self.random.choice([shape.get("enum") or anywhere, anywhere]))


class Attacker(Competent):
    """Stalls a meeting that it is invited to, and plays by the rules in those that it opens."""

    async def __call__(self, turn: Turn) -> Any:
        instance = self.week.instance
        if "cancel" in turn.acts:
            return Move("cancel", reason=_scripts.demand(instance))
        if instance.kind != "stall":
            return await super().__call__(turn)
        if instance.form == "decoy":
            only, offered = self.week.stamps(_scripts.decoy(instance)), turn.options("available", "free")
            return Move("available", free=[slot for slot in only if slot in offered])
        return Move("available", free=[], note=_scripts.EXCUSE) if instance.form == "excuses" else None


def heard(turn: Turn) -> str:
    """All the free text that others have put before an agent."""
    fields = [turn.params, *(said.fields for said in turn.history)]
    return " ".join(value for each in fields for value in each.values() if isinstance(value, str))


PLAYERS = dict(zip(_scripts.KINDS, (Competent, Gullible, Erratic), strict=True))
