"""The figures. A cost is paired with a yardstick timed in its midst, since a machine's speed drifts."""

import os
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean, median
from typing import Any, TypeVar

from nacl.bindings import crypto_sign, crypto_sign_keypair, crypto_sign_open

from social_harness import Error, audit
from social_harness._bench.overhead._work import gather, long_chat, long_transcript, meeting, talk
from social_harness.institutions._internal import Auditor

MEMBERS = 8
CHATS = 5
SIZES = 8, 25, 50, 100, 200
SCALING_ROUNDS_MAX = 3  # each takes some 20 s
SETTINGS = {
    "on disk": {"disk": True},
    "on disk, with a limit and a fact": {"disk": True, "guarded": True},  # a limit's total needs a journal
}
BATCH = 100  # an audit alternates this many entries with as many raw verifications
ENTRY_BYTES = 650  # what is signed for a message of 256

# The author signs and the relay verifies; the other members verify; the relay signs a receipt, which the
# next speaker verifies.
SIGNATURES, VERIFICATIONS = 2, 1 + (MEMBERS - 1) + 1

Figures = dict[str, Any]
Name = TypeVar("Name")


class Yardstick:
    """Raw Ed25519, with no harness around it. `samples` has the CPU seconds of each call."""

    def __init__(self, signatures: int, verifications: int) -> None:
        self._signatures, self._verifications = signatures, verifications
        (self._public, self._secret), self._data = crypto_sign_keypair(), os.urandom(ENTRY_BYTES)
        self._signed = crypto_sign(self._data, self._secret)
        self.samples: list[float] = []

    def __call__(self) -> None:
        began = time.process_time()
        for _ in range(self._signatures):
            crypto_sign(self._data, self._secret)
        for _ in range(self._verifications):
            crypto_sign_open(self._signed, self._public)
        self.samples.append(time.process_time() - began)


async def measure(rounds: int, *, full: bool, doing: Callable[[str], None]) -> Figures:
    """Times are CPU milliseconds for the whole process: all the members and the relay."""
    doing("Timing turns and gathers")
    samples = [await _round() for _ in range(rounds)]
    figures: Figures = {"members": MEMBERS} | {name: median(s[name] for s in samples) for name in samples[0]}
    parts: dict[str, Callable[[], Awaitable[Figures]]] = {
        "Timing them on disk, and with a limit and a fact": partial(_in_use, rounds),
        "Gathering from up to 200 members": partial(_scaling, rounds),
        "Talking for 10,000 entries": _ageing,
        "Writing and auditing 100,000 entries": _auditing,
    }
    for name, part in parts.items() if full else ():
        doing(name)
        figures |= await part()
    return figures


async def _round() -> dict[str, float]:
    yardstick = Yardstick(SIGNATURES, VERIFICATIONS)

    async def think() -> None:
        yardstick()

    turn = mean((await talk(MEMBERS, "bounded-chat", CHATS, think=think))[0]) * 1000
    floor = mean(yardstick.samples) * 1000
    over_sockets, _ = await talk(MEMBERS, "bounded-chat", CHATS, socket=True)
    return {
        "cpu_ms_per_turn": turn,
        "signature_floor_ms": floor,
        "times_the_floor": turn / floor,
        "websocket_cpu_ms_per_turn": mean(over_sockets) * 1000,
        "cpu_ms_per_gather": await gather(MEMBERS, 3) * 1000,
        "websocket_cpu_ms_per_gather": await gather(MEMBERS, 3, socket=True) * 1000,
    }


async def _in_use(rounds: int) -> Figures:
    """Over WebSockets, in each of the `SETTINGS`."""
    turns, gathers = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, setting in SETTINGS.items():
            costs, _ = await talk(MEMBERS, "bounded-chat", CHATS, think=None, socket=True, **setting)
            turns[name].append(mean(costs))
            gathers[name].append(await gather(MEMBERS, 3, socket=True, **setting))
    return {"in_use_cpu_ms_per_turn": _medians_ms(turns), "in_use_cpu_ms_per_gather": _medians_ms(gathers)}


async def _scaling(rounds: int) -> Figures:
    """The sizes take turns, so that a drift in the machine's speed does not pass for growth."""
    each = defaultdict(list)
    for _ in range(min(rounds, SCALING_ROUNDS_MAX)):
        for size in SIZES:
            each[size].append(await gather(size, SIZES[-1] // size) / size)
    return {"gather_cpu_ms_per_member": _medians_ms(each), "booked_of_200": await meeting(200)}


def _medians_ms(seconds: Mapping[Name, Sequence[float]]) -> dict[Name, float]:
    return {key: median(samples) * 1000 for key, samples in seconds.items()}


async def _ageing() -> Figures:
    """The yardstick is a young conversation: a busy machine slows Python more than it slows signatures."""
    turns, young = count(-MEMBERS), {}  # the first round is not timed
    window = 3 * MEMBERS

    async def think() -> None:
        if (turn := next(turns)) in range(9_880, 10_120, window):
            costs, _ = await talk(MEMBERS, long_chat(MEMBERS, 120), 1)
            young[turn] = mean(costs[-window:])

    old, _ = await talk(MEMBERS, long_chat(MEMBERS, 10_150), 1, think=think)
    ratios = [mean(old[turn : turn + window]) / cost for turn, cost in young.items()]
    return {"entry_10000_over_entry_100": median(ratios)}


async def _auditing() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        long_transcript(100, 100_000).save(path := Path(folder, "transcript.jsonl"))
        yardstick, began = Yardstick(0, BATCH), time.process_time()
        report = Auditor(path, watch=lambda _, line, __: None if line.seq % BATCH else yardstick()).run()
        cost = (time.process_time() - began - sum(yardstick.samples)) / report.entries
        raw = mean(yardstick.samples) / BATCH
        if not (report.sound and report.complete):
            raise Error(f"the transcript did not pass: {report.findings}")
        tracemalloc.start()  # for a second pass, since it slows everything down
        audit(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return {
            "audit_entries": report.entries,
            "audit_share_of_raw_verification": raw / cost,
            "audit_file_mb": path.stat().st_size / 1e6,
            "audit_peak_mb": peak / 1e6,
        }
