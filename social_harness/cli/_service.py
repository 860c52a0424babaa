"""`social-harness service`: files with which the system keeps an agent and its inbox running."""

import os
import sys
from enum import StrEnum
from typing import Annotated

import typer

from social_harness._errors import InputError
from social_harness._files import write_atomically
from social_harness._shell import err, new_app, out
from social_harness._text import printable
from social_harness.cli._id import PASSPHRASE, HomeOption, ask_passphrase
from social_harness.cli._inbox import require_inbox
from social_harness.cli._service_files import COMMANDS, Job, Launchd, Manager, Systemd, python
from social_harness.cli._service_variables import (
    INBOX_FILE,
    SHARED_FILE,
    check_name,
    load_variables,
    named_in,
    save_variables,
)
from social_harness.daily import Home
from social_harness.daily._internal import settings
from social_harness.identity._internal import KeyLocked

app = new_app("Print or install service files for systemd and launchd.")


class System(StrEnum):
    systemd = "systemd"
    launchd = "launchd"


class Part(StrEnum):
    agent = "agent"
    inbox = "inbox"


SystemOption = Annotated[
    System | None, typer.Option(case_sensitive=False, help="By default launchd on macOS, and else systemd.")
]
Only = Annotated[Part | None, typer.Argument(case_sensitive=False, help="One of the two; by default both.")]


@app.command()
def show(only: Only = None, system: SystemOption = None, home: HomeOption = None) -> None:
    """Print the service files, and write nothing. They hold no secret."""
    manager, jobs = _manager(system), _jobs(Home(home), only)
    for job, text in [(job, manager.text(job)) for job in jobs]:
        err.out(f"For {printable(str(manager.path(job)))}:")
        print(text, end="", flush=True)
    err.out("\n  ".join(["Once they are there, start them with:", *manager.enabling(jobs)]))


@app.command()
def install(
    only: Only = None,
    system: SystemOption = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One more variable to pass on. Repeatable.")
    ] = None,
    passphrase: Annotated[
        bool, typer.Option("--passphrase", help="Store your key's passphrase for the inbox.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Write the service files, and privately the variables that your settings name. It starts nothing."""
    folder, manager = Home(home), _manager(system)
    jobs = _jobs(folder, only)
    texts = {manager.path(job): manager.text(job) for job in jobs}
    variables = {SHARED_FILE: _gather(folder, env or [])}
    if passphrase:
        variables[INBOX_FILE] = load_variables(folder.path / INBOX_FILE) | {PASSPHRASE: _passphrase(folder)}
    for name, values in variables.items():
        if values != load_variables(path := folder.path / name):
            save_variables(path, values)
            out.out(f"Wrote {printable(str(path))}, which only you can read, with {', '.join(values)}.")
    for path, text in texts.items():
        write_atomically(path, text.encode())
        out.out(f"Wrote {printable(str(path))}.")
    if only != Part.agent:
        _warn_unless_the_inbox_can_start(folder)
    out.out("\n  ".join(["To start them, now and at each login:", *manager.enabling(jobs)]))


@app.command("exec", context_settings={"ignore_unknown_options": True})
def exec_(
    command: Annotated[list[str], typer.Argument(help="Such as: agent run")], home: HomeOption = None
) -> None:
    """Run a command with the services' variables. The service files use this."""
    folder = Home(home)
    variables = {name: value for name, value in os.environ.items() if name != PASSPHRASE}
    for name in (SHARED_FILE, INBOX_FILE) if command[0] == "inbox" else (SHARED_FILE,):
        variables |= load_variables(folder.path / name)
    os.execve(sys.executable, [*python(), *command, "--home", str(folder.path)], variables)


def _manager(system: System | None) -> Manager:
    if sys.platform == "win32":
        raise InputError("Windows has neither systemd nor launchd", hint="use its Task Scheduler")
    return Launchd() if system == System.launchd or (not system and sys.platform == "darwin") else Systemd()


def _jobs(home: Home, only: Part | None) -> list[Job]:
    settings(home)  # a wrong folder is better found now than in the system's log
    return [Job(part, home.path.absolute()) for part in COMMANDS if only in (None, part)]


def _gather(home: Home, more: list[str]) -> dict[str, str]:
    """The saved variables, and over them those of this terminal that the settings or `more` name."""
    names = [*named_in(settings(home)), *(check_name(name, "--env") for name in more)]
    if PASSPHRASE in names:
        raise InputError(
            "the agent must not be given the passphrase", hint="--passphrase gives it to the inbox"
        )
    variables = load_variables(home.path / SHARED_FILE)
    variables |= {name: os.environ[name] for name in names if os.environ.get(name)}
    for name in names:
        if name not in variables:
            hint = "set it in this terminal, and install again"
            raise InputError(f"the variable that begins {name[:6]!r} is not set", hint=hint)
    return variables


def _passphrase(home: Home) -> str:
    """The principal's passphrase, from the environment or a prompt. Raises `InputError` if it is wrong."""
    phrase = os.environ.get(PASSPHRASE) or ask_passphrase()
    home.principal(phrase)
    return phrase


def _warn_unless_the_inbox_can_start(home: Home) -> None:
    """Warn now, since later nobody will be there to type a passphrase or read an error."""
    try:
        require_inbox()
        home.principal(load_variables(home.path / INBOX_FILE).get(PASSPHRASE))
    except InputError as error:
        hint = "install again with --passphrase" if isinstance(error, KeyLocked) else error.hint
        err.out(printable(f"warning: the inbox will not start: {error.cause}; {hint}"))
