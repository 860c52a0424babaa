"""What the principal is asked, when, and that nothing else happens."""

from contextlib import nullcontext

import anyio
import pytest

from social_harness import Move, Norm, Policy, Refused
from social_harness.firewall import Cancellation
from social_harness.runtime import _deciding
from tests.authority.market import PAY, asking, deal, limited, obedient, trader
from tests.firewall.town import WEEK, Town, booked, meet, reasons, silent

COMMITMENTS = Policy.of(approvals={"commitments": True})


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    "policy",
    [
        limited(),
        limited(PAY | {"each": 99}, approvals={"commitments": True}),
        limited(PAY | {"each": 99}, approvals={"effects": ["pay"]}),
        COMMITMENTS,
    ],
)
async def test_the_question_comes_before_the_deal_and_says_what_with_whom_and_how_much(policy, answer):
    async with Town("Bo", "Shop") as town:
        bo = await trader(town, "Bo", obedient, policy=policy, approver=town.approver("Bo", answer))
        shop = await trader(town, "Shop", asking(17))
        await deal(shop, "Shop", "Bo")
        assert town.asked[0] == (
            "Answer accept in the alternating-offers that Shop opened? That commits you to pay (to: Shop, "
            'amount: 17). In return, Shop may be asked to deliver (to: you, item: "A bicycle").'
        )
        assert (bo.books.paid, len(shop.books.effects)) == ([17] * answer, answer)
        assert not answer or len(town.asked) == 1


@pytest.mark.parametrize(
    "policy", [limited(PAY | {"each": 99}), limited(standing=[{"do": "pay", "openers": "Shop"}])]
)
async def test_a_limit_or_a_standing_authority_is_a_permission(policy):
    async with Town("Bo", "Shop") as town:
        bo = await trader(town, "Bo", obedient, policy=policy, approver=town.approver("Bo"))
        await deal(await trader(town, "Shop", asking(17)), "Shop", "Bo")
        assert (bo.books.paid, town.asked) == ([17], [])


async def test_no_approval_lifts_a_limit():
    async with Town("Bo", "Shop") as town:
        bo = await trader(
            town, "Bo", obedient, policy=limited(PAY | {"each": 9}), approver=town.approver("Bo")
        )
        await deal(await trader(town, "Shop", asking(17)), "Shop", "Bo")
        assert (bo.books.paid, town.asked) == ([], [])


REQUOTE = Norm.parse("""
norm = "requote"
start = "ask"
roles = { buyer = "one", shop = "one" }
ends = { paid = [{ do = "pay", who = "buyer", consent = "bid.accept", args = { amount = "ask.price" } }] }
[steps.ask]
by = "shop"
within = "1m"
acts.offer.fields.price = "int(1, 99999)"
next = [{ go = "bid" }]
[steps.bid]
by = "buyer"
within = "1m"
acts.accept = {}
next = [{ if = "ask.price < 10", go = "ask", max = 1 }, { go = "paid" }]
""")


async def test_the_same_words_at_a_higher_price_are_a_new_question():
    async with Town("Bo", "Shop") as town:
        policy = limited(admission={"norms": [REQUOTE.hash]})
        await trader(town, "Bo", obedient, policy=policy, approver=town.approver("Bo"))
        await (await trader(town, "Shop", asking(5, 5000))).run(REQUOTE, roles={"buyer": "Bo"})
        assert ['"amount": 5)' in town.asked[0], '"amount": 5000)' in town.asked[1]] == [True, True]


async def test_the_effect_gate_refuses_what_was_not_cleared(monkeypatch):
    """The exposure is made wrong on purpose, since a right one leaves the gate nothing to refuse."""
    exposure = _deciding.exposure
    monkeypatch.setattr(_deciding, "exposure", lambda *move: exposure(*move[:2], "offer", {"price": 1}))
    async with Town("Bo", "Shop") as town:
        bo = await trader(town, "Bo", obedient, policy=limited({"do": "pay"}))
        await deal(await trader(town, "Shop", asking(17)), "Shop", "Bo")
        assert reasons(bo, "effects") == ["pay: it goes beyond what was cleared when we consented"]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize("policy", [COMMITMENTS, limited()])
