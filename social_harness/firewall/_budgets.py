"""Budgets for calls, tokens and money.

A call's whole allowance is written down as spent before the call, and what it did not use is given back
afterwards. So neither concurrent calls nor a crash can take a total past its limit.
"""

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from social_harness._async import Signal
from social_harness._errors import InputError, Refused
from social_harness._times import seconds
from social_harness.firewall._policy import ConversationBudget, DayBudget, PeerBudget, Policy, TotalBudget
from social_harness.firewall._store import FirewallStore

DAY = 86_400
_MILLION = 1_000_000  # money is counted in millionths, so that sums are exact
_UNITS = "calls", "tokens", "money"
_REPORT_MAX = 10**12
_NO_LIMIT = 2**62


class Spent(NamedTuple):
    """What has been used, with the allowances of calls that are still running."""

    calls: int
    tokens: int
    money: float


class BudgetAccounts(NamedTuple):
    """The counters that a call is charged to."""

    lapses: dict[str, float]
    """By name, until when each counts."""
    kinds: list[str]
    """In the same order, the section of `budgets` that limits each."""


class Shortage(NamedTuple):
    """A counter that has no room: its name, its section of `budgets`, and the unit that ran out."""

    name: str
    kind: str
    unit: str


NO_ACCOUNTS = BudgetAccounts({}, [])


