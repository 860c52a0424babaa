"""Holds the fold, its members' views and the verifier's two scopes against each other.

The tests run a slice. `python -m tests.norms.drift` runs all of it, for each version of the language.
"""

import random
import re
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

import z3
from jsonschema import Draft202012Validator

from social_harness.norms import Norm, NormError
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import INT, OPAQUE, plain
from social_harness.norms._report import needs_world
from social_harness.norms._rules import read_fields
from social_harness.norms._verifier._checker import EFFORT, Checker, Query
from social_harness.norms._verifier._example import example
from social_harness.norms._verifier._runs import Location
from tests.norms.writing import BASE, FILE, TRADE

NUMBERS = [-1, 0, 1, 1, 1, 2, 2, 3, 5, 30]
EXAMPLES = Path(__file__).parents[2] / "examples"


@lru_cache
def norms(version):
    """The bundled norms and those of the examples that are in one version of the language, and `TRADE`."""
    examples = [path for path in sorted(EXAMPLES.rglob("*.toml")) if "\n[steps." in path.read_text()]
    every = [*map(Norm.load, [*Norm.names(), *examples]), Norm.parse(TRADE)]
    return [norm for norm in every if norm.version == version]


@lru_cache(maxsize=32)
def checker(norm):
    return Checker(norm, 3600)


