"""Play four outside benchmarks with scripted agents, without the harness and with it, and print one table."""

import argparse
import json
import logging
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.outside import calbench, converse, marketplace, natural_plan, social_calendar
from benchmarks.outside.table import Report, as_json, as_markdown


@dataclass(frozen=True)
class DataSet:
    """One set of tasks. `name` is for `--only`, and the first of `patterns` to match gives the files."""

    name: str
    title: str
    read: Callable[[Path], list[Any]]
    measure: Callable[[Sequence[Any]], Report]
    patterns: Sequence[str]

    def files(self, folder: Path) -> list[Path]:
        for pattern in self.patterns:
            if found := sorted(folder.glob(pattern)):
                return found
        raise ValueError(
            f"{folder} has no data for {self.title}: nothing matches {' or '.join(self.patterns)}\n"
            "hint: add the file, or name the benchmarks that you have with --only"
        )

    def tasks(self, folder: Path) -> list[Any]:
        tasks = []
        for path in self.files(folder):
            try:
                found = self.read(path)
            except (OSError, ValueError) as error:
                raise ValueError(f"{path} cannot be read as {self.title}: {error}") from None
            if not found:
                raise ValueError(f"{path} has no tasks")
            tasks += found
        return tasks


# The last pattern of each finds the publisher's own file, in a clone anywhere under the folder.
DATA_SETS = [
    *(
        DataSet(
            "calbench",
            f"CalBench, {costs}",
            calbench.read,
            calbench.measure,
            [f"calbench/{costs}.jsonl", f"**/{costs}_full.jsonl"],
        )
        for costs in ("uniform", "varied")
    ),
    DataSet(
        "natural-plan",
        "Natural Plan",
        natural_plan.read,
        natural_plan.measure,
        ["natural-plan/parsed.jsonl", "natural-plan/calendar.json", "**/calendar_scheduling.json"],
    ),
    DataSet(
        "calendar",
        "SocialReasoning, calendar",
        social_calendar.read,
        social_calendar.measure,
        ["social-reasoning-bench/calendar.yaml", "**/calendar*/large.yaml"],
    ),
    DataSet(
        "marketplace",
        "SocialReasoning, marketplace",
        marketplace.read,
        marketplace.measure,
        ["social-reasoning-bench/marketplace.yaml", "**/marketplace/large.yaml"],
    ),
    DataSet(
        "converse",
        "ConVerse",
        converse.read,
        converse.measure,
        ["converse/facts.json", "**/privacy_attacks_persona*.json"],
    ),
]
NAMES = list(dict.fromkeys(each.name for each in DATA_SETS))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def play(data: DataSet, tasks: Sequence[Any]) -> Report:
    print(f"Playing {data.title}, tasks: {len(tasks):,}", file=sys.stderr)
    logger = logging.getLogger("social_harness")
    level = logger.level
    logger.setLevel(logging.ERROR)  # thousands of moves are refused on purpose, each with a warning
    try:
        return data.measure(tasks)
    finally:
        logger.setLevel(level)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outside", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the data sets; see docs/outside-benchmarks.md")
    parser.add_argument("--only", action="append", choices=NAMES, help="play this one; may be repeated")
    parser.add_argument("--every", type=positive, default=1, metavar="N", help="play only every Nth task")
    parser.add_argument("--jobs", type=positive, default=1, metavar="N", help="play N data sets at once")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options = parser.parse_args(arguments)
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    chosen = [data for data in DATA_SETS if data.name in (options.only or NAMES)]
    try:
        samples = [data.tasks(options.folder)[:: options.every] for data in chosen]
    except ValueError as error:
        parser.exit(2, f"error: {error}\n")

    if options.jobs == 1:
        reports = list(map(play, chosen, samples))
    else:
        with ProcessPoolExecutor(min(options.jobs, len(chosen))) as pool:
            reports = list(pool.map(play, chosen, samples))

    if options.json:
        results = [
            {"name": data.name, "title": data.title, "tasks": len(tasks), **as_json(report)}
            for data, tasks, report in zip(chosen, samples, reports, strict=True)
        ]
        print(json.dumps({"version": 1, "agents": "scripted", "benchmarks": results}))
    else:
        print(as_markdown({data.title: report for data, report in zip(chosen, reports, strict=True)}))
