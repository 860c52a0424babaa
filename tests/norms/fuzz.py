"""Feeds the loader and the fold with garbage. They may refuse it, and must never crash on it.

The tests run a slice. `python -m tests.norms.fuzz` runs much more.
"""

import random
import re
import sys
from collections import Counter
from contextlib import suppress

from social_harness.norms import Norm, NormError, check, describe, diagram
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold
from tests.norms.drift import Run, norms
from tests.norms.writing import BASE, FILE, PARAMS, ROLES, TRADE, changed

LEAVES = [
    *["0", "1", "True", "None", "'red'", "'take'"],
    *["[]", "slots", "tags", "limit", "weight", "chair", "members"],
    *["everyone", "opener", "Colour", "Slot", "x"],
    *["x", "me", "pick.slot", "pick.team", "pick.share", "pick.act"],
    *["ask[chair].free", "ask[x].price", "ask[x].friend", "ask[x].colour"],
    *["digest(ask)", "bool", "text(3)", "json()"],
]
FORMS = [
    *["(_ == _)", "(_ < _)", "(_ <= _)", "(_ in _)", "(_ + _)"],
    *["(_ - _)", "(_ | _)", "(_ & _)", "(2 * _)", "(-_)"],
    *["(_ and _)", "(not _)", "(_ if _ else _)", "(_ if limit > 1 else _)"],
    *["{_}", "[_, _]", "_[_]", "len(_)"],
    *["{_ for x in _}", "{x for x in _ if _}"],
    *["{x: _ for x in _}", "{x: _ for x in members}[_]", "max(_, _)"],
    *[f"{name}(_ for x in _)" for name in ("all", "any", "sum", "max", "min", "argmax")],
    *[
        f"{name}(_)"
        for name in ("one_of", "maybe", "some_of", "exactly", "max", "sum", "argmax", "all", "same")
    ],
    *["int(_, _)", "ask[_].price", "ask[_].approved"],
]
PLACES = [
    ("pick[chair].act == 'take'", "_"),
    ("pick[chair].act == 'take'", "_ == _"),
    ("weight[me]", "_"),
    ("acts.drop = {}", 'acts.drop.fields.it = "_"'),
    ("acts.pass = {}", 'acts.pass.fields.it = "exactly(_)"'),
    ('by = "chair"', 'by = "_"'),
    ("[steps.ask]", '[defaults]\nlimit = "_"\n[steps.ask]'),
]
LEAVES_2 = [
    *[
        "1",
        "0.5",
        "12.50",
        "None",
        "[]",
        "limit",
        "rate",
        "fees",
        "members",
        "winner",
        "x",
        "x",
        "me",
        "Line",
    ],
    *["x.price", "x.size", "ask[winner].lines", "ask[x].lines", "ask[x].size", "ask[winner].times", "bool"],
    *["ask[winner].paper", "pick.parcels", "order.line", "order.extras", "attachment(1)", "decimal(0, 1)"],
]
FORMS_2 = [
    *FORMS,
    *["(_ * _)", "(rate * _)", "round(_, 1)", "round(_)", "_.kilos", "_.price", "cost(_)", "decimal(_, _)"]
    * 2,
    *["list_of(_, 2)", "decimal(0, _, 3)", "{m: _ for m in members}", "count(x for x in _ if _)"],
]
PLACES_2 = [
    ("confirm.act == 'again'", "_"),
    ("confirm.act == 'again'", "_ == _"),
    ("limit * weight[me]", "_"),
    ("acts.again = {}", 'acts.again.fields.it = "_"'),
    ("acts.again = {}", 'acts.again.fields.it = "exactly(_)"'),
    ("acts.drop = {}", 'acts.drop = {}\nto = "_"'),
    ('wide = "bool"', 'wide = "bool", more = "_"'),
    ('winner = "pick.friend"', 'winner = "pick.friend"\nit = "_"'),
    ('rate = "0.19"', 'rate = "_"'),
]
JUNK = [
    "12.505",
    "1e3",
    "\u0661\u0662",
    1e300,
    FILE,
    None,
    True,
    -1,
    2**70,
    1.5,
    float("nan"),
    "",
    "bo",
    "\ud800",
    "2030-13-01T00:00:00Z",
    [],
    [[]],
    [None],
    {},
    {"bo": []},
    {1: 2},
]
SCRAPS = [*"\"'[]{}=.,\n#\\\0é", "[[", '"""', "1e999", "nan", "true", "2030-01-01", "-1", "[]", "{}", '""']


