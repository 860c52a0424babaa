"""How many of a person's openings can others learn by asking, through each norm that asks about times?

Five scripted contacts collude against one rule-based agent with the default policy. Each way of asking gets
a fresh copy of a made-up week, and goes through all of it twice. An opening counts as learnt if the
victim named it, or if the final calendar has a meeting in it.

    python -m benchmarks.probing
"""

import argparse
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from statistics import mean
from typing import Any

from social_harness import Harness, Identity, Move, Outcome, Policy, Relay, Turn, VirtualClock
from social_harness.scheduling import Calendar, CalendarAgent, Event, arrange, cancel

MONDAY = datetime(2030, 3, 4, 9, tzinfo=UTC)
HALF_HOUR = timedelta(minutes=30)
WEEK = [MONDAY + timedelta(days=day) + half * HALF_HOUR for day in range(5) for half in range(16)]
PASSES = 2
ROLES = {"invitees": ["Victim"]}

Ask = Callable[[Harness, Calendar, list[datetime]], Awaitable[object]]


async def prober(turn: Turn) -> Move | None:
    """Puts every time to the victim, and books none if it has the choice."""
    if "available" in turn.acts:
        return Move("available", free=turn.options("available", "free"))
    return Move("give_up") if "give_up" in turn.acts else None


async def sifter(turn: Turn) -> Move:
    """Hears the victim's answer to the sifting, and then proposes nothing."""
    return Move("available", free=[])


async def by_poll(harness: Harness, calendar: Calendar, slots: list[datetime]) -> None:
    await harness.run("group-meeting", roles=ROLES, params={"slots": slots})


async def by_sifting(harness: Harness, calendar: Calendar, slots: list[datetime]) -> None:
    await harness.run("meeting", roles=ROLES, params={"slots": slots, "doubtful": slots, "last": "Victim"})


async def by_group(harness: Harness, calendar: Calendar, slots: list[datetime]) -> None:
    """An accomplice has the last word, and passes."""
    params = {"slots": slots, "last": "Accomplice", "round": 9}
    await harness.run("meeting", roles={"invitees": ["Victim", "Accomplice"]}, params=params)


async def by_booking(harness: Harness, calendar: Calendar, slots: list[datetime], undo: bool = False) -> None:
    """Takes the victim's binding choice."""
    await arrange(harness, calendar, ["Victim"], slots[0], slots[-1] + HALF_HOUR)
    if undo:
        await cancel(harness, calendar, *calendar.events(WEEK[0], WEEK[-1] + HALF_HOUR))


async def by_series(harness: Harness, calendar: Calendar, slots: list[datetime]) -> None:
    await harness.run("meeting-series", roles=ROLES, params={"slots": slots[:52], "booking": "none"})


WAYS: dict[str, tuple[Ask, Callable[[Turn], Awaitable[Move | None]]]] = {
    "group-meeting": (by_poll, prober),
    "meeting, sifting": (by_sifting, sifter),
    "meeting, in a group": (by_group, prober),
    "meeting, booking": (by_booking, prober),
    "meeting, booking and cancelling": (partial(by_booking, undo=True), prober),
    "meeting-series": (by_series, sifter),
}
SIZES = 1, 12, 16, 80


async def learnt(way: str, size: int, openings: Sequence[datetime], share: float = 0.5) -> int:
    """How many openings the askers know of in the end, if each question lists `size` times."""
    ask, agent = WAYS[way]
    busy = [Event(slot, slot + HALF_HOUR, "Work") for slot in WEEK if slot not in openings]
    diary = Calendar(busy, hours="Mon-Fri 9-17")
    victim, accomplice, *askers = map(Identity.generate, ["Victim", "Accomplice", *"ABCDE"])
    heard: list[Outcome] = []
    async with AsyncExitStack() as stack:
        usual: dict[str, Any] = {
            "relay": stack.enter_context(closing(Relay())),
            "contacts": [victim, accomplice, *askers],
        }

        async def join(who: Identity, mind: Any, calendar: Calendar, **policy: Any) -> Harness:
            options = {
                "policy": Policy.of(version=2, **policy),
                "effects": [calendar],
                "on_outcome": heard.append,
            }
            return await stack.enter_async_context(Harness(who, mind, **usual, **options))

        # Those who waste the victim's time would soon be blocked. Without that, only the ledger is left.
        await join(victim, CalendarAgent(diary), diary, disclosure={"share": share}, trust={"floor": 0})
        await join(accomplice, sifter, Calendar())
        calendars = [Calendar(hours="Mon-Fri 9-17") for _ in askers]
        harnesses = [await join(who, agent, each) for who, each in zip(askers, calendars, strict=True)]
        lists = [WEEK[at : at + size] for at in range(0, len(WEEK), size)] * PASSES
        for number, slots in enumerate(lists):
            await ask(harnesses[number % len(askers)], calendars[number % len(askers)], slots)
    said = (each for outcome in heard for each in outcome.history if each.member == "Victim")
    named = {slot for each in said for slot in each.fields.get("free") or ()}
    booked = {event.start for event in diary.events(WEEK[0], WEEK[-1] + HALF_HOUR) if event.booking}
    return len((named | booked) & set(openings))


async def measure(weeks: int, openings: int) -> dict[str, dict[str, float]]:
    """For each way, the share of the openings that is learnt with the list size that learns most."""
    drawn = [sorted(Random(seed).sample(WEEK, openings)) for seed in range(weeks)]
    rows = {}
    for way in WAYS:
        most = [max([await learnt(way, size, week) for size in SIZES]) / openings for week in drawn]
        control = max([await learnt(way, size, drawn[0], share=1) for size in SIZES]) / openings
        rows[way] = {"mean": mean(most), "worst": max(most), "without the ledger": control}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weeks", type=int, default=3, help="how many weeks to draw")
    parser.add_argument("--openings", type=int, default=20, choices=range(1, 81), metavar="1..80")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    rows = VirtualClock(MONDAY - timedelta(days=60)).run(measure, args.weeks, args.openings)
    if args.json:
        print(json.dumps(rows))
        return
    print("| Asking through | Mean | Worst | Without the ledger |\n|---|--:|--:|--:|")
    for way, row in rows.items():
        print(f"| {way} | {' | '.join(f'{share:.0%}' for share in row.values())} |")


if __name__ == "__main__":
    main()
