import json
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from random import Random

import pytest

from social_harness import Contacts, Relay
from social_harness._bench.colony import ColonyReport, Settings, run_colony
from social_harness._bench.colony._report import Recorder
from social_harness._bench.colony._rules import arrivals
from tests.models.endpoint import endpoint, fails, says
from tests.runtime.society import meet, society, willing

pytestmark = pytest.mark.slow

SMALL = "bench", "colony", "--agents", 4, "--days", 8


def test_the_colony_goes_on_building_once_its_budget_is_spent(cli):
    result = cli("bench", "colony", "--agents", 5, "--days", 25, "--max-calls", 7, "--json")
    report = result.json
    assert (result.code, report["unfinished"], report["unsound"]) == (0, 0, 0)
    assert report["agent_calls"] == report["moves"]["own"] == 7
    assert report["conversations"] == sum(report["ends"].values()) > 40
    assert report["buildings"] == report["ends"]["contract-net: completed"]
    spent = next(each for each in report["census"] if each["agent_calls"] == 7)
    assert report["buildings"] > spent["buildings"]
    assert report["audited"] > 1
    assert "warning" not in result.err


def test_a_seed_gives_one_history():
    def history(seed):
        report = run_colony(Settings(agents=3, days=6, seed=seed))
        return report.dialogues, [replace(each, rss_mb=None) for each in report.census]

    assert history(1) == history(1) != history(2)


@pytest.mark.parametrize(("agents", "days"), [(2, 600), (20, 600), (100, 600), (100, 30), (11, 31)])
def test_rockets_bring_the_colony_to_its_size_in_time(agents, days):
    landed = Counter(arrivals(agents, days, Random(0)))
    assert landed.total() == agents
    assert landed.pop(0) >= min(agents, 10)
    assert all(day % 30 == 0 and day < days and count <= 3 for day, count in landed.items())


async def test_a_conversation_is_unfinished_until_every_member_has_seen_it_end():
    relay = Relay()
    async with society(willing, willing, relay=relay) as (ada, bo):
        outcome = await meet(ada, bo)

    def unfinished(*outcomes):
        report = ColonyReport(agents=2, days=1, seed=0, model=None, max_calls=0, max_money=0)
        recorder = Recorder(report, Contacts(), relay.key)
        recorder.opened(outcome.id, 2)
        for each in outcomes:
            recorder.finished(each, "Bo", 1)
        recorder.close()
        assert report.ok == (not report.unfinished)
        return report.unfinished

    assert unfinished(outcome, outcome) == 0
    assert unfinished(outcome) == unfinished(outcome, replace(outcome, status="abandoned")) == 1


def play(cli, server, *flags):
    return cli(*SMALL, "--model", "m", "--base-url", server.url, "--json", *flags)


def test_a_model_is_called_within_the_budget_and_its_words_stay_text(cli, tmp_path):
    words = "<script>alert(1)</script>"
    with endpoint(says({"move": {"act": "say", "text": words}})) as server:
        report = play(cli, server, "--max-calls", 10, "--price", 2, "--out", tmp_path).json
    assert len(server.requests) == report["agent_calls"] == 10
    assert (report["tokens"], report["money"]) == (350, 0.0007)
    assert "a colonist on Mars" in server.requests[0]["messages"][0]["content"]
    assert json.loads((tmp_path / "colony.json").read_text()) == report

    tags, texts, parser = Counter(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.update([tag]), texts.append
    parser.feed((tmp_path / "colony.html").read_text())
    assert tags["svg"] >= 6
    assert not tags["script"]
    assert words in "".join(texts)


def test_money_runs_out_before_calls(cli):
    with endpoint(says({"move": {"act": "pass"}}, usage=(3000, 5))) as server:
        report = play(cli, server, "--price", 10, "--max-money", 0.2).json
    assert len(server.requests) == report["agent_calls"] == 4
    assert 0 < report["money"] <= 0.2


def test_a_model_that_talks_nonsense_stops_nothing(cli):
    with endpoint(says("no JSON here")) as server:
        result = play(cli, server, "--max-calls", 8)
    assert (result.code, result.err, result.json["unfinished"]) == (0, "", 0)
    assert set(result.json["moves"]) == {"fallback"}


def test_a_model_that_never_answers_is_an_error(cli):
    with endpoint(fails(404, "no such model")) as server:
        result = play(cli, server)
    assert result.code == 1
    assert "no such model" in result.err


def test_the_shortest_run_with_no_budget_still_gives_a_page(cli, tmp_path):
    result = cli("bench", "colony", "--agents", 2, "--days", 1, "--max-calls", 0, "--out", tmp_path)
    assert result.code == 0
    assert "0 of 0 allowed" in result.out
    assert "Bonds" in (tmp_path / "colony.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agents 1", "--agents"),
        ("--days 0", "--days"),
        ("--max-calls -1", "--max-calls"),
        ("--max-money nan", "--max-money"),
        ("--model m", "go together"),
        ("--model m --base-url nowhere", "not an HTTP address"),
        ("--price 1000", "one call could cost 4"),
    ],
)
def test_bad_flags_are_named(cli, flags, message):
    result = cli(*SMALL, *flags.split())
    assert result.code == 2
    assert message in result.err
