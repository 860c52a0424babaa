"""The relay's end of each WebSocket: who may come in, and how much they may ask.

Nothing here waits for a member. Batches go out only within the window that the member grants, answers
only to the appends that it may have under way, and whoever oversteps is told why and dropped.
"""

import logging
import os
import ssl
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus

import anyio
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from social_harness._errors import Invalid, Refused
from social_harness._json import decode
from social_harness._text import printable
from social_harness.identity import Card
from social_harness.messaging._relay._listener import LimitedListener, origin
from social_harness.messaging._relay._member_handler import MemberHandler
from social_harness.messaging._relay._quota import Limits, TokenBucket
from social_harness.messaging._relay._sequencer import Sequencer
from social_harness.messaging._relay._socket import UNSENT_BYTES_MAX, ServerSocket
from social_harness.messaging._relay._transfers import TransferServer
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._transport import Disconnected

_REFUSALS_MAX = 200  # for a principal in a burst
_SHUTDOWN_S = 5

_log = logging.getLogger("social_harness.relay")
_library_log = logging.Logger("websockets", logging.CRITICAL)  # it would log a trace for each port scan


class Server:
    """Answers health checks, logs members in, and joins each of them to a session of the sequencer."""

    def __init__(
        self, sequencer: Sequencer, listener: LimitedListener, hosts: Collection[str], limits: Limits
    ) -> None:
        self._sequencer = sequencer
        self._listener = listener
        self._limits = limits
        self._hosts = {host.strip().strip("[]").lower() for host in hosts}
        each = limits.connections_per_address
        self._logins = TokenBucket(2 * each, frames.BURST_S) if each else None
        burst = limits.bytes_per_second * frames.BURST_S + frames.FRAME_BYTES_MAX
        self._bytes = TokenBucket(burst, burst / limits.bytes_per_second)
        self._refusals = TokenBucket(_REFUSALS_MAX, frames.BURST_S)
        self._log_lines = TokenBucket(50, frames.BURST_S)
        self._members: set[MemberHandler] = set()
        self._transfers = TransferServer(limits.attachment_bytes_per_second)
        self._stopping = False
        self.batches = frames.BatchEncoder()

    @asynccontextmanager
    async def running(self, tls: ssl.SSLContext | None) -> AsyncIterator[None]:
        """Accept connections while the block runs, and then finish the appends that are under way."""
        server = await serve(
            self._handle,  # type: ignore[arg-type]
            sock=self._listener,
            ssl=tls,
            backlog=1024,
            create_connection=partial(ServerSocket, self._listener),  # type: ignore[arg-type]
            process_request=self._answer_http,
            select_subprotocol=_select_subprotocol,
            origins=[None],  # or any web page could reach a relay on its reader's loopback
            compression=None,
            server_header=None,
            open_timeout=frames.HANDSHAKE_S,
            ping_interval=None,  # the socket does its own
            close_timeout=frames.CLOSE_S,
            max_size=frames.LOGIN_BYTES_MAX,
            max_queue=1,
            write_limit=2 * UNSENT_BYTES_MAX,  # never reached, so closing is never held up and can time out
            logger=_library_log,
        )
        try:
            yield
        finally:
            self._stopping = True
            server.close(close_connections=False)
            self._transfers.stop()
            for member in self._members:
                member.end(Disconnected("the relay is shutting down"))
            with anyio.move_on_after(_SHUTDOWN_S, shield=True):
                await server.wait_closed()

    def _answer_http(self, socket: ServerConnection, request: Request) -> Response | None:
        """The HTTP response to a request that is not to become a WebSocket."""
        source = origin(socket.remote_address[0]) if socket.remote_address else ""
        health = request.path.partition("?")[0] == "/health"
        # Members may still read from a store that cannot be written.
        trouble = self._sequencer.trouble() if health else self._sequencer.outage
        if why := trouble or self._listener.objection(source):
            return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, why + "\n")
        if health:
            return socket.respond(HTTPStatus.OK, "ok\n")
        if self._logins and not self._logins.take(source, 1, time.monotonic()):
            return socket.respond(HTTPStatus.TOO_MANY_REQUESTS, "this address connects too often\n")
        return None

    async def _handle(self, socket: ServerSocket) -> None:
        """Serve one WebSocket from its login to its end, and tell the member why it ended."""
        try:
            with anyio.fail_after(frames.HANDSHAKE_S):
                card = await self._log_in(socket)
            carry = self._carry_blobs if socket.subprotocol == frames.BLOBS else self._carry_entries
            await carry(socket, card)
        except ConnectionClosed:
            return
        except TimeoutError:
            bye = frames.Bye(f"a login may take {frames.HANDSHAKE_S} s", retry=True)
        except (Invalid, Refused, Disconnected) as error:
            bye = frames.Bye(str(error)[:1000], retry=isinstance(error, Disconnected))
        except Exception:
            _log.exception("a connection failed")
            bye = frames.Bye("the relay failed", retry=True)
        if not (self._stopping or self._sequencer.outage) and self._log_lines.take("", 1, time.monotonic()):
            _log.info("dropped %s: %s", (socket.remote_address or "?")[0], printable(bye.why))
        socket.post_frame(bye)
        await socket.hang_up(CloseCode.TRY_AGAIN_LATER if bye.retry else CloseCode.POLICY_VIOLATION)

    async def _carry_entries(self, socket: ServerSocket, card: Card) -> None:
        follow = await self._read_follow(socket, card)
        async with self._sequencer.session(card, follow.since, follow.following) as session:
            del follow  # it can be large
            self._check_running()
            member = MemberHandler(self, socket, card.principal, session)
            self._members.add(member)
            try:
                await member.run()
            finally:
                self._members.remove(member)

    async def _carry_blobs(self, socket: ServerSocket, card: Card) -> None:
        async with self._sequencer.transfer(card) as transfer:
            self._check_running()
            await self._transfers.run(socket, card.principal, transfer)

    def _check_running(self) -> None:
        if self._stopping:
            raise Disconnected("the relay is shutting down")

    async def _log_in(self, socket: ServerSocket) -> Card:
        """Have the member prove that it holds a card that may come in, and prove our key in return."""
        key = self._sequencer.key
        challenge = os.urandom(16)
        socket.post_frame(frames.Challenge(frames.VERSION, key.id, challenge))
        hello = decode(await socket.next_message(), frames.Hello)
        login = hello.login.verify(frames.Login)
        if (login.relay, login.challenge) != (key.id, challenge):
            raise Invalid("the login answers another challenge")
        if self._hosts and login.host not in self._hosts:
            raise Refused(f"this relay is {' or '.join(sorted(self._hosts))}, not {login.host!r:.80}")
        card = self._sequencer.verify_card(hello.card)
        if card.agent != hello.login.signer:
            raise Invalid("the login is not signed by the card's agent")
        resuming = socket.request.headers.get_all(frames.RESUMING) if socket.request else []
        await self._sequencer.check_login(card, may_follow=resuming != ["0"])
        self.charge(card.principal, 0)
        socket.mark_logged_in()
        admission = key.sign(frames.Admission(hello.login.digest().hex()))
        socket.post_frame(frames.Welcome(admission, self._limits.bytes_per_second))
        return card

    async def _read_follow(self, socket: ServerSocket, card: Card) -> frames.Follow:
        data = await socket.receive_within(frames.HANDSHAKE_S)
        self.charge(card.principal, len(data))
        return decode(data, frames.Follow)

    def charge(self, principal: str, size: int) -> None:
        """Count a frame against the principal's rate, and raise `Disconnected` if it is over."""
        if not self._bytes.take(principal, size + frames.FRAME_COST_BYTES, time.monotonic()):
            raise Disconnected(f"over the limit of {self._limits.bytes_per_second:,} bytes a second")

    def tolerates_refusal(self, principal: str) -> bool:
        """Count a refused append, and say whether the principal may stay."""
        return self._refusals.take(principal, 1, time.monotonic())


def _select_subprotocol(_: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    return next((each for each in offered if each in (frames.SNOOZES, frames.PROGRESS, frames.BLOBS)), None)
