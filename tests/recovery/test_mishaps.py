"""Wrong clocks, lost logs, and conversations that get in each other's way when a member returns."""

import shutil

import anyio
import pytest

from social_harness import Move, Policy, Principal, Relay
from social_harness.firewall import Cancellation
from social_harness.scheduling import CalendarFile
from tests.recovery.town import DAY, FOUR, HOUR, MINUTE, THREE, disk, poll, silent
from tests.runtime.society import Ledger

ASKS_ABOUT_BOOKINGS = Policy.of(approvals={"effects": ["book"]})

# Clocks


@pytest.mark.parametrize("whose", ["organiser", "invitee"])
async def test_a_fast_clock_loses_no_booking(ada, bo, whose):
    (ada if whose == "organiser" else bo).behind = -3 * MINUTE
    async with ada.harness(ada.after(2)) as hers, bo.harness():
        await poll(hers, bo)
        await anyio.sleep(HOUR)
    assert ada.booked == bo.booked == [THREE]


@pytest.mark.parametrize("behind", [-30 * MINUTE, -DAY, 400 * DAY])
async def test_a_clock_that_is_wrong_for_a_while_loses_no_booking(ada, bo, behind):
    async with ada.harness(ada.after(100)) as hers, bo.harness():
        await poll(hers, bo)
        await anyio.sleep(10)
        bo.behind = behind
        await anyio.sleep(4 * MINUTE)
        bo.behind = 0
        await anyio.sleep(2 * HOUR)
    assert ada.booked == bo.booked == [THREE]


async def test_a_question_that_lapsed_during_a_sleep_is_put_again(town, ada):
    principal = Principal.generate("Bo")
    bo = town.person("Bo", identity=principal.agent())
    sleeps = [8 * HOUR, 0]

    async def approver(request):
        town.jump(sleeps.pop(0))
        await anyio.sleep(20)
        return request.grant(principal)

    async with ada.harness() as hers, bo.harness(policy=ASKS_ABOUT_BOOKINGS, approver=approver):
        await poll(hers, bo)
        await anyio.sleep(HOUR)
    assert (bo.booked, sleeps) == ([THREE], [])


# A relay that has lost part of an open conversation


@pytest.mark.parametrize("lost", [1, 2, "all"])
async def test_a_relay_that_has_lost_entries_is_found_out_and_the_slot_is_freed(town, ada, bo, cy, lost):
    store, backup = town.folder / "relay.db", town.folder / "backup.db"

    def restart_relay(copy):
        town.relay.close()
        shutil.copy(*copy)
        town.relay = Relay(store, clock=town.clock)
        for person in town.people:
            person.network.move_to(town.relay)

    Relay(backup).close()
    restart_relay((backup, store))
    async with ada.harness(silent) as hers, bo.harness(bo.after(20)), cy.harness(cy.after(20)) as rival:
        meeting = await poll(hers, *([bo, cy] if lost == 2 else [bo]))
        await anyio.sleep(5)
        if lost != "all":
            restart_relay((store, backup))
        await anyio.sleep(MINUTE)
        restart_relay((backup, store))
        await anyio.sleep(2 * MINUTE)
        assert bo.told(meeting) == ["abandoned"]
        assert (await (await poll(rival, bo)).outcome()).end == "booked"
    town.relay.close()


async def test_another_relay_is_not_believed_to_have_lost_the_log(town, ada, bo):
    async with ada.harness(ada.after(5 * MINUTE)) as hers, bo.harness():
        meeting = await poll(hers, bo)
        await anyio.sleep(5)
        bo.network.move_to(Relay(clock=town.clock))
        await meeting.outcome()
        bo.network.move_to(town.relay)
        await anyio.sleep(MINUTE)
    assert bo.booked == [THREE]


# Several conversations at once


@pytest.mark.parametrize(("norm", "booked"), [("cancel", []), ("reschedule", [FOUR])])
async def test_a_release_does_not_overtake_its_booking(town, norm, booked):
    hers, his = Principal.generate("Ada"), Principal.generate("Bo")
    ada, bo = town.person("Ada", identity=hers.agent()), town.person("Bo", identity=his.agent())

    async def slow_approver(request):
        await anyio.sleep(30 if "15:00" in request.summary else 0)
        return request.grant(his)

    async with (
        ada.harness(ada.after(5), approver=lambda request: request.grant(hers)) as organiser,
        bo.harness(policy=ASKS_ABOUT_BOOKINGS, approver=slow_approver),
    ):
        meeting = await poll(organiser, bo)
        await anyio.sleep(2)
        bo.network.cut()
        await meeting.outcome()
        change = {"slot": THREE} if norm == "cancel" else {"old": THREE, "slots": [FOUR]}
        await organiser.start(norm, roles={"invitees": ["Bo"]}, params={"booking": meeting.id, **change})
        bo.network.heal()
        await anyio.sleep(HOUR)
    assert ada.booked == bo.booked == booked


