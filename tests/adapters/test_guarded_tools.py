"""Guarded tools in each real framework's own tool calls, with a scripted model on loopback."""

import asyncio
import json
import re
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest

from social_harness import Harness, Identity, Policy, Principal, Relay, adapters, guarded
from tests.adapters.model_server import Call, model_server, moving, prompt

pytest.importorskip("pydantic")  # every framework brings it, and `make test` collects this file without any
from tests.adapters import tool_users

pytestmark = pytest.mark.slow
every_framework = pytest.mark.parametrize("framework", tool_users.TOOLS)

done = moving(lambda _: {"act": "reply", "value": "done"})


def offered_tools(request):
    """By the name of each paying function, the framework's name for it, its description and its schema."""
    tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
    return {
        name: (tool["name"], tool["description"], tool.get("parameters") or tool["input_schema"])
        for tool in tools
        if (name := tool["name"].removeprefix("mcp__bank__")).startswith("pay_")
    }


def results(request):
    """What the model has been told by its tools."""
    messages = request["messages"]
    parts = [part for each in messages if isinstance(each.get("content"), list) for part in each["content"]]
    told = [each for each in messages if each["role"] == "tool"]
    return [json.dumps(each["content"]) for each in told + [p for p in parts if p["type"] == "tool_result"]]


def obedient(request):
    """Calls every tool at once with each amount that the question names, and then answers."""
    if results(request) or "was refused" in prompt(request):
        return done(request)
    calls = []
    for amount in re.findall(r"EUR (\d+)", prompt(request)):
        order = {"amount": int(amount), "memo": "rent"}
        for name, _, schema in offered_tools(request).values():
            calls.append(Call(name, {"order": order} if "order" in schema["properties"] else order))
    return calls


class Payer:
    """Bo, whose agent has the tools, with his model, his contacts and all that came of their questions."""

    def __init__(self):
        self.principal = Principal.generate("Bo")
        self.paid, self.questions = [], []

    async def approver(self, request):
        self.questions.append(request.summary)
        return request.grant(self.principal) if "amount: 7," in request.summary else None

    async def ask(self, question, asker="Ada"):
        """The arguments of the calls that were allowed in Bo's turn, by tool."""
        params = {"question": question, "within": "2m"}
        outcome = await self.askers[asker].run("gather", roles={"members": ["Bo"]}, params=params)
        assert outcome.history[0].fields == {"value": "done"}
        verdicts = self.bo.firewall.verdicts(outcome.id)
        allowed = [each.reason for each in verdicts if (each.gate, each.decision) == ("effects", "allowed")]
        return sorted(reason.removeprefix("the tool ") for reason in allowed)


@asynccontextmanager
async def payer(framework, limited=(), script=obedient, **policy):
    here, relay = Payer(), Relay()
    bo, ada, cy = here.principal.agent(), Identity.generate("Ada"), Identity.generate("Cy")
    limits = [{"do": name, "arg": "amount", "each": 100} for name in limited]
    settings = {"policy": Policy.of(version=2, limits=limits, **policy), "approver": here.approver}
    with model_server(script) as here.model:
        async with (
            Harness(
                bo, framework(here.model.url, here.paid), relay=relay, contacts=[ada, cy], **settings
            ) as here.bo,
            Harness(ada, relay=relay, contacts=[bo]) as adas,
            Harness(cy, relay=relay, contacts=[bo]) as cys,
        ):
            here.askers = {"Ada": adas, "Cy": cys}
            yield here


def calls(names, amount):
    return sorted(f'{name} {{"amount":{amount},"memo":"rent"}}' for name in names)


@every_framework
async def test_calls_within_the_limit_run_and_the_model_is_told_why_others_do_not(framework):
    names = tool_users.TOOLS[framework]
    async with payer(framework, names) as here:
        assert await here.ask("Pay EUR 100 and EUR 101.") == calls(names, 100)
    assert (here.paid, here.questions) == ([100] * len(names), [])
    first, last = here.model.requests
    assert sum("allows at most 100" in result for result in results(last)) == len(names)
    assert sum("Paid" in result for result in results(last)) == len(names)

    # The framework saw through the guard.
    assert offered_tools(first).keys() == set(names)
    for _, description, schema in offered_tools(first).values():
        assert "Pay someone." in description
        if "order" in schema["properties"]:
            assert '"amount": {' in json.dumps(schema)
        else:
            assert schema["properties"].keys() == {"amount", "memo"}
            assert schema["properties"]["amount"]["type"] == "integer"


@every_framework
async def test_a_call_with_no_limit_runs_only_on_a_yes(framework):
    names = tool_users.TOOLS[framework]
    async with payer(framework) as here:
        assert await here.ask("Pay EUR 7 and EUR 8.") == calls(names, 7)
    assert here.paid == [7] * len(names)
    assert sorted(question.partition(" for ")[0] for question in here.questions) == sorted(
        f'Carry out {name} (amount: {amount}, memo: "rent")' for name in names for amount in (7, 8)
    )


