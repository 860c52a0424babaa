"""The owner's pages for what waits: the list, each request for approval, and each turn."""

import hashlib
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from social_harness import firewall
from social_harness._inbox._answering import Answering, TurnView
from social_harness._inbox._forms import Unreadable, Widget, offer_of, without_the_past
from social_harness._inbox._login import owner_only
from social_harness._inbox._records import History
from social_harness._inbox._rendering import Pages, Posted, Problem, page_of, posted
from social_harness._local_times import localised
from social_harness.daily import Home
from social_harness.daily._internal import waiting_turns
from social_harness.identity import Principal

_DONE = {
    "approved": "You approved it.",
    "denied": "You denied it.",
    "none": "You offered none of those times. The organiser may ask about others.",
    "answered": "Your answer is on its way.",
}


class _Item(NamedTuple):
    """One row of the list."""

    deadline: float
    link: str
    kind: str
    heading: str
    gist: str


class WaitingPages:
    """The pages on which the owner approves and answers. `principal` signs the approvals."""

    def __init__(self, home: Home, principal: Principal, pages: Pages, history: History) -> None:
        self._home = home
        self._principal = principal
        self._pages = pages
        self._history = history
        self._turns = waiting_turns(home)

    def routes(self) -> list[Route]:
        return [
            Route("/", owner_only(self._list)),
            Route("/version", owner_only(self._version)),
            Route("/approvals/{id}", owner_only(self._approval), methods=["GET", "POST"]),
            Route("/turns/{id}", owner_only(self._turn), methods=["GET", "POST"]),
        ]

    async def _list(self, request: Request) -> Response:
        items = self._items()
        return self._pages.render(
            request,
            "waiting.html",
            page=page_of(items, request),
            blocked=await self._history.lately_blocked(),
            version=_version_of(items),
            done=_DONE.get(request.query_params.get("done", ""), ""),
        )

    async def _version(self, request: Request) -> Response:
        """An open list asks for this, to learn whether it is out of date."""
        return PlainTextResponse(_version_of(self._items()))

    def _items(self) -> list[_Item]:
        items, zone = [], self._home.zone()
        for id, asked in self._home.approvals.waiting().items():
            heading, *points = _sentences(asked)
            gist = localised(" ".join(points[:2]), zone)
            items.append(_Item(asked.expires, f"/approvals/{id}", "Approve", heading, gist))
        for id, turn in self._turns.waiting().items():
            view = TurnView(turn)
            items.append(
                _Item(turn.deadline, f"/turns/{id}", "Answer", view.heading, view.question or turn.about)
            )
        return sorted(items)

    async def _approval(self, request: Request) -> Response:
        typed = await posted(request) if request.method == "POST" else None
        # Nothing waits between the look and the answer, so of two submissions exactly one gets through.
        id, approvals = request.path_params["id"], self._home.approvals
        if not (asked := approvals.waiting().get(id)):
            raise Problem(409, "This request is not waiting any more: it was answered, or it has expired.")
        offer = without_the_past(offer_of(list(asked.times)))
        if typed is None:
            return self._show(request, asked, offer, Posted([(offer.name, each) for each in offer.options]))
        if typed.get("decision") == "deny":
            approvals.deny(id)
            return RedirectResponse("/?done=denied", 303)
        if typed.get("decision") == "none" and asked.times:
            approvals.grant(id, self._principal, only=[])
            return RedirectResponse("/?done=none", 303)
        try:
            if typed.get("decision") != "approve":
                raise Unreadable("Choose either Approve or Deny.")
            times = offer.read(typed, self._home.zone())
            if offer.options and not times:
                raise Unreadable("Tick at least one time, or else press “None of these times”.")
        except Unreadable as error:
            return self._show(request, asked, offer, typed, str(error))
        approvals.grant(id, self._principal, only=times if len(times) < len(asked.times) else None)
        return RedirectResponse("/?done=approved", 303)

    def _show(
        self, request: Request, asked: firewall.Request, offer: Widget, typed: Posted, error: str = ""
    ) -> Response:
        values = {"asked": asked, "sentences": _sentences(asked), "offer": offer, "typed": typed}
        return self._pages.render(request, "approval.html", 422 if error else 200, error=error, **values)

    async def _turn(self, request: Request) -> Response:
        id = request.path_params["id"]
        page = Answering(self._home, self._pages, self._turns, id, self._home.zone(), guest=None)
        if request.method != "POST":
            return page.show(request)
        conversation = page.view().turn.conversation

        def approval() -> str | None:
            """The page of a request for approval that the answer has caused, if there is one."""
            waiting = self._home.approvals.waiting().items()
            return next(
                (f"/approvals/{id}" for id, each in waiting if each.conversation == conversation), None
            )

        return await page.take(request, approval) or RedirectResponse(approval() or "/?done=answered", 303)


def _sentences(asked: firewall.Request) -> tuple[str, ...]:
    return asked.plain or ("Your agent needs your approval", asked.summary)


def _version_of(items: list[_Item]) -> str:
    return hashlib.sha256(" ".join(item.link for item in items).encode()).hexdigest()[:16]
