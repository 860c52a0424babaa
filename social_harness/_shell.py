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


def to_json(document: object) -> bytes:
    """A command's result as JSON, whatever names are in it."""
    try:
        return msgspec.json.encode(document)
    except UnicodeEncodeError:
        return msgspec.json.encode(_spelt(msgspec.to_builtins(document)))


def print_json(document: object) -> None:
    """Print a command's result as one JSON document, whatever the locale."""
    text = msgspec.json.format(to_json(document).decode())
    if not (sys.stdout.encoding or "utf").lower().startswith("utf"):  # Python's own escapes are not JSON
        text = json.dumps(json.loads(text), indent=2)
    print(text)


def _spelt(value: object) -> object:
    """The value with the odd bytes in its text spelt out. File names and arguments need not be UTF-8."""
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()
        case dict():
            return {_spelt(key): _spelt(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_spelt, value))
    return value
