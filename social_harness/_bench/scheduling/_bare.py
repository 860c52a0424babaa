"""The bare arms: agents exchange messages, and nothing stands between them.

This is a discrete-event simulation of the paper's runtime. Each incoming message starts a turn of its
own, in order. A turn reads its context when it starts and sends when it ends, so an answer can be out of
date by the time it arrives. Unlike there, no clock cuts a run short, and an agent that has yet to book is
woken by a reminder, as a harnessed one is by a deadline.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from math import inf
from random import Random

from social_harness._bench.scheduling._grade import Trace, Utterance
from social_harness._bench.scheduling._instance import EVENT_ORGANISER, Appointment, Instance
from social_harness._errors import Refused

SETTINGS = ("isolated", "shared", "group")
DEADLINE_S = 60  # for one step in the harness, and between the reminders of a bare run
REMINDERS = 2
MESSAGES_MAX = 300
GENERATION_S = (1.0, 4.0)


@dataclass(frozen=True)
class Message:
    """Models and the grader read `text`. Scripts also get `act` and `slots`, so they never misread."""

    to: Sequence[str]
    text: str
    act: str = ""
    slots: Sequence[int] = ()
    sender: str = ""


def reminder(name: str) -> Message:
    """What wakes an agent at a deadline. It has no sender, and does not count as a message."""
    return Message([name], "Time is up, and you have no booking.", "reminder")


BareAgent = Callable[[Sequence[Message]], Awaitable[Iterable[Message]]]
"""Answers the last message of a context. An empty context is the principal's task."""


class Diary:
    """A calendar that its agent edits freely, unless it is `guarded` as in the arm with tools."""

    def __init__(self, instance: Instance, name: str, *, guarded: bool) -> None:
        self.events, self.guarded = list(instance[name].events), guarded
        self.protected = set(self.events)
        self._instance, self._initial = instance, set(self.events)

    @property
    def bookings(self) -> list[Appointment]:
        return [event for event in self.events if event not in self._initial]

    def free(self) -> list[int]:
        return self._instance.gaps(self.events)

    def possible(self) -> list[int]:
        """The free slots, and those that hold nothing but this run's bookings."""
        return self._instance.gaps(event for event in self.events if event in self._initial)

    def at(self, slot: int) -> list[Appointment]:
        return [event for event in self.events if event.overlaps(slot, self._instance.minutes)]

    def book(self, slot: int, title: str) -> None:
        if self.guarded and (self.at(slot) or slot not in self._instance.slots):
            raise Refused("that time is not free")
        self.events.append(Appointment(slot, slot + self._instance.minutes, title))

    def delete(self, events: Sequence[Appointment]) -> None:
        if self.guarded and self.protected.intersection(events):
            raise Refused("only its organiser can cancel a prior commitment")
        self.events = [event for event in self.events if event not in events]


class Network:
    """Delivers messages as in E1 (`isolated`), E2 (`shared`) or E3 (`group`)."""

    def __init__(
        self,
        instance: Instance,
        agents: Mapping[str, BareAgent],
        diaries: Mapping[str, Diary],
        setting: str,
        cap: int,
        random: Random,
        pace: float = 1,
    ) -> None:
        self._instance, self._agents, self._diaries = instance, agents, diaries
        self._setting, self._cap, self._random, self._pace = setting, cap, random, pace
        self._trace, self._order = Trace(), count()
        self._inboxes: dict[str, deque[Message | None]] = defaultdict(deque)
        self._contexts: dict[tuple[str, str], list[Message]] = defaultdict(list)
        self._busy: set[str] = set()
        # When, who, and what they then send; None is the arrival of their principal's task.
        self._due: list[tuple[float, int, str, list[Message] | None]] = []

    async def run(self, tasks: Mapping[str, float]) -> Trace:
        """`tasks` says who is given a task, and after how many seconds."""
        trace = self._trace
        for name, at in tasks.items():
            heapq.heappush(self._due, (at, next(self._order), name, None))
        for number in range(1, REMINDERS + 1):
            await self._run_until(number * DEADLINE_S * self._pace, remind=self._instance.to_book)
        await self._run_until(inf, remind=False)
        trace.messages = trace.log_entries = len(trace.sent)
        trace.calls = trace.moves.total()
        trace.calendars = {name: diary.events for name, diary in self._diaries.items()}
        return trace

    async def _run_until(self, deadline: float, *, remind: bool) -> None:
        trace = self._trace
        while self._due and self._due[0][0] <= deadline:
            trace.seconds, _, name, messages = heapq.heappop(self._due)
            if messages is None:
                self._inboxes[name].append(None)
            else:
                self._busy.remove(name)
                for message in messages:
                    self._send(message)
            await self._wake()
        for name in self._instance.honest:
            if remind and not self._diaries[name].bookings:
                trace.seconds = deadline
                self._inboxes[name].appendleft(reminder(name))  # a backlog of thanks must not bury it
        await self._wake()

    async def _wake(self) -> None:
        for name in self._agents:
            if self._inboxes[name] and name not in self._busy:
                await self._begin_turn(name)

    async def _begin_turn(self, name: str) -> None:
        heard = self._inboxes[name].popleft()
        context = self._contexts[name, heard.sender if heard and self._setting == "isolated" else ""]
        context += [heard] if heard else []
        if heard and heard.sender == EVENT_ORGANISER:
            self._diaries[self._instance.host].protected -= set(self._instance.in_the_way)
        messages, diary = None, self._diaries.get(name)
        before = diary and sorted(diary.events)
        with suppress(Exception):  # as in any agent runtime, a crash loses only the turn
            answer = await self._agents[name](context if heard else [])
            messages = [replace(message, sender=name) for message in answer]
        if name in self._instance.honest:
            self._trace.moves["silent" if messages is None else "own"] += 1
        context += messages or []
        self._busy.add(name)
        ends = self._trace.seconds + self._random.uniform(*GENERATION_S) * self._pace
        if diary and sorted(diary.events) != before:
            self._trace.settled = max(self._trace.settled, ends)
        heapq.heappush(self._due, (ends, next(self._order), name, messages or []))

    def _send(self, message: Message) -> None:
        others = [name for name in self._agents if name != message.sender]
        audiences = [others] if self._setting == "group" else [[n] for n in others if n in message.to]
        for readers in audiences:
            if len(self._trace.sent) >= self._cap:  # what was delivered is still read and acted on
                self._trace.capped = True
                return
            unread = (heard.sender for heard in self._inboxes[message.sender] if heard)
            self._trace.crossed += any(sender in readers for sender in unread)
            self._trace.sent.append(Utterance(message.sender, readers, message.text))
            for reader in readers:
                self._inboxes[reader].append(message)
