"""What one process pays for thousands of users: idle, in conversation, and once they have gone.

    python -m benchmarks.many_users [--relay embedded|remote|tls] [--agents async|plain]

Each user has a journal, a policy of version 2 and a calendar in memory. In each round, fresh pairs of users
hold a conversation each: half ask a question, and half book a meeting. The agents are scripted. None answers
before all have been asked, which shows that the conversations really are open at the same time.

It reads /proc, so it needs Linux. It exits 1 if an answer is missing. docs/many-users.md has the figures.
"""

import argparse
import asyncio
import gc
import os
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from social_harness import Harness, Identity, Move, Policy, Relay, Turn
from social_harness.messaging import Remote, Transport
from social_harness.scheduling import Calendar
from tests.relay.services import RelayProcess, certificate

CONTACTS = 10  # of each user
SETTLE_S = 2  # in which nothing may change, before a process counts as idle again
PATIENCE_S = 120


class Usage(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int

    @classmethod
    def now(cls) -> "Usage":
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        # Making a Path of each descriptor would cost more than the work that we measure.
        counts = (len(os.listdir(f"/proc/self/{each}")) for each in ("fd", "task"))  # noqa: PTH208
        return cls(pages * resource.getpagesize() / 1e6, *counts)


class Meter:
    """Prints a row for each stage. Descriptors are those beyond what the process had without any user."""

    def __init__(self, users: int) -> None:
        self._users = users
        self._before = self.peak = Usage.now()
        print("| Stage | Resident MB | Descriptors | For each user | Threads | |")
        print("|---|--:|--:|--:|--:|---|")
        self.row("No users")

    def row(self, stage: str, note: str = "", usage: Usage | None = None) -> None:
        megabytes, descriptors, threads = usage or Usage.now()
        descriptors -= self._before.descriptors
        figures = f"{megabytes:.0f} | {descriptors:,} | {descriptors / self._users:.2f} | {threads}"
        print(f"| {stage} | {figures} | {note} |", flush=True)

    def sample(self) -> None:
        self.peak = Usage(*map(max, self.peak, Usage.now()))

    async def watch(self) -> None:
        while True:
            self.sample()
            await asyncio.sleep(1)


class Agents:
    """A scripted agent in two forms. An invitee waits until `at_once` of them have been asked."""

    def __init__(self, at_once: int, meter: Meter) -> None:
        self._tasks = asyncio.Barrier(at_once)
        self._threads = threading.Barrier(at_once, meter.sample)
        self._meter = meter

    def plain(self, turn: Turn) -> Move:
        if turn.step != "decide":
            self._threads.wait(PATIENCE_S)
        return answer(turn)

    async def awaitable(self, turn: Turn) -> Move:
        if turn.step != "decide" and await asyncio.wait_for(self._tasks.wait(), PATIENCE_S) == 0:
            self._meter.sample()
        return answer(turn)


def answer(turn: Turn) -> Move:
    if turn.norm == "gather":
        return Move("reply", value=turn.params["question"].upper())
    slots = turn.params["slots"]
    return Move("book", slot=slots[0]) if turn.step == "decide" else Move("available", free=slots, note="")


async def converse(opener: Harness, other: Identity, number: int, day: int) -> bool:
    """Whether the conversation ended as it should."""
    if number % 2:
        replies = await opener.gather([other], f"question {number}", within=PATIENCE_S)
        return list(replies.values.values()) == [f"QUESTION {number}"]
    slot = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) + timedelta(days=2 + day)
    outcome = await opener.run("group-meeting", roles={"invitees": [other]}, params={"slots": [slot]})
    return outcome.end == "booked" and [each.status for each in outcome.effects] == ["applied"]


async def settle() -> None:
    before = None
    while (descriptors := Usage.now().descriptors) != before:
        before = descriptors
        await asyncio.sleep(SETTLE_S)


async def measure(options: argparse.Namespace, folder: Path, relay: Callable[[], Transport]) -> bool:
    count, at_once = options.users, options.conversations
    meter = Meter(count)
    agents = Agents(at_once, meter)
    people = [Identity.generate(f"User {number}") for number in range(count)]

    def harness(number: int) -> Harness:
        near = {(number + step) % count for step in range(-CONTACTS // 2, CONTACTS // 2 + 1)} - {number}
        return Harness(
            people[number],
            agents.plain if options.agents == "plain" else agents.awaitable,
            relay=relay(),
            contacts=[people[each] for each in near],
            policy=Policy.of(version=2),
            effects=[Calendar()],
            journal=folder / f"{number}.db",
        )

    async def open_all(stage: str) -> list[Harness]:
        began = time.monotonic()
        users = [await harness(number).open() for number in range(count)]
        meter.row(stage, f"{(time.monotonic() - began) / count * 1000:.1f} ms to open each")
        return users

    async def close_all(users: list[Harness]) -> None:
        while users:
            await users.pop().aclose()
        gc.collect()

    users = await open_all(f"{count:,} new users, just opened")
    began = time.process_time()
    await asyncio.sleep(options.idle)
    meter.row(f"Idle for {options.idle:g} s", f"{(time.process_time() - began) / options.idle:.1%} of a core")

    watching = asyncio.create_task(meter.watch())
    answered, began = 0, time.monotonic()
    for day in range(options.rounds):
        openers = [2 * (day * at_once + each) % (count - count % 2) for each in range(at_once)]
        talks = (converse(users[each], people[each + 1], each // 2, day) for each in openers)
        answered += sum(await asyncio.gather(*talks))
    each_s, asked = (time.monotonic() - began) / options.rounds, options.rounds * at_once
    watching.cancel()
    note = f"{answered:,} of {asked:,} answered, {each_s:.1f} s a round"
    meter.row(f"Peak of {options.rounds} rounds of {at_once} conversations at once", note, meter.peak)
    await settle()
    meter.row("Idle again")

    await close_all(users)
    await close_all(await open_all("Closed, and opened again"))
    meter.row("All closed", f"{len(asyncio.all_tasks()) - 1} tasks left")
    return answered == asked


@contextmanager
def relay_of(kind: str, folder: Path) -> Iterator[Callable[[], Transport]]:
    """Gives each user its way to the relay. A served one is `social-harness relay serve`, on loopback."""
    if kind == "embedded":
        with closing(Relay(folder / "relay.db")) as relay:
            yield lambda: relay
        return
    cert, key = certificate(folder) if kind == "tls" else (None, None)
    options = ["--tls-cert", cert, "--tls-key", key] if cert else []
    with RelayProcess(folder / "relay.db", *options) as process:
        yield lambda: Remote(process.url, ca=cert)


def allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < wanted:
        sys.exit(f"this needs {wanted:,} open files, and the hard limit is {hard:,}")
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=2000)
    parser.add_argument("--conversations", type=int, default=200, help="at once, each between two users")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--idle", type=float, default=40, help="seconds over which idle CPU is measured")
    parser.add_argument("--relay", choices=["embedded", "remote", "tls"], default="embedded")
    parser.add_argument("--agents", choices=["async", "plain"], default="async")
    options = parser.parse_args(arguments)
    if min(options.conversations, options.rounds, options.idle) <= 0:
        parser.error("--conversations, --rounds and --idle must be above 0")
    if options.users < 2 * options.conversations:
        parser.error("each conversation needs two users of its own")
    allow_descriptors(2 * options.users + 6 * options.conversations + 2000)
    with tempfile.TemporaryDirectory() as folder, relay_of(options.relay, Path(folder)) as relay:
        return 0 if asyncio.run(measure(options, Path(folder), relay)) else 1


if __name__ == "__main__":
    sys.exit(main())
