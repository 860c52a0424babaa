"""The running agent's part: it writes and reads letters, sees a joining through, and has its card renewed."""

import logging
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from math import inf

import anyio

from social_harness._async import Signal
from social_harness._clock import VirtualClock, now
from social_harness._errors import Error, InputError, Invalid, Refused, one_line
from social_harness._times import stamp
from social_harness.daily._home import Home, agent_key, locked
from social_harness.daily._team._invitations import Invitation, ask, request_to_join
from social_harness.daily._team._letters import Delivered, Sorting, open_letter, post
from social_harness.daily._team._news import Due, give_up, is_wanted, take_answer
from social_harness.daily._team._post import PATIENCE_S, file_letter, is_not_admitted, send_due
from social_harness.daily._team._renewal import is_due, unvouched
from social_harness.daily._team._state import FILE, State, editing, read_state
from social_harness.identity import Contacts, Signed
from social_harness.identity._internal import vouched
from social_harness.messaging import Batch, Connection, Disconnected
from social_harness.messaging._internal import TokenBucket
from social_harness.runtime import Harness
from social_harness.runtime._internal import reconnect

HOUR_S, DAY_S = 3600, 86_400
RETRY_S = 5
AWAY_S = 14 * DAY_S  # after which a relay with `--retention` may have deleted letters that we have not read
LETTERS_HOURLY = 240  # from one principal, and to one; the latest of any more waits its turn
_REFUSALS_MAX = 10  # in one round; a relay drops a member who goes on, and its conversations with it
_LOCK_S = 1  # it is waited for on the event loop

log = logging.getLogger("social_harness")


