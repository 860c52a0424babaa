"""What one update of a daily subscription costs after 30 days, and after 365.

    python -m benchmarks.long_thread

Two subscriptions run side by side on the virtual clock, each with harnesses and a relay of its own, and one
begins 335 days before the other. Their updates are then timed in alternation, so other load slows both alike.
"""

import gc
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from statistics import median

import anyio

from social_harness import Harness, Move, Policy, Principal, Relay, Turn, VirtualClock

DAY = 86_400
YOUNG, OLD = 30, 365
READERS = ["Bo", "Cy", "Di"]
TIMED_UPDATES = 21

DEFAULT = Policy.of(version=2)
FEW_VERDICTS = Policy.of(version=2, verdicts={"keep": 20})  # a year does not reach the default, so those grow


class Subscription:
    """Ada sends an update of `chars` characters, and three scripted readers answer it."""

    def __init__(self, chars: int, policy: Policy) -> None:
        self.prompt_chars = 0
        self.harnesses: list[Harness] = []
        self._chars = chars
        self._policy = policy
        self._latest: str | None = None

    @asynccontextmanager
    async def running(self, folder: Path | None) -> AsyncIterator["Subscription"]:
        """With a `folder`, each member has a journal file in it."""
        team = [Principal.generate(name).agent(lifetime="800d") for name in ("Ada", *READERS)]
        usual = {"relay": Relay(retention="7d"), "contacts": team, "policy": self._policy}
        async with AsyncExitStack() as stack:
            for each in team:
                journal = folder and folder / f"{each.card.name}.db"
                harness = await stack.enter_async_context(
                    Harness(each, self._reader, journal=journal, **usual)
                )
                self.harnesses.append(harness)
            yield self

    async def _reader(self, turn: Turn) -> Move:
        self.prompt_chars = len(turn.prompt)
        return Move("reply", value="Noted.")

    async def update(self) -> None:
        """Send one update, and wait until every member has its outcome."""
        ada, *readers = self.harnesses
        replies = await ada.multicast(READERS, "u" * self._chars, continues=self._latest)
        assert not replies.silent
        self._latest = replies.outcome.id
        for reader in readers:
            await anext(reader.outcomes())
        await anyio.sleep(1)

    async def days(self, count: int) -> None:
        for _ in range(count):
            await self.update()
            await anyio.sleep(DAY)

    async def counted_update(self) -> dict[str, int]:
        """The work of the next update, for all the members and the relay."""
        with self._counting() as work:
            await self.update()
        await anyio.sleep(DAY)
        return {"prompt characters": self.prompt_chars, **work}

    @contextmanager
    def _counting(self) -> Iterator[Counter[str]]:
        """SQL is counted for the members' journals, whose steps would show a scan of a growing table."""
        work = Counter({"function calls": 0, "SQL statements": 0, "SQLite steps": 0})

        def count(what: str) -> None:
            work[what] += 1

        def on_event(frame: object, event: str, argument: object) -> None:
            if event == "call" and "social_harness" in frame.f_globals.get("__name__", ""):
                work["function calls"] += 1

        journals = [harness._journal.db for harness in self.harnesses]
        for journal in journals:  # or an idle one would be closed, and our counters with it
            journal.hold()
        databases = [journal.reach() for journal in journals]
        for db in databases:
            db.set_trace_callback(lambda statement: count("SQL statements"))
            db.set_progress_handler(lambda: count("SQLite steps"), 1)
        sys.setprofile(on_event)
        try:
            yield work
        finally:
            sys.setprofile(None)
            for db in databases:
                db.set_trace_callback(None)
                db.set_progress_handler(None, 1)
            for journal in journals:
                journal.release()

    def stored_bytes(self) -> int:
        """What the members' journals hold. Python's own count of memory does not see it."""
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return sum(harness._journal.db.execute(query).fetchone()[0] for harness in self.harnesses)


async def counts(chars: int, policy: Policy, folder: Path | None) -> list[dict[str, int]]:
    """The work of one update and the memory that is in use, after 30 updates and after 365."""
    results = []
    async with Subscription(chars, policy).running(folder) as subscription:
        tracemalloc.start()
        try:
            for days in (YOUNG, OLD - YOUNG - 1):
                await subscription.days(days)
                work = await subscription.counted_update()
                gc.collect()
                sys._clear_type_cache()  # it fills slowly with the names that `match` looks up
                memory = {"Python's bytes": tracemalloc.get_traced_memory()[0]}
                results.append(work | memory | {"journals' bytes": subscription.stored_bytes()})
        finally:
            tracemalloc.stop()
    return results


async def time_ratios(chars: int, policy: Policy, folder: Path | None) -> list[float]:
    """For some days in a row, the CPU time of the old subscription's update over the young one's."""
    async with (
        Subscription(chars, policy).running(folder and folder / "old") as old,
        Subscription(chars, policy).running(folder and folder / "young") as young,
    ):
        await old.days(OLD - YOUNG)
        for _ in range(YOUNG):
            await old.update()
            await young.days(1)
        ratios = []
        for day in range(TIMED_UPDATES):
            seconds = {}
            for subscription in (old, young) if day % 2 else (young, old):
                began = time.process_time()
                await subscription.update()
                seconds[subscription] = time.process_time() - began
            ratios.append(seconds[old] / seconds[young])
            await anyio.sleep(DAY)
    return ratios


async def main() -> None:
    for chars, policy, in_files in ((20, DEFAULT, True), (3000, DEFAULT, True), (20, FEW_VERDICTS, False)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name) if in_files else None
            young, old = await counts(chars, policy, folder)
            ratios = await time_ratios(chars, policy, folder)
        place = "files" if in_files else "memory"
        print(
            f"\nUpdates of {chars:,} characters, journals in {place}, {policy.verdicts.keep:,} verdicts kept"
        )
        print(f"{'':20}{f'after {YOUNG}':>12}{f'after {OLD}':>12}")
        for measure in young:
            print(f"{measure:20}{young[measure]:>12,}{old[measure]:>12,}")
        print(f"CPU time, as a ratio: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    VirtualClock().run(main)
