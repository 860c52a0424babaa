"""Writes a request, and writes it again when a server objects.

Servers that call themselves compatible each refuse different parts of the API, and say which only in the
words of an error. So we ask for everything, and give up one thing at a time. Each step gives up something
for good, so the steps come to an end.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from social_harness.models._response import Response
from social_harness.models._strict import Schema, strict

CAP_NAMES = "max_tokens", "max_completion_tokens"
CAP_MIN = 1024  # a server that finds this too many tokens has some other trouble
# These only tune the sampling. Any other option may say who can see the prompt, so it is never dropped.
TUNING = (
    *("seed", "temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty"),
    *("repetition_penalty", "reasoning_effort"),
)

_OBJECTIONS = {400, 402, 413, 416, 422}
_SCHEMA = "schema|response_?format|grammar|structured.output|json.mode"
_TOO_MANY = r"too (large|long|many|high|big)|at most|exceed|maximum|less than|fewer|limit|range|between|<|>"
_RENAMED = r"use\W+max_completion_tokens"
_SYSTEM = r"\bsystem\b|developer instruction|roles must alternate"


@dataclass(frozen=True)
class Request:
    """One way of putting a question to a server."""

    fields: Mapping[str, Any]
    """All but the messages, the cap and the schema."""
    messages: Sequence[Mapping[str, Any]]
    schema: Schema
    cap: int | None
    cap_name: str
    enforced: Literal["bounds", "shape"] | None
    """How much of the schema the server is asked to enforce."""
    spelt_out: bool
    """Whether the prompt has the schema too."""
    refused: frozenset[str]
    """The fields that this server does not take, and "system" if it has no such role."""

    def body(self) -> dict[str, Any]:
        """The request as it is sent."""
        body = {name: value for name, value in self.fields.items() if name not in self.refused}
        cap_name = next(name for name in (self.cap_name, *CAP_NAMES) if name not in self.refused)
        body |= {"messages": self._messages(), cap_name: self.cap}
        if self.enforced:
            schema = strict(self.schema, bounds=self.enforced == "bounds")
            form = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return body

    def after(self, response: Response) -> Self | None:
        """This request without what the server objects to, or None if there is nothing to give up."""
        if response.status not in _OBJECTIONS:
            return None
        if self.enforced and response.says(_SCHEMA):
            if self.enforced == "bounds":
                return replace(self, enforced="shape")
            return replace(self, enforced=None, spelt_out=True)
        named = [name for name in TUNING if name in self.fields and response.says(rf"\b{name}\b")]
        if self.messages[0].get("role") == "system" and len(self.messages) > 1 and response.says(_SYSTEM):
            named.append("system")
        if not self.refused.issuperset(named):
            return replace(self, refused=self.refused.union(named))
        if response.says("token|context") and response.says(_TOO_MANY) and not response.says(_RENAMED):
            return replace(self, cap=max(self.cap // 2, CAP_MIN)) if self.cap and self.cap > CAP_MIN else None
        if response.says("|".join(CAP_NAMES)) and self.refused.isdisjoint(CAP_NAMES):
            return replace(self, refused=self.refused | {self.cap_name})  # so the other name is used
        return None

    def _messages(self) -> list[Mapping[str, Any]]:
        messages = list(self.messages)
        if "system" in self.refused and messages[0].get("role") == "system" and len(messages) > 1:
            system, first, *later = messages
            messages = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *later]
        if self.spelt_out:
            wish = f"\n\nReply with one JSON object that fits this schema: {json.dumps(self.schema)}"
            messages[-1] = {**messages[-1], "content": messages[-1]["content"] + wish}
        return messages