class Upkeep:
    """Keeps one agent's `identity` and `contacts` equal to its folder's, and its contacts informed.

    Give the harness these two and `transport`. No failure here stops the agent.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self.identity = home.identity()
        self.contacts = home.contacts()
        self.transport = Sorting(home.relay(), self.identity.card.agent, self._deliver, self._visit)
        self._state = State()
        self._harness: Harness | None = None
        self._connection: Connection | None = None
        self._versions: dict[str, tuple[int, ...]] = {}
        self._changes = 0
        self._changed = Signal()
        self._unfiled: dict[str, tuple[Delivered, str]] = {}  # the latest from each principal
        self._incoming = TokenBucket(LETTERS_HOURLY, HOUR_S)
        self._outgoing = TokenBucket(LETTERS_HOURLY, HOUR_S)
        self._renewing = anyio.Lock()
        self._tried: tuple[object, float] = None, -inf  # which chores, and when
        self._warned: dict[str, float] = {}
        self.look()

    # The folder.

    def look(self) -> None:
        """Take in what has changed in the folder. If nothing has, it costs three `stat` calls."""
        before = self._changes
        if self._has_changed("contacts.toml"):
            with self._trying("keeping the earlier contacts"):
                _update(self.contacts, self._home.contacts())
        if self._has_changed(FILE):
            with self._trying("cannot keep up with teams and contacts"):
                self._state = read_state(self._home)
        if self._has_changed(str(agent_key(self._home).absolute())) or self._changes != before:
            with self._trying("keeping the earlier card"):
                self._take_card()
            self._changed.notify()

    def _has_changed(self, name: str) -> bool:
        version: tuple[int, ...] = ()
        with suppress(OSError):
            status = (self._home.path / name).stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
        if self._versions.get(name) == version:
            return False
        self._versions[name] = version
        self._changes += 1
        return True

    def _take_card(self) -> None:
        """Go on with a renewed card, or with a new voucher. New keys are for the next start."""
        saved = self._home.identity()
        if saved.card.agent != self.identity.card.agent:
            return
        card = vouched(saved, self._state.vouchers()).card
        if card != self.identity.card:
            self.identity.card = card
            if self._harness:
                reconnect(self._harness)  # a relay judges a connection by the card that it began with
        if card != saved.card:
            with locked(self._home, _LOCK_S):
                latest = vouched(self._home.identity(), self._state.vouchers())
                latest.save(agent_key(self._home), overwrite=True)

    @contextmanager
    def _trying(self, failing: str) -> Iterator[None]:
        """Turn a failure of the block into a warning that begins with `failing`."""
        try:
            yield
        except Disconnected:
            pass  # which the harness reports
        except (Error, OSError) as error:
            self._warn(f"{failing}: {error}")
        except Exception:
            log.exception("%s", failing)

    def _warn(self, text: str) -> None:
        """Say it, but at most once a day."""
        self._warned = {said: at for said, at in self._warned.items() if now() < at + DAY_S}
        if text not in self._warned:
            self._warned[text] = now()
            log.warning("%s", one_line(text))

    # Letters.

    @asynccontextmanager
    async def _visit(self, dialling: AbstractAsyncContextManager[Connection]) -> AsyncIterator[Connection]:
        """Share the harness's connection, so that a team costs the relay no further one."""
        try:
            async with dialling as connection:
                self._connection = connection
                self._wake()
                yield connection
        except Refused as error:
            if is_not_admitted(error) and self._state.waiting():
                raise Disconnected("it lets you in once your organiser's agent has answered") from None
            raise
        finally:
            self._connection = None

    def _deliver(self, batch: Batch, relay: str) -> None:
        """Open a letter that has come, and file it now or when its sender's allowance lets us."""
        with self._trying("cannot read a contact's letter"):
            self.look()
            state = self._state
            if relay == state.relay and batch.arrival <= state.read:
                return
            wanted = partial(is_wanted, contacts=self.contacts, state=state, at=now())
            if delivered := open_letter(batch, self.identity, wanted):
                id = delivered.sender.principal
                # While we recover, anybody's letter is opened. Keys are free, so strangers have one share.
                party = id if id in self.contacts or id in state.invited else ""
                # A thief's flood under an old key must not push out the letter that revokes that key.
                earlier = self._unfiled.get(party)
                if not (party and earlier and earlier[0].sender.issued > delivered.sender.issued):
                    self._unfiled[party] = delivered, relay
                try:
                    self._file(party)
                finally:
                    if party in self._unfiled:
                        self._wake()

    def _wake(self) -> None:
        self._changes += 1
        self._changed.notify()

    def _file(self, party: str) -> None:
        if self._incoming.take(party, 1, now()):
            delivered, relay = self._unfiled[party]
            file_letter(self._home, delivered, self.identity.card, relay, _LOCK_S)
            del self._unfiled[party]
            self.look()

    async def serve(self, harness: Harness) -> None:
        """Keep up the letters, the joining and the renewal, for as long as the harness runs."""
        self._harness = harness
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_joining)
            tasks.start_soon(self._keep_renewing)
            while True:
                seen, done = self._changes, False
                with self._trying("cannot keep contacts up to date, and will keep trying"):
                    done = await self._correspond()
                await self._rest(seen, HOUR_S if done else RETRY_S)

    async def _rest(self, seen: int, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._changed.until(lambda: self._changes != seen)

    async def _correspond(self) -> bool:
        """File the letters that had to wait, and send those that are due. Returns whether that was all."""
        for party in list(self._unfiled):
            with self._trying("cannot read a contact's letter"):
                self._file(party)
        if not (connection := self._connection) or now() >= self.identity.card.expires:
            return not self._unfiled
        self._note_presence()
        held_back: list[Due] = []
        refused: list[Due] = []

        async def send(due: Due) -> str | None:
            if len(refused) >= _REFUSALS_MAX:
                return None
            if not self._outgoing.take(due.key, 1, now()):
                held_back.append(due)
                return None
            with anyio.move_on_after(4 * PATIENCE_S):
                try:
                    return await post(connection, due.letter, self.identity, due.reader)
                except Refused as error:
                    self._warn(f"the relay has refused a letter to a contact: {error}")
                    refused.append(due)
                    return None
            raise Disconnected("the relay does not answer")

        await send_due(self._home, self.identity.card, connection.relay, send, _LOCK_S)
        return not (held_back or self._unfiled)

    def _note_presence(self) -> None:
        """Note that we are at the relay. After a long absence, ask our contacts for their letters again."""
        if now() - self._state.awake > DAY_S:
            with suppress(InputError), editing(self._home, _LOCK_S) as books:  # the next round tries again
                if 0 < books.state.awake < now() - AWAY_S:
                    books.state.asks = int(now())
                books.state.awake = int(now())

    # Joining.

    async def _keep_joining(self) -> None:
        while True:
            waiting = self._state.waiting()
            async with anyio.create_task_group() as tasks:
                for organiser, invitation in waiting.items():
                    tasks.start_soon(self._pursue, organiser, invitation)
                await self._changed.until(lambda: self._state.waiting() != waiting)  # noqa: B023
                tasks.cancel_scope.cancel()

    async def _pursue(self, organiser: str, signed: Signed) -> None:
        """Wait in a ticket's mailbox for the organiser's answer, and ask again if either's keys change."""
        asked = None
        while True:
            with self._trying("cannot finish joining the team, and will keep trying"):
                ticket = signed.verify(Invitation).holder()
                if now() >= ticket.card.expires or organiser not in self.contacts:
                    with editing(self._home, _LOCK_S) as books:
                        give_up(organiser, "no answer has come", books)
                    return
                async with self._home.relay().connect(ticket, 0, {}) as connection:
                    while True:
                        joining = self._state.teams[organiser].joining
                        request = request_to_join(self.identity.card, self.contacts, organiser, joining)
                        if request.digest != asked:
                            await ask(connection, ticket, request)
                            asked = request.digest
                        batch = await connection.receive()
                        connection.unfollow(batch.conversation)
                        if answer := open_letter(batch, ticket, organiser.__eq__):
                            with suppress(Invalid), editing(self._home, _LOCK_S) as books:
                                take_answer(answer, self.identity.card, books)
                            self.look()
                            if organiser not in self._state.waiting():
                                return
            await anyio.sleep(RETRY_S)

    # Renewal.

    async def _keep_renewing(self) -> None:
        while True:
            seen = self._changes
            await self._renew()
            await self._rest(seen, HOUR_S)

    def _chores(self) -> tuple[bool, list[str]]:
        """What needs the principal's key: whether our card is due, and who waits for our voucher."""
        card = self.identity.card
        return is_due(card) and not self.contacts.revoked(card, now()), unvouched(self._state)

    async def revive(self) -> None:
        """Try to renew a card that has expired, as after a long sleep, before anything gives up on it."""
        if now() >= self.identity.card.expires:
            await self._renew()

    async def _renew(self) -> None:
        """Have a short-lived process do whatever is due that needs the principal's key, or else warn."""
        async with self._renewing:
            card = self.identity.card
            was_due, were_waiting = self._chores()
            occasion = was_due, were_waiting, now() >= card.expires
            tried, tried_at = self._tried
            if not (was_due or were_waiting) or (occasion == tried and now() < tried_at + HOUR_S):
                return
            self._tried = occasion, now()
            why = await self._run_renewal()
            self.look()
            due, waiting = self._chores()
            how = f"run `social-harness id renew`, or keep `social-harness inbox` running ({why})"
            if due and now() < card.expires:
                self._warn(f"this agent's card expires on {stamp(card.expires)[:10]}; {how}")
            if names := [self._state.members[id].name for id in waiting if id in were_waiting]:
                self._warn(f"a relay with --admit needs your voucher for {', '.join(names)}; {how}")

    async def _run_renewal(self) -> str:
        """Run `id renew --if-due`. Returns the reason to give if that turns out not to have helped."""
        command = [sys.executable, "-P", "-m", "social_harness", "id", "renew", "--if-due"]
        try:
            if not (self._home.path / "principal.key").exists():
                return "principal.key is not here"
            with VirtualClock.real_time(), anyio.fail_after(2 * PATIENCE_S):
                command += ["--home", str(self._home.path.absolute())]
                done = await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False)
        except OSError as error:  # which a timeout is too
            return f"`id renew` failed: {error!r}"
        said = done.stderr.decode(errors="replace").strip().splitlines()
        if done.returncode and said:
            return said[0].removeprefix("error: ")
        return "the card is not principal.key's"


def _update(contacts: Contacts, saved: Contacts) -> None:
    """Make the contacts that the harness holds equal to the saved ones."""
    for contact in contacts:
        contacts.remove(contact.principal)
    for contact in saved:
        contacts.add(contact.card or contact.principal, contact.name, vouches=contact.vouches)
    for revocation in saved.revocations:
        contacts.revoke(revocation)
