"""The least that a member needs in order to talk to a relay."""

import itertools
from contextlib import asynccontextmanager, closing, suppress

import anyio
import httpx

from social_harness.identity import Identity
from social_harness.messaging import Disconnected, Relay, Remote, serve
from social_harness.messaging._internal import Entry, Log, Opening, Seat

_serial = itertools.count()


def people(count):
    return [Identity.generate(f"member {n}") for n in range(count)]


def opening(relay_key, opener, *others):
    seats = tuple(Seat(who.card.chain, b"") for who in (opener, *others))
    return opener.sign(Opening(relay_key, seats, "0" * 64, b"%d" % next(_serial)))


def id_of(opened):
    return opened.digest().hex()


def say(author, opened, body=b""):
    return author.sign(Entry(id_of(opened), "say", next(_serial), "0" * 64, body))


async def read(connection, count):
    """The next `count` records of a conversation that starts now, verified as a member would."""
    log, records = None, []
    while len(records) < count:
        with anyio.fail_after(30):
            batch = await connection.receive()
        assert (batch.seq, batch.previous) == (len(records), log.heads[-1] if log else "")
        for record in batch.records:
            if log:
                log.extend(record)
            else:
                log = Log(record)
        assert log.check(batch.receipt).seq == len(log) - 1
        records += batch.records
    return records


async def silent(connection, seconds=0.05):
    with anyio.move_on_after(seconds) as waited:
        await connection.receive()
    return waited.cancelled_caught


async def health(remote):
    """The status and text of the server's `/health`."""
    async with httpx.AsyncClient(trust_env=False) as client:
        response = await client.get(remote.urls[0].replace("ws:", "http:") + "/health")
    return response.status_code, response.text.strip()


async def health_becomes(remote, status):
    """Wait for that status, and return its text."""
    with anyio.fail_after(40):
        while (found := await health(remote))[0] != status:
            await anyio.sleep(0.1)
    return found[1]


async def deliver(remote, author, entry):
    """Append through as many connections as it takes."""
    with anyio.fail_after(40):
        while True:
            with suppress(Disconnected):
                async with remote.connect(author, 0, {}) as connection:
                    return await connection.append(entry)
            await anyio.sleep(0.1)


@asynccontextmanager
async def served(store=None, *, tls=None, hosts=(), limits=None, **settings):
    """A server in this process, and the way to it."""
    with closing(Relay(store, **settings)) as relay:
        async with serve(relay, "127.0.0.1:0", tls=tls, hosts=hosts, limits=limits) as url:
            yield Remote(url, key=relay.key)
