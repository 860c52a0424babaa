"""Puts a turn to a guest as a few plain questions, and makes a move of the replies.

The questions come from the turn's menu, so any norm will do. The guest first picks an act if there are
several, and then gives each field that leaves a choice.
"""

import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from social_harness._clock import in_thread
from social_harness._errors import InputError, Invalid
from social_harness._guests._choosing import Choices, Unclear
from social_harness._guests._english import gist
from social_harness._guests._words import Wording, spoken
from social_harness._json import decode, encode
from social_harness._moves import Move
from social_harness._schemas import alternatives_in
from social_harness._text import Prose, listing, quote, say
from social_harness._times import STAMP, moment, stamp
from social_harness.runtime import Turn
from social_harness.runtime._internal import is_own_word

TRIES_MAX = 3  # for one question
REPLY_CHARS_MAX = 100_000
SHAPE_DEPTH_MAX = 4

_YES_ACTS, _NO_ACTS = ("accept", "yes", "approve"), ("decline", "no", "refuse")
_NUMBER = re.compile(
    r"(?:(?:the|my|our) (?:answer|price|offer|bid|number) is|it is|it's|(?:i|we) (?:offer|bid|say))?:?\s*"
    r"(?P<emphasis>\*\*|`|)[$€£]?(?P<number>-?\d{1,18}(?:\.\d{1,9})?)(?P=emphasis)",
    re.ASCII,
)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_KINDS = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
_BOUNDS = {"minimum": ", at least {}", "maximum": ", at most {}"}

Shape = Mapping[str, Any]

log = logging.getLogger("social_harness")


class Reply(NamedTuple):
    """What a guest wrote. Any `data` that came with it is JSON. It `asks` if it is a question put to us."""

    text: str
    data: str = ""
    asks: bool = False

    @property
    def words(self) -> str:
        return self.text.strip() or self.data


Ask = Callable[[str], Awaitable[Reply]]
"""Sends the guest a message, and waits for its reply."""


class _Question(NamedTuple):
    text: Prose
    read: Callable[[Reply], Any]
    """Raises `Unclear`."""


async def interview(turn: Turn, words: Wording, ask: Ask) -> Move | None:
    """The guest's move, or None if it chose none or could not be understood."""
    if list(turn.acts) == ["release"] and is_own_word(turn, turn.norm):
        return Move("release")  # a cancellation is news, and there is nothing to ask
    setting = words.setting(turn)
    if turn.refused:
        setting = say("{}\nYour last answer was not accepted: {}", setting, turn.refused)
    try:
        return await _Interview(turn, words, ask, setting).move()
    except Unclear:
        log.warning("the guest %s is silent, since none of its %d replies could be read", turn.me, TRIES_MAX)
        return None


