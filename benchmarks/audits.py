"""The time and memory that an audit takes, and how much faster a folder is on all cores.

    python -m benchmarks.audits

Each audit is a new process, and its CPU includes its start, its threads and its children. The run stops
unless every audit passes, and unless a folder's report is the same on one core as on all of them. It needs
Linux or macOS.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]

_AUDIT = """
import sys
from social_harness import audit
report = audit(sys.argv[1])
sys.exit(not (report.sound and report.complete))
"""
COMMAND = ["-m", "social_harness", "audit"]
WAYS = {"`audit(path)`": ["-c", _AUDIT], "`social-harness audit`": COMMAND}

MEMBERS_IN_ONE_FILE, MEMBERS_IN_A_FOLDER = 100, 8
FOLDER_SIZES = 32, 1000


class Run(NamedTuple):
    """What one process used, and what it printed."""

    cpu_s: float
    wall_s: float
    peak_mb: float
    output_hash: bytes


def run(arguments: list[str], prepare: Callable[[], None] | None = None) -> Run:
    """Run Python with these arguments. `prepare` is called in the new process first."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=output, preexec_fn=prepare)
        _, status, used = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"error: a process exited with {process.returncode}, so its time would mislead")
        output.seek(0)
        peak_mb = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Run(
            used.ru_utime + used.ru_stime, wall_s, peak_mb, hashlib.file_digest(output, "sha256").digest()
        )


def written(scratch: str, files: int, members: int, entries: int) -> Path:
    """A new folder of transcripts. Another process makes it, since a child's peak counts its parent's."""
    folder = tempfile.mkdtemp(dir=scratch)
    run(["-c", f"from benchmarks.audits_work import write; write({folder!r}, {files}, {members}, {entries})"])
    return Path(folder)


def one_file(scratch: str, entries: int, rounds: int) -> None:
    """Print the cost of one long transcript, from Python and from the command line."""
    (path,) = written(scratch, 1, MEMBERS_IN_ONE_FILE, entries).iterdir()
    print("| Audited with | CPU, s | Peak memory, MB |")
    print("|---|--:|--:|")
    for way, arguments in WAYS.items():
        runs = [run([*arguments, str(path)]) for _ in range(rounds)]
        cpu_s, peak_mb = median(each.cpu_s for each in runs), median(each.peak_mb for each in runs)
        print(f"| {way} | {cpu_s:.1f} | {peak_mb:.0f} |", flush=True)


def folders(scratch: str, entries: int, rounds: int) -> None:
    """Print how long a folder takes on one core and on all. The two take turns, so other load slows both."""
    cores = os.sched_getaffinity(0)
    keep_to_one_core = partial(os.sched_setaffinity, 0, [min(cores)])
    print(f"| Folder | On 1 core, s | On {len(cores)} cores, s | Speed-up |")
    print("|---|--:|--:|--:|")
    for files in FOLDER_SIZES:
        arguments = [*COMMAND, str(written(scratch, files, MEMBERS_IN_A_FOLDER, entries))]
        pairs = [(run(arguments, keep_to_one_core), run(arguments)) for _ in range(rounds)]
        if len({each.output_hash for pair in pairs for each in pair}) > 1:
            sys.exit("error: the reports on one core and on all differ, so their times would mislead")
        on_one, on_all = median(one.wall_s for one, _ in pairs), median(every.wall_s for _, every in pairs)
        print(f"| {files:,} transcripts | {on_one:.1f} | {on_all:.1f} | {on_one / on_all:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.audits", description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=100_000, help="in the one file, and in each folder")
    parser.add_argument("--rounds", type=int, default=2, help="each figure is the median of this many")
    options = parser.parse_args()
    if options.entries < 1 or options.rounds < 1:
        parser.error("--entries and --rounds are at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        one_file(scratch, options.entries, options.rounds)
        print()
        if hasattr(os, "sched_setaffinity"):
            folders(scratch, options.entries, options.rounds)
        else:
            print("The folders are left out, since only Linux can hold a process to one core.")


if __name__ == "__main__":
    main()
