"""Sends one guest the mail that is owed.

There is no queue to lose. A link is owed for each waiting turn that `guest.json` does not list as mailed, and
an invitation for each difference between the guest's diary and what the `Outbox` last sent. So an outage or
a restart only delays mail, and nothing is sent about a turn that is over by then.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import anyio

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._storage_errors import may_pass
from social_harness.daily import _guest_letters as letters
from social_harness.daily._calendars import open_mail
from social_harness.daily._guest_files import Guest, GuestFolder
from social_harness.daily._home import Home, settings
from social_harness.daily._places import inbox_url
from social_harness.daily._turns import WaitingTurn
from social_harness.scheduling import CalendarFile
from social_harness.scheduling._internal import REFUSED_REST_S, Outbox, Undeliverable, Unreachable

MAILINGS_DAILY_MAX = 30  # to one guest. A request of the host's own that names the guest starts a new count
ON_THE_PAGE_S = 60  # a further turn that comes so soon after an answer waits so long for its mail
REMIND_AFTER = 2 / 3  # of the time between the first mail and the deadline
REMINDER_GAP_S = 60  # a reminder that would come sooner after the first mail is left out
RETRY_MAX_S = 60

_DAY_S = 86_400

log = logging.getLogger("social_harness")


class GuestDiary(CalendarFile):
    """A guest's meetings, as far as they were booked through its stand-in."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "diary.ics", create=True)

    def secrets(self) -> Iterable[str]:
        """No titles, since the guest may speak of its own meetings."""
        return ()


def check_mail(home: Home, address: str) -> None:
    """Raises `InputError` if the settings give no way to send mail to that address."""
    _outbox(home, address, GuestFolder(home).path)


def _outbox(home: Home, address: str, folder: Path, *diaries: GuestDiary) -> Outbox:
    config, place = settings(home), home.path / "agent.toml"
    if not (server := config.mail or (config.calendar and config.calendar.mail)):
        hint = "add a table [mail] with your mail server's `url` and a `sender`, and start the agent again"
        raise InputError(f"there is no mail server through which to invite {address}", place=place, hint=hint)
    try:
        return Outbox(
            open_mail(server, folder), address, home.zone(), lambda: [each._index() for each in diaries]
        )
    except InputError as error:
        error.place = error.place or f"{place}: mail"
        raise


