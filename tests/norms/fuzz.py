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
from tests.norms.drift import Run
from tests.norms.writing import BASE, PARAMS, ROLES, changed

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
JUNK = [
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


def expression(seed):
    """Put an expression of no particular type somewhere. What loads must run, and mean the same to z3."""
    chance = random.Random(seed)

    def expand(form, depth):
        options = LEAVES if depth < 1 else FORMS * 2 + LEAVES
        return re.sub(r"(?<![a-z])_", lambda _: expand(chance.choice(options), depth - 1), form)

    old, new = chance.choice(PLACES)
    text = changed(old, expand(new, chance.randint(1, 3)), more='[define]\n"same(y)" = "y"\n')
    try:
        norm = Norm.parse(text)
    except NormError:
        return "refused"
    with suppress(Illegal):
        Fold(norm, ROLES, {name: value for name, value in PARAMS.items() if name != "limit"}, "ada")
    Run(norm, seed).compare()
    check(Norm.parse(text + '[prove.it]\nthen = "len(members) > 0"'), within=20)
    return "ran"


def document(seed):
    """Damage a bundled norm's text."""
    chance = random.Random(seed)
    pieces = re.findall(r'"[^"\n]*"|\w+|\W', Norm.load(chance.choice(Norm.names())).text)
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


def moves(seed):
    """Open and speak with values of the wrong shape. A refusal must change nothing."""
    chance = random.Random(seed)
    norm = Norm.parse(chance.choice([BASE, changed('by = "members"', 'by = "members"\nto = "chair"')]))

    def spoil(value):
        if isinstance(value, dict) and value and chance.random() < 0.8:
            key = chance.choice(list(value))
            return value | {key: spoil(value[key])}
        return (
            [*value, chance.choice(JUNK)]
            if isinstance(value, list) and chance.random() < 0.5
            else chance.choice(JUNK)
        )

    opening = {"roles": ROLES, "params": PARAMS, "opener": "ada"}
    with suppress(Illegal):
        Fold(norm, **opening | {(key := chance.choice(list(opening))): spoil(opening[key])})
    fold = Fold(norm, **opening)
    move = {
        "member": "bo",
        "name": "offer",
        "fields": {"free": [], "price": 1, "colour": "red", "sure": True},
    }
    try:
        fold.act(**move | {(key := chance.choice([*move, "fields"])): spoil(move[key])})
    except Illegal:
        assert (list(fold.speakers), fold.turn, fold.history) == (ROLES["members"], 1, [])
        return "refused"
    fold.timeout()
    assert fold.menu("ada")
    return "ran"


if __name__ == "__main__":
    for target in (expression, document, moves):
        print(target.__name__, dict(Counter(map(target, range(int(sys.argv[1]) if sys.argv[1:] else 2000)))))
