"""Who may use the owner's pages: the password, the session that it starts, and the token in each form.

Whoever signs in can have the principal's key sign approvals. So the password follows from that key and is
never stored: a program that can read or change the folder, but cannot unlock the key, cannot sign in.
"""

import base64
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import wraps
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from social_harness._files import read_bytes, write_atomically
from social_harness._inbox._rendering import Pages, Problem, posted
from social_harness.daily import Home
from social_harness.identity import Principal
from social_harness.identity._internal import derived_secret

SESSION_S = 30 * 86_400

_SALT_FILE = "inbox.salt"
_PASSWORD_CHARS = 20  # 100 bits, so that guesses need no limit, which a stranger could use to lock us out

Endpoint = Callable[[Request], Awaitable[Response]]


class Login:
    """The secrets of one home's inbox. With `afresh` they are new, which also ends every session."""

    def __init__(self, home: Home, principal: Principal, *, afresh: bool = False) -> None:
        path = home.path / _SALT_FILE
        if afresh or not path.exists():
            write_atomically(path, secrets.token_hex(16).encode(), private=True)
        salt = read_bytes(path, 1024)
        letters = base64.b32encode(derived_secret(principal, "inbox/password", salt)).decode().lower()
        self.password = "-".join(letters[at : at + 4] for at in range(0, _PASSWORD_CHARS, 4))
        self.session_key = derived_secret(principal, "inbox/session", salt).hex()
        # Browsers share cookies between ports, and several people's inboxes may run on one machine.
        self.cookie = f"inbox-{principal.id[-8:]}"

    def accepts(self, typed: str) -> bool:
        """Whether that is the password. Letter case, spaces and dashes make no difference."""
        given, right = (re.sub(r"[\W_]", "", each.lower()).encode() for each in (typed, self.password))
        return secrets.compare_digest(given, right)


def owner_only(endpoint: Endpoint) -> Endpoint:
    """Lets only a signed-in owner reach a page, and only a form that one of our pages drew."""

    @wraps(endpoint)
    async def guarded(request: Request) -> Response:
        token, is_form = request.session.get("token"), request.method == "POST"
        if not token and not is_form:
            return RedirectResponse(f"/login?next={quote(request.url.path)}", 303)
        if not token:
            raise Problem(403, "You are not signed in, so nothing was done.")
        if is_form and not secrets.compare_digest(
            (await posted(request)).get("token", "").encode(), token.encode()
        ):
            raise Problem(403, "That form did not come from this inbox, so nothing was done. Open it again.")
        return await endpoint(request)

    return guarded


def login_routes(login: Login, pages: Pages) -> list[Route]:
    """The pages for signing in and out."""

    async def sign_in(request: Request) -> Response:
        if request.method == "POST":
            if not login.accepts((await posted(request)).get("password", "")):
                return pages.render(request, "login.html", status=403, error="That is not the password.")
            request.session["token"] = secrets.token_urlsafe(24)
        elif "token" not in request.session:
            return pages.render(request, "login.html")
        wanted = request.query_params.get("next", "")
        return RedirectResponse(wanted if re.fullmatch(r"(/[\w-]+)+", wanted, re.ASCII) else "/", 303)

    async def sign_out(request: Request) -> Response:
        request.session.clear()
        return RedirectResponse("/login", 303)

    return [
        Route("/login", sign_in, methods=["GET", "POST"]),
        Route("/logout", owner_only(sign_out), methods=["POST"]),
    ]