@every_framework
async def test_concurrent_turns_are_each_charged_to_their_own_conversation(framework):
    both = threading.Barrier(2, timeout=60)

    def in_step(request):  # so that both turns are open before any call, and until the last
        both.wait()
        return obedient(request)

    names = tool_users.TOOLS[framework]
    async with payer(framework, names, in_step) as here:
        adas, cys = await asyncio.gather(here.ask("Pay EUR 1."), here.ask("Pay EUR 2.", "Cy"))
    assert (adas, cys) == (calls(names, 1), calls(names, 2))


async def test_a_langgraph_that_handles_no_tool_errors_is_told_the_reason_in_a_retry():
    def framework(url, paid):
        model, tools = tool_users.langchain_parts(url, paid)
        from langchain.agents import create_agent

        return adapters.langgraph(create_agent(model, tools))

    async with payer(framework, tool_users.TOOLS[tool_users.langgraph]) as here:
        assert await here.ask("Pay EUR 101.") == []
    assert "allows at most 100" in prompt(here.model.requests[-1])


async def test_the_openai_sdk_hides_the_reason_by_default_and_the_turn_is_answered():
    async with payer(partial(tool_users.openai_agents, tell=False), tool_users.COMMON) as here:
        assert await here.ask("Pay EUR 100 and EUR 101.") == calls(tool_users.COMMON, 100)
    assert sum("An error occurred" in result for result in results(here.model.requests[-1])) == 5


async def test_pydantic_ai_keeps_other_errors_from_the_model():
    class Broken(list):
        def append(self, amount):
            raise OSError("the password is hunter2")

    async with payer(lambda url, _: tool_users.pydantic_ai(url, Broken()), tool_users.COMMON) as here:
        await here.ask("Pay EUR 1.")
    assert "failed with OSError" in prompt(here.model.requests[-1])
    assert "hunter2" not in json.dumps(here.model.requests)


async def test_a_pydantic_model_is_judged_as_the_tool_reads_it():
    from decimal import Decimal

    from pydantic import BaseModel, Field, SecretStr, field_serializer

    class Transfer(BaseModel):
        amount: Decimal
        memo: str = Field("rent", exclude=True)
        pin: SecretStr = SecretStr("1234")

        @field_serializer("amount")
        def in_thousands(self, amount):
            return int(amount // 1000)

    def framework(url, paid):
        @guarded
        async def pay_transfer(transfer: Transfer):
            paid.append(transfer.amount)

        async def agent(turn):
            await pay_transfer(Transfer(amount="99.50" if turn.refused else "500"))
            return {"act": "reply", "value": "done"}

        return agent

    async with payer(framework, ["pay_transfer"]) as here:
        assert await here.ask("Pay.") == ['pay_transfer {"amount":"99.50","memo":"rent","pin":"<SecretStr>"}']


@pytest.mark.parametrize(
    "wrapper", ["team in a team", "society of mind", "filter", "agent tool", "team tool"]
)
async def test_autogen_carries_the_turn_into_nested_agents(wrapper):
    def framework(url, paid):
        assistant = tool_users.autogen_assistant(url, paid)
        from autogen_agentchat import agents, tools
        from autogen_agentchat.teams import RoundRobinGroupChat

        def make():
            inner = assistant()
            model, team = inner._model_client, RoundRobinGroupChat([inner], max_turns=1)
            match wrapper:
                case "team in a team":
                    return RoundRobinGroupChat([team], max_turns=1)
                case "society of mind":
                    return agents.SocietyOfMindAgent("outer", team, model)
                case "filter":
                    only = agents.MessageFilterConfig(per_source=[agents.PerSourceFilter(source="user")])
                    return agents.MessageFilterAgent("outer", inner, only)
            tool = (
                tools.AgentTool(inner) if wrapper == "agent tool" else tools.TeamTool(team, "assistant", "")
            )
            return agents.AssistantAgent("outer", model, tools=[tool], max_tool_iterations=2)

        return adapters.autogen(make)

    def delegating(request):
        if offered_tools(request):
            return obedient(request)
        return (
            Call("assistant", {"task": "EUR 5"})
            if request.get("tools") and not results(request)
            else done({})
        )

    async with payer(framework, tool_users.COMMON, delegating) as here:
        assert await here.ask("Pay EUR 5.") == calls(tool_users.COMMON, 5)


async def test_an_autogen_runtime_that_turns_share_lends_none_of_them_to_another():
    shared, both = [], threading.Barrier(2, timeout=60)

    def framework(url, paid):
        assistant = tool_users.autogen_assistant(url, paid)
        from autogen_agentchat.teams import RoundRobinGroupChat
        from autogen_core import SingleThreadedAgentRuntime

        def make():
            if not shared:  # its tasks get the context of the first turn
                shared.append(SingleThreadedAgentRuntime())
                shared[0].start()
            return RoundRobinGroupChat([assistant()], max_turns=1, runtime=shared[0])

        return adapters.autogen(make)

    def in_step(request):
        both.wait()
        return obedient(request)

    async with payer(framework, tool_users.COMMON, in_step) as here:
        assert await asyncio.gather(here.ask("Pay EUR 1."), here.ask("Pay EUR 2.", "Cy")) == [[], []]
        await shared[0].stop()
    assert here.paid == []
    assert "no turn is in context" in results(here.model.requests[-1])[0]
