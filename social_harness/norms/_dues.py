"""What an end asks of one member, and by which act that member consented to it."""

from typing import Any, NamedTuple

from social_harness.norms._language._parts import EffectSpec
from social_harness.norms._language._scope import SILENT, Scope, Table


class Due(NamedTuple):
    """An effect that one member's harness should carry out, if its own policy agrees."""

    do: str
    args: dict[str, Any]
    counterparties: list[str]
    """The other members whom the args name."""
    consent: str | None
    """The act by which the member consented, or should have: "step.act", or "open" for the opening."""
    visit: int | None
    """The visit in which the member consented: 0 for the opening, and None if it did not."""
    number: int = 0
    """Its place among all the effects of the end."""


def due_of(member: str, effect: EffectSpec, number: int, scope: Scope, opener: str) -> Due:
    """An effect with its args worked out for one of its owners."""
    args = {name: expr.type.write(expr.run(scope, {"me": member})) for name, expr in effect.args.items()}
    named: set[str] = set()
    for name, expr in effect.args.items():
        expr.type.map(args[name], member=named.add)
    given = [
        (visit, each)
        for each in effect.consent
        if (visit := _visit_of_consent(member, each, scope, opener)) is not None
    ]
    counterparties = sorted(named - {member})
    if not given:
        return Due(effect.do, args, counterparties, next(iter(effect.consent), None), None, number)
    visit, consent = max(given)
    return Due(effect.do, args, counterparties, consent, visit, number)


def _visit_of_consent(member: str, consent: str, scope: Scope, opener: str) -> int | None:
    """The visit in which the member gave this consent, if that was its latest act in that step."""
    if consent == "open":
        return 0 if member == opener else None
    step, _, act = consent.partition(".")
    table: Table = scope.values[step]
    return table.visit if table.rows.get(member, SILENT)["act"] == act else None
