"""Clients who break the rules are told why and dropped, and an honest member beside them carries on."""

import json
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from social_harness import Contacts, Principal, Refused
from social_harness._clock import now
from social_harness.identity import Signed
from social_harness.messaging import Disconnected, Limits, Quota
from social_harness.messaging._internal import TokenBucket
from social_harness.messaging._relay._listener import origin
from tests.relay.talk import opening, people, read, say, served
from tests.relay.wire import frame, hello, logged_in, next_of, socket_to

pytestmark = pytest.mark.realtime

ADA, EVE = people(2)


@asynccontextmanager
async def beside_ada(**settings):
    async with served(**settings) as relay, relay.connect(ADA, 0, {}) as ada:
        await ada.append(opened := opening(relay.key, ADA))
        yield relay
        await ada.append(said := say(ADA, opened))
        assert (await read(ada, 2))[1].entry == said


async def refusal(relay, who, error=Refused):
    with pytest.raises(error) as caught:
        async with relay.connect(who, 0, {}):
            pass
    return str(caught.value)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ("", "malformed"),
        (b"\xff\x00", "malformed"),
        ("[" * 50_000, "nested"),
        ('{"type":"shout"}', "malformed"),
        ('{"type":"credit","bytes":0,"bytes":0}', "twice"),
        ('{"type":"credit","bytes":-1}', ">= 0"),
        ('{"type":"credit","bytes":1}', "more than was sent"),
        ('{"type":"unfollow","conversation":"x"}', "conversation"),
        ('{"type":"append","id":0,"entry":{"signer":"","body":"\\ud800","signature":""}}', "malformed"),
        ('{"type":"credit","bytes":0,"' + "k" * 5000 + '":1}', "unknown field"),
    ],
    ids=range(10),
)
async def test_a_malformed_frame(data, why):
    async with beside_ada() as relay, logged_in(relay.urls[0], EVE) as eve:
        await eve.send(data)
        bye = await next_of(eve, "bye")
        assert why in bye["why"]
        assert not bye["retry"]


@pytest.mark.parametrize(
    ("first", "why"),
    [
        (lambda challenge: hello(challenge, EVE, ADA.card), "not signed by the card's agent"),
        (lambda challenge: hello(challenge, EVE, challenge="B" * 21 + "A=="), "another challenge"),
        (lambda challenge: hello(challenge, EVE, relay=ADA.card.agent), "another challenge"),
        (lambda challenge: hello(challenge, EVE, host="other.example"), "this relay is 127.0.0.1"),
        (lambda challenge: hello(challenge, EVE).replace("127.0.0.1", "127.0.0.2"), "does not verify"),
        (lambda challenge: frame("follow", since=0, following={}), "malformed"),
    ],
)
async def test_a_false_login(first, why):
    async with beside_ada(hosts=["127.0.0.1"]) as relay, socket_to(relay.urls[0]) as eve:
        await eve.send(first(json.loads(await eve.recv())))
        assert why in (await next_of(eve, "bye"))["why"]


@pytest.mark.parametrize(("known", "size"), [(False, 70_000), (True, 3_000_000)])
async def test_an_oversized_frame_is_refused_from_its_header(known, size):
    async with beside_ada() as relay:
        (url,) = relay.urls
        async with logged_in(url, EVE) if known else socket_to(url) as eve:
            eve.transport.write(b"\x81\xff" + size.to_bytes(8) + bytes(4))
            with pytest.raises(ConnectionClosed, match=r"1009.*exceeds limit"):
                await next_of(eve, "bye")


async def test_a_bad_entry_is_refused_and_the_connection_goes_on():
    async with beside_ada() as relay, relay.connect(EVE, 0, {}) as eve:
        opened = opening(relay.key, EVE)
        for entry, why in [
            (say(EVE, opened, bytes(800_000)), "at most 1,048,576 bytes"),
            (Signed(opened.signer, opened.body + " ", opened.signature), "does not verify"),
            (opening(relay.key, EVE, EVE), "two seats"),
            (Signed(opened.signer, '{"body":"caf\u00e9"}', opened.signature), "an entry is ASCII"),
        ]:
            with pytest.raises(Refused, match=why):
                await eve.append(entry)
        await eve.append(opened)


async def test_only_the_admitted_and_those_they_vouch_for_come_in():
    owner = Principal.generate("owner")
    async with beside_ada(admit=Contacts([ADA], vouchers=[owner])) as relay:
        assert "does not admit" in await refusal(relay, EVE)
        async with relay.connect(owner.team("helper")[0], 0, {}) as helper:
            assert helper.relay == relay.key


async def test_a_card_that_is_revoked_or_expires_loses_its_connection():
    owner, times = Principal.generate("owner"), [now()]
    lost, brief, admit = owner.agent(), owner.agent(lifetime="1h"), Contacts([ADA, owner])
    async with beside_ada(admit=admit, clock=lambda: times[-1]) as relay:
        async with relay.connect(lost, 0, {}) as one, relay.connect(brief, 0, {}) as other:
            admit.revoke(owner.revoke(lost.card))
            times.append(now() + 7200)
            for connection, why in (one, "does not admit"), (other, "expired"):
                with pytest.raises(Disconnected, match=why):
                    await connection.receive()
        assert "expired" in await refusal(relay, brief)


