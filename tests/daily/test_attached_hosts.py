"""MCP hosts beside a running agent: first through the folder alone, then as the real command and client."""

import json
import stat
import sys
from contextlib import contextmanager

import anyio
import pytest

from social_harness import Error, Move, Norm
from social_harness.daily import Home, open_harness
from social_harness.daily._attaching import attached
from social_harness.daily._internal import OpenRequest, request_opening, wait_for_record, waiting_turns
from tests.adapters.meetings import ada_at_home, call
from tests.adapters.test_mcp_command import connect
from tests.adapters.test_writing_norms import OUTING
from tests.daily.team import ADAPTER, ask, asked, poll, reply, slots, team, until

SECRET = "X1234567"
FACTS = f'[facts.passport]\nvalue = "{SECRET}"\nto = ["Bo"]\notherwise = "a valid one"'


@contextmanager
def host(home, *norms):
    """Yields a function that calls a tool, and makes sure that no result holds the private fact."""
    with attached(home, norms) as folder:

        async def use(tool, **arguments):
            result = await folder.call(tool, arguments)
            assert SECRET not in result
            return json.loads(result)

        yield use


async def say(use, turn, value):
    return await use("submit_move", turn=turn["turn"], move={"act": "reply", "value": value})


async def test_a_host_comes_before_the_model_and_after_the_rules(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch, ADAPTER) as t, open_harness(t.home):
        with host(t.home) as use:
            asking = await ask(t.bo)
            turn = await use("wait_for_turn")
            assert (await say(use, turn, 5))["status"] == "refused"
            assert await say(use, await use("wait_for_turn"), "host") == {"status": "accepted"}
            assert await reply(asking) == "host"
            assert (await use("wait_for_turn"))["end"] == "done"
            assert (await poll(t.bo)).end == (await use("wait_for_turn"))["end"] == "booked"
        assert await reply(await ask(t.bo)) == "model"
    assert asked(t.home) == ["gather"]


async def test_a_host_plays_the_poll_that_it_opens_and_is_not_the_principal(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch, policy="approvals.commitments = true") as t:
        with host(t.home) as use:
            async with open_harness(t.home):
                roles, params = {"invitees": ["Bo"]}, {"slots": slots()}
                await use("open_conversation", norm="group-meeting", roles=roles, params=params)
                assert (await use("wait_for_turn"))["status"] == "your turn"
            async with open_harness(Home(tmp_path)):  # it is still the host's after a restart
                turn = await use("wait_for_turn")
                [book] = [o for o in turn["schema"]["anyOf"] if o["properties"]["act"]["const"] == "book"]
                move = {"act": "book", "slot": book["properties"]["slot"]["enum"][0]}
                assert (await use("submit_move", turn=turn["turn"], move=move))["status"] == "pending"
                [id] = t.home.approvals.waiting()
                t.home.approvals.grant(id, t.home.principal())
                assert (await use("wait_for_turn"))["end"] == "booked"


async def test_the_model_is_shown_a_fact_and_a_host_is_not(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch, ADAPTER, policy=FACTS) as t, open_harness(t.home):
        first = await ask(t.bo)
        assert await reply(first) == f"model {SECRET}"
        with host(t.home) as use:
            params = {"question": "Again?"}
            await t.bo.start("gather", roles={"members": ["Ada"]}, params=params, continues=first.id)
            turn = await use("wait_for_turn")
            assert "a valid one" in turn["prompt"]
            # Having seen no fact, it can ask somebody who may learn none, and that member is told who asked.
            roles, params = {"members": ["Cy"]}, {"question": "Bo asks"}
            opened = await use("open_conversation", norm="multicast", roles=roles, params=params)
            assert (await use("wait_for_turn", conversation=opened["conversation"]))["end"] == "done"
            assert await say(use, turn, "host") == {"status": "accepted"}
            assert (await use("wait_for_turn"))["history"][0]["fields"] == {"value": "host"}


@pytest.mark.parametrize("restart", [False, True])
async def test_a_host_is_kept_out_of_a_conversation_in_which_a_fact_was_told(tmp_path, monkeypatch, restart):
    go_on = anyio.Event()

    async def slow(turn):
        if any(SECRET in str(said.fields) for said in turn.history):
            await go_on.wait()
        return Move("say", text="And?")

    async def watch():
        with host(t.home) as use:
            await use("list_norms")
            go_on.set()
            outcome = await use("wait_for_turn")
        assert (outcome["status"], outcome["conversation"]) == ("ended", chat.id) and "history" not in outcome

    async with team(tmp_path, monkeypatch, ADAPTER, policy=FACTS, others=slow) as t:
        async with open_harness(t.home):
            chat = await t.bo.start("bounded-chat", roles={"members": ["Ada"]}, params={"topic": "Passports"})
            await until(lambda: asked(t.home))
            await anyio.sleep(1)
            if not restart:
                await watch()
        if restart:
            async with open_harness(Home(tmp_path)):
                await watch()
    assert len(asked(t.home)) > 1


async def test_a_turn_that_a_host_held_goes_to_the_model(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch, ADAPTER) as t, open_harness(t.home):
        with host(t.home) as use:
            asking = await ask(t.bo)
            assert (await use("wait_for_turn"))["status"] == "your turn"
        with anyio.fail_after(5):
            assert await reply(asking) == "model"
        assert not list(tmp_path.glob("mcp/*/norms"))


