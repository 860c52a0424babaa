"""Adds up the costs of a norm's expressions into a bound for a whole conversation.

The bound is a polynomial, as the compiler's costs are. An opening gives the sizes that make it a number.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from social_harness.norms._language._builtins import OPEN
from social_harness.norms._language._expr import Cost
from social_harness.norms._language._parts import ActRule
from social_harness.norms._norm import Norm


class Workload(NamedTuple):
    """The most work that a conversation under one norm can cause."""

    visit_cost: Cost
    """A bound for one visit to any step: every expression, once for each member who may run it."""
    visits_max: int
    growing_sorts: frozenset[str]
    """The sorts in which speakers can bring values that the opening did not list."""


@lru_cache(maxsize=128)
def workload(norm: Norm) -> Workload:
    """The workload of a norm that always ends."""
    compiled = norm.compiled
    growing = {"digest"}
    once = [*compiled.params.values(), *compiled.require, *compiled.public.values()]
    cost = Counter(compiled.shared_cost)
    for step in norm.steps.values():
        once += [step.by, *(edge.test for edge in step.next if edge.test)]
        once += [step.reader] if step.reader and step.to not in norm.roles else []
        for rule in step.rules():
            growing.update(_growing_sorts(rule))
            cost.update(rule.expr.cost if step.single else _for_each_member(rule.expr.cost))
    for effect in (effect for effects in norm.ends.values() for effect in effects):
        once.append(effect.who)
        for arg in effect.args.values():
            cost.update(arg.cost if effect.who.size == ("",) else _for_each_member(arg.cost))
    for expr in once:
        cost.update(expr.cost)
    cost["member",] += 1  # the fold's own bookkeeping
    return Workload(cost, int(norm.graph.longest(lambda step: 1)), frozenset(growing))


def _growing_sorts(rule: ActRule) -> Iterator[str]:
    """A field can bring new values if its domain is a whole type, or is one that readers cannot enforce."""
    if rule.field and (rule.expr.private_reads or OPEN in rule.expr.names):
        yield from (leaf.sort for leaf in rule.expr.type.leaves() if leaf.sort)


def _for_each_member(cost: Cost) -> Cost:
    return Counter({(*term, "member"): count for term, count in cost.items()})
