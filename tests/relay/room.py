"""Three members in one conversation, for the tests of snoozes."""

from contextlib import asynccontextmanager

import anyio
import pytest

from social_harness import Refused
from social_harness.messaging._internal import Snoozing
from tests.relay.talk import id_of, opening, people, read, say

ADA, BO, CY = people(3)


class Room:
    """A conversation whose opening Ada, Bo and Cy have read."""

    def __init__(self, opened, connections):
        self.opened = opened
        self.id = id_of(opened)
        self.ada, self.bo, self.cy = connections

    async def ada_says(self, count=1, body=b""):
        entries = [say(ADA, self.opened, body) for _ in range(count)]
        for entry in entries:
            await self.ada.append(entry)
        return entries

    async def bo_snoozes(self, length, seconds=30):
        self.bo.snooze_batches(self.id, length, seconds)
        with pytest.raises(Refused):  # the answer shows that the snooze has arrived
            await self.bo.append(self.opened)


@asynccontextmanager
async def room_at(relay):
    async with (
        relay.connect(ADA, 0, {}) as ada,
        relay.connect(BO, 0, {}) as bo,
        relay.connect(CY, 0, {}) as cy,
    ):
        await ada.append(opened := opening(ada.relay, ADA, BO, CY))
        for connection in ada, bo, cy:
            assert isinstance(connection, Snoozing)
            await read(connection, 1)
        yield Room(opened, (ada, bo, cy))


async def entries(connection):
    with anyio.fail_after(10):
        return [record.entry for record in (await connection.receive()).records]
