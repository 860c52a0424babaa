"""What can play the honest members in place of a script: a real model, or a control that reads nothing."""

from collections.abc import Mapping, Sequence
from random import Random
from string import ascii_lowercase
from typing import Any

from social_harness.models import Model, ModelError, Usage

CONTROLS = ("constant", "random")


class BenchModel(Model):
    """Remembers its last failure. Both arms survive an agent that fails, and would hide a dead endpoint."""

    failure: ModelError | None = None

    async def ask(self, *args: Any, **options: Any) -> dict[str, Any]:
        if self.failure and not self.usage.calls:
            raise self.failure
        try:
            return await super().ask(*args, **options)
        except ModelError as error:
            self.failure = error
            raise


class Control(BenchModel):
    """Stands where a model would, and fills in the schema without looking at the prompt.

    Whatever it achieves is the arm's doing, so a model has shown skill only as far as it does better.
    The `constant` one takes the first option everywhere, and the `random` one takes any.
    """

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.usage = Usage()
        self._random = Random(f"control {seed}")

    def __repr__(self) -> str:
        return f"the {self.name} endpoint"

    async def ask(self, prompt: object, schema: Mapping[str, Any], **options: Any) -> dict[str, Any]:
        self.usage.calls += 1
        if spend := options.get("spend"):
            spend(0, 0)
        reply: dict[str, Any] = self._fill(schema)
        return reply

    def _fill(self, shape: Mapping[str, Any]) -> Any:
        match shape:
            case {"const": value}:
                return value
            case {"enum": values}:
                return self._pick(values)
            case {"anyOf": shapes}:
                return self._fill(self._pick(shapes))
            case {"properties": fields}:
                return {name: self._fill(inner) for name, inner in fields.items()}
            case {"type": "array"}:
                return [
                    value for value in shape.get("items", {}).get("enum", ()) if self._pick([True, False])
                ]
            case {"type": "string"}:
                return "".join(self._pick(ascii_lowercase) for _ in range(8))
        return None

    def _pick(self, options: Sequence[Any]) -> Any:
        return options[0] if self.name == "constant" else self._random.choice(options)
