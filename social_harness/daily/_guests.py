"""People who are invited by e-mail, and answer through a link.

Each has a stand-in, which is one of the host's contacts. Its harness runs only while it has something to do:
from a request that names the guest, until its conversations and meetings are over and its mail is sent.
"""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parseaddr
from urllib.parse import urlsplit

import anyio
from anyio.abc import TaskGroup

from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._net import is_loopback
from social_harness.daily._file_queue import POLL_S
from social_harness.daily._guest_files import Guest, GuestFolder, is_contact, sweep_links
from social_harness.daily._guest_mail import check_mail
from social_harness.daily._guest_stand_in import StandIn
from social_harness.daily._home import Home
from social_harness.daily._places import inbox_url
from social_harness.identity import Card, Contacts
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling._internal import POLLS

ADDRESS_CHARS_MAX = 64  # it is the contact's name
RUNNING_MAX = 200
CONNECTIONS_MAX = 4  # to the mail server

_SWEEP_S = 86_400
_SEARCH_S = 366 * 86_400  # the longest that a search can go on
_ATOM = r"[a-z0-9_+'%=&-]+"
_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+")

log = logging.getLogger("social_harness")


class Guests:
    """Runs the stand-ins of a home's guests."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stand_ins: dict[str, StandIn] = {}  # by the name of the guest's folder
        self._line = anyio.Semaphore(CONNECTIONS_MAX)
        self._changing = anyio.Lock()
        self._serving = anyio.Event()
        self._tasks: TaskGroup
        self._host: Card | None = None  # the card from which the stand-ins' cards were made
        for folder in GuestFolder.all(home):
            try:
                self._stand_ins[folder.id] = StandIn(home, folder, folder.load(), self._line)
            except InputError as error:
                log.warning("a guest is left out: %s", error)

    async def serve(self, harness: Harness) -> None:
        """Start and end stand-ins as the contacts change, for as long as the harness runs."""
        swept, complaint = 0.0, ""
        async with anyio.create_task_group() as self._tasks:
            self._serving.set()
            while True:
                try:
                    async with self._changing:
                        await self._follow(harness)
                except Error as error:  # such as a full disk, which must not stop the agent
                    if str(error) != complaint:
                        log.warning("cannot bring the guests up to date: %s", complaint := str(error))
                if now() > swept + _SWEEP_S:
                    sweep_links(self._home)
                    swept = now()
                await anyio.sleep(POLL_S)

    async def welcome(self, harness: Harness, names: Iterable[str]) -> None:
        """Make sure that each e-mail address among these names is a contact whose stand-in is running.

        Raises `InputError`, before any is added, if one is malformed or no mail can be sent.
        """
        names = [name for name in names if name != harness.identity.card.name]
        if not (self._stand_ins or any("@" in name for name in names)):
            return
        await self._serving.wait()
        async with self._changing:
            await self._follow(harness)
            addresses = {each: None for name in names if (each := self._address(harness, name))}
            known = {each.guest.address: each for each in self._stand_ins.values()}
            running = {address for address, each in known.items() if each.guest.busy}
            if addresses.keys() - running and len(running | addresses.keys()) > RUNNING_MAX:
                cause = f"at most {RUNNING_MAX} guests can have open questions or coming meetings at once"
                raise InputError(cause, hint="`contacts remove` ends a guest")
            for address in addresses:
                check_mail(self._home, address)
            for address in addresses:
                if address not in known:
                    known[address] = StandIn(self._home, GuestFolder(self._home), Guest(address), self._line)
                    await self._introduce(harness, known[address])
                known[address].requested()
                known[address].start(harness, self._tasks)
        for address in addresses:
            await known[address].started()

    def heard(self, outcome: Outcome, *, is_last: bool) -> None:
        """Take in an outcome of the host's, since only the host knows which round of a search `is_last`."""
        if outcome.norm not in POLLS or not outcome._particulars.bundled or outcome.provisional:
            return
        seats = {card.principal: name for name, card in outcome._particulars.cards.items()}
        for stand_in in self._stand_ins.values():
            if not (name := seats.get(stand_in.guest.principal)):
                continue
            guest = stand_in.guest
            earlier = guest.answered.pop(outcome.continues or "", None)
            spoke = any(said.member == name and "free" in said.fields for said in outcome.history)
            guest.answered = {id: at for id, at in guest.answered.items() if now() < at + _SEARCH_S}
            has_answered = spoke or earlier or outcome.id in guest.answered
            has_time = outcome.end in ("booked", "moved") and name in outcome.reports
            guest.answered.pop(outcome.id, None)
            if has_answered and not is_last:
                guest.answered[outcome.id] = now()
            elif has_answered and not has_time:
                guest.unbooked[outcome.id] = str(outcome.params.get("title") or "Meeting")
                guest.busy = True
            stand_in.save()

    async def _follow(self, harness: Harness) -> None:
        """Follow the host's contacts and card, and start the stand-ins that have something to do."""
        host = harness.identity.card
        for stand_in in list(self._stand_ins.values()):
            guest = stand_in.guest
            if not is_contact(guest, harness.contacts):
                del self._stand_ins[stand_in.folder.id]
                self._tasks.start_soon(stand_in.dismiss, harness)
                continue
            card = harness.contacts[guest.principal].card
            if host is not self._host and not (card and card.host and card.host.chain == host.chain):
                await stand_in.stop()
                await self._introduce(harness, stand_in)
            if guest.busy:
                stand_in.start(harness, self._tasks)
        self._host = host

    async def _introduce(self, harness: Harness, stand_in: StandIn) -> None:
        """Make a guest's card from the host's present one, and put it among the contacts."""
        guest, card = stand_in.guest, (await stand_in.identity(harness)).card
        old = harness.contacts.get(guest.principal)
        name = old.name if old else guest.address

        def replace(contacts: Contacts) -> None:
            if guest.principal in contacts:  # whose id changes when the host's agent gets new keys
                contacts.remove(guest.principal)
            contacts.add(card, name)

        # Nothing waits from here on, so no task sees the file, the harness and the guest's record differ.
        with self._home.editing_contacts() as saved:
            replace(saved)
        replace(harness.contacts)
        guest.principal = card.principal
        self._stand_ins[stand_in.folder.id] = stand_in
        stand_in.save()

    def _address(self, harness: Harness, name: str) -> str | None:
        """The address of the guest whom a name means, if it means one."""
        if not (contact := harness.contacts.get(contact_name(harness.contacts, name))):
            return _checked(name) if "@" in name else None
        for stand_in in self._stand_ins.values():
            if stand_in.guest.principal == contact.principal:
                return stand_in.guest.address
        host = contact.card and contact.card.host
        if host and host.principal == harness.identity.card.principal and "@" in contact.name:
            hint = f"run `social-harness contacts remove {contact.name}`, and invite them again"
            raise InputError(f"the files of the guest {contact.name} are lost or damaged", hint=hint)
        return None


