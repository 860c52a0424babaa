"""Budgets for calls, tokens and money.

A call's whole allowance is written down as spent before the call, and what it did not use is given back
afterwards. So neither concurrent calls nor a crash can take a total past its limit.
"""

import asyncio
import math
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import anyio

from social_harness._async import Signal
from social_harness._errors import InputError, Refused
from social_harness._times import seconds
from social_harness.firewall._policy import ConversationBudget, DayBudget, PeerBudget, Policy, TotalBudget
from social_harness.firewall._store import FirewallStore, while_open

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
        self._running: dict[Allowance, set[str]] = {}  # the accounts that each call is charged to
        self._settled = Signal()
        kinds = "conversation", "peer", "day", "total"
        self._limits = {kind: _limits(getattr(self._rules, kind)) for kind in kinds}
        self._total = BudgetAccount("total", "calls ever", self._limits["total"], math.inf)

    def spent(self, peer: str | None = None) -> Spent:
        return self._spent(self._daily(peer))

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
        return [
            self._total,
            BudgetAccount("conversation", f"calls {conversation}", self._limits["conversation"], expires),
            *(self._daily(each) for each in dict.fromkeys([peer, party, None])),
        ]

    @asynccontextmanager
    async def call(
        self, conversation: str, peer: str | None, party: str | None, expires: float
    ) -> AsyncIterator["Allowance"]:
        """Reserve one call. While others' allowances are in the way, wait to see what they give back."""
        while True:
            accounts = self.accounts(conversation, peer, party, expires)
            tokens = min(self._rules.call.tokens, *(account.limits[1] for account in accounts))
            money = min(
                round(self._rules.call.money * _MILLION), *(account.limits[2] for account in accounts)
            )
            if not (short := list(self.short(accounts, 1, tokens, money))):
                break
            for account, unit in short:
                if unit == "calls" or not any(account.name in each for each in self._running.values()):
                    raise self.exhausted(account, unit, peer)
            await self._settled.wait()
        self.charge(accounts, 1, tokens, money)
        allowance = Allowance(self, accounts, peer, tokens, money)
        self._running[allowance] = {account.name for account in accounts}
        cut_off = False
        try:
            yield allowance
        except (anyio.get_cancelled_exc_class(), TimeoutError):
            cut_off = True
            raise
        finally:
            del self._running[allowance]
            self._settled.notify()
            allowance.settle(cut_off)

    def short(self, accounts: list[BudgetAccount], *more: int) -> Iterator[tuple[BudgetAccount, str]]:
        counters = self._store.counters(*(account.name for account in accounts))
        for account, used in zip(accounts, counters, strict=True):
            for unit, old, extra, limit in zip(_UNITS, used, more, account.limits, strict=True):
                if old + extra > limit:
                    yield account, unit

    def charge(self, accounts: list[BudgetAccount], calls: int, tokens: int, money: int) -> None:
        if accounts and (calls or tokens or money):
            self._store.add({account.name: account.lapses for account in accounts}, calls, tokens, money)

    def exhausted(self, account: BudgetAccount, unit: str, peer: str | None) -> Refused:
        if peer and account.kind in ("conversation", "peer"):
            self._store.add({f"cooldown {peer}": self._store.clock() + seconds(self._rules.cooldown)})
        return Refused(f"the budget `budgets.{account.kind}.{unit}` is used up")

    def _daily(self, peer: str | None) -> BudgetAccount:
        day = int(self._store.clock() // DAY)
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
            with while_open():
                short = next(self._budgets.short(self._accounts, 0, *over), None)
            self._budgets.charge(self._accounts, 0, *over)
            if short:
                raise self.refuse(self._budgets.exhausted(*short, self._peer))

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
        with suppress(InputError), while_open():  # if the harness has closed, nobody is left to tell
            self.settle(cut_off=False)


def _limits(rules: ConversationBudget | PeerBudget | DayBudget | TotalBudget) -> tuple[int, int, int]:
    money = None if rules.money is None else round(rules.money * _MILLION)
    calls, tokens, money = (
        _NO_LIMIT if each is None else each for each in (rules.calls, rules.tokens, money)
    )
    return calls, tokens, money
