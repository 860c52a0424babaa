"""Lets a harness deal with A2A agents that run none, in both directions."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from datetime import UTC, tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, Self
from weakref import WeakSet

import anyio

from social_harness._errors import InputError, Invalid
from social_harness._extras import require
from social_harness._files import FilePath
from social_harness._times import Duration, seconds
from social_harness.adapters._a2a import checked_url
from social_harness.adapters._common import expect
from social_harness.firewall import Policy
from social_harness.identity import Card, Contacts
from social_harness.runtime import Harness
from social_harness.runtime._internal import policy_of

if TYPE_CHECKING:
    from social_harness.adapters._a2a_desk import Desk

WITHIN_S_MAX = 604_800  # the longest that a gather allows

# Two gateways would run the same stand-ins. Both would answer, and others hold that fault against the host.
_hosts: WeakSet[Harness] = WeakSet()

log = logging.getLogger("social_harness")


class _Running(NamedTuple):
    """What a gateway has while it runs."""

    desk: "Desk"
    stack: AsyncExitStack


class A2AGateway:
    """Gives outside A2A agents stand-ins, whose keys `harness` holds, for as long as an `async with` lasts.

    Enter it while the harness runs. With a `folder`, a later gateway goes on where this one stopped.
    """

    def __init__(self, harness: Harness, folder: FilePath | None = None) -> None:
        require("a2a", "a2a")
        expect(harness, Harness, "A2AGateway(harness)")
        self._harness = harness
        self._folder = None if folder is None else Path(folder)
        self._running: _Running | None = None
        self._guests: dict[str, Harness] = {}  # by principal
        self._changing = anyio.Lock()

    async def __aenter__(self) -> Self:
        from social_harness._guests import StandIns
        from social_harness.adapters._a2a_desk import Desk

        if self._harness in _hosts:
            raise InputError("this harness has a running gateway already", hint="one can do all the work")
        self._harness.firewall.spent()  # raises unless the harness is running
        async with AsyncExitStack() as stack:
            _hosts.add(self._harness)
            stack.callback(_hosts.discard, self._harness)
            # Even with no folder, a stand-in must remember its threads while it is closed for being idle.
            folder = self._folder or Path(stack.enter_context(TemporaryDirectory(prefix="social-harness-")))
            desk = Desk(StandIns(self._harness, folder), folder / "tasks.db")
            stack.push_async_callback(desk.aclose)
            self._running = _Running(desk, stack.pop_all())
        return self

    async def __aexit__(self, *raised: object) -> None:
        with anyio.CancelScope(shield=True):
            async with self._changing:
                stack = self._started().stack
                self._running = None
                while self._guests:
                    stack.push_async_callback(self._guests.popitem()[1].aclose)
                await stack.aclose()

    def _started(self) -> _Running:
        if not self._running:
            raise InputError("the gateway is not running", hint="use it in `async with A2AGateway(harness):`")
        return self._running

    async def add(
        self, name: str, url: str, *, headers: Mapping[str, str] | None = None, zone: str | tzinfo = UTC
    ) -> Card:
        """Run a stand-in for the agent at `url`, make it a contact called `name`, and return its card.

        `headers` go with every request, and times are written in `zone`. Adding a name again changes these,
        and keeps its stand-in. Raises `InputError` if the name is another contact's.
        """
        from social_harness.adapters._a2a_guest import OutsideAgent
        from social_harness.scheduling._internal import time_zone

        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{name!r:.70} will not do as a name", hint="give 1 to 64 ordinary characters")
        name = Contacts().add(self._harness.identity, name).name
        if name.casefold() == self._harness.identity.card.name.casefold():
            raise InputError(f"{name!r} is our own name", hint="choose another")
        guest = OutsideAgent(name, checked_url(url), headers, zone := time_zone(zone))
        async with self._changing:
            stand_ins = self._started().desk.stand_ins
            identity = await stand_ins.identity(f"a2a agent {name.casefold()}", name)
            stand_ins.introduce(card := identity.card)
            if old := self._guests.pop(card.principal, None):
                await old.aclose()
            harness = stand_ins.harness(
                identity, guest.play, tell=guest.tell, zone=zone, on_outcome=guest.ended
            )
            self._guests[card.principal] = await harness.open()
        return card

    async def client(self, id: str) -> Card:
        """The card of the stand-in for the client with this id, for `harness.firewall` or the contacts."""
        if not isinstance(id, str) or not id.strip():
            raise InputError(f"{id!r:.70} is not a client's id", hint="give what `authenticate` returns")
        return (await self._started().desk.identity(id)).card

    def app(
        self,
        url: str,
        *,
        authenticate: Callable[[str], Awaitable[str | None] | str | None],
        description: str = "Answers questions in plain text.",
        within: Duration = "5m",
    ) -> Callable[..., Awaitable[None]]:
        """An ASGI app that serves the harness's agent over A2A. Run it in the harness's event loop.

        `url` is where clients reach it. `authenticate` is given a request's bearer token, and returns that
        client's lasting id, or None to refuse it. `within` is the time that the agent has for each answer.
        """
        for module in ("starlette", "sse_starlette"):
            require(module, "a2a")
        from social_harness.adapters._a2a_server import agent_card, serving

        if not callable(authenticate):
            hint = "give a function from a token to a client's id, such as the `get` of a dict"
            raise InputError(
                f"expected a function, not {type(authenticate).__name__}", place="authenticate", hint=hint
            )
        if not isinstance(description, str):
            raise InputError(f"expected text, not {type(description).__name__}", place="description")
        if not 1 <= seconds(within) <= WITHIN_S_MAX:
            raise InputError("it must be from 1 second to 7 days", place="within")
        try:
            self._harness.identity.card.check(0, "gather")
        except Invalid as error:
            raise InputError(str(error), hint="a client's message is put to the agent as a gather") from None
        card = agent_card(self._harness.identity.card.name, description, checked_url(url))
        _check_shares(policy_of(self._harness))
        app: Callable[..., Awaitable[None]] = serving(
            card, lambda: self._started().desk, authenticate, round(seconds(within))
        )
        return app


def _check_shares(policy: Policy) -> None:
    """Warn if a client's own budget is no smaller than the one that all clients share."""
    for unit in ("calls", "tokens", "money"):
        if 0 < getattr(policy.budgets.day, unit) <= getattr(policy.budgets.peer, unit):
            log.warning(
                "one A2A client can use up `budgets.day.%s` for all; set `budgets.peer.%s` below it",
                unit,
                unit,
            )
