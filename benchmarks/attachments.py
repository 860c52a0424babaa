"""What one large attachment costs each process in memory. Linux only, since it reads /proc.

    python -m benchmarks.attachments --store sqlite

A sender, five readers and a relay each have a process, and talk over loopback WebSockets. They first hold the
conversation with a file of one byte, so that all code is loaded. A process's extra memory is its peak
resident size at the end, less its resident size at that point.
"""

import argparse
import filecmp
import json
import multiprocessing
import os
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio

from benchmarks.relay_load import stat
from social_harness import Attachment, Card, Harness, Identity, Move, Norm, Policy
from tests.relay.services import Postgres, RelayProcess

NORM = """
version = 2
norm = "hand-out"
start = "confirm"
opener = "sender"
roles = { sender = "one", readers = "many" }
params.file = "attachment(100)"
ends.done = []

[steps.confirm]
by = "readers"
within = "10m"
acts.received.fields.note = "text(20)"
next = [{ go = "done" }]
"""
READERS = [f"Reader {number}" for number in range(1, 6)]
PATIENCE_S = 600


def memory_mb(pid, key):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def children_of(pid):
    for other in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(stat(other.name)[1]) == pid:
                yield int(other.name)


def member(name, folder, url, in_memory, pipe):
    """Runs one harness, and sends each file that is named on the pipe."""
    norm = Norm.parse(NORM)

    async def agent(turn):
        if in_memory:
            (folder / name).write_bytes(await turn.params["file"].read())
        else:
            await turn.params["file"].save(folder / name)
        return Move("received")

    async def run():
        async with Harness(
            Identity.load(folder / f"{name}.key"),
            agent,
            relay=url,
            contacts=[Card.parse(path.read_text()) for path in folder.glob("*.card")],
            policy=Policy.of(version=2, admission={"norms": [norm.hash]}),
            journal=folder / f"{name}.db",
        ) as harness:
            while path := await anyio.to_thread.run_sync(pipe.recv):
                params = {"file": Attachment.of(path)}
                outcome = await harness.run(norm, roles={"readers": READERS}, params=params)
                pipe.send([said.act for said in outcome.history])

    anyio.run(run)


def start_member(stack, *arguments):
    """Its process id, and the pipe to it. The process lasts no longer than the stack."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=member, args=(*arguments, theirs))
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(process.kill)
    stack.callback(ours.close)
    return process.pid, ours


def hand_out(pipe, path, size):
    """Make a file of random bytes, and return the seconds until every reader has confirmed it."""
    with path.open("wb") as file:
        for start in range(0, size, 1 << 20):
            file.write(os.urandom(min(1 << 20, size - start)))
    began = time.monotonic()
    pipe.send(path)
    assert pipe.poll(PATIENCE_S) and pipe.recv() == ["received"] * len(READERS)
    seconds = time.monotonic() - began
    assert all(filecmp.cmp(path, path.with_name(name), shallow=False) for name in READERS)
    return seconds


def measure(store, megabytes=50, in_memory=False):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres()) if store == "postgres" else None
        relay = stack.enter_context(RelayProcess(database.url() if database else folder / "relay.db"))
        for name in "Sender", *READERS:
            (identity := Identity.generate(name)).save(folder / f"{name}.key")
            (folder / f"{name}.card").write_text(str(identity.card))
        members = {
            name: start_member(stack, name, folder, relay.url, in_memory) for name in ("Sender", *READERS)
        }
        _, sender = members["Sender"]
        groups = {
            "sender": [members["Sender"][0]],
            "reader": [members[name][0] for name in READERS],
            "relay": [relay.process.pid],
        }

        hand_out(sender, folder / "small.pdf", 1)
        if database:
            groups["postgres"] = list(children_of(database.pid))
        before = {pid: memory_mb(pid, "VmRSS") for pids in groups.values() for pid in pids}
        seconds = hand_out(sender, folder / "large.pdf", megabytes << 20)
        extra = {
            group: round(max(memory_mb(pid, "VmHWM") - before[pid] for pid in pids), 1)
            for group, pids in groups.items()
        }
    return {"store": store, "megabytes": megabytes, "seconds": round(seconds, 1), "extra_memory_mb": extra}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--megabytes", type=int, choices=range(1, 101), metavar="1..100", default=50)
    parser.add_argument("--in-memory", action="store_true", help="readers call `read`, and not `save`")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
