"""The running agent's side of the MCP hosts' folders: who is attached, and the replies to their calls."""

import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import anyio
from anyio.abc import TaskGroup

from social_harness._async import Signal
from social_harness._errors import Error, InputError, one_line
from social_harness.adapters._internal import Call
from social_harness.daily._attaching import (
    CALL_POLL_S,
    INTERRUPTED,
    HostFolder,
    ToolReply,
    host_folders,
    taking_calls,
)
from social_harness.daily._file_queue import POLL_S, when_there_is_room
from social_harness.daily._home import Home

log = logging.getLogger("social_harness")


class HostCalls:
    """Follows the hosts that attach to a home. `welcome` is told the id of each that comes later."""

    def __init__(self, home: Home, welcome: Callable[[str], None]) -> None:
        self._home = home
        self._welcome = welcome
        # Known from the start, since turns that a restart cut short come before `serve` does.
        self.hosts = {host.id: host for host in host_folders(home) if host.is_attached()}
        self.changed = Signal()
        self._working: dict[tuple[str, str], anyio.CancelScope] = {}  # by host and call

    async def serve(self, tools_for: Callable[[HostFolder], Call]) -> None:
        """Carry out each call once. Trouble with the folder detaches the hosts, and stops nothing else."""
        trouble, serving = "", False
        with ExitStack() as stack:
            async with anyio.create_task_group() as tasks:
                while True:
                    try:
                        self.look()
                        if self.hosts and not serving:
                            self._refuse_left_over()
                            stack.enter_context(taking_calls(self._home))
                            serving = True
                        self._take_calls(tasks, tools_for)
                        trouble = ""
                    except (InputError, OSError) as error:
                        self.hosts = {}
                        self.changed.notify()
                        if str(error) != trouble:
                            trouble = str(error)
                            log.warning("no MCP host can attach: %s", one_line(trouble))
                    await anyio.sleep(CALL_POLL_S if self.hosts else POLL_S)

    def look(self) -> None:
        """Bring `hosts` up to date. Raises `InputError` or `OSError` if the folder cannot be used."""
        present = {}
        for host in host_folders(self._home):
            if host.is_attached():
                present[host.id] = self.hosts.get(host.id, host)
            else:
                host.remove()
        if present.keys() != self.hosts.keys():
            for id in present.keys() - self.hosts.keys():
                self._welcome(id)
            self.hosts = present
            self.changed.notify()

    def _refuse_left_over(self) -> None:
        """Fail the calls that an earlier run left. It may have half done one, so none is repeated."""
        for host in self.hosts.values():
            for id in host.calls.unanswered():
                host.calls.answer(id, ToolReply(error=INTERRUPTED))

    def _take_calls(self, tasks: TaskGroup, tools_for: Callable[[HostFolder], Call]) -> None:
        wanted = {(host.id, id) for host in self.hosts.values() for id in host.calls.unanswered()}
        for key in self._working.keys() - wanted:  # answered, or given up by the host
            self._working.pop(key).cancel()
        for key in sorted(wanted - self._working.keys()):
            self._working[key] = scope = anyio.CancelScope()
            tasks.start_soon(_carry_out, self.hosts[key[0]], key[1], tools_for, scope)


async def _carry_out(
    host: HostFolder, id: str, tools_for: Callable[[HostFolder], Call], scope: anyio.CancelScope
) -> None:
    with scope:
        try:
            if not (call := host.calls.question(id)):
                return
            host.tools = host.tools or tools_for(host)
            reply = ToolReply(await host.tools(call.tool, json.loads(call.arguments)))
        except Error as error:
            reply = ToolReply(error=str(error))
        except Exception as error:  # one call's trouble must not stop the agent
            log.warning("a call of an MCP host failed", exc_info=error)
            reply = ToolReply(error=f"the call failed with {type(error).__name__}")
        try:
            await when_there_is_room(partial(host.calls.answer, id, reply))
        except InputError as error:
            log.warning("cannot reply to an MCP host: %s: %s", error.place, error.cause)
