"""What `trade.py` wrote opens whole, and its harnesses carry on."""

import json
from contextlib import asynccontextmanager, closing
from decimal import Decimal

import anyio
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from social_harness import Identity, Move, Norm, Policy, Relay, VirtualClock, audit
from social_harness.institutions import provenance
from tests.attachments.town import needs_cipher
from tests.formats.make import SOON, START
from tests.formats.trade import PAPER, Books, a2a_client, member, obliging, purchase, question, served
from tests.identity.test_signers import MockKms
from tests.relay.conftest import has_postgres  # noqa: F401
from tests.relay.services import Postgres

NOTES = "12.50 for: On the habits of herons"


def test_a_norm_and_a_policy_of_version_2(trade):
    norm, policy = Norm.load(trade / "review.toml"), Policy.load(trade / "ivy.toml")
    assert (norm.version, norm.hash) == (2, (trade / "review.hash").read_text().strip())
    assert [(limit.do, limit.total) for limit in policy.limits] == [("pay", 1000)]
    assert (policy.version, policy.facts["address"].value) == (2, "14 Mill Lane, Leeds")


def test_the_key_file_of_an_agent_whose_key_is_with_a_signer(trade):
    kms = MockKms(0)
    kms.key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex((trade / "signer.secret").read_text()))
    kms.public_key = kms.key.public_key().public_bytes_raw()
    assert Identity.load(trade / "signed-elsewhere.key", signer=kms).card.name == "Jo"


def test_transcripts_with_an_attachment_and_of_threads(trade):
    for name, version in ("review", 2), ("thread", 1), ("left", 1):
        report = audit(path := trade / f"{name}.jsonl")
        assert (report.sound, report.complete, report.end) == (True, True, "done")
        assert json.loads(path.read_text().splitlines()[0])["version"] == version
    (trade / "paper.txt").write_bytes(PAPER)
    [found] = provenance(trade / "review.jsonl", trade / "paper.txt")
    assert (found.member, found.field) == (Identity.load(trade / "ivy.key").card.principal, "paper")


@asynccontextmanager
async def restarted(trade, seller=obliging, books=None):
    with closing(Relay(trade / "relay.db")) as relay:
        async with (
            member(trade, "ivy", relay, books=books) as ivy,
            member(trade, "shop", relay, seller) as shop,
        ):
            yield ivy, shop


@pytest.mark.slow
@needs_cipher
def test_open_conversations_end_within_what_was_spent_and_reserved(trade):
    """Of Ivy's 1000, 600 is spent, 50 was being paid, and 300 is reserved for her offer."""

    async def main():
        books, go_on = Books(), anyio.Event()

        async def seller(turn):
            if turn.history:
                await go_on.wait()
            return Move("accept") if turn.history else await obliging(turn)

        async with restarted(trade, seller, books) as (ivy, _):
            assert [(await ivy.run(**purchase(price))).end for price in (51, 49)] == ["no_deal", "agreed"]
            go_on.set()
            outcomes = [await anext(ivy.outcomes()) for _ in range(3)]
        [review] = [each for each in outcomes if each.norm == "review"]
        assert (review.params["fee"], review.history[0].fields["notes"]) == (Decimal("12.50"), NOTES)
        assert sorted(books.paid) == [49, 50, 300]

    VirtualClock(SOON).run(main)


@pytest.mark.slow
def test_threads_are_recalled_and_one_that_was_left_stays_so(trade):
    async def main():
        async with restarted(trade) as (ivy, _):
            tuesday, left = (audit(trade / f"{name}.jsonl").conversation for name in ("thread", "left"))
            assert (await ivy.multicast(["Shop"], "Wednesday", continues=tuesday)).values == {
                "Shop": "Heard: Monday Tuesday"
            }
            assert (await ivy.multicast(["Shop"], "Still more", continues=left)).outcome.left == ["Shop"]

    VirtualClock(SOON).run(main)


@pytest.mark.slow
def test_a_gateway_knows_a_repeated_message_and_its_thread(trade):
    pytest.importorskip("a2a")

    async def main():
        async with restarted(trade) as (_, shop), a2a_client(shop, trade) as call:
            for id, answer in ("second", "Heard: When do you open?"), ("first", "Heard:"):
                task = (await call("SendMessage", message=question(id, "When do you open?")))["task"]
                assert task["artifacts"][0]["parts"][0]["text"] == answer

    VirtualClock(SOON).run(main)


@pytest.mark.slow
@pytest.mark.realtime
@pytest.mark.usefixtures("has_postgres")
@needs_cipher
async def test_a_relay_store_in_postgres_hands_over_an_attachment(trade):
    with Postgres() as server:
        server.sql((trade / "relay.sql").read_text())
        async with served(trade, "shop", server.url(), START.timestamp) as shop:
            with anyio.fail_after(30):
                outcome = await anext(shop.outcomes())
    assert outcome.history[0].fields["notes"] == NOTES
