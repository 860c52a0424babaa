"""The work that is timed. Agents are scripted and answer at once, so all of the cost is the harness's."""

import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise
from pathlib import Path

import anyio

from social_harness import (
    Agent,
    Error,
    Harness,
    Identity,
    Move,
    Norm,
    Outcome,
    Policy,
    Relay,
    Transcript,
    Turn,
)
from social_harness._conversation import Act, Replica, Terms, Writer, draft_opening
from social_harness.firewall import Effect
from social_harness.identity._internal import Key
from social_harness.messaging import Quota, Record, serve
from social_harness.messaging._internal import Log, Receipt
from social_harness.scheduling import Calendar, CalendarAgent

MESSAGE_BYTES = 256

# Every gate stays on; only the limits are raised, so that none cuts a measurement short.
_PLENTY = {"calls": 10**9, "tokens": 10**15, "money": 10**9}
_QUOTA = Quota(bytes_per_day=10**12, openings_per_day=10**9)
_GUARDED = {
    "version": 2,
    "limits": [{"do": "pay", "arg": "amount", "each": 1300, "total": 5000, "per": "30d"}],
    "facts": {
        "address": {"value": "14 Mill Lane, Leeds", "to": ["Member 0"], "otherwise": "I live in Leeds"}
    },
}
_ROUND_ROBIN = """
norm = "round-robin"
start = "floor"
roles = {{ members = "many" }}
params = {{ topic = "text(200)" }}
ends = {{ closed = [] }}

[steps.floor]
by = "members"
mode = "turns"
within = "2m"
acts.say.fields.text = "text(2000)"
next = [{again}{{ go = "closed" }}]
"""


class _Wallet:
    """A limit needs an effect to bound, though none of the timed work pays."""

    handles, reversible = ("pay",), False

    async def apply(self, effect: Effect) -> None:
        raise Error("the timed work was not meant to pay")


def message(number: int) -> str:
    """Each is different, so that no cache can answer for it."""
    return f"message {number} ".ljust(MESSAGE_BYTES, "x")


@asynccontextmanager
async def group(
    size: int,
    agent: Agent | None,
    norm: Norm | str = "",
    *,
    socket: bool = False,
    disk: bool = False,
    guarded: bool = False,
) -> AsyncIterator[list[Harness]]:
    """Members who share nothing but this process. With no agent, each has a calendar and its assistant.

    With `disk`, the journals and the relay's store are files. `guarded` policies have a limit and a fact.
    """
    team = [Identity.generate(f"Member {number}") for number in range(size)]
    known = [norm.hash] if isinstance(norm, Norm) else []  # it is too long for the verifier
    policy = Policy.of(
        admission={"longest": "1000w", "per_peer_hourly": 10**9, "norms": known},
        budgets=dict.fromkeys(("conversation", "peer", "day"), _PLENTY),
        **(_GUARDED if guarded else {}),
    )
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) if disk else None
        stack.callback((relay := Relay(folder and folder / "relay.db", quota=_QUOTA)).close)
        where = await stack.enter_async_context(serve(relay, "127.0.0.1:0")) if socket else relay
        harnesses = []
        for identity in team:
            calendars = [] if agent else [Calendar()]
            harness = Harness(
                identity,
                agent or CalendarAgent(*calendars),
                relay=where,
                contacts=team,
                policy=policy,
                effects=[_Wallet()] if guarded else calendars,
                journal=folder and folder / f"{identity.card.name}.db",
            )
            harnesses.append(await stack.enter_async_context(harness))
        yield harnesses


