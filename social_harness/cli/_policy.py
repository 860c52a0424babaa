"""`social-harness policy`: what a policy allows at worst, in plain words."""

import shutil
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from social_harness._errors import InputError
from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._text import printable
from social_harness.cli._id import HomeOption
from social_harness.daily import Home
from social_harness.daily._internal import policy_file, settings
from social_harness.firewall import Effect, Policy
from social_harness.firewall._internal import UNPINNED, Explanation, Surroundings, explain
from social_harness.runtime._internal import vocabulary
from social_harness.scheduling import Calendar

app = new_app("Say what a policy allows at worst.")

WIDTH_MAX = 100

_HEADINGS = {
    "model": "A fully compromised model, whoever controls it",
    "contact": "A contact",
    "stranger": "A stranger",
    "unprotected": "Not protected",
}


@dataclass
class Handler:
    """Stands for a handler that the command line names."""

    handles: Sequence[str]
    reversible: bool = False

    async def apply(self, effect: Effect) -> None:
        """Never called."""


class _Stock(Handler):
    """Stands for a `Stock` that the command line names."""

    def uses(self, do: str, args: Mapping[str, Any]) -> Mapping[str, float]:
        return {}

    def left(self, thing: str) -> float:
        return 0


@app.callback()
def _group() -> None:
    """Keeps `check` a command by name, though it is the only one."""


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="A policy; by default the one in your folder.")] = None,
    effects: Annotated[
        list[str] | None,
        typer.Option("--effect", metavar="NAME", help="An effect that your program handles. Repeatable."),
    ] = None,
    stocks: Annotated[
        list[str] | None,
        typer.Option("--stock", metavar="NAME", help="An effect that uses up a Stock. Repeatable."),
    ] = None,
    tools: Annotated[
        list[str] | None,
        typer.Option(
            "--tool", metavar="NAME[:ARG,...]", help="A guarded tool and its arguments. Repeatable."
        ),
    ] = None,
    calendar: Annotated[bool, typer.Option("--calendar", help="Your program has a calendar.")] = False,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Print the worst that a contact, a stranger and a compromised model can get, and what is unprotected.

    A FILE is checked by itself, unless --home is given too. Exits 1 if the policy has a sure mistake.
    """
    folder = Home(home) if home or not file else None
    config = settings(folder) if folder else None
    path = file or policy_file(folder or Home())
    policy = Policy.load(path)

    # What the command line names is taken to be all that the program has, beside what its folder has.
    declared = bool(effects or stocks or tools or calendar)
    handlers_known = declared or config is not None
    has_calendar = calendar or not handlers_known or bool(config and config.calendar)
    around = Surroundings(
        handlers=[
            *([Calendar()] if has_calendar else []),
            *(Handler([_name(each, "--effect")]) for each in effects or ()),
            *(_Stock([_name(each, "--stock")]) for each in stocks or ()),
        ],
        tools=dict(map(_tool, tools or ())),
        vocabulary=vocabulary,
        has_approver=True,  # a folder has these two, and of a program we cannot tell
        has_journal=True,
        agent_remembers=bool(config and config.adapter.lower().startswith(("http://", "https://"))),  # A2A
        has_screen=not config or config.screen is not None,
        brief=config.brief if config else "",
        complete=declared or bool(config and not config.adapter),
    )
    explanation = explain(
        policy, around, folder.contacts() if folder else None, handlers_known=handlers_known
    )
    if folder and not (folder.relay().pinned or policy.admission.relays or policy.unsafe_allow_all):
        explanation.problems.append(UNPINNED)

    unchecked = []
    if not folder:
        unchecked.append("Whether the people whom it names are your contacts. Add --home for that.")
        unchecked.append("Whether the program has an approver, a journal and a screen.")
    if not handlers_known:
        unchecked.append(
            "Which handlers and guarded tools the program has, and so whether their names are spelt rightly. "
            "This assumes a calendar and the bundled norms' effects. Name yours with --effect, --stock, "
            "--tool and --calendar."
        )
    elif not around.complete:
        unchecked.append("Which guarded tools your adapter has, since it was not run. Name them with --tool.")

    usable = not any(problem.sure for problem in explanation.problems)
    if as_json:
        parts = {key: [each._asdict() for each in items] for key, items in explanation._asdict().items()}
        print_json(
            {"file": str(path), "version": policy.version, "usable": usable, **parts, "unchecked": unchecked}
        )
    else:
        _print(f"{path} (version {policy.version})", explanation, unchecked)
    raise typer.Exit(0 if usable else 1)


def _name(text: str, option: str) -> str:
    if not (name := text.strip()) or not all(char.isalnum() or char in "_-." for char in name):
        hint = "give the option once for each, as in --effect pay --tool refund:amount,to"
        raise InputError(f"{text!r:.70} is not a name", place=option, hint=hint)
    return name


def _tool(text: str) -> tuple[str, list[str] | None]:
    """The name and arguments in a --tool. A tool whose arguments are not given may have any."""
    name, colon, args = text.partition(":")
    return _name(name, "--tool"), [_name(arg, "--tool") for arg in args.split(",") if arg] if colon else None


def _print(title: str, explanation: Explanation, unchecked: list[str]) -> None:
    out.out(f"At worst, {printable(title)} allows the following.", style="bold")
    for heading, sure in (("Mistakes", True), ("Warnings", False)):
        found = (each for each in explanation.problems if each.sure == sure)
        lines = [f"{each.place}: {each.cause}{f'; {each.hint}' if each.hint else ''}" for each in found]
        _section(heading, [(line, sure) for line in lines])
    for key, heading in _HEADINGS.items():
        _section(
            heading, [(f"{each.about}: {each.text}", each.unlimited) for each in getattr(explanation, key)]
        )
    _section("Not checked", [(line, False) for line in unchecked])


def _section(heading: str, lines: list[tuple[str, bool]]) -> None:
    """Print a heading and its lines. One that comes with True should alarm the reader, and is marked."""
    if lines:
        out.out(f"\n{heading}", style="bold")
    width = max(min(shutil.get_terminal_size((WIDTH_MAX, 0)).columns, WIDTH_MAX), 40)
    for line, alarming in lines:
        wrapped = textwrap.wrap(
            printable(line),
            width,
            initial_indent="! " if alarming else "- ",
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        out.out("\n".join(wrapped), style="red" if alarming else None)
