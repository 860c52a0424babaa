"""Layer 1: who is speaking, and for whom."""

from social_harness.identity._cards import Card
from social_harness.identity._contacts import Contacts
from social_harness.identity._holders import Identity, Principal
from social_harness.identity._keys import Signed
from social_harness.identity._signers import Signer

__all__ = ["Card", "Contacts", "Identity", "Principal", "Signed", "Signer"]
