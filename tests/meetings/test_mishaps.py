"""Laptops close at awkward moments, and no meeting is lost, left half booked or booked twice."""

from contextlib import suppress

import anyio
import pytest

from social_harness import Error, InputError, Move
from social_harness.scheduling import CalendarFile, cancel, drop_out, move, propose
from tests.meetings.team import at, busy, free_only, office, settled, team
from tests.meetings.test_afterwards import agreed, slow

pytestmark = pytest.mark.slow

HOUR = 3600


async def closing_after(seconds, person, command):
    """The person shuts the laptop while a command is still running."""

    async def run():
        with suppress(Error):
            await command

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        await anyio.sleep(seconds)
        await person.sleep()


async def wake(*people, after=HOUR):
    await anyio.sleep(after)
    for person in people:
        await person.wake()
    await anyio.sleep(HOUR)


def company(person):
    return [event.guests for event in person.meetings()]


async def test_a_search_that_waits_is_booked_when_a_required_member_is_back(tmp_path):
    async with team(office(), office(), office(), office(), folder=tmp_path) as (ada, bo, cy, di):
        for person in (bo, di):
            await person.sleep()
        details = {
            "title": "Plan",
            "place": "Room 4",
            "minutes": 45,
            "weeks": 3,
            "skip": [at(0, 7)],
            "within": "10m",
        }
        outcome = await ada.arrange(
            bo, cy, optional=["Di"], window=(at(9), at(17)), keep_trying=True, **details
        )
        assert outcome.end == "unbooked" and "ask again on the return of Bo" in outcome.why
        await ada.sleep()
        await wake(bo)
        await wake(ada)
    assert agreed(ada, bo, cy) == [at(9), at(9, 14)]
    assert {(e.title, e.place, (e.end - e.start).seconds) for e in bo.meetings()} == {
        ("Plan", "Room 4", 2700)
    }


