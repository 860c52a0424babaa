"""Every connection takes its proxy from the environment in one way.

The proxy is a SOCKS server of our own on loopback. Only it knows the name far.test, which it takes for
loopback too, so nothing leaves this machine.
"""

import os
import select
import socket
import ssl
import sys
import threading
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from social_harness import (
    Attachment,
    Error,
    Harness,
    Identity,
    InputError,
    Move,
    Norm,
    Policy,
    Refused,
    adapters,
)
from social_harness._net import proxy_for
from social_harness.messaging import Remote
from social_harness.models import Model
from social_harness.scheduling import CalDAV
from tests.adapters.test_answers import turn
from tests.models.endpoint import endpoint, says
from tests.models.needs import need
from tests.relay.services import certificate, free_port
from tests.relay.talk import served

pytestmark = pytest.mark.realtime

ADA, BO = Identity.generate("Ada"), Identity.generate("Bo")
LOGIN = "ada:s3cret%2F"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
HAND_OVER = """
version = 2
norm = "hand-over"
start = "give"
opener = "taker"
roles = { taker = "one", giver = "one" }
ends.done = []

[steps.give]
by = "giver"
within = "1m"
acts.give.fields.file = "attachment(1)"
next = [{ go = "done" }]
"""


@pytest.fixture(autouse=True)
def _no_proxies_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "elsewhere.test")  # with no variable at all, the system's settings count


