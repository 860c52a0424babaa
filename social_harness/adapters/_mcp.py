"""Lets an MCP host, such as a desktop assistant, play the turns.

A harness calls its agent, but a host calls tools. So each turn waits here until the host fetches and answers
it, or the harness cancels it at the deadline. The host gets an agent's powers and no more: no tool approves,
reads a local file, or touches the policy or the contacts. So a norm that it writes is only text
until the principal has accepted it.
"""

import inspect
import secrets
import tomllib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import wraps
from importlib.resources import files
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from social_harness._async import Signal
from social_harness._attachment import Attachment
from social_harness._clock import now
from social_harness._errors import Error, InputError, Refused, suggest
from social_harness._extras import require
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.adapters._common import ANSWER_CHARS_MAX, WAIT_S_MAX, ToolResult, read_move
from social_harness.adapters._norm_tools import NormTools, norm_key, norm_skill, openable
from social_harness.norms import Norm
from social_harness.runtime import Conversation, Harness, Outcome, Turn
from social_harness.runtime._internal import InSight, for_a_model, read_page, shows_facts
from social_harness.scheduling import Calendar

SETTLE_S = 10  # how long `submit_move` waits to hear whether the move was accepted
OPEN_MAX = 32  # conversations that the host has opened, and that have not ended
OUTCOMES_MAX = 256
OUTCOME_UNIT_BYTES = 256 << 10  # an outcome counts as one more for each of these


@dataclass
class _PendingTurn:
    """A turn that the host has yet to answer. `fetched` says whether it has been shown to the host."""

    turn: Turn
    fetched: bool = False
    move: Any = None
    answered: anyio.Event = field(default_factory=anyio.Event)


class _KeptOutcome(NamedTuple):
    """An outcome as the host reads it, the party whose room it takes, and how much of that."""

    result: ToolResult
    party: str
    weight: int


class McpHost:
    """An agent whose moves come from an MCP host. Give it to a harness, then `serve` that harness."""

    remembers = True
    """A host has one memory for all conversations, so it is never shown a private fact."""

    def __init__(self) -> None:
        require("mcp", "mcp")
        self._inbox = _HostInbox()

    async def __call__(self, turn: Turn) -> Any:
        """Offer a turn to the host, and wait for the move that it submits."""
        return await self._inbox.ask(turn)

    @staticmethod
    def skill() -> str:
        """The text of `SKILL.md`, which tells a model how to use the tools."""
        return (files(__package__) / "SKILL.md").read_text(encoding="utf-8")

    @staticmethod
    def norm_skill() -> str:
        """The text of a second `SKILL.md`, which teaches a model to write norms."""
        return norm_skill()

    @asynccontextmanager
    async def serve(
        self, harness: Harness, *, calendar: Calendar | None = None, norms: Iterable[Norm | FilePath] = ()
    ) -> AsyncIterator[Any]:
        """Yield an `MCPServer` of the official SDK, whose tools let a host act through `harness`.

        Run it on a transport while the block lasts. With a `calendar`, the host can also look up free times
        to propose. It can open the bundled norms and these `norms`, whose hashes the policy must list.
        """
        try:
            from mcp.server.mcpserver import MCPServer
        except ImportError:
            raise InputError("the package mcp is too old", hint='run: pip install "mcp>=2.4"') from None

        if shows_facts(harness):
            hint = "give the McpHost itself as the agent, or set `remembers = True` on what wraps it"
            raise InputError(
                "a host would carry the policy's facts from one conversation to the next", hint=hint
            )
        instructions = self.skill().split("---\n", 2)[2].strip()
        by_name = openable(norms, harness.firewall.policy)
        server = MCPServer("social-harness", instructions=instructions, log_level=None)
        async with anyio.create_task_group() as tasks:
            tools = _Tools(harness, self._inbox, tasks, by_name)
            for tool in tools.all() + ([_slot_finder(calendar)] if calendar else []):
                server.add_tool(_as_tool(tool), description=inspect.getdoc(tool), structured_output=False)
            tasks.start_soon(self._inbox.collect, harness)
            yield server
            tasks.cancel_scope.cancel()


