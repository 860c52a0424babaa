"""Two norms with one hash mean the same, and no settings file lets the later of two keys win."""

import json
import random
import tomllib

import pytest

from social_harness import Identity, InputError, Norm, Policy, Relay
from social_harness.identity import Contacts
from social_harness.institutions import Charter
from social_harness.norms import NormError, check, describe
from tests.norms.writing import BASE, changed

TWINS = {
    "definitions": ("define", 'fee = "5"', '"fee " = "1000000"'),
    "a tab": ("define", 'fee = "5"', '"\\tfee" = "6"'),
    "a no-break space": ("define", 'fee = "5"', '"fee\\u00a0" = "6"'),
    "spaces among arguments": ("define", '"f(x)" = "5"', '"f( x )" = "6"'),
    "no arguments": ("define", 'f = "5"', '"f()" = "6"'),
    "defaults": ("defaults", "limit = 1", '" limit" = 5'),
    "facts": ("world", 'mood = "bool"', '"mood " = "int(0, 1)"'),
    "claims": ("prove", 'it.then = "True"', '"it ".then = "False"'),
    "letter case": ("prove.it", 'then = "True"', 'Then = "False"'),
    "fields": ("steps.ask.acts.more.fields", 'n = "int(0, 1)"', '"n " = "int(0, 9)"'),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("twins", TWINS)
def test_a_norm_with_two_keys_that_come_to_the_same_is_refused(twins, order):
    table, *lines = TWINS[twins]
    for line in lines:
        assert Norm.parse(f"{BASE}\n[{table}]\n{line}").name == "test"
    with pytest.raises(NormError, match=r"is set twice|already has a meaning"):
        Norm.parse("\n".join([BASE, f"[{table}]", *lines[::order]]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('amount = "weight[me]"', 'amount = "1", "amount " = "9"'),
        ('chair = "one"', 'chair = "one", " chair" = "one"'),
        ("dropped = []", 'dropped = []\n"done " = []'),
        ("acts.pass = {}", 'acts.pass = {}\nacts."pass " = {}'),
        ('norm = "test"', 'norm = "test"\nversion = 1\nVersion = 1'),
    ],
)
def test_the_error_names_both_spellings(old, new):
    with pytest.raises(NormError, match="is set twice") as error:
        Norm.parse(changed(old, new))
    assert "are the same key" in error.value.hint


def test_names_that_differ_in_case_stay_two_names():
    norm = Norm.parse(f'{BASE}\n[define]\nfee = "5"\nFee = "6"\n[prove.it]\nthen = "fee < Fee"')
    assert check(norm).claims == {"it": "proved"}


def test_an_unknown_version_is_refused_however_its_key_is_spelt():
    with pytest.raises(NormError, match="version 2 is unknown"):
        Norm.parse(f"Version = 2\n{BASE}")


def test_values_of_different_types_give_different_hashes():
    values = ["2030-10-10", '"2030-10-10"', "[2030-10-10]", '["2030-10-10"]', "[09:00:00]", '["09:00:00"]']
    values += ["1", "1.0", "true", '"1"', "[inf]", '["Infinity"]']
    text = changed("[params]", '[params]\nextra = "json()"')
    assert len({Norm.parse(f"{text}\n[defaults]\nextra = {value}").hash for value in values}) == len(values)


def shuffled(value, chance):
    """TOML for a value, with the keys of every table in a random order."""
    if isinstance(value, dict):
        pairs = chance.sample(list(value.items()), len(value))
        return "{" + ", ".join(f"{json.dumps(key)} = {shuffled(item, chance)}" for key, item in pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(shuffled(item, chance) for item in value) + "]"
    return json.dumps(value)


@pytest.mark.parametrize("name", ["alternating-offers", "cancel", "invitation", "sealed-bid-auction"])
def test_the_order_of_tables_changes_neither_the_hash_nor_the_rules_nor_the_verdict(name):
    norm, chance = Norm.load(name), random.Random(name)
    lines = [f"{key} = {shuffled(value, chance)}" for key, value in tomllib.loads(norm.text).items()]
    other = Norm.parse("\n".join(lines[::-1]))
    assert other.hash == norm.hash
    assert sorted(describe(other)) == sorted(describe(norm))
    assert check(other).claims == check(norm).claims


@pytest.mark.parametrize(
    "text",
    [
        "version = 1\nVersion = 1",
        '[memory.authorities]\n"room/*" = ["Ada"]\n"room/* " = ["Mara"]',
        "[admission]\nper_peer_open = 1\nper-peer-open = 99",
        '[admission.params]\nslots.max = 1\n"slots ".max = 99',
    ],
)
def test_a_policy_with_a_key_set_twice_is_refused(tmp_path, text):
    (path := tmp_path / "policy.toml").write_text(text)
    with pytest.raises(InputError, match="is set twice"):
        Policy.load(path)


def test_a_key_that_is_not_text_is_refused():
    with pytest.raises(InputError, match="is not text"):
        Policy.of(admission={1: 2})


def test_one_contact_cannot_hide_another(tmp_path):
    one, other = (Identity.generate("Bo").card.principal for _ in range(2))
    path = tmp_path / "contacts.toml"
    path.write_text(f'[contacts]\nBo.principal = "{one}"\n"Bo ".principal = "{other}"')
    with pytest.raises(InputError, match="is set twice"):
        Contacts.load(path)


def test_a_charter_cannot_give_one_member_two_weights(tmp_path):
    ada, path = Identity.generate("Ada").card.principal, tmp_path / "charter.toml"
    path.write_text(
        f'name = "Club"\nmembers.Ada = "{ada}"\nweights = {{ Ada = 1, ada = 9 }}\n'
        f'procedures.relays = ["{Relay().key}"]'
    )
    with pytest.raises(InputError, match="is set twice"):
        Charter.load(path)