async def test_quotas_cover_all_agents_of_a_principal():
    async with beside_ada(quota=Quota(openings_per_day=1, connections=2)) as relay:
        helper = EVE.delegate("helper")
        async with relay.connect(EVE, 0, {}) as eve, relay.connect(helper, 0, {}) as other:
            await eve.append(opening(relay.key, EVE))
            with pytest.raises(Refused, match="1 openings a day"):
                await other.append(opening(relay.key, helper))
            assert "2 connections at once" in await refusal(relay, EVE, Disconnected)


@pytest.mark.parametrize(
    ("limits", "why"), [(Limits(connections=3), "is full"), (Limits(connections_per_address=3), "an address")]
)
async def test_too_many_connections(limits, why):
    async with beside_ada(limits=limits) as relay, AsyncExitStack() as stack:
        port = int(relay.urls[0].rpartition(":")[2])
        idle = [await stack.enter_async_context(await anyio.connect_tcp("127.0.0.1", port)) for _ in range(2)]
        assert why in await refusal(relay, EVE, Disconnected)
        idle += [
            await stack.enter_async_context(await anyio.connect_tcp("127.0.0.1", port)) for _ in range(70)
        ]
        with pytest.raises(anyio.EndOfStream), anyio.fail_after(5):  # no longer even told why
            await idle[-1].receive()
        await stack.aclose()
        await anyio.sleep(0.1)
        async with relay.connect(EVE, 0, {}) as eve:
            await eve.append(opening(relay.key, EVE))


def test_one_subscriber_counts_as_one_address():
    assert origin("2001:db8::1") == origin("2001:db8::ffff:2%eth0") != origin("2001:db8:0:1::1")
    assert origin("::ffff:192.0.2.1") == origin("192.0.2.1") != origin("::ffff:192.0.2.2")


def test_a_crowd_pushes_out_the_idlest_bucket_and_not_a_busy_one():
    bucket = TokenBucket(1, 60)
    assert bucket.take("busy", 1, 0) and bucket.take("idle", 1, 0)
    for number in range(100_000):
        bucket.take(str(number) if number % 100 else "busy", 1, 0)
    for number in range(1000):
        bucket.take(f"late {number}", 1, 0)
    assert (bucket.take("busy", 1, 0), bucket.take("idle", 1, 0)) == (False, True)


async def test_connecting_too_often():
    async with beside_ada(limits=Limits(connections_per_address=3)) as relay:
        with pytest.raises(Disconnected, match="429 this address connects too often"):
            for _ in range(20):
                async with relay.connect(EVE, 0, {}):
                    pass


async def test_a_web_page_cannot_connect():
    async with beside_ada() as relay:
        with pytest.raises(InvalidStatus, match="403"):
            await socket_to(relay.urls[0], origin="https://page.example")


@pytest.mark.parametrize(
    ("flood", "why"),
    [
        (frame("append", id=0, entry=Signed("", "", b"")), "too many appends were refused"),
        (frame("unfollow", conversation="0" * 64), "100,000 bytes a second"),
    ],
    ids=["refused", "idle"],
)
@pytest.mark.slow
async def test_a_flood(flood, why):
    limits = Limits(bytes_per_second=100_000)
    async with beside_ada(limits=limits) as relay, logged_in(relay.urls[0], EVE, max_queue=None) as eve:
        for _ in range(4000):
            await eve.send(flood)
        assert why in (await next_of(eve, "bye"))["why"]


@pytest.mark.parametrize("kind", [b"\x89", b"\x81"], ids=["ping", "text"])
async def test_a_flood_of_empty_frames(kind):
    async with beside_ada() as relay, logged_in(relay.urls[0], EVE) as eve:
        eve.transport.write((kind + b"\x80\0\0\0\0") * 5000)
        with anyio.fail_after(30):
            await eve.wait_closed()
        assert eve.close_code == 1006


async def test_a_member_who_does_not_read_is_sent_one_window_and_holds_up_nobody():
    async with served() as relay, logged_in(relay.urls[0], EVE) as eve, relay.connect(ADA, 0, {}) as ada:
        await ada.append(opened := opening(relay.key, ADA, EVE))
        for _ in range(12):
            await ada.append(say(ADA, opened, bytes(150_000)))
        await read(ada, 13)
        frames = []
        with suppress(TimeoutError):
            while True:
                with anyio.fail_after(0.1):
                    frames.append(await eve.recv())
        assert sum(map(len, frames[:-1])) < 512 << 10 <= sum(map(len, frames)) < 1 << 20
        await eve.send(frame("credit", bytes=sum(map(len, frames))))
        assert (await next_of(eve, "records"))["batch"]["number"] == len(frames)


@pytest.mark.slow
async def test_an_honest_member_with_much_to_say_is_slowed_and_not_dropped():
    async with served(limits=Limits(bytes_per_second=1_000_000)) as relay, relay.connect(ADA, 0, {}) as ada:
        await ada.append(opened := opening(relay.key, ADA))
        async with anyio.create_task_group() as tasks:
            for _ in range(15):
                tasks.start_soon(ada.append, say(ADA, opened, bytes(750_000)))
        assert len(await read(ada, 16)) == 16


@pytest.mark.slow
async def test_whoever_does_not_log_in_is_dropped():
    async with beside_ada() as relay, socket_to(relay.urls[0]) as eve:
        assert "a login may take" in (await next_of(eve, "bye"))["why"]
