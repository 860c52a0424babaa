"""A principal approves only some of the times that its agent would offer, and may take a day over it."""

import anyio
import msgspec
import pytest

from social_harness import LATER, InputError, Norm, Principal
from social_harness._clock import now
from social_harness._times import moment
from social_harness.firewall import Request
from social_harness.scheduling import CalendarAgent, move
from tests.meetings.team import DAY, at, office, settled, team

BY_HAND = {"approvals": {"commitments": True}}


def approving(person, choose):
    """Has the person grant whatever `choose` picks of each request's times. Returns the requests."""
    requests = []

    async def approver(request):
        requests.append(request)
        return request.grant(person.principal, only=choose(request.times))

    person.decide = None
    person._approver = approver
    return requests


async def restarted(*people):
    for person in people:
        await person.sleep()
        await person.wake()


@pytest.mark.parametrize("who", [1, 2], ids=["in the poll", "with the last word"])
async def test_only_an_approved_time_is_booked(tmp_path, who):
    async with team(office(), office(), office(), folder=tmp_path, policy=BY_HAND) as people:
        requests = approving(people[who], lambda times: times[-1:])
        await restarted(people[who])
        outcome = await people[0].arrange(*people[1:])
        await settled()
        [request] = requests
        assert len(request.times) > 1 and request.conversation == outcome.id
        assert [person.times() for person in people] == [[moment(request.times[-1])]] * 3
        [said] = [
            each for each in outcome.history if each.member == people[who].name and each.act != "silent"
        ]
        assert said.fields["free"] == [moment(request.times[-1])]


async def test_no_cost_tells_of_a_time_that_was_left_out(tmp_path):
    choosy = office(prefer={"Mon-Fri 09:00-12:00": 0.9, "Mon-Fri 12:00-17:00": 0.7})
    async with team(office(), choosy, office(), folder=tmp_path, policy=BY_HAND) as (ada, bo, cy):
        approving(bo, lambda times: times[:1])
        await restarted(bo)
        outcome = await ada.arrange(bo, cy, window=DAY)
        [said] = [each for each in outcome.history if each.act == "rank" and each.member == "Bo"]
        assert sum(map(bool, said.fields["costs"])) == len(said.fields["free"]) == 1


async def test_a_plain_poll_can_be_approved_in_part(tmp_path):
    async with team(office(), office(), folder=tmp_path, policy=BY_HAND) as (ada, bo):

        async def offers_all(turn):
            return {"act": "available", "free": turn.options("available", "free")}

        bo.agent = offers_all
        approving(bo, lambda times: at(11))
        await restarted(bo)
        params = {"title": "Review", "slots": [at(9), at(10), at(11)]}
        await ada.harness.run("group-meeting", roles={"invitees": ["Bo"]}, params=params)
        await settled()
        assert ada.times() == bo.times() == [at(11)]


async def test_a_part_is_worth_nothing_with_another_key_or_for_another_request(tmp_path):
    for forge in (
        lambda request, bo: request.grant(Principal.generate("Eve"), only=request.times[:1]),
        lambda request, bo: msgspec.structs.replace(request, subject="x").grant(bo, only=request.times[:1]),
    ):
        async with team(office(), office(), policy=BY_HAND) as (ada, bo):
            bo._approver = lambda request, forge=forge, key=bo.principal: forge(request, key)
            await restarted(bo)
            assert (await ada.arrange(bo)).end == "unbooked"


async def test_a_grant_of_no_time_brings_other_times(tmp_path):
    async with team(office(), office(), folder=tmp_path, policy=BY_HAND) as (ada, bo):
        requests = approving(bo, lambda times: times if requests[1:] else [])
        await restarted(bo)
        await ada.arrange(bo, within="2d")
        first, second = ({*map(moment, request.times)} for request in requests)
        assert set(bo.times()) <= second - first and ada.times() == bo.times() != []


@pytest.mark.parametrize(
    ("times", "only", "cause"),
    [((), [], "no times to choose"), (("2038-03-15T09:00:00Z",), [at(10)], "not among")],
)
def test_a_grant_chooses_among_the_times_of_its_request(times, only, cause):
    bo = Principal.generate("Bo")
    request = Request(bo.id, "subject", "Answer?", 0, times=times)
    with pytest.raises(InputError, match=cause):
        request.grant(bo, only=only)


async def test_a_request_says_in_plain_words_what_is_at_stake(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path, policy=BY_HAND) as (ada, bo, cy):
        requests = approving(bo, list)
        await restarted(bo)
        await ada.arrange(bo, cy, title="Kickoff", place="Room 2", minutes=45)
    assert requests[0].plain[:3] == (
        'Ada invites you to "Kickoff"',
        "It can be booked at one of the times that you offer, for 45 minutes.",
        'The place is "Room 2".',
    )
    assert requests[0].plain[3:] in (("Who else takes part: Ada, Cy.",), ("Who else takes part: Cy, Ada.",))


