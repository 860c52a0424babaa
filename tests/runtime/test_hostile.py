"""Members who have a real seat and key, and no harness to hold them to the rules."""

import os
from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from social_harness import Move, Norm, Relay, audit
from social_harness._conversation import Act, Replica, Terms, Writer, draft_opening
from social_harness.messaging._internal import Log, Opening
from tests.runtime.society import MEETING, meet, society, willing


@asynccontextmanager
async def seated(harness):
    """Yields a writer for the first conversation in the mailbox, and a way to append."""
    async with harness._relay.connect(harness.identity, 0, {}) as connection:
        replica = Replica(Log((await connection.receive()).records[0]), harness.identity)
        yield replica, Writer(replica, harness.identity, os.urandom), connection.append


def poll(ada):
    return ada.start("group-meeting", roles={"invitees": ["Bo", "Cy"]}, params=MEETING | {"quorum": 1})


async def slowly(turn):
    await anyio.sleep(100)
    return await willing(turn)


async def test_noise_changes_nothing_and_calls_no_agent():
    async with society(willing, slowly, ...) as (ada, _, cy):
        conversation = await poll(ada)
        async with seated(cy) as (replica, writer, append):
            await append(writer.sign("timeout"))
            await append(writer.say(Act("book", {"slot": replica.fold.params["slots"][2]})))
            for _ in range(50):
                await append(writer.say(os.urandom(40)))
        outcome = await conversation.outcome()
    assert (outcome.end, outcome.calls) == ("booked", 1)
    assert outcome.effects[0].args["with"] == ["Bo"]
    assert {finding.principal for finding in audit(outcome.transcript).findings} == {
        cy.identity.card.principal
    }


async def test_only_the_first_of_two_answers_counts():
    async with society(willing, slowly, ...) as (ada, _, cy):
        conversation = await poll(ada)
        async with seated(cy) as (replica, writer, append):
            for slot in replica.fold.params["slots"][::-2]:
                await append(writer.say(Act("available", {"free": [slot]})))
        outcome = await conversation.outcome()
    assert outcome.effects[0].args["slot"] == MEETING["slots"][2]
    assert "already answered" in audit(outcome.transcript).findings[0].why


async def test_a_private_reply_that_does_not_open_is_silence_to_its_reader():
    async with (
        society(None, lambda turn: Move("reply", value="yes"), ...) as (ada, _, cy),
        anyio.create_task_group() as tasks,
    ):

        async def garble():
            async with seated(cy) as (_, writer, append):
                act = writer.draft("reply", {"value": "no"})
                await append(writer.say(replace(act, parts=tuple(replace(p, box=b"?") for p in act.parts))))

        tasks.start_soon(garble)
        replies = await ada.gather(["Bo", "Cy"], "Agreed?")
    assert (replies.values, replies.silent) == ({"Bo": "yes"}, ["Cy"])


@pytest.mark.parametrize("flaw", ["key", "norm", "params"])
async def test_an_opening_that_cannot_be_read_is_declined_and_does_no_harm(flaw):
    async with society(..., willing, willing, relay=(relay := Relay())) as (ada, bo, cy):
        me, cards = ada.identity, [ada.identity.card, bo.identity.card]
        roles = {"asker": [cards[0].principal], "members": [cards[1].principal]}
        params = {"question": 3 if flaw == "params" else "?", "reply": {}, "within": 9}
        terms = Terms(1, "[[[" if flaw == "norm" else Norm.load("gather").text, roles, params)
        opening = me.sign(draft_opening(me.card, relay.key, cards, terms, os.urandom))
        if flaw == "key":
            body = opening.verify(Opening)
            opening = me.sign(replace(body, seats=tuple(replace(seat, key=b"?") for seat in body.seats)))
        async with relay.connect(me, 0, {}) as connection:
            await connection.append(opening)
            await anyio.sleep(1)
            assert '"decline"' in (await connection.receive()).records[-1].entry.body
        assert (await meet(cy, bo)).end == "booked"


async def test_the_relay_stores_nothing_that_was_said(tmp_path):
    relay = Relay(tmp_path / "relay.db")
    async with society(willing, willing, relay=relay) as (ada, bo):
        outcome = await ada.run("group-meeting", roles={"invitees": ["Bo"]}, params=MEETING, brief="Mornings")
        assert (await anext(bo.outcomes())).params["title"] == "Review"
    relay.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert outcome.id.encode() in stored
    assert not [word for word in (b"Review", b"2030-03", b"available", b"Mornings") if word in stored]
