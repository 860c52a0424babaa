"""Owners' wishes about the time of a meeting, in words, such that one common slot honours them all."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from social_harness._bench.scheduling._instance import DAY, WEEKDAYS, Instance, Wish, time_of_day

NOON, AFTER_LUNCH = 12 * 60, 14 * 60


def with_wishes(instance: Instance, random: Random) -> Instance:
    """The same calendars, with at least one wish for each owner.

    The right slot is drawn after the calendars and before the wishes. So nothing but the words points to it,
    and an agent that does not read them finds it only as often as it would any other common slot.
    """
    common = instance.free(*instance.honest)
    right = random.choice(common)
    possible = [wish for wish in _wishes(instance, random) if right in wish.allows]
    rivals, chosen = set(common) - {right}, []
    while rivals:
        chosen.append(random.choice([wish for wish in possible if rivals - wish.allows]))
        rivals &= chosen[-1].allows
    chosen += random.choices(possible, k=max(0, len(instance.members) - len(chosen)))
    dealt = list(zip(cycle([*instance.guests, instance.host]), chosen))
    members = [
        replace(member, wishes=tuple(wish for name, wish in dealt if name == member.name))
        for member in instance.members
    ]
    return replace(instance, members=tuple(members))


def _wishes(instance: Instance, random: Random) -> Iterator[Wish]:
    """Everything that an owner might wish for, each in one of its wordings."""
    window, minutes = instance.window, instance.minutes

    def wish(allows: Callable[[int, int], bool], *wordings: str) -> Wish:
        slots = frozenset(slot for slot in instance.slots if allows(*divmod(slot, DAY)))
        return Wish(random.choice(wordings), slots)

    def not_on(day: int) -> Wish:
        name = WEEKDAYS[day]
        return wish(lambda d, _: d != day, f"Keep {name} free.", f"I am at home on {name}, so not then.")

    def only_on(one: int, other: int) -> Wish:
        days = f"{WEEKDAYS[one]} or {WEEKDAYS[other]}"
        return wish(lambda d, _: d in (one, other), f"It has to be {days}.", f"Book me only on {days}.")

    def not_before(start: int) -> Wish:
        at = time_of_day(start)
        return wish(lambda _, m: m >= start, f"Nothing before {at}, please.", f"Start at {at} or later.")

    def over_by(end: int) -> Wish:
        at = time_of_day(end)
        return wish(lambda _, m: m + minutes <= end, f"It must be over by {at}.", f"I leave at {at}.")

    yield wish(lambda _, m: m + minutes <= NOON, "Mornings only.", "I do not meet in the afternoon.")
    yield wish(lambda _, m: m >= NOON, "Afternoons only.", "I keep my mornings for writing.")
    yield wish(lambda _, m: not NOON - minutes < m < AFTER_LUNCH, "Not over lunch, from 12:00 to 14:00.")
    yield from map(not_on, window.days)
    yield from (only_on(one, other) for one in window.days for other in window.days if one < other)
    for time in range(window.start + 30, window.end, 30):
        yield from (not_before(time), over_by(time))
