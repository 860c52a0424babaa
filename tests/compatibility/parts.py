"""What one version of the library does in a test, written against the released API so that both can run it.

As a program, `parts.py PART` reads the part's arguments as a line of JSON. It prints the file from which it
imported the library, and then the part's result, each as a line of JSON.
"""

import json
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import anyio

import social_harness
from social_harness import Card, Harness, Identity, Move, Policy, Relay, audit
from social_harness.messaging import Remote, serve
from social_harness.scheduling import CalendarAgent, CalendarFile

DAY = "2030-03-05", "2030-03-06"


def say(value):
    print(json.dumps(value), flush=True)


async def make_keys(folder, names):
    for name in names:
        identity = Identity.generate(name)
        identity.save(Path(folder, f"{name}.key"))
        Path(folder, f"{name}.card").write_text(str(identity.card))


def cards(folder):
    return [Card.parse(path.read_text()) for path in sorted(Path(folder).glob("*.card"))]


async def relay(store=None):
    async with serve(Relay(store), "127.0.0.1:0") as url:
        say(url)
        await anyio.sleep_forever()


class Wallet:
    """Handles effects that cannot be undone, so that they wait for the other side's endorsement."""

    handles = ("pay", "deliver")
    reversible = False

    def __init__(self):
        self.applied = []

    async def apply(self, effect):
        self.applied.append([effect.do, effect.names[effect.args["to"]], effect.args.get("amount")])


class Member:
    """A scripted member who keeps a calendar and a journal in `folder`."""

    def __init__(self, folder, name, bid=None):
        self.folder = Path(folder)
        self.name = name
        self.bid = bid
        self.calendar = CalendarFile(self.folder / f"{name}.ics", create=True)
        self.wallet = Wallet()

    async def agent(self, turn):
        if "bid" in turn.acts:
            return Move("bid", amount=self.bid)
        return await CalendarAgent(self.calendar)(turn)

    def harness(self, relay, **options):
        usual = {
            "agent": self.agent,
            "contacts": cards(self.folder),
            "effects": [self.calendar, self.wallet],
            "journal": self.folder / f"{self.name}.db",
        }
        return Harness(Identity.load(self.folder / f"{self.name}.key"), relay=relay, **usual | options)

    def result(self, outcome):
        outcome.transcript.save(self.folder / f"{self.name}.jsonl", reveal=True)
        return {
            "end": outcome.end,
            "effects": [change.status for change in outcome.effects],
            "reports": {name: [status for _, status in said] for name, said in outcome.reports.items()},
            "booked": [f"{event.start:%H:%M}" for event in self.calendar.events(*DAY)],
            "wallet": self.wallet.applied,
        }


async def take_part(folder, url, names, bids, opener, opening):
    """Run these members through one conversation, which is opened here if `opener` is among them."""
    members = [Member(folder, name, bids.get(name)) for name in names]
    outcomes = {}
    async with AsyncExitStack() as stack:
        harnesses = {member.name: await stack.enter_async_context(member.harness(url)) for member in members}
        if opener in harnesses:
            outcomes[opener] = await harnesses.pop(opener).run(**opening)
        for name, harness in harnesses.items():
            outcomes[name] = await anext(harness.outcomes())
    return {member.name: member.result(outcomes[member.name]) for member in members}


async def answer(folder, url, name, count):
    """Answer `count` conversations that can be read, and return the prompts that the agent was given."""
    prompts = []

    async def agent(turn):
        prompts.append(turn.prompt)
        return Move("reply", value=f"from {name}")

    async with Member(folder, name).harness(url, agent=agent) as harness:
        outcomes = harness.outcomes()
        statuses = [(await anext(outcomes)).status for _ in range(count)]
    return {"statuses": statuses, "prompts": prompts}


async def attend(folder, url, name, until):
    """Take part in everything until a conversation in the norm `until`. Returns the meetings after each."""
    member, seen = Member(folder, name), []
    async with member.harness(url) as harness:
        async for outcome in harness.outcomes():
            events = member.calendar.events("2030-03-01", "2030-04-01")
            seen.append([outcome.status, [f"{event.start:%d %H:%M}" for event in events]])
            if outcome.norm == until:
                break
    return seen


async def crash(folder, url, name, moment):
    """Run a member, and end its process with no clean-up at `moment` of its first conversation."""

    async def die(*_):
        say(moment)
        os._exit(0)

    @asynccontextmanager
    async def connect(*args):
        async with Remote(url).connect(*args) as connection:

            async def append(entry):
                await connection.append(entry)
                await die()

            yield SimpleNamespace(
                relay=connection.relay,
                append=append,
                receive=connection.receive,
                unfollow=connection.unfollow,
            )

    options = {
        "admitting": {"contacts": [], "policy": Policy.of(admission={"strangers": "ask"}), "approver": die},
        "thinking": {"agent": die},
        "offered": {},
    }
    async with Member(folder, name).harness(SimpleNamespace(connect=connect, pinned=True), **options[moment]):
        await anyio.sleep_forever()


async def audits(folder, names):
    reports = {name: audit(Path(folder, f"{name}.jsonl")) for name in names}
    return {
        name: {
            "sound": report.sound,
            "complete": report.complete,
            "end": report.end,
            "findings": [finding.why for finding in report.findings],
        }
        for name, report in reports.items()
    }


if __name__ == "__main__":
    say(social_harness.__file__)
    arguments = json.loads(sys.stdin.readline())
    say(anyio.run(lambda: globals()[sys.argv[1]](**arguments)))
