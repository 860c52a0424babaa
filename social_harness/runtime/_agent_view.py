"""Shows a log's values to our own side: names for principals, datetimes for stamps, others' text screened.

This is the one door for others' text: their values, and also the names in a norm that they wrote, the names
that they claim, and any message that may repeat those. Whatever passes it and is not our own is then quoted,
in a prompt or in an outcome's sentences, by `Prose`.

Wherever a method takes `until`, that is the time by which the screening must be over.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import lru_cache, partial
from typing import Any
from uuid import uuid4

from social_harness._attachment import Attachment, held_by, named_by
from social_harness._conversation import Replica
from social_harness._errors import Error, Refused
from social_harness._json import copied
from social_harness._moves import Menu
from social_harness._text import quote
from social_harness.firewall import WITHHELD, Effect
from social_harness.firewall._internal import Gate
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import contact_names, host_of
from social_harness.messaging._internal import Courier
from social_harness.norms import Norm
from social_harness.norms._internal import Due, Illegal, Type
from social_harness.runtime._attachments import Uploaded
from social_harness.runtime._strings import long_labels, prose_in, texts_in, without
from social_harness.runtime._turn import History, Said
from social_harness.runtime._values import to_wire

SCREENING_S = 30  # for text that is needed outside a turn, as for an outcome

_SCHEMA = Type("schema")
_WORDY = frozenset({"text", "name", "json", "schema", "attachment"})
_LABELLED = frozenset({"name", "word", "json", "schema", "record", "attachment"})
_ILLEGAL = "the norm does not allow that move"
_datetime = lru_cache(maxsize=4096)(datetime.fromisoformat)


@lru_cache(maxsize=128)
def _words_of(norm: Norm) -> frozenset[str]:
    """Every name that a norm gives to itself or to a part."""
    acts = [act for step in norm.steps.values() for act in step.acts.values()]
    effects = [effect for effects in norm.ends.values() for effect in effects]
    return frozenset(
        [norm.name, *norm.roles, *norm.params, *norm.steps, *norm.ends]
        + [name for act in acts for name in (act.name, *act.fields)]
        + [name for effect in effects for name in (effect.do, *effect.args)]
        + [name for fields in norm.compiled.records.values() for name in fields]
    )


@lru_cache(maxsize=128)
def _has_own_prose(norm: Norm) -> bool:
    """Whether the library wrote every title and description in a norm's menus, and the opener none."""
    return norm.bundled and not any(type.kind == "schema" for type in norm.params.values())


