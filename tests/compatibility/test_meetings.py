"""A negotiation with a member who runs the first release falls back to the polls that it knows."""

import anyio
import pytest

from social_harness.scheduling import arrange, cancel, move
from tests.compatibility import parts
from tests.compatibility.parts import DAY, Member

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

MARCH = "2030-03-01", "2030-04-01"
HOUR = "2030-03-05 09:00", "2030-03-05 10:00"


def times(member):
    return [f"{event.start:%d %H:%M}" for event in member.calendar.events(*MARCH)]


@pytest.mark.parametrize("optional", [[], ["Ned"]])
async def test_a_released_invitee_is_booked_moved_and_cancelled(released, today, folder, optional):
    nan, ned, seen = Member(folder, "Nan"), Member(folder, "Ned"), []

    async def attend(url):
        seen.extend(
            await released.run(parts.attend, folder=folder, url=url, name="Ola", until="meeting-notice")
        )

    async with (
        today.relay() as url,
        nan.harness(url) as hers,
        ned.harness(url),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(attend, url)
        outcome = await arrange(hers, nan.calendar, ["Ola", "Ned"], *HOUR, optional=optional, weeks=2)
        assert (outcome.norm, outcome.end) == ("group-meeting", "booked") and "older release" in outcome.why
        assert times(nan) == times(ned) == ["05 09:00", "12 09:00"]
        [first] = nan.calendar.events(*DAY)
        outcome = await move(hers, nan.calendar, first, "2030-03-06 11:00", "2030-03-06 12:00")
        assert (outcome.norm, outcome.end) == ("reschedule", "moved")
        await cancel(hers, nan.calendar, *nan.calendar.events(*MARCH))
    assert ["ended", ["06 11:00", "12 09:00"]] in seen and seen[-1] == ["ended", []]
    assert times(nan) == times(ned) == []


async def test_a_released_invitee_who_is_optional_is_not_left_out(released, today, folder):
    nan, ned = Member(folder, "Nan"), Member(folder, "Ned")
    async with (
        today.relay() as url,
        nan.harness(url) as hers,
        ned.harness(url),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(
            lambda: released.run(parts.attend, folder=folder, url=url, name="Ola", until="group-meeting")
        )
        await arrange(hers, nan.calendar, ["Ned"], *HOUR, optional=["Ola"])
    assert times(nan) == times(ned) == times(Member(folder, "Ola")) == ["05 09:00"]
