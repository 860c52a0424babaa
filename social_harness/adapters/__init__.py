"""Turns an agent of another runtime into an `Agent` for a harness.

Every turn starts the runtime afresh from `turn.prompt`, so nothing passes from one conversation to another.
An adapter only fetches an answer: the harness judges it, retries, and cancels the call at the deadline.
A plain function, async or not, needs no adapter.
"""

from social_harness.adapters._a2a import a2a
from social_harness.adapters._a2a_gateway import A2AGateway
from social_harness.adapters._frameworks import (
    autogen,
    claude,
    crewai,
    langgraph,
    openai_agents,
    pydantic_ai,
)
from social_harness.adapters._mcp import McpHost
from social_harness.runtime._internal import read_attachment

__all__ = [
    "A2AGateway",
    "McpHost",
    "a2a",
    "autogen",
    "claude",
    "crewai",
    "langgraph",
    "openai_agents",
    "pydantic_ai",
    "read_attachment",
]
