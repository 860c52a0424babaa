"""Takes out of an act the amounts and choices that we could not afford, so that an agent is not offered them.

This is a help to the agent, and no protection: every move is checked afterwards, whatever was offered. It
takes a cost to rise or fall steadily with each number, as a price does.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import Decimal
from itertools import product
from math import prod
from typing import Any

from social_harness._moves import AnyOfType, Attached, Choice, FreeText, Opaque, Option, Range, Values

TRIALS_MAX = 64  # combinations of choices, and of the ends of ranges

Fields = Mapping[str, Any]
Fits = Callable[[Fields], Awaitable[bool]]
"""Whether we can afford the act with these fields, whatever those that are left out turn out to be."""


async def affordable(option: Option, fits: Fits) -> Option | None:
    """The part of an act that we can afford, or None if there is none."""
    if option.consents and await fits({}):
        return option
    candidates = {
        name: values for name, field in option.fields.items() if (values := _candidates(field.domain))
    }
    while prod(map(len, candidates.values())) > TRIALS_MAX:
        del candidates[max(candidates, key=lambda name: len(candidates[name]))]
    trials = [dict(zip(candidates, values, strict=True)) for values in product(*candidates.values())]
    fitting = [fields for fields in trials if await fits(fields)]
    if not fitting:
        # Rules cannot read text, JSON or files, but any other field that we left open might have made it fit.
        untried = (field.domain for name, field in option.fields.items() if name not in candidates)
        return None if all(isinstance(each, FreeText | Opaque | Attached) for each in untried) else option
    narrowed: Option | None = option
    for name in candidates:
        domain = option.fields[name].domain
        if isinstance(domain, Range):
            kept: Values | None = await _affordable_range(name, domain, fitting, fits)
        else:
            kept = domain.keeping({fields[name] for fields in fitting}.__contains__)
        narrowed = narrowed and narrowed.restrict(name, kept)
    return narrowed


def _candidates(domain: Values) -> Sequence[Any]:
    match domain:
        case Range(low, high):
            return sorted({low, high})
        case Choice(values):
            return values
        case AnyOfType("boolean"):
            return False, True
    return ()


async def _affordable_range(name: str, whole: Range, fitting: Sequence[Fields], fits: Fits) -> Range:
    """From the end of the range that fits, as far as it goes with any of the other fields that fit."""
    ends = {fields[name] for fields in fitting}
    if ends == {whole.low, whole.high}:
        return whole
    start = good = ends.pop()
    last_place = Decimal(1).scaleb(-whole.places) if whole.places else 1
    for fields in fitting:
        bad = whole.low + whole.high - start
        step = last_place if bad > good else -last_place
        if not await fits({**fields, name: good + step}):
            continue
        while (steps := (bad - good) // step) > 1:
            middle = good + steps // 2 * step
            if await fits({**fields, name: middle}):
                good = middle
            else:
                bad = middle
    return Range(min(start, good), max(start, good), whole.places)
