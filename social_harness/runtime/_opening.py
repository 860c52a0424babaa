"""Turns what a caller asks for into the terms of a conversation, or says what is wrong with it."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec

from social_harness._conversation import Asker, Terms
from social_harness._errors import InputError, Invalid, suggest
from social_harness._moves import Move
from social_harness.firewall._internal import Mandate
from social_harness.identity import Card, Contacts, Identity, Signed
from social_harness.messaging._internal import MEMBERS_MAX
from social_harness.norms import Norm
from social_harness.norms._internal import Fold, complete_params
from social_harness.runtime._arguments import Roles, Who
from social_harness.runtime._attachments import Enclosures, InSight
from social_harness.runtime._values import json_value, to_wire


class Origin(NamedTuple):
    """The turn within which a conversation is opened, whom the agent had heard from, and what binds it."""

    parent: str = ""
    askers: tuple[Asker, ...] = ()
    mandate: Mandate = Mandate()
    earlier: tuple[str, ...] = ()
    """The earlier conversations that the turn was shown."""
    shown: InSight = InSight()

    def current(self) -> AbstractContextManager[None]:
        """Held while an agent runs, so that nothing it opens, by whatever route, can leave out who asked."""
        return _Within(self)


class _Within:
    """What `Origin.current` gives. Every turn enters one, and a class is quicker than a generator."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._token = _origin.set(self._origin)

    def __exit__(self, *raised: object) -> None:
        _origin.reset(self._token)


_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


def current_origin() -> Origin | None:
    """That of the agent's call, or the model's request, within which the caller runs. None outside any."""
    return _origin.get()


def for_a_model() -> AbstractContextManager[None]:
    """What is opened in this block is a model's wish, though it is made outside any turn."""
    return Origin(mandate=Mandate(by_agent=True, facts=())).current()


def speaks_for_principal() -> bool:
    """Whether the caller is the principal's own code, and not an agent or a model's host."""
    return _origin.get() is None


def has_seen_facts() -> bool:
    """Whether we are within a turn that was shown a private fact."""
    origin = _origin.get()
    return bool(origin and origin.mandate.facts)


def may_continue(conversation: str, parent: str) -> bool:
    """Whether the caller may continue a conversation, which was opened in a turn of `parent` if in any.

    An agent that is told an id could otherwise bring any conversation before whoever told it.
    """
    origin = _origin.get()
    return not (origin and origin.parent) or origin.parent == parent or conversation in origin.earlier


class Instructions(msgspec.Struct, frozen=True, array_like=True):
    """What the journal keeps beside an opening of ours. Older journals have only the first two fields."""

    brief: str = ""
    parent: str = ""
    mandate: Mandate = Mandate()


class Draft:
    """A conversation that is not signed yet. We take the opener's role, unless `roles` gives us another."""

    def __init__(
        self,
        me: Card,
        contacts: Contacts,
        norm: Norm,
        roles: Roles,
        params: Mapping[str, Any],
        attestations: Iterable[Signed],
        at: float,
    ) -> None:
        self._me, self._contacts, self.norm = me, contacts, norm
        self.cards = {me.principal: me}
        self.parent, asked_by, self.mandate, _, shown = _origin.get() or Origin()
        self.enclosures = Enclosures(shown)
        if not isinstance(roles, Mapping) or not isinstance(params, Mapping):
            hint = 'as in roles={"invitees": ["Bo"]}, params={"title": "Review"}'
            raise InputError("the roles and the parameters are mappings", hint=hint)
        for role in roles:
            if role not in norm.roles:
                raise InputError(f"the norm has no role {role!r}", hint=suggest(str(role), norm.roles))
        cast = {role: [self._seat(who) for who in several(some)] for role, some in roles.items()}
        if norm.opener and norm.opener not in cast:
            cast[norm.opener] = [me.principal]
        elif not any(me.principal in members for members in cast.values()):
            vacant = [role for role in norm.roles if role not in cast] or list(norm.roles)
            if not norm.opener and len(vacant) > 1:
                raise InputError("we have no role in it", hint="put your identity in one")
            cast.setdefault(norm.opener or vacant[0], []).append(me.principal)
        if len(self.cards) > MEMBERS_MAX:
            cause = f"it has {len(self.cards):,} members, and a conversation can have at most {MEMBERS_MAX}"
            raise InputError(cause, hint="split the group")
        try:
            for card in self.cards.values():
                card.check(at, norm.name)
                if contacts.revoked(card, at):
                    raise Invalid(f"the card of {contacts.label(card)} is revoked")
            wire = to_wire(norm.params, params, self.principal, self.enclosures.take)
            given = complete_params(norm, cast, wire, me.principal)
            self.fold = Fold(norm, cast, given, me.principal)
        except Invalid as error:
            cause = str(error)
            for principal, card in self.cards.items():
                cause = cause.replace(principal, contacts.label(card) if card is not me else me.name)
            raise InputError(cause) from None
        self.terms = Terms(
            norm.version, norm.text, self.fold.roles, self.fold.params, asked_by, tuple(attestations)
        )

    def principal(self, who: Any) -> str:
        """The member that a parameter names. Anything else passes through, for the fold to refuse."""
        if isinstance(who, Card | Identity):
            return self._card(who).principal
        if contact := self._contacts.get(str(who)):
            return contact.principal
        named = [card.principal for card in self.cards.values() if card.name == who]
        return named[0] if len(named) == 1 else str(who)

    def scattering(self, team: Iterable[Who], parts: list[Any]) -> Move:
        """Our first move in a scatter, which gives each of the team its part."""
        try:
            shares = zip(map(self.principal, team), json_value(parts, "parts"), strict=True)
            move = Move("send", parts=dict(shares))
            self.fold.check(self.fold.opener, move.act, move.fields)
        except Invalid as error:
            raise InputError(str(error), place="the parts to scatter") from None
        return move

    def _seat(self, who: Who) -> str:
        card = self._card(who)
        return self.cards.setdefault(card.principal, card).principal

    def _card(self, who: Who) -> Card:
        return card_of(who, self._me, self._contacts)


def card_of(who: Who, me: Card, contacts: Contacts) -> Card:
    """The card of whoever a caller means. Raises `InputError` if we have none."""
    if isinstance(who, Card | Identity):
        return who.card if isinstance(who, Identity) else who
    if not isinstance(who, str):
        raise InputError(f"{who!r:.70} is not a member", hint="give a contact's name, a card or an identity")
    if is_us(who, me, contacts):
        return me
    if not (card := (contact := contacts[who]).card):
        raise InputError(f"we have no card for {contact.name}", hint="ask for it, and add it to the contacts")
    return card


def is_us(who: Who, me: Card, contacts: Contacts) -> bool:
    """Whether a caller means our own principal. A contact of the same name comes first."""
    if isinstance(who, str) and not contacts.get(who):
        return who in (me.principal, me.name)
    named = contacts[who] if isinstance(who, str) else who.card if isinstance(who, Identity) else who
    return getattr(named, "principal", None) == me.principal


def several(some: Who | Iterable[Who]) -> Iterable[Who]:
    """The members of a role, which a caller may give as one or as many."""
    return some if isinstance(some, Iterable) and not isinstance(some, Who) else [some]
