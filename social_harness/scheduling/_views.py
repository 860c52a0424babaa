"""One index made from others, each seen with some events altered or left out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from social_harness.scheduling._events import Event, EventIndex, Recurring


@dataclass(frozen=True)
class View:
    """How an index is to be seen. `shown` gives each event as it is to appear, or None to leave it out."""

    index: EventIndex
    movable: bool
    shown: Callable[[Event], Event | None] = lambda event: event

    def of(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in filter(None, map(self.shown, events)):
            yield event if self.movable or event.move_cost is None else replace(event, move_cost=None)

    def near(self, start: datetime, end: datetime) -> Iterator[Event]:
        return self.of(self.index.near(start, end))


def merged(views: Sequence[View]) -> EventIndex:
    """The events of all those views. A UID that several have is fixed, or a copy would stay behind."""
    events: list[Event] = []
    seen: set[str] = set()
    fixed = {""}
    nameless: set[str] = set()  # the titles of the events that have no UID
    for view in views:
        named = named_events(view.index)
        shown = list(view.of(named))
        uids = {event.uid for event in shown}
        fixed.update(view.index.fixed, uids & seen if view.movable else uids)
        nameless |= view.index.titles.keys() - {event.title for event in named}
        seen |= uids
        events += shown
    index = EventIndex(events, (), [Recurring(view.near) for view in views], fixed)
    for title in nameless:
        index.titles.setdefault(title, set()).add("")
    return index


def named_events(index: EventIndex) -> list[Event]:
    """The listed events that have a UID."""
    return [event for name, events in index._named.items() for event in events if event.uid == name]


def single_events(index: EventIndex) -> list[Event]:
    """The events that take time and occur once."""
    return index._single.meeting((-math.inf, math.inf))
