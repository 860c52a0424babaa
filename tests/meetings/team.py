"""Made-up people with rule-based agents, whose laptops can be closed and opened again."""

from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta

import anyio

from social_harness import Harness, Policy, Principal, Relay
from social_harness.scheduling import Calendar, CalendarAgent, Event, arrange

MONDAY = datetime(2038, 3, 15, tzinfo=UTC)
DAY, WEEK = (MONDAY, MONDAY + timedelta(days=1)), (MONDAY, MONDAY + timedelta(days=5))
EVER = MONDAY - timedelta(days=400), MONDAY + timedelta(days=400)


def at(hour, day=0):
    return MONDAY + timedelta(days=day, hours=hour)


def busy(start, end, day=0, title="Dentist", **details):
    return Event(at(start, day), at(end, day), title, **details)


def free_only(*times, days=1, **settings):
    """A calendar of office hours in which only these half-hours are free."""
    halves = (at(9 + half / 2, day) for day in range(days) for half in range(16))
    taken = [Event(start, start + timedelta(minutes=30), "Work") for start in halves if start not in times]
    return Calendar(taken, hours=f"Mon-{('Mon', 'Tue', 'Wed', 'Thu', 'Fri')[days - 1]} 9-17", **settings)


def office(*events, **settings):
    return Calendar(events, hours="Mon-Fri 9-17", **settings)


class Person:
    def __init__(self, name, calendar):
        self.name, self.calendar = name, calendar
        self.principal = Principal.generate(name)
        self.identity = self.principal.agent(lifetime="9000d")
        self.policy, self.agent = {}, CalendarAgent(calendar)
        self.outcomes, self.asked = [], []
        self.decide = self.yes
        self.harness = None

    async def yes(self, request):
        return True

    async def _approver(self, request):
        self.asked.append(request.summary)
        return request.grant(self.principal) if await self.decide(request) else None

    async def wake(self):
        self.harness = await Harness(
            self.identity,
            lambda turn: self.agent(turn),
            policy=Policy.of(**{"version": 2} | self.policy),
            effects=[self.calendar],
            approver=self._approver,
            on_outcome=self.outcomes.append,
            **self.surroundings,
        ).open()

    async def sleep(self):
        await self.harness.aclose()

    def meetings(self):
        return [event for event in self.calendar.events(*EVER) if event.booking]

    def times(self):
        return [event.start for event in self.meetings()]

    def add(self, event):
        """As its owner would in a calendar program."""
        self.calendar._events.append(event)
        self.calendar._indexed = None

    async def arrange(self, *invitees, window=WEEK, **options):
        return await arrange(
            self.harness, self.calendar, [each.name for each in invitees], *window, **options
        )


@asynccontextmanager
async def team(*calendars, folder=None, policy=None, policies=None):
    """Ada, Bo, Cy and so on. With a `folder` they have journals, and so can sleep."""
    people = [
        Person(name, each) for name, each in zip(("Ada", "Bo", "Cy", "Di", "Ed"), calendars, strict=False)
    ]
    with closing(Relay()) as relay:
        try:
            for person in people:
                person.policy = (policies or {}).get(person.name, policy or {})
                person.surroundings = {
                    "relay": relay,
                    "contacts": [each.identity.card for each in people if each is not person],
                    "journal": folder and folder / f"{person.name}.db",
                }
                await person.wake()
            yield people
        finally:
            for person in people:
                if person.harness:
                    await person.sleep()


async def settled():
    await anyio.sleep(300)
