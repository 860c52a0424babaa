"""A member's end of one WebSocket. What a relay can make us hold or wait for is bounded."""

import asyncio
import os
import ssl
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from urllib.parse import urlsplit

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CTRL_OPCODES, Frame
from websockets.protocol import Event, State

from social_harness._errors import Error, Invalid, Refused
from social_harness._json import decode, encode
from social_harness._net import is_loopback
from social_harness._text import printable
from social_harness.identity import Identity, Signed
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._entries import ENTRY_BYTES_MAX
from social_harness.messaging._wire._transport import Batch, Disconnected

_ANSWER_S = 60


class NoRelay(Refused):
    """Something answers at the address, but it is not a relay that we can trust."""


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # a member goes only where its principal sent it


class _Socket(ClientConnection):
    """Counts the bytes that arrive, apart from those of pings and pongs."""

    data_bytes = 0

    def data_received(self, data: bytes) -> None:
        self.data_bytes += len(data)
        super().data_received(data)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode in CTRL_OPCODES:
            self.data_bytes -= 2 + len(event.data)
        super().process_event(event)


@asynccontextmanager
async def dial(
    url: str, tls: ssl.SSLContext | None, key: str | None, identity: Identity, follow: frames.Follow
) -> AsyncIterator["WebSocketConnection"]:
    host = urlsplit(url).hostname or ""
    socket = reading = None
    try:
        try:
            with anyio.fail_after(frames.HANDSHAKE_S):
                socket = await _Connect(
                    url,
                    ssl=tls if url.startswith("wss:") else None,
                    proxy=None if is_loopback(host) else True,
                    create_connection=_Socket,
                    subprotocols=[frames.MORE],
                    compression=None,  # bodies are ciphertext
                    open_timeout=None,
                    ping_interval=frames.PING_S,
                    ping_timeout=frames.PING_S,
                    close_timeout=frames.CLOSE_S,
                    max_size=frames.FRAME_BYTES_MAX,
                )
                connection = await _log_in(socket, host, key, identity)
        except (OSError, EOFError, WebSocketException, Invalid) as error:
            raise _explained(error) from None
        connection.send(follow)
        reading = asyncio.create_task(
            connection.read()
        )  # a task group would wrap the block's errors in a group
        yield connection
    finally:
        if socket:
            with anyio.move_on_after(0.25, shield=True):
                await socket.close()
            socket.transport.abort()
        if reading:
            with anyio.CancelScope(shield=True):
                await reading


async def _log_in(
    socket: ClientConnection, host: str, key: str | None, identity: Identity
) -> "WebSocketConnection":
    greeting = decode(await socket.recv(), frames.GREETINGS)
    if isinstance(greeting, frames.Bye):
        raise _farewell(greeting)
    if greeting.version != frames.VERSION:
        raise Refused(f"the relay speaks version {greeting.version} of the protocol; upgrade social-harness")
    relay: str = greeting.relay
    if key not in (None, relay):
        raise Refused(f"the relay's key is {relay!r:.70}, not {key}")
    login = identity.sign(frames.Login(relay, host, greeting.challenge, os.urandom(16)))
    broadcast([socket], encode(frames.Hello(identity.card.chain, login)).decode())
    verdict = decode(await socket.recv(), frames.VERDICTS)
    if isinstance(verdict, frames.Bye):
        raise _farewell(verdict)
    admission = verdict.admission
    if (admission.signer, admission.verify(frames.Admission).login) != (relay, login.digest().hex()):
        raise Invalid("it did not prove that it holds its key")
    return WebSocketConnection(socket, relay, verdict.bytes_per_second)


def _farewell(bye: frames.Bye) -> Error:
    return (Disconnected if bye.retry else Refused)(printable(bye.why))


def _explained(error: Exception) -> Error:
    match error:
        case ssl.SSLCertVerificationError():
            return NoRelay(f"its certificate is not trusted ({error.verify_message})")
        case ssl.SSLError(reason="WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE"):
            return NoRelay("it does not speak TLS; its address may start with ws://")
        case InvalidStatus(response=response):
            said = printable(bytes(response.body[:200]).decode(errors="replace").strip())
            busy = response.status_code in (408, 429) or response.status_code >= 500
            return (Disconnected if busy else NoRelay)(f"HTTP {response.status_code} {said}".strip())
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


