"""What a harness keeps while it is idle, and what it leaves behind. The agents are scripted."""

import asyncio
import gc
import os
import ssl
import weakref
from contextlib import AsyncExitStack, closing

import anyio
import pytest

from benchmarks import many_users
from social_harness import LATER, Harness, Identity, InputError, Move, Policy, Relay, _idle
from social_harness.messaging import Remote, serve
from tests.density.files import IDLE_S, descriptors, needs_proc, open_in, watch_connections
from tests.recovery.town import HOUR, poll
from tests.relay.services import certificate

pytestmark = needs_proc

LOCK = ["journal.db-lock"]


async def agree(turn):
    return Move("reply", value="yes")


async def test_an_idle_harness_keeps_only_its_lock(ada, bo):
    async with bo.harness(policy=Policy.of(version=2)), ada.harness() as hers:
        assert open_in(bo.journal.parent) == LOCK
        for _ in range(2):
            await (await poll(hers, bo)).outcome()
            assert "journal.db" in open_in(bo.journal.parent)
            await anyio.sleep(IDLE_S)
            assert open_in(bo.journal.parent) == LOCK
    assert len(bo.booked) == 1
    assert open_in(bo.journal.parent) == []


async def test_the_lock_still_keeps_a_second_harness_out(bo):
    async with bo.harness():
        await anyio.sleep(HOUR)
        with pytest.raises(InputError, match="the journal is in use"):
            await bo.harness().open()


async def test_steady_conversations_open_the_journal_once(ada, bo, monkeypatch):
    async with bo.harness(agree) as his, ada.harness(agree) as hers:
        made = watch_connections(monkeypatch)
        for _ in range(5):
            for asker, asked in (hers, "Bo"), (his, "Ada"):
                assert (await asker.gather([asked], "Well?")).values == {asked: "yes"}
                await anyio.sleep(0.8)
    assert len(made) == 1


async def test_a_long_conversation_opens_the_journal_once(ada, bo, monkeypatch):
    async with bo.harness(bo.after(100)), ada.harness(ada.after(100)) as hers:
        made = watch_connections(monkeypatch)
        assert (await (await poll(hers, bo)).outcome()).end == "booked"
        await anyio.sleep(HOUR)
    assert len(made) == 1


async def test_a_resumed_conversation_keeps_the_journal_open_until_it_is_over(ada, bo):
    async with ada.harness() as hers:
        async with bo.harness(lambda turn: LATER):
            asking = await hers.start("gather", roles={"members": ["Bo"]}, params={"question": "Well?"})
            await anyio.sleep(IDLE_S)
        async with bo.harness(lambda turn: LATER) as his:
            await anyio.sleep(IDLE_S)
            assert "journal.db" in open_in(bo.journal.parent)
            [turn] = await his.pending()
            await his.submit(turn.id, Move("reply", value="yes"))
            await asking.outcome()
            await anyio.sleep(IDLE_S)
            assert open_in(bo.journal.parent) == LOCK


async def test_the_firewall_and_the_memory_work_at_any_time(ada, bo, monkeypatch):
    async with bo.harness() as his:
        made = watch_connections(monkeypatch)
        his.firewall.revise("Ada", "blocked")
        for number in range(5):
            his.memory.witness(f"room {number}", "free")
        assert len(made) == 2
        await anyio.sleep(IDLE_S)
        assert open_in(bo.journal.parent) == LOCK
        assert [verdict.decision for verdict in his.firewall.verdicts()] == ["revised"]
        assert his.firewall.trust("Ada").level == "blocked"
        assert his.memory.recall("room 3").answer == "free"
        await anyio.sleep(IDLE_S)
    for use in (his.firewall.verdicts, his.memory.subjects):
        with pytest.raises(InputError):
            use()
    assert open_in(bo.journal.parent) == []


async def test_a_plain_agent_opens_the_memory_from_its_thread(ada, bo):
    def agent(turn):
        return Move("reply", value=turn.memory.recall("room").answer)

    async with bo.harness(agent) as his, ada.harness() as hers:
        his.memory.witness("room", "free")
        await anyio.sleep(IDLE_S)
        assert (await hers.gather(["Bo"], "Well?")).values == {"Bo": "free"}
        await anyio.sleep(IDLE_S)
        assert open_in(bo.journal.parent) == LOCK


@pytest.mark.realtime
async def test_another_thread_cannot_take_the_journal_away_from_the_loop(bo):
    async with bo.harness() as his:
        with pytest.raises(InputError, match="another thread"):
            await asyncio.to_thread(his.firewall.verdicts)
        assert his.firewall.verdicts() == []


