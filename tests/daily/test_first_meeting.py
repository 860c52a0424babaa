"""Runs the commands of docs/daily-use.md as two people with their own home folders would."""

import os
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

import pytest

from social_harness.daily import Home
from social_harness.daily._internal import HistoryRecord
from social_harness.scheduling import CalendarFile
from tests.calendars.server import free_port

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_from_nothing_to_a_meeting(tmp_path, cli):
    page = (ROOT / "docs/daily-use.md").read_text().replace(":8470", f":{free_port()}")
    steps = re.findall(r"(?m)^(ada|ben)\$ social-harness (.*?)(?: > (\S+))?( &)?$", page)
    assert Counter(person for person, *_ in steps) == {"ada": 5, "ben": 5}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SOCIAL_HARNESS")}
    printed, waiting = "", []

    with ExitStack() as stack:
        for person, command, file, background in steps:
            words = [printed.split()[0] if word == "ID" else word for word in shlex.split(command)]
            program = [sys.executable, "-m", "social_harness", *words]
            environment = inherited | {"HOME": str(tmp_path / person), "PYTHONPATH": str(ROOT)}
            options = {"cwd": tmp_path, "env": environment, "text": True}
            if background:
                waiting.append(stack.enter_context(subprocess.Popen(program, **options)))
                stack.callback(waiting[-1].terminate)
                continue
            deadline = time.monotonic() + 90
            while (printed := subprocess.check_output(program, **options)) == "Nothing is waiting.\n":
                assert time.monotonic() < deadline and all(process.poll() is None for process in waiting)
            if file:
                (tmp_path / file).write_text(printed)
        assert waiting[-1].wait(60) == 0
    assert [process.returncode for process in waiting[1:]] == [0, 0, 0]

    homes = [tmp_path / person / ".social-harness" for person in ("ada", "ben")]
    window = date.today(), date.today() + timedelta(days=10)
    [ours], [theirs] = (CalendarFile(home / "calendar.ics").events(*window) for home in homes)
    assert (ours.start, ours.title) == (theirs.start, theirs.title) == (ours.start, "Project kickoff")
    records = [
        each for home in homes for each in cli("agent", "history", "--home", home, "--json").json["history"]
    ]
    assert [record["kind"] for record in records].count("granted") == 1
    assert cli("audit", records[0]["transcript"]).code == 0


def test_the_history_prints_a_repeated_verdict_once(cli, tmp_path):
    cli("id", "new", "Ada", "--home", tmp_path)
    narrowed, refused = "outbound narrowed: offer leaves out a time", "agent refused: that is no move"
    record = HistoryRecord("2030-03-04T09:00:00Z", "conversation", "", verdicts=(narrowed, narrowed, refused))
    Home(tmp_path).history._append(record)
    printed = cli("agent", "history", "--home", tmp_path).out
    assert [line.strip() for line in printed.splitlines()[1:]] == [narrowed, refused]
