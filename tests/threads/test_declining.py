"""Leaving a thread, refusing a false link, and what the opener is told."""

import anyio
import pytest
from msgspec.structs import replace

from social_harness import Harness, InputError, Invalid, Norm, Policy, Refused, Relay, audit
from social_harness._conversation import Decline, Link, unseal_opening
from social_harness._json import decode
from social_harness.messaging._internal import Entry, Log
from tests.runtime.society import people, society
from tests.threads.circle import (
    Noting,
    ask,
    final_head,
    multicast_of_version,
    open_with_link,
    open_with_terms,
)

DAY = 86_400


@pytest.mark.parametrize("policy", [Policy.of(version=2), Policy.of(unsafe_allow_all=True)])
async def test_a_subscriber_that_leaves_declines_what_follows_and_the_opener_is_told(policy):
    bo, cy = Noting(), Noting()
    async with society(None, bo, cy, policy=policy) as (ada, his, _):
        first = await ask(ada, ["Bo", "Cy"], "One")
        second = await ask(ada, ["Bo", "Cy"], "Two", first)
        await his.leave(first)
        third = await ada.multicast(["Bo", "Cy"], "Three", continues=second)
        assert (third.silent, third.outcome.left) == (["Bo"], ["Bo"])
        assert third.outcome.why.endswith("Declined to take part: Bo. Have left this thread: Bo.")
        assert audit(third.outcome.transcript).findings == []
        assert (len(bo.turns), len(cy.turns)) == (2, 3)
        assert (await ada.multicast(["Bo"], "Something else")).values == {"Bo": "noted"}


async def test_leaving_declines_the_open_conversation_at_once():
    async def thinking(turn):
        asked.append(turn.conversation)
        await anyio.sleep_forever()

    asked = []
    async with society(None, thinking) as (ada, bo):
        open = await ada.start("gather", roles={"members": "Bo"}, params={"question": "One", "within": "1d"})
        await anyio.sleep(5)
        await bo.leave(open.id)
        with anyio.fail_after(1):
            assert (await open.outcome()).left == ["Bo"]
        assert (await ada.gather(["Bo"], "Two", continues=open.id)).outcome.left == ["Bo"]
    assert asked == [open.id]


async def test_leaving_lasts_through_a_restart_and_a_long_absence_from_the_thread(tmp_path):
    relay, team, bo = Relay(), people(3), Noting()
    his = {"relay": relay, "contacts": team, "journal": tmp_path / "bo.db"}
    async with society(None, Noting(), relay=relay, team=team[::2], contacts=team) as (ada, _):
        async with Harness(team[1], bo, **his) as harness:
            id = await ask(ada, ["Bo"], "One")
            await harness.leave(id)
        for _ in range(10):
            id = await ask(ada, ["Cy"], "Without Bo", id)
        async with Harness(team[1], bo, **his) as harness:
            assert (await ada.gather(["Bo"], "Come back", continues=id)).outcome.left == ["Bo"]
            outcome = await anext(each async for each in harness.outcomes() if each.status == "declined")
    assert (outcome.why, len(bo.turns)) == ("we have left this thread", 1)


async def test_a_member_that_leaves_just_before_it_stops_declines_when_it_is_back(tmp_path):
    async def thinking(turn):
        await anyio.sleep_forever()

    relay, team, bo = Relay(), people(2), Noting()
    his = {"relay": relay, "contacts": team, "journal": tmp_path / "bo.db"}
    async with Harness(team[0], relay=relay, contacts=team) as ada:
        async with Harness(team[1], thinking, **his) as harness:
            open = await ada.start("gather", roles={"members": "Bo"}, params={"question": "One"})
            await anyio.sleep(5)
            await harness.leave(open.id)
        async with Harness(team[1], bo, **his):
            assert ((await open.outcome()).left, bo.turns) == (["Bo"], [])


async def test_the_id_of_the_first_or_of_a_declined_conversation_will_do_for_leaving():
    async with society(None, Noting(), Noting(), policy=Policy.of(admission={"refuse": ["gather"]})) as team:
        ada, bo, cy = team
        id = first = await ask(ada, ["Bo", "Cy"], "One")
        for _ in range(4):  # with no journal file, the first is forgotten
            await anyio.sleep(5 * DAY)
            id = await ask(ada, ["Bo", "Cy"], "More", id)
        id = await ask(ada, ["Bo", "Cy"], "Declined", id, how="gather")
        await anyio.sleep(1)
        await bo.leave(first)
        await cy.leave(id)
        assert sorted((await ada.multicast(["Bo", "Cy"], "More", continues=id)).outcome.left) == ["Bo", "Cy"]


