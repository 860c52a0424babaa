"""The virtual clock as a test runner uses it."""

import asyncio
import time
import warnings

import pytest

from social_harness import Identity, VirtualClock
from social_harness._clock import now

START, START_S = "2030-03-04 09:00Z", 1_898_845_200
DAY = 86_400


async def a_day_later():
    await asyncio.sleep(DAY)
    return now()


def run_on(clock, coroutine):
    with asyncio.Runner(loop_factory=clock.new_event_loop) as runner:
        return runner.run(coroutine)


def test_each_loop_begins_at_the_clocks_time_and_only_a_run_moves_it():
    clock = VirtualClock(START)
    for _ in range(2):
        assert run_on(clock, a_day_later()) == pytest.approx(START_S + DAY, abs=60)
    clock.run(a_day_later)
    assert run_on(clock, a_day_later()) == pytest.approx(START_S + 2 * DAY, abs=60)


def test_without_a_start_a_loop_begins_when_it_is_made(monkeypatch):
    """pytest makes the clock when it collects a test, which may be long before it runs it."""
    clock = VirtualClock()
    monkeypatch.setattr(time, "time", lambda: START_S)
    assert run_on(clock, a_day_later()) == pytest.approx(START_S + DAY, abs=60)


def test_closing_a_loop_really_waits_for_its_threads():
    async def leave_a_thread():
        asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.05)

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        run_on(VirtualClock(), leave_a_thread())


@pytest.fixture
async def tomorrows_identity():
    await asyncio.sleep(DAY)
    return Identity.generate("Ada")


async def test_a_fixture_shares_the_clock_of_its_test(tomorrows_identity):
    assert now() == pytest.approx(time.time() + DAY, abs=600)
    assert tomorrows_identity.card.issued == pytest.approx(now(), abs=600)


@pytest.mark.realtime
async def test_a_realtime_test_really_waits():
    began = time.monotonic()
    await asyncio.sleep(0.05)
    assert time.monotonic() - began > 0.03