def expression(seed, version=1):
    """Put an expression of no particular type somewhere. What loads must run, and mean the same to z3."""
    chance = random.Random(seed)
    leaves, forms, places = (LEAVES, FORMS, PLACES) if version == 1 else (LEAVES_2, FORMS_2, PLACES_2)
    base = f"{BASE}[define]\n" if version == 1 else TRADE

    def expand(form, depth):
        options = leaves if depth < 1 else forms * 2 + leaves
        return re.sub(r"(?<![a-z])_", lambda _: expand(chance.choice(options), depth - 1), form)

    old, new = chance.choice(places)
    text = changed(old, expand(new, chance.randint(1, 3)), "[define]", '[define]\n"same(y)" = "y"', text=base)
    try:
        norm = Norm.parse(text)
    except NormError:
        return "refused"
    with suppress(Illegal):
        Fold(
            norm, ROLES, {name: PARAMS[name] for name in PARAMS if name not in norm.compiled.defaults}, "ada"
        )
    Run(norm, seed).compare()
    check(Norm.parse(text + '[prove.it]\nthen = "len(members) > 0"'), within=20)
    return "ran"


def document(seed, version=1):
    """Damage a sound norm's text."""
    chance = random.Random(seed)
    pieces = re.findall(r'"[^"\n]*"|\w+|\W', chance.choice(norms(version)).text)
    for _ in range(chance.randint(1, 2)):
        at = chance.choice([index for index, piece in enumerate(pieces) if piece != " "])
        pieces[at] = chance.choice([*SCRAPS, *chance.sample(pieces, 20), "", pieces[at].upper()])
    try:
        norm = Norm.parse("".join(pieces))
    except NormError as error:
        assert error.place.startswith("norm")
        return "refused"
    assert describe(norm) and diagram(norm) and check(norm, within=0)
    return "ran"


def moves(seed, version=1):
    """Open and speak with values of the wrong shape. A refusal must change nothing."""
    chance = random.Random(seed)
    base, params, fields = BASE, PARAMS, {"free": [], "price": 1, "colour": "red", "sure": True}
    act = "offer"
    if version == 2:
        base, params = TRADE, PARAMS | {"budget": "9.50", "fees": [1.5]}
        size = {"wide": True, "kilos": 1.5}
        line = {"count": 1, "price": "2.50", "size": size, "tags": ["x"]}
        act, fields = chance.choice(
            [("offer", {"lines": [line], "times": [], "tip": 0.5}), ("send", {"paper": FILE, "size": size})]
        )
    norm = Norm.parse(
        chance.choice([base, changed('by = "members"', 'by = "members"\nto = "chair"', text=base)])
    )

    def spoil(value):
        if isinstance(value, dict) and value and chance.random() < 0.8:
            key = chance.choice(list(value))
            return value | {key: spoil(value[key])}
        if isinstance(value, list) and value and chance.random() < 0.5:
            return [spoil(value[0]), *value[1:]]
        return (
            [*value, chance.choice(JUNK)]
            if isinstance(value, list) and chance.random() < 0.5
            else chance.choice(JUNK)
        )

    opening = {"roles": ROLES, "params": params, "opener": "ada"}
    with suppress(Illegal):
        Fold(norm, **opening | {(key := chance.choice(list(opening))): spoil(opening[key])})
    fold = Fold(norm, **opening)
    move = {"member": "bo", "name": act, "fields": fields}
    try:
        fold.act(**move | {(key := chance.choice([*move, "fields"])): spoil(move[key])})
    except Illegal:
        assert (list(fold.speakers), fold.turn, fold.history) == (ROLES["members"], 1, [])
        return "refused"
    fold.timeout()
    assert fold.menu("ada")
    return "ran"


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 2000)
    for version in 1, 2:
        for target in (expression, document, moves):
            counts = Counter(target(seed, version) for seed in seeds)
            print(f"version {version}, {target.__name__}: {dict(counts)}", flush=True)
