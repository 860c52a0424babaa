"""What the MCP hosts that are attached to the running agent are given to play, and to read.

A host remembers, so it may never see a private fact, though the agent's own model may. It gets each turn
without the facts. That is not enough once the model or the person has spoken where a fact could be told,
since their words may repeat it. Such a conversation is *private*: a host gets none of its turns, and of its
outcome only the end. We keep track in memory, so after a restart any words of ours make it private.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness.adapters._internal import Call, HostInbox, HostTools, openable
from social_harness.daily._attaching import HostFolder
from social_harness.daily._file_queue import POLL_S
from social_harness.daily._home import Home
from social_harness.daily._host_calls import HostCalls
from social_harness.daily._turns import pending_turns
from social_harness.firewall import Policy
from social_harness.runtime import Harness, Outcome, Said, Turn
from social_harness.runtime._internal import without_facts

FETCH_S = 120  # a host's model runs only when its person calls on it, so an attached host may be idle

OPENED_BY_HOST = "You opened this conversation yourself."
"""The brief of what a host opens. The journal keeps it, so it marks those conversations across restarts."""


class Unanswered(Exception):
    """No host will play this turn."""


class Hosts:
    """The attached hosts, as one player."""

    def __init__(self, home: Home, policy: Policy) -> None:
        self._home = home
        self._inbox = HostInbox()
        self._calls = HostCalls(home, self._inbox.welcome)
        self._has_facts = bool(policy.facts)
        self._otherwise = {
            name: fact.otherwise for name, fact in policy.facts.items() if fact.otherwise is not None
        }
        self._private: dict[str, bool] = {}  # by conversation, until its end
        self._harness: Harness

    def __bool__(self) -> bool:
        return bool(self._calls.hosts)

    def note(self, turn: Turn) -> None:
        """Decide at a conversation's first turn whether it is private. Call it before any turn is played."""
        spoken = turn.opener == turn.me or _has_spoken(turn.me, turn.history)
        self._private.setdefault(turn.conversation, spoken and self._shows_facts(turn))

    def note_free_speech(self, turn: Turn) -> None:
        """Make a conversation private if this turn, for the model or the person, shows a fact."""
        self._private[turn.conversation] |= self._shows_facts(turn)

    async def play(self, turn: Turn, *, patiently: bool) -> Any:
        """A host's answer. Raises `Unanswered` if all go away, or unless `patiently`, if they are idle."""
        with suppress(InputError, OSError):  # `serve` reports it
            self._calls.look()
        if not self or self._private[turn.conversation]:
            raise Unanswered
        if self._shows_facts(turn):
            turn = without_facts(turn, self._otherwise, lambda: self._harness)

        async def give_up() -> None:
            await self._until_given_up(turn, patiently)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(give_up)
            move = await self._inbox.ask(turn)
            tasks.cancel_scope.cancel()
            return move
        raise Unanswered

    async def _until_given_up(self, turn: Turn, patiently: bool) -> None:
        """Return when all hosts have gone or, unless `patiently`, have had their share of the time.

        Whoever plays next is left half of the time, and nearly all of it if no host has fetched the turn.
        """
        start = now()
        half = (turn.deadline.timestamp() - start) / 2
        while self:
            held = any(each is turn for host in self._calls.hosts for each in self._inbox.held_by(host))
            if not patiently and now() - start > (half if held else min(half, FETCH_S)):
                return
            await anyio.sleep(POLL_S)

    def heard(self, harness: Harness, outcome: Outcome) -> None:
        """Keep an outcome for the hosts, unless it is of the person's own conversation and none took part."""
        me, principals_own = harness.identity.card.name, outcome._particulars.principals_own
        spoken = (outcome.opener == me and not principals_own) or _has_spoken(me, outcome.history)
        private = self._private.pop(outcome.id, spoken and self._has_facts)
        if outcome.id in self._inbox.running or (self and not principals_own):
            self._inbox.hear(harness, outcome, in_full=not private)

    async def serve(self, harness: Harness, *, share_waiting: bool) -> None:
        """Carry out the hosts' calls. With `share_waiting`, they can answer what waits for the person."""
        self._harness = harness

        def tools_for(host: HostFolder) -> Call:
            norms, calendar = openable(host.norms(), harness.firewall.policy), self._home.calendar()
            tools = HostTools(
                harness, self._inbox, tasks, norms, calendar, reader=host.id, brief=OPENED_BY_HOST
            )
            return tools.call

        async with anyio.create_task_group() as tasks:
            if share_waiting:
                tasks.start_soon(self._share_waiting, harness)
            await self._calls.serve(tools_for)

    async def _share_waiting(self, harness: Harness) -> None:
        """Offer the pending turns too, so that a host that comes late can still answer them."""
        offered: dict[str, anyio.CancelScope] = {}

        async def offer(turn: Turn) -> None:
            await self._offer(harness, turn, offered[turn.id])
            del offered[turn.id]  # if it is still pending, it is offered again with the refusal

        async with anyio.create_task_group() as tasks:
            while True:
                await self._calls.changed.until(lambda: self or offered)
                pending = await pending_turns(harness) if self else {}
                for id in offered.keys() - pending.keys():
                    offered[id].cancel()
                for id, turn in pending.items():
                    if not (id in offered or self._shows_facts(turn) or self._private.get(turn.conversation)):
                        offered[id] = anyio.CancelScope()
                        tasks.start_soon(offer, turn)
                await anyio.sleep(POLL_S)

    async def _offer(self, harness: Harness, turn: Turn, withdrawn: anyio.CancelScope) -> None:
        """Submit a host's answer to a pending turn, unless the offer is withdrawn before there is one."""
        refusal: str | None = "the turn is over"
        judged = anyio.Event()

        async def settled() -> str | None:
            await judged.wait()
            return refusal

        with withdrawn:
            move = await self._inbox.ask(replace(turn, settled=settled))
        if withdrawn.cancelled_caught:
            return
        try:
            await harness.submit(turn.id, move)
            refusal = None
        except Error as error:
            refusal = str(error)
        finally:
            judged.set()

    def _shows_facts(self, turn: Turn) -> bool:
        return turn.facts != self._otherwise


def _has_spoken(me: str, history: Sequence[Said]) -> bool:
    return any(said.member == me and said.fields for said in history)