class Presenter:
    """Turns some members' ids into our own names for them, and their values into what we may see.

    With no gate, all of others' text is withheld.
    """

    def __init__(self, cards: Iterable[Card], me: Card, contacts: Contacts, gate: Gate | None) -> None:
        by_principal = {card.principal: card for card in cards}
        self.names = contact_names(by_principal, contacts)
        """By principal."""
        self.objection: str | None = None
        """Why the policy would have us withdraw, over something that was written."""
        self.authors: dict[str, None] = {}
        """Whose text we have shown, in order."""
        self.gate = gate
        self._me = me.principal
        self._texts: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}
        self._principals = dict(zip(self.names.values(), self.names, strict=True))
        self._claimed: dict[str, str] = {}  # by principal, the names of those who are no contacts
        # Contacts came first, so that a name which two would share goes to the one whom we gave it.
        for principal in [each for each in by_principal if each not in self.names]:
            name = me.name if principal == self._me else contacts.label(by_principal[principal])
            if name in self._principals:
                name = f"{name} ({principal})"
            self.names[principal] = name
            self._principals[name] = principal
            if principal != self._me:
                self._claimed[principal] = name
        self._contacts = contacts
        self._hosts = {who: host for who, card in by_principal.items() if (host := host_of(card, contacts))}

    @property
    def stand_ins(self) -> dict[str, str]:
        """For each member that is a stand-in, who holds its key. Both go by our names for them."""
        if not self._hosts:
            return {}
        return {self.names[who]: self._host_name(host.principal) for who, host in self._hosts.items()}

    def _host_name(self, host: str) -> str:
        """Our name for a stand-in's host.

        A stranger who is no member goes by its key, since the name that it claims has not been screened.
        """
        contact = self._contacts.get(host)
        return self.names.get(host) or (contact.name if contact else f"(unverified {host})")

    def label(self, principals: Iterable[str]) -> list[str]:
        """Our names for these principals."""
        return list(map(self.names.__getitem__, principals))

    def from_agent(
        self, types: Mapping[str, Type], fields: Mapping[str, Any], attachment: Callable[[Any], Any]
    ) -> dict[str, Any]:
        """An agent's fields as the log holds them."""
        return to_wire(types, fields, lambda name: self._principals.get(str(name), name), attachment)

    def reword(self, reason: str) -> str:
        """A message that names members by principal, with our names for them instead."""
        if "did:" in reason:
            # A principal that seats a card has accepted its name, as when it adds a contact.
            quoted = () if self.gate and self.gate.is_principals_own else self._claimed
            for principal, name in self.names.items():
                reason = reason.replace(principal, str(quote(name)) if principal in quoted else name)
        return reason

    async def text(self, author: str, text: str, until: float | None, *, blame: bool = True) -> str:
        """Someone's text if the inbound gate lets it through, or else `WITHHELD`.

        Pass `blame=False` for text that only repeats some of its author's words, and so must not count twice.
        """
        if not text or author == self._me:
            return text
        if (shown := self._texts.get((author, text))) is None:
            try:
                shown = (
                    await self.gate.inbound.read(author, text, until, blame=blame) if self.gate else WITHHELD
                )
            except Refused as error:
                shown, self.objection = WITHHELD, str(error)
            self._texts[author, text] = shown
            if shown != WITHHELD:
                self.authors[author] = None
        return shown

    async def values(
        self, author: str, types: Mapping[str, Type], values: Mapping[str, Any], until: float | None
    ) -> dict[str, Any]:
        """The fields or parameters that one member gave, as we may see them."""
        shown = {}
        for name, value in values.items():
            type = types[name]
            if type.kind == "text" or (type.kind == "json" and isinstance(value, str)):
                shown[name] = await self.text(author, value, until)
            elif type.kind in ("int", "bool"):
                shown[name] = value
            else:
                shown[name] = await self._value(author, type, value, until)
        return shown

    async def _value(self, author: str, type: Type, value: Any, until: float | None) -> Any:
        cleared = {}
        for text in texts_in(type, value):
            cleared[text] = await self.text(author, text, until)
        if type.kind in ("json", "schema") and WITHHELD not in cleared.values():
            shown = copied(value)  # it has no members or times to rewrite
        else:
            shown = type.map(value, self.names.get, cleared.get, _datetime)
        if not _LABELLED.isdisjoint(type.kinds):
            shown = await self._screen_labels(author, shown, cleared.values(), until)
        return type.map(shown, attachment=self.attachment) if "attachment" in type.kinds else shown

    def attachment(self, value: Any) -> Attachment | None:
        """An attachment of the log's, for our own side. It cannot be fetched."""
        return named_by(value)

    async def _screen_labels(
        self, author: str, value: Any, cleared: Iterable[str], until: float | None
    ) -> Any:
        """Screen the keys and options that are long enough to hold a message.

        A label is its first author's, so that whoever merely picks an option is not blamed for it.
        """
        if not (labels := long_labels(value)):
            return value
        labels = labels.difference(cleared).difference(self._principals)
        for label in sorted(labels - self._labels.keys()):
            self._labels[label] = await self.text(author, label, until)
        withheld = {label for label in labels if self._labels[label] == WITHHELD}
        return without(value, withheld) if withheld else value


