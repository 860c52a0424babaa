"""An MCP host is a model. What it opens is never the principal's wish, whether or not a turn is open."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest

from social_harness import InputError, Policy
from tests.authority.market import Books
from tests.firewall.town import WEEK, Town, booked, meet

pytestmark = pytest.mark.slow


@asynccontextmanager
async def hosted(town, **options):
    """Bo's harness, played by a host. Yields a function that calls the host's tools."""
    client_of = pytest.importorskip("mcp").Client
    from social_harness.adapters import McpHost

    host = McpHost()
    async with (
        town.harness("Bo", host, **options) as bo,
        host.serve(bo) as server,
        client_of(server) as client,
    ):

        async def tool(name, **arguments):
            text = (await client.call_tool(name, arguments)).content[0].text
            return json.loads(text) if text.startswith("{") else {"error": text}

        yield tool


async def play(tool, move):
    turn = await tool("wait_for_turn")
    while "turn" not in turn:
        turn = await tool("wait_for_turn")
    await tool("submit_move", turn=turn["turn"], move=move)
    await anyio.sleep(30)
    return turn


async def test_a_host_cannot_move_a_meeting_on_its_own_authority():
    async with Town("Ada", "Bo", "Mara") as town:
        ada, _ = await town.join("Ada"), await town.join("Mara")
        tool = await town.enter_async_context(hosted(town, approver=town.approver("Bo", False)))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(play, tool, {"act": "available", "free": WEEK[:1]})
            meeting = await meet(ada, ["Bo"], WEEK[:1])
        params = {"booking": meeting.id, "old": WEEK[0], "slots": WEEK[5:6], "title": "Chat"}
        await tool("open_conversation", norm="reschedule", roles={"invitees": ["Mara"]}, params=params)
        await play(tool, {"act": "move", "slot": WEEK[5]})
        assert WEEK[0] in booked(town.calendars["Bo"])
        assert "that you opened at your agent's request" in town.asked[0]


async def test_a_host_cannot_give_things_away_by_an_opening():
    options = {"effects": [Books()], "policy": Policy.of(version=2)}
    async with Town("Bo", "Mara") as town, hosted(town, **options) as tool:
        opening = {
            "norm": "sealed-bid-auction",
            "roles": {"bidders": ["Mara"]},
            "params": {"item": "Bo's car"},
        }
        assert "approval" in (await tool("open_conversation", **opening))["error"]


async def test_nor_list_all_our_openings_in_polls_of_its_own():
    async with Town("Bo", "Mara") as town, hosted(town) as tool:
        polls = [
            await tool(
                "open_conversation",
                norm="group-meeting",
                roles={"invitees": "Mara"},
                params={"slots": WEEK[n::8]},
            )
            for n in range(8)
        ]
        assert ["error" in each for each in polls] == [False] * 4 + [True] * 4


async def test_a_host_is_shown_no_fact_even_behind_a_wrapper():
    policy = Policy.of(version=2, facts={"passport": {"value": "X123", "to": ["Ada"], "otherwise": "Valid"}})
    async with Town("Ada", "Bo", "Cy") as town:
        tool = await town.enter_async_context(hosted(town, policy=policy))
        await (await town.join("Ada")).start("gather", roles={"members": ["Bo"]}, params={"question": "?"})
        assert "- passport: Valid" in (await play(tool, None))["prompt"]

        from social_harness.adapters import McpHost

        host = McpHost()
        cy = await town.join("Cy", lambda turn: host(turn), policy=policy)
        with pytest.raises(InputError, match="facts"):
            async with host.serve(cy):
                pass
