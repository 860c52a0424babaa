"""Threads: conversations that continue one another.

An opening's link names the conversation that it continues. A member looks that up in its own record, or if it
missed that one, the latest of those that the link names before it. From there it goes back by its own record
alone. So a link can bring back only what we saw ourselves, starting from where the opener was present too.

The next opening can arrive before we have read the earlier conversation to its end, or while its effects are
under way. So each conversation has a `ThreadPart`, which others can wait for, and ask for its record early.
"""

import re
from collections.abc import Callable, Container

import anyio

from social_harness._async import Signal
from social_harness._conversation import EARLIER_MAX, NOT_ENDED, Link, Reason, VerifiedLog, contradiction
from social_harness._errors import InputError, Refused
from social_harness.runtime._agent_view import SCREENING_S, AgentView
from social_harness.runtime._arguments import require
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._earlier import Recalled, note_shown, recall
from social_harness.runtime._journal import Journal
from social_harness.runtime._opening import may_continue
from social_harness.runtime._pasts import Past, Pasts

END_WAIT_S = 30  # for the end of an earlier conversation to reach us, after its continuation has

LEFT = "we have left this thread"

_NOTHING = Recalled((), {})
_ID = re.compile("[0-9a-f]{64}")
_FORGOTTEN = "without a journal file, a harness forgets a conversation at a restart, or after eight days"


class Threads:
    """All the threads of one harness. `underway` has each conversation that has arrived and is not done."""

    def __init__(self, journal: Journal, config: MemberConfig, underway: Container[str]) -> None:
        self.pasts = Pasts.of(journal, config.clock)
        self.config = config
        self.parts: dict[str, ThreadPart] = {}
        """Of the conversations under way, once their openings have been read."""
        self.changed = Signal()
        self._journal = journal
        self._underway = underway

    async def objection(self, conversation: str) -> str | None:
        """Call `ThreadPart.objection` by id, since a gate that held the part would form a cycle."""
        return await self.parts[conversation].objection()

    def drop(self, conversation: str) -> None:
        """Forget the part of a conversation that is no longer under way."""
        if part := self.parts.pop(conversation, None):
            part.withdraw = lambda: None  # or its driver would wait for the garbage collector
        self.changed.notify()

    async def link_to(self, conversation: str) -> Link:
        """The link for an opening of ours. Raises `InputError`, or `Refused` if we may not continue it."""
        _check_id(conversation, "continues")
        await self.save_early(conversation)
        if not (found := self.pasts.find([conversation])):
            raise self._no_record(conversation, "continues")
        [past] = found
        if not may_continue(conversation, past.parent):
            raise Refused(
                "in a turn, an agent can continue only what is in `turn.earlier`, or what it opened"
            )
        if self.pasts.has_left(past.thread):
            raise Refused(f"{LEFT}; to begin another, leave out `continues`")
        return Link(conversation, past.head, past.thread, past.before[: EARLIER_MAX - 1])

    def leave(self, conversation: str) -> None:
        """Withdraw from the thread of this conversation, for good. Raises `InputError` if it is unknown."""
        _check_id(conversation, "leave")
        part = self.parts.get(conversation)
        thread = part.thread if part else self.pasts.thread_of(conversation)
        if thread is None and not self._journal.knows(conversation):
            raise self._no_record(conversation, "leave")
        self.pasts.leave(thread := thread or conversation)
        for part in self.parts.values():
            if part.thread == thread:
                part.withdraw()

    def is_open(self, conversation: str) -> bool:
        """Whether our copy of its log may yet reach an end."""
        part = self.parts.get(conversation)
        return part.ended is None if part else conversation in self._underway

    async def save_early(self, conversation: str) -> None:
        """Save its record now, if it has ended and we are still settling it."""
        if (part := self.parts.get(conversation)) and part.ended:
            await part.note_past()
            part.save()

    def _no_record(self, conversation: str, place: str) -> InputError:
        if self.is_open(conversation):
            cause, hint = "has not ended", "wait for its outcome"
        elif self._journal.knows(conversation):
            cause = "has no end in our record"
            hint = "it was declined or abandoned, or an earlier release took part; continue another one"
        else:
            cause, hint = "is unknown", "give the id of one that we took part in"
        if self._journal.path is None and not self.is_open(conversation):
            hint += f"; {_FORGOTTEN}"
        return InputError(f"the conversation {conversation[:12]} {cause}", place=place, hint=hint)


