"""The settings in `agent.toml`, and the files that a new user starts with."""

import os
from typing import Any

import msgspec

from social_harness._errors import InputError
from social_harness._json import encode
from social_harness.scheduling._internal import OFFICE_HOURS

POLICY = """\
# What your agent may do. Every setting that is left out has a safe default.
# `social-harness policy check` says what this file allows at worst.
version = 2

[approvals]
commitments = true  # ask me before promising anything in a conversation that someone else opens

# A limit bounds an effect or a guarded tool. Apart from the calendar's, one with no limit needs my approval.
# [[limits]]
# do = "pay"
# arg = "amount"
# each = 50
# total = 200
# per = "30d"
# to = ["Ben"]

# A fact is shown to my agent only where everybody in the conversation may learn it.
# [facts.address]
# value = "12 Mill Lane, Leeds"
# to = ["Ben"]
# otherwise = "Somewhere in Yorkshire"
"""


class CalendarConfig(msgspec.Struct):
    """The table `[calendar]`: a file or a CalDAV address, and its owner's zone, hours and wishes."""

    zone: str
    file: str = ""
    url: str = ""
    username: str = ""
    password_env: str = ""
    hours: str = OFFICE_HOURS
    email: list[str] = []
    prefer: dict[str, float] = {}

    def __post_init__(self) -> None:
        if bool(self.file) == bool(self.url):
            raise ValueError("a calendar has either a `file` or a `url`")


class ModelConfig(msgspec.Struct):
    """The table `[model]` or `[screen]`: a model at an OpenAI-compatible endpoint."""

    name: str
    base_url: str
    api_key_env: str = ""
    persona: str = ""
    input_price: float = 0.0
    output_price: float = 0.0
    max_tokens: int | None = None
    options: dict[str, Any] = {}


class Config(msgspec.Struct):
    """The whole of `agent.toml`. `docs/daily-use.md` explains each key."""

    relay: list[str]
    relay_key: str | None = None
    relay_ca: str | None = None
    identity: str = "agent.key"
    policy: str = "policy.toml"
    brief: str = ""
    adapter: str = ""
    calendar: CalendarConfig | None = None
    model: ModelConfig | None = None
    screen: ModelConfig | None = None

    def __post_init__(self) -> None:
        if self.adapter and self.model:
            raise ValueError("there is both an `adapter` and a [model]; keep one")


def first_config(relay: str, calendar: str, zone: str, hours: str, email: str) -> str:
    """The text of a new user's `agent.toml`."""

    def quoted(text: str) -> str:
        return encode(text).decode()

    return f"""\
version = 1
relay = {quoted(relay)}

[calendar]
file = {quoted(calendar)}
zone = {quoted(zone)}
hours = {quoted(hours)}
email = {quoted(email)}  # invitations that this address declined take no time

# With no model, the agent schedules by rule. To let a model choose among the legal moves:
# [model]
# name = "my-model"
# base_url = "http://127.0.0.1:11434/v1"
"""


def secret(variable: str) -> str:
    """The value of the environment variable that a setting names, which keeps a secret out of the file."""
    if variable and not os.environ.get(variable):
        hint = "a key that ends in _env names an environment variable; set that variable"
        raise InputError(f"the variable that begins {variable[:6]!r} is not set", hint=hint)
    return os.environ[variable] if variable else ""
