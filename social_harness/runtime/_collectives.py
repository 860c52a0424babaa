"""Asking a group one question, with no norm to write. Each collective is a small bundled norm."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, _SpecialForm, overload

import msgspec

from social_harness._errors import InputError, Refused
from social_harness._pace import give_way
from social_harness._times import Duration
from social_harness.runtime._arguments import Who, listed, require
from social_harness.runtime._outcome import Outcome

if TYPE_CHECKING:  # a reply is text by default, which Python itself can say only from 3.13
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=str)
else:
    T = TypeVar("T")
R = TypeVar("R")

Shape = type[Any] | UnionType | _SpecialForm | Mapping[str, Any]
"""A type that msgspec or pydantic knows, or a JSON Schema. A checker can make a `T` only of a class."""

_TEXT: Any = str

log = logging.getLogger("social_harness")


@dataclass(frozen=True)
class Replies(Generic[R]):
    """What a collective gives back: each answer under its author's name, and who gave none."""

    values: dict[str, R]
    silent: list[str]
    """Those who declined, were late, or sent what does not fit the type."""
    outcome: Outcome = field(repr=False)

    @property
    def declined(self) -> list[str]:
        """Those of the `silent` who said that they would not answer."""
        return [name for name in self.silent if name in self.outcome.declined]


class Collectives(ABC):
    """The methods of a `Harness` that ask a group one question.

    Members find the question in `turn.params`, and answer with `Move("reply", value=...)`. `reply` is the
    type of an answer, `within` is the time that they have, and `continues` is as for `Harness.run`.
    """

    @abstractmethod
    async def _collect(
        self,
        norm: str,
        team: list[Who],
        params: dict[str, Any],
        parts: list[Any] | None,
        continues: str | None,
    ) -> Outcome: ...

    @overload
    async def multicast(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[T]: ...
    @overload
    async def multicast(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[Any]: ...
    async def multicast(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> Replies[Any]:
        """Ask the other members of `team`. Everyone sees every answer."""
        return await self._ask("multicast", team, question, reply, within, continues)

    @overload
    async def gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[T]: ...
    @overload
    async def gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[Any]: ...
    async def gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> Replies[Any]:
        """Ask the other members of `team`. Only we see the answers."""
        return await self._ask("gather", team, question, reply, within, continues)

    @overload
    async def scatter(
        self,
        parts: Mapping[Any, Any],
        question: str,
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[T]: ...
    @overload
    async def scatter(
        self,
        parts: Mapping[Any, Any],
        question: str,
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[Any]: ...
    async def scatter(
        self,
        parts: Mapping[Any, Any],
        question: str,
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> Replies[Any]:
        """Give each member its own value, which it finds in `turn.history`. Only we see the answers."""
        require(isinstance(parts, Mapping), "parts", parts, "a mapping from each member to its part")
        return await self._ask("scatter", parts, question, reply, within, continues, list(parts.values()))

    @overload
    async def all_gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[T]: ...
    @overload
    async def all_gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[Any]: ...
    async def all_gather(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> Replies[Any]:
        """Everyone answers, our own agent too, and everyone sees every answer."""
        return await self._ask("all-gather", team, question, reply, within, continues)

    @overload
    async def all_to_all(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[T]: ...
    @overload
    async def all_to_all(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> Replies[Any]: ...
    async def all_to_all(
        self,
        team: Iterable[Who],
        question: str,
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> Replies[Any]:
        """Everyone sends each other member a value: `Move("reply", values={name: ...})`. We get ours."""
        return await self._ask("all-to-all", team, question, reply, within, continues)

    @overload
    async def all_reduce(
        self,
        team: Iterable[Who],
        question: str,
        combine: Callable[[list[T]], R],
        *,
        reply: type[T] = ...,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> tuple[R, Replies[T]]: ...
    @overload
    async def all_reduce(
        self,
        team: Iterable[Who],
        question: str,
        combine: Callable[[list[Any]], R],
        *,
        reply: Shape,
        within: Duration = ...,
        continues: str | None = ...,
    ) -> tuple[R, Replies[Any]]: ...
    async def all_reduce(
        self,
        team: Iterable[Who],
        question: str,
        combine: Callable[[list[Any]], R],
        *,
        reply: Shape = _TEXT,
        within: Duration = "5m",
        continues: str | None = None,
    ) -> tuple[R, Replies[Any]]:
        """Have everyone answer, and return `combine` of the answers together with the replies.

        All commit to their answers before any is opened. Every member sees the answers in the same order.
        """
        require(callable(combine), "combine", combine, "a function")
        replies = await self._ask("all-reduce", team, question, reply, within, continues)
        return combine(list(replies.values.values())), replies

    async def _ask(
        self,
        norm: str,
        team: Iterable[Who],
        question: str,
        reply: Shape,
        within: Duration,
        continues: str | None,
        parts: list[Any] | None = None,
    ) -> Replies[T]:
        await give_way()
        schema, convert = _shape(reply)
        members: list[Who] = [team] if isinstance(team, Who) else listed("team", team)
        outcome = await self._collect(
            norm, members, {"question": question, "reply": schema, "within": within}, parts, continues
        )
        if outcome.status != "ended":
            raise Refused(f"the {norm} was {outcome.status}: {outcome.why}")
        values, silent, me = {}, [], outcome.opener
        one_each = norm == "all-to-all"  # an answer then has a value for each member, and we want ours
        for said in outcome.history:
            if said.step != "answer" or (one_each and said.member == me):
                continue
            given, key = (said.fields.get("values", {}), me) if one_each else (said.fields, "value")
            if key not in given:
                silent.append(said.member)
                continue
            try:
                values[said.member] = convert(given[key])
            except Exception as error:  # the type's own checks, run on someone else's data
                log.warning("the reply of %s does not fit its type: %r", said.member, error)
                silent.append(said.member)
        return Replies(values, silent, outcome)


_schema_of_class = lru_cache(maxsize=128)(msgspec.json.schema)  # an opening takes a copy


def _shape(reply: Any) -> tuple[Mapping[str, Any], Callable[[Any], Any]]:
    """The JSON Schema for a type of reply, and the function that turns JSON into that type."""
    if isinstance(reply, Mapping):
        return reply, lambda value: value
    encode = msgspec.json.encode
    with suppress(TypeError, SyntaxError):  # msgspec 0.21 compiles a string as a forward reference
        schema = _schema_of_class(reply) if isinstance(reply, type) else msgspec.json.schema(reply)
        return schema, lambda value: msgspec.json.decode(encode(value), type=reply)
    if (pydantic := sys.modules.get("pydantic")) and not isinstance(reply, str):
        with suppress(Exception):
            adapter = pydantic.TypeAdapter(reply)
            return adapter.json_schema(), lambda value: adapter.validate_json(encode(value))
    hint = "use a dataclass, a msgspec or pydantic model, a built-in type or a JSON Schema"
    raise InputError(f"{reply!r:.80} is no type that JSON can hold", place="reply", hint=hint)
