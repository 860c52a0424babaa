"""What the examples share: made-up people, each with a calendar for one day, behind a harness."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

from social_harness import Harness, Identity, Policy, Relay
from social_harness.scheduling import Calendar, CalendarAgent, Event

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
DAY = TODAY + timedelta(days=14 - TODAY.weekday())  # a Monday
HOURS = range(9, 17)


def at(*hours):
    return [DAY + timedelta(hours=hour) for hour in hours]


def calendar(free, title="Lecture", organiser=""):
    """Busy all day, except for these hours. The event at ten o'clock has the id "event-10"."""
    busy = [hour for hour in HOURS if hour not in free]
    events = [Event(*at(hour, hour + 1), title, f"event-{hour}", organiser) for hour in busy]
    return Calendar(events, hours="Mon 09:00-17:00")


def terms(*hours, **more):
    """The parameters of a scheduling norm: a meeting of an hour, at one of these times."""
    return {"slots": at(*hours), "minutes": 60, **more}


def show(calendars):
    for name, own in calendars.items():
        booked = [f"{event.start:%H:%M}" for event in own.events(*at(0, 24)) if event.booking]
        print(f"{name}: {', '.join(booked) or 'nothing booked'}")


@asynccontextmanager
async def harnesses(calendars, **agents):
    """A harness for each person, with the defaults of version 2. Its agent is rule-based unless given."""
    people = {name: Identity.generate(name) for name in calendars}
    contacts = [person.card for person in people.values()]
    relay, policy = Relay(), Policy.of(version=2)
    async with AsyncExitStack() as stack:
        running = {}
        for name, own in calendars.items():
            agent = agents.get(name, CalendarAgent(own))
            harness = Harness(
                people[name], agent, relay=relay, contacts=contacts, policy=policy, effects=[own]
            )
            running[name] = await stack.enter_async_context(harness)
        yield running
