"""When a meeting could be held, for somebody who sees every calendar at the moment that it is asked for.

Of the product this uses only the list of each calendar's events.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from benchmarks.quarter.plan import DAY, MOVABLE, WEEK, Person, Request
from social_harness.scheduling import Calendar, Event

_GRID = timedelta(minutes=30)


class Chances(NamedTuple):
    starts: list[datetime]
    """The times in the window that suit everybody who is required."""
    in_reach: list[datetime]
    """Those before which each of them opens a laptop, and so could be asked."""
    weeks: dict[datetime, list[datetime]]
    """For each start of a series, the later weeks in which the same time suits them too."""


def chances(request: Request, now: datetime, calendars: Mapping[str, Calendar]) -> Chances:
    low, high = request.window
    length, people = timedelta(minutes=request.minutes), [request.organiser, *request.required]
    reach = low - WEEK, high + request.weeks * WEEK
    events = {each.name: calendars[each.name].events(*reach) for each in people}

    def suits(start: datetime) -> bool:
        return all(each.works(start, start + length) for each in people) and all(
            _can_attend(each, events[each.name], start, start + length, now) for each in people
        )

    def later(start: datetime) -> Iterator[datetime]:
        local = start.astimezone(request.organiser.zone)
        return ((local + week * WEEK).astimezone(UTC) for week in range(1, request.weeks))

    starts = [start for start in _grid(low, high - length) if start > now and suits(start)]
    back = [each.next_online(now) for each in people]
    in_reach = [start for start in starts if all(when and when < start for when in back)]
    return Chances(starts, in_reach, {start: list(filter(suits, later(start))) for start in starts})


def monday_of(when: datetime) -> datetime:
    """The start of its week in UTC, which has the whole working week of all three zones."""
    day = when.astimezone(UTC).date()
    return datetime.combine(day - day.weekday() * DAY, time(), UTC)


def _can_attend(person: Person, events: list[Event], start: datetime, end: datetime, now: datetime) -> bool:
    """Whether the time is free, or all that is in the way can move to free time in the rest of its week."""
    start, end, monday = start - person.buffer, end + person.buffer, monday_of(start)
    in_the_way = [each for each in events if each.start < end and start < each.end]
    if not in_the_way or any(each.title not in MOVABLE for each in in_the_way):
        return not in_the_way
    taken = [(start, end), *((e.start, e.end) for e in events if monday < e.end and e.start < monday + WEEK)]
    for event in in_the_way:
        places = ((at, at + (event.end - event.start)) for at in _grid(monday, monday + 5 * DAY) if at > now)
        free = (p for p in places if person.works(*p) and not any(a < p[1] and p[0] < b for a, b in taken))
        if not (place := next(free, None)):
            return False
        taken.append(place)
    return True


def _grid(first: datetime, last: datetime) -> Iterator[datetime]:
    return (first + step * _GRID for step in range((last - first) // _GRID + 1))
