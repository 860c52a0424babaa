"""Writes the transcripts for `benchmarks.audits`."""

import os
import time
from pathlib import Path

from benchmarks.audits import CHATS, FOLDERS, PRIVATE
from social_harness import Identity, Norm, Transcript
from social_harness._bench.overhead._work import long_transcript, message
from social_harness._conversation import Replica, Terms, Writer, draft_opening
from social_harness.identity._internal import Key
from social_harness.messaging import Record
from social_harness.messaging._internal import Log, Receipt

_PRIVATE_REPORTS = """
norm = "private-reports"
start = "report"
opener = "reader"
roles = {{ reader = "one", writers = "many" }}
ends = {{ closed = [] }}

[steps.report]
by = "writers"
to = "reader"
within = "2m"
acts.say.fields.text = "text(2000)"
next = [{again}{{ go = "closed" }}]
"""


def write(shape: str, entries: int, path: str) -> None:
    """Write a transcript or a folder."""
    if shape in CHATS:
        long_transcript(CHATS[shape], entries).save(path)
    elif shape == PRIVATE:
        _private_transcript(100, entries).save(path, reveal=True)
    else:
        for number in range(files := FOLDERS[shape]):
            long_transcript(8, entries // files).save(Path(path, f"{number}.jsonl"))


def _private_transcript(size: int, turns: int) -> Transcript:
    """Rounds in which every member writes to the first alone, whose copy this is."""
    team, relay = [Identity.generate(f"Member {number}") for number in range(size)], Key()
    rounds = turns // (size - 1)
    ways = (min(rounds - taken, 100) for taken in range(0, rounds, 100))  # each can be taken 100 times
    norm = Norm.parse(
        _PRIVATE_REPORTS.format(again="".join(f'{{ go = "report", max = {n} }}, ' for n in ways))
    )
    cards, at = [each.card for each in team], int(time.time() * 1000)
    roles = {"reader": [cards[0].principal], "writers": [card.principal for card in cards[1:]]}
    opening = draft_opening(cards[0], relay.id, cards, Terms(norm.version, norm.text, roles, {}), os.urandom)
    records, secrets = [Record(at, team[0].sign(opening))], {}
    replica = Replica(log := Log(records[0]), team[0])
    writers = {each.card.principal: Writer(replica, each, os.urandom) for each in team}
    while speakers := list(replica.fold.speakers):
        writer = writers[speakers[0]]
        records.append(Record(at, writer.say(writer.draft("say", {"text": message(len(log))}))))
        event = replica.apply(records[-1], ours=True)
        secrets[event.seq] = event.opened
    receipt = relay.sign(Receipt(log.id, len(log) - 1, log.heads[-1]))
    return Transcript(team[0], replica.key.secret, records, log.heads, receipt, lambda: "closed", secrets)
