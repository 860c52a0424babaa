"""An offer of times that waits for the principal. Nothing is held meanwhile, so some of the times may go.

A list then loses those times, and is sent without a second question. A binding choice names only one, so the
principal is asked about all that could take its place.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from social_harness._exposure import Among, Exactly, Exposure, Prospect
from social_harness._moves import Menu, Option
from social_harness.firewall._guards._guard import Proposal
from social_harness.firewall._guards._time._guard import RELEASE, TimeGuard, promised_by


def binding(guards: Sequence[TimeGuard], proposal: Proposal) -> TimeGuard | None:
    """The guard of the one time that a move has booked at once, if it is such a move."""
    return next((guard for guard in guards if guard.is_binding(proposal)), None)


def with_reserves(guard: TimeGuard, choice: Proposal, legal: Option, of_any_choice: Exposure) -> Proposal:
    """A binding choice as the principal is asked about it: with every time that we could choose instead."""
    chosen = Exactly(choice.held[0])
    reserves = Among(tuple(sorted(guard.best_first(promised_by(legal)))))
    timed = {name for each in choice.exposure or () for name, arg in each.args.items() if arg == chosen}

    def widened(prospect: Prospect) -> Prospect:
        names = () if prospect.do == RELEASE else timed
        return replace(prospect, args={**prospect.args, **dict.fromkeys(names, reserves)})

    return choice._replace(exposure=list(map(widened, of_any_choice)))


async def still_free(
    guards: Sequence[TimeGuard], approved: Proposal, narrow: Callable[[], Awaitable[Menu]], until: float
) -> Mapping[str, Any]:
    """The fields of an approved offer, without the times that `narrow` no longer leaves on the menu."""
    option, fields, held = approved.option, approved.fields, approved.held
    name = option.holds or ""
    is_timed = held and any(len(guard.slots(held)) == len(held) for guard in guards)
    if not (is_timed and isinstance(fields[name], list)):
        return fields
    for guard in guards:
        await guard.outwait_holders(held, until)
    fresh = (await narrow()).options.get(option.act)
    free = set(promised_by(fresh) if fresh else ())
    left = [value for value in held if value in free]
    if not left and (chooser := binding(guards, approved)):
        bounds = (arg for each in approved.exposure or () for arg in each.args.values())
        left = chooser.best_first(free.intersection(value for arg in bounds for value in arg.listed()))[:1]
    return {**fields, name: left}
