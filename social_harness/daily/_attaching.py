"""How `social-harness mcp` reaches the running agent: through files in the private folder `mcp/`.

Each host has a folder there, with its norms and a queue of its tool calls. Files need no port and no secret,
and other users cannot open the folder. Whether a process is still there shows in a lock, which ends with it
however it ends: each host holds one, and so does the agent while it takes calls.
"""

import json
import secrets
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from pathlib import Path
from typing import Any

import anyio

from social_harness._errors import Error, InputError
from social_harness._files import file_errors, write_atomically
from social_harness._json import Wire
from social_harness._sqlite import try_lock
from social_harness.adapters._internal import Call
from social_harness.daily._file_queue import POLL_S, FileQueue, pack, unpack
from social_harness.daily._home import Home
from social_harness.daily._lock import is_held, is_running
from social_harness.norms import Norm

CALL_POLL_S = POLL_S / 4  # a model waits for every call
START_S = 20  # for an agent that is starting to take calls, or for one within `mcp` to stop

INTERRUPTED = (
    "your person's agent stopped during this call, which may or may not have been carried out\n"
    "hint: once it runs again, call wait_for_turn, which gives any open turn afresh"
)


class ToolCall(Wire, frozen=True):
    """One call of a tool. The arguments are JSON text, so that our wrapping adds nothing to their depth."""

    tool: str
    arguments: str


class ToolReply(Wire, frozen=True):
    """A result as JSON text, or why there is none."""

    result: str = ""
    error: str = ""


class HostFolder:
    """One host's folder. A call stays in the queue for as long as the host waits for its reply."""

    def __init__(self, home: Home, id: str) -> None:
        self.id = id
        self._home = home
        self._path = _folder(home) / id
        self.calls = FileQueue(self._path, ToolCall, ToolReply)
        self.tools: Call | None = None
        """In the agent, what carries out this host's calls."""

    # For `social-harness mcp`.

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Have the running agent carry out a call. Raises `Error` if it fails, or if there is no agent."""
        await self._reach_agent()
        id = secrets.token_hex(8)
        self.calls.ask(id, ToolCall(tool, json.dumps(arguments)))
        try:
            while True:
                served = _is_held(_serving_lock(self._home))  # first, so that a last reply is not missed
                if reply := self.calls.reply(id):
                    break
                if not served:
                    raise Error(INTERRUPTED)
                await anyio.sleep(CALL_POLL_S)
        finally:
            self.calls.clear(id)
        if reply.error:
            raise Error(reply.error)
        return reply.result

    async def _reach_agent(self) -> None:
        with anyio.move_on_after(START_S):
            while not _is_held(_serving_lock(self._home)):
                if not is_running(self._home):
                    hint = "ask them to start `social-harness agent run`, or to restart this MCP server"
                    raise Error(f"your person's agent is not running\nhint: {hint}; then call again")
                await anyio.sleep(POLL_S)
            return
        hint = "it may be waiting for its relay, or be of an older release; ask them to look, then call again"
        raise Error(f"your person's agent is running but takes no calls\nhint: {hint}")

    # For the running agent.

    def norms(self) -> list[Norm]:
        """The norms that the host's command line named with `--norm`."""
        path = self._path / "norms"
        with file_errors(path):
            return [Norm.parse(text) for text in unpack(path.read_bytes(), list[str], path)]

    def is_attached(self) -> bool:
        return _is_held(self._path / "host.lock")

    def remove(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)


@contextmanager
def attached(home: Home, norms: Iterable[Norm]) -> Iterator[HostFolder]:
    """Attach a host for as long as the block lasts, to whichever agent runs meanwhile."""
    host = HostFolder(home, secrets.token_hex(8))
    with _holding(_private(home) / host.id / "host.lock"):
        write_atomically(host._path / "norms", pack([norm.text for norm in norms]), private=True)
        yield host


def host_folders(home: Home) -> list[HostFolder]:
    """The folders of all hosts, even those that have gone.

    A host writes `norms` only once it has its lock, so none that is listed is half attached.
    """
    return [HostFolder(home, path.parent.name) for path in sorted(_folder(home).glob("*/norms"))]


def has_host(home: Home) -> bool:
    """Whether some MCP host is attached."""
    return any(host.is_attached() for host in host_folders(home))


@contextmanager
def taking_calls(home: Home) -> Iterator[None]:
    """For the running agent: tell the hosts that their calls will be answered."""
    _private(home)
    with _holding(_serving_lock(home)):
        yield


# An agent within `mcp` lasts only as long as its host, so it makes way for one that is meant to stay.


@asynccontextmanager
async def making_way(home: Home, agent: AbstractAsyncContextManager[object]) -> AsyncIterator[None]:
    """Run `agent` during the block, which should end when `wait_until_displaced` returns."""
    async with AsyncExitStack() as last, agent:  # the lock is released once the agent has stopped
        with file_errors(_request(home), "remove"):
            _request(home).unlink(missing_ok=True)
        last.enter_context(_holding(_temporary_lock(home)))
        yield


async def wait_until_displaced(home: Home) -> None:
    while not _request(home).exists():
        await anyio.sleep(POLL_S)


def displace_temporary_agent(home: Home) -> None:
    """If the agent runs within an `mcp` command, have it stop, and wait for that. Its host stays attached."""
    if _is_held(_temporary_lock(home)):
        write_atomically(_request(home), b"", private=True)
        if lock := try_lock(_temporary_lock(home), wait_s=START_S):
            lock.close()


def _folder(home: Home) -> Path:
    return home.path / "mcp"


def _private(home: Home) -> Path:
    """The folder, which is closed to other users even if somebody made or copied it with another mode."""
    folder = _folder(home)
    with file_errors(folder, "write"):
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
    return folder


def _serving_lock(home: Home) -> Path:
    return _folder(home) / "serving.lock"


def _temporary_lock(home: Home) -> Path:
    return _folder(home) / "temporary.lock"


def _request(home: Home) -> Path:
    return _folder(home) / "make-way"


@contextmanager
def _holding(path: Path) -> Iterator[None]:
    with file_errors(path.parent, "write"):
        path.parent.mkdir(mode=0o700, exist_ok=True)
    if (lock := try_lock(path, wait_s=1)) is None:  # `_is_held` takes it too, for an instant
        raise InputError("another process holds this lock", place=path)
    with closing(lock):
        yield


def _is_held(path: Path) -> bool:
    """Whether a lock is held. It neither makes the file nor waits, since the event loop asks it often."""
    return path.exists() and is_held(path, wait_s=0)
