"""A party's share holds however it spreads its work: over keys, conversations, go-betweens or padding."""

import sqlite3
from contextlib import AsyncExitStack, closing

import anyio
import pytest

from social_harness import Move, Norm, Policy, audit
from social_harness._conversation import Act, Replica, Writer
from social_harness._json import encode
from social_harness.messaging._internal import Log
from tests.recovery.test_shares import MIB, Trap, agrees, ask, counting_calls
from tests.recovery.town import HOUR, MINUTE, silent


async def strangers_ask(town, person, count):
    """Each question comes from a new key."""
    for number in range(count):
        async with town.person(f"Eve{number}", stranger=True).harness(contacts=[]) as theirs:
            await ask(theirs, person)


async def say(person, body, padding=0):
    """Append an act to this person's only conversation, with no harness to check it."""
    async with person.town.relay.connect(person.identity, 0, {}) as connection:
        batches = [await connection.receive()]
        while batches[-1].more:
            batches.append(await connection.receive())
        records = [record for batch in batches for record in batch.records]
        replica = Replica(Log(records[0]), person.identity)
        for record in records[1:]:
            replica.apply(record, ours=True)
        writer = Writer(replica, person.identity, lambda size: bytes(size))
        await connection.append(writer.say(encode(body) + b" " * padding))


async def nothing(turn):
    return Move("reply", value=[])


# Many keys


async def test_strangers_share_one_count_of_questions_to_the_principal(town, cy):
    asked = []
    policy = Policy.of(admission={"strangers": "ask"}, approvals={"per_peer_daily": 3})
    async with cy.harness(agrees, policy=policy, approver=asked.append):
        await strangers_ask(town, cy, 8)
        await anyio.sleep(MINUTE)
    assert len(asked) == 3


async def test_strangers_share_one_count_of_open_conversations(town, cy):
    async with cy.harness(silent, policy=Policy.of(admission={"strangers": "admit", "per_peer_open": 3})):
        await strangers_ask(town, cy, 8)
        await anyio.sleep(10)
    assert [outcome.status for outcome in cy.outcomes] == ["declined"] * 5


async def test_strangers_share_one_peers_budget(town, ada, cy):
    policy = Policy.of(admission={"strangers": "admit"}, budgets={"peer": {"calls": 3}, "day": {"calls": 6}})
    async with cy.harness(agrees, policy=policy) as harness, ada.harness() as hers:
        await strangers_ask(town, cy, 8)
        assert (await hers.gather(["Cy"], "Agreed?")).values == {"Cy": "yes"}
        assert harness.firewall.spent().calls == 4


# Many conversations


async def test_openings_that_the_policy_refuses_count_towards_the_hourly_limit(town, ada, bo):
    town.jump(HOUR - town.clock() % HOUR)
    policy = Policy.of(admission={"refuse": ["gather"], "per_peer_hourly": 3})
    async with bo.harness(policy=policy), ada.harness() as hers:
        for _ in range(8):
            await ask(hers, bo)
        await anyio.sleep(MINUTE)
    assert [outcome.status for outcome in bo.outcomes] == ["declined"] * 8
    with closing(sqlite3.connect(bo.journal)) as db:
        assert db.execute("SELECT count(*) FROM conversations").fetchone() == (3,)


@pytest.mark.slow
async def test_one_partys_conversations_share_an_allowance_of_noise(ada, bo, cy):
    async with bo.harness(agrees):
        async with ada.harness() as hers:
            params = {"question": "Agreed?"}
            noisy = [
                await hers.start("gather", roles={"members": ["Bo", "Cy"]}, params=params) for _ in "12345"
            ]
        for question in noisy:
            await ada.make_noise(question, count=6, size=780_000)
            await anyio.sleep(1)
        await anyio.sleep(HOUR)
    assert [outcome.status for outcome in bo.outcomes] == ["ended"] * 5
    assert 12 * MIB < bo.journal_bytes() < 18 * MIB


@pytest.mark.slow
async def test_work_that_our_agent_passes_on_is_charged_to_whoever_asked(town, ada, cy):
    eve, trap = town.person("Eve"), Trap()

    def answers(turn):
        return Move("reply", value="yes")

    def agent(turn):
        async def consult():
            await turn.open("all-gather", roles={"members": ["Ada", "Cy"]}, params={"question": "Well?"})

        if turn.opener == "Eve":
            return consult()
        return trap.around(answers)(turn) if turn.asked_by else answers(turn)

    async with cy.harness(agent) as harness, ada.harness(agrees), eve.harness() as theirs:
        with trap:
            for _ in range(40):
                await ask(theirs, cy)
            assert await trap.count_once_full() == 40
            with anyio.fail_after(20):
                replies = await harness.all_gather(["Ada", "Cy"], "And ours?")
    assert replies.values == {"Ada": "yes", "Cy": "yes"}


# Large entries


@pytest.mark.slow
async def test_padding_in_legal_moves_counts_as_noise(ada, bo):
    norm = Norm.parse("""
        norm = "nods"
        start = "nod"
        opener = "speaker"
        roles = { speaker = "one", listeners = "many" }
        ends = { done = [] }

        [steps.nod]
        by = "speaker"
        within = "5m"
        acts = { yes = {}, no = {} }
        next = [{ go = "nod", max = 15 }, { go = "done" }]
    """)
    async with bo.harness():
        async with ada.harness(silent) as hers:
            await hers.start(norm, roles={"listeners": ["Bo"]})
        for _ in range(16):
            await say(ada, Act("yes", {}), padding=780_000)
        await anyio.sleep(MINUTE)
    (outcome,) = bo.outcomes
    assert [said.act for said in outcome.history] == ["yes"] * 16
    assert audit(outcome.transcript).sound
    assert bo.journal_bytes() < 10 * MIB


@pytest.mark.parametrize("bo_is_running", [False, True])
async def test_a_reply_that_is_costly_to_check_is_checked_off_the_event_loop(ada, bo, cy, bo_is_running):
    schema, numbers = {"type": "array", "items": {"allOf": [{"multipleOf": 0.5}] * 9}}, [1.5] * 1000
    async with AsyncExitStack() as running:
        async with ada.harness() as hers:
            params = {"question": "Numbers?", "reply": schema}
            await hers.start("multicast", roles={"members": ["Bo", "Cy"]}, params=params)
        if bo_is_running:
            await running.enter_async_context(bo.harness(nothing))
            await anyio.sleep(1)
        with counting_calls(other_threads=False) as calls:
            await say(cy, Act("reply", {"value": numbers}))
            if not bo_is_running:
                await running.enter_async_context(bo.harness(nothing))
            await anyio.sleep(MINUTE)
    assert [said.fields["value"] for said in bo.outcomes[0].history if said.member == "Cy"] == [numbers]
    assert calls["call"] < 9 * len(numbers) * 5  # a division alone makes more calls than five


async def test_a_costly_conversation_keeps_to_the_virtual_clock(ada, bo, cy):
    async with ada.harness() as hers, bo.harness(agrees):
        question = await hers.start("gather", roles={"members": ["Bo", "Cy"]}, params={"question": "Agreed?"})
        await cy.make_noise(question, count=1, size=400_000)
        with anyio.fail_after(10 * MINUTE):
            assert (await question.outcome()).status == "ended"
