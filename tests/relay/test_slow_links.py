"""A connection that makes progress is alive, and one that does not is given up in bounded time."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from social_harness.messaging import Disconnected, Remote
from tests.relay.loops import HastyLoop, run_on
from tests.relay.talk import deliver, opening, people, read, say, served
from tests.relay.wire import frame, hello, impostor, logged_in, next_of, socket_to

pytestmark = pytest.mark.slow

(ADA,) = people(1)
FAST = 1e9
SPEED = 20


def hasten():
    asyncio.get_running_loop().hasten(SPEED)
    return anyio.current_time()


class Proxy:
    """Takes in all that either end sends, at once, and passes it on at a rate. At 0 it passes nothing."""

    def __init__(self):
        self.rates = {"up": FAST, "down": FAST}
        self.relay_hung_up = anyio.Event()

    @asynccontextmanager
    async def before(self, relay):
        async def join(member_in, member_out):
            relay_in, relay_out = await asyncio.open_connection("127.0.0.1", relay.urls[0].rpartition(":")[2])
            ends.extend([member_out, relay_out])
            tasks.start_soon(self._carry, "up", member_in, relay_out, tasks)
            tasks.start_soon(self._carry, "down", relay_in, member_out, tasks)

        ends = []
        async with anyio.create_task_group() as tasks:
            server = await asyncio.start_server(join, "127.0.0.1", 0)
            try:
                yield Remote(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            finally:
                for end in server, *ends:
                    end.close()
                tasks.cancel_scope.cancel()

    async def _carry(self, way, source, sink, tasks):
        async def pass_on():
            while data := await queue.get():
                if self.rates[way]:
                    await anyio.sleep(len(data) / self.rates[way])
                    sink.write(data)

        queue = asyncio.Queue()
        tasks.start_soon(pass_on)
        with suppress(OSError):
            while data := await source.read(4000):
                queue.put_nowait(data)
        if way == "down":
            self.relay_hung_up.set()


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_frame_that_takes_minutes_gets_through_and_shows_progress(way):
    async def watch(connection):
        while True:
            counts.append(connection.bytes_moved)
            await anyio.sleep(25)

    async def main():
        proxy = Proxy()
        async with served() as relay, proxy.before(relay) as slow, slow.connect(ADA, 0, {}) as ada:
            await ada.append(opened := opening(relay.key, ADA))
            proxy.rates[way] = 3000
            began = hasten()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch, ada)
                await ada.append(large := say(ADA, opened, bytes(280_000)))
                await ada.append(say(ADA, opened))  # whose answer waits behind the large batch
                tasks.cancel_scope.cancel()
            assert (await read(ada, 3))[1].entry == large
            assert anyio.current_time() - began > 120

    counts = []
    run_on(HastyLoop, main)
    assert len(counts) > 3 and counts == sorted(set(counts))


def test_a_long_list_to_follow_may_take_longer_than_a_login():
    async def main():
        proxy = Proxy()
        async with served() as relay, proxy.before(relay) as slow, socket_to(slow.urls[0]) as socket:
            await deliver(relay, ADA, opening(relay.key, ADA))
            await socket.send(hello(json.loads(await socket.recv()), ADA))
            await next_of(socket, "welcome")
            proxy.rates["up"] = 5000
            hasten()
            await socket.send(frame("follow", since=0, following={f"{n:064x}": 0 for n in range(1300)}))
            assert json.loads(await socket.recv())["type"] == "records"

    run_on(HastyLoop, main)


def test_an_idle_connection_stays_and_both_ends_notice_a_dead_one():
    async def main():
        proxy = Proxy()
        async with served() as relay, proxy.before(relay) as slow, slow.connect(ADA, 0, {}) as ada:
            hasten()
            await anyio.sleep(90)
            await ada.append(opened := opening(relay.key, ADA))
            await ada.append(say(ADA, opened, bytes(300_000)))  # earlier traffic buys no time
            await read(ada, 2)
            proxy.rates = {"up": 0, "down": 0}
            with anyio.fail_after(60):
                with pytest.raises(Disconnected, match="nothing was heard for 40 s"):
                    await ada.receive()
                await proxy.relay_hung_up.wait()

    run_on(HastyLoop, main)


async def trickle(transport, header):
    transport.write(header)
    while not transport.is_closing():
        transport.write(bytes(100))
        await anyio.sleep(2)


def test_a_member_that_trickles_is_dropped():
    async def main():
        async with served() as relay, logged_in(relay.urls[0], ADA, ping_interval=None) as socket:
            began = hasten()
            with anyio.fail_after(120):
                await trickle(socket.transport, b"\x81\xff" + (1 << 20).to_bytes(8) + bytes(4))
            assert anyio.current_time() - began > 40

    run_on(HastyLoop, main)


@asynccontextmanager
async def beside_impostor():
    """A connection to a relay that answers only pings, and that relay's end of it."""
    sockets = []
    async with (
        impostor(
            rate=1 << 20, process_request=lambda socket, _: sockets.append(socket), ping_interval=None
        ) as remote,
        remote.connect(ADA, 0, {}) as connection,
    ):
        hasten()
        yield connection, sockets[0]


def test_a_relay_that_trickles_is_given_up():
    async def main():
        async with beside_impostor() as (ada, socket):
            with anyio.fail_after(120):
                await trickle(socket.transport, b"\x81\x7f" + (1 << 20).to_bytes(8))
            with pytest.raises(Disconnected, match="less than 1,000 bytes a second"):
                await ada.receive()

    run_on(HastyLoop, main)


def test_false_reports_of_progress_do_not_put_off_an_answer():
    async def boast(socket):
        for claimed in range(1, 1000):
            socket.transport.write(b"\x8a\x08" + (claimed << 20).to_bytes(8))
            await anyio.sleep(5)

    async def main():
        async with beside_impostor() as (ada, socket), anyio.create_task_group() as tasks:
            tasks.start_soon(boast, socket)
            with pytest.raises(Disconnected, match="did not answer in 60 s"), anyio.fail_after(100):
                await ada.append(opening(ada.relay, ADA))
            tasks.cancel_scope.cancel()

    run_on(HastyLoop, main)
