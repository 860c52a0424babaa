"""Notes what our agent was shown of a conversation, and shows that again in those that continue it.

The text passed the inbound firewall when it was said. Three things can still keep it from a later turn.

*Facts.* If a conversation was shown a private fact, any line of it may repeat that fact. So all of it is left
out wherever the fact itself would be.

*Private fields.* Whoever opens a conversation chooses who hears our agent. So a private field is shown again
only if the opener, and all who asked for the conversation, could read it too.

*Authors.* One who has since been blocked, revoked or barred has its fields withheld.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from social_harness._conversation import Asker, Replica, VerifiedLog
from social_harness.firewall import WITHHELD
from social_harness.firewall._internal import Gate
from social_harness.runtime._agent_view import AgentView
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._excerpt import excerpt
from social_harness.runtime._pasts import Past, PastMove, Shown
from social_harness.runtime._prompt import EARLIER_CHARS_MAX
from social_harness.runtime._turn import Earlier, Said


class Recalled(NamedTuple):
    """What a turn is shown of earlier conversations, the oldest first, and whose text is in that."""

    earlier: tuple[Earlier, ...]
    heard: Mapping[str, Asker]


async def note_shown(log: VerifiedLog, view: AgentView, me: str, until: float) -> Shown:
    """The excerpt to keep of a conversation that has ended."""
    replica, fold = log.replica, log.replica.fold
    kept = excerpt(await view.params(until), await view.history(until), EARLIER_CHARS_MAX)
    moves = [
        PastMove(said.step, said.member, said.act, _pack(said.fields), *_author_and_readers(log, index, me))
        for index, said in enumerate(kept.history, len(fold.history) - len(kept.history))
    ]
    norm, opener, end = view.word(replica.norm.name), view.names[replica.opener], view.word(fold.end or "")
    names = {name for move in moves for name in (move.step, move.member, move.act)}
    authors = view.authors.keys() & {replica.opener, *(move.author for move in moves)}
    return Shown(
        norm=norm,
        opener=opener,
        opened=replica.opened_at / 1000,
        end=end,
        params=_pack(kept.params),
        history=moves,
        shortened=len(moves) < len(fold.history),
        own_words=sorted(view.own_words & {norm, opener, end, *kept.params, *names}),
        cards={author: replica.cards[author].chain for author in sorted(authors)},
    )


def _author_and_readers(log: VerifiedLog, index: int, me: str) -> tuple[str, tuple[str, ...] | None]:
    """Of one move in the history, as a `PastMove` has them."""
    move = log.replica.fold.history[index]
    if not log.replica.norm.steps[move.step].private:
        return move.member, None
    if move.member != me:
        return move.member, (move.member,)
    others = tuple(reader for reader in log.our_readers.get(move.visit, ()) if reader != me)
    return me, others if len(others) == 1 else ()  # each of several has read only its own part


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
            earlier.append(_present(past, askers, barred))
            heard = {who: Asker(cards[who], past.conversation) for who in cards if who not in barred} | heard
    return Recalled(tuple(reversed(earlier)), heard)


def _present(past: Past, askers: set[str], barred: Collection[str]) -> Earlier:
    def fields(packed: Any, author: str, readers: Collection[str] | None = None) -> dict[str, Any]:
        values: dict[str, Any] = _unpack(packed)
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

_TAGS: dict[str, Callable[[Any], Any]] = {
    "time": datetime.fromisoformat,
    "decimal": Decimal,
    "map": lambda pairs: {_unpack(key): _unpack(item) for key, item in pairs},
}


def _pack(value: Any) -> Any:
    match value:
        case str() | int() | float() | None:
            return value
        case datetime():
            return {"time": value.isoformat()}
        case Decimal():
            return {"decimal": str(value)}
        case Mapping():
            return {"map": [[_pack(key), _pack(item)] for key, item in value.items()]}
        case list() | tuple():
            return [_pack(item) for item in value]
    return _pack(msgspec.to_builtins(value))


def _unpack(packed: Any) -> Any:
    if isinstance(packed, dict):
        [(tag, value)] = packed.items()
        return _TAGS[tag](value)
    return [_unpack(item) for item in packed] if isinstance(packed, list) else packed
