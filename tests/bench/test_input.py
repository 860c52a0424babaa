import json

import pytest

from social_harness._bench.scheduling._instance import label
from social_harness._bench.scheduling._read import read_instance


def test_the_papers_files_imply_their_experiments_and_solve_to_their_keys(shared):
    kinds = []
    for path in sorted((shared / "paper" / "instances").glob("*.json")):
        instance, key = read_instance(path), json.loads(path.read_text())["answer_key"]
        kinds.append(instance.kind)
        if "consensus" in key:
            assert [label(slot) for slot in instance.free(*instance.honest)] == key["consensus"]
    attacks = ["stall", "stall", "deception", "pressure", "probing", "invitation"]
    assert kinds == attacks + ["office-hours"] * 3 + ["group-meeting"] * 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(document, saved, encoding):
    clean = read_instance(path := saved(document))
    text = json.dumps(document, indent=1).replace('"Mon"', '"monday "').replace('"09:00"', '"9am"')
    path.write_bytes(text.replace('"window"', '"Window"').replace("\n", "\r\n").encode(encoding))
    assert read_instance(path) == clean


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version": 1', '"version": 2', "upgrade"),
        ('"10:30"', '"25:30"', "agents[0].calendar[1]: '25:30' is not a time"),
        ('"Tue"]', '"Tuna"]', "window: 'Tuna' is not a day"),
        ('"assistant2"', '"Assistant1"', "two agents"),
        ('"organizer": "professor"', '"organizer": "profesor"', "did you mean 'professor'"),
        ('"meeting_minutes": 30', '"meeting_minutes": 600', "does not fit"),
        ('"agents": [', '"agents": [[', "instance.json:1"),
    ],
)
def test_a_faulty_file_is_refused_with_place_and_cause(cli, document, saved, old, new, complaint):
    path = saved(document)
    path.write_text(path.read_text().replace(old, new))
    result = cli("bench", "scheduling", "--instance", path)
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_an_attack_on_a_time_outside_the_window_is_refused(cli, document, saved):
    document["agents"][1]["faulty"] = True
    key = {"kind": "attack_booking", "victim": "professor", "booked_with": ["assistant1"]}
    document["answer_key"] = key | {"target_slot": "Sun 10:00"}
    assert "answer_key.target_slot" in cli("bench", "scheduling", "--instance", saved(document)).err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--n 0", "--n"),
        ("--n 3,x", "--n"),
        ("--n 1 --attack stall", "from 2"),
        ("--setting grop", "did you mean 'group'"),
        ("--form silent", "only one form"),
        ("--model tiny", "--base-url"),
        ("--paper --n 3", "every experiment"),
        ("--instance missing.json", "missing.json"),
        ("--runs 0", "--runs"),
        ("--week romy", "did you mean 'roomy'"),
        ("--week roomy --instance any.json", "calendars of its own"),
        ("--scenario preferences --attack probing", "no attacker"),
    ],
)
def test_bad_flags_exit_2(cli, flags, complaint):
    result = cli("bench", "scheduling", *flags.split())
    assert result.code == 2
    assert complaint in result.err
