"""`social-harness mcp`: an MCP host acts as the agent, over standard input and output."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
import typer
from anyio.abc import TaskStatus

from social_harness._async import ungrouped
from social_harness._errors import InputError
from social_harness._shell import new_app
from social_harness.adapters import McpHost
from social_harness.adapters._internal import mcp_server, openable
from social_harness.cli._id import HomeOption
from social_harness.cli._stopping import run_until_stopped
from social_harness.daily import Home, open_harness
from social_harness.daily._internal import attached, is_running, making_way, settings, wait_until_displaced
from social_harness.norms import Norm

app = new_app()


@app.command()
def mcp(
    home: HomeOption = None,
    skill: Annotated[bool, typer.Option("--skill", help="Print SKILL.md for the host, and stop.")] = False,
    norm_skill: Annotated[
        bool, typer.Option("--norm-skill", help="Print the SKILL.md on writing norms, and stop.")
    ] = False,
    norms: Annotated[
        list[Path] | None,
        typer.Option("--norm", metavar="FILE", help="A norm of your own that the host may open. Repeatable."),
    ] = None,
) -> None:
    """Let an MCP host act as your agent. It attaches to `agent run`, or else runs the agent itself."""
    if skill and norm_skill:
        raise InputError("each skill is a file of its own", hint="give --skill or --norm-skill")
    if skill or norm_skill:
        print(McpHost.skill() if skill else McpHost.norm_skill(), end="")
        return
    logging.basicConfig(format="%(levelname)s: %(message)s")
    run_until_stopped(partial(_serve, Home(home), [Norm.load(path) for path in norms or ()]))


async def _serve(home: Home, norms: list[Norm]) -> None:
    """Serve the tools. They always work through the folder, whichever process runs the agent."""
    has_calendar = settings(home).calendar is not None
    if norms:
        openable(norms, home.policy())  # the agent checks them too, but could only tell the host
    with attached(home, norms) as host, ungrouped():
        server = mcp_server(host.call, has_calendar=has_calendar)
        async with anyio.create_task_group() as tasks:
            if not is_running(home):
                await tasks.start(_run_agent, home)
            await server.run_stdio_async()
            tasks.cancel_scope.cancel()


async def _run_agent(home: Home, *, task_status: TaskStatus[None]) -> None:
    """Be the home's agent, until another is started."""
    started = False
    try:
        async with making_way(home, open_harness(home)):
            started = True
            task_status.started()
            await wait_until_displaced(home)
    except InputError:
        if started or not is_running(home):
            raise
        task_status.started()  # another got there first, as when two hosts start together
