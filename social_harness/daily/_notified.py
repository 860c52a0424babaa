"""What each notification service has been sent, kept so that a restart repeats nothing and drops nothing."""

from typing import NamedTuple

import msgspec

from social_harness._files import read_bytes, write_atomically
from social_harness._json import Wire
from social_harness.daily._file_queue import pack, unpack
from social_harness.daily._home import Home

_FILE = "notified.json"
_BYTES_MAX = 16 << 20


class Told(NamedTuple):
    """When a service was told of an item, when that item expires, and whether a reminder has gone too."""

    at: float
    expires: float
    reminded: bool


class Notified(Wire, frozen=True):
    """One service's record. It has no URL and no private text."""

    label: str
    digested: float
    """Up to when the digests have covered things."""
    told: dict[str, Told] = msgspec.field(default_factory=dict)
    """By the item's path in the inbox."""
    trouble: str = ""
    """Why the latest try failed."""


def load_notified(home: Home) -> dict[str, Notified]:
    """The records, by a hash of each service's URL. Raises `InputError` if the file is damaged."""
    path = home.path / _FILE
    return unpack(read_bytes(path, _BYTES_MAX), dict[str, Notified], path) if path.exists() else {}


def save_notified(home: Home, records: dict[str, Notified]) -> None:
    write_atomically(home.path / _FILE, pack(records), private=True)
