"""A store that goes back to an older copy never gives a new conversation a number that a member has seen."""

import shutil
from contextlib import closing

import anyio
import pytest

from social_harness._clock import now
from social_harness.messaging import Relay
from tests.relay.services import Postgres
from tests.relay.talk import deliver, health_becomes, opening, people, served, silent

ADA, BO = people(2)


async def invite(relay, count, since):
    """Ada opens so many conversations while Bo is away. He must get just those, and returns his new place."""
    openings = [opening(relay.key, ADA, BO) for _ in range(count)]
    for opened in openings:
        await deliver(relay, ADA, opened)
    async with relay.connect(BO, since, {}) as bo:
        for opened in openings:
            with anyio.fail_after(30):
                batch = await bo.receive()
            assert batch.records[0].entry == opened
            assert since < batch.arrival < 2**53
            since = batch.arrival
        assert await silent(bo)
    return since


@pytest.mark.parametrize("before", [0, 2], ids=["empty backup", "backup"])
@pytest.mark.parametrize("after", [1, 5, 30])
async def test_a_file_that_is_put_back_twice(before, after, tmp_path):
    async def run(count, since):
        await anyio.sleep(1)
        with closing(Relay(tmp_path / "relay.db")) as relay:
            return await invite(relay, count, since)

    assert await run(before, 0) == before  # a new store counts from 1
    shutil.copy(tmp_path / "relay.db", tmp_path / "backup.db")
    since = await run(5, before)
    for _ in range(2):
        shutil.copy(tmp_path / "backup.db", tmp_path / "relay.db")
        since = await run(after, since)


async def test_arrivals_stay_in_order_and_in_range_whatever_the_clock_says(tmp_path):
    since = 0
    for at in now(), now() + 1000, now() - 1000, 0:
        with closing(Relay(tmp_path / "relay.db", clock=lambda at=at: at)) as relay:
            since = await invite(relay, 2, since)


@pytest.mark.realtime
async def test_retention_deletes_arrivals_of_both_sizes(store):
    async with served(store) as relay:
        since = await invite(relay, 1, 0)
    async with served(store) as relay:
        await invite(relay, 1, since)
    async with served(store, retention="1d", clock=lambda: now() + 2 * 86400) as relay:
        await invite(relay, 1, 0)


@pytest.mark.slow
@pytest.mark.realtime
@pytest.mark.parametrize("before", [0, 2], ids=["empty backup", "backup"])
async def test_a_database_that_is_put_back_under_a_running_relay(before, has_postgres):
    with Postgres() as server:
        async with served(server.url()) as relay:
            since = await invite(relay, before, 0)
            backup = server.dump()
            since = await invite(relay, 3, since)
            tables = "relay, conversations, seats, records, expired, blobs, pieces"
            await anyio.to_thread.run_sync(server.sql, f"DROP TABLE {tables}; {backup}")
            since = await invite(relay, 5, since)
            server.crash()
            await health_becomes(relay, 503)
            server.start()
            await invite(relay, 1, since)
