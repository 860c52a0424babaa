"""Agents run in this process over a real socket, while commands are typed in a thread."""

import json
import re
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import date, timedelta

import anyio
import pytest

from social_harness import InputError, Principal
from social_harness.daily import Home, open_harness
from social_harness.messaging import Relay, serve
from tests.calendars.server import radicale
from tests.calendars.server import request as dav
from tests.models.endpoint import endpoint, says

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


@asynccontextmanager
async def agents(folder, *names):
    async with AsyncExitStack() as stack:
        relay = stack.enter_context(closing(Relay()))
        url = await stack.enter_async_context(serve(relay, "127.0.0.1:0"))
        for path in folder.glob("*/agent.toml"):
            path.write_text(re.sub(r'ws://[^"]*', url, path.read_text()))
        for name in names:
            await stack.enter_async_context(open_harness(Home(folder / name)))
        with anyio.fail_after(60):
            yield


async def until(found):
    while not (result := found()):
        await anyio.sleep(0.02)
    return result


async def request(home):
    return next(iter(await until(home.approvals.waiting)))


async def finished(home, opened):
    return await until(lambda: home.history.find(opened.json["conversation"]))


def meetings(tmp_path):
    window = date.today(), date.today() + timedelta(days=10)
    return [[e.start for e in Home(tmp_path / name).calendar().events(*window)] for name in ("ada", "ben")]


@pytest.mark.parametrize("version", [1, 2])
async def test_meet_move_and_cancel(type_, tmp_path, version):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    (ada.path / "policy.toml").write_text(f"version = {version}\napprovals.commitments = true")
    (ben.path / "policy.toml").write_text(f"version = {version}")
    async with agents(tmp_path, "ada", "ben"):
        first = (await type_("ada", "agent meet ben --title Sync --json")).json["conversation"]
        before = meetings(tmp_path)
        await until(lambda: ben.history.find(first))
        assert "only its organiser" in (await type_("ben", f"agent cancel {first}")).err
        second = (await type_("ada", f"agent move {first[:8]} --json")).json["conversation"]
        [ours], [theirs] = meetings(tmp_path)
        assert ours == theirs != before[0][0]
        assert "no longer" in (await type_("ada", f"agent move {first[:8]}")).err
        opened = await type_("ada", f"agent cancel {second[:8]} --no-wait --json")
        waiting = await request(ada)
        assert "too short" in (await type_("ada", f"approvals deny {waiting[:7]}")).err
        assert "Granted" in (await type_("ada", f"approvals grant {waiting[:8]}")).out
        assert (await finished(ada, opened)).end == "cancelled"
    assert meetings(tmp_path) == [[], []]


@pytest.mark.parametrize("released", [False, True])
async def test_each_change_is_put_to_the_invitee_in_a_sentence(type_, tmp_path, caplog, released):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    for home in (ada, ben) if released else ():  # as the first release wrote it
        (home.path / "policy.toml").write_text("version = 1\n\n[approvals]\ncommitments = true\n")
    assert ben.policy().version == (1 if released else 2)
    asked = []

    async def granted(command, *approvers):
        opened = await type_("ada", f"agent {command} --no-wait --json")
        for home in approvers:
            id = await request(home)
            asked.append(" ".join((await type_(home.path.name, "approvals list")).out.split()))
            await type_(home.path.name, f"approvals grant {id}")
        await finished(ben, opened)
        return (await finished(ada, opened)).conversation

    async with agents(tmp_path, "ada", "ben"):
        booked = await granted("meet Ben --title Sync", ben)
        before = meetings(tmp_path)
        moved = await granted(f"move {booked}", ben)
        [ours], [theirs] = meetings(tmp_path)
        assert ours == theirs != before[0][0]
        await granted(f"cancel {moved}", ada, ben)
    assert meetings(tmp_path) == [[], []] and "policy:" not in caplog.text
    meet, move, cancel, release = asked
    assert "the meeting that Ada opened" in meet and "commits you to book" in meet and "Sync" in meet
    assert re.search(r"\d\d:\d\d or \d\d:\d\d CES?T; or ", meet)
    assert "commits you to book" in move and "and release" in move
    assert "that you opened" in cancel and "commits you to release" in release


