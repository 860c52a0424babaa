"""Several calendars of one person, which act as one.

A change is judged against all of them, with no lock held: two files in one folder share a lock, and a slow
server must not keep others from a file. Each calendar is then locked for its own part of the change. If it
is no longer as it was judged, the change begins again.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import tzinfo
from functools import partial
from typing import NamedTuple

import anyio

from social_harness._errors import Error, InputError, Unavailable
from social_harness._times import Duration, stamp
from social_harness.scheduling._calendar import Args, Calendar
from social_harness.scheduling._events import Edit, Event, EventIndex
from social_harness.scheduling._file import CalendarFile
from social_harness.scheduling._mail import Mail, Outbox
from social_harness.scheduling._remote import RemoteCalendar
from social_harness.scheduling._stored import StoredCalendar
from social_harness.scheduling._views import View, merged, named_events

_TRIES_MAX = 20

_Part = CalendarFile | RemoteCalendar


class _Overtaken(Unavailable):
    """A calendar changed between the judging of a change and the writing of it."""


class _State(NamedTuple):
    """All that the combined index is made from."""

    indexes: dict[_Part, EventIndex]
    writable: list[_Part]
    mailed: Collection[str]


class CombinedCalendar(StoredCalendar):
    """Files, CalDAV calendars and feeds that all count as busy. If one cannot be read, the whole cannot.

    A booking goes into the first that can be written, and any other change to the one that has the event.
    With `mail`, each booking is also sent as an invitation to the first address in `email`.
    The hours and wishes that count are those given here. `zone` is by default the first calendar's.
    """

    def __init__(
        self,
        calendars: Iterable[Calendar],
        *,
        mail: Mail | None = None,
        zone: str | tzinfo | None = None,
        hours: str | None = None,
        email: str | Iterable[str] = (),
        prefer: Mapping[str, float] | None = None,
        buffer: Duration = 0,
        notice: Duration = 0,
        daily_cap: Duration | None = None,
        movable: Mapping[str, float] | None = None,
    ) -> None:
        self._parts = [_checked(calendar, hours) for calendar in calendars]
        if not self._parts:
            raise InputError("there are no calendars to combine")
        super().__init__(
            email or [each for part in self._parts for each in part.emails],
            zone=zone or self._parts[0].zone,
            hours=hours,
            prefer=prefer,
            buffer=buffer,
            notice=notice,
            daily_cap=daily_cap,
            movable=movable,
        )
        self._outbox = mail and Outbox(mail, next(iter(self.emails), ""), self.zone, self._booked_in)
        self._merged: tuple[_State, EventIndex] | None = None
        # Of the change that is being made, which `_writing` keeps to one at a time:
        self._cancelled = threading.Event()
        self._judged = _State({}, [], ())
        self._releasing: str | None = None

    async def refresh(self) -> None:
        """Catch up with all the calendars at once. Any mail that is owed is sent in the background."""
        errors: dict[_Part, InputError] = {}

        async def refresh(part: _Part) -> None:
            try:
                await part.refresh()
            except InputError as error:
                errors[part] = error

        async with anyio.create_task_group() as tasks:
            for part in self._parts:
                tasks.start_soon(refresh, part)
        if self._outbox:
            self._outbox.wake()
        if errors:
            raise errors[min(errors, key=self._parts.index)]

    async def send_invitations(self) -> None:
        """Wait until the mail that is owed has been sent. Raises `InputError` if some cannot be just now."""
        if self._outbox:
            await self._outbox.flush()

    def _state(self) -> _State:
        indexes = {part: part._index() for part in self._parts}
        writable = [part for part in self._parts if part._is_writable()]
        return _State(indexes, writable, self._outbox.mailed if self._outbox else ())

    def _is_writable(self) -> bool:
        return any(part._is_writable() for part in self._parts)

    def _index(self) -> EventIndex:
        state, last = self._state(), self._merged
        if not last or last[0] != state:
            last = self._merged = state, _merge(state)
        return last[1]

    def _booked_in(self) -> list[EventIndex]:
        """The calendars that can hold bookings, so that mail goes out even while a feed is down."""
        return [
            part._index() for part in self._parts if isinstance(part, CalendarFile) or part._holds_bookings
        ]

    # Changes.

    async def _change(self, change: Callable[[*Args], None], *args: *Args) -> None:
        try:
            await super()._change(self._until_undisturbed, partial(change, *args))
        finally:
            if self._outbox:
                self._outbox.wake()

    @contextmanager
    def _editing(self, cancelled: threading.Event) -> Iterator[None]:
        self._cancelled = cancelled
        for part in self._parts:
            if isinstance(part, RemoteCalendar):
                part._fetch()
        yield

    def _until_undisturbed(self, change: Callable[[], None]) -> None:
        for tries in range(1, _TRIES_MAX + 1):
            self._judged = self._state()
            with suppress(_Overtaken) if tries < _TRIES_MAX else nullcontext():
                change()
                return

    def _store(self, edit: Edit) -> None:
        # Removals come last, since they cannot be undone. Room is made before it is taken.
        shares = sorted(
            self._shares(edit).items(), key=lambda each: (bool(each[1].remove), bool(each[1].add))
        )
        for done, (part, share) in enumerate(shares):
            try:
                with self._holding(part), self._marking(part):
                    part._store(share)
            except Error as failure:
                undone = [_undo(*earlier) for earlier in reversed(shares[:done])]
                if not all(undone):
                    raise Error(f"only part of a change was made: {failure}") from None
                raise

    def _shares(self, edit: Edit) -> dict[_Part, Edit]:
        """Each calendar's part of an edit. What is added in place of an event stays in its calendar."""
        state = self._judged
        in_turn = _writable_first(state)
        homes = {event: _home(event, state) for event in (*edit.remove, *(old for old, _ in edit.change))}
        by_uid = {event.uid: part for event, part in homes.items()}
        shares = {
            part: Edit(
                add=[event for event in edit.add if by_uid.get(event.uid, in_turn[0]) is part],
                remove=[event for event in edit.remove if homes[event] is part],
                change=[(old, new) for old, new in edit.change if homes[old] is part],
            )
            for part in in_turn
        }
        return {part: share for part, share in shares.items() if any(share)}

    @contextmanager
    def _holding(self, part: _Part) -> Iterator[None]:
        with part._writing, part._editing(self._cancelled):
            if part._index() is not self._judged.indexes[part]:
                raise _Overtaken("other programs keep changing the calendar")
            yield

    # The mark of a release is kept by the calendar that had the booking, under that calendar's lock.

    @contextmanager
    def _noting_release(self, key: str) -> Iterator[None]:
        self._releasing = key
        try:
            yield
        finally:
            self._releasing = None

    def _marking(self, part: _Part) -> AbstractContextManager[None]:
        return nullcontext() if self._releasing is None else part._noting_release(self._releasing)

    def _released_earlier(self, key: str) -> bool:
        # Only then is each asked in its own way, since a server that keeps no marks raises.
        return super()._released_earlier(key) or any(
            part._released_earlier(key) for part in self._judged.writable
        )

    def _read_releases(self) -> list[str]:
        return [mark for part in self._parts for mark in part._read_releases()]

    def _write_releases(self, marks: Sequence[str]) -> None:
        raise AssertionError("each calendar writes its own marks")


