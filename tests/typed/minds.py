"""A user's typed program: models and frameworks play the turns. It is checked, and not run."""

from typing import Any, assert_type

from social_harness import Agent, Card, Harness, Identity, Relay, Turn
from social_harness.adapters import (
    A2AGateway,
    McpHost,
    a2a,
    autogen,
    claude,
    crewai,
    langgraph,
    openai_agents,
    pydantic_ai,
    read_attachment,
)
from social_harness.models import ExampleScreen, Model, ModelAgent, ModelError, ModelScreen, Usage
from social_harness.scheduling import Calendar

model = Model(
    "my-model", "http://127.0.0.1:11434/v1", max_tokens=16_000, timeout=60, options={"temperature": 0}
)
SUMMARY = {"type": "object", "properties": {"value": {"type": "string"}}, "required": ["value"]}


async def summarise(turn: Turn) -> dict[str, Any] | None:
    text = assert_type(await read_attachment(turn.params["paper"].hash, page=1), str)
    try:
        reply = await model.ask([{"role": "user", "content": text}], SUMMARY, spend=turn.spend)
    except ModelError:
        return None
    print(assert_type(model.usage, Usage).tokens)
    return {"act": "reply", **reply}


def adapted(theirs: Any) -> list[Agent]:
    """`theirs` stands for each framework's own kind of agent."""
    return [
        summarise,
        ModelAgent(model, "You keep Ada's diary.", recall=["bridge/north"]),
        pydantic_ai(theirs, deps="diary"),
        langgraph(
            theirs, to_state=lambda turn: {"question": turn.prompt}, to_move=lambda state: state["move"]
        ),
        openai_agents(theirs),
        autogen(lambda: theirs),
        crewai(theirs),
        claude(),
        a2a("https://agent.example.org", headers={"Authorization": "Bearer ..."}),
    ]


async def serve_a_host(ada: Identity, strict: bool) -> None:
    host, screen = McpHost(), ModelScreen(model) if strict else ExampleScreen(threshold=0.5)
    async with (
        Harness(ada, host, relay=Relay(), screen=screen) as harness,
        host.serve(harness, calendar=Calendar(), norms=["gather"]),
    ):
        async for outcome in harness.outcomes():
            print(assert_type(outcome.why, str))


async def invite_a_guest(harness: Harness, clients: dict[str, str]) -> object:
    async with A2AGateway(harness, "gateway") as gateway:
        card = assert_type(await gateway.add("Dana", "https://dana.example.org", zone="Europe/Paris"), Card)
        print(assert_type(card.host, Card | None), harness.firewall.spent(await gateway.client("acme")))
        return gateway.app("https://shop.example.org/a2a", authenticate=clients.get)