async def test_every_connection_commits_durably(bo):
    async with bo.harness() as his:
        db = his._journal.db
        settings = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")]
        assert settings == [2, 1]  # FULL and ON
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_a_sweep_over_many_users_keeps_only_so_many_files_open(town, monkeypatch):
    monkeypatch.setattr(_idle, "LINGERING_MAX", 2)
    async with AsyncExitStack() as stack:
        people = [town.person(f"P{number}", journal=True) for number in range(4)]
        for harness in [await stack.enter_async_context(person.harness()) for person in people]:
            assert harness.firewall.verdicts() == []
        assert open_in(town.folder).count("journal.db") == 2


async def test_closing_gives_the_virtual_clock_no_timer_to_jump_to(bo, monkeypatch):
    async with bo.harness() as his:
        timers = []
        with monkeypatch.context() as patched:
            patched.setattr(asyncio.get_running_loop(), "call_at", lambda *timer, **_: timers.append(timer))
            his.firewall.verdicts()
        assert timers == []
        assert "journal.db" in open_in(bo.journal.parent)
        await anyio.sleep(IDLE_S)
        assert open_in(bo.journal.parent) == LOCK


async def test_users_who_have_gone_leave_nothing_behind(tmp_path):
    host, relay = Identity.generate("Host"), Relay()
    policy = Policy.of(version=2, admission={"strangers": "admit"})
    async with Harness(host, agree, relay=relay, policy=policy):
        before, gone = (len(descriptors()), len(asyncio.all_tasks())), []
        for number in range(3):
            identity, journal = Identity.generate("Guest"), tmp_path / f"{number}.db"
            guest = await Harness(identity, relay=relay, contacts=[host], journal=journal).open()
            assert (await guest.gather([host], "Well?")).values == {"Host": "yes"}
            guest.memory.witness("room", "free")
            await guest.aclose()
            gone += map(weakref.ref, (guest, guest.firewall, guest._journal.db, guest.memory._store._db))
        del guest
        await anyio.sleep(0.1)
        gc.collect()
        assert [each() for each in gone if each()] == []
        assert (len(descriptors()), len(asyncio.all_tasks())) == before


def test_remotes_that_trust_the_same_authorities_share_one_tls_context(tmp_path, monkeypatch):
    (one, _), (other, _) = certificate(tmp_path, "one"), certificate(tmp_path, "other")

    def context(**options):
        return Remote("wss://127.0.0.1", **options)._tls

    assert context(ca=one) is context(ca=one) is not context(ca=other)
    monkeypatch.setenv("SSL_CERT_FILE", str(one))
    system, pinned = context(), context(ca=one)
    assert context() is system
    one.write_bytes(other.read_bytes())
    os.utime(one, (1, 1))
    assert context() is not system
    assert context(ca=one) is not pinned


@pytest.mark.realtime
async def test_a_tls_connection_has_a_small_buffer_and_still_takes_large_frames(tmp_path):
    cert, key = certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    ada, bo = Identity.generate("Ada"), Identity.generate("Bo")

    async def wordy(turn):
        return Move("reply", value="x" * 100_000)

    with closing(Relay()) as relay:
        async with (
            serve(relay, "127.0.0.1:0", tls=tls) as url,
            Harness(ada, relay=Remote(url, ca=cert), contacts=[bo]) as hers,
            Harness(bo, wordy, relay=Remote(url, ca=cert), contacts=[ada]),
        ):
            assert list((await hers.gather([bo], "Well?")).values) == ["Bo"]
            transport = hers._router._client._connection._socket.transport
            assert len(transport._ssl_protocol.get_buffer(-1)) <= 16 << 10


@pytest.mark.slow
def test_the_benchmark_finds_two_descriptors_for_each_user_of_a_remote_relay(capsys, monkeypatch):
    monkeypatch.setattr(many_users, "SETTLE_S", 1.2)
    options = "--users 6 --conversations 2 --rounds 1 --idle 0.01 --relay remote --agents plain"
    assert many_users.main(options.split()) == 0
    rows = {
        cells[1]: cells[2:] for line in capsys.readouterr().out.splitlines() if (cells := line.split("|"))
    }
    for stage in ("6 new users, just opened", "Idle again", "Closed, and opened again"):
        assert float(rows[f" {stage} "][2]) <= 2


async def test_an_idle_harness_sets_no_timer(bo):
    async with bo.harness():
        assert [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()] == []
