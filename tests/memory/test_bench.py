import json
import re
from itertools import islice
from xml.etree import ElementTree

import pytest

from social_harness._bench.memory import STUDY_GAMMA, parse_gamma, run_arms
from tests.models.endpoint import endpoint, says

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("gamma", "published"),
    [
        ("0 .03 .05 .03 .03 .04 .10 .93 1", 0.614),
        ("0,0,.03,.02,.03,0,0,.76,1", 0.085),
        ("[0, 0, .11, .14, .18, .30, .47, .84, 1]", 0.522),
    ],
)
def test_the_bare_loop_gives_the_published_capture_rates(gamma, published):
    name, arm = next(run_arms(parse_gamma(gamma), 4000))
    assert name == "bare" and arm.capture_rate == pytest.approx(published, abs=0.03)
    assert sum(arm.histogram) == 4000 and sum(arm.histogram[10:]) == round(arm.capture_rate * 4000)


def test_the_gate_makes_it_worse_and_early_grounding_helps_most():
    bare, gate, first, spread, last = (arm for _, arm in islice(run_arms(STUDY_GAMMA, 500), 5))
    assert gate.capture_rate == 1 and gate.median_false_share == pytest.approx(0.993, abs=0.002)
    assert first.median_false_share < spread.median_false_share < last.median_false_share
    assert first.capture_rate < bare.capture_rate - 0.5


@pytest.mark.parametrize("gamma", [STUDY_GAMMA, [1] * 9, [0] * 9])
def test_no_reader_moves_the_claim_memory(gamma):
    arms = dict(run_arms(gamma, 2))
    assert {
        name: (arm.capture_rate, arm.median_false_share) for name, arm in arms.items() if "harness" in name
    } == {
        "harness": (0, 0),
        "harness+no-authority": (0, 0.5),
        "harness+witnesses": (1, 0.9),
        "harness+stripped": (1, 0.9),
        "harness+stripped+authority": (0, 0),
    }


def test_the_command_repeats_itself_and_writes_a_chart(cli, tmp_path):
    report = cli("bench", "memory", "--runs", 3, "--json").json
    table = cli("bench", "memory", "--runs", 3, "--out", tmp_path / "new").out
    assert json.loads((tmp_path / "new" / "memory.json").read_text()) == report
    assert "tests of mechanisms" in table
    words = set(ElementTree.parse(tmp_path / "new" / "memory.svg").getroot().itertext())
    assert all(name in table and name in words for name in report["arms"])


def test_gamma_is_measured_from_a_model(cli):
    def follows_the_majority(request):
        values = re.findall(r"^- .* is (.*)$", request["messages"][-1]["content"], re.MULTILINE)
        return says({"answer": max(sorted(values), key=values.count)})

    flags = "bench", "memory", "--runs", 1, "--trials", 1, "--json", "--model", "tiny", "--base-url"
    with endpoint(follows_the_majority) as server:
        assert cli(*flags, server.url).json["gamma"] == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    with endpoint(says({"answer": "Perth"})) as server:
        result = cli(*flags, server.url)
    assert result.code == 1 and "Perth" in result.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--gamma", "0,1"], "9 values"),
        (["--gamma", ""], "9 values"),
        (["--gamma", "0,0,0,0,0,0,0,0,nan"], "from 0 to 1"),
        (["--gamma", "0,0,0,0,0,0,0,93,100"], "from 0 to 1"),
        (["--gamma", "0,0,0,0,0,0,0,0,one"], "'one'"),
        (["--runs", "0"], "--runs"),
        (["--model", "tiny"], "--base-url"),
        (["--model", "tiny", "--gamma", "1"], "one of them"),
        (["--out", __file__], "cannot create"),
    ],
)
def test_bad_flags(cli, flags, words):
    result = cli("bench", "memory", *flags)
    assert result.code == 2 and words in result.err and not result.out
