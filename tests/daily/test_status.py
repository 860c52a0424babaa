"""`agent status` tells what is so, of real agents, relays and calendar servers."""

import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager

import anyio
import pytest

from social_harness.daily import Home, _health, _status, open_harness
from social_harness.daily._internal import status
from social_harness.daily._lock import running
from social_harness.messaging import Relay, serve
from tests.calendars.server import free_port, web
from tests.daily.test_running import agents, request, until

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

STATUS = "agent status --json --wait 0"
ICS = "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:example\r\nEND:VCALENDAR\r\n"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    for module in _health, _status:
        monkeypatch.setattr(module, "RELAY_PATIENCE_S", 0.5)
        monkeypatch.setattr(module, "CALENDAR_PATIENCE_S", 0.5)
    monkeypatch.setattr(_status, "FROZEN_S", 1.5)
    monkeypatch.setattr(_health, "_REST_S", 0.05)


def address(home):
    return re.search(r'ws://([^"]*)', (home.path / "agent.toml").read_text())[1]


def failing(home):
    return [check.name for check in status(home) if not check.ok]


@asynccontextmanager
async def relay_of(home, relay):
    async with serve(relay, address(home)):
        yield


@contextmanager
def process(*words):
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, "-m", "social_harness", *map(str, words)], **quiet) as child:
        try:
            yield child
        finally:
            child.kill()


async def test_a_working_agent_is_well_and_says_what_waits(type_, tmp_path):
    ben = Home(tmp_path / "ben")
    stopped = await type_("ben", STATUS)
    assert stopped.code == 1 and not stopped.json["ok"] and "not running" in stopped.json["reason"]
    async with agents(tmp_path, "ada", "ben"):
        await type_("ada", "agent meet Ben --no-wait")
        await request(ben)
        result = await type_("ben", "agent status")
        assert result.code == 0 and "1 request waits" in result.out
        assert re.findall(r"^ok +(\w+)", result.out, re.MULTILINE)[:3] == ["agent", "relay", "calendar"]
        assert failing(ben) == []
    assert failing(ben) == ["agent"]


async def test_a_dead_relay_is_told_once_and_so_is_its_return(type_, tmp_path, caplog):
    ada = Home(tmp_path / "ada")
    with closing(Relay()) as relay, anyio.fail_after(30):
        async with open_harness(ada):
            result = await type_("ada", STATUS)
            assert result.code == 1 and "nothing is listening" in result.json["reason"]
            async with relay_of(ada, relay):
                assert (await type_("ada", "agent status --wait 20s")).code == 0
                assert [text[:20] for text in caplog.messages] == [
                    "cannot reach the rel",
                    "the relay can be rea",
                ]
            assert (await type_("ada", STATUS)).json["reason"].startswith("relay")
            assert failing(ada) == ["relay"] and caplog.text.count("cannot reach the relay") == 2


async def test_a_relay_that_hangs_and_an_agent_that_is_frozen_show(type_, tmp_path):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    store = tmp_path / "relay.db"
    with (
        process("relay", "serve", "--listen", address(ada), "--store", store) as relay,
        process("agent", "run", "--home", ada.path) as agent,
        anyio.fail_after(60),
    ):
        assert (await type_("ada", "agent status --wait 50s")).code == 0  # asked before either has started
        agent.send_signal(signal.SIGSTOP)
        result = await type_("ada", STATUS)
        assert result.code == 1 and "frozen" in result.json["reason"] and failing(ada) == ["agent"]
        agent.kill()
        agent.wait()
        assert "not running" in (await type_("ada", STATUS)).json["reason"]

        async with open_harness(ben):
            assert (await type_("ben", STATUS)).code == 0
            relay.send_signal(signal.SIGSTOP)
            assert "relay: It cannot be reached: it has not answered" in (await type_("ben", STATUS)).out
            relay.send_signal(signal.SIGCONT)
            assert (await type_("ben", STATUS)).code == 0


async def test_a_calendar_that_is_down_hangs_or_is_damaged_shows(type_, tmp_path, caplog, monkeypatch):
    ada, port, awake = Home(tmp_path / "ada"), free_port(), threading.Event()
    monkeypatch.setenv("FEED", f"http://127.0.0.1:{port}/s3cret.ics")
    with (ada.path / "agent.toml").open("a") as settings:
        settings.write('[[calendar.also]]\nfeed_env = "FEED"\nevery = 0\n')
    async with agents(tmp_path, "ada"):
        result = await type_("ada", STATUS)
        assert (
            result.code == 1 and result.json["reason"].startswith("calendar") and "s3cret" not in result.out
        )
        awake.set()
        with web(lambda asked: awake.wait(10) and (200, ICS), port=port):
            assert (await type_("ada", STATUS)).code == 0
            assert caplog.text.count("the calendar can be read again") == 1
            awake.clear()
            assert "has not answered" in (await type_("ada", STATUS)).json["reason"]
            began = time.monotonic()
            assert failing(ada) == ["calendar"] and time.monotonic() - began < 1
            awake.set()
            assert (await type_("ada", STATUS)).code == 0
            (ada.path / "calendar.ics").unlink()
            await until(lambda: failing(ada) == ["calendar"])  # as the inbox sees it


async def test_an_agent_that_makes_no_report_counts_and_its_relay_is_tried(type_, tmp_path):
    ada = Home(tmp_path / "ada")
    with running(ada), closing(Relay()) as relay:  # all that the first release leaves in the folder
        assert failing(ada) == []
        assert (await type_("ada", STATUS)).json["reason"].startswith("relay")
        async with relay_of(ada, relay):
            assert (await type_("ada", STATUS)).code == 0


async def test_an_old_card_a_damaged_request_and_a_stopped_inbox_only_warn(type_, tmp_path):
    ada = Home(tmp_path / "ada")
    ada.principal().agent(lifetime="3d").save(ada.path / "agent.key", overwrite=True)
    with running(ada), closing(Relay()) as relay:
        (ada.path / "turns").mkdir()
        (ada.path / "turns/1.question").write_text("?")
        async with relay_of(ada, relay):
            with _health.inbox_running(ada):
                assert re.search(
                    "^ok +inbox", (await type_("ada", "agent status --wait 0")).out, re.MULTILINE
                )
            result = await type_("ada", "agent status --wait 0")
    warnings = re.findall(r"^warning +(\w+)", result.out, re.MULTILINE)
    assert result.code == 0 and warnings == ["inbox", "waiting", "card"]
