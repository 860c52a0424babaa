"""The client: addresses, failover, and relays that are not what they should be."""

import ssl
from http import HTTPStatus

import anyio
import pytest
from anyio.abc import SocketAttribute
from websockets.asyncio.server import serve as serve_sockets

from social_harness import InputError, Refused
from social_harness.identity import Signed
from social_harness.identity._keys import Key
from social_harness.messaging import Batch, Disconnected, Relay, Remote, serve
from social_harness.messaging._internal import Metered
from social_harness.messaging._wire._frames import FOLLOWING_MAX
from tests.relay.services import certificate, free_port
from tests.relay.talk import opening, people, read, served
from tests.relay.wire import KEY, frame, impostor

pytestmark = pytest.mark.realtime

(ADA,) = people(1)


async def visit(remote):
    async with remote.connect(ADA, 0, {}) as connection:
        await connection.append(opening(connection.relay, ADA))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "relay.example:8470",
        "https://relay.example",
        "ws://",
        "ws://a:b",
        "ws://a:99999",
        "ws://a..b",
        None,
    ],
)
def test_a_bad_address(url):
    with pytest.raises(InputError, match="not a relay's address"):
        Remote(url)


def test_only_a_bare_address_on_a_network_is_unpinned():
    assert Remote(" WS://LocalHost:1\n", "ws://[::1]:1", "wss://relay.example").pinned
    assert Remote("ws://relay.example", key=KEY.id).pinned
    assert not Remote("wss://relay.example", "ws://relay.example").pinned


async def test_it_fails_over_and_says_why_when_it_cannot():
    relay, dead, ports = Relay(), f"ws://127.0.0.1:{free_port()}", [free_port(), free_port()]
    remote = Remote(dead, *(f"ws://127.0.0.1:{port}" for port in ports))
    for port in ports:
        async with serve(relay, str(port)):
            await visit(remote)
    with pytest.raises(Disconnected, match=f"{dead}: nothing is listening"):
        await visit(remote)
    async with serve(Relay(), str(ports[0])):  # the first key seen is kept
        with pytest.raises(Disconnected, match=f"not {relay.key}"):
            await visit(remote)


async def test_a_pinned_key_is_checked():
    async with served() as relay:
        with pytest.raises(Refused, match=f"key is '{relay.key}'"):
            await visit(Remote(*relay.urls, key=KEY.id))


async def test_tls(tmp_path):
    cert, key = certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    saved = tmp_path / "saved.pem"
    saved.write_text("# Zertifikat f\xfcr uns\n" + cert.read_text(), "utf-16", newline="\r\n")
    async with serve(Relay(), "0", tls=tls) as url, served() as plain:
        await visit(Remote(url, ca=saved))
        for remote, error, why in [
            (Remote(url, ca=certificate(tmp_path, "other")[0]), Refused, "not trusted"),
            (Remote(url.replace("wss", "ws")), Disconnected, "starts with wss://"),
            (Remote(plain.urls[0].replace("ws", "wss"), ca=cert), (Refused, Disconnected), "with ws://"),
        ]:
            with pytest.raises(error, match=why):
                await visit(remote)
    with pytest.raises(InputError, match="no certificate in it"):
        Remote(url, ca=key)


async def test_a_redirect_is_not_followed():
    def redirect(socket, request):
        response = socket.respond(HTTPStatus.FOUND, "\x1b[2Jmoved")
        response.headers["Location"] = relay.urls[0]
        return response

    async with served() as relay, impostor(process_request=redirect) as remote:
        with pytest.raises(Refused, match=r"HTTP 302 \\x1b"):
            await visit(remote)


@pytest.mark.parametrize(("lie", "why"), [({"version": 2}, "upgrade"), ({"key": Key()}, "did not prove")])
async def test_a_relay_that_fails_the_handshake(lie, why):
    async with impostor(**lie) as remote:
        with pytest.raises(Refused, match=why):
            await visit(remote)


@pytest.mark.parametrize(("retry", "error"), [(True, Disconnected), (False, Refused)])
async def test_a_relay_that_greets_with_a_farewell_says_whether_to_try_again(retry, error):
    async def attend(socket):
        await socket.send(frame("bye", why="we have moved", retry=retry))

    async with serve_sockets(attend, "127.0.0.1", 0) as server:
        with pytest.raises(error, match="we have moved"):
            await visit(Remote(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"))


async def test_a_port_that_speaks_another_protocol():
    async def attend(stream):
        async with stream:
            await stream.receive()
            await stream.send(b"SSH-2.0-OpenSSH\r\n")

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, attend)
        with pytest.raises(Disconnected, match="valid HTTP response"):
            await visit(Remote(f"ws://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"))
        tasks.cancel_scope.cancel()


async def test_resuming_too_much_is_refused_for_good():
    following = {f"{number:064x}": 0 for number in range(FOLLOWING_MAX + 1)}
    async with served() as relay:
        with pytest.raises(Refused, match="at most 25,000 conversations"):
            await relay.connect(ADA, 0, following).__aenter__()


async def test_an_error_in_the_block_stops_the_server_and_comes_out_as_it_was():
    with pytest.raises(KeyError, match="ours"):
        async with served() as relay:
            raise KeyError("ours")
    with pytest.raises(Disconnected, match="nothing is listening"):
        await visit(relay)


BULKY = frame("records", batch=Batch(0, "0" * 64, 1, 0, "x" * 300_000, (), Signed("", "", b"")))


@pytest.mark.parametrize(
    ("frames", "why"),
    [
        (["{"], "malformed"),
        ([frame("answer", id=7)], "did not ask"),
        ([BULKY] * 3, "more than the window"),
        ([frame("bye", why="go\x1b[2J", retry=False)], r"go\\x1b"),
    ],
)
async def test_a_relay_that_breaks_the_protocol(frames, why):
    async with impostor(*frames) as remote:
        with pytest.raises(Disconnected, match=why):
            await visit(remote)


async def test_appends_that_are_given_up_do_not_use_up_the_connection():
    async with served() as relay, relay.connect(ADA, 0, {}) as ada:
        opened = opening(relay.key, ADA)
        for _ in range(3):
            async with anyio.create_task_group() as tasks:
                for _ in range(100):
                    tasks.start_soon(ada.append, opened)
                await anyio.sleep(0)
                tasks.cancel_scope.cancel()
        await ada.append(opened)
        assert (await read(ada, 1))[0].entry == opened


async def test_progress_shows_in_the_middle_of_a_frame_and_a_ping_is_none():
    sockets = []
    async with (
        impostor(process_request=lambda socket, _: sockets.append(socket)) as remote,
        remote.connect(ADA, 0, {}) as connection,
    ):
        assert isinstance(connection, Metered)
        before = connection.bytes_moved
        await (await sockets[0].ping())
        assert connection.bytes_moved == before
        sockets[0].transport.write(b"\x81\x7e\xff\xff" + bytes(1000))
        with anyio.fail_after(30):
            while connection.bytes_moved < before + 1000:
                await anyio.sleep(0.01)
