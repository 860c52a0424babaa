"""Runs the parts in `parts.py`: with today's library in this process, or the released one in its own."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from social_harness import Relay
from social_harness.messaging import serve
from tests.compatibility import parts

PATIENCE_S = 120  # only so that a test which has failed does not hang


class Today:
    names = ("Nan", "Ned")

    async def run(self, part, **arguments):
        with anyio.fail_after(PATIENCE_S):
            return await part(**arguments)

    def relay(self):
        return serve(Relay(), "127.0.0.1:0")


class Released:
    """`root` is a copy of the repository as it was released."""

    names = ("Ola", "Oz")

    def __init__(self, root):
        self.root = root

    async def run(self, part, **arguments):
        async with self._running(part, arguments) as result:
            return result

    def relay(self, store=None):
        return self._running(parts.relay, {"store": store})

    @asynccontextmanager
    async def _running(self, part, arguments):
        """Yields the first thing that the part prints. Its process lasts no longer than the block."""
        command = [sys.executable, "-P", parts.__file__, part.__name__]
        environment = os.environ | {"PYTHONPATH": str(self.root)}
        async with await anyio.open_process(command, cwd=self.root, env=environment, stderr=None) as process:
            try:
                await process.stdin.send(json.dumps(arguments, default=str).encode() + b"\n")
                lines = BufferedByteReceiveStream(process.stdout)
                with anyio.fail_after(PATIENCE_S):
                    imported = json.loads(await lines.receive_until(b"\n", 1 << 20))
                    assert Path(imported).is_relative_to(self.root), f"{imported} is not the released library"
                    result = json.loads(await lines.receive_until(b"\n", 1 << 20))
                yield result
            finally:
                if process.returncode is None:
                    process.kill()
