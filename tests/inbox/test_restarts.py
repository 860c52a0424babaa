"""Whatever waits is still there after the inbox or the agent has stopped, however it stopped."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import anyio
import pytest

from social_harness._clock import now
from social_harness._times import moment
from social_harness.daily import Home
from social_harness.daily._internal import waiting_turns
from tests.daily.guests import booked
from tests.daily.test_running import agents, finished, until
from tests.inbox.conftest import options, visiting, words

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


@contextmanager
def agent_process(home, stopped_by):
    with subprocess.Popen(
        [sys.executable, "-m", "social_harness", "agent", "run", "--home", home.path]
    ) as run:
        try:
            yield
        finally:
            run.send_signal(stopped_by)


async def listed(home):
    """The links on the front page of an inbox that has just started."""
    async with visiting(home) as visitor:
        return sorted(re.findall(r'href="(/(?:approvals|turns)/[\w-]+)', (await visitor.get("/")).text))


@pytest.mark.parametrize("stopped_by", [signal.SIGTERM, signal.SIGKILL])
async def test_what_waits_outlives_a_restart_and_can_be_answered_meanwhile(type_, tmp_path, stopped_by):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    async with agents(tmp_path, "ada"):
        with agent_process(ben, stopped_by):
            meeting = await type_("ada", "agent meet Ben --no-wait --json")
            first, second = [
                await type_("ada", f"agent ask Ben {q} --no-wait --json") for q in ("Tea?", "Cake?")
            ]
            await until(lambda: ben.approvals.waiting() and len(waiting_turns(ben).waiting()) == 2)
            before = await listed(ben)
        assert len(before) == 3 and await listed(ben) == before
        [request] = ben.approvals.waiting().values()
        assert (
            min(request.expires, *(turn.deadline for turn in waiting_turns(ben).waiting().values()))
            > now() + 86_400
        )

        tea, cake = (
            next(each for each in before if asked.json["conversation"] in each) for asked in (first, second)
        )
        async with visiting(ben) as visitor:
            page = await visitor.get(before[0])
            assert "It is not running" in words(page)
            time = options(page, "times")[-1]
            await visitor.send_form(before[0], {"decision": "approve", "times": [time]})
            await visitor.send_form(tea, {"act": "reply", "reply/value": "Yes"})

        with agent_process(ben, signal.SIGTERM):
            assert (await finished(ada, first)).acts[0].fields == {"value": "Yes"}
            assert (await finished(ada, meeting)).end == "booked"
            await anyio.sleep(0.3)
            assert await listed(ben) == [cake]
            async with visiting(ben) as visitor:
                await visitor.send_form(cake, {"act": "reply", "reply/value": "No"})
            assert (await finished(ada, second)).acts[0].fields == {"value": "No"}
    assert [event.start for home in (ada, ben) for event in booked(home)] == [moment(time.strip('"'))] * 2
    assert [record.kind for record in ben.history].count("asked") == 1
