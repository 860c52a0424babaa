"""`arrange` finds the best time, and tells no more than it must."""

from datetime import timedelta

import anyio
import pytest

from social_harness import InputError, Move
from social_harness.scheduling import Calendar, CalendarFile, arrange
from tests.meetings.team import DAY, WEEK, at, busy, free_only, office, settled, team

TRUSTING = {
    name: {"trust": {"trusted": sorted({"Ada", "Bo", "Cy"} - {name})}} for name in ("Ada", "Bo", "Cy")
}


def named(person, by):
    """The times that `by` has said it can attend, in all that `person` heard."""
    said = (each for outcome in person.outcomes for each in outcome.history if each.member == by.name)
    return {slot for each in said for slot in each.fields.get("free") or ()}


async def test_everybody_gets_the_same_meeting_with_its_details():
    async with team(office(), office(), office()) as (ada, bo, cy):
        outcome = await ada.arrange(
            bo, cy, title="Plan", place="Room 4", agenda="1. Dates\n2. Money", minutes=45
        )
    assert outcome.end == "booked" and outcome.messages == 4
    [ours], [his], [theirs] = (each.meetings() for each in (ada, bo, cy))
    assert len({(e.start, e.end, e.uid, e.title, e.place, e.agenda) for e in (ours, his, theirs)}) == 1
    assert (his.end - his.start, his.place, his.agenda) == (
        timedelta(minutes=45),
        "Room 4",
        "1. Dates\n2. Money",
    )
    assert (ours.guests, his.guests) == (("Bo", "Cy"), ("Ada", "Cy"))
    assert his.attendees == (ada.principal.id, cy.principal.id) and his.organiser == ada.principal.id


async def test_a_binding_choice_tells_only_the_time_that_is_booked():
    async with team(office(), office()) as (ada, bo):
        await ada.arrange(bo)
    assert named(ada, bo) == set(bo.times()) and len(bo.times()) == 1


async def test_the_time_with_the_least_cost_for_the_group_is_chosen():
    wishes = [{"Mon 9-10": 1, "Mon 14-15": 0.8}, {"Mon 9-10": 0, "Mon 14-15": 0.9}, {"Mon 11-12": 0.7}]
    async with team(*(office(prefer=each) for each in wishes)) as (ada, bo, cy):
        await ada.arrange(bo, cy, window=DAY, minutes=60)
    assert ada.times() == cy.times() == [at(14)]


