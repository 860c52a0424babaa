"""Cards that follow others: the same keys for longer, new keys, and the revocations that go with them."""

from collections.abc import Iterable
from copy import copy
from datetime import datetime

from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness.identity._cards import ISSUED_BEFORE, VOUCHERS_MAX, Card, Chain, Grant, Voucher
from social_harness.identity._holders import Identity, Principal
from social_harness.identity._keys import Signed

LIFETIME_S = 365 * 86_400


def renewed(principal: Principal, identity: Identity) -> Identity:
    """The same keys, scopes and vouchers, with a card that lasts a year from now, if that is longer."""
    card = identity.card
    if card.lineage != (principal.id, card.agent):
        hint = "ask whoever issued it, or run `social-harness id rotate`"
        raise InputError(f"the card of {card.name!r} was not signed with this principal's key", hint=hint)
    return _regranted(principal, identity, expires=max(card.expires, int(now()) + LIFETIME_S))


def successor(principal: Principal, old: Card | None, issued: int = 0) -> Identity:
    """An agent with new keys, which takes over the vouchers of the `old` card.

    Contacts keep the card that was issued last. So even if our clock is wrong, the new one is dated no
    earlier than the old one, or than `issued`.
    """
    old = old if old and old.principal == principal.id else None
    identity = principal.agent(vouchers=old.chain.vouchers if old else ())
    return _regranted(principal, identity, issued=max(identity.card.issued, issued, old.issued if old else 0))


def vouched(identity: Identity, vouchers: Iterable[Signed]) -> Identity:
    """The same agent, with these vouchers added to its card.

    Of each signer's vouchers, the one that lasts longest is kept. If there are still too many for a card,
    those that expire first are dropped. Vouchers lie outside the grants, so this needs no key.
    """
    chain = identity.card.chain
    by_expiry = sorted(
        [*chain.vouchers, *vouchers], key=lambda each: (each.verify(Voucher).expires, each.signer)
    )
    longest = {each.signer: each for each in by_expiry}
    kept = [each for each in dict.fromkeys(by_expiry) if longest[each.signer] == each][-VOUCHERS_MAX:]
    if set(kept) == set(chain.vouchers):
        return identity
    return _with_chain(identity, Chain(chain.grants, tuple(kept)))


def revoke_older(principal: Principal, issued: int, effective: datetime | None = None) -> Signed:
    """A revocation of every agent whose card was issued before that time, however often it is renewed."""
    return principal._revoke(f"{ISSUED_BEFORE}{issued}", effective)


def revoke_key(principal: Principal, key: str) -> Signed:
    """A revocation of a key by its id. For another principal's, it takes back our vouchers."""
    return principal._revoke(key, None)


def _regranted(principal: Principal, identity: Identity, **changes: int) -> Identity:
    chain = identity.card.chain
    grant = replace(chain.grants[0].verify(Grant), **changes)
    return _with_chain(identity, Chain((principal.sign(grant),), chain.vouchers))


def _with_chain(identity: Identity, chain: Chain) -> Identity:
    twin = copy(identity)
    twin.card = Card.verify(chain)
    return twin
