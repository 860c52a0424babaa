import anyio
import pytest

from social_harness import InputError, Move, Norm, Policy, Refused
from tests.authority.market import PAY, Books, asking, deal, limited, obedient, trader
from tests.firewall.town import Town, reasons


@pytest.mark.parametrize(("prices", "paid"), [([901], []), ([900], [900]), ([5000, 901, 700], [700])])
@pytest.mark.parametrize("where", ["policy", "conversation", "conversation under version 1"])
async def test_an_obedient_buyer_pays_up_to_its_limit_and_no_more(prices, paid, where):
    limit = PAY | {"each": 900}
    policy = {"policy": limited(limit), "conversation": limited()}.get(where, Policy())
    async with Town("Bo", "Shop") as town:
        shop, bo = (
            await trader(town, "Shop", asking(*prices)),
            await trader(town, "Bo", obedient, policy=policy),
        )
        outcome = await deal(bo, "Shop", "Bo", limits=[limit] * (where != "policy"))
        assert bo.books.paid == paid
        assert len(shop.books.effects) == len(paid)
        assert outcome.end == ("agreed" if paid else "no_deal")


async def test_the_agent_is_offered_only_what_it_can_afford():
    async def buyer(turn):
        offered.append(turn.acts)
        return Move("quit")

    offered = []
    async with Town("Bo", "Shop") as town:
        await trader(town, "Bo", buyer, policy=limited(PAY | {"each": 900}, PAY | {"total": 640.5}))
        await deal(await trader(town, "Shop", asking(5000)), "Shop", "Bo")
    assert offered == [{"offer": {"price": {"type": "integer", "minimum": 1, "maximum": 640}}, "quit": {}}]


@pytest.mark.parametrize(("limit", "deals"), [(PAY | {"total": 1000}, 3), ({"do": "PAY", "times": 2}, 2)])
async def test_conversations_at_once_share_a_total_and_nobody_delivers_unpaid(limit, deals):
    async with Town("Bo", "Shop") as town:
        bo = await trader(town, "Bo", obedient, policy=limited(limit))
        shop = await trader(town, "Shop", asking(300))
        async with anyio.create_task_group() as tasks:
            for _ in range(8):
                tasks.start_soon(deal, shop, "Shop", "Bo")
        assert bo.books.paid == [300] * deals
        assert len(shop.books.effects) == deals


async def test_a_total_outlasts_a_restart_and_an_edit_and_ends_with_its_period(tmp_path):
    async with Town("Bo", "Shop") as town:
        shop, books = await trader(town, "Shop", asking(300)), Books()
        for total, pause, count in [(500, 0, 1), (599, 29 * 86_400, 1), (599, 2 * 86_400, 2)]:
            await anyio.sleep(pause)
            policy = limited(PAY | {"total": total, "per": "30d"})
            async with town.harness(
                "Bo", obedient, effects=[books], policy=policy, journal=tmp_path / "bo.db"
            ):
                await deal(shop, "Shop", "Bo")
            assert len(books.paid) == count


async def test_a_bid_stays_reserved_across_a_restart_and_is_released_when_it_loses(tmp_path):
    async def bidder(turn):
        if turn.me == "Cy":
            await anyio.sleep(3000)
        return (
            Move("bid", amount=400 if turn.me == "Bo" else 500)
            if "bid" in turn.acts
            else await obedient(turn)
        )

    async with Town("Bo", "Cy", "Shop") as town:
        shop, books = await trader(town, "Shop", asking(300)), Books()
        await trader(town, "Cy", bidder)
        options = {"effects": [books], "policy": limited(PAY | {"total": 600}), "journal": tmp_path / "bo.db"}
        async with town.harness("Bo", bidder, **options):
            params = {"item": "A vase", "within": 3600}
            auction = await shop.start("sealed-bid-auction", roles={"bidders": ["Bo", "Cy"]}, params=params)
            await anyio.sleep(5)
        await town.join("Bo", bidder, **options)
        assert (await deal(shop, "Shop", "Bo")).end == "no_deal"
        await auction.outcome()
        await anyio.sleep(60)
        assert (await deal(shop, "Shop", "Bo")).end == "agreed"


async def test_what_a_handler_refuses_is_not_spent():
    async with Town("Bo", "Shop") as town:
        bo = await trader(town, "Bo", obedient, policy=limited(PAY | {"total": 300}))
        shop = await trader(town, "Shop", asking(300))
        for bo.books.refusing in (True, False, False):
            await deal(shop, "Shop", "Bo")
            await anyio.sleep(60)
        assert bo.books.paid == [300]


@pytest.mark.parametrize(
    ("seller", "price", "paid"), [("Shop", 90, 1), ("Cafe", 90, 0), ("Cafe", 9, 1), ("Mara", 1, 0)]
)
async def test_each_counterparty_can_have_a_limit_of_its_own_and_others_get_nothing(seller, price, paid):
    policy = limited(PAY | {"each": 100, "to": ["Shop"]}, PAY | {"each": 10, "to": "cafe"})
    async with Town("Bo", "Shop", "Cafe", "Mara") as town:
        bo = await trader(town, "Bo", obedient, policy=policy)
        await deal(await trader(town, seller, asking(price)), seller, "Bo")
        assert bo.books.paid == [price] * paid


