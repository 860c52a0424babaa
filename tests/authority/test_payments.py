"""What cannot be undone is not done for a counterparty who has said that its own part failed."""

import anyio
import pytest

from social_harness import Harness, Identity, Move, Refused, Relay, audit
from tests.runtime.society import Ledger

LAMP = {"item": "a lamp", "list_price": 50}


class Shop:
    handles, reversible = ("deliver",), True

    def __init__(self, error=None):
        self.error = error

    async def apply(self, effect):
        if self.error:
            raise self.error


async def sells(turn):
    return Move("offer", price=40)


async def buys(turn):
    await anyio.sleep(10)
    return Move("accept")


@pytest.mark.parametrize(
    ("shop", "delivery", "payment"),
    [
        ([Shop()], "applied", "applied"),
        ([Shop(Refused("sold out"))], "declined", "in doubt"),
        ([Shop(RuntimeError("the courier did not answer"))], "in doubt", "in doubt"),
        ([], "declined", "in doubt"),
    ],
)
async def test_we_pay_only_if_the_sellers_report_says_applied(shop, delivery, payment):
    relay, ada, bo = Relay(), Identity.generate("Ada"), Identity.generate("Bo")
    purse = Ledger("pay", reversible=False)
    async with (
        Harness(ada, sells, relay=relay, contacts=[bo], effects=shop),
        Harness(bo, buys, relay=relay, contacts=[ada], effects=[purse]) as buyer,
    ):
        outcome = await buyer.run("alternating-offers", roles={"seller": "Ada"}, params=LAMP)
    assert outcome.reports == {"Ada": [("deliver", delivery)], "Bo": [("pay", payment)]}
    assert len(purse.applied) == (payment == "applied")
    assert ("Ada's part" in outcome.effects[0].why) == (payment != "applied")
    blamed = [finding.principal for finding in audit(outcome.transcript).findings]
    assert blamed == [ada.card.principal] * (delivery == "declined")


async def test_a_seller_who_no_longer_knows_its_offer_does_not_endorse_and_then_decline():
    relay, ada, bo = Relay(), Identity.generate("Ada"), Identity.generate("Bo")
    goods, purse = Ledger("deliver", reversible=False), Ledger("pay", reversible=False)
    async with Harness(bo, buys, relay=relay, contacts=[ada], effects=[purse]) as buyer:
        async with Harness(ada, sells, relay=relay, contacts=[bo], effects=[goods]):
            conversation = await buyer.start("alternating-offers", roles={"seller": "Ada"}, params=LAMP)
            await anyio.sleep(5)
        async with Harness(ada, sells, relay=relay, contacts=[bo], effects=[goods]):  # with no journal
            outcome = await conversation.outcome()
    assert outcome.reports["Ada"] == [("deliver", "declined")]
    assert (goods.applied, purse.applied) == ([], [])
