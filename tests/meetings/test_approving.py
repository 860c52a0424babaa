"""A person who approves each commitment is asked once, and the answer still fits when it comes."""

import re

import anyio
import pytest

from social_harness.scheduling import cancel
from tests.meetings.team import at, busy, office, settled, team

ASKING = {"Bo": {"approvals": {"commitments": True}}}
TWELVE = [at(9 + half / 2) for half in range(12)]


def after(seconds, then=lambda: None, answer=True):
    async def decide(request):
        await anyio.sleep(seconds)
        then()
        return answer

    return decide


async def test_an_offer_that_lost_a_time_during_its_approval_keeps_the_others():
    async with team(office(), office(), policies=ASKING) as (ada, bo):
        bo.decide = after(60, lambda: bo.add(busy(9, 9.5)))
        outcome = await ada.harness.run("group-meeting", roles={"invitees": ["Bo"]}, params={"slots": TWELVE})
    assert outcome.history[0].fields["free"] == TWELVE[1:] and bo.times() == [at(9.5)] and len(bo.asked) == 1


@pytest.mark.parametrize("last", [True, False])
async def test_so_does_a_negotiation(last):
    async with team(office(), office(), office(), policies=ASKING) as (ada, bo, cy):
        bo.decide = after(60, lambda: bo.add(busy(9, 17)))
        await ada.arrange(*((cy, bo) if last else (bo, cy)))
    [time], [question] = bo.times(), bo.asked
    assert time > at(17) and f"{time:%Y-%m-%dT%H:%M}" in question and ("Another of those" in question) == last


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("norm", ["meeting", "group-meeting"])
async def test_three_requests_for_one_week_are_all_put_at_once(norm, order):
    async with team(*(office() for _ in range(4)), policies=ASKING) as (ada, bo, cy, di):
        delays = iter([60, 60.001, 61][::order])
        bo.decide = lambda request: after(next(delays))(request)
        async with anyio.create_task_group() as tasks:
            for each in (ada, cy, di):
                params = {"slots": TWELVE} | ({"last": "Bo"} if norm == "meeting" else {})
                tasks.start_soon(
                    lambda e=each, p=params: e.harness.run(norm, roles={"invitees": ["Bo"]}, params=p)
                )
            await anyio.sleep(10)
            assert len(bo.asked) == 3
    assert bo.times() == TWELVE[:3] and len(bo.asked) == 3


@pytest.mark.parametrize("prefer", [None, {"Mon 9-17": 0.9}])
@pytest.mark.parametrize("last", [True, False])
async def test_a_denial_ends_the_rounds(last, prefer):
    async with team(office(), office(prefer=prefer), office(), policies=ASKING) as (ada, bo, cy):
        bo.decide = after(1, answer=False)
        outcome = await ada.arrange(*((cy, bo) if last else (bo, cy)))
    assert outcome.why.startswith("Bo declined") and len(bo.asked) == len(ada.outcomes) == 1


async def test_a_cancellation_is_put_with_its_title_and_time():
    async with team(office(), office(), policies=ASKING) as (ada, bo):
        booked = await ada.arrange(bo, title="Plan")
        await ada.harness.run(
            "cancel", roles={"invitees": ["Bo"]}, params={"booking": booked.id, "slot": at(9)}
        )
    for question in (ada.asked[-1], bo.asked[-1]):
        assert 'your meeting "Plan"' in question and "2038-03-15T09:00" in question
        assert not re.search("[0-9a-f]{32}", question)


async def test_the_organisers_own_cancellation_needs_nobodys_approval():
    async with team(office(), office(), policies=ASKING) as (ada, bo):
        await ada.arrange(bo)
        await cancel(ada.harness, ada.calendar, *ada.meetings())
        await settled()
    assert (bo.times(), len(bo.asked), ada.asked) == ([], 1, [])
