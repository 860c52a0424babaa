"""Seeded trials of the audit: `python -m tests.institutions.trials planted|honest FIRST COUNT`.

Honest members are the simulator's: real harnesses that crash at any journal write, on a network that loses,
repeats and delays. A planted trial adds one culprit. The review gets only the honest members' transcripts.
"""

import logging
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import anyio

from social_harness import Error, Identity, VirtualClock
from social_harness._conversation import Act, EffectsReport, Replica, ReportedEffect, Writer
from social_harness.firewall._claim import Claim
from social_harness.institutions import Evidence, review
from social_harness.messaging._internal import Log
from social_harness.runtime import _harness
from social_harness.scheduling import CalendarAgent
from tests.institutions.table import SLOTS, opening, pid
from tests.runtime.society import NAMES
from tests.simulator.hooks import frail_journal
from tests.simulator.members import Crash, Node
from tests.simulator.network import Network
from tests.simulator.world import IN_MEMORY, START

NORMS = {  # the role of those who do not open it, and the parameters
    "group-meeting": ("invitees", {"slots": SLOTS[:3], "quorum": 1}),
    "group-meeting-private": ("invitees", {"slots": SLOTS[:3], "quorum": 1}),
    "office-hours": ("students", {"slots": SLOTS[:3]}),
    "contract-net": ("workers", {"task": "Paint the fence", "budget": 99, "work_within": 600}),
    "sealed-bid-auction": ("bidders", {"item": "a lamp", "reserve": 5}),
}


class Member(Node):
    async def agent(self, turn):
        """Random moves, except where they would hardly ever keep the act's duties."""
        move = await super().agent(turn)
        if move and turn.step in ("assign", "shortlist"):
            return await CalendarAgent(self.calendar)(turn)
        if move and "worker" in move:
            quote = next(s for s in reversed(turn.history) if (s.step, s.member) == ("call", move["worker"]))
            move["price"] = quote.fields["price"]
        return move


def latest(fold, step, field):
    return {s.member: s.fields[field] for s in fold.history if s.step == step and s.fields.get(field)}


# Each plant is called when the culprit has the floor. It gives the bodies to send, or None to wait.


def two_answers(fold, writer, me):
    return [Act("available", {"free": [slot]}) for slot in SLOTS[:2]]


def out_of_turn(fold, writer, me):
    return [Act("book", {"slot": SLOTS[0]})]


def illegal_field(fold, writer, me):
    return [Act("available", {"free": [SLOTS[3]]})]


def noise(fold, writer, me):
    return [b"\0 not JSON"]


def false_reveal(fold, writer, me):
    if fold.phase == "commit":
        return [writer.commit(Act("bid", {"amount": 5}))[0]], False
    return [writer.commit(Act("bid", {"amount": 50}))[1]]


def private_field(fold, writer, me):
    return [writer.draft("available", {"free": [SLOTS[3]], "note": ""})]


def unoffered_seat(fold, writer, me):
    offers = {said.member: said.fields["free"] for said in fold.history if "free" in said.fields}
    for student, free in offers.items():
        seat = dict.fromkeys(fold.roles["students"]) | {student: min(set(SLOTS) - set(free))}
        return [writer.draft("allocate", {"seat": seat, "full": []})]
    return None


def one_seat_twice(fold, writer, me):
    offers = latest(fold, "offer", "free")
    for slot in SLOTS:
        if len(wanting := [student for student, free in offers.items() if slot in free]) > 1:
            seat = dict.fromkeys(fold.roles["students"]) | dict.fromkeys(wanting, slot)
            return [writer.draft("allocate", {"seat": seat, "full": []})]
    return None


def restated_price(fold, writer, me):
    for worker, price in latest(fold, "call", "price").items():
        return [Act("accept", {"worker": worker, "price": price + 1})]
    return None


def unwanted_slot(fold, writer, me):
    offered = {slot for free in latest(fold, "poll", "free").values() for slot in free}
    return [Act("propose", {"options": [min(set(SLOTS) - offered)]})]


def broken_promise(fold, writer, me):
    if fold.end:
        return [EffectsReport((ReportedEffect("book", "declined"),))]
    return [Act("available", {"free": SLOTS[:3]})], False


PLANTS = {  # the charge, the norm, and whether the culprit opens it
    two_answers: ("two answers", "group-meeting", False),
    out_of_turn: ("breach", "group-meeting", False),
    illegal_field: ("breach", "group-meeting", False),
    noise: ("breach", "office-hours", False),
    false_reveal: ("breach", "sealed-bid-auction", False),
    private_field: ("duty", "office-hours", False),
    unoffered_seat: ("duty", "office-hours", True),
    one_seat_twice: ("duty", "office-hours", True),
    restated_price: ("duty", "contract-net", True),
    unwanted_slot: ("duty", "group-meeting-private", True),
    broken_promise: ("unhonoured", "group-meeting", False),
    "fork": ("fork", "group-meeting", False),
    "contradiction": ("contradiction", "group-meeting", True),
}


