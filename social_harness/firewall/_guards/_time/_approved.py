"""An offer of times that waits for the principal. Nothing is held meanwhile, so some of the times may go.

A list then loses those times, and is sent without a second question. A binding choice names only one, so the
principal is asked about all that could take its place. The principal may also strike out times, which are
then treated as if they had gone.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from social_harness._exposure import Among, Exactly, Exposure, Prospect, Unbounded
from social_harness._json import leaves
from social_harness._moves import Menu, Option
from social_harness._times import STAMP
from social_harness.firewall._context import Context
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


def choices(guards: Sequence[TimeGuard], asked: Proposal) -> list[str]:
    """The times of an offer that the principal may grant in part.

    There are none if the norm itself asks for the approval, since that signature is of the exact move. Nor
    are there any if the move could take a time by some other way than the list.
    """
    option = asked.option
    can_shrink = option.held and option.held.can_be_empty_list() and not option.needs_approval
    if not (can_shrink and _is_list_of_times(guards, asked)):
        return []
    chooser = binding(guards, asked)
    times = {*asked.held, *(_reserves(chooser, asked) if chooser else ())}
    are_stamps = all(isinstance(each, str) and STAMP.fullmatch(each) for each in times)
    return sorted(times) if are_stamps and takes_only(guards, asked, times) else []


def takes_only(guards: Sequence[TimeGuard], proposal: Proposal, times: Collection[Any]) -> bool:
    """Whether these are all the times that a move offers or can have booked, and it names none elsewhere."""
    others = [value for name, value in proposal.fields.items() if name != proposal.option.holds]
    if any(guard.slots(leaves(others)) for guard in guards):
        return False
    taken = set(proposal.held)
    for prospect in proposal.exposure or ():
        for guard in guards if prospect.consented and prospect.do != RELEASE else ():
            if guard.handles(prospect.do) and any(
                isinstance(arg, Unbounded) for arg in prospect.args.values()
            ):
                return False
            taken.update(guard.times_in(prospect))
    return taken <= set(times)


def limited(legal: Menu, option: Option, only: Collection[str]) -> Menu:
    """The menu with only these times for an act. The guards then find the best of those, not of all."""
    held = legal.options[option.act].held
    return legal.restrict(option.act, option.holds or "", held and held.keeping(only.__contains__))


def without_stale_costs(context: Context, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a negotiation, a cost for a time that is no longer offered would tell that the time is free."""
    if context.invitation.known_as != "meeting" or "costs" not in fields:
        return fields
    costs = zip(context.params["slots"], fields["costs"], strict=False)
    return {**fields, "costs": [cost if slot in fields["free"] else 0 for slot, cost in costs]}


def _is_list_of_times(guards: Sequence[TimeGuard], offer: Proposal) -> bool:
    held = offer.held
    is_timed = held and any(len(guard.slots(held)) == len(held) for guard in guards)
    # A menu that leaves the times to the speaker does not say which of them are still free.
    is_listed = is_timed and any(promised_by(offer.option))
    return bool(is_listed) and isinstance(offer.fields[offer.option.holds or ""], list)


def _reserves(guard: TimeGuard, asked: Proposal) -> set[Any]:
    """The times that `with_reserves` has put to the principal."""
    bounds = (arg for each in asked.exposure or () for arg in each.args.values() if isinstance(arg, Among))
    return set(guard.slots(value for arg in bounds for value in arg.listed()))


async def still_free(
    guards: Sequence[TimeGuard], approved: Proposal, narrow: Callable[[], Awaitable[Menu]], until: float
) -> Mapping[str, Any]:
    """The fields of an approved offer, without the times that `narrow` no longer leaves on the menu."""
    option, fields, held = approved.option, approved.fields, approved.held
    name = option.holds or ""
    if not _is_list_of_times(guards, approved):
        return fields
    for guard in guards:
        await guard.outwait_holders(held, until)
    fresh = (await narrow()).options.get(option.act)
    free = set(promised_by(fresh) if fresh else ())
    left = [value for value in held if value in free]
    if not left and (chooser := binding(guards, approved)):
        left = chooser.best_first(free & _reserves(chooser, approved))[:1]
    return {**fields, name: left}