def _check_id(conversation: object, place: str) -> None:
    fits = isinstance(conversation, str) and bool(_ID.fullmatch(conversation))
    require(fits, place, conversation, "a conversation's id", "give an outcome's `id`")


def _contradicted(earlier: str, why: str) -> str:
    return f"it claims to continue the conversation {earlier[:12]}, but by our record {why}"


class ThreadPart:
    """One conversation's place in its thread. One that continues none begins a thread of its own.

    `parent` is the conversation in whose turn our agent opened it, and `withdraw` makes us decline it.
    """

    def __init__(
        self, threads: Threads, log: VerifiedLog, party: str, parent: str, withdraw: Callable[[], None]
    ) -> None:
        self._threads = threads
        self._pasts = threads.pasts
        self._log = log
        self._link = log.replica.link
        self._party = party
        self._parent = parent
        self._before: tuple[str, ...] | None = None if self._link else ()
        self._view: AgentView | None = None
        self._past: Past | None = None
        self.withdraw = withdraw
        self.thread = log.replica.thread
        self.reason: Reason | None = None
        """What to tell the others, if the link is why we decline."""
        self.ended: bool | None = None
        """Whether we saw it to its end as a member. None until that is clear."""
        threads.parts[log.id] = self

    async def objection(self) -> str | None:
        """Why not to take part, as far as the link goes."""
        if not self._link:
            return None
        if self._pasts.has_left(self.thread):
            self.reason = "left"
            return LEFT
        if why := await self._follow(self._link):
            self.reason, self.thread = "link", self._log.id  # or leaving it would leave the real thread
        return why

    async def admitted(self, view: AgentView) -> None:
        """We take part, whether or not the firewall has asked for an `objection`."""
        assert view.gate
        self._view = view
        self._pasts.note_facts(self._log.id, view.gate.inbound.facts_seen())
        if self._link and self._before is None:
            await self._follow(self._link)
        if self._pasts.has_left(self.thread):
            self.withdraw()

    async def _follow(self, link: Link) -> str | None:
        """Find the earlier conversations that we took part in, or else say how the link contradicts them."""
        threads, opener = self._threads, self._log.replica.opener
        self._before = ()
        with anyio.move_on_after(END_WAIT_S):
            await threads.changed.until(lambda: not threads.is_open(link.conversation))
        await threads.save_early(link.conversation)
        known = self._pasts.find([link.conversation, *link.before])
        part = threads.parts.get(link.conversation)
        if part and part.is_visibly_open:
            return _contradicted(link.conversation, NOT_ENDED)
        for past in known[:1]:
            if why := contradiction(link, opener, past.conversation, past.members, past.thread, past.head):
                return _contradicted(past.conversation, why)
            self._before = (past.conversation, *past.before)[:EARLIER_MAX]
        return None

    def recall(self) -> Recalled:
        """What our turns are shown of the earlier conversations."""
        if not (self._before and self._view and self._view.gate):
            return _NOTHING
        pasts = self._pasts.find(self._before)
        return recall(pasts, self._log.replica, self._view.gate, self._threads.config)

    @property
    def is_visibly_open(self) -> bool:
        """Whether we follow its log, have read all of that, and have found no end."""
        follows = self._view is not None and self.ended is None
        return follows and self._log.caught_up and self._log.replica.final_head is None

    def over(self) -> None:
        """Our member has left the round of turns for good."""
        if self.ended is None:
            self.ended = bool(self._view and self._log.replica.final_head and not self._log.distrust)
            self._threads.changed.notify()

    async def note_past(self) -> None:
        """Work out what `save` is to keep, if we saw the end."""
        view, replica, config = self._view, self._log.replica, self._threads.config
        if self._past or not (self.ended and view and view.gate and replica.final_head):
            return
        me, until = config.identity.card.principal, config.clock() + SCREENING_S
        self._past = Past(
            conversation=replica.id,
            head=replica.final_head,
            thread=self.thread,
            continues=replica.continues,
            before=self._before or (),
            parent=self._parent,
            opener=replica.opener,
            members=replica.fold.members,
            facts=tuple(sorted(self._pasts.facts(replica.id) | view.gate.inbound.facts_seen())),
            shown=await note_shown(self._log, view, me, until),
        )

    def save(self) -> None:
        """Keep our record of it, or with none, at least which thread it was in. Saving again is harmless."""
        if self._past or self.thread != self._log.id:
            self._pasts.save(self._log.id, self.thread, self._past, self._party)
