"""Adapters for agent frameworks. Each imports its framework when it is made, so no turn waits for that."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from functools import wraps
from typing import Any
from uuid import uuid4

from social_harness._errors import Error
from social_harness._extras import require
from social_harness._schemas import is_open
from social_harness._threads import current_share
from social_harness.adapters._common import (
    Cost,
    adapt,
    answer_schema,
    expect,
    prompt_with_schema,
    question,
)
from social_harness.runtime import Agent, Turn
from social_harness.runtime._internal import is_tool_refusal, without_tools

# Where AutoGen's teams, agents, workbenches and tools keep one another. It has no public way to list them.
_AUTOGEN_PARTS = "_participants", "_team", "_agent", "_wrapped_agent", "_workbench", "_tools"


def pydantic_ai(agent: Any, **options: Any) -> Agent:
    """Let a `pydantic_ai.Agent` play the turns.

    Its output type is replaced by each turn's moves. `options`, such as `deps`, go to its `run`.
    """
    require("pydantic_ai", "pydantic-ai")
    from pydantic_ai import StructuredDict
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.usage import RunUsage

    expect(agent, AbstractAgent, "pydantic_ai(Agent(...))")

    class TellsRefusals(AbstractCapability):  # type: ignore[misc]
        """Gives the model a guarded tool's refusal as its result. It would otherwise end the whole run."""

        async def on_tool_execute_error(self, ctx: Any, *, error: Exception, **call: Any) -> Any:
            if is_tool_refusal(error):
                raise ToolFailed(str(error)) from error
            raise error

    options["capabilities"] = [*(options.get("capabilities") or ()), TellsRefusals()]

    async def ask(turn: Turn, cost: Cost) -> object:
        usage = RunUsage()
        prompt, schema = question(turn)
        output_type = StructuredDict(schema) if schema else str
        try:
            return (await agent.run(prompt, output_type=output_type, usage=usage, **options)).output
        finally:
            cost.add(usage.input_tokens, usage.output_tokens)

    return adapt("pydantic_ai", ask)


def langgraph(
    graph: Any,
    *,
    to_state: Callable[[Turn], object] | None = None,
    to_move: Callable[[Any], object] | None = None,
    **options: Any,
) -> Agent:
    """Let a LangGraph graph play the turns.

    `graph` is a compiled graph, or a function that compiles one for an answer's JSON Schema. If its state is
    not `messages`, give `to_state`, which makes the first state from a turn, and `to_move`, which finds the
    answer in the last. `options` go to its `ainvoke`.
    """
    require("langgraph", "langgraph")
    from langchain_core.callbacks import UsageMetadataCallbackHandler
    from langchain_core.runnables import Runnable
    from langchain_core.runnables.config import merge_configs

    compiled = not callable(graph)
    config = options.pop("config", None)
    if compiled:
        expect(graph, Runnable, "langgraph(builder.compile())")

    def first_state(turn: Turn) -> object:
        prompt = prompt_with_schema(turn) if compiled else question(turn)[0]
        return {"messages": [{"role": "user", "content": prompt}]}

    def last_answer(state: Mapping[str, Any]) -> object:
        return state.get("structured_response") or state["messages"][-1].text

    async def ask(turn: Turn, cost: Cost) -> object:
        runnable = graph if compiled else _compile(graph, turn, own_prompt=to_state is not None)
        usage = UsageMetadataCallbackHandler()
        # On a new thread, a checkpointer has nothing to recall.
        fresh = merge_configs(config, {"callbacks": [usage], "configurable": {"thread_id": str(uuid4())}})
        try:
            state = await runnable.ainvoke((to_state or first_state)(turn), fresh, **options)
        finally:
            for used in usage.usage_metadata.values():
                cost.add(used["input_tokens"], used["output_tokens"])
        return (to_move or last_answer)(state)

    return adapt("langgraph", ask, remembers=getattr(graph, "store", None) is not None)


def _compile(make: Callable[[Any], Any], turn: Turn, *, own_prompt: bool) -> Any:
    """The graph for one turn.

    `create_agent` hands a bare schema to the provider, which may close an open one, so it then gets None.
    A function that cannot do without one keeps it, as does a graph of the user's own, which may need it late.
    """
    graph = make(answer_schema(turn, alone=own_prompt))
    made_by = (getattr(graph, "config", None) or {}).get("metadata", {}).get("ls_integration")
    if made_by == "langchain_create_agent" and is_open(turn.schema):
        with suppress(Exception):
            return make(None)
    return graph


def openai_agents(agent: Any, **options: Any) -> Agent:
    """Let an `Agent` of the OpenAI Agents SDK play the turns.

    Its output type is replaced by each turn's moves. `options`, such as `context`, go to `Runner.run`.
    """
    require("agents", "openai-agents")
    import agents

    expect(agent, agents.Agent, "openai_agents(Agent(...))")

    @dataclasses.dataclass
    class MoveOutput(agents.AgentOutputSchemaBase):  # type: ignore[misc]
        """Gives the SDK one turn's schema, and leaves checking the answer to the harness."""

        schema: dict[str, Any]

        def name(self) -> str:
            return "move"

        def json_schema(self) -> dict[str, Any]:
            return self.schema

        def is_plain_text(self) -> bool:
            return False

        def is_strict_json_schema(self) -> bool:
            return False  # the strict subset has no optional fields

        def validate_json(self, json_str: str) -> str:
            return json_str

    async def ask(turn: Turn, cost: Cost) -> object:
        context = agents.RunContextWrapper(options.get("context"))
        prompt, schema = question(turn)
        player = agent.clone(output_type=MoveOutput(schema) if schema else None)
        try:
            run = await agents.Runner.run(player, prompt, **options | {"context": context})
        finally:
            cost.add(context.usage.input_tokens, context.usage.output_tokens)
        return run.final_output

    remembers = any(options.get(name) is not None for name in ("session", "conversation_id"))
    return adapt("openai_agents", ask, remembers=remembers)


