"""What the commands share: how they are declared and how they print."""

import json
import sys
from typing import Annotated

import msgspec
import typer
from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

# Markup is off, so that other people's text is never read as styles or links. Pass it through `printable`.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def new_app(about: str | None = None) -> typer.Typer:
    """An app with one command runs it directly; one with several takes the command's name first."""
    return typer.Typer(help=about, no_args_is_help=True, add_completion=False, rich_markup_mode=None)


def print_json(document: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(document).decode())
    if not (sys.stdout.encoding or "utf").lower().startswith("utf"):  # Python's own escapes are not JSON
        text = json.dumps(json.loads(text), indent=2)
    print(text)
