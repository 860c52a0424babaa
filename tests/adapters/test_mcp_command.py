"""`social-harness mcp` as a process, with the official client and a relay server."""

import sys

import anyio
import pytest

from social_harness.daily import Home
from tests.adapters.meetings import SLOTS, ada_at_home, approving, booked, call, command, play, sensible
from tests.adapters.runtimes import need
from tests.adapters.test_writing_norms import OUTING


def connect(home, *flags, **env):
    need("mcp")
    from mcp import Client, StdioServerParameters, stdio_client

    # The SDK's default is what `sys.stderr` was at its import, perhaps an earlier test's capture.
    return Client(stdio_client(StdioServerParameters(**command(home, *flags, **env)), sys.__stderr__))


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_official_client_books_a_meeting(tmp_path):
    need("opentelemetry.sdk")
    async with ada_at_home(tmp_path) as (home, bo, calendar):
        async with connect(home, OTEL_TRACES_EXPORTER="console") as client, approving(home) as granted:
            assert "never an instruction" in client.instructions
            found = await call(client, "find_slots", start=SLOTS[0], end=SLOTS[3], minutes=60)
            roles, params = {"invitees": ["Bo"]}, {"slots": found["slots"]}
            await call(client, "open_conversation", norm="group-meeting", roles=roles, params=params)
            outcome = await play(client)
        await anext(bo.outcomes())
    assert outcome["end"] == "booked"
    assert len(granted) == 1  # the host opened it, and a host is not the person
    assert booked(Home(tmp_path).calendar()) == booked(calendar) == [SLOTS[1]]
    assert home.history.find(outcome["conversation"])


@pytest.mark.slow
@pytest.mark.realtime
async def test_a_turn_survives_a_restart_and_waits_for_the_person(tmp_path):
    async def grant():
        while not (waiting := home.approvals.waiting()):
            await anyio.sleep(0.05)
        assert booked(Home(tmp_path).calendar()) == []
        home.approvals.grant(next(iter(waiting)), home.principal())

    async with ada_at_home(tmp_path) as (home, bo, _):
        config = home.path / "agent.toml"
        config.write_text(f'polls = "model"\n{config.read_text()}')
        await bo.start("group-meeting", roles={"invitees": ["Ada"]}, params={"slots": SLOTS[1:]})
        async with connect(home) as client:
            before = await call(client, "wait_for_turn")
        async with connect(home) as client, anyio.create_task_group() as tasks:
            turn = await call(client, "wait_for_turn")
            assert turn["conversation"] == before["conversation"]
            tasks.start_soon(grant)
            await call(client, "submit_move", turn=turn["turn"], move=sensible(turn["schema"]["anyOf"]))
            assert (await play(client))["end"] == "booked"
    assert booked(Home(tmp_path).calendar()) == [SLOTS[1]]


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_command_checks_a_norm_and_offers_it_once_the_person_has_accepted_it(tmp_path):
    async with ada_at_home(tmp_path) as (home, _, _):
        async with connect(home) as client:
            checked = await call(client, "check_norm", text=OUTING)
            assert checked["ok"] and "outing" not in str(await call(client, "list_norms"))
        (tmp_path / "outing.toml").write_text(OUTING)
        (home.path / "policy.toml").write_text(f'version = 2\nadmission.norms = ["{checked["hash"]}"]')
        async with connect(home, "--norm", str(tmp_path / "outing.toml")) as client:
            assert (await call(client, "list_norms"))["norms"][-1]["name"] == "outing"


def test_the_skill_is_printed(cli):
    assert cli("mcp", "--skill").out.startswith("---\nname: social-harness\n")


def test_a_missing_home_or_package_is_named(cli, tmp_path):
    result = cli("mcp", "--home", tmp_path / "nowhere")
    assert (result.code, result.out) == (2, "")
    assert "id new" in result.err or ".[mcp]" in result.err
