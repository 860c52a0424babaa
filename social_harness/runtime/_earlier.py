"""Notes what our agent was shown of a conversation, and shows that again in those that continue it.

The text passed the inbound firewall when it was said. Three things can still keep it from a later turn.

*Facts.* If a conversation was shown a private fact, any line of it may repeat that fact. So all of it is left
out wherever the fact itself would be.

*Private fields.* Whoever opens a conversation chooses who hears our agent. So a private field is shown again
only if the opener, and all who asked for the conversation, could read it too.

*Authors.* One who has since been blocked, revoked or barred has its fields withheld.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from social_harness._attachment import Attachment, held_by
from social_harness._conversation import Asker, Replica, VerifiedLog
from social_harness.firewall import WITHHELD
from social_harness.firewall._internal import Gate
from social_harness.runtime._agent_view import AgentView
from social_harness.runtime._attachments import Uploaded, uploads_of
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._excerpt import excerpt
from social_harness.runtime._pasts import Past, PastMove, Shown
from social_harness.runtime._prompt import EARLIER_CHARS_MAX
from social_harness.runtime._turn import Earlier, Said

Unpack = Callable[[Any], Any]

_HEADING, _AUTHOR = attrgetter("step", "member", "act"), attrgetter("author")


class Recalled(NamedTuple):
    """What a turn is shown of earlier conversations, the oldest first, and whose text is in that."""

    earlier: tuple[Earlier, ...]
    heard: Mapping[str, Asker]


async def note_shown(log: VerifiedLog, view: AgentView, me: str, until: float) -> Shown:
    """The excerpt to keep of a conversation that has ended."""
    replica, fold = log.replica, log.replica.fold
    kept = excerpt(await view.params(until), await view.history(until), EARLIER_CHARS_MAX)
    moves = []
    for index, said in enumerate(kept.history, len(fold.history) - len(kept.history)):
        fields, readers = (_pack(said.fields), _readers(log, index, me)) if said.fields else (None, None)
        moves.append(PastMove(said.step, said.member, said.act, fold.history[index].member, fields, readers))
    norm, opener, end = view.word(replica.norm.name), view.names[replica.opener], view.word(fold.end or "")
    names = {norm, opener, end, *kept.params, *chain.from_iterable(map(_HEADING, moves))}
    authors = view.authors.keys() & {replica.opener, *map(_AUTHOR, moves)}
    return Shown(
        norm=norm,
        opener=opener,
        opened=replica.opened_at / 1000,
        end=end,
        params=_pack(kept.params),
        history=moves,
        shortened=len(moves) < len(fold.history),
        own_words=sorted(view.own_words & names),
        cards={author: replica.cards[author].chain for author in sorted(authors)},
    )


def _readers(log: VerifiedLog, index: int, me: str) -> tuple[str, ...] | None:
    """Of one move in the history, as a `PastMove` has them."""
    move = log.replica.fold.history[index]
    if not log.replica.norm.steps[move.step].private:
        return None
    if move.member != me:
        return (move.member,)
    others = tuple(reader for reader in log.our_readers.get(move.visit, ()) if reader != me)
    return others if len(others) == 1 else ()  # each of several has read only its own part


def recall(pasts: Iterable[Past], replica: Replica, gate: Gate, config: MemberConfig) -> Recalled:
    """What the turns of `replica` may see of `pasts`, which come the latest first."""
    me = config.identity.card.principal
    askers = {replica.opener, *(card.principal for card in replica.asked_by)} - {me}
    earlier: list[Earlier] = []
    heard: dict[str, Asker] = {}
    for past in pasts:
        if gate.inbound.may_recall(past.facts):
            cards = past.shown.cards
            barred = {who for who in cards if not gate.inbound.may_read(config.verify_card(cards[who]))}
            earlier.append(_present(past, askers, barred, partial(_attachment, past, gate, config)))
            heard = {who: Asker(cards[who], past.conversation) for who in cards if who not in barred} | heard
    return Recalled(tuple(reversed(earlier)), heard)


def _attachment(past: Past, gate: Gate, config: MemberConfig, packed: Any) -> Attachment:
    """One of an earlier conversation. It stays there at the relay, and is judged by this one's gate."""
    *reference, keys = packed
    cards = {who: config.verify_card(chain) for who, chain in past.shown.cards.items() if who in keys}
    cards[config.identity.card.principal] = config.identity.card
    uploaded = partial(Uploaded, config.courier, gate.attachments, past.conversation)
    holders = [uploaded(cards[who], bytes.fromhex(key)) for who, key in keys.items() if who in cards]
    return held_by(Attachment(*reference), holders)


def _present(past: Past, askers: set[str], barred: Collection[str], attachment: Unpack) -> Earlier:
    def fields(packed: Any, author: str, readers: Collection[str] | None = None) -> dict[str, Any]:
        values: dict[str, Any] = _unpack(packed, attachment) or {}
        hidden = author in barred or (readers is not None and not askers.issubset(readers))
        return dict.fromkeys(values, WITHHELD) if hidden else values

    shown = past.shown
    return Earlier(
        conversation=past.conversation,
        continues=past.continues,
        norm=shown.norm,
        opener=shown.opener,
        opened=datetime.fromtimestamp(shown.opened, UTC),
        params=fields(shown.params, past.opener),
        history=[
            Said(move.step, move.member, move.act, fields(move.fields, move.author, move.readers))
            for move in shown.history
        ],
        shortened=shown.shortened,
        end=shown.end,
        _own_words=frozenset(shown.own_words),
    )


# Values as JSON that keeps their types. Every object is a tag, so nobody's own object can pass for one.


def _pack(value: Any) -> Any:
    match value:
        case str() | int() | float() | None:
            return value
        case dict():
            return {"map": [[_pack(key), _pack(item)] for key, item in value.items()]}
        case list() | tuple():
            return [_pack(item) for item in value]
        case datetime():
            return {"time": value.isoformat()}
        case Decimal():
            return {"decimal": str(value)}
        case Attachment():
            keys = {each.origin.principal: each.key.hex() for each in uploads_of(value)}
            return {"attachment": [*astuple(value), keys]}
        case Mapping():
            return _pack(dict(value))
    return _pack(msgspec.to_builtins(value))


def _unpack(packed: Any, attachment: Unpack) -> Any:
    match packed:
        case {"time": value}:
            return datetime.fromisoformat(value)
        case {"decimal": value}:
            return Decimal(value)
        case {"attachment": value}:
            return attachment(value)
        case {"map": pairs}:
            return dict(_unpack(pairs, attachment))
        case list():
            return [_unpack(item, attachment) for item in packed]
    return packed
