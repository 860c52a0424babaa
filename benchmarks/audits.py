"""What an audit costs against another checkout's, and how much faster a folder is on all cores.

    python -m benchmarks.audits --against PATH

Each audit is a new process, and its CPU includes its start, its threads and its children. The two checkouts
take turns on one file, so other load slows both alike. The run stops unless both print the same verdict, and
the same timeline. Both use this environment's packages. It needs Linux or macOS.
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

HERE = Path(__file__).parents[1]

_AUDIT = """
import sys
from social_harness import audit
report = audit(sys.argv[1])
print(report.sound, report.complete, report.end, report.entries, report.findings)
"""
WAYS = {
    "`audit(path)`": ["-c", _AUDIT],
    "The command": ["-m", "social_harness", "audit"],
    "The command, `--no-timeline`": ["-m", "social_harness", "audit", "--no-timeline"],
}

CHATS = {"100 members": 100, "8 members": 8}
PRIVATE = "100 members, private"
FOLDERS = {"32 transcripts": 32, "1,000 transcripts": 1000}


class Run(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: bytes  # its hash


def run(checkout: Path, arguments: list[str], prepare: Callable[[], None] | None = None) -> Run:
    """Run Python in a checkout. `prepare` is called in the new process first."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=checkout, env=environment, stdout=output, preexec_fn=prepare
        )
        _, status, used = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"error: the run in {checkout} exited with {process.returncode}")
        output.seek(0)
        peak_mb = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Run(
            used.ru_utime + used.ru_stime, wall_s, peak_mb, hashlib.file_digest(output, "sha256").digest()
        )


def written(shape: str, entries: int, folder: str) -> str:
    """A new transcript or folder. Another process makes it, since a child's peak counts its parent's size."""
    path = str(Path(tempfile.mkdtemp(dir=folder), "transcript"))
    run(HERE, ["-c", f"from benchmarks.audits_work import write; write({shape!r}, {entries}, {path!r})"])
    return path


def alternate(one: Callable[[], Run], other: Callable[[], Run], rounds: int) -> list[tuple[Run, Run]]:
    pairs = [(one(), other()) for _ in range(rounds)]
    if len({each.output for pair in pairs for each in pair}) > 1:
        sys.exit("error: the two did not print the same, so their times would mislead")
    return pairs


def compared(pairs: list[tuple[Run, Run]], measure: str, unit: str = ".1f") -> str:
    """The two medians, as cells of a table."""
    return " | ".join(
        f"{median(getattr(each, measure) for each in side):{unit}}" for side in zip(*pairs, strict=True)
    )


def ratio(pairs: list[tuple[Run, Run]], measure: str) -> str:
    ratios = [getattr(one, measure) / getattr(other, measure) for one, other in pairs]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def against(other: Path, shapes: list[str], entries: int, rounds: int, folder: str) -> None:
    print("| Transcript | Through | CPU, s | Theirs | Ratio | Peak, MB | Theirs |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for shape in shapes:
        path = written(shape, entries, folder)
        for way, arguments in WAYS.items():
            pairs = alternate(*(partial(run, tree, [*arguments, path]) for tree in (HERE, other)), rounds)
            cells = compared(pairs, "cpu_s"), ratio(pairs, "cpu_s"), compared(pairs, "peak_mb", ".0f")
            print(f"| {shape} | {way} | {' | '.join(cells)} |", flush=True)


def folders(entries: int, rounds: int, folder: str) -> None:
    cores = os.sched_getaffinity(0)
    print(f"| Folder | On 1 core, s | On {len(cores)}, s | Speed-up | CPU on 1, s | On {len(cores)} |")
    print("|---|--:|--:|--:|--:|--:|")
    for shape in FOLDERS:
        audit = partial(run, HERE, [*WAYS["The command"], written(shape, entries, folder)])
        pairs = alternate(partial(audit, partial(os.sched_setaffinity, 0, [min(cores)])), audit, rounds)
        cells = compared(pairs, "wall_s"), ratio(pairs, "wall_s"), compared(pairs, "cpu_s")
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--against", type=Path, metavar="PATH", help="another checkout to compare with")
    parser.add_argument("--entries", type=int, default=100_000, help="in each transcript, and in each folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shapes", action="store_true", help="also few members, and private fields")
    options = parser.parse_args()
    if options.against and not (options.against / "social_harness" / "__init__.py").is_file():
        parser.error(f"{options.against} is not a checkout: it has no social_harness/__init__.py")
    if options.entries < 1 or options.rounds < 1:
        parser.error("--entries and --rounds are at least 1")
    with tempfile.TemporaryDirectory() as folder:
        if options.against:
            shapes = [*CHATS, PRIVATE] if options.shapes else list(CHATS)[:1]
            against(options.against.resolve(), shapes, options.entries, options.rounds, folder)
            print()
        if hasattr(os, "sched_setaffinity"):
            folders(options.entries, options.rounds, folder)
        else:
            print("The folders are left out, since only Linux can hold a process to one core.")


if __name__ == "__main__":
    main()
