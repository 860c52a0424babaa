"""A damaged store is called damaged and left alone, since it holds the relay's key."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from social_harness import InputError
from social_harness.messaging import Disconnected, Relay
from tests.relay.services import ROOT
from tests.relay.talk import deliver, health_becomes, opening, people, read, say, served

(ADA,) = people(1)


async def filled(path):
    with closing(Relay(path)) as relay:
        await deliver(relay, ADA, opened := opening(relay.key, ADA))
        await deliver(relay, ADA, say(ADA, opened, bytes(100_000)))
    return path


def refusal(path):
    before = path.read_bytes()
    with pytest.raises(InputError, match="damaged") as caught:
        Relay(path)
    assert caught.value.place == str(path)
    assert "backup" in caught.value.hint and "relay's key" in caught.value.hint
    assert path.read_bytes() == before


@pytest.mark.parametrize("size", [1, 10, 100, 512, 4096, 20_000, -4096, -512, -1])
async def test_a_truncated_store(size, tmp_path):
    path = await filled(tmp_path / "relay.db")
    path.write_bytes(path.read_bytes()[:size])
    refusal(path)


async def test_a_store_with_smaller_pages_is_whole(tmp_path):
    path = await filled(tmp_path / "relay.db")
    with closing(Relay(path)) as relay:
        key = relay.key
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM")
        if path.stat().st_size % 4096 == 0:  # by chance
            database.execute("CREATE TABLE one_more_page (a)")
    assert path.stat().st_size % 4096
    with closing(Relay(path)) as relay:
        assert relay.key == key


@pytest.mark.parametrize("start", [0, 100, 4096], ids=["header", "schema", "key"])
@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
async def test_an_overwritten_store(start, byte, tmp_path):
    path = await filled(tmp_path / "relay.db")
    with path.open("r+b") as file:
        file.seek(start)
        file.write(byte * 3000)
    refusal(path)


@pytest.mark.parametrize("query", ["DELETE FROM relay", "UPDATE relay SET seed = x'00'", "DROP TABLE relay"])
async def test_a_store_that_has_lost_its_key(query, tmp_path):
    path = await filled(tmp_path / "relay.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(query)
    refusal(path)


async def test_an_emptied_store_is_known_by_its_write_ahead_log(tmp_path):
    with closing(Relay(tmp_path / "live.db")) as relay:
        await deliver(relay, ADA, opening(relay.key, ADA))
        shutil.copy(tmp_path / "live.db-wal", tmp_path / "relay.db-wal")
    (tmp_path / "relay.db").touch()
    refusal(tmp_path / "relay.db")
    assert (tmp_path / "relay.db-wal").stat().st_size


def test_an_empty_file_becomes_a_store_with_a_warning(tmp_path, caplog):
    Relay(tmp_path / "new.db").close()
    assert not caplog.text
    (tmp_path / "relay.db").touch()
    Relay(tmp_path / "relay.db").close()
    assert "new key" in caplog.text


@pytest.mark.realtime
async def test_damage_that_is_found_while_running(tmp_path, caplog):
    path = await filled(tmp_path / "relay.db")
    with path.open("r+b") as file:
        file.seek(-60_000, 2)
        file.write(b"\xff" * 20_000)
    async with served(path) as relay:
        async with relay.connect(ADA, 0, {}) as ada:
            with pytest.raises(Disconnected, match="store is damaged"):
                await read(ada, 2)
        assert await health_becomes(relay, 503) == "the relay's store is damaged"
    assert caplog.text.count("it holds the relay's key") == 1
    assert str(path) in caplog.text


@pytest.mark.slow
def test_a_full_disk_at_the_start(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "relay.db"
    done = subprocess.run(
        [sys.executable, "-m", "social_harness", "relay", "serve", "--listen", "0", "--store", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 2
    assert "disk has room" in done.stderr and "damaged" not in done.stderr
    Relay(path).close()  # what the failed start left behind is no obstacle
