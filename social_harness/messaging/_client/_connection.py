"""A member's end of one WebSocket. What a relay can make us hold or wait for is bounded."""

import asyncio
import os
import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, ProxyError, WebSocketException
from websockets.frames import Frame, Opcode
from websockets.protocol import Event
from websockets.typing import Subprotocol

from social_harness._errors import Error, InputError, Invalid, Refused, Unavailable
from social_harness._json import decode, encode
from social_harness._net import proxy_for
from social_harness._text import printable
from social_harness.identity import Identity, Signed
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._entries import ENTRY_BYTES_MAX
from social_harness.messaging._wire._keepalive import KeptAlive
from social_harness.messaging._wire._transport import HOLD_S_MAX, Batch, Disconnected

ANSWER_S = 60
_TLS_BUFFER_BYTES = 16 << 10
_AHEAD_OF_ANSWER_BYTES = frames.WINDOW_BYTES + frames.FRAME_BYTES_MAX  # the most that the window lets by


class NoRelay(Refused):
    """Something answers at the address, but it is not a relay that we can trust."""


class _Connect(connect):
    """Dials without following redirects."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # a member goes only where its principal sent it


class ClientSocket(KeptAlive, ClientConnection):
    """The member's end of a WebSocket, which also notes the relay's reports of progress."""

    delivered_bytes = 0
    """How many of `sent_bytes` the relay has said that it has received."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        _shrink_tls_buffer(transport)
        super().connection_made(transport)

    def process_event(self, event: Event) -> None:
        report = frames.PROGRESS_REPORT
        if isinstance(event, Frame) and event.opcode is Opcode.PONG and len(event.data) == report.size:
            (claimed,) = report.unpack(event.data)
            self.delivered_bytes = max(self.delivered_bytes, min(claimed, self.sent_bytes))
        super().process_event(event)


def _shrink_tls_buffer(transport: asyncio.BaseTransport) -> None:
    """asyncio keeps 256 KB for each TLS connection, idle or not, which is more than all else in a harness.

    Its only setting is for the whole process, which is not ours. Any other event loop is left as it is.
    """
    tls: Any = getattr(transport, "_ssl_protocol", None)
    if all(hasattr(tls, name) for name in ("max_size", "_ssl_buffer", "_ssl_buffer_view")):
        tls.max_size = _TLS_BUFFER_BYTES
        tls._ssl_buffer = bytearray(_TLS_BUFFER_BYTES)
        tls._ssl_buffer_view = memoryview(tls._ssl_buffer)


@asynccontextmanager
async def dial(
    url: str, tls: ssl.SSLContext | None, key: str | None, identity: Identity, follow: frames.Follow
) -> AsyncIterator["WebSocketConnection"]:
    """Connect to one address, log in and follow. `key` is the only relay to accept, if it is given."""
    headers = {frames.RESUMING: str(len(follow.following))}
    offered = [frames.HOLDS, frames.PROGRESS]
    reading = None
    try:
        async with logged_in(url, tls, key, identity, offered, headers) as (socket, welcome):
            connection = WebSocketConnection(socket, welcome.admission.signer, welcome.bytes_per_second)
            connection.send(follow)
            # A task group would wrap the block's errors in a group.
            reading = asyncio.create_task(connection.read())
            yield connection
    finally:
        if reading:
            with anyio.CancelScope(shield=True):
                await reading


@asynccontextmanager
async def logged_in(
    url: str,
    tls: ssl.SSLContext | None,
    key: str | None,
    identity: Identity,
    subprotocols: Sequence[Subprotocol],
    headers: Mapping[str, str],
) -> AsyncIterator[tuple[ClientSocket, frames.Welcome]]:
    """A socket on which both ends have proved their keys, for as long as the block runs."""
    host = urlsplit(url).hostname or ""
    try:
        proxy = proxy_for(url)
    except InputError as error:
        raise Refused(str(error)) from None  # how a transport says that trying again will not help
    socket = None
    try:
        try:
            with anyio.fail_after(frames.HANDSHAKE_S):
                socket = await _Connect(
                    url,
                    ssl=tls if url.startswith("wss:") else None,
                    proxy=proxy.url if proxy else None,
                    create_connection=ClientSocket,
                    subprotocols=subprotocols,
                    additional_headers=headers,
                    compression=None,  # bodies are ciphertext
                    open_timeout=None,
                    ping_interval=None,  # the socket does its own
                    close_timeout=frames.CLOSE_S,
                    max_size=frames.FRAME_BYTES_MAX,
                )
                assert isinstance(socket, ClientSocket)
                welcome = await _log_in(socket, host, key, identity)
        except (OSError, EOFError, WebSocketException, Invalid) as error:
            failure = explained(error)
            if proxy and not socket:
                failure = type(failure)(f"no connection through {proxy!r}: {failure}")
            raise failure from None
        yield socket, welcome
    finally:
        if socket:
            with anyio.move_on_after(0.25, shield=True):
                await socket.close()
            socket.transport.abort()


