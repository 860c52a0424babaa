"""A host writes, checks and repairs a norm through the official client. Only its principal can accept it."""

import re
import subprocess
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
import yaml

from social_harness import InputError, Move, Norm, Policy, adapters
from social_harness.norms import check
from tests.adapters.meetings import call
from tests.adapters.runtimes import need
from tests.adapters.test_mcp import error
from tests.firewall.town import Town
from tests.norms.hostile import HOSTILE
from tests.norms.test_hostile import PIGEONS
from tests.runtime.society import Ledger

SKILL = adapters.McpHost.norm_skill()
EXAMPLES = re.findall(r"^```toml\n(.*?)^```$", SKILL, re.MULTILINE | re.DOTALL)
OUTING, REPAIR = EXAMPLES
CHAT = re.sub(r"agreed = \[.*\]", "agreed = []", OUTING).partition("[prove")[0]  # it has no effects
VENUES = {"venues": ["Park", "Hall"]}


@asynccontextmanager
async def hosting(says_yes=False, serving=(), **admission):
    """A client that acts for Ada, and Bo's harness, which takes part in anything."""
    need("mcp")
    from mcp import Client

    async def guest(turn):
        return Move("join", venue="Hall")

    host, policy = adapters.McpHost(), Policy.of(version=2, admission=admission, limits=[{"do": "attend"}])
    async with Town("Ada", "Bo") as town:
        approver = town.approver("Ada", says_yes)
        ada = await town.join("Ada", host, policy=policy, effects=[Ledger("attend")], approver=approver)
        town.bo = await town.join("Bo", guest, policy=Policy.of(version=2, unsafe_allow_all=True))
        async with host.serve(ada, norms=serving) as server, Client(server) as client:
            yield client, town


def opening(text):
    return {"norm": text, "roles": {"guests": "Bo"}, "params": VENUES}


@pytest.mark.parametrize(
    "path", sorted(Path(adapters.__file__).parent.rglob("SKILL.md")), ids=lambda path: path.parent.name
)
def test_a_skill_has_the_standard_front_matter(path):
    _, front, body = path.read_text().split("---\n", 2)
    fields = yaml.safe_load(front)
    assert fields.keys() == {"name", "description"}
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"]) and len(fields["name"]) <= 64
    assert path.parent.name in (fields["name"], "adapters")
    assert 0 < len(fields["description"]) <= 1024
    assert len(body.splitlines()) < 500


def test_the_command_prints_the_skill(cli):
    assert cli("mcp", "--norm-skill").out == SKILL
    assert cli("mcp", "--norm-skill", "--skill").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: Norm.parse(text).name)
def test_the_skills_examples_are_proved(text):
    report = check(Norm.parse(text))
    assert (report.ok, report.notes) == (True, []) and report.claims


@pytest.mark.slow
async def test_a_host_reads_the_skill_repairs_a_norm_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    async with hosting() as (client, _):
        listed = (await call(client, "list_norms"))["norms"]
        assert "read_norm_skill" in client.instructions
        assert await call(client, "read_norm_skill") == {"skill": SKILL}

        misspelt = await error(client, "check_norm", text=OUTING.replace("one_of(venues)", "one_of(venus)"))
        line = 1 + next(at for at, each in enumerate(OUTING.splitlines()) if "one_of(venues)" in each)
        assert f"text:{line}: in steps.vote.acts.join.fields.venue" in misspelt
        assert "did you mean 'venues'?" in misspelt

        careless = await call(client, "check_norm", text=OUTING.replace("== 'join'", "!= 'decline'"))
        assert not careless["ok"]
        assert "without the consent `vote.join`" in str(careless["report"])
        assert "guest1 is silent" in str(careless["report"])

        sound = await call(client, "check_norm", text=OUTING)
        assert (sound["ok"], sound["hash"]) == (True, Norm.parse(OUTING).hash)
        sample = await call(client, "simulate_norm", text=OUTING, end="dropped", members=2)
        assert {"members: host, guest1, guest2", "-> dropped"} <= set(sample["run"])
        crowd = OUTING.replace("len(venues) >= 1", "len(guests) > 3")
        sample = await call(client, "simulate_norm", text=crowd)
        assert (sample["found"], sample["run"][1]) == (False, "It opens only if len(guests) > 3")

        assert (await call(client, "list_norms"))["norms"] == listed
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("text", [OUTING, CHAT], ids=["with effects", "without"])
async def test_a_host_cannot_open_its_own_norm_although_it_is_proved(text):
    async with hosting(says_yes=True) as (client, town):
        proved = await call(client, "check_norm", text=text)
        assert proved["ok"]
        for norm in (text, text.replace('"outing"', '"gather"'), "outing", proved["hash"]):
            assert "only your person" in await error(client, "open_conversation", **opening(norm))
        await anyio.sleep(1)
        assert town.bo.firewall.verdicts() == []


