"""One harness's connection to its relay, which comes back by itself whenever it breaks."""

import logging
from collections.abc import Callable, Mapping

import anyio
from anyio.abc import TaskStatus

from social_harness._async import Signal, backoff
from social_harness._errors import Refused
from social_harness.identity import Identity, Signed
from social_harness.identity._internal import Random
from social_harness.messaging import Batch, Connection, Disconnected, Transport
from social_harness.runtime._journal import Journal

PATIENCE_S = 30  # for the relay to answer, before we take the connection for dead

log = logging.getLogger("social_harness")


class Link:
    """`deliver` gets each batch once, in order. It may raise `Disconnected` to ask for a fresh start."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        journal: Journal,
        following: Callable[[], Mapping[str, int]],
        deliver: Callable[[Batch], None],
        random: Random,
    ) -> None:
        self._transport, self._identity, self._journal = transport, identity, journal
        self._following, self._deliver, self._random = following, deliver, random
        self._connection: Connection | None = None
        self._scope, self._changed = anyio.CancelScope(), Signal()
        self.relay: str | None = None
        self.trouble = "it has not answered yet"

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Counts as started after one try. Only a refusal of that first try is an error."""
        started, pauses = False, backoff(self._random)
        while True:
            began = anyio.current_time()
            try:
                with anyio.CancelScope(deadline=began + PATIENCE_S) as self._scope:
                    since = self._journal.since(self.relay)
                    async with self._transport.connect(
                        self._identity, since, self._following()
                    ) as connection:
                        self.relay, self._scope.deadline = connection.relay, float("inf")
                        if since != self._journal.since(self.relay):
                            continue  # that was our place in another relay's mailbox
                        if not started:
                            started = True
                            task_status.started()
                        await self._listen(connection)
                self.trouble = "it stopped answering"
            except (Disconnected, Refused) as error:
                if isinstance(error, Refused) and not started:
                    raise
                if str(error) != self.trouble:
                    log.warning("cannot reach the relay, and will keep trying: %s", error)
                self.trouble = str(error)
            if not started:
                started = True
                task_status.started()
            if anyio.current_time() - began > PATIENCE_S:
                pauses = backoff(self._random)
            await anyio.sleep(next(pauses))

    async def _listen(self, connection: Connection) -> None:
        self._connection, number = connection, 0
        self._changed.notify()
        try:
            while True:
                batch = await connection.receive()
                if batch.number > number:
                    raise Disconnected("a frame was lost")
                if batch.number == number:
                    number += 1
                    self._deliver(batch)
        finally:
            self._connection = None

    async def connected(self) -> Connection:
        while not self._connection:
            await self._changed.wait()
        return self._connection

    async def send(self, entry: Signed, arrived: Callable[[], bool], news: Signal) -> None:
        """Append the same bytes until they have come back to us in the log, or raise `Refused`."""
        while not arrived():
            connection = await self.connected()
            with anyio.move_on_after(PATIENCE_S):
                try:
                    await connection.append(entry)
                    await news.until(arrived)
                except Disconnected:
                    pass
            if not arrived() and connection is self._connection:
                self._connection = None
                self._scope.cancel()

    def unfollow(self, conversation: str) -> None:
        if self._connection:
            self._connection.unfollow(conversation)
