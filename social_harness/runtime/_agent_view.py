"""Shows a log's values to our own side: names for principals, datetimes for stamps, others' text screened.

Wherever a method takes `until`, that is the time by which the screening must be over.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from social_harness._conversation import Replica
from social_harness._errors import Refused
from social_harness._moves import Menu
from social_harness.firewall import WITHHELD
from social_harness.firewall._internal import Gate
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import DID_KEY
from social_harness.norms._internal import Type
from social_harness.runtime._turn import History, Said
from social_harness.runtime._values import to_wire

LABEL_CHARS_MAX = 32  # a longer key or option is room enough for a message, and is treated as text

_IDENTIFIER = re.compile(f"[0-9a-f]+|{DID_KEY.pattern}")
_SCHEMA = Type("schema")
_datetime = lru_cache(maxsize=4096)(datetime.fromisoformat)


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


class Presenter:
    """Our own names for some members, and their values as we may see them.

    With no gate, all of others' text is withheld.
    """

    def __init__(self, cards: Iterable[Card], me: Card, contacts: Contacts, gate: Gate | None) -> None:
        self.names: dict[str, str] = {}
        """By principal."""
        self.objection: str | None = None
        """Why the policy would have us withdraw, over something that was written."""
        self.authors: dict[str, None] = {}
        """Whose text we have shown, in order."""
        self._gate = gate
        self._me = me.principal
        self._texts: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}
        self._principals: dict[str, str] = {}
        by_principal = {card.principal: card for card in cards}
        # Contacts first, so that a name which two would share goes to the one whom we gave it.
        for card in sorted(by_principal.values(), key=lambda card: not contacts.get(card.principal)):
            own = card.principal == me.principal and not contacts.get(me.principal)
            name = me.name if own else contacts.label(card)
            if name in self._principals:
                name = f"{name} ({card.principal})"
            self.names[card.principal] = name
            self._principals[name] = card.principal

    def label(self, principals: Iterable[str]) -> list[str]:
        return [self.names[principal] for principal in principals]

    def from_agent(self, types: Mapping[str, Type], fields: Mapping[str, Any]) -> dict[str, Any]:
        """An agent's fields as the log holds them."""
        return to_wire(types, fields, lambda name: self._principals.get(str(name), name))

    def reword(self, reason: str) -> str:
        """A message that names members by principal, with our names for them instead."""
        if "did:" in reason:
            for principal, name in self.names.items():
                reason = reason.replace(principal, name)
        return reason

    async def text(self, author: str, text: str, until: float | None) -> str:
        """The text, or `WITHHELD`."""
        if not text or author == self._me:
            return text
        if (author, text) not in self._texts:
            try:
                shown = await self._gate.read(author, text, until=until) if self._gate else WITHHELD
            except Refused as error:
                shown, self.objection = WITHHELD, str(error)
            self._texts[author, text] = shown
            if shown != WITHHELD:
                self.authors[author] = None
        return self._texts[author, text]

    async def values(
        self, author: str, types: Mapping[str, Type], values: Mapping[str, Any], until: float | None
    ) -> dict[str, Any]:
        """The fields or parameters that one member gave."""
        shown = {}
        for name, value in values.items():
            if types[name].kind == "text":
                shown[name] = await self.text(author, value, until)
                continue
            texts: list[str] = []
            if types[name].kinds & {"text", "json", "schema"}:
                types[name].map(value, text=texts.append)
            cleared = {text: await self.text(author, text, until) for text in texts}
            shown[name] = types[name].map(value, self.names.get, cleared.get, _datetime)
            if types[name].kinds & {"name", "json", "schema"}:
                shown[name] = await self._screen_labels(author, shown[name], cleared.values(), until)
        return shown

    async def _screen_labels(
        self, author: str, value: Any, cleared: Iterable[str], until: float | None
    ) -> Any:
        """Screen the keys and options that are long enough to hold a message.

        A label is its first author's, so that whoever merely picks an option is not blamed for it.
        """
        labels = set(_long_strings(value)).difference(cleared, self._principals)
        for label in sorted(labels - self._labels.keys()):
            self._labels[label] = await self.text(author, label, until)
        withheld = {label for label in labels if self._labels[label] == WITHHELD}
        return _without(value, withheld) if withheld else value


class AgentView(Presenter):
    """One conversation as our agent and our principal may see it."""

    def __init__(self, replica: Replica, me: Card, contacts: Contacts, gate: Gate | None) -> None:
        super().__init__((*replica.asked_by, *replica.cards.values()), me, contacts, gate)
        self.roles = {role: self.label(members) for role, members in replica.fold.roles.items()}
        self.asked_by = self.label(dict.fromkeys(card.principal for card in replica.asked_by))
        self._replica = replica
        self._history: list[Said] = []

    async def params(self, until: float) -> dict[str, Any]:
        replica = self._replica
        return await self.values(replica.opener, replica.norm.params, replica.fold.params, until)

    async def history(self, until: float) -> History:
        for said in self._replica.fold.history[len(self._history) :]:
            act = self._replica.norm.steps[said.step].acts.get(said.act)
            fields = await self.values(said.member, act.fields, said.fields, until) if act else {}
            self._history.append(Said(said.step, self.names[said.member], said.act, fields))
        return History(self._history)

    async def schema(self, menu: Menu, until: float) -> dict[str, Any]:
        """A menu as JSON Schema. Titles and descriptions that the opener wrote are text like any other."""
        norm, opener = self._replica.norm, self._replica.opener
        schema = menu.to_json_schema(self.names)
        if norm.bundled and not any(kind.kind == "schema" for kind in norm.params.values()):
            return schema
        keep = {option.description for option in menu.options.values() if norm.bundled}
        texts: list[str] = []
        _SCHEMA.map(schema, text=texts.append)
        cleared = {text: text if text in keep else await self.text(opener, text, until) for text in texts}
        return dict(_SCHEMA.map(schema, text=cleared.get))

    async def choices(self, schema: dict[str, Any], until: float) -> dict[str, Any]:
        """A turn's schema with no option that we withhold. Call it after `params` and `history`."""
        if self._replica.norm.bundled and WITHHELD not in self._labels.values():
            return schema
        prose: list[str] = []
        _SCHEMA.map(schema, text=prose.append)
        return dict(await self._screen_labels(self._replica.opener, schema, prose, until))
