"""The settings in `agent.toml`, and the files that a new user starts with."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from social_harness._errors import InputError
from social_harness._text import printable
from social_harness.daily._file_queue import typed_json
from social_harness.scheduling._internal import OFFICE_HOURS

POLICY = """\
# What your agent may do. Every setting that is left out has a safe default.
# `social-harness policy check` says what this file allows at worst.
version = 2

[approvals]
commitments = true  # ask me before promising anything in a conversation that someone else opens
within = "1d"  # how long I have to answer when no turn's deadline says so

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


class SourceConfig(msgspec.Struct, kw_only=True):
    """Where a calendar is: in a file, or on a CalDAV server."""

    file: str = ""
    url: str = ""
    username: str = ""
    password_env: str = ""
    token_command: str | list[str] = ""


class FurtherConfig(SourceConfig):
    """A table `[[calendar.also]]`: one more calendar of the same person, which may be a feed."""

    feed_file: str = ""
    feed_env: str = ""
    every: str | float | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.file, self.url, self.feed_file, self.feed_env))) != 1:
            raise ValueError("a further calendar has one of `file`, `url`, `feed_file` and `feed_env`")
        if self.every is not None and not self.is_feed:
            raise ValueError("only a feed has `every`")

    @property
    def is_feed(self) -> bool:
        return bool(self.feed_file or self.feed_env)


class MailConfig(msgspec.Struct):
    """The table `[mail]` or `[calendar.mail]`: the server for mail to guests, or to the owner."""

    url: str
    sender: str
    username: str = ""
    password_env: str = ""


class CalendarConfig(SourceConfig):
    """The table `[calendar]`: the first calendar, any others, and their owner's zone, hours and wishes."""

    zone: str
    hours: str = OFFICE_HOURS
    email: list[str] = []
    prefer: dict[str, float] = {}
    buffer: str | float = 0
    notice: str | float = 0
    daily_cap: str | float | None = None
    movable: dict[str, float] = {}
    also: list[FurtherConfig] = []
    mail: MailConfig | None = None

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


class InboxConfig(msgspec.Struct):
    """The table `[inbox]`: where the inbox listens, and the address under which people reach it."""

    listen: str = "127.0.0.1:8471"
    url: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    proxy: bool = False


class NotifyConfig(msgspec.Struct):
    """The table `[notify]`: where notifications go, as Apprise URLs, and what they say."""

    urls: list[str] = []
    urls_env: str = ""
    urls_file: str = ""
    details: bool = False
    remind: str | float = "2h"
    digest: Any = "08:00"  # a time of day, with or without quotes, or false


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
    polls: Literal["rule", "model"] | None = None
    mail: MailConfig | None = None
    inbox: InboxConfig = msgspec.field(default_factory=InboxConfig)
    notify: NotifyConfig | None = None

    def __post_init__(self) -> None:
        if self.adapter and self.model:
            raise ValueError("there is both an `adapter` and a [model]; keep one")


def first_config(
    relay: str, files: Sequence[str], feeds: Sequence[str], zone: str, hours: str, email: str
) -> str:
    """The text of a new user's `agent.toml`. `feeds` are the files that hold the addresses of feeds."""

    def quoted(text: str) -> str:
        return typed_json(text).decode()

    further = [("file", name) for name in files[1:]] + [("feed_file", name) for name in feeds]
    also = "".join(f"\n[[calendar.also]]\n{key} = {quoted(name)}\n" for key, name in further)
    return f"""\
version = 1
relay = {quoted(relay)}

[calendar]
file = {quoted(files[0])}
zone = {quoted(zone)}
hours = {quoted(hours)}
email = {quoted(email)}  # invitations that this address declined take no time
# buffer = "10m"  # kept free around meetings
# notice = "4h"  # nothing is booked sooner than this
# daily_cap = "4h"  # of booked meetings in one day

# Events that may be moved to make room for a meeting, by title, and what moving one costs you:
# [calendar.movable]
# "Focus time" = 3
{also}
# One more calendar that counts as busy: a `file`, a CalDAV `url`, or a feed whose address is a secret.
# [[calendar.also]]
# feed_env = "WORK_FEED"

# A feed cannot be written. To have each booking sent to your `email` as an invitation:
# [calendar.mail]
# url = "smtp://mail.example.org:587"
# sender = "my-agent@example.org"
# username = "my-agent@example.org"
# password_env = "MAIL_PASSWORD"

# To be told when something waits for you. `social-harness agent notify` sends a test.
# [notify]
# urls_env = "NOTIFY_URLS"  # a variable that holds Apprise URLs; or name a file with `urls_file`
# digest = "08:00"
# details = false  # with true, names and titles are sent too

# To reach the inbox from other devices, through a proxy that has TLS:
# [inbox]
# url = "https://inbox.example.org"
# proxy = true

# The server through which guests are sent their links:
# [mail]
# url = "smtp://mail.example.org:587"
# sender = "my-agent@example.org"
# username = "my-agent@example.org"
# password_env = "MAIL_PASSWORD"

# The agent schedules by rule, and other people's questions wait for you. To let a model answer those:
# [model]
# name = "my-model"
# base_url = "http://127.0.0.1:11434/v1"
"""


def check_name(text: str) -> None:
    """Raises `InputError` unless this can stand in the settings as the name of a person or a file."""
    if not text or printable(text) != text:
        raise InputError(f"{text!r:.70} will not do as a name", hint="use ordinary characters")


def in_folder(folder: Path, name: str) -> Path:
    """The file that a setting names, which is relative to the folder."""
    return folder / os.path.expanduser(name)  # noqa: PTH111  (`Path` raises for an unknown user)


def secret(variable: str) -> str:
    """The value of the environment variable that a setting names, which keeps a secret out of the file."""
    if variable and not os.environ.get(variable):
        hint = "a key that ends in _env names an environment variable; set that variable"
        raise InputError(f"the variable that begins {variable[:6]!r} is not set", hint=hint)
    return os.environ[variable] if variable else ""
