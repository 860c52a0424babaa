"""Service files are checked by the systems' own readers, and their commands are run. None is ever enabled."""

import json
import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from social_harness.daily import Home

AWKWARD = """my "home" it's 100%h $HOME ${X} \\n ; é &<"""
SECRET = """ pa"ss'$HOME\\ #\n\x7fé """


@pytest.fixture
def account(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "XDG_CONFIG_HOME", "SOCIAL_HARNESS_HOME", "SOCIAL_HARNESS_PASSPHRASE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def new_home(path=None, settings="", **options):
    home = Home(path)
    home.create("Ada", zone="UTC", **options)
    with (home.path / "agent.toml").open("a") as file:
        file.write(settings)
    return home


def units(account):
    return sorted(account.glob(".config/systemd/user/*"))


def command_of(unit):
    words = shlex.split(re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1])
    assert not [word for word in words if re.search(r"[%$]", re.sub(r"%%|\$\$", "", word))]
    return [word.replace("%%", "%").replace("$$", "$") for word in words]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("folder", ["a b%h", AWKWARD])
def test_systemd_accepts_the_units_whatever_the_paths(account, cli, monkeypatch, folder):
    new_home(AWKWARD)
    (account / folder).mkdir(exist_ok=True)
    (account / folder / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(account / folder / "python"))
    assert cli("service", "install", "--system", "systemd", "--home", AWKWARD).code == 0
    check = subprocess.run(["systemd-analyze", "verify", *units(account)], capture_output=True, text=True)
    assert check.returncode == 0 and "social-harness" not in check.stderr, check.stderr
    agent, inbox = map(command_of, units(account))
    assert agent[-10:-9] == [sys.executable] and agent[-4:] == [
        "agent",
        "run",
        "--home",
        str(account / AWKWARD),
    ]
    assert inbox[-4:-2] == ["inbox", "--quiet"]
    assert "RestartPreventExitStatus=2" in units(account)[0].read_text()


def test_each_home_has_its_own_plists_and_show_writes_nothing(account, cli):
    paths = [new_home(path).path for path in (None, "a/work", "b/work", AWKWARD)]
    shown = cli("service", "show", "agent", "--system", "launchd", "--home", AWKWARD)
    assert "launchctl bootstrap" in shown.err and not (account / "Library").exists()
    for path in *paths, account / "a/../a/work":
        assert cli("service", "install", "--system", "launchd", "--home", path).code == 0
    plists = {path.stem: plistlib.loads(path.read_bytes()) for path in account.glob("Library/LaunchAgents/*")}
    assert len(plists) == 8 and all(name == plist["Label"] for name, plist in plists.items())
    assert {"social-harness-agent", "social-harness-inbox"} < plists.keys()
    plist = plistlib.loads(shown.out.encode())
    assert plist == plists[plist["Label"]] and plist["ProgramArguments"][-1] == str(account / AWKWARD)
    assert plist["KeepAlive"] == {"SuccessfulExit": False} and plist["ThrottleInterval"] >= 30


@pytest.mark.slow
def test_the_agent_gets_its_variables_and_never_the_passphrase(account, cli, monkeypatch):
    home = new_home(
        AWKWARD,
        '[screen]\nname = "m"\nbase_url = "http://127.0.0.1"\napi_key_env = "KEY"\n',
        passphrase="open",
    )
    settings = home.path / "agent.toml"
    settings.write_text('adapter = "mine.py:agent"\n' + settings.read_text())
    (home.path / "mine.py").write_text(
        "import json, os\nprint(json.dumps(dict(os.environ)))\nraise SystemExit(0)"
    )
    install = "service", "install", "--system", "systemd", "--home", home.path
    assert "'KEY' is not set" in cli(*install).err and not units(account)
    for name, value in {"KEY": SECRET, "MORE": "more", "SOCIAL_HARNESS_PASSPHRASE": "wrong"}.items():
        monkeypatch.setenv(name, value)
    assert cli(*install, "--passphrase").code == 2 and not units(account)
    assert "inbox will not start" in cli(*install).err
    monkeypatch.setenv("SOCIAL_HARNESS_PASSPHRASE", "open")
    said = cli(*install, "--passphrase", "--env", "MORE").out
    monkeypatch.delenv("KEY")
    monkeypatch.delenv("MORE")
    assert cli(*install)[::2] == (0, "")  # what was saved is kept

    assert [path.stat().st_mode & 0o777 for path in home.path.glob("*-env.toml")] == [0o600, 0o600]
    assert not re.search(r'pa"ss|\bopen\b', said + "".join(unit.read_text() for unit in units(account)))
    bare = {"PYTHONPATH": str(Path(__file__).parents[2]), "SOCIAL_HARNESS_PASSPHRASE": "open"}
    seen = json.loads(subprocess.run(command_of(units(account)[0]), env=bare, capture_output=True).stdout)
    assert (seen["KEY"], seen["MORE"]) == (SECRET, "more") and "SOCIAL_HARNESS_PASSPHRASE" not in seen

    started = []
    monkeypatch.delenv("SOCIAL_HARNESS_PASSPHRASE")
    monkeypatch.setattr(os, "execve", lambda *given: started.extend(given))
    cli(*command_of(units(account)[1])[4:])
    assert started[1][4:6] == ["inbox", "--quiet"] and started[2]["SOCIAL_HARNESS_PASSPHRASE"] == "open"


@pytest.mark.parametrize(
    ("text", "mode", "complaint"),
    [
        ('KEY = "s3cret"', 0o644, "chmod 600"),
        ("KEY=s3cret", 0o600, "service-env.toml:1"),
        ("KEY = 7", 0o600, "is not text"),
        ("version = 2", 0o600, "upgrade"),
        ('SOCIAL_HARNESS_PASSPHRASE = "s3cret"', 0o600, "must not be given"),
    ],
)
def test_a_bad_file_of_variables_stops_the_service_for_good(account, cli, monkeypatch, text, mode, complaint):
    path = new_home().path / "service-env.toml"
    path.write_text(text)
    path.chmod(mode)
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("it was started"))
    result = cli("service", "exec", "agent", "run")
    assert result.code == 2 and complaint in result.err and "s3cret" not in result.err


def test_a_folder_that_is_no_home_or_has_a_line_break_is_refused(account, cli):
    assert "id new" in cli("service", "install").err
    assert "cannot hold" in cli("service", "install", "--home", new_home("a\nExecStart=b").path).err
    assert not units(account) and not (account / "Library").exists()


def test_the_commands_in_the_manual_work(account, cli):
    new_home()
    page = (Path(__file__).parents[2] / "docs/services.md").read_text()
    said = ""
    for command in re.findall(r"^\$ social-harness (service .*)", page, re.MULTILINE):
        result = cli(*command.split(), "--system", "systemd")
        assert result.code == 0
        said += " ".join(result.out.split())
    enabling = re.findall(r"^\$ (systemctl .*)", page, re.MULTILINE)
    assert enabling and all(command in said for command in enabling)
