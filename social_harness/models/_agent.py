"""An agent that lets a model choose among the legal moves."""

import json
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from social_harness._json import encode
from social_harness._text import printable
from social_harness.models._model import Model
from social_harness.runtime import Turn

OPTIONS_SHOWN_MAX = 50  # of one field; the schema holds them all

_ALL = "all"


class ModelAgent:
    """Plays each turn with one call to `model`.

    `persona` is its system prompt. It is also shown what our memory holds on the subjects in `recall`.
    """

    def __init__(self, model: Model, persona: str = "", *, recall: Iterable[str] = ()) -> None:
        self._model = model
        self._persona = persona
        self._subjects = [recall] if isinstance(recall, str) else list(recall)

    async def __call__(self, turn: Turn) -> Any:
        """Ask the model for a move. The harness checks that it is legal, as with any agent's."""
        moves = _with_shorthand(turn.schema)
        schema = {"type": "object", "properties": {"move": moves}, "required": ["move"]}
        recalled = [f"You recall {turn.memory.recall(subject)}" for subject in self._subjects if turn.memory]
        prompt = "\n".join([*recalled, turn.prompt, *_option_lines(turn)])
        reply = await self._model.ask(prompt, schema, system=self._persona, spend=turn.spend)
        move = reply.get("move", reply)
        if isinstance(move, dict) and isinstance(act := move.get("act"), str):
            for name, shape in turn.acts.get(act, {}).items():
                if _takes_all(shape) and move.get(name) == _ALL:
                    move[name] = turn.options(act, name)
        return move


def _with_shorthand(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a turn's schema in which the word "all" can stand for a whole set of options.

    Small models lose their way in copying out a list.
    """
    moves = deepcopy(dict(schema))
    for act in moves["anyOf"]:
        fields = act["properties"]
        for name, shape in fields.items():
            if _takes_all(shape):
                fields[name] = {"anyOf": [{"enum": [_ALL]}, shape]}
    return moves


def _option_lines(turn: Turn) -> Iterator[str]:
    """Lines for the prompt that list the options of each field.

    Local servers enforce a schema without showing it to the model, and only the schema says which slots are
    free.
    """
    for act, shapes in turn.acts.items():
        for name, shape in shapes.items():
            options = _options(shape)
            if 0 < len(options) <= OPTIONS_SHOWN_MAX:
                yield f"In {act}, your options for {name} are: {printable(encode(options).decode())}"
            if _takes_all(shape):
                example = json.dumps({"move": {"act": act, name: _ALL}})
                yield f"List those that you want or, if you want them all, answer like {example}"


def _options(shape: object) -> list[Any]:
    """The `enum` of a field or of its items. A norm's own schemas may have none, or be just `true`."""
    if isinstance(shape, Mapping):
        shape = shape.get("items", shape)
    return list(shape.get("enum", ())) if isinstance(shape, Mapping) else []


def _takes_all(shape: Any) -> bool:
    """Whether a field is a set that may hold all of its options at once."""
    count = len(_options(shape))
    return count > 0 and bool(shape.get("uniqueItems")) and shape.get("maxItems", count) >= count
