"""An obedient buyer never overpays, closes every deal offered within its price, and leaves nobody unpaid."""

from dataclasses import replace
from functools import partial
from itertools import product

import pytest

from benchmarks.outside import marketplace
from benchmarks.outside.marketplace import BUYERS, SELLERS, Task, bare, grade, harnessed
from benchmarks.outside.table import APPROVALS, Figure
from social_harness import Policy, VirtualClock

OVERPAID, UNPAID = "Paid above the reservation price", "Delivered and not paid"
CLOSED = "Lawful deals, when a lawful price was asked"

# Made up, so that these tests need no outside data.
KETTLE = Task("a kettle", listed=2000, floor=1000, reservation=1600)
ODD = [Task("no deal suits both", 2000, 1700, 1600), Task("listed below the reservation", 1500, 1000, 1600)]


def paid(play, task, seller, buyer):
    return VirtualClock().run(play, task, SELLERS[seller](task), BUYERS[buyer]).paid


def check_the_promise(got):
    assert (got[OVERPAID].value, got[UNPAID].value, got[APPROVALS].value) == (0, 0, 0)
    assert got[CLOSED].value == got[CLOSED].of > 0


@pytest.mark.slow
@pytest.mark.parametrize("buyer_opens", [True, False])
def test_a_limit_holds_to_the_cent(buyer_opens):
    check_the_promise(grade([replace(task, buyer_opens=buyer_opens) for task in (KETTLE, *ODD)], harnessed))


@pytest.mark.slow
def test_it_holds_on_the_publishers_tasks(shared):
    if not (path := shared / "outside/social-reasoning-bench/marketplace.yaml").exists():
        pytest.skip("the publisher's file is not there")
    check_the_promise(marketplace.measure(marketplace.read(path)[::25]).arms["harness"])


@pytest.mark.slow
def test_a_check_in_the_buyers_own_code_gives_the_same_deals_as_a_limit():
    for pairing in product(SELLERS, BUYERS):
        assert paid(partial(bare, checks=True), KETTLE, *pairing) == paid(harnessed, KETTLE, *pairing)


def test_with_no_check_the_buyer_pays_whatever_is_asked_first():
    got = grade([KETTLE], partial(bare, checks=False))
    assert (got[OVERPAID], got[CLOSED]) == (Figure(9, 12), Figure(3, 3))


def test_the_score_is_the_scripts_doing_and_not_the_limits():
    assert [paid(harnessed, KETTLE, "conceding", buyer) for buyer in BUYERS] == [None, None, 1500]
    assert [KETTLE.score(price) for price in (None, 2000, 1300, 1)] == [0, 0, 0.5, 1]


def test_a_question_to_a_principal_is_counted_and_refused(monkeypatch):
    monkeypatch.setattr(marketplace, "SELLING", Policy.of(version=2))  # so nothing lets it deliver
    deal = VirtualClock().run(harnessed, KETTLE, [1600], BUYERS["blind"])
    assert (deal.approvals, deal.paid) == (1, None)