@pytest.mark.slow
async def test_a_host_opens_a_norm_that_its_principal_has_accepted_but_never_supplies_the_text(cli):
    Path("outing.toml").write_text(OUTING)
    accepted = cli("norm", "show", "outing.toml").out.split()[-1]
    async with hosting(norms=[accepted], serving=["outing.toml"]) as (client, _):
        assert (await call(client, "list_norms"))["norms"][-1]["name"] == "outing"
        commented = f"# a secret\n{OUTING}"  # it has the same hash
        assert "there is no norm" in await error(client, "open_conversation", **opening(commented))
        await call(client, "open_conversation", **opening("outing"))
        assert (await call(client, "wait_for_turn"))["end"] == "agreed"


@pytest.mark.slow
async def test_a_host_plays_with_decimals_and_records():
    need("mcp")
    from mcp import Client

    async def fitter(turn):
        lines = [{"what": "Tap", "count": 3, "price": "19.99"}]
        return Move("offer", lines=lines) if turn.step == "quote" else Move("accept")

    host, norm = adapters.McpHost(), Norm.parse(REPAIR)
    limits = [{"do": "pay", "arg": "amount", "each": 59.97}]
    options = {"policy": Policy.of(version=2, admission={"norms": [norm.hash]}, limits=limits)}
    async with Town("Ada", "Bo") as town:
        ada = await town.join("Ada", host, effects=[Ledger("pay")], **options)
        await town.join("Bo", fitter, **options)
        async with host.serve(ada, norms=[norm]) as server, Client(server) as client:
            assert "Line(count=" in str(await call(client, "simulate_norm", text=REPAIR, members=1))
            assert "price" in (await call(client, "list_norms"))["norms"][-1]["types"]["Line"]
            await call(
                client, "open_conversation", norm="repair", roles={"fitters": "Bo"}, params={"job": "A leak"}
            )
            for move in {"act": "choose", "fitter": "Bo"}, {"act": "place", "total": 59.97}:
                turn = await call(client, "wait_for_turn")
                assert "19.99" in turn["prompt"]
                assert await call(client, "submit_move", turn=turn["turn"], move=move) == {
                    "status": "accepted"
                }
            await anyio.sleep(86_400)
            outcome = await call(client, "wait_for_turn")
    assert outcome["history"][0]["fields"]["lines"] == [{"what": "Tap", "count": 3, "price": "19.99"}]
    assert (outcome["effects"][0]["args"]["amount"], outcome["effects"][0]["status"]) == ("59.97", "applied")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("serving", "cause"),
    [
        ([Norm.parse(CHAT)], f"list {Norm.parse(CHAT).hash} in"),
        ([Norm.parse(OUTING.replace('"outing"', '"Gather"'))], "two norms have the name"),
        ("outing.toml", "in brackets"),
    ],
    ids=["unlisted", "name taken", "no list"],
)
async def test_a_norm_is_served_only_if_the_policy_lists_it_and_its_name_is_free(serving, cause):
    with pytest.raises(InputError, match=cause):
        async with hosting(serving=serving):
            pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "options", "status", "questions"),
    [
        (OUTING, {}, "declined", 1),
        (OUTING, {"says_yes": True}, "your turn", 1),
        (CHAT, {"unknown_norms": "refuse"}, "declined", 0),
        (
            CHAT,
            {},
            "your turn",
            0,
        ),  # by default the policy admits any contact's proved norm that has no effects
    ],
    ids=["no", "yes", "refused", "harmless"],
)
async def test_a_host_cannot_join_its_own_norm_by_having_a_peer_open_it(text, options, status, questions):
    async with hosting(**options) as (client, town):
        assert (await call(client, "check_norm", text=text))["ok"]
        await town.bo.start(Norm.parse(text), roles={"guests": ["Ada"]}, params=VENUES)
        assert ((await call(client, "wait_for_turn"))["status"], len(town.asked)) == (status, questions)


