from dataclasses import replace
from itertools import count

import anyio
import pytest

from social_harness._clock import now
from social_harness.firewall import Effect
from social_harness.firewall._gate import Gate
from social_harness.firewall._guards._time._holds import Holds
from social_harness.firewall._underway import Underway
from social_harness.runtime import _agent_view, _driver, _member
from social_harness.runtime._journal import Journal
from social_harness.runtime._member import Member, State
from social_harness.runtime._outbox import Outbox
from tests.simulator.machines import MACHINE, Machine, SharedLoop
from tests.simulator.world import simulate


@pytest.mark.parametrize(
    "seeds",
    [
        range(20),
        *(pytest.param(range(first, first + 45), marks=pytest.mark.slow) for first in range(20, 110, 45)),
    ],
    ids=str,
)
def test_no_seed_shows_a_violation(seeds):
    assert [violation for seed in seeds for violation in simulate(seed).violations] == []


def test_a_seed_repeats_its_run():
    def story(world):
        return [(node.crashes, [move for _, move in node.moves]) for node in world.nodes], world.tally()

    assert [story(simulate(seed)) for seed in range(3)] == [story(simulate(seed)) for seed in range(3)]


@pytest.mark.parametrize(("timers_stop", "rings_at", "counted_s"), [(True, 1060, 60), (False, 1010, 1010)])
def test_a_sleeping_machine_runs_nothing(timers_stop, rings_at, counted_s):
    machine = Machine()
    seen = {}

    async def alarm():
        MACHINE.set(machine)
        await anyio.sleep(60)
        seen["alarm"] = now()
        seen["counted"] = anyio.current_time()

    async def listener(event):
        MACHINE.set(machine)
        await event.wait()
        seen["event"] = now()

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(alarm)
            tasks.start_soon(listener, event := anyio.Event())
            await anyio.sleep(10)
            with machine.sleeping(timers_stop=timers_stop):
                event.set()
                await anyio.sleep(1000)

    anyio.run(main, backend_options={"loop_factory": lambda: SharedLoop(0)})
    assert seen == pytest.approx({"event": 1010, "alarm": rings_at, "counted": counted_s})


def skip_the_journal_write(plant):
    plant.setattr(Outbox, "_keep", lambda outbox, purpose, sent: outbox._sent.update({purpose: sent}))


def make_a_new_key_for_each_try(plant):
    numbers = count()
    plant.setattr(_agent_view, "Effect", lambda *fields: replace(Effect(*fields), key=str(next(numbers))))


def wait_for_no_endorsement(plant):
    plant.setattr(Gate, "reversible", lambda gate, do: True)


def send_no_timeout(plant):
    plant.setattr(Member, "_time_out", lambda member, counts_from, until: _member._Stay(None, until))


def hold_nothing(plant):
    plant.setattr(Gate, "commit", lambda gate, move, approved: None)
    plant.setattr(Gate, "wait", lambda gate, *turn: anyio.sleep(0))


def resume_nothing(plant):
    plant.setattr(Journal, "unfinished", lambda journal: [])


def let_holds_lapse_during_a_sleep(plant):
    """Holds and places in the queue go by the clock, settled or not."""
    plant.setattr(Underway, "stands", lambda underway, conversation, lapses: lapses > now())
    plant.setattr(Holds, "reconnected", lambda holds: None)


def give_up_without_reading_the_log(plant):
    plant.setitem(_member._STEPS, State.LEAVING, lambda member: member._close("abandoned", "time is up"))


def stop_following_in_an_outage(plant):
    plant.setattr(_member, "FOLLOW_S", 0)
    plant.setattr(_member, "LAST_CHANCE_S", 0)


def forget_what_a_restored_journal_lost(plant):
    plant.setattr(Outbox, "adopt", lambda outbox: None)


def never_retry_on_a_full_disk(plant):
    plant.setattr(_driver, "may_pass", lambda error: False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "symptom", "first"),
    [
        (skip_the_journal_write, "answers", 128),
        (make_a_new_key_for_each_try, "times in", 22),
        (wait_for_no_endorsement, "had not endorsed", 7),
        (send_no_timeout, "abandoned", 110),
        (hold_nothing, "not kept", 70),
        (resume_nothing, "never finished", 1),
        (let_holds_lapse_during_a_sleep, "conversations that booked it", 111),
        (give_up_without_reading_the_log, "lost the booking", 15),
        (stop_following_in_an_outage, "lost the booking", 19),
        (forget_what_a_restored_journal_lost, "is blamed", 95),
        (never_retry_on_a_full_disk, "never finished", 70),
    ],
)
def test_a_planted_bug_is_caught(bug, symptom, first, monkeypatch):
    """The search begins at a seed that has shown the bug. If a change shifts the runs, it takes longer."""
    bug(monkeypatch)
    seeds = [*range(first, 300), *range(first)]
    assert any(symptom in violation for seed in seeds for violation in simulate(seed).violations)
