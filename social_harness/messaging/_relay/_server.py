"""The relay's end of each WebSocket: who may come in, and how much they may ask.

Nothing here waits for a member. Batches go out only within the window that the member grants, answers
only to the appends that it may have under way, and whoever oversteps is told why and dropped.
"""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import anyio
from msgspec.structs import replace
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Event, State

from social_harness._errors import Invalid, Refused
from social_harness._json import decode, encode
from social_harness._text import printable
from social_harness.identity import Card
from social_harness.messaging._relay._listener import LimitedListener, origin
from social_harness.messaging._relay._quota import Limits, TokenBucket
from social_harness.messaging._relay._relay import Relay
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._transport import Connection, Disconnected

_REFUSALS_MAX = 200  # for a principal in a burst
_UNSENT_BYTES_MAX = frames.WINDOW_BYTES + frames.FRAME_BYTES_MAX + (256 << 10)
_EXTRAS_MAX = 1000  # pings, fragments and the like, on a connection in a burst
_SLICE_BYTES = 4096
_SHUTDOWN_S = 5

_log = logging.getLogger("social_harness.relay")
_library_log = logging.Logger("websockets", logging.CRITICAL)  # it would log a trace for each port scan


class _Socket(ServerConnection):
    """Bounds what the library would do without limit: answer pings, gather fragments, parse tiny frames."""

    _logged_in = False
    _extras = _counted_at = 0.0

    def trust(self) -> None:
        self._logged_in, self.protocol.max_message_size = True, frames.FRAME_BYTES_MAX

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), _SLICE_BYTES):  # one read can hold tens of thousands of frames
            if not self.transport.is_closing():
                super().data_received(data[start : start + _SLICE_BYTES])

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and not (self._logged_in and _may_be_request(event)):
            at = self.loop.time()
            self._extras = max(0, self._extras - _EXTRAS_MAX * (at - self._counted_at) / frames.BURST_S) + 1
            self._counted_at = at
            if self._extras > _EXTRAS_MAX or self.transport.get_write_buffer_size() > _UNSENT_BYTES_MAX:
                self.transport.abort()
        super().process_event(event)

    def post(self, frame: frames.Frame) -> int:
        """Send without waiting, and return the size."""
        data = encode(frame)
        if self.transport.get_write_buffer_size() + len(data) > _UNSENT_BYTES_MAX:
            self.transport.abort()  # it grants credit or appends, but does not read
        elif self.state is State.OPEN and not self.transport.is_closing():
            broadcast([self], data.decode())
        return len(data)


def _may_be_request(frame: Frame) -> bool:
    return frame.fin and frame.opcode in (Opcode.TEXT, Opcode.BINARY) and len(frame.data) > 20


class Server:
    def __init__(
        self, relay: Relay, listener: LimitedListener, hosts: Collection[str], limits: Limits
    ) -> None:
        self._relay, self._listener, self._limits = relay, listener, limits
        self._hosts = {host.strip().strip("[]").lower() for host in hosts}
        each = limits.connections_per_address
        self._logins = TokenBucket(2 * each, frames.BURST_S) if each else None
        burst = limits.bytes_per_second * frames.BURST_S + frames.FRAME_BYTES_MAX
        self._bytes = TokenBucket(burst, burst / limits.bytes_per_second)
        self._refusals = TokenBucket(_REFUSALS_MAX, frames.BURST_S)
        self._complaints = TokenBucket(50, frames.BURST_S)
        self._members: set[_Member] = set()
        self._stopping = False

    @asynccontextmanager
    async def running(self, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
        server = await serve(
            self._attend,  # type: ignore[arg-type]
            sock=self._listener,
            ssl=tls,
            backlog=1024,
            create_connection=_Socket,
            process_request=self._screen,
            select_subprotocol=lambda _, offered: frames.PROGRESS if frames.PROGRESS in offered else None,
            origins=[None],  # or any web page could reach a relay on its reader's loopback
            compression=None,
            server_header=None,
            open_timeout=frames.HANDSHAKE_S,
            ping_interval=frames.PING_S,
            ping_timeout=frames.PING_S,
            close_timeout=frames.CLOSE_S,
            max_size=frames.LOGIN_BYTES_MAX,
            max_queue=1,
            write_limit=2 * _UNSENT_BYTES_MAX,  # never reached, so a ping is never held up and can time out
            logger=_library_log,
        )
        try:
            yield
        finally:
            self._stopping = True
            server.close(close_connections=False)
            for member in self._members:
                member.end(Disconnected("the relay is shutting down"))
            with anyio.move_on_after(_SHUTDOWN_S, shield=True):
                await server.wait_closed()

    def _screen(self, socket: ServerConnection, request: Request) -> Response | None:
        source = origin(socket.remote_address[0]) if socket.remote_address else ""
        if why := self._relay._down or self._listener.objection(source):
            return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, why + "\n")
        if request.path.partition("?")[0] == "/health":
            return socket.respond(HTTPStatus.OK, "ok\n")
        if self._logins and not self._logins.take(source, 1, time.monotonic()):
            return socket.respond(HTTPStatus.TOO_MANY_REQUESTS, "this address connects too often\n")
        return None

    async def _attend(self, socket: _Socket) -> None:
        try:
            with anyio.fail_after(frames.HANDSHAKE_S):
                card, follow = await self._log_in(socket)
            async with self._relay._session(card, follow.since, follow.following) as session:
                del follow
                if self._stopping:
                    raise Disconnected("the relay is shutting down")
                self._members.add(member := _Member(self, socket, card.principal, session))
                try:
                    await member.run()
                finally:
                    self._members.remove(member)
        except ConnectionClosed:
            return
        except TimeoutError:
            bye = frames.Bye(f"a login may take {frames.HANDSHAKE_S} s", retry=True)
        except (Invalid, Refused, Disconnected) as error:
            bye = frames.Bye(str(error)[:1000], retry=isinstance(error, Disconnected))
        except Exception:
            _log.exception("a connection failed")
            bye = frames.Bye("the relay failed", retry=True)
        if not (self._stopping or self._relay._down) and self._complaints.take("", 1, time.monotonic()):
            _log.info("dropped %s: %s", (socket.remote_address or "?")[0], printable(bye.why))
        socket.post(bye)
        await _hang_up(socket, CloseCode.TRY_AGAIN_LATER if bye.retry else CloseCode.POLICY_VIOLATION)

    async def _log_in(self, socket: _Socket) -> tuple[Card, frames.Follow]:
        relay, challenge = self._relay, os.urandom(16)
        socket.post(frames.Challenge(frames.VERSION, relay.key, challenge))
        hello = decode(await socket.recv(decode=False), frames.Hello)
        login = hello.login.verify(frames.Login)
        if (login.relay, login.challenge) != (relay.key, challenge):
            raise Invalid("the login answers another challenge")
        if self._hosts and login.host not in self._hosts:
            raise Refused(f"this relay is {' or '.join(sorted(self._hosts))}, not {login.host!r:.80}")
        card = relay._verify_card(hello.card)
        if card.agent != hello.login.signer:
            raise Invalid("the login is not signed by the card's agent")
        relay._let_in(card)
        self.charge(card.principal, 0)
        socket.trust()
        admission = relay._key.sign(frames.Admission(hello.login.digest().hex()))
        socket.post(frames.Welcome(admission, self._limits.bytes_per_second))
        data = await socket.recv(decode=False)
        self.charge(card.principal, len(data))
        return card, decode(data, frames.Follow)

    def charge(self, principal: str, size: int) -> None:
        if not self._bytes.take(principal, size + frames.FRAME_COST_BYTES, time.monotonic()):
            raise Disconnected(f"over the limit of {self._limits.bytes_per_second:,} bytes a second")

    def tolerates(self, principal: str) -> bool:
        return self._refusals.take(principal, 1, time.monotonic())


