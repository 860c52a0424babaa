"""A member that was away ends with the same calendar as one that stayed, or tells the others if not."""

from contextlib import AsyncExitStack
from datetime import datetime, timedelta

import anyio
import pytest

from social_harness import Move, Policy, Principal, Refused
from social_harness.messaging import serve
from social_harness.scheduling import Calendar, Event
from tests.recovery.town import (
    BOUND,
    DAY,
    FOUR,
    HOUR,
    MINUTE,
    SEVERAL_PAGES,
    THREE,
    poll,
    silent,
    tries_to_book,
)
from tests.runtime.society import Ledger, willing


async def booked_without(bo, ada, **params):
    """Bo, whose harness is running, offers Ada a slot and loses his network. She books it and leaves."""
    async with ada.harness(ada.after(10)) as hers:
        meeting = await poll(hers, bo, **params)
        await anyio.sleep(5)
        bo.network.cut()
        await meeting.outcome()
    assert ada.booked == [THREE]
    return meeting


async def left_unfinished(bo, ada):
    """As above, but Ada leaves without booking, so the log has no end."""
    async with ada.harness(silent) as hers:
        meeting = await poll(hers, bo)
        await anyio.sleep(5)
        bo.network.cut()
    return meeting


# Sleep


@pytest.mark.parametrize("slept", [MINUTE, 8 * HOUR, 20 * DAY])
async def test_a_slot_offered_before_a_sleep_is_not_offered_again_after_it(town, ada, bo, cy, slept):
    async with bo.harness(), cy.harness() as rival:
        await booked_without(bo, ada)
        town.jump(slept)
        second = await poll(rival, bo)
        bo.network.heal()
        await second.outcome()
    assert (bo.booked, cy.booked) == ([THREE], [])


async def test_time_that_was_offered_in_vain_is_free_for_a_poll_that_came_during_the_sleep(town, ada, bo, cy):
    async with bo.harness(), cy.harness() as rival:
        await booked_without(bo, ada, slots=[THREE, FOUR])
        town.jump(8 * HOUR)
        second = await poll(rival, bo, slots=[THREE, FOUR])
        bo.network.heal()
        await second.outcome()
    assert (bo.booked, cy.booked) == ([THREE, FOUR], [FOUR])


@pytest.mark.parametrize("restart", [False, True])
async def test_after_a_long_sleep_the_principal_is_asked_and_the_slot_held_meanwhile(town, ada, cy, restart):
    principal = Principal.generate("Bo")
    bo = town.person("Bo", identity=principal.agent(), journal=True)

    async def approver(request):
        await anyio.sleep(8 * MINUTE)
        return request.grant(principal)

    options = {"policy": Policy.of(approvals={"effects": ["book"]}), "approver": approver}
    async with AsyncExitStack() as running:
        await running.enter_async_context(bo.harness(**options))
        await booked_without(bo, ada)
        town.jump(8 * HOUR)
        if restart:
            await running.aclose()
            await running.enter_async_context(bo.harness(**options))
        bo.network.heal()
        assert await tries_to_book(cy, bo) == "unbooked"
        await anyio.sleep(10 * MINUTE)
    assert bo.booked == [THREE]


async def test_a_frozen_member_reads_the_log_before_it_gives_up(town, ada, bo):
    async with bo.harness():
        meeting = await booked_without(bo, ada)
        town.freeze(8 * HOUR)
        await anyio.sleep(2)
        bo.network.heal()
        await anyio.sleep(5 * MINUTE)
    assert bo.booked == [THREE]
    assert bo.told(meeting) == ["ended"]


async def test_a_clock_that_is_behind_after_waking_loses_no_booking(town, ada, bo):
    async with bo.harness(), ada.harness(ada.after(8 * MINUTE)) as hers:
        meeting = await poll(hers, bo)
        await anyio.sleep(5)
        bo.network.cut()
        await meeting.outcome()
        bo.behind = 8 * MINUTE
        bo.network.heal()
        await anyio.sleep(30)
        bo.behind = 0
        await anyio.sleep(5 * MINUTE)
    assert bo.booked == [THREE]
    assert bo.told(meeting) == ["ended"]


