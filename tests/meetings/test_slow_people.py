"""People take hours over an answer, and should be asked no more often than need be."""

from datetime import UTC, datetime, timedelta

import anyio

from social_harness import LATER, Move
from social_harness._clock import now
from social_harness._guests import StandIns
from social_harness._times import moment
from social_harness.scheduling import Calendar, arrange, move
from tests.meetings.team import DAY, WEEK, at, free_only, office, team

HOUR = 3600
ASKS = {"approvals": {"commitments": True}}


def coming(hours):
    present = datetime.fromtimestamp(now(), UTC)
    return present, present + timedelta(hours=hours)


def taking(hours):
    async def decide(request):
        await anyio.sleep(hours * HOUR)
        return True

    return decide


async def guest_of(host, folder, agent):
    stand_ins = StandIns(host.harness, folder)
    identity = await stand_ins.identity("gina", "Gina")
    stand_ins.introduce(identity.card)
    return stand_ins.harness(identity, agent, diary=Calendar(), host_only=True)


async def test_a_slow_round_is_not_repeated():
    calendars = free_only(at(9), at(10)), free_only(at(9)), free_only(at(10))
    async with team(*calendars, policies={"Bo": ASKS}) as (ada, bo, cy):
        bo.decide = taking(20)
        outcome = await ada.arrange(bo, cy, window=DAY, within="2d")
    assert outcome.end == "unbooked" and len(bo.asked) == 1


async def test_a_time_that_passes_before_the_approval_is_not_booked():
    async with team(Calendar(), Calendar(), Calendar(), policies={"Bo": ASKS}) as (ada, bo, cy):
        bo.decide = taking(30)
        outcome = await ada.arrange(bo, cy, window=coming(72), within="2d")
        assert outcome.end == "booked"
        assert outcome.effects[0].args["slot"].timestamp() > now()


async def test_a_guest_is_asked_once_about_each_time_and_never_sifts(tmp_path):
    asked = []

    async def gina(turn):
        asked.extend((turn.step, slot) for slot in turn.options("available", "free"))
        return Move("available", free=[])

    async with team(office(), office()) as (ada, _), await guest_of(ada, tmp_path, gina):
        outcome = await arrange(ada.harness, ada.calendar, ["Gina", "Bo"], *DAY, within="2d")
    assert outcome.end == "unbooked" and asked
    assert len(asked) == len(set(asked)) and {step for step, _ in asked} == {"choose"}


async def test_times_that_have_passed_meanwhile_take_no_further_round(tmp_path):
    listed = []

    async def gina(turn):
        listed.append(min(turn.params["slots"]).timestamp() - now())
        await anyio.sleep(30 * HOUR)
        return Move("available", free=[])

    async with team(Calendar()) as (ada,), await guest_of(ada, tmp_path, gina):
        outcome = await arrange(ada.harness, ada.calendar, ["Gina"], *coming(47), within="2d")
    assert outcome.end == "unbooked" and outcome.params["round"] == len(listed) == 2 and min(listed) >= 0


async def test_a_guest_is_offered_times_after_its_deadline_first(tmp_path):
    offered = []

    async def gina(turn):
        offered.extend(turn.options("available", "free"))
        return Move("decline")

    async with team(Calendar()) as (ada,), await guest_of(ada, tmp_path, gina):
        start, end = coming(168)
        await arrange(ada.harness, ada.calendar, ["Gina"], start, end, within="2d")
    assert moment(min(offered)) >= start + timedelta(days=2)


async def test_a_guest_who_ignores_a_move_is_not_asked_over_and_over(tmp_path):
    asked = []

    async def gina(turn):
        asked.append(turn.norm)
        return (
            LATER if turn.params.get("old") else Move("available", free=turn.options("available", "free")[:1])
        )

    async with team(office()) as (ada,), await guest_of(ada, tmp_path, gina):
        await arrange(ada.harness, ada.calendar, ["Gina"], *WEEK)
        assert (await move(ada.harness, ada.calendar, *ada.meetings())).end == "kept"
        await anyio.sleep(24 * HOUR)
    assert asked == ["meeting", "meeting"]
