"""Things of which there are only so many: a handler's stock, and the names that an act holds."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import product
from typing import Any

from social_harness._exposure import Among, Between, Bound, Exactly, Exposure, Prospect
from social_harness._moves import Option
from social_harness._times import STAMP
from social_harness.firewall._accounts import Charge, most
from social_harness.firewall._budgets import DAY
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import Guard, Objection, Proposal
from social_harness.firewall._protocols import Effect, Stock

CASES_MAX = 256  # of an effect's arguments, that a handler is asked about

_AT_THE_END = "(end)"  # no step can have this name

log = logging.getLogger("social_harness")


class StockGuard(Guard):
    """Reserves what the effects of a `Stock` would use up, so that nothing is promised twice."""

    def __init__(self, context: Context, stock: Stock) -> None:
        self._context = context
        self._accounts = context.state.accounts
        self._stock = stock
        self._prefix = f"stock {min(stock.handles)} "

    def objection(self, step: str) -> Objection:
        return lambda exposure: self._shortage(exposure, step)

    def check(self, proposal: Proposal) -> None:
        if why := self._shortage(proposal.exposure or (), proposal.place.step):
            raise self._context.refuse("limits", f"{proposal.option.act}: {why}")

    def permits(self, prospect: Prospect) -> bool:
        """A stock bounds only what uses it up: not a payment, say, that the same handler carries out."""
        try:
            return bool(self._charges([prospect]))
        except Exception:  # `check` and `authorise` refuse it, and say why
            return False

    def reserve(self, proposal: Proposal) -> None:
        context = self._context
        charges = self._charges(proposal.exposure or ())
        self._accounts.reserve(context.id, proposal.place.step, charges, context.expires)

    def authorise(self, effect: Effect, prospect: Prospect, reserved: bool) -> None:
        if not reserved and (why := self._shortage([prospect], None)):
            raise self._context.refuse("limits", why)

    def begin(self, effect: Effect, prospect: Prospect, reserved: bool) -> None:
        if not reserved:
            context = self._context
            self._accounts.reserve(context.id, _AT_THE_END, self._charges([prospect]), context.expires)

    def _shortage(self, exposure: Exposure, step: str | None) -> str | None:
        """Why the stock cannot cover an exposure, if it cannot.

        With no `step` the exposure is an effect, beside which its conversation's own reservations do not
        count.
        """
        try:
            charges = self._charges(exposure)
            left = {each.account: _quantity(self._stock.left(self._thing(each))) for each in charges}
        except Exception as error:  # what cannot be counted cannot be promised
            return f"what it would use up cannot be worked out ({type(error).__name__}: {error})"
        here = self._context.id
        for charge in charges:
            by_conversation: defaultdict[str, list[Charge]] = defaultdict(list)
            by_conversation[here] = [each for each in charges if each.account == charge.account]
            for conversation, made_in, other in self._accounts.reserved(charge.account):
                if conversation != here or step not in (None, made_in):
                    by_conversation[conversation].append(other)
            if sum(most(each, _units) for each in by_conversation.values()) > left[charge.account]:
                return f"there is not enough of {self._thing(charge)!r:.80} left"
        return None

    def _charges(self, exposure: Exposure) -> list[Charge]:
        charges = []
        for prospect in exposure:
            units: dict[str, Decimal] = {}
            for args in _cases(prospect) if prospect.do in self._stock.handles else ():
                for thing, quantity in self._stock.uses(prospect.do, args).items():
                    if (amount := _quantity(quantity)) < 0:
                        raise ValueError("a quantity is negative")
                    units[thing] = max(units.get(thing, amount), amount)
            charges += [
                Charge(self._prefix + thing, {"": amount}, end=prospect.end, index=prospect.index)
                for thing, amount in units.items()
            ]
        return charges

    def _thing(self, charge: Charge) -> str:
        return charge.account.removeprefix(self._prefix)


class NameGuard(Guard):
    """Keeps a name that an act holds, such as an order's, out of other conversations until ours is settled.

    It is for a `holds` that no resource or stock understands. Nothing here can tell whether the name was
    used up afterwards, and a number is no name at all, so the principal is warned.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._accounts = context.state.accounts

    def narrow(self, option: Option) -> Option | None:
        if not (option.holds and option.held):
            return option
        taken = {name for name in self._names(option.held.listed()) if self._is_taken(option, name)}
        if not taken:
            return option
        return option.restrict(option.holds, option.held.keeping(lambda each: each not in taken))

    def check(self, proposal: Proposal) -> None:
        for name in self._names(proposal.held) if proposal.option.holds else ():
            if self._is_taken(proposal.option, name):
                raise self._context.refuse("outbound", f"{name!r} is held for another conversation")

    def reserve(self, proposal: Proposal) -> None:
        context, option = self._context, proposal.option
        if names := self._names(proposal.held):
            charges = [Charge(_account(option, name), {}) for name in names]
            self._accounts.reserve(context.id, proposal.place.step, charges, context.expires)
            self._warn(
                option, "is held only while the conversation is open; a `Stock` can tell if it is used up"
            )
        elif proposal.exposure is None and any(isinstance(each, int | Decimal) for each in proposal.held):
            self._warn(option, "is a number, and no limit or `Stock` reserves it")

    def _names(self, values: Any) -> list[str]:
        """Those of the values that are names. Members are not, and nor are times, even with no calendar."""
        words = (each for each in values if isinstance(each, str) and not STAMP.fullmatch(each))
        return [each for each in words if each not in self._context.cards and not self._context.is_time(each)]

    def _is_taken(self, option: Option, name: str) -> bool:
        reservations = self._accounts.reserved(_account(option, name))
        return any(each.conversation != self._context.id for each in reservations)

    def _warn(self, option: Option, trouble: str) -> None:
        context = self._context
        reason = f"the act {option.act!r} holds {option.holds!r}, which {trouble}"
        context.note("holds", "warned", reason)
        if context.state.store.allow(f"warned {context.invitation.norm_hash}", 1, DAY):
            log.warning("in the norm %r, %s", context.invitation.norm, reason)


def _account(option: Option, name: str) -> str:
    return f"name {option.fields[option.holds or ''].sort} {name}"


def _cases(prospect: Prospect) -> Iterator[dict[str, Any]]:
    """Each way in which the arguments can turn out at their worst. Any that are unknown are left out."""
    choices = {name: values for name, bound in prospect.args.items() if (values := _worst(bound))}
    while math.prod(map(len, choices.values())) > CASES_MAX:
        del choices[max(choices, key=lambda name: len(choices[name]))]
    return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))


def _worst(bound: Bound) -> Sequence[Any]:
    match bound:
        case Exactly(value):
            return [value]
        case Between(high=high) if high is not None:
            return [high]
        case Among(values, several):
            return [list(values)] if several else values
    return ()


def _quantity(number: float) -> Decimal:
    if (exact := Decimal(str(number))).is_nan():
        raise ValueError("a quantity is not a number")
    return exact


def _units(charge: Charge) -> Decimal:
    return charge.amounts[""]