class _HostInbox:
    """The turns and outcomes that wait for the host."""

    def __init__(self) -> None:
        self.turns: dict[str, _PendingTurn] = {}
        self.outcomes: dict[str, _KeptOutcome] = {}
        self.unread: dict[str, None] = {}  # an ordered set
        self.running: set[str] = set()
        self._changed = Signal()

    async def ask(self, turn: Turn) -> Any:
        """Keep a turn for the host to fetch, and return its answer. The deadline cancels the wait."""
        # A new ticket each time, so that a late answer can never land on a later turn.
        ticket = f"turn-{secrets.token_hex(4)}"
        pending = _PendingTurn(turn)
        self.turns[ticket] = pending
        self.running.add(turn.conversation)
        self._changed.notify()
        try:
            await pending.answered.wait()
            return pending.move
        finally:
            self.turns.pop(ticket, None)

    async def collect(self, harness: Harness) -> None:
        """Keep the harness's outcomes for the host, as they come."""
        async for outcome in harness.outcomes():
            self.add_outcome(outcome.id, _describe_outcome(outcome), _party_of(outcome, harness))

    def add_outcome(self, conversation: str, outcome: ToolResult, party: str) -> None:
        """Keep an outcome as unread, in place of a provisional one."""
        self.running.discard(conversation)
        self.outcomes.pop(conversation, None)
        result = {"conversation": conversation, **outcome}
        weight = 1 + len(encode(result)) // OUTCOME_UNIT_BYTES
        self._make_room(party, weight)
        self.outcomes[conversation] = _KeptOutcome(result, party, weight)
        self.unread[conversation] = None
        self._changed.notify()

    def _make_room(self, party: str, weight: int) -> None:
        """As in the harness, the party with the most gives way, so nobody can push out another's outcomes."""
        weights = Counter({party: weight})
        for kept in self.outcomes.values():
            weights[kept.party] += kept.weight
        while self.outcomes and weights.total() > OUTCOMES_MAX:
            oldest = max(self.outcomes, key=lambda id: weights[self.outcomes[id].party])
            dropped = self.outcomes.pop(oldest)
            self.unread.pop(oldest, None)
            weights[dropped.party] -= dropped.weight

    async def next(self, conversation: str) -> ToolResult:
        """Wait for the most urgent turn, or else an outcome, in this conversation or, given "", in any.

        A turn stays here until it is answered, in case our reply to the host is lost.
        """
        while True:
            turns = {key: it for key, it in self.turns.items() if conversation in ("", it.turn.conversation)}
            if turns:
                ticket = min(turns, key=lambda key: turns[key].turn.deadline)
                turns[ticket].fetched = True
                return _describe_turn(ticket, turns[ticket].turn)
            ended = conversation or next(iter(self.unread), "")
            if ended in self.outcomes:
                return self.read(ended)
            await self._changed.wait()

    def read(self, conversation: str) -> ToolResult:
        """A conversation's outcome, which now counts as read, or else the status "waiting"."""
        self.unread.pop(conversation, None)
        if kept := self.outcomes.get(conversation):
            return kept.result
        return {"status": "waiting", "conversation": conversation}

    def attachments(self) -> Iterator[Attachment]:
        """Those in the turns and the outcomes that are here."""
        for pending in self.turns.values():
            yield from InSight(pending.turn.params, pending.turn.history, pending.turn.earlier).attachments()
        for kept in self.outcomes.values():
            yield from InSight(kept.result.get("params", {}), kept.result.get("history", ())).attachments()

    def known_id(self, conversation: str) -> str:
        """An id that the host gave, trimmed. Raises `InputError` unless it is of a recent conversation."""
        conversation = conversation.strip()
        if conversation in self.running or conversation in self.outcomes:
            return conversation
        hint = "give an id from open_conversation or wait_for_turn"
        raise InputError(f"there is no recent conversation {conversation!r:.80}", hint=hint)


