"""The made-up team and what its people will do. All of it is drawn from a seed before anything is run."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)

NAMES = "Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo", "Kit", "Lou"
ZONES = "Europe/Berlin", "America/New_York", "Europe/London"
MOVABLE = {"Focus time": 2, "Admin": 1}  # with the cost of moving each
TASTES = {}, {"Mon-Fri 9-12": 0.8}, {"Mon-Fri 14-17": 0.8, "Mon-Fri 8-10": 0.2}, {"Fri 13-18": 0.1}

# New York's clocks change on 14 March 2027 and Europe's on the 28th. Every run has the first in its middle.
_CHANGE_OF_CLOCKS = date(2027, 3, 15)

# For each person and week.
_MEETINGS = 1.0
_SERIES = 0.08
_CHANGES = 0.45
_APPOINTMENTS = 4

Span = tuple[datetime, datetime]


class Entry(NamedTuple):
    """An event that its owner writes. It is repeated on the owner's clock for so many `weeks`."""

    title: str
    start: datetime
    length: timedelta
    weeks: int = 1

    def spans(self) -> list[Span]:
        starts = (self.start + week * WEEK for week in range(self.weeks))
        return [(start.astimezone(UTC), (start + self.length).astimezone(UTC)) for start in starts]


@dataclass
class Person:
    name: str
    zone: ZoneInfo
    hours: tuple[int, int]
    prefer: dict[str, float]
    buffer: timedelta
    online: list[Span] = field(default_factory=list)
    """When the laptop is open."""
    entries: list[tuple[datetime, Entry]] = field(default_factory=list)
    """Each with the time at which it is written."""

    def at(self, day: date, hour: float) -> datetime:
        return datetime.combine(day, time(), self.zone) + hour * HOUR

    def works(self, start: datetime, end: datetime) -> bool:
        day = start.astimezone(self.zone).date()
        return (
            day.weekday() < 5 and self.at(day, self.hours[0]) <= start and end <= self.at(day, self.hours[1])
        )

    def next_online(self, when: datetime) -> datetime | None:
        return next((max(start, when) for start, end in self.online if when < end), None)

    def close_laptop(self, start: datetime, end: datetime) -> None:
        parts = (
            part for low, high in self.online for part in ((low, min(high, start)), (max(low, end), high))
        )
        self.online = [(low, high) for low, high in parts if low < high]


@dataclass
class Request:
    """A meeting that somebody asks for, once. No two have the same title."""

    when: datetime
    title: str
    organiser: Person
    required: list[Person]
    optional: list[Person]
    window: Span
    minutes: int
    weeks: int


class Change(NamedTuple):
    """Somebody has second thoughts about a meeting. Which one depends on what has been booked by then."""

    when: datetime
    person: Person
    conflict: bool
    """Whether a fixed event is put on top of it."""
    gives_up: bool
    """Whether to cancel or drop out, and not move it or propose another time."""
    pick: float