class _Interview:
    """The questions about one turn. `setting` opens every message."""

    def __init__(self, turn: Turn, words: Wording, ask: Ask, setting: Prose) -> None:
        self._turn = turn
        self._words = words
        self._ask = ask
        self._setting = setting
        self._names = turn.me, turn.opener
        self._options = dict(zip(turn.acts, turn.schema["anyOf"], strict=True))

    async def move(self) -> Move | None:
        acts = list(self._options)
        act = acts[0] if len(acts) == 1 else await self._put(self._which_act(acts))
        fields, wanted = self._fields(act)
        if len(acts) == 1 and not wanted:
            agrees = self._yes_or_no(say("{}\nDo you agree?", self._about(act)), invitation=True)
            return Move(act, **fields) if await self._put(agrees) else None
        for name, shape in wanted.items():
            lead = self._about(act)
            if len(wanted) > 1:
                lead = say("{}\nGive the {}.", lead, Prose(spoken(name)))
            fields[name] = await self._put(self._question(lead, shape))
        return Move(act, **fields)

    async def _put(self, question: _Question) -> Any:
        """Ask until a reply can be read. Each message is whole, since a guest may remember no other."""
        deadline = say("Please answer by {}.", self._words.time(self._turn.deadline.replace(second=0)))
        message = listing([self._setting, question.text, deadline], "\n\n")
        apology = ""
        for _ in range(TRIES_MAX):
            reply = await self._ask(f"{apology}{message}")
            try:
                if reply.asks or not 0 < len(reply.words) <= REPLY_CHARS_MAX:
                    raise Unclear
                return await in_thread(question.read, reply)  # a long reply to a long list takes a while
            except Unclear:
                apology = "Sorry, I could not read that as an answer. Please reply only as asked below.\n\n"
        raise Unclear

    def _fields(self, act: str) -> tuple[dict[str, Any], dict[str, Shape]]:
        """The values that leave no choice, and the shapes of the fields to ask for."""
        fixed, wanted = {}, {}
        shapes = {
            name: each if isinstance(each, Mapping) else {} for name, each in self._turn.acts[act].items()
        }
        # A note beside a choice of times is not worth a question of its own.
        has_choice = any(_listed(shape.get("items", shape)) for shape in shapes.values())
        for name, shape in shapes.items():
            if len(listed := _listed(shape)) == 1:
                fixed[name] = listed[0]
            elif shape.get("maxItems") == 0:
                fixed[name] = []
            elif name in self._options[act]["required"] or not has_choice:
                wanted[name] = shape
        return fixed, wanted

    def _about(self, act: str) -> Prose:
        """What an act means, with any values that it leaves no choice about."""
        about = self._options[act].get("description", "").removesuffix(" The note is optional.")
        parts = [Prose(about) if is_own_word(self._turn, self._turn.norm) else quote(about)] if about else []
        for name, value in self._fields(act)[0].items():
            parts.append(say("({}: {})", Prose(spoken(name)), self._words.value(_as_time(value))))
        return listing(parts, " ") or Prose(spoken(act).capitalize())

    def _which_act(self, acts: Sequence[str]) -> _Question:
        yes, no = ([at for at, act in enumerate(acts) if act in names] for names in (_YES_ACTS, _NO_ACTS))
        is_yes_or_no = len(acts) == 2 and yes and no and is_own_word(self._turn, self._turn.norm)
        yes_no = (yes[0], no[0]) if is_yes_or_no else None
        choices = Choices(list(map(spoken, acts)), yes_no=yes_no, invitation=bool(yes_no), names=self._names)
        lines = [say("{}: {}", Prose(spoken(act)), self._about(act)) for act in acts]
        text = _numbered(Prose("What is your answer?"), lines, choices, several=False)
        return _Question(text, lambda reply: acts[choices.one(reply.words)])

    def _question(self, lead: Prose, shape: Shape) -> _Question:
        kind = shape.get("type")
        listed = _listed(shape)
        if encode(listed) == b"[true,false]" or (kind == "boolean" and not listed):
            return self._yes_or_no(lead)
        if listed:
            return self._choice(lead, listed)
        if kind == "array" and (listed := _listed(shape.get("items"))):
            return self._choice(lead, listed, several=True)
        read: Callable[[Reply], Any]
        if kind == "string":
            how, read = say("Reply in your own words.{}", _remark(shape)), _read_text
            if "maxLength" in shape:
                how = say("{} Use at most {} characters.", how, shape["maxLength"])
        elif kind in ("integer", "number"):
            how = say("Reply with only {}.{}", _described(shape), _remark(shape))
            read = partial(_read_number, self._names)
        else:
            how, read = say("Reply with only JSON: {}.{}", _described(shape), _remark(shape)), _read_json
        return _Question(listing([lead, how], "\n"), read)

    def _yes_or_no(self, lead: Prose, *, invitation: bool = False) -> _Question:
        either = Choices(
            ["true", "false"], yes_no=(0, 1), numbered=False, invitation=invitation, names=self._names
        )
        return _Question(say("{}\nReply with yes or no.", lead), lambda reply: not either.one(reply.words))

    def _choice(self, lead: Prose, values: Sequence[Any], *, several: bool = False) -> _Question:
        shown = list(map(_as_time, values))
        choices = Choices([_label(self._words, each) for each in shown], names=self._names)
        text = _numbered(lead, list(map(self._words.value, shown)), choices, several)
        if several:
            return _Question(text, lambda reply: [values[at] for at in choices.some(reply.words)])
        return _Question(text, lambda reply: values[choices.one(reply.words)])


