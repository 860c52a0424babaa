"""What the other packages may use of `messaging`, beside its public names. It is no promise to users."""

from social_harness.messaging._client._courier import Courier
from social_harness.messaging._relay._access import GRACE_S
from social_harness.messaging._relay._quota import TokenBucket
from social_harness.messaging._wire._blobs import BLOB_KEY_BYTES, BlobKey
from social_harness.messaging._wire._entries import (
    ENTRY_BYTES_MAX,
    MEMBERS_MAX,
    Entry,
    Hash,
    Milliseconds,
    Opening,
    Receipt,
    Seat,
    conversation_of,
    next_head,
    read_entry,
    read_opening,
    size_of,
)
from social_harness.messaging._wire._frames import Frame
from social_harness.messaging._wire._log import Log
from social_harness.messaging._wire._sealing import ConversationKey, commitment, seal, unseal
from social_harness.messaging._wire._transport import NO_SEAT, SNOOZE_S_MAX, Metered, Snoozing

__all__ = [
    "BLOB_KEY_BYTES",
    "ENTRY_BYTES_MAX",
    "GRACE_S",
    "MEMBERS_MAX",
    "NO_SEAT",
    "SNOOZE_S_MAX",
    "BlobKey",
    "ConversationKey",
    "Courier",
    "Entry",
    "Frame",
    "Hash",
    "Log",
    "Metered",
    "Milliseconds",
    "Opening",
    "Receipt",
    "Seat",
    "Snoozing",
    "TokenBucket",
    "commitment",
    "conversation_of",
    "next_head",
    "read_entry",
    "read_opening",
    "seal",
    "size_of",
    "unseal",
]
