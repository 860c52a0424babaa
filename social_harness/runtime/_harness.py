"""The harness: one agent, its principal's firewall, and any number of conversations."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from contextvars import Context, copy_context
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import anyio

from social_harness._clock import Clock, now
from social_harness._errors import InputError
from social_harness._files import FilePath
from social_harness._moves import Move
from social_harness._pace import give_way
from social_harness.firewall import Approver, ClaimMemory, Firewall, Handler, Policy, Request, Screening
from social_harness.firewall._internal import Gatekeeper, Surroundings, sealed
from social_harness.identity import Contacts, Identity, Signed
from social_harness.identity._internal import CardVerifier, Known, Random, check_signer
from social_harness.institutions import Institution
from social_harness.institutions._internal import accept_hosts
from social_harness.messaging import Transport
from social_harness.messaging._internal import Courier
from social_harness.norms import Norm
from social_harness.runtime._activities import Activities, Activity
from social_harness.runtime._arguments import Roles, Who, check_functions, handlers, listed, require
from social_harness.runtime._collectives import Collectives
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._delivery import Deliveries
from social_harness.runtime._journal import Journal
from social_harness.runtime._lifetime import Lifetime
from social_harness.runtime._opening import has_seen_facts, is_us
from social_harness.runtime._outcome import Conversation, Outcome
from social_harness.runtime._pending import PendingTurns
from social_harness.runtime._proposing import Proposer
from social_harness.runtime._router import ConversationRouter
from social_harness.runtime._surroundings import is_pinned, read_limits, remembers, vocabulary
from social_harness.runtime._tools import GUARDED
from social_harness.runtime._turn import Agent, Turn

# The time that work under way gets at `aclose`. Without it, a worker that is opened for each request would
# begin an effect each time, and finish none.
CLOSING_S = 5

_collective = cache(Norm.load)  # each is a bundled norm, so its file need be read only once


class Harness(Collectives):
    """Runs one agent behind its principal's firewall, in any number of conversations.

    It runs during an `async with` block, or from `open` to `aclose`. Run only one for each `identity`.

    `agent` chooses the moves. Without one, the harness can still open conversations, and is silent in them
    unless it has only one harmless move. `fallback` plays a turn when `agent` fails or is out of budget. No
    budget covers the fallback, so it must cost nothing. `brief` is a private instruction for every turn.

    `relay` is a `Relay`, a `Remote` or a URL. `policy` sets up the firewall, which by default admits only
    `contacts`. `effects` are the handlers that carry out what an end asks of us. `approver` asks the
    principal, and `screen` judges others' text. The firewall enforces the sanctions of `institutions`.

    With a `journal` file, a later harness goes on where this one stopped. `on_outcome` is called with every
    outcome, whoever opened the conversation, and is called again if a crash comes just then.
    """

    identity: Identity
    contacts: Contacts

    def __init__(
        self,
        identity: Identity,
        agent: Agent | Callable[[Turn], Move | Mapping[str, Any] | None] | None = None,
        *,
        relay: Transport | str,
        contacts: Contacts | Iterable[Known] | Mapping[str, Known] = (),
        policy: Policy | FilePath | None = None,
        fallback: Agent | Callable[[Turn], Move | Mapping[str, Any] | None] | None = None,
        effects: Iterable[Handler] = (),
        approver: Approver | Callable[[Request], Signed | None] | None = None,
        screen: Callable[[str, str], Awaitable[Screening] | Screening] | None = None,
        journal: FilePath | None = None,
        brief: str = "",
        institutions: Iterable[Institution] = (),
        on_outcome: Callable[[Outcome], object] | None = None,
        clock: Clock = now,
        random: Random = os.urandom,
    ) -> None:
        if not isinstance(identity, Identity):
            hint = "use Identity.generate(name), or principal.agent()"
            raise InputError(f"a harness needs an Identity, not {identity!r:.70}", hint=hint)
        check_functions(agent=agent, fallback=fallback, approver=approver, screen=screen)
        check_functions(on_outcome=on_outcome, clock=clock, random=random)
        require(isinstance(brief, str), "brief", brief, "text")
        require(isinstance(journal, str | os.PathLike | None), "journal", journal, "a path")
        if isinstance(relay, str):
            from social_harness.messaging import Remote

            relay = Remote(relay)
        fits = hasattr(relay, "connect") and not isinstance(relay, type)
        require(fits, "relay", relay, "a Relay, a Remote or a URL")
        self.identity = identity
        self.contacts = contacts if isinstance(contacts, Contacts) else Contacts(contacts)
        self._policy = Policy.load(policy) if isinstance(policy, str | os.PathLike) else policy or Policy()
        self._agent, self._fallback, self._relay, self._effects = agent, fallback, relay, handlers(effects)
        self._approver, self._screen, self._path, self._brief = approver, screen, journal, brief
        self._clock, self._random = clock, random
        self._institutions = listed("institutions", institutions, Institution)
        # The library's calendars see to it that a change reaches members who were away.
        follow_ups = [partial(each._follow_up, self) for each in self._effects if hasattr(each, "_follow_up")]
        self._deliveries = Deliveries(on_outcome, self._institutions, follow_ups)
        self._activities = Activities()
        self._lifetime: Lifetime | None = None

    @property
    def firewall(self) -> Firewall:
        """The firewall's verdicts, trust and spending. Use it while the harness runs."""
        return self._started().firewall

    @property
    def memory(self) -> ClaimMemory:
        """The claims that our principal has heard. Use it while the harness runs."""
        return self._started().memory

    def _started(self) -> MemberConfig:
        """The configuration of the latest run. Raises `InputError` if the harness was never opened."""
        if not hasattr(self, "_config"):
            self._check_running()
        return self._config

    async def open(self) -> Self:
        """Start running, until any task of the same event loop calls `aclose`.

        The harness outlives the request that opens it, so it inherits none of its context variables.
        """
        await give_way()  # a service may open thousands at once
        return await self._begin(Context(), block=None)

    async def aclose(self) -> None:
        """Stop running, if it still is. With a journal, a later harness goes on with its conversations.

        Effects, outcomes and entries that are under way first get a few seconds to finish. Raises the error
        that stopped the harness by itself, if one did.
        """
        if not (lifetime := self._lifetime):
            return
        try:
            if lifetime.running:
                lifetime.check_loop()
                with anyio.move_on_after(CLOSING_S):
                    await self._activities.wait(Activity.MOVING, Activity.FINISHING, patience_s=CLOSING_S)
        finally:
            await lifetime.stop()

    async def __aenter__(self) -> Self:
        return await self._begin(copy_context(), block=asyncio.current_task())

    async def __aexit__(self, *raised: Any) -> bool | None:
        if self._lifetime:
            await self._lifetime.leave()
        return None

    async def _begin(self, context: Context, block: asyncio.Task[object] | None) -> Self:
        if self._lifetime and not self._lifetime.ended:
            raise InputError("this harness is running already, or has yet to finish closing")
        self._lifetime = Lifetime(self._set_up, self._deliveries.close, context, block)
        await self._lifetime.started()
        return self

    async def _set_up(self, stack: AsyncExitStack) -> None:
        journal = self._journal = Journal(self._path, self.identity.card, self._clock)
        stack.callback(journal.close)
        with journal.explained():
            self._config = self._configure(stack)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(tasks.cancel_scope.cancel)
            self._router = ConversationRouter(self._relay, self._config, journal, self._deliveries, tasks)
            self._proposer = Proposer(
                self._config, journal, self._router, self._deliveries, self._check_running
            )
            await check_signer(self.identity)
            await self._router.start()

    def _configure(self, stack: AsyncExitStack) -> MemberConfig:
        gatekeeper = Gatekeeper(
            self.identity.card,
            self._policy,
            self.contacts,
            self._effects,
            self._approver,
            self._screen,
            db=self._journal.db,
            clock=self._clock,
        )
        gatekeeper.inspect(self._surroundings())
        for institution in self._institutions:
            accept_hosts(institution, gatekeeper.hosts)
            gatekeeper.subscribe(institution.bars)
        claims = None if self._path is None else f"{Path(self._path).resolve()}-claims"
        memory = stack.enter_context(gatekeeper.open_memory(self.identity, claims))
        courier = Courier(self._relay, self.identity, self._random)
        stack.callback(courier.close)
        self._activities = Activities()
        self._has_listed = False
        return MemberConfig(
            identity=self.identity,
            agent=self._agent,
            fallback=self._fallback,
            brief=self._brief,
            contacts=self.contacts,
            firewall=gatekeeper,
            memory=sealed(memory, when=has_seen_facts),
            relay_pinned=is_pinned(self._relay, self._policy),
            courier=courier,
            activities=self._activities,
            pending=PendingTurns(self._activities),
            start=self.start,
            run=self.run,
            clock=self._clock,
            random=self._random,
            verify_card=CardVerifier(1024),
        )

    def _surroundings(self) -> Surroundings:
        return Surroundings(
            handlers=self._effects,
            tools=GUARDED,
            vocabulary=vocabulary,
            has_approver=self._approver is not None,
            has_journal=self._path is not None,
            agent_remembers=remembers(self._agent) or remembers(self._fallback),
            has_screen=self._screen is not None,
            brief=self._brief,
        )

    async def run(
        self,
        norm: Norm | FilePath,
        *,
        roles: Roles,
        params: Mapping[str, Any] | None = None,
        brief: str = "",
        attestations: Iterable[Signed] = (),
        limits: Iterable[Mapping[str, Any]] = (),
        continues: str | None = None,
    ) -> Outcome:
        """Open a conversation and wait for its outcome.

        `norm` is a `Norm`, the name of a bundled one, or a path. `roles` gives the members for each role but
        our own, and `params` are the norm's parameters. `attestations` are signed statements for all to read.

        `brief` is a private instruction to our agent, and `limits` bound the agent here as the policy's do.
        Neither is sent. `continues` is the id of a conversation that has ended. Each member is then shown
        again what it saw of that one.
        """
        conversation = await self.start(
            norm,
            roles=roles,
            params=params,
            brief=brief,
            attestations=attestations,
            limits=limits,
            continues=continues,
        )
        return await self._wait(conversation)

    async def start(
        self,
        norm: Norm | FilePath,
        *,
        roles: Roles,
        params: Mapping[str, Any] | None = None,
        brief: str = "",
        attestations: Iterable[Signed] = (),
        limits: Iterable[Mapping[str, Any]] = (),
        continues: str | None = None,
    ) -> Conversation:
        """Like `run`, but return once the relay has the opening.

        Raises `Refused` if our policy or the relay forbids it, and `Disconnected` if the relay is away.
        """
        require(isinstance(brief, str), "brief", brief, "text")
        attestations = listed("attestations", attestations, Signed)
        with self._check_running().call():
            draft = await self._proposer.draft(norm, roles, params or {}, continues, attestations)
            own_limits = self._config.firewall.resolve(read_limits(limits, draft.norm, self._surroundings()))
            return await self._proposer.open(draft, brief, limits=own_limits)

    async def pending(self) -> list[Turn]:
        """The turns for which the agent returned `LATER`, the most urgent first. Looking costs no budget.

        After a start it first catches up with the relay, and raises `Disconnected` if it cannot.
        """
        with self._check_running().call():
            if not self._has_listed:
                await self._router.catch_up()
                await self._config.pending.prepared()
                self._has_listed = True
            return self._config.pending.turns()

    async def submit(self, turn_id: str, move: Move | Mapping[str, Any] | None) -> None:
        """Answer a pending turn as the agent would have. Returns once the relay has the move.

        Raises `Refused` with the reason if a gate forbids the move, and the turn then stays pending.
        """
        require(isinstance(turn_id, str), "turn_id", turn_id, "the `id` of a turn")
        with self._check_running().call():
            await self._router.catch_up()
            await self._config.pending.submit(turn_id, move)

    async def leave(self, conversation: str) -> None:
        """Leave a conversation and its whole thread, for good. What we have said stands.

        We decline whatever is open in the thread and whatever continues it, and tell the members that we have
        left. Raises `InputError` if the id is unknown.
        """
        self._check_running()
        with self._journal.explained():
            self._router.threads.leave(conversation)

    async def outcomes(self) -> AsyncIterator[Outcome]:
        """Yield the outcomes that no caller is waiting for, as they come, until the harness is closed.

        They are those of conversations that others opened, that a restart resumed, or whose `run` was
        cancelled. Each comes once, unless it was provisional and an end turned up later.
        """
        lifetime = self._check_running()
        while (outcome := self._deliveries.take()) or not lifetime.ended:
            if outcome:
                yield outcome
            else:
                await self._deliveries.news.wait()
        if lifetime.failure:
            self._check_running()

    def _check_running(self) -> Lifetime:
        """The present run. Raises `InputError` if there is none, or if it is in another event loop."""
        lifetime = self._lifetime
        if lifetime and lifetime.failure:
            raise InputError(f"the harness is not running: {lifetime.failure}") from lifetime.failure
        if not (lifetime and lifetime.running):
            hint = "use `async with Harness(...) as harness:`, or `await harness.open()` in a loop that lasts"
            raise InputError("the harness is not running", hint=hint)
        lifetime.check_loop()
        return lifetime

    async def _collect(
        self,
        norm: str,
        team: list[Who],
        params: dict[str, Any],
        parts: list[Any] | None,
        continues: str | None,
    ) -> Outcome:
        """Run the bundled norm of a collective. Only a scatter has `parts`, one for each of the team."""
        if norm in ("gather", "multicast"):  # they ask the others, so a team may list us too
            team = [who for who in team if not is_us(who, self.identity.card, self.contacts)]
        with self._check_running().call():
            draft = await self._proposer.draft(_collective(norm), {"members": team}, params, continues)
            first = None if parts is None else draft.scattering(team, parts)
            conversation = await self._proposer.open(draft, "", first)
        return await self._wait(conversation)

    async def _wait(self, conversation: Conversation) -> Outcome:
        """Wait for an outcome. If the caller is cancelled, the outcome goes to `outcomes` instead."""
        try:
            return await conversation.outcome()
        except anyio.get_cancelled_exc_class():
            self._deliveries.disown(conversation)
            raise
