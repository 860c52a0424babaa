"""A member that cannot act has the relay hold entries back. That saves batches, and delays nothing."""

from contextlib import asynccontextmanager
from random import Random

import anyio
import pytest

from social_harness import Move, Principal, Relay
from tests.runtime.society import NAMES, meet, society, willing


class Counting:
    """A relay that counts the batches that it sends. Unless it `holds`, it ignores every hold."""

    def __init__(self, holds):
        self.relay, self.holds, self.batches = Relay(), holds, 0

    @asynccontextmanager
    async def connect(self, identity, since, following):
        async with self.relay.connect(identity, since, following) as connection:
            receive = connection.receive

            async def counted():
                batch = await receive()
                self.batches += 1
                return batch

            connection.receive = counted
            if not self.holds:
                connection.hold = lambda *hold: None
            yield connection


async def chat(opener, *others):
    await opener.run("bounded-chat", roles={"members": [o.identity for o in others]}, params={"topic": "Tea"})


async def gather(opener, *others):
    await opener.gather([other.identity for other in others], "Tea?")


async def meeting(opener, *others):
    await meet(opener, *others, quorum=3)


async def play(conversation, seed, *, holds, trouble):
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

    relay = Counting(holds)
    async with society(*[agent] * 8, team=team, relay=relay) as harnesses, anyio.create_task_group() as tasks:
        for harness in harnesses[1:]:
            tasks.start_soon(watch, harness)
        await conversation(*harnesses)
    return sorted(events), relay.batches


@pytest.mark.parametrize("conversation", [chat, gather, meeting])
async def test_holding_saves_a_good_share_of_the_batches(conversation):
    _, held = await play(conversation, 0, holds=True, trouble=())
    _, unheld = await play(conversation, 0, holds=False, trouble=())
    assert held < 0.6 * unheld


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("conversation", [chat, gather, meeting])
async def test_holding_delays_no_turn_and_no_outcome(conversation, seed):
    slow_and_silent = 70, 110, 10_000
    held, _ = await play(conversation, seed, holds=True, trouble=slow_and_silent)
    unheld, _ = await play(conversation, seed, holds=False, trouble=slow_and_silent)
    assert held == unheld
