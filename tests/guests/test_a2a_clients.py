"""Real a2a-sdk clients ask a harnessed agent, which is scripted."""

from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import anyio
import pytest

from social_harness import LATER, Move
from social_harness.adapters import A2AGateway
from tests.guests.loopback import STATES, client, helpers, httpx, send, served, types
from tests.guests.scenes import town

errors = pytest.importorskip("a2a.utils.errors")
pytestmark = [pytest.mark.slow, pytest.mark.realtime]

TOKENS = {"token-a": "acme", "token-b": "bolt", "token-c": "Bo"}
ADAPTERS = "social_harness.adapters"


def later(turn):
    return LATER


@asynccontextmanager
async def service(agent=None, folder=None, *, authenticate=TOKENS.get, within="5m", **options):
    """Ada's agent, mounted under a path as it would be in a larger app, with two clients."""
    from starlette.applications import Starlette
    from starlette.routing import Mount

    async with town() as here, AsyncExitStack() as stack:
        ada = await here.start("Ada", agent, **options)
        gateway = await stack.enter_async_context(A2AGateway(ada, folder))

        def make_app(root):
            app = gateway.app(f"{root}/a2a", authenticate=authenticate, within=within)
            return Starlette(routes=[Mount("/a2a", app)])

        url = await stack.enter_async_context(served(make_app)) + "/a2a"
        acme, bolt = [await stack.enter_async_context(client(url, token)) for token in ("token-a", "token-b")]
        yield SimpleNamespace(ada=ada, gateway=gateway, url=url, acme=acme, bolt=bolt)


def answer(task):
    assert task.status.state == STATES.TASK_STATE_COMPLETED, task
    return helpers.get_artifact_text(task.artifacts[0])


async def eventually(get, done=bool):
    with anyio.fail_after(20):
        while not done(result := await get()):
            await anyio.sleep(0.02)
    return result


async def finished(client, task):
    get = types.GetTaskRequest(id=task.id)
    return await eventually(
        lambda: client.get_task(get), lambda task: task.status.state > STATES.TASK_STATE_WORKING
    )


async def test_two_clients_cannot_use_up_or_read_each_others_share():
    async with service(policy={"budgets": {"peer": {"calls": 2}}}, within=2) as at:
        first = await send(at.acme, "Our secret is 4711", message_id="m1")
        assert answer(await send(at.acme, "And?", context_id=first.context_id)) == "Re: And?"
        assert [each.params["question"] for each in at.ada.seen.turns[1].earlier] == ["Our secret is 4711"]
        assert (await send(at.acme, "Over budget")).status.state == STATES.TASK_STATE_FAILED
        refused = await send(at.acme, "Still over")
        assert refused.status.state == STATES.TASK_STATE_REJECTED
        assert helpers.get_message_text(refused.status.message) == "The agent declined this request."

        # The same ids get the other client a task and a thread of its own, from a budget of its own.
        own = await send(at.bolt, "Go on", message_id="m1", context_id=first.context_id)
        assert answer(own) == "Re: Go on"
        assert "4711" not in at.ada.seen.turns[-1].prompt
        assert at.ada.seen.turns[-1].continues is None
        for attempt in (
            at.bolt.get_task(types.GetTaskRequest(id=first.id)),
            at.bolt.cancel_task(types.CancelTaskRequest(id=first.id)),
            send(at.bolt, "Go on", task_id=first.id),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert [task.id for task in (await at.bolt.list_tasks(types.ListTasksRequest())).tasks] == [own.id]
        assert [at.ada.firewall.spent(await at.gateway.client(id)).calls for id in ("acme", "bolt")] == [2, 1]


@pytest.mark.parametrize(("day", "warned"), [({}, False), ({"money": 5}, True)])
async def test_a_policy_under_which_one_client_can_use_up_the_day_is_warned_of(caplog, day, warned):
    async with service(policy={"budgets": {"day": day}}):
        assert ("one A2A client can use up" in caplog.text) == warned


async def test_without_a_valid_token_nothing_is_made_or_spent(tmp_path):
    async def authenticate(token):
        return {"flag": True, "empty": "", "wrong": None}[token]

    async with service(folder=tmp_path, authenticate=authenticate) as at, httpx.AsyncClient() as http:
        files = set(tmp_path.iterdir())
        card = (await http.get(f"{at.url}/.well-known/agent-card.json")).json()
        assert card["securitySchemes"] == {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}}
        assert list(card["securityRequirements"][0]["schemes"]) == ["bearer"]
        for header in (
            "",
            "Bearer",
            "Basic flag",
            "Bearer wrong",
            "Bearer flag",
            "Bearer empty",
            "Bearer raises",
        ):
            response = await http.post(f"{at.url}/", headers={"Authorization": header}, json={})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert at.ada.firewall.verdicts() == []
        assert set(tmp_path.iterdir()) == files


