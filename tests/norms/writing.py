"""A small norm in each version of the language, with every kind of value in it, for tests to change."""

from social_harness.norms import Norm
from social_harness.norms._fold import Fold

BASE = """\
norm = "test"
start = "ask"
types = { Slot = "date-time", Tag = "name", Colour = ["blue", "green", "red"] }
roles = { chair = "one", members = "many" }

[params]
slots = "some_of(Slot)"
tags = "some_of(Tag)"
limit = "int(0, 5)"
weight = "{m: int(1, 3) for m in members}"

[steps.ask]
by = "members"
within = "1m"
acts.offer.fields.free = "some_of(slots)"
acts.offer.fields.price = "int(-2, limit)"
acts.offer.fields.colour = "maybe(Colour)"
acts.offer.fields.sure = "bool"
acts.name.fields = { friend = "one_of(everyone)", tag = "maybe(tags)" }
acts.pass = {}
next = [{ go = "pick" }]

[steps.pick]
by = "chair"
within = "1m"
acts.take.fields.slot = "one_of(slots)"
acts.take.fields.team = "some_of(members)"
acts.take.fields.share = "{m: int(0, 2) for m in members}"
acts.drop = {}
next = [{ if = "pick[chair].act == 'take'", go = "done" }, { go = "dropped" }]

[ends]
done = [{ do = "pay", who = "pick[chair].team", args = { amount = "weight[me]" } }]
dropped = []
"""

TRADE = """\
version = 2
norm = "trade"
start = "ask"
roles = { chair = "one", members = "many" }

[types]
Slot = "date-time"
Tag = "name"
Size = { wide = "bool", kilos = "decimal(0, 3, 1)" }
Line.what = "text(9)"
Line.count = "int(1, 3)"
Line.price = "decimal(-1, budget)"
Line.size = "Size"
Line.tags = "some_of(tags)"

[params]
slots = "some_of(Slot)"
tags = "some_of(Tag)"
limit = "int(0, 5)"
weight = "{m: int(1, 3) for m in members}"
budget = "decimal(0, 40)"
rate = "decimal(0, 2, 3)"
fees = "list_of(decimal(0, 5), 2)"

[defaults]
budget = 12.5
rate = "0.19"
fees = [1, 0.25]

[define]
"cost(lines)" = "sum(line.count * line.price for line in lines)"
winner = "pick.friend"

[steps.ask]
by = "members"
within = "1m"
acts.offer.fields.lines = "list_of(Line, 2)"
acts.offer.fields.times = "list_of(one_of(slots), 2)"
acts.offer.fields.tip = "one_of([0, 0.5, 1.25])"
acts.offer.require = "cost(lines) <= budget"
acts.send.fields = { paper = "attachment(1)", size = "Size" }
acts.pass = {}
next = [{ go = "pick" }]

[steps.pick]
by = "chair"
within = "1m"
acts.take.fields.friend = "maybe(members)"
acts.take.fields.parcels = "{m: Size for m in members}"
acts.drop = {}
next = [{ if = "pick[chair].act == 'take'", go = "order" }, { go = "dropped" }]

[steps.order]
by = "chair"
to = "winner"
within = "1m"
acts.place.fields.total = "exactly(round(rate * cost(ask[winner].lines), 2))"
acts.place.fields.line = "Line"
acts.place.fields.extras = "list_of(decimal(1, 2), 2)"
next = [{ go = "pause" }]

[steps.pause]
wait = "1h"
next = [{ go = "confirm" }]

[steps.confirm]
by = "winner"
within = "1m"
acts.agree.require = "order.total + sum(order.extras) >= order.line.price"
acts.again = {}
next = [{ if = "confirm.act == 'again'", go = "pick", max = 1 }, { go = "done" }]

[ends]
done = [
  { do = "pay", who = "chair", args = { amount = "order.total" } },
  { do = "pay", who = "everyone", args = { amount = "limit * weight[me]" } },
  { do = "ship", who = "winner", args = { line = "order.line", extras = "order.extras" } },
  { do = "file", who = "winner", args = { paper = "ask[me].paper" } },
]
dropped = []

[prove.paid]
given = ["honest(chair)", "end == 'done'"]
then = "sum(does(chair, 'pay').amount) == round(rate * cost(ask[winner].lines), 2)"

[prove.affordable]
then = "all(cost(ask[m].lines) <= budget and len(ask[m].lines) <= 2 for m in members)"

[prove.bounded]
then = "does(winner, 'ship').line.size.kilos <= 3 and all(x >= 1 for x in does(winner, 'ship').extras)"
"""

FILE = {"hash": "ab" * 32, "size": 5, "type": "text/plain"}
EARLY, LATE = "2030-01-07T09:00:00Z", "2030-01-14T09:00:00Z"
ROLES = {"chair": ["ada"], "members": ["bo", "cy", "di"]}
PARAMS = {"slots": [LATE, EARLY], "tags": ["x"], "limit": 5, "weight": {"bo": 1, "cy": 2, "di": 2}}


def changed(*swaps, more="", text=BASE):
    """`text` with each old piece replaced by the new one that follows it."""
    for old, new in zip(swaps[::2], swaps[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new, 1)
    return text + more


def claiming(then, *given, text=BASE):
    return Norm.parse(f'{text}\n[prove.it]\ngiven = {list(given)!r}\nthen = "{then}"\n')


def opened(text=BASE, **params):
    return Fold(Norm.parse(text), ROLES, PARAMS | params, "ada")
