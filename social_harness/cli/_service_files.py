"""The service files that have systemd or launchd keep an agent and its inbox running."""

import hashlib
import os
import plistlib
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.daily._internal import DEFAULT_HOME

RESTART_S = 30
COMMANDS = {"agent": ("agent", "run"), "inbox": ("inbox", "--quiet")}


class Job(NamedTuple):
    """One of the `COMMANDS`, for the home at an absolute path."""

    part: str
    home: Path

    @property
    def name(self) -> str:
        """The service's name: the same for a folder by whichever path, and different for every other."""
        home = self.home.resolve()
        if home == Path(DEFAULT_HOME).expanduser().resolve():
            return f"social-harness-{self.part}"
        words = re.findall(r"[a-z0-9]+", home.name.lower()[:30])
        return "-".join(["social-harness", self.part, *words, hashlib.sha256(bytes(home)).hexdigest()[:8]])

    @property
    def arguments(self) -> list[str]:
        """The command to run. `service exec` sets the variables, which launchd cannot read from a file."""
        for path in sys.executable, str(self.home):
            if printable(path) != path:
                hint = "move the folder, or name it through a link"
                raise InputError(f"a service file cannot hold the path {path!a}", hint=hint)
        return [*python(), "service", "exec", *COMMANDS[self.part], "--home", str(self.home)]


def python() -> list[str]:
    """The command for this installation. With -P it imports nothing from the service's working directory."""
    return [sys.executable, "-P", "-m", "social_harness"]


class Manager(Protocol):
    """A system's way of running services for one user."""

    def path(self, job: Job) -> Path:
        """Where it looks for the job's file."""

    def text(self, job: Job) -> str: ...

    def enabling(self, jobs: Sequence[Job]) -> list[str]:
        """The shell commands that start the jobs, now and at each login."""


class Systemd:
    """User units, for Linux."""

    def path(self, job: Job) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME", ""))
        folder = config if config.is_absolute() else Path.home() / ".config"
        return folder / "systemd/user" / f"{job.name}.service"

    def text(self, job: Job) -> str:
        arguments = job.arguments
        if re.search(r"""["'\\$]""", arguments[0]):  # systemd takes these in arguments, but not in a program
            arguments = ["/bin/sh", "-c", 'exec "$@"', "sh", *arguments]
        return f"""\
[Unit]
Description=The {job.part} of social-harness
StartLimitIntervalSec=0

[Service]
ExecStart={" ".join(map(_systemd_word, arguments))}
Restart=on-failure
RestartSec={RESTART_S}
# Status 2 means a wrong setting, which no restart would mend.
RestartPreventExitStatus=2
SyslogIdentifier={job.name}
UMask=0077

[Install]
WantedBy=default.target
"""

    def enabling(self, jobs: Sequence[Job]) -> list[str]:
        names = " ".join(self.path(job).name for job in jobs)
        return ["systemctl --user daemon-reload", f"systemctl --user enable --now {names}"]


class Launchd:
    """Launch agents, for macOS."""

    def path(self, job: Job) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{job.name}.plist"

    def text(self, job: Job) -> str:
        log = str(job.home / f"{job.part}.log")
        settings = {
            "Label": job.name,
            "ProgramArguments": job.arguments,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            # Longer than systemd's, since launchd cannot tell a wrong setting from a crash.
            "ThrottleInterval": 2 * RESTART_S,
            "StandardOutPath": log,
            "StandardErrorPath": log,
            "Umask": 0o077,
        }
        return plistlib.dumps(settings, sort_keys=False).decode()

    def enabling(self, jobs: Sequence[Job]) -> list[str]:
        return [f"launchctl bootstrap gui/$(id -u) {shlex.quote(str(self.path(job)))}" for job in jobs]


def _systemd_word(word: str) -> str:
    """Quoted as systemd.service(5) says, under "Command lines"."""
    if re.fullmatch(r"[\w./-]+", word, re.ASCII):
        return word
    return '"' + word.translate(str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})) + '"'
