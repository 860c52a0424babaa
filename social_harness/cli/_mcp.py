"""`social-harness mcp`: an MCP host acts as the agent, over standard input and output."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from social_harness._errors import InputError
from social_harness._shell import new_app
from social_harness.adapters import McpHost
from social_harness.cli._id import HomeOption
from social_harness.cli._stopping import run_until_stopped
from social_harness.daily import Home, open_harness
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
    """Let an MCP host act as your agent. The host starts this command, in place of `agent run`."""
    if skill and norm_skill:
        raise InputError("each skill is a file of its own", hint="give --skill or --norm-skill")
    if skill or norm_skill:
        print(McpHost.skill() if skill else McpHost.norm_skill(), end="")
        return
    logging.basicConfig(format="%(levelname)s: %(message)s")
    run_until_stopped(partial(_serve, Home(home), [Norm.load(path) for path in norms or ()]))


async def _serve(home: Home, norms: list[Norm]) -> None:
    host = McpHost()
    async with (
        open_harness(home, host) as harness,
        host.serve(harness, calendar=home.calendar(), norms=norms) as server,
    ):
        await server.run_stdio_async()
