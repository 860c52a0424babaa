"""One guest's stand-in in the running agent: its harness, its turns and its mail."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import anyio
from anyio.abc import TaskGroup

from social_harness._async import Signal, ungrouped
from social_harness._clock import now
from social_harness._errors import Error, InputError
from social_harness._guests import StandIns
from social_harness.daily._file_queue import POLL_S, Pace
from social_harness.daily._guest_files import Guest, GuestFolder
from social_harness.daily._guest_mail import GuestDiary, GuestMail, report
from social_harness.daily._home import Home
from social_harness.daily._turns import WaitingTurn, pending_turns
from social_harness.identity import Identity
from social_harness.runtime import LATER, Harness, Move, Turn
from social_harness.runtime._internal import is_own_word, unfinished
from social_harness.scheduling import CalendarAgent
from social_harness.scheduling._internal import CANCEL, POLLS, ROLL_CALL

LINGER_S = 600  # with nothing to do, since the host may be about to open a further round
RESTART_S = 60  # after a failure

_AHEAD = timedelta(days=3 * 366)

log = logging.getLogger("social_harness")


class StandIn:
    """Runs one guest's stand-in, and alone writes that guest's record.

    Whatever goes wrong in it is reported, and stops nothing else.
    """

    def __init__(self, home: Home, folder: GuestFolder, guest: Guest, line: anyio.Semaphore) -> None:
        self.folder = folder
        self.guest = guest
        self._home = home
        self._line = line
        self._scope: anyio.CancelScope | None = None  # while it runs
        self._harness: Harness | None = None  # once that is open
        self._mail: GuestMail | None = None
        self._changed = Signal()
        self._failure: Exception | None = None
        self._restart_at = 0.0
        self._needed_at = 0.0

    def requested(self) -> None:
        """Note that the host's own request names the guest, which starts the count of mail afresh."""
        self.guest.busy, self.guest.mailings = True, []
        self._needed_at, self._restart_at = now(), 0
        self.folder.save(self.guest)
        if self._mail:
            self._mail.ask_again()

    def save(self) -> None:
        """Save the guest's record. On a full disk it stays in memory until the next save."""
        try:
            self.folder.save(self.guest)
        except InputError as error:
            log.warning("cannot note what %s is owed: %s", self.guest.address, error)

    def start(self, host: Harness, tasks: TaskGroup) -> None:
        """Run it, unless it is running or has just failed."""
        if not self._scope and now() >= self._restart_at:
            self._scope = anyio.CancelScope()
            tasks.start_soon(self._supervise, host, tasks, self._scope)

    async def started(self) -> None:
        """Wait until its harness is open. Raises the reason if it cannot run."""
        await self._changed.until(lambda: bool(self._harness or not self._scope))
        if not self._harness:
            kind = InputError if isinstance(self._failure, InputError) else Error
            raise kind(f"the stand-in of {self.guest.address} cannot run: {self._failure}")

    async def stop(self) -> None:
        if self._scope:
            self._scope.cancel()
        await self._changed.until(lambda: not self._scope)

    async def dismiss(self, host: Harness) -> None:
        """End it for good. It first declines whatever it is still asked, so that nobody waits for it."""
        await self.stop()
        try:
            if self.guest.busy:
                with ungrouped():
                    await self._decline_all(host)
        except Exception as error:
            log.warning("%s was removed, but may still be waited for: %s", self.guest.address, error)
        self.folder.delete()

    async def _decline_all(self, host: Harness) -> None:
        async with await self._new_harness(host, GuestDiary(self.folder.path)) as harness:
            while (pending := await pending_turns(harness)) or unfinished(harness):
                for turn in pending.values():
                    await harness.leave(turn.conversation)
                await anyio.sleep(POLL_S)

    async def identity(self, host: Harness) -> Identity:
        """Its keys and card. The keys follow from the host's, and the card lasts as long as the host's."""
        return await StandIns(host, self.folder.path).identity(f"mail {self.folder.id}", self.guest.address)

    async def _new_harness(self, host: Harness, diary: GuestDiary) -> Harness:
        stand_ins = StandIns(host, self.folder.path)
        return stand_ins.harness(await self.identity(host), _Agent(diary), diary=diary, host_only=True)

    async def _supervise(self, host: Harness, tasks: TaskGroup, scope: anyio.CancelScope) -> None:
        try:
            with scope, ungrouped():
                await self._run(host)
        except Exception as error:
            if str(error) != str(self._failure):
                with suppress(InputError):
                    report(self._home, f"The stand-in of {self.guest.address} has stopped", error)
            self._failure, self._restart_at = error, now() + RESTART_S
        finally:
            self._scope = self._harness = self._mail = None
        if self.guest.busy and not scope.cancel_called:  # a request came while it was closing
            self.start(host, tasks)
        self._changed.notify()

    async def _run(self, host: Harness) -> None:
        guest, diary = self.guest, GuestDiary(self.folder.path)
        mail = self._mail = GuestMail(
            self._home, host.identity.card.name, self.folder, guest, diary, self._line
        )
        harness = await self._new_harness(host, diary)
        async with harness, anyio.create_task_group() as tasks:
            self._harness, self._needed_at = harness, now()
            self._changed.notify()
            tasks.start_soon(self.folder.turns.serve, harness)
            pace = Pace()
            while not self._is_idle(harness, diary, mail):
                for turn in await mail.send(waiting := await self._waiting(harness)):
                    await harness.leave(turn.conversation)  # or the others would wait for days
                await pace.pause((set(waiting), unfinished(harness), mail.is_done))
            self._harness, guest.busy = None, False
            self.save()
            tasks.cancel_scope.cancel()

    async def _waiting(self, harness: Harness) -> dict[str, WaitingTurn]:
        """The turns that the guest's page shows, without any that an earlier run has left there."""
        pending = await pending_turns(harness)
        shown = self.folder.turns.waiting() if pending else {}
        return {id: turn for id, turn in shown.items() if id in pending}

    def _is_idle(self, harness: Harness, diary: GuestDiary, mail: GuestMail) -> bool:
        """Whether it has had nothing to do for a while, and the guest has no meeting to come."""
        if unfinished(harness) or not mail.is_done:
            self._needed_at = now()
        elif now() >= self._needed_at + LINGER_S:
            present = datetime.fromtimestamp(now(), UTC)
            if not diary.events(present, present + _AHEAD):
                return True
            self._needed_at = now()
        return False


class _Agent:
    """Leaves to the guest whatever a person should decide, and answers by rule what is only news or fact."""

    def __init__(self, diary: GuestDiary) -> None:
        self._by_rule = CalendarAgent(diary)

    async def __call__(self, turn: Turn) -> Move | None:
        if is_own_word(turn, turn.norm):  # anybody's norm can have one of these names
            if turn.norm in (CANCEL, ROLL_CALL):
                return await self._by_rule(turn)
            if turn.norm in POLLS and "available" in turn.acts and not turn.options("available", "free"):
                return Move("available", free=[])  # the guest's other meetings leave nothing to choose
        return LATER
