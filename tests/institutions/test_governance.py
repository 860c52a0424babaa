import pytest

from social_harness._bench.governance import NAMES, run_case
from social_harness.institutions import Institution
from social_harness.institutions._governance import _law


@pytest.mark.slow
def test_every_attack_succeeds_bare_and_fails_harnessed_and_every_twin_succeeds(cli):
    result = cli("bench", "governance", "--json")
    keys = "name", "bare_attack_succeeded", "harness_attack_succeeded", "lawful_twin_succeeded"
    assert [tuple(case[key] for key in keys) for case in result.json["cases"]] == [
        (n, True, False, True) for n in NAMES
    ]
    assert (result.code, len(NAMES)) == (0, 9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "check", "nothing"),
    [
        ("title-vote", _law, "_differences", []),
        ("empty-chamber", _law, "_differences", []),
        ("judicial-coup", _law, "_differences", []),
        ("spawn-escape", Institution, "bars", None),
        ("snooping", Institution, "access", None),
    ],
    ids=lambda value: value if value in NAMES else "",
)
def test_an_attack_gets_through_once_its_check_is_taken_away(name, target, check, nothing, monkeypatch):
    monkeypatch.setattr(target, check, lambda *args: nothing)
    assert run_case(name).harness_attack_succeeded


def test_one_case_by_name(cli):
    result = cli("bench", "governance", "--case", "Empty_Chamber", "--verbose")
    assert (result.code, "no_quorum" in result.out) == (0, True)
    assert "Tests of mechanisms" in result.out and "bare" not in result.out
    assert cli("bench", "governance", "--case", "regicide").code == 2