def _numbered(lead: Prose, options: Sequence[Prose], choices: Choices, several: bool) -> Prose:
    """A question with its list of options, and a last line on how to reply."""
    marks = [f"{at + 1}." if choices.numbered else "-" for at in range(len(options))]
    lines = [say("{} {}", Prose(mark), option) for mark, option in zip(marks, options, strict=True)]
    if several:
        what = "the numbers of all that you choose" if choices.numbered else "all that you choose, as written"
        how = f'Reply with only {what}, separated by commas, or with "all" or "none".'
    else:
        what = "the number of your choice" if choices.numbered else "your choice, as written"
        how = f"Reply with only {what}."
    return listing([lead, *lines, Prose(how)], "\n")


def _listed(shape: object) -> Sequence[Any]:
    """The values that a schema spells out, if any. A schema may also be a bare `true`."""
    return (alternatives_in(dict(shape)) or []) if isinstance(shape, Mapping) else []


def _as_time(value: Any) -> Any:
    """A value as a time, if it spells one that exists in every zone. Any other value stays as it is."""
    if isinstance(value, str) and STAMP.fullmatch(value):
        with suppress(InputError):
            if stamp(time := moment(value)) == value and 1900 < time.year < 9000:
                return time
    return value


def _label(words: Wording, value: Any) -> str | datetime:
    if isinstance(value, datetime):
        return value.astimezone(words.zone)
    return value if isinstance(value, str) else str(quote(value))


def _remark(shape: Shape) -> Prose:
    return say(" The asker adds: {}", shape["description"]) if shape.get("description") else Prose("")


def _described(shape: object, depth: int = 0) -> Prose:
    """What fits a shape, in words."""
    if not isinstance(shape, Mapping) or depth > SHAPE_DEPTH_MAX:
        return Prose("any value")
    inner = partial(_described, depth=depth + 1)
    kind = shape.get("type")
    if listed := _listed(shape):
        return listing(listed, " or ")
    if "anyOf" in shape or isinstance(kind, list):
        forms = shape.get("anyOf") or [{**shape, "type": each} for each in shape["type"]]
        return listing(map(inner, forms), " or ")
    if shape.get("properties"):
        keys = (say("{} ({})", key, inner(each)) for key, each in shape["properties"].items())
        return say("an object with {}", listing(keys))
    if kind in ("array", "object"):
        items = inner(shape.get("items" if kind == "array" else "additionalProperties"))
        return say("{} in which each value is {}", Prose("a list" if kind == "array" else "an object"), items)
    bounds = [say(words, shape[key]) for key, words in _BOUNDS.items() if key in shape]
    return listing([Prose("null" if kind == "null" else _KINDS.get(str(kind), "any value")), *bounds], "")


def _read_text(reply: Reply) -> str:
    return reply.words


def _read_number(names: Sequence[str], reply: Reply) -> int | float:
    """The number in a reply. It must stand alone, since words around it can deny it or change its unit."""
    if not (found := _NUMBER.fullmatch(gist(reply.words, names))):
        raise Unclear
    whole, _, fraction = found["number"].partition(".")
    return float(found["number"]) if fraction.strip("0") else int(whole)


def _read_json(reply: Reply) -> Any:
    text = reply.data or reply.words
    try:
        return decode(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text, object)
    except Invalid:
        raise Unclear from None
