"""An audit shows each cancellation that an opening carries, whatever the norm."""

import msgspec
import pytest

from social_harness import Harness, Identity, Principal, Relay, VirtualClock, audit
from social_harness.firewall import Cancellation
from social_harness.identity import Contacts
from social_harness.institutions import review, to_html

SLOT = "2030-03-05T15:00:00Z"
SENATE = Cancellation.of("senate", SLOT)


@pytest.fixture
def carry(tmp_path):
    """Gives Ada's identity and the transcript of a question of hers, which carries what `sign` gives."""

    async def ask(sign):
        relay, ada, bo = Relay(), Identity.generate("Ada"), Identity.generate("Bo")
        async with Harness(ada, relay=relay, contacts=[bo]) as harness:
            terms = {"roles": {"members": ["Bo"]}, "params": {"question": "Hello?"}}
            outcome = await harness.run("gather", attestations=sign(ada), **terms)
        outcome.transcript.save(path := tmp_path / "asked.jsonl")
        return ada, path

    return lambda sign: VirtualClock().run(lambda: ask(sign))


def test_the_audit_and_the_viewer_show_who_cancelled_what(carry, cli):
    ada, path = carry(lambda ada: [ada.sign(SENATE)])
    expected = [{"signer": ada.card.principal, "name": "Ada", "event": "senate", "start": SLOT}]
    assert audit(path).cancellations == cli("audit", path, "--json").json["cancellations"] == expected
    phrase = f"a cancellation, signed by Ada, of the event that starts at {SLOT}: “senate”"
    assert phrase in cli("audit", path).out and phrase in cli("audit", path, "--no-timeline").out
    assert phrase in to_html(review(path))


def test_a_signer_who_is_no_member_gets_the_auditors_name_for_it(carry):
    dean = Principal.generate("Dean")
    _, path = carry(lambda ada: [dean.sign(SENATE)])
    assert [each["name"] for each in audit(path).cancellations] == [dean.id]
    assert [each["name"] for each in audit(path, contacts=Contacts([dean])).cancellations] == ["Dean"]


def test_a_forged_cancellation_is_put_down_to_nobody(carry, cli):
    dean = Principal.generate("Dean")
    _, path = carry(lambda ada: [msgspec.structs.replace(ada.sign(SENATE), signer=dean.id)])
    assert [(each["signer"], each["name"]) for each in audit(path).cancellations] == [(None, None)]
    assert "with a bad signature" in cli("audit", path).out


def test_odd_values_are_shown_safely(carry, cli):
    _, path = carry(lambda ada: [ada.sign(Cancellation("<script>\x1b[2J", 2**62, 0))])
    printed, page = cli("audit", path), to_html(review(path))
    assert printed.code == 0 and "no valid time" in printed.out and "\x1b[2J" not in printed.out
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_an_opening_with_none_shows_none(carry):
    _, path = carry(lambda ada: [])
    assert audit(path).cancellations == [] and "cancellation" not in to_html(review(path)).lower()
