"""Starts all that the demo needs, and takes it away again: a folder, a relay, the team and the inbox."""

import json
import math
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, NoReturn

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from social_harness._async import ungrouped
from social_harness._demo._team import running_team
from social_harness._errors import Error
from social_harness.daily import Home
from social_harness.messaging import Relay, serve

START_S = 120
STOP_S = 3

_FREE_PORT = "127.0.0.1:0"
_LOG = "inbox.log"
_SIGNAL_S = 0.5
_LINE_BYTES_MAX = 10_000


class Inbox(NamedTuple):
    """The inbox of the member whom the user plays."""

    url: str
    password: str
    home: Home
    process: Process

    async def watch(self) -> NoReturn:
        """Raises once the inbox has stopped."""
        await self.process.wait()
        await anyio.sleep(_SIGNAL_S)  # Ctrl-C reaches both processes, in either order
        raise _failure(self.home)


@asynccontextmanager
async def running_demo(tell: Callable[[str], object]) -> AsyncIterator[Inbox]:
    """Run the relay, the team and the inbox during the block, and then delete all of it.

    `tell` is given a sentence for each pretend payment.
    """
    with ungrouped(), TemporaryDirectory(prefix="social-harness-demo-") as folder, closing(Relay()) as relay:
        with anyio.move_on_after(START_S) as starting:
            async with AsyncExitStack() as stack:
                url = await stack.enter_async_context(serve(relay, _FREE_PORT))
                home = await stack.enter_async_context(running_team(Path(folder), url, tell))
                inbox = await stack.enter_async_context(_running_inbox(home))
                starting.deadline = math.inf
                yield inbox
        if starting.cancelled_caught:
            raise Error(f"the demo did not start within {START_S} seconds")


@asynccontextmanager
async def _running_inbox(home: Home) -> AsyncIterator[Inbox]:
    """Run the inbox in a process of its own, as in daily use, so that no agent holds the principal's key."""
    command = [sys.executable, "-m", "social_harness", "inbox", "--listen", _FREE_PORT, "--json"]
    # These would be about the user's own home and keys.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SOCIAL_HARNESS_")}
    command += ["--home", str(home.path)]
    with (home.path / _LOG).open("wb") as log:  # what it says to a user of its own would mislead here
        process = await anyio.open_process(command, stdin=subprocess.DEVNULL, stderr=log, env=env)
    try:
        assert process.stdout
        try:
            line = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", _LINE_BYTES_MAX)
        except anyio.IncompleteRead:
            raise _failure(home) from None
        said = json.loads(line)
        yield Inbox(said["url"].rstrip("/"), said["password"], home, process)
    finally:
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                process.terminate()
            with anyio.move_on_after(STOP_S):
                await process.aclose()  # which kills it if it is cancelled


def _failure(home: Home) -> Error:
    said = (home.path / _LOG).read_text(errors="replace")[-_LINE_BYTES_MAX:]
    return Error(f"the inbox has stopped, and so has the demo\n{said}".strip())
