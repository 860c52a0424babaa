"""Sorts what the relay sends into conversations, and decides which new ones are worth reading."""

import logging
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import anyio
from anyio.abc import TaskGroup

from social_harness._async import contained
from social_harness._conversation import VerifiedLog
from social_harness._errors import Invalid, Refused
from social_harness._pace import give_way
from social_harness._sqlite import held
from social_harness._storage_errors import may_pass
from social_harness._threads import Share
from social_harness.firewall._internal import STRANGERS
from social_harness.identity import Signed
from social_harness.messaging import Batch, Disconnected, Transport
from social_harness.messaging._internal import TokenBucket, conversation_of, size_of
from social_harness.runtime._activities import Activity
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._delivery import Deliveries
from social_harness.runtime._driver import Driver
from social_harness.runtime._inbox import Inbox
from social_harness.runtime._journal import Journal
from social_harness.runtime._member import FOLLOW_S
from social_harness.runtime._reading import Envelope, read_envelope, read_log
from social_harness.runtime._ready import Finish, Saved
from social_harness.runtime._refusing import decline_unreadable, refuse
from social_harness.runtime._relay_client import FIRST_MAIL_S, MAIL_GAP_S, RelayClient
from social_harness.runtime._threads import Threads

OPENING_S = 120  # for the relay to answer, and again for it to take an opening
REACHING_S = 10  # for the relay to be reached, by a caller who may be answering a web request

# Even a refusal costs a signature and a line in the principal's history. Beyond these, for one party, an
# opening that we turn away gets no answer and no outcome.
REFUSALS_HOURLY = 2000
REFUSING_BYTES_MAX = 16 << 20  # at once
NOISE_BYTES_DAILY = 16 << 20  # that we keep, over all of one party's conversations

log = logging.getLogger("social_harness")