async def _log_in(socket: ClientSocket, host: str, key: str | None, identity: Identity) -> frames.Welcome:
    """Prove that we hold our key, and have the relay prove that it holds its own."""
    greeting = decode(await socket.recv(), frames.GREETINGS)
    if isinstance(greeting, frames.Bye):
        raise farewell(greeting)
    if greeting.version != frames.VERSION:
        raise Refused(f"the relay speaks version {greeting.version} of the protocol; upgrade social-harness")
    relay: str = greeting.relay
    if key not in (None, relay):
        raise Refused(f"the relay's key is {relay!r:.70}, not {key}")
    try:
        login = await identity.asign(frames.Login(relay, host, greeting.challenge, os.urandom(16)))
    except Unavailable as error:  # it is no refusal by the relay, and a later try may work
        raise Disconnected(f"cannot log in: {error}") from error
    socket.post(encode(frames.Hello(identity.card.chain, login)))
    verdict: frames.Welcome | frames.Bye = decode(await socket.recv(), frames.VERDICTS)
    if isinstance(verdict, frames.Bye):
        raise farewell(verdict)
    admission = verdict.admission
    if (admission.signer, admission.verify(frames.Admission).login) != (relay, login.digest().hex()):
        raise Invalid("it did not prove that it holds its key")
    return verdict


def farewell(bye: frames.Bye) -> Error:
    """The error that a relay's last word stands for."""
    return (Disconnected if bye.retry else Refused)(printable(bye.why))


def explained(error: Exception) -> Error:
    """A failure of the network in a user's words. It is `Disconnected` if a later try may work."""
    match error:
        case ssl.SSLCertVerificationError():
            return NoRelay(f"its certificate is not trusted ({error.verify_message})")
        case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
            return NoRelay("it does not speak TLS; its address may start with ws://")
        case InvalidStatus(response=response):
            said = printable(bytes(response.body[:200]).decode(errors="replace").strip())
            busy = response.status_code in (408, 429) or response.status_code >= 500
            return (Disconnected if busy else NoRelay)(f"HTTP {response.status_code} {said}".strip())
        case ProxyError(__cause__=Exception() as cause):
            return explained(cause)
        case Invalid():
            return NoRelay(f"this is no relay: {printable(str(error))}")
        case TimeoutError():
            return Disconnected(f"no answer in {frames.HANDSHAKE_S} s")
        case ConnectionRefusedError():
            return Disconnected("nothing is listening there")
        case ConnectionResetError(args=()):  # how asyncio reports an end during the TLS handshake
            return Disconnected("it hung up; if it does not use TLS, its address starts with ws://")
        case ConnectionClosed():
            return Disconnected(f"the connection was lost ({printable(str(error))})")
        case WebSocketException(__cause__=EOFError()):
            return Disconnected("it hung up; if it uses TLS, its address starts with wss://")
    return Disconnected(printable(str(error)) or "the connection was lost")


class AnswerDeadline:
    """Calls `on_missed` if the request that was just sent waits `ANSWER_S` while nothing ahead of it moves.

    Only what can be ahead of the answer counts, so a relay cannot put it off for ever with other traffic.
    """

    def __init__(self, socket: ClientSocket, on_missed: Callable[[], None]) -> None:
        self._socket = socket
        self._on_missed = on_missed
        self._delivered_max = socket.sent_bytes
        self._received_max = socket.received_bytes + _AHEAD_OF_ANSWER_BYTES
        self._wait()

    def cancel(self) -> None:
        self._timer.cancel()

    def _progress(self) -> int:
        delivered = min(self._socket.delivered_bytes, self._delivered_max)
        return delivered + min(self._socket.received_bytes, self._received_max)

    def _wait(self) -> None:
        self._timer = self._socket.loop.call_later(ANSWER_S, self._check, self._progress())

    def _check(self, before: int) -> None:
        if self._progress() - before >= ANSWER_S * frames.BYTES_PER_SECOND_MIN:
            self._wait()
        else:
            self._on_missed()


