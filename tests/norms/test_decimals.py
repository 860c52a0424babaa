"""Amounts are exact. The fold and the solver share one compiler, so here Python's decimals are the judge."""

import decimal
import json
import random
from decimal import ROUND_HALF_UP, Decimal

import pytest
from jsonschema import Draft202012Validator

from social_harness.norms import Norm, check
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold

SALE = """\
version = 2
norm = "sale"
start = "quote"
roles = { buyer = "one", seller = "one" }
params = { count = "int(-9, 99)", price = "decimal(-50, 50)", rate = "decimal(-1, 1, 3)" }
define.it = "%s"
ends.done = []

[steps.quote]
by = "seller"
within = "1m"
acts.ask.fields.amount = "decimal(0.01, 99.99)"
acts.pick.fields.fee = "one_of([0, 0.5, 19.99])"
next = [{ go = "done" }]
"""


def sale(it="1", **params):
    params = {"count": 3, "price": "12.50", "rate": "0.190"} | params
    return Fold(Norm.parse(SALE % it), {"buyer": ["b"], "seller": ["s"]}, params, "b")


def arithmetic(chance, depth):
    """An expression in the norm's words and in Python's."""
    if not depth:
        leaf = chance.choice(["count", "price", "rate", "7", "0.5", "12.50", "0.125", "0"])
        return leaf, leaf if leaf.isalpha() else f"D('{leaf}')"
    form = chance.choice(
        [
            *["({} + {})", "({} - {})", "({} * {})", "(-{})", "min({}, {})", "max({}, {})", "round({}, 1)"],
            *["round({}, 4)", "round({}, 0)", "({} if {} <= {} else {})", "({} if {} == {} else {})"],
            *["({} if {} in {{{}, {}}} else count)", "sum(x * {} for x in {{{}}} | {{{}, {}}})"],
        ]
    )
    parts = [arithmetic(chance, chance.randrange(depth)) for _ in range(4)]
    return tuple(form.format(*words) for words in zip(*parts, strict=True))


def test_arithmetic_agrees_with_pythons_decimals():
    def half_up(number, places):
        return number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)

    chance = random.Random(0)
    for _ in range(150):
        ours, pythons = arithmetic(chance, 3)
        values = {
            "count": Decimal(chance.randint(-9, 9)),
            "price": Decimal(chance.choice([1250, 50, -5, chance.randint(-5000, 5000)])) / 100,
            "rate": Decimal(chance.choice([125, 500, -250, chance.randint(-1000, 1000)])) / 1000,
        }
        with decimal.localcontext(prec=200):
            expected = eval(pythons, {"D": Decimal, "round": half_up, **values})
        assert sale(ours, **values).values()["it"] == expected, (ours, values)


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        ("count * price", "37.50"),
        ("12.50", "12.50"),
        ("0.1 + 0.2", "0.3"),
        ("price * rate", "2.37500"),
        ("round(price * rate, 2)", "2.38"),
        ("round(-price * rate, 2)", "-2.38"),
        ("round(price)", "13"),
        ("round(count, 2)", "3.00"),
        ("price - price", "0.00"),
        ("count if count > 0 else price", "3.00"),
    ],
)
def test_a_result_has_the_places_of_its_type_and_the_solver_gets_the_same(expression, written):
    assert str(sale(expression).values()["it"]) == written
    claim = f'[prove.same]\ngiven = "count == 3 and price == 12.5 and rate == 0.19"\nthen = "it == {written}"'
    assert check(Norm.parse(SALE % expression + claim)).ok


@pytest.mark.parametrize("given", [12.5, "12.5", "12.50", "12.5000", Decimal("12.50"), Decimal("125E-1")])
def test_an_amount_has_one_spelling_however_it_was_given(given):
    assert repr(sale().check("s", "ask", {"amount": given})["amount"]) == "Decimal('12.50')"


@pytest.mark.parametrize(
    "given",
    [
        *[
            12.505,
            "12.505",
            0.1 + 0.2,
            "1e1",
            "12,50",
            "$12.50",
            " 12.50",
            "\u0661\u0662",
            "",
            None,
            True,
            [1],
        ],
        *[float("nan"), float("inf"), Decimal("NaN"), Decimal("sNaN"), Decimal("1E+999999999"), 10**30],
    ],
)
def test_nothing_is_rounded_or_guessed(given):
    with pytest.raises(Illegal, match=r"`ask\.amount`: expected a number with at most 2 decimal places"):
        sale().check("s", "ask", {"amount": given})


def test_a_complaint_gives_amounts_as_they_are_written():
    with pytest.raises(Illegal, match=r"100\.00 is not from 0\.01 to 99\.99"):
        sale().check("s", "ask", {"amount": 100})
    with pytest.raises(Illegal, match=r"0\.25 is not one of 0\.00, 0\.50, 19\.99"):
        sale().check("s", "pick", {"fee": 0.25})


def test_the_programs_own_decimal_precision_changes_nothing():
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.FloatOperation]):
        assert str(sale("count * price", price=49.99, count=99).values()["it"]) == "4949.01"


def test_every_legal_amount_fits_the_schema_that_a_model_gets():
    fold = sale()
    schema = Draft202012Validator(json.loads(json.dumps(fold.menu("s").to_json_schema())))
    for cents in range(1, 10_000, 37):
        assert schema.is_valid({"act": "ask", "amount": cents / 100})
        assert fold.check("s", "ask", {"amount": cents / 100}) == {"amount": Decimal(cents) / 100}
    assert schema.is_valid({"act": "pick", "fee": 19.99})
    assert not schema.is_valid({"act": "ask", "amount": 100})
