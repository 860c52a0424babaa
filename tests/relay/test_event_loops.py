"""What Windows' two event loops need, as far as another system can show it."""

import asyncio
import platform
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, closing
from subprocess import PIPE

import anyio
import pytest

from social_harness.messaging import Disconnected, Limits, Relay, serve
from tests.relay.loops import SelfAcceptingLoop, run_on
from tests.relay.services import ROOT, certificate
from tests.relay.talk import deliver, health, health_becomes, opening, people, read, served

ADA, BO = people(2)


async def crowd(stack, relay, count):
    """Open so many connections that say nothing."""
    port = int(relay.urls[0].rpartition(":")[2])
    for _ in range(count):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        stack.callback(writer.close)
    return reader


@pytest.mark.parametrize(
    ("limits", "why"), [(Limits(connections=2), "is full"), (Limits(connections_per_address=2), "an address")]
)
def test_the_limits_hold_on_a_loop_that_accepts_by_itself(limits, why):
    async def main():
        async with served(limits=limits) as relay:
            async with AsyncExitStack() as stack:
                await crowd(stack, relay, 2)
                with pytest.raises(Disconnected, match=why):
                    await relay.connect(ADA, 0, {}).__aenter__()
                last = await crowd(stack, relay, 70)
                with anyio.fail_after(5):
                    assert await last.read() == b""
            await deliver(relay, ADA, opening(relay.key, ADA))

    run_on(SelfAcceptingLoop, main)


@pytest.mark.parametrize(("loop", "warns"), [(SelfAcceptingLoop, True), (asyncio.SelectorEventLoop, False)])
def test_it_says_at_the_start_if_handshakes_go_uncounted(loop, warns, caplog):
    async def main():
        with closing(Relay()) as relay:
            async with serve(relay, "127.0.0.1:0", tls=ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)):
                assert ("only after its TLS handshake" in caplog.text) == warns

    run_on(loop, main)


@pytest.mark.slow
def test_the_command_does_not_use_the_default_loop(tmp_path):
    program = """
import asyncio, runpy
from tests.relay.loops import SelfAcceptingLoop
asyncio.events.new_event_loop = SelfAcceptingLoop
runpy.run_module("social_harness", run_name="__main__")
"""
    cert, key = certificate(tmp_path)
    options = ["--listen", "0", "--store", tmp_path / "relay.db", "--tls-cert", cert, "--tls-key", key]
    command = [sys.executable, "-c", program, "relay", "serve", *options]
    with subprocess.Popen(command, cwd=ROOT, stdout=PIPE, stderr=PIPE, text=True) as process:
        started = process.stdout.readline()
        process.terminate()
        assert "TLS handshake" not in process.stderr.read()
    assert "wss://" in started


@pytest.mark.slow
def test_postgres_works_on_a_loop_that_watches_no_sockets(postgres):
    async def main():
        store = postgres.new_store()
        async with served(store) as one, served(store) as other, other.connect(BO, 0, {}) as bo:
            await deliver(one, ADA, opened := opening(one.key, ADA, BO))
            assert (await read(bo, 1))[0].entry == opened

    run_on(SelfAcceptingLoop, main)


@pytest.mark.realtime
async def test_a_selector_loop_on_windows_is_kept_below_its_512_sockets(monkeypatch, caplog):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    async with served() as relay:
        assert "only 400 connections" in caplog.text
        async with AsyncExitStack() as stack:
            await crowd(stack, relay, 400)
            assert await health(relay) == (503, "this relay is full, with 400 connections")
        await health_becomes(relay, 200)