async def _hang_up(socket: _Socket, code: CloseCode) -> None:
    """Go on reading for a moment: closing on unread data resets the connection, and the reason is lost."""
    closing = asyncio.create_task(socket.close(code))
    with suppress(ConnectionClosed), anyio.move_on_after(frames.CLOSE_S):
        for _ in range(4 * frames.APPENDS_AT_ONCE):
            await socket.recv(decode=False)
    await closing


class _Member:
    """A connection once it has logged in. Tasks are asyncio's own, which cost less for each append."""

    def __init__(self, server: Server, socket: _Socket, principal: str, session: Connection) -> None:
        self._server, self._socket, self._principal, self._session = server, socket, principal, session
        self._appends: set[asyncio.Task[None]] = set()
        self._unanswered = self._unanswered_bytes = 0
        self._room = frames.WINDOW_BYTES
        self._credited, self._answered = asyncio.Event(), asyncio.Event()
        self._ended: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        loops = [asyncio.create_task(self._listen()), asyncio.create_task(self._deliver())]
        for task in loops:
            task.add_done_callback(self._finished)
        try:
            error = await self._ended
        finally:
            for task in loops:
                task.cancel()
            await asyncio.wait([*loops, *self._appends])  # an append may be committing for others too
        raise error

    def end(self, error: BaseException) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._appends.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)

    async def _listen(self) -> None:
        while True:
            data = await self._socket.recv(decode=False)
            self._server.charge(self._principal, size := len(data))
            match decode(data, frames.REQUESTS):
                case frames.Append() as append:
                    if self._unanswered >= frames.APPENDS_AT_ONCE:
                        raise Invalid(f"at most {frames.APPENDS_AT_ONCE} appends may wait for an answer")
                    self._unanswered += 1
                    self._unanswered_bytes += size
                    self._appends.add(task := asyncio.create_task(self._append(append, size)))
                    task.add_done_callback(self._finished)
                    del append
                case frames.Credit(credit):
                    self._room += credit
                    if self._room > frames.WINDOW_BYTES:
                        raise Invalid("the credit is for more than was sent")
                    self._credited.set()
                case frames.Unfollow(conversation):
                    self._session.unfollow(conversation)
            del data  # an idle connection should not hold its last frame
            await asyncio.sleep(0)  # one frame at a time from each member, so that none starves the rest
            while self._unanswered_bytes > frames.WINDOW_BYTES:
                self._answered.clear()
                await self._answered.wait()

    async def _append(self, append: frames.Append, size: int) -> None:
        refused = None
        try:
            await self._session.append(append.entry)
        except Refused as error:
            refused = str(error)[:900]
        self._unanswered -= 1
        self._unanswered_bytes -= size
        self._answered.set()
        self._socket.post(frames.Answer(append.id, refused))
        if refused is not None and not self._server.tolerates(self._principal):
            raise Disconnected(f"too many appends were refused, the last because: {refused}")

    async def _deliver(self) -> None:
        while True:
            while self._room <= 0:
                self._credited.clear()
                await self._credited.wait()
            batch = await self._session.receive()
            if batch.more and self._socket.subprotocol != frames.PROGRESS:
                batch = replace(batch, more=False)
            size = self._socket.post(frames.Records(batch))
            del batch  # an idle connection should not hold its last frame
            self._room -= size
