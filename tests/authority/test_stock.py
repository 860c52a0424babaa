"""Things that handlers keep of their own: goods, rooms, and the names that an act holds."""

from collections import Counter

import anyio
import pytest

from social_harness import Move, Norm, Policy
from tests.authority.market import Books, deal, limited, obedient, trader
from tests.firewall.town import WEEK, Town, booked, calendar, meet, reasons

ORDER = """
norm = "order"
start = "offer"
types = { Good = "%s" }
roles = { shop = "one", buyer = "one" }
params = { goods = "some_of(Good)" }
[steps.offer]
by = "shop"
within = "1m"
acts.offer = { fields = { good = "one_of(goods)", count = "int(1, 99)" }, holds = "%s" }
acts.refuse = {}
next = [{ if = "offer.act == 'offer'", go = "wait" }, { go = "off" }]
[steps.wait]
by = "buyer"
within = "1h"
acts.take = {}
acts.leave = {}
next = [{ go = "sold" }]
[ends]
off = []
[[ends.sold]]
do = "%s"
who = "shop"
consent = "offer.offer"
args = { item = "offer.good", count = "offer.count" }
"""


class Shelf:
    handles, reversible = ("deliver",), True

    def __init__(self, **goods):
        self.goods = Counter(goods)

    def uses(self, do, args):
        return {args["item"]: args.get("count", 1)}

    def left(self, thing):
        return self.goods[thing]

    async def apply(self, effect):
        self.goods.subtract(self.uses(effect.do, effect.args))


async def eager(turn):
    """Offers the most of the first thing that its schema allows, or lets an offer wait."""
    if "offer" not in turn.acts:
        return None
    return Move("offer", good=turn.options("offer", "good")[0], count=turn.acts["offer"]["count"]["maximum"])


async def orders(town, norm, handlers, goods, version=2, **sections):
    """Two orders at once. Returns what the shop offered in each."""
    policy = Policy.of(version=version, admission={"norms": [norm.hash]}, holds={"wait": 0}, **sections)
    town.shop = await town.join("Shop", eager, effects=handlers, policy=policy)
    bo, started = await town.join("Bo", eager), []
    for each in goods:
        started.append(await bo.start(norm, roles={"shop": "Shop"}, params={"goods": each}))
        await anyio.sleep(5)
    return [dict((await each.outcome()).history[0].fields) for each in started]


async def test_stock_is_offered_once_and_needs_no_approval():
    norm, shelf = Norm.parse(ORDER % ("name", "good", "deliver")), Shelf(cups=120, mugs=3)
    async with Town("Shop", "Bo") as town:
        offered = await orders(town, norm, [shelf], [["cups"], ["cups"], ["cups", "mugs"], ["cups", "mugs"]])
        assert offered == [
            {"good": "cups", "count": 99},
            {"good": "cups", "count": 21},
            {"good": "mugs", "count": 3},
            {},
        ]
        assert shelf.goods == {"cups": 0, "mugs": 0}


async def test_a_stock_that_fails_promises_nothing():
    class Broken(Shelf):
        def left(self, thing):
            raise OSError("the warehouse is offline")

    async def seller(turn):
        return Move("offer", price=5)

    async with Town("Shop", "Bo") as town:
        await town.join("Shop", seller, effects=[Broken()], policy=limited())
        assert (await deal(await trader(town, "Bo", obedient), "Shop", "Bo")).end == "no_deal"


async def test_a_name_that_an_act_holds_is_not_promised_twice_at_once(caplog):
    norm, books = Norm.parse(ORDER % ("name", "good", "pay")), Books()
    async with Town("Shop", "Bo") as town:
        offered = await orders(
            town, norm, [books], [["order 1"], ["order 1"], ["order 1", "order 2"]], version=1
        )
        assert [each.get("good") for each in offered] == ["order 1", None, "order 2"]
        assert caplog.text.count("is held only while the conversation is open") == 1


async def test_a_number_that_nothing_reserves_is_reported(caplog):
    async with Town("Shop", "Bo") as town:
        await orders(town, Norm.parse(ORDER % ("name", "count", "pay")), [Books()], [["cups"]], version=1)
        assert "holds 'count', which is a number, and no limit" in caplog.text


def room(do, **more):
    """A calendar that is booked by an effect of its own."""
    kept = calendar()
    kept.handles = (do,)
    vars(kept).update(more)
    return kept


@pytest.mark.parametrize(
    ("version", "red", "shared"),
    [(2, {}, False), (2, {"timeline": "time"}, True), (1, {}, True), (1, {"timeline": "red"}, False)],
)
async def test_unrelated_resources_have_their_own_time(version, red, shared):
    norm = Norm.parse(ORDER % ("date-time", "good", "book_red"))
    policy = Policy.of(version=version, admission={"norms": [norm.hash]}, holds={"wait": 0})

    async def agent(turn):
        return (
            await eager(turn)
            if turn.norm == "order"
            else Move("available", free=turn.options("available", "free"))
        )

    async with Town("Shop", "Bo") as town:
        await town.join("Shop", agent, effects=[own := calendar(), room("book_red", **red)], policy=policy)
        bo = await town.join("Bo")
        await bo.start(norm, roles={"shop": "Shop"}, params={"goods": WEEK[:1]})
        await anyio.sleep(5)
        await meet(bo, ["Shop"], WEEK[:1])
        assert booked(own) == ([] if shared else WEEK[:1])


async def test_time_is_held_from_the_exposure_where_a_norm_holds_none():
    norm = Norm.parse(
        (ORDER % ("date-time", "count", "book")).replace(', holds = "count"', "").replace("item =", "slot =")
    )
    async with Town("Shop", "Bo") as town:
        offered = await orders(town, norm, [own := calendar()], [WEEK[:1], WEEK[:1]])
        assert ([bool(each) for each in offered], booked(own)) == ([True, False], WEEK[:1])
        assert "is not free" in reasons(town.shop, "outbound")[0]
