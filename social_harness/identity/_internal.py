"""What the other packages may use of `identity`, beside its public names. It is no promise to users."""

from social_harness.identity._approval import Approval, PartialApproval, check_approval
from social_harness.identity._cards import CardVerifier, Grant, Seconds, Voucher
from social_harness.identity._contacts import Known, contact_names, counts_as, host_of
from social_harness.identity._holders import check_signer, derived_secret, signs_at_once
from social_harness.identity._keyfile import KeyDamaged, KeyLocked
from social_harness.identity._keys import (
    DID_KEY,
    Key,
    Random,
    fingerprint,
    public_key,
    signed_body,
)
from social_harness.identity._renewal import renewed, revoke_key, revoke_older, successor, vouched
from social_harness.identity._stand_ins import stand_in

__all__ = [
    "DID_KEY",
    "Approval",
    "CardVerifier",
    "Grant",
    "Key",
    "KeyDamaged",
    "KeyLocked",
    "Known",
    "PartialApproval",
    "Random",
    "Seconds",
    "Voucher",
    "check_approval",
    "check_signer",
    "contact_names",
    "counts_as",
    "derived_secret",
    "fingerprint",
    "host_of",
    "public_key",
    "renewed",
    "revoke_key",
    "revoke_older",
    "signed_body",
    "signs_at_once",
    "stand_in",
    "successor",
    "vouched",
]
