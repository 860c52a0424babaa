"""What a harness can meet when it opens a database again after an idle spell."""

import shutil
import sqlite3
from contextlib import closing

import anyio
import pytest

from social_harness import Identity, InputError, Norm
from social_harness.firewall import ClaimMemory
from tests.density.files import IDLE_S, descriptors_left, needs_proc, open_in
from tests.recovery.town import FOUR, MINUTE, THREE, disk, poll


def delete(path, earlier):
    path.unlink()


def move_folder(path, earlier):
    path.parent.rename(path.parent.with_suffix(".moved"))


def swap(path, earlier):
    earlier.replace(path)


def overwrite(path, earlier):
    shutil.copy2(earlier, path)


def empty(path, earlier):
    path.write_bytes(b"")


MISHAPS = {
    delete: "deleted or moved",
    move_folder: "deleted or moved",
    swap: "replaced",
    overwrite: "changed by another program",
    empty: "changed by another program",
}


def content(path):
    return path.read_bytes() if path.exists() else None


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_journal_that_is_not_the_one_we_left_stops_the_harness(town, ada, bo, mishap):
    async with ada.harness() as hers:
        his = await bo.harness().open()
        earlier = shutil.copy2(bo.journal, town.folder / "earlier.db")
        await (await poll(hers, bo)).outcome()
        await anyio.sleep(IDLE_S)
        mishap(bo.journal, earlier)
        found, sent = content(bo.journal), bo.network.sent
        cause = f"journal.db: the journal was {MISHAPS[mishap]}"
        with pytest.raises(InputError, match=cause):
            his.firewall.verdicts()
        with pytest.raises(InputError, match=cause):
            await poll(his, ada, slots=[FOUR])
        assert (await (await poll(hers, bo, slots=[FOUR])).outcome()).end == "unbooked"
        with pytest.raises(InputError, match=cause):
            await his.aclose()
    assert (content(bo.journal), bo.network.sent) == (found, sent)


@pytest.mark.parametrize("mishap", [delete, swap])
async def test_a_journal_that_was_lost_while_open_is_missed_at_the_next_use(town, bo, mishap):
    async with bo.harness() as his:
        earlier = shutil.copy2(bo.journal, town.folder / "earlier.db")
        his.firewall.revise(Identity.generate("Eve").card, "blocked")
        mishap(bo.journal, earlier)
        await anyio.sleep(IDLE_S)
        with pytest.raises(InputError, match=MISHAPS[mishap]):
            his.firewall.verdicts()


@pytest.mark.parametrize("mishap", [delete, swap, empty])
async def test_a_claim_memory_that_is_lost_is_never_taken_for_an_empty_one(town, bo, mishap):
    claims = bo.journal.with_name("journal.db-claims")
    async with bo.harness() as his:
        earlier = shutil.copy2(claims, town.folder / "earlier.db")
        his.memory.witness("room", "free")
        await anyio.sleep(IDLE_S)
        mishap(claims, earlier)
        with pytest.raises(InputError, match=r"journal\.db-claims: .*claim memory"):
            his.memory.recall("room")


async def test_a_foreign_claim_memory_is_reported_at_the_start(ada, bo):
    ClaimMemory(ada.identity, [], bo.journal.with_name("journal.db-claims")).close()
    with pytest.raises(InputError, match="another principal's claim memory"):
        await bo.harness().open()


async def test_another_program_may_write_to_the_claim_memory(bo):
    async with bo.harness() as his:
        with ClaimMemory(bo.identity, his.contacts, bo.journal.with_name("journal.db-claims")) as beside:
            beside.witness("room", "free")
        assert his.memory.recall("room").answer == "free"


@pytest.mark.parametrize("name", ["journal.db", "what? 100% #1 é.db", "file:journal.db"])
async def test_a_relative_path_outlasts_a_change_of_directory(town, ada, bo, monkeypatch, name):
    monkeypatch.chdir(town.folder)
    async with bo.harness(journal=name) as his, ada.harness() as hers:
        (elsewhere := town.folder / "elsewhere").mkdir()
        monkeypatch.chdir(elsewhere)
        assert (await (await poll(hers, bo)).outcome()).end == "booked"
        his.memory.witness("room", "free")
    assert list(elsewhere.iterdir()) == []
    with closing(sqlite3.connect(town.folder / name)) as db:
        assert db.execute("SELECT count(*) FROM conversations").fetchone() == (1,)


@needs_proc
@pytest.mark.parametrize("reading", [False, True], ids=["connected", "in a transaction"])
async def test_a_reader_beside_the_harness_is_no_change_to_the_journal(town, ada, bo, reading):
    async with bo.harness(), ada.harness() as hers:
        with closing(sqlite3.connect(bo.journal, isolation_level=None)) as reader:
            if reading:
                reader.execute("BEGIN")
            assert reader.execute("SELECT count(*) FROM conversations").fetchone() == (0,)
            await (await poll(hers, bo)).outcome()
            await anyio.sleep(MINUTE)
        await anyio.sleep(IDLE_S)
        assert open_in(bo.journal.parent) == ["journal.db-lock"]
        with closing(sqlite3.connect(bo.journal)) as reader, closing(sqlite3.connect(":memory:")) as copy:
            reader.backup(copy)
            assert copy.execute("SELECT count(*) FROM conversations").fetchone() == (1,)
        assert (await (await poll(hers, bo, slots=[FOUR])).outcome()).end == "booked"


@needs_proc
@pytest.mark.parametrize("left", [0, 1, 2])
async def test_mail_waits_until_there_are_descriptors(ada, bo, caplog, left):
    async with bo.harness() as his, ada.harness() as hers:
        await (await poll(hers, bo)).outcome()  # which also loads all that is imported on demand
        await anyio.sleep(IDLE_S)
        norm = Norm.load("group-meeting")
        with descriptors_left(left):
            meeting = await hers.start(norm, roles={"invitees": ["Bo"]}, params={"slots": [FOUR]})
            await anyio.sleep(MINUTE)
            for use in (his.firewall.verdicts, his.memory.subjects):
                with pytest.raises(InputError, match=r"too many open files\nhint: .*ulimit"):
                    use()
        assert (await meeting.outcome()).end == "booked"
        await anyio.sleep(IDLE_S)
    assert bo.booked == [THREE, FOUR]
    [error] = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert "will keep trying" in error and "too many open files" in error


@needs_proc
@pytest.mark.parametrize("left", range(4))
async def test_starting_with_too_few_descriptors_says_so(ada, bo, left):
    async with ada.harness():
        harness = bo.harness()
        with descriptors_left(left), pytest.raises(InputError, match=r"too many open files\nhint: .*ulimit"):
            await harness.open()
    async with bo.harness() as his:
        assert his.firewall.verdicts() == []


async def test_a_disk_that_fills_just_before_the_journal_closes_loses_nothing(ada, bo):
    async with bo.harness() as his:
        his.firewall.revise("Ada", "blocked")
        with disk() as fill:
            fill()
            await anyio.sleep(MINUTE)
        await anyio.sleep(IDLE_S)
        assert [verdict.decision for verdict in his.firewall.verdicts()] == ["revised"]