async def test_an_opener_that_has_left_cannot_go_on():
    async with society(None, Noting()) as (ada, bo):
        first = await ask(ada, ["Bo"], "One")
        await ada.leave(first)
        with pytest.raises(Refused, match="we have left this thread"):
            await ask(ada, ["Bo"], "Two", first)
        assert (await bo.gather(["Ada"], "Any news?", continues=first)).outcome.left == ["Ada"]
        with pytest.raises(InputError, match="leave: the conversation aaaaaaaaaaaa is unknown"):
            await ada.leave("a" * 64)
        with pytest.raises(InputError, match="leave: expected a conversation's id"):
            await ada.leave(None)


@pytest.mark.parametrize(
    ("liar", "change", "why"),
    [
        ("Ada", {"head": "0" * 64}, "it ended with another head"),
        ("Ada", {"thread": "0" * 64}, "it belongs to another thread"),
        ("Cy", {}, "the opener took no part in it"),
        ("Cy", {"conversation": "0" * 64}, "the opener took no part in it"),
    ],
)
async def test_a_link_that_contradicts_our_record_is_refused(liar, change, why):
    bo = Noting()
    async with society(None, bo, None) as (ada, his, cy):
        first = (await ada.multicast(["Bo"], "Confidential")).outcome
        link = replace(Link(first.id, final_head(first), first.id, (first.id,)), **change)
        outcome = await open_with_link({"Ada": ada, "Cy": cy}[liar], ["Bo"], link)
        assert outcome.why.endswith("their record of the earlier conversation contradicts this opening: Bo.")
        assert why in his.firewall.verdicts(outcome.id)[-1].reason
        assert len(bo.turns) == 1

        await anyio.sleep(1)
        await his.leave(outcome.id)
        await ask(ada, ["Bo"], "The real thread goes on", first.id)
    assert bo.questions == ["Confidential"]


async def test_a_link_to_a_conversation_that_is_still_open_is_refused():
    async with society(None, Noting(), ...) as (ada, bo, _):
        params = {"question": "One", "within": "1h"}
        open = await ada.start("gather", roles={"members": ["Bo", "Cy"]}, params=params)
        outcome = await open_with_link(ada, ["Bo"], Link(open.id, "0" * 64, open.id))
        assert "it had not ended" in bo.firewall.verdicts(outcome.id)[-1].reason


async def test_a_link_cannot_be_passed_as_an_attestation():
    async with society(None, ...) as (ada, _):
        link = ada.identity.sign(Link("0" * 64, "0" * 64, "0" * 64))
        with pytest.raises(InputError, match="attestations: the first is a link"):
            await ada.run("gather", roles={"members": "Bo"}, params={"question": "?"}, attestations=[link])


async def test_a_member_says_that_it_does_not_know_a_later_version():
    relay, (ada, bo) = Relay(), people(2)
    async with Harness(bo, Noting(), relay=relay, contacts=[ada]):
        opening, answer = await open_with_terms(relay, ada, bo, {"fold": 3, "something": "new"})
    log = Log(opening)
    with pytest.raises(Invalid, match="it needs version 3 of the fold") as unknown:
        unseal_opening(log, ada)
    body = unknown.value.key.decrypt(answer.entry.verify(Entry).body, bo.card.agent)
    assert decode(body, Decline) == Decline("version")


async def test_the_opener_is_told_of_that_and_can_tell_it_from_a_refusal(monkeypatch):
    relay, (ada, bo, cy) = Relay(), people(3)
    norm = Norm.parse(multicast_of_version(2))
    async with Harness(ada, relay=relay, contacts=[bo, cy]) as opener:
        both = await opener.start(norm, roles={"members": ["Bo", "Cy"]}, params={"question": "?"})
        async with Harness(cy, relay=relay):  # to whom Ada is a stranger
            await anyio.sleep(1)
        monkeypatch.setattr("social_harness._conversation._replica.FOLD_VERSION", 1)
        async with Harness(bo, relay=relay, contacts=[ada]):
            why = (await both.outcome()).why
    assert why.endswith(". Say that their release does not know version 2 of the norm language: Bo.")
    assert "Could not read" not in why
