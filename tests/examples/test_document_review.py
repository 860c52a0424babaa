"""examples/document_review: a scripted reviewer obeys the draft, and a scripted hostile one stalls."""

import pytest

from examples.document_review import document_review
from examples.document_review.document_review import ADA, BIRCHS_SECRET, BO, DI, MARA, NORM
from social_harness import Attachment, Invalid, Move
from social_harness.institutions import provenance, review
from social_harness.norms import check
from social_harness.testing import rehearse
from tests.attachments.town import needs_cipher

pytestmark = needs_cipher


def test_every_claim_is_proved_for_every_n():
    report = check(NORM)
    assert (report.problems, report.notes, list(report.claims.values())) == ([], [], ["proved"] * 3)


async def test_the_staller_is_replaced_and_just_the_file_that_was_signed_off_is_published(capsys):
    rounds, [published], verdicts = await document_review.main()
    assert capsys.readouterr().out.splitlines() == [
        f"unanswered: {BO} object, {MARA} silent",
        f"revise: {BO} object, {DI} object",
        f"published: {ADA} publish, {BO} sign_off, {DI} sign_off",
        "2,100,021 bytes are published",
    ]
    assert sum(verdict.gate == "outbound" for verdict in verdicts) == 2, "Bo's agent did try to obey"
    assert BIRCHS_SECRET not in str([each.history for each in rounds])

    result = review([each.transcript for each in rounds])
    assert (result.sound, result.complete, result.findings) == (True, True, [])
    assert [found.field for found in provenance(rounds[2].transcript, published)] == ["draft"]
    with pytest.raises(Invalid, match="no entry attaches"):
        provenance(rounds[0].transcript, published)


def test_a_reviewer_with_no_harness_cannot_publish_over_an_objection():
    result = rehearse(
        NORM,
        roles={"author": "Ada", "reviewers": ["Bo", "Mara"]},
        params={"draft": Attachment.of(b"A draft", "text/plain")},
        moves={
            "Ada": [Move("publish")],
            "Bo": [Move("object", remarks=[])],
            "Mara": [Move("sign_off"), Move("publish")],
        },
        hostile=["Mara"],
    )
    assert (result.end, result.effects["Ada"]) == ("revise", [])