class Socks5(BaseRequestHandler):
    """RFC 1928 with the login of RFC 1929, for addresses that are names."""

    def handle(self):
        def read(count):
            return self.request.recv(count, socket.MSG_WAITALL)

        def counted():
            return read(read(1)[0])

        read(1), counted()
        self.request.sendall(self.server.greeting)
        if not read(1):
            return
        if (counted(), counted()) != (b"ada", b"s3cret/"):
            self.request.sendall(b"\x01\x01")
            return
        self.request.sendall(b"\x01\x00")
        assert read(4) == b"\x05\x01\x00\x03"
        self.server.asked.append(counted().decode())
        with socket.create_connection(("127.0.0.1", int.from_bytes(read(2)))) as far, suppress(OSError):
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {far: self.request, self.request: far}
            while data := (ready := select.select([*other], [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@contextmanager
def socks_server(greeting=b"\x05\x02"):
    with ThreadingTCPServer(("127.0.0.1", 0), Socks5) as server:
        server.daemon_threads, server.greeting, server.asked = True, greeting, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def socks(monkeypatch):
    with socks_server() as server:
        monkeypatch.setenv("ALL_PROXY", f"socks5h://{LOGIN}@{server.address}")
        yield server


@pytest.mark.slow
async def test_a_conversation_and_its_attachment_go_through_socks(socks):
    norm = Norm.parse(HAND_OVER)

    async def giver(turn):
        return Move("give", file=Attachment.of(b"minutes", "text/plain"))

    async with served() as near:
        far = Remote(near.urls[0].replace("127.0.0.1", "far.test"), key=near.key)
        async with (
            Harness(ADA, relay=far, contacts=[BO], policy=Policy.of(version=2)) as ada,
            Harness(BO, giver, relay=near, contacts=[ADA], policy=Policy.of(version=2)),
        ):
            outcome = await ada.run(norm, roles={"giver": "Bo"})
            assert await outcome.history[0].fields["file"].read() == b"minutes"
    assert socks.asked == ["far.test"] * 2  # and Bo's connections to loopback went direct


async def test_a_model_is_reached_through_socks(socks):
    with endpoint(says({"ok": True})) as server:
        model = Model("tiny", server.url.replace("127.0.0.1", "far.test"))
        assert await model.ask("?", SCHEMA) == {"ok": True}
    assert socks.asked == ["far.test"]


def test_a_calendar_server_is_reached_through_socks(socks, tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with endpoint(tls=tls) as server, pytest.raises(InputError, match="the server answered 501"):
        CalDAV(f"https://far.test:{server.server_port}/")
    assert set(socks.asked) == {"far.test"}


@pytest.mark.slow
async def test_an_a2a_agent_is_reached_through_socks(socks):
    need(find_spec("a2a"), "the extra named a2a")
    with endpoint() as server, pytest.raises(Exception, match="501"):  # which serves no agent card
        await adapters.a2a(f"http://far.test:{server.server_port}")(turn())
    assert socks.asked == ["far.test"]


async def relay():
    async with Remote("wss://far.test").connect(ADA, 0, {}):
        pass


async def blobs():
    async with Remote("wss://far.test").transfer(ADA):
        pass


async def model():
    await Model("tiny", "https://far.test/v1", retries=0).ask("?", SCHEMA)


async def calendar():
    CalDAV("https://far.test/")


everywhere = pytest.mark.parametrize("connect", [relay, blobs, model, calendar])


async def complaint(connect):
    with pytest.raises(Error, match="https_proxy") as failure:
        await connect()
    assert "s3cret" not in str(failure.value)
    return str(failure.value)


@everywhere
async def test_without_the_extra_it_says_what_to_install(connect, monkeypatch):
    monkeypatch.setenv("https_proxy", f"socks5h://{LOGIN}@127.0.0.1:{free_port()}")
    for module in ("socksio", "python_socks"):
        monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install ".[socks]"' in await complaint(connect)


@everywhere
@pytest.mark.parametrize("scheme", ["socks5h", "http"])
async def test_a_proxy_that_is_down_is_named(connect, scheme, monkeypatch):
    monkeypatch.setenv("https_proxy", f"{scheme}://{LOGIN}@127.0.0.1:{free_port()}")
    assert "no connection through the proxy" in await complaint(connect)


@everywhere
@pytest.mark.parametrize("greeting", [b"\x05\x02", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
async def test_a_proxy_that_refuses_us_or_speaks_something_else_is_named(connect, greeting, monkeypatch):
    with socks_server(greeting) as server:
        monkeypatch.setenv("https_proxy", f"socks5h://ada:s3cret-old@{server.address}")
        assert "no connection through the proxy" in await complaint(connect)


@everywhere
async def test_an_unknown_kind_of_proxy_is_not_gone_round(connect, monkeypatch):
    monkeypatch.setenv("https_proxy", f"ftp://{LOGIN}@127.0.0.1")
    assert "use one of: http, https, socks5" in await complaint(connect)


def test_a_calendar_does_not_wait_for_ever_for_a_mute_proxy(monkeypatch):
    monkeypatch.setattr("social_harness.scheduling._caldav._webdav.TIMEOUT_S", 0.05)
    with socks_server(greeting=b"") as server, pytest.raises(InputError, match="timed out"):
        monkeypatch.setenv("https_proxy", f"socks5h://{server.address}")
        CalDAV("https://far.test/")


async def test_a_harness_does_not_start_with_a_proxy_that_cannot_work(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:port")
    with pytest.raises(Refused, match="https_proxy: this is not a proxy's address"):
        async with Harness(ADA, relay=Remote("wss://far.test")):
            pass


@pytest.mark.parametrize(
    "value",
    [
        *("http://", "://p.test", "http://p.test:99999", "http://p.test:0", "http://[::1", "http://p .test"),
        *("http://a..b", "http://ada:s3cret/x@p.test", "http://ada:12#s3cret@p.test", '"http://p.test"'),
    ],
)
def test_a_malformed_address_is_named_and_not_quoted(value, monkeypatch):
    monkeypatch.setenv("https_proxy", value)
    with pytest.raises(InputError, match="https_proxy: this is not a proxy's address") as failure:
        proxy_for("https://far.test")
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({"https_proxy": " p.test:3128/ "}, "wss://far.test", "http://p.test:3128"),
        ({"HTTPS_PROXY": "HTTP://ada@[::1]/x"}, "wss://far.test", "http://ada:@[::1]:80"),
        ({"all_proxy": "socks://p.test/"}, "wss://far.test", "socks5h://p.test:1080"),
        ({"all_proxy": "socks://p.test/"}, "https://far.test", "socks5://p.test:1080"),
        ({"socks_proxy": "http://p.test:9"}, "ws://far.test", "socks5h://p.test:9"),
        ({"all_proxy": "ftp://x", "https_proxy": "p.test:1"}, "https://far.test", "http://p.test:1"),
        ({"http_proxy": "ftp://x"}, "https://far.test", None),
        ({"all_proxy": "ftp://x"}, "http://localhost:11434", None),
        ({"all_proxy": "ftp://x", "no_proxy": "a.test, .far.test"}, "wss://my.far.test", None),
        ({"all_proxy": "ftp://x", "no_proxy": "far.test:443"}, "https://far.test", None),
        ({"all_proxy": "ftp://x", "no_proxy": "a.test,*"}, "https://far.test", None),
        ({"all_proxy": "ftp://x", "no_proxy": "2001:db8::1"}, "https://[2001:db8::1]", None),
        ({"all_proxy": "p.test:1", "no_proxy": "far.test"}, "https://afar.test", "http://p.test:1"),
    ],
)
def test_which_proxy_an_address_gets(variables, url, proxy, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = proxy_for(url)
    assert (found and found.url) == proxy