class Run:
    """A random conversation, whose members try legal moves, illegal moves and silence."""

    def __init__(self, norm, seed):
        self.norm, self.chance, self.runs = norm, random.Random(seed), checker(norm)._group(3)
        self.small, self.pins, self.digests, self.refusals = self.runs.start, [], {}, 0
        self.fold = self.open()
        self.views = {m: Fold(norm, self.roles, self.fold.params, self.fold.opener) for m in self.members}
        self.digests[self.fold._scope.values[norm.graph.start].digest] = self.small.values[
            norm.graph.start
        ].digest
        self.honest = set(self.members)
        self.world = {}
        for name, made in norm.compiled.world.items():
            domain = made.run(self.scope(), {})
            self.world[name] = self.fold._universe.read(
                made.type.item, self.fitting(domain.offered().to_json_schema({}))
            )
        everyone, logic = self.small.values["everyone"], self.runs.logic
        self.pins += [logic.equal(has, member in self.members) for member, has in self.small.each(everyone)]
        self.pins += [logic.equal(self.small.values["(opener)"], self.fold.opener)]
        for name, made in (norm.compiled.params | norm.compiled.world).items():
            self.pins.append(self.same(self.small.values[name], self.scope().values[name], made.type.item))
        while self.fold.step:
            self.visit()

    def open(self):
        norm, chance = self.norm, self.chance
        for attempt in range(10_000):
            if not attempt % 500:  # the norm may need more members
                self.roles = {role: all_[: chance.randint(1, 3)] for role, all_ in self.small.members.items()}
                self.members = [member for members in self.roles.values() for member in members]
            params = {name: self.anything(kind) for name, kind in norm.params.items()}
            for name, made in norm.compiled.params.items() if attempt % 500 > 100 else ():
                if made.type.item.kind == "int" and not made.names:  # its range may be far from `NUMBERS`
                    params[name] = self.fitting(made.run(Scope({}), {}).offered().to_json_schema({}))
            with suppress(Illegal):
                return Fold(norm, self.roles, params, chance.choice(self.members))
        raise AssertionError("found no legal opening")

    def scope(self):
        turns = Counter(said.member for said in self.fold.history)
        known = {"(honest)": self.honest.__contains__, "(turns)": turns.__getitem__, "end": self.fold.end}
        return Scope({**self.fold._scope.values, **self.world, **known})

    def place(self):
        position, steps = self.fold._position, self.norm.steps
        capped = [(step, index) for step, index in position.taken.elements() if steps[step].next[index].max]
        return Location(position.state, tuple(sorted(capped)))

    def atoms(self, kind):
        if kind.kind == "digest":
            return list(self.digests)
        return [each for each in self.small.listed(kind) if kind.kind != "member" or each in self.members]

    def anything(self, kind):
        """A value of the right type, which may well be illegal."""
        chance = self.chance
        match kind.kind:
            case "set":
                return [each for each in self.atoms(kind.item) if chance.random() < 0.7]
            case "map":
                return {
                    key: self.anything(kind.item) for key in self.atoms(kind.key) if chance.random() < 0.95
                }
            case "record":
                return {name: self.anything(part) for name, part in kind.fields.items()}
            case "list":
                return [self.anything(kind.item) for _ in range(chance.randint(0, min(kind.length, 3)))]
            case "attachment":
                return FILE
            case "int" if kind.places:
                return float(Decimal(chance.choice(NUMBERS)).scaleb(-chance.randint(0, kind.places)))
            case "int" | "bool":
                return chance.choice(NUMBERS if kind.kind == "int" else [False, True])
            case "text" | "json" | "schema":
                return {} if kind.kind == "schema" else ""
        return chance.choice([*self.atoms(kind) * 3, None])

    def fitting(self, schema):
        chance = self.chance
        if options := schema.get("enum") or schema.get("anyOf"):
            return chance.choice(options) if "enum" in schema else self.fitting(chance.choice(options))
        match schema.get("type"):
            case "integer":
                return chance.randint(schema["minimum"], min(schema["maximum"], schema["minimum"] + 4))
            case "number":
                near = min(schema["maximum"], round(schema["minimum"] + chance.randint(0, 40) / 10, 6))
                return chance.choice([near, near, schema["minimum"], schema["maximum"]])
            case "boolean":
                return chance.random() < 0.5
            case "array" if "uniqueItems" not in schema and "maxItems" in schema:
                return [self.fitting(schema["items"]) for _ in range(chance.randint(0, schema["maxItems"]))]
            case "object" if schema.get("required") == list(FILE):
                return FILE
            case "array":
                items = schema["items"].get("enum", [])
                return [each for each in items if "minItems" in schema or chance.random() < 0.7]
            case "object" if "properties" in schema:
                return {name: self.fitting(each) for name, each in schema["properties"].items()}
        return example(schema)

    def same(self, term, value, kind):
        small = self.small
        match kind.kind:
            case "set":
                return small.all(
                    small.logic.equal(small.has(term, each), each in value)
                    for each in small.listed(kind.item)
                )
            case "map":
                return small.all(
                    self.same(
                        small.lookup(term, key, kind.item), value.get(key, kind.item.default), kind.item
                    )
                    for key in small.listed(kind.key)
                )
            case "record":
                return small.all(
                    self.same(term[name], value[name], part) for name, part in kind.fields.items()
                )
            case "list":
                items = (self.same(*both, kind.item) for both in zip(term.items, value.items, strict=False))
                return small.all([self.same(term.size, value.size, INT), *items])
        return small.equal(term, self.digests.get(value, value) if kind.kind == "digest" else value, kind)

    def said(self, link, member, row):
        columns = link.step.columns
        return self.small.all(
            self.same(link.replies.cell(member, name, kind), row.get(name, kind.default), kind)
            for name, kind in columns.items()
            if kind.kind not in OPAQUE
        )

    def everywhere(self, event):
        for fold in (self.fold, *self.views.values()):
            event(fold)

    def visit(self):
        fold, step, visit = self.fold, self.fold.step, self.fold.visit
        link = self.runs.visits[self.place()]
        while fold.step and fold.visit == visit:
            turn, speakers = fold.turn, list(fold.speakers)
            for member in self.chance.sample(speakers, len(speakers)):
                if self.chance.random() < 0.1:
                    continue
                if fold.phase == "commit":
                    self.everywhere(lambda each, member=member: each.commit(member, "sealed"))
                else:
                    any(self.attempt(link, member) for _ in range(6))
            if fold.turn == turn:
                self.everywhere(Fold.timeout)
            for view in self.views.values():
                assert (view.turn, view.step, view.end) == (fold.turn, fold.step, fold.end)
                assert list(view.speakers) == list(fold.speakers)
        table = fold._scope.values[step.name]
        self.digests[table.digest] = link.replies.digest
        self.honest -= {said.member for said in fold.history if said.act == "silent"}
        self.pins += [self.said(link, m, table.rows.get(m, {"act": "silent"})) for m in self.members]

    def attempt(self, link, member):
        fold, step = self.fold, self.fold.step
        schema = fold.menu(member).to_json_schema()
        assert self.views[member].menu(member).to_json_schema() == schema
        if schema["anyOf"] and self.chance.random() < 0.75:
            fields = self.fitting(schema)
            name = fields.pop("act")
        else:
            name = self.chance.choice(list(step.acts))
            fields = {field: self.anything(kind) for field, kind in step.acts[name].fields.items()}
        act = step.acts[name]
        dutiful = _accepts(fold.check, member, name, fields)
        assert _accepts(self.views[member].check, member, name, fields) == dutiful
        assert not dutiful or Draft202012Validator(schema).is_valid({"act": name, **fields})
        row = read_fields(fold.universe, act, fields)
        well_meant = dutiful and all(made.run(self.scope(), {**row, "me": member}) for made in act.should)
        shares = fold.split(member, name, fields)
        accepted = _accepts(fold.act, member, name, fields)
        for reader, view in self.views.items():
            seen = fields if shares is None else shares.get(reader, {})
            assert _accepts(view.act, member, name, seen) == accepted
        if not accepted and not any(kind.kinds & {"map", "json"} for kind in act.fields.values()):
            self.refusals += 1
            tried = [*self.pins, link.fact, self.said(link, member, row | {"act": name})]
            assert self.runs.logic.solve(tried, EFFORT)[0] == "unsat", "z3 allows what the fold refused"
        if accepted and not well_meant:
            self.honest.discard(member)
        return accepted

    def compare(self):
        """The solver must allow this run, and agree on each claim and on who has each effect."""
        fold, runs, logic, scope = self.fold, self.runs, self.runs.logic, self.scope()
        for member, view in self.views.items():
            assert view.effects(member) == fold.effects(member)
            assert view.values() == fold.values()
        (state,) = [state for state in runs.ends if state.location == self.place()]
        honesty = [logic.equal(runs.honest(member), member in self.honest) for member in self.members]
        answer, model = logic.solve(
            [*self.pins, *honesty, *runs.root.facts, *runs.world, *state.facts], EFFORT
        )
        assert answer == "sat", "z3 does not allow what the fold did"
        claims = [made for claim in self.norm.compiled.claims.values() for made in (*claim.given, claim.then)]
        owners = [effect.who for effect in self.norm.ends[fold.end]]
        for made in (*claims, *owners, *self.norm.compiled.public.values()):
            agreed = self.same(made.run(state.scope, {}), value := made.run(scope, {}), made.type)
            assert z3.is_true(model.eval(logic.term(agreed), True)), (made.source, plain(value))
        return fold.end


