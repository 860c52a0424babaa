"""Decides which invitations are owed, and sends them in the background.

There is no queue to lose. What is owed is the difference between the bookings and a record of what was last
sent for each, so a crash or an outage only delays it, and a meeting that changed twice meanwhile costs one
message. A message is noted in the record before it leaves and again afterwards. A crash in between sends it
once more with the same SEQUENCE, which calendar programs ignore.
"""

import hashlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

import msgspec

from social_harness._clock import now
from social_harness._errors import Error, InputError, Invalid
from social_harness._files import file_errors, read_bytes, write_atomically
from social_harness._json import Wire, decode, encode
from social_harness._sqlite import try_lock
from social_harness._storage_errors import may_pass
from social_harness.scheduling._events import Event, EventIndex
from social_harness.scheduling._ical._agenda import address
from social_harness.scheduling._mail._message import Notice, compose, letter
from social_harness.scheduling._mail._server import Mail
from social_harness.scheduling._remote import Unreachable
from social_harness.scheduling._stored import OwnThread
from social_harness.scheduling._views import named_events, single_events

REFUSED_REST_S = 15 * 60  # a service locks an account that keeps giving a wrong password

_LOCK_WAIT_S = 60
_RECORD_BYTES_MAX = 64 << 20
_SERIES_MAX = timedelta(days=1100)
_REMEMBERED = timedelta(days=30)  # after a meeting's end

log = logging.getLogger("social_harness")


class _Sent(Wire, frozen=True):
    """The latest message about one meeting, with what a cancellation will need when the booking is gone."""

    sequence: int
    digest: str  # of what it said, or empty for a cancellation
    title: str
    start: datetime
    end: datetime
    until: datetime  # the latest end that any message about it has named
    delivered: bool = False


class _Record(Wire, frozen=True):
    version: Literal[1]
    meetings: dict[str, _Sent]  # by UID


