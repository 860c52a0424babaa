"""The environment variables of a home's services, in private files that read alike on every system.

The inbox has a file of its own for the passphrase, which must never be in the agent's environment.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from social_harness._errors import InputError
from social_harness._files import file_errors, parse_toml, read_text, write_atomically
from social_harness._json import encode
from social_harness.cli._id import PASSPHRASE

SHARED_FILE, INBOX_FILE = "service-env.toml", "inbox-env.toml"


def named_in(settings: object) -> Iterator[str]:
    """The variables that the settings need, at whatever depth."""
    if isinstance(settings, list):
        for each in settings:
            yield from named_in(each)
    elif isinstance(settings, msgspec.Struct):
        for key, value in msgspec.structs.asdict(settings).items():
            if value and key.endswith("_env"):
                yield check_name(value, key)
            elif value and key == "token_command":
                yield "PATH"  # a service starts with a shorter one than a terminal
            else:
                yield from named_in(value)


def check_name(name: str, place: object) -> str:
    """The name, if a variable can have it. The error leaves it out, since it may be a misplaced secret."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name.lower() == "version":
        hint = "a variable's name has only letters, digits and _, such as MAIL_PASSWORD"
        raise InputError("there is something else in place of a variable's name", place=place, hint=hint)
    return name


def load_variables(path: Path) -> dict[str, str]:
    """The variables in a file, or none if it is missing. Raises `InputError` if others can read it."""
    if not path.exists():
        return {}
    with file_errors(path):
        if path.stat().st_mode & 0o077:
            raise InputError("other users can get at this file", place=path, hint="run chmod 600 on it")
    variables = {}
    for name, value in parse_toml(read_text(path), path).items():
        if name.lower() == "version":
            if str(value) != "1":
                raise InputError(
                    f"version {value!r:.20} is unknown", place=path, hint="upgrade social-harness"
                )
        elif not isinstance(value, str) or "\0" in value:
            raise InputError(f"{name!r:.60} is not text", place=path, hint='write it like NAME = "value"')
        else:
            variables[check_name(name, path)] = value
    if path.name == SHARED_FILE and PASSPHRASE in variables:
        raise InputError("the agent must not be given the passphrase", place=path, hint=f"use {INBOX_FILE}")
    return variables


def save_variables(path: Path, variables: Mapping[str, str]) -> None:
    """Write the variables to a file that only its owner can read."""
    lines = ["# Variables for the services. Keep this file private.", "version = 1"]
    for name, value in variables.items():
        try:  # TOML reads a JSON string, but for this one character
            lines.append(f"{name} = " + encode(value).decode().replace("\x7f", "\\u007f"))
        except UnicodeError:
            raise InputError(f"the value of {name} is not UTF-8 text") from None
    write_atomically(path, "\n".join([*lines, ""]).encode(), private=True)