def _accepts(method, *args):
    try:
        method(*args)
    except Illegal:
        return False
    return True


def judge(norm, thorough=False):
    """Ask both scopes about each claim. Counts what is proved and what is refuted, which must not overlap."""
    counts, judging = Counter(), Checker(norm, 3600)
    for name, claim in norm.compiled.claims.items():

        def fails(scope, claim=claim):
            return scope.all(
                [*(made.run(scope, {}) for made in claim.given), scope.negate(claim.then.run(scope, {}))]
            )

        question = Query(fails, needs_world(norm, claim))
        story = judging._search(question, (3,)).story
        proved = judging._impossible(question, thorough and bool(story))
        assert not (proved and story), f"`{name}` is proved, and yet: {story}\n{norm.text}"
        counts["proved" if proved else "refuted" if story else "unknown"] += 1
    return counts


SWAPS = [
    *[
        (" >= ", " > "),
        (" >= ", " <= "),
        (" <= ", " < "),
        (" > ", " >= "),
        (" == ", " != "),
        (" != ", " == "),
    ],
    *[(" and ", " or "), (" or ", " and "), ("all(", "any("), ("any(", "all("), (" not in ", " in ")],
    *[("3 * ", "2 * "), ("2 * ", "3 * "), ("honest(m) and ", ""), (" if honest(s)", ""), ("max(", "min(")],
    *[(" * ", " + "), (" + ", " - "), ("sum(", "max("), (", 2)", ", 1)"), ("decimal(0", "decimal(-1")],
]


def mutants(version=1):
    for norm in norms(version):
        text = re.sub(r'(?m)about = "[^"]*"|#.*$', lambda m: 'about = ""' * (m[0][0] != "#"), norm.text)
        for old, new in SWAPS:
            yield from (text[: m.start()] + new + text[m.end() :] for m in re.finditer(re.escape(old), text))


GRAMMAR = {
    "bool": [
        *["<int> <= <int>", "<int> == <int>", "<int> < <int>"],
        *["<who> == <who>", "<who> in <whos>", "<when> in <whens>"],
        *["<when> < <when>", "<when> <= <when>", "<whos> <= <whos>", "<whens> == <whens>", "<int> in <ints>"],
        *["<hue> == <hue>", "<hue> in <hues>"],
        *["not (<bool>)", "(<bool>) or (<bool>)", "implies(<bool>, <bool>)"],
        *["all(<bool> for m in <whos>)", "any(<bool> for s in <whens>)"],
        *["does(<who>, 'pay')", "ask[<who>].sure"],
    ],
    "int": [
        *["limit", "1", "0", "len(<whos>)", "len(<whens>)", "len(<ints>)", "len(<hues>)", "weight[<who>]"],
        *["ask[<who>].price", "pick.share[<who>]", "(<int> - <int>)", "2 * <int>", "min(<int>, <int>)"],
        *["sum(<int> for m in <whos>)", "max(<int> for m in <whos>)"],
        *["min(<int> for s in <whens>)", "turns(<who>)"],
        *["sum(<ints>)", "max(<ints>)", "does(<who>, 'pay').amount", "(<int> if <bool> else <int>)"],
    ],
    "who": ["chair", "m", "m", "ask[<who>].friend", "argmax(<int> for m in <whos>)"],
    "when": ["pick.slot", "s", "s", "min(<whens>)", "max(<whens>)", "argmax(<int> for s in <whens>)"],
    "hue": ["ask[chair].colour", "ask[<who>].colour", "argmax(<int> for c in <hues>)"],
    "whos": [
        *["members", "everyone", "pick.team", "{<who>, <who>}", "{m for m in <whos> if <bool>}"],
        *["(<whos> | <whos>)", "(<whos> - <whos>)", "{<who> for m in <whos>}", "(<whos> if <bool> else [])"],
    ],
    "whens": [
        "slots",
        "ask[<who>].free",
        "{<when>}",
        "(<whens> & <whens>)",
        "{s for s in <whens> if <bool>}",
    ],
    "ints": ["{1, limit}", "{<int>, <int>}", "{<int> for m in <whos>}"],
    "hues": ["Colour", "{<hue> for m in <whos>}"],
}


