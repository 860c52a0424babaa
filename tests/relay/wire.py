"""A member and a relay written from docs/relay-protocol.md, which can also break its rules."""

import json
from contextlib import asynccontextmanager
from typing import ClassVar

import anyio
import msgspec
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve as serve_sockets

from social_harness.identity import Signed, Statement
from social_harness.identity._internal import Key
from social_harness.messaging import Remote

KEY = Key()


class Login(Statement, frozen=True):
    purpose: ClassVar[str] = "login"
    relay: str
    host: str
    challenge: str
    nonce: str


def frame(kind, **fields):
    return msgspec.json.encode({"type": kind, **fields}).decode()


def hello(challenge, who, card=None, /, **changes):
    fields = {"relay": challenge["relay"], "host": "127.0.0.1", "challenge": challenge["challenge"]}
    login = who.sign(Login(**fields | changes, nonce="A" * 22 + "=="))
    return frame("hello", card=(card or who.card).chain, login=login)


def socket_to(url, **options):
    return connect(url, proxy=None, max_size=None, close_timeout=0.2, **options)


@asynccontextmanager
async def logged_in(url, who, **options):
    async with socket_to(url, **options) as socket:
        await socket.send(hello(json.loads(await socket.recv()), who))
        await next_of(socket, "welcome")
        await socket.send(frame("follow", since=0, following={}))
        yield socket


async def next_of(socket, kind):
    with anyio.fail_after(30):
        while (said := json.loads(await socket.recv()))["type"] != kind:
            pass
    return said


class Admission(Statement, frozen=True):
    purpose: ClassVar[str] = "admission"
    login: str


@asynccontextmanager
async def impostor(*then, version=1, key=KEY, rate=1, **options):
    """Logs a member in as the relay `KEY`, and then sends those frames."""

    async def attend(socket):
        await socket.send(frame("challenge", version=version, relay=KEY.id, challenge=bytes(16)))
        login = msgspec.convert(json.loads(await socket.recv())["login"], Signed)
        await socket.send(
            frame("welcome", admission=key.sign(Admission(login.digest().hex())), bytes_per_second=rate)
        )
        for data in then:
            await socket.send(data)
        await socket.wait_closed()

    async with serve_sockets(attend, "127.0.0.1", 0, **options) as server:
        yield Remote(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}")
