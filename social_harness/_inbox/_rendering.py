"""Turns templates into responses. Every value is escaped, and its control characters are spelt out."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from math import ceil
from typing import Any, Generic, NamedTuple, TypeVar

import jinja2
from markupsafe import Markup
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse

from social_harness._clock import now
from social_harness._local_times import localised
from social_harness._text import printable
from social_harness._times import STAMP, moment
from social_harness.daily import Home
from social_harness.daily._internal import status as health

T = TypeVar("T")

PAGE_ITEMS = 50
FORM_FIELDS_MAX = 20_000

Posted = ImmutableMultiDict[str, str]


class Problem(Exception):
    """A request that is refused, with a sentence for whoever made it."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


async def posted(request: Request) -> Posted:
    """A form's fields. Browsers send each line break as two characters, though they count it as one."""
    form = await request.form(max_files=0, max_fields=FORM_FIELDS_MAX)
    return ImmutableMultiDict([(name, str(text).replace("\r\n", "\n")) for name, text in form.multi_items()])


def sentence(cause: object) -> str:
    """An error's cause, which begins in lower case and has no full stop, as a sentence."""
    text = str(cause).strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


class Page(NamedTuple, Generic[T]):
    """The part of a long list that a request asks for."""

    items: Sequence[T]
    number: int
    last: int
    total: int


def page_of(items: Sequence[T], request: Request) -> Page[T]:
    """The page that `?page=` names, or the nearest that exists."""
    asked, last = request.query_params.get("page", "")[:9], max(ceil(len(items) / PAGE_ITEMS), 1)
    number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
    return Page(items[(number - 1) * PAGE_ITEMS : number * PAGE_ITEMS], number, last, len(items))


class Pages:
    """Renders the pages of one home's inbox."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._name = home.identity().card.name
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            finalize=_visible,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"local": localised, "when": when, "remaining": remaining, "words": words}
        self._templates.tests["stamp"] = lambda value: isinstance(value, str) and STAMP.fullmatch(value)

    def render(
        self, request: Request | None, template: str, status: int = 200, **values: Any
    ) -> HTMLResponse:
        """Fill in a template. A guest's page is the same whether or not the owner is signed in."""
        is_owners = request is not None and not request.url.path.startswith("/guest/")
        token = request.session.get("token", "") if request and is_owners else ""
        usual = {
            "token": token,
            "owner": self._name if token else "",
            "troubles": [check for check in health(self._home) if not check.ok] if token else [],
            "path": request.url.path if request else "",
            "zone": self._home.zone(),
            "error": "",
        }
        return HTMLResponse(self._templates.get_template(template).render(usual | values), status)

    def refusal(self, problem: Problem, request: Request | None = None) -> HTMLResponse:
        """The page that says why a request was refused."""
        heading = "This cannot be opened" if request and request.method != "POST" else "Nothing was changed"
        return self.render(request, "problem.html", problem.status, heading=heading, sentence=str(problem))


def when(time: str | float | datetime, zone: tzinfo, pattern: str = "%a %d %b %Y, %H:%M %Z") -> str:
    """A time on the reader's clock. A peer can send one that is too early or late to have a place there."""
    with suppress(ValueError, OverflowError):
        exact = datetime.fromtimestamp(time, UTC) if isinstance(time, int | float) else moment(time)
        return exact.astimezone(zone).strftime(pattern)
    return str(time)


def remaining(deadline: float) -> str:
    """Roughly how long is left, and never more than there is."""
    left = deadline - now()
    for unit, size, least in ("days", 86_400, 2), ("hours", 3600, 2), ("minutes", 60, 2):
        if left >= least * size:
            return f"{int(left // size)} {unit} left"
    return "about to expire"


def words(name: str) -> str:
    """A name from a norm, as a label."""
    text = name.replace("_", " ").replace("-", " ")
    return text[:1].upper() + text[1:]


def _visible(value: object) -> object:
    """Spell out control characters, or a direction mark in a peer's text could reorder our words."""
    return (
        printable(value, keep="\n\t") if isinstance(value, str) and not isinstance(value, Markup) else value
    )
