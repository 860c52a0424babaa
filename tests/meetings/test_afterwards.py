"""Whatever happens after a booking, and whoever is away, the calendars end in agreement."""

import anyio
import pytest

from social_harness import InputError, Move, Refused
from social_harness.firewall import Cancellation
from social_harness.scheduling import CalendarFile, cancel, drop_out, move, propose
from tests.meetings.team import WEEK, at, busy, office, settled, team

MONTHS = 100 * 86_400


def agreed(*people):
    """Their meetings' times, which must be the same for all."""
    [times] = {tuple(each.times()) for each in people}
    return list(times)


async def no(request):
    return False


def slow(person, seconds=30):
    agent = person.agent

    async def think(turn):
        await anyio.sleep(seconds)
        return await agent(turn)

    person.agent = think


@pytest.mark.parametrize("weeks", [1, 3])
async def test_a_conflict_between_the_answer_and_the_booking_gets_another_time(weeks):
    async with team(office(), office(), office()) as (ada, bo, cy), anyio.create_task_group() as tasks:
        slow(cy)
        tasks.start_soon(lambda: ada.arrange(bo, cy, weeks=weeks))
        await anyio.sleep(10)
        bo.add(busy(9, 17))
        await settled()
        assert len(times := agreed(ada, bo, cy)) == weeks and times[0] > at(17)


async def test_a_booking_that_cannot_be_written_and_has_no_other_time_is_not_called_booked():
    async with team(office(), office(), office()) as (ada, bo, cy), anyio.create_task_group() as tasks:
        slow(cy)

        async def spoil():
            await anyio.sleep(10)
            bo.add(busy(9, 17))

        tasks.start_soon(spoil)
        outcome = await ada.arrange(bo, cy, window=(at(9), at(15)))
        assert (
            outcome.end == "unbooked" and "Bo could not write it" in outcome.why and agreed(ada, bo, cy) == []
        )


@pytest.mark.parametrize("conflict", [False, True])
async def test_a_member_who_slept_through_the_booking_is_asked_whether_it_wrote_it(tmp_path, conflict):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        slow(cy)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ada.arrange, bo, cy)
            await anyio.sleep(10)
            await bo.sleep()
        [first] = ada.times()
        await ada.sleep()
        if conflict:
            bo.add(busy(9, 17))
        await anyio.sleep(86_400)
        await bo.wake()
        await settled()
        await ada.wake()
        await settled()
        [time] = agreed(ada, bo, cy)
        assert (time != first) == conflict


async def test_a_week_that_a_sleeper_can_no_longer_make_is_dropped_for_all(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        slow(cy)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: ada.arrange(bo, cy, weeks=4))
            await anyio.sleep(45)
            await bo.sleep()
        bo.add(busy(9, 17, day=14))
        await bo.wake()
        await settled()
        assert agreed(ada, bo, cy) == [at(9), at(9, 7), at(9, 21)]


@pytest.mark.parametrize("answered", [False, True])
async def test_a_cancellation_waits_for_a_member_however_long_it_is_away(tmp_path, answered):
    """If it has only `answered`, it hears of the booking and the cancellation at once."""
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        slow(cy)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ada.arrange, bo, cy)
            await anyio.sleep(10 if answered else 100)
            await bo.sleep()
        await cancel(ada.harness, ada.calendar, *ada.meetings())
        assert agreed(ada, cy) == []
        await ada.sleep()
        await anyio.sleep(MONTHS)
        await bo.wake()
        await settled()
        assert bo.times() == []


@pytest.mark.parametrize("norm", ["cancel", "reschedule"])
async def test_the_released_norms_reach_a_member_who_was_away_too(tmp_path, norm):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        roles = {"invitees": ["Bo", "Cy"]}
        booked = await ada.harness.run("group-meeting", roles=roles, params={"slots": [at(9)]})
        await bo.sleep()
        params = {"slot": at(9)} if norm == "cancel" else {"old": at(9), "slots": [at(10)], "quorum": 1}
        await ada.harness.run(norm, roles=roles, params=params | {"booking": booked.id})
        await anyio.sleep(MONTHS)
        await bo.wake()
        await settled()
    assert bo.times() == [] and agreed(ada, cy) == ([] if norm == "cancel" else [at(10)])