class WebSocketConnection:
    """A `Connection` over a socket. Batches have a window, so answers never wait for us to read them."""

    def __init__(self, socket: ClientSocket, relay: str, bytes_per_second: int) -> None:
        self.relay = relay
        self._socket = socket
        self._rate = bytes_per_second
        self._paid_until = float("-inf")
        self._ended = asyncio.Event()
        self.broken: str | None = None  # why
        self._ids = count()
        self._append_slots = asyncio.Semaphore(frames.APPENDS_AT_ONCE)
        self._unanswered: dict[int, asyncio.Future[frames.Answer | None]] = {}
        self._batches: deque[tuple[Batch, int]] = deque()
        self._arrived = asyncio.Event()
        self._held_bytes = 0  # of batches for which we have given no credit yet
        self._used_bytes = 0  # of those, the ones that have been received

    @property
    def bytes_moved(self) -> int:
        """See `Metered`. What we send counts once the relay has reported or answered it."""
        return self._socket.received_bytes + self._socket.delivered_bytes

    async def append(self, entry: Signed) -> None:
        number = next(self._ids)
        frame = encode(frames.Append(number, entry))
        if len(entry.body) > ENTRY_BYTES_MAX or len(frame) > frames.FRAME_BYTES_MAX:
            raise Refused(f"an entry is ASCII, and at most {ENTRY_BYTES_MAX:,} bytes")
        # The slot is given back with the answer, even if we have stopped waiting for it.
        await self._append_slots.acquire()
        try:
            if (wait := self._pay(len(frame))) > 0:
                with anyio.move_on_after(wait):
                    await self._ended.wait()
            if self.broken:
                raise Disconnected(self.broken)
        except BaseException:
            self._append_slots.release()
            raise
        answered = self._unanswered[number] = asyncio.get_running_loop().create_future()
        self._socket.post(frame)
        deadline = AnswerDeadline(
            self._socket, lambda: self._break(f"the relay did not answer in {ANSWER_S} s")
        )
        answered.add_done_callback(lambda _: deadline.cancel())
        if (answer := await asyncio.shield(answered)) is None:
            raise Disconnected(self.broken)
        if answer.refused is not None:
            raise Refused(printable(answer.refused))

    async def receive(self) -> Batch:
        if self._batches:  # a backlog must leave turns for other tasks
            await asyncio.sleep(0)
        while not self._batches:
            if self.broken:
                raise Disconnected(self.broken)
            self._arrived.clear()
            await self._arrived.wait()
        batch, size = self._batches.popleft()
        self._used_bytes += size
        if self._used_bytes >= frames.WINDOW_BYTES // 2:
            self.send(frames.Credit(self._used_bytes))
            self._held_bytes -= self._used_bytes
            self._used_bytes = 0
        return batch

    def unfollow(self, conversation: str) -> None:
        self.send(frames.Unfollow(conversation))

    def hold(self, conversation: str, length: int, seconds: float) -> None:
        """See `Holding`. A relay that knows no holds is not told."""
        if self._socket.subprotocol == frames.HOLDS:
            milliseconds = int(min(seconds, HOLD_S_MAX) * 1000) if seconds > 0 else 0
            self.send(frames.Hold(conversation, max(0, min(length, 2**53 - 1)), milliseconds))

    def send(self, frame: frames.Frame) -> None:
        """Send a frame that needs no answer, at once."""
        data = encode(frame)
        self._pay(len(data))
        self._socket.post(data)

    def _pay(self, size: int) -> float:
        """How long a frame must wait if we are to keep to the relay's rate, and to half of its burst."""
        at = self._socket.loop.time()
        start = max(self._paid_until, at - frames.BURST_S / 2)
        self._paid_until = start + (size + frames.FRAME_COST_BYTES) / self._rate
        return start - at

    async def read(self) -> None:
        """Take in the relay's frames until the connection ends."""
        why = "the connection is closed"
        try:
            while True:
                data = await self._socket.recv(decode=False)
                self._take(decode(data, frames.REPLIES), len(data))
        except ConnectionClosed as error:
            why = self._socket.gave_up or str(explained(error))
        except Invalid as error:
            why = f"the relay broke the protocol: {printable(str(error))}"
        except Error as error:
            why = str(error)
        finally:
            self._break(why)

    def _take(self, frame: frames.Answer | frames.Records | frames.Bye, size: int) -> None:
        """Hand a frame to whoever waits for it, or raise if it ends the connection."""
        if isinstance(frame, frames.Bye):
            raise farewell(frame)
        if isinstance(frame, frames.Answer):
            if frame.id not in self._unanswered:
                raise Invalid("it answered what we did not ask")
            self._unanswered.pop(frame.id).set_result(frame)
            self._append_slots.release()
        elif self._held_bytes >= frames.WINDOW_BYTES:
            raise Invalid("it sent more than the window allows")
        else:
            self._held_bytes += size
            self._batches.append((frame.batch, size))
            self._arrived.set()

    def _break(self, why: str) -> None:
        """End the connection, and wake everybody who waits on it."""
        self.broken = self.broken or why
        self._socket.transport.abort()
        self._ended.set()
        self._arrived.set()
        while self._unanswered:
            self._unanswered.popitem()[1].set_result(None)
            self._append_slots.release()
