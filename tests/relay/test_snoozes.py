"""A member who cannot act asks not to be woken for every entry."""

from contextlib import asynccontextmanager

import anyio
import pytest

from social_harness.messaging import Relay
from social_harness.messaging._internal import SNOOZE_S_MAX, Entry
from tests.relay.room import ADA, BO, CY, entries, room_at
from tests.relay.talk import id_of, opening, read, say, served, silent
from tests.relay.wire import frame, logged_in, next_of


@asynccontextmanager
async def room_in(where):
    if where == "process":
        async with room_at(Relay()) as room:
            yield room
    else:
        async with served() as relay, room_at(relay) as room:
            yield room


everywhere = pytest.mark.parametrize("where", ["process", pytest.param("socket", marks=pytest.mark.realtime)])


@everywhere
async def test_what_was_snoozed_comes_as_one_batch_once_the_log_is_long_enough(where):
    async with room_in(where) as room:
        await room.bo_snoozes(4)
        said = await room.ada_says(2)
        assert await silent(room.bo)
        said += await room.ada_says()
        assert await entries(room.bo) == said
        assert await room.ada_says() == await entries(room.bo)


@everywhere
async def test_our_own_entry_comes_back_at_once_and_the_snooze_goes_on(where):
    async with room_in(where) as room:
        await room.bo_snoozes(5)
        said = await room.ada_says()
        room.bo.snooze_batches(room.id, 5, 30)
        await room.bo.append(ours := say(BO, room.opened))
        assert await entries(room.bo) == [*said, ours]
        said = await room.ada_says()
        assert await silent(room.bo)
        assert said + await room.ada_says() == await entries(room.bo)


@everywhere
@pytest.mark.parametrize("kind", ["decline", "timeout"])
async def test_a_decline_or_a_timeout_ends_a_snooze(where, kind):
    async with room_in(where) as room:
        await room.bo_snoozes(100)
        said = await room.ada_says()
        await room.cy.append(other := CY.sign(Entry(room.id, kind, 0, "0" * 64)))
        assert await entries(room.bo) == [*said, other]
        assert await room.ada_says() == await entries(room.bo)


@everywhere
@pytest.mark.parametrize(("length", "seconds"), [(2, 30), (-1, 30), (9, 0), (9, -1), (9, float("nan"))])
async def test_a_later_snooze_can_lift_an_earlier(where, length, seconds):
    async with room_in(where) as room:
        await room.bo_snoozes(10**30, float("inf"))
        said = await room.ada_says()
        room.bo.snooze_batches(room.id, length, seconds)
        assert await entries(room.bo) == said


@pytest.mark.parametrize(("asked", "lasts"), [([5], 5), ([5, 20], 20), ([20, 5], 5), ([1e9], SNOOZE_S_MAX)])
async def test_the_latest_snooze_lapses_in_its_time(asked, lasts):
    async with room_in("process") as room:
        for seconds in asked:
            await room.bo_snoozes(100, seconds)
        began, said = anyio.current_time(), await room.ada_says(3)
        assert [record.entry for record in (await room.bo.receive()).records] == said
        assert anyio.current_time() - began == pytest.approx(lasts)


@everywhere
async def test_a_snooze_that_lapses_with_nothing_waiting_sends_nothing(where):
    async with room_in(where) as room:
        await room.bo_snoozes(100, 0.01)
        assert await silent(room.bo)
        assert await room.ada_says() == await entries(room.bo)


@everywhere
async def test_a_snooze_concerns_one_followed_conversation_on_one_connection(where):
    async with room_in(where) as room:
        later = opening(room.ada.relay, ADA, BO)
        room.bo.snooze_batches(id_of(later), 100, 30)
        await room.bo_snoozes(100)
        assert await room.ada_says() == await entries(room.cy)
        await room.ada.append(later)
        assert await entries(room.bo) == [later]
        await room.ada.append(said := say(ADA, later))
        assert await entries(room.bo) == [said]


async def test_readers_who_are_woken_together_cost_one_receipt_and_no_query():
    async with room_at(relay := Relay()) as room:
        await room.bo_snoozes(5)
        await room.ada_says()
        await room.cy.receive()
        room.cy.snooze_batches(room.id, 5, 30)
        await room.ada_says(3)
        relay._store._sql.set_trace_callback((queries := []).append)
        bo, cy = await room.bo.receive(), await room.cy.receive()
        assert (bo.seq, cy.seq, queries) == (1, 2, [])
        assert bo.receipt is cy.receipt


@pytest.mark.parametrize(("count", "size"), [(300, 0), (5, 300_000)])
async def test_more_than_a_batch_may_wait_behind_a_snooze(count, size):
    relay = Relay()
    async with relay.connect(ADA, 0, {}) as ada, relay.connect(BO, 0, {}) as bo:
        await ada.append(opened := opening(relay.key, ADA, BO))
        first = await bo.receive()
        bo.snooze_batches(id_of(opened), count + 1, 30)
        for _ in range(count):
            await ada.append(say(ADA, opened, bytes(size)))
        batches = [first, await bo.receive()]
        while batches[-1].more:
            batches.append(await bo.receive())
        assert len(batches) > 2
        assert [record for batch in batches for record in batch.records] == await read(ada, count + 1)


@pytest.mark.realtime
@pytest.mark.slow
async def test_another_process_ends_a_snooze_since_its_entries_are_of_no_known_kind(postgres):
    store = postgres.new_store()
    async with served(store) as here, served(store) as there, room_at(here) as room:
        await room.bo_snoozes(100)
        said = await room.ada_says()
        assert await silent(room.bo)
        async with there.connect(CY, 0, {}) as cy:
            await cy.append(other := say(CY, room.opened))
        assert await entries(room.bo) == [*said, other]


@pytest.mark.realtime
@pytest.mark.parametrize("offered", [None, ["social-harness.progress"]])
async def test_a_snooze_needs_its_subprotocol(offered):
    async with served() as relay, logged_in(relay.urls[0], BO, subprotocols=offered) as bo:
        await bo.send(frame("snooze", conversation="0" * 64, length=1, milliseconds=1))
        assert "malformed" in (await next_of(bo, "bye"))["why"]
