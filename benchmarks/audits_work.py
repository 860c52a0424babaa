"""Writes the transcripts for `benchmarks.audits`, straight into a log: harnesses would take minutes."""

import os
import time
from pathlib import Path

from social_harness import Identity, Norm, Transcript
from social_harness._bench._internal import message
from social_harness._conversation import Replica, Terms, Writer, draft_opening
from social_harness.identity._internal import Key
from social_harness.messaging import Record
from social_harness.messaging._internal import Log, Receipt

_ROUNDS = """
norm = "rounds"
start = "floor"
opener = "host"
roles = {{ host = "one", guests = "many" }}
ends = {{ closed = [] }}

[steps.floor]
by = "{{host}} | guests"
mode = "turns"
within = "2m"
acts.say.fields.text = "text(2000)"
next = [{again}{{ go = "closed" }}]
"""


def write(folder: str, files: int, members: int, entries: int) -> None:
    """Write transcripts of about this many entries in all."""
    for number in range(files):
        _transcript(members, entries // files).save(Path(folder, f"{number}.jsonl"))


def _transcript(size: int, turns: int) -> Transcript:
    """The host's copy of many rounds of messages."""
    team, relay = [Identity.generate(f"Member {number}") for number in range(size)], Key()
    rounds = turns // size
    ways = (min(rounds - taken, 100) for taken in range(0, rounds, 100))  # each can be taken 100 times
    again = "".join(f'{{ go = "floor", max = {times} }}, ' for times in ways)
    norm = Norm.parse(_ROUNDS.format(again=again))
    cards, at = [each.card for each in team], int(time.time() * 1000)
    roles = {"host": [cards[0].principal], "guests": [card.principal for card in cards[1:]]}
    opening = draft_opening(cards[0], relay.id, cards, Terms(norm.version, norm.text, roles, {}), os.urandom)
    records = [Record(at, team[0].sign(opening))]
    replica = Replica(log := Log(records[0]), team[0])
    writers = {each.card.principal: Writer(replica, each, os.urandom) for each in team}
    while speakers := list(replica.fold.speakers):
        writer = writers[speakers[0]]
        records.append(Record(at, writer.say(writer.draft("say", {"text": message(len(log))}))))
        replica.apply(records[-1], ours=True)
    receipt = relay.sign(Receipt(log.id, len(log) - 1, log.heads[-1]))
    return Transcript(team[0], replica.key.secret, records, log.heads, receipt, lambda: "closed")
