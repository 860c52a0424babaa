"""A claim: what one principal says about one subject, signed so that anyone can pass it on."""

import unicodedata
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta

from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.identity import Card, Chain, Signed, Statement

SUBJECT_CHARS_MAX = 200
VALUE_CHARS_MAX = 1000
CLAIM_BYTES_MAX = 16_384
SCOPE = "claims"  # a card that is limited to some norms does not speak for its principal on everything


class Claim(Statement, frozen=True):
    """Replaces whatever the card's principal said about `subject` before. No value is a retraction."""

    purpose = "claim"
    subject: Annotated[str, Meta(max_length=SUBJECT_CHARS_MAX)]
    value: Annotated[str, Meta(max_length=VALUE_CHARS_MAX)] | None
    at_ms: Annotated[int, Meta(ge=0, le=253402300799_000)]
    card: Chain


class Verified(NamedTuple):
    """A claim whose signature and card have been checked."""

    signed: Signed
    claim: Claim
    card: Card

    @property
    def order(self) -> tuple[int, bytes]:
        """Sorts claims by date. The signature breaks ties, so that the order of arrival never matters."""
        return self.claim.at_ms, self.signed.signature


@lru_cache(maxsize=1024)
def verify(data: bytes) -> Verified:
    """Raises `Invalid` unless this is a claim signed by the agent whose card it carries."""
    if len(data) > CLAIM_BYTES_MAX:
        raise Invalid(f"the claim is over the limit of {CLAIM_BYTES_MAX:,} bytes")
    signed = decode(data, Signed)
    claim = signed.verify(Claim)
    card = Card.verify(claim.card)
    if card.agent != signed.signer:
        raise Invalid("the claim carries another agent's card")
    if not 0 < len(plain(claim.subject)) <= SUBJECT_CHARS_MAX:  # so that every stored subject can be recalled
        raise Invalid("the claim's subject is blank or too long")
    if claim.value is not None and not plain(claim.value):
        raise Invalid("the claim's value is blank")
    card.check(claim.at_ms / 1000, SCOPE)
    return Verified(signed, claim, card)


def plain(text: str) -> str:
    """The spelling by which subjects and values are compared, whatever their case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
