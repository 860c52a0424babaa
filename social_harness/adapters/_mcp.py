"""Lets an MCP host, such as a desktop assistant, play the turns.

The host gets an agent's powers and no more: no tool approves, reads a local file, or touches the policy or
the contacts. So a norm that it writes is only text until the principal has accepted it.

`HostTools` does the work, beside the harness. The SDK's server only knows the tools' signatures, and hands
each call to a function, so it can stand in another process.
"""

import inspect
import tomllib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import wraps
from importlib.resources import files
from types import MethodType
from typing import Any

import anyio
from anyio.abc import TaskGroup

from social_harness._clock import now
from social_harness._errors import Error, InputError, Refused, suggest
from social_harness._extras import require
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.adapters._common import ANSWER_CHARS_MAX, WAIT_S_MAX, ToolResult, read_move
from social_harness.adapters._mcp_inbox import HostInbox, describe_outcome
from social_harness.adapters._norm_tools import NormTools, norm_key, norm_skill, openable
from social_harness.norms import Norm
from social_harness.runtime import Conversation, Harness, Turn
from social_harness.runtime._internal import for_a_model, read_page, shows_facts
from social_harness.scheduling import Calendar

SETTLE_S = 10  # how long `submit_move` waits to hear whether the move was accepted
OPEN_MAX = 32  # conversations that the host has opened, and that have not ended

Call = Callable[[str, dict[str, Any]], Awaitable[str]]
"""Runs the tool of that name, and gives its result as one line of JSON."""

_TOOLS = (
    "list_norms",
    "open_conversation",
    "wait_for_turn",
    "submit_move",
    "read_outcome",
    "read_attachment",
    "read_norm_skill",
    "check_norm",
    "simulate_norm",
    "find_slots",
)


class McpHost:
    """An agent whose moves come from an MCP host. Give it to a harness, then `serve` that harness."""

    remembers = True
    """A host has one memory for all conversations, so it is never shown a private fact."""

    def __init__(self) -> None:
        require("mcp", "mcp")
        self._inbox = HostInbox()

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
        if shows_facts(harness):
            hint = "give the McpHost itself as the agent, or set `remembers = True` on what wraps it"
            raise InputError(
                "a host would carry the policy's facts from one conversation to the next", hint=hint
            )
        by_name = openable(norms, harness.firewall.policy)
        tasks = anyio.create_task_group()
        tools = HostTools(harness, self._inbox, tasks, by_name, calendar)
        server = mcp_server(tools.call, has_calendar=calendar is not None)
        async with tasks:
            tasks.start_soon(self._inbox.collect, harness)
            yield server
            tasks.cancel_scope.cancel()


class HostTools(NormTools):
    """What one host may do. The tools' docstrings are what its model reads.

    `reader` tells it from others that share the inbox, and `brief` goes with each conversation that it opens.
    """

    def __init__(
        self,
        harness: Harness,
        inbox: HostInbox,
        tasks: TaskGroup,
        norms: Mapping[str, Norm],
        calendar: Calendar | None,
        *,
        reader: str = "",
        brief: str = "",
    ) -> None:
        super().__init__()
        self._harness = harness
        self._inbox = inbox
        self._tasks = tasks
        self._open = anyio.Semaphore(OPEN_MAX)
        self._norms = norms
        self._calendar = calendar
        self._reader = reader
        self._brief = brief

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        """A `Call`. The SDK has checked the arguments against the tool's signature."""
        if name not in _TOOLS:
            raise InputError(f"there is no tool {name!r:.80}", hint="restart the agent and the MCP server")
        return encode(await getattr(self, name)(**arguments)).decode()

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
        held = self._inbox.held_by(self._reader)
        start = held[-1].start if held else self._harness.start
        try:
            self._open.acquire_nowait()
        except anyio.WouldBlock:
            raise Refused(f"{OPEN_MAX} of your conversations are still open; wait for one to end") from None
        try:
            with for_a_model():  # even with no turn open, the host may be doing what a peer asked of it
                conversation = await start(
                    chosen,
                    roles=members,
                    params=params,
                    brief=self._brief,
                    continues=continues.strip() or None,
                )
        except BaseException:
            self._open.release()
            raise
        self._inbox.running.add(conversation.id)
        self._inbox.awaited.add(conversation.id)
        self._tasks.start_soon(self._await_outcome, conversation)
        return {"status": "opened", "conversation": conversation.id}

    async def wait_for_turn(self, conversation: str = "", seconds: float = 25) -> ToolResult:
        """Wait until it is your turn or a conversation is over: in the one given, or else in any.

        After `seconds`, 50 at most, the status is "waiting": call again.
        """
        conversation = self._inbox.known_id(conversation) if conversation.strip() else ""
        with anyio.move_on_after(min(seconds, WAIT_S_MAX) if seconds > 0 else 0):
            return await self._inbox.next(conversation, self._reader)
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
        return self._inbox.read(self._inbox.known_id(conversation), self._reader)

    async def read_attachment(self, hash: str, page: int = 1) -> ToolResult:
        """Read a page of a text file that a turn or an outcome shows. Give the file's hash."""
        return {"text": await read_page(self._inbox.attachments(), hash, page)}

    async def find_slots(self, start: str, end: str, minutes: int = 30) -> ToolResult:
        """List some times between two dates at which your person is free, to propose as `slots`."""
        if not (calendar := self._calendar):
            raise InputError("your person's agent has no calendar")
        await calendar.refresh()
        return {"slots": calendar.shortlist(start, end, minutes), "zone": str(calendar.zone)}

    async def _await_outcome(self, conversation: Conversation) -> None:
        """Wait for the end of a conversation that the host opened, and make room for another."""
        try:
            outcome = describe_outcome(await conversation.outcome())
        except Exception as error:  # one conversation's trouble must not stop the server
            outcome = {"status": "abandoned", "why": str(error)}
        self._inbox.awaited.discard(conversation.id)
        self._inbox.add_outcome(conversation.id, outcome, "ours")
        self._open.release()


def mcp_server(call: Call, *, has_calendar: bool) -> Any:
    """An `MCPServer` of the official SDK, which offers the tools and hands their calls to `call`."""
    require("mcp", "mcp")
    try:
        from mcp.server.mcpserver import MCPServer
    except ImportError:
        raise InputError("the package mcp is too old", hint='run: pip install "mcp>=2.4"') from None

    instructions = McpHost.skill().split("---\n", 2)[2].strip()
    server = MCPServer("social-harness", instructions=instructions, log_level=None)
    for name in _TOOLS:
        if has_calendar or name != "find_slots":
            tool = _as_tool(name, call)
            server.add_tool(tool, description=inspect.getdoc(tool), structured_output=False)
    return server


def _as_tool(name: str, call: Call) -> Callable[..., Awaitable[str]]:
    """A function for the SDK that looks like that method of `HostTools`, and limits its arguments.

    Our errors become `ToolError`, the only kind whose message the SDK shows to the model.
    """
    from mcp.server.mcpserver.exceptions import ToolError

    @wraps(MethodType(getattr(HostTools, name), object()))  # bound, so that its signature has no `self`
    async def tool(**arguments: Any) -> str:
        try:
            if len(encode(arguments)) > ANSWER_CHARS_MAX:
                raise InputError(f"the arguments are over the limit of {ANSWER_CHARS_MAX:,} bytes")
            return await call(name, arguments)
        except Error as error:
            raise ToolError(printable(str(error), keep="\n")) from None

    return tool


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