GRAMMAR_2 = {
    "bool": [
        *["<number> <= <number>", "<number> == <number>", "<number> < <number>", "<number> in <numbers>"],
        *["<who> == <who>", "<size>.wide", "<numbers> <= <numbers>", "does(<who>, 'ship')", "honest(<who>)"],
        *["not (<bool>)", "(<bool>) or (<bool>)", "implies(<bool>, <bool>)", "order.act == 'place'"],
        *["all(<bool> for m in members)", "any(<bool> for x in <lines>)", "<line>.tags <= <line>.tags"],
        "min(ask[<who>].times) < max(slots)",
    ],
    "number": [
        *[
            "limit",
            "budget",
            "rate",
            "0",
            "2",
            "0.5",
            "12.50",
            "order.total",
            "ask[<who>].tip",
            "turns(<who>)",
        ],
        *["<line>.count", "<line>.price", "<size>.kilos", "len(<lines>)", "cost(<lines>)", "sum(fees)"],
        *["(<number> - <number>)", "limit * <number>", "rate * <number>", "<number> * <line>.count"],
        *["round(<number>, 1)", "round(<number>)", "min(<number>, <number>)", "sum(<numbers>)"],
        *["sum(<number> for m in members)", "sum(<number> for x in <lines> if <bool>)", "max(order.extras)"],
        *[
            "min(<number> for x in <lines>)",
            "count(x for x in <lines> if <bool>)",
            "len({t for t in ask[<who>].times})",
        ],
        *[
            "does(<who>, 'pay').amount",
            "sum(does(<who>, 'pay').amount)",
            "(<number> if <bool> else <number>)",
        ],
    ],
    "numbers": ["{1, rate}", "{x for x in fees}", "{<number> for x in <lines>}", "(<numbers> | <numbers>)"],
    "who": ["winner", "winner", "m", "m", "chair", "argmax(<number> for m in members)"],
    "line": ["order.line", "x", "x", "does(<who>, 'ship').line", "(<line> if <bool> else <line>)"],
    "lines": ["ask[winner].lines", "ask[<who>].lines", "(<lines> if <bool> else <lines>)"],
    "size": ["ask[winner].size", "<line>.size", "pick.parcels[<who>]"],
}


def random_claims(seed, count, version=1):
    """A norm with claims drawn from the whole grammar."""
    chance, claims = random.Random(seed), []
    base, grammar = (BASE, GRAMMAR) if version == 1 else (TRADE.partition("[prove")[0], GRAMMAR_2)

    def expand(symbol, depth):
        options = grammar[symbol]
        leaves = [each for each in options if "<" not in each] or options[:1]
        return re.sub(
            r"<(\w+)>", lambda m: expand(m[1], depth - 1), chance.choice(options if depth > 0 else leaves)
        )

    while len(claims) < count:
        claim = f'\n[prove.c{len(claims)}]\nthen = "{expand("bool", chance.randint(2, 4))}"\n'
        with suppress(NormError):  # it uses a loop's variable outside the loop, or is too long
            Norm.parse(base + claim)
            claims.append(claim)
    return Norm.parse(base + "".join(claims))


def main(version):
    print(f"version {version}")
    known, ends, refusals = norms(version), set(), 0
    for seed in range(1000):
        run = Run(norm := known[seed % len(known)], seed)
        ends.add((norm.name, run.compare()))
        refusals += run.refusals
    print(f"1,000 runs of {len(known)} norms agree: {len(ends)} ends, {refusals} refused moves", flush=True)
    counts, texts = Counter(), list(mutants(version))
    for text in random.Random(1).sample(texts, min(130, len(texts))):
        with suppress(NormError):
            counts += judge(Norm.parse(text), thorough=True) + Counter(norms=1)
    print("mutants:", dict(counts), flush=True)
    counts = Counter()
    for seed in range(20):
        counts += judge(norm := random_claims(seed, 10, version), thorough=True)
        for run in range(5):
            Run(norm, run).compare()
    print("random claims:", dict(counts), flush=True)


if __name__ == "__main__":
    for version in map(int, sys.argv[1:] or "12"):
        main(version)
