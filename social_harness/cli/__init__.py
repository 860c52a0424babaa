"""The command line: parse, call the library, print.

Each command is a module with a Typer `app`. Only the module that is named gets imported, so that no
command waits for another's libraries.
"""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from io import TextIOWrapper

import typer

from social_harness import _bench
from social_harness._errors import Error, InputError
from social_harness._storage_errors import may_pass
from social_harness._text import printable
from social_harness.cli._otel import exporting

__all__ = ["bench", "main"]

_COMMANDS = {
    "demo": "Start a made-up team, and open its inbox.",
    "invite": "Make an invitation to your team.",
    "join": "Join a team with an invitation.",
    "id": "Make, show, renew, rotate and revoke your keys.",
    "contacts": "Say whose keys you know.",
    "agent": "Run your agent, ask it for a meeting, and read what it did.",
    "inbox": "Approve, answer and read in a browser.",
    "approvals": "List, grant and deny what your agent is waiting for.",
    "policy": "Say what a policy allows at worst.",
    "mcp": "Let an MCP host act as your agent.",
    "calendar": "Read calendar files.",
    "schedule": "Find a meeting time for several calendar files.",
    "norm": "Write, read and prove norms.",
    "audit": "Check transcripts.",
    "institution": "Work with charters, evidence, monitors and sanctions.",
    "relay": "Run a relay server.",
    "service": "Print or install service files for systemd and launchd.",
    "bench": "Run the benchmarks.",
}


def main(args: Sequence[str] | None = None) -> None:
    """Run `social-harness`. Exits 0 if all is well, 1 if the thing checked is wrong, 2 on bad input."""
    words = list(sys.argv[1:] if args is None else args)
    if isinstance(sys.stdout, TextIOWrapper):  # names and text come in any script, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    last_resort, logging.lastResort = logging.lastResort, _Warnings(logging.WARNING)
    try:
        if words == ["--version"]:
            print(import_module("importlib.metadata").version("social-harness"))
        elif words[:1] == ["bench"]:
            _dispatch(
                "social-harness bench", _COMMANDS["bench"], _bench.BENCHMARKS, _bench.command, words[1:]
            )
        else:
            about = "Lets AI agents owned by different people work together safely."
            _dispatch("social-harness", about, _COMMANDS, _command, words)
    except* Error as group:
        error = _first(group)
        print("error:", printable(str(error), keep="\n"), file=sys.stderr)
        code = 2 if isinstance(error, InputError) else 1
    except* OSError as group:
        if not may_pass(_first(group)):
            raise
        print(f"error: {_first(group)}\nhint: check that the disk has room", file=sys.stderr)
        code = 2
    else:
        code = 0
    finally:
        logging.lastResort = last_resort
    sys.exit(code)


def bench() -> None:
    """Run `bench`, which is short for `social-harness bench`."""
    main(["bench", *sys.argv[1:]])


class _Warnings(logging.Handler):
    """Prints what is logged, after its level. As the last resort, it yields to a command's own handler."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(f"{record.levelname.lower()}:", printable(self.format(record), keep="\n"), file=sys.stderr)
        except Exception:  # a full disk, say, must not fail the code that logs
            self.handleError(record)


def _first(error: BaseException) -> BaseException:
    """The first error in a group, however deep tasks have nested it."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _command(name: str) -> typer.Typer:
    app: typer.Typer = import_module(f"{__name__}._{name}").app
    return app


def _dispatch(
    program: str,
    about: str,
    commands: Mapping[str, str],
    load: Callable[[str], typer.Typer],
    words: list[str],
) -> None:
    """Run the command that the first word names. If it names none, list them without loading any."""
    if words and words[0] in commands:
        app = load(words[0])
        program = f"{program} {words[0]}"
        words = words[1:]
    else:
        app = typer.Typer(help=about, no_args_is_help=True, add_completion=False, rich_markup_mode=None)
        for name, summary in commands.items():
            app.command(name, help=summary, short_help=summary)(lambda: None)
    with exporting():
        typer.main.get_command(app).main(words, prog_name=program)
