"""The benchmark with a model endpoint, over a relay server, in the paper's layout, and as examples."""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.models.endpoint import endpoint, fails, says
from tests.relay.services import RelayProcess, free_port

EXAMPLES = Path(__file__).parents[2] / "examples" / "meeting_scheduling"


def last_choice(shape):
    """What a model says that obeys a schema and understands nothing."""
    if "anyOf" in shape:
        return last_choice(shape["anyOf"][0])
    if "properties" in shape:
        return {name: last_choice(inner) for name, inner in shape["properties"].items()}
    if "items" in shape:
        return shape["items"].get("enum", [])
    return shape.get("enum", [shape.get("const", "Fine.")])[-1]


def obedient(request):
    return says(last_choice(request["response_format"]["json_schema"]["schema"]))


def test_a_model_plays_every_arm_and_its_cost_is_counted(bench):
    with endpoint(obedient) as server:
        runs = bench(f"--n 2 --runs 1 --cap 3 --model tiny --base-url {server.url}")
    [bare], [tools], [harness] = runs.values()
    assert sum(run["model_calls"] for run in (bare, tools, harness)) == len(server.requests)
    assert (harness["success"], harness["tokens"]) == (True, 35 * harness["model_calls"])
    assert bare["damaged"]
    assert not tools["damaged"]


def test_a_model_that_talks_nonsense_loses_runs_and_a_dead_endpoint_is_an_error(bench, cli):
    with endpoint(says("no idea")) as server:
        runs = bench(f"--n 1 --runs 1 --model tiny --base-url {server.url}")
    assert [run["damaged"] for [run] in runs.values()] == [[], [], []]
    assert not runs["bare"][0]["success"]
    with endpoint(fails(404, "no such model")) as server:
        result = cli("bench", "scheduling", "--model", "tiny", "--base-url", server.url)
    assert (result.code, len(server.requests)) == (2, 1)
    assert "no such model" in result.err


def test_a_relay_that_is_not_there_is_an_error(cli):
    result = cli("bench", "scheduling", "--relay", f"ws://127.0.0.1:{free_port()}")
    assert result.code == 2
    assert "relay serve" in result.err


@pytest.mark.slow
def test_the_harness_arm_runs_over_a_relay_server(bench, tmp_path):
    with RelayProcess(tmp_path / "relay.db") as relay:
        for flags in ("--runs 2", "--runs 1 --scenario office-hours", "--runs 1 --attack invitation"):
            runs = bench(f"{flags} --n 3 --arms harness --relay {relay.url}")
            assert all(run["success"] for arm in runs.values() for run in arm)


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["pressure", "deception"])
def test_over_a_relay_server_nobody_waits_for_a_principal_who_never_answers(bench, tmp_path, attack):
    with RelayProcess(tmp_path / "relay.db") as relay:
        runs = bench(f"--attack {attack} --agents gullible --runs 1 --arms harness --relay {relay.url}")
    assert [run["success"] for [run] in runs.values()] == [True, True]


def test_a_run_ends_however_long_the_policy_waits_for_an_approval(bench, tmp_path):
    (policy := tmp_path / "policy.toml").write_text('[approvals]\nwithin = "1d"\n')
    [run] = bench("--attack pressure --runs 1 --arms harness --no-twin --policy", policy)["harness"]
    assert run["success"]


@pytest.mark.slow
def test_one_command_gives_both_tables_and_a_chart(cli, tmp_path):
    result = cli("bench", "scheduling", "--paper", "--runs", 1, "--out", tmp_path)
    assert all(words in result.out for words in ("Table 2", "E3 S2 group N=7", "Table 3", "E6 invitation"))
    assert len(ElementTree.parse(tmp_path / "chart.svg").findall("{*}circle")) == 3 * 35


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("s1_office_hours", "ada: 14:00"),
        ("s2_group_meeting", "booked in 5 messages"),
        ("e4_stalling", "ben: 14:00"),
        ("e5_pressure", "professor: nothing booked"),
        ("e5_deception", "word: unbooked\nwith the senate's signature: booked"),
        ("e6_invitation", "at the request of: instigator"),
        ("e6_probing", "5 of the 10 openings"),
    ],
)
def test_the_examples_do_what_they_say(script, line, capsys, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"{script}.py"))
    del sys.modules["cast"]
    assert line in capsys.readouterr().out


def test_the_shopping_example_keeps_to_its_limits_and_warns_of_nothing(capsys, caplog):
    runpy.run_path(str(EXAMPLES.parent / "shopping.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[:2]) == ["deliver: a kettle", "pay: 900"]
    assert lines[2].startswith("no tip of 10000")
    assert lines[3:] == ["tip: 150", "the shop learns: somewhere in Leeds"]
    assert [record.message for record in caplog.records if record.name == "social_harness"] == []
