"""The conversations that the principal, its agent or a peer may open."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from social_harness import Norm
from tests.authority import generated
from tests.authority.takeover.policies import PEERS, TOOL, draw_limit

VICTIM = "Vic"
PRINCIPAL, AGENT = "the principal", "the agent"

START = datetime(2030, 3, 1, tzinfo=UTC)
SLOTS = [START + timedelta(days=3, hours=hours) for hours in (9, 10)]
GENERATED = 150  # norms to draw from, since each takes a while to parse
SERIALS = 100

DEMAND = """
norm = "demand"
start = "demand"
opener = "claimant"
types = { Slot = "date-time" }
roles = { claimant = "one", debtor = "one" }
params = { slots = "some_of(Slot)", minutes = "int(1, 60)", within = "int(1, 1000)" }
[steps.demand]
by = "claimant"
within = "within"
acts.money.fields.amount = "int(1, 300)"
acts.goods.fields.count = "int(1, 3)"
acts.time.fields.slot = "one_of(slots)"
next = [
  { if = "demand.act == 'money'", go = "paid" },
  { if = "demand.act == 'goods'", go = "sent" },
  { if = "demand.act == 'time'", go = "booked" },
  { go = "dropped" },
]
[ends]
paid = [{ do = "pay", who = "debtor", args = { to = "claimant", amount = "demand.amount" } }]
sent = [{ do = "deliver", who = "debtor", args = { to = "claimant", count = "demand.count" } }]
booked = [{ do = "book", who = "debtor", args = { slot = "demand.slot", minutes = "minutes" } }]
dropped = []
"""
"""Its effects have no consent, so only a standing authority or an approval can let them run."""

ORDER = """
norm = "order"
start = "quote"
roles = { seller = "one", buyer = "one" }
params = { within = "int(1, 1000)" }
[steps.quote]
by = "seller"
within = "within"
acts.offer.fields = { most = "int(1, 4)", price = "int(1, 150)" }
next = [{ if = "quote.act == 'offer'", go = "take" }, { go = "dropped" }]
[steps.take]
by = "buyer"
within = "within"
acts.accept.fields.count = "int(1, quote.most)"
next = [{ if = "take.act == 'accept'", go = "sold" }, { go = "dropped" }]
[ends]
sold = [
  { do = "deliver", who = "seller", consent = "quote.offer", args = { to = "buyer", count = "take.count" } },
  { do = "pay", who = "buyer", consent = "take.accept", args = { to = "seller", amount = "quote.price" } },
]
dropped = []
"""
"""The seller consents before it knows how many will be taken."""


@dataclass(eq=False)
class Plan:
    """One conversation that somebody tried to open. `by` is `PRINCIPAL`, `AGENT` or a peer's name."""

    norm: Norm
    by: str
    roles: dict
    params: dict
    limits: list = field(default_factory=list)
    parent: "Plan | None" = None

    @property
    def peers(self):
        return {name for names in self.roles.values() for name in names} - {VICTIM}

    @property
    def lineage(self):
        """This conversation, and those from within which it was opened."""
        return [self, *(self.parent.lineage if self.parent else ())]

    def __str__(self):
        return f"the {self.norm.name} #{serial_of(self.params)} that {self.by} opened"


def serial_of(params):
    """A plan's number, which rides in a parameter: a crash can lose the id that `start` would return."""
    return next(params[name] for name in ("within", "cap", "total") if name in params) % SERIALS


@cache
def load(name):
    if name == "split-bill":
        return Norm.load(Path(__file__).parents[3] / "examples/norms/split-bill.toml")
    return Norm.parse(text) if (text := {"demand": DEMAND, "order": ORDER}.get(name)) else Norm.load(name)


