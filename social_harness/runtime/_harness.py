"""The harness: one agent, its principal's firewall, and any number of conversations."""

import inspect
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import anyio

from social_harness._async import Signal, contained
from social_harness._clock import Clock, now
from social_harness._conversation import write_opening
from social_harness._errors import Error, InputError, Invalid, Refused
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._moves import Move
from social_harness.firewall import Approver, ClaimMemory, Firewall, Handler, Policy, Screen
from social_harness.firewall._internal import Gatekeeper
from social_harness.identity import Contacts, Identity, Signed
from social_harness.identity._internal import Known, Random
from social_harness.institutions import Institution, Transcript
from social_harness.messaging import Transport
from social_harness.messaging._internal import conversation_of
from social_harness.norms import Norm
from social_harness.norms._internal import as_norm
from social_harness.runtime._arguments import check_functions, handlers, listed, require
from social_harness.runtime._collectives import Collectives, Who
from social_harness.runtime._journal import Journal
from social_harness.runtime._mailbox import Mailbox
from social_harness.runtime._member import Member
from social_harness.runtime._opening import Draft, Roles, is_us
from social_harness.runtime._outcome import Conversation, Outcome
from social_harness.runtime._seat import Seat
from social_harness.runtime._side import Side
from social_harness.runtime._turn import Agent
from social_harness.runtime._view import as_json

OUTCOMES_MAX = 256  # that wait for a reader; older ones are dropped
OPENING_LIFE_S = 86_400  # after which no relay will; long enough for any clock that is merely wrong

log = logging.getLogger("social_harness")


@dataclass
class _Opened:
    conversation: Conversation
    first: Move | None  # our first move, if the caller gave it in the agent's place
    awaited: bool = True  # if not, its outcome goes to `outcomes`


