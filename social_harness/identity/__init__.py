"""Layer 1: who is speaking, and for whom."""

from social_harness.identity._cards import Card, Chain
from social_harness.identity._contacts import Contact, Contacts
from social_harness.identity._holders import Identity, Principal
from social_harness.identity._keys import Signed, Statement
from social_harness.identity._signers import Signer

__all__ = [
    "Card",
    "Chain",
    "Contact",
    "Contacts",
    "Identity",
    "Principal",
    "Signed",
    "Signer",
    "Statement",
]
