"""Norms that are built to use up time or memory.

`python -m tests.norms.hostile` prints what refusing each one costs, in a fresh process.
"""

import resource
import subprocess
import sys
import time

from social_harness.norms import Norm, NormError, check
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold
from tests.norms.writing import BASE, changed


def defining(*lines, guard="d0 > 0"):
    return changed("pick[chair].act == 'take'", guard, more="[define]\n" + "\n".join(lines))


def chain(count, link, last, key="d{}"):
    return [
        *(f'"{key.format(i)}" = "{link.format(i + 1)}"' for i in range(count)),
        f'"{key.format(count)}" = "{last}"',
    ]


def looping(count):
    edges = "".join(f'{{ if = "limit > {i}", go = "ask", max = 100 }},' for i in range(count))
    return changed('next = [{ go = "pick" }]', f'next = [{edges} {{ go = "pick" }}]')


def recording(*records):
    return SECOND + changed('Slot = "date-time"', ", ".join([*records, 'Slot = "date-time"']))


SECOND = "version = 2\n"
STEP = '[steps.s{}]\nby = "chair"\nwithin = "1m"\nacts.a = {{}}\nnext = [{{ go = "done" }}]\n'
CUBE = "all(all(all(weight[a] + weight[b] > weight[c] for a in members) for b in members) for c in members)"
SCHEMA = "{'$defs': {'a': {'items': {'$ref': '#/$defs/a'}}}, '$ref': '#/$defs/a'}"

# Each with words from the reason that it must get.
HOSTILE = {
    "huge": (lambda: BASE + "#" * 20_000_000, "at most 32,768 bytes"),
    "nested arrays": (lambda: BASE + "x = " + "[" * 15_000 + "]" * 15_000, "nested too deeply"),
    "nested tables": (lambda: BASE + "x = " + "{a=" * 7000 + "1" + "}" * 7000, "nested too deeply"),
    "dotted key": (lambda: BASE + "a." * 15_000 + "a = 1", "dots"),
    "dotted keys": (
        lambda: BASE + "".join(f"k{i}." + "a." * 199 + "a=1\n" for i in range(75)),
        "nested too deeply",
    ),
    "long number": (lambda: BASE + "x = " + "9" * 30_000, "TOML"),
    "long expression": (lambda: defining(f'd0 = "{"1 + " * 5000}1"'), "over 500 characters"),
    "brackets": (lambda: defining(f'd0 = "{"(" * 240}1{")" * 240}"'), "not an expression"),
    "minus signs": (lambda: defining(f'd0 = "{"-" * 490}1"'), "levels"),
    "power": (lambda: defining('d0 = "9 ** 9 ** 9 ** 9"'), "not part of the language"),
    "squaring": (lambda: defining('d0 = "limit * limit"'), "plain number"),
    "code": (lambda: defining("""d0 = "__import__('os').getpid()" """), "must follow a step|not part of"),
    "dunder": (lambda: defining('d0 = "limit.__class__"'), "there is no step"),
    "lambda": (lambda: defining('d0 = "(lambda: 1)()"'), "not part of the language"),
    "recursion": (lambda: defining('d0 = "d0 + 1"'), "in terms of itself"),
    "mutual recursion": (
        lambda: defining('d0 = "f(1)"', '"f(x)" = "g(x)"', '"g(x)" = "f(x)"'),
        "in terms of itself",
    ),
    "growing types": (
        lambda: defining('d0 = "f(1)"', '"f(x)" = "f({m: x for m in members})"'),
        "in terms of itself",
    ),
    "doubling": (lambda: defining(*chain(40, "d{0} + d{0}", "1")), "parts or 48 levels"),
    "doubling calls": (
        lambda: defining(*chain(20, "d{0}(d{0}(x))", "x", "d{}(x)"), guard="d0(1) > 0"),
        "parts",
    ),
    "long chain": (lambda: defining(*chain(1500, "d{}", "1")), "levels"),
    "four loops": (lambda: defining(guard=f"all({CUBE} for d in members)"), "more than 3 loops"),
    "many steps": (lambda: BASE + "".join(map(STEP.format, range(300))), "at most 64 steps"),
    "endless max": (
        lambda: changed('{ go = "pick" }', '{ go = "ask", max = 9999999 }, { go = "pick" }'),
        "from 1 to 100",
    ),
    "recursive schema": (lambda: changed('"bool"', f'"json({SCHEMA})"'), "recursive"),
    "many paths": (lambda: looping(40), "more than 1,000 steps"),
    "costly in a large group": (lambda: defining(guard=CUBE), "operations"),
    "squares of squares": (
        lambda: SECOND + defining(*chain(9, "d{0} * d{0}", "limit")),
        "more than 16 numbers",
    ),
    "squaring calls": (
        lambda: SECOND + defining('d0 = "f(f(f(f(f(f(f(limit)))))))"', '"f(x)" = "x * x"'),
        "more than 16 numbers",
    ),
    "squaring loops": (
        lambda: SECOND + defining(*chain(5, "max(x * x for x in [d{}])", "limit")),
        "more than 16 numbers",
    ),
    "huge exponent": (lambda: SECOND + defining('d0 = "1e999999999"'), "write it like 12.50"),
    "lists of lists": (
        lambda: SECOND + changed('"bool"', '"list_of(list_of(list_of(bool, 100), 100), 100)"'),
        "more than 1,000 values",
    ),
    "recursive record": (lambda: recording('R0 = { next = "list_of(R0, 1)" }'), "in terms of itself"),
    "doubling records": (
        lambda: recording(
            *(f'R{i} = {{ a = "R{i + 1}", b = "R{i + 1}" }}' for i in range(30)), 'R30 = { a = "bool" }'
        ),
        "parts|values",
    ),
    "lists from lists": (
        lambda: (
            SECOND
            + changed(
                '"bool"',
                '"list_of(bool, 1)"',
                text=defining(
                    *chain(
                        9,
                        "ask[chair].sure if any(x for x in d{} if x) else ask[chair].sure",
                        "ask[chair].sure",
                    ),
                    guard="any(d0)",
                ),
            )
        ),
        "parts",
    ),
}


def refusal(text):
    """Why a norm is turned away when it is loaded, checked or opened with 2,000 members."""
    members = [f"m{number}" for number in range(2000)]
    params = {"slots": [], "tags": [], "limit": 1, "weight": dict.fromkeys(members, 1)}
    try:
        if not (report := check(norm := Norm.parse(text))).ok:
            return report.summary
        Fold(norm, {"chair": ["ada"], "members": members}, params, "ada")
    except (NormError, Illegal) as error:
        return str(error)
    return ""


def main():
    for name in sys.argv[1:]:
        text, began = HOSTILE[name][0](), time.process_time()
        assert refusal(text)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name:24} {time.process_time() - began:.2f} s CPU {peak_mb:4.0f} MB")
    for name in () if sys.argv[1:] else HOSTILE:
        subprocess.run([sys.executable, "-m", __spec__.name, name], check=True)


if __name__ == "__main__":
    main()
