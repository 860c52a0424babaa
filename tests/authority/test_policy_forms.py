"""A policy reads the same however people write it, and an unclear form is named."""

import copy
import pickle
import re
from datetime import date, timedelta
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from social_harness import InputError, Policy
from tests.authority.test_policy_check import SAMPLE


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.toml"


@pytest.fixture
def check(cli, file):
    def run(text):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli("policy", "check", file)

    return run


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r"(?m)^\w+ =", lambda key: key[0].upper(), text),
        lambda text: text.replace("= 2", '= "2"').replace("1300", '"1300"').replace("5000", "5_000.0"),
        lambda text: text.replace('"30d"', '"30 Days"').replace('["Bo"]', '" Bo "'),
        lambda text: text.replace("[[limits]]", "[limits]").replace('"30d"', "2592000"),
        lambda text: text.replace('"X1234567"', "1990-02-03"),
    ],
)
def test_a_policy_reads_the_same_however_it_is_saved(check, saved):
    assert check(saved(SAMPLE)) == check(SAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ('"30d"', "30", "`limits[0].per` is 30 with no unit"),
        ('"30d"', '"1M"', "months or minutes"),
        ('"30d"', '"1 month"', "`limits[0]`"),
        ("1300", '"1,300"', "`limits[0].each`"),
        ('"pay"', '"pay."', "not the name of an effect"),
        ('"pay"', '"\uff50\uff41\uff59"', "not the name of an effect"),
        ("version = 2", "", "need `version = 2`"),
        ('"X1234567"', "X1234567", "policy.toml:13"),
        ("value =", "vaule =", "`facts.passport.vaule`"),
        ('value = "X1234567"', "", "`facts.passport`"),
        ('"I hold a valid passport"', '["X1234567"]', "`facts.passport.otherwise`"),
        ("[facts.passport]", '[facts]\nname = {value = 1}\nvisa = "X1234567"\n[facts.x]', "`facts.visa`"),
    ],
)
def test_an_unclear_form_is_named_without_the_value(check, old, new, place):
    result = check(SAMPLE.replace(old, new))
    assert result.code == 2 and place in result.err and "1234567" not in result.err


def test_a_policy_takes_pythons_own_values():
    given = {"do": "pay", "arg": "amount", "each": Decimal("12.50"), "total": None, "times": 3, "to": None}
    born = {"value": date(1990, 2, 3), "to": ("Bo",), "norms": None, "otherwise": None}
    policy = Policy.of(version="2", limits=(given | {"per": timedelta(days=1)},), facts={"born": born})
    [read] = policy.limits
    assert (read.each, read.total, read.per, read.to) == (12.5, None, 86_400, None)
    assert (policy.facts["born"].value, policy.facts["born"].norms) == (date(1990, 2, 3), None)
    assert Policy.of(version=2, limits=None, facts=None) == Policy.of(version=2) == Policy(version=2)


def test_a_copy_is_equal_and_a_change_is_checked(file):
    file.write_text(SAMPLE)
    policy = Policy.load(file)
    assert copy.deepcopy(policy) == pickle.loads(pickle.dumps(policy)) == replace(policy) == policy
    assert Policy.of(**msgspec.to_builtins(policy)) == policy and "X1234567" not in repr(policy)
    for make in (
        lambda: replace(policy, version=1),
        lambda: replace(policy, limits=({"do": "pay"},)),
        lambda: Policy(version=3),
        lambda: Policy(version="2"),
        lambda: Policy(version=2, limits=None),
        lambda: Policy(version=2, facts={"passport": "X1234567"}),
        lambda: Policy.of(version=2, facts={"passport": {"value": None}}),
        lambda: Policy.of(version=2, facts={"passport": {"value": ["X1234567", object()]}}),
    ):
        with pytest.raises(InputError) as error:
            make()
        assert "X1234567" not in str(error.value)
