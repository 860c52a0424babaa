"""Limits on what effects come to: for each one, in total over a period, by counterparty and by count.

A move is measured by its exposure, together with what has been spent and what every other open conversation
has reserved. So the effect itself always fits, and is not refused after the other side has done its part.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from itertools import groupby

from social_harness._exposure import Between, Bound, Exactly, Exposure, Prospect
from social_harness._times import seconds
from social_harness.firewall._accounts import Charge, Reservation, exact, most
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import Guard, Objection, Proposal
from social_harness.firewall._policy import Limit, lists
from social_harness.firewall._protocols import Effect

POLICY = ""  # the scope of the policy's own limits; that of any other is a conversation
UNLIMITED = Decimal("Infinity")

Counts = Callable[[Reservation], bool]
"""Picks the reservations that a test must leave room for."""
Measure = Callable[[Limit, Charge], Decimal]
"""What a charge comes to under one key of a limit: its amount for `total`, or 1 for `times`."""


class LimitGuard(Guard):
    """Guards the policy's limits, and those that were set for this conversation or one that it came from."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._accounts = context.state.accounts
        self._limits = {POLICY: context.state.limits, **context.invitation.mandate.limits}

    def applies(self) -> bool:
        """Whether any limit is about an effect of this conversation's norm."""
        return any(map(self._minds, self._context.invitation.effects))

    def objection(self, step: str) -> Objection | None:
        if not self.applies():
            return None
        here = self._context.id, step  # a new move there takes the place of the last
        return self._test(lambda each: (each.conversation, each.step) != here, merging=self._context.id)

    def check(self, proposal: Proposal) -> None:
        objection = self.objection(proposal.place.step)
        if objection and (why := objection(proposal.exposure or ())):
            raise self._context.refuse("limits", f"{proposal.option.act}: {why}")

    def permits(self, prospect: Prospect) -> bool:
        """Whether a limit of the principal's own covers this effect.

        A limit that an agent set, or that belongs to another conversation, only ever tightens.
        """
        context = self._context
        scopes = [POLICY] if context.by_agent else [POLICY, context.id]
        return any(self._about(prospect.do, scope) for scope in scopes)

    def reserve(self, proposal: Proposal) -> None:
        context = self._context
        charges = [self._charge(each) for each in proposal.exposure or () if self._minds(each.do)]
        self._accounts.reserve(context.id, proposal.place.step, charges, context.expires)

    def authorise(self, effect: Effect, prospect: Prospect, reserved: bool) -> None:
        """Refuse an effect that passes a limit.

        One that was reserved need not leave room for others' reservations, since those left room for it.
        """
        context = self._context
        if self._minds(effect.do):
            self._refuse(effect, prospect, lambda each: not reserved and each.conversation != context.id)

    def authorise_tool(self, effect: Effect, prospect: Prospect) -> None:
        """Refuse a call that passes a limit. It must leave room even for its own conversation's promises."""
        self._refuse(effect, prospect, lambda each: True)

    def spend(self, effect: Effect, prospect: Prospect) -> None:
        if self._minds(effect.do):
            self._accounts.spend(effect.key, self._charge(prospect))

    def _refuse(self, effect: Effect, prospect: Prospect, counts: Counts) -> None:
        if why := self._test(counts, retrying=effect.key)([prospect]):
            raise self._context.refuse("limits", why)

    def _about(self, do: str, scope: str) -> list[Limit]:
        return [limit for limit in self._limits.get(scope, ()) if lists([limit.do], do)]

    def _minds(self, do: str) -> bool:
        return any(self._about(do, scope) for scope in self._limits)

    def _charge(self, prospect: Prospect) -> Charge:
        amounts: dict[str, Decimal] = {}
        for name, bound in prospect.args.items():
            # Letter case does not matter in a policy, so of two such arguments the worse counts.
            amounts[name.casefold()] = max(_highest(bound), amounts.get(name.casefold(), Decimal(0)))
        numbers = {name: amount for name, amount in amounts.items() if amount != UNLIMITED}
        scopes = tuple(self._context.invitation.mandate.limits)
        return Charge(_account(prospect.do), numbers, prospect.named, scopes, prospect.end, prospect.index)

    def _test(self, counts: Counts, merging: str = "", retrying: str = "") -> Objection:
        """A test against what is spent, and against the reservations that `counts` picks.

        The exposure belongs to the conversation `merging`, and so adds to its reservations only where it
        comes to more.
        """
        clock = self._context.state.clock

        @cache
        def taken(scope: str, limit: Limit, measure: Measure) -> tuple[Decimal, Decimal, list[Charge]]:
            """What is spent of a limit, what others have reserved, and this conversation's charges."""
            weigh = partial(_weigh, scope, limit, measure)
            since = -math.inf if limit.per is None else clock() - seconds(limit.per)
            used = sum(map(weigh, self._accounts.spent(_account(limit.do), since, retrying)), Decimal(0))
            reservations = sorted(filter(counts, self._accounts.reserved(_account(limit.do))), key=_owner)
            charges = {id: [each.charge for each in group] for id, group in groupby(reservations, _owner)}
            ours = charges.pop(merging, [])
            return used, sum((most(each, weigh) for each in charges.values()), Decimal(0)), ours

        def objections(scope: str, do: str, charges: Sequence[Charge]) -> Iterator[str]:
            limits = self._about(do, scope)
            whose = "the policy" if scope == POLICY else "this conversation"
            if listed := [limit.to for limit in limits if limit.to is not None]:
                if not all(each.parties for each in charges):  # as in a conversation with no other member
                    yield f"{whose} allows {do} only towards certain people, and this names nobody"
                for party in {party for each in charges for party in each.parties}.difference(*listed):
                    yield f"{whose} does not allow {do} towards {self._context.mention(party)}"
            for limit in limits:
                for charge in charges:
                    if limit.each is not None and _weigh(scope, limit, _amount, charge) > exact(limit.each):
                        yield f"{_describe(do, limit, charge)}, and {whose} allows at most {limit.each}"
                for key, bound, measure in (("total", limit.total, _amount), ("times", limit.times, _once)):
                    weigh = partial(_weigh, scope, limit, measure)
                    if bound is not None and any(map(weigh, charges)):
                        used, theirs, ours = taken(scope, limit, measure)
                        wanted = most([*ours, *charges], weigh)
                        # Others have made room for what we reserved. One that is paying just now has both
                        # spent and reserved its amount, and must not crowd that out.
                        if used + wanted + (theirs if wanted > most(ours, weigh) else 0) > exact(bound):
                            yield f"{do} would exceed the limit `{key} = {bound}` of {whose}"

        def test(exposure: Exposure) -> str | None:
            for do in dict.fromkeys(each.do.casefold() for each in exposure):
                charges = [self._charge(each) for each in exposure if each.do.casefold() == do]
                for scope in self._limits:
                    if why := next(objections(scope, do, charges), None):
                        return why
            return None

        return test


