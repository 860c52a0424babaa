"""Ada's home and her contacts Bo and Cy, on a relay in this process, so that the virtual clock can run."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import anyio

from social_harness import Harness, Identity, Policy, Relay
from social_harness._clock import now
from social_harness.daily import Home
from social_harness.scheduling import Calendar, CalendarAgent

ADAPTER = 'adapter = "mine.py:agent"'

# It keeps every prompt in the file `asked`, offers only the last slot, and tells whatever facts it is shown.
MODEL = """
from pathlib import Path

async def agent(turn):
    with open(Path(__file__).with_name("asked"), "a") as file:
        print(turn.norm, repr(turn.prompt), file=file)
    if "available" in turn.acts:
        return {"act": "available", "free": turn.options("available", "free")[-1:]}
    if "book" in turn.acts:
        return {"act": "book", "slot": turn.options("book", "slot")[-1]}
    if turn.params.get("question") == "Fail":
        raise ConnectionError("the server is down")
    said = " ".join(["model", *turn.facts.values()])
    return {"act": "say", "text": said} if "say" in turn.acts else {"act": "reply", "value": said}
"""


def slots():
    day = datetime.fromtimestamp(now(), UTC).date() + timedelta(days=7)
    return [f"{day}T{hour}:00:00Z" for hour in (10, 11, 12)]


def asked(home):
    """The norm of each turn that the model was given."""
    path = home.path / "asked"
    return [line.split()[0] for line in path.read_text().splitlines()] if path.exists() else []


async def until(found):
    with anyio.fail_after(30):
        while not (result := found()):
            await anyio.sleep(0.05)
    return result


@asynccontextmanager
async def team(folder, monkeypatch, *settings, calendar=True, policy="", others=None):
    relay, people = Relay(), [Identity.generate("Bo"), Identity.generate("Cy")]
    monkeypatch.setattr(Home, "relay", lambda self: relay)
    card = Home(folder).create("Ada", zone="UTC", hours="Mon-Sun 09:00-17:00")
    config = folder / "agent.toml"
    text = config.read_text() if calendar else config.read_text().partition("[calendar]")[0]
    config.write_text("\n".join([*settings, text]))
    (folder / "mine.py").write_text(MODEL)
    (folder / "policy.toml").write_text(f"version = 2\n{policy}")
    home = Home(folder)
    with home.editing_contacts() as contacts:
        for person in people:
            contacts.add(person)
    async with AsyncExitStack() as stack:
        bo, cy = [
            await stack.enter_async_context(
                Harness(
                    person,
                    others or CalendarAgent(theirs),
                    relay=relay,
                    contacts=[card],
                    effects=[theirs],
                    policy=Policy.of(version=2),
                )
            )
            for person, theirs in zip(people, (Calendar(), Calendar()), strict=True)
        ]
        yield SimpleNamespace(home=home, bo=bo, cy=cy)


async def ask(harness, question="Where?", within="1h"):
    return await harness.start(
        "gather", roles={"members": ["Ada"]}, params={"question": question, "within": within}
    )


async def reply(conversation):
    return (await conversation.outcome()).history[0].fields.get("value")


async def poll(harness, norm="group-meeting"):
    return await harness.run(norm, roles={"invitees": ["Ada"]}, params={"slots": slots()})
