"""An adapter that cannot make its runtime forget is shown no private fact."""

import json
from contextlib import contextmanager

import pytest

from social_harness import Harness, Identity, Policy, Relay, adapters
from tests.adapters import runtimes
from tests.adapters.model_server import model_server, moving

pytestmark = pytest.mark.slow

FACTS = {"address": {"value": "12 Elm Street", "to": ["Ada"], "otherwise": "Lisbon"}}


@contextmanager
def a2a_that_forgets(url):
    with runtimes.a2a(url) as agent:
        agent.remembers = False
        yield agent


@contextmanager
def langgraph_with_a_store(url):
    runtimes.need("langgraph")
    from langgraph.store.memory import InMemoryStore

    yield adapters.langgraph(runtimes._langchain_agent(url, store=InMemoryStore()))


@contextmanager
def openai_agents_with_a_session(url):
    runtimes.need("agents")
    from agents import Agent, OpenAIChatCompletionsModel, SQLiteSession
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=f"{url}/v1", api_key=runtimes.KEY))
    yield adapters.openai_agents(Agent(name="assistant", model=model), session=SQLiteSession("always"))


@pytest.mark.parametrize(
    ("runtime", "remembers"),
    [
        (runtimes.a2a, True),
        (a2a_that_forgets, False),
        (langgraph_with_a_store, True),
        (runtimes.langgraph, False),
        (openai_agents_with_a_session, True),
        (runtimes.openai_agents, False),
    ],
)
async def test_only_a_runtime_that_forgets_is_shown_a_fact(runtime, remembers):
    ada, bo, relay = Identity.generate("Ada"), Identity.generate("Bo"), Relay()
    script = moving(lambda _: {"act": "reply", "value": "Here"})
    with model_server(script) as model, runtime(model.url) as agent:
        async with (
            Harness(bo, agent, relay=relay, contacts=[ada], policy=Policy.of(version=2, facts=FACTS)),
            Harness(ada, relay=relay, contacts=[bo]) as asker,
        ):
            assert (await asker.gather(["Bo"], "Where?")).values == {"Bo": "Here"}
    seen = json.dumps(model.requests)
    assert ("Lisbon" in seen, "Elm Street" in seen) == (remembers, not remembers)
