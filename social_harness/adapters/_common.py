"""What all adapters do alike: how a turn is put to a model, and how the answer is read and charged."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from social_harness import _telemetry
from social_harness._clock import VirtualClock
from social_harness._errors import InputError, Invalid
from social_harness._json import encode, object_in
from social_harness._schemas import is_open
from social_harness.runtime import Agent, Turn
from social_harness.runtime._internal import schema_beside_prompt

ANSWER_CHARS_MAX = 1 << 20
WAIT_S_MAX = 50  # MCP hosts give up on a call after about a minute

ToolResult = dict[str, Any]


@dataclass
class Cost:
    """The tokens and money that one turn has used so far, to be charged to the principal's budget."""

    read: int = 0
    written: int = 0
    money: float = 0.0

    def add(self, read: int | None, written: int | None) -> None:
        """Count input and output tokens. A runtime that did not count them gives None."""
        self.read += read or 0
        self.written += written or 0


def adapt(runtime: str, ask: Callable[[Turn, Cost], Awaitable[object]], *, remembers: bool = False) -> Agent:
    """Make an agent of `ask`, which puts a turn to `runtime` and notes what that costs.

    The agent reads a move from the answer, and charges the cost even if the answer is of no use. One that
    `remembers` could carry a private fact from one conversation to the next, so it is shown none.
    """

    async def agent(turn: Turn) -> Mapping[str, Any]:
        cost = Cost()
        with VirtualClock.real_time(), _telemetry.model_call(runtime, None, operation="invoke_agent") as span:
            try:
                return read_move(await ask(turn, cost))
            finally:
                if cost != Cost():
                    span.tokens(cost.read, cost.written)
                    turn.spend(tokens=cost.read + cost.written, money=cost.money)

    agent.remembers = remembers  # type: ignore[attr-defined]
    return agent


def expect(value: object, kind: type, example: str) -> None:
    """Raise `InputError` unless an adapter was given the right kind of object.

    At the first turn, the wrong one would only look like a failing model.
    """
    if not isinstance(value, kind):
        raise InputError(
            f"this adapter cannot use a {type(value).__name__}", hint=f"write adapters.{example}"
        )


def answer_schema(turn: Turn, *, alone: bool = False) -> dict[str, Any]:
    """The JSON Schema of a model's answer, `{"move": ...}`. Providers refuse `anyOf` at the top level.

    It leaves it to the prompt to describe the acts, unless a model may be shown it `alone`.
    """
    # Either is a copy, as frameworks edit the schemas they get.
    moves = json.loads(encode(turn.schema)) if alone else schema_beside_prompt(turn)
    return {
        "title": "move",
        "description": "Make your move.",
        "type": "object",
        "properties": {"move": moves},
        "required": ["move"],
        "additionalProperties": False,
    }


def prompt_with_schema(turn: Turn) -> str:
    """The turn's prompt with the answer's schema written into it.

    It is for runtimes that cannot hold a model to a schema that changes with every turn.
    """
    schema = encode(answer_schema(turn)).decode()
    return f"{turn.prompt}\nAnswer with one JSON object, and nothing else, that fits this schema:\n{schema}"


def question(turn: Turn) -> tuple[str, dict[str, Any] | None]:
    """The prompt, and the schema to hold the model to. An open one goes in the prompt instead."""
    return (prompt_with_schema(turn), None) if is_open(turn.schema) else (turn.prompt, answer_schema(turn))


def read_move(answer: object) -> Mapping[str, Any]:
    """The move in a model's answer, which may lack the wrapper, or be text with JSON in it."""
    found = _as_object(answer)
    return _as_object(found["move"]) if "move" in found and "act" not in found else found


def _as_object(answer: object) -> Mapping[str, Any]:
    """A mapping, a pydantic model or a text, as a JSON object. Raises `Invalid` if it holds none."""
    if isinstance(answer, Mapping):
        return answer
    if dump := getattr(answer, "model_dump", None):
        return dict(dump(mode="json"))
    if not isinstance(answer, str) or "{" not in answer:
        raise Invalid("the answer holds no JSON object")
    if len(answer) > ANSWER_CHARS_MAX:
        raise Invalid(f"the answer is over the limit of {ANSWER_CHARS_MAX:,} characters")
    return object_in(answer)
