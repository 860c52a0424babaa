"""What an agent can commit its principal to: the rules of `EffectGate` and `LimitGuard`, in words."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from social_harness._times import seconds
from social_harness.firewall._accounts import exact
from social_harness.firewall._explanation._words import (
    People,
    Statement,
    count,
    length,
    number,
    sentences,
    series,
)
from social_harness.firewall._policy import TOOL_RECIPIENTS, Limit, Policy, lists
from social_harness.firewall._protocols import Resource, Stock
from social_harness.firewall._startup import Surroundings

_ASKED = "Only with your approval"
_ELSEWHERE = "Elsewhere only with your approval."
_ON_CONSENT = "Unlimited: in version 1 your agent's consent is enough for any amount."
_PROMISE = "Your agent can still sign a promise of it."


class Effects:
    """`handlers_known` is False if the program may have handlers besides those in `around`."""

    def __init__(self, policy: Policy, around: Surroundings, people: People, handlers_known: bool) -> None:
        self._policy, self._around, self._people = policy, around, people
        self._handlers_known = handlers_known
        self._handlers = {do.casefold(): each for each in around.handlers for do in each.handles}

    def statements(self) -> Iterator[Statement]:
        """One for each effect or tool, and one for all that have no name here."""
        policy, around = self._policy, self._around
        named = [limit.do for limit in policy.limits] + [rule.do for rule in policy.standing]
        named += policy.approvals.effects
        assumed = () if self._handlers_known else around.vocabulary().args
        alike: dict[tuple[str, bool], list[str]] = {}
        for do in dict.fromkeys(map(str.casefold, [*named, *self._handlers, *around.tools, *assumed])):
            alike.setdefault(self._about(do), []).append(do)
        for (text, unlimited), names in alike.items():
            yield Statement(", ".join(names), text, unlimited)
        yield from self._others()
        if acts := policy.approvals.acts:
            yield Statement("approvals", f"You are also asked before your agent says {series(acts, 'or')}.")

    def standing(self) -> Iterator[Statement]:
        """A tool is the model's to call, so its standing authorities are among the `statements`."""
        for rule in self._policy.standing:
            handler = self._handlers.get(rule.do.casefold())
            if lists(self._policy.approvals.effects, rule.do) or not self._may_be_handled(rule.do):
                continue
            bounded = isinstance(handler, Resource | Stock) or bool(self._limits(rule.do))
            norms = series(rule.norms or ["a norm that you accept"], "or")
            text = sentences(
                f"{series(self._people(rule.openers))} can have {rule.do} carried out without your approval",
                f"or your agent's consent, by opening {norms}, if that asks for neither.",
                "The bounds above still hold." if bounded else "It has no limit.",
            )
            yield Statement("standing authority", text, not bounded)

    def _may_be_handled(self, do: str) -> bool:
        return do.casefold() in self._handlers or not (self._handlers_known or lists(self._around.tools, do))

    def _asked(self, do: str = "") -> str:
        """What `approvals.commitments` adds. It is about consent, which a standing authority skips."""
        if not self._policy.approvals.commitments:
            return ""
        standing = any(lists([rule.do], do) for rule in self._policy.standing) and self._may_be_handled(do)
        also = ", or under a standing authority" if standing else ""
        return f"You are asked first, except in conversations that you open yourself{also}."

    def _limits(self, do: str) -> list[Limit]:
        return [limit for limit in self._policy.limits if lists([limit.do], do)]

    def _about(self, do: str) -> tuple[str, bool]:
        """The sentences for one effect or tool, and whether it is unlimited."""
        policy, limits, handler = self._policy, self._limits(do), self._handlers.get(do)
        is_tool = lists(self._around.tools, do)
        if self._around.complete and not (handler or is_tool):
            promise = (limits or policy.version == 1) and _PROMISE
            return sentences("Nothing here carries it out.", promise), False
        bounds, unlimited = self._bounds(do, limits) if limits else ("", False)
        if lists(policy.approvals.effects, do):
            return sentences(f"{_ASKED}, each time.", bounds), False
        asked = self._asked(do)
        if isinstance(handler, Resource) and not is_tool:
            own = "Can book free time, and give up a meeting if its organiser asks."
            return sentences(own, bounds, asked), False
        if isinstance(handler, Stock) and not is_tool:
            return sentences("Can promise all that is in stock, and no more.", bounds, asked), False
        if limits:
            return sentences(bounds, asked), unlimited
        if policy.version == 1 and self._may_be_handled(do):
            return sentences(_ON_CONSENT, asked), True
        if openers := [who for rule in policy.standing if lists([rule.do], do) for who in rule.openers]:
            where = f"in conversations that {series(self._people(openers), 'or')} opens"
            return sentences(f"Unlimited under a standing authority, {where}.", _ELSEWHERE, asked), True
        return f"{_ASKED}.", False

    def _others(self) -> Iterator[Statement]:
        if self._handlers_known:
            promise = self._policy.version == 1 and _PROMISE
            yield Statement("any other effect", sentences("Nothing here carries it out.", promise))
        elif self._policy.version == 1:
            yield Statement("any other effect", sentences(_ON_CONSENT, self._asked()), unlimited=True)
        else:
            yield Statement("any other effect", f"{_ASKED}, unless a calendar or a stock guards it.")
        if not self._around.complete:
            yield Statement("any other guarded tool", f"{_ASKED}.")

    def _bounds(self, do: str, limits: Sequence[Limit]) -> tuple[str, bool]:
        """Every limit holds at once. If any lists people, nobody else is allowed, whatever the others say."""
        listed = [self._people(limit.to) for limit in limits if limit.to is not None]
        allowed = list(dict.fromkeys(name for names in listed for name in names))
        if listed and not allowed:
            return "Never, since its `to` lists nobody.", False
        # People to whom the same limits apply are spoken of together. No names stands for anybody.
        groups: dict[tuple[Limit, ...], list[str]] = {} if listed else {tuple(limits): []}
        for name in allowed:
            applying = tuple(each for each in limits if each.to is None or name in self._people(each.to))
            groups.setdefault(applying, []).append(name)

        parts = [f"Only towards {series(allowed, 'or')}." if listed else "Towards anybody."]
        for limit in limits:
            if clauses := _clauses(limit):
                names = self._people(limit.to or ())
                whom = f" for {series(names)}{' together' * (len(names) > 1)}" if names else ""
                parts.append(f"{clauses}{whom if len(groups) > 1 else ''}.")
        if sum(bool(_clauses(limit)) for limit in limits) > 1:
            parts.append("These all hold at once.")
        unlimited = False
        for applying, names in groups.items():
            for text, is_unlimited in _sums(applying, f" for {series(names)}" if len(groups) > 1 else ""):
                parts.append(text)
                unlimited |= is_unlimited
        tools = [names for name, names in self._around.tools.items() if lists([name], do)]
        if listed and any(names is not None and not lists(names, *TOOL_RECIPIENTS) for names in tools):
            parts.append(
                "It has no argument `to`, so that says who is in the conversation, not who receives."
            )
        return sentences(*parts), unlimited


