"""One harness's connection to its relay, which comes back by itself whenever it breaks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from math import inf
from typing import Any, Protocol

import anyio
from anyio.abc import TaskStatus

from social_harness._async import Signal, backoff, cancel_scope
from social_harness._clock import Clock
from social_harness._errors import Refused, Unavailable
from social_harness._pace import give_way
from social_harness.identity import Identity, Signed
from social_harness.identity._internal import Random
from social_harness.messaging import Batch, Connection, Disconnected, Transport
from social_harness.messaging._internal import Entry, Metered, Snoozing

ANSWER_S = 30  # for the relay to answer, before we take the connection for dead
JUMP_S = 5  # by which the time of day may gain on our timers before we take it that the machine slept
MAIL_GAP_S = 0.25  # a relay sends waiting mail with no pause as long as this
FIRST_MAIL_S = 5  # for such a pause, which a busy harness may never see

log = logging.getLogger("social_harness")


class Listener(Protocol):
    """Whoever a `RelayClient` works for."""

    def since(self, relay: str | None) -> int:
        """Our place in that relay's mailbox."""

    def following(self) -> Mapping[str, int]:
        """From where to send each conversation that is under way."""

    def can_receive(self) -> bool:
        """Whether it could take a batch now. If not, the batch waits and it is asked again."""

    def receive(self, batch: Batch, relay: str) -> None:
        """Gets each batch once, in order. It may raise `Disconnected` to ask for a fresh start."""

    def regain_touch(self) -> None:
        """A new connection is up."""

    def lose_touch(self) -> None:
        """No more will come over this connection."""


