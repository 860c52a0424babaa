"""Attachments as a relay sees them: who may put and get, quotas, breaks, and what is deleted when."""

import io
import json
import os
import sqlite3
from contextlib import asynccontextmanager, closing

import anyio
import pytest

from social_harness import Contacts, Invalid, Principal, Refused
from social_harness._clock import now
from social_harness.messaging import Disconnected, Limits, Quota, Relay, Remote
from social_harness.messaging._internal import Courier
from social_harness.messaging._wire._blobs import PIECE_BYTES, Blob
from tests.attachments.town import needs_cipher
from tests.relay.services import RelayProcess
from tests.relay.talk import deliver, id_of, opening, people, say, served
from tests.relay.wire import frame, hello, impostor, next_of, socket_to

pytestmark = needs_cipher

ADA, BO, EVE = people(3)
DAY = 86_400
CONTENT = os.urandom(2 * PIECE_BYTES + 5)


async def upload(relay, opened, content=CONTENT, who=ADA):
    key = os.urandom(32)
    await Courier(relay, who, os.urandom).upload(id_of(opened), key, len(content), io.BytesIO(content))
    return key


async def download(relay, opened, key, size=None, who=BO):
    parts = []
    size = len(CONTENT) if size is None else size
    await Courier(relay, who, os.urandom).download(id_of(opened), key, size, parts.append)
    return b"".join(parts)


async def talk(relay):
    await deliver(relay, ADA, opened := opening(relay.key, ADA, BO))
    return opened


def rows(store, table):
    if isinstance(store, str):
        import psycopg

        with psycopg.connect(store) as db:
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    with closing(sqlite3.connect(store)) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


FILLS_A_PIECE = PIECE_BYTES - 56 - 32 * 16


@pytest.mark.parametrize("size", [0, 1, 16384, FILLS_A_PIECE, FILLS_A_PIECE + 1, PIECE_BYTES])
async def test_every_size_comes_back_as_it_was(size):
    opened = await talk(relay := Relay())
    key = await upload(relay, opened, CONTENT[:size])
    assert await download(relay, opened, key, size) == CONTENT[:size]


@pytest.mark.realtime
async def test_only_members_put_and_get(store):
    async with served(store) as relay:
        opened = opening(relay.key, ADA, BO)
        key = await upload(relay, opened)
        with pytest.raises(Refused, match="does not have it"):  # not before the opening
            await download(relay, opened, key)
        await deliver(relay, ADA, opened)
        assert await download(relay, opened, key) == CONTENT

        with pytest.raises(Refused, match="does not have it"):
            await download(relay, opened, key, who=EVE)
        await deliver(relay, EVE, hers := opening(relay.key, EVE))
        with pytest.raises(Refused, match="does not have it"):
            await download(relay, hers, key, who=EVE)
        with pytest.raises(Refused, match="no such conversation in which you have a seat"):
            await upload(relay, opened, who=EVE)


@pytest.mark.realtime
async def test_pieces_go_in_order_and_are_never_replaced(store):
    async def put(who, number, piece):
        async with relay.transfer(who) as transfer:
            await transfer.put(blob, number, piece)

    async def first():
        async with relay.transfer(BO) as transfer:
            return await transfer.get(blob, 0)

    async with served(store) as relay:
        blob = Blob(id_of(await talk(relay)), "a" * 64, PIECE_BYTES)
        one, last = b"1" * PIECE_BYTES, bytes(blob.piece_bytes(1))
        with pytest.raises(Refused, match="no upload of yours that piece 1 continues"):
            await put(ADA, 1, last)
        for number, piece in (0, b"short"), (1, one), (2, b""):
            with pytest.raises(Refused, match="cannot have"):
                await put(ADA, number, piece)
        await put(ADA, 0, one)
        with pytest.raises(Refused, match="does not have it"):
            await first()
        with pytest.raises(Refused, match="no upload of yours"):
            await put(BO, 1, last)
        await put(ADA, 1, last)
        await put(ADA, 0, b"2" * PIECE_BYTES)
        assert await first() == one


async def test_the_store_holds_no_plain_text(tmp_path):
    with closing(Relay(tmp_path / "relay.db")) as relay:
        await upload(relay, await talk(relay), b"the merger is off. " * 1000)
    assert rows(tmp_path / "relay.db", "pieces") == 1
    assert b"merger" not in (tmp_path / "relay.db").read_bytes()


async def test_a_changed_piece_and_a_false_size_are_found(tmp_path):
    with closing(Relay(tmp_path / "relay.db")) as relay:
        key = await upload(relay, opened := await talk(relay))
        with pytest.raises(Invalid, match="another size"):
            await download(relay, opened, key, len(CONTENT) - 1)
    with closing(sqlite3.connect(tmp_path / "relay.db")) as db, db:
        db.execute("UPDATE pieces SET data = zeroblob(length(data)) WHERE number = 1")
    with closing(Relay(tmp_path / "relay.db")) as relay, pytest.raises(Invalid, match="does not decrypt"):
        await download(relay, opened, key)


async def test_quotas_refuse_at_the_start_and_leave_entries_alone():
    relay = Relay(quota=Quota(attachment_bytes=100_000, attachment_bytes_per_day=150_000))
    opened = await talk(relay)
    with pytest.raises(Refused, match="it has 100,001 bytes, and this relay takes at most 100,000"):
        await upload(relay, opened, bytes(100_001))
    await upload(relay, opened, bytes(100_000))
    with pytest.raises(Refused, match="quota of 150,000 bytes of attachments a day"):
        await upload(relay, opened, bytes(100_000))
    await upload(relay, opened, bytes(100_000), who=BO)
    await deliver(relay, ADA, say(ADA, opened))
    await anyio.sleep(DAY / 2)
    await upload(relay, opened, bytes(100_000))


