"""How answers are read and wrong arguments refused. The A2A cases use a server of the official SDK."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

import anyio
import msgspec
import pytest

from social_harness import Error, InputError, Invalid, Turn, adapters
from social_harness._schemas import is_open
from social_harness.adapters._common import ANSWER_CHARS_MAX, read_move
from tests.adapters import runtimes
from tests.adapters.model_server import model_server, moving, prompt

MOVE, TEXT = {"act": "say", "n": 3}, '{"act": "say", "n": 3}'
SCHEMA = {"anyOf": [{"type": "object", "properties": {"act": {"const": "say"}, "n": {"type": "integer"}}}]}


def turn(**params):
    members = {"me": "Bo", "role": "guest", "roles": {}, "opener": "Ada"}
    when = datetime.now(UTC)
    return Turn(
        conversation="c", norm="chat", step="talk", params=params, schema=SCHEMA, deadline=when, **members
    )


@pytest.mark.parametrize(
    "answer",
    [
        MOVE,
        {"move": MOVE},
        {"move": TEXT},
        f"\ufeff Sure!\r\n```JSON\r\n{TEXT}\r\n```",
        f'<think>Perhaps {{"act": "leave"}}?</think>{{"move": {TEXT}}}',
    ],
)
def test_a_move_is_found_however_a_model_wraps_it(answer):
    assert read_move(answer) == MOVE


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "",
        "Tuesday suits me",
        TEXT[:-1],
        f"<think>Perhaps {TEXT}, or",
        f'They said {{"act": "leave"}}, but I say {TEXT}',
        '{"act": "say", "act": "leave"}',
        '{"a":' * 1000 + "1" + "}" * 1000,
        TEXT + " " * ANSWER_CHARS_MAX,
    ],
    ids=lambda answer: repr(answer)[:20],
)
def test_an_unclear_answer_is_no_move(answer):
    with pytest.raises(Invalid):
        read_move(answer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["a2a", "autogen", "claude", "crewai", "langgraph", "openai_agents", "pydantic_ai"]
)
def test_a_wrong_argument_or_a_missing_package_is_refused_at_once(name):
    with pytest.raises(InputError, match="hint: "):
        getattr(adapters, name)("my agent")


@pytest.mark.slow
async def test_claude_reads_no_file_that_another_member_names(tmp_path):
    (tmp_path / "diary.txt").write_text("aardvark")
    with model_server(moving(lambda _: MOVE)) as model, runtimes.claude(model.url) as agent:
        assert await agent(turn(title=f"See @{tmp_path}/diary.txt now")) == MOVE
    assert "aardvark" not in str(model.requests)
    assert {tool["name"] for tool in model.requests[0]["tools"]} <= {
        "StructuredOutput",
        "DeferredToolPlaceholder",
    }


@pytest.mark.slow
async def test_a_graph_with_a_state_of_its_own():
    runtimes.need("langgraph")
    from langgraph.graph import START, StateGraph

    builder = (
        StateGraph(dict).add_node("count", lambda state: {"n": len(state["word"])}).add_edge(START, "count")
    )
    agent = adapters.langgraph(
        builder.compile(),
        to_state=lambda turn: dict(turn.params),
        to_move=lambda state: {"act": "say", **state},
    )
    assert await agent(turn(word="tea")) == MOVE


@pytest.mark.slow
async def test_an_a2a_agent_may_answer_with_a_message_or_fail_its_task():
    runtimes.need("a2a")
    from a2a import helpers
    from a2a.server.tasks import TaskUpdater

    async def execute(context, queue):
        if "impossible" not in context.get_user_input():
            return await queue.enqueue_event(helpers.new_text_message(TEXT))
        await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        return await TaskUpdater(queue, context.task_id, context.context_id).failed()

    with runtimes.a2a_server(execute) as address, anyio.fail_after(60):
        assert await adapters.a2a(address)(turn()) == MOVE
        with pytest.raises(Error, match="FAILED"):
            await adapters.a2a(address)(turn(task="impossible"))


@pytest.mark.slow
async def test_an_autogen_team_answers_with_its_last_message():
    runtimes.need("autogen_agentchat")
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.replay import ReplayChatCompletionClient

    def team():
        model = ReplayChatCompletionClient(["Three, I think.", TEXT])
        return RoundRobinGroupChat(
            [AssistantAgent(name, model) for name in ("adviser", "clerk")], max_turns=2
        )

    assert await adapters.autogen(team)(turn()) == MOVE


@pytest.mark.slow
async def test_a_pydantic_agent_keeps_its_tools_and_dependencies():
    runtimes.need("pydantic_ai")
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.test import TestModel

    agent, seen = Agent(TestModel(custom_output_args={"move": MOVE}), deps_type=str), []

    @agent.tool
    def look_up(context: RunContext[str]) -> None:
        seen.append(context.deps)

    assert await adapters.pydantic_ai(agent, deps="diary")(turn()) == MOVE
    assert seen == ["diary"]


class Order(msgspec.Struct):
    what: Literal["tea", "cake"]
    counts: list[int | None]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        *((kind, True) for kind in (dict[str, int], dict, Any, list[dict[str, Order]], tuple[int, str])),
        *((kind, False) for kind in (str, int | None, list[Order], Order | None)),
    ],
)
def test_which_schemas_are_open(kind, expected):
    assert is_open(msgspec.json.schema(kind)) == expected


@pytest.mark.parametrize("keys", [{"properties": {}}, {"properties": {"a": {"const": 1}}, "required": ["b"]}])
def test_an_object_whose_keys_are_not_all_listed_is_open(keys):
    assert is_open({"type": "object", **keys})


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["bare", "ToolStrategy"])
@pytest.mark.parametrize(
    ("shape", "value"),
    [
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"tea": 2}),
        ({}, {"tea": 2}),
        ({"type": "integer"}, 3),
    ],
)
async def test_langgraph_on_anthropic_whose_sdk_closes_every_object(strategy, shape, value):
    runtimes.need("langchain_anthropic")
    from jsonschema import validate
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from langchain_anthropic import ChatAnthropic

    move = {"act": "say", "n": value}

    def held_to_the_format(request):
        if form := request.get("output_config", {}).get("format"):
            validate({"move": move}, form["schema"])
            return json.dumps({"move": move})
        return moving(lambda _: move)(request)

    schema = {"anyOf": [{"type": "object", "properties": {"act": {"const": "say"}, "n": shape}}]}
    with model_server(held_to_the_format) as server:
        model = ChatAnthropic(
            model="claude-sonnet-4-5", base_url=server.url, api_key=runtimes.KEY, streaming=True
        )
        wrap = ToolStrategy if strategy == "ToolStrategy" else lambda schema: schema
        agent = adapters.langgraph(lambda schema: create_agent(model, response_format=wrap(schema)))
        assert await agent(replace(turn(), schema=schema)) == move
    [request] = server.requests
    assert ("fits this schema" in prompt(request)) == (value != 3)
    assert ("output_config" in request) == (value == 3 and strategy == "bare")
