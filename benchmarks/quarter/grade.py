"""Judges a run by the calendars that it left. No outcome or report of a harness counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

from benchmarks.quarter.feasible import monday_of
from benchmarks.quarter.plan import HOUR, MOVABLE, WEEK, Plan, Request
from benchmarks.quarter.play import Record
from social_harness.scheduling import Event


@dataclass
class Grade:
    """Each list has one line for each thing that went wrong."""

    counts: Counter[str]
    disagreements: list[str]
    double_bookings: list[str]
    fixed_touched: list[str]
    movable_lost: list[str]
    misses: list[str] = field(default_factory=list)


def grade(plan: Plan, record: Record) -> Grade:
    result = Grade(
        Counter(record.counts),
        disagreements=list(_disagreements(record)),
        double_bookings=list(_double_bookings(record)),
        fixed_touched=list(_changed(record, movable=False)),
        movable_lost=list(_changed(record, movable=True)),
    )
    for request in plan.requests:
        _count_bookings(request, record, result)
    for name, events in record.calendars.items():
        written = record.written[name]
        result.counts["events moved"] += sum(
            (e.start, e.end) not in written[e.uid].spans() for e in events if e.uid in written
        )
        result.counts["conflicts left"] += sum(
            {a.title, b.title} > {"Emergency"} and bool(a.booking or b.booking) for a, b in _overlaps(events)
        )
    return result


def _disagreements(record: Record) -> Iterator[str]:
    """Whoever has a meeting, or is named in a copy of it, must have the same copy. So must its organiser."""
    copies: dict[tuple[str, object], dict[str, Event]] = defaultdict(dict)
    for name, events in record.calendars.items():
        for event in filter(lambda each: each.booking, events):
            copies[event.title, event.start][name] = event
    for held in copies.values():
        views = {
            name: (
                frozenset({name, *map(record.names.get, e.attendees)}),
                e.end,
                frozenset(e.optional),
                e.booking,
            )
            for name, e in held.items()
        }
        event = next(iter(held.values()))
        week, meeting = (event.title, monday_of(event.start)), _label(event)
        named = {record.names[event.organiser]}.union(*(view[0] for view in views.values()))
        if lacking := named - held.keys():
            yield f"{meeting} is in the calendars of {sorted(held)}, and not of {sorted(lacking)}"
        elif len(set(views.values())) > 1:
            yield f"{meeting} differs among {sorted(held)}"
        elif week in record.cancelled:
            yield f"{meeting} was cancelled, and is still there"
        elif stayed := record.left.get(week, set()) & held.keys():
            yield f"{meeting} still has {sorted(stayed)}, who dropped out"


def _double_bookings(record: Record) -> Iterator[str]:
    """Only an emergency is ever written on top of a meeting, so any other overlap is the product's doing."""
    for name, events in record.calendars.items():
        for first, second in _overlaps(events):
            if (first.booking or second.booking) and "Emergency" not in (first.title, second.title):
                yield f"{name} has {_label(first)} and {_label(second)}"


def _changed(record: Record, *, movable: bool) -> Iterator[str]:
    """An owner's own events must be as they were written, except that a movable one may be elsewhere."""

    def mark(uid, title, start, end):
        return f"{title} ({uid}) of {end - start}", monday_of(start) if movable else start

    for name, events in record.calendars.items():
        entries = [(uid, e) for uid, e in record.written[name].items() if (e.title in MOVABLE) == movable]
        before = Counter(mark(uid, e.title, *span) for uid, e in entries for span in e.spans())
        own = [e for e in events if not e.booking and (e.title in MOVABLE) == movable]
        after = Counter(mark(e.uid, e.title, e.start, e.end) for e in own)
        for what, when in (before - after) + (after - before):
            yield f"{name}: {what} at {when}"