class Breaking:
    """Loses the answer to every other request."""

    def __init__(self, relay):
        self.relay = relay
        self.numbers = []

    @asynccontextmanager
    async def transfer(self, identity):
        async with self.relay.transfer(identity) as self.inner:
            yield self

    async def put(self, blob, number, piece):
        self._answer(number, await self.inner.put(blob, number, piece))

    async def get(self, blob, number):
        return self._answer(number, await self.inner.get(blob, number))

    def _answer(self, number, answer):
        self.numbers.append(number)
        if len(self.numbers) % 2:
            raise Disconnected("the connection was lost")
        return answer


async def test_a_transfer_goes_on_after_a_break_and_is_charged_once():
    opened = await talk(relay := Relay(quota=Quota(attachment_bytes_per_day=len(CONTENT))))
    key = await upload(breaking := Breaking(relay), opened)
    assert await download(breaking, opened, key) == CONTENT
    assert breaking.numbers == [0, 0, 1, 1, 2, 2] * 2


async def test_a_relay_that_stays_away_is_given_up():
    opened = await talk(relay := Relay())
    relay.close()
    with pytest.raises(Disconnected, match="cannot reach the relay: the relay is closed"):
        await upload(relay, opened)


async def test_whoever_is_no_longer_admitted_or_has_expired_is_refused():
    brief = Principal.generate("Cy").agent(lifetime="1h")
    relay = Relay(admit=Contacts([ADA, BO, brief]))
    await deliver(relay, ADA, opened := opening(relay.key, ADA, BO, brief))
    await anyio.sleep(7200)
    key = await upload(relay, opened, who=brief)  # it may finish what it began, and begin nothing
    with pytest.raises(Refused, match="no such conversation"):
        await upload(relay, opening(relay.key, brief), who=brief)
    async with relay.transfer(BO) as transfer:
        relay.admit = Contacts([ADA])
        with pytest.raises(Refused, match="does not admit"):
            await transfer.get(Blob.under(key, id_of(opened), len(CONTENT)), 0)


@pytest.mark.realtime
@pytest.mark.parametrize(("days", "left"), [(0.5, 7), (2, 3), (11, 0)])
async def test_abandoned_uploads_go_after_a_day_and_the_rest_with_their_conversation(store, days, left):
    ahead = 0
    async with served(store, retention="10d", clock=lambda: now() + ahead) as relay:
        opened = await talk(relay)
        await upload(relay, opened)
        await upload(relay, opening(relay.key, ADA))
        async with relay.transfer(ADA) as transfer:
            await transfer.put(Blob(id_of(opened), "a" * 64, PIECE_BYTES), 0, bytes(PIECE_BYTES))
        ahead = days * DAY
        await talk(relay)
    assert rows(store, "pieces") == left


@pytest.mark.slow
@pytest.mark.realtime
async def test_a_large_blob_is_deleted_in_steps(store):
    ahead = 0
    async with served(store, clock=lambda: now() + ahead) as relay:
        await upload(relay, opening(relay.key, ADA), bytes(40 * PIECE_BYTES))
        ahead = 2 * DAY
        await talk(relay)
        await talk(relay)
    assert (rows(store, "pieces"), rows(store, "blobs")) == (0, 0)


@pytest.mark.realtime
async def test_entries_pass_while_a_transfer_waits_for_its_rate():
    async with served(limits=Limits(attachment_bytes_per_second=1000)) as relay:
        opened = await talk(relay)
        blob = Blob(id_of(opened), "a" * 64, len(CONTENT))
        async with relay.transfer(ADA) as transfer, anyio.create_task_group() as tasks:

            async def second():
                await transfer.put(blob, 1, bytes(PIECE_BYTES))
                pytest.fail("it was over the rate")

            await transfer.put(blob, 0, bytes(PIECE_BYTES))
            tasks.start_soon(second)
            for _ in range(5):
                await deliver(relay, ADA, say(ADA, opened))
            tasks.cancel_scope.cancel()


@pytest.mark.realtime
@pytest.mark.parametrize("message", [b"", b"{}\n", b"[" * 100_000, frame("credit", bytes=1)], ids=range(4))
async def test_a_malformed_request_is_refused(message):
    async with served() as relay, socket_to(relay.urls[0], subprotocols=["social-harness.blobs"]) as socket:
        await socket.send(hello(json.loads(await socket.recv()), ADA))
        await next_of(socket, "welcome")
        await socket.send(message)
        assert not (await next_of(socket, "bye"))["retry"]


@pytest.mark.realtime
async def test_a_relay_or_a_transport_that_carries_no_blobs_says_so():
    opened = opening("", ADA)
    async with impostor() as old:
        with pytest.raises(Refused, match="too old to carry attachments"):
            await upload(old, opened)
    with pytest.raises(Refused, match="object cannot carry attachments, since it has no method `transfer`"):
        await upload(object(), opened)


@pytest.mark.slow
@pytest.mark.realtime
async def test_both_ways_survive_a_relay_that_is_killed(store):
    class Killing(io.BytesIO):
        def read(self, size):
            if self.tell() == 2 * PIECE_BYTES:
                restart()
            return super().read(size)

        def write(self, data):
            if not self.tell():
                restart()
            return super().write(data)

    def restart():
        process.kill()
        process.start()

    with RelayProcess(store) as process:
        relay = Remote(process.url, key=process.key)
        conversation, key, got = id_of(await talk(relay)), os.urandom(32), Killing()
        await Courier(relay, ADA, os.urandom).upload(conversation, key, len(CONTENT), Killing(CONTENT))
        await Courier(relay, BO, os.urandom).download(conversation, key, len(CONTENT), got.write)
    assert got.getvalue() == CONTENT