class AgentView(Presenter):
    """One conversation as our agent and our principal may see it.

    Call `screen_names` before asking for `roles`, `asked_by`, `own_words` or a `word`.
    """

    roles: dict[str, list[str]]
    asked_by: list[str]
    own_words: frozenset[str]
    """The names that no peer chose: those in our contacts, and those in a norm that is not a peer's."""

    def __init__(
        self, replica: Replica, me: Card, contacts: Contacts, gate: Gate | None, courier: Courier
    ) -> None:
        super().__init__((*replica.asked_by, *replica.cards.values()), me, contacts, gate)
        self._replica = replica
        self._courier = courier
        self._params: dict[str, Any] | None = None
        self._history: list[Said] = []
        self._extending = asyncio.Lock()  # a continuation may ask for the history while our own task does
        self._norm_is_ours = gate.norm_is_ours if gate else replica.norm.bundled
        self._names_screened = False

    def word(self, name: str) -> str:
        """A name from the norm, or `WITHHELD`."""
        return self._labels.get(name, name)

    def _worded(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.word(name): value for name, value in values.items()} if self._labels else values

    def attachment(self, value: Any) -> Attachment | None:
        """An attachment of the log's, which can be fetched if we take part.

        The agent may go on to read it, so its authors count among those whose text we have shown.
        """
        replica, attachment = self._replica, named_by(value)
        if not (attachment and self.gate):
            return attachment
        keys = replica.attached.of(attachment)
        self.authors.update(dict.fromkeys(author for author in keys if author != self._me))
        uploaded = partial(Uploaded, self._courier, self.gate.attachments, replica.id)
        return held_by(attachment, [uploaded(replica.cards[author], key) for author, key in keys.items()])

    def attached_args(self, due: Due) -> dict[str, Any]:
        """Those of an effect's arguments that hold attachments, as its handler gets them."""
        specs = self._replica.norm.ends[self._replica.fold.end or ""][due.number].args
        return {
            name: specs[name].type.map(value, attachment=self.attachment)
            for name, value in due.args.items()
            if "attachment" in specs[name].type.kinds
        }

    async def screen_names(self, until: float) -> None:
        """Screen the names that strangers claim, and those in a peer's norm that could hold a message."""
        if self._names_screened:
            return
        if not self._norm_is_ours:
            await self._screen_labels(self._replica.opener, sorted(_words_of(self._replica.norm)), (), until)
        if self.gate and self._claimed:
            for principal in await self.gate.inbound.withheld_names(self._claimed, until):
                self.names[principal] = f"(unverified {principal})"
                self._principals[self.names[principal]] = principal
        replica = self._replica
        self.roles = {self.word(role): self.label(members) for role, members in replica.fold.roles.items()}
        self.asked_by = self.label({card.principal: None for card in replica.asked_by})
        ours = self.label(self.names.keys() - self._claimed) if self._claimed else self.names.values()
        self.own_words = frozenset(
            ["silent", *ours, *(_words_of(replica.norm) if self._norm_is_ours else ())]
        )
        self._names_screened = True

    async def remark(self, text: str, until: float) -> str:
        """A sentence for an outcome, which may be a peer's own or repeat the words of its norm."""
        text = self.reword(text)
        if self._norm_is_ours or not text:
            return text
        shown = await self.text(self._replica.opener, text, until, blame=False)
        return shown if shown == WITHHELD else str(quote(shown))

    async def refusal(self, error: Error, until: float) -> str:
        """Why a move was refused, for the agent. The norm's reasons repeat its rules, names and options."""
        reason = self.reword(str(error))
        if isinstance(error, Illegal) and WITHHELD in self._labels.values():
            return _ILLEGAL
        if isinstance(error, Illegal) and not self._norm_is_ours:
            shown = await self.text(self._replica.opener, reason, until, blame=False)
            return _ILLEGAL if shown == WITHHELD else reason
        for label, shown in self._labels.items():
            if shown == WITHHELD:
                reason = reason.replace(label, WITHHELD)
        return reason

    def effect(self, do: str, args: Mapping[str, Any], key: str, counterparties: Iterable[str]) -> Effect:
        """An effect as its handler gets it, with a copy of the names that the handler may change."""
        replica, norm = self._replica, self._replica.norm
        parties = tuple(counterparties)
        return Effect(
            do, args, key, replica.id, replica.opener, parties, dict(self.names), norm.name, norm.hash
        )

    def tool_call(self, do: str, args: Mapping[str, Any]) -> Effect:
        """A call of a guarded tool as an effect, in which every other member has a part."""
        others = sorted(self._replica.cards.keys() - {self._me})
        return self.effect(do, args, f"{self._replica.id}/tool/{uuid4()}", others)

    async def effect_args(self, due: Due, until: float) -> dict[str, Any]:
        """An effect's arguments. Their text is judged as that of whoever first said it."""
        replica = self._replica
        specs = replica.norm.ends[replica.fold.end or ""][due.number].args
        types = {name: arg.type for name, arg in specs.items()}
        await self.screen_names(until)
        if any(arg.type.kinds & _WORDY and arg.names & replica.norm.steps.keys() for arg in specs.values()):
            await self.params(until)
            await self.history(until)
        withheld = {text for (_, text), shown in self._texts.items() if shown == WITHHELD}
        judged = {text for _, text in self._texts}
        shown: dict[str, Any] = {}
        for name, value in due.args.items():
            # Text that a member said has been judged by now. Any other stands in the norm or its parameters.
            from_a_step = specs[name].names & replica.norm.steps.keys()
            said = from_a_step and judged.issuperset(texts_in(types[name], value))
            shown |= await self.values(self._me if said else replica.opener, types, {name: value}, until)
        return self._worded(without(shown, withheld))

    async def params(self, until: float) -> dict[str, Any]:
        """The conversation's parameters. They are screened once, and each caller gets a copy of its own."""
        replica, shown = self._replica, self._params
        if shown is None:
            await self.screen_names(until)
            shown = await self.values(replica.opener, replica.norm.params, replica.fold.params, until)
            if not any("attachment" in type.kinds for type in replica.norm.params.values()):
                self._params = shown  # an attachment gains a holder whenever a member passes it on
        own: dict[str, Any] = copied(shown)
        return self._worded(own)

    async def history(self, until: float) -> History:
        """What has been said so far. Each move is screened once, when it is first asked for."""
        await self.screen_names(until)
        records, shown = self._replica.fold.history, self._history
        if len(shown) < len(records):
            steps, names, word = self._replica.norm.steps, self.names, self._labels.get
            async with self._extending:
                for said in records[len(shown) :]:
                    step, act, fields = said.step, said.act, {}
                    if said.fields:  # silence has none, and neither has a move that is private to others
                        types = steps[step].acts[act].fields
                        fields = self._worded(await self.values(said.member, types, said.fields, until))
                    shown.append(Said(word(step, step), names[said.member], word(act, act), fields))
        return History(shown)

    async def schema(self, menu: Menu, until: float) -> dict[str, Any]:
        """A menu as JSON Schema. Titles and descriptions that the opener wrote are text like any other."""
        norm, opener = self._replica.norm, self._replica.opener
        await self.screen_names(until)
        schema = menu.to_json_schema(self.names)
        if _has_own_prose(norm):
            return schema
        keep = {option.description for option in menu.options.values() if norm.bundled}
        withheld = {}
        for text in prose_in(schema):
            if text not in keep and await self.text(opener, text, until) == WITHHELD:
                withheld[text] = WITHHELD
        return dict(_SCHEMA.map(schema, text=lambda text: withheld.get(text, text))) if withheld else schema

    async def choices(self, schema: dict[str, Any], until: float) -> dict[str, Any]:
        """A turn's schema with no option that we withhold. Call it after `params` and `history`."""
        if self._replica.norm.bundled and WITHHELD not in self._labels.values():
            return schema
        return dict(await self._screen_labels(self._replica.opener, schema, prose_in(schema), until))
