"""Measures how long the event loop stalls while a slow signer signs for many conversations at once.

One harness has its key with a mock signer that takes 50 ms. It opens the conversations, and
then answers as many that a peer opens. The relay and the peer are in a second process, and the agents are
scripted. A stall is how late a task is woken that sleeps for a millisecond at a time, as a web request that
shares the loop would be. See docs/embedding.md.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from social_harness import Card, Harness, Identity, Move, Policy, Principal, Relay
from social_harness.messaging import serve

TICK_S = 0.001
POLICY = Policy.of(
    version=2,
    admission={"per_peer_open": 1000, "per_peer_hourly": 100_000},
    budgets={"cache": 0, **{kind: {"calls": 10**6, "tokens": 10**10} for kind in ("peer", "day")}},
)


class MockSigner:
    """Takes its time as a service would. One that `blocks` is what a blocking client on the loop would be."""

    def __init__(self, delay_s, blocks):
        self._key, self._delay_s, self._blocks = Ed25519PrivateKey.generate(), delay_s, blocks
        self.public_key = self._key.public_key().public_bytes_raw()

    async def sign(self, message):
        if self._blocks:
            time.sleep(self._delay_s)
        else:
            await asyncio.sleep(self._delay_s)
        return self._key.sign(message)


async def scripted(turn):
    return Move("reply", value="yes")


async def converse(harness, peer, count):
    for replies in await asyncio.gather(*(harness.gather([peer], f"Question {n}?") for n in range(count))):
        assert replies.values == {peer: "yes"}, replies


def run_peer(pipe, card):
    """The second process. It opens as many conversations as it is told to, until it is told 0."""

    async def main():
        bo, contacts = Identity.generate("Bo"), [Card.parse(card)]
        async with (
            serve(Relay(), "127.0.0.1:0") as url,
            Harness(bo, scripted, relay=url, contacts=contacts, policy=POLICY) as harness,
        ):
            pipe.send((url, str(bo.card)))
            while count := await asyncio.to_thread(pipe.recv):
                await converse(harness, "Ada", count)
                pipe.send("done")

    asyncio.run(main())


async def longest_stall(work):
    """In milliseconds, while `work` runs."""
    working, longest = asyncio.ensure_future(work), 0.0
    while not working.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK_S)
        longest = max(longest, time.perf_counter() - before - TICK_S)
    await working
    return longest * 1000


async def measure(signer, journal, count, rounds):
    """For each way round, the longest stall of each round."""
    ada = Principal.generate("Ada").agent(signer=signer)
    pipe, theirs = multiprocessing.Pipe()
    peer = multiprocessing.get_context("spawn").Process(target=run_peer, args=(theirs, str(ada.card)))
    peer.start()

    async def be_asked(count):
        pipe.send(count)
        outcomes = harness.outcomes()
        for _ in range(count):
            assert (await anext(outcomes)).moves == {"own": 1}
        await asyncio.to_thread(pipe.recv)

    try:
        url, card = await asyncio.to_thread(pipe.recv)
        options = {"contacts": [Card.parse(card)], "policy": POLICY, "journal": journal}
        async with Harness(ada, scripted, relay=url, **options) as harness:
            await converse(harness, "Bo", 1)  # the first of each loads code and compiles the norm
            await be_asked(1)
            gc.freeze()  # or a full collection walks every imported module, which alone takes 30 ms
            await asyncio.sleep(2)  # for the first conversations to close
            return {
                "idle": [await longest_stall(asyncio.sleep(0.3)) for _ in range(rounds)],
                "opening": [await longest_stall(converse(harness, "Bo", count)) for _ in range(rounds)],
                "answering": [await longest_stall(be_asked(count)) for _ in range(rounds)],
            }
    finally:
        pipe.send(0)
        peer.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=20)
    parser.add_argument("--signer-ms", type=float, default=50)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    print(f"{options.conversations} conversations at once, on {os.cpu_count()} cores.")
    print(f"The longest stall of a round in ms, as the median and the worst of {options.rounds} rounds:")
    with tempfile.TemporaryDirectory() as folder:
        for label, blocks, journal in (
            ("async signer", False, None),
            ("async signer, journal", False, Path(folder, "ada.db")),
            ("blocking signer", True, None),
        ):
            signer = MockSigner(options.signer_ms / 1000, blocks)
            stalls = asyncio.run(measure(signer, journal, options.conversations, options.rounds))
            cells = (f"{way} {median(each):5.1f}, {max(each):5.1f}" for way, each in stalls.items())
            print(f"{label:22}", *cells, sep="    ")


if __name__ == "__main__":
    main()
