"""Charts the simulated time to book a meeting against model latency and group size. See docs/overhead.md.

These are the arms of `bench scheduling`, with scripted agents on the virtual clock.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean

from matplotlib import pyplot

from social_harness import VirtualClock
from social_harness._bench._internal import (
    GENERATION_S,
    Setup,
    generate,
    grade,
    play_bare,
    play_harnessed,
)

RUNS = 20
LATENCIES_S, USUAL_LATENCY_S = (0.5, 2.5, 20), 2.5
SIZES, USUAL_SIZE = (2, 4, 7, 15), 7


@dataclass(frozen=True)
class Arm:
    label: str
    colour: str
    marker: str
    size: int = 6  # where lines coincide, one marker fits inside another
    bare: bool = False
    without: str = ""
    strategy: str = "poll first"


ARMS = (
    Arm("Pessimistic turns: the group-meeting norm", "#0072b2", "o", 15),
    Arm("Pessimistic turns: free text in a round robin", "#009e73", "s", 8, without="norms"),
    Arm(
        "Bare messaging: pick a slot, poll on a conflict",
        "#cc79a7",
        "v",
        bare=True,
        strategy="select, then poll",
    ),
    Arm("Bare messaging: poll first", "#d55e00", "^", bare=True),
)


@cache
def measure(arm: Arm, latency_s: float, invitees: int) -> tuple[float, float]:
    """The mean seconds to an outcome, good or bad, and the percentage of good ones."""
    setup = Setup(pace=latency_s / mean(GENERATION_S), strategy=arm.strategy)
    seconds, successes = [], []
    for seed in range(RUNS):
        instance = generate("group-meeting", invitees, seed)
        if arm.bare:
            trace = VirtualClock().run(play_bare, instance, setup, seed, True)
        else:
            trace = VirtualClock().run(play_harnessed, instance, setup, seed, arm.without)
        seconds.append(trace.settled if arm.bare else trace.seconds)
        successes.append(grade(instance, trace).success)
    result = mean(seconds), 100 * mean(successes)
    print(f"{arm.label}, {latency_s} s a call, N={invitees}: {result[0]:.1f} s, {result[1]:.0f}% succeed")
    return result


def draw(path: Path) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "latency"}  # text as text; stable ids
    pyplot.rcParams |= {"axes.spines.top": False, "axes.spines.right": False, "grid.color": "#e4e4e4"}
    figure, axes = pyplot.subplots(
        2, 2, sharex="col", sharey="row", height_ratios=(2.4, 1), figsize=(9, 6), layout="constrained"
    )
    sweeps = {
        f"Mean seconds for a model call (N = {USUAL_SIZE})": {s: (s, USUAL_SIZE) for s in LATENCIES_S},
        f"Invitees, N ({USUAL_LATENCY_S} s a call)": {n: (USUAL_LATENCY_S, n) for n in SIZES},
    }
    for (times, rates), (name, points) in zip(axes.T, sweeps.items(), strict=True):
        for arm in ARMS:
            seconds, successes = zip(*(measure(arm, *point) for point in points.values()), strict=True)
            style = {"color": arm.colour, "marker": arm.marker, "linestyle": "--" if arm.bare else "-"}
            style |= {"markersize": arm.size, "fillstyle": "full" if arm.bare else "none"}
            times.plot(list(points), seconds, label=arm.label, **style)
            rates.plot(list(points), successes, **style)
        times.set(xscale="log", yscale="log")
        times.yaxis.set_major_formatter("{x:g}")
        rates.set(xlabel=name, ylim=(-5, 118), yticks=(0, 50, 100))
        rates.set_xticks(list(points), [f"{x:g}" for x in points])
        for each in (times, rates):
            each.grid()
            each.minorticks_off()
    axes[0, 0].set(ylabel="Simulated seconds to an outcome (mean)", yticks=(1, 3, 10, 30, 100, 300))
    axes[1, 0].set(ylabel="Success, %")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"Booking a group meeting: scripted agents, {RUNS} runs a point, logarithmic axes")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("chart", type=Path, help="the file to write, such as docs/overhead.svg")
    if not (chart := parser.parse_args().chart).parent.is_dir():
        parser.error(f"{chart.parent} is not a folder")
    draw(chart)
