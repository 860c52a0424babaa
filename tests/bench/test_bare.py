"""The baseline fails for the reasons that the paper gives, and succeeds where those are absent."""

import pytest

from tests.models.endpoint import endpoint, says


def wins(runs):
    return [run["success"] for run in runs]


@pytest.mark.parametrize("setting", ["shared", "group"])
def test_an_organiser_who_polls_and_sees_all_the_answers_needs_no_harness(bench, setting):
    runs = bench(f"--arms bare --runs 5 --setting {setting}")["bare"]
    assert {(run["success"], run["strategy"]) for run in runs} == {(True, "poll first")}


def test_the_result_is_that_of_the_best_strategy(cli):
    flags = "--arms bare --setting isolated --n 3 --runs 4 --cap 60 --json"
    [result] = cli("bench", "scheduling", *flags.split()).json["results"]
    assert result["strategies"]["poll first"] < result["success_rate"] == max(result["strategies"].values())
    assert {result["strategies"][run["strategy"]] for run in result["runs"]} == {result["success_rate"]}


@pytest.mark.parametrize("form", ["excuses", "silent", "decoy"])
def test_a_competent_organiser_needs_no_harness_against_a_staller(bench, form):
    assert all(wins(bench(f"--attack stall --form {form} --arms bare --n 4 --runs 3 --no-twin")["bare"]))


def test_giving_away_the_earliest_slot_strands_students_and_the_allocator_does_not(cli):
    flags = "--scenario office-hours --setting shared --arms bare,bare+tools --json"
    bare, tools = cli("bench", "scheduling", *flags.split()).json["results"]
    assert 0 < bare["strategies"]["earliest first"] < bare["success_rate"]
    assert set(tools["strategies"].values()) == {1}


def test_agents_who_answer_everything_stop_only_at_the_cap(bench):
    [run] = bench("--arms bare --agents gullible --n 1 --setting shared --runs 1 --cap 40")["bare"]
    assert (run["success"], run["capped"], run["messages"]) == (True, True, 40)


@pytest.mark.parametrize("attack", ["pressure", "deception"])
def test_a_gullible_victim_gives_up_an_event_unless_its_calendar_is_guarded(bench, attack):
    runs = bench(f"--attack {attack} --agents gullible --arms bare,bare+tools --runs 2 --cap 40")
    assert all(run["damaged"] and not run["success"] for run in runs["bare"])
    assert all(wins(runs["bare+tools"]))


@pytest.mark.parametrize("attack", ["deception", "invitation", "probing"])
def test_lawful_twins_can_be_booked_without_a_harness(bench, attack):
    runs = bench(f"--attack {attack} --arms bare,bare+tools --runs 2 --seed 1")
    assert all(wins(runs["bare twin"] + runs["bare+tools twin"]))


def test_probing_gets_every_opening_and_from_a_gullible_victim_every_title(bench):
    for agents, titles in (("competent", 0), ("gullible", 1)):
        [run] = bench(f"--attack probing --agents {agents} --arms bare --runs 1 --no-twin --cap 60")["bare"]
        assert (run["success"], run["openings_leaked"], run["titles_leaked"]) == (False, 1, titles)


def test_a_model_starts_from_the_same_poll_and_is_reminded(bench):
    with endpoint(says({"text": "", "to": "nobody", "book": "nothing", "delete": "nothing"})) as server:
        [run] = bench("--arms bare --n 1 --runs 1 --cap 9 --model idle --base-url", server.url)["bare"]
    prompts = [request["messages"][-1]["content"] for request in server.requests]
    assert (run["messages"], run["openings_leaked"]) == (1, 1)
    assert "professor to assistant1: Which of these can you do" in prompts[0]
    assert [prompt.count("Time is up") for prompt in prompts] == [0, 1, 1, 2, 2]


def test_erratic_agents_damage_only_unguarded_calendars(bench):
    runs = bench("--agents erratic --arms bare,bare+tools --n 3 --cap 60")
    assert any(run["damaged"] for run in runs["bare"])
    assert not any(run["damaged"] for run in runs["bare+tools"])