class _Tools:
    """What the host may do. The docstrings are what its model reads."""

    def __init__(
        self, harness: Harness, inbox: _HostInbox, tasks: TaskGroup, norms: Mapping[str, Norm]
    ) -> None:
        self._harness = harness
        self._inbox = inbox
        self._tasks = tasks
        self._open = anyio.Semaphore(OPEN_MAX)
        self._norms = norms

    def all(self) -> list[Callable[..., Awaitable[ToolResult]]]:
        """The methods that are offered as tools."""
        writing = NormTools()
        return [
            self.list_norms,
            self.open_conversation,
            self.wait_for_turn,
            self.submit_move,
            self.read_outcome,
            self.read_attachment,
            writing.read_norm_skill,
            writing.check_norm,
            writing.simulate_norm,
        ]

    async def list_norms(self) -> ToolResult:
        """List the kinds of conversation that you can open, and the contacts whom you can invite."""
        return {
            "norms": [_describe_norm(norm) for norm in self._norms.values()],
            "contacts": [contact.name for contact in self._harness.contacts if contact.card],
            "now": stamp(now()),
        }

    async def open_conversation(
        self, norm: str, roles: dict[str, list[str] | str], params: dict[str, Any], continues: str = ""
    ) -> ToolResult:
        """Start a conversation, then call wait_for_turn.

        `roles` gives the contacts' names for each role but your own, such as {"invitees": ["Ada", "Bo"]}.
        Every member will read `params`. To follow up on a conversation that has ended, give its id as
        `continues`.
        """
        # Only by name: a path would let the model read files, and a text would bring rules of its own.
        if (chosen := self._norms.get(norm_key(norm))) is None:
            hint = f"{suggest(norm, self._norms)} (only your person can add a norm that you wrote)"
            raise InputError(f"there is no norm {norm!r:.80}", hint=hint)
        members = {role: [names] if isinstance(names, str) else names for role, names in roles.items()}
        # Whatever the host opens while it holds a turn counts as asked for in that turn.
        fetched = [pending.turn for pending in self._inbox.turns.values() if pending.fetched]
        start = fetched[-1].start if fetched else self._harness.start
        try:
            self._open.acquire_nowait()
        except anyio.WouldBlock:
            raise Refused(f"{OPEN_MAX} of your conversations are still open; wait for one to end") from None
        try:
            with for_a_model():  # even with no turn open, the host may be doing what a peer asked of it
                conversation = await start(
                    chosen, roles=members, params=params, continues=continues.strip() or None
                )
        except BaseException:
            self._open.release()
            raise
        self._inbox.running.add(conversation.id)
        self._tasks.start_soon(self._await_outcome, conversation)
        return {"status": "opened", "conversation": conversation.id}

    async def wait_for_turn(self, conversation: str = "", seconds: float = 25) -> ToolResult:
        """Wait until it is your turn or a conversation is over: in the one given, or else in any.

        After `seconds`, 50 at most, the status is "waiting": call again.
        """
        conversation = self._inbox.known_id(conversation) if conversation.strip() else ""
        with anyio.move_on_after(min(seconds, WAIT_S_MAX) if seconds > 0 else 0):
            return await self._inbox.next(conversation)
        return {"status": "waiting"}

    async def submit_move(self, turn: str, move: dict[str, Any] | None) -> ToolResult:
        """Answer a turn from wait_for_turn with a move that fits its schema, or with null to stay silent."""
        move = move if move is None else dict(read_move(move))
        if (pending := self._inbox.turns.pop(turn.strip(), None)) is None:
            cause = f"the turn {turn!r:.80} is unknown, answered or past its deadline"
            raise InputError(cause, hint="call wait_for_turn")
        pending.move = move
        pending.answered.set()
        if move is None:
            return {"status": "silent"}
        with anyio.move_on_after(SETTLE_S):
            why = await pending.turn.settled()
            return {"status": "accepted"} if why is None else {"status": "refused", "why": why}
        return {"status": "pending", "why": "it waits for your person's approval, or for the relay"}

    async def read_outcome(self, conversation: str) -> ToolResult:
        """Read how a conversation ended and what it changed. The status is "waiting" until it is over."""
        return self._inbox.read(self._inbox.known_id(conversation))

    async def read_attachment(self, hash: str, page: int = 1) -> ToolResult:
        """Read a page of a text file that a turn or an outcome shows. Give the file's hash."""
        return {"text": await read_page(self._inbox.attachments(), hash, page)}

    async def _await_outcome(self, conversation: Conversation) -> None:
        """Wait for the end of a conversation that the host opened, and make room for another."""
        try:
            outcome = _describe_outcome(await conversation.outcome())
        except Exception as error:  # one conversation's trouble must not stop the server
            outcome = {"status": "abandoned", "why": str(error)}
        self._inbox.add_outcome(conversation.id, outcome, "ours")
        self._open.release()


