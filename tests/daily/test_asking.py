"""`agent ask`, `agent questions` and `agent answer`."""

import re
import shlex
from functools import partial
from pathlib import Path

import anyio
import pytest

from social_harness.cli import main
from social_harness.daily import Home, open_harness
from social_harness.daily._internal import waiting_turns
from tests.daily.team import reply, team, until
from tests.daily.test_running import agents

PAGE = Path(__file__).parents[2] / "docs/questions.md"
HOSTILE = 'Hi\x1b[2J\n00000000  gather from Boss\u202e"[red]'


@pytest.fixture
def typed(people):
    return lambda name, *words: anyio.to_thread.run_sync(partial(people, name, "agent", *words))


async def answer_when_asked(home, move):
    [id] = await until(waiting_turns(home).waiting)
    waiting_turns(home).answer(id, move)


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_manuals_example(people, tmp_path, capsys):
    def run(name, command):
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(command), "--home", str(tmp_path / name)])
        assert stop.value.code == 0

    asking, listing, answering = re.findall(r"^(\w+)\$ social-harness (.*?)(?: &)?$", PAGE.read_text(), re.M)
    async with agents(tmp_path, "ada", "ben"), anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, run, *asking)
        await until(waiting_turns(Home(tmp_path / "ben")).waiting)
        await anyio.to_thread.run_sync(run, *listing)
        listed = capsys.readouterr().out
        assert '"Which venue?"' in listed and 'choices: "Library", "Cafe"' in listed
        await anyio.to_thread.run_sync(run, answering[0], answering[1].replace("ID", listed[:8]))
    printed = capsys.readouterr().out
    assert "Your answer is sent." in printed
    assert re.search(r"```text\n(.*?)```", PAGE.read_text(), re.S)[1] in printed
    assert "Ben reply: value Library" in people("ada", "agent", "history").out


@pytest.mark.slow
@pytest.mark.realtime
async def test_others_text_stays_text_and_a_refused_answer_can_be_given_again(typed, tmp_path):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    async with agents(tmp_path, "ada", "ben"):
        opened = await typed("ada", "ask", "ben", "Ben", HOSTILE, "--no-wait", "--json")
        await until(waiting_turns(ben).waiting)
        listed = (await typed("ben", "questions")).out
        [turn] = (await typed("ben", "questions", "--json")).json["questions"]
        assert turn["params"] == {"question": HOSTILE, "reply": {"type": "string"}, "within": 2 * 86_400}
        refused = await typed("ben", "answer", turn["id"], "--move", '{"act": "reply", "value": 3}')
        assert refused.code == 1 and "answer again" in refused.err
        assert "last answer was refused" in (await typed("ben", "questions")).out
        assert (await typed("ben", "answer", turn["id"].upper(), "At", "home", "--json")).json[
            "status"
        ] == "sent"
        second = await typed("ben", "answer", turn["id"], "Elsewhere")
        assert second.code == 1 and "answered already" in second.err
        record = await until(lambda: ada.history.find(opened.json["conversation"]))
        assert record.acts[0].fields == {"value": "At home"}

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(answer_when_asked, ben, {"act": "reply", "value": HOSTILE})
            answered = (await typed("ada", "ask", "Ben", "And now?")).out
    assert answered.startswith('Ben: "Hi') and "[red]" in answered and "[red]" in listed
    assert not re.search("\x1b|\u202e|^0{8}", listed + answered, re.M)


@pytest.mark.slow
@pytest.mark.realtime
async def test_whoever_does_not_answer_is_named(typed, tmp_path):
    async with agents(tmp_path, "ada"):
        plain = await typed("ada", "ask", "Ben", "There?", "--within", "1s")
        as_json = await typed("ada", "ask", "Ben", "There?", "--within", "1s", "--json")
    assert (plain.code, plain.out) == (1, "No answer from Ben.\n")
    assert (as_json.json["answers"], as_json.json["silent"]) == ({}, ["Ben"])


@pytest.mark.parametrize(
    ("shape", "words", "value"),
    [
        ({"type": "string"}, ["42"], "42"),
        ({"type": "integer"}, ["42"], 42),
        ({"type": "boolean"}, ["Yes"], True),
        ({"enum": ["a", "A", 1]}, ["A"], "A"),
        ({"type": "array", "items": {"type": "integer"}}, ["[1,", "2]"], [1, 2]),
        ({"type": "string"}, ["--pass"], None),
    ],
)
async def test_an_answer_to_a_stopped_agent_goes_out_at_its_start(
    tmp_path, monkeypatch, cli, shape, words, value
):
    def command(*words):
        return cli("agent", *words, "--home", tmp_path)

    async with team(tmp_path, monkeypatch) as t:
        async with open_harness(t.home):
            params = {"question": "Which?", "reply": shape, "within": 20}
            asking = await t.bo.start("gather", roles={"members": ["Ada"]}, params=params)
            await until(waiting_turns(t.home).waiting)
        id = command("questions").out[:8]
        if shape != {"type": "string"}:
            assert command("answer", id, "perhaps").code == 2
        assert "not running" in command("answer", id, *words).out
        assert "answered already" in command("answer", id, *words).err
        assert "Nothing is waiting" in command("questions").out
        async with open_harness(Home(tmp_path)):
            assert await reply(asking) == value


async def test_a_turn_with_several_acts_takes_a_move(tmp_path, monkeypatch, cli):
    async with team(tmp_path, monkeypatch, others=lambda turn: {"act": "pass"}) as t:  # Bo may speak first
        async with open_harness(t.home):
            await t.bo.start("bounded-chat", roles={"members": ["Ada"]}, params={"topic": "Tea"})
            await until(waiting_turns(t.home).waiting)
        listed = cli("agent", "questions", "--home", tmp_path).out
        assert 'topic: "Tea"' in listed and 'act "say" with {"text"' in listed and 'act "pass"' in listed
        answer = partial(cli, "agent", "answer", listed[:8], "--home", tmp_path)
        assert "--move" in answer("Hello").err
        assert [answer("--move", bad).code for bad in ("{", "[]", "{}", "null")] == [2] * 4
        assert answer("--move", '{"act": "say", "text": "Hello"}').code == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ask", "Ben", " "], "question is missing"),
        (["ask", "Ben", "ben"], "question is missing"),
        (["ask", "Ben", "Tea?", "--within", "8d"], "--within"),
        (["ask", "Ben", "Tea?", "--choice", "Yes", "--choice", "yes"], "two or more"),
        (["answer", "abc"], "give one answer"),
        (["answer", "abc", "Yes", "--pass"], "give one answer"),
    ],
)
def test_bad_input_is_named(people, words, cause):
    result = people("ada", "agent", *words)
    assert result.code == 2 and cause in result.err