def _count_bookings(request: Request, record: Record, result: Grade) -> None:
    """A meeting counts as booked if all who are required have it, or if people called it off themselves."""
    title, chances, counts = request.title, record.chances[request.title], result.counts
    required = {each.name for each in request.required}
    ours = [each for each in record.calendars[request.organiser.name] if each.title == title]
    booked = {week for name, week in record.cancelled if name == title}
    booked |= {week for (name, week), who in record.left.items() if name == title and required <= who}
    for event in ours:
        week = monday_of(event.start)
        needed = required - record.left.get((title, week), set())
        if all(any((e.title, e.start) == (title, event.start) for e in record.calendars[n]) for n in needed):
            booked.add(week)
    if len(ours) > min(request.weeks, len({monday_of(each.start) for each in ours})):
        result.double_bookings.append(f"{title} was booked twice")

    counts["asked"] += 1
    if not chances.in_reach:
        counts["somebody away throughout" if chances.starts else "no common time"] += 1
        return
    # A series is held to the time that it got. If it got none, to the best that it could have had.
    # A poor choice of time would not show in that, so the weeks at the best time are counted too.
    usual = Counter(f"{each.start.astimezone(request.organiser.zone):%a %H:%M}" for each in ours)
    start = max(
        chances.starts,
        key=lambda at: (usual[f"{at.astimezone(request.organiser.zone):%a %H:%M}"], len(chances.weeks[at])),
    )
    later = [monday_of(each) for each in chances.weeks[start]]
    first = bool(booked) if request.weeks == 1 else monday_of(start) in booked
    missed = [week for week in later if week not in booked]
    counts.update({"feasible": 1, "booked": int(first)})
    counts.update({"feasible weeks": len(later), "booked weeks": len(later) - len(missed)})
    counts["weeks at the best time"] += max(map(len, chances.weeks.values()))
    if missed or not first:
        what = f"{len(missed)} later weeks" if first else f"{len(chances.in_reach)} possible times"
        result.misses.append(f"{title}, of {1 + len(required)} people ({what}): {record.answers.get(title)}")


def control(plan: Plan, record: Record) -> dict[str, bool]:
    """Damages the final calendars in one way after another, and says whether the grader noticed each."""
    before = grade(plan, record)
    everything = [(name, event) for name, events in record.calendars.items() for event in events]
    feasible = {
        each.title for each in plan.requests if record.chances[each.title].in_reach and each.weeks == 1
    }
    owner, meeting = next((name, e) for name, e in everything if e.title in feasible)
    lunch, admin = (next(e for e in record.calendars[owner] if e.title == t) for t in ("Lunch", "Admin"))

    def noticed(kind: str, damage: Callable[[str, Event], list[Event]]) -> bool:
        calendars = {
            n: [new for e in events for new in damage(n, e)] for n, events in record.calendars.items()
        }
        return len(getattr(grade(plan, replace(record, calendars=calendars)), kind)) > len(
            getattr(before, kind)
        )

    def swap(old: Event, *new: Event) -> Callable[[str, Event], list[Event]]:
        return lambda name, event: list(new) if event is old else [event]

    def shifted(event: Event, by=HOUR) -> Event:
        return replace(event, start=event.start + by, end=event.end + by)

    return {
        "one copy is an hour late": noticed("disagreements", swap(meeting, shifted(meeting))),
        "one copy is missing": noticed("disagreements", swap(meeting)),
        "one copy names nobody": noticed("disagreements", swap(meeting, replace(meeting, attendees=()))),
        "two meetings overlap": noticed(
            "double_bookings", swap(meeting, meeting, replace(meeting, title="X"))
        ),
        "a fixed event has moved": noticed("fixed_touched", swap(lunch, shifted(lunch))),
        "a movable event has left its week": noticed("movable_lost", swap(admin, shifted(admin, WEEK))),
        "a meeting is in no calendar": noticed(
            "misses", lambda _, e: [] if e.title == meeting.title else [e]
        ),
    }


def _overlaps(events: list[Event]) -> Iterator[tuple[Event, Event]]:
    return ((a, b) for a, b in combinations(events, 2) if a.start < b.end and b.start < a.end)


def _label(event: Event) -> str:
    return f"{event.title} at {event.start:%a %Y-%m-%d %H:%M %Z}"
