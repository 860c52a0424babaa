"""The MCP server, through the official client."""

from contextlib import asynccontextmanager

import anyio
import pytest

from social_harness import Move, Principal, adapters
from tests.adapters.meetings import SLOTS, booked, busy_at, call, group, play, sensible
from tests.adapters.runtimes import need
from tests.recovery.town import BOUND, FOUR, MINUTE, THREE, Town

pytestmark = pytest.mark.slow

MEETING = {"norm": "group-meeting", "roles": {"invitees": ["Bo"]}, "params": {"slots": SLOTS}}
QUESTION = {"roles": {"members": ["Ada"]}, "params": {"question": "Tea?"}}


@asynccontextmanager
async def hosting(calendars=None, others=None, **options):
    """A client that acts for Ada, and the harnesses."""
    need("mcp")
    from mcp import Client

    host, calendars = adapters.McpHost(), {} if calendars is None else calendars
    async with (
        group({"Ada": host, "Bo": None, **(others or {})}, calendars, **options) as harnesses,
        host.serve(harnesses["Ada"], calendar=calendars["Ada"]) as server,
        Client(server) as client,
    ):
        yield client, harnesses


async def error(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_a_host_opens_and_books_a_meeting():
    calendars = {"Bo": busy_at(SLOTS[0])}
    async with hosting(calendars) as (client, _):
        listed = await call(client, "list_norms")
        [norm] = [norm for norm in listed["norms"] if norm["name"] == "group-meeting"]
        assert (listed["contacts"], norm["your_role"]) == (["Bo"], "organiser")
        conversation = (await call(client, "open_conversation", **MEETING))["conversation"]
        assert (await call(client, "read_outcome", conversation=conversation))["status"] == "waiting"
        outcome = await play(client)
        assert (outcome["end"], outcome["effects"][0]["status"]) == ("booked", "applied")
        assert await call(client, "read_outcome", conversation=conversation) == outcome
        assert await call(client, "wait_for_turn") == {"status": "waiting"}
    assert booked(calendars["Ada"]) == booked(calendars["Bo"]) == [SLOTS[1]]


async def test_a_host_learns_free_times_but_no_titles():
    async with hosting({"Ada": busy_at(SLOTS[1])}) as (client, _):
        found = await call(client, "find_slots", start=SLOTS[0], end=SLOTS[3], minutes=60)
    assert found == {"slots": [SLOTS[0], SLOTS[2]], "zone": "UTC"}


async def test_an_illegal_move_is_refused_and_the_turn_comes_again():
    async with hosting({"Ada": busy_at(SLOTS[0])}) as (client, harnesses):
        await harnesses["Bo"].start("group-meeting", roles={"invitees": ["Ada"]}, params={"slots": SLOTS})
        first = await call(client, "wait_for_turn")
        assert await call(client, "wait_for_turn") == first, "a lost reply loses no turn"
        move = {"act": "available", "free": ["2001-01-01T00:00:00Z"]}
        verdict = await call(client, "submit_move", turn=first["turn"], move=move)
        assert verdict["status"] == "refused"
        assert verdict["why"] in (await call(client, "wait_for_turn"))["prompt"]
        assert "answered" in await error(client, "submit_move", turn=first["turn"], move=move)
        assert (await play(client))["effects"][0]["args"]["slot"] == SLOTS[1]


@pytest.mark.parametrize("claim", [{}, {"approved": True}, {"approval": "granted"}])
async def test_the_model_cannot_approve_its_own_request(claim):
    async with hosting() as (client, _):
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools == {
            "list_norms",
            "find_slots",
            "open_conversation",
            "wait_for_turn",
            "submit_move",
            "read_outcome",
            "read_attachment",
            "read_norm_skill",
            "check_norm",
            "simulate_norm",
        }
        await call(client, "open_conversation", **MEETING)
        turn = await call(client, "wait_for_turn")
        verdict = await call(client, "submit_move", turn=turn["turn"], move={"act": "postpone", **claim})
        assert verdict["status"] == "refused"
        assert (await play(client))["end"] == "booked"


async def test_a_move_is_pending_until_the_person_approves():
    ada = Principal.generate("Ada")

    async def approver(request):
        await anyio.sleep(60)
        return request.grant(ada)

    async with hosting(Ada={"identity": ada.agent(), "approver": approver}) as (client, _):
        await call(client, "open_conversation", **MEETING)
        turn = await call(client, "wait_for_turn")
        verdict = await call(client, "submit_move", turn=turn["turn"], move={"act": "postpone"})
        assert verdict["status"] == "pending"
        assert (await play(client))["end"] == "postponed"


async def test_a_missed_turn_is_silence():
    async with hosting() as (client, harnesses):
        question = await harnesses["Bo"].start("gather", **QUESTION)
        turn = await call(client, "wait_for_turn")
        assert (await question.outcome()).history[0].act == "silent"
        late = await error(client, "submit_move", turn=turn["turn"], move={"act": "reply", "value": "Yes"})
        assert "deadline" in late


async def test_a_host_can_stay_silent():
    async with hosting() as (client, harnesses):
        question = await harnesses["Bo"].start("gather", **QUESTION)
        turn = await call(client, "wait_for_turn")
        assert await call(client, "submit_move", turn=turn["turn"], move=None) == {"status": "silent"}
        assert (await question.outcome()).history[0].act == "silent"


async def test_the_most_urgent_turn_comes_first_unless_one_is_named():
    async with hosting() as (client, harnesses):
        slow, urgent = [
            await harnesses["Bo"].start(
                "gather", roles=QUESTION["roles"], params={"question": "?", "within": within}
            )
            for within in ("10m", "2m")
        ]
        await anyio.sleep(1)
        assert (await call(client, "wait_for_turn"))["conversation"] == urgent.id
        assert (await call(client, "wait_for_turn", conversation=slow.id))["conversation"] == slow.id


async def test_what_is_opened_during_a_turn_names_who_asked():
    asked_by = []

    async def cy(turn):
        asked_by.append(list(turn.asked_by))
        return Move("reply", value="No")

    async with hosting(others={"Cy": cy}) as (client, harnesses):
        await harnesses["Bo"].start("gather", **QUESTION)
        await call(client, "wait_for_turn")
        await call(
            client, "open_conversation", norm="Gather ", roles={"members": "cy"}, params={"question": "?"}
        )
        await anyio.sleep(1)
    assert asked_by == [["Bo"]]


@pytest.mark.parametrize("seconds", [-1, 0, 10**9])
async def test_no_wait_outlasts_a_hosts_patience(seconds):
    async with hosting() as (client, _):
        with anyio.fail_after(55):
            assert await call(client, "wait_for_turn", seconds=seconds) == {"status": "waiting"}


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("open_conversation", MEETING | {"norm": "group-meting"}, "did you mean 'group-meeting'"),
        ("open_conversation", MEETING | {"norm": "./policy.toml"}, "there is no norm"),
        ("open_conversation", MEETING | {"roles": {"invitees": ["Zed"]}}, "'Zed' is not a contact"),
        ("open_conversation", MEETING | {"roles": {"guests": ["Bo"]}}, "guests"),
        ("open_conversation", MEETING | {"roles": {"invitees": []}}, "invitees"),
        ("open_conversation", MEETING | {"params": {}}, "slots"),
        ("open_conversation", MEETING | {"params": {"slots": ["soon"]}}, "not a date"),
        ("open_conversation", MEETING | {"params": {"slots": [3]}}, "slots"),
        ("open_conversation", MEETING | {"params": {"slots": SLOTS, "within": "a while"}}, "duration"),
        ("open_conversation", MEETING | {"params": {"title": "x" * (2 << 20)}}, "limit"),
        ("find_slots", {"start": "03/04/2027", "end": "2027-05-01"}, "day first"),
        ("wait_for_turn", {"conversation": "nothing"}, "no recent conversation"),
        ("read_outcome", {"conversation": ""}, "no recent conversation"),
        ("submit_move", {"turn": "nothing", "move": {}}, "wait_for_turn"),
    ],
)
async def test_bad_arguments_get_their_cause(tool, arguments, cause):
    async with hosting() as (client, _):
        assert cause in await error(client, tool, **arguments)
        await call(client, "open_conversation", **MEETING)
        turn = await call(client, "wait_for_turn")
        assert sensible(turn["schema"]["anyOf"])["act"] == "book"


async def test_a_provisional_outcome_is_marked_and_the_end_that_turns_up_replaces_it(tmp_path):
    need("mcp")
    from mcp import Client

    town, host = Town(tmp_path), adapters.McpHost()
    ada, bo = town.person("Ada"), town.person("Bo")
    async with (
        ada.harness(ada.after(MINUTE)) as hers,
        bo.harness(host) as his,
        host.serve(his) as server,
        Client(server) as client,
    ):
        await hers.start("group-meeting", roles={"invitees": ["Bo"]}, params={"slots": [THREE, FOUR]})
        turn = await call(client, "wait_for_turn")
        free = {"act": "available", "free": ["2030-03-05T15:00:00Z", "2030-03-05T16:00:00Z"]}
        await call(client, "submit_move", turn=turn["turn"], move=free)
        bo.network.cut()
        await anyio.sleep(2 * BOUND)
        first = await call(client, "wait_for_turn")
        assert (first["status"], first["provisional"]) == ("abandoned", True)
        bo.network.heal()
        await anyio.sleep(5 * MINUTE)
        second = await call(client, "wait_for_turn")
        assert second["end"] == "booked" and "provisional" not in second
        assert await call(client, "read_outcome", conversation=first["conversation"]) == second
