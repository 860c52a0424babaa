"""Asks the principal to approve a move, and remembers the answers for the rest of the conversation."""

from collections.abc import Mapping, Sequence
from typing import Any

from social_harness._clock import Clock
from social_harness._errors import Refused
from social_harness._json import canonical, encode
from social_harness._moves import EMPTY_LIST, Menu, Move
from social_harness.firewall._internal import Gate
from social_harness.identity import Signed
from social_harness.norms._internal import Fold
from social_harness.runtime._agent_view import AgentView

APPROVAL_SHARE = 0.75  # of what is left of a turn; the rest is for another move, if the principal is away
PARAMETER_CHARS_MAX = 200  # so that an opener cannot bury the move; the move itself is never cut short


class MoveApprovals:
    """What the principal has granted and denied in one conversation, so that it is asked each thing once."""

    def __init__(self, gate: Gate, view: AgentView, clock: Clock) -> None:
        self._gate = gate
        self._view = view
        self._clock = clock
        self._granted: dict[bytes, Signed] = {}
        self._denied: dict[bytes | tuple[int, str], str] = {}  # by exact move, and by visit and act

    async def ask(self, move: Move, fold: Fold, subject: str, deadline: float, *, afresh: bool) -> Signed:
        """The principal's signature on `subject`, which stands for this move; or `Refused`.

        An approval that the norm requires is part of the entry, so that one is asked for `afresh`.
        """
        view, said = self._view, canonical([move.act, move.fields])
        if refusal := self._denied.get((fold.visit, move.act)) or self._denied.get(said):
            raise Refused(refusal)
        if afresh or said not in self._granted:
            params = await view.params(deadline)
            summary = _summarise(move, fold.norm.name, view.names[fold.opener], view.asked_by, params)
            until = deadline - (deadline - self._clock()) * (1 - APPROVAL_SHARE)
            try:
                self._granted[said] = await self._gate.approve(subject, view.reword(summary), until)
            except Refused as error:
                self._denied[fold.visit, move.act] = self._denied[said] = str(error)
                raise
        return self._granted[said]

    def undenied(self, menu: Menu, visit: int) -> Menu:
        """The menu without the acts that the principal has denied in this visit to a step."""
        denied = [option for act, option in menu.options.items() if (visit, act) in self._denied]
        for option in denied:
            if option.holds and option.held and option.held.can_be_empty_list() and not option.needs_approval:
                # An empty offer commits us to nothing, and unlike silence it keeps nobody waiting.
                menu = menu.restrict(option.act, option.holds, EMPTY_LIST)
            else:
                menu = menu.without(option.act)
        return menu


def _summarise(move: Move, norm: str, opener: str, asked_by: Sequence[str], params: Mapping[str, Any]) -> str:
    said = ", ".join(f"{name}: {_quote(value)}" for name, value in move.fields.items() if value != "")
    answer = f"{move.act} ({said})" if said else move.act
    asked = f" at the request of {', '.join(asked_by)}" if asked_by else ""
    # A list that the move chooses from would only say its values again.
    chosen = {
        name
        for name, value in params.items()
        if isinstance(value, list) and any(_quote(each) in said for each in value)
    }
    shown = {name: value for name, value in params.items() if name not in chosen}
    terms = "; ".join(f"{name}: {_cut(_quote(value))}" for name, value in shown.items())
    return f"Answer {answer} in the {norm} that {opener} opened{asked}? {terms}".rstrip()


def _quote(value: Any) -> str:
    return encode(value).decode()


def _cut(text: str) -> str:
    return text if len(text) <= PARAMETER_CHARS_MAX else text[:PARAMETER_CHARS_MAX] + "..."
