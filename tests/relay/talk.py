"""The least that a member needs in order to talk to a relay."""

import itertools
from contextlib import asynccontextmanager, closing

import anyio

from social_harness.identity import Identity
from social_harness.messaging import Relay, Remote, serve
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


@asynccontextmanager
async def served(store=None, *, tls=None, hosts=(), limits=None, **settings):
    """A server in this process, and the way to it."""
    with closing(Relay(store, **settings)) as relay:
        async with serve(relay, "127.0.0.1:0", tls=tls, hosts=hosts, limits=limits) as url:
            yield Remote(url, key=relay.key)