async def test_the_member_who_was_away_is_asked_first_so_that_the_others_tell_less(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await bo.sleep()
        await ada.arrange(bo, cy, keep_trying=True)
        await wake(bo)
    first = ada.outcomes[-1].history[0]
    assert (first.step, first.member) == ("sift", "Bo") and len(agreed(ada, bo, cy)) == 1


@pytest.mark.parametrize("reason", ["not asked to", "declined"])
async def test_otherwise_nothing_is_booked_later(tmp_path, reason):
    async def declining(turn):
        return Move("decline")

    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await bo.sleep()
        if reason == "declined":
            cy.agent = declining
        await ada.arrange(cy, bo, keep_trying=reason == "declined")
        await wake(bo)
    assert agreed(ada, bo, cy) == [] and len(ada.outcomes) == 1


async def test_an_organiser_who_leaves_a_round_ends_the_search(tmp_path):
    async with team(office(), office(), folder=tmp_path) as (ada, bo):
        await bo.sleep()
        usual = ada.agent

        async def leaving(turn):
            ada.agent = usual
            await ada.harness.leave(turn.conversation)

        ada.agent = leaving
        await ada.arrange(bo, keep_trying=True)
        await wake(bo)
    assert agreed(ada, bo) == []


async def test_waiting_ends_for_an_agent_that_is_there_and_never_offers_a_time():
    async with team(office(), office()) as (ada, bo):
        usual = bo.agent

        async def mute(turn):
            return None if turn.norm == "meeting" else await usual(turn)

        bo.agent = mute
        await ada.arrange(bo, keep_trying=True)
        await anyio.sleep(24 * HOUR)
    assert [each.norm for each in ada.outcomes].count("meeting") == 16


@pytest.mark.parametrize("seconds", [10, 45, 75, 130])
async def test_an_organiser_that_stops_goes_on_with_its_rounds_and_weeks(tmp_path, seconds):
    his = office(*(busy(9, 17, day) for day in range(4)), busy(9, 16.5, 4))
    async with team(office(), his, folder=tmp_path) as (ada, bo):
        slow(ada)
        slow(bo)
        await closing_after(seconds, ada, ada.arrange(bo, weeks=3, keep_trying=True))
        await wake(ada)
    assert agreed(ada, bo) == [at(16.5, day) for day in (4, 11, 18)]


@pytest.mark.parametrize("sleeper", ["Ada", "Bo"])
async def test_a_long_series_is_finished_whoever_sleeps_after_its_first_week(tmp_path, sleeper):
    async with team(office(), office(), folder=tmp_path) as (ada, bo):
        slow(ada)
        person = ada if sleeper == "Ada" else bo
        await closing_after(45, person, ada.arrange(bo, minutes=240, weeks=9, keep_trying=True))
        assert 0 < len(ada.times()) < 9
        await wake(person)
    assert len(agreed(ada, bo)) == 9


async def test_a_search_that_is_taken_up_again_is_not_doubled_by_further_restarts(tmp_path):
    async with team(office(), office(), folder=tmp_path) as (ada, bo):
        await ada.arrange(bo)
        slow(bo)
        await closing_after(1, ada, ada.arrange(bo, title="Second", keep_trying=True))
        await wake(ada)
        await propose(bo.harness, bo.calendar, bo.meetings()[0], at(9, 2), at(17, 2))
        for _ in range(3):
            await anyio.sleep(2)
            await ada.sleep()
            await ada.wake()
        await anyio.sleep(HOUR)
    assert len(agreed(ada, bo)) == 2 and [each.end for each in ada.outcomes].count("moved") == 1


async def test_a_move_goes_on_after_its_organiser_has_stopped(tmp_path):
    async with team(office(), office(), folder=tmp_path) as (ada, bo):
        await ada.arrange(bo)
        slow(ada)
        await closing_after(10, ada, move(ada.harness, ada.calendar, *ada.meetings(), at(9, 2), at(17, 2)))
        await wake(ada)
    assert agreed(ada, bo) == [at(9, 2)]


async def test_a_meeting_that_is_cancelled_during_its_move_is_asked_about_no_more():
    async with team(office(), free_only(at(9), days=5)) as (ada, bo), anyio.create_task_group() as tasks:
        await ada.arrange(bo)
        slow(bo)
        ada.outcomes.clear()
        tasks.start_soon(move, ada.harness, ada.calendar, *ada.meetings())
        await anyio.sleep(10)
        await cancel(ada.harness, ada.calendar, *ada.meetings())
    assert agreed(ada, bo) == [] and [each.norm for each in ada.outcomes].count("meeting") == 1


async def test_one_who_drops_out_and_shuts_the_laptop_has_left_the_meeting(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await ada.arrange(bo, cy)
        await ada.sleep()
        await closing_after(2, bo, drop_out(bo.harness, bo.calendar, *bo.meetings()))
        await wake(ada, bo)
    assert (company(ada), company(bo), company(cy)) == ([("Cy",)], [], [("Ada",)])


async def test_an_optional_invitee_is_named_only_in_the_weeks_that_it_has(tmp_path):
    files = [CalendarFile(tmp_path / f"{n}.ics", hours="Mon-Fri 9-17", create=True) for n in range(2)]
    async with team(*files, office(busy(9, 17, day=7))) as (ada, bo, cy):
        await ada.arrange(bo, optional=["Cy"], weeks=3)
        await settled()
    assert cy.times() == [at(9), at(9, 14)] and company(bo) == [("Ada", "Cy"), ("Ada",), ("Ada", "Cy")]
    assert company(ada) == [("Bo", "Cy"), ("Bo",), ("Bo", "Cy")]


async def test_an_optional_invitee_who_cannot_write_a_meeting_drops_out_of_it():
    async with team(office(), office(), office()) as (ada, bo, cy), anyio.create_task_group() as tasks:
        slow(bo)
        tasks.start_soon(lambda: ada.arrange(bo, optional=["Cy"]))
        await anyio.sleep(10)
        cy.add(busy(9, 17))
        await settled()
    assert (company(ada), company(bo), company(cy)) == ([("Bo",)], [("Ada",)], [])


async def test_a_series_avoids_a_time_at_which_its_organiser_is_busy_in_the_later_weeks():
    async with team(office(busy(9, 11, day=7), busy(9, 11, day=14)), office()) as (ada, bo):
        await ada.arrange(bo, window=(at(9), at(17)), weeks=3)
    assert agreed(ada, bo) == [at(11), at(11, 7), at(11, 14)]


@pytest.mark.parametrize("optional", [[], ["Cy"]])
@pytest.mark.parametrize("holder", ["organiser", "invitee"])
async def test_times_that_are_held_for_a_sleeper_are_asked_about_again(tmp_path, holder, optional):
    async with (
        team(free_only(at(9)), free_only(at(9)), office(), folder=tmp_path) as (ada, bo, cy),
        anyio.create_task_group() as tasks,
    ):
        await cy.sleep()
        tasks.start_soon((ada if holder == "organiser" else bo).arrange, cy)
        await anyio.sleep(5)
        assert (await ada.arrange(bo, optional=optional)).end == "booked"


async def test_a_search_that_waits_has_room_for_only_so_many_dates_to_skip():
    async with team(office(), office()) as (ada, bo):
        with pytest.raises(InputError, match="at most 100 dates"):
            await ada.arrange(bo, weeks=30, skip=[at(0, day) for day in range(101)], keep_trying=True)