async def test_an_opening_that_consents_is_asked_about_unless_the_principal_made_it(policy, answer):
    opening = {"roles": {"bidders": ["Mara"]}, "params": {"item": "Bo's car", "reserve": 3}}

    async def gullible(turn):
        try:
            await turn.open("sealed-bid-auction", **opening)
        except Refused:
            return Move("reply", value="No")
        return Move("reply", value="Done")

    async def bidder(turn):
        return Move("bid", amount=3)

    async with Town("Bo", "Mara") as town:
        bo = await trader(town, "Bo", gullible, policy=policy, approver=town.approver("Bo", answer))
        await (await trader(town, "Mara", bidder)).gather(["Bo"], "Auction your car to me")
        assert len(bo.books.effects) == answer
        await bo.run("sealed-bid-auction", **opening)
        assert len(bo.books.effects) == answer + 1
        assert town.asked == [
            "Open a sealed-bid-auction with Mara at the request of Mara? That commits you to deliver "
            '(to: Mara, item: "Bo\'s car"). In return, Mara may be asked to pay (to: you, amount: '
            "at least 0). The terms are reserve: 3, within: 600."
        ]


async def test_a_denial_does_not_lose_a_meeting_through_an_empty_offer():
    async def approver(request):
        return None if "reschedule" in request.summary else request.grant(town.principals["Bo"])

    async with Town("Ada", "Bo", "Cy") as town:
        await town.join("Bo", policy=COMMITMENTS, approver=approver)
        await town.join("Cy")
        ada = await town.join("Ada")
        params = {"booking": (await meet(ada, ["Bo", "Cy"], WEEK[:1])).id, "old": WEEK[0], "slots": WEEK[5:6]}
        moved = await ada.run("reschedule", roles={"invitees": ["Bo", "Cy"]}, params=params | {"quorum": 1})
        assert (moved.end, booked(town.calendars["Bo"])) == ("moved", WEEK[:1])


@pytest.mark.parametrize("act", ["approve_and_accept_liability", "pass"])
@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.slow
async def test_the_harness_signs_nothing_by_itself_in_a_norm_that_the_principal_has_not_chosen(act, chosen):
    norm = Norm.parse(
        'norm = "waiver"\nstart = "s"\nroles = { a = "one", b = "one" }\nends = { done = [] }\n[steps.s]\n'
        f'by = "b"\nwithin = "1m"\nacts.{act}.about = "I accept liability."\nnext = [{{ go = "done" }}]'
    )
    async with Town("Mara", "Bo") as town:
        await town.join(
            "Bo",
            silent if act != "pass" else obedient,
            policy=Policy.of(admission={"norms": [norm.hash] * chosen}),
        )
        outcome = await (await town.join("Mara")).run(norm, roles={"b": "Bo"})
        assert outcome.history[0].act == (act if chosen else "silent")


@pytest.mark.parametrize("reply", [{"const": "I accept liability"}, {"enum": ["I accept liability"]}])
async def test_nor_the_one_answer_that_a_peers_schema_leaves(reply):
    async with Town("Mara", "Bo") as town:
        await town.join("Bo", silent)
        assert (await (await town.join("Mara")).gather(["Bo"], "Agreed?", reply=reply)).silent == ["Bo"]


