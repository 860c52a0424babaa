"""Asks the principal to approve a move, and remembers the answers for the rest of the conversation."""

from social_harness._clock import Clock
from social_harness._errors import Refused
from social_harness._exposure import Exposure
from social_harness._json import canonical
from social_harness._moves import EMPTY_LIST, Menu
from social_harness.firewall._internal import Gate, Proposal
from social_harness.identity import Signed

APPROVAL_SHARE = 0.75  # of what is left of a turn; the rest is for another move, if the principal is away


def approval_deadline(now: float, turn_ends: float) -> float:
    return now + (turn_ends - now) * APPROVAL_SHARE


class MoveApprovals:
    """What the principal has granted and denied in one conversation, so that it is asked each thing once."""

    def __init__(self, gate: Gate, clock: Clock) -> None:
        self._gate = gate
        self._clock = clock
        self._granted: dict[bytes, Signed] = {}
        self._denied: dict[bytes | tuple[int, str], str] = {}  # by exact move, and by visit and act

    async def ask(self, proposal: Proposal, returns: Exposure, subject: str, deadline: float) -> Signed:
        """The principal's signature on `subject`, which stands for this move; or `Refused`.

        An approval that the norm requires is part of the entry, so that one is asked for afresh.
        """
        option, fields, (step, visit), exposure = proposal
        # The same words can cost more later: `accept` has no fields, and the price may have moved.
        said = canonical([step, option.act, fields, exposure, returns])
        if refusal := self._denied.get((visit, option.act)) or self._denied.get(said):
            raise Refused(refusal)
        if option.needs_approval or said not in self._granted:
            until = approval_deadline(self._clock(), deadline)
            try:
                self._granted[said] = await self._gate.ask(subject, proposal, returns, until)
            except Refused as error:
                self._denied[visit, option.act] = self._denied[said] = str(error)
                raise
        return self._granted[said]

    def undenied(self, menu: Menu, visit: int) -> Menu:
        """The menu without the acts that the principal has denied in this visit to a step."""
        denied = [option for act, option in menu.options.items() if (visit, act) in self._denied]
        for option in denied:
            if option.holds and option.held and option.held.can_be_empty_list() and not option.needs_approval:
                # Unlike silence, an empty offer keeps nobody waiting. It is refused if it consents.
                menu = menu.restrict(option.act, option.holds, EMPTY_LIST)
            else:
                menu = menu.without(option.act)
        return menu