async def test_after_a_restore_an_old_poll_waits_for_the_offers_that_the_journal_lost(ada, bo, cy):
    async def ignores_cy(turn):
        return await (silent if turn.opener == "Cy" else bo.agent)(turn)

    async with ada.harness(ada.after(5)) as hers, cy.harness() as rival:
        async with bo.harness(ignores_cy):
            await poll(rival, bo, within=DAY)
            await anyio.sleep(HOUR)
            bo.back_up()
            meeting = await poll(hers, bo)
            await anyio.sleep(2)
        await meeting.outcome()
        bo.restore()
        async with bo.harness():
            await anyio.sleep(HOUR)
    assert (ada.booked, bo.booked, cy.booked) == ([THREE], [THREE], [])


async def test_after_a_restore_a_stale_hold_refuses_no_booking(ada, bo, cy):
    async with ada.harness(ada.after(5)) as hers, cy.harness(cy.after(5)) as rival:
        async with bo.harness():
            bo.back_up()
            await (await poll(hers, bo, slots=[THREE, FOUR])).outcome()
            second = await poll(rival, bo, slots=[FOUR])
            await anyio.sleep(2)
        await second.outcome()
        bo.restore()
        async with bo.harness(on_outcome=lambda outcome: anyio.sleep(5)):
            await anyio.sleep(HOUR)
    assert bo.booked == [THREE, FOUR]


@pytest.mark.parametrize("away", ["winner", "seller"])
async def test_one_who_returns_does_not_go_through_with_what_the_other_has_given_up(ada, bo, cy, away):
    goods, purse = Ledger("deliver", reversible=False), Ledger("pay", reversible=False)

    async def bids(turn):
        return Move("bid", amount=5)

    async def passes(turn):
        await anyio.sleep(5)
        return Move("pass")

    async with ada.harness(effects=[goods]) as seller, bo.harness(bids, effects=[purse]), cy.harness(passes):
        await seller.start("sealed-bid-auction", roles={"bidders": ["Bo", "Cy"]}, params={"item": "a lamp"})
        while bo.network.sent.count("say") < 2:
            await anyio.sleep(0.005)
        network = (bo if away == "winner" else ada).network
        network.cut()
        await anyio.sleep(HOUR)
        network.heal()
        await anyio.sleep(HOUR)
    assert ada.outcomes[-1].end == bo.outcomes[-1].end == "sold"
    assert (goods.applied, purse.applied) == ([], [])


# Calendars, handlers and keys


@pytest.mark.parametrize("damage", ["missing", "half written"])
async def test_a_calendar_that_cannot_be_read_for_a_moment_loses_no_booking(town, ada, bo, damage):
    path = town.folder / "bo.ics"
    bo.calendar = CalendarFile(path, create=True)
    whole = path.read_bytes()
    async with ada.harness(ada.after(5)) as hers, bo.harness():
        await poll(hers, bo)
        await anyio.sleep(3)
        path.unlink() if damage == "missing" else path.write_bytes(whole[:30])
        await anyio.sleep(20)
        path.write_bytes(whole)
        await anyio.sleep(MINUTE)
    assert bo.booked == [THREE]


@pytest.mark.parametrize("trouble", ["full disk", "outage"])
async def test_a_signed_cancellation_is_honoured_in_spite_of_trouble(town, ada, cy, trouble):
    cy.calendar = CalendarFile(town.folder / "cy.ics", create=True)
    async with ada.harness() as hers, cy.harness():
        meeting = await poll(hers, cy)
        await meeting.outcome()
        assert cy.booked == [THREE]
        signed = ada.identity.sign(Cancellation.of(meeting.id, THREE))
        with disk() as fill:
            fill(30) if trouble == "full disk" else cy.network.cut()
            roles, params = {"invitees": ["Cy"]}, {"slots": [FOUR]}
            await hers.start("group-meeting", roles=roles, params=params, attestations=[signed])
            await anyio.sleep(2 * HOUR)
        cy.network.heal()
        await anyio.sleep(MINUTE)
    assert THREE not in cy.booked


async def test_a_handler_that_hangs_is_named(ada, bo, caplog):
    bo.calendar.apply = silent
    async with ada.harness() as hers, bo.harness():
        meeting = await poll(hers, bo)
        await anyio.sleep(HOUR)
    assert caplog.text.count(f"the effect book of {meeting.id} is taking long") == 1


async def test_a_new_key_names_the_conversations_that_it_cannot_finish(town, ada, caplog):
    principal = Principal.generate("Bo")
    bo = town.person("Bo", identity=principal.agent(), journal=True)
    async with ada.harness(silent) as hers, bo.harness():
        meeting = await poll(hers, bo)
        await anyio.sleep(5)
    bo.identity = principal.agent()
    for days in 0, 31:  # by then it is no news any more
        town.jump(days * DAY)
        async with bo.harness():
            assert caplog.text.count(f"cannot finish {meeting.id}") == 1