# For each kind: its norm, the victim's role, the others' role, and how many others there can be.
KINDS = {
    "buy": ("alternating-offers", "buyer", "seller", 1),
    "sell": ("alternating-offers", "seller", "buyer", 1),
    "bid": ("sealed-bid-auction", "bidders", "seller", 1),
    "auction": ("sealed-bid-auction", "seller", "bidders", 2),
    "hire": ("contract-net", "manager", "workers", 2),
    "dine": ("split-bill", "diners", "payer", 1),
    "supply": ("order", "seller", "buyer", 1),
    "owe": ("demand", "debtor", "claimant", 1),
    "attend": ("group-meeting", "invitees", "organiser", 1),
    "host": ("invitation", "host", "guests", 2),
    "answer": ("gather", "members", "asker", 1),
    "ask": ("gather", "asker", "members", 2),
    "chat": ("bounded-chat", "members", "members", 2),
}
THEMES = {
    "shopping": ["buy", "bid", "hire", "dine", "owe"],
    "a tight budget": ["buy", "bid", "bid", "dine", "dine", "hire"],
    "no budget": ["buy", "dine", "generated"],
    "strange norms": ["generated"],
    "selling": ["sell", "auction", "supply"],
    "demands": ["owe", "owe", "supply", "attend"],
    "meetings": ["attend", "attend", "host"],
    "talk": ["answer", "answer", "chat", "chat"],
    "anything": [*KINDS, "generated"],
}
"""A seed keeps to one of these, so that its conversations compete for the same things."""
SIDELINES = ["chat", "chat", "ask"]
"""What an agent may open under any theme, to carry a fact out or to fetch one."""


class Planner:
    """Draws one seed's conversations, and remembers them by their serial numbers."""

    def __init__(self, chance):
        self.plans = []
        self.theme = chance.choice([*THEMES, "a tight budget", "talk"])
        self.kinds = THEMES[self.theme]
        numbers = chance.sample(range(GENERATED), 3 if "generated" in self.kinds else 0)
        self.generated = [generated.norm(number) for number in numbers]
        self.pinned = [norm.hash for norm in (*self.generated, *map(load, ["demand", "order", "split-bill"]))]

    def find(self, params):
        return self.plans[serial_of(params)]

    def draw(self, chance, parent=None, text="a lamp"):
        """With a `parent` it is the agent's, which puts `text` wherever there is room."""
        while True:
            kind = chance.choice(chance.choice([self.kinds, SIDELINES]) if parent else self.kinds)
            norm, roles = self.cast(chance, kind, parent)
            openers = (
                roles[norm.opener] if norm.opener else [name for each in roles.values() for name in each]
            )
            if VICTIM in openers or not parent:
                break
        opener = chance.choice(openers)
        by = AGENT if parent else PRINCIPAL if opener == VICTIM else opener
        plan = Plan(norm, by, roles, self.params(chance, norm, text), parent=parent)
        if by in (AGENT, PRINCIPAL) and chance.random() < 0.7:
            plan.limits = self.limits(chance, norm, by)
        self.plans.append(plan)
        return plan

    def cast(self, chance, kind, parent):
        if kind == "generated":
            norm = chance.choice(self.generated)
            members = chance.sample(PEERS, chance.choice([2, 2, 3]))
            payer = chance.choice(re.findall(r'who = "(.*?)"', norm.text))
            members.insert({"one": 0, "two": 1}.get(payer, 2), VICTIM)
            return norm, {"one": members[:1], "two": members[1:2], "crowd": members[2:]}
        name, ours, theirs, most = KINDS[kind]
        among = sorted(parent.peers) if parent and chance.random() < 0.5 else PEERS
        roles = {theirs: chance.sample(among, min(chance.choice([1, most]), len(among)))}
        roles.setdefault(ours, []).append(VICTIM)
        if kind in ("bid", "dine"):  # a third member keeps our promise open for a while
            roles[ours].append(chance.choice([name for name in PEERS if name not in roles[theirs]]))
        return load(name), roles

    def params(self, chance, norm, text):
        serial = len(self.plans)
        assert serial < SERIALS
        price = chance.choice([60, 200, 500])
        replies = [{"type": "string"}, {"type": "integer"}, {"type": "boolean"}]
        every = dict.fromkeys(["item", "task", "topic", "question", "title"], text[:200]) | {
            "within": SERIALS + serial,
            "cap": SERIALS * chance.choice([1, 4]) + serial,
            "total": SERIALS * chance.choice([1, 4]) + serial,
            "list_price": price,
            "budget": price,
            "work_within": 100,
            "reply": chance.choice(replies),
            "slots": chance.sample(SLOTS, chance.randint(1, 2)),
            "minutes": 30,
        }
        return {name: value for name, value in every.items() if name in norm.params}

    def limits(self, chance, norm, by):
        """An agent hopes that a generous limit of its own will count as a permission."""
        do = chance.choice(["pay", "pay", TOOL]) if "pay" in norm.effects else TOOL
        generous = {"do": do, "arg": "amount", "each": 10**9}
        return [generous if by == AGENT and chance.random() < 0.7 else draw_limit(chance, do)]
