"""What a home keeps about its guests, and the links that open their turns.

    guests/ID/guest.json   the address, and what has been mailed to it
    guests/ID/turns/       the turns that wait for the guest
    guests/ID/diary.ics    the guest's meetings, beside the stand-in's journal and the record of invitations
    guests/links/HASH      one link: whose it is, and when it expires

The running agent writes all of this, and the inbox only reads it. A link's token is stored nowhere, so a
copy of the folder opens nothing.
"""

import hashlib
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from social_harness._clock import now
from social_harness._errors import InputError, Refused
from social_harness._files import read_bytes, write_atomically
from social_harness._json import Wire
from social_harness.daily._file_queue import pack, unpack
from social_harness.daily._home import Home
from social_harness.daily._turns import TurnFolder
from social_harness.identity import Contacts

EXPIRED_KEPT_S = 30 * 86_400  # so long, a link that has expired is told from a wrong one

_TOKEN_BYTES = 16
_BYTES_MAX = 4 << 20
# A mail program may wrap a link, change its letter case, or take the punctuation after it for a part of it.
_AROUND_A_TOKEN = re.compile(r"\s|[.,;:!?)\]>\"'/]+$")


class Guest(msgspec.Struct, forbid_unknown_fields=True):
    """The content of `guest.json`."""

    address: str
    principal: str = ""
    """The id of its stand-in."""
    busy: bool = False
    """Whether the stand-in has to run after a restart."""
    mailed: dict[str, tuple[float, bool]] = {}
    """For each pending turn, when its link was last sent, and whether that was the reminder."""
    answered: dict[str, float] = {}
    """The latest round of each search in which the guest has offered times, and when that round ended."""
    unbooked: dict[str, str] = {}
    """The title of each search that came to nothing, until the guest has been told."""
    mailings: list[float] = []
    """When mail was sent, since the host's last request."""


class _Link(Wire, frozen=True):
    guest: str
    expires: float


class GuestFolder:
    """One guest's files. Its `id` is random, so one who is removed and invited again starts afresh."""

    def __init__(self, home: Home, id: str | None = None) -> None:
        self._home = home
        self.id = id or secrets.token_hex(8)
        self.path = home.path / "guests" / self.id
        self.turns = TurnFolder(self.path / "turns")
        self._record = self.path / "guest.json"

    @classmethod
    def all(cls, home: Home) -> Iterator["GuestFolder"]:
        return (cls(home, path.parent.name) for path in sorted(home.path.glob("guests/*/guest.json")))

    def exists(self) -> bool:
        return self._record.exists()

    def load(self) -> Guest:
        return unpack(read_bytes(self._record, _BYTES_MAX), Guest, self._record)

    def save(self, guest: Guest) -> None:
        write_atomically(self._record, pack(guest), private=True)

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def new_link(self, expires: float) -> str:
        """A token that opens this guest's turns until then."""
        token = secrets.token_hex(_TOKEN_BYTES)
        write_atomically(_link_file(self._home, token), pack(_Link(self.id, expires)), private=True)
        return token


def open_link(home: Home, token: str) -> tuple[str, TurnFolder]:
    """The address and the turns of the guest who was sent this link. Raises `Refused` with the reason."""
    path = _link_file(home, _AROUND_A_TOKEN.sub("", token[:200]).lower())
    try:
        if not path.exists():
            raise Refused("this link is not valid; check that you have copied all of it from the e-mail")
        link = _read_link(path)
        folder = GuestFolder(home, link.guest)
        guest = folder.load() if folder.exists() else None
        # The contacts file decides, so that `contacts remove` counts even while the agent is stopped.
        if not (guest and is_contact(guest, home.contacts())):
            raise Refused("this link has been withdrawn by the person who sent it")
    except (InputError, OSError) as error:  # whose text names the host's files
        raise Refused("this link cannot be checked just now; try again later, or tell its sender") from error
    if link.expires <= now():
        raise Refused("this link has expired, since the time to answer is over; ask its sender for a new one")
    return guest.address, folder.turns


def is_contact(guest: Guest, contacts: Contacts) -> bool:
    """Whether the host still has the guest's stand-in as a contact, under whichever name."""
    return guest.principal in contacts


def sweep_links(home: Home) -> None:
    """Forget the links that expired long ago."""
    for path in home.path.glob("guests/links/[!.]*"):
        with suppress(InputError, OSError):
            if _read_link(path).expires + EXPIRED_KEPT_S < now():
                path.unlink()


def _read_link(path: Path) -> _Link:
    return unpack(read_bytes(path, _BYTES_MAX), _Link, path)


def _link_file(home: Home, token: str) -> Path:
    """The file for a token. It is named by a hash, so neither its name nor the time taken gives a clue."""
    return home.path / "guests" / "links" / hashlib.sha256(token.encode(errors="replace")).hexdigest()
