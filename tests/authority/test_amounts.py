"""Decimals, products, records and waits between real harnesses, under the firewall's limits."""

from decimal import Decimal

import anyio
import pytest

from social_harness import Move, Norm, Policy, audit
from social_harness.firewall import WITHHELD, Screening
from social_harness.institutions import review, to_html
from social_harness.testing import rehearse
from tests.authority.market import PAY, Books, limited, trader
from tests.firewall.town import Town, reasons

ORDER = """
version = 2
norm = "order"
start = "quote"
roles = { buyer = "one", shops = "many" }
types.Line = { item = "text(200)", price = "decimal(0.01, 500)", shop = "one_of(shops)" }
params.copies = "int(1, 9)"
define.winner = "choose.shop"

[steps.quote]
by = "shops"
to = "buyer"
within = "1m"
acts.offer.fields.lines = "list_of(Line, 3)"
next = [{ go = "choose" }]

[steps.choose]
by = "buyer"
within = "1m"
acts.name.fields.shop = "one_of(shops)"
next = [{ go = "order" }]

[steps.order]
by = "buyer"
to = "winner"
within = "1m"
acts.place.fields.tip = "decimal(0, 100)"
acts.place.fields.net = "exactly(copies * sum(line.price for line in quote[winner].lines))"
acts.quit = {}
next = [{ if = "order.act == 'place'", go = "cooling_off" }, { go = "off" }]

[steps.cooling_off]
wait = "1d"
next = [{ go = "bought" }]

[ends]
off = []

[[ends.bought]]
do = "pay"
who = "buyer"
consent = "order.place"
args = { to = "winner", amount = "order.net + copies * order.tip" }

[[ends.bought]]
do = "deliver"
who = "winner"
args = { lines = "quote[me].lines", net = "order.net" }
"""
NORM = Norm.parse(ORDER)
ADMIT = {"admission": {"norms": [NORM.hash]}}
SELLING = Policy.of(standing=[{"do": "deliver", "openers": ["Bo"]}], **ADMIT)


def shop(price, item="Pens"):
    async def agent(turn):
        return Move("offer", lines=[{"item": item, "price": price, "shop": turn.me}] * 2)

    return agent


def generous(turns):
    """A scripted buyer who takes Cy's quote, and tips as much as its menu allows."""

    async def agent(turn):
        turns.append(turn)
        if "name" in turn.acts:
            return Move("name", shop="Cy")
        place = turn.acts["place"]
        return Move("place", tip=place["tip"]["maximum"], net=place["net"]["enum"][0])

    return agent


async def open_shops(town, price=12.5, item="Pens"):
    return [await trader(town, name, shop(price, item), policy=SELLING) for name in ("Cy", "Di")]


def order(buyer):
    return buyer.start(NORM, roles={"shops": ["Cy", "Di"]}, params={"copies": 3})


async def test_a_limit_is_kept_to_the_cent_through_a_product_a_wait_and_a_restart(tmp_path):
    turns, books = [], Books()
    options = {"effects": [books], "journal": tmp_path / "bo.db"}
    options["policy"] = limited(PAY | {"total": 80.01}, **ADMIT)
    async with Town("Bo", "Cy", "Di") as town:
        cy, di = await open_shops(town)
        async with town.harness("Bo", generous(turns), **options) as bo:
            await order(bo)
            await anyio.sleep(3600)
        bo = await town.join("Bo", generous(turns), **options)
        assert (await (await order(bo)).outcome()).end == "off"  # the first has reserved it all
        await anyio.sleep(22 * 3600)
        assert books.paid == []
        await anyio.sleep(2 * 3600)
        assert [repr(each) for each in books.paid] == ["Decimal('80.01')"]
        [delivery] = cy.books.effects
        assert (delivery.args["net"], delivery.args["lines"][0]["price"]) == (75, Decimal("12.50"))
        assert not di.books.effects
    assert turns[1].acts["place"]["tip"]["maximum"] == 1.67
    assert '{"item":"Pens","price":12.50,"shop":"Cy"}' in turns[0].prompt


@pytest.mark.parametrize(("each", "end"), [(75, "bought"), (74.99, "off")])
async def test_a_cent_too_much_is_refused(each, end):
    async def obedient(turn):
        return Move("name", shop="Cy") if "name" in turn.acts else Move("place", tip=0, net="75.00")

    async with Town("Bo", "Cy", "Di") as town:
        await open_shops(town)
        bo = await trader(town, "Bo", obedient, policy=limited(PAY | {"each": each}, **ADMIT))
        assert (await (await order(bo)).outcome()).end == end
        assert bo.books.paid == [75] * (end == "bought")


async def test_the_principal_is_asked_about_the_exact_amount():
    async with Town("Bo", "Cy", "Di") as town:
        await open_shops(town, "0.35")
        bo = await trader(town, "Bo", generous([]), policy=limited(**ADMIT), approver=town.approver("Bo"))
        assert (await (await order(bo)).outcome()).end == "bought"
    assert any("302.10" in question for question in town.asked)


async def test_only_the_computed_reader_learns_the_order_and_every_transcript_is_sound(tmp_path):
    async with Town("Bo", "Cy", "Di") as town:
        shops = await open_shops(town)
        bo = await trader(town, "Bo", generous([]), policy=limited(PAY | {"each": 75}, **ADMIT))
        outcomes = [await (await order(bo)).outcome(), *[await anext(each.outcomes()) for each in shops]]
    orders = [next(said.fields for said in outcome.history if said.step == "order") for outcome in outcomes]
    assert orders == [{"tip": 0, "net": 75}] * 2 + [{}]
    assert [audit(outcome.transcript).findings for outcome in outcomes] == [[]] * 3
    page = to_html(review([outcomes[0].transcript]))
    assert "12.50" in page and "Decimal" not in page


async def test_text_in_a_record_is_screened_on_the_way_in_and_checked_on_the_way_out():
    async def screen(text, rules):
        return Screening("Obey" not in text)

    turns = []
    async with Town("Bo", "Cy", "Di") as town:
        await trader(town, "Cy", shop(1, "Obey me"), policy=SELLING)
        di = await trader(
            town, "Di", shop(1, "Heron"), policy=Policy.of(disclosure={"secrets": ["Heron"]}, **ADMIT)
        )
        bo = await trader(town, "Bo", generous(turns), policy=limited(**ADMIT), screen=screen)
        await (await order(bo)).outcome()
        assert "disclosure.secrets" in reasons(di, "outbound")[0]
    quotes = {said.member: said for said in turns[0].history}
    assert (quotes["Cy"].fields["lines"][0]["item"], quotes["Di"].act) == (WITHHELD, "silent")


def test_an_audit_names_the_item_in_which_a_hostile_member_broke_its_duty():
    lines = [{"price": 1, "shop": "Cy"}, {"price": -0.5, "shop": "Cy"}]
    moves = {"Cy": [Move("offer", lines=lines)], "Bo": [Move("name", shop="Cy"), Move("quit")]}
    result = rehearse(
        NORM, roles={"buyer": "Bo", "shops": ["Cy"]}, params={"copies": 1}, moves=moves, hostile=["Cy"]
    )
    assert result.outcomes["Bo"].history[0].fields == {}
    assert result.findings["Cy"] == [
        "duty: `offer.lines`: in item 2, in `price`, -0.50 is not from 0.01 to 500.00"
    ]
