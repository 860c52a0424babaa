"""No peer takes another's threads or room by way of an adapter or a screen."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import anyio
import pytest

from social_harness import Harness, Identity, Policy, Relay, adapters
from social_harness._threads import Share, Threads
from social_harness.adapters import _frameworks, _mcp_inbox
from social_harness.models import ExampleScreen
from tests.adapters.test_answers import MOVE, TEXT, turn


@pytest.fixture
def share():
    """A share that notes the calls which its threads are given."""
    share = Share()
    share.callbacks = Mock(wraps=Threads(1))
    return share


async def test_crewai_runs_in_the_share_of_the_peer(share, monkeypatch):
    crew = Mock()
    player = crew.model_copy().copy()
    player.kickoff().raw = TEXT
    player.llm._token_usage = {}
    player.llm.get_token_usage_summary.return_value = SimpleNamespace(prompt_tokens=0, completion_tokens=0)
    stand_in = SimpleNamespace(Agent=Mock, no_spreadsheet_urls=nullcontext)
    for module in ("crewai", "crewai.agent.spreadsheet_inputs"):
        monkeypatch.setitem(sys.modules, module, stand_in)
    monkeypatch.setattr(_frameworks, "require", Mock())
    with share.current():
        assert await adapters.crewai(crew)(turn()) == MOVE
    share.callbacks.run.assert_called_once()


async def test_the_example_screen_runs_in_the_share_of_the_peer(share):
    screen = object.__new__(ExampleScreen)  # a blank text needs no model
    with share.current():
        assert (await screen("", "")).allowed
    share.callbacks.run.assert_called_once()


@pytest.mark.parametrize("flood", ["declined", "strangers", "large"])
async def test_a_flood_does_not_push_out_an_outcome_that_waits_for_the_host(flood, monkeypatch):
    monkeypatch.setattr(_mcp_inbox, "OUTCOMES_MAX", 6)
    monkeypatch.setattr(_mcp_inbox, "OUTCOME_UNIT_BYTES", 1000)
    relay, ada, bo = Relay(), Identity.generate("Ada"), Identity.generate("Bo")
    inbox = _mcp_inbox.HostInbox()

    async def ask(opener, question="?"):
        async with Harness(opener, relay=relay, contacts=[bo]) as harness:
            outcome = await harness.run("gather", roles={"members": [bo]}, params={"question": question})
        await anyio.sleep(60)
        return outcome.id

    policy = Policy.of(unsafe_allow_all=flood != "declined")
    async with (
        Harness(bo, relay=relay, contacts=[ada], policy=policy) as harness,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(inbox.collect, harness)
        real = await ask(ada)
        questions = ["Tea? " * 300] * 3 if flood == "large" else ["?"] * 7
        others = [await ask(Identity.generate("Eve"), question) for question in questions]
        tasks.cancel_scope.cancel()
    assert (await inbox.next(""))["conversation"] == real
    assert others[0] not in inbox.outcomes
    assert others[-1] in inbox.outcomes
