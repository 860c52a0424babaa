"""One signal stops a real process, whatever it is blocked on."""

import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import anyio
import pytest

from social_harness.daily import Home
from tests.adapters.meetings import SLOTS, ada_at_home, booked, command
from tests.adapters.runtimes import need
from tests.calendars.test_trouble import locked
from tests.daily.test_running import until

pytestmark = [pytest.mark.slow, pytest.mark.realtime]

BLOCKED_AGENTS = {
    "in a thread": "def agent(turn):\n    begin()\n    time.sleep(600)",
    "on the event loop": "async def agent(turn):\n    begin()\n    time.sleep(600)",
    "in C code": "async def agent(turn):\n    begin()\n    hashlib.pbkdf2_hmac('sha512', b'', b'', 1 << 30)",
    "past a cancellation": (
        "async def agent(turn):\n    begin()\n"
        "    with anyio.CancelScope(shield=True):\n        await anyio.sleep(600)"
    ),
}


@asynccontextmanager
async def started(home, *words):
    arguments = [sys.executable, "-m", "social_harness", *words, "--home", home.path]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(arguments, cwd=command(home)["cwd"], **pipes) as process, anyio.fail_after(60):
        try:
            yield process
        finally:
            process.kill()


async def stop(process, number):
    process.send_signal(number)
    await until(lambda: process.poll() is not None)
    assert process.returncode == 0 and b"Traceback" not in process.stderr.read()


def invite(harness):
    return harness.start("group-meeting", roles={"invitees": ["Ada"]}, params={"slots": SLOTS[1:]})


@asynccontextmanager
async def blocked_agent(tmp_path, blocked):
    async with ada_at_home(tmp_path) as (home, bo, _):
        begun, config = tmp_path / "begun", tmp_path / "agent.toml"
        preamble = f"import anyio, hashlib, pathlib, time\nbegin = pathlib.Path({str(begun)!r}).touch\n"
        (tmp_path / "mine.py").write_text(preamble + BLOCKED_AGENTS[blocked])
        config.write_text('polls = "model"\nadapter = "mine.py:agent"\n' + config.read_text())
        await invite(bo)
        async with started(home, "agent", "run") as process:
            await until(begun.exists)
            yield home, process


@pytest.mark.parametrize("blocked", BLOCKED_AGENTS)
async def test_ctrl_c_stops_a_blocked_agent(tmp_path, blocked):
    async with blocked_agent(tmp_path, blocked) as (_, process):
        await stop(process, signal.SIGINT)


async def test_an_error_ends_the_process_though_a_thread_hangs(tmp_path):
    async with blocked_agent(tmp_path, "in a thread") as (home, process):
        home.revoke(home.principal())
        await until(lambda: process.poll() is not None)
        assert process.returncode == 2 and b"key is revoked" in process.stderr.read()


async def test_a_booking_that_sigterm_cuts_short_is_made_at_the_next_start(tmp_path):
    async with ada_at_home(tmp_path) as (home, bo, calendar):
        (tmp_path / "policy.toml").write_text("")
        meeting = await invite(bo)
        with locked(tmp_path):
            async with started(home, "agent", "run") as process:
                await until(lambda: booked(calendar))
                await stop(process, signal.SIGTERM)
        assert booked(Home(tmp_path).calendar()) == []
        async with started(home, "agent", "run"):
            await until(lambda: home.history.find(meeting.id))
    assert booked(Home(tmp_path).calendar()) == booked(calendar)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_stops_the_mcp_server_while_it_waits_for_its_host(tmp_path, number):
    need("mcp")
    async with ada_at_home(tmp_path) as (home, _, _), started(home, "mcp") as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert await anyio.to_thread.run_sync(process.stdout.readline, abandon_on_cancel=True)
        await stop(process, number)
