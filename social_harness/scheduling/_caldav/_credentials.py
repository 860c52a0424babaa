"""How we prove who we are to a CalDAV server, and which addresses may be shown that proof."""

import re
import shlex
import subprocess
import threading
from collections.abc import Generator, Sequence

import httpx

from social_harness._errors import InputError
from social_harness.scheduling._remote import Unreachable

TOKEN_TIMEOUT_S = 20

_LOCALHOST = {"localhost", "127.0.0.1", "::1"}

_Flow = Generator[httpx.Request, httpx.Response, None]


class Password(httpx.Auth):
    """Basic authentication, until the server asks for Digest."""

    def __init__(self, username: str, password: str) -> None:
        self._basic = httpx.BasicAuth(username, password)
        self._digest = httpx.DigestAuth(username, password)
        self._wants_digest = False

    def auth_flow(self, request: httpx.Request) -> _Flow:
        if not self._wants_digest:
            response = yield next(self._basic.auth_flow(request))
            challenges = response.headers.get_list("www-authenticate") if response.status_code == 401 else []
            if not any(challenge.lower().startswith("digest ") for challenge in challenges):
                return
            self._wants_digest = True
            del request.headers["authorization"]
        try:
            yield from self._digest.auth_flow(request)
        except (KeyError, ValueError, NotImplementedError):  # how httpx meets a variant that it lacks
            cause = "the server asks for a kind of Digest authentication that is not supported"
            raise InputError(cause, place=request.url, hint="let the server accept Basic") from None


class TokenCommand(httpx.Auth):
    """A bearer token that a command prints. It is kept until the server turns it down."""

    def __init__(self, command: str | Sequence[str]) -> None:
        try:
            # A command that is copied from a web page has no-break spaces.
            self._argv = shlex.split(command.replace("\xa0", " ")) if isinstance(command, str) else [*command]
        except ValueError:
            self._argv = []
        if not self._argv or "\0" in "".join(self._argv):
            raise InputError("`token_command` is not a command", hint="check its quotation marks")
        self._token = ""
        self._renewing = threading.Lock()

    def auth_flow(self, request: httpx.Request) -> _Flow:
        token = self._other_than("")
        request.headers["authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401:
            request.headers["authorization"] = f"Bearer {self._other_than(token)}"
            yield request

    def _other_than(self, useless: str) -> str:
        """The token. The command is run unless another thread has replaced the `useless` one already."""
        with self._renewing:
            if self._token == useless:
                self._token = self._run()
            return self._token

    def _run(self) -> str:
        # Its arguments and all that it prints may hold secrets, so errors give only the program's name.
        name, hint = f"the token command {self._argv[0]!r:.80}", "run it yourself to see why"
        try:
            done = subprocess.run(
                self._argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=TOKEN_TIMEOUT_S
            )
        except OSError as error:
            hint = "check the program's name; the command is run without a shell"
            raise InputError(f"cannot run {name}: {error.strerror}", hint=hint) from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{name} took more than {TOKEN_TIMEOUT_S} seconds", hint=hint) from None
        if done.returncode:  # as it will while the network is down
            raise Unreachable(f"{name} failed with status {done.returncode}", hint=hint)
        if not re.fullmatch(rb"[!-~]{1,16384}", token := done.stdout.strip()):
            raise InputError(f"{name} printed no token", hint="it must print the token and nothing else")
        return token.decode()


def same_service(given: httpx.URL, other: httpx.URL) -> bool:
    """Whether credentials that were meant for the `given` address may go to the `other`."""
    if (other.scheme, other.port) == (given.scheme, given.port) and (
        other.host == given.host or {other.host, given.host} <= _LOCALHOST
    ):
        return True
    # iCloud keeps each user on a numbered host, and RFC 6764, section 8, trusts a domain's own hosts.
    return given.scheme == other.scheme == "https" and _domain(given.host) == _domain(other.host)


def _domain(host: str) -> str:
    """The part of a name that has one owner: `icloud.com`, but not `co.uk` or `duckdns.org`."""
    try:
        from publicsuffixlist import PublicSuffixList
    except ImportError:
        return host
    # An IP address, or a name under a suffix that the list does not know, is related only to itself.
    return PublicSuffixList(accept_unknown=False).privatesuffix(host) or host
