"""An agent that lets a model choose among the legal moves."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from social_harness._text import Prose
from social_harness.models._model import Model
from social_harness.runtime import Turn
from social_harness.runtime._internal import schema_beside_prompt, write_options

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
        moves = _with_shorthand(schema_beside_prompt(turn))
        schema = {"type": "object", "properties": {"move": moves}, "required": ["move"]}
        recalled = [f"You recall {turn.memory.recall(subject)}" for subject in self._subjects if turn.memory]
        # What we recall can change at any time, so it follows the part that a provider may have cached.
        prompt = "\n".join([turn.prompt, *_option_lines(turn), *recalled])
        reply = await self._model.ask(prompt, schema, system=self._persona, spend=turn.spend)
        move = reply.get("move", reply)
        if isinstance(move, dict) and isinstance(act := move.get("act"), str):
            for name, shape in turn.acts.get(act, {}).items():
                if _takes_all(shape) and move.get(name) == _ALL:
                    move[name] = turn.options(act, name)
                elif _may_be_empty(shape) and move.get(name, "") is None:
                    del move[name]
        return move


def _with_shorthand(moves: dict[str, Any]) -> dict[str, Any]:
    """Change a copy of a turn's schema so that both it and the answer are short.

    The word "all" can stand for a whole set of options, since small models lose their way in copying out
    a list. An empty text stands for none, since a strict schema takes many tokens to make a field optional.
    """
    for act in moves["anyOf"]:
        fields, required = act["properties"], act.setdefault("required", [])
        for name, shape in fields.items():
            if _takes_all(shape):
                fields[name] = {"anyOf": [{"enum": [_ALL]}, shape]}
            elif _may_be_empty(shape) and name not in required:
                required.append(name)
    return moves


def _option_lines(turn: Turn) -> Iterator[str]:
    """Lines for the prompt that list the options of each field.

    Local servers enforce a schema without showing it to the model, and only the schema says which slots are
    free.
    """
    for name in dict.fromkeys(name for shapes in turn.acts.values() for name in shapes):
        shapes = {act: fields[name] for act, fields in turn.acts.items() if name in fields}
        first = next(iter(shapes.values()))
        # Acts that agree on a field share one line.
        alike = all(shape == first for shape in shapes.values())
        for acts, shape in [((), first)] if alike else [((act,), shape) for act, shape in shapes.items()]:
            if options := _options(shape):
                shown = options if len(options) <= OPTIONS_SHOWN_MAX else Prose("many options")
                yield str(write_options(turn, _how_many(shape), name, shown, acts))


def _how_many(shape: Any) -> str:
    """The words that go round a field's options."""
    if _takes_all(shape):
        return f'"{_ALL}" or some of {{}}'
    return "a list from {}" if "items" in shape else "one of {}"


def _options(shape: object) -> list[Any]:
    """The `enum` of a field or of its items. A norm's own schemas may have none, or be just `true`."""
    if isinstance(shape, Mapping):
        shape = shape.get("items", shape)
    return list(shape.get("enum", ())) if isinstance(shape, Mapping) else []


def _takes_all(shape: Any) -> bool:
    """Whether a field is a set that may hold all of its options at once."""
    count = len(_options(shape))
    return count > 0 and bool(shape.get("uniqueItems")) and shape.get("maxItems", count) >= count


def _may_be_empty(shape: Any) -> bool:
    """Whether a field is free text with no least length."""
    return isinstance(shape, Mapping) and shape.keys() == {"type", "maxLength"} and shape["type"] == "string"
