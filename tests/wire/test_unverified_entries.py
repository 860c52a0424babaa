"""An entry whose signature is checked later is held to the limits on size at once."""

import pytest
from msgspec.structs import replace

from social_harness import Invalid, Relay
from social_harness.messaging import Record
from social_harness.messaging._internal import ENTRY_BYTES_MAX, Log
from tests.relay.talk import opening, people, say


@pytest.mark.parametrize(
    ("pad", "why"),
    [
        (lambda entry: replace(entry, signature=bytes(100_000)), "signature"),
        (lambda entry: replace(entry, body=entry.body + " " * ENTRY_BYTES_MAX), "at most"),
    ],
    ids=["signature", "body"],
)
def test_a_padded_entry_is_refused_though_its_signature_is_not_checked(pad, why):
    (ada,) = people(1)
    opened = opening(Relay().key, ada)
    log, entry = Log(Record(0, opened)), say(ada, opened)
    with pytest.raises(Invalid, match=why):
        log.extend(Record(0, pad(entry)), verify=False)
    log.extend(Record(0, entry), verify=False)
    assert len(log) == 2