class Budgets:
    """Counts all of one principal's calls against its budgets. Money is in millionths here."""

    def __init__(self, policy: Policy, store: FirewallStore) -> None:
        self._rules, self._store = policy.budgets, store
        self.check_open = store.check_open
        self._running: dict[Allowance, BudgetAccounts] = {}
        self._settled = Signal()
        kinds = "conversation", "peer", "day", "total"
        self._limits = {kind: _limits(getattr(self._rules, kind)) for kind in kinds}
        self._own_allowance = self._allowance("total", "conversation", "day")
        self._peers_allowance = self._allowance(*kinds)

    def _allowance(self, *kinds: str) -> tuple[int, int]:
        """The tokens and money for one call, which must fit into each of these budgets."""
        _, tokens, money = zip(*(self._limits[kind] for kind in kinds), strict=True)
        return min(self._rules.call.tokens, *tokens), min(round(self._rules.call.money * _MILLION), *money)

    def spent(self, peer: str | None = None) -> Spent:
        return self._spent(f"calls {peer or 'all'} {int(self._store.clock() // DAY)}")

    def spent_in_total(self) -> Spent:
        return self._spent("calls ever")

    def _spent(self, name: str) -> Spent:
        calls, tokens, money = self._store.counter(name)
        return Spent(calls, tokens, money / _MILLION)

    def cooling(self, peer: str) -> bool:
        """Whether this peer has used up a budget, and `budgets.cooldown` has not passed since."""
        return bool(self._store.counter(f"cooldown {peer}")[0])

    def accounts(
        self, conversation: str, peer: str | None, party: str | None, expires: float
    ) -> BudgetAccounts:
        """The counters that a call in this conversation is charged to."""
        day = int(self._store.clock() // DAY)
        lapses, kinds = {"calls ever": math.inf, f"calls {conversation}": expires}, ["total", "conversation"]
        for each in dict.fromkeys([peer, party, None]):
            lapses[f"calls {each or 'all'} {day}"] = (day + 1) * DAY
            kinds.append("peer" if each else "day")
        return BudgetAccounts(lapses, kinds)

    async def reserve(
        self, conversation: str, peer: str | None, party: str | None, expires: float
    ) -> "Allowance":
        """Reserve one call until `finish`. While others are in the way, wait to see what they give back."""
        tokens, money = self._peers_allowance if peer else self._own_allowance
        while True:
            accounts = self.accounts(conversation, peer, party, expires)
            if not (shortages := self.short(accounts, 1, tokens, money)):
                break
            in_use = {name for each in self._running.values() for name in each.lapses}
            for shortage in shortages:
                if shortage.unit == "calls" or shortage.name not in in_use:
                    raise self.exhausted(shortage, peer)
            await self._settled.wait()
        self.charge(accounts, 1, tokens, money)
        allowance = Allowance(self, accounts, peer, tokens, money)
        self._running[allowance] = accounts
        return allowance

    def finish(self, allowance: "Allowance", error: BaseException | None) -> None:
        """The call is over, perhaps with this error."""
        del self._running[allowance]
        self._settled.notify()
        allowance.settle(cut_off=isinstance(error, (asyncio.CancelledError, TimeoutError)))

    def short(self, accounts: BudgetAccounts, calls: int, tokens: int, money: int) -> list[Shortage]:
        """Where there is no room for so much more."""
        shortages = []
        for name, kind, used in zip(*accounts, self._store.counters(accounts.lapses), strict=True):
            limits = self._limits[kind]
            over = used[0] + calls > limits[0], used[1] + tokens > limits[1], used[2] + money > limits[2]
            if any(over):
                shortages += [Shortage(name, kind, unit) for unit in compress(_UNITS, over)]
        return shortages

    def charge(self, accounts: BudgetAccounts, calls: int, tokens: int, money: int) -> None:
        """Add to the counters. Negative amounts give back what a call did not use."""
        if not (accounts.lapses and (calls or tokens or money)):
            return
        if max(calls, tokens, money) > 0:
            self._store.add(accounts.lapses, calls, tokens, money)
            return
        with self._store.unsynced():  # to lose a refund is no worse than a crash during the call
            self._store.add(accounts.lapses, calls, tokens, money)

    def exhausted(self, shortage: Shortage, peer: str | None) -> Refused:
        """The error for a budget that is used up. If the peer used it up, its cooldown begins."""
        if peer and shortage.kind in ("conversation", "peer"):
            self._store.add({f"cooldown {peer}": self._store.clock() + seconds(self._rules.cooldown)})
        return Refused(f"the budget `budgets.{shortage.kind}.{shortage.unit}` is used up")


class Allowance:
    """What is set aside for one call. The agent calls it, as `turn.spend`, to report a cost."""

    def __init__(self, budgets: Budgets, accounts: BudgetAccounts, peer: str | None, tokens: int, money: int):
        self._budgets, self._accounts, self._peer = budgets, accounts, peer
        self._tokens, self._money, self._reported = tokens, money, False
        self._calls = 0  # to be charged when it is settled, beyond what was reserved
        self._thread, self._loop, self._settled = threading.get_ident(), asyncio.get_running_loop(), False
        self.refuse: Callable[[Refused], Refused] = lambda error: error
        """Records the refusal of an overrun."""

    def __call__(self, tokens: int = 0, money: float = 0.0) -> None:
        """Charge a cost. One that passes both the allowance and a budget is recorded, then refused."""
        if not all(isinstance(cost, int | float) and 0 <= cost <= _REPORT_MAX for cost in (tokens, money)):
            raise InputError(f"a cost is a number from 0 to {_REPORT_MAX:,}")
        self._reported = True
        self._tokens -= math.ceil(tokens)
        self._money -= round(money * _MILLION)
        over = max(-self._tokens, 0), max(-self._money, 0)
        if threading.get_ident() != self._thread:  # which cannot reach the database, so `settle` charges it
            if self._settled:
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._settle_late)
        elif any(over) and self._accounts.lapses:
            self._tokens, self._money = max(self._tokens, 0), max(self._money, 0)
            self._budgets.check_open()
            short = self._budgets.short(self._accounts, 0, *over)
            self._budgets.charge(self._accounts, 0, *over)
            if short:
                raise self.refuse(self._budgets.exhausted(short[0], self._peer))

    def waive(self) -> None:
        """Give back the call, since the agent only looked. One that has reported a cost did more."""
        self._calls = 0 if self._reported else -1

    def count(self) -> None:
        """Charge a call that was not reserved. It has been made, so no budget can refuse it."""
        self._calls = 1

    def settle(self, cut_off: bool) -> None:
        """Give back what the call did not use. One that was cut off before it reported gets nothing back."""
        self._settled = True
        if self._reported or not cut_off:
            self._budgets.charge(self._accounts, self._calls, -self._tokens, -self._money)
            self._calls = self._tokens = self._money = 0

    def _settle_late(self) -> None:
        with suppress(InputError):  # if the harness has closed, nobody is left to tell
            self._budgets.check_open()
            self.settle(cut_off=False)


def _limits(rules: ConversationBudget | PeerBudget | DayBudget | TotalBudget) -> tuple[int, int, int]:
    money = None if rules.money is None else round(rules.money * _MILLION)
    calls, tokens, money = (
        _NO_LIMIT if each is None else each for each in (rules.calls, rules.tokens, money)
    )
    return calls, tokens, money
