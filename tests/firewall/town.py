"""A few people with harnesses and calendars on one relay. Their agents are scripted."""

from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from itertools import count

from social_harness import Harness, Identity, Move, Relay
from social_harness._clock import now
from social_harness._moves import Option
from social_harness._times import stamp
from social_harness.firewall import Effect
from social_harness.firewall._internal import EffectPlace, Invitation, Place
from social_harness.identity import Principal
from social_harness.scheduling import Calendar, CalendarAgent, Event

_TODAY = datetime.fromtimestamp(now(), UTC).replace(hour=0, minute=0, second=0, microsecond=0)
MONDAY = _TODAY + timedelta(days=70 - _TODAY.weekday())
HALF_HOUR = timedelta(minutes=30)
WEEK = [stamp(MONDAY + timedelta(days=day, hours=9) + i * HALF_HOUR) for day in range(5) for i in range(16)]
ADA, BO = Identity.generate("Ada").card, Identity.generate("Bo").card
_arrivals = count()


def event(slot, title="Faculty senate", **more):
    start = datetime.fromisoformat(slot)
    return Event(start, start + HALF_HOUR, title, **more)


def calendar(free=WEEK, events=()):
    busy = [event(slot) for slot in WEEK if slot not in free]
    return Calendar([*busy, *events], hours="Mon-Fri 09:00-17:00")


def booked(calendar):
    return [stamp(e.start) for e in calendar.events(MONDAY, MONDAY + timedelta(days=7)) if e.booking]


def offers(outcome):
    """Every slot that the invitees named."""
    return sorted({stamp(slot) for said in outcome.history for slot in said.fields.get("free", ())})


async def silent(turn):
    return None


async def replying(turn):
    return Move("reply", value="ok")


class Town(AsyncExitStack):
    """Everyone named at the start knows everyone else."""

    def __init__(self, *names):
        super().__init__()
        self.relay = Relay()
        self.principals = {name: Principal.generate(name) for name in names}
        self.ids = {name: principal.agent() for name, principal in self.principals.items()}
        self.calendars, self.asked = {}, []

    def harness(self, name, agent=None, *, free=WEEK, events=(), **options):
        mine = self.calendars.setdefault(name, calendar(free, events))
        contacts = [identity for other, identity in self.ids.items() if other != name]
        options = {"contacts": contacts, "effects": [mine], "relay": self.relay} | options
        return Harness(self.ids[name], agent or CalendarAgent(mine), **options)

    async def join(self, name, agent=None, **options):
        return await self.enter_async_context(self.harness(name, agent, **options))

    def approver(self, name, answer=True):
        async def approve(request):
            self.asked.append(request.summary)
            return request.grant(self.principals[name]) if answer else None

        return approve


async def meet(harness, invitees, slots, *, attestations=(), **params):
    roles, params = {"invitees": invitees}, {"slots": slots} | params
    return await harness.run("group-meeting", roles=roles, params=params, attestations=attestations)


def reasons(harness, gate, decision="refused"):
    return [v.reason for v in harness.firewall.verdicts() if (v.gate, v.decision) == (gate, decision)]


async def nothing(*move):
    """The exposure of every move, in a test that has no norm."""
    return []


async def offer(gate, slots, holds="slot"):
    """Put a move that names these slots through a gate."""
    proposal = await gate.propose(Option("offer", holds=holds), {"slot": slots}, Place("poll", 1), nothing)
    gate.commit(proposal, approved=False)


async def book(gate, args):
    await gate.effects.apply(Effect("book", args, "key"), EffectPlace("booked", 0, Place("poll", 1)))


def invitation(opener=ADA, **changes):
    arrival = next(_arrivals)
    usual = {"relay": "", "relay_pinned": True, "bundled": True, "opened": now(), "seconds_max": 600}
    usual |= {"norm_hash": "0" * 64, "effects": ["book"]}
    return Invitation(
        conversation=str(arrival),
        arrival=arrival,
        opener=opener,
        members=[opener, BO],
        role="guest",
        norm="poll",
        **usual | changes,
    )
