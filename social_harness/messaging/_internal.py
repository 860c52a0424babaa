"""What the other packages may use of `messaging`, beside its public names. It is no promise to users."""

from social_harness.messaging._entries import (
    ENTRY_BYTES_MAX,
    MEMBERS_MAX,
    Entry,
    Milliseconds,
    Opening,
    Receipt,
    Seat,
    conversation_of,
)
from social_harness.messaging._log import Log
from social_harness.messaging._sealing import ConversationKey, commitment, seal, unseal

__all__ = [
    "ENTRY_BYTES_MAX",
    "MEMBERS_MAX",
    "ConversationKey",
    "Entry",
    "Log",
    "Milliseconds",
    "Opening",
    "Receipt",
    "Seat",
    "commitment",
    "conversation_of",
    "seal",
    "unseal",
]
