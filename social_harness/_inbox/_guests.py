"""A guest's page. The link is the guest's only credential, and opens nobody else's turns."""

from contextlib import suppress
from datetime import tzinfo
from functools import cache
from typing import NamedTuple
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, available_timezones

import anyio
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from social_harness._errors import Refused
from social_harness._inbox._answering import Answering, TurnView
from social_harness._inbox._rendering import Pages, Problem, sentence
from social_harness.daily import Home
from social_harness.daily._internal import open_link

NEXT_ROUND_S = 1  # so that a question which follows at once is on the page that thanks for the answer


class _Guest(NamedTuple):
    """What the templates know of a guest. `query` keeps their zone from page to page."""

    address: str
    link: str
    query: str
    zones: list[str]
    waiting: list[TurnView]
    thanked: bool


def guest_routes(home: Home, pages: Pages) -> list[Route]:
    """The pages behind a guest's link: the most urgent turn, or the one that the address names."""

    async def page(request: Request) -> Response:
        token, id = request.path_params["token"], request.path_params.get("id")
        try:
            address, folder = open_link(home, token)
        except Refused as error:
            raise Problem(403, sentence(error)) from None
        zone = _zone(request)
        query = {"zone": str(zone)} if zone else {}
        waiting = [TurnView(turn) for turn in folder.waiting().values()]
        guest = _Guest(
            address, f"/guest/{token}", urlencode(query), _zones(), waiting, "thanks" in request.query_params
        )
        if not (id or waiting):
            return pages.render(request, "guest.html", guest=guest)
        answering = Answering(home, pages, folder, id or waiting[0].turn.id, zone or home.zone(), guest=guest)
        if request.method != "POST":
            return answering.show(request)
        if again := await answering.take(request):
            return again
        with anyio.move_on_after(NEXT_ROUND_S):
            while not folder.waiting():
                await anyio.sleep(0.1)
        return RedirectResponse(f"{guest.link}?{urlencode(query | {'thanks': 1})}", 303)

    return [Route("/guest/{token}", page), Route("/guest/{token}/{id}", page, methods=["GET", "POST"])]


def _zone(request: Request) -> tzinfo | None:
    """The zone that the guest's browser, or the guest, has put in the address."""
    name = request.query_params.get("zone")
    with suppress(OSError, KeyError, ValueError):
        return ZoneInfo(name) if name in _zones() else None
    return None


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")
