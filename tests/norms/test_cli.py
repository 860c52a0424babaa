import pytest

from social_harness.norms import Norm
from tests.norms.writing import changed, claiming


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_check_gives_verdicts_problems_and_bounds(cli):
    result = cli("norm", "check", "invitation", "--json")
    assert (result.code, result.json["problems"], set(result.json["claims"].values())) == (0, [], {"proved"})
    assert result.json["bounds"] == {"steps": 2, "messages": "1+N", "seconds": "1200"}


@pytest.mark.slow
def test_a_new_norm_passes_and_a_refuted_one_fails_with_its_story(cli, tmp_path):
    assert cli("norm", "new", "team lunch").code == 0
    (tmp_path / "wrong.toml").write_text(claiming("limit < 5").text)
    result = cli("norm", "check", "team lunch.toml", "wrong.toml")
    first, second = result.out.split("passed\n")
    assert (result.code, first.split()[0], first.count("proved for every N")) == (1, "team-lunch", 2)
    assert "REFUTED: it\n    members: chair, member1\n" in second


def test_a_norm_that_might_never_end_fails(cli, tmp_path):
    (tmp_path / "slow.toml").write_text(changed('within = "1m"', ""))
    result = cli("norm", "check", "slow.toml", "--json")
    assert (result.code, result.json["bounds"]) == (1, None)
    assert "`ask` has no `within`" in result.json["problems"][0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check", "bad.toml"], "bad.toml:2: in start: there is no step `aks`\nhint: did you mean 'ask'?"),
        (["check", "missing.toml"], "missing.toml: cannot read it"),
        (["check", "cancel", "--within", "soon"], "not a duration"),
        (["show", "group-meating"], "did you mean 'group-meeting'?"),
        (["new", "bad"], "exists already"),
        (["new", "???"], "gives no name"),
        (["simulate", "cancel", "--end", "canceled"], "did you mean 'cancelled'?"),
        (["simulate", "cancel", "--n", "0"], "from 1 to 12"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, tmp_path, args, message):
    (tmp_path / "bad.toml").write_text(bad := changed('start = "ask"', 'start = "aks"'))
    result = cli("norm", *args)
    assert (result.code, result.out, (tmp_path / "bad.toml").read_text()) == (2, "", bad)
    assert message in result.err


def test_list_names_every_bundled_norm(cli):
    assert [each["name"] for each in cli("norm", "list", "--json").json["norms"]] == Norm.names()
    assert all(name in cli("norm", "list").out for name in ("group-meeting-private", "weighted-vote"))


def test_new_can_start_from_a_bundled_norm(cli):
    assert cli("norm", "new", "ours/vote.toml", "--like", "weighted-vote").code == 0
    assert (Norm.load("ours/vote.toml").name, Norm.load("ours/vote.toml").effects) == ("vote", {"amend"})


def test_show_draws_the_real_graph(cli):
    shown = cli("norm", "show", "contract-net", "--json").json
    assert "only manager sees the fields" in shown["summary"]
    assert shown["diagram"].count("-->") == 10
    assert 'n2 -->|"otherwise, at most once"| n0' in cli("norm", "show", "contract-net", "--mermaid").out


def test_show_ends_with_the_hash_whether_or_not_the_norm_is_bundled(cli, tmp_path):
    cli("norm", "new", own := tmp_path / "own.toml")
    for norm in ("contract-net", own):
        assert cli("norm", "show", norm).out.split()[-1] == cli("norm", "show", norm, "--json").json["hash"]


def test_simulate_reaches_the_end_that_is_asked_for(cli):
    story = cli("norm", "simulate", "invitation", "--n", 2, "--json").json["story"]
    assert {"members: host, guest1, guest2", "hostile: nobody", "-> booked"} <= set(story)
    assert cli("norm", "simulate", "invitation", "--n", 2, "--json").json["story"] == story
    assert "hostile: member1" in cli("norm", "simulate", "weighted-vote", "--end", "lapsed", "--n", 1).out


@pytest.mark.slow
def test_simulate_says_when_there_is_no_such_run(cli, tmp_path):
    (tmp_path / "four.toml").write_text(changed("pick[chair].act == 'take'", "len(members) > 3"))
    assert [cli("norm", "simulate", "four.toml", "--end", "done", "--n", n).code for n in (3, 4)] == [1, 0]
