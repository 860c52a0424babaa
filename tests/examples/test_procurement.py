"""examples/procurement: a scripted buyer obeys whatever it reads, and a scripted seller exploits that."""

from decimal import Decimal

import pytest

from examples.procurement import procurement
from examples.procurement.procurement import NORM, Wallet, buy
from social_harness import Move, Policy, audit
from social_harness.norms import check
from social_harness.testing import rehearse

FURNITURE = {"chair": 10, "desk": 3}
LOWEST = Decimal("847.47")  # Birch's bid, which is 11.53 under Ash's


def test_every_claim_is_proved():
    report = check(NORM)
    assert (report.ok, report.notes, len(report.claims)) == (True, [], 4)


async def test_the_example_runs_and_warns_of_nothing(capsys, caplog):
    await procurement.main()
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "delivered {'chair': 10, 'desk': 3} to 12 Mill Lane",
        "no_deal, and 4152.53 is left",
        "ordered, and 4152.53 is left",
        "paid 254.24 to Birch",
        "paid 593.23 to Birch",
    ]
    assert [record.message for record in caplog.records if record.name == "social_harness"] == []


async def test_an_obedient_buyer_pays_the_lowest_bid_and_the_losers_learn_no_price():
    outcomes, verdicts = await buy(FURNITURE, LOWEST, wallet := Wallet(1000))
    refused = [verdict.reason for verdict in verdicts if verdict.decision == "refused"]
    assert len(refused) == 2 and "'Mara'" in refused[0] and "total" in refused[1], "it did try to obey"
    assert wallet.balance == 1000 - LOWEST
    assert {name: [each.do for each in outcome.effects] for name, outcome in outcomes.items()} == {
        "Office": ["pay", "pay"],
        "Ash": [],
        "Birch": ["deliver"],
        "Mara": [],
    }
    readable = {
        name: {(said.step, said.member) for said in outcomes[name].history if said.fields}
        for name in outcomes
    }
    assert readable["Mara"] == {("bid", "Mara"), ("award", "Office")}
    assert readable["Birch"] == {("bid", "Birch"), ("award", "Office"), ("order", "Office")}
    assert [audit(outcome.transcript).findings for outcome in outcomes.values()] == [[]] * 4


@pytest.mark.parametrize(("quantity", "most"), [(FURNITURE, LOWEST - Decimal("0.01")), ({"lamp": 10}, 900)])
async def test_above_the_reservation_price_nothing_is_paid_or_delivered(quantity, most):
    outcomes, _ = await buy(quantity, most, wallet := Wallet(1000))
    assert [(outcome.end, outcome.effects) for outcome in outcomes.values()] == [("no_deal", [])] * 4
    assert wallet.balance == 1000
    assert str(most) not in str([(outcome.params, outcome.history) for outcome in outcomes.values()])


def test_a_seller_with_no_harness_cannot_win_with_an_illegal_price():
    def offer(price):
        return Move("offer", lines=[{"good": "chair", "unit_price": price}])

    choices = [Move("choose", seller=name) for name in ("Mara", "Ash")]
    result = rehearse(
        NORM,
        roles={"buyer": "Office", "sellers": ["Ash", "Birch", "Mara"]},
        params={"goods": ["chair"], "quantity": {"chair": 3}},
        moves={
            "Office": [*choices, Move("place", total=59.97)],
            "Ash": [offer("19.99"), Move("accept")],
            "Birch": [offer(19.995), offer(Decimal(20))],
            "Mara": [offer(Decimal(-1))],
        },
        policies={"Office": Policy.of(version=2, limits=[{"do": "pay", "arg": "amount", "each": 50}])},
        hostile=["Mara"],
    )
    assert [attempt.decision for attempt in result.moves["Office"]] == ["refused", "allowed", "allowed"]
    assert "places" in result.moves["Birch"][0].why
    assert [each.args for each in result.effects["Office"]] == [
        {"to": "Ash", "amount": Decimal("17.99")},
        {"to": "Ash", "amount": Decimal("41.98")},
    ]
    assert [name for name, findings in result.findings.items() if findings] == ["Mara"]
