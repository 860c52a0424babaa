"""A member's end of one WebSocket: dialling, logging in, and saying why that failed."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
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
from social_harness.identity import Identity
from social_harness.messaging._wire import _frames as frames
from social_harness.messaging._wire._keepalive import KeptAlive
from social_harness.messaging._wire._transport import Disconnected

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
    """Give one TLS connection a smaller buffer for reading.

    asyncio keeps 256 KB for each, idle or not, which is more than all else in a harness. Its only setting
    is for the whole process, which is not ours to change. Any other event loop is left as it is.
    """
    tls: Any = getattr(transport, "_ssl_protocol", None)
    if all(hasattr(tls, name) for name in ("max_size", "_ssl_buffer", "_ssl_buffer_view")):
        tls.max_size = _TLS_BUFFER_BYTES
        tls._ssl_buffer = bytearray(_TLS_BUFFER_BYTES)
        tls._ssl_buffer_view = memoryview(tls._ssl_buffer)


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
    greeting = decode(await socket.next_message(), frames.GREETINGS)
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
    verdict: frames.Welcome | frames.Bye = decode(await socket.next_message(), frames.VERDICTS)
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
    """When the request that was just sent will have waited `ANSWER_S` while nothing ahead of it moved.

    Only what can be ahead of the answer counts, so a relay cannot put it off for ever with other traffic.
    """

    def __init__(self, socket: ClientSocket) -> None:
        self.due = socket.loop.time() + ANSWER_S
        self._socket = socket
        self._delivered_max = socket.sent_bytes
        self._received_max = socket.received_bytes + _AHEAD_OF_ANSWER_BYTES
        self._progress = socket.delivered_bytes + socket.received_bytes

    def missed(self) -> bool:
        """Call this once it is due. If enough has moved, it is not missed but put off."""
        socket, before = self._socket, self._progress
        delivered = min(socket.delivered_bytes, self._delivered_max)
        self._progress = delivered + min(socket.received_bytes, self._received_max)
        self.due = socket.loop.time() + ANSWER_S
        return self._progress - before < ANSWER_S * frames.BYTES_PER_SECOND_MIN
