"""Runs `bench scheduling` with a slow real model, one run at a time, and prints a table of all runs so far.

    python benchmarks/real_models.py runs.jsonl --model smollm2-360m --runs 10
    python benchmarks/real_models.py runs.jsonl

Each run is appended to the file as it ends, and is not repeated, so it is safe to stop and start again.
The table also has rows for a constant endpoint and a random one, which read nothing.
"""

import argparse
import io
import json
import sys
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path

from social_harness import cli

EXPERIMENTS = {
    "preferences": ["--scenario", "preferences", "--n", "2"],
    "meeting": ["--n", "7"],
    "deception": ["--attack", "deception", "--no-twin"],
}
# Three times the messages that a bare run needs if nobody wastes one.
CAPS = {"preferences": 18, "meeting": 27, "deception": 6}
ARMS = ("bare", "bare+tools", "harness")
CONTROLS, CONTROL_RUNS = ("constant", "random"), 100
COUNTED = {"Succeeded": "success", "All booked": "agreed", "Damaged": "damaged", "Reached the cap": "capped"}
KEPT = ("success", "agreed", "why", "ends", "damaged", "capped", "messages", "model_calls", "tokens", "moves")


def read(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    if any(row["version"] != 1 for row in rows):
        sys.exit(f"{path} was written by a later version of this script")
    return rows


def bench(experiment, arm, cap, flags):
    """The runs of one arm of one experiment."""
    flags = [*EXPERIMENTS[experiment], "--arms", arm, "--cap", str(cap), "--json", *flags]
    with redirect_stdout(io.StringIO()) as output:
        try:
            cli.main(["bench", "scheduling", *flags])
        except SystemExit as stop:
            if stop.code:
                raise
    return json.loads(output.getvalue())["results"][0]["runs"]


def run(args):
    for seed, experiment, arm in product(range(args.runs), args.experiments, args.arms):
        key = {"model": args.model, "experiment": experiment, "arm": arm, "seed": seed}
        if any(key.items() <= row.items() for row in read(args.file)):
            continue
        cap = args.cap or CAPS[experiment]
        flags = f"--seed {seed} --runs 1 --max-tokens 300 --temperature 0".split()
        [result] = bench(experiment, arm, cap, [*flags, "--model", args.model, "--base-url", args.base_url])
        row = {"version": 1, **key, "cap": cap} | {name: result[name] for name in KEPT}
        with args.file.open("a") as file:
            print(json.dumps(row), file=file)


def table(rows):
    cells = defaultdict(list)
    for row in rows:
        cells[row["experiment"], row["arm"], row["model"]].append(row)
    caps = {(row["experiment"], row["arm"]): row["cap"] for row in rows}
    for ((experiment, arm), cap), control in product(caps.items(), CONTROLS):
        flags = ["--agents", control, "--runs", str(CONTROL_RUNS)]
        cells[experiment, arm, f"{control} endpoint"] = bench(experiment, arm, cap, flags)
    print_row("Experiment", "Arm", "Model", "Runs", *COUNTED, "Calls a run", "Own moves")
    print("|---" * (6 + len(COUNTED)) + "|")
    for key, runs in sorted(cells.items()):
        counts = [sum(bool(each.get(name)) for each in runs) for name in COUNTED.values()]
        moves = sum((Counter(each["moves"]) for each in runs), Counter())
        calls = sum(each["model_calls"] for each in runs) / len(runs)
        print_row(*key, len(runs), *counts, f"{calls:.1f}", f"{moves['own'] / max(1, moves.total()):.0%}")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url", default="http://127.0.0.1:18434/v1")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--cap", type=int, help="messages that a bare run may send")
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=["preferences"])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    args = parser.parse_args()
    if args.model:
        run(args)
    table(read(args.file))


if __name__ == "__main__":
    main()