class ConversationRouter:
    """Gives each conversation a `Driver` and one task, unless the firewall turns its opener away.

    All that it does for a conversation is charged to the opener's *party*: a principal whom we know, or all
    strangers together, since keys are free.
    """

    def __init__(
        self,
        transport: Transport,
        config: MemberConfig,
        journal: Journal,
        deliveries: Deliveries,
        tasks: TaskGroup,
    ) -> None:
        self._config = config
        self._journal = journal
        self._deliveries = deliveries
        self._tasks = tasks
        self._client = RelayClient(transport, config.identity, self, config.clock, config.random)
        self._agent = config.identity.card.agent
        self._inboxes: dict[str, Inbox] = {}
        self.threads = Threads(journal, config, self._inboxes)
        self._parties: dict[str, str] = {}  # by conversation
        self._shares: defaultdict[str, Share] = defaultdict(Share)
        self._unread: Counter[str] = Counter()  # conversations that wait for a party's thread
        self._refusals = TokenBucket(REFUSALS_HOURLY, 3600)
        self._refusing_bytes: Counter[str] = Counter()
        self._noise = TokenBucket(NOISE_BYTES_DAILY, 86_400)
        self._complaints = TokenBucket(1, 3600)
        self._arrivals = 0
        self._caught_up = False

    def __len__(self) -> int:
        """How many conversations are under way."""
        return len(self._inboxes)

    async def start(self) -> None:
        """Resume what the journal holds, and try the relay once."""
        drivers = {}
        try:
            for first, saved in self._journal.unfinished():
                envelope = read_envelope(first, self._config)
                self._inboxes[first.conversation] = Inbox(first, self._client)
                party = self._party(envelope)
                drivers[first.conversation] = self._driver(await self._read(envelope, party), saved, party)
            for id in self._journal.stranded(self._config.clock() - FOLLOW_S):
                log.warning("cannot finish %s, which an earlier key took part in; ask how it ended", id)
        except Invalid as error:
            raise self._journal.damaged(error) from None
        self._config.firewall.resume(drivers)
        for id, driver in drivers.items():
            self._config.activities.note(id, Activity.READING)
            self._spawn(id, driver.party, driver.run)
        self._journal.db.close_when_idle()
        await self._tasks.start(self._client.run)

    async def catch_up(self) -> None:
        """Wait, once after the start, for the mail that was there."""
        if self._caught_up:
            return
        with anyio.move_on_after(REACHING_S) as reaching:
            await self._client.connected()
        if reaching.cancelled_caught:
            raise Disconnected(f"cannot reach the relay: {self._client.trouble}")
        # Nothing marks the end of the mail. A busy harness never sees a lull, but it does see openings stop.
        with anyio.move_on_after(OPENING_S):
            while not self._caught_up:
                before = self._arrivals
                with anyio.move_on_after(FIRST_MAIL_S) as busy:
                    await self._client.lull(MAIL_GAP_S)
                self._caught_up = not busy.cancelled_caught or self._arrivals == before
        self._caught_up = True

    async def probe(self, patience_s: float) -> str:
        """Why the relay cannot be reached just now, or "" if it can."""
        return await self._client.probe(patience_s)

    # Our own openings.

    async def relay(self) -> str:
        """The relay's key, which an opening must name."""
        self._client.notice_sleep()
        with anyio.move_on_after(OPENING_S):
            await self._client.connected()
        if self._client.relay is None:
            raise Disconnected(f"cannot reach the relay: {self._client.trouble}")
        return self._client.relay

    async def post(self, opening: Signed, parent: str) -> None:
        """Send an opening that the journal has. Returns once it has come back and is saved.

        One that our agent makes during a turn of `parent` is charged to the same party.
        """
        id = conversation_of(opening)
        if parent in self._parties:
            self._parties[id] = self._parties[parent]
        try:
            with held(self._journal.db):
                await self._send_opening(id, opening)
        finally:
            if id not in self._inboxes:
                self._parties.pop(id, None)

    async def _send_opening(self, id: str, opening: Signed) -> None:
        journal = self._journal
        with anyio.move_on_after(OPENING_S):
            try:
                await self._client.send(opening, partial(journal.grew.until, partial(journal.knows, id)))
                return
            except Refused:
                if id not in self._inboxes and not journal.knows(id):
                    with _unless_the_disk_is_full():
                        journal.drop_opening(id)
                raise
        if id not in self._inboxes:
            trouble = self._client.trouble
            raise Disconnected(f"cannot reach the relay: {trouble}; if it has the opening, see `outcomes`")

    # What the client asks and tells.

    def since(self, relay: str | None) -> int:
        return self._journal.since(relay)

    def following(self) -> dict[str, int]:
        """From where the relay is to send each conversation.

        It is our last entry and not the next, so that a relay whose log has changed gives itself away.
        """
        return {id: inbox.received - 1 for id, inbox in self._inboxes.items()}

    def regain_touch(self) -> None:
        self._config.firewall.reconnected()

    def lose_touch(self) -> None:
        for inbox in self._inboxes.values():
            inbox.lose_touch()

    def can_receive(self) -> bool:
        return self._journal.is_at_hand()

    def receive(self, batch: Batch, relay: str) -> None:
        if batch.conversation in self._inboxes:
            self._inboxes[batch.conversation].put(batch)
            return
        with self._journal.explained():
            if batch.seq or not batch.records or self._journal.has_met(batch.conversation):
                self._client.unfollow(batch.conversation)
            else:
                self._arrive(read_envelope(batch, self._config), relay)

    # New conversations.

    def _arrive(self, envelope: Envelope, relay: str) -> None:
        """Give a new conversation a task, which either takes part in it or turns it away."""
        self._arrivals += 1
        first, party = envelope.first, self._party(envelope)
        if self._journal.may_have_forgotten(envelope.expires):
            self._client.unfollow(first.conversation)
            return
        if envelope.opener:
            objection = self._config.firewall.turn_away(envelope.opener, waiting=self._unread[party])
        else:
            objection = "its opening is malformed"
        self._journal.arrived(first, relay, envelope.expires)
        if objection and not self._has_our_word(first):
            self._turn_away(envelope, party, objection)
        else:
            self._unread[party] += 1
            self._config.activities.note(first.conversation, Activity.READING)
            self._inboxes[first.conversation] = Inbox(first, self._client)
            self._spawn(first.conversation, party, partial(self._take_part, envelope, party, relay))

    def _party(self, envelope: Envelope) -> str:
        if delegated := self._parties.get(envelope.first.conversation):
            return delegated
        return self._config.firewall.party(envelope.opener) if envelope.opener else STRANGERS

    def _has_our_word(self, first: Batch) -> bool:
        """Whether we seem to have spoken in it, before the journal was put back to an earlier copy."""
        ours = (record.entry for record in first.records if record.entry.signer == self._agent)
        return any('"decline"' not in entry.body for entry in ours)

    async def _take_part(self, envelope: Envelope, party: str, relay: str) -> None:
        id = envelope.first.conversation
        try:
            verified = await self._read(envelope, party)
            if verified.replica.log.opening.relay != relay:
                raise Invalid("it names another relay")
        except Invalid as error:
            await self._decline_unreadable(envelope.first, error)
            return
        finally:
            self._unread[party] -= 1
        ours = envelope.first.records[0].entry.signer == self._agent
        await self._driver(verified, Saved(sent=self._journal.sent(id) if ours else {}), party).run()

    async def _read(self, envelope: Envelope, party: str) -> VerifiedLog:
        await give_way()
        may_keep = partial(self._noise.take, party)
        return await read_log(envelope, self._config, self._journal.lost_until, may_keep)

    def _driver(self, verified: VerifiedLog, saved: Saved, party: str) -> Driver:
        inbox = self._inboxes[verified.id]
        return Driver(
            verified,
            saved,
            inbox,
            party,
            self._config,
            self._journal,
            self._client,
            self._deliveries,
            self.threads,
        )

    async def _decline_unreadable(self, first: Batch, error: Invalid) -> None:
        log.warning("cannot take part in %s: %s", first.conversation, error)
        self._deliveries.fail(first.conversation, error)
        self._stop_following(first.conversation)
        with _unless_the_disk_is_full():
            self._journal.commit(first.conversation, [Finish()])
        await decline_unreadable(first, error, self._config, self._client)

    def _turn_away(self, envelope: Envelope, party: str, why: str) -> None:
        """Decline an opening, or ignore it if its party has caused too many refusals."""
        id, size, now = envelope.first.conversation, size_of(envelope.first.records), self._config.clock()
        self._client.unfollow(id)
        if self._refusing_bytes[party] + size <= REFUSING_BYTES_MAX and self._refusals.take(party, 1, now):
            self._refusing_bytes[party] += size
            self._spawn(id, party, partial(self._refuse, envelope, party, why))
            return
        self._journal.skipped(id, durably=False)
        if self._complaints.take(party, 1, now):
            log.warning("openings of %s come too fast to be declined, so some are ignored", party)

    async def _refuse(self, envelope: Envelope, party: str, why: str) -> None:
        first = envelope.first
        try:
            await refuse(envelope, why, party, self._config, self._client, self._deliveries)
        finally:
            self._refusing_bytes[party] -= size_of(first.records)
        with _unless_the_disk_is_full():
            self._journal.skipped(first.conversation, durably=True)

    # Tasks.

    def _spawn(self, conversation: str, party: str, work: Callable[[], Awaitable[None]]) -> None:
        self._parties[conversation] = party
        self._journal.db.hold()  # so no conversation has to open the journal, which could fail
        self._tasks.start_soon(self._supervise, conversation, self._shares[party], work)

    async def _supervise(self, conversation: str, share: Share, work: Callable[[], Awaitable[None]]) -> None:
        """Run one conversation's task.

        A damaged journal stops the harness. Any other failure costs only this conversation, until a restart.
        """
        try:
            with share.current(), contained():
                await work()
        except Exception as error:
            if isinstance(error, sqlite3.Error) and not may_pass(error):
                with self._journal.explained():
                    raise
            log.exception("our part in %s failed", conversation)
            self._deliveries.fail(conversation, error)
        finally:
            self._journal.db.release()
        self._stop_following(conversation)

    def _stop_following(self, conversation: str) -> None:
        self._parties.pop(conversation, None)
        self._config.activities.note(conversation, None)
        if (inbox := self._inboxes.pop(conversation, None)) is not None:
            inbox.on_news = lambda: None  # or its driver would wait for the garbage collector
            self._client.unfollow(conversation)
        self.threads.drop(conversation)


@contextmanager
def _unless_the_disk_is_full() -> Iterator[None]:
    """For a write that only saves work later, such as declining the same opening again after a restart."""
    try:
        yield
    except sqlite3.Error as error:
        if not may_pass(error):
            raise
