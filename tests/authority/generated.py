"""Random norms in which money changes hands, and random moves from a turn's schema."""

import json
import random
import re
from contextlib import suppress
from functools import cache

from social_harness.norms import Norm, NormError

SPEAKERS = ["one", "two", "crowd"]


class _Writer:
    def __init__(self, chance):
        self.chance = chance
        self.steps = {f"s{n}": chance.choice(SPEAKERS) for n in range(chance.randint(1, 4))}
        self.private = {step for step in self.steps if chance.random() < 0.15}

    def member(self, step, me):
        if self.steps[step] != "crowd":
            return self.steps[step]
        return self.chance.choice(["top", f"{self.step()}[one].friend", *["me"] * 2 * me])

    def step(self, private=False):
        return self.chance.choice(
            [step for step in self.steps if private or step not in self.private] or ["s0"]
        )

    def number(self, depth, me=False):
        chance, step = self.chance, self.step(private=me)
        if depth <= 0 or chance.random() < 0.25:
            cell = f"{step}[{self.member(step, me)}]"
            return chance.choice([f"{cell}.n", f"{cell}.n", f"{cell}.k", "cap", str(chance.randint(0, 60))])
        a, b = self.number(depth - 1, me), self.number(depth - 1, me)
        return chance.choice(
            [
                *[f"({a} + {b})", f"({a} - {b})", f"({chance.randint(0, 3)} * {a})", f"(-{a})"],
                *[f"min({a}, {b})", f"max({a}, {b})", f"({a} if {self.truth(depth - 1)} else {b})"],
                f"sum({step}[m].n for m in {self.group()})",
                f"max({step}[m].n for m in {self.group()})",
                f"sum({{{step}[m].k for m in crowd}})",
                f"len({self.group()})",
                f"len({step}[one].tags | {step}[two].tags)",
                f"{step}[one].split[top]",
                f"{{m: {step}[m].n for m in {self.group()}}}[top]",
            ]
        )

    def group(self):
        step = self.step()
        said = f"{{m for m in crowd if {step}[m].act == 'say'}}"
        return self.chance.choice(
            ["crowd", said, f"{step}[one].team", f"({said} - {step}[two].team)", "{top}"]
        )

    def truth(self, depth):
        chance, step = self.chance, self.step()
        cell = f"{step}[{self.member(step, False)}]"
        if depth > 0 and chance.random() < 0.4:
            a, b = self.truth(depth - 1), self.truth(depth - 1)
            return chance.choice([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
        order = chance.choice(["<", "<=", "==", "!=", ">", ">="])
        return chance.choice(
            [
                *[f"{cell}.act == 'say'", f"{cell}.act != 'pass'", f"{cell}.flag", f"top in {self.group()}"],
                *[f"{self.number(depth)} {order} {self.number(0)}"] * 3,
                f"{self.number(0)} in {{{self.number(0)}, 5}}",
                f"all({step}[m].n <= cap for m in {self.group()})",
                f"{self.group()} <= {self.group()}",
            ]
        )

    def table(self, step, later):
        chance = self.chance
        fields = {
            "n": f"int({chance.choice(['0', '1', '-5'])}, {chance.choice(['cap', '1000', self.number(1)])})",
            "k": "one_of([1, 5, 400])",
            "flag": "bool",
            "friend": "maybe(crowd)",
            "team": "some_of(crowd)",
            "tags": "some_of(Tag)",
            "split": "{m: int(0, cap) for m in crowd}",
            "note": "text(2000)",
        }
        lines = [f"[steps.{step}]", f'by = "{self.steps[step]}"', 'within = "1m"']
        lines.append(f'mode = "{chance.choice(["together", "together", "turns", "sealed"])}"')
        if step in self.private:
            lines.append(f'to = "{chance.choice(["one", "two"])}"')
        lines += [f'acts.say.fields.{name} = "{domain}"' for name, domain in fields.items()]
        if chance.random() < 0.3:
            lines.append(f'acts.say.require = "n + k <= {self.number(1)}"')
        lines += ['acts.bid.fields.n = "int(0, 5000)"', "acts.pass = {}"]
        edges = [f'if = "{self.truth(2)}", go = "{chance.choice([*later, "done", "other"])}"']
        if chance.random() < 0.4:
            edges.append(f'if = "{self.truth(1)}", go = "{chance.choice(list(self.steps))}", max = 2')
        chance.shuffle(edges)
        edges.append(f'go = "{chance.choice([*later[:1] * 4, "done", "other"])}"')
        return "\n".join([*lines, f"next = [{', '.join(f'{{ {edge} }}' for edge in edges)}]"])

    def effect(self):
        chance, step = self.chance, self.step(private=True)
        who = self.steps[step] if self.steps[step] != "crowd" else chance.choice(["top", self.group()])
        consents = [f"{step}.{act}" for act in chance.sample(["say", "bid"], chance.randint(1, 2))]
        consents += chance.choice([[], [], ["open"], [f"{self.step()}.say"]])
        to = chance.choice(["one", "two", "top", f"{self.step()}[two].friend"])
        args = f'to = "{to}", amount = "{self.number(chance.randint(0, 2), me=True)}"'
        return f'{{ do = "pay", who = "{who}", consent = {json.dumps(consents)}, args = {{ {args} }} }}'

    def text(self):
        names = list(self.steps)
        ends = {end: [self.effect() for _ in range(self.chance.randint(1, 2))] for end in ("done", "other")}
        return "\n".join(
            [
                'norm = "generated"\nstart = "s0"\ntypes = { Tag = "name" }',
                'roles = { one = "one", two = "one", crowd = "many" }\nparams = { cap = "int(1, 2000)" }',
                f'define.top = "argmax({self.step()}[m].n for m in crowd)"',
                *(self.table(step, names[at + 1 :]) for at, step in enumerate(names)),
                "[ends]",
                *(f"{end} = [{', '.join(effects)}]" for end, effects in ends.items()),
            ]
        )


class _Writer2(_Writer):
    """Adds what version 2 of the language has."""

    def number(self, depth, me=False):
        chance, step = self.chance, self.step(private=me)
        if chance.random() < 0.5:
            return super().number(depth, me)
        cell = f"{step}[{self.member(step, me)}]"
        leaves = [f"{cell}.price", f"{cell}.line.count", "0.25", f"len({cell}.lines)", f"max({cell}.tips)"]
        leaves += [f"sum(x.count * x.price for x in {cell}.lines{chance.choice(['', ' if x.count > 2'])})"]
        if depth <= 0:
            return chance.choice(leaves)
        a, b = self.number(depth - 1, me), self.number(0, me)
        return chance.choice([*leaves, f"({a} * {b})", f"(cap * {a})", f"round({a}, 1)", f"round({a})"])

    def table(self, step, later):
        chance = self.chance
        table = re.sub(
            r"n = \"int\((.*?), (.*)\)\"(?=\nacts.say)",
            r'n = "int(\1, round(\2))"',
            super().table(step, later),
        )
        if chance.random() < 0.5:
            table = re.sub('to = "(one|two)"', 'to = "top"', table)
        fields = {"price": "decimal(-1.50, cap)", "line": "Line", "lines": "list_of(Line, 3)"}
        fields["tips"] = f"list_of(decimal(2.5, round({self.number(0)}, 2)), 2)"
        lines = [f'acts.say.fields.{name} = "{domain}"' for name, domain in fields.items()]
        return "\n".join([table, *lines])

    def text(self):
        text = super().text().replace('go = "other"', 'go = "pause"')
        line = 'Line = { count = "int(1, 4)", price = "decimal(0.05, cap)", to = "maybe(crowd)" }'
        text = text.replace('Tag = "name"', f'Tag = "name", {line}')
        return f'version = 2\n{text}\n[steps.pause]\nwait = "1m"\nnext = [{{ go = "other" }}]'


@cache
def norm(seed, version=1):
    """An unproved norm with the roles `one`, `two` and `crowd`, the parameter `cap` and the effect `pay`."""
    chance = random.Random(seed)
    while True:
        with suppress(NormError):
            return Norm.parse((_Writer if version == 1 else _Writer2)(chance).text())


def fitting(schema, chance, text=""):
    """A value that fits one of a turn's schemas. Numbers are often at their limits."""
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if "anyOf" in schema:
        return fitting(chance.choice(schema["anyOf"]), chance, text)
    match schema.get("type"):
        case "integer":
            low, high = schema.get("minimum", 0), schema.get("maximum", 10**6)
            return chance.choice(
                [low, high, chance.randint(low, high), chance.randint(low, min(high, low + 30))]
            )
        case "number":
            low, high = schema["minimum"], schema["maximum"]
            return chance.choice([low, high, min(high, round(low + chance.randint(0, 3000) / 100, 2))])
        case "array" if schema.get("maxItems") and "uniqueItems" not in schema:
            return [
                fitting(schema["items"], chance, text) for _ in range(chance.randint(0, schema["maxItems"]))
            ]
        case "boolean":
            return chance.random() < 0.5
        case "array":
            items = schema["items"].get("enum", ["red", "blue"] if schema.get("maxItems") != 0 else [])
            return [each for each in items if "minItems" in schema or chance.random() < 0.5]
        case "object":
            return {name: fitting(each, chance, text) for name, each in schema.get("properties", {}).items()}
        case "string":
            return text[: schema.get("maxLength")] or "x" * schema.get("minLength", 0)
    return None
