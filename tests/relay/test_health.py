"""`/health` says whether the relay can do its work, and the relay recovers by itself when it can."""

import os
import signal
from contextlib import contextmanager

import anyio
import pytest

from social_harness.messaging import Disconnected, Remote
from tests.relay.services import RelayProcess
from tests.relay.talk import deliver, health, health_becomes, opening, people, read, say, served

pytestmark = [pytest.mark.slow, pytest.mark.realtime]

ADA, BO = people(2)


@contextmanager
def file_size_limit(process, size):
    """Stands in for a disk that is full once a file has that size."""
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs to change the limits of another process")
    before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)


async def test_a_disk_with_room_for_only_small_writes(tmp_path):
    with RelayProcess(tmp_path / "relay.db") as process:
        relay = Remote(process.url)
        await deliver(relay, ADA, opened := opening(process.key, ADA))
        large = say(ADA, opened, bytes(600_000))
        with file_size_limit(process.process, 500_000):
            async with relay.connect(ADA, 0, {}) as ada:
                with pytest.raises(Disconnected, match="store failed"):
                    await ada.append(large)
            async with relay.connect(ADA, 0, {}) as ada:  # what is there can still be read, and sent again
                await read(ada, 1)
                await ada.append(opened)
            for _ in range(5):
                assert (await health(relay))[0] == 503
                await anyio.sleep(0.5)
        assert await health_becomes(relay, 200) == "ok"
        async with relay.connect(ADA, 0, {}) as ada:
            await ada.append(large)
            assert [record.entry for record in await read(ada, 2)] == [opened, large]


async def test_a_disk_that_fills_while_nobody_writes(tmp_path):
    with RelayProcess(tmp_path / "relay.db") as process:
        relay = Remote(process.url)
        assert await health(relay) == (200, "ok")
        with file_size_limit(process.process, 0):
            assert "store failed" in await health_becomes(relay, 503)
        await health_becomes(relay, 200)


async def test_a_database_that_answers_but_takes_no_entries(postgres):
    store = postgres.new_store()
    records = store.rpartition("%3D")[2] + ".records"
    async with served(store) as relay:
        postgres.sql(f"ALTER TABLE {records} ADD CONSTRAINT no_room CHECK (length(body) < 2500)")
        await deliver(relay, ADA, opened := opening(relay.key, ADA))
        async with relay.connect(ADA, 0, {}) as ada:
            with pytest.raises(Disconnected):
                await ada.append(say(ADA, opened, bytes(2000)))
        for _ in range(5):
            assert (await health(relay))[0] == 503
            await anyio.sleep(0.5)
        postgres.sql(f"ALTER TABLE {records} DROP CONSTRAINT no_room")
        await health_becomes(relay, 200)
        assert postgres.sql(f"SELECT count(*) FROM {records}") == [(1,)]


@pytest.mark.parametrize("which", range(3), ids=["listener", "writer", "reader"])
async def test_a_database_connection_that_hangs_is_replaced(which, postgres):
    store = postgres.new_store()
    async with served(store) as one, served(f"{store}&application_name=frozen{which}") as other:
        mine = f"application_name = 'frozen{which}' ORDER BY backend_start DESC LIMIT 3"
        (pid,) = postgres.sql(f"SELECT pid FROM pg_stat_activity WHERE {mine}")[::-1][which]
        async with other.connect(BO, 0, {}) as bo:
            os.kill(pid, signal.SIGSTOP)
            try:
                with pytest.raises(Disconnected, match="unavailable"), anyio.fail_after(40):
                    await bo.receive()
                await health_becomes(other, 200)
                async with other.connect(BO, 0, {}) as bo:
                    await deliver(one, ADA, opened := opening(one.key, ADA, BO))
                    assert (await read(bo, 1))[0].entry == opened
            finally:
                os.kill(pid, signal.SIGCONT)