def _amount(limit: Limit, charge: Charge) -> Decimal:
    """The number that a limit bounds. If the effect has no such number, it counts as unlimited."""
    return charge.amounts.get(limit.arg.casefold(), UNLIMITED)


def _once(limit: Limit, charge: Charge) -> Decimal:
    return Decimal(1)


def _weigh(scope: str, limit: Limit, measure: Measure, charge: Charge) -> Decimal:
    """What a charge takes of a limit: nothing, if the limit is for other parties or another conversation."""
    same_party = limit.to is None or not set(limit.to).isdisjoint(charge.parties)
    in_scope = scope == POLICY or scope in charge.scopes
    return measure(limit, charge) if same_party and in_scope else Decimal(0)


def _describe(do: str, limit: Limit, charge: Charge) -> str:
    if (amount := _amount(limit, charge)) == UNLIMITED:
        return f"{do} has no `{limit.arg}` that is known to be a bounded number, of 0 or more"
    return f"the `{limit.arg}` of {do} could be {amount}"


def _highest(bound: Bound) -> Decimal:
    """The most that an argument can be. A negative amount is as bad as any, since it would make room."""
    if isinstance(bound, Between) and (bound.low is None or bound.low < 0):
        return UNLIMITED
    number = bound.value if isinstance(bound, Exactly) else bound.high if isinstance(bound, Between) else None
    if isinstance(number, bool) or not isinstance(number, int | float | Decimal):
        return UNLIMITED
    amount = exact(number)
    return amount if amount.is_finite() and amount >= 0 else UNLIMITED


def _account(do: str) -> str:
    return f"effect {do.casefold()}"


def _owner(reservation: Reservation) -> str:
    return reservation.conversation