async def test_a_denial_books_nothing_and_others_text_stays_text(type_, tmp_path):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    async with agents(tmp_path, "ada", "ben"):
        opened = await type_("ada", "agent meet Ben --title \x1b[2J[red]Hi --no-wait --json")
        id = await request(ben)
        listed = (await type_("ben", "approvals list")).out
        assert "Ada" in listed and "[red]Hi" in listed and re.search(r"\d\d:\d\d CES?T", listed)
        with pytest.raises(InputError, match="another principal"):
            ben.approvals.grant(id, Principal.generate("Ben"))
        await type_("ben", f"approvals deny {id}")
        assert (await finished(ada, opened)).end == "unbooked"
        await finished(ben, opened)
    history = (await type_("ben", "agent history")).out
    assert f"You denied {id}" in history and "\x1b" not in history + listed
    assert history.count("Waiting for approval") == 1 and meetings(tmp_path) == [[], []]


async def test_a_running_agent_follows_its_contacts(type_, tmp_path):
    async with agents(tmp_path, "ada", "ben"):
        await type_("ben", "contacts remove Ada")
        assert "not a contact" in (await type_("ben", "agent meet Ada")).err
        result = await type_("ada", "agent meet Ben")
        assert result.code == 1 and "unbooked" in result.out
        await until(lambda: len(list(Home(tmp_path / "ben").history)) == 2)
        assert "running already" in (await type_("ben", "agent run")).err
    history = (await type_("ben", "agent history")).out
    assert "admission refused" in history and "'Ada' is not a contact\n" in history


async def test_an_adapter_answers_and_any_norm_can_be_opened(type_, tmp_path):
    config = tmp_path / "ben/agent.toml"
    config.write_text('adapter = "mine.py:agent"\nbrief = "Paris"\n' + config.read_text())
    (tmp_path / "ben/mine.py").write_text(
        "def agent(turn):\n    return {'act': 'reply', 'value': turn.brief}\n"
    )
    async with agents(tmp_path, "ada", "ben"):
        result = await type_(
            "ada", "agent open gather --role members=Ben --param question=Where? --param within=9"
        )
    assert result.code == 0 and "Ben reply: value Paris" in result.out


async def test_a_request_is_put_again_after_a_restart(type_, tmp_path):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    async with agents(tmp_path, "ada"):
        opened = await type_("ada", "agent meet Ben --no-wait --json")
        async with open_harness(Home(ben.path)):
            await request(ben)
        with (ben.path / "history.jsonl").open("a") as history:
            history.write('{"version":1,"item":{"at":')  # as a crash would leave it
        async with open_harness(Home(ben.path)):
            ben.approvals.grant(await request(ben), ben.principal())
            assert (await finished(ben, opened)).end == (await finished(ada, opened)).end == "booked"
    assert [len(each) for each in meetings(tmp_path)] == [1, 1]


@pytest.mark.slow
async def test_a_model_books_into_a_caldav_calendar(type_, tmp_path, monkeypatch):
    def last_slot(asked):
        slots = re.findall(r"\d{4}-\d\d-\d\dT[\d:]+Z", json.dumps(asked["response_format"]))
        return says({"move": {"act": "available", "free": [max(slots)], "note": ""}})

    monkeypatch.setenv("DAV_PASSWORD", "secret")
    (tmp_path / "ben/policy.toml").write_text("")
    with radicale(tmp_path, "ben") as url, endpoint(last_slot) as model:
        dav("MKCALENDAR", f"{url}/ben/work/", "ben")
        config = tmp_path / "ben/agent.toml"
        server = f'url = "{url}"\nusername = "ben"\npassword_env = "DAV_PASSWORD"'
        settings = config.read_text().replace('file = "calendar.ics"', server)
        config.write_text(
            f'polls = "model"\n{settings}[model]\nname = "scripted"\nbase_url = "{model.url}"\n'
        )
        async with agents(tmp_path, "ada", "ben"):
            assert "Ben reports book applied" in (await type_("ada", "agent meet Ben --title Sync")).out
        assert "SUMMARY:Sync" in dav("GET", f"{url}/ben/work/", "ben").text and len(model.requests) == 1
