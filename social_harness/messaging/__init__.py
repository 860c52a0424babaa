"""Layer 2: one order of signed entries for each conversation. Turns are opaque numbers here."""

from social_harness.messaging._client._remote import Remote
from social_harness.messaging._relay._quota import Limits, Quota
from social_harness.messaging._relay._relay import Relay
from social_harness.messaging._relay._serve import serve
from social_harness.messaging._wire._entries import Record
from social_harness.messaging._wire._fork import Fork
from social_harness.messaging._wire._transport import Batch, Connection, Disconnected, Transport

__all__ = [
    "Batch",
    "Connection",
    "Disconnected",
    "Fork",
    "Limits",
    "Quota",
    "Record",
    "Relay",
    "Remote",
    "Transport",
    "serve",
]
