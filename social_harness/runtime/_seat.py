"""Our place in one conversation: what the speaker, the timekeeper and the settlement all work with."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from social_harness._async import backoff
from social_harness._clock import Clock
from social_harness._conversation import Writer
from social_harness._errors import Refused
from social_harness._json import decode
from social_harness.identity import Identity, Signed
from social_harness.identity._internal import Random
from social_harness.runtime._copy import Copy
from social_harness.runtime._journal import Journal, Sent
from social_harness.runtime._link import Link

SEND_S = 60  # for the relay to take an entry that no turn's deadline bounds

log = logging.getLogger("social_harness")


@dataclass
class Seat:
    copy: Copy
    identity: Identity
    journal: Journal
    link: Link
    clock: Clock
    random: Random
    resumed: bool  # from the journal, after a restart

    def __post_init__(self) -> None:
        self.id, self.me = self.copy.id, self.identity.card.principal
        self.replica, self.fold = self.copy.replica, self.copy.replica.fold
        self.writer = Writer(self.replica, self.identity, self.random)
        opening = self.sent("visit 0")
        # If we opened it: our brief, and the conversation from within which we did.
        self.brief, self.parent = decode(opening.note, tuple[str, str]) if opening else ("", "")

    def sent(self, slot: str) -> Sent | None:
        return self.journal.sent(self.id, slot)

    def keep(self, slot: str, entry: Signed, note: bytes = b"") -> Sent:
        """Journal what we have just signed. From now on only these bytes may answer for `slot`."""
        self.copy.signed(entry)
        return self.journal.sending(self.id, slot, entry, note)

    async def send_once(self, slot: str, write: Callable[[], Signed]) -> None:
        await self.send((self.sent(slot) or self.keep(slot, write())).entry)

    async def send(self, entry: Signed) -> None:
        """Return once it is in the log, or the log is past believing. The caller bounds the wait."""
        pauses = backoff(self.random)
        while True:
            try:
                return await self.link.send(
                    entry, lambda: self.copy.holds(entry) or bool(self.copy.broken), self.copy.news
                )
            except Refused as error:  # a quota fills up again
                log.warning("the relay refused an entry of %s: %s", self.id, error)
                await anyio.sleep(1 + next(pauses))

    async def sleep_until(self, moment: float) -> None:
        """By the time of day, which goes on while a laptop sleeps and its timers do not."""
        while (left := moment - self.clock()) > 0.001:
            await anyio.sleep(min(left, max(60, left / 10)))
