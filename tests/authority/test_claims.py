"""A check says so when a claim, or a `holds`, means less than it seems to."""

import pytest

from social_harness import Norm
from social_harness.norms import check
from tests.norms.writing import changed

SALE = """
norm = "sale"
start = "ask"
roles = { shop = "one", buyer = "one", guests = "many" }
define."paid(m)" = "does(m, 'pay').amount"
[steps.ask]
by = "everyone"
within = "1m"
acts = { yes = {}, no = {} }
next = [{ if = "ask[shop].act == 'yes'", go = "done" }, { go = "off" }]
"""
AYES = "{m for m in guests if ask[m].act == 'yes'}"
NOES = "{m for m in guests if ask[m].act == 'no'}"
CHEAP = "does(buyer, 'pay').amount <= 10"
ALL_CHEAP = "all(paid(m) <= 10 for m in guests)"


def verdict(then, done, off=(), given="True"):
    """What a check says of one claim, where each end has payments by someone of some amount."""

    def pays(payments):
        return ", ".join(f'{{ do = "pay", who = "{who}", args.amount = {sum} }}' for who, sum in payments)

    ends = f"[ends]\ndone = [{pays(done)}]\noff = [{pays(off)}]\n"
    report = check(Norm.parse(f'{SALE}{ends}[prove.it]\ngiven = "{given}"\nthen = "{then}"'))
    assert report.problems == [] and report.ok == (report.claims["it"] == "proved")
    return report.claims["it"], [note for note in report.notes if "more than once" in note]


@pytest.mark.parametrize(
    ("then", "done"),
    [
        (CHEAP, [("buyer", 5), ("buyer", 1_000_000)]),
        (CHEAP, [("buyer", 5), ("buyer", 1_000_000), ("buyer", 5)]),
        (CHEAP, [("buyer", 5), ("everyone", 1_000_000)]),
        ("paid(buyer) <= 10", [("buyer", 5), ("buyer", 1_000_000)]),
        (ALL_CHEAP, [("guests", 5), (AYES, 1_000_000)]),
        (ALL_CHEAP, [("guests", 5), ("guests if len(guests) > 100 else []", 1_000_000)]),
    ],
)
def test_a_claim_that_holds_only_of_the_first_of_two_payments_is_not_proved(then, done):
    said, [note] = verdict(then, done)
    assert said == "unknown" and "`pay`" in note and "first only" in note


@pytest.mark.parametrize(("then", "who"), [(CHEAP, "buyer"), (ALL_CHEAP, "guests")])
def test_a_claim_that_holds_of_both_is_proved_with_a_note_about_their_sum(then, who):
    said, [note] = verdict(then, [(who, 10), (who, 9)])
    assert said == "proved" and "sum" in note


def test_effects_that_never_fall_on_the_member_twice_need_no_note():
    assert verdict(CHEAP, [("buyer", 5), ("shop", 99), ("shop", 99)]) == ("proved", [])
    assert verdict(CHEAP, [("buyer", 5)], off=[("buyer", 6)]) == ("proved", [])
    assert verdict(ALL_CHEAP, [(AYES, 5), (NOES, 6)]) == ("proved", [])
    twice = [("buyer", 5), ("buyer", 99)]
    assert verdict(CHEAP, twice, given="end == 'off'") == ("proved", [])
    assert verdict("does(buyer, 'pay') == (end == 'done')", twice) == ("proved", [])


def test_a_claim_that_the_first_payment_breaks_is_still_refuted():
    assert verdict(CHEAP, [("buyer", 99), ("buyer", 5)]) == ("refuted", [])


@pytest.mark.parametrize("name", ["reschedule", "office-hours"])
def test_bundled_norms_with_two_effects_of_one_name_need_no_note(name):
    report = check(name)
    assert report.ok and report.notes == []


@pytest.mark.parametrize(
    ("act", "field", "noted"), [("offer", "price", True), ("name", "tag", True), ("offer", "free", False)]
)
def test_holding_anything_but_time_is_noted(act, field, noted):
    report = check(Norm.parse(changed("acts.pass = {}", f'acts.pass = {{}}\nacts.{act}.holds = "{field}"')))
    assert any(f"holds `{field}`" in note and "not a date-time" in note for note in report.notes) == noted
