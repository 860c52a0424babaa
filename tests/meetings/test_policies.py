"""The new norms open no way round the ledger, or round a policy that was written for polls."""

from random import Random

import pytest

from benchmarks import probing
from social_harness import Norm
from tests.meetings.team import at, office, team


@pytest.mark.parametrize("way", probing.WAYS)
@pytest.mark.parametrize("size", [80, *(pytest.param(size, marks=pytest.mark.slow) for size in (1, 16))])
async def test_askers_learn_at_most_half_through_any_of_the_norms(way, size, monkeypatch):
    monkeypatch.setattr(probing, "PASSES", 1 if size == 1 else 2)
    openings = sorted(Random(size).sample(probing.WEEK, 12))
    assert 0 < await probing.learnt(way, size, openings) <= 6


async def test_a_policy_that_refuses_polls_refuses_negotiations():
    policies = {"Bo": {"admission": {"refuse": ["group-meeting.invitees"]}}}
    async with team(office(), office(), policies=policies) as (ada, bo):
        assert "would not take part" in (await ada.arrange(bo)).why


async def test_a_sanction_on_polls_covers_negotiations():
    async with team(office(), office()) as (ada, bo):
        bo.harness.firewall.subscribe(
            lambda card, norm, at: "barred" if (card.name, norm) == ("Ada", "group-meeting") else None
        )
        assert (await ada.arrange(bo)).end == "unbooked" and bo.outcomes[0].status == "declined"


@pytest.mark.parametrize(
    ("who", "act"), [("Bo", "available"), ("Bo", "group-meeting.available"), ("Ada", "book")]
)
async def test_an_approval_that_was_asked_for_in_polls_is_asked_for_in_negotiations(who, act):
    calendars = (office(prefer={"Mon 9-12": 1}) for _ in range(3))
    async with team(*calendars, policies={who: {"approvals": {"acts": [act]}}}) as (ada, bo, cy):
        await ada.arrange(bo, cy)
    assert [each.name for each in (ada, bo, cy) for _ in each.asked] == [who] and bo.times() == [at(9)]


async def test_a_card_that_covers_only_polls_gets_a_poll():
    async with team(office(), office()) as (ada, bo):
        await bo.sleep()
        bo.identity = bo.principal.agent(scopes=["group-meeting"])
        ada.harness.contacts.add(bo.identity.card)
        await bo.wake()
        outcome = await ada.arrange(bo)
    assert (outcome.norm, outcome.end) == ("group-meeting", "booked")


async def test_a_users_own_norm_can_still_be_called_meeting():
    own = Norm.parse(Norm.load("group-meeting").text.replace('"group-meeting"', '"meeting"'))
    async with team(office(), office(), policy={"admission": {"norms": [own.hash]}}) as (ada, bo):
        await ada.harness.run(own, roles={"invitees": ["Bo"]}, params={"slots": [at(9), at(10)]})
    assert ada.times() == bo.times() == [at(9)] and bo.meetings()[0].attendees == ()
