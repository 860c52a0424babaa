"""Agent cards: the chain of signed grants from a principal down to one agent.

A principal is a person or organisation, known by its key. It signs a grant that names an agent's key, the
norms in which that agent may act for it (its scopes), and an expiry. The agent may sign a further grant to a
sub-agent, with no more scopes and no later expiry. A card is that chain of grants, together with any
vouchers, in which other principals answer for this one.

A card travels as a `Chain`, which anyone could have made up. `Card.verify` checks the chain offline and
returns a `Card`, so code that holds a `Card` need not check signatures again. That proves only whose key the
agent speaks for. `Card.check` says whether the card is still valid, and `Contacts` says who the principal is
and whether a key has been revoked.

A stand-in is a principal whose key another agent, its host, holds for a guest. Its first grant carries the
host's signed word for that. Both have then signed it, so nobody else can remove the mark or put it on a card.
"""

import sys
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec import Meta

from social_harness._errors import InputError, Invalid
from social_harness._json import Wire
from social_harness._times import stamp
from social_harness.identity._keys import Signed, Statement, from_line, public_key, to_line

DELEGATIONS_MAX = 4
ISSUED_BEFORE = "issued-before:"
VOUCHERS_MAX = 4
_CACHED_BYTES_MAX = 4096  # of one chain; a usual grant takes about 400

Seconds = Annotated[int, Meta(ge=0, le=253402300799)]  # since 1970, up to the year 9999
Name = Annotated[str, Meta(min_length=1, max_length=64)]

_PROBE = X25519PrivateKey.from_private_bytes(bytes(32))  # only to try out other keys; it guards nothing


class Grant(Statement, frozen=True):
    """One link of a card: the signer lets `agent` act for `principal` in the norms that `scopes` names."""

    purpose = "grant"
    principal: str
    agent: str
    encryption_key: bytes
    name: Name
    scopes: Annotated[tuple[Name, ...], Meta(max_length=32)]
    issued: Seconds
    expires: Seconds
    host: Signed | None = None  # a `Hosting`, in the first grant of a stand-in


class Voucher(Statement, frozen=True):
    """The signer answers for this principal, so those who trust the signer to vouch may let it in."""

    purpose = "voucher"
    principal: str
    expires: Seconds


class Revocation(Statement, frozen=True):
    """From `effective` on, `key` and everything delegated from it no longer speak for the signer.

    A principal that has lost its agents' ids writes `ISSUED_BEFORE` and a time in place of a key. It is not a
    new field, so that the first release can still read it, though there it matches no key.
    """

    purpose = "revocation"
    key: str
    effective: Seconds


class Chain(Wire, frozen=True):
    """A card as it travels: its signed grants and vouchers. `Card.verify` checks one, and gives the card."""

    grants: tuple[Signed, ...]
    vouchers: tuple[Signed, ...] = ()


class Hosting(Statement, frozen=True):
    """The agent of this `card` holds the key of `principal`, which is a stand-in."""

    purpose = "hosting"
    principal: str
    card: Chain