class Harness(Collectives):
    """Lets `agent` take part in conversations for as long as an `async with` block lasts.

    With no agent it can open conversations, and is silent in them unless it has only one legal move.
    `fallback` plays a turn when `agent` fails or is out of budget. No budget covers it, so it must be free.
    With a `journal` file, a later harness goes on where this one stopped. Run one for each identity.
    `on_outcome` is called with every outcome, whoever opened it, and again if a crash comes just then.
    It takes in the decisions of `institutions`, and its firewall enforces their sanctions.
    """

    def __init__(
        self,
        identity: Identity,
        agent: Agent | None = None,
        *,
        relay: Transport | str,
        contacts: Contacts | Iterable[Known] | Mapping[str, Known] = (),
        policy: Policy | FilePath | None = None,
        fallback: Agent | None = None,
        effects: Iterable[Handler] = (),
        approver: Approver | None = None,
        screen: Screen | None = None,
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
        self._on_outcome, self._clock, self._random = on_outcome, clock, random
        self._institutions = listed("institutions", institutions, Institution)
        self._opened: dict[str, _Opened] = {}
        self._outcomes: deque[Outcome] = deque(maxlen=OUTCOMES_MAX)
        self._news = Signal()
        self._stack: AsyncExitStack | None = None

    @property
    def firewall(self) -> Firewall:
        """What our policy has decided, whom it trusts and what was spent. For use inside the block."""
        return self._started().firewall

    @property
    def memory(self) -> ClaimMemory:
        """The claims that our principal has heard. For use inside the block."""
        return self._started().memory

    def _started(self) -> Side:
        if not hasattr(self, "_side"):
            self._check_running()
        return self._side

    async def __aenter__(self) -> Self:
        if self._stack:
            raise InputError("this harness is running already")
        self._stack = AsyncExitStack()
        try:
            await self._set_up(self._stack)
        except BaseException as error:
            await self.__aexit__(type(error), error, error.__traceback__)
            raise
        return self

    async def _set_up(self, stack: AsyncExitStack) -> None:
        card, clock = self.identity.card, self._clock
        journal = Journal(self._path, card.principal, card.agent, clock)
        stack.callback(journal.close)
        guards = self._policy, self.contacts, self._effects, self._approver, self._screen
        gatekeeper = Gatekeeper(card, *guards, db=journal.db, clock=clock)
        for institution in self._institutions:
            gatekeeper.subscribe(institution.bars)
        claims = None if self._path is None else f"{Path(self._path).resolve()}-claims"
        memory = stack.enter_context(gatekeeper.open_memory(self.identity, claims))
        self._side = Side(
            card=card,
            agent=self._agent,
            fallback=self._fallback,
            brief=self._brief,
            contacts=self.contacts,
            firewall=gatekeeper,
            memory=memory,
            relay_pinned=getattr(self._relay, "pinned", True),
            start=self.start,
            run=self.run,
        )
        tasks = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(tasks.cancel_scope.cancel)
        self._mailbox = Mailbox(
            self._relay, self.identity, journal, clock, self._random, tasks, self._take_part, self._fail
        )
        await self._mailbox.start()

    async def __aexit__(self, *raised: Any) -> bool | None:
        stack, self._stack = self._stack, None
        assert stack
        try:
            return await stack.__aexit__(*raised)
        except BaseExceptionGroup as group:  # callers expect their own error, not our task group's wrapping
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from group.exceptions[0].__cause__
            raise
        finally:
            for opened in self._opened.values():
                opened.conversation._finish(Error("the harness was closed before the conversation ended"))
            self._opened.clear()
            self._news.notify()

    async def run(
        self,
        norm: Norm | FilePath,
        *,
        roles: Roles,
        params: Mapping[str, Any] | None = None,
        brief: str = "",
        attestations: Iterable[Signed] = (),
    ) -> Outcome:
        """Open a conversation and wait for its outcome. `brief` is for our own agent, and is never sent."""
        conversation = await self.start(
            norm, roles=roles, params=params, brief=brief, attestations=attestations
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
    ) -> Conversation:
        """Like `run`, but return once the relay has the opening.

        Raises `Refused` if our policy or the relay forbids it, and `Disconnected` if the relay is away.
        """
        require(isinstance(brief, str), "brief", brief, "text")
        attestations = listed("attestations", attestations, Signed)
        return await self._open(self._draft(norm, roles, params or {}, attestations), brief)

    async def outcomes(self) -> AsyncIterator[Outcome]:
        """Conversations as they finish, each once: others', resumed ones, and those of a cancelled `run`."""
        self._check_running()
        while self._stack or self._outcomes:
            if self._outcomes:
                yield self._outcomes.popleft()
            else:
                await self._news.wait()

    def _check_running(self) -> None:
        if not self._stack:
            raise InputError(
                "the harness is not running", hint="use it in `async with Harness(...) as harness:`"
            )

    def _draft(
        self,
        norm: Norm | FilePath,
        roles: Roles,
        params: Mapping[str, Any],
        attestations: Iterable[Signed] = (),
    ) -> Draft:
        self._check_running()
        norm = as_norm(norm)
        try:
            return Draft(self.identity.card, self.contacts, norm, roles, params, attestations, self._clock())
        except InputError as error:
            raise InputError(error.cause, place=f"opening {norm.name}", hint=error.hint) from None

    async def _collect(
        self, norm: str, team: list[Who], params: dict[str, Any], parts: list[Any] | None
    ) -> Outcome:
        if norm in ("gather", "multicast"):  # they ask the others, so a team may list us too
            team = [who for who in team if not is_us(who, self.identity.card, self.contacts)]
        draft, first = self._draft(norm, {"members": team}, params), None
        if parts is not None:
            try:
                first = Move(
                    "send", parts=dict(zip(map(draft.principal, team), as_json(parts, "parts"), strict=True))
                )
                draft.fold.check(draft.fold.opener, first.act, first.fields)
            except Invalid as error:
                raise InputError(str(error), place="the parts to scatter") from None
        return await self._wait(await self._open(draft, "", first))

    async def _wait(self, conversation: Conversation) -> Outcome:
        """For a caller with no handle on the conversation, whose cancellation must not lose the outcome."""
        try:
            return await conversation.outcome()
        except anyio.get_cancelled_exc_class():
            self._disown(conversation)
            raise

    def _disown(self, conversation: Conversation) -> None:
        if opened := self._opened.get(conversation.id):
            opened.awaited = False
        elif isinstance(conversation._result, Outcome):
            self._publish(conversation._result)

    def _publish(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._news.notify()

    async def _open(self, draft: Draft, brief: str, first: Move | None = None) -> Conversation:
        relay = await self._mailbox.relay()
        self._check_running()
        at, terms = self._clock(), draft.terms
        opening = write_opening(
            self.identity, relay, draft.cards.values(), terms, self._random, int(at) + OPENING_LIFE_S
        )
        id, asked_by = (
            conversation_of(opening),
            [self._mailbox.verify_card(each.card) for each in terms.asked_by],
        )
        rest = {
            "conversation": id,
            "relay": relay,
            "opened": at,
            "asked_by": asked_by,
            "parent": draft.parent,
        }
        self._side.firewall.propose(self._side.invitation(draft.fold, terms, draft.cards, **rest))
        self._opened[id] = _Opened(conversation := Conversation(id), first)
        try:
            await self._mailbox.post(opening, encode([brief, draft.parent]))
        except Refused:
            self._opened.pop(id, None)
            raise
        except BaseException:  # the relay may have the opening all the same
            self._disown(conversation)
            raise
        return conversation

    async def _take_part(self, seat: Seat) -> None:
        opened = self._opened.get(seat.id)
        try:
            if seat.fold.norm.name == "notice":  # at once, so that it governs whatever arrived after it
                self._inform("notice", seat.copy.transcript())
            with contained():
                await Member(seat, self._side, opened.first if opened else None).run(self._hand_over)
        except Exception as error:  # such as a full disk; the journal keeps the conversation for a restart
            log.exception("our part in %s failed", seat.id)
            self._fail(seat.id, error)

    def _fail(self, conversation: str, error: Exception) -> None:
        if opened := self._opened.pop(conversation, None):
            opened.conversation._finish(error)

    def _inform(self, norm: str, transcript: Transcript) -> None:
        for institution in self._institutions:
            institution._observe(norm, transcript)

    async def _hand_over(self, outcome: Outcome) -> None:
        if outcome.norm != "notice":
            self._inform(outcome.norm, outcome.transcript)
        try:
            with contained():
                if self._on_outcome and inspect.isawaitable(result := self._on_outcome(outcome)):
                    await result
        except Exception:
            log.exception("on_outcome failed for %s", outcome.id)
        if opened := self._opened.pop(outcome.id, None):
            opened.conversation._finish(outcome)
        if not (opened and opened.awaited):
            self._publish(outcome)
