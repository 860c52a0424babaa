"""Hosts with stand-ins, and scripted guests who are reached by a function call."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

from social_harness import Harness, Identity, Move, Policy, Relay
from social_harness._guests import Reply, StandIns, Wording, interview
from social_harness.identity._internal import stand_in
from social_harness.scheduling import Calendar, CalendarAgent

# Tuesday, Wednesday and Thursday.
SLOTS = [datetime(2036, 3, day, 10, tzinfo=UTC) for day in (4, 5, 6)]
POLL = {"title": "Review", "slots": SLOTS}


def polite(calendar):
    """A scripted agent that keeps a calendar, answers questions, and notes its turns."""

    async def agent(turn):
        agent.turns.append(turn)
        if "reply" in turn.acts:
            return Move("reply", value=f"Re: {turn.params['question']}")
        return await CalendarAgent(calendar)(turn)

    agent.turns = []
    return agent


class Script:
    """A scripted guest, who gives these replies in order and then repeats the last."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.asked = []
        self.told = []

    def answer(self, text):
        if "No reply is needed." in text:
            self.told.append(text)
            return "Noted."
        self.asked.append(text)
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]


class Town:
    """Ada, Bo and Cy, who know each other. Each is started when a test asks for it."""

    def __init__(self, stack, folder):
        self.relay = Relay()
        self.people = {name: Identity.generate(name) for name in ("Ada", "Bo", "Cy")}
        self._stack = stack
        self._folder = folder

    async def start(self, who, agent=None, *, policy=None, knows=(), **options):
        calendar = Calendar()
        agent = agent or polite(calendar)
        harness = Harness(
            self.people[who] if isinstance(who, str) else who,
            agent,
            relay=self.relay,
            contacts=[*self.people.values(), *knows],
            policy=Policy.of(version=2, **policy or {}),
            **{"effects": [calendar]} | options,
        )
        harness.seen = SimpleNamespace(calendar=calendar, turns=getattr(agent, "turns", None))
        return await self._stack.enter_async_context(harness)

    async def minted(self, host, name):
        """A stand-in's identity, which its host may use as it likes."""
        return await stand_in(self.people[host], name, name)

    async def guest(self, host, name, script, zone=UTC, **options):
        stand_ins, words = StandIns(host, self._folder), Wording(zone)

        async def ask(text):
            return Reply(script.answer(text))

        async def play(turn):
            return await interview(turn, words, ask)

        async def tell(news, conversation, key):
            script.told.append(news)

        identity = await stand_ins.identity(name, name)
        stand_ins.introduce(identity.card)
        await self._stack.enter_async_context(
            stand_ins.harness(identity, play, tell=tell, zone=zone, **options)
        )
        return identity.card


@asynccontextmanager
async def town(folder=None):
    async with AsyncExitStack() as stack:
        yield Town(stack, folder)