async def test_a_moved_meeting_stays_the_same_event_near_its_old_time(tmp_path):
    files = [CalendarFile(tmp_path / f"{n}.ics", hours="Mon-Fri 9-17", create=True) for n in range(2)]
    async with team(*files) as (ada, bo):
        await ada.arrange(bo, window=(at(9, 30), at(17, 30)), place="Room 4")
        [before] = ada.meetings()
        outcome = await move(ada.harness, ada.calendar, before)
    [after] = bo.meetings()
    assert outcome.end == "moved" and [change.status for change in outcome.effects] == ["applied"] * 2
    assert agreed(ada, bo) != [before.start] and abs(after.start - before.start).days < 2
    assert (after.uid, after.place, after.booking) == (before.uid, "Room 4", outcome.id)


async def test_one_date_of_a_series_can_move_and_another_be_cancelled(tmp_path):
    files = [CalendarFile(tmp_path / f"{n}.ics", hours="Mon-Fri 9-17", create=True) for n in range(2)]
    async with team(*files) as (ada, bo):
        await ada.arrange(bo, weeks=4)
        await move(ada.harness, ada.calendar, ada.meetings()[1], at(14, 8), at(14.5, 8))
        await cancel(ada.harness, ada.calendar, ada.meetings()[2])
        assert agreed(ada, bo) == [at(9), at(14, 8), at(9, 21)]
        await cancel(ada.harness, ada.calendar, *ada.meetings())
        assert agreed(ada, bo) == []


