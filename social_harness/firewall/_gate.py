"""The firewall as one conversation meets it."""

import hashlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from copy import deepcopy
from typing import Any

from social_harness._errors import Refused
from social_harness._json import leaves
from social_harness._moves import Menu, Option
from social_harness._times import seconds
from social_harness.firewall import _effects
from social_harness.firewall._budgets import DAY
from social_harness.firewall._context import Context
from social_harness.firewall._inbound import Inbound
from social_harness.firewall._outbound import Outbound
from social_harness.firewall._policy import lists
from social_harness.firewall._protocols import Effect
from social_harness.firewall._trust import FAULT, FRUITLESS
from social_harness.identity import Signed

ANSWERS_MAX = 1024


class Gate:
    """One conversation's way through the firewall, which `Gatekeeper.admit` gives.

    Values are plain JSON, members are principal ids, and times are seconds.

    A turn goes: `wait`, `narrow`, `read` each text, `call` the agent, `clear` its move, `approve` it if
    need be, then `commit` and send it with no pause between the two.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._state = context, context.state
        self._inbound, self._outbound = Inbound(context), Outbound(context)
        self._applied = False
        self.retries = context.policy.budgets.retries

    async def read(self, author: str, text: str, *, until: float | None = None) -> str:
        """The text, or `WITHHELD`. Raises `Refused` if the policy is to withdraw over it."""
        return await self._inbound.read(author, text, until)

    async def wait(self, menu: Menu, deadline: float) -> None:
        """Let earlier conversations that want the same time finish, for part of what is left of the turn."""
        if self._context.enforced:
            await self._outbound.wait(menu, deadline)
            await self._context.refresh()

    def narrow(self, menu: Menu) -> Menu:
        """The turn's menu without the times that we may not promise or name."""
        return self._outbound.narrow(menu) if self._context.enforced else menu

    def clear(self, act: str, fields: Mapping[str, Any], menu: Menu) -> dict[str, Any]:
        """The fields to send, with any optional text that gives too much away emptied; or `Refused`."""
        return self._outbound.check(act, fields, menu) if self._context.enforced else dict(fields)

    def commit(self, act: str, fields: Mapping[str, Any], holds: str | None) -> None:
        """Take a cleared move's holds and enter it in the ledger, or raise `Refused` having done neither."""
        if self._context.enforced:
            self._outbound.commit(act, fields, holds)

    def hold_again(self, promised: Any) -> None:
        """Hold, and enter in the ledger, what a move of ours promised before the journal lost it."""
        context, state = self._context, self._state
        if context.enforced:
            spans = [slot.span for slot in state.slots(leaves(promised), context.params).values()]
            state.holds.take(context.id, context.peer, spans)
            if context.peer:
                state.ledger.record(context.peer, [(span, True) for span in spans])

    def needs_approval(self, act: str, commits: bool = False) -> bool:
        """Whether the policy asks for an approval of this act, whatever the norm says."""
        context, rules = self._context, self._context.policy.approvals
        listed = lists(rules.acts, act, f"{context.invitation.norm}.{act}")
        return context.enforced and (listed or (rules.commitments and commits and context.peer is not None))

    async def approve(self, subject: str, summary: str, until: float | None = None) -> Signed:
        """The principal's signature on exactly this subject, or `Refused`."""
        return await self._context.approve(subject, summary, until)

    @asynccontextmanager
    async def call(self) -> AsyncIterator[Callable[..., None]]:
        """Reserve one call of the agent, or raise `Refused`. Yields `spend(tokens=0, money=0.0)`."""
        context = self._context
        if not context.enforced:
            yield lambda tokens=0, money=0.0: None
            return
        async with AsyncExitStack() as stack:
            try:
                lapses = max(context.expires, self._state.clock() + DAY)  # late timeouts can stretch it
                reserving = self._state.budgets.call(context.id, context.peer, context.party, lapses)
                allowance = await stack.enter_async_context(reserving)
            except Refused as error:
                raise context.refuse("budgets", str(error)) from None

            def spend(tokens: int = 0, money: float = 0.0) -> None:
                try:
                    allowance(tokens, money)
                except Refused as error:
                    raise context.refuse("budgets", f"a call overran its allowance, and {error}") from None

            yield spend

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

    def binds(self, option: Option) -> bool:
        """Whether an act commits the principal, so that it is never made without asking an agent."""
        return option.consents or option.needs_approval or self.needs_approval(option.act)

    def fallback(self, menu: Menu) -> str | None:
        """The act to make when the agent gives none. It takes no fields, and never binds the principal."""
        safe = {act for act, option in menu.options.items() if option.bare and not self.binds(option)}
        return next((act for act in self._context.policy.budgets.fallback if act in safe), None)

    def note(self, gate: str, decision: str, reason: str) -> None:
        """Record a verdict that the caller reached."""
        self._context.note(gate, decision, reason)

    def reversible(self, do: str) -> bool:
        """An effect that nothing handles counts as reversible, since `apply` refuses it at once."""
        handler = self._state.handlers.get(do)
        return handler is None or handler.reversible

    async def apply(self, effect: Effect, consented: bool) -> None:
        """Carry out an effect, or raise `Refused`. After any other error the effect is in doubt."""
        await _effects.apply(self._context, effect, consented)
        self._applied = True

    def close(self, *, ended: bool, faulty: Iterable[str] = ()) -> None:
        """Release the holds, and learn from how it went. `faulty` is whoever provably broke the norm."""
        context, state = self._context, self._state
        with state.store.together():
            if state.store.forget_admission(context.id):  # so that closing again teaches nothing twice
                self._learn(ended, set(faulty) - {state.card.principal})
            state.holds.release(context.id)
        state.open.pop(context.id, None)

    def _learn(self, ended: bool, faulty: Collection[str]) -> None:
        context, state = self._context, self._state
        for principal in faulty:
            state.reputations.learn(principal, bad=FAULT)
            context.note("trust", "lowered", "it broke the norm", context.cards.get(principal))
        # A silent member and a censoring relay look alike, so a conversation with no end teaches nothing.
        if ended and context.peer and context.peer not in faulty:
            if self._applied or not state.holds.of(context.id):
                state.reputations.learn(context.peer, good=1)
            else:
                state.reputations.learn(context.peer, bad=FRUITLESS)
                context.note("trust", "lowered", "we held time for it, and nothing came of that")