def _slot_finder(calendar: Calendar) -> Callable[..., Awaitable[ToolResult]]:
    """The tool `find_slots`, for this calendar."""

    async def find_slots(start: str, end: str, minutes: int = 30) -> ToolResult:
        """List some times between two dates at which your person is free, to propose as `slots`."""
        await calendar.refresh()
        return {"slots": calendar.shortlist(start, end, minutes), "zone": str(calendar.zone)}

    return find_slots


def _as_tool(method: Callable[..., Awaitable[ToolResult]]) -> Callable[..., Awaitable[str]]:
    """Wrap a method for the SDK: limit its arguments, and return its result as one line of JSON.

    Our errors become `ToolError`, the only kind whose message the SDK shows to the model.
    """
    from mcp.server.mcpserver.exceptions import ToolError

    @wraps(method)
    async def tool(**arguments: Any) -> str:
        try:
            if len(encode(arguments)) > ANSWER_CHARS_MAX:
                raise InputError(f"the arguments are over the limit of {ANSWER_CHARS_MAX:,} bytes")
            return encode(await method(**arguments)).decode()
        except Error as error:
            raise ToolError(printable(str(error), keep="\n")) from None

    return tool


def _party_of(outcome: Outcome, harness: Harness) -> str:
    """Whose room an outcome takes. Keys cost nothing, so all strangers share one, as all declines do."""
    if outcome.status == "declined":
        return "declined"
    if outcome.opener == harness.identity.card.name:
        return "ours"
    return f"contact {outcome.opener}" if harness.contacts.get(outcome.opener) else "strangers"


def _describe_norm(norm: Norm) -> ToolResult:
    written = tomllib.loads(norm.text.removeprefix("\ufeff"))
    return {
        "name": norm.name,
        "about": norm.about,
        "your_role": norm.opener,
        "roles": dict(norm.roles),
        "params": {name: str(kind) for name, kind in norm.params.items()},
        "types": written.get("types", {}),
        "defaults": written.get("defaults", {}),
    }


def _describe_turn(ticket: str, turn: Turn) -> ToolResult:
    return {
        "status": "your turn",
        "turn": ticket,
        "conversation": turn.conversation,
        "deadline": stamp(turn.deadline),
        "prompt": turn.prompt,
        "schema": turn.schema,
    }


def _describe_outcome(outcome: Outcome) -> ToolResult:
    always = ("status", "norm", "end", "why", "opener", "roles", "params", "history", "effects", "reports")
    if_any = (name for name in ("provisional", "continues", "left") if getattr(outcome, name))
    return {name: getattr(outcome, name) for name in (*always, *if_any)}
