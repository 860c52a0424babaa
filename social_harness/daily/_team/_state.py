"""What a home remembers of its teams and its letters, in `team.json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from social_harness._files import read_bytes, write_atomically
from social_harness.daily._file_queue import pack, unpack
from social_harness.daily._home import Home, locked
from social_harness.daily._team._letters import Verdict
from social_harness.identity import Chain, Contacts, Signed

FILE = "team.json"
_BYTES_MAX = 16 << 20


class Invited(msgspec.Struct):
    """An invitation that we have made. Its secret is not kept."""

    name: str
    ticket: Chain
    expires: int
    only: str = ""  # the one principal that may use it, if it is for a contact
    verdict: Verdict = "open"
    used_by: str = ""


class Member(msgspec.Struct):
    """Somebody in the team that we organise, under the name by which the team knows them."""

    name: str
    joining: Signed | None = None
    voucher: Signed | None = None  # missing until our principal's key has been at hand


class Membership(msgspec.Struct):
    """Our place in somebody else's team."""

    joining: Signed
    members: dict[str, str] = {}
    voucher: Signed | None = None
    invitation: Signed | None = None  # kept until the organiser has answered


class State(msgspec.Struct):
    """The content of `team.json`. Every key of its tables is a principal's id."""

    invited: dict[str, Invited] = {}
    members: dict[str, Member] = {}
    teams: dict[str, Membership] = {}
    met: dict[str, bool] = {}
    """Whoever was once introduced or removed. No letter adds them again."""
    renewed: bool = False
    recovered: int = 0  # when
    awake: int = 0  # when the agent was last at its relay, to within a day
    asks: int = 0
    answered: dict[str, int] = {}
    relay: str = ""
    """The key of the relay for which `read` and `told` hold."""
    read: int = 0  # the arrival number of the latest letter
    told: dict[str, str] = {}  # a hash of the latest letter to each

    def at(self, relay: str) -> None:
        """Note which relay we are at. Another one has none of our letters."""
        if relay != self.relay:
            self.relay, self.read, self.told = relay, 0, {}

    def forget(self, principal: str) -> None:
        """Note that a contact was removed."""
        self.met[principal] = True
        for table in (self.members, self.teams, self.told, self.answered):
            table.pop(principal, None)

    def vouchers(self) -> list[Signed]:
        return [team.voucher for team in self.teams.values() if team.voucher]

    def waiting(self) -> dict[str, Signed]:
        """The invitations that we have used and that have had no answer, by organiser."""
        return {organiser: team.invitation for organiser, team in self.teams.items() if team.invitation}


@dataclass
class Books:
    """A home's contacts and state while they are being changed, and what to say of that in the history."""

    contacts: Contacts
    state: State
    notes: list[str] = field(default_factory=list)


def read_state(home: Home) -> State:
    path = home.path / FILE
    return unpack(read_bytes(path, _BYTES_MAX), State, path) if path.exists() else State()


@contextmanager
def editing(home: Home, wait_s: float = 10) -> Iterator[Books]:
    """Like `Home.editing_contacts`, with the state too. A file is written only if it has changed."""
    with locked(home, wait_s):
        books = Books(home.contacts(), read_state(home))
        known, stored = _contents(books.contacts), pack(books.state)
        yield books
        if _contents(books.contacts) != known:  # first, since the state says that a letter is dealt with
            books.contacts.save(home.path / "contacts.toml")
        if (changed := pack(books.state)) != stored:
            write_atomically(home.path / FILE, changed, private=True)
    for note in books.notes:
        home.history.note("contacts", note)


def _contents(contacts: Contacts) -> set[object]:
    return {*contacts, *contacts.revocations}