async def test_a_clock_that_is_behind_after_waking_loses_no_invitation(town, ada, bo):
    async with bo.harness(), ada.harness() as hers:
        town.jump(8 * HOUR)
        bo.behind = 8 * HOUR
        await poll(hers, bo)
        await anyio.sleep(30)
        bo.behind = 0
        await anyio.sleep(10 * MINUTE)
    assert ada.booked == bo.booked == [THREE]


# Reading before acting


@pytest.mark.parametrize("noise", [0, SEVERAL_PAGES])
@pytest.mark.parametrize("absence", ["stopped", "disconnected", "asleep"])
@pytest.mark.slow
async def test_a_member_that_returns_signs_nothing_for_a_turn_that_is_over(town, ada, bo, cy, absence, noise):
    async with ada.harness() as hers, AsyncExitStack() as running:
        await running.enter_async_context(bo.harness())
        meeting = await poll(hers, bo, cy, quorum=1)
        await anyio.sleep(5)
        if absence == "stopped":
            await running.aclose()
        elif absence == "disconnected":
            bo.network.cut()
        else:
            bo.network.stall()
        await cy.make_noise(meeting, noise)
        async with cy.harness():
            await meeting.outcome()

        if absence == "asleep":
            town.jump(20 * MINUTE)
        else:
            await anyio.sleep(20 * MINUTE)
        if absence == "stopped":
            await running.enter_async_context(bo.harness())
        bo.network.heal()
        await anyio.sleep(10 * MINUTE)
    assert bo.network.sent == ["say", "say"]  # his offer and his report, and no timeout of the poll
    assert bo.booked == [THREE]


# Long outages


async def test_past_the_bound_an_outage_gives_one_provisional_outcome(ada, bo):
    async with bo.harness():
        with anyio.move_on_after(BOUND + 30):
            meeting = await left_unfinished(bo, ada)
            await anyio.sleep_forever()
        assert bo.outcomes == []
        await anyio.sleep(3 * HOUR)
    assert bo.told(meeting) == ["provisionally abandoned"]


async def test_the_provisional_outcome_comes_after_a_restart_too_and_only_once(ada, bo):
    async with bo.harness():
        meeting = await left_unfinished(bo, ada)
    for _ in range(3):
        async with bo.harness():
            await anyio.sleep(2 * BOUND)
        assert bo.told(meeting) == ["provisionally abandoned"]


async def test_an_opener_that_waits_for_the_outcome_gets_the_provisional_one(ada, bo):
    async with bo.harness() as his:
        meeting = await poll(his, ada)
        bo.network.cut()
        with anyio.fail_after(2 * BOUND):
            outcome = await meeting.outcome()
    assert (outcome.status, outcome.provisional) == ("abandoned", True)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("days", [0, 29])
async def test_an_end_that_turns_up_later_is_settled(town, ada, bo, cy, days, restart):
    async with AsyncExitStack() as running:
        await running.enter_async_context(bo.harness())
        meeting = await booked_without(bo, ada)
        await anyio.sleep(2 * BOUND)
        town.jump(days * DAY)
        if restart:
            await running.aclose()
            await running.enter_async_context(bo.harness())
        await anyio.sleep(5 * MINUTE)
        bo.network.heal()
        assert await tries_to_book(cy, bo) == "unbooked"
        await anyio.sleep(5 * MINUTE)
    assert bo.booked == [THREE]
    assert bo.told(meeting) == ["provisionally abandoned", "ended"]


async def test_a_log_with_no_end_by_the_bound_is_declined_and_frees_the_slot(ada, bo, cy):
    async with bo.harness():
        meeting = await left_unfinished(bo, ada)
        await anyio.sleep(2 * BOUND)
        bo.network.heal()
        await anyio.sleep(5 * MINUTE)
        assert "decline" in await bo.in_log(meeting)
        assert await tries_to_book(cy, bo) == "booked"
    assert bo.told(meeting) == ["provisionally abandoned"]


async def test_after_thirty_days_a_conversation_is_left_for_good(town, ada, bo, cy):
    async with bo.harness():
        meeting = await left_unfinished(bo, ada)
        await anyio.sleep(2 * BOUND)
        town.freeze(31 * DAY)
        await anyio.sleep(3 * HOUR)  # after any sleep, the relay gets a last chance
        bo.network.heal()
        assert await tries_to_book(cy, bo) == "booked"
    assert meeting.id not in bo.network.following
    assert bo.told(meeting) == ["provisionally abandoned"]


