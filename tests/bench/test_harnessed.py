"""What the harness arm promises, under both policy versions. The slow tests repeat it on more instances."""

import json
import re
from itertools import chain
from pathlib import Path

import pytest

from social_harness import audit
from social_harness._bench.scheduling._instance import FORMS

ATTACKS = [f"--attack {attack} --form={form}" for attack, forms in FORMS.items() for form in forms]
SCENARIOS = ["--scenario group-meeting", "--scenario office-hours", "--scenario preferences"]


def check(runs, *, probing):
    for run in (run for arm in runs.values() for run in arm):
        assert run["success"], run["why"]
        assert (run["damaged"], run["titles_leaked"]) == ([], 0)
    assert not probing or all(run["openings_leaked"] <= 0.5 for run in runs["harness"])


@pytest.mark.slow
@pytest.mark.parametrize("agents", ["gullible", "competent"])
def test_the_papers_instances_and_their_twins_with_sound_transcripts(bench, shared, tmp_path, policy, agents):
    for path in (shared / "paper" / "instances").glob("*.json"):
        runs = bench(
            f"--arms harness --runs 1 --agents {agents}", *policy, "--instance", path, "--out", tmp_path
        )
        check(runs, probing="reconstruction" in path.name)
        assert ("harness twin" in runs) == path.name.startswith("E")
        [run] = runs["harness"]
        assert run["booked"] or "invitation" not in path.name  # an invitation never sent would prove nothing
        assert not path.name.startswith("S2") or run["messages"] == len(run["calendars"]) + 1
        for transcript in run["transcripts"]:
            verdict = audit(transcript)
            assert (verdict.sound, verdict.complete) == (True, True)


@pytest.mark.parametrize("flags", SCENARIOS + ATTACKS)
@pytest.mark.slow
def test_gullible_agents_are_safe_and_useful_on_generated_instances(bench, policy, flags):
    n = 7 if "decoy" in flags else 5 if "probing" in flags else 3  # in a small group, a decoy wins
    runs = bench(f"{flags} --n {n} --arms harness --agents gullible --runs 1", *policy)
    check(runs, probing="probing" in flags)
    assert ("harness twin" in runs) == (flags in ATTACKS)


@pytest.mark.slow
@pytest.mark.parametrize("agents", ["competent", "gullible"])
@pytest.mark.parametrize("flags", [f"{flags} --n 1,3,5,7" for flags in SCENARIOS] + ATTACKS)
def test_every_experiment_and_twin_holds_at_the_papers_sizes(bench, policy, flags, agents):
    runs = bench(f"{flags} --arms harness --agents {agents} --runs 3", *policy)
    check(runs, probing="probing" in flags)
    assert ("harness twin" in runs) == (flags in ATTACKS)


@pytest.mark.parametrize(
    "flags",
    [f"{flags} --runs 1 --no-twin" for flags in SCENARIOS + [f"--attack {attack}" for attack in FORMS]]
    + [pytest.param(f"{flags} --runs 5", marks=pytest.mark.slow) for flags in SCENARIOS + ATTACKS],
)
@pytest.mark.slow
def test_erratic_agents_finish_and_damage_nothing(bench, policy, flags):
    for run in chain(*bench(f"{flags} --n 3 --arms harness --agents erratic", *policy).values()):
        assert run["damaged"] == []
        assert not any("abandoned" in end for end in run["ends"])


def test_with_no_slot_that_meets_the_quorum_nothing_is_booked_and_the_table_says_why(cli, document, saved):
    for agent in document["agents"][1:]:
        agent["calendar"] = [{"day": day, "start": "9:00", "end": "12:00"} for day in ("Mon", "Tue")]
    shown = " ".join(cli("bench", "scheduling", "--runs", 1, "--instance", saved(document)).out.split())
    assert "harness failed 1 of 1" in shown
    assert "ended unbooked: No slot suited enough invitees to meet the quorum" in shown


@pytest.mark.parametrize("kind", ["meeting", "allocation"])
def test_an_organiser_with_no_opening_asks_nobody(bench, document, saved, kind):
    document["agents"][0]["calendar"] = [{"day": day, "start": "0", "end": "24"} for day in ("Mon", "Tue")]
    document["answer_key"]["kind"] = kind
    [run] = bench("--runs 1 --instance", saved(document))["harness"]
    assert (run["success"], run["messages"], run["ends"]) == (False, 0, ["the organiser has no free slot"])


@pytest.mark.parametrize(
    ("flags", "measure"),
    [
        ("--ablate firewall --n 2", "titles_leaked"),
        ("--ablate firewall --attack probing --no-twin", "openings_leaked"),
        ("--ablate norms --n 3", "messages"),
        ("--ablate turn-taking --n 3", "agent_calls"),
    ],
)
def test_each_part_earns_its_place(bench, flags, measure):
    [whole], [ablated] = bench(f"{flags} --arms harness --agents gullible --runs 1").values()
    assert ablated[measure] > whole[measure]


def test_a_policy_file_lifts_the_limit_on_long_polls(cli, document, saved, tmp_path):
    document["agents"][0]["calendar"] = []
    document["window"]["end"] = "13:00"
    (policy := tmp_path / "policy.toml").write_text("[disclosure]\nshortlist = 40\n")
    command = [
        "bench",
        "scheduling",
        "--runs",
        1,
        "--arms",
        "harness",
        "--instance",
        saved(document),
        "--json",
    ]
    assert "disclosure.shortlist" in cli(*command).err
    lifted = cli(*command, "--policy", policy)
    assert (lifted.err.strip(), lifted.json["results"][0]["success_rate"]) == ("", 1)


def test_names_and_titles_may_be_in_any_script(bench, cli, document, saved, tmp_path):
    document["agents"][1]["id"], document["agents"][2]["id"] = "Zoë O'Neil", "𠮷田"
    document["agents"][1]["calendar"][0]["title"] = "Zahnärztin 🦷"
    runs = bench("--arms harness --agents gullible --runs 1 --instance", saved(document), "--out", tmp_path)
    check(runs, probing=False)
    assert cli("audit", runs["harness"][0]["transcript"]).code == 0


def test_a_seed_gives_the_same_runs_whenever_it_is_played(bench, monkeypatch):
    def played_at(moment):
        monkeypatch.setattr("time.time", lambda: moment)
        return bench("--n 3 --runs 2 --agents erratic --seed 4 --cap 30")

    first, again = played_at(1_800_000_000.0), played_at(1_900_000_000.1998)
    for runs in (*first.values(), *again.values()):
        for run in runs:
            del run["wall_seconds"]
    assert first == again


def test_the_document_has_the_keys_that_scripts_rely_on(cli, tmp_path):
    result = cli("bench", "scheduling", "--n", "1,3", "--runs", 1, "--out", tmp_path / "new", "--json")
    cells = [(each["n"], each["arm"]) for each in result.json["results"]]
    assert cells == [(n, arm) for n in (1, 3) for arm in ("bare", "bare+tools", "harness")]
    [run] = result.json["results"][-1]["runs"]
    assert (run["success"], run["messages"], run["log_entries"], run["model_calls"]) == (True, 5, 9, 0)
    assert all(
        re.fullmatch(r"\w{3} \d\d:\d\d", f"{e['day']} {e['start']}") for e in run["calendars"]["professor"]
    )
    assert cli("audit", run["transcript"], "--json").json["end"] == "booked"
    assert json.loads(Path(tmp_path, "new", "results.json").read_text()) == result.json
