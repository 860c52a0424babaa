"""Translates between a log's values and an agent's: principals and names, time stamps and datetimes."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import msgspec

from social_harness._conversation import Replica
from social_harness._errors import Invalid, Refused
from social_harness._moves import Menu
from social_harness._times import moment, stamp
from social_harness.firewall import WITHHELD
from social_harness.firewall._internal import Gate
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import DID_KEY
from social_harness.norms._internal import Type
from social_harness.runtime._turn import History, Said

LABEL_CHARS_MAX = 32  # a longer key or option is room enough for a message, and is treated as text

_IDENTIFIER = re.compile(f"[0-9a-f]+|{DID_KEY.pattern}")
_SCHEMA = Type("schema")
_datetime = lru_cache(maxsize=4096)(datetime.fromisoformat)


def _stamp(value: str | date) -> str:
    return stamp(moment(value))


def to_wire(
    types: Mapping[str, Type], values: Mapping[str, Any], member: Callable[[Any], str]
) -> dict[str, Any]:
    """Whatever has the wrong name or shape passes through, for the fold to refuse with a reason."""
    wire = dict(values)
    for name in values.keys() & types.keys():
        value = values[name]
        if (
            types[name].kind == "set"
            and isinstance(value, Iterable)
            and not isinstance(value, str | bytes | Mapping)
        ):
            value = list(value)
        if "json" in types[name].kinds:
            value = as_json(value, name)
        wire[name] = types[name].map(value, member, moment=_stamp)
    return wire


def as_json(value: Any, name: str) -> Any:
    """Dataclasses, and msgspec and pydantic models, as plain data."""
    try:
        return msgspec.to_builtins(value, str_keys=True, enc_hook=_dump)
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise Invalid(f"`{name}` cannot be written as JSON") from None


def _dump(model: Any) -> Any:
    """A pydantic model under the names that its schema has: its aliases, unless they are for output only."""
    aliased, named = (model.model_dump(mode="json", by_alias=each, round_trip=True) for each in (True, False))
    if aliased == named or model.model_json_schema() == model.model_json_schema(by_alias=False):
        return named
    return aliased


def _long_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) > LABEL_CHARS_MAX and not _IDENTIFIER.fullmatch(value):
            yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _long_strings(item)


def _without(value: Any, withheld: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {_without(key, withheld): _without(item, withheld) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, withheld) for item in value]
    return WITHHELD if isinstance(value, str) and value in withheld else value


class View:
    """One conversation under our own names for its members. With no gate, all of others' text is withheld."""

    def __init__(self, replica: Replica, me: Card, contacts: Contacts, gate: Gate | None) -> None:
        self._replica, self._gate, self._me = replica, gate, me.principal
        self.until: float | None = None  # by when the screening must be over
        self.objection: str | None = None  # why the policy would have us withdraw
        self.authors: dict[str, None] = {}  # whose text we have shown
        self._texts: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}
        self._history: list[Said] = []
        self._principals: dict[str, str] = {}
        self.names: dict[str, str] = {}
        # Contacts first, so that a name which two would share goes to the one whom we gave it.
        cards = {card.principal: card for card in (*replica.asked_by, *replica.cards.values())}
        for card in sorted(cards.values(), key=lambda card: not contacts.get(card.principal)):
            own = card.principal == me.principal and not contacts.get(me.principal)
            name = me.name if own else contacts.label(card)
            if name in self._principals:
                name = f"{name} ({card.principal})"
            self.names[card.principal], self._principals[name] = name, card.principal
        self.roles = {role: self.label(members) for role, members in replica.fold.roles.items()}
        self.asked_by = self.label(dict.fromkeys(card.principal for card in replica.asked_by))

    def label(self, principals: Iterable[str]) -> list[str]:
        return [self.names[principal] for principal in principals]

    def from_agent(self, types: Mapping[str, Type], fields: Mapping[str, Any]) -> dict[str, Any]:
        return to_wire(types, fields, lambda name: self._principals.get(str(name), name))

    def reword(self, reason: str) -> str:
        """A message of the fold's, with names for principals."""
        for principal, name in self.names.items() if "did:" in reason else ():
            reason = reason.replace(principal, name)
        return reason

    async def text(self, author: str, text: str) -> str:
        if not text or author == self._me:
            return text
        if (author, text) not in self._texts:
            try:
                shown = await self._gate.read(author, text, until=self.until) if self._gate else WITHHELD
            except Refused as error:
                shown, self.objection = WITHHELD, str(error)
            self._texts[author, text] = shown
            if shown != WITHHELD:
                self.authors[author] = None
        return self._texts[author, text]

    async def schema(self, menu: Menu) -> dict[str, Any]:
        """A menu as JSON Schema. Titles and descriptions that the opener wrote are text like any other."""
        norm = self._replica.norm
        schema = menu.to_json_schema(self.names)
        if norm.bundled and not any(kind.kind == "schema" for kind in norm.params.values()):
            return schema
        keep = {option.description for option in menu.options.values() if norm.bundled}
        texts: list[str] = []
        _SCHEMA.map(schema, text=texts.append)
        cleared = {
            text: text if text in keep else await self.text(self._replica.opener, text) for text in texts
        }
        return dict(_SCHEMA.map(schema, text=cleared.get))

    async def values(
        self, author: str, types: Mapping[str, Type], values: Mapping[str, Any]
    ) -> dict[str, Any]:
        shown = {}
        for name, value in values.items():
            if types[name].kind == "text":
                shown[name] = await self.text(author, value)
                continue
            texts: list[str] = []
            if types[name].kinds & {"text", "json", "schema"}:
                types[name].map(value, text=texts.append)
            cleared = {text: await self.text(author, text) for text in texts}
            shown[name] = types[name].map(value, self.names.get, cleared.get, _datetime)
            if types[name].kinds & {"name", "json", "schema"}:
                shown[name] = await self._relabel(author, shown[name], cleared.values())
        return shown

    async def choices(self, schema: dict[str, Any]) -> dict[str, Any]:
        """A turn's schema with no option that we withhold. Call it after `params` and `history`."""
        fold = self._replica.fold
        if fold.norm.bundled and WITHHELD not in self._labels.values():
            return schema
        prose: list[str] = []
        _SCHEMA.map(schema, text=prose.append)
        return dict(await self._relabel(fold.opener, schema, prose))

    async def _relabel(self, author: str, value: Any, cleared: Iterable[str]) -> Any:
        """A label is its first author's, so that whoever merely picks an option is not blamed for it."""
        labels = set(_long_strings(value)).difference(cleared, self._principals)
        for label in sorted(labels - self._labels.keys()):
            self._labels[label] = await self.text(author, label)
        withheld = {label for label in labels if self._labels[label] == WITHHELD}
        return _without(value, withheld) if withheld else value

    async def params(self) -> dict[str, Any]:
        replica = self._replica
        return await self.values(replica.opener, replica.norm.params, replica.fold.params)

    async def history(self) -> History:
        for said in self._replica.fold.history[len(self._history) :]:
            act = self._replica.norm.steps[said.step].acts.get(said.act)
            fields = await self.values(said.member, act.fields, said.fields) if act else {}
            self._history.append(Said(said.step, self.names[said.member], said.act, fields))
        return History(self._history)