@pytest.mark.parametrize("winner", ["host", "person"])
async def test_an_idle_hosts_turn_goes_to_the_person_and_either_can_answer(tmp_path, monkeypatch, winner):
    monkeypatch.setattr("social_harness.daily._hosts.FETCH_S", 2)
    async with team(tmp_path, monkeypatch) as t, open_harness(t.home):
        with host(t.home) as use:
            asking, turns = await ask(t.bo), waiting_turns(t.home)
            [id] = await until(turns.waiting)
            turn = await use("wait_for_turn")
            if winner == "host":
                assert (await say(use, turn, 5))["status"] == "refused"
                assert await say(use, await use("wait_for_turn"), "host") == {"status": "accepted"}
            else:
                turns.answer(id, {"act": "reply", "value": "person"})
            assert await reply(asking) == winner
            await until(lambda: not turns.waiting())
            await anyio.sleep(1)
            with pytest.raises(Error, match="unknown, answered"):
                await say(use, turn, "late")


async def test_two_hosts_see_the_same_and_the_first_answer_stands(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch) as t, open_harness(t.home):
        with host(t.home) as one, host(t.home) as two:
            asking = await ask(t.bo)
            first, second = await one("wait_for_turn"), await two("wait_for_turn")
            await say(two, second, "two")
            with pytest.raises(Error, match="unknown, answered"):
                await say(one, first, "one")
            assert await reply(asking) == "two"
            assert (await one("wait_for_turn"))["end"] == (await two("wait_for_turn"))["end"] == "done"
            with host(t.home) as late:
                assert await late("wait_for_turn", seconds=1) == {"status": "waiting"}


async def test_a_restart_gives_a_clear_error_and_repeats_no_call(tmp_path, monkeypatch):
    async def interrupted():
        with pytest.raises(Error, match="stopped during this call"):
            await use("wait_for_turn")

    async with team(tmp_path, monkeypatch) as t:
        with host(t.home) as use:
            async with anyio.create_task_group() as tasks, open_harness(t.home):
                tasks.start_soon(interrupted)
                await anyio.sleep(1)
            with pytest.raises(Error, match="agent is not running"):
                await use("list_norms")
            [folder] = tmp_path.glob("mcp/*/norms")
            arguments = {"norm": "gather", "roles": {"members": "Bo"}, "params": {"question": "Twice?"}}
            item = {"tool": "open_conversation", "arguments": json.dumps(arguments)}
            folder.with_name("old.question").write_text(json.dumps({"version": 1, "item": item}))
            async with open_harness(Home(tmp_path)):
                assert (await use("list_norms"))["contacts"] == ["Bo", "Cy"]
                assert "stopped during this call" in folder.with_name("old.answer").read_text()


async def test_a_bad_call_is_refused_and_the_agent_goes_on(tmp_path, monkeypatch):
    async with team(tmp_path, monkeypatch) as t, open_harness(t.home):
        with host(t.home) as use, host(t.home, Norm.parse(OUTING)) as unlisted:
            with pytest.raises(Error, match="no tool"):
                await use("_await_outcome")
            with pytest.raises(Error, match="TypeError"):
                await use("list_norms", extra=1)
            with pytest.raises(Error, match="does not accept 'outing'"):
                await unlisted("list_norms")
            assert (await use("find_slots", start=slots()[0], end=slots()[2]))["slots"]


@pytest.mark.skipif(sys.platform == "win32", reason="there the profile's own permissions apply")
def test_other_users_cannot_open_the_folder(tmp_path):
    (tmp_path / "mcp").mkdir(mode=0o755)
    with attached(Home(tmp_path), []):
        assert stat.S_IMODE((tmp_path / "mcp").stat().st_mode) == 0o700


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_command_runs_the_agent_makes_way_and_stays_attached(tmp_path):
    async with ada_at_home(tmp_path) as (home, bo, _):
        (tmp_path / "outing.toml").write_text(OUTING)
        policy = f'version = 2\nadmission.norms = ["{Norm.parse(OUTING).hash}"]\n{FACTS}'
        (tmp_path / "policy.toml").write_text(policy)
        async with connect(home, "--norm", str(tmp_path / "outing.toml")) as client:
            request = OpenRequest("multicast", {"members": ["Bo"]}, {"question": "Hi"})  # as a command does
            assert (await wait_for_record(home, await request_opening(home, request))).end == "done"
            asking = await ask(bo)
            assert (await call(client, "wait_for_turn"))["status"] == "your turn"
            async with open_harness(Home(tmp_path)):  # as `agent run` does
                assert (await call(client, "list_norms"))["norms"][-1]["name"] == "outing"
                turn = await call(client, "wait_for_turn")
                assert "a valid one" in turn["prompt"] and SECRET not in str(turn)
                await call(client, "submit_move", turn=turn["turn"], move={"act": "reply", "value": "host"})
                assert await reply(asking) == "host"
            stopped = await client.call_tool("list_norms", {})
            assert stopped.is_error and "agent is not running" in stopped.content[0].text


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_command_attaches_and_its_turn_outlives_it(tmp_path):
    async with ada_at_home(tmp_path) as (home, bo, _), open_harness(home):
        async with connect(home) as client:
            asking = await ask(bo)
            assert (await call(client, "wait_for_turn"))["status"] == "your turn"
            assert not waiting_turns(home).waiting()
        [id] = await until(waiting_turns(home).waiting)
        waiting_turns(home).answer(id, {"act": "reply", "value": "person"})
        assert await reply(asking) == "person"