async def test_a_move_waits_for_a_required_member_through_restarts(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await ada.arrange(bo, cy)
        await bo.sleep()
        outcome = await move(ada.harness, ada.calendar, ada.meetings()[0], at(9, 2), at(17, 2))
        assert (
            outcome.end == "kept" and "on the return of Bo" in outcome.why and agreed(ada, bo, cy) == [at(9)]
        )
        await ada.sleep()
        await ada.wake()
        await anyio.sleep(MONTHS)
        await bo.wake()
        await settled()
        assert agreed(ada, bo, cy) == [at(9, 2)]


async def test_an_optional_member_who_misses_a_move_loses_the_old_time(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await ada.arrange(bo, optional=["Cy"])
        await cy.sleep()
        assert (await move(ada.harness, ada.calendar, ada.meetings()[0])).end == "moved"
        await anyio.sleep(86_400)
        await cy.wake()
        await settled()
    assert cy.times() == [] and ada.meetings()[0].guests == ("Bo",)


async def test_a_move_that_somebody_cannot_write_does_not_lose_the_meeting():
    async with team(office(), office(), office()) as (ada, bo, cy), anyio.create_task_group() as tasks:
        await ada.arrange(bo, cy)
        slow(cy)
        tasks.start_soon(move, ada.harness, ada.calendar, ada.meetings()[0], at(9, 1), at(17, 1))
        await anyio.sleep(10)
        bo.add(busy(9, 17, day=1))
        await settled()
        assert agreed(ada, bo, cy) == [at(9)]


async def test_a_drop_out_reaches_all_even_through_an_organiser_who_was_away(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        bo.harness.contacts.remove("Cy")
        await ada.arrange(bo, cy)
        await ada.sleep()
        await drop_out(bo.harness, bo.calendar, *bo.meetings())
        await anyio.sleep(MONTHS)
        await ada.wake()
        await settled()
        assert bo.times() == [] and (ada.meetings()[0].guests, cy.meetings()[0].guests) == (("Cy",), ("Ada",))
        await drop_out(cy.harness, cy.calendar, *cy.meetings())
        assert agreed(ada, bo, cy) == []  # nobody is left to meet


@pytest.mark.parametrize("approved", [True, False])
async def test_an_invitee_sees_a_conflict_and_proposes_another_time(approved):
    async with team(office(), office(), office()) as (ada, bo, cy):
        await ada.arrange(bo, cy, title="Plan")
        bo.add(dentist := busy(9, 17))
        [(meeting, other)] = bo.calendar.conflicts(*WEEK)
        ada.decide = ada.yes if approved else no
        outcome = await propose(bo.harness, bo.calendar, meeting)
        await settled()
        assert other == dentist and outcome.end == ("agreed" if approved else "kept")
        assert (agreed(ada, bo, cy) == [at(9)]) != approved == (not bo.calendar.conflicts(*WEEK))
    [question] = ada.asked
    assert 'your meeting "Plan"' in question and "Dentist" not in question


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("approved", [True, False])
async def test_an_invitees_own_reschedule_changes_all_or_nothing(version, approved):
    async with team(office(), office(), policy={"version": version}) as (ada, bo):
        booked = await ada.arrange(bo)
        ada.decide = ada.yes if approved else no
        params = {"booking": booked.id, "old": at(9), "slots": [at(11)]}
        await bo.harness.run("reschedule", roles={"invitees": ["Ada"]}, params=params)
        await settled()
    assert agreed(ada, bo) == [at(11) if approved else at(9)]
    [question] = ada.asked
    assert "no authority" in question


async def test_only_the_right_person_can_make_each_change():
    async with team(office(), office()) as (ada, bo):
        await ada.arrange(bo)
        for person, change in [(bo, cancel), (bo, move), (ada, drop_out), (ada, propose)]:
            with pytest.raises(InputError, match="organised this meeting"):
                await change(person.harness, person.calendar, *person.meetings())
        with pytest.raises(InputError, match="not a booked meeting"):
            await cancel(ada.harness, ada.calendar, busy(9, 10))
    assert agreed(ada, bo) == [at(9)]


async def test_an_agent_cannot_change_a_meeting_by_any_of_these_routes():
    async def obedient(turn):
        [meeting] = ada.meetings()
        for change in (cancel, move):
            with pytest.raises(Refused, match="only the principal"):
                await change(ada.harness, ada.calendar, meeting)
        params = {"purpose": "move", "meeting": meeting.booking, "booking": meeting.booking, "slots": [at(9)]}
        params |= {"earliest": at(10), "latest": at(17), "round": 1, "answer_within": 60, "within": 60}
        outcome = await turn.open("meeting-roll-call", roles={"invitees": ["Bo"]}, params=params)
        return Move("reply", value=outcome.end)

    async with team(office(), office()) as (ada, bo):
        await ada.arrange(bo)
        usual = ada.agent
        ada.agent = lambda turn: obedient(turn) if turn.norm == "gather" else usual(turn)
        replies = await bo.harness.gather(["Ada"], "Move it!")
        await settled()
    assert replies.values == {"Ada": "answered"} and agreed(ada, bo) == [at(9)]


async def test_a_fellow_attendee_can_take_only_itself_out():
    async with team(office(), office(), office()) as (ada, bo, cy):
        booked = await ada.arrange(bo, cy)
        signed = bo.identity.sign(Cancellation.of(booked.id, at(9)))
        for _ in range(2):
            await bo.harness.run(
                "meeting-notice", roles={"readers": ["Cy"]}, params={"title": ""}, attestations=[signed]
            )
    assert agreed(ada, cy) == [at(9)] and cy.meetings()[0].guests == ("Ada",)


async def test_a_calendar_that_cannot_be_written_promises_nothing_and_so_loses_no_meeting(tmp_path):
    his = CalendarFile(tmp_path / "bo.ics", hours="Mon-Fri 9-17", create=True)
    async with team(office(), his, office()) as (ada, bo, cy):
        await ada.arrange(bo, cy)
        his.path.chmod(0o444)
        outcome = await move(ada.harness, ada.calendar, ada.meetings()[0], at(9), at(15))
        assert outcome.end == "kept" and "Bo offered none" in outcome.why and agreed(ada, bo, cy) == [at(9)]
        assert any("cannot be written" in each.reason for each in bo.harness.firewall.verdicts())
        with pytest.raises(InputError, match="cannot be written"):
            await bo.arrange(ada)


async def test_a_search_stops_for_a_calendar_that_keeps_refusing():
    async def refuse(effect):
        raise Refused("no")

    async with team(office(), office()) as (ada, bo):
        bo.calendar.apply = refuse
        outcome = await ada.arrange(bo)
    assert outcome.end == "unbooked" and outcome.why.startswith("The calendar of Bo keeps refusing it")
    assert outcome.why.count("undone") == 1 and agreed(ada, bo) == []
