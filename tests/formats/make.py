"""Writes one of everything that users store: `python -m tests.formats.make FOLDER`.

The people are made up, and their keys protect nothing. Ada and Bo stop in the middle of a second meeting.
`everyday.py` and `trade.py` write the folders `team` and `trade`, with the formats that `v1` does not have.
"""

import shutil
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from social_harness import Harness, Identity, Move, Norm, Principal, Relay, VirtualClock
from social_harness.daily import Home
from social_harness.institutions import Institution, review
from social_harness.messaging import Remote, serve
from social_harness.scheduling import CalendarAgent
from tests.formats import everyday, trade
from tests.relay.services import Postgres

START = datetime(2030, 3, 1, tzinfo=UTC)
SOON = START + timedelta(minutes=30)  # when all is written, and no deadline has passed
FIRST, SECOND = START + timedelta(days=3, hours=9), START + timedelta(days=4, hours=9)
PASSPHRASE = "correct horse"
NORM = Path(__file__).parents[2] / "examples/norms/split-bill.toml"
POLICY = """version = 1

[admission]
params.minutes = { max = 120 }

[disclosure]
secrets = ["Project Heron"]

[memory]
authorities = { "bridge/*" = ["Bo"] }

[budgets.day]
calls = 500
money = 5.0
"""
CHARTER = """version = 1
name = "The club"
members = {{ Ada = "{}", Bo = "{}", Cy = "{}" }}
offices.court = {{ holders = ["Bo"], scopes = ["suspend"] }}
procedures.relays = ["{}"]
"""


@asynccontextmanager
async def running(folder, relay, **agents):
    """A harness for each named home, on everything that the home holds."""
    async with AsyncExitStack() as stack:
        harnesses = []
        for name, agent in agents.items():
            home = Home(folder / name)
            harness = Harness(
                home.identity(),
                agent or CalendarAgent(home.calendar()),
                relay=relay,
                contacts=home.contacts(),
                policy=home.policy(),
                effects=[home.calendar()],
                journal=home.path / "journal.db",
                institutions=home.institutions(),
            )
            harnesses.append(await stack.enter_async_context(harness))
        yield harnesses


async def never(turn):
    await anyio.sleep_forever()


def settle_in(folder, relay):
    ada, bo, cy = Home(folder / "ada"), Home(folder / "bo"), Identity.generate("Cy")
    cards = ada.create("Ada", zone="UTC", passphrase=PASSPHRASE), bo.create("Bo", zone="UTC")
    revocation = (lost := Principal.generate("Di")).revoke(card := lost.agent().card)
    (folder / "revoked.txt").write_text(f"{card}\n{revocation.line('revocation')}\n")
    for home in ada, bo:
        (home.path / "policy.toml").write_text(POLICY)
        with home.editing_contacts() as contacts:
            for known in (*cards, cy.card, card):
                contacts.add(known)
            contacts.revoke(revocation)
    (club := ada.path / "institutions/club").mkdir(parents=True)
    members = (card.principal for card in (*cards, cy.card))
    (club / "charter.toml").write_text(CHARTER.format(*members, relay.key))
    shutil.copy(NORM, folder)
    (folder / "split-bill.hash").write_text(f"{Norm.load(NORM).hash}\n")
    return Institution.open(club)


async def live(folder):
    with closing(Relay(folder / "relay.db")) as relay:
        club = settle_in(folder, relay)
        async with running(folder, relay, ada=None, bo=None) as (ada, bo):
            bo.memory.witness("bridge/north", "open")
            meeting = {"roles": {"invitees": ["Ada"]}, "params": {"title": "First", "slots": [FIRST]}}
            booked = await bo.run("group-meeting", **meeting, attestations=bo.memory.cite("bridge/north"))
            Home(folder / "bo").history.finished(booked, [], "Bo")
            await anyio.sleep(60)
            ada.firewall.revise("Di", "blocked")

        home = Home(folder / "ada")
        async with (  # with no calendar, Ada fails to honour her answer
            running(folder, relay, bo=None) as (bo,),
            Harness(
                home.identity(),
                CalendarAgent(home.calendar()),
                relay=relay,
                contacts=home.contacts(),
                journal=home.path / "journal.db",
            ),
        ):
            meeting["params"] = {"slots": [FIRST + timedelta(hours=3)]}
            broken = await bo.run("group-meeting", **meeting)
            await anyio.sleep(60)
            review([broken.transcript]).evidence[0].save(folder / "evidence.json")

        async with running(folder, relay, ada=None, bo=lambda turn: Move("uphold")) as (ada, _):
            await ada.run(**club.complaint("Ada", "Cy", "Threats.", measure="suspend", lasts="30d"))

        async with running(folder, relay, ada=None, bo=never) as (ada, _):
            params = {"title": "Second", "slots": [SECOND], "within": "2d"}
            await ada.start("group-meeting", roles={"invitees": ["Bo"]}, params=params)
            await anyio.sleep(10)


@asynccontextmanager
async def served(folder, name, store, agent=None):
    """A harness with no journal on a relay server, in real time, with every clock stopped at the start."""
    home, clock = Home(folder / name), START.timestamp
    async with (
        serve(Relay(store, clock=clock), "127.0.0.1:0") as url,
        Harness(home.identity(), agent, relay=Remote(url), contacts=home.contacts(), clock=clock) as harness,
    ):
        yield harness


async def leave_a_question(folder, store):
    async with served(folder, "ada", store) as ada:
        await ada.start("gather", roles={"members": ["Bo"]}, params={"question": "Lunch?"})


def write(top):
    top.mkdir(parents=True)
    VirtualClock(START).run(live, top)
    with everyday.time_from(START):
        trade.set_up(top / "trade")
        VirtualClock().run(trade.write, top / "trade")
        anyio.run(everyday.write, top / "team")
    for lock in [*top.rglob("*-lock"), *top.rglob("*.lock")]:
        lock.unlink()
    with Postgres() as server:
        anyio.run(leave_a_question, top, server.url())
        (top / "relay.sql").write_text(server.dump())
    with Postgres() as server:
        anyio.run(trade.leave_a_paper, top / "trade", server.url(), START.timestamp)
        (top / "trade/relay.sql").write_text(server.dump())


if __name__ == "__main__":
    write(Path(sys.argv[1]))