class Plan:
    """A team's `weeks`. Each person's week has about one new meeting to organise."""

    def __init__(self, seed: int, people: int = 12, weeks: int = 13) -> None:
        self.seed, self.weeks = seed, weeks
        self._random = Random(seed)
        self._monday = _CHANGE_OF_CLOCKS - weeks // 2 * WEEK
        self.start = datetime.combine(self._monday, time(), UTC)
        self.end = self.start + weeks * WEEK
        self.people = [self._person(name, ZONES[at % 3]) for at, name in enumerate(NAMES[:people])]
        self.requests: list[Request] = []
        for number in range(round((_MEETINGS + _SERIES) * people * weeks)):
            self.requests.append(self._request(f"Topic {number}"))
        self.changes = [self._change() for _ in range(round(_CHANGES * people * weeks))]

    def _person(self, name: str, zone: str) -> Person:
        random = self._random
        hours = random.choice(
            [(8, 16), (9, 17)] if zone.startswith("America") else [(9, 17), (9, 18), (10, 18)]
        )
        buffer = timedelta(minutes=random.choice([0, 0, 0, 0, 0, 10]))
        person = Person(name, ZoneInfo(zone), hours, random.choice(TASTES), buffer)
        days = [self._monday + day * DAY for day in range(7 * self.weeks) if day % 7 < 5]
        for day in days:
            opens, closes = hours[0] + random.uniform(-0.5, 0.5), hours[1] + random.uniform(-0.5, 1)
            person.online.append(
                (person.at(day, opens).astimezone(UTC), person.at(day, closes).astimezone(UTC))
            )
            if random.random() < 0.25:  # an errand
                leaves = person.at(day, random.uniform(*hours)).astimezone(UTC)
                person.close_laptop(leaves, leaves + random.uniform(0.5, 2) * HOUR)
        self._absences(person, days)
        self._events(person, days)
        return person

    def _absences(self, person: Person, days: list[date]) -> None:
        """About one holiday in a quarter, which is in the calendar, and one illness, which is not."""
        random = self._random
        for day in days:
            for lengths, is_planned in (((2, 5, 9), True), ((1, 2, 3), False)):
                if random.random() < 1 / 65:
                    start, length = person.at(day, 0), random.choice(lengths) * DAY
                    person.close_laptop(start.astimezone(UTC), (start + length).astimezone(UTC))
                    if is_planned:
                        person.entries.append((self.start, Entry("Holiday", start, length)))

    def _events(self, person: Person, days: list[date]) -> None:
        """Routines are there from the start. The rest is written up to a fortnight ahead, in free time."""
        random = self._random

        def some_time(title: str, day: date, hours: float, weeks: int = 1) -> Entry:
            halves = range(2 * person.hours[0], int(2 * (person.hours[1] - hours)) + 1)
            return Entry(title, person.at(day, random.choice(halves) / 2), hours * HOUR, weeks)

        noon = random.choice([12, 12.5, 13])
        routines = [Entry("Lunch", person.at(day, noon), HOUR, self.weeks) for day in days[:5]]
        for title in ("Support duty", "Customer call", "Seminar", "Admin"):
            routines.append(some_time(title, random.choice(days[:5]), 1, self.weeks))
        person.entries += [(self.start, each) for each in routines]
        for _ in range(self.weeks):
            kinds = [("Appointment", random.choice([0.5, 1, 1, 2])) for _ in range(_APPOINTMENTS)]
            for title, hours in [*kinds, *[("Focus time", 2)] * 3]:
                entry = some_time(title, random.choice(days), hours)
                written = entry.start.astimezone(UTC) - random.uniform(1, 14) * DAY
                person.entries.append((max(written, self.start), entry))

    def _request(self, title: str) -> Request:
        random = self._random
        is_series = random.random() < _SERIES / (_MEETINGS + _SERIES)
        organiser, when = self._at_a_desk(self.end - (max(self.weeks // 3, 1) if is_series else 1) * WEEK)
        if self.requests and random.random() < 0.3:  # as after a team meeting, when several ask at once
            soon = self.requests[-1].when + timedelta(seconds=random.uniform(0, 10))
            if present := [each for each in self.people if _stays(each, soon)]:
                organiser, when = random.choice(present), soon
        invitees: list[Person] = []
        for _ in range(min(random.choices([1, 2, 3, 4], [4, 3, 2, 1])[0], len(self.people) - 1)):
            others = [each for each in self.people if each is not organiser and each not in invitees]
            invitees += random.choices(others, [3 if each.zone == organiser.zone else 1 for each in others])
        optional = [each for each in invitees[1:] if random.random() < 0.25]
        required = [each for each in invitees if each not in optional]

        today = when.astimezone(organiser.zone).date()
        monday = today + (7 - today.weekday()) * DAY
        next_week, fortnight = (monday, monday + 5 * DAY), (today + DAY, today + 15 * DAY)
        next_days = today + DAY, today + (4 if today.weekday() < 2 else 6) * DAY  # three working days
        days = next_week if is_series else random.choices([next_week, next_days, fortnight], [5, 3, 2])[0]
        low, high = (min(organiser.at(day, 0).astimezone(UTC), self.end) for day in days)
        weeks = min(random.randint(4, 12), -((low - self.end) // WEEK)) if is_series else 1
        self._interrupt(when, random.choice([organiser, organiser, *invitees]))
        minutes = random.choice([30, 30, 30, 45, 60, 60])
        return Request(when, title, organiser, required, optional, (low, high), minutes, weeks)

    def _change(self) -> Change:
        random = self._random
        person, when = self._at_a_desk(self.end - 3 * DAY)
        self._interrupt(when, person)
        conflict = random.random() < 0.7
        return Change(when, person, conflict, not conflict or random.random() < 0.25, random.random())

    def _at_a_desk(self, before: datetime) -> tuple[Person, datetime]:
        while True:
            person = self._random.choice(self.people)
            if _stays(person, when := self.start + self._random.random() * (before - self.start)):
                return person, when

    def _interrupt(self, when: datetime, person: Person) -> None:
        """One time in six, somebody shuts a laptop in the middle of things."""
        if self._random.random() < 1 / 6:
            start = when + timedelta(seconds=self._random.uniform(2, 20))
            person.close_laptop(start, start + self._random.uniform(0.1, 3) * HOUR)


def _stays(person: Person, when: datetime) -> bool:
    """Whether the laptop is open then, and for long enough to give a command."""
    return any(start <= when < end - timedelta(seconds=2) for start, end in person.online)
