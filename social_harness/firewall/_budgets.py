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


class BudgetAccount(NamedTuple):
    kind: str
    name: str
    limits: tuple[int, int, int]
    lapses: float


class Budgets:
    def __init__(self, policy: Policy, store: FirewallStore) -> None:
        self._rules, self._store = policy.budgets, store
        self.check_open = store.check_open
        self._running: dict[Allowance, list[BudgetAccount]] = {}  # those that each call is charged to
        self._settled = Signal()
        kinds = "conversation", "peer", "day", "total"
        self._limits = {kind: _limits(getattr(self._rules, kind)) for kind in kinds}
        self._total = BudgetAccount("total", "calls ever", self._limits["total"], math.inf)
        self._allowances = (
            self._allowance("conversation", "day"),
            self._allowance("conversation", "day", "peer"),
        )
        """The tokens and money for a call on our own side's behalf, and for one on a peer's."""

    def _allowance(self, *kinds: str) -> tuple[int, int]:
        _, tokens, money = zip(*(self._limits[kind] for kind in ("total", *kinds)), strict=True)
        return min(self._rules.call.tokens, *tokens), min(round(self._rules.call.money * _MILLION), *money)

    def spent(self, peer: str | None = None) -> Spent:
        return self._spent(self._daily(peer, self._today()))

    def spent_in_total(self) -> Spent:
        return self._spent(self._total)

    def _spent(self, account: BudgetAccount) -> Spent:
        calls, tokens, money = self._store.counter(account.name)
        return Spent(calls, tokens, money / _MILLION)

    def cooling(self, peer: str) -> bool:
        return bool(self._store.counter(f"cooldown {peer}")[0])

    def accounts(
        self, conversation: str, peer: str | None, party: str | None, expires: float
    ) -> list[BudgetAccount]:
        """Those that a call in this conversation is charged to."""
        day = self._today()
        return [
            self._total,
            BudgetAccount("conversation", f"calls {conversation}", self._limits["conversation"], expires),
            *[self._daily(each, day) for each in dict.fromkeys([peer, party, None])],
        ]

    async def reserve(
        self, conversation: str, peer: str | None, party: str | None, expires: float
    ) -> "Allowance":
        """Reserve one call until `finish`. While others are in the way, wait to see what they give back."""
        while True:
            accounts = self.accounts(conversation, peer, party, expires)
            tokens, money = self._allowances[bool(peer or party)]
            if not (short := self.short(accounts, 1, tokens, money)):
                break
            in_use = {account.name for each in self._running.values() for account in each}
            for account, unit in short:
                if unit == "calls" or account.name not in in_use:
                    raise self.exhausted(account, unit, peer)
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

    def short(
        self, accounts: list[BudgetAccount], calls: int, tokens: int, money: int
    ) -> list[tuple[BudgetAccount, str]]:
        """The accounts that have no room for so much more, each with the unit that it lacks."""
        lacking = []
        for account in accounts:
            used, limits = self._store.counter(account.name), account.limits
            over = used[0] + calls > limits[0], used[1] + tokens > limits[1], used[2] + money > limits[2]
            if any(over):
                lacking += [(account, unit) for unit in compress(_UNITS, over)]
        return lacking

    def charge(self, accounts: list[BudgetAccount], calls: int, tokens: int, money: int) -> None:
        if not (accounts and (calls or tokens or money)):
            return
        lapses = {account.name: account.lapses for account in accounts}
        if max(calls, tokens, money) > 0:
            self._store.add(lapses, calls, tokens, money)
            return
        with self._store.unsynced():  # to lose a refund is no worse than a crash during the call
            self._store.add(lapses, calls, tokens, money)

    def exhausted(self, account: BudgetAccount, unit: str, peer: str | None) -> Refused:
        if peer and account.kind in ("conversation", "peer"):
            self._store.add({f"cooldown {peer}": self._store.clock() + seconds(self._rules.cooldown)})
        return Refused(f"the budget `budgets.{account.kind}.{unit}` is used up")

    def _today(self) -> int:
        return int(self._store.clock() // DAY)

    def _daily(self, peer: str | None, day: int) -> BudgetAccount:
        kind = "peer" if peer else "day"
        return BudgetAccount(kind, f"calls {peer or 'all'} {day}", self._limits[kind], (day + 1) * DAY)


class Allowance:
    """What is set aside for one call."""

    def __init__(
        self, budgets: Budgets, accounts: list[BudgetAccount], peer: str | None, tokens: int, money: int
    ):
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
        elif any(over) and self._accounts:
            self._tokens, self._money = max(self._tokens, 0), max(self._money, 0)
            self._budgets.check_open()
            short = self._budgets.short(self._accounts, 0, *over)
            self._budgets.charge(self._accounts, 0, *over)
            if short:
                raise self.refuse(self._budgets.exhausted(*short[0], self._peer))

    def waive(self) -> None:
        """Give back the call, since the agent only looked. One that has reported a cost did more."""
        self._calls = 0 if self._reported else -1

    def count(self) -> None:
        """Charge a call that was not reserved. It has been made, so no budget can refuse it."""
        self._calls = 1

    def settle(self, cut_off: bool) -> None:
        """A call that was cut off before it reported anything may have used all of its allowance."""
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