def _during(per: str | float | None) -> str:
    return "for as long as the journal lasts" if per is None else f"in any {length(per).removeprefix('1 ')}"


def _clauses(limit: Limit) -> str:
    amounts = [] if limit.each is None else [f"{number(limit.each)} each time"]
    amounts += [] if limit.total is None else [f"{number(limit.total)} in total {_during(limit.per)}"]
    most = f"The {limit.arg} is at most {series(amounts)}" if amounts else ""
    if limit.times is None:
        return most
    often = f"at most {count(limit.times, 'time')} {_during(limit.per)}"
    return f"{most}, and it happens {often}" if most else f"It happens {often}"


def _sums(limits: Sequence[Limit], whom: str) -> Iterator[tuple[str, bool]]:
    """What these limits come to together, unless one of them says so, and whether it is unlimited."""
    counted = [limit for limit in limits if limit.times is not None]
    if any(limit.times == 0 for limit in counted):
        return
    args = dict.fromkeys(limit.arg.casefold() for limit in limits if limit.arg)
    if not args:
        if counted:
            yield f"No amount is bounded{whom}, so any amount that it has is unlimited in sum.", True
        else:
            yield f"Unlimited in sum{whom}: any amount, any number of times.", True
    for arg in args:
        ours = [limit for limit in limits if lists([limit.arg], arg)]
        totals = [(exact(limit.total), limit.per) for limit in ours if limit.total is not None]
        each = min((exact(limit.each) for limit in ours if limit.each is not None), default=None)
        if each and not (totals or counted):
            yield f"Unlimited in sum{whom}: nothing bounds how often, or the total {arg}.", True
        for limit in counted if each else ():
            most = (each or Decimal(0)) * (limit.times or 0)
            if not any(total <= most and _span(per) >= _span(limit.per) for total, per in totals):
                yield f"So the {arg} comes to at most {number(most)}{whom} {_during(limit.per)}.", False


def _span(per: str | float | None) -> float:
    return math.inf if per is None else seconds(per)
