"""Shows a pending turn, and takes the answer to it. The owner's pages and a guest's both use this."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import Response

from social_harness._errors import Refused
from social_harness._inbox._forms import Unreadable, Widget, forms_of, without_the_past
from social_harness._inbox._rendering import Pages, Posted, Problem, posted, sentence
from social_harness.daily import Home
from social_harness.daily._internal import TurnFolder, WaitingTurn, is_running, page_heading

JUDGING_S = 3  # after that the answer is still on its way, but the person need not wait for it
MOVES_SHOWN = 20

# Parameters that steer a norm about meetings, or that the form shows in its own way.
_MACHINERY = {
    *("within", "quorum", "slots", "booking", "doubtful", "optional", "last", "round"),
    *("search", "earliest", "latest", "keep_trying", "skip", "later", "zone"),
}
_POLL_LABELS = {"minutes": "Length in minutes", "old": "It is now at", "weeks": "Weekly meetings in all"}
_TICKING_ADVICE = {  # by the step of a poll
    "sift": "Tick every time that might suit you. This commits you to nothing yet.",
    "poll": "Tick every time that suits you. Whichever of those is booked, you will be expected.",
    "choose": "These times suit everybody else. Tick those that suit you, and one is booked at once.",
}
_DECLINING_ADVICE = "If you will not attend at any time, you can decline."


@dataclass(frozen=True)
class TurnView:
    """A turn as a person reads it."""

    turn: WaitingTurn

    @property
    def heading(self) -> str:
        return page_heading(self.turn)

    @property
    def question(self) -> str:
        return self.turn.text("question")

    @property
    def terms(self) -> dict[str, Any]:
        """The parameters that neither heading nor form shows. Only those of bundled norms are left out."""
        params, shown = self.turn.params, {"question"} if self.question else set()
        if params.keys() == {"question", "reply", "within"} and isinstance(params["reply"], dict | bool):
            shown |= {"reply", "within"}  # the answer's shape, and its deadline
        if self.turn.scheduling:
            shown |= _MACHINERY | ({"title"} if self.turn.is_poll else set())
            shown |= {"weeks"} if params.get("weeks") == 1 else set()
        labels = _POLL_LABELS if self.turn.is_poll else {}
        given = {name: value for name, value in params.items() if value not in ("", None, [])}
        return {labels.get(name, name): value for name, value in given.items() if name not in shown}

    @property
    def moves(self) -> list[dict[str, Any]]:
        """The latest moves. In a poll the form has all that they come to, apart from any notes."""
        moves = [said for said in self.turn.history if said["act"] != "silent"]
        if self.turn.is_poll:
            noted = (said for said in moves if said["fields"].get("note"))
            moves = [said | {"act": "", "fields": {"note": said["fields"]["note"]}} for said in noted]
        return moves[-MOVES_SHOWN:]

    def advice(self, form: Widget) -> str:
        """What an act does. In a poll, the norm's own words are meant for a model."""
        if self.turn.is_series:
            return "Tick every date that you can attend. All of those that suit the others too are booked."
        if self.turn.is_poll and (ticking := _TICKING_ADVICE.get(self.turn.step)):
            return {"available": ticking, "decline": _DECLINING_ADVICE}.get(form.name, form.help)
        return form.help

    @property
    def forms(self) -> dict[str, Widget]:
        """The form for each act that a person is offered."""
        forms = forms_of(self.turn.schema)
        if not self.turn.is_poll:
            return forms
        # `rank` is `available` with a table of costs, which is a program's business.
        return {act: without_the_past(form) for act, form in forms.items() if act != "rank"}


class Answering:
    """The page of one turn in `folder`, for a reader in `zone`. `extra` goes to the template."""

    def __init__(
        self, home: Home, pages: Pages, folder: TurnFolder, id: str, zone: tzinfo, **extra: Any
    ) -> None:
        self._home = home
        self._pages = pages
        self._folder = folder
        self._id = id
        self._zone = zone
        self._extra = extra

    def view(self) -> TurnView:
        """The turn. Raises `Problem` if it can no longer be answered."""
        try:
            return TurnView(self._folder.find(self._id))
        except Refused as error:
            raise Problem(409, sentence(error)) from None

    def show(self, request: Request, typed: Posted | None = None, error: str = "") -> Response:
        """The turn's page, with what was `typed` filled in again after a mistake."""
        view = self.view()
        error = error or (view.turn.refused and f"Your answer was not accepted: {view.turn.refused}.")
        values = {"view": view, "typed": typed or Posted(), "error": error, "zone": self._zone, **self._extra}
        return self._pages.render(request, "turn.html", 422 if typed else 200, **values)

    async def take(self, request: Request, enough: Callable[[], object] = bool) -> Response | None:
        """Pass on the answer, and return the form again if it was refused. `enough` can end the wait."""
        typed = await posted(request)
        if "none" in typed:  # the button for no time, whatever is ticked
            typed = Posted([each for each in typed.multi_items() if each[0] != typed["none"]])
        # Nothing waits between the look and the answer, so of two submissions exactly one gets through.
        forms, act = self.view().forms, typed.get("act", "")
        try:
            if act not in forms and "pass" not in typed:
                raise Unreadable("That answer is not open to you now.")
            move = {**forms[act].read(typed, self._zone), "act": act} if act in forms else None
        except Unreadable as error:
            return self.show(request, typed, str(error))
        self._folder.answer(self._id, move)
        with anyio.move_on_after(JUDGING_S if is_running(self._home) else 0):
            while (refusal := self._folder.judgement(self._id)) is None and not enough():
                await anyio.sleep(0.05)
            if refusal and self._id not in self._folder.waiting():
                raise Problem(409, f"Your answer was not accepted: {refusal}.")
            if refusal:
                return self.show(request, typed)
        return None
