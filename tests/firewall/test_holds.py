import anyio
import pytest

from social_harness import Policy
from tests.firewall.overlap import overlapping
from tests.firewall.town import WEEK, Town, booked, meet, offers, reasons, silent


@pytest.mark.slow
async def test_twenty_overlapping_meetings():
    complete, ended_booked = await overlapping(seed=0)
    assert complete == ended_booked >= 19


@pytest.mark.slow
async def test_without_the_firewall_members_promise_the_same_slot_twice():
    complete, ended_booked = await overlapping(seed=0, policy=Policy(unsafe_allow_all=True))
    assert complete < ended_booked


async def test_a_stalled_conversation_delays_another_for_only_part_of_its_deadline():
    async with Town("Ada", "Bo", "Mara") as town:
        bo, ada, mara = await town.join("Bo"), await town.join("Ada"), await town.join("Mara", silent)
        await mara.start(
            "group-meeting", roles={"invitees": ["Bo"]}, params={"slots": WEEK[:2], "within": "1d"}
        )
        began = anyio.current_time()
        await meet(ada, ["Bo"], WEEK[:3])
        assert 290 < anyio.current_time() - began < 320
        assert booked(town.calendars["Bo"]) == [WEEK[2]]
        assert "is held for another conversation (2)" in reasons(bo, "outbound", "narrowed")[0]
        await anyio.sleep(600)
        began = anyio.current_time()
        await meet(ada, ["Bo"], WEEK[:4])
        assert anyio.current_time() - began < 20


@pytest.mark.parametrize("holds", [{"per_peer": "1h"}, {"total": "1h"}])
async def test_holds_are_capped(holds):
    async with Town("Bo", "Mara") as town:
        await town.join("Bo", policy=Policy.of(holds=holds))
        assert offers(await meet(await town.join("Mara"), ["Bo"], WEEK[:6])) == WEEK[:2]


async def test_a_hold_survives_a_restart_and_ends_with_its_conversation(tmp_path):
    async with Town("Ada", "Bo", "Mara") as town:
        ada, mara = await town.join("Ada"), await town.join("Mara", silent)
        async with town.harness("Bo", journal=tmp_path / "bo.db"):
            params = {"slots": WEEK[:1], "within": "1d"}
            stalled = await mara.start("group-meeting", roles={"invitees": ["Bo"]}, params=params)
            await anyio.sleep(5)
        await town.join("Bo", journal=tmp_path / "bo.db")
        assert (await meet(ada, ["Bo"], WEEK[:1])).end == "unbooked"
        await stalled.outcome()
        assert (await meet(ada, ["Bo"], WEEK[:1])).end == "booked"


@pytest.mark.parametrize("version", [1, 2])
async def test_a_professor_who_can_seat_nobody_says_so_without_an_approval(version):
    async with Town("Professor", "Student") as town:
        policy = Policy.of(version=version)
        professor = await town.join("Professor", policy=policy, approver=town.approver("Professor", False))
        await town.join("Student", free=[], policy=policy)
        outcome = await professor.run(
            "office-hours", roles={"students": ["Student"]}, params={"slots": WEEK[:2]}
        )
    assert (outcome.why, town.asked) == ("No student accepted a slot.", [])
