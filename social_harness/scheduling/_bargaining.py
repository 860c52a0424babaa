"""Decides which times a calendar offers in a turn, and in what order.

A time costs its owner what it lacks of a perfect score, plus the cost of any events that must move for it.
Members tell one another the cost of the times that they offer, to one significant digit. The last to decide
picks the time whose costs add up to the least. No other time is then better for everybody.

Being polite costs the invitee dearly against an organiser who lists only its own favourites. So where one
member's answer settles the meeting, that member keeps back the times that it dislikes, for as long as the
organiser still brings fresh ones.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from social_harness._errors import InputError
from social_harness._times import moment
from social_harness.firewall._internal import Offer, Poll
from social_harness.scheduling._effort import Effort
from social_harness.scheduling._free_time import POLL_STEPS_MAX
from social_harness.scheduling._norms import MEETING, POLL, SERIES
from social_harness.scheduling._preferences import NEUTRAL
from social_harness.scheduling._room import Room
from social_harness.scheduling._slots import interval_of

if TYPE_CHECKING:
    from social_harness.scheduling._calendar import Calendar

K = TypeVar("K")
V = TypeVar("V")

USUAL_COST = 1 - NEUTRAL
FIRST_OFFERS = 6  # in the first round; a later one gets twice as many
COST_MAX = 10_000_000

_ABSENCE_COST = 2  # of an optional invitee: more than any dislike, and less than most moves
_REMEMBERED_MAX = 256
_TIMES_REMEMBERED_MAX = 1000


class Bargainer:
    """One calendar's side of all its negotiations."""

    def __init__(self, calendar: "Calendar") -> None:
        self._calendar = calendar
        self._asked: dict[str, set[str]] = {}  # the times, by asker
        self._gives_way: dict[tuple[str, int], bool] = {}  # by turn, so that a second look changes nothing
        self._overheard: dict[str, dict[str, float]] = {}

    def offer(self, values: Collection[str], poll: Poll) -> Offer:
        """The times that we could promise in this turn, with their ranks."""
        calendar, params, step = self._calendar, poll.params, poll.progress.step
        if poll.norm in (MEETING, SERIES):
            if not calendar._is_writable():  # a booking that we could not write would be undone for everybody
                raise InputError("the calendar cannot be written, and so offers no time")
            with Effort(POLL_STEPS_MAX * 2).current():
                ranks = self.ranks(values, poll)
        else:
            ranks = {
                slot: (-calendar.preference(slot, params),) for slot in calendar.available(values, params)
            }
        binding = (poll.norm, step) == (MEETING, "choose")
        disliked = {slot for slot in values if self.dislikes(slot, params)} if self._holds_out(poll) else ()
        most = None
        if poll.norm == MEETING and step == "poll":
            most = FIRST_OFFERS * min(params["round"], 2)
        ranks = {slot: rank for slot, rank in ranks.items() if slot not in disliked}
        return Offer(ranks, disliked, 1 if binding else most, binding)

    def ranks(self, values: Collection[str], poll: Poll) -> dict[str, tuple[float, ...]]:
        """A sort key for each slot that we could offer: the group's cost, and then our own wishes."""
        others, minutes = costs_to_others(poll), poll.params["minutes"]
        old = poll.params.get("old")
        return {
            slot: (
                round(told(cost) + others.get(slot, 0), 2),
                cost,
                is_ragged(moment(slot).astimezone(self._calendar.zone), minutes),
                abs(moment(slot) - moment(old)).days if old else 0,
            )
            for slot, cost in self.costs(values, poll.params).items()
        }

    def costs(self, values: Collection[str], params: Mapping[str, Any]) -> dict[str, float]:
        """What each of the slots would cost us, for those that are free or can be made so."""
        calendar = self._calendar
        moving = dict.fromkeys(calendar.available(values, params), 0.0)
        room = Room(calendar)
        with suppress(InputError):  # what we have not reached when the effort runs out is not offered
            for slot in sorted(set(values) - moving.keys()) if room.has_movable_events else ():
                if (cost := room.cost(interval_of(slot, params.get("minutes")))) is not None:
                    moving[slot] = cost
        return {slot: round(1 - calendar.preference(slot, params) + cost, 6) for slot, cost in moving.items()}

    def dislikes(self, slot: str, params: Mapping[str, Any]) -> bool:
        return self._calendar.preference(slot, params) < NEUTRAL

    def _holds_out(self, poll: Poll) -> bool:
        """Whether to keep back disliked times. It depends on what was asked, and never on what is free."""
        where = poll.norm, poll.progress.step
        is_only_invitee = where == (POLL, "poll") and len(poll.others) == 1
        decisive = is_only_invitee or where in ((MEETING, "sift"), (MEETING, "choose"))
        if not (decisive and poll.asker and self._calendar._preferences):
            return False
        turn = poll.conversation, poll.progress.visit if is_only_invitee else 0  # only a poll asks again
        if turn not in self._gives_way:
            before, slots = self._asked.get(poll.asker, set()), set(poll.params["slots"])
            _remember(self._gives_way, turn, slots <= before)
            _remember(
                self._asked, poll.asker, slots | before if len(before) < _TIMES_REMEMBERED_MAX else slots
            )
        return not self._gives_way[turn]

    def overhear(self, poll: Poll) -> None:
        """Note what each time costs the others, just before a booking. That also ends the bargain."""
        self._asked.pop(poll.asker or "", None)
        if poll.norm == MEETING:
            _remember(self._overheard, poll.conversation, costs_to_others(poll))

    def overheard(self, conversation: str) -> Mapping[str, float]:
        """What each time in that conversation would have cost the others."""
        return self._overheard.get(conversation, {})


def told(cost: float) -> float:
    """A cost as others hear it."""
    return round(float(f"{min(cost, COST_MAX):.0e}"), 2)


def costs_to_others(poll: Poll) -> dict[str, float]:
    """What each time costs the other members together, by what they have said so far."""
    slots = sorted(poll.params["slots"])
    totals = dict.fromkeys(slots, 0.0)
    for reply in poll.progress.replies:
        if reply.member != poll.me and reply.step in ("propose", "poll"):
            costs = dict(zip(slots, map(float, reply.fields.get("costs") or ()), strict=False))
            free: Iterable[str] = reply.fields.get("free") or ()
            absence = _ABSENCE_COST if reply.member in poll.params["optional"] else math.inf
            for slot in slots:
                totals[slot] += costs.get(slot, USUAL_COST) if slot in free else absence
    return totals


def is_ragged(start: datetime, minutes: int) -> bool:
    """Whether a meeting would begin at an odd time for its length, and so leave slivers on either side."""
    return bool(start.minute % (60 if minutes >= 60 else 30))


def _remember(memory: dict[K, V], key: K, value: V) -> None:
    memory[key] = value
    if len(memory) > _REMEMBERED_MAX:
        del memory[next(iter(memory))]
