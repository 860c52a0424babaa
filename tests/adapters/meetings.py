"""What the tests of whole meetings share."""

import json
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from social_harness import Harness, Identity
from social_harness.daily import Home
from social_harness.messaging import Relay, serve
from social_harness.scheduling import Calendar, CalendarAgent, Event

_DAY = datetime.now(UTC).date() + timedelta(days=7)
SLOTS = [f"{_DAY}T{hour}:00:00Z" for hour in (10, 11, 12, 13)]


def busy_at(slot, title="Dentist"):
    start = datetime.fromisoformat(slot)
    return Calendar([Event(start, start + timedelta(hours=1), title)])


def booked(calendar):
    events = calendar.events(str(_DAY), str(_DAY + timedelta(days=1)))
    return [f"{event.start:%Y-%m-%dT%H:%M:%SZ}" for event in events if event.booking]


def sensible(acts):
    """A scripted choice among the JSON Schemas of some acts: offer every slot, and book the first."""
    shapes = {only(act["properties"]["act"]): act["properties"] for act in acts}
    if "available" in shapes:
        return {"act": "available", "free": shapes["available"]["free"]["items"]["enum"], "note": ""}
    return {"act": "book", "slot": only(shapes["book"]["slot"])}


def only(shape):
    return shape["const"] if "const" in shape else min(shape["enum"])


@asynccontextmanager
async def group(agents, calendars, **options):
    """A harness for each name, all of them contacts. An agent of None stands for a `CalendarAgent`."""
    people = {name: options.get(name, {}).pop("identity", None) or Identity.generate(name) for name in agents}
    relay = Relay()
    async with AsyncExitStack() as stack:
        harnesses = {}
        for name, agent in agents.items():
            calendar = calendars.setdefault(name, Calendar())
            harness = Harness(
                people[name],
                agent or CalendarAgent(calendar),
                relay=relay,
                contacts=[person for other, person in people.items() if other != name],
                effects=[calendar],
                **options.get(name, {}),
            )
            harnesses[name] = await stack.enter_async_context(harness)
        yield harnesses


@asynccontextmanager
async def ada_at_home(folder):
    """Ada's home, for the command; and the harness and calendar of her contact Bo, over a relay server."""
    async with serve(Relay(), "127.0.0.1:0") as url:
        home, bo, calendar = Home(folder), Identity.generate("Bo"), busy_at(SLOTS[0])
        ada = home.create("Ada", relay=url, zone="UTC", hours="Mon-Sun 10:00-14:00")
        with home.editing_contacts() as contacts:
            contacts.add(bo)
        async with Harness(
            bo, CalendarAgent(calendar), relay=url, contacts=[ada], effects=[calendar]
        ) as harness:
            yield home, harness, calendar


@asynccontextmanager
async def approving(home):
    """The person grants every request while the block lasts. Yields the list of those granted."""
    granted = []

    async def grant():
        while True:
            for request in set(home.approvals.waiting()).difference(granted):
                home.approvals.grant(request, home.principal())
                granted.append(request)
            await anyio.sleep(0.05)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(grant)
        yield granted
        tasks.cancel_scope.cancel()


def command(home, *flags, **env):
    """How a host starts `social-harness mcp` from this checkout."""
    args = ["-m", "social_harness", "mcp", "--home", str(home.path), *flags]
    return {"command": sys.executable, "args": args, "env": env, "cwd": str(Path(__file__).parents[2])}


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


async def play(client):
    """Follow the skill until a conversation is over."""
    with anyio.fail_after(300):
        while (news := await call(client, "wait_for_turn"))["status"] in ("waiting", "your turn"):
            if news["status"] == "your turn":
                move = sensible(news["schema"]["anyOf"])
                assert await call(client, "submit_move", turn=news["turn"], move=move) == {
                    "status": "accepted"
                }
    return news