@dataclass(frozen=True)
class Card:
    """An agent's verified public keys, and the proof of whom it acts for.

    `principal` and `agent` are the ids of keys, and `name` is only what the card claims. `issued` and
    `expires` are seconds since 1970, and a renewal moves only the latter. `str(card)` is one line to give to
    others. If the principal is a stand-in, `host` is the card of the agent that holds its key.
    """

    principal: str
    agent: str
    name: str
    scopes: frozenset[str]
    issued: int
    expires: int
    encryption_key: bytes = field(repr=False)
    lineage: tuple[str, ...] = field(repr=False)  # every key down to the agent's, a host's first
    vouchers: tuple[tuple[str, int], ...] = field(repr=False)  # who vouches, and until when
    chain: Chain = field(repr=False)
    host: "Card | None" = field(default=None, repr=False)

    @classmethod
    def verify(cls, chain: Chain) -> Self:
        """Check a chain of grants, and return the card that it proves.

        Raises `Invalid` unless each grant is signed by the agent of the one before it, and only narrows that
        one. Expiry is left to `check`.
        """
        return cls._verify(chain, of_host=False)

    @classmethod
    def _verify(cls, chain: Chain, *, of_host: bool) -> Self:
        if not 0 < len(chain.grants) <= DELEGATIONS_MAX or len(chain.vouchers) > VOUCHERS_MAX:
            raise Invalid(f"a card has 1 to {DELEGATIONS_MAX} grants and at most {VOUCHERS_MAX} vouchers")
        grants = [signed.verify(Grant) for signed in chain.grants]
        principal = chain.grants[0].signer
        last = grants[-1]
        lineage = (principal, *(grant.agent for grant in grants))
        if tuple(signed.signer for signed in chain.grants) != lineage[:-1]:
            raise Invalid("a grant is not signed by the agent before it")
        if any(grant.principal != principal for grant in grants):
            raise Invalid("a grant is for another principal")
        for wide, narrow in pairwise(grants):
            if not _covers(wide.scopes, narrow.scopes) or narrow.expires > wide.expires:
                raise Invalid("a delegation widens its scopes or outlasts its parent")
        public_key(last.agent)  # raises if the key is unusable
        try:  # otherwise one member's card could stop everyone else from sealing anything
            _PROBE.exchange(X25519PublicKey.from_public_bytes(last.encryption_key))
        except ValueError:
            raise Invalid("the card's encryption key is unusable") from None
        vouchers = [(signed.signer, signed.verify(Voucher)) for signed in chain.vouchers]
        if any(voucher.principal != principal for _, voucher in vouchers):
            raise Invalid("a voucher is for another principal")
        if any(grant.host for grant in (grants if of_host else grants[1:])):
            raise Invalid("only a card's first grant can name a host, and a host cannot be a stand-in")
        host = cls._host_of(grants[0])
        return cls(
            principal=principal,
            agent=last.agent,
            name=last.name,
            scopes=frozenset(last.scopes),
            issued=grants[0].issued,  # the principal's word, which no sub-agent can move
            expires=last.expires,
            encryption_key=last.encryption_key,
            lineage=(*host.lineage, *lineage) if host else lineage,
            vouchers=tuple((signer, voucher.expires) for signer, voucher in vouchers),
            chain=chain,
            host=host,
        )

    @classmethod
    def _host_of(cls, grant: Grant) -> Self | None:
        """The host that a first grant names, if any. Raises `Invalid` unless that host answers for it."""
        if grant.host is None:
            return None
        hosting = grant.host.verify(Hosting)
        host = cls._verify(hosting.card, of_host=True)
        if (grant.host.signer, hosting.principal) != (host.agent, grant.principal):
            raise Invalid("the host that it names has not signed for this stand-in")
        if not _covers(host.scopes, grant.scopes) or grant.expires > host.expires:
            raise Invalid("a stand-in widens its host's scopes or outlasts its host")
        return host

    @classmethod
    def parse(cls, line: str) -> Self:
        """Read and verify the line that `str(card)` wrote. Raises `InputError` if it is damaged."""
        try:
            return cls.verify(from_line("card", line, Chain))
        except Invalid as error:
            raise InputError(str(error), hint="ask its owner to send the whole line again") from None

    def __str__(self) -> str:
        return to_line("card", self.chain)

    def check(self, at: float, scope: str | None = None) -> None:
        """Check that the card may be used `at` that time and, if `scope` names a norm, in that norm.

        Raises `Invalid` if it has expired, or does not cover the norm.
        """
        if at >= self.expires:
            raise Invalid(f"the card of {self.name!r} expired at {stamp(self.expires)}")
        if scope is not None and not _covers(self.scopes, [scope]):
            raise Invalid(f"the card of {self.name!r} does not cover {scope!r}")

    def vouched_by(self, at: float) -> set[str]:
        """The ids of the principals whose vouchers on this card have not expired `at` that time."""
        return {signer for signer, expires in self.vouchers if at < expires}


class CardVerifier:
    """`Card.verify`, with a cache of the last `cards_max` cards that it verified. Threads may share one.

    Anyone can pad a valid grant to a megabyte, so a large chain is verified each time and never kept.
    """

    def __init__(self, cards_max: int) -> None:
        self._cards: OrderedDict[Chain, Card] = OrderedDict()
        self._cards_max = cards_max

    def __call__(self, chain: Chain) -> Card:
        return self._cards.get(chain) or self._verify(chain)

    def known(self, chain: Chain) -> Card | None:
        """The card if it is in the cache, and otherwise None. No signature is checked."""
        return self._cards.get(chain)

    def _verify(self, chain: Chain) -> Card:
        card = Card.verify(chain)
        if sum(sys.getsizeof(each.body) for each in (*chain.grants, *chain.vouchers)) <= _CACHED_BYTES_MAX:
            self._cards[chain] = card
            if len(self._cards) > self._cards_max:
                self._cards.popitem(last=False)
        return card


def _covers(wide: Collection[str], narrow: Collection[str]) -> bool:
    """Whether the scopes `wide` allow all that `narrow` does. "*" stands for every norm."""
    return "*" in wide or set(narrow) <= set(wide)
