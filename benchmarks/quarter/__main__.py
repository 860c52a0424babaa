"""Simulate a team's quarter for each seed and policy, and grade the calendars that are left."""

import argparse
import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.quarter.grade import control, grade
from benchmarks.quarter.plan import NAMES, Plan
from benchmarks.quarter.play import World
from social_harness import VirtualClock

POLICIES = "default", "trusting"
FAULTS = "disagreements", "double_bookings", "fixed_touched", "movable_lost"


def measure(plan: Plan, policy: str, keep_trying: bool = True) -> dict[str, Any]:
    """The figures of one run."""
    began = time.monotonic()
    with TemporaryDirectory() as folder:
        world = World(plan, trusting=policy == "trusting", keep_trying=keep_trying)
        record = VirtualClock(plan.start).run(world.run, Path(folder))
    figures = {"seed": plan.seed, "policy": policy, "keep_trying": keep_trying, **vars(grade(plan, record))}
    return figures | {"control": control(plan, record), "seconds": round(time.monotonic() - began)}


def totals(runs: Sequence[dict[str, Any]]) -> list[str]:
    counts = sum((Counter(run["counts"]) for run in runs), Counter())
    noticed = [each for run in runs for each in run["control"].values()]
    return [
        f"  Booked: {counts['booked']} of {counts['feasible']} feasible meetings, "
        f"and {counts['booked weeks']} of {counts['feasible weeks']} feasible later weeks",
        "  "
        + ", ".join(f"{kind.replace('_', ' ')}: {sum(len(run[kind]) for run in runs)}" for kind in FAULTS),
        "  " + ", ".join(f"{name}: {count}" for name, count in sorted(counts.items())),
        f"  Control: the grader noticed {sum(noticed)} of {len(noticed)} faults",
    ]


def describe(run: dict[str, Any]) -> str:
    lines = [f"Seed {run['seed']}, {run['policy']} policy, {run['seconds']} s", *totals([run])]
    return "\n".join(lines + [f"  {kind}: {line}" for kind in (*FAULTS, "misses") for line in run[kind]])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quarter", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="how many seeds to run")
    parser.add_argument("--policy", choices=POLICIES, help="run only this one")
    parser.add_argument("--people", type=int, default=12, choices=range(3, len(NAMES) + 1), metavar="3..12")
    parser.add_argument("--weeks", type=int, default=13, choices=range(2, 27), metavar="2..26")
    parser.add_argument("--give-up", action="store_true", help="let a member who is away end a search")
    parser.add_argument("--json", action="store_true", help="print each run as a line of JSON")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds is 1 or more")
    runs: dict[str, list[dict[str, Any]]] = {
        policy: [] for policy in ([options.policy] if options.policy else POLICIES)
    }
    for seed in range(options.seed, options.seed + options.seeds):
        for policy in runs:
            run = measure(Plan(seed, options.people, options.weeks), policy, not options.give_up)
            print(json.dumps(run) if options.json else describe(run), flush=True)
            runs[policy].append(run)
    if options.seeds > 1 and not options.json:
        for policy, each in runs.items():
            print(f"All {len(each)} seeds, {policy} policy", *totals(each), sep="\n")


if __name__ == "__main__":
    main()
