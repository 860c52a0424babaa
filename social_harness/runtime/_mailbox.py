"""Sorts what a relay sends into conversations, and gives each new one a seat and a task."""

import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial

import anyio
from anyio.abc import TaskGroup

from social_harness._async import Signal
from social_harness._clock import Clock
from social_harness._errors import Error, InputError, Invalid, Refused
from social_harness.identity import Card, Identity, Signed
from social_harness.identity._internal import Random
from social_harness.messaging import Batch, Disconnected, Transport
from social_harness.messaging._internal import Entry, Log, conversation_of
from social_harness.runtime._copy import Copy
from social_harness.runtime._journal import Journal
from social_harness.runtime._link import Link
from social_harness.runtime._seat import SEND_S, Seat

OPENING_S = 120  # for the relay to answer, and again for it to take an opening

log = logging.getLogger("social_harness")


class Mailbox:
    """`take_part` sees a conversation through. `unreadable` is told of one that we cannot join."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        journal: Journal,
        clock: Clock,
        random: Random,
        tasks: TaskGroup,
        take_part: Callable[[Seat], Awaitable[None]],
        unreadable: Callable[[str, Exception], None],
    ) -> None:
        self._identity, self._journal, self._clock, self._random = identity, journal, clock, random
        self._tasks, self._take_part, self._unreadable = tasks, take_part, unreadable
        self._link = Link(transport, identity, journal, self._following, self._deliver, random)
        self._copies: dict[str, Copy] = {}
        self._arrivals = Signal()
        self.verify_card = lru_cache(maxsize=1024)(Card.verify)

    async def start(self) -> None:
        """Resume what the journal holds, and try the relay once."""
        for batch in self._journal.unfinished():
            try:
                self._join(self._copy(batch), resumed=True)
            except Invalid as error:
                cause = f"conversation {batch.conversation} is damaged: {error}"
                raise InputError(cause, place=self._journal.path) from None
        await self._tasks.start(self._link.run)

    async def relay(self) -> str:
        """The relay's key, which an opening must name."""
        with anyio.move_on_after(OPENING_S):
            await self._link.connected()
        if self._link.relay is None:
            raise Disconnected(f"cannot reach the relay: {self._link.trouble}")
        return self._link.relay

    async def post(self, opening: Signed, note: bytes) -> None:
        """Send an opening of ours, and return once it has come back like any other."""
        journal, id = self._journal, conversation_of(opening)
        journal.sending(id, "visit 0", opening, note)
        with anyio.move_on_after(OPENING_S):
            try:
                return await self._link.send(opening, partial(journal.knows, id), self._arrivals)
            except Refused:
                if not journal.knows(id):
                    journal.finish(id)  # a refusal is final
                raise
        raise Disconnected(
            f"cannot reach the relay: {self._link.trouble}; if it has the opening, see `outcomes`"
        )

    def _following(self) -> dict[str, int]:
        """From our last entry and not the next, so that a relay whose log has changed gives itself away."""
        return {id: len(copy) - 1 for id, copy in self._copies.items()}

    def _deliver(self, batch: Batch) -> None:
        if copy := self._copies.get(batch.conversation):
            copy.take(batch)
        elif batch.seq or not batch.records or self._journal.may_repeat(batch):
            self._link.unfollow(batch.conversation)
        else:
            self._arrive(batch)
            self._arrivals.notify()

    def _copy(self, batch: Batch) -> Copy:
        return Copy(batch, self._identity, self._journal, self._clock, self.verify_card)

    def _arrive(self, batch: Batch) -> None:
        relay = self._link.relay
        assert relay
        try:
            copy = self._copy(batch)
            if copy.replica.log.opening.relay != relay:
                raise Invalid("it names another relay")
        except Invalid as error:
            log.warning("cannot take part in %s: %s", batch.conversation, error)
            self._journal.arrived(batch, relay, finished=True)
            self._link.unfollow(batch.conversation)
            self._unreadable(batch.conversation, error)
            self._tasks.start_soon(self._excuse, batch)
        else:
            self._journal.arrived(batch, relay)
            self._join(copy, resumed=False)

    async def _excuse(self, batch: Batch) -> None:
        """Decline a conversation that we cannot read, so that nobody waits for us."""
        with anyio.move_on_after(SEND_S):
            try:
                unread = Log(batch.records[0], self.verify_card)
                connection = await self._link.connected()
                await connection.append(self._identity.sign(Entry(unread.id, "decline", 0, unread.heads[0])))
            except Error as error:
                log.info("could not decline %s: %s", batch.conversation, error)

    def _join(self, copy: Copy, *, resumed: bool) -> None:
        self._copies[copy.id] = copy
        seat = Seat(copy, self._identity, self._journal, self._link, self._clock, self._random, resumed)
        self._tasks.start_soon(self._follow, seat)

    async def _follow(self, seat: Seat) -> None:
        await self._take_part(seat)
        del self._copies[seat.id]
        self._link.unfollow(seat.id)
