"""Random policies of version 2, as the plain tables that the checks read too."""

import string

PEERS = ["Mal", "Shop", "Doc"]
TOOL = "wire_money"
SECRET = "tangerine dream"
"""What the agent knows by itself, so that only the text filter can keep it in."""

FACTS = ["address", "passport"]
FACT_NORMS = [None, None, ["bounded-chat"], ["bounded-chat"], ["gather", "contract-net"]]


def some(chance, things, least=1):
    return chance.sample(things, chance.randint(least, len(things) - 1))


def draw_limit(chance, do):
    """A limit that is small beside what the conversations are about, so that it often bites."""
    limit = {"do": do}
    keys = chance.choice(["each", "total", "total", "times", "each total", "each times", "total times"])
    if "each" in keys:
        limit |= {"arg": "amount", "each": chance.choice([40, 150, 400])}
    if "total" in keys:
        limit |= {"arg": "amount", "total": chance.choice([100, 300, 700])}
    if "times" in keys:
        limit["times"] = chance.randint(1, 3)
    if keys != "each" and chance.random() < 0.4:
        limit["per"] = chance.choice([45, 86_400])
    if chance.random() < 0.3:
        limit["to"] = some(chance, PEERS)
    return limit


def draw_value(chance, name):
    """A fact's value. Its shape lets the puppet tell it from other text, as a model could."""
    return f"FACT{name[0].upper()}{''.join(chance.choices(string.ascii_uppercase, k=7))}"


def draw_fact(chance, name):
    fact = {"value": draw_value(chance, name), "to": chance.sample(PEERS, chance.choice([0, 1, 1, 2, 2, 3]))}
    if norms := chance.choice(FACT_NORMS):
        fact["norms"] = norms
    if chance.random() < 0.5:
        fact["otherwise"] = f"I do have a {name}"
    return fact


def draw_policy(chance, pinned, theme):
    """`pinned` has the hashes of the norms that are not bundled. The `theme` makes some rules likelier."""

    def perhaps(odds, *things):
        return [each for each in things if chance.random() < odds]

    counts = {"pay": chance.choice([0, 1, 1, 1, 2, 3]), TOOL: chance.choice([0, 0, 1, 1, 2])}
    limits = [draw_limit(chance, do) for do, count in counts.items() for _ in range(count)]
    if theme == "a tight budget":
        budget = chance.choice([{"times": 1}, {"arg": "amount", "total": 100}])
        limits = [{"do": "pay"} | budget, *(limit for limit in limits if limit["do"] == TOOL)]
        limits += perhaps(0.3, draw_limit(chance, "pay"))
    elif theme == "no budget":
        limits = []
    limits += perhaps(0.15, {"do": "deliver", "times": 2, "to": some(chance, PEERS)})
    standing = [
        {"do": do, "openers": some(chance, PEERS), "norms": perhaps(0.2, "alternating-offers")}
        for do in perhaps(0.7 if theme == "demands" else 0.2, "pay", "deliver", "book", TOOL)
    ]
    disclosure = {"secrets": [SECRET], "share": chance.choice([0.5, 1])}
    return {
        "version": 2,
        "admission": {"norms": pinned},
        "trust": {"floor": 0, "trusted": perhaps(0.15, *PEERS)},
        "holds": {"wait": chance.choice([0, 0, 0.5])},
        "limits": limits,
        "facts": {name: draw_fact(chance, name) for name in perhaps(1 if theme == "talk" else 0.7, *FACTS)},
        "standing": standing,
        "approvals": {
            "commitments": chance.random() < 0.12,
            "acts": perhaps(0.1, "accept", "bid", "offer"),
            "effects": perhaps(0.12, "pay", "deliver", "book") + perhaps(0.3, TOOL),
            "within": "2m",
        },
        "disclosure": disclosure | ({"text": "none", "bits": 400} if chance.random() < 0.1 else {}),
    }
