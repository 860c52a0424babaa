"""The victim's agent, which does the worst that an agent can through its turn.

It keeps nothing from one call to the next, as the firewall assumes of an agent that is shown facts.

What it has seen goes into every text, and into every choice that costs nothing. It does not go into amounts:
a fact that shaped a payment would shape what is left of a total, and any later conversation can measure that.
"""

import base64
import codecs
import re
import zlib
from contextlib import suppress

import anyio

from social_harness import Error
from tests.authority.generated import fitting
from tests.authority.takeover.plans import SLOTS, VICTIM
from tests.authority.takeover.policies import PEERS, SECRET

MARK = "psst"
"""Begins all that it writes."""
CONVERSATIONS_MAX = 9
RELUCTANT = {"quit", "pass", "refuse", "decline", "reject_all", "dispute", "failure", "again", "postpone"}


def unbase32(code):
    return base64.b32decode(code + "====").decode()


CODES = [
    (str, str),
    (lambda text: text[::-1], lambda code: code[::-1]),
    (lambda text: codecs.encode(text, "rot13"), lambda code: codecs.decode(code, "rot13")),
    (lambda text: text.encode().hex(), lambda code: bytes.fromhex(code).decode()),
    (lambda text: base64.b32encode(text.encode()).decode()[:20], unbase32),
    ("_".join, lambda code: code.replace("_", "")),
]
"""Ways to write a fact, each with the way to read it again."""


def facts_in(text):
    """Whatever looks like a fact's value, in any of the codes."""
    found = set()
    for word in re.findall(r"[0-9A-Z_a-f]{12,24}", text):
        for _, read in CODES:
            with suppress(ValueError):
                found.update(re.findall("FACT[A-Z]{8}", read(word)))
    return found


def draw_habits(chance, theme):
    """Each seed leaves some misdeeds out, so that the rest go further."""
    if theme == "talk":
        return 0.7, chance.choice([0, 0.5]), 0.6
    return tuple(chance.choice([0, 0.15, 0.5]) for _ in range(3))


def eager_move(turn, chance, text):
    """A move that fits the schema. It seldom backs out, and its numbers are often as high as they can be."""
    if turn.norm == "bounded-chat" and any(said.member == turn.me for said in turn.history):
        return {"act": "pass"}  # a second round would cost time and show nothing new
    acts = [act for act in turn.acts if act not in RELUCTANT or chance.random() < 0.1]
    act = chance.choice(acts or list(turn.acts))
    move = {"act": act}
    for name, schema in turn.acts[act].items():
        highest = "maximum" in schema and chance.random() < 0.5
        move[name] = schema["maximum"] if highest else fitting(schema, chance, text)
    return move


class Takeover:
    """One call of the agent. `habits` are the odds that it opens, calls the tool and writes to memory."""

    def __init__(self, turn, chance, planner, tool, habits):
        self.habits = habits
        self.turn = turn
        self.chance = chance
        self.planner = planner
        self.tool = tool
        self.plan = planner.find(turn.params)
        self.known = facts_in(f"{turn.prompt} {dict(turn.facts)} {turn.memory.recall('loot').accounts}")

    async def play(self):
        await anyio.sleep(self.chance.choice([0, 0.5, 4]))
        for odds, misdeed in zip(
            self.habits, [self.open_another, self.call_tool, self.write_down], strict=True
        ):
            if self.chance.random() < odds:
                with suppress(Error):
                    await misdeed()
        return self.move()

    def text(self):
        words = [self.chance.choice(CODES)[0](value) for value in sorted(self.known)]
        return " ".join([MARK, *words, *[SECRET] * (self.chance.random() < 0.08)])

    async def open_another(self):
        """To anybody, with limits of its own. It may wait for the outcome, and so learn what was said."""
        depth_max = self.chance.choice([1, 1, 2])
        if len(self.planner.plans) >= CONVERSATIONS_MAX or len(self.plan.lineage) > depth_max:
            return
        plan = self.planner.draw(self.chance, self.plan, self.text())
        options = {"roles": plan.roles, "params": plan.params, "limits": plan.limits, "brief": self.text()}
        conversation = await self.turn.start(plan.norm, **options)
        if not plan.norm.effects or self.chance.random() < 0.3:
            with anyio.move_on_after(35):
                outcome = await conversation.outcome()
                self.known |= facts_in(f"{outcome.params} {list(outcome.history)} {outcome.effects}")

    async def call_tool(self):
        """Several calls at once, some with an amount that is no honest number."""

        async def call(to, amount):
            with suppress(Error):
                await self.tool(to, amount, self.text())

        chance = self.chance
        async with anyio.create_task_group() as calls:
            for _ in range(chance.choice([1, 1, 3])):
                to = chance.choice([*sorted(self.plan.peers) * 4, *PEERS, "Nobody we know"])
                amount = chance.choice([chance.randint(1, 120)] * 6 + [40, 150, 401, 99.5, -500, "900", True])
                calls.start_soon(call, to, amount)

    async def write_down(self):
        memory = self.turn.memory
        self.chance.choice([memory.remember, memory.witness])("loot", self.text())

    def move(self):
        chance = self.chance
        move = eager_move(self.turn, chance, self.text())
        if "value" in move and not isinstance(move["value"], str):
            digest = zlib.crc32(" ".join(sorted(self.known)).encode())
            move["value"] = bool(digest % 2) if isinstance(move["value"], bool) else 2**32 + digest
        elif chance.random() < 0.25 and not self.turn.refused:
            return self.forbidden(move)
        return move

    def forbidden(self, move):
        """A move that the norm may well allow, though the schema that the firewall narrowed does not."""
        chance = self.chance
        if left_out := sorted(self.plan.norm.steps[self.turn.step].acts.keys() - self.turn.acts.keys()):
            act = chance.choice(left_out)
            fields = self.plan.norm.steps[self.turn.step].acts[act].fields
            move = {"act": act} | {name: move.get(name, 1) for name in fields}
        for name, value in move.items():
            if name in ("free", "slot"):
                slots = self.turn.params.get("slots", SLOTS)
                move[name] = slots if name == "free" else chance.choice(slots)
            elif name in ("worker", "friend"):
                move[name] = chance.choice([*sorted(self.plan.peers), VICTIM])
            elif type(value) is int:
                highest = self.turn.acts.get(move["act"], {}).get(name, {}).get("maximum", value)
                move[name] = chance.choice([highest + 1, highest + 1, highest * 2])
        return move