class RelayClient:
    """Keeps a connection up for as long as `run` runs, and replaces one that seems dead."""

    def __init__(
        self, transport: Transport, identity: Identity, listener: Listener, clock: Clock, random: Random
    ) -> None:
        self.relay: str | None = None
        """The relay's key, once we have reached it."""
        self.trouble = "it has not answered yet"
        self._transport = transport
        self._identity = identity
        self._listener = listener
        self._clock = clock
        self._random = random
        self._connection: Connection | None = None
        self._snoozing: Snoozing | None = None  # the same connection, if it can
        self._connected = Signal()
        self._scope = anyio.CancelScope()
        self._pauses = backoff(random)
        self._loop = asyncio.get_running_loop()
        self._clock_lead = inf
        self._batches = 0
        self._giving_way = False  # with a batch in hand
        self._had_first_mail = False
        self._in_outage = False  # of which the principal has been told

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Counts as started after one try. Only a refusal of that first try is an error."""
        started = False
        while True:
            began = anyio.current_time()
            try:
                with anyio.CancelScope(deadline=began + ANSWER_S) as self._scope:
                    since, following = self._listener.since(self.relay), self._listener.following()
                    async with self._transport.connect(self._identity, since, following) as connection:
                        self.relay, self._scope.deadline = connection.relay, inf
                        if since != self._listener.since(self.relay):
                            continue  # that was our place in another relay's mailbox
                        if not started:
                            started = True
                            task_status.started()
                        await self._listen(connection)
                self.trouble = "it stopped answering"
            except (Disconnected, Refused) as error:
                if isinstance(error, Refused) and not started:
                    raise
                # Once for each outage. A new refusal is news all the same, since waiting will not mend it.
                if not self._in_outage or (isinstance(error, Refused) and str(error) != self.trouble):
                    log.warning("cannot reach the relay, and will keep trying: %s", error)
                self.trouble, self._in_outage = str(error), True
            if not started:
                started = True
                task_status.started()
            if anyio.current_time() - began > ANSWER_S:
                self._pauses = backoff(self._random)
            await anyio.sleep(next(self._pauses))

    async def _listen(self, connection: Connection) -> None:
        self.notice_sleep()  # one before this connection says nothing against it
        self._connection, number = connection, 0
        self._snoozing = connection if isinstance(connection, Snoozing) else None
        if self._in_outage:
            log.warning("the relay can be reached again")  # at the level at which its loss was told
            self._in_outage = False
        self._listener.regain_touch()
        self._connected.notify()
        try:
            while True:
                batch = await connection.receive()
                self._giving_way = True
                await give_way()
                if not self._listener.can_receive():
                    await self._until_receptive()
                self._giving_way = False
                self.notice_sleep()
                if connection is not self._connection:
                    return
                if batch.number > number:
                    raise Disconnected("a frame was lost")
                if batch.number == number:
                    number += 1
                    self._batches += 1
                    self._listener.receive(batch, connection.relay)
        finally:
            self._giving_way = False
            self.reconnect()

    async def _until_receptive(self) -> None:
        for pause in backoff(self._random):
            await anyio.sleep(pause)
            if self._listener.can_receive():
                return

    def notice_sleep(self) -> None:
        """Connect afresh if the machine has slept, which stops our timers but not the time of day.

        The old connection is then dead without knowing it, and what we last heard over it is stale.
        """
        before = self._clock_lead
        self._clock_lead = self._clock() - self._loop.time()
        if self._clock_lead > before + JUMP_S:
            self.reconnect(at_once=True)

    def reconnect(self, *, at_once: bool = False) -> None:
        """Give up the connection, if there is one. The next brings every conversation up to date.

        The pause before it grows with each failure, unless it is `at_once`, for a cause that is ours.
        """
        if at_once:
            self._pauses = backoff(self._random)
        if self._connection:
            self._connection = self._snoozing = None
            self._scope.cancel()
            self._listener.lose_touch()

    async def connected(self) -> Connection:
        while not self._connection:
            await self._connected.wait()
        return self._connection

    async def probe(self, patience_s: float) -> str:
        """Why the relay cannot be reached just now, or "" if it shows a sign of life within that time.

        Keepalives take most of a minute to end a connection to a relay that hangs, so this sends a ping.
        """
        if not (connection := self._connection):
            return self.trouble
        if not (socket := _socket_under(connection)):  # only a WebSocket has pings
            return ""
        from websockets import ConnectionClosed

        before = self._traffic(connection)
        try:
            with anyio.move_on_after(patience_s):
                await (await socket.ping())
                return ""
        except ConnectionClosed:
            return "the connection was lost"
        busy = self._traffic(connection) > before  # the pong waits behind a large frame
        return "" if busy else f"it has not answered for {patience_s:g} s"

    async def lull(self, seconds: float) -> None:
        """Wait until a connection has been up for so long with nothing coming over it."""
        while True:
            connection = await self.connected()
            before = self._traffic(connection)
            await anyio.sleep(seconds)
            if (
                connection is self._connection
                and self._traffic(connection) == before
                and not self._giving_way
            ):
                return

    def _traffic(self, connection: Connection) -> int:
        return connection.bytes_moved if isinstance(connection, Metered) else self._batches

    async def first_mail(self, patience_s: float) -> None:
        """Wait for the mail that was there at the start. Nothing marks its end, so a lull must do."""
        if not self._had_first_mail:
            await self.connected()
            with anyio.move_on_after(min(patience_s, FIRST_MAIL_S)):
                await self.lull(MAIL_GAP_S)
            self._had_first_mail = True

    async def sign(self, entry: Entry) -> Signed:
        """Sign an entry, trying for as long as it takes if our key is with a signer."""
        pauses, logged = backoff(self._random), False
        while True:
            try:
                return await self._identity.asign(entry)
            except Unavailable as error:
                if not logged:
                    log.error(
                        "cannot sign an entry of %s, and will keep trying: %s", entry.conversation, error
                    )
                logged = True
            await anyio.sleep(next(pauses))

    async def send(self, entry: Signed, arrival: Callable[[], Awaitable[object]] | None = None) -> None:
        """Append the same bytes until the relay has taken them, or raise `Refused`.

        With `arrival`, which waits for them to come back in the log, go on until they have.
        """
        while True:
            connection = await self.connected()
            with cancel_scope() as scope, closing(_Watchdog(connection, scope)), suppress(Disconnected):
                await connection.append(entry)
                if arrival:
                    await arrival()
                return
            if connection is self._connection:
                self.reconnect()

    def snooze(self, conversation: str, length: int, seconds: float) -> None:
        """See `Snoozing`."""
        if self._snoozing:
            self._snoozing.snooze_batches(conversation, length, seconds)

    def unfollow(self, conversation: str) -> None:
        if self._connection:
            self._connection.unfollow(conversation)


def _socket_under(connection: object) -> Any:
    """The WebSocket of a connection, or of the one that it wraps. None if there is none."""
    inner = getattr(connection, "_connection", None)
    return _socket_under(inner) if inner else getattr(connection, "_socket", None)


class _Watchdog:
    """Cancels a scope once `ANSWER_S` have passed in which the connection showed no progress.

    Starting again would never get a large frame over a slow link, so that gets all the time it needs.
    """

    def __init__(self, connection: Connection, scope: anyio.CancelScope) -> None:
        self._connection = connection
        self._scope = scope
        self._wait(0)

    def close(self) -> None:
        self._timer.cancel()

    def _wait(self, moved: int) -> None:
        self._timer = asyncio.get_running_loop().call_later(ANSWER_S, self._check, moved)

    def _check(self, before: int) -> None:
        if isinstance(self._connection, Metered) and self._connection.bytes_moved > before:
            self._wait(self._connection.bytes_moved)
        else:
            self._scope.cancel()
