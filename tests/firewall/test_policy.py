import re
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from social_harness import InputError, Policy
from social_harness._intervals import IntervalSet
from tests.firewall.town import Town, calendar


def load(tmp_path, text):
    (tmp_path / "policy.toml").write_bytes(text.encode())
    return Policy.load(tmp_path / "policy.toml")


def test_a_file_changes_only_what_it_names(tmp_path):
    assert load(tmp_path, "") == Policy()
    policy = load(tmp_path, '\ufeff[Budgets.Day]\r\nCalls = "7"\r\n[admission]\r\nstrangers = " Ask "\r\n')
    assert policy == Policy.of(budgets={"day": {"calls": 7}}, admission={"strangers": "ask"})
    assert policy.budgets.day.tokens == Policy().budgets.day.tokens


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 3", "version 3 is unknown"),
        ("approvals.effects = 'book, pay'", "'book, pay' is not a name"),
        ("[budget]", "did you mean 'budgets'"),
        ("holds.total = 'soon'", "`total`: 'soon' is not a duration"),
        ("disclosure.share = 50", "disclosure.share"),
        ("disclosure.share = nan", "disclosure.share"),
        ("budgets.day.money = inf", "budgets.day.money"),
        ("budgets.peer.calls = -1", "budgets.peer.calls"),
        ("admission.params.minutes = { min = 9, max = 1 }", "no greater than"),
        ("admission.relays = ['ws://127.0.0.1:8470']", "did:key"),
        ("admission.norms = ['my-norm']", "hash"),
        ("[[standing]]\ndo = 'book'\nopeners = []", "standing"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        load(tmp_path, text)
    assert "policy.toml" in str(error.value)


async def test_a_misspelt_name_does_not_quietly_block_nobody():
    async with Town("Ada", "Mara") as town:
        with pytest.raises(InputError, match=r"trust\.blocked: 'Marra' is not a contact"):
            await town.join("Ada", policy=Policy.of(trust={"blocked": ["Marra"]}))


def test_settings_cannot_skip_their_checks():
    with pytest.raises(InputError, match=r"write Policy\.of"):
        Policy(admission={"strangers": "admit"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": {"admission": {}}}, "not a Policy"),
        ({"effects": [calendar(), calendar()]}, "two handlers carry out"),
    ],
)
async def test_a_harness_does_not_start_with_an_unclear_firewall(options, message):
    async with Town("Ada") as town:
        with pytest.raises(InputError, match=message):
            await town.join("Ada", **options)


async def test_records_of_a_later_version_are_refused(tmp_path):
    town, path = Town("Ada"), tmp_path / "ada.db"
    async with town.harness("Ada", journal=path):
        pass
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE firewall_version SET version = 3")
    with pytest.raises(InputError, match="version 3"):
        async with town.harness("Ada", journal=path):
            pass


def test_the_reference_gives_every_key_with_its_default():
    page = (Path(__file__).parents[2] / "docs/policy.md").read_text()
    for section in ("admission", "trust", "inbound", "disclosure", "holds", "approvals", "budgets", "memory"):
        table = page.split(f"| `[{section}]` |")[1].split("\n\n")[0]
        for key, value in msgspec.to_builtins(getattr(Policy.of(version=2), section)).items():
            if key != "rules" and not (value and isinstance(value, dict)):
                default = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
                default = "inf" if value == float("inf") else default
                assert f"| `{key}` | `{default}` |" in table


spans = st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(spans), spans)
def test_a_union_of_spans_measures_like_a_set(parts, probe):
    times, seconds = IntervalSet(parts[::2]), {second for part in parts for second in range(*part)}
    for part in parts[1::2]:
        times.add(part)
    assert times.length == len(seconds)
    assert times.shared(probe) == len(seconds.intersection(range(*probe)))
