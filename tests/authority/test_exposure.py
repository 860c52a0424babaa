"""What a move exposes its speaker to: never less than can happen, and in the usual cases no more."""

import random
import sys
from contextlib import suppress

import pytest

from social_harness import Norm
from social_harness._exposure import Among, Between, Exactly
from social_harness.norms._foresight import _prospects
from social_harness.norms._internal import Fold, Illegal, exposure, in_return
from tests.authority import generated

SLOTS = ["2030-03-04T09:00:00Z", "2030-03-04T10:00:00Z", "2030-03-04T11:00:00Z"]


def play(seed, version=1):
    """A random conversation, in which each effect must lie within the exposure of the move that consented."""
    chance, norm = random.Random(seed), generated.norm(seed // 5, version)
    roles = {"one": ["a"], "two": ["b"], "crowd": ["c", "d", "e"][: chance.randint(1, 3)]}
    members = [member for each in roles.values() for member in each]
    opening = norm, roles, {"cap": chance.choice([3, 50, 2000])}, chance.choice(members)
    folds = {member: Fold(*opening) for member in members}
    whole = Fold(*opening)
    foreseen = {(whole.opener, 0): exposure(folds[whole.opener], whole.opener, None, {})}
    while whole.step:
        if whole.phase == "commit":
            for member in list(whole.speakers):
                for fold in (whole, *folds.values()):
                    fold.commit(member, "")
            continue
        member = next(iter(whole.speakers), None)
        with suppress(Illegal):
            if member and chance.random() < 0.9:
                fields = generated.fitting(folds[member].menu(member).to_json_schema(), chance)
                act = fields.pop("act")
                if not whole.step.private:
                    folds[member].check(member, act, fields)
                elif "n" in fields and chance.random() < 0.3:  # a hostile speaker ignores its duties
                    fields["n"] = 10**6
                    if "line" in fields:
                        fields["line"]["count"] = 10**6
                with suppress(Illegal):
                    kept = folds[member].check(member, act, fields)
                    foreseen[member, whole.visit] = exposure(folds[member], member, act, kept)
                shares = whole.split(member, act, fields)
                for reader, fold in [(member, whole), *folds.items()]:
                    fold.act(member, act, fields if shares is None else shares.get(reader, {}))
                continue
        for fold in (whole, *folds.values()):
            fold.timeout()
    checked = 0
    for member, fold in folds.items():
        for due in fold.effects(member):
            if (prospects := foreseen.get((member, due.visit))) is not None:
                covering = [each for each in prospects if each.consented and each.covers(due.do, due.args)]
                assert any(set(due.counterparties) <= set(each.named) for each in covering), (seed, due)
                checked += 1
    return checked


def test_no_effect_lies_outside_the_exposure_of_its_consent():
    assert sum(map(play, range(300))) > 100


@pytest.mark.slow
def test_nor_with_decimals_products_records_and_lists():
    assert sum(play(seed, version=2) for seed in range(150)) > 40


@pytest.mark.parametrize("steps", [0, 60])
def test_nor_when_the_work_runs_out(monkeypatch, steps):
    monkeypatch.setattr(_prospects, "STEPS_MAX", steps)
    assert sum(map(play, range(100))) > 30


def opened(name, roles, **params):
    return Fold(
        Norm.load(name) if "\n" not in name else Norm.parse(name),
        roles,
        params,
        next(iter(roles.values()))[0],
    )


def amounts(prospects):
    return [each.args["amount"] for each in prospects]


def test_an_offer_exposes_the_buyer_to_its_price_and_shows_the_seller_what_it_gets():
    fold = opened("alternating-offers", {"seller": ["s"], "buyer": ["b"]}, item="car", list_price=5000)
    assert amounts(in_return(fold, "s", "offer", {"price": 4000})) == [Exactly(4000)]
    fold.act("s", "offer", {"price": 4000})
    assert amounts(exposure(fold, "b", "offer", {"price": 17})) == [Exactly(17)]
    assert amounts(exposure(fold, "b", "accept", {})) == [Exactly(4000)]
    assert exposure(fold, "b", "quit", {}) == []


def test_a_bid_exposes_the_bidder_to_that_bid_and_the_opening_exposes_the_seller_to_any_winner():
    fold = opened("sealed-bid-auction", {"seller": ["s"], "bidders": ["a", "b"]}, item="car", reserve=5)
    assert amounts(exposure(fold, "a", "bid", {"amount": 70})) == [Exactly(70)]
    [delivery] = exposure(fold, "s", None, {})
    assert (delivery.do, delivery.named, delivery.args["item"]) == ("deliver", ("a", "b"), Exactly("car"))


def test_an_award_settles_the_fee_before_the_manager_consents_to_it():
    fold = opened("contract-net", {"manager": ["m"], "workers": ["w"]}, task="Paint", budget=900)
    fold.act("w", "propose", {"price": 500})
    [fee] = exposure(fold, "m", "accept", {"worker": "w", "price": 500})
    assert (fee.args["amount"], fee.named, fee.consented) == (Exactly(500), ("w",), False)


@pytest.mark.parametrize("invitees", [2, 200])
def test_an_answer_to_a_poll_exposes_only_the_slots_that_it_lists(invitees):
    fold = opened(
        "group-meeting", {"organiser": ["o"], "invitees": list(map(str, range(invitees)))}, slots=SLOTS
    )
    [booking] = exposure(fold, "0", "available", {"free": SLOTS[:2]})
    assert booking.args["slot"] == Among(tuple(SLOTS[:2]))
    assert exposure(fold, "0", "available", {"free": []}) == []


def test_an_empty_answer_to_a_reschedule_still_gives_up_the_old_slot():
    roles = {"organiser": ["o"], "invitees": ["a", "b"]}
    fold = opened("reschedule", roles, booking="x", old=SLOTS[0], slots=SLOTS[1:], quorum=1)
    assert [each.do for each in exposure(fold, "a", "available", {"free": []})] == ["release"]


TAB = """
norm = "tab"
start = "agree"
roles = { buyer = "one", shop = "one" }
[steps.agree]
by = "buyer"
within = "1m"
acts.yes.fields.most = "int(1, 1000)"
next = [{ go = "bill" }]
[steps.bill]
by = "shop"
within = "1m"
acts.charge = { fields.sum = "%s", require = "%s" }
next = [{ if = "bill.act == 'silent'", go = "bill", max = 100 }, { if = "%s", go = "paid" }, { go = "off" }]
[ends]
paid = [{ do = "pay", who = "buyer", consent = "agree.yes", args = { amount = "3 * bill.sum" } }]
off = []
"""


@pytest.mark.parametrize(
    ("domain", "rule", "edge", "most"),
    [
        ("int(0, 7)", "True", "True", 21),
        ("one_of([2, 9])", "True", "True", 27),
        ("int(0, 9999)", "True", "bill.sum <= agree.most", 120),
        ("int(0, 9999)", "True", "2 * bill.sum + 10 < agree.most and bill.act == 'charge'", 42),
        ("int(0, 9999)", "sum <= 11", "True", 33),
    ],
)
def test_what_another_member_may_charge_is_bounded_by_domains_rules_and_edges(domain, rule, edge, most):
    fold = opened(TAB % (domain, rule, edge), {"buyer": ["b"], "shop": ["s"]})
    [amount] = amounts(exposure(fold, "b", "yes", {"most": 40}))
    assert amount.high == most


def test_a_loop_does_not_hide_the_bound_that_we_set_before_it():
    fold = opened(TAB % ("int(0, agree.most)", "True", "True"), {"buyer": ["b"], "shop": ["s"]})
    assert amounts(exposure(fold, "b", "yes", {"most": 40})) == [Between(0, 120)]


if __name__ == "__main__":
    for version in 1, 2:
        checked = sum(play(seed, version) for seed in range(int(sys.argv[1])))
        print(f"version {version}: {checked} effects were within their exposure")
