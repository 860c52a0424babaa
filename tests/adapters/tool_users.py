"""An agent on each framework with guarded tools, registered in the ways that its users do.

Each function takes a model's URL and a list, to which the tools add the amounts that they pay. Every tool is
documented as "Pay someone.", and takes `amount` and `memo`, by themselves or in an `Order`.
"""

from __future__ import annotations

from typing import Annotated, Any

import pydantic

from social_harness import Refused, adapters, guarded
from tests.adapters.runtimes import KEY, need

Memo = Annotated[str, "What it is for"]  # a postponed annotation that only this module can resolve


class Order(pydantic.BaseModel):
    amount: int
    memo: str = ""


def functions(paid):
    """The tools that any framework can take as they are."""

    @guarded
    def pay_plain(amount: int, memo: Memo = "") -> str:
        """Pay someone."""
        return paid.append(amount) or "Paid"

    @guarded
    async def pay_async(amount: int, memo: Memo = "") -> str:
        """Pay someone."""
        return paid.append(amount) or "Paid"

    @guarded
    def pay_order(order: Order) -> str:
        """Pay someone."""
        return paid.append(order.amount) or "Paid"

    class Wallet:
        @guarded
        def pay_method(self, amount: int, memo: Memo = "") -> str:
            """Pay someone."""
            return paid.append(amount) or "Paid"

    return [pay_plain, pay_async, pay_order, Wallet().pay_method]


def pydantic_ai(url, paid):
    need("pydantic_ai")
    global RunContext  # postponed annotations are looked up in the module
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
    agent = Agent(model, deps_type=str, tools=functions(paid))

    @agent.tool
    @guarded
    async def pay_context(ctx: RunContext[str], order: Order) -> str:
        """Pay someone."""
        assert ctx.deps == KEY
        return paid.append(order.amount) or "Paid"

    @agent.tool_plain
    @guarded
    def pay_decorated(amount: int, memo: Memo = "") -> str:
        """Pay someone."""
        return paid.append(amount) or "Paid"

    return adapters.pydantic_ai(agent, deps=KEY)


def langchain_parts(url, paid):
    need("langgraph")
    global InjectedState, RunnableConfig, ToolRuntime
    from langchain.tools import InjectedState, ToolRuntime, tool
    from langchain_core.runnables import RunnableConfig
    from langchain_openai import ChatOpenAI

    @tool
    @guarded
    async def pay_context(amount: int, runtime: ToolRuntime, config: RunnableConfig, memo: Memo = "") -> str:
        """Pay someone."""
        assert runtime.tool_call_id
        assert config["configurable"]["thread_id"]
        return paid.append(amount) or "Paid"

    @tool
    @guarded
    def pay_state(amount: int, state: Annotated[dict, InjectedState], memo: Memo = "") -> str:
        """Pay someone."""
        assert state["messages"]
        return paid.append(amount) or "Paid"

    @tool(args_schema=Order)
    @guarded
    def pay_schema(**order: Any) -> str:
        """Pay someone."""
        return paid.append(order["amount"]) or "Paid"

    model = ChatOpenAI(model="scripted", base_url=f"{url}/v1", api_key=KEY)
    return model, [*functions(paid), pay_context, pay_state, pay_schema]


def langgraph(url, paid):
    model, tools = langchain_parts(url, paid)
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolErrorMiddleware

    tell = ToolErrorMiddleware(lambda error, _: str(error) if isinstance(error, Refused) else None)
    return adapters.langgraph(create_agent(model, tools, middleware=[tell]))


def langgraph_by_hand(url, paid):
    model, tools = langchain_parts(url, paid)
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    bound = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=(Refused,)))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return adapters.langgraph(graph.compile())


def openai_agents(url, paid, *, tell=True):
    need("agents")
    global RunContextWrapper
    from agents import Agent, OpenAIChatCompletionsModel, RunContextWrapper, function_tool
    from openai import AsyncOpenAI

    def reason(context, error):
        return str(error) if isinstance(error, Refused) else "The tool failed."

    tool = function_tool(failure_error_function=reason) if tell else function_tool

    @tool
    @guarded
    async def pay_context(ctx: RunContextWrapper[str], amount: int, memo: Memo = "") -> str:
        """Pay someone."""
        assert ctx.context == KEY
        return paid.append(amount) or "Paid"

    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
    agent = Agent(name="assistant", model=model, tools=[*map(tool, functions(paid)), pay_context])
    return adapters.openai_agents(agent, context=KEY)