def autogen(make: Callable[[], Any]) -> Agent:
    """Let an AutoGen agent or team play the turns.

    Those remember what they were told, so `make` is called for a new one at each turn.
    """
    require("autogen_agentchat", "autogen")
    from autogen_agentchat.base import TaskResult
    from autogen_core import CancellationToken

    expect(make, Callable, "autogen(lambda: AssistantAgent(...))")  # type: ignore[arg-type]

    async def ask(turn: Turn, cost: Cost) -> object:
        answer = None
        token = CancellationToken()
        # The schema goes in the prompt, since AutoGen's converter drops `anyOf`.
        task = prompt_with_schema(turn)
        try:
            # A runtime that `make` starts may serve other turns too, which must not pass for this one.
            with without_tools():
                player = make()
            _keep_context(player)
            async for event in player.run_stream(
                task=task, cancellation_token=token, output_task_messages=False
            ):
                if isinstance(event, TaskResult):
                    answer = event.messages[-1].to_text()
                elif used := event.models_usage:
                    cost.add(used.prompt_tokens, used.completion_tokens)
        finally:
            token.cancel()  # a team runs in tasks of its own
        return answer

    return adapt("autogen", ask)


def _keep_context(part: Any, seen: frozenset[int] = frozenset()) -> None:
    """Have the plain functions among an AutoGen agent's or team's tools run in their caller's context.

    AutoGen gives them to `run_in_executor`, which drops it. A tool that this misses finds no turn, and is
    refused. The change holds nothing of this turn, so turns can share a tool.
    """
    from autogen_core.tools import FunctionTool

    if getattr(type(part), "run", None) is FunctionTool.run and not inspect.iscoroutinefunction(part._func):
        part._func = _in_thread(part._func)
    for name in _AUTOGEN_PARTS:
        inner = getattr(part, name, None)
        for each in inner if isinstance(inner, list | tuple) else [inner]:
            if each is not None and id(each) not in seen:  # a custom agent may refer to its own team
                _keep_context(each, seen | {id(each)})


def _in_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    async def call(**arguments: Any) -> Any:
        return await asyncio.to_thread(function, **arguments)

    return call


def crewai(agent: Any) -> Agent:
    """Let a `crewai.Agent` play the turns. Each turn runs a copy of it that has no memory."""
    require("crewai", "crewai")
    from crewai import Agent as CrewAgent
    from crewai.agent.spreadsheet_inputs import no_spreadsheet_urls

    expect(agent, CrewAgent, "crewai(Agent(...))")

    def kickoff(player: Any, prompt: str) -> object:
        with no_spreadsheet_urls():  # or it would download what another member links to
            return player.kickoff(prompt).raw

    async def ask(turn: Turn, cost: Cost) -> object:
        player = agent.model_copy(update={"memory": None}).copy()
        # Copies share one counter, so turns that overlap would pay for each other.
        player.llm._token_usage = dict.fromkeys(player.llm._token_usage, 0)
        try:
            # Parts of `kickoff_async` block the event loop.
            return await current_share().callbacks.run(kickoff, player, prompt_with_schema(turn))
        finally:
            used = player.llm.get_token_usage_summary()
            cost.add(used.prompt_tokens, used.completion_tokens)

    return adapt("crewai", ask)


def claude(options: Any = None) -> Agent:
    """Let the Claude Agent SDK play the turns, each in a new session.

    It has no tools, settings files or MCP servers but those that `options`, a `ClaudeAgentOptions`, names.
    """
    require("claude_agent_sdk", "claude")
    from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

    given = ClaudeAgentOptions() if options is None else options
    expect(given, ClaudeAgentOptions, "claude(ClaudeAgentOptions(...))")
    confined = dataclasses.replace(
        given,
        tools=given.tools or [],
        setting_sources=given.setting_sources or [],
        strict_mcp_config=True,
        verbatim_prompts=True,  # or "@/some/path" in another member's text would read that file
        continue_conversation=False,
        resume=None,
        session_id=None,
        extra_args={**given.extra_args, "no-session-persistence": None},
        env={**given.env, "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"},
    )

    async def ask(turn: Turn, cost: Cost) -> object:
        answer = None
        prompt, schema = question(turn)
        output_format = {"type": "json_schema", "schema": schema} if schema else None
        messages: Any = query(
            prompt=prompt, options=dataclasses.replace(confined, output_format=output_format)
        )
        async with aclosing(messages):
            async for message in messages:
                if isinstance(message, ResultMessage):
                    used = message.usage or {}
                    read = sum(count or 0 for name, count in used.items() if name.endswith("input_tokens"))
                    cost.add(read, used.get("output_tokens"))
                    cost.money += message.total_cost_usd or 0
                    if message.is_error:
                        raise Error(f"Claude failed: {message.result or message.subtype}")
                    answer = message.structured_output or message.result
        return answer

    return adapt("claude_agent_sdk", ask)
