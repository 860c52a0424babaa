"""Work that a relay and its members leave undone, and what must hold all the same."""

import asyncio
import json

import anyio
import pytest
from websockets.asyncio.server import ServerConnection

from social_harness.identity import Signed
from social_harness.messaging import Batch, Disconnected, Limits, Relay
from social_harness.messaging._internal import Entry
from tests.relay.room import ADA, BO, CY, entries, room_at
from tests.relay.talk import id_of, opening, people, read, say, served
from tests.relay.wire import frame, impostor, logged_in, next_of

pytestmark = pytest.mark.realtime


async def test_an_opening_reaches_those_who_keep_up_without_a_query():
    relay, (ada, bo) = Relay(), people(2)
    async with relay.connect(ada, 0, {}) as a, relay.connect(bo, 0, {}) as b:
        await a.append(opening(relay.key, ada, bo))
        await read(b, 1)
        await a.append(opened := opening(relay.key, ada, bo))
        relay._store._sql.set_trace_callback((queries := []).append)
        assert ((await read(b, 1))[0].entry, queries) == (opened, [])


async def test_mail_that_piles_up_for_a_reader_who_had_kept_up_comes_whole_and_in_order():
    relay, (ada,) = Relay(), people(1)
    openings = [opening(relay.key, ada) for _ in range(300)]
    async with relay.connect(ada, 0, {}) as a:
        await a.append(opening(relay.key, ada))
        await read(a, 1)
        for opened in openings:
            await a.append(opened)
        assert [(await a.receive()).records[0].entry for _ in openings] == openings


async def test_a_snooze_leaves_with_its_append_and_the_answer_with_the_entry(monkeypatch):
    async with served() as relay, relay.connect(ADA, 0, {}) as ada:
        await ada.append(opened := opening(relay.key, ADA))
        await read(ada, 1)
        kind, sizes = type(ada._socket.transport), []
        write = kind.write
        monkeypatch.setattr(kind, "write", lambda self, data: (sizes.append(len(data)), write(self, data)))
        ada.unfollow("0" * 64)
        ada.snooze_batches(id_of(opened), 9, 30)
        await ada.append(said := say(ADA, opened))
        assert await entries(ada) == [said]
        assert len(sizes) == 2


async def test_answers_that_nobody_waits_to_read_share_a_batch(monkeypatch):
    monkeypatch.setattr("social_harness.messaging._relay._committer._PATIENCE_S", 30)  # for a slow machine
    async with served() as relay, room_at(relay) as room:
        room.ada.snooze_batches(room.id, 3, 30)
        room.cy.snooze_batches(room.id, 3, 30)
        await room.bo_snoozes(3)
        await anyio.sleep(0.01)
        first, second = say(BO, room.opened), say(CY, room.opened)
        waiting = asyncio.create_task(room.bo.append(first))
        await anyio.sleep(0.03)
        await room.cy.append(second)
        await waiting
        for connection in room.ada, room.bo, room.cy:
            assert await entries(connection) == [first, second]


@pytest.mark.parametrize("why", ["a decline", "a lifted snooze", "a reader who never snoozes"])
async def test_an_entry_that_somebody_wants_does_not_wait_for_company(why, monkeypatch):
    monkeypatch.setattr("social_harness.messaging._relay._committer._PATIENCE_S", 60)
    async with served() as relay, room_at(relay) as room:
        room.ada.snooze_batches(room.id, 9, 60)
        if why != "a reader who never snoozes":
            room.cy.snooze_batches(room.id, 9, 60)
        await room.bo_snoozes(9, 60)
        entry = BO.sign(Entry(room.id, "decline" if why == "a decline" else "say", 0, "0" * 64))
        waiting = asyncio.create_task(room.bo.append(entry))
        if why == "a lifted snooze":
            await anyio.sleep(0.02)
            room.cy.snooze_batches(room.id, 0, 0)
        assert await entries(room.cy) == [entry]
        await waiting


async def test_requests_keep_their_order_whether_whole_in_fragments_or_in_a_pile():
    async with served() as relay, logged_in(relay.urls[0], ADA) as ada:
        await ada.send(frame("append", id=0, entry=(opened := opening(relay.key, ADA))))
        await next_of(ada, "records")
        said = [say(ADA, opened) for _ in range(40)]
        for number, entry in enumerate(said):
            text = frame("append", id=number, entry=entry)
            await ada.send([text[:9], text[9:]] if number % 7 == 2 else text)
            if number % 10 == 0:
                await anyio.sleep(0.002)
        bodies = []
        while len(bodies) < len(said):
            bodies += [each["entry"]["body"] for each in (await next_of(ada, "records"))["batch"]["records"]]
        assert bodies == [entry.body for entry in said]


@pytest.mark.parametrize(
    ("offered", "sent"),
    [(None, []), (["social-harness.progress"], []), (["social-harness.snoozes"], ["snooze"])],
)
async def test_only_a_relay_that_knows_snoozes_is_sent_one_and_an_unfollow_needs_no_company(offered, sent):
    kinds = []

    class Noting(ServerConnection):
        def process_event(self, event):
            if data := getattr(event, "data", b"").startswith(b"{") and event.data:
                kinds.append(json.loads(data)["type"])
            super().process_event(event)

    async with (
        impostor(rate=10**6, subprotocols=offered, create_connection=Noting) as remote,
        remote.connect(ADA, 0, {}) as ada,
    ):
        ada.snooze_batches("0" * 64, 9, 30)
        await anyio.sleep(0.01)
        ada.unfollow("0" * 64)
        with anyio.fail_after(10):
            while "unfollow" not in kinds:
                await anyio.sleep(0.02)
    assert kinds == ["hello", "follow", *sent, "unfollow"]


async def test_a_member_is_not_dropped_for_its_snoozes():
    async with served(limits=Limits(bytes_per_second=100_000)) as relay, relay.connect(ADA, 0, {}) as ada:
        for number in range(4000):
            ada.snooze_batches(f"{number:064x}", 9, 30)
        await ada.append(opened := opening(relay.key, ADA))
        await ada.append(say(ADA, opened))
        assert len(await read(ada, 2)) == 2


RECORDS = frame("records", batch=Batch(0, "0" * 64, 1, 0, "", (), Signed("", "", b"")))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (RECORDS.replace('"seq":0', '"seq":0,"seq":0'), "twice"),
        (RECORDS.replace('"seq":0', '"seq":0,"deep":' + "[" * 500_000), "malformed"),
        (RECORDS.replace('"records":[]', '"records":' + "[" * 500_000), "malformed"),
        (RECORDS.replace('"seq":0', '"seq":-1'), ">= 0"),
        (RECORDS[:-1], "truncated"),
    ],
    ids=range(5),
)
async def test_a_malformed_batch_ends_the_connection(text, why):
    async with impostor(text) as remote, remote.connect(ADA, 0, {}) as ada:
        with pytest.raises(Disconnected, match=why):
            await ada.receive()


async def test_a_batch_in_another_spelling_is_read():
    spellings = json.dumps(json.loads(RECORDS), sort_keys=True), RECORDS.replace('"seq":0', '"seq": 0')
    async with impostor(*spellings) as remote, remote.connect(ADA, 0, {}) as ada:
        assert (await ada.receive()).arrival == (await ada.receive()).arrival == 1
