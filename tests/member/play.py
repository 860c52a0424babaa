"""Plays lists of events to a `Member`, with no event loop, clock, disk or network.

A scenario is a text file. Each line at the margin is an event: a method of `Scene`, and its arguments. The
indented line after it is what the member then says: the time, its state, its request, when it wants to be
asked again, and its writes. `python -m tests.member.play` writes those lines anew, to be reviewed as a diff.
"""

import json
import os
import shlex
from copy import deepcopy
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from random import Random

from social_harness import Principal
from social_harness._conversation import SKEW_S, Endorse, Replica, VerifiedLog, Writer
from social_harness._json import decode, encode
from social_harness.messaging import Batch
from social_harness.messaging._internal import Entry, Log, Receipt
from social_harness.runtime import _ready as io
from social_harness.runtime._member import Member, TurnOver
from tests.institutions.table import RELAY, SLOTS, Table

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.txt"))
START = 1_800_000_000
OPENINGS = {
    "meeting": ("group-meeting", "invitees", {"slots": SLOTS[:2], "quorum": 1}),
    "auction": ("sealed-bid-auction", "bidders", {"item": "a lamp"}),
}
TIMES = {"nine": SLOTS[0], "ten": SLOTS[1]}
UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass
class Disk:
    """What a journal would keep of the member's writes."""

    records: list = field(default_factory=list)
    receipt: object = None
    sent: dict = field(default_factory=dict)
    results: list = field(default_factory=list)
    delivery: object = None

    def write(self, write):
        """Returns a few words on it."""
        match write:
            case io.SaveRecords(seq, records, receipt):
                assert seq == len(self.records)
                self.records += records
                self.receipt = receipt
                return f"log to {len(self.records) - 1}"
            case io.SaveEntry(purpose, sent):
                assert purpose not in self.sent
                self.sent[purpose] = sent
                return purpose
            case io.SaveResult(_, result):
                self.results.append(result)
                return f"effect {result.status}"
            case io.SaveDelivery(delivery):
                self.delivery = delivery
                return "provisional delivery" if delivery.provisional else "delivery"
        return {io.Finish: "finish", io.HoldAgain: "hold again", io.Release: "release holds"}[type(write)]


