"""A person's agent with no relay, no room on the disk, a damaged journal or an expired card."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from social_harness import Error, InputError, VirtualClock
from social_harness.daily import Home, open_harness
from social_harness.daily._internal import OpenRequest, request_opening
from tests.adapters.runtimes import need
from tests.calendars.disk import full_disk
from tests.recovery.town import BOUND, FOUR, MINUTE, THREE, Network, Town


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path)


@pytest.fixture
def ada(town):
    """An organiser who takes a minute to choose."""
    return town.person("Ada")


@pytest.fixture
def bo(town, ada, tmp_path, monkeypatch):
    """The folder of an invitee who is asked for no approval. Its `relay()` is a network that can be cut."""
    home, network = Home(tmp_path / "bo"), Network(town.relay)
    home.create("Bo", zone="UTC")
    (home.path / "policy.toml").write_text("")
    with home.editing_contacts() as contacts:
        contacts.add(ada.identity)
    monkeypatch.setattr(home, "relay", lambda: network)
    monkeypatch.setattr("social_harness.daily._running.POLL_S", 10)  # or hours of virtual time take long
    return home


def organising(ada, bo):
    return ada.harness(ada.after(MINUTE), contacts=[bo.identity()])


async def invite(harness):
    meeting = await harness.start(
        "group-meeting", roles={"invitees": ["Bo"]}, params={"slots": [THREE, FOUR]}
    )
    await anyio.sleep(5)
    return meeting


def bookings(home):
    return len(home.calendar().events("2030-03-05", "2030-03-06"))


async def test_a_provisional_record_is_marked_and_the_end_that_turns_up_replaces_it(ada, bo, cli):
    async with organising(ada, bo) as hers, open_harness(bo):
        meeting = await invite(hers)
        bo.relay().cut()
        await anyio.sleep(2 * BOUND)
        before = cli("agent", "history", "--home", bo.path).out
        assert "abandoned" in before and "provisional: the relay" in before
        bo.relay().heal()
        await anyio.sleep(5 * MINUTE)
    [record] = cli("agent", "history", "--json", "--home", bo.path).json["history"]
    assert (record["conversation"], record["end"]) == (meeting.id, "booked") and "provisional" not in record
    assert bo.history.find(meeting.id[:8]).end == "booked" and bookings(bo) == 1


@pytest.mark.parametrize("large", ["calendar.ics", "history.jsonl", None])
async def test_a_booking_and_its_record_wait_for_room_on_the_disk(ada, bo, large):
    """Either no file can be written, or only the one that is `large` cannot."""
    size = 2 << 20
    if large:
        with (bo.path / large).open("a") as file:
            file.write(" " * size + "\n")
    async with organising(ada, bo) as hers, open_harness(bo):
        meeting = await invite(hers)
        with full_disk(size + 20 if large else 0):
            await anyio.sleep(5 * MINUTE)
            assert bo.history.find(meeting.id) is None
        await anyio.sleep(5 * MINUTE)
    [record] = bo.history
    assert [(each.do, each.status) for each in record.effects] == [("book", "applied")] and bookings(bo) == 1


async def test_a_request_for_approval_appears_once_there_is_room(ada, bo):
    (bo.path / "policy.toml").write_text("[approvals]\ncommitments = true")
    async with organising(ada, bo) as hers, open_harness(bo):
        await invite(hers)
        [request] = bo.approvals.waiting().values()
    for kept in (bo.path / "approvals").iterdir():  # it has outlived the agent
        kept.unlink()
    async with anyio.create_task_group() as tasks:
        with full_disk():
            tasks.start_soon(bo.approvals, request)
            await anyio.sleep(5)
            assert bo.approvals.waiting() == {}
        await anyio.sleep(1)
        assert bo.approvals.deny(bo.approvals.id(request)) == request


def test_a_note_that_finds_no_room_is_logged_and_leaves_no_part_behind(bo, caplog):
    with full_disk():
        bo.history.note("denied", "You denied it.")
    assert "You denied it. (not recorded" in caplog.text and (bo.path / "history.jsonl").read_bytes() == b""


@pytest.mark.parametrize("command", ["agent run", "agent meet Ben", "contacts remove Ben", "id rotate"])
def test_a_command_that_meets_a_full_disk_says_so(people, tmp_path, command):
    before = Home(tmp_path / "ada").identity().card
    with full_disk():
        result = people("ada", *command.split())
    assert result.code == 2 and "cannot" in result.err and str(tmp_path / "ada") in result.err
    assert Home(tmp_path / "ada").identity().card == before


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_gives_no_traceback(people, tmp_path):
    command = [sys.executable, "-u", "-m", "social_harness", "id", "show", "--home", tmp_path / "ada"]
    with Path("/dev/full").open("w") as output:
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, timeout=60)
    assert result.returncode == 2 and "has room" in result.stderr and "Traceback" not in result.stderr


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def overwritten(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


def garbled(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE records SET record = substr(record, 1, 20)")


@pytest.mark.parametrize("command", ["agent run", pytest.param("mcp", marks=pytest.mark.slow)])
@pytest.mark.parametrize("damage", [cut_short, overwritten, garbled])
def test_a_damaged_journal_is_named(ada, bo, cli, command, damage):
    if command == "mcp":
        need("mcp")

    async def begin():
        async with organising(ada, bo) as hers, open_harness(bo):
            await invite(hers)

    VirtualClock().run(begin)
    damage(bo.path / "journal.db")
    result = cli(*command.split(), "--home", bo.path)
    assert result.code == 2 and "journal.db: the journal is damaged" in result.err and "backup" in result.err
    assert cli("agent", "history", "--home", bo.path).code == 0


@pytest.mark.parametrize("restart", [False, True])
async def test_with_an_expired_card_the_agent_finishes_what_is_open_and_then_stops(ada, bo, caplog, restart):
    bo.principal().agent(lifetime="20s").save(bo.path / "agent.key", overwrite=True)
    (bo.path / "principal.key").unlink()  # or the card would be renewed
    async with organising(ada, bo) as hers:
        if restart:
            async with open_harness(bo):
                await invite(hers)
            await anyio.sleep(2 * MINUTE)
        with pytest.raises(InputError, match=r"expired(.|\n)*id rotate"):
            async with open_harness(bo):
                if not restart:
                    await invite(hers)
                    await anyio.sleep(20)
                    with pytest.raises(Error, match="expired"):
                        await request_opening(bo, OpenRequest("gather", {"members": ["Ada"]}, {}))
                await anyio.sleep(BOUND)
    assert [record.end for record in bo.history if record.conversation] == ["booked"] and bookings(bo) == 1
    assert "card has expired" in caplog.text
    with pytest.raises(InputError, match="expired"):
        async with open_harness(bo):
            pass