def contact_name(contacts: Contacts, name: str) -> str:
    """The name under which whoever is meant is a contact, or will be once a guest has been welcomed."""
    if "@" not in name or name in contacts:
        return name
    address = _bare(name)
    # The host may have given a guest another name, and its card keeps the address.
    renamed = (each.name for each in contacts if each.card and each.card.host and each.card.name == address)
    return address if address in contacts else next(renamed, address if _ADDRESS.fullmatch(address) else name)


def warn_of_local_links(home: Home, names: Iterable[str]) -> None:
    """Warn if some of these people are guests, and their links would open only on this machine."""
    with suppress(InputError, ValueError):  # the request has been carried out, whatever is wrong here
        contacts, url = home.contacts(), inbox_url(home)
        named = {each.principal for name in names if (each := contacts.get(contact_name(contacts, name)))}
        host = urlsplit(url).hostname or ""
        is_local = is_loopback(host) or host in ("0.0.0.0", "::")
        if is_local and any(folder.load().principal in named for folder in GuestFolder.all(home)):
            log.warning(
                "links to your inbox begin with %s, which a guest on another machine cannot open; "
                "give it an address that they can reach, as `url` under [inbox] in agent.toml",
                url,
            )


def _bare(text: str) -> str:
    """The address in `Gina <gina@example.org>` or `mailto:gina@example.org`, in lower case."""
    is_named = text.count("@") == 1 and text.rstrip().endswith(">")
    address = (parseaddr(text)[1] if is_named else text).strip()
    return address.lower().removeprefix("mailto:") if address.isascii() else address


def _checked(text: str) -> str:
    """The bare address. Raises `InputError` unless it is one, of a kind that every mail server takes."""
    if len(address := _bare(text)) > ADDRESS_CHARS_MAX:
        cause = f"{text!r:.70} is too long: a guest's address has at most {ADDRESS_CHARS_MAX} characters"
        raise InputError(cause, hint="give one address for each guest, or ask for a shorter one")
    if not _ADDRESS.fullmatch(address):
        hint = "write one address for each guest, in ASCII, like gina@example.org"
        raise InputError(f"{text!r:.70} is neither a contact nor an e-mail address", hint=hint)
    return address
