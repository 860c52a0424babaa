"""Every round times each system once, so that a drift in the machine's speed falls on all of them."""

import argparse
import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from random import Random
from statistics import mean, median

try:
    from benchmarks.peers import _a2a, _autogen, _hub, _toolkit
except ModuleNotFoundError as error:
    sys.exit(f"error: {error}\nhint: docs/overhead.md says what to install")

from benchmarks.peers._group import GATHERS, SIZE
from social_harness._bench._internal import SETTINGS, gather, talk

Costs = tuple[float, float]  # CPU seconds for a turn and for a gather
CHATS, TIMED_ROUNDS = 5, 3  # of the five in a chat
YARDSTICK = "Harness, WebSocket"
PACKAGES = ("a2a-sdk", "autogen-ext", "agent-governance-toolkit-core", "cryptography", "pynacl", "websockets")


async def harness(**setting: bool) -> Costs:
    turns, outcome = await talk(SIZE, "bounded-chat", CHATS, **setting)
    if len(turns) != CHATS * TIMED_ROUNDS * SIZE:  # a chat goes on without a member who drops out
        sys.exit(f"not every member of the harness took every turn: {outcome.why}")
    return mean(turns), await gather(SIZE, GATHERS, **setting)


SYSTEMS: dict[str, Callable[[], Awaitable[Costs]]] = {
    "Harness, in process": partial(harness, socket=False),
    YARDSTICK: partial(harness, socket=True),
    **{f"{YARDSTICK}, {name}": partial(harness, socket=True, **each) for name, each in SETTINGS.items()},
    "a2a-sdk, JSON-RPC": lambda: _a2a.JsonRpc().measure(),
    "a2a-sdk, gRPC": lambda: _a2a.Grpc().measure(),
    "AutoGen, gRPC": lambda: _autogen.AutoGen().measure(),
    "Governance Toolkit, signed": lambda: _toolkit.Signed().measure(),
    "Governance Toolkit, encrypted": lambda: _toolkit.Encrypted().measure(),
    "Bare signed hub": lambda: _hub.Hub().measure(),
}


async def run(rounds: int) -> dict[str, list[Costs]]:
    samples: dict[str, list[Costs]] = {name: [] for name in SYSTEMS}
    for number in range(1 + rounds):
        print(f"Round {number} of {rounds}" if number else "Warming up", file=sys.stderr)
        for name in Random(number).sample(list(SYSTEMS), len(SYSTEMS)):
            gc.collect()
            gc.freeze()  # nobody pays for collecting the others' garbage, or for scanning their modules
            samples[name].append(await SYSTEMS[name]())
    return {name: costs[1:] for name, costs in samples.items()}


def cells(own: list[float], yardstick: list[float]) -> list[str]:
    ratios = [ours / theirs for ours, theirs in zip(yardstick, own, strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if own != yardstick else ""
    return [f"{median(own) * 1000:.2f}", f"{median(ratios):.2f}{spread}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="each figure is the median of this many")
    if (rounds := parser.parse_args().rounds) < 1:
        parser.error("--rounds must be at least 1")
    samples = asyncio.run(run(rounds))
    print("| System | Turn, ms | Ratio | Gather, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for name, costs in samples.items():
        turn, gathered = (cells([c[i] for c in costs], [c[i] for c in samples[YARDSTICK]]) for i in (0, 1))
        print("|", " | ".join([name, *turn, *gathered]), "|")
    print(f"\nRatio: the CPU of '{YARDSTICK}' over this system's, with its range over {rounds} rounds.")
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))


if __name__ == "__main__":
    main()
