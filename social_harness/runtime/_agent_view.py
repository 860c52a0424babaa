"""Shows a log's values to our own side: names for principals, datetimes for stamps, others' text screened.

This is the one door for others' text: their values, and also the names in a norm that they wrote, the names
that they claim, and any message that may repeat those. Whatever passes it and is not our own is then quoted,
in a prompt or in an outcome's sentences, by `Prose`.

Wherever a method takes `until`, that is the time by which the screening must be over.
"""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import Any

from social_harness._attachment import Attachment, held_by, named_by
from social_harness._conversation import Replica
from social_harness._errors import Error, Refused
from social_harness._moves import Menu
from social_harness._text import quote
from social_harness.firewall import WITHHELD, Effect
from social_harness.firewall._internal import Gate
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import DID_KEY, host_of
from social_harness.messaging._internal import Courier
from social_harness.norms import Norm
from social_harness.norms._internal import Due, Illegal, Type
from social_harness.runtime._attachments import Uploaded
from social_harness.runtime._turn import History, Said
from social_harness.runtime._values import to_wire

SCREENING_S = 30  # for text that is needed outside a turn, as for an outcome
LABEL_CHARS_MAX = 32  # a longer key or option is room enough for a message, and is treated as text

_IDENTIFIER = re.compile(f"[0-9a-f]+|{DID_KEY.pattern}")
_SCHEMA = Type("schema")
_WORDY = frozenset({"text", "name", "json", "schema", "attachment"})
_ILLEGAL = "the norm does not allow that move"
_datetime = lru_cache(maxsize=4096)(datetime.fromisoformat)


def _long_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) > LABEL_CHARS_MAX and not _IDENTIFIER.fullmatch(value):
            yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _long_strings(item)


def _texts_in(type: Type, value: Any) -> list[str]:
    texts: list[str] = []
    if type.kinds & {"text", "json", "schema"}:
        type.map(value, text=texts.append)
    return texts


