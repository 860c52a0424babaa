"""Who plays a turn in a home: the calendar's rules, the model or the person."""

import pytest

from social_harness import Move, Norm
from social_harness.daily import open_harness
from social_harness.daily._internal import waiting_turns
from social_harness.scheduling._norms import _SCHEDULING
from tests.daily.team import ADAPTER, ask, asked, poll, reply, slots, team, until


async def answer_as_person(home, move):
    [id] = await until(waiting_turns(home).waiting)
    waiting_turns(home).answer(id, move)


@pytest.mark.parametrize(
    ("setting", "played"), [("", []), ('polls = "rule"', []), ('polls = "model"', ["group-meeting"])]
)
async def test_the_rules_answer_polls_beside_a_model(tmp_path, monkeypatch, setting, played):
    async with team(tmp_path, monkeypatch, ADAPTER, setting) as t, open_harness(t.home):
        assert (await poll(t.bo)).end == "booked"
        assert await reply(await ask(t.bo)) == "model"
    assert asked(t.home) == [*played, "gather"]


def test_every_bundled_norm_about_slots_is_the_rules_own():
    about_slots = {name for name in Norm.names() if {"slot", "slots"} & Norm.load(name).params.keys()}
    assert about_slots == set(_SCHEDULING) - {"meeting-notice"}


@pytest.mark.slow
async def test_a_peers_norm_with_a_bundled_name_goes_to_the_model(tmp_path, monkeypatch):
    text = Norm.load("group-meeting").text
    lookalike = Norm.parse(text.replace('within = "10m"', 'within = "11m"'))
    assert not lookalike.bundled
    policy = f'admission.norms = ["{lookalike.hash}"]'
    async with team(tmp_path, monkeypatch, ADAPTER, policy=policy) as t, open_harness(t.home):
        await poll(t.bo, lookalike)
    assert asked(t.home) == ["group-meeting"]


@pytest.mark.parametrize("brief", ["", "Late, please"])
async def test_a_conversation_with_a_brief_of_its_own_is_the_models(tmp_path, monkeypatch, brief):
    async with team(tmp_path, monkeypatch, ADAPTER, 'brief = "Be kind"') as t, open_harness(t.home) as ada:
        roles, params = {"invitees": ["Bo"]}, {"slots": slots()}
        assert (await ada.run("group-meeting", roles=roles, params=params, brief=brief)).end == "booked"
    assert asked(t.home) == (["group-meeting"] if brief else [])


async def test_an_agent_that_is_passed_in_gets_polls_and_is_not_relieved(tmp_path, monkeypatch):
    norms = []

    async def mine(turn):
        norms.append(turn.norm)
        if turn.norm == "gather":
            raise ConnectionError
        return Move("available", free=turn.options("available", "free")[:1])

    async with team(tmp_path, monkeypatch) as t, open_harness(t.home, mine):
        assert (await poll(t.bo)).end == "booked"
        assert await reply(await ask(t.bo, within="5s")) is None
    assert norms == ["group-meeting", "gather", "gather", "gather"]


@pytest.mark.parametrize("calendar", [True, False])
async def test_with_no_model_a_question_goes_to_the_person(tmp_path, monkeypatch, calendar):
    async with team(tmp_path, monkeypatch, calendar=calendar) as t, open_harness(t.home):
        asking = await ask(t.bo)
        await answer_as_person(t.home, {"act": "reply", "value": "The library"})
        assert await reply(asking) == "The library"


async def test_the_rules_still_play_what_they_can(tmp_path, monkeypatch):
    ours = Norm.parse(Norm.load("group-meeting").text.replace('"group-meeting"', '"team-poll"'))
    async with (
        team(tmp_path, monkeypatch, policy=f'admission.norms = ["{ours.hash}"]') as t,
        open_harness(t.home),
    ):
        assert (await t.bo.multicast(["Ada"], "Lunch is here")).values == {"Ada": "Received."}
        assert (await poll(t.bo, ours)).end == "booked"
        params = {"question": "Tea?", "reply": {"type": "string", "maxLength": 3}}
        asking = await t.bo.start("multicast", roles={"members": ["Ada"]}, params=params)
        await answer_as_person(t.home, {"act": "reply", "value": "Yes"})
        assert await reply(asking) == "Yes"


@pytest.mark.parametrize(("retries", "calls"), [(2, 2), (0, 1)])
async def test_a_turn_goes_to_the_person_if_the_model_fails(tmp_path, monkeypatch, retries, calls):
    async with (
        team(tmp_path, monkeypatch, ADAPTER, policy=f"budgets.retries = {retries}") as t,
        open_harness(t.home),
    ):
        asking = await ask(t.bo, "Fail")
        await answer_as_person(t.home, {"act": "reply", "value": "By hand"})
        assert await reply(asking) == "By hand"
    assert len(asked(t.home)) == calls


@pytest.mark.parametrize(
    ("settings", "calendar", "warning"),
    [
        ([ADAPTER], True, "no longer steers polls"),
        ([ADAPTER, 'polls = "rule"'], True, None),
        ([ADAPTER, 'polls = "model"'], True, None),
        ([ADAPTER], False, None),
        ([], True, "no model to read"),
    ],
)
async def test_a_brief_without_effect_is_named(tmp_path, monkeypatch, caplog, settings, calendar, warning):
    async with (
        team(tmp_path, monkeypatch, 'brief = "Mornings"', *settings, calendar=calendar) as t,
        open_harness(t.home),
    ):
        pass
    said = [message for message in caplog.messages if "`brief`" in message]
    assert [warning in message for message in said] == ([True] if warning else [])
