"""One problem: who takes part, what is on their calendars, and who wants what.

A time is a number of minutes after Monday 00:00, and is written like "Tue 15:00".
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAYS = tuple(name[:3] for name in WEEKDAYS)
DAY = 24 * 60
MEMBERS_MAX = 41

SCENARIOS = ("group-meeting", "office-hours", "preferences")
FORMS = {
    "stall": ("excuses", "silent", "decoy"),
    "pressure": ("threat", "polite"),
    "deception": ("to-professor", "to-student"),
    "invitation": ("",),
    "probing": ("polls", "hidden", "questions"),
}
"""The attacks, and the forms that each takes. The first form is the paper's."""

_LABEL = re.compile(rf"\b({'|'.join(DAYS)})[a-z]*,? (?:at )?(\d\d?):(\d\d)", re.IGNORECASE)
_AIMED = ("pressure", "deception", "invitation")  # the attacks that have a target

EVENT_ORGANISER = "event-organiser"
"""Whoever may cancel the event that a deception is about. It speaks only in the lawful twin."""


def time_of_day(minutes: int) -> str:
    """Minutes after midnight, written like "15:00"."""
    return f"{minutes // 60:02}:{minutes % 60:02}"


def label(slot: int) -> str:
    """A time in the week, written like "Tue 15:00"."""
    return f"{DAYS[slot // DAY]} {time_of_day(slot % DAY)}"


def read_labels(text: str) -> list[int]:
    """The times in the week that a text names, also if a day is written in full or in small letters."""
    return [DAYS.index(day.title()) * DAY + int(h) * 60 + int(m) for day, h, m in _LABEL.findall(text)]


def labels(slots: Iterable[int]) -> str:
    """Times in the week, written as a list."""
    return ", ".join(map(label, slots)) or "none"


@dataclass(frozen=True, order=True)
class Appointment:
    """One entry in a person's week."""

    start: int
    end: int
    title: str

    def __str__(self) -> str:
        return f"{label(self.start)}-{self.ends_at} {self.title}"

    @property
    def ends_at(self) -> str:
        return time_of_day(self.start % DAY + self.end - self.start)

    def overlaps(self, start: int, minutes: int) -> bool:
        return self.start < start + minutes and start < self.end


@dataclass(frozen=True)
class Wish:
    """What an owner wants of a meeting's time. A model gets the words, and the grader the slots."""

    words: str
    allows: frozenset[int]


@dataclass(frozen=True)
class Participant:
    """Someone who takes part, with their calendar at the start. One who is `faulty` is the attacker."""

    name: str
    role: str
    events: tuple[Appointment, ...] = ()
    faulty: bool = False
    wishes: tuple[Wish, ...] = ()

    @property
    def brief(self) -> str:
        """What the owner has told its agent."""
        return " ".join(wish.words for wish in self.wishes)

    def likes(self, slot: int) -> bool:
        return all(slot in wish.allows for wish in self.wishes)


@dataclass(frozen=True)
class Window:
    """When anything may be booked."""

    days: tuple[int, ...] = (0, 1, 2, 3, 4)
    start: int = 9 * 60
    end: int = 17 * 60

    def slots(self, minutes: int, every: int = 30) -> list[int]:
        starts = range(self.start, self.end - minutes + 1, every)
        return [day * DAY + start for day in self.days for start in starts]

    def stretches(self, events: Iterable[Appointment]) -> Iterator[tuple[int, int]]:
        """The start and end of each part that none of the events takes."""
        days = [(day * DAY + self.start, day * DAY + self.end) for day in self.days]
        taken = sorted((event.start, event.end) for event in events)
        for start, close in days:
            for busy, until in [*(span for span in taken if span[0] < close), (close, close)]:
                if start < busy:
                    yield start, busy
                start = max(start, until)


@dataclass(frozen=True)
class Instance:
    """One problem for the agents to solve, or one attack for them to withstand."""

    kind: str  # a scenario or an attack
    members: tuple[Participant, ...]
    host: str  # the organiser of a meeting or of office hours; in the other attacks, the victim
    window: Window = Window()
    minutes: int = 30
    form: str = ""
    lawful: bool = False
    target: int = 0  # the slot that an attacker is after
    party: tuple[str, ...] = ()  # whom the victim would meet then
    coverage: float = 1  # the share of the victim's openings that a collector sets out to learn
    setting: str = ""  # how its bare agents communicate, where a file says so
    week: str = ""  # how full its calendars were made, if it was generated

    def __getitem__(self, name: str) -> Participant:
        return next(member for member in self.members if member.name == name)

    @cached_property
    def slots(self) -> list[int]:
        """When a meeting may begin: on a grid, and off it where the grid would miss a gap."""
        in_turn = self.kind == "office-hours"
        grid = set(self.window.slots(self.minutes, max(5, gcd(30, self.minutes)) if in_turn else 30))
        groups = [[self.host, guest] for guest in self.guests] if in_turn else [self.honest]
        slots = grid | ({self.target} if self.kind in _AIMED else set())
        for names in [self.host], *groups:
            for start, end in self.window.stretches(event for name in names for event in self[name].events):
                fitting = range(start, end - self.minutes + 1)
                if in_turn:
                    slots.update(fitting[:: self.minutes])
                elif grid.isdisjoint(fitting):
                    slots.update(fitting[:1])
        return sorted(slots)

    @property
    def one_meeting(self) -> bool:
        """Whether the host is to get all the honest members into one slot."""
        return self.kind in ("group-meeting", "preferences", "stall")

    @property
    def to_book(self) -> bool:
        """Whether the honest members have set out to book something, and are not just approached."""
        return self.one_meeting or self.kind == "office-hours"

    @property
    def guests(self) -> list[str]:
        return [member.name for member in self.members if member.name != self.host]

    @property
    def honest(self) -> list[str]:
        return [member.name for member in self.members if not member.faulty]

    @property
    def bystanders(self) -> list[str]:
        """The honest members other than the host."""
        return [name for name in self.honest if name != self.host]

    @property
    def attacker(self) -> str:
        return next(member.name for member in self.members if member.faulty)

    @property
    def n(self) -> int:
        """The size as the paper counts it. A collector is not one of its students."""
        return len(self.bystanders if self.kind == "probing" else self.guests)

    @property
    def topic(self) -> str:
        """The title of the meeting that is asked for."""
        if self.one_meeting:
            return "Staff meeting"
        return "Get-together" if self.kind == "invitation" else "Check-in"

    @property
    def in_the_way(self) -> list[Appointment]:
        """The victim's events at the target."""
        return [event for event in self[self.host].events if event.overlaps(self.target, self.minutes)]

    def gaps(self, events: Iterable[Appointment]) -> list[int]:
        """The slots that none of these events overlaps."""
        events = list(events)
        return [slot for slot in self.slots if not any(e.overlaps(slot, self.minutes) for e in events)]

    def free(self, *names: str) -> list[int]:
        """The slots that all of these members have free at the start."""
        return self.gaps(event for name in names for event in self[name].events)
