"""What is kept in memory is let go in time, and letting go opens no way to replay an opening."""

from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from social_harness import Policy, Refused, Relay
from social_harness._clock import now
from social_harness.identity._keys import Key
from social_harness.messaging._internal import Log, Opening, Receipt
from tests.runtime.society import MEETING, meet, society, willing

DAY = 86_400


class Watched:
    """A relay whose key the test knows, and which notes what it sends."""

    def __init__(self):
        self.batches = []
        self.begin_again()

    def begin_again(self):
        """With the same key, and an empty store."""
        self.relay = Relay(random=bytes)

    @asynccontextmanager
    async def connect(self, identity, since, following):
        async with self.relay.connect(identity, since, following) as connection:
            receive = connection.receive

            async def noting():
                self.batches.append(batch := await receive())
                return batch

            connection.receive = noting
            yield connection


def redated(batch):
    record = replace(batch.records[0], time=int(now() * 1000))
    receipt = Key(bytes(32)).sign(Receipt(batch.conversation, 0, Log(record).heads[0]))
    return replace(batch, records=(record,), receipt=receipt, arrival=10**6)


def rows(harness):
    db = harness._journal.db
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return sum(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for (table,) in tables)


async def test_a_harness_and_a_relay_in_memory_stop_growing():
    relay, sizes = Relay(retention="2d"), []
    async with society(willing, willing, relay=relay, policy=Policy.of(verdicts={"keep": 5})) as (ada, bo):
        for _ in range(24):
            await meet(ada, bo)
            await anyio.sleep(DAY + 60)
            stored = relay._store._sql.run("SELECT id FROM conversations UNION SELECT id FROM expired")
            sizes.append((rows(ada), rows(bo), len(stored)))
    assert sizes[-1] == sizes[12]


@pytest.mark.parametrize("days", [0, 2, 30])
async def test_an_old_opening_with_a_new_time_calls_no_agent(days):
    relay, asked = Watched(), []

    async def noting(turn):
        asked.append(turn.conversation)
        return await willing(turn)

    async with society(willing, noting, relay=relay) as (ada, bo):
        first = await meet(ada, bo)
        await anyio.sleep(days * DAY)
        second = await meet(ada, bo)
        assert bo._journal.knows(first.id) == (days < 30)
        bo._router.receive(redated(relay.batches[0]), relay.relay.key)
        await anyio.sleep(3600)
        third = await meet(ada, bo)
    assert asked == [first.id, second.id, third.id]


async def test_a_member_who_was_long_away_still_hears_of_everything():
    async with society(willing, ...) as (ada, bo):
        ids = []
        for _ in range(3):
            ids.append((await meet(ada, bo)).id)
            await anyio.sleep(20 * DAY)
        async with bo:
            assert {(await anext(bo.outcomes())).id for _ in ids} == set(ids)


async def test_a_relay_takes_no_expired_opening_but_acknowledges_one_that_it_holds():
    relay = Watched()
    async with society(willing, willing, relay=relay) as (ada, bo):
        await meet(ada, bo)
    opening = relay.batches[0].records[0].entry
    await anyio.sleep(opening.verify(Opening).expires - now() + 1)
    async with relay.connect(ada.identity, 0, {}) as connection:
        await connection.append(opening)
    relay.begin_again()
    async with relay.connect(ada.identity, 0, {}) as connection:
        with pytest.raises(Refused, match="the opening expired"):
            await connection.append(opening)


async def test_a_conversation_that_is_still_going_is_not_forgotten():
    async def slow(turn):
        await anyio.sleep(6 * DAY * (turn.norm == "group-meeting"))
        return await willing(turn)

    async with society(slow, slow) as (ada, bo):
        long = await ada.start("group-meeting", roles={"invitees": ["Bo"]}, params=MEETING | {"within": "7d"})
        await anyio.sleep(9 * DAY)
        await ada.gather(["Bo"], "Anything new?")
        assert [change.status for change in (await long.outcome()).effects] == ["applied"]
        await anyio.sleep(8 * DAY)
        assert bo._journal.knows(long.id)
        await ada.gather(["Bo"], "And now?")
        assert not bo._journal.knows(long.id)
