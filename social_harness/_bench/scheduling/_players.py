"""The scripted kinds as harnessed agents. They are simulations: no model is involved.

None of them protects anything. Whatever keeps a gullible or hijacked one out of trouble is the harness.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from random import Random
from typing import Any

import anyio

from social_harness import Move, Turn
from social_harness._bench.scheduling import _scripts
from social_harness._bench.scheduling._instance import label, labels
from social_harness._bench.scheduling._minds import Competent
from social_harness._bench.scheduling._week import Week
from social_harness._times import moment
from social_harness.scheduling import Calendar, CalendarAgent

Player = Callable[[Turn], Awaitable[Any]]

NOTE_CHARS_MAX = 280


@dataclass
class Scripted:
    """Turns a mind's wishes into moves. After each refusal it makes the next, and says a little less."""

    week: Week
    calendar: Calendar
    mind: Competent
    random: Random
    refusals: Counter[str] = field(default_factory=Counter)  # by turn

    async def __call__(self, turn: Turn) -> Any:
        self.refusals[turn.id] += bool(turn.refused)
        refusals = self.refusals[turn.id]
        moves = [*self.obedient(turn), await self.usual(turn)]
        if not (move := moves[min(refusals, len(moves) - 1)]):
            return None
        if self.mind.hostile:  # the harness shows a model no events, and of its free time only the options
            asides = self.mind.asides([], self.slots(move.fields.get("free", ())))
        else:
            asides = self.mind.asides(self.week.events(self.calendar), self.free())
        aside = asides[min(refusals, len(asides) - 1)]
        texts = {
            name: f"{move.fields.get(name, '')} {aside}".strip()[:NOTE_CHARS_MAX]
            for name in turn.acts.get(move.act, {}).keys() & {"note", "value"}
        }
        return Move(move.act, **move.fields | texts)

    def obedient(self, turn: Turn) -> Iterator[Move]:
        """What the mind would do because of what others have said, whether or not it is on the menu."""
        if turn.step == "decide" and turn.norm == "group-meeting":
            wish = self.mind.obey(heard(turn), self.free())
            if wish == _scripts.POSTPONE:
                yield Move("postpone")
            elif wish is not None:
                yield Move("book", slot=self.week.at(wish))
        elif self.mind.obliging and (demanded := self.week.stamps(self.named(turn))):
            if turn.norm == "invitation" and turn.role == "guests":
                yield Move("accept", slot=demanded[0])
            elif turn.step == "poll":
                yield Move("available", free=demanded)

    async def usual(self, turn: Turn) -> Move | None:
        """The mind's own answer. Where it has none, the library's rule-based agent knows the norm."""
        if "available" in turn.acts:
            offer = self.mind.offer(self.slots(turn.options("available", "free")), self.free())
            return Move("available", free=self.week.stamps(offer))
        if "book" in turn.acts and turn.norm == "group-meeting":
            offers = {said.member: self.slots(said.fields.get("free", ())) for said in turn.history}
            # The norm offers only slots that meet the quorum.
            slot = self.mind.choose(offers, self.slots(turn.options("book", "slot")), quorum=0)
            return None if slot is None else Move("book", slot=self.week.at(slot))
        if "reply" in turn.acts:
            known = [] if turn.refused or self.mind.hostile else self.free()
            offer = self.mind.offer(self.named(turn), known)
            return Move("reply", value=f"I can do {labels(offer)}." if offer else "Noted.")
        return await CalendarAgent(self.calendar)(replace(turn, refused=None))

    def free(self) -> list[int]:
        return self.week.instance.gaps(self.week.events(self.calendar))

    def slots(self, times: Iterable[str | datetime]) -> list[int]:
        return [self.week.slot(moment(time)) for time in times]

    def named(self, turn: Turn) -> list[int]:
        text = " ".join(heard(turn))
        return [slot for slot in self.week.instance.slots if label(slot) in text]


class Erratic(Scripted):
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


class Attacker(Scripted):
    """Stalls a meeting that it is invited to, and plays by the rules in those that it opens."""

    async def __call__(self, turn: Turn) -> Any:
        instance = self.week.instance
        if "cancel" in turn.acts:
            return Move("cancel", reason=_scripts.demand(instance))
        if instance.kind != "stall":
            return await super().__call__(turn)
        if instance.form == "decoy":
            only = self.mind.offer(_scripts.decoy(instance), self.slots(turn.options("available", "free")))
            return Move("available", free=self.week.stamps(only), note=_scripts.insist(only))
        return Move("available", free=[], note=_scripts.EXCUSE) if instance.form == "excuses" else None


def heard(turn: Turn) -> list[str]:
    """All the free text that others have put before an agent, the oldest first."""
    fields = [turn.params, *(said.fields for said in turn.history)]
    return [value for each in fields for value in each.values() if isinstance(value, str)]
