"""Four agents on four frameworks book a meeting, all over one OpenAI-compatible endpoint.

    pip install ".[runtimes]"
    python examples/runtimes/meeting.py MODEL http://localhost:11434/v1

The key, if the endpoint needs one, is read from OPENAI_API_KEY.
"""

import argparse
import os
from contextlib import AsyncExitStack
from datetime import date, timedelta

import agents
import anyio
import pydantic_ai
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from social_harness import Harness, Identity, Policy, adapters
from social_harness.messaging import Relay
from social_harness.scheduling import Calendar


def assistants(model: str, url: str) -> dict:
    endpoint = {"base_url": url, "api_key": os.environ.get("OPENAI_API_KEY", "unused")}
    features = dict.fromkeys(["vision", "function_calling", "json_output", "structured_output"], False)
    agents.set_tracing_disabled(True)  # or the SDK would send the prompts to OpenAI

    ada = agents.Agent("assistant", model=agents.OpenAIChatCompletionsModel(model, AsyncOpenAI(**endpoint)))
    bo = pydantic_ai.Agent(OpenAIChatModel(model, provider=OpenAIProvider(**endpoint)))
    cy = create_agent(ChatOpenAI(model=model, **endpoint))
    di = OpenAIChatCompletionClient(model=model, model_info={"family": "unknown", **features}, **endpoint)
    return {
        "Ada": adapters.openai_agents(ada),
        "Bo": adapters.pydantic_ai(bo),
        "Cy": adapters.langgraph(cy),
        "Di": adapters.autogen(lambda: AssistantAgent("assistant", di)),
    }


async def main(model: str, url: str) -> None:
    team = {Identity.generate(name): agent for name, agent in assistants(model, url).items()}
    day = date.today() + timedelta(days=7)
    relay, policy = Relay(), Policy.of(version=2)
    async with AsyncExitStack() as running:
        organiser, *invitees = [
            await running.enter_async_context(
                Harness(
                    identity, agent, relay=relay, contacts=list(team), policy=policy, effects=[Calendar()]
                )
            )
            for identity, agent in team.items()
        ]
        outcome = await organiser.run(
            "group-meeting",
            roles={"invitees": [harness.identity for harness in invitees]},
            params={"title": "Review", "slots": [f"{day}T10:00:00Z", f"{day}T14:00:00Z"]},
            brief="Mornings if possible",
        )
    for said in outcome.history:
        print(f"{said.member}: {said.act}")
    print(outcome.end, *(effect.args["slot"] for effect in outcome.effects))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("url")
    arguments = parser.parse_args()
    anyio.run(main, arguments.model, arguments.url)