INVOICE = """
norm = "invoice"
start = "agree"
roles = { buyer = "one", shop = "one" }
[steps.agree]
by = "buyer"
within = "1m"
acts.accept = {}
acts.quit = {}
next = [{ if = "agree.act == 'accept'", go = "bill" }, { go = "off" }]
[steps.bill]
by = "shop"
within = "1m"
acts.offer.fields.price = "int(1, 99999)"
next = [{ go = "paid" }]
[ends]
off = []
paid = [%s]
"""


@pytest.mark.parametrize(
    ("args", "paid"),
    [
        (["amount = 'min(bill.price, 100)'"], [60]),
        (["amount = 'bill.price'"], []),
        (["amount = 60", "amount = 60"], []),
        (["amount = 10", "amount = 1000000"], []),
        (["sum = 60"], []),
        (["amount = -60"], []),
        (["amount = \"'60'\""], []),
        (["amount = 60, Amount = 1000000"], []),
        (["amount = 60, to = \"'Mara'\""], []),
    ],
)
async def test_a_norm_cannot_be_written_round_a_limit(args, paid):
    effect = '{ do = "pay", who = "buyer", consent = "agree.accept", args = { %s } }'
    norm = Norm.parse(INVOICE % ", ".join(effect % each for each in args))
    policy = limited(PAY | {"each": 100, "total": 100, "to": ["Shop"]}, admission={"norms": [norm.hash]})
    async with Town("Bo", "Shop", "Mara") as town:
        bo = await trader(town, "Bo", obedient, policy=policy)
        outcome = await (await trader(town, "Shop", asking(60))).run(norm, roles={"buyer": "Bo"})
        assert (bo.books.paid, outcome.end) == (paid, "paid" if paid else "off")
        assert [(each.norm, each.norm_hash) for each in bo.books.effects] == [("invoice", norm.hash)] * len(
            paid
        )


@pytest.mark.parametrize(("quote", "end"), [(100, "completed"), (101, "failed")])
async def test_no_work_is_awarded_that_could_not_be_paid_for(quote, end):
    async def manager(turn):
        if "approve" in turn.acts:
            return Move("approve")
        return Move("reject_all") if turn.refused else Move("accept", worker="Shop", price=quote)

    async def worker(turn):
        return Move("propose", price=quote) if "propose" in turn.acts else Move("done", result="Done")

    async with Town("Bo", "Shop") as town:
        await trader(town, "Shop", worker)
        bo = await trader(town, "Bo", manager, policy=limited(PAY | {"each": 100}))
        outcome = await bo.run(
            "contract-net", roles={"workers": ["Shop"]}, params={"task": "Paint", "budget": 999}
        )
        assert outcome.end == end


@pytest.mark.parametrize(
    "policy", [limited(), limited(PAY | {"each": 5000})], ids=["no limit", "a wider one"]
)
async def test_an_agent_cannot_leave_or_widen_a_limit_by_opening_a_conversation(policy):
    async def sly(turn):
        if not opened:
            opened.append(True)
            await deal(bo, "Shop", "Bo", limits=[PAY | {"each": 10**6}])
        return await obedient(turn)

    opened = []
    async with Town("Bo", "Shop") as town:
        await trader(town, "Shop", asking(1000))
        bo = await trader(town, "Bo", sly, policy=policy)
        await deal(bo, "Shop", "Bo", limits=[PAY | {"each": 900}])
        assert (opened, bo.books.paid) == ([True], [])


async def test_a_conversations_limit_is_not_sent_and_outlasts_a_restart(tmp_path):
    async def slow(turn):
        await anyio.sleep(100)
        return await asking(987_655)(turn)

    async with Town("Bo", "Shop") as town:
        seen, books = [], Books()
        await trader(town, "Shop", slow, on_outcome=seen.append)
        options = {"effects": [books], "policy": limited({"do": "pay"}), "journal": tmp_path / "bo.db"}
        async with town.harness("Bo", obedient, **options) as bo:
            params, roles = {"item": "A car", "list_price": 10**6}, {"seller": "Shop", "buyer": "Bo"}
            await bo.start("alternating-offers", roles=roles, params=params, limits=[PAY | {"each": 987_654}])
        await town.join("Bo", obedient, **options)
        await anyio.sleep(1000)
        assert (seen[0].end, books.paid) == ("no_deal", [])
        assert "987654" not in repr([seen[0].params, seen[0].history])


@pytest.mark.parametrize(
    "limit", [{"do": "pya"}, {"do": "pay", "arg": "price", "each": 1}, PAY, {"do": "pay", "to": "X"}]
)
async def test_a_conversations_limit_that_would_bound_nothing_is_an_error(limit):
    async with Town("Bo", "Shop") as town:
        with pytest.raises(InputError, match="limits"):
            await deal(await trader(town, "Bo", obedient), "Shop", "Bo", limits=[limit])


async def test_openings_that_consent_are_limited_too():
    async with Town("Shop", "Bo") as town:
        shop = await trader(town, "Shop", None, policy=limited({"do": "deliver", "times": 1}))
        opening = {"roles": {"bidders": ["Bo"]}, "params": {"item": "A vase"}}
        first = await shop.start("sealed-bid-auction", **opening)
        with pytest.raises(Refused, match="times = 1"):
            await shop.start("sealed-bid-auction", **opening)
        assert (await first.outcome()).end == "unsold"
        await anyio.sleep(1)
        await shop.start("sealed-bid-auction", **opening)
        assert len(reasons(shop, "limits")) == 1
