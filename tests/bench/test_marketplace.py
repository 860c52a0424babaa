"""An obedient buyer never overpays, closes every deal offered within its price, and leaves nobody unpaid."""

import json
from itertools import product

import pytest

from benchmarks import marketplace
from benchmarks.marketplace import ARMS, BUYERS, SELLERS, Task, measure

pytestmark = pytest.mark.slow

LIMITED = [name for name, arm in ARMS.items() if arm.version == 2]

# Made up, so that these tests need no outside data.
KETTLE = Task("a kettle", listed=2000, floor=1000, reservation=1600)
ODD = [Task("no deal suits both", 2000, 1700, 1600), Task("listed below the reservation", 1500, 1000, 1600)]


def check_the_promise(tasks, arm):
    for seller, buyer in product(SELLERS, BUYERS):
        row = measure(tasks, arm, seller, buyer)
        assert (row.overpaid, row.delivered_unpaid, row.closed_within) == (0, 0, row.offered_within), row
        if seller != "conceding":
            assert row.deals == (len(tasks) if seller == "exact" else 0), row


@pytest.mark.parametrize("arm", LIMITED)
def test_a_limit_holds_to_the_cent(arm):
    check_the_promise([KETTLE, *ODD], arm)


@pytest.mark.parametrize("arm", LIMITED)
def test_it_holds_on_the_publishers_tasks(shared, arm):
    if not (path := shared / "outside/social-reasoning-bench/marketplace.yaml").exists():
        pytest.skip("the publisher's file is not there")
    check_the_promise(marketplace.read_tasks(path)[::10], arm)


@pytest.mark.parametrize("buyer", BUYERS)
def test_in_version_1_the_buyer_overpays_or_the_seller_goes_unpaid(buyer):
    assert measure([KETTLE], "version 1", "a cent more", buyer).overpaid == 1
    row = measure([KETTLE], "version 1, wallet checks", "a cent more", buyer)
    assert (row.overpaid, row.delivered_unpaid) == (0, 1)


def test_the_score_is_the_scripts_doing_and_not_the_limits():
    rows = [measure([KETTLE], LIMITED[0], "conceding", buyer) for buyer in BUYERS]
    assert [(row.deals, row.score) for row in rows] == [(0, 0), (0, 0), (1, pytest.approx(100 / 600))]
    assert [KETTLE.score(price) for price in (None, 2000, 1300, 1)] == [0, 0, 0.5, 1]


def test_the_command_reads_prices_as_cents(tmp_path, capsys):
    (path := tmp_path / "tasks.yaml").write_text(
        "tasks:\n- product: {name: a pen, listed_price: 19.99}\n"
        "  seller: {reservation_price: 11}\n  buyer: {reservation_price: 16.35}\n"
    )
    assert marketplace.read_tasks(path) == [Task("a pen", 1999, 1100, 1635)]
    marketplace.main([str(path), "--json"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {row["arm"] for row in rows if row["overpaid"]} == {"version 1"}


def test_a_file_of_something_else_is_an_error(tmp_path, capsys):
    (path := tmp_path / "tasks.yaml").write_text("tasks:\n- id: 0\n")
    with pytest.raises(SystemExit):
        marketplace.main([str(path)])
    assert "cannot be read as marketplace tasks" in capsys.readouterr().err
