"""A card that was valid at an opening may see that conversation through, and do nothing else."""

from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

import anyio
import pytest

from social_harness import Contacts, Principal, Refused
from social_harness._clock import now
from social_harness.messaging import Disconnected, Relay
from tests.relay.talk import deliver, id_of, opening, people, read, say, served, silent
from tests.relay.wire import hello, next_of, socket_to

pytestmark = pytest.mark.realtime

(ADA,) = people(1)
DAY = 86400


class Clock:
    ahead = 0

    def __call__(self):
        return now() + self.ahead


@asynccontextmanager
async def embedded(**settings):
    with closing(Relay(**settings)) as relay:
        yield relay


async def refusal(relay, who, following):
    with pytest.raises(Refused) as caught:
        async with relay.connect(who, 0, following):
            pass
    return str(caught.value)


@pytest.mark.parametrize("kind", [embedded, served])
async def test_it_comes_back_for_30_days_to_read_and_append_but_not_to_open(kind):
    bo = Principal.generate("Bo").agent(lifetime="1h")
    clock = Clock()
    async with kind(clock=clock) as relay:
        await deliver(relay, bo, opened := opening(relay.key, bo, ADA))
        clock.ahead = 30 * DAY
        async with relay.connect(bo, 1, {id_of(opened): 0}) as connection:
            await connection.append(opened)  # sending again is as harmless as ever
            await connection.append(said := say(bo, opened))
            assert (await read(connection, 2))[1].entry == said
            with pytest.raises(Refused, match="expired"):
                await connection.append(opening(relay.key, bo, ADA))
        assert "the card of 'Bo' expired" in await refusal(relay, bo, {})
        clock.ahead += 3600
        assert "the card of 'Bo' expired" in await refusal(relay, bo, {id_of(opened): 0})


@pytest.mark.parametrize("kind", [embedded, served])
async def test_naming_a_conversation_without_a_seat_in_it_does_not_help(kind):
    bo = Principal.generate("Bo").agent(lifetime="1h")
    async with kind(clock=lambda: now() + DAY) as relay:
        await deliver(relay, ADA, opened := opening(relay.key, ADA))
        assert "expired" in await refusal(relay, bo, {id_of(opened): 0})


@pytest.mark.parametrize("kind", [embedded, served])
@pytest.mark.parametrize("since", [0, 2])
async def test_it_gets_what_it_names_and_no_other_mail(kind, since):
    bo = Principal.generate("Bo").agent(lifetime="1h")
    clock = Clock()
    async with kind(clock=clock) as relay:
        openings = [opening(relay.key, ADA, bo) for _ in range(3)]
        for opened in openings:
            await deliver(relay, ADA, opened)
        clock.ahead = DAY
        async with relay.connect(bo, since, {id_of(openings[1]): 0}) as connection:
            assert (await read(connection, 1))[0].entry == openings[1]
            assert await silent(connection)


async def test_an_older_member_with_no_seat_is_refused_at_login():
    bo = Principal.generate("Bo").agent(lifetime="1h")
    async with served(clock=lambda: now() + DAY) as relay, socket_to(relay.urls[0]) as socket:
        await socket.send(hello(await next_of(socket, "challenge"), bo))
        bye = await next_of(socket, "bye")
    assert "expired" in bye["why"] and not bye["retry"]


async def test_it_keeps_its_connection_until_it_follows_nothing():
    bo = Principal.generate("Bo").agent(lifetime="1h")
    clock = Clock()
    async with served(clock=clock) as relay, relay.connect(bo, 0, {}) as connection:
        await deliver(relay, ADA, opened := opening(relay.key, ADA, bo))
        await read(connection, 1)
        clock.ahead = DAY
        assert await silent(connection, 1.2)
        connection.unfollow(id_of(opened))
        with pytest.raises(Disconnected, match="expired"), anyio.fail_after(30):
            await connection.receive()


@pytest.mark.parametrize("revoked", ["card", "voucher"])
async def test_a_voucher_that_ends_with_the_card_shares_its_grace_until_a_revocation(revoked):
    owner, bo = Principal.generate("owner"), Principal.generate("Bo")
    agent = bo.agent(lifetime=3601, vouchers=[owner.vouch(bo.id, lifetime=3600)])
    admit, clock = Contacts(vouchers=[owner]), Clock()
    async with embedded(admit=admit, clock=clock) as relay:
        await deliver(relay, agent, opened := opening(relay.key, agent))
        clock.ahead = 2 * DAY
        async with relay.connect(agent, 1, {id_of(opened): 1}) as connection:
            await connection.append(say(agent, opened))
        after_expiry = datetime.fromtimestamp(now() + DAY, UTC)
        admit.revoke((bo if revoked == "card" else owner).retire(effective=after_expiry))
        assert "does not admit" in await refusal(relay, agent, {id_of(opened): 2})


async def test_a_voucher_that_ended_long_before_the_card_has_no_grace():
    owner, bo = Principal.generate("owner"), Principal.generate("Bo")
    agent = bo.agent(lifetime="1d", vouchers=[owner.vouch(bo.id, lifetime="1h")])
    clock = Clock()
    async with embedded(admit=Contacts(vouchers=[owner]), clock=clock) as relay:
        await deliver(relay, agent, opened := opening(relay.key, agent))
        for clock.ahead in 7200, 2 * DAY:
            assert "does not admit" in await refusal(relay, agent, {id_of(opened): 1})
