"""The release cannot see a stand-in's mark, and so has nothing to do with its card."""

import anyio
import pytest

from social_harness import Harness, Identity, Refused
from social_harness.identity._internal import stand_in
from tests.compatibility import parts
from tests.compatibility.parts import Member

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


async def dana(folder):
    return await stand_in(Identity.load(folder / "Nan.key"), "dana", "Dana")


async def test_a_released_member_is_silent_in_a_conversation_with_a_stand_in_and_goes_on(
    released, today, folder
):
    guest, results = await dana(folder), {}

    async def ola(url):
        results.update(await released.run(parts.answer, folder=folder, url=url, name="Ola", count=1))

    async with (
        today.relay() as url,
        anyio.create_task_group() as tasks,
        Member(folder, "Nan").harness(url) as nan,
    ):
        tasks.start_soon(ola, url)
        together = await nan.gather(["Ola", guest], "Both of you?", within=3)
        assert (await nan.gather(["Ola"], "Only you?")).values == {"Ola": "from Ola"}
    assert "Ola" in together.silent
    assert together.outcome.declined == []
    assert ["Only you?" in prompt for prompt in results["prompts"]] == [True]
    assert b'"version":2' in next(together.outcome.transcript.lines()), "or the release would call it unsound"


async def test_a_released_relay_refuses_a_stand_in(released, folder):
    guest = await dana(folder)
    async with released.relay() as url, Member(folder, "Nan").harness(url) as nan:
        with pytest.raises(Refused, match="unknown field `host`"):
            await nan.gather([guest], "Well?")
        with pytest.raises(Refused, match="unknown field `host`"):
            await Harness(guest, relay=url).open()
