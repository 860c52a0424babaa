"""File names and arguments that are not UTF-8, as Linux allows them."""

import shutil
import sys
from contextlib import chdir

import pytest

from social_harness._clock import now
from social_harness._json import encode
from social_harness.daily import Home
from social_harness.daily._file_queue import pack
from social_harness.daily._internal import WaitingTurn, waiting_turns

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")

ODD, SPELT = "caf\udce9", r"caf\udce9"
WEEK = "--from", "2031-03-03", "--to", "2031-03-08", "--tz", "UTC"


@pytest.fixture
def odd_home(people, tmp_path):
    """Ada's folder under an odd name, as the working directory."""
    shutil.copytree(tmp_path / "ada", tmp_path / ODD)
    with chdir(tmp_path / ODD):
        yield tmp_path / ODD


def test_json_spells_out_the_odd_bytes_of_a_file_name(cli, odd_home):
    calendar = odd_home / "calendar.ics"
    assert SPELT in cli("calendar", "busy", calendar, *WEEK, "--json").json["calendars"][0]["file"]
    assert SPELT in cli("norm", "new", odd_home / "mine", "--json").json["file"]
    assert SPELT in cli("policy", "check", "--home", odd_home, "--json").json["file"]


@pytest.mark.parametrize("option", [("--calendar", "calendar.ics"), ("--relay", f"ws://127.0.0.1:1/{ODD}")])
def test_a_setting_that_no_file_can_hold_is_refused(people, odd_home, tmp_path, option):
    result = people("cy", "id", "new", "Cy", "--tz", "UTC", *option)
    assert result.code == 2 and "not UTF-8" in result.err
    assert not (tmp_path / "cy/principal.key").exists()


def test_an_odd_answer_is_refused_and_the_question_still_waits(people, tmp_path):
    schema = {"anyOf": [{"properties": {"act": {"const": "reply"}, "value": {"type": "string"}}}]}
    content = encode({"params": {}, "history": [], "schema": schema}).decode()
    turn = WaitingTurn("t1", "c1", "gather", "", "ask", "Ada", "Ben", now() + 600, content)
    (folder := tmp_path / "ada/turns").mkdir()
    (folder / "t1.question").write_bytes(pack(turn))
    result = people("ada", "agent", "answer", "t1", ODD)
    assert result.code == 2 and "not UTF-8" in result.err
    assert list(waiting_turns(Home(tmp_path / "ada")).waiting()) == ["t1"]


@pytest.mark.slow
def test_an_odd_passphrase_opens_its_key(people, monkeypatch):
    monkeypatch.setenv("SOCIAL_HARNESS_PASSPHRASE", ODD)
    assert people("cy", "id", "new", "Cy", "--tz", "UTC").code == people("cy", "id", "renew").code == 0