async def test_a_client_is_a_stranger_whatever_it_is_called_and_can_be_blocked():
    policy = {"facts": {"door": {"value": "4711", "to": ["Bo"]}}}
    async with service(policy=policy) as at, client(at.url, "token-c") as namesake:
        await send(namesake, "The code?")
        [turn] = at.ada.seen.turns
        assert (turn.facts, turn.stand_ins) == ({}, {turn.opener: "Ada"})
        card = await at.gateway.client("Bo")
        assert at.ada.firewall.trust(card).level == "stranger"
        at.ada.firewall.revise(card, "blocked")
        assert (await send(namesake, "The code?")).status.state == STATES.TASK_STATE_REJECTED
        assert answer(await send(at.acme, "Hello")) == "Re: Hello"


async def test_a_repeated_message_runs_once_even_when_its_task_is_no_longer_kept(monkeypatch):
    monkeypatch.setattr(f"{ADAPTERS}._a2a_tasks.KEPT_MAX", 2)
    async with service() as at:
        kept, tasks = await send(at.bolt, "Mine"), []

        async def once():
            tasks.append(await send(at.acme, "Once", message_id="m1"))

        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(once)
        assert tasks[0] == tasks[1] == tasks[2]
        for text in ("Two", "Three"):
            await send(at.acme, text)
        with pytest.raises(errors.InvalidParamsError, match="no longer kept"):
            await once()
        assert [turn.params["question"] for turn in at.ada.seen.turns] == ["Mine", "Once", "Two", "Three"]
        assert await at.bolt.get_task(types.GetTaskRequest(id=kept.id)) == kept
        page = await at.acme.list_tasks(types.ListTasksRequest(page_size=1, include_artifacts=True))
        rest = await at.acme.list_tasks(
            types.ListTasksRequest(page_token=page.next_page_token, include_artifacts=True)
        )
        assert list(map(answer, [*page.tasks, *rest.tasks])) == ["Re: Three", "Re: Two"]


async def test_a_pending_turn_is_answered_after_the_gateway_restarts(tmp_path):
    async with service(later, tmp_path) as at:
        task = await send(at.acme, "Can we visit?", wait=False)
        [turn] = await eventually(at.ada.pending)
        await at.gateway.__aexit__(None, None, None)
        with pytest.raises(Exception, match="503"):
            await at.acme.get_task(types.GetTaskRequest(id=task.id))
        await at.ada.submit(turn.id, Move("reply", value="Come on Friday"))
        await at.gateway.__aenter__()
        assert answer(await finished(at.acme, task)) == "Come on Friday"


async def test_a_request_that_is_under_way_gets_its_task_when_the_gateway_closes():
    async with service(later) as at, anyio.create_task_group() as group:
        desk = at.gateway._started().desk
        submit = desk.submit

        def close_and_submit(*args):  # as if it closed before the client's stand-in had begun
            group.start_soon(at.gateway.__aexit__)
            submit(*args)
            desk._clerks["acme"].task.cancel()

        desk.submit = close_and_submit
        with anyio.fail_after(10):
            assert (await send(at.acme, "Well?")).status.state == STATES.TASK_STATE_SUBMITTED
        await at.gateway.__aenter__()


async def test_one_clients_unfinished_tasks_and_requests_take_only_its_own_room(monkeypatch):
    monkeypatch.setattr(f"{ADAPTERS}._a2a_server.REQUESTS_MAX", 1)
    async with service(later) as at:
        for number in range(7):
            await send(at.acme, str(number), wait=False)
        async with anyio.create_task_group() as group:
            group.start_soon(send, at.acme, "Waited for")
            turns = await eventually(at.ada.pending, lambda turns: len(turns) == 8)
            with pytest.raises(Exception, match="429"):
                await at.acme.list_tasks(types.ListTasksRequest())
            assert await send(at.bolt, "Mine", wait=False)
            await at.ada.submit(turns[-1].id, Move("reply", value="Done"))
        await send(at.acme, "The eighth", wait=False)
        with pytest.raises(Exception, match="429"):
            await send(at.acme, "The ninth", wait=False)


async def test_an_idle_stand_in_gives_way_and_keeps_its_thread(monkeypatch):
    monkeypatch.setattr(f"{ADAPTERS}._a2a_desk.RUNNING_MAX", 1)

    def agent(turn):
        return LATER if turn.params["question"] == "Wait" else Move("reply", value=str(len(turn.earlier)))

    async with service(agent) as at:
        first = await send(at.acme, "One")
        assert answer(await send(at.bolt, "Mine")) == "0"
        assert answer(await send(at.acme, "Two", context_id=first.context_id)) == "1"
        await send(at.acme, "Wait", wait=False)
        with pytest.raises(Exception, match="429"):
            await send(at.bolt, "No room")


async def test_bad_messages_get_clear_errors_and_cost_nothing():
    async with service() as at:
        for text, options, error, cause in [
            (" ", {}, errors.InvalidParamsError, "1 to 20,000"),
            ("x" * 20_001, {}, errors.InvalidParamsError, "1 to 20,000"),
            ("x" * 300_000, {}, Exception, "413"),
            ("Hi", {"context_id": "c" * 257}, errors.InvalidParamsError, "at most 256"),
            ("Hi", {"parts": [{"raw": b"PDF"}]}, errors.ContentTypeNotSupportedError, "no files"),
        ]:
            with pytest.raises(error, match=cause):
                await send(at.acme, text, **options)
        assert at.ada.seen.turns == []
