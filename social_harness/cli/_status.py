"""`social-harness agent status` and `agent notify`: whether the agent works, and can reach its owner."""

from typing import Annotated

import anyio
import typer

from social_harness._errors import InputError
from social_harness._shell import AsJson, out, print_json
from social_harness._text import printable
from social_harness._times import seconds
from social_harness.cli._id import HomeOption
from social_harness.daily import Home
from social_harness.daily._internal import Notifier, fresh_status


def status(
    wait: Annotated[
        str, typer.Option(help="How long an agent that is starting, or a part that is down, has to come up.")
    ] = "4s",
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 if your agent is running and reaches its relay and calendars. Otherwise exit 1, and say why."""
    checks = fresh_status(Home(home), seconds(f"{wait}s" if wait.isdecimal() else wait))
    reasons = [f"{check.name}: {check.detail}" for check in checks if check.vital and not check.ok]
    if as_json:
        rows = [check._asdict() | {"vital": check.vital} for check in checks]
        print_json({"ok": not reasons, "reason": "; ".join(reasons) or None, "checks": rows})
    else:
        for check in checks:
            verdict = "ok" if check.ok else "FAILED" if check.vital else "warning"
            out.out(f"{verdict:8}{check.name:15}{printable(check.detail)}")
    if reasons:
        raise typer.Exit(1)


def notify(home: HomeOption = None, as_json: AsJson = False) -> None:
    """Send a test notification to each service in [notify]. Exit 1 if any fails."""
    folder = Home(home)
    if not (troubles := anyio.run(Notifier(folder).test)):
        hint = "add a table [notify] with `urls`, `urls_env` or `urls_file`"
        raise InputError("no notifications are set up", place=folder.path / "agent.toml", hint=hint)
    if as_json:
        rows = [{"name": name, "ok": not why, "reason": why or None} for name, why in troubles.items()]
        print_json({"services": rows})
    else:
        for name, why in troubles.items():
            out.out(f"Not sent to {name}: {why}." if why else f"Sent to {name}.")
    if any(troubles.values()):
        raise typer.Exit(1)
