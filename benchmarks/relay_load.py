"""What one relay process costs in memory and CPU. Linux only, since it reads /proc.

    python -m benchmarks.relay_load --store sqlite

Every member has a TLS connection and follows all of its conversations. The relay's CPU time covers all
that an append causes: checking it, the durable commit, the answer, a receipt, and delivery to each member.
"""

import argparse
import json
import os
import random
import resource
import sys
import tempfile
import time
import timeit
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path

import anyio

from social_harness.messaging import Remote
from social_harness.messaging._internal import Entry
from tests.relay.services import Postgres, RelayProcess, certificate
from tests.relay.talk import opening, people, say


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_s(pid):
    """Of a process and its children, living or not."""
    ticks = sum(map(int, stat(pid)[11:15]))
    for other in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((fields := stat(other.name))[1]) == pid:
                ticks += sum(map(int, fields[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_mb(pid):
    return round(int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


async def measure(options, relay, remote, database):
    members, choose = people(options.connections), random.Random(0)
    groups = [choose.sample(members, options.members) for _ in range(options.conversations)]
    openings = [opening(relay.key, *group) for group in groups]
    links, owed, caught_up = {}, 0, anyio.Event()

    async def follow(link):
        nonlocal owed
        while True:
            count = len((await link.receive()).records)
            if not (owed := owed - count):
                caught_up.set()

    async def send(entries, at_once):
        nonlocal owed, caught_up
        owed, caught_up, waits, queue = len(entries) * options.members, anyio.Event(), [], iter(entries)

        async def sender():
            for entry in queue:
                began = time.perf_counter()
                await links[entry.signer].append(entry)
                waits.append(time.perf_counter() - began)

        before = cpu_s(relay.process.pid), database and cpu_s(database.pid), time.perf_counter()
        async with anyio.create_task_group() as senders:
            for _ in range(at_once):
                senders.start_soon(sender)
        await caught_up.wait()
        wall, spent = time.perf_counter() - before[2], cpu_s(relay.process.pid) - before[0]
        result = {
            "at_once": at_once,
            "per_relay_cpu_s": round(len(entries) / spent),
            "per_s": round(len(entries) / wall),
            "median_ms": round(1000 * sorted(waits)[len(waits) // 2], 1),
        }
        if database:
            result["per_cpu_s_with_postgres"] = round(
                len(entries) / (spent + cpu_s(database.pid) - before[1])
            )
        print(f"{len(entries):,} entries in {wall:.0f} s: {result}", file=sys.stderr)
        return result

    def speeches(count):
        picks = (choose.randrange(len(groups)) for _ in range(count))
        return [say(choose.choice(groups[n]), openings[n], os.urandom(256)) for n in picks]

    async with AsyncExitStack() as stack, anyio.create_task_group() as tasks:
        for member in members:
            link = links[member.card.agent] = await stack.enter_async_context(remote.connect(member, 0, {}))
            tasks.start_soon(follow, link)
        opened = await send(openings, 200)
        runs = [await send(speeches(min(options.appends, 1000 * n)), n) for n in options.at_once]
        tasks.cancel_scope.cancel()
    sample = speeches(1)[0]
    verify_s = timeit.timeit(lambda: sample.verify(Entry), number=2000, timer=time.process_time) / 2000
    return {
        "peak_mb": peak_mb(relay.process.pid),
        "openings": opened,
        "appends": runs,
        "verifications_per_cpu_s": round(1 / verify_s),
    }


def run(*args):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--connections", type=int, default=1000)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--members", type=int, default=2, help="in each conversation")
    parser.add_argument("--appends", type=int, default=20_000, help="at most, in each run")
    parser.add_argument("--at-once", type=int, nargs="+", default=[200, 20, 1], help="appends under way")
    options = parser.parse_args(args or None)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, options.connections + 100), hard))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres()) if options.store == "postgres" else None
        cert, key = certificate(folder)
        store = database.url() if database else folder / "relay.db"
        relay = stack.enter_context(RelayProcess(store, "--tls-cert", cert, "--tls-key", key))
        figures = anyio.run(measure, options, relay, Remote(relay.url, ca=cert), database)
    return {"settings": vars(options), **figures}


if __name__ == "__main__":
    print(json.dumps(run(), indent=1))
