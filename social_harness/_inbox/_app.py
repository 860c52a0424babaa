"""Puts the pages together as one web application."""

from importlib.resources import files

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from social_harness._errors import Error
from social_harness._inbox._guard import Guard
from social_harness._inbox._guests import guest_routes
from social_harness._inbox._login import SESSION_S, Login, login_routes
from social_harness._inbox._records import History, RecordPages
from social_harness._inbox._rendering import Pages, Problem, sentence
from social_harness._inbox._waiting import WaitingPages
from social_harness.daily import Home
from social_harness.identity import Principal

_STATUSES = {404: "There is no such page.", 405: "This page does not take that kind of request."}


def app(home: Home, principal: Principal, login: Login, url: str) -> Starlette:
    """The inbox of `home`, which people reach at `url`."""
    pages, history = Pages(home), History(home)
    colours = files("social_harness").joinpath("_colours.css").read_bytes()

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = Problem(error.status_code, _STATUSES.get(error.status_code, sentence(error.detail)))
        elif not isinstance(error, Problem):  # it may name files, which are only the owner's business
            is_owners = request.session.get("token") and not request.url.path.startswith("/guest/")
            error = Problem(500, str(error) if is_owners else "Something is wrong here. Try again later.")
        return pages.refusal(error, request)

    return Starlette(
        routes=[
            *login_routes(login, pages),
            *WaitingPages(home, principal, pages, history).routes(),
            *RecordPages(home, pages, history).routes(),
            *guest_routes(home, pages),
            Route("/static/colours.css", lambda _: Response(colours, media_type="text/css")),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
        middleware=[
            Middleware(Guard, url, pages.refusal),
            Middleware(
                SessionMiddleware,
                login.session_key,
                session_cookie=login.cookie,
                max_age=SESSION_S,
                same_site="lax",  # or a link in a notification would ask for the password each time
                https_only=url.startswith("https:"),
            ),
        ],
        exception_handlers={Problem: refuse, HTTPException: refuse, Error: refuse},
    )
