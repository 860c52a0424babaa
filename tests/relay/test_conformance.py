"""What every store must do, as a member sees it through a server."""

import anyio
import pytest

from social_harness import Refused
from social_harness._clock import now
from social_harness.messaging import Quota
from tests.relay.talk import id_of, opening, people, read, say, served, silent
from tests.relay.wire import logged_in, next_of

pytestmark = pytest.mark.realtime


async def test_members_who_speak_at_once_see_one_order(store):
    ada, bo = people(2)
    async with served(store) as relay, relay.connect(ada, 0, {}) as a, relay.connect(bo, 0, {}) as b:
        await a.append(opened := opening(relay.key, ada, bo))
        async with anyio.create_task_group() as tasks:
            for _ in range(150):
                tasks.start_soon(a.append, say(ada, opened))
                tasks.start_soon(b.append, say(bo, opened))
        assert await read(a, 301) == await read(b, 301)


async def test_sending_again_is_harmless_even_over_quota(store):
    (ada,) = people(1)
    async with served(store, quota=Quota(bytes_per_day=5000)) as relay, relay.connect(ada, 0, {}) as a:
        opened = opening(relay.key, ada)
        said = say(ada, opened)
        for entry in opened, said:
            async with anyio.create_task_group() as tasks:
                for _ in range(2):
                    tasks.start_soon(a.append, entry)
        with pytest.raises(Refused, match="5,000 bytes a day"):
            await a.append(say(ada, opened, bytes(2000)))
        for entry in [opened, said] * 5:
            await a.append(entry)
        assert [record.entry for record in await read(a, 2)] == [opened, said]
        assert await silent(a)


async def test_key_and_log_outlast_a_restart(store):
    ada, bo = people(2)
    async with served(store) as before, before.connect(ada, 0, {}) as a:
        await a.append(opened := opening(before.key, ada, bo))
        await a.append(say(ada, opened, b"\\ \t ? %s"))
        log = await read(a, 2)
    async with served(store) as after, after.connect(bo, 0, {}) as b:
        assert after.key == before.key
        assert await read(b, 2) == log


async def test_a_sleeper_gets_its_mail_in_order_and_resumes_where_it_stopped(store):
    ada, bo = people(2)
    async with served(store) as relay, relay.connect(ada, 0, {}) as a:
        openings = [opening(relay.key, ada, bo) for _ in range(4)]
        for entry in [*openings, said := say(ada, openings[0])]:
            await a.append(entry)
        async with relay.connect(bo, 2, {id_of(openings[0]): 1}) as b:
            batches = [await b.receive() for _ in range(3)]
            assert [(batch.number, batch.arrival) for batch in batches] == [(0, 1), (1, 3), (2, 4)]
            assert [batch.records[0].entry for batch in batches] == [said, *openings[2:]]
            b.unfollow(id_of(openings[3]))
            await b.append(say(bo, openings[3]))
            assert await silent(b)


async def test_a_stranger_neither_reads_nor_writes(store):
    ada, eve = people(2)
    async with served(store) as relay, relay.connect(ada, 0, {}) as a:
        await a.append(opened := opening(relay.key, ada))
        async with relay.connect(eve, 0, {id_of(opened): 0}) as e:
            for entry, why in [
                (say(eve, opened), "no such conversation"),
                (say(ada, opened), "only what it signed"),
                (opening(eve.card.agent, eve), "another relay"),
            ]:
                with pytest.raises(Refused, match=why):
                    await e.append(entry)
            assert await silent(e)


async def test_large_entries_reach_a_member_who_reads_late(store):
    (ada,) = people(1)
    async with served(store) as relay, relay.connect(ada, 0, {}) as a:
        opened = opening(relay.key, ada)
        entries = [opened, *(say(ada, opened, bytes(780_000)) for _ in range(4))]
        for entry in entries:
            await a.append(entry)
        assert [record.entry for record in await read(a, 5)] == entries


async def test_time_never_runs_backwards(store):
    (ada,), times = people(1), [now()]
    async with served(store, clock=lambda: times[-1]) as relay, relay.connect(ada, 0, {}) as a:
        await a.append(opened := opening(relay.key, ada))
        times.append(times[0] - 100)
        await a.append(say(ada, opened))
        assert [record.time for record in await read(a, 2)] == [int(times[0] * 1000)] * 2


async def test_retention_deletes_what_is_idle_and_never_reopens_it(store):
    (ada,), times = people(1), [now()]
    async with served(store, retention="10d", clock=lambda: times[-1]) as relay:
        idle, busy = opening(relay.key, ada), opening(relay.key, ada)
        async with relay.connect(ada, 0, {}) as a:
            for entry, days in (idle, 0), (busy, 0), (say(ada, busy), 6), (say(ada, busy), 6):
                times.append(times[-1] + days * 86400)
                await a.append(entry)
            for entry in idle, say(ada, idle):
                with pytest.raises(Refused, match=r"retention|no such"):
                    await a.append(entry)
        async with relay.connect(ada, 0, {}) as a:
            assert (await read(a, 3))[0].entry == busy
            assert await silent(a)


async def test_a_batch_says_whether_the_relay_holds_more(store):
    ada, bo = people(2)
    async with served(store) as relay, relay.connect(ada, 0, {}) as a:
        await a.append(opened := opening(relay.key, ada, bo))
        for _ in range(3):
            await a.append(say(ada, opened, bytes(450_000)))
        async with relay.connect(bo, 0, {}) as b:
            assert [(await b.receive()).more for _ in range(3)] == [True, True, False]
            await a.append(say(ada, opened))
            assert not (await b.receive()).more
        async with logged_in(relay.urls[0], bo) as older:  # which would reject the key
            assert "more" not in (await next_of(older, "records"))["batch"]