class WebSocketConnection:
    """A `Connection` over a socket. Answers never queue behind batches, since those have a window."""

    def __init__(self, socket: ClientConnection, relay: str, bytes_per_second: int) -> None:
        self.relay, self._socket = relay, socket
        self._rate, self._paid_until = bytes_per_second, float("-inf")
        self._ended = asyncio.Event()
        self.broken: str | None = None
        self._ids = count()
        self._places = asyncio.Semaphore(frames.APPENDS_AT_ONCE)
        self._asked: dict[int, asyncio.Future[frames.Answer | None]] = {}
        self._batches: deque[tuple[Batch, int]] = deque()
        self._arrived = asyncio.Event()
        self._held_bytes = self._used_bytes = 0

    @property
    def bytes_moved(self) -> int:
        assert isinstance(self._socket, _Socket)
        return self._socket.data_bytes

    async def append(self, entry: Signed) -> None:
        frame = encode(frames.Append(number := next(self._ids), entry))
        if len(entry.body) > ENTRY_BYTES_MAX or len(frame) > frames.FRAME_BYTES_MAX:
            raise Refused(f"an entry is ASCII, and at most {ENTRY_BYTES_MAX:,} bytes")
        await self._places.acquire()  # given back with the answer, even if we have stopped waiting for it
        try:
            if (wait := self._pay(len(frame))) > 0:
                with anyio.move_on_after(wait):
                    await self._ended.wait()
            if self.broken:
                raise Disconnected(self.broken)
        except BaseException:
            self._places.release()
            raise
        loop = asyncio.get_running_loop()
        answered = self._asked[number] = loop.create_future()
        timer = loop.call_later(_ANSWER_S, self._break, f"the relay did not answer in {_ANSWER_S} s")
        answered.add_done_callback(lambda _: timer.cancel())
        self._write(frame)
        if (answer := await asyncio.shield(answered)) is None:
            raise Disconnected(self.broken)
        if answer.refused is not None:
            raise Refused(printable(answer.refused))

    async def receive(self) -> Batch:
        await anyio.lowlevel.checkpoint()
        while not self._batches:
            if self.broken:
                raise Disconnected(self.broken)
            self._arrived.clear()
            await self._arrived.wait()
        batch, size = self._batches.popleft()
        self._used_bytes += size
        if self._used_bytes >= frames.WINDOW_BYTES // 2:
            self.send(frames.Credit(self._used_bytes))
            self._held_bytes, self._used_bytes = self._held_bytes - self._used_bytes, 0
        return batch

    def unfollow(self, conversation: str) -> None:
        self.send(frames.Unfollow(conversation))

    def send(self, frame: frames.Frame) -> None:
        self._pay(len(data := encode(frame)))
        self._write(data)

    def _pay(self, size: int) -> float:
        """How long a frame must wait if we are to keep to the relay's rate, and to half of its burst."""
        at = anyio.current_time()
        start = max(self._paid_until, at - frames.BURST_S / 2)
        self._paid_until = start + (size + frames.FRAME_COST_BYTES) / self._rate
        return start - at

    def _write(self, frame: bytes) -> None:
        if self._socket.state is State.OPEN and not self._socket.transport.is_closing():
            broadcast([self._socket], frame.decode())  # the library's way to send without waiting

    async def read(self) -> None:
        why = "the connection is closed"
        try:
            while True:
                data = await self._socket.recv(decode=False)
                self._take(decode(data, frames.REPLIES), len(data))
        except ConnectionClosed as error:
            why = str(_explained(error))
        except Invalid as error:
            why = f"the relay broke the protocol: {printable(str(error))}"
        except Error as error:
            why = str(error)
        finally:
            self._break(why)

    def _take(self, frame: frames.Answer | frames.Records | frames.Bye, size: int) -> None:
        if isinstance(frame, frames.Bye):
            raise _farewell(frame)
        if isinstance(frame, frames.Answer):
            if frame.id not in self._asked:
                raise Invalid("it answered what we did not ask")
            self._asked.pop(frame.id).set_result(frame)
            self._places.release()
        elif self._held_bytes >= frames.WINDOW_BYTES:
            raise Invalid("it sent more than the window allows")
        else:
            self._held_bytes += size
            self._batches.append((frame.batch, size))
            self._arrived.set()

    def _break(self, why: str) -> None:
        self.broken = self.broken or why
        self._socket.transport.abort()
        self._ended.set()
        self._arrived.set()
        while self._asked:
            self._asked.popitem()[1].set_result(None)
            self._places.release()