class GuestMail:
    """The mail to one guest. All guests share `line`, which limits the connections to the server."""

    def __init__(
        self,
        home: Home,
        host: str,
        folder: GuestFolder,
        guest: Guest,
        diary: GuestDiary,
        line: anyio.Semaphore,
    ) -> None:
        self._home = home
        self._host = host
        self._folder = folder
        self._guest = guest
        self._diary = diary
        self._line = line
        self._outbox = _outbox(home, guest.address, folder.path, diary)
        self._waiting: dict[str, WaitingTurn] = {}
        self._tokens: dict[str, str] = {}  # by turn, so that a second try and the reminder have the same link
        self._answered: dict[str, float] = {}  # when the guest lately answered, by conversation
        self._not_before: dict[str, float] = {}  # by turn
        self._seen: object = None  # the diary as it was at the last look
        self._told: object = None  # and as the guest has it
        self._refused: list[WaitingTurn] = []
        self._failures = 0
        self._rest_until = 0.0
        self._complaint = ""

    @property
    def is_done(self) -> bool:
        """Whether the guest has been told of every booking, and of every search that failed."""
        return not self._guest.unbooked and self._told is self._diary._index()

    def ask_again(self) -> None:
        """Try again at once. The host has made a request, and may have mended whatever was wrong."""
        self._rest_until, self._complaint, self._told = 0, "", None

    async def send(self, waiting: dict[str, WaitingTurn]) -> list[WaitingTurn]:
        """Send what is owed, if the server will have it. Returns the turns whose links it refused."""
        self._notice(waiting)
        for deliver in self._owed():
            if now() < self._rest_until or not self._is_within_limit():
                break
            try:
                async with self._line:
                    await deliver()
                self._folder.save(self._guest)
            except InputError as error:
                self._complain(f"Mail to {self._guest.address} is waiting to be sent", error)
                self._failures += 1
                passes = isinstance(error, Unreachable) or may_pass(error)
                rest_s = min(2 ** min(self._failures - 1, 10), RETRY_MAX_S) if passes else REFUSED_REST_S
                self._rest_until = now() + rest_s
        refused, self._refused = self._refused, []
        return refused

    def _notice(self, waiting: dict[str, WaitingTurn]) -> None:
        """Follow the waiting turns. Mail about a next round is put off, since the guest is on the page."""
        present = now()
        for turn in self._waiting.values():
            if turn.id not in waiting and present < turn.deadline:
                self._answered[turn.conversation] = present
        self._answered = {id: at for id, at in self._answered.items() if present < at + ON_THE_PAGE_S}
        for turn in waiting.values():
            if turn.id not in self._waiting and self._follows_an_answer(turn):
                self._not_before[turn.id] = present + min(ON_THE_PAGE_S, (turn.deadline - present) / 10)
        self._waiting = waiting
        for by_turn in (self._tokens, self._not_before, self._guest.mailed):
            for id in by_turn.keys() - waiting.keys():
                del by_turn[id]

    def _follows_an_answer(self, turn: WaitingTurn) -> bool:
        """Whether it goes on with what was just answered. A new request gets its mail at once."""
        params = turn.params
        if turn.is_poll and params.get("round", 1) > 1:
            return bool(self._answered)
        first_week = params.get("booking") if turn.is_series else None
        return turn.conversation in self._answered or first_week in self._answered

    def _owed(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """A function for each mail that is due, which sends it."""
        # A diary that is still changing, as when a series is cancelled date by date, is left to settle.
        earlier, self._seen = self._seen, self._diary._index()
        if self._seen is earlier and self._seen is not self._told:
            yield self._invite
        for id in list(self._guest.unbooked):
            yield partial(self._say_unbooked, id)
        for turn in self._waiting.values():
            if now() >= self._due(turn):
                yield partial(self._ask, turn)

    def _due(self, turn: WaitingTurn) -> float:
        """When to send the next mail about a turn."""
        if turn.id not in self._guest.mailed:
            return self._not_before.get(turn.id, 0)
        sent, reminded = self._guest.mailed[turn.id]
        gap_s = (turn.deadline - sent) * REMIND_AFTER
        return turn.deadline if reminded or gap_s < REMINDER_GAP_S else sent + gap_s

    async def _invite(self) -> None:
        """Send the invitations. Any that are refused stay owed, and are offered again with the next."""
        try:
            if await self._outbox.flush():
                self._note_mailing()
        except Undeliverable as error:
            self._report_refusal(error)
        self._told = self._seen

    async def _say_unbooked(self, id: str) -> None:
        await self._write(letters.unbooked(self._host, self._guest.unbooked[id]))
        del self._guest.unbooked[id]

    async def _ask(self, turn: WaitingTurn) -> None:
        if now() >= turn.deadline:
            return
        if turn.id not in self._tokens:
            self._tokens[turn.id] = self._folder.new_link(turn.deadline)
        link, again = f"{inbox_url(self._home)}/guest/{self._tokens[turn.id]}", turn.id in self._guest.mailed
        if await self._write(letters.asking(turn, link, self._home.zone(), again=again)) or again:
            self._guest.mailed[turn.id] = now(), again
        else:
            self._refused.append(turn)
            self._not_before[turn.id] = turn.deadline

    async def _write(self, letter: letters.Letter) -> bool:
        """Send a letter. Returns False if the server has refused it for good."""
        try:
            await self._outbox.write(*letter)
        except Undeliverable as error:
            self._report_refusal(error)
            return False
        self._note_mailing()
        return True

    def _note_mailing(self) -> None:
        self._guest.mailings.append(now())
        self._failures, self._complaint = 0, ""

    def _report_refusal(self, error: Undeliverable) -> None:
        self._complain(f"The mail server refused the mail to {self._guest.address}", error)

    def _is_within_limit(self) -> bool:
        guest = self._guest
        guest.mailings = [at for at in guest.mailings if now() < at + _DAY_S]
        if len(guest.mailings) < MAILINGS_DAILY_MAX:
            return True
        why = f"{MAILINGS_DAILY_MAX} have been sent in a day, and a request of your own would send the rest"
        self._complain(f"Mail to {guest.address} is waiting to be sent", InputError(why))
        return False

    def _complain(self, what: str, error: InputError) -> None:
        """Tell the host, once for each spell of trouble."""
        if what != self._complaint:
            self._complaint = what
            report(self._home, what, error)


def report(home: Home, what: str, error: Exception) -> None:
    """Put some trouble with a guest in the log and in the history."""
    text = f"{what}: {error}".replace("\nhint: ", "; ")
    log.warning("%s", text)
    home.history.note("refused", text)
