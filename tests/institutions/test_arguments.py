"""An argument of the wrong kind gets an error that says what to give, in each layer that an auditor uses."""

import pytest

from social_harness import Card, Contacts, Identity, InputError, Principal, Relay
from social_harness.institutions import Audit, monitor, review, to_html
from social_harness.norms import simulate

LAB = Principal.generate("Lab")
ADA = Identity.generate("Ada")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: LAB.agent(vouchers=LAB.vouch(LAB.id)), "even if there is only one"),
        (lambda: LAB.agent(vouchers=[LAB.vouch(LAB.id).line("voucher")]), "what `vouch` returns"),
        (lambda: Card.parse(None), "a card is a line of text"),
        (lambda: Contacts([ADA]).get(ADA.card), "`.principal`"),
        (lambda: Contacts([ADA])[ADA.card], "`.principal`"),
        (lambda: Contacts().add(ADA, 7), "a name is text"),
        (lambda: Relay(Contacts()), "a path or a postgresql:// URL"),
        (lambda: simulate("gather", members="3"), "members in a role, not '3'"),
        (lambda: monitor(review([])), "`review(transcripts).replays`"),
        (lambda: monitor(["meeting.jsonl"]), "`review(transcripts).replays`"),
        (lambda: to_html(Audit()), "even for one transcript"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_explained(mistake, advice):
    with pytest.raises(InputError) as caught:
        mistake()
    assert advice in f"{caught.value.cause} {caught.value.hint}"