class Scene:
    """Ada opens a conversation with Bo and Cy. Bo is the member under test; the rest is played by hand."""

    def __init__(self):
        random = Random(1).randbytes
        self.people = {name: Principal.generate(name, random=random).agent() for name in ("Ada", "Bo", "Cy")}
        self.bo = self.people["Bo"]
        self.now = START
        self.relay_lead_s = 0
        self.disk = Disk()
        self.disk_is_full = False
        self.entries = []  # that Bo has asked to send, so that one which is sent again has the same number

    # What happens out of Bo's sight.

    def open(self, kind):
        norm, role, params = OPENINGS[kind]
        ada, *others = self.people.values()
        self.table = Table(ada, norm, {role: others}, params, at=self.now + self.relay_lead_s)
        self.first_history = self.table.branch()

    def log(self, who, what, *fields):
        """The relay appends an entry. `log Bo entry` takes the last that Bo asked to send."""
        table, author = self.table, self.people[who]
        table.time = max(table.time, round((self.now + self.relay_lead_s - 1) * 1000))
        if what == "entry":
            table.append(self.entries[-1])
        elif what in ("timeout", "decline"):
            table.append(table.writer(author).sign(what))
        elif what == "report":
            table.report(author, *fields)
        elif what == "endorse":
            table.say(author, Endorse())
        else:
            table.act(author, what, **read_fields(fields))

    def rewind(self):
        """The relay forgets all but the opening."""
        self.table = self.first_history.branch()

    def skew(self, duration):
        """The relay's clock is now so far ahead of Bo's."""
        self.relay_lead_s = seconds(duration)

    def backup(self):
        self.copy = deepcopy(self.disk)

    def restore(self):
        self.disk = self.copy

    # What happens to Bo.

    def start(self, *options):
        """A new process: from the journal if that has the conversation, or else from the relay's mailbox."""
        disk = self.disk
        if disk.records:
            first = Batch(0, self.table.id, 1, 0, "", tuple(disk.records), disk.receipt, more=True)
        else:
            first = self.batch(0, *options)
        replica = Replica(Log(first.records[0]), self.bo)
        self.verified = VerifiedLog(first, replica, self.bo, lost_until=self.now + SKEW_S)
        saved = io.Saved(len(disk.records), disk.sent, disk.results, disk.delivery)
        writer = Writer(replica, self.bo, os.urandom)
        self.member = Member(self.verified, writer, self.bo.card, saved, 0, self.now)
        return self.ask()

    def receive(self, *options):
        """The log from Bo's last entry on: `partly`, `almost` all, or with a `forged` receipt."""
        self.member.receive(
            self.batch(min(len(self.verified), len(self.table.records)) - 1, *options), self.now
        )
        return self.ask()

    def disconnect(self):
        self.member.lose_touch()
        return self.ask()

    def lost(self):
        self.member.log_lost()
        return self.ask()

    def admit(self):
        self.member.admitted(irreversible={"pay"})
        return self.ask()

    def refuse(self):
        self.member.refused("the policy says no")
        return self.ask()

    def choose(self, act, *fields):
        """Bo's agent answers the last turn that it was asked about."""
        move = None
        if act != "silence":
            writer = Writer(self.asked, self.bo, os.urandom)
            body, note = writer.draft(act, read_fields(fields)), b""
            if self.asked.fold.phase == "commit":
                body, note = writer.commit(body)
            move = io.ClearedMove(encode(body), note)
        try:
            self.member.submit(self.asked.fold.turn, move)
        except TurnOver:
            return "the turn is over"
        return self.ask()

    def withdraw(self):
        self.member.withdraw()
        return self.ask()

    def effect(self, status):
        self.member.effect_done(io.EffectResult(status), self.now)
        return self.ask()

    def recheck(self):
        """The effect gate has waited, and asks whether the effect is still wanted."""
        objection = self.member.objection(self.member.ready(self.now).request.due)
        return f"stop: {objection.status}" if objection else "go on"

    def delivered(self):
        self.member.delivered(self.now)
        return self.ask()

    def acknowledged(self):
        self.member.acknowledged()
        return self.ask()

    def wake(self):
        """Time passes until the member wants to be asked again."""
        self.now = self.wake_at
        return self.ask()

    def sleep(self, duration):
        """Time passes, and nobody asks the member."""
        self.now += seconds(duration)

    def fill(self):
        self.disk_is_full = True

    def free(self):
        self.disk_is_full = False
        return self.ask()

    def ask(self):
        """Do as a driver does, and say what the member wants."""
        ready = self.member.ready(self.now)
        assert self.member.ready(self.now) == ready, "asking twice must change nothing"
        writes, request, self.wake_at = ready
        line = f"{clock(self.now)} {self.member.state.name}"
        if writes and self.disk_is_full:
            return f"{line} cannot write"
        saved = [self.disk.write(write) for write in writes]
        self.member.written()
        line += f" {self.describe(request)}" if request else ""
        line += f", until {clock(self.wake_at)}" if self.wake_at < inf else ""
        return line + (f" [{', '.join(saved)}]" if saved else "")

    def batch(self, seq, *options):
        heads = self.table.replica(self.bo).log.heads
        stop = seq + 1 if "partly" in options else len(heads) - ("almost" in options)
        receipt = RELAY.sign(Receipt(self.table.id, stop - 1, heads[0 if "forged" in options else stop - 1]))
        records = tuple(self.table.records[seq:stop])
        return Batch(
            0, self.table.id, 1, seq, heads[seq - 1] if seq else "", records, receipt, stop < len(heads)
        )

    def describe(self, request):
        match request:
            case io.Admit(took_part):
                return "admit again" if took_part else "admit"
            case io.CatchUp():
                return "catch up"
            case io.AskForMove(turn, _):
                self.asked = self.verified.replica.snapshot()
                return f"ask the agent for turn {turn}"
            case io.Send(entry) | io.SendBlind(entry):
                self.entries += [entry] * (entry not in self.entries)
                blind = " blind" * isinstance(request, io.SendBlind)
                return f"send #{self.entries.index(entry) + 1} ({decode(entry.body, Entry).kind}){blind}"
            case io.RunEffect(_, due, consented):
                return f"run {due.do} {'with' if consented else 'without'} consent"
            case io.Deliver(status, why, provisional, effects):
                results = "".join(f"; {due.do} {result.status}" for due, result in effects)
                return f"deliver {'provisional ' * provisional}{status}{results or f' ({why})'}"


def read_fields(fields):
    """`free=nine,ten` is a list of times, `slot=nine` is one, and anything else is JSON."""
    values = {}
    for name, text in (each.split("=") for each in fields):
        if name == "free":
            values |= {"free": [TIMES[time] for time in text.split(",") if time], "note": ""}
        else:
            values[name] = TIMES.get(text) or json.loads(text)
    return values


def seconds(duration):
    return float(duration[:-1]) * UNITS_S[duration[-1]]


def clock(moment):
    days, rest = divmod(round(moment - START), 86_400)
    return f"{f'{days}d+' if days else ''}{rest // 3600}:{rest // 60 % 60:02}:{rest % 60:02}"


def play(text):
    """The scenario with the answers that the member gives today. A blank line starts afresh."""
    scene, lines = Scene(), []
    for line in (line for line in text.splitlines() if not line.startswith(" ")):
        lines.append(line)
        if not line:
            scene = Scene()
        elif not line.startswith("#"):
            event, *arguments = shlex.split(line)
            if answer := getattr(scene, event)(*arguments):
                lines.append(f"    {answer}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path in SCENARIOS:
        path.write_text(play(path.read_text()))
