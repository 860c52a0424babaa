"""Audits of long files and of folders: reading ahead and using more processes must change no result."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pytest

import social_harness
from social_harness import Contacts, InputError, audit
from social_harness._bench.overhead._work import long_transcript
from social_harness._conversation import Act
from social_harness.institutions import review, to_html
from social_harness.institutions._audit import _cores
from tests.audit.test_audit import changed, recorded
from tests.institutions.table import SLOTS, Table
from tests.runtime.society import people

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(social_harness.__file__).parents[1])}


@cache
def long_lines():
    return [line.decode() for line in long_transcript(4, 200).lines()]


@pytest.fixture
def folder(tmp_path):
    """Sound, forked, faulty, unsound and cut-off transcripts, and the contacts of some of their members."""
    ada, bo, cy = people(3)
    one = Table(ada, "group-meeting", {"invitees": [bo, cy]}, {"slots": SLOTS})
    other = one.branch()
    one.act(bo, "available", free=SLOTS[:1])
    other.act(bo, "available", free=SLOTS[1:])
    other.say(cy, Act("gloat"))
    (path := tmp_path / "transcripts").mkdir()
    one.finish().transcript().save(path / "fork-1.jsonl", reveal=True)
    other.finish().transcript().save(path / "fork-2.jsonl", reveal=True)
    lines = long_lines()
    files = {"gather": recorded("gather")[1], "long": lines, "cut": lines[:50], "gap": lines[:9] + lines[10:]}
    for name, some in files.items():
        (path / f"{name}.jsonl").write_text("".join(some))
    Contacts({"Our Ada": ada, "Cy": bo}).save(tmp_path / "contacts.toml")
    return path


@pytest.fixture
def started(monkeypatch):
    """The helpers that get started, on three cores where any two files are worth one."""
    processes, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1]
    )
    monkeypatch.setattr(_cores, "usable_cores", lambda: 3)
    monkeypatch.setattr(_cores, "BYTES_FOR_A_PROCESS", 1)
    return processes


@pytest.fixture
def only_helpers(started, monkeypatch):
    """This process takes no file from the queue. Lists those that it audits all the same."""
    taken, here, opened = _cores._taken, [], Path.open

    def waits(jobs):
        if threading.current_thread().name != "social-harness audit":
            while jobs and any(process.poll() is None for process in started):
                time.sleep(0.01)
        return taken(jobs)

    monkeypatch.setattr(_cores, "_taken", waits)
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: here.append(path.name) or opened(path, *a, **k))
    return here


def summary(result):
    audits = [(copy.source, asdict(copy.audit)) for copy in result.copies]
    return audits, result.findings, [each.id for each in result.evidence], to_html(result)


@pytest.mark.parametrize("seq", [1, 2, 60, 70, 130, 204])
def test_a_bad_signature_is_found_wherever_it_is_in_a_batch(seq, tmp_path):
    lines = list(long_lines())
    signature = json.loads(lines[seq])["entry"]["signature"]  # of the entry before
    lines[seq + 1] = changed(lines[seq + 1], ("entry", "signature"), signature)
    (path := tmp_path / "bad.jsonl").write_text("".join(lines))
    report = audit(path)
    assert (report.sound, report.entries, report.findings[0].entry) == (False, seq, seq)
    assert report.findings[0].why == "the entry's signature does not verify"


@pytest.mark.parametrize("later", ["{]\n", "x" * (9 << 20)], ids=["malformed", "endless"])
def test_what_is_read_ahead_does_not_hide_an_earlier_fault(later, tmp_path):
    lines = long_lines()
    (path := tmp_path / "bad.jsonl").write_text("".join([*lines[:5], *lines[6:9], later]))
    assert [(found.kind, found.entry) for found in audit(path).findings] == [("unsound", 4)]


@pytest.mark.slow
def test_helpers_give_what_one_process_gives(folder, request):
    contacts = Contacts.load(folder.parent / "contacts.toml")
    alone = review(folder, contacts=contacts)
    assert {found.charge for found in alone.findings} == {"fork", "two answers"} and not alone.trusted
    here, started = request.getfixturevalue("only_helpers"), request.getfixturevalue("started")
    shared = review(folder, contacts=contacts)
    assert not [name for name in here if name.endswith(".jsonl")]
    assert summary(shared) == summary(alone)
    assert all(copy.replay.audit is copy.audit for copy in shared.copies)
    assert len(started) == 2 and all(process.returncode is not None for process in started)


@pytest.mark.slow
def test_a_file_that_a_helper_cannot_audit_gets_its_error_here(folder, only_helpers):
    (folder / "diary.jsonl").write_text("Dear diary\n")
    with pytest.raises(InputError, match=r"diary\.jsonl:1: this is not a transcript"):
        review(folder)
    assert {name for name in only_helpers if name.endswith(".jsonl")} == {"diary.jsonl"}


@pytest.mark.parametrize(
    "program",
    ["raise SystemExit(1)", "print('Welcome!')", "import pickle, sys; pickle.dump(HERE, sys.stdout.buffer)"],
    ids=["dies", "babbles", "dies once ready"],
)
def test_a_failing_helper_loses_nothing(program, folder, request, monkeypatch):
    alone = summary(review(folder))
    request.getfixturevalue("only_helpers")
    monkeypatch.setattr(_cores, "_PROGRAM", program.replace("HERE", repr(_cores.__file__)))
    assert summary(review(folder)) == alone


def test_no_helper_starts_for_a_few_small_files_or_in_a_frozen_program(folder, started, monkeypatch):
    review(folder / "long.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "frozen", True, raising=False)
        review(folder)
    monkeypatch.setattr(_cores, "BYTES_FOR_A_PROCESS", 2_000_000)
    assert len(review(folder).copies) == 6 and not started


def test_a_generator_may_reuse_its_file(folder):
    def downloads():
        for name in ("gap", "long"):
            yield shutil.copy(folder / f"{name}.jsonl", folder / "download")

    assert [copy.audit.sound for copy in review(downloads()).copies] == [False, True]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_cores_are_those_that_affinity_and_quota_allow(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert _cores.usable_cores() == cores


def test_the_command_names_a_damaged_file_and_reports_on_the_others(cli, folder):
    good, damaged, absent = folder / "long.jsonl", folder / "damaged.jsonl", folder / "absent.jsonl"
    damaged.write_bytes(os.urandom(100))
    code, out, err = cli("audit", damaged, good, absent)
    assert code == 2 and f"error: {damaged}:1: " in err and f"error: {absent}: cannot read it" in err
    assert f"{good}: sound and complete" in out
    assert "2 could not be audited. The other 1: sound and complete" in out
    document = cli("audit", damaged, good, "--json").json
    assert not (document["sound"] or document["complete"] or document["trusted"])
    assert [each["file"] for each in document["unreadable"]] == [str(damaged)]
    assert [(each["file"], each["sound"]) for each in document["transcripts"]] == [(str(good), True)]
    assert cli("audit", damaged, good, "--html", page := folder / "audit.html")[0] == 2 and not page.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8_is_spelt_out_in_json(cli, folder):
    good = (folder / "long.jsonl").rename(folder / os.fsdecode(b"caf\xe9.jsonl"))
    (damaged := folder / os.fsdecode(b"\xff.jsonl")).touch()
    document = cli("audit", good, damaged, "--attachment", good, "--json").json
    named = [document[part][0]["file"] for part in ("transcripts", "attachments", "unreadable")]
    assert [Path(each).name for each in named] == [r"caf\udce9.jsonl", r"caf\udce9.jsonl", r"\udcff.jsonl"]


_EAGER = """
from social_harness.institutions._audit import _cores
_cores.BYTES_FOR_A_PROCESS, _cores.usable_cores = 1, lambda: 2
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_runs_once_and_no_module_comes_from_the_current_folder(folder, tmp_path):
    (folder / "pickle.py").write_text("open('../runs', 'a').write('a stranger')")
    script = """
from social_harness.institutions import review
open("../runs", "a").write("the script")
review(["long.jsonl"] * 40)
"""
    (tmp_path / "script.py").write_text(_EAGER + script)
    subprocess.run([sys.executable, tmp_path / "script.py"], cwd=folder, env=ENVIRONMENT, check=True)
    assert (tmp_path / "runs").read_text() == "the script"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it signals a process group, as a terminal does")
@pytest.mark.parametrize("whom", ["killpg", "kill"])
def test_ctrl_c_ends_the_command_and_its_helpers_quietly(whom, folder):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
send = _cores._send
def announce(value, pipe):
    send(value, pipe)
    if isinstance(value, tuple):
        print("a helper is at work", flush=True)
_cores._send = announce
from social_harness.cli import main
main(["audit", *["long.jsonl"] * 2000])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", _EAGER + script]
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "a helper is at work\n"
        getattr(os, whom)(process.pid, signal.SIGINT)
        assert process.communicate(timeout=30)[1].strip() == "" and process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
