import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import anyio
import pytest
from social_harness.runtime._seat import Seat

from social_harness.firewall import Effect
from social_harness.firewall._gate import Gate
from social_harness.runtime import _settle
from social_harness.runtime._journal import Journal, Sent
from tests.simulator.world import simulate


@pytest.mark.parametrize(
    "seeds",
    [
        range(20),
        *(pytest.param(range(first, first + 45), marks=pytest.mark.slow) for first in range(20, 200, 45)),
    ],
    ids=str,
)
def test_no_seed_shows_a_violation(seeds):
    assert [violation for seed in seeds for violation in simulate(seed).violations] == []


def test_a_seed_repeats_its_run():
    def story(world):
        return [(node.crashes, [move for _, move in node.moves]) for node in world.nodes], world.tally()

    assert [story(simulate(seed)) for seed in range(3)] == [story(simulate(seed)) for seed in range(3)]


def skip_the_journal_write(plant):
    def sending(journal, conversation, slot, entry, note=b""):
        return vars(journal).setdefault((conversation, slot), Sent(entry, note))

    plant(Journal, "sending", sending)
    plant(Journal, "sent", lambda journal, *key: vars(journal).get(key))


def make_a_new_key_for_each_try(plant):
    numbers = count()
    plant(_settle, "Effect", lambda *fields: replace(Effect(*fields), key=str(next(numbers))))


def wait_for_no_endorsement(plant):
    plant(Gate, "reversible", lambda gate, do: True)


def send_no_timeout(plant):
    plant(Seat, "sleep_until", lambda seat, moment: anyio.sleep_forever())


def hold_nothing(plant):
    plant(Gate, "commit", lambda gate, *move: None)
    plant(Gate, "wait", lambda gate, *turn: anyio.sleep(0))


def resume_nothing(plant):
    plant(Journal, "unfinished", lambda journal: [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "symptom"),
    [
        (skip_the_journal_write, "answers"),
        (make_a_new_key_for_each_try, "times in"),
        (wait_for_no_endorsement, "had not endorsed"),
        (send_no_timeout, "abandoned"),
        (hold_nothing, "not kept"),
        (resume_nothing, "never finished"),
    ],
)
def test_a_planted_bug_is_caught(bug, symptom, monkeypatch):
    bug(monkeypatch.setattr)
    assert any(symptom in violation for seed in range(300) for violation in simulate(seed).violations)


def test_the_runs_are_those_that_were_recorded():
    def story(world):
        return [[node.crashes, [move for _, move in node.moves]] for node in world.nodes], world.tally()

    runs = "".join(json.dumps(story(simulate(seed)), sort_keys=True) + "\n" for seed in range(20))
    assert runs == Path(__file__).with_name("runs.jsonl").read_text()