@pytest.mark.parametrize("cause", ["a pending turn of ours", "another member"])
async def test_a_poll_that_waits_for_a_person_does_not_hide_the_next_one(cause):
    async with team(office(), office(), office(), office()) as (ada, bo, cy, di):
        rules = CalendarAgent(bo.calendar)

        async def slow_with_ada(turn):
            return LATER if turn.opener == "Ada" else await rules(turn)

        (bo if cause == "a pending turn of ours" else di).agent = slow_with_ada
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: ada.arrange(bo, di, within="2d"))
            await settled()
            began = now()
            outcome = await cy.arrange(bo, within="2d")
            assert outcome.end == "booked" and now() - began < 300
            tasks.cancel_scope.cancel()


PICK = """
version = 2
norm = "pick"
start = "poll"
opener = "organiser"
types = {{ Slot = "date-time" }}
roles = {{ organiser = "one", guest = "one" }}
params = {{ slots = "some_of(Slot)", extra = "one_of(Slot)" }}

[steps.poll]
by = "guest"
within = "10m"
acts.available = {{ fields = {{ {fields} }}, holds = "free" }}
next = [{{ if = "poll[guest].act == 'available'", go = "booked" }}, {{ go = "none" }}]

[ends]
none = []

[[ends.booked]]
do = "book"
who = "guest"
consent = "poll.available"
args = {{ slot = "{slot}", minutes = "30", title = "'Pick'" }}
"""
FREE = 'free = "some_of(slots)"'


async def picking(tmp_path, fields, slot, extra, choose):
    """Bo's agent offers 9 and 10 o'clock in a norm of Ada's. Gives Bo's requests, move and times."""
    norm = Norm.parse(PICK.format(fields=fields, slot=slot))
    policy = BY_HAND | {"admission": {"norms": [norm.hash]}}
    async with team(office(), office(), folder=tmp_path, policy=policy) as (ada, bo):

        async def agent(turn):
            return {"act": "available", "free": [at(9), at(10)]} | (
                {"best": at(9)} if "best" in fields else {}
            )

        bo.agent, requests = agent, approving(bo, lambda times: choose(times) if times else None)
        await restarted(bo)
        params = {"slots": [at(9), at(10)], "extra": extra}
        outcome = await ada.harness.run(norm, roles={"guest": ["Bo"]}, params=params)
        await settled()
        return requests, outcome.history[0], bo.times()


@pytest.mark.parametrize(
    ("fields", "slot", "hour"),
    [(FREE + ', best = "one_of(slots)"', "poll[guest].best", 9), (FREE, "extra", 15)],
    ids=["another field", "a parameter"],
)
async def test_no_choice_is_offered_that_would_not_decide_the_time(tmp_path, fields, slot, hour):
    requests, _, _ = await picking(tmp_path, fields, slot, at(15), list)
    assert requests[0].times == () and f'booked at "2038-03-15T{hour:02}:00:00Z"' in requests[0].plain[1]


@pytest.mark.parametrize("keep", [0, 1])
async def test_a_time_that_was_left_out_is_not_booked_by_another_way(tmp_path, keep):
    _, said, booked = await picking(tmp_path, FREE, "extra", at(9), lambda times: times[1 : 1 + keep])
    assert (said.act, booked) == ("silent", [])


async def test_an_approved_offer_of_times_that_the_menu_does_not_list_is_sent_whole(tmp_path):
    _, said, booked = await picking(tmp_path, 'free = "some_of(Slot)"', "extra", at(10), list)
    assert (said.fields, booked) == ({"free": [at(9), at(10)]}, [at(10)])


async def test_each_week_of_a_series_and_each_new_time_can_be_left_out(tmp_path):
    async with team(office(), office(), office(), folder=tmp_path, policy=BY_HAND) as (ada, bo, cy):
        requests = approving(bo, lambda times: times[-1:])
        await restarted(bo)
        await ada.arrange(bo, cy, weeks=3)
        await settled()
        assert [len(request.times) > 1 for request in requests] == [True, True]
        assert bo.times() == [moment(request.times[-1]) for request in requests]
        await move(ada.harness, ada.calendar, ada.meetings()[0])
        await settled()
        assert bo.times()[0] == moment(requests[2].times[-1]) and len(requests[2].times) > 1


async def test_a_move_that_renames_a_meeting_says_so(tmp_path):
    async with team(office(), office(), folder=tmp_path, policy=BY_HAND) as (ada, bo):
        requests = approving(bo, list)
        await restarted(bo)
        booked = await ada.arrange(bo, title="Coffee")
        await settled()
        params = {"slots": [at(14, 1)], "last": "Bo", "booking": booked.id, "old": bo.times()[0]}
        await ada.harness.run("meeting", roles={"invitees": ["Bo"]}, params=params | {"title": "Hearing"})
    assert requests[1].plain[0] == 'Ada wants to move your meeting "Coffee"'
    assert 'The title is "Hearing".' in requests[1].plain