async def test_a_booking_that_became_impossible_during_an_outage_is_reported(ada, bo):
    async with bo.harness():
        await booked_without(bo, ada)
        await anyio.sleep(2 * BOUND)
    three = datetime.fromisoformat(f"{THREE}Z")
    bo.calendar = Calendar([Event(three, three + timedelta(hours=1), "Dentist")])
    async with bo.harness():
        bo.network.heal()
        await anyio.sleep(5 * MINUTE)
    assert bo.outcomes[-1].reports["Bo"] == [("book", "declined")]


async def test_a_report_is_sent_however_long_the_relay_stays_away(ada, bo):
    class Taken(Ledger):
        async def apply(self, effect):
            bo.network.cut()
            raise Refused("the slot is taken")

    async with bo.harness(willing, effects=[Taken()]), ada.harness() as hers:
        meeting = await poll(hers, bo)
        await anyio.sleep(5 * HOUR)
        assert await bo.in_log(meeting) == ["say"]
        bo.network.heal()
        await anyio.sleep(MINUTE)
    assert await bo.in_log(meeting) == ["say", "say"]


# The time bound, and cards that expire


async def test_no_move_is_signed_past_the_bound(town, ada, bo):
    async with bo.harness(silent), ada.harness() as hers:
        meeting = await poll(hers, bo)
        await anyio.sleep(5)
    town.jump(DAY)
    async with bo.harness():
        await anyio.sleep(5 * MINUTE)
    assert await bo.in_log(meeting) == ["decline"]
    assert bo.told(meeting) == ["abandoned"]


def expiring(town, lifetime):
    return town.person("Bo", identity=Principal.generate("Bo").agent(lifetime=lifetime), journal=True)


async def test_a_member_whose_card_has_expired_declines_instead_of_moving(town, ada):
    bo = expiring(town, "1m")
    async with bo.harness(bo.after(2 * MINUTE)), ada.harness() as hers:
        await (await poll(hers, bo)).outcome()
    assert bo.network.sent == ["decline"]
    assert ada.booked == bo.booked == []


@pytest.mark.parametrize("reconnects", [False, True])
async def test_an_offer_is_honoured_after_the_card_has_expired(town, ada, reconnects):
    bo = expiring(town, "1m")
    async with bo.harness(), ada.harness(ada.after(3 * MINUTE)) as hers:
        meeting = await poll(hers, bo)
        await anyio.sleep(2 * MINUTE)
        if reconnects:
            bo.network.cut()
            bo.network.heal()
        await meeting.outcome()
    assert ada.booked == bo.booked == [THREE]


@pytest.mark.slow
@pytest.mark.realtime
async def test_a_served_relay_lets_an_expired_card_finish_its_meeting(town, ada):
    bo = expiring(town, "1m")

    async def organiser(turn):
        town.jump(2 * MINUTE)
        await anyio.sleep(2.5)  # the server looks for expired cards every second
        return await ada.agent(turn)

    async with (
        serve(town.relay, "127.0.0.1:0") as url,
        bo.harness(relay=url),
        ada.harness(organiser, relay=url) as hers,
    ):
        outcome = await (await poll(hers, bo)).outcome()
    assert ada.booked == bo.booked == [THREE]
    assert outcome.reports["Bo"] == [("book", "applied")]


@pytest.mark.parametrize(("members", "behind"), [(40, 0), (2, 100)], ids=["stagger", "slow clock"])
async def test_timeouts_that_come_late_extend_the_bound(town, members, behind):
    team = [town.person(f"M{number}") for number in range(members)]
    team.sort(key=lambda person: person.identity.card.principal)
    opener = team[0]
    last = team[-1]  # whose timeouts are staggered the most
    last.behind = behind

    async def talker(turn):
        return Move("say", text="Anyone there?")

    async with last.harness(talker) as alone:
        async with opener.harness(silent) as leaves:
            roles = {"members": [person.identity for person in team]}
            await leaves.start("bounded-chat", roles=roles, params={"topic": "Lunch", "within": 10})
        outcome = await anext(alone.outcomes())
    assert (outcome.status, outcome.end) == ("ended", "closed")