@pytest.mark.parametrize("half", range(0, 80, 9))
async def test_further_rounds_find_the_only_common_time(half):
    only = at(9 + half % 16 / 2, half // 16)
    async with team(office(), free_only(only, days=5), office()) as (ada, bo, cy):
        outcome = await ada.arrange(cy, bo)
    assert outcome.end == "booked" and ada.times() == bo.times() == cy.times() == [only]
    assert [each.continues for each in ada.outcomes[1:]] == [each.id for each in ada.outcomes[:-1]]


@pytest.mark.parametrize("half", range(16))
@pytest.mark.slow
async def test_a_tight_day_does_not_lose_its_one_time_to_the_ledger(half):
    times = [at(9 + (half + step) % 16 / 2) for step in range(16)]
    calendars = free_only(*times), free_only(*times[:1], *times[4:7]), free_only(*times[:4])
    async with team(*calendars) as (ada, bo, cy):
        assert (await ada.arrange(bo, cy, window=DAY)).end == "booked"
    assert cy.times() == times[:1]


async def test_a_disliked_time_is_taken_only_when_nothing_else_is_left():
    wishes = {"Mon 9-10": 0.1}
    async with team(office(prefer={"Mon 9-10": 1}), free_only(at(9), at(16.5, 4), days=5, prefer=wishes)) as (
        ada,
        bo,
    ):
        await ada.arrange(bo)
        assert bo.times() == [at(16.5, 4)]
    async with team(office(), free_only(at(9), prefer=wishes)) as (ada, bo):
        await ada.arrange(bo, window=DAY)
        assert bo.times() == [at(9)]


async def test_in_a_plain_poll_a_lone_invitee_offers_its_best_and_gives_way_when_asked_again():
    wishes = {"Mon 9-10": 0, "Mon 11-12": 1}
    async with team(office(), office(prefer=wishes)) as (ada, bo):
        for slots in ([at(9), at(10), at(11)], [at(9)]):
            await ada.harness.run("group-meeting", roles={"invitees": ["Bo"]}, params={"slots": slots})
    assert bo.times() == [at(9), at(11)]
    assert [each.act for each in ada.outcomes[1].history] == ["available", "ask_again", "available", "book"]


async def test_the_cheapest_event_moves_to_free_time_in_its_week_and_no_fixed_one_does():
    events = [
        busy(9, 10, move_cost=100, title="Dear"),
        busy(10, 11, move_cost=3, title="Cheap"),
        busy(11, 17),
    ]
    async with team(office(), office(*events)) as (ada, bo):
        await ada.arrange(bo, window=DAY, minutes=60)
    starts = {event.title: event.start for event in bo.calendar.events(*WEEK)}
    assert starts == {"Dear": at(9), "Meeting": at(10), "Dentist": at(11), "Cheap": at(9, 1)}


@pytest.mark.parametrize("cost", [None, 1])
async def test_an_event_stays_if_it_is_fixed_or_has_nowhere_to_go(cost):
    full = Calendar([busy(9, 10, move_cost=cost), busy(10, 17)], hours="Mon 9-17" if cost else "Mon-Fri 9-17")
    async with team(office(), full) as (ada, bo):
        outcome = await ada.arrange(bo, window=DAY, minutes=60)
    assert outcome.end == "unbooked" and "Bo offered none of your 15 times" in outcome.why
    assert [event.start for event in full.events(*WEEK)] == [at(9), at(10)] and "Dentist" not in outcome.why


async def test_an_event_in_a_file_moves_by_its_title(tmp_path):
    lines = "UID:focus\nSUMMARY:Focus  time\nDTSTART:20380315T090000Z\nDTEND:20380315T170000Z"
    (tmp_path / "bo.ics").write_text(f"BEGIN:VCALENDAR\nBEGIN:VEVENT\n{lines}\nEND:VEVENT\nEND:VCALENDAR\n")
    his = CalendarFile(tmp_path / "bo.ics", hours="Mon-Fri 9-17", movable={"focus time": 2})
    async with team(office(), his) as (ada, bo):
        await ada.arrange(bo, window=DAY)
    meeting, focus = CalendarFile(tmp_path / "bo.ics").events(*WEEK)
    assert meeting.booking and (focus.uid, focus.start, focus.end) == ("focus", at(9, 1), at(17, 1))


async def test_members_who_trust_each_other_weigh_every_time():
    hers = Calendar([busy(15, 17, move_cost=1)], hours="Mon-Tue 9-17")
    his = Calendar([busy(9, 15, move_cost=900)], hours="Mon-Tue 9-17")
    async with team(hers, his, office(), policies=TRUSTING) as (ada, bo, cy):
        await ada.arrange(bo, cy, window=DAY)
    assert bo.times() == [at(15)]


async def test_an_optional_invitee_is_fitted_in_if_possible_and_never_blocks():
    async with team(office(), office(), free_only(at(11)), free_only()) as (ada, bo, cy, di):
        outcome = await ada.arrange(bo, window=(at(9), at(13)), optional=["Cy", "Di"])
    assert ada.times() == cy.times() == [at(11)] and not di.times() and "Di will not attend" in outcome.why
    assert ada.meetings()[0].optional == (cy.principal.id,)


async def test_buffers_notice_and_a_daily_cap_are_kept():
    async with team(office(), office(busy(9, 10), buffer="15m", daily_cap="1h")) as (ada, bo):
        ends = [(await ada.arrange(bo, window=(at(9), at(15)))).end for _ in range(3)]
    assert ends == ["booked", "booked", "unbooked"] and bo.times() == [at(10.5), at(11.5)]
    soon = Calendar(notice="3h")
    first = soon.slots("today", "in 2 days")[0]
    assert soon.available([first], {}) == [first] and first not in Calendar(notice="4h").available(
        [first], {}
    )


@pytest.mark.parametrize(
    "settings",
    [{"buffer": 10}, {"buffer": "soon"}, {"daily_cap": "30h"}, {"movable": ["Gym"]}, {"notice": -1}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Calendar(**settings)


async def test_a_series_keeps_its_hour_when_the_clocks_change_and_has_exceptions(tmp_path):
    hers = CalendarFile(tmp_path / "ada.ics", zone="Europe/Berlin", hours="Mon 10-11", create=True)
    async with team(hers, Calendar([busy(0, 24, day=21)]), Calendar()) as (ada, bo, cy):
        outcome = await ada.arrange(bo, cy, minutes=60, weeks=5, skip=["2038-03-22"], title="Weekly")
    # 10:00 in Berlin, which is an hour earlier in UTC from the end of March.
    assert ada.times() == bo.times() == cy.times() == [at(9), at(8, 14), at(8, 28)]
    assert "left out on Mon 2038-04-05;" in outcome.why
    text = (tmp_path / "ada.ics").read_text()
    assert text.count("BEGIN:VEVENT") == 1 and "RRULE:FREQ=WEEKLY" in text and "EXDATE" in text
    assert {(event.uid, event.booking) for each in (ada, bo) for event in each.meetings()} == {
        (ada.meetings()[0].uid, outcome.id)
    }


@pytest.mark.parametrize("policies", [None, TRUSTING])
async def test_a_poll_that_waits_for_somebody_does_not_hold_up_another(tmp_path, policies):
    async with (
        team(office(), office(), office(), folder=tmp_path, policies=policies) as (ada, bo, cy),
        anyio.create_task_group() as tasks,
    ):
        await cy.sleep()
        tasks.start_soon(lambda: ada.arrange(bo, cy, within="1h"))
        await anyio.sleep(5)
        with anyio.fail_after(5):
            assert (await ada.arrange(bo)).end == "booked"


async def test_many_meetings_at_once_are_all_booked_and_never_twice():
    async with team(*(office() for _ in range(4))) as people, anyio.create_task_group() as tasks:
        for person in people * 2:
            tasks.start_soon(person.arrange, *(each for each in people if each is not person))
    assert len({tuple(each.times()) for each in people}) == 1 and len(set(people[0].times())) == 8


async def test_a_failure_names_its_cause_and_the_next_step(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path) as (ada, bo, cy):
        await cy.sleep()
        assert "Cy did not answer in time. Ask again" in (await ada.arrange(bo, cy)).why
        assert "You have no time to offer" in (await ada.arrange(bo, window=(at(18), at(20)))).why
        bo.harness.contacts.remove("Ada")
        assert "has you as a contact" in (await ada.arrange(bo)).why
    assert not ada.times() and len(ada.outcomes) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"invitees": []}, "at least one invitee"),
        ({"invitees": ["Zed"]}, "Zed"),
        ({"minutes": 0}, "1,440 minutes"),
        ({"weeks": 53}, "52 weeks"),
        ({"end": "2040-01-01"}, "366 days"),
        ({"calendar": Calendar()}, "that calendar"),
    ],
)
async def test_a_bad_request_is_refused_before_anything_is_sent(change, cause):
    async with team(office(), office()) as (ada, bo):
        usual = {"calendar": ada.calendar, "invitees": ["Bo"], "start": WEEK[0], "end": WEEK[1]}
        with pytest.raises(InputError, match=cause):
            await arrange(ada.harness, **usual | change)
        await settled()
    assert not bo.outcomes


async def test_an_agent_written_for_polls_can_take_part():
    async def all_of_them(turn):
        return Move("available", free=turn.options("available", "free"), note="")

    async with team(office(), office(), office()) as (ada, bo, cy):
        ada.agent = bo.agent = cy.agent = all_of_them
        assert (await ada.arrange(bo, cy)).end == "booked"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("half", [3, 40, 79])
@pytest.mark.slow
async def test_a_group_gets_its_only_time_even_if_somebody_dislikes_it(half, order):
    only = at(9 + half % 16 / 2, half // 16)
    his = free_only(only, at(9), days=5, prefer={"Mon-Fri 9-17": 0})
    async with team(office(busy(9, 9.5)), his, office()) as (ada, bo, cy):
        await ada.arrange(*(bo, cy)[::order])
    assert ada.times() == [only]


async def test_sifting_is_no_way_round_an_invitees_dislikes():
    async with team(office(), office(prefer={"Mon 9-10": 0})) as (ada, bo):
        params = {"slots": [at(9), at(10)], "doubtful": [at(9), at(10)], "last": "Bo"}
        await ada.harness.run("meeting", roles={"invitees": ["Bo"]}, params=params)
    assert named(ada, bo) == {at(10)}
