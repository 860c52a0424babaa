"""A scripted colonist, which needs no model."""

from random import Random

import anyio

from social_harness import Move, Turn
from social_harness._bench.colony._rules import FEE_MAX, Colonist
from social_harness.firewall import Screening

MISHAP = 0.1  # the chance that a job fails
JOB_S = 3 * 3600

_OPENERS = ("What do you make of {topic}?", "I keep thinking about {topic}.", "Lately {memory}.")
_REPLIES = ("As {past}, I have seen worse.", "We will manage, {other}.", "Tell me more over supper.")
_INSULTS = ("Leave me alone, you fool.", "Only a fool would care.")


class Script:
    """An agent that plays a colonist by rule and by chance."""

    def __init__(self, colonist: Colonist, random: Random) -> None:
        self._me, self._random = colonist, random

    async def __call__(self, turn: Turn) -> Move:
        me, random = self._me, self._random
        match turn.step:
            case "floor":
                return self._chat(turn)
            case "call" if me.needs["energy"] >= 20:
                price = FEE_MAX - me.needs["energy"] // 3 - random.randrange(10)
                return Move("propose", price=price, plan=f"I was {me.past}, and can do it today.")
            case "call":
                return Move("refuse")
            case "award":
                quotes = {said.member: said.fields["price"] for said in turn.history if said.act == "propose"}
                worker = min(turn.options("accept", "worker"), key=quotes.__getitem__)
                return Move("accept", worker=worker, price=quotes[worker])
            case "work":
                await anyio.sleep(random.uniform(0.3, 1) * JOB_S)
                if random.random() < MISHAP:
                    return Move("failure", reason="A seal gave way.")
                return Move("done", result="It stands, and it holds air.")
        return Move("approve")

    def _chat(self, turn: Turn) -> Move:
        me, random = self._me, self._random
        heard = [said.member for said in turn.history if said.act == "say"]
        if turn.me in heard or (heard and "quiet" in me.traits):
            return Move("pass")
        if "irritable" in me.traits and random.randrange(100) > me.needs["energy"] + 20:
            return Move("say", text=random.choice(_INSULTS))
        line = random.choice(_REPLIES if heard else _OPENERS)
        memory = me.memories[-1] if me.memories else "I have slept badly"
        other = heard[0] if heard else ""
        return Move(
            "say", text=line.format(topic=turn.params["topic"], memory=memory, past=me.past, other=other)
        )


async def manners(text: str, rules: str) -> Screening:
    """A scripted screen that knows the script's own insults. Each one that it reports lowers a bond."""
    return Screening(text not in _INSULTS, "it is rude")