async def talk(
    size: int,
    norm: Norm | str,
    repeats: int,
    *,
    think: Callable[[], Awaitable[None]] | None = None,
    **setting: bool,
) -> tuple[list[float], Outcome]:
    """A round robin. Returns the CPU seconds from each call of an agent to the next, and the last outcome.

    Each speaker calls `think`, whose time is left out. So are the first round, which includes reading the
    opening, and the last. Members read in batches, so only whole rounds have a fair share of that work.
    """
    marks: list[tuple[float, float]] = []
    costs: list[float] = []

    async def speaker(turn: Turn) -> Move:
        called = time.process_time()
        if think:
            await think()
        marks.append((called, time.process_time()))
        return Move("say", text=message(len(marks)))

    async with group(size, speaker, norm, **setting) as (opener, *others):
        for _ in range(repeats):
            roles = {"members": [other.identity for other in others]}
            outcome = await opener.run(norm, roles=roles, params={"topic": "Anything"})
            _expect([said.act for said in outcome.history] == ["say"] * len(marks), outcome)
            for other in others:
                await anext(other.outcomes())
            timed = marks[size : len(marks) - size + 1]
            costs += [called - answered for (_, answered), (called, _) in pairwise(timed)]
            marks.clear()
    return costs, outcome


def long_chat(size: int, turns: int) -> Norm:
    """Like `bounded-chat`, which stops after five rounds, but for at least this many turns."""
    rounds = turns // size
    ways = (min(rounds - taken, 100) for taken in range(0, rounds, 100))  # each can be taken 100 times
    return Norm.parse(_ROUND_ROBIN.format(again="".join(f'{{ go = "floor", max = {n} }}, ' for n in ways)))


def long_transcript(size: int, turns: int) -> Transcript:
    """A long chat, written straight into a log: harnesses would take minutes to make the same entries."""
    team, relay = [Identity.generate(f"Member {number}") for number in range(size)], Key()
    norm, cards, at = long_chat(size, turns), [each.card for each in team], int(time.time() * 1000)
    terms = Terms(norm.version, norm.text, {"members": [card.principal for card in cards]}, {"topic": ""})
    records = [Record(at, team[0].sign(draft_opening(team[0].card, relay.id, cards, terms, os.urandom)))]
    replica = Replica(log := Log(records[0]), team[0])
    writers = {each.card.principal: Writer(replica, each, os.urandom) for each in team}
    while speakers := list(replica.fold.speakers):
        records.append(Record(at, writers[speakers[0]].say(Act("say", {"text": message(len(log))}))))
        replica.apply(records[-1], ours=True)
    receipt = relay.sign(Receipt(log.id, len(log) - 1, log.heads[-1]))
    return Transcript(team[0], replica.key.secret, records, log.heads, receipt, lambda: replica.fold.end)


async def gather(size: int, repeats: int, **setting: bool) -> float:
    """CPU seconds for one member to gather from all the others, until every one of them has finished."""

    numbers = count()

    async def replier(turn: Turn) -> Move:
        return Move("reply", value=message(next(numbers)))

    async with group(size, replier, "gather", **setting) as (asker, *others):
        for repeat in range(1 + repeats):  # the first checks everybody's card, which later ones need not
            if repeat == 1:
                began = time.process_time()
            replies = await asker.gather(
                [other.identity for other in others], message(repeat), reply=str, within="1h"
            )
            _expect(len(replies.values) == len(others), replies.outcome)
            for other in others:
                await anext(other.outcomes())
        return (time.process_time() - began) / repeats


async def meeting(size: int) -> int:
    """How many members book."""
    tomorrow = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    params = {"slots": [tomorrow + timedelta(hours=hours) for hours in range(6)], "within": "1h"}
    async with group(size, None) as (organiser, *others):
        roles = {"invitees": [other.identity for other in others]}
        outcomes = [await organiser.run("group-meeting", roles=roles, params=params)]
        with anyio.move_on_after(3600):
            outcomes += [await anext(other.outcomes()) for other in others]
    return sum(change.status == "applied" for outcome in outcomes for change in outcome.effects)


def _expect(done: bool, outcome: Outcome) -> None:
    if not done:
        raise Error(f"the work was not all done, so its time would mislead: {outcome.why}")
