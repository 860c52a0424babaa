"""Others depend on a calendar only through the openings that the ledger was charged for.

Each seed puts the same questions to two calendars that have as many openings in each week. If the same
openings were charged in both, then the askers and Bo's own model must see the same things at the same times.
`python -m tests.authority.test_calendar_privacy 500` runs more seeds.
"""

import random
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import anyio
import pytest

from social_harness import Harness, Identity, Move, Norm, Policy, Refused, Relay, VirtualClock
from social_harness._threads import Threads
from social_harness.firewall._guards._time import _guard, _ledger
from social_harness.institutions import replay
from social_harness.scheduling import Calendar, CalendarAgent, Event
from tests.firewall.town import HALF_HOUR, MONDAY

NINE = MONDAY + timedelta(hours=9)
WEEKS = [
    [NINE + timedelta(weeks=week, days=n // 8) + n % 8 * HALF_HOUR for n in range(24)] for week in (0, 1)
]
GRID = WEEKS[0] + WEEKS[1]
BO, MARA, CY, AWAY = map(Identity.generate, ("Bo", "Mara", "Cy", "Away"))
START = datetime.now(UTC).replace(microsecond=0)

PROBE = Norm.parse("""
norm = "probe"
start = "ask"
opener = "asker"
types = { Slot = "date-time" }
roles = { asker = "one", other = "one" }
params = { slots = "some_of(Slot)", minutes = "int(1, 10080)", form = "int(0, 3)" }
ends = { done = [] }
[steps.ask]
by = "other"
within = "20s"
acts.accept = { fields.slot = "one_of(slots)", holds = "slot", require = "form == 0" }
acts.book = { fields.slot = "one_of(slots)", require = "form == 1" }
acts.available = { fields.free = "some_of(slots)", require = "form == 2" }
acts.pick = { fields.slot = "one_of(Slot)", holds = "slot", require = "form == 3" }
acts.decline = {}
next = [{ go = "done" }]
""")


def questions(chance):
    """Each is who asks, after how long, in which norm, with whom and about what."""
    for _ in range(chance.randint(6, 14)):
        slots = sorted(chance.sample(chance.choice([*WEEKS, GRID]), chance.choice([1, 1, 3, 14, 24])))
        params = {"slots": slots, "minutes": chance.choice([30, 30, 30, 1, 60, 7200])}
        norm = chance.choice([PROBE, PROBE, "group-meeting", "invitation", "own poll"])
        pause = chance.choice([0.1, 3, 200])
        if norm is PROBE:
            yield (
                chance.choice([MARA, CY]),
                pause,
                norm,
                {"other": BO},
                params | {"form": chance.randrange(4)},
            )
            continue
        params |= {"minutes": min(params["minutes"], 60), "within": 60}
        if norm == "own poll":  # it holds a time for a while if that is free, and nobody is told of that
            own = {"slots": slots[:1], "minutes": 30, "within": 60}
            yield BO, 1, "invitation", {"guests": [AWAY]}, own
            yield MARA, pause, "group-meeting", {"invitees": [BO]}, own
        else:
            role = "guests" if norm == "invitation" else "invitees"
            yield chance.choice([MARA, CY]), pause, norm, {role: [BO]}, params


async def interrogate(seed, free):
    """All that the askers and Bo's model saw, with the times, and the half-hours that were charged."""
    chance, seen, relay = random.Random(seed), [], Relay()
    busy = [Event(slot, slot + HALF_HOUR, "Private") for slot in GRID if slot not in free]
    calendar = Calendar(busy, hours="Mon-Wed 09:00-13:00", prefer=chance.choice([{}, {"Tue 9-13": 1}]))
    policy = Policy.of(
        version=chance.choice([1, 2]),
        admission={"norms": [PROBE.hash]},
        disclosure={"share": chance.choice([0.2, 0.5]), "shortlist": chance.choice([0, 3, 12])},
        holds={"per_peer": chance.choice(["2h", "24h"])},
        trust={"floor": 0},
    )
    by_rule = chance.random() < 0.4

    async def spy(turn):
        """A model in the askers' hands, which also tries times that it was not offered."""
        if turn.opener == "Bo":
            return None
        seen.append((anyio.current_time(), turn.schema, turn.refused))
        if by_rule:
            return await CalendarAgent(calendar)(turn)
        await anyio.sleep(2)
        act = next(iter(turn.acts))
        guess = turn.params["slots"][len(seen) % len(turn.params["slots"])]
        with suppress(Refused):
            await turn.start(
                PROBE, roles={"other": AWAY}, params={"slots": [guess], "minutes": 30, "form": 0}
            )
            seen.append("opened")
        if "free" in turn.acts[act]:
            return Move(act, free=turn.options(act, "free") if turn.refused else [guess])
        return Move(act, **dict.fromkeys(turn.acts[act], guess))

    async def bo(turn):
        options = turn.options("invite", "slot")
        return Move("invite", slot=options[0]) if turn.opener == "Bo" and options else await spy(turn)

    async def asker(turn):
        act = next((act for act in ("book", "invite") if turn.options(act, "slot")), None)
        return Move(act, slot=turn.options(act, "slot")[0]) if act and len(turn.params["slots"]) % 2 else None

    async def ask(harness, norm, roles, params):
        outcome = await harness.run(norm, roles=roles, params=params)
        if harness.identity is not BO:
            times = [each.time for stage in replay(outcome.transcript).stages for each in stage.entries]
            seen.append((anyio.current_time(), times, outcome.history, outcome.reports))

    everyone = {"relay": relay, "contacts": [BO, MARA, CY, AWAY]}
    async with (
        Harness(BO, bo, effects=[calendar], policy=policy, **everyone) as ours,
        Harness(MARA, asker, **everyone) as mara,
        Harness(CY, asker, **everyone) as cy,
    ):
        async with anyio.create_task_group() as tasks:
            for who, pause, *opening in questions(chance):
                tasks.start_soon(ask, {"Bo": ours, "Mara": mara, "Cy": cy}[who.card.name], *opening)
                await anyio.sleep(pause)
        spans = ours._journal.db.execute("SELECT start, stop FROM firewall_charged").fetchall()
    return seen, {slot for slot in GRID for start, stop in spans if start <= slot.timestamp() < stop}


async def inline(threads, function, *args, abandon=True):
    """While a thread runs, the virtual clock keeps real time, and no two runs would be quite alike."""
    return function(*args)


def observe(seed, free):
    with patch.object(Threads, "run", inline):
        return VirtualClock(START).run(interrogate, seed, free)


def compare(seed):
    """In how many openings two calendars differ that were charged alike. Fails if they can be told apart."""
    chance = random.Random(f"calendar {seed}")
    free = {slot for week in WEEKS for slot in chance.sample(week, chance.randint(4, 18))}
    seen, charged = observe(seed, free)
    assert charged <= free
    fixed = set(charged)
    for _ in range(6):
        other = free & fixed
        for week in WEEKS:
            movable = [slot for slot in week if slot not in fixed]
            other |= set(chance.sample(movable, len(free.intersection(movable))))
        other_seen, other_charged = observe(seed, other)
        if other_charged == charged:
            assert other_seen == seen, f"seed {seed}"
            return len(free - other)
        fixed |= other_charged  # it was asked about while there was room, so it is known to be busy
    return 0


def test_calendars_that_were_charged_alike_cannot_be_told_apart():
    assert sum(compare(seed) > 0 for seed in range(3)) >= 1


@pytest.mark.slow
def test_nor_in_more_seeds():
    assert sum(compare(seed) > 0 for seed in range(3, 15)) >= 5


def charge_nothing(plant):
    plant.setattr(_ledger.Ledger, "record", lambda ledger, peer, spans: None)


def wait_for_any_opening(plant):
    def allowed(guard, slots, despite_holds=False):
        free = guard._offer(slots).ranks
        return {value: slots[value] for value in free} if despite_holds else original(guard, slots)

    original = _guard.TimeGuard._allowed
    plant.setattr(_guard.TimeGuard, "_allowed", allowed)


@pytest.mark.slow
@pytest.mark.parametrize("bug", [charge_nothing, wait_for_any_opening])
def test_a_planted_leak_is_caught(bug, monkeypatch):
    bug(monkeypatch)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(23):
            compare(seed)


if __name__ == "__main__":
    differences = [compare(seed) for seed in range(int(sys.argv[1]))]
    print(
        f"{sum(map(bool, differences))} pairs were charged alike, and differed in {sum(differences)} openings"
    )