def _checked(calendar: Calendar, hours: str | None) -> _Part:
    """Refuses a calendar that would keep some time busy by itself, but not in the combination."""
    if not isinstance(calendar, _Part) or calendar._has_other_sources():
        hint = "combine files, CalDAV calendars and feeds"
        raise InputError(f"a {type(calendar).__name__} cannot be combined with others", hint=hint)
    if calendar._hours and hours is None:
        raise InputError("one calendar's own hours would not count", hint="give `hours` to the combination")
    return calendar


def _writable_first(state: _State) -> list[_Part]:
    return sorted(state.indexes, key=lambda part: part not in state.writable)


def _merge(state: _State) -> EventIndex:
    """All the events. Of a meeting that we booked only our own record counts, even once it is cancelled."""
    keepers: dict[str, _Part] = {}
    for part in _writable_first(state):
        for event in named_events(state.indexes[part]):
            if event.booking:
                keepers.setdefault(event.uid, part)

    def shown(part: _Part, event: Event) -> Event | None:
        if event.uid in keepers:
            return event if keepers[event.uid] is part else None
        return None if event.uid in state.mailed and part not in state.writable else event

    return merged(
        [View(index, part in state.writable, partial(shown, part)) for part, index in state.indexes.items()]
    )


def _home(event: Event, state: _State) -> _Part:
    """The calendar that has an occurrence."""
    wanted = event.uid, event.booking, event.start, event.end
    for part in _writable_first(state):
        near = state.indexes[part].near(event.start, event.end)
        if any((each.uid, each.booking, each.start, each.end) == wanted for each in near):
            return part
    raise _Overtaken(f"no calendar has that event at {stamp(event.start)}")


def _undo(part: _Part, share: Edit) -> bool:
    """Take back one calendar's part of a change, and say whether that worked."""
    if share.remove:
        return False
    try:
        with part._writing, part._editing(threading.Event()):
            part._store(Edit(remove=share.add, change=[(new, old) for old, new in share.change]))
    except Error:
        return False
    return True
