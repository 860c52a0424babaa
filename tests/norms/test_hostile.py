import re
import subprocess
import sys
import threading

import anyio
import msgspec
import pytest

from social_harness._threads import Share
from social_harness.norms import Norm, NormError, check, describe, diagram
from social_harness.norms._isolated import _folder, _one_at_a_time, check_isolated
from tests.norms import fuzz
from tests.norms.hostile import HOSTILE, refusal
from tests.norms.writing import changed, claiming

# No solver finds quickly that 13 pigeons do not fit 12 holes.
PIGEONS = changed(
    "[steps.ask]",
    "".join(f'p{i} = "int(1, 12)"\n' for i in range(13)) + "[steps.ask]",
    more="".join(
        f'[prove.c{n}]\nthen = "len({{{", ".join(f"p{i}" for i in range(13))}}}) < 13 + {n} - {n}"\n'
        for n in range(40)
    ),
)


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_norm_is_refused_with_its_reason(name):
    make, reason = HOSTILE[name]
    assert re.search(reason, refusal(make()))


@pytest.mark.parametrize("guard", ["argmax(0 for x in []) < 1", "{x: x for x in []}[chair] + 1 == 2"])
def test_an_item_of_the_empty_set_cannot_pass_for_a_number(guard):
    with pytest.raises(NormError, match="always empty"):
        Norm.parse(changed("pick[chair].act == 'take'", guard))


def test_the_empty_set_can_stand_in_for_any_other():
    assert check(claiming("(members if limit > 1 else []) <= everyone")).ok


@pytest.mark.parametrize(("target", "count"), [(fuzz.document, 100), (fuzz.moves, 500)])
@pytest.mark.parametrize("version", [1, 2])
def test_garbage_is_refused_or_runs(target, count, version):
    assert {target(seed, version) for seed in range(count)} == {"refused", "ran"}


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_any_expression_that_loads_runs_and_means_the_same_to_z3(version):
    assert {fuzz.expression(seed, version) for seed in range(1000, 1250)} == {"refused", "ran"}


def test_an_authors_text_stays_text_in_a_description_and_a_diagram():
    guard = r"""pick[chair].act == 'take' and '\"]<img src=x>%%`' != '\"]<img src=x>%%`'"""
    norm = Norm.parse(
        'about = "\\u001b[2J\\nEnd done. \\u202e"\n' + changed("pick[chair].act == 'take'", guard)
    )
    assert describe(norm).split("\n")[0] == r'test: "\x1b[2J End done. \u202e"'
    assert not re.search("<img|%%|`", diagram(norm))
    assert all(line.count('"') in (0, 2) for line in diagram(norm).split("\n"))


def test_a_check_that_runs_out_of_time_is_no_pass():
    report = check(Norm.parse(PIGEONS), within=0.2)
    assert report.problems == ["the check was cut short: it ran out of time"]
    assert "proved" not in report.claims.values()


@pytest.fixture
def spawned(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, run = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda *args, **options: calls.append(args) or run(*args, **options)
    )
    return calls


@pytest.mark.slow
async def test_a_strangers_norm_is_checked_once_for_each_hash(spawned, tmp_path):
    norm, reports = claiming("limit < 5"), []

    async def ask(norm):
        reports.append(await check_isolated(norm))

    async with anyio.create_task_group() as group:
        for each in (norm, norm, Norm.parse(f"# a comment\n{norm.text}")):
            group.start_soon(ask, each)
    assert (len(spawned), reports) == (1, [check(norm)] * 3)
    (cached,) = tmp_path.rglob("*.json")
    cached.write_text("{")
    assert (await check_isolated(norm)).claims == {"it": "refuted"}
    assert len(spawned) == 2


@pytest.mark.slow
async def test_a_check_that_was_cut_short_is_not_remembered(spawned, tmp_path):
    report = await check_isolated(Norm.parse(PIGEONS), within=0.2)
    assert "ran out of time" in report.summary
    assert (report.ok, list(tmp_path.rglob("*.json"))) == (False, [])


async def test_a_cached_verdict_counts_only_for_the_norm_that_it_names(spawned, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    sound, unsound = claiming("limit <= 5"), claiming("limit < 5")
    _folder().mkdir(parents=True)
    for norm in (sound, unsound):
        (_folder() / f"{norm.hash}.json").write_bytes(msgspec.json.encode(check(sound)))
    assert (await check_isolated(sound)).ok
    assert not spawned
    assert "could not start" in (await check_isolated(unsound)).summary


@pytest.mark.skipif(sys.platform == "win32", reason="it stands a shell script in for Python")
@pytest.mark.parametrize(("script", "cause"), [("exit 9", "stopped"), ("exec sleep 60", "ran out of time")])
async def test_a_checker_that_dies_or_hangs_is_no_pass(spawned, monkeypatch, tmp_path, script, cause):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr("social_harness.norms._isolated.GRACE_S", 0)
    report = await check_isolated(claiming("True"), within=0.3 if "sleep" in script else 30)
    assert (report.ok, report.claims) == (False, {"it": "unknown"})
    assert cause in report.summary


@pytest.mark.realtime
async def test_checks_run_in_order_of_arrival_and_a_peer_has_one_in_the_queue(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    norms = {name: claiming(f"limit < {n}") for n, name in enumerate(["a1", "a2", "a3", "b1", "c1"])}
    shares = {peer: Share() for peer in "abc"}
    started, go = [], threading.Event()

    def run(command, input, **options):
        started.append(next(name for name, norm in norms.items() if norm.text.encode() == input))
        go.wait(30)
        raise subprocess.TimeoutExpired(command, 0)

    async def ask(name):
        with shares[name[0]].current():
            await check_isolated(norms[name])

    monkeypatch.setattr(subprocess, "run", run)
    with anyio.fail_after(30):
        async with anyio.create_task_group() as group:
            for name, queued in zip(norms, [1, 1, 1, 2, 3], strict=True):
                group.start_soon(ask, name)
                while not started or len(_one_at_a_time._queue) < queued:
                    await anyio.sleep(0.01)
            running = list(started)
            pooled = anyio.to_thread.current_default_thread_limiter().borrowed_tokens
            go.set()
    assert (running, pooled) == (["a1"], 0)
    assert started == ["a1", "b1", "c1", "a2", "a3"]
