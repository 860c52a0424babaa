"""A proof of a fork convicts a relay before anyone, so none may be made out of honest receipts."""

import pytest
from msgspec.structs import replace

from social_harness import Invalid
from social_harness.identity._keys import Key
from social_harness.messaging import Batch, Fork, Record
from social_harness.messaging._internal import Receipt, next_head
from tests.relay.talk import id_of, opening, people, say

(ADA,) = people(1)
RELAY = Key()
OPENED = opening(RELAY.id, ADA)
A, B, C = (say(ADA, OPENED) for _ in range(3))


def batch(*entries, seq=0, relay=RELAY, opened=OPENED):
    """The log of these entries from `seq` on, as a relay would send it."""
    records, heads = [Record(1000, entry) for entry in (opened, *entries)], [""]
    for place, record in enumerate(records):
        heads.append(next_head(heads[-1], place, record))
    receipt = relay.sign(Receipt(id_of(opened), len(entries), heads[-1]))
    return Batch(0, id_of(opened), 1, seq, heads[seq], tuple(records[seq:]), receipt)


PROOF = Fork.between(batch(A), batch(B, C))


@pytest.mark.parametrize("other", [batch(B), batch(B, A), batch(B, C, seq=2)], ids=range(3))
def test_two_histories_convict_their_relay(other):
    assert Fork.between(batch(A), other).verify() == Fork.between(other, batch(A)).verify() == RELAY.id


@pytest.mark.parametrize(
    "other",
    [batch(A), batch(A, B), batch(A, B, C, seq=3), batch(B, C, A, seq=3), batch(B, relay=Key())],
    ids=["the same", "longer", "further on", "too far on to tell", "another relay"],
)
def test_no_proof_is_made_from_logs_that_could_both_be_true(other):
    assert Fork.between(batch(A), other) is None


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"shorter": batch(B).receipt}, "the receipts agree"),
        ({"longer": batch(A, C).receipt}, "do not lead"),
        ({"shorter": batch().receipt}, "do not lead"),
        ({"links": ()}, "do not lead"),
        ({"links": ((1001, C.digest().hex()),)}, "do not lead"),
        ({"shorter": batch(A, relay=Key()).receipt}, "two relays"),
        ({"shorter": batch(A, opened=opening(RELAY.id, ADA)).receipt}, "two conversations"),
        ({"shorter": replace(batch(A, relay=Key()).receipt, signer=RELAY.id)}, "does not verify"),
    ],
)
def test_a_false_proof_convicts_nobody(change, why):
    with pytest.raises(Invalid, match=why):
        replace(PROOF, **change).verify()
