"""Only free time is promised, no time is promised twice, and others learn only a share of our openings.

Where the ledger applies, others may depend on the calendar only through openings that were charged. So the
agent's menu, a refusal and the length of a wait are all the same for a busy time as for an opening that is
withheld. The true reason goes into a verdict, which only the principal reads.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from math import inf
from typing import Any

from social_harness._errors import Refused
from social_harness._exposure import Among, Exactly, Prospect
from social_harness._intervals import IntervalSet, Span
from social_harness._json import leaves
from social_harness._moves import Menu, Option
from social_harness._times import seconds
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import OPENING, Guard, Proposal
from social_harness.firewall._guards._time._ledger import Tally, week_of
from social_harness.firewall._guards._time._timeline import Slot, Timeline
from social_harness.firewall._negotiator import Offer
from social_harness.firewall._protocols import PRIOR, Effect
from social_harness.firewall._underway import SETTLING_S

FORMER = "old"  # beside `PRIOR`, the time which the commitment is leaving
RELEASE = "release"  # the one effect on a resource that gives time back

_MACHINES_TURN_S = 12 * 3600

_PAST = "is in the past"
_BUSY = "is not free"
_DISLIKED = "is disliked, and others may yet be proposed"
_SPARED = "is not among the best, and need not be told"
_HELD = "is held for another conversation"
_CAPPED = "would pass the limit on holds"
_UNCHECKED = "cannot be checked"
_PRIVATE = "would pass `disclosure.share`"

Slots = Mapping[Any, Slot]


class TimeGuard(Guard):
    """Guards one timeline in one conversation."""

    def __init__(self, context: Context, timeline: Timeline) -> None:
        self._context = context
        self._timeline = timeline
        self._holds = timeline.holds
        self._first_in: set[float] = set()
        self._on_menus: set[Span] = set()

    def slots(self, values: Iterable[Any]) -> dict[Any, Slot]:
        """Those of the values that stand for this timeline's time, each with its span."""
        return self._timeline.slots(values, self._context.params)

    def handles(self, do: str) -> bool:
        return self._timeline.handles([do])

    # The conversation's place in the queue.

    def join(self) -> None:
        """Take a place in the queue for the times that the opening asks about."""
        context = self._context
        self._holds.join(context.id, context.invitation.arrival, _spans(self._asked_for()), context.expires)

    def hold_opening(self) -> None:
        """Hold what can be held of the times in an opening of ours that consents to an effect."""
        self._holds.take(self._context.id, self._context.holder, _spans(self._allowed(self._asked_for())))

    def hold_again(self, promised: Any) -> None:
        """Hold, and enter in the ledger, what a move of ours promised before the journal lost it."""
        context = self._context
        spans = _spans(self.slots(leaves(promised)))
        self._holds.take(context.id, context.holder, spans)
        if context.is_counted():
            self._timeline.ledger.record(context.peer, spans)

    def holds_time(self) -> bool:
        return bool(self._holds.of(self._context.id))

    def _asked_for(self) -> Slots:
        invitation = self._context.invitation
        return self.slots(leaves(invitation.params)) if self._timeline.handles(invitation.effects) else {}

    # A move.

    async def wait(self, menu: Menu, deadline: float) -> None:
        """Let earlier conversations that want the same time finish, for part of the turn."""
        context = self._context

        def ahead(slots: Slots) -> dict[str, float]:
            return self._holds.ahead(context.id, _spans(slots), deadline, skip=context.invitation.parent)

        slots: Slots = self.slots(value for option in menu.options.values() for value in promised_by(option))
        if not (slots and ahead(slots)):
            return
        if context.is_counted():  # a wait shows that another conversation wants the time, so that it is free
            await context.refresh()
            slots = self._allowed(slots, despite_holds=True)
        if not await self._holds.wait(context.id, ahead(slots), deadline, self._patience_s(deadline)):
            context.note("holds", "overtook", "an earlier conversation still wants some of the same time")

    def _patience_s(self, deadline: float) -> float:
        """The longest wait for earlier conversations, whatever share of the turn `holds.wait` allows.

        A turn of many hours is meant for people, and the earlier conversation may be waiting for one too. A
        share of such a turn would hide the request from the principal for most of a day. Under version 1 the
        wait is cut short only in the norms that have `forerunners`.
        """
        context = self._context
        is_for_people = deadline - context.state.clock() > _MACHINES_TURN_S
        waits_briefly = context.policy.version > 1 or context.invitation.forerunners
        return SETTLING_S if is_for_people and waits_briefly else inf

    def narrow(self, option: Option) -> Option | None:
        domains = [field.domain for field in option.fields.values()]
        slots = self.slots(value for each in domains for value in each.listed())
        self._on_menus.update(_spans(slots))
        # Of a field that takes one value, each choice need only fit the caps by itself.
        alone = all(
            each.alternatives() is not None or slots.keys().isdisjoint(each.listed()) for each in domains
        )
        barred, _ = self._barred(slots, set(promised_by(option)), alone=alone)
        if not barred:
            return option
        counts = (f"{why} ({count})" for why, count in sorted(Counter(barred.values()).items()))
        reason = f"{option.act} leaves out any time that {', or '.join(counts)}"
        self._context.note("outbound", "narrowed", reason)
        return option.keeping(lambda value: value not in barred)

    def check(self, proposal: Proposal) -> None:
        context = self._context
        slots = self.slots(leaves(list(proposal.fields.values())))
        promised = slots.keys() & proposal.held
        barred, tally = self._barred(slots, promised)
        if barred:
            value, why = next(iter(barred.items()))
            context.note("outbound", "refused", f"{value} {why}")
            uncharged = tally and value in promised and not tally.is_charged(slots[value].span)
            raise Refused(f"{value} {_BUSY if uncharged and why != _PAST else why}")
        if (exposed := self._exposed(proposal)) and not self._allowed(exposed):
            raise context.refuse(
                "outbound", f"{proposal.option.act} would promise only time that is not free"
            )

    def is_binding(self, proposal: Proposal) -> bool:
        """Whether the move names the one time that is then booked."""
        slots = self.slots(proposal.held)
        return len(slots) == 1 and self._offer(slots).binding

    def best_first(self, values: Iterable[Any]) -> list[Any]:
        """Those that the calendar can offer, in the order of its choice."""
        slots = self.slots(values)
        ranks = self._offer(slots).ranks
        return [value for value in _in_order(slots, ranks) if value in ranks]

    async def outwait_holders(self, values: Iterable[Any], deadline: float) -> None:
        """Give the other conversations that hold any of these times a moment to end."""
        holders = self._holds.holding(_spans(self.slots(values))) - {self._context.id}
        state = self._context.state
        await state.underway.outwait(holders, min(SETTLING_S, (deadline - state.clock()) / 2))

    def permits(self, prospect: Prospect) -> bool:
        handled = self._timeline.handles([prospect.do])
        return handled and (prospect.do == RELEASE or bool(self.times_in(prospect)) or _is_blank(prospect))

    def reserve(self, proposal: Proposal) -> None:
        context = self._context
        promised = {**self.slots(proposal.held), **self._allowed(self._exposed(proposal))}
        if promised:
            self._holds.take(context.id, context.holder, _spans(promised))
        if named := {**self.slots(leaves(list(proposal.fields.values()))), **promised}:
            reason = f"{proposal.option.act} names {len(named)} times and holds {len(promised)}"
            context.note("outbound", "allowed", reason)

    def _exposed(self, proposal: Proposal) -> Slots:
        """The times that an act can have booked, if its norm does not say which of them it holds."""
        if proposal.option.holds or proposal.place.step == OPENING or self._context.policy.version == 1:
            return {}
        prospects = (each for each in proposal.exposure or () if each.consented)
        return {value: slot for prospect in prospects for value, slot in self.times_in(prospect).items()}

    def times_in(self, prospect: Prospect) -> Slots:
        """The times that an effect is known to be able to take."""
        if prospect.do == RELEASE or not self._timeline.handles([prospect.do]):
            return {}
        return self.slots(
            value for bound in _without_former(prospect.args).values() for value in bound.listed()
        )

    # An effect.

    def predecessors(self, effect: Effect) -> set[str]:
        """The other conversations that hold this effect's time, if ours holds it too.

        That happens only if the journal was put back to an earlier copy, and one of the holds is then stale.
        """
        holders = self._holds.holding(self._taken(effect))
        return holders - {self._context.id} if self._context.id in holders else set()

    def authorise(self, effect: Effect, prospect: Prospect, reserved: bool) -> str | None:
        context = self._context
        if not (taken := self._taken(effect)):
            return None
        if self._holds.of_others(context.id).meets(taken):
            raise context.refuse("effects", f"{effect.do}: that time is held for another conversation")
        held = self._holds.of(context.id)
        unheld = [span for span in taken if held.missing(span)]
        if any(map(self._is_past, unheld)):  # what we held is booked even if we slept through it
            raise context.refuse("effects", f"{effect.do}: that time {_PAST}")
        return "it takes other time than we offered" if held and unheld else None

    def begin(self, effect: Effect, prospect: Prospect, reserved: bool) -> None:
        context = self._context
        if taken := self._taken(effect):
            held = self._holds.of(context.id)
            self._holds.take(context.id, context.holder, [span for span in taken if held.missing(span)])

    def _taken(self, effect: Effect) -> list[Span]:
        handlers = (each for each in self._timeline.resources if effect.do in each.handles)
        if effect.do == RELEASE or (resource := next(handlers, None)) is None:
            return []
        values = leaves(_without_former(effect.args))
        return [span for value in values if (span := resource.span(value, effect.args))]

    # Which times may be used.

    def _allowed(self, slots: Slots, despite_holds: bool = False) -> Slots:
        """Those that we could promise."""
        barred, _ = self._barred(slots, slots, despite_holds=despite_holds)
        return {value: slot for value, slot in slots.items() if value not in barred}

    def _barred(
        self, slots: Slots, promised: Collection[Any], alone: bool = False, despite_holds: bool = False
    ) -> tuple[dict[Any, str], Tally | None]:
        """Why each value that may not be used may not be. The openings among the rest are charged."""
        context = self._context
        if not slots:
            return {}, None
        tally = (
            Tally(self._timeline.ledger, self._shortlist(), self._first_in) if context.is_counted() else None
        )
        held = self._holds.of_others(context.id)
        caps = self._caps()
        try:
            barred = self._ration(slots, promised, tally, held, caps, alone, despite_holds)
        except Exception as error:  # a calendar that cannot be read is not a free one
            context.note("outbound", "failed", f"a resource could not be read: {error}")
            return dict.fromkeys(slots, _UNCHECKED), None
        if tally and tally.charged:
            with context.state.store.together():
                self._timeline.ledger.record(context.peer, tally.charged)
        return barred, tally

    def _ration(
        self,
        slots: Slots,
        promised: Collection[Any],
        tally: Tally | None,
        held: IntervalSet,
        caps: list[tuple[IntervalSet, float]],
        alone: bool,
        despite_holds: bool,
    ) -> dict[Any, str]:
        """Go through the times, best first, and say why each that is barred is. The rest go on the `tally`.

        A value that is only named, and not `promised`, need not be free, since a norm may be about a time
        that is booked. With `alone`, each time need only fit the `caps` by itself.
        """
        relevant = slots if tally else {value: slots[value] for value in slots if value in promised}
        offer = self._offer(relevant)
        free, order = offer.ranks, _in_order(slots, offer.ranks)
        if despite_holds:  # what is held gets only the room that is left over
            order.sort(key=lambda value: bool(held.shared(slots[value].span)))
        barred = {}
        offered = 0
        for value in order:
            span = slots[value].span
            block = self._timeline.ledger.rounded(span)  # a minute's hold blocks the time around it too
            promise = value in promised
            has_room = not tally or tally.has_room(span)
            if promise and self._is_past(span):
                barred[value] = _PAST
            elif value in offer.disliked:
                barred[value] = _DISLIKED
            elif promise and value not in free:
                barred[value] = _BUSY
            elif promise and held.shared(span) and not despite_holds:
                barred[value] = _HELD
            elif promise and any(times.length + times.missing(block) > limit for times, limit in caps):
                barred[value] = _CAPPED
            elif not has_room:
                barred[value] = _PRIVATE
            elif tally and _is_surplus(span, offered, offer, tally):
                barred[value] = _SPARED
            else:
                if tally and value in free:
                    tally.charge(span)
                    offered += 1
                for times, _ in caps if promise and not alone else ():
                    times.add(block)
        return barred

    def _caps(self) -> list[tuple[IntervalSet, float]]:
        """What is held for this peer and for all peers, each with its limit in seconds."""
        if not (holder := self._context.holder):
            return []
        rules = self._context.policy.holds
        caps = (self._holds.for_peer(holder), rules.per_peer), (self._holds.for_all_peers(), rules.total)
        return [(IntervalSet(map(self._timeline.ledger.rounded, times)), seconds(cap)) for times, cap in caps]

    def _shortlist(self) -> set[Span]:
        """The times that were asked about, if they are few enough for `disclosure.shortlist`."""
        context = self._context
        rules = context.policy.disclosure
        asked = set(_spans(self.slots(leaves(context.params))))
        if len(asked) > rules.shortlist and context.invitation.bundled:
            asked = self._on_menus  # others may have struck out most of a long list before our turn
        # A list that our own agent drew up at a peer's request would be all openings.
        drawn_up = context.opened_by_us and context.asker
        return asked if len(asked) <= rules.shortlist and rules.share and not drawn_up else set()

    def _offer(self, slots: Slots) -> Offer:
        return self._timeline.offer(slots, self._context.poll())

    def _is_past(self, span: Span) -> bool:
        return self._context.policy.version > 1 and span[1] <= self._context.state.clock()