def _without(value: Any, withheld: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {_without(key, withheld): _without(item, withheld) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, withheld) for item in value]
    return WITHHELD if isinstance(value, str) and value in withheld else value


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
        self.gate = gate
        self._me = me.principal
        self._texts: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}
        self._principals: dict[str, str] = {}
        self._claimed: dict[str, str] = {}  # by principal, the names of those who are no contacts
        by_principal = {card.principal: card for card in cards}
        # Contacts first, so that a name which two would share goes to the one whom we gave it.
        for card in sorted(by_principal.values(), key=lambda card: not contacts.get(card.principal)):
            own = card.principal == me.principal and not contacts.get(me.principal)
            name = me.name if own else contacts.label(card)
            if name in self._principals:
                name = f"{name} ({card.principal})"
            self.names[card.principal] = name
            self._principals[name] = card.principal
            if not own and not contacts.get(card.principal):
                self._claimed[card.principal] = name
        self._contacts = contacts
        self._hosts = {who: host for who, card in by_principal.items() if (host := host_of(card, contacts))}

    @property
    def stand_ins(self) -> dict[str, str]:
        """For each member that is a stand-in, who holds its key. Both go by our names for them."""
        return {self.names[who]: self._host_name(host.principal) for who, host in self._hosts.items()}

    def _host_name(self, host: str) -> str:
        """The name that an absent stranger claims has not been screened, so it goes by its key."""
        contact = self._contacts.get(host)
        return self.names.get(host) or (contact.name if contact else f"(unverified {host})")

    def label(self, principals: Iterable[str]) -> list[str]:
        return [self.names[principal] for principal in principals]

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
        """The text, or `WITHHELD`. Without `blame`, it only repeats some of its author's words."""
        if not text or author == self._me:
            return text
        if (author, text) not in self._texts:
            try:
                shown = (
                    await self.gate.inbound.read(author, text, until, blame=blame) if self.gate else WITHHELD
                )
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
            cleared = {text: await self.text(author, text, until) for text in _texts_in(types[name], value)}
            shown[name] = types[name].map(value, self.names.get, cleared.get, _datetime)
            if types[name].kinds & {"name", "word", "json", "schema", "record", "attachment"}:
                shown[name] = await self._screen_labels(author, shown[name], cleared.values(), until)
            if "attachment" in types[name].kinds:
                shown[name] = types[name].map(shown[name], attachment=self.attachment)
        return shown

    def attachment(self, value: Any) -> Attachment | None:
        """An attachment of the log's, for our own side. It cannot be fetched."""
        return named_by(value)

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

    def __init__(
        self, replica: Replica, me: Card, contacts: Contacts, gate: Gate | None, courier: Courier
    ) -> None:
        super().__init__((*replica.asked_by, *replica.cards.values()), me, contacts, gate)
        self._replica = replica
        self._courier = courier
        self._history: list[Said] = []
        self._extending = asyncio.Lock()  # a continuation may ask for the history while our own task does
        self._norm_is_ours = gate.norm_is_ours if gate else replica.norm.bundled
        self._names_screened = False

    @cached_property
    def roles(self) -> dict[str, list[str]]:
        """Ask after `screen_names`, as for `asked_by`, `own_words` and `word`."""
        return {self.word(role): self.label(members) for role, members in self._replica.fold.roles.items()}

    @cached_property
    def asked_by(self) -> list[str]:
        return self.label(dict.fromkeys(card.principal for card in self._replica.asked_by))

    @cached_property
    def own_words(self) -> frozenset[str]:
        """The names that no peer chose: those in our contacts, and those in a norm that is not a peer's."""
        ours = (name for principal, name in self.names.items() if principal not in self._claimed)
        return frozenset([*ours, "silent", *(_words_of(self._replica.norm) if self._norm_is_ours else ())])

    def word(self, name: str) -> str:
        """A name from the norm, or `WITHHELD`."""
        return self._labels.get(name, name)

    def attachment(self, value: Any) -> Attachment | None:
        """One that can be fetched, if we take part. Its authors count as heard from, since it may be."""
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
            return (
                _ILLEGAL
                if await self.text(self._replica.opener, reason, until, blame=False) == WITHHELD
                else reason
            )
        for label in (label for label, shown in self._labels.items() if shown == WITHHELD):
            reason = reason.replace(label, WITHHELD)
        return reason

    def effect(self, do: str, args: Mapping[str, Any], key: str, counterparties: Iterable[str]) -> Effect:
        """An effect as its handler gets it. That may change its own copy of the names."""
        replica, norm = self._replica, self._replica.norm
        parties = tuple(counterparties)
        return Effect(
            do, args, key, replica.id, replica.opener, parties, dict(self.names), norm.name, norm.hash
        )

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
            said = specs[name].names & replica.norm.steps.keys() and judged.issuperset(
                _texts_in(types[name], value)
            )
            shown |= await self.values(self._me if said else replica.opener, types, {name: value}, until)
        return {self.word(name): value for name, value in _without(shown, withheld).items()}

    async def params(self, until: float) -> dict[str, Any]:
        replica = self._replica
        await self.screen_names(until)
        shown = await self.values(replica.opener, replica.norm.params, replica.fold.params, until)
        return {self.word(name): value for name, value in shown.items()}

    async def history(self, until: float) -> History:
        await self.screen_names(until)
        async with self._extending:
            for said in self._replica.fold.history[len(self._history) :]:
                act = self._replica.norm.steps[said.step].acts.get(said.act)
                fields = await self.values(said.member, act.fields, said.fields, until) if act else {}
                fields = {self.word(name): value for name, value in fields.items()}
                self._history.append(
                    Said(self.word(said.step), self.names[said.member], self.word(said.act), fields)
                )
        return History(self._history)

    async def schema(self, menu: Menu, until: float) -> dict[str, Any]:
        """A menu as JSON Schema. Titles and descriptions that the opener wrote are text like any other."""
        norm, opener = self._replica.norm, self._replica.opener
        await self.screen_names(until)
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
