"""One call of the agent, as the budgets see it."""

from social_harness._errors import Refused
from social_harness.firewall._budgets import NO_ACCOUNTS, Allowance
from social_harness.firewall._context import Context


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
