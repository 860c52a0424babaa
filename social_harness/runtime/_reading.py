"""Reads an opening in stages, cheapest first, and keeps what is costly off the event loop.

Whoever opens a conversation chooses how much work it is to read: how many cards to verify, and which rules to
evaluate. So we first find out only who that is. Anything that could take more than some tens of milliseconds
then runs in a thread of that peer's share.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from msgspec.structs import replace

from social_harness._conversation import MayKeep, Replica, Unsealed, VerifiedLog, unseal_opening
from social_harness._errors import Invalid
from social_harness._exposure import Exposure
from social_harness._json import decode
from social_harness._threads import current_share
from social_harness.identity import Card
from social_harness.identity._internal import Grant
from social_harness.messaging import Batch
from social_harness.messaging._internal import MEMBERS_MAX, Log, Opening, Seat, size_of
from social_harness.norms._internal import Fold, bundled_norm
from social_harness.runtime._config import MemberConfig

T = TypeVar("T")
Args = TypeVarTuple("Args")

# The most that is dealt with on the event loop.
NEW_CARDS_MAX = 32
OPERATIONS_MAX = 300_000  # in one visit to a step, or in reading one batch
BYSTANDER_SPEED = 4  # times as many bytes, for one who checks no signature and can read no field


class Envelope(NamedTuple):
    """A conversation's first batch, and the little that it shows at almost no cost."""

    first: Batch
    opener: Card | None
    """Its card is verified, but not yet its signature. None if even that much is malformed."""
    new_cards: int
    """How many of its cards we have yet to verify."""
    opening: Opening | None

    @property
    def expires(self) -> int | None:
        """A changed one breaks the opener's signature, and then we take no part anyway."""
        return self.opening.expires if self.opening else -1  # there is nothing in it to repeat


def read_envelope(first: Batch, config: MemberConfig) -> Envelope:
    """Find the opener's card, and verify no other."""
    signed = first.records[0].entry
    try:
        opening = decode(signed.body, Opening)
        for seat in opening.seats:
            if any(decode(grant.body, Grant).agent == signed.signer for grant in seat.card.grants[-1:]):
                opener = config.verify_card(seat.card)
                known = [config.verify_card.known(each.card) for each in opening.seats]
                return Envelope(first, opener, sum(not card for card in known), _sharing(opening, known))
    except Invalid:
        pass  # `unseal` will say why
    return Envelope(first, None, MEMBERS_MAX, None)


def _sharing(opening: Opening, known: Sequence[Card | None]) -> Opening:
    """The same opening, with our own copy of each known card, so that no conversation keeps another."""
    seats = zip(opening.seats, known, strict=True)
    return replace(opening, seats=tuple(Seat(card.chain, seat.key) if card else seat for seat, card in seats))


async def unseal(envelope: Envelope, config: MemberConfig) -> tuple[Log, Unsealed]:
    """Verify the opening and decrypt its terms, without looking into its norm. Raises `Invalid`."""

    def work() -> tuple[Log, Unsealed]:
        chain = Log(envelope.first.records[0], config.verify_card, envelope.opening)
        if chain.id != envelope.first.conversation:
            raise Invalid("the opening belongs to another conversation")
        return chain, unseal_opening(chain, config.identity)

    return await compute(envelope.new_cards > NEW_CARDS_MAX, work)


async def read_log(
    envelope: Envelope, config: MemberConfig, lost_until: float, may_keep: MayKeep
) -> VerifiedLog:
    """Evaluate the norm on the opening and on the rest of the batch. Raises `Invalid`."""
    identity = config.identity
    chain, unsealed = await unseal(envelope, config)
    # What a norm costs is known only once it is compiled, and that may be costly itself.
    unknown = chain.opener.agent != identity.card.agent and not bundled_norm(unsealed.terms.norm)
    replica = await compute(unknown, Replica, chain, identity, config.verify_card, unsealed)
    costly = size_of(envelope.first.records[1:]) > inline_bytes_max(replica.fold)
    return await compute(costly, VerifiedLog, envelope.first, replica, identity, lost_until, may_keep)


def inline_bytes_max(fold: Fold) -> int:
    """How many bytes of a conversation's entries can be judged on the event loop. Perhaps not even 0."""
    return -1 if fold.operations > OPERATIONS_MAX else OPERATIONS_MAX // max(fold.schema_breadth, 1)


def foreseeing(
    function: Callable[..., Exposure], fold: Fold, me: str
) -> Callable[[str | None, Mapping[str, Any]], Awaitable[Exposure]]:
    """`exposure` or `in_return` for one member's moves in one turn, kept off the loop if it is costly."""
    costly = fold.operations > OPERATIONS_MAX // 10  # a guess takes some ten times the work of a value
    return lambda act, fields: compute(costly, function, fold, me, act, fields)


async def compute(costly: bool, function: Callable[[*Args], T], *args: *Args) -> T:
    """Call `function`: at once, or if it is `costly`, in the current peer's thread for such work."""
    return await current_share().computing.run(function, *args) if costly else function(*args)
