"""What calling the agent costs in one conversation, and the two ways to answer a turn without a new call.

Each call is reserved against the budgets. A turn that the agent leaves pending is noted in the journal, so
that it is not put to the agent again after a restart. And under `budgets.cache`, a peer that repeats a
question gets the earlier answer.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from social_harness._errors import Refused
from social_harness._times import seconds
from social_harness.firewall._budgets import NO_ACCOUNTS, Allowance
from social_harness.firewall._context import Context
from social_harness.firewall._inbound import Inbound

ANSWERS_MAX = 1024  # in the cache, over all conversations


class Calls:
    """Keeps the books on one conversation's calls of the agent. A `turn` is a turn's id."""

    def __init__(self, context: Context, inbound: Inbound) -> None:
        self._context = context
        self._state = context.state
        self._inbound = inbound
        self.retries = context.policy.budgets.retries
        self._may_have_pending = context.invitation.resumed  # or else no turn need be looked up

    def reserve(self) -> "Call":
        """Enter this around one call of the agent. It gives `spend(tokens=0, money=0.0)`."""
        return Call(self._context)

    # Pending turns.

    @contextmanager
    def pending(self, turn: str, until: float) -> Iterator[Allowance]:
        """Remember that a turn is left pending. Nothing is reserved, so its `spend` charges at once."""
        context, budgets, store = self._context, self._state.budgets, self._state.store
        with store.together():
            store.first_time(f"pending {turn}", until, context.lapses())
            self._inbound.keep_screenings(context.lapses())
        self._may_have_pending = True
        accounts = budgets.accounts(context.id, context.peer, context.party, context.lapses())
        allowance = Allowance(budgets, accounts if context.enforced else NO_ACCOUNTS, context.peer, 0, 0)
        allowance.refuse = context.refuse_overrun
        try:
            with self._state.underway.asking(context.id):
                yield allowance
        finally:
            allowance.settle(cut_off=False)

    def pending_until(self, turn: str) -> float | None:
        """Until when the agent has left this turn pending, perhaps before a restart, if it has."""
        return self._state.store.time(f"pending {turn}") if self._may_have_pending else None

    def let_pass(self, turn: str) -> None:
        """Remember that a pending turn was answered with silence, of which the log will show nothing."""
        self._state.store.add({f"passed {turn}": self._context.lapses()})

    def is_passed(self, turn: str) -> bool:
        return self._may_have_pending and bool(self._state.store.counter(f"passed {turn}")[0])

    # The cache of answers.

    @property
    def caches(self) -> bool:
        return seconds(self._context.policy.budgets.cache) > 0

    def recall(self, question: bytes) -> Any:
        """What `remember` was lately told for the same question from the same peer, or None."""
        lapses, answer = self._state.answers.get(self._key(question), (0, None))
        if lapses <= self._state.clock():
            return None
        self._context.note("budgets", "cached", "the same question was answered a short while ago")
        return deepcopy(answer)

    def remember(self, question: bytes, answer: Any) -> None:
        answers, lifetime = self._state.answers, seconds(self._context.policy.budgets.cache)
        answers[self._key(question)] = self._state.clock() + lifetime, deepcopy(answer)
        if len(answers) > ANSWERS_MAX:
            del answers[next(iter(answers))]

    def _key(self, question: bytes) -> bytes:
        return hashlib.sha256(
            f"{self._context.peer} {self._context.invitation.norm_hash} ".encode() + question
        ).digest()


class Call:
    """Reserves the call on entry, or raises `Refused`, and gives back what was not used on exit."""

    def __init__(self, context: Context) -> None:
        self._context = context

    async def __aenter__(self) -> Allowance:
        context, budgets = self._context, self._context.state.budgets
        if not context.enforced:
            return Allowance(budgets, NO_ACCOUNTS, None, 0, 0)
        try:
            self._allowance = await budgets.reserve(context.id, context.peer, context.party, context.lapses())
        except Refused as error:
            raise context.refuse("budgets", str(error)) from None
        self._allowance.refuse = context.refuse_overrun
        return self._allowance

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._context.enforced:
            self._context.state.budgets.finish(self._allowance, error)