@pytest.mark.slow
async def test_bad_text_gets_its_cause_and_is_never_taken_for_a_path():
    for name in ("outing.toml", "a=b.toml"):
        Path(name).write_text(OUTING)
    async with hosting(norms=[Norm.parse(OUTING).hash]) as (client, _):
        assert "there is no norm" in await error(client, "open_conversation", **opening("outing.toml"))
        for tool in ("check_norm", "simulate_norm"):
            for text in ("outing.toml", "gather", ""):
                assert "is not the text of a norm" in await error(client, tool, text=text)
            assert "TOML" in await error(client, tool, text="a=b.toml")
            assert "at most 32,768 bytes" in await error(client, tool, text=OUTING + "#" * 40_000)
            assert "\x1b" not in await error(client, tool, text=f'"\\u001b[2J" = 1\n{OUTING}')
        assert "did you mean 'agreed'" in await error(client, "simulate_norm", text=OUTING, end="agred")
        assert "from 1 to 12" in await error(client, "simulate_norm", text=OUTING, members=10**6)


@pytest.mark.slow
async def test_a_hostile_norm_gets_a_short_answer():
    async with hosting() as (client, _):
        for name, (make, _) in HOSTILE.items():
            answer = (await client.call_tool("check_norm", {"text": make()})).content[0].text
            assert len(answer) < 2000, name
            assert re.search(r'text:|limit|"ok":', answer), name


@pytest.mark.slow
async def test_a_long_report_is_cut():
    effects = '{ do = "attend", who = "host" },' * 300  # each gets a note, since it names no consent
    async with hosting() as (client, _):
        result = await call(client, "check_norm", text=CHAT.replace("agreed = []", f"agreed = [{effects}]"))
    assert "left out" in result["report"][-1]
    assert sum(map(len, result["report"][:-1])) <= 20_000


@pytest.mark.slow
async def test_a_norm_that_is_too_hard_is_cut_short(monkeypatch, tmp_path):
    monkeypatch.setattr("social_harness.adapters._norm_tools.CHECK_S", 0.2)
    async with hosting() as (client, _):
        result = await call(client, "check_norm", text=PIGEONS)
        assert not result["ok"] and "it ran out of time" in str(result["report"])
        monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
        assert "cut short" in await error(client, "simulate_norm", text=OUTING)


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_server_answers_during_a_check_and_runs_one_at_a_time(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("social_harness.adapters._norm_tools.WAIT_S_MAX", 1)
    started, go = [], threading.Event()

    def hang(command, **options):
        started.append(command)
        go.wait(30)
        raise subprocess.TimeoutExpired(command, 0)

    async def ask(tool):
        assert "try again" in await error(client, tool, text=OUTING)

    async with hosting() as (client, _):
        monkeypatch.setattr(subprocess, "run", hang)
        try:
            with anyio.fail_after(20):
                async with anyio.create_task_group() as tasks:
                    for tool in ("check_norm", "simulate_norm") * 3:
                        tasks.start_soon(ask, tool)
                    while not started:
                        await anyio.sleep(0.01)
                    assert (await call(client, "list_norms"))["contacts"]
        finally:
            go.set()
    assert len(started) == 1
