"""`social-harness mcp`: an MCP host acts as the agent, over standard input and output."""

import logging
from functools import partial
from typing import Annotated

import typer

from social_harness._shell import new_app
from social_harness.adapters import McpHost
from social_harness.cli._id import HomeOption
from social_harness.cli._stopping import run_until_stopped
from social_harness.daily import Home, open_harness

app = new_app()


@app.command()
def mcp(
    home: HomeOption = None,
    skill: Annotated[bool, typer.Option("--skill", help="Print SKILL.md for the host, and stop.")] = False,
) -> None:
    """Let an MCP host act as your agent. The host starts this command, in place of `agent run`."""
    if skill:
        print(McpHost.skill(), end="")
        return
    logging.basicConfig(format="%(levelname)s: %(message)s")
    run_until_stopped(partial(_serve, Home(home)))


async def _serve(home: Home) -> None:
    host = McpHost()
    async with open_harness(home, host) as harness, host.serve(harness, calendar=home.calendar()) as server:
        await server.run_stdio_async()
