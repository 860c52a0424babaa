"""The running agent's report on its relay and calendars, which other processes read from its folder.

The agent writes `health.json` whenever its findings change, and touches it from its event loop several times
a second. So a file that has grown old shows an agent that is frozen, and an idle agent writes no data.

It looks at the relay and the calendars now and then by itself, and at once when `health.ask` is touched.
Each finding names the latest such request that it answers, so a reader can tell that it is fresh.
"""

import logging
import math
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial

import anyio
from msgspec.structs import replace

from social_harness._clock import in_thread
from social_harness._errors import InputError, one_line
from social_harness._files import file_errors, write_atomically
from social_harness._json import Wire
from social_harness._sqlite import try_lock
from social_harness.daily._file_queue import POLL_S, pack, unpack
from social_harness.daily._home import Home
from social_harness.daily._lock import is_held
from social_harness.runtime import Harness
from social_harness.runtime._internal import relay_trouble
from social_harness.scheduling import Calendar

RELAY_EVERY_S = 3
RELAY_PATIENCE_S = 3
CALENDAR_EVERY_S = 30  # since it may be on somebody else's server
CALENDAR_PATIENCE_S = 5
FROZEN_S = 5  # without a touch

_REPORT, _ASK, _LOCK, _INBOX_LOCK = "health.json", "health.ask", "health.lock", "inbox.lock"
_REST_S = 0.5  # between two looks, however often they are asked for

log = logging.getLogger("social_harness")


class Finding(Wire, frozen=True):
    """How one part stands. `answers` is the time of the latest request that came before the look."""

    trouble: str
    answers: float


# For other processes.


def ask_for_a_look(home: Home, unless_within_s: float = 0) -> float:
    """Have the agent look again. Returns what the findings' `answers` will then be at least."""
    if abs(time.time() - _asked(home)) >= unless_within_s:
        with suppress(OSError):  # on a full disk, say, the agent's own looks must do
            (home.path / _ASK).touch(0o600)
    return _asked(home)


def read_report(home: Home) -> tuple[dict[str, Finding], float]:
    """The findings by part, and how many seconds ago the agent last stood by them."""
    path = home.path / _REPORT
    try:
        return unpack(path.read_bytes(), dict[str, Finding], path), abs(time.time() - path.stat().st_mtime)
    except (OSError, InputError):
        return {}, math.inf


def is_reporting(home: Home) -> bool:
    """Whether a report is to be expected. An agent that is starting makes none, nor do old releases."""
    return is_held(home.path / _LOCK)


@contextmanager
def inbox_running(home: Home) -> Iterator[None]:
    """Mark an inbox as running, unless another has."""
    lock = try_lock(home.path / _INBOX_LOCK, wait_s=0.2)
    with closing(lock) if lock else nullcontext():
        yield


def is_inbox_running(home: Home) -> bool | None:
    """Whether the inbox is running, or None if none has ever run in this folder."""
    return is_held(path) if (path := home.path / _INBOX_LOCK).exists() else None


async def calendar_trouble(calendar: Calendar) -> str:
    """Why a calendar cannot be read, or "" if it can."""
    try:
        await calendar.refresh()
    except InputError as error:
        return one_line(error)
    return ""


def _asked(home: Home) -> float:
    try:
        return (home.path / _ASK).stat().st_mtime
    except OSError:
        return 0


# For the running agent.


class Reporter:
    """Watches the parts that an agent cannot work without, and keeps the report up to date."""

    def __init__(self, home: Home, harness: Harness) -> None:
        self._home = home
        self._harness = harness
        self._path = home.path / _REPORT
        self._findings: dict[str, Finding] = {}

    async def run(self) -> None:
        """Report for as long as the harness runs, and then remove the report."""
        with closing(await self._lock()):
            try:
                async with anyio.create_task_group() as tasks:
                    relay = partial(relay_trouble, self._harness, RELAY_PATIENCE_S)
                    tasks.start_soon(self._watch, "relay", relay, RELAY_EVERY_S)
                    if calendar := self._home.calendar():
                        tasks.start_soon(
                            self._watch, "calendar", partial(self._read, calendar), CALENDAR_EVERY_S
                        )
                    await self._beat()
            finally:
                with suppress(OSError):
                    self._path.unlink()

    async def _lock(self) -> sqlite3.Connection:
        while True:
            with suppress(InputError):  # a disk that is full must not stop the agent
                if lock := try_lock(self._home.path / _LOCK):
                    return lock
            await anyio.sleep(POLL_S)

    async def _beat(self) -> None:
        """Write the report when it changes, and touch it meanwhile, unless it is out of date."""
        written = None
        while True:
            findings = dict(self._findings)
            try:
                if findings != written:
                    await in_thread(partial(write_atomically, self._path, pack(findings), private=True))
                    written = findings
                with file_errors(self._path):
                    os.utime(self._path)
            except InputError:
                written = None
            await anyio.sleep(POLL_S)

    async def _watch(self, part: str, look: Callable[[], Awaitable[str]], every_s: float) -> None:
        while True:
            asked = _asked(self._home)
            self._findings[part] = Finding(await look(), asked)
            await anyio.sleep(_REST_S)
            with anyio.move_on_after(every_s - _REST_S):
                while _asked(self._home) == asked:
                    await anyio.sleep(POLL_S)

    async def _read(self, calendar: Calendar) -> str:
        """Why the calendar cannot be read, or "" if it can.

        A slow read is reported and not given up, or a large calendar would never count as readable.
        """

        async def report_slowness() -> None:
            await anyio.sleep(CALENDAR_PATIENCE_S)
            self._note(f"it has not answered for {CALENDAR_PATIENCE_S} s")
            while True:
                self._findings["calendar"] = replace(self._findings["calendar"], answers=_asked(self._home))
                await anyio.sleep(POLL_S)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(report_slowness)
            trouble = await calendar_trouble(calendar)
            tasks.cancel_scope.cancel()
        self._note(trouble)
        return trouble

    def _note(self, trouble: str) -> None:
        """Tell the terminal when an outage begins and ends. A calendar tells of one at the start itself."""
        before = self._findings.get("calendar")
        if before and trouble and not before.trouble:
            log.warning("offering no time until the calendar can be read: %s", trouble)
        elif before and before.trouble and not trouble:
            log.warning("the calendar can be read again")
        self._findings["calendar"] = Finding(trouble, before.answers if before else 0)