class Outbox:
    """Keeps one recipient's calendar in step with the bookings in the indexes that `calendars` gives."""

    def __init__(
        self, mail: Mail, recipient: str, zone: tzinfo, calendars: Callable[[], list[EventIndex]]
    ) -> None:
        if not recipient:
            raise InputError("there is no address to send invitations to", hint="give your own as `email`")
        if address(mail._sender) == address(recipient):
            hint = "calendars ignore an invitation from their owner, so give another address as `sender`"
            raise InputError(f"invitations would go from {recipient} to itself", hint=hint)
        self._mail = mail
        self._recipient = recipient
        self._zone = zone
        self._calendars = calendars
        self.mailed: frozenset[str] = frozenset()
        """The UIDs of the meetings that the recipient's calendar may have from us."""
        self._resting: tuple[list[EventIndex], float] = [], 0  # while the calendars are these, until then
        self._flusher = OwnThread()
        self._waiting = threading.Lock()
        self._working = threading.Lock()
        self._complaint = ""
        with suppress(InputError):  # the first delivery says so, and it must not stop a booking
            self._load()

    def wake(self) -> None:
        """See to what is owed, in a thread that nothing waits for, not even the end of the program."""
        if self._waiting.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()

    async def flush(self) -> int:
        """Send what is owed, and say how many messages that took. Raises `InputError` if any stays owed."""
        counts = []

        def deliver() -> None:
            with self._working:
                counts.append(self._deliver())

        await self._flusher.run(deliver)
        return counts[0]

    async def write(self, subject: str, text: str) -> None:
        """Send the recipient some plain text. Raises `InputError`, and keeps nothing, if that fails."""

        def deliver() -> None:
            with self._mail._connected() as send:
                send(letter(self._mail._sender, self._recipient, subject, text))

        await self._flusher.run(deliver)

    def _work(self) -> None:
        with self._working:
            self._waiting.release()  # whatever changes from here on needs a further look
            try:
                calendars, until = self._resting
                if time.monotonic() >= until or calendars != self._calendars():
                    self._deliver()
            except Error as error:
                if str(error) != self._complaint:
                    log.warning("invitations are waiting to be sent: %s", error)
                self._complaint = str(error)

    def _deliver(self) -> int:
        today = datetime.fromtimestamp(now(), UTC)
        with self._locked():
            record = {uid: sent for uid, sent in self._load().items() if sent.until > today - _REMEMBERED}
            calendars = self._calendars()
            try:
                if owed := list(self._owed(_meetings(calendars, today), record, today)):
                    self._send(owed, record)
            except Error as error:
                passing = isinstance(error, Unreachable) or may_pass(error)
                self._resting = calendars, time.monotonic() + (0 if passing else REFUSED_REST_S)
                raise
        self._resting, self._complaint = (calendars, math.inf), ""
        return len(owed)

    def _owed(
        self, meetings: dict[str, list[Event] | None], record: dict[str, _Sent], today: datetime
    ) -> Iterator[tuple[Notice, _Sent]]:
        """Each message that is due, with its entry for the record. None is about what is wholly over."""
        for uid in {**record, **meetings}:
            last, booked = record.get(uid), meetings.get(uid, [])
            if booked is None:
                continue
            digest = self._digest(booked) if booked else ""
            until = max([today, *(event.end for event in booked), *([last.until] if last else [])])
            if until <= today or (last and last.digest == digest and last.delivered):
                continue
            sequence = last.sequence + (last.digest != digest) if last else 0
            events = booked or [Event(record[uid].start, record[uid].end, record[uid].title, uid)]
            sent = _Sent(sequence, digest, events[0].title, events[0].start, events[0].end, until)
            yield Notice(events, sequence, cancelled=not booked), sent

    def _digest(self, events: list[Event]) -> str:
        said = [(e.start, e.end, e.title, e.place, e.agenda, e.guests, e.asked_by) for e in events]
        return hashlib.sha256(encode([self._recipient, said])).hexdigest()[:32]

    def _send(self, owed: Iterable[tuple[Notice, _Sent]], record: dict[str, _Sent]) -> None:
        """Send those. Nothing is noted until the server answers, so no unsent meeting is cancelled."""
        failure = None
        with self._mail._connected() as send:
            for notice, sent in owed:
                uid = notice.events[0].uid
                try:
                    message = compose(notice, self._mail._sender, self._recipient, self._zone)
                    self._save(record, uid, sent)
                    send(message)
                    self._save(record, uid, msgspec.structs.replace(sent, delivered=True))
                except Error as error:  # one message that the server dislikes must not hold up the others
                    failure = failure or error
        if failure:
            raise failure

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps out other processes, such as a command that opens the calendar beside the running agent."""
        path = self._mail._record
        with file_errors(path.parent, "write"):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (lock := try_lock(path.with_name(f".{path.name}.lock"), _LOCK_WAIT_S)):
            raise InputError("another program is sending the invitations", place=path)
        with closing(lock):
            yield

    def _load(self) -> dict[str, _Sent]:
        path, meetings = self._mail._record, {}
        try:
            with file_errors(path):
                if path.exists():
                    meetings = decode(read_bytes(path, _RECORD_BYTES_MAX), _Record).meetings
        except Invalid as error:
            hint = "upgrade social-harness or put back a backup; without the file, all are sent again"
            raise InputError(
                f"cannot read this record of invitations: {error}", place=path, hint=hint
            ) from None
        self.mailed = self.mailed.union(meetings)
        return meetings

    def _save(self, record: dict[str, _Sent], uid: str, sent: _Sent) -> None:
        record[uid] = sent
        write_atomically(self._mail._record, encode(_Record(1, record)), private=True)
        self.mailed |= {uid}


def _meetings(calendars: Iterable[EventIndex], today: datetime) -> dict[str, list[Event] | None]:
    """The occurrences of each booking, by UID, from the first calendar that has it.

    A booking that is still there but cannot be followed has None, so that it is not taken for cancelled.
    """
    meetings: dict[str, list[Event] | None] = {}
    for index in calendars:
        single = set(single_events(index))
        for uid in dict.fromkeys(event.uid for event in named_events(index) if event.booking):
            if uid not in meetings:
                listed = list(index.known_as(uid))
                once = len(listed) == 1 and listed[0] in single
                meetings[uid] = listed if once else _series(index, listed, today)
    return meetings


def _series(index: EventIndex, listed: list[Event], today: datetime) -> list[Event] | None:
    """The occurrences of a booking that repeats, in order. One that cannot be read is listed in 1970."""
    begins = min(event.start for event in listed)
    if begins + _SERIES_MAX <= today:
        return None
    near = index.near(begins, begins + _SERIES_MAX)
    own = (event for event in near if event.booking and event.uid == listed[0].uid)
    return sorted(own, key=lambda event: event.start)