def _in_order(slots: Slots, ranks: Mapping[Any, tuple[float, ...]]) -> list[Any]:
    """The owner's favourites first. Equals are dealt out a week at a time, so that no week is used up.

    Within a week they go by time, so that members who can offer only some tend to offer the same ones.
    """
    places: Counter[tuple[object, float]] = Counter()
    keys = {}
    for value, (span, _) in slots.items():
        rank = ranks.get(value, (inf,))
        places[rank, week_of(span[0])] += 1
        keys[value] = rank, places[rank, week_of(span[0])], span
    return sorted(slots, key=keys.__getitem__)


def _is_surplus(span: Span, offered: int, offer: Offer, tally: Tally) -> bool:
    """Whether enough better times are on the menu that this one is not worth a charge.

    What a shortlist allows cannot be saved for later, so there only a binding choice stops short.
    """
    enough = offer.most is not None and offered >= offer.most
    return enough and not tally.is_charged(span) and (offer.binding or not tally.is_shortlisted(span))


def _without_former(args: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: value for name, value in args.items() if name != FORMER} if PRIOR in args else args


def _is_blank(prospect: Prospect) -> bool:
    """Whether a move has left a table of times empty, as one does that seats nobody, and no other can appear.

    It is never true of an effect that is about to be carried out, so one that takes no time is still doubted.
    """
    bounds = prospect.args.values()
    tables = [each.value for each in bounds if isinstance(each, Exactly) and isinstance(each.value, Mapping)]
    return (
        bool(prospect.end)
        and all(isinstance(each, Exactly | Among) for each in bounds)
        and any(all(value is None for value in table.values()) for table in tables)
    )


def _spans(slots: Slots) -> list[Span]:
    return [slot.span for slot in slots.values()]


def promised_by(option: Option) -> Iterable[Any]:
    """The values that the act could promise."""
    return option.held.listed() if option.held else ()