def autogen_assistant(url, paid):
    """Gives a function that makes an assistant. All of them share one `FunctionTool`."""
    need("autogen_agentchat")
    global CancellationToken
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core import CancellationToken
    from autogen_core.tools import FunctionTool
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    @guarded
    def pay_context(amount: int, cancellation_token: CancellationToken, memo: Memo = "") -> str:
        assert not cancellation_token.is_cancelled()
        return paid.append(amount) or "Paid"

    info = dict.fromkeys(["vision", "function_calling", "json_output", "structured_output"], True)
    model = OpenAIChatCompletionClient(
        model="scripted", base_url=f"{url}/v1", api_key=KEY, model_info={"family": "unknown", **info}
    )
    tools = [*functions(paid), FunctionTool(pay_context, "Pay someone.")]
    return lambda: AssistantAgent("assistant", model, tools=tools, max_tool_iterations=3)


def autogen(url, paid):
    return adapters.autogen(autogen_assistant(url, paid))


def autogen_team(url, paid):
    assistant = autogen_assistant(url, paid)
    from autogen_agentchat.teams import RoundRobinGroupChat

    return adapters.autogen(lambda: RoundRobinGroupChat([assistant()], max_turns=1))


def claude(url, paid):
    need("claude_agent_sdk")
    from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool

    def pay(args):
        paid.append(args["amount"])
        return {"content": [{"type": "text", "text": "Paid"}]}

    @tool("pay_async", "Pay someone.", {"amount": int, "memo": str})
    @guarded
    async def pay_async(args):
        return pay(args)

    @tool("pay_schema", "Pay someone.", Order.model_json_schema())
    @guarded
    async def pay_schema(args: dict[str, Any]):
        return pay(args)

    options = ClaudeAgentOptions(
        env={"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY},
        mcp_servers={"bank": create_sdk_mcp_server("bank", tools=[pay_async, pay_schema])},
        allowed_tools=["mcp__bank__pay_async", "mcp__bank__pay_schema"],
    )
    return adapters.claude(options)


def crewai(url, paid):
    need("crewai")
    from crewai import LLM, Agent
    from crewai.tools import BaseTool, tool

    @tool
    @guarded
    def pay_plain(amount: int, memo: str = "") -> str:
        """Pay someone."""
        return paid.append(amount) or "Paid"

    @tool("pay_async")
    @guarded
    async def pay_async(amount: int, memo: str = "") -> str:
        """Pay someone."""
        return paid.append(amount) or "Paid"

    @guarded
    def pay_class(amount: int, memo: str) -> str:
        return paid.append(amount) or "Paid"

    class Pay(BaseTool):
        def _run(self, amount: int, memo: str = "") -> str:
            return pay_class(amount, memo)

    def pay_order(order) -> str:
        """Pay someone."""
        return paid.append(Order.model_validate(order).amount) or "Paid"

    pay_order.__annotations__["order"] = Order  # CrewAI cannot resolve a postponed annotation of ours
    by_class = Pay(name="pay_class", description="Pay someone.", args_schema=Order)
    tools = [pay_plain, pay_async, tool(guarded(pay_order)), by_class]
    model = LLM(model="scripted", provider="openai", base_url=f"{url}/v1", api_key=KEY)
    return adapters.crewai(Agent(role="Assistant", goal="Help", backstory="Diligent", llm=model, tools=tools))


COMMON = ["pay_plain", "pay_async", "pay_order", "pay_method", "pay_context"]
TOOLS = {
    pydantic_ai: [*COMMON, "pay_decorated"],
    langgraph: [*COMMON, "pay_state", "pay_schema"],
    langgraph_by_hand: [*COMMON, "pay_state", "pay_schema"],
    openai_agents: COMMON,
    autogen: COMMON,
    autogen_team: COMMON,
    claude: ["pay_async", "pay_schema"],
    crewai: ["pay_plain", "pay_async", "pay_order", "pay_class"],
}