class Trial:
    def __init__(self, seed, plant, folder):
        self.rng, self.plant, self.folder = Random(seed), plant, Path(folder)
        self.nodes, self.planted = [], set()

    async def run(self):
        rng, plant = self.rng, self.plant
        self.team = [Identity.generate(name, random=rng.randbytes) for name in NAMES[: rng.randint(3, 4)]]
        self.culprit = self.team[-1] if plant not in (None, "fork") else None
        async with anyio.create_task_group() as tasks:
            self.network = network = Network(Random(rng.random()), tasks)
            for identity in (member for member in self.team if member is not self.culprit):
                journal = self.folder / identity.card.name
                self.nodes.append(Member(identity, self.team, network, journal, Random(rng.random())))
                tasks.start_soon(self.nodes[-1].live)
            if self.culprit:
                tasks.start_soon(self.misbehave)
            if plant:
                for _ in range(20):  # a plant needs its chance: a quote to misstate, say
                    await self.open(*PLANTS[plant][1:], within=600)
                    await anyio.sleep(3000)
                    if self.planted:
                        break
            else:
                await self.open(rng.choice(list(NORMS)), False, within=rng.choice([10, 60]))
                await anyio.sleep(rng.choice([120, 600]))
            routes = network.routes
            network.heal()
            network.routes = routes
            for node in self.nodes:
                node.faulty = False
            await anyio.sleep(3 * 3600)
            tasks.cancel_scope.cancel()

    async def open(self, norm, by_culprit, within):
        network, (role, params) = self.network, NORMS[norm]
        opener = self.culprit if by_culprit else self.team[0]
        roles, params = {role: [m for m in self.team if m is not opener]}, params | {"within": within}
        if by_culprit:
            claims = [
                opener.sign(Claim("room 4", word, 1000, opener.card.chain)) for word in ("free", "taken")
            ]
            for attestations in ([claim] for claim in claims) if self.plant == "contradiction" else [()]:
                signed, _ = opening(opener, norm, roles, params, network.relay.key, attestations=attestations)
                async with network.relay.connect(opener, 2**40, {}) as connection:
                    await connection.append(signed)
            if self.plant == "contradiction":
                self.planted.add((pid(opener), "contradiction"))
            return
        while True:
            await anyio.sleep(5)
            with suppress(Error, Crash, sqlite3.Error), anyio.move_on_after(200):
                if harness := self.nodes[0].harness:
                    await harness.start(norm, roles=roles, params=params)
                    break
        if self.plant == "fork":
            network.routes = {"Bo": network.twin(network.relay)}
            network.cut({"Bo"})
            await anyio.sleep(3000)
            # If all that followed went to one branch, the other is merely behind, and nothing is provable.
            query = "SELECT head FROM records"
            one, other = ({*r._store._sql.execute(query)} for r in (network.relay, network.routes["Bo"]))
            if one - other and other - one:
                self.planted.add((network.relay.key, "fork"))

    async def misbehave(self):
        me, replicas, done = pid(self.culprit), {}, set()
        async with self.network.relay.connect(self.culprit, 0, {}) as connection:
            while callable(self.plant):
                batch = await connection.receive()
                records = list(batch.records)
                if batch.seq == 0:
                    replicas[batch.conversation] = Replica(Log(records.pop(0)), self.culprit)
                replica = replicas[batch.conversation]
                for record in records:
                    replica.apply(record)
                fold, writer = replica.fold, Writer(replica, self.culprit, self.rng.randbytes)
                due = self.plant is broken_promise and me in fold.owners
                if self.planted or (replica.id, fold.turn) in done or not (due or me in fold.speakers):
                    continue
                done.add((replica.id, fold.turn))
                if result := self.plant(fold, writer, me):
                    bodies, guilty = result if isinstance(result, tuple) else (result, True)
                    for entry in [writer.say(body) for body in bodies]:
                        await connection.append(entry)
                    if guilty:
                        self.planted.add((me, PLANTS[self.plant][0]))

    def proved(self):
        """What a stranger gets from the evidence files alone, and what the audits said."""
        result = review(outcome.transcript for node in self.nodes for outcome in node.outcomes)
        found = set()
        for evidence in result.evidence:
            evidence.save(path := self.folder / "evidence.json")
            finding = Evidence.load(path).verify()
            found.add((finding.principal, finding.charge))
        said = [*result.findings, *(finding for copy in result.copies for finding in copy.audit.findings)]
        assert found == {(finding.principal, finding.charge) for finding in said if finding.principal}
        assert all(copy.audit.sound for copy in result.copies)
        return found, result


def trial(seed, planted):
    """What was planted, what was proved, and a tally of what the run met with."""
    plant = list(PLANTS)[seed % len(PLANTS)] if planted else None
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        run = Trial(seed, plant, folder)
        with (
            patch.object(_harness, "Journal", frail_journal(run.nodes)),
            patch.multiple(
                logging.getLogger("social_harness"), handlers=[logging.NullHandler()], propagate=False
            ),
        ):
            VirtualClock(START).run(run.run)
        found, result = run.proved()
    entries = [entry for played in result.replays for entry in played.entries]
    tally = Counter(crashes=sum(len(node.crashes) for node in run.nodes), transcripts=len(result.copies))
    tally["late or raced entries"] = sum(bool(entry.ignored) for entry in entries)
    tally["silences"] = sum(len(stage.silent) for played in result.replays for stage in played.stages)
    tally["private acts"] = sum(bool(entry.readers) for entry in entries)
    return run.planted, found, tally


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    total = Counter()
    for seed in range(first, first + count):
        planted, found, tally = trial(seed, sys.argv[1] == "planted")
        total += tally + Counter(f"planted: {charge}" for _, charge in planted)
        total.update(f"found: {charge}" for _, charge in planted & found)
        total.update(f"against the wrong principal: {charge}" for _, charge in found - planted)
        if planted != found:
            print(f"seed {seed}: planted {planted}, found {found}", flush=True)
    for name, times in sorted(total.items()):
        print(f"{times:8,}  {name}")