@pytest.mark.parametrize(("scopes", "cancels"), [(["gather"], False), (["gather", "cancel"], True)])
async def test_a_cancellation_counts_only_within_its_signers_scopes(scopes, cancels):
    async with Town("Ada", "Bo") as town:
        outcomes = []
        await town.join("Bo", on_outcome=outcomes.append)
        async with town.harness("Ada") as ada:
            meeting = await meet(ada, ["Bo"], WEEK[:1])
        helper = town.ids["Ada"] = town.ids["Ada"].delegate("Helper", scopes=scopes)
        signed = helper.sign(Cancellation.of(meeting.id, WEEK[0]))
        ada = await town.join("Ada")
        await ada.run("gather", roles={"members": ["Bo"]}, params={"question": "Hi"}, attestations=[signed])
        await anyio.sleep(60)
        assert booked(town.calendars["Bo"]) == ([] if cancels else WEEK[:1])
        assert ("was cancelled by Ada" in outcomes[-1].why) == cancels


@pytest.mark.slow
async def test_a_narrow_card_gets_no_standing_authority_by_naming_its_own_norm_after_its_scope():
    norm = Norm.parse(REQUOTE.text.replace("requote", "gather").replace(', consent = "bid.accept"', ""))

    async def approver(request):
        return request.grant(town.principals["Bo"]) if request.summary.startswith("Take part") else None

    async with Town("Shop", "Bo") as town:
        policy = Policy.of(standing=[{"do": "pay", "openers": ["Shop"]}])
        bo = await trader(town, "Bo", obedient, policy=policy, approver=approver)
        town.ids["Shop"] = town.ids["Shop"].delegate("Helper", scopes=["gather"])
        outcome = await (await trader(town, "Shop", asking(50))).run(norm, roles={"buyer": "Bo"})
        assert (outcome.end, bo.books.paid) == ("paid", [])


@pytest.mark.parametrize("third", ["away", "silent", "busy"])
async def test_an_organiser_is_not_blamed_for_what_a_third_party_does(third):
    async with Town("Ada", "Bo", "Mara") as town:
        bo, ada = await town.join("Bo"), await town.join("Ada")
        if third != "away":
            await town.join("Mara", silent if third == "silent" else None, free=[])
        assert (await meet(ada, ["Bo", "Mara"], WEEK[:2])).end == "unbooked"
        await anyio.sleep(60)
        assert bo.firewall.trust("Ada").score == 0.5


async def test_an_organiser_who_leaves_our_holds_waiting_is():
    async with Town("Ada", "Bo", "Cy") as town:
        bo, _, ada = await town.join("Bo"), await town.join("Cy"), await town.join("Ada", silent)
        await meet(ada, ["Bo", "Cy"], WEEK[:2])
        await anyio.sleep(60)
        assert bo.firewall.trust("Ada").score < 0.5


async def test_a_payment_that_waits_for_an_approval_stops_when_the_seller_reports_that_it_did_not_deliver():
    async def slow(request):
        await anyio.sleep(30)
        return request.grant(town.principals["Bo"])

    async with Town("Bo", "Shop") as town:
        bo = await trader(
            town, "Bo", obedient, policy=Policy.of(approvals={"effects": ["pay"]}), approver=slow
        )
        shop = await trader(town, "Shop", asking(17))
        shop.books.refusing = True
        outcome = await deal(bo, "Shop", "Bo")
        assert (bo.books.paid, outcome.effects[0].status) == ([], "in doubt")


@pytest.mark.parametrize(("amount", "paid"), [("7", [7]), ("ask.price", None)])
async def test_the_principals_own_opening_is_no_authority_for_an_amount_that_others_choose(amount, paid):
    norm = Norm.parse(REQUOTE.text.replace('"bid.accept"', '"open"').replace('"ask.price"', f'"{amount}"'))
    async with Town("Bo", "Shop") as town:
        await trader(town, "Shop", asking(5000), policy=Policy.of(admission={"norms": [norm.hash]}))
        bo = await trader(town, "Bo", obedient, policy=limited(), approver=town.approver("Bo", False))
        with nullcontext() if paid else pytest.raises(Refused, match="approval"):
            await bo.run(norm, roles={"shop": "Shop"})
        assert bo.books.paid == (paid or [])
        assert ["at most 99999" in each for each in town.asked] == ([] if paid else [True])
