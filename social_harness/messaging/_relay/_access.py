"""Which cards a relay lets in.

A card that was valid at an opening may see that conversation through, or its expiry would leave the members
with different outcomes. So an expired card has a grace period, for as long as it follows some conversation.
It gets no new mail in that time, and opens nothing.
"""

from dataclasses import replace

from social_harness._errors import Invalid
from social_harness.identity import Card, Contacts

GRACE_S = 30 * 86400

_ISSUED_TOGETHER_S = 60  # a voucher is signed just before the card that carries it, so it ends just before


def objection_to(card: Card, admit: Contacts | None, at: float, *, following: bool) -> str | None:
    """Why this card may not be connected at that time, if there is a reason."""
    in_grace = following and card.expires <= at < card.expires + GRACE_S
    if admit is not None:
        judged = _with_vouchers_in_grace(card) if in_grace else card
        if not (admit.knows(judged, at) or _host_vouches(card, admit)) or admit.revoked(card, at):
            return f"this relay does not admit {card.principal}"
    return None if in_grace else expiry_of(card, at)


def expiry_of(card: Card, at: float) -> str | None:
    """The words that say that this card has expired, if it has."""
    try:
        card.check(at)
    except Invalid as error:
        return str(error)
    return None


def _host_vouches(card: Card, admit: Contacts) -> bool:
    """Whether this is a stand-in whose host may vouch for others.

    It is not enough that the host is admitted, since each of its stand-ins gets a quota of its own.
    """
    host = card.host and admit.get(card.host.principal)
    return bool(host and host.vouches)


def _with_vouchers_in_grace(card: Card) -> Card:
    """A voucher that lasted as long as the card shares its grace period. Revocations count as ever."""
    lasted = sorted(card.vouched_by(card.expires - _ISSUED_TOGETHER_S))
    return replace(card, vouchers=tuple((signer, card.expires + GRACE_S) for signer in lasted))
