"""A member that cannot act has the relay keep entries back. That saves batches, and delays nothing."""

from contextlib import asynccontextmanager
from random import Random

import anyio
import pytest

from social_harness import Move, Principal, Relay
from tests.runtime.society import NAMES, meet, society, willing


class Counting:
    """A relay that counts the batches that it sends. Unless it `snoozes`, it ignores every snooze."""

    def __init__(self, snoozes):
        self.relay, self.snoozes, self.batches = Relay(), snoozes, 0

    @asynccontextmanager
    async def connect(self, identity, since, following):
        async with self.relay.connect(identity, since, following) as connection:
            receive = connection.receive

            async def counted():
                batch = await receive()
                self.batches += 1
                return batch

            connection.receive = counted
            if not self.snoozes:
                connection.snooze_batches = lambda *snooze: None
            yield connection


async def chat(opener, *others):
    await opener.run("bounded-chat", roles={"members": [o.identity for o in others]}, params={"topic": "Tea"})


async def gather(opener, *others):
    await opener.gather([other.identity for other in others], "Tea?")


async def meeting(opener, *others):
    await meet(opener, *others, quorum=3)


async def play(conversation, seed, *, snoozes, trouble):
    """When each agent is called and each member has its outcome, and the batches that it took."""
    random, events, began = Random(seed).randbytes, [], anyio.current_time()
    team = [Principal.generate(name, random=random).agent() for name in NAMES]

    def note(*event):
        events.append((round(anyio.current_time() - began, 1), *event))

    async def agent(turn):
        note(turn.me, turn.step, len(turn.history))
        whim = Random(f"{seed} {turn.me} {len(turn.history)}")
        await anyio.sleep(whim.choice([1, 1, 1, *trouble]) + whim.randrange(20))
        if trouble and turn.me != "Ada" and whim.random() < 0.1:
            await harnesses[NAMES.index(turn.me)].leave(turn.conversation)
        if "say" in turn.acts:
            return Move("say", text="More tea")
        return Move("reply", value="Yes") if "reply" in turn.acts else await willing(turn)

    async def watch(harness):
        note(harness.identity.card.name, "ends", (await anext(harness.outcomes())).status)

    relay = Counting(snoozes)
    async with society(*[agent] * 8, team=team, relay=relay) as harnesses, anyio.create_task_group() as tasks:
        for harness in harnesses[1:]:
            tasks.start_soon(watch, harness)
        await conversation(*harnesses)
    return sorted(events), relay.batches


@pytest.mark.parametrize("conversation", [chat, gather, meeting])
async def test_snoozing_saves_a_good_share_of_the_batches(conversation):
    _, snoozed = await play(conversation, 0, snoozes=True, trouble=())
    _, awake = await play(conversation, 0, snoozes=False, trouble=())
    assert snoozed < 0.6 * awake


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("conversation", [chat, gather, meeting])
async def test_snoozing_delays_no_turn_and_no_outcome(conversation, seed):
    slow_and_silent = 70, 110, 10_000
    snoozed, _ = await play(conversation, seed, snoozes=True, trouble=slow_and_silent)
    awake, _ = await play(conversation, seed, snoozes=False, trouble=slow_and_silent)
    assert snoozed == awake
