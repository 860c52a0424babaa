"""A norm in plain language, and as a diagram. Both come from the compiled norm, not from its comments."""

import re
from collections.abc import Iterator
from typing import Any

from social_harness._files import FilePath
from social_harness._text import printable
from social_harness.norms._language._parts import ActSpec, Edge, Step
from social_harness.norms._norm import Norm, as_norm

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_MODES = {
    "together": "at the same time",
    "turns": "one at a time",
    "sealed": "at the same time, committing before any answer is opened",
}


def describe(norm: Norm | FilePath) -> str:
    """Who takes part, what each may say and when, and what follows. The author's own words are in quotes."""
    return "\n".join(printable(re.sub(r"\s*\n\s*", " ", line)) for line in _lines(as_norm(norm)))


def diagram(norm: Norm | FilePath) -> str:
    """The steps and ends as a Mermaid flowchart."""
    norm = as_norm(norm)
    nodes = {name: f"n{index}" for index, name in enumerate([*norm.graph.steps, *norm.ends])}
    lines = ["flowchart TD", f"  start((open)) --> {nodes[norm.graph.start]}"]
    for name, step in norm.graph.steps.items():
        who = "a wait" if step.waits else f"by {_label(step.by.source)}"
        lines.append(f'  {nodes[name]}["{_label(name)}<br>{who}"]')
    lines += [f'  {nodes[name]}(["{_label(name)}"])' for name in norm.ends]
    for name, step in norm.graph.steps.items():
        for edge in step.next:
            label = f'|"{_label(when)}"|' if (when := _when(step, edge)) else ""
            lines.append(f"  {nodes[name]} -->{label} {nodes[edge.go]}")
    return "\n".join(lines)


def _label(text: str) -> str:
    """Anything that Mermaid or a page could act on becomes an entity code."""
    return re.sub(r"[^A-Za-z0-9 _.,=!'()\[\]+-]", lambda found: f"#{ord(found[0])};", " ".join(text.split()))


def _quoted(about: str) -> str:
    """The author's own words, in quotes and after a space, or nothing if there are none."""
    return f' "{about.strip()}"' if about.strip() else ""


def _lines(norm: Norm) -> Iterator[str]:
    compiled = norm.compiled
    yield f"{norm.name}{':' if norm.about.strip() else ''}{_quoted(norm.about)}"
    yield ""
    roles = (f"{role} ({'one' if count == 'one' else 'one or more'})" for role, count in norm.roles.items())
    yield f"Members: {', '.join(roles)}. It is opened by {norm.opener or 'any of them'}."
    for name, fields in compiled.records.items():
        yield f"  Each {name} has {', '.join(f'{field}: {domain}' for field, domain in fields.items())}"
    for name, domain in compiled.params.items():
        default = f", by default {compiled.defaults[name].source}" if name in compiled.defaults else ""
        yield f"  It takes {name}: {domain.source}{default}"
    yield from (f"  It opens only if {condition.source}" for condition in compiled.require)
    yield from (f"  Here {name} means {source}" for name, source in compiled.definitions.items())
    for step in (norm.graph.steps | dict(norm.steps)).values():
        yield ""
        yield from _step(step)
    for end, effects in norm.ends.items():
        yield ""
        yield f"End {end}." + ("" if effects else " Nothing changes.")
        for effect in effects:
            args = ", ".join(f"{name}={made.source}" for name, made in effect.args.items())
            ground = (
                f"having agreed by {' or '.join(effect.consent)}"
                if effect.consent
                else "only under a standing authority"
            )
            yield f"  {effect.who.source}: {effect.do}({args}), {ground}"
    if compiled.claims:
        yield from ("", "Claims, which `social-harness norm check` proves or refutes:")
    for name, claim in compiled.claims.items():
        given = " and ".join(
            f"({made.source})" if len(claim.given) > 1 else made.source for made in claim.given
        )
        yield f"  {name}: {f'if {given}, then ' if given else ''}{claim.then.source}{_quoted(claim.about)}"


def _step(step: Step) -> Iterator[str]:
    yield f"Step {step.name}.{_quoted(step.about)}"
    who = f"{step.by.source} gets a turn" if step.single else f"{step.by.source} answer {_MODES[step.mode]}"
    yield (
        f"  Everyone waits for {_length(step.within)}."
        if step.waits
        else f"  {who}, {_deadline(step.within)}."
    )
    if step.private:
        readers = (
            "each member sees only its own entry" if step.to == "each" else f"only {step.to} sees the fields"
        )
        yield f"  Everyone sees which act was used, but {readers}."
    for act in step.acts.values():
        yield from _act(act)
    for edge in step.next:
        yield f"  Then {edge.go}" + (f", {when}." if (when := _when(step, edge)) else ".")


def _act(act: ActSpec) -> Iterator[str]:
    fields = ", ".join(f"{rule.field}: {rule.expr.source}" for rule in act.rules if rule.field)
    yield f"  May say {act.name}{f'({fields})' if fields else ''}.{_quoted(act.about)}"
    for rule in act.rules:
        if not rule.field:
            yield f"    {'Everyone' if rule.public else 'Its own harness'} checks that {rule.expr.source}"
    yield from (f"    An honest member says it only if {made.source}" for made in act.should)
    if act.approval:
        yield "    It needs the principal's approval."
    if act.holds:
        yield f"    Its harness reserves what is in {act.holds}."


def _when(step: Step, edge: Edge) -> str:
    """The condition under which an edge is taken, in words. It is empty for a step's only edge."""
    test = f"if {edge.test.source}" if edge.test else "" if edge is step.next[0] else "otherwise"
    cap = f"at most {'once' if edge.max == 1 else f'{edge.max} times'}" if edge.max else ""
    return ", ".join(filter(None, (test, cap)))


def _deadline(within: float | str | None) -> str:
    if within is None:
        return "with no deadline"
    return f"{'with' if isinstance(within, str) else 'within'} {_length(within)}"


def _length(within: Any) -> str:
    if isinstance(within, str):
        return f"as many seconds as the parameter {within} gives"
    unit = next((unit for unit, size in _UNITS.items() if not within % size), "second")
    count = within / _UNITS[unit]
    return f"{count:.15g} {unit}{'' if count == 1 else 's'}"
