"""What the agent did and refused, for its owner to read."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._files import file_errors
from social_harness._json import Wire
from social_harness._storage_errors import may_pass
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.daily._file_queue import pack, unpack
from social_harness.firewall import Verdict
from social_harness.runtime import Outcome

Kind = Literal["conversation", "asked", "granted", "denied", "refused", "conflict", "contacts"]

TOPIC_CHARS_MAX = 200

_VERSION = 2  # version 1 had fewer kinds, and no `provisional`, `interim` or `continues`

_BARRED = re.compile(r"(\w+) is not offered: (.+)", re.DOTALL)
_VERDICT = re.compile(r"(\w+) (\w+): (.+)", re.DOTALL)

log = logging.getLogger("social_harness.history")


class RecordedEffect(Wire, frozen=True):
    """One of our effects, and what became of it."""

    do: str
    args: dict[str, Any]
    status: str
    why: str = ""


class RecordedAct(Wire, frozen=True):
    """One thing that a member said."""

    member: str
    act: str
    fields: dict[str, Any]


class HistoryRecord(Wire, frozen=True, omit_defaults=False):
    """One line of the history. All but the first three fields are for a finished conversation."""

    at: str
    kind: Kind
    text: str
    conversation: str = ""
    end: str | None = None
    # True if a later record may replace this one. Otherwise it is left out.
    provisional: bool | msgspec.UnsetType = msgspec.UNSET
    # True for a round of a negotiation that the agent goes on with. The last round is recorded again without.
    interim: bool | msgspec.UnsetType = msgspec.UNSET
    continues: str | msgspec.UnsetType = msgspec.UNSET
    opener: str = ""
    ours: bool = False  # whether we opened it
    acts: tuple[RecordedAct, ...] = ()
    effects: tuple[RecordedEffect, ...] = ()
    verdicts: tuple[str, ...] = ()  # where the firewall did not simply allow
    reports: dict[str, list[tuple[str, str]]] = msgspec.field(default_factory=dict)
    transcript: str = ""  # stored relative to the folder, which may move


def blocked(record: HistoryRecord) -> list[str]:
    """What the firewall refused or withheld in a conversation, apart from what its owner denied."""
    verdicts = [found.groups() for line in record.verdicts if (found := _VERDICT.fullmatch(line))]
    stopped = [
        (gate, reason)
        for gate, decision, reason in verdicts
        if decision in ("refused", "withheld") and gate != "approval" and "principal's approval" not in reason
    ]
    # A move that a limit took off the menu is refused with no word of that limit, which its verdict has.
    barred = (_BARRED.fullmatch(why) for gate, _, why in verdicts if stopped and gate == "limits")
    reasons = [f'your agent was not allowed to "{each[1]}": {each[2]}' for each in barred if each]
    # The gate "agent" mostly repeats another gate's reason, in the words that the agent was given.
    given = [why for gate, why in stopped if gate != "agent"] or [why for _, why in stopped]
    reasons += [why for why in given if not (reasons and why.endswith("is not open to us now"))]
    return [f"{reason[0].upper()}{reason[1:].rstrip('.')}." for reason in dict.fromkeys(reasons)]


class HistoryFile:
    """An append-only file of records, and a transcript for each conversation. The agent alone writes it.

    A conversation can be recorded again: after a crash, or when more turns up after a provisional
    outcome. Its last record is the truth.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._path = folder / "history.jsonl"

    def __iter__(self) -> Iterator[HistoryRecord]:
        """The records in order, without those that a later one has replaced."""
        last = {record.conversation: end for record, end in self.after(0)}
        for record, end in self.after(0):
            if not record.conversation or end >= last.get(record.conversation, 0):
                yield record

    def after(self, offset: int) -> Iterator[tuple[HistoryRecord, int]]:
        """The records from that byte on, each with the offset of the next."""
        if not self._path.exists():
            return
        with file_errors(self._path), self._path.open("rb") as file:
            file.seek(offset)
            for line in file:
                if line.rstrip().endswith(b"}}"):  # any other was cut off by a crash, or is being written
                    record = unpack(line, HistoryRecord, f"{self._path} at byte {offset}", _VERSION)
                    yield self._located(record), offset + len(line)
                offset += len(line)

    def find(self, conversation: str) -> HistoryRecord | None:
        """The last record of the conversation whose id begins so."""
        start = conversation.strip().lower()
        records = (record for record, _ in self.after(0) if record.conversation)
        found = {record.conversation: record for record in records if record.conversation.startswith(start)}
        if len(found) > 1:
            raise InputError(f"{len(found)} conversations begin with {start!r}", hint="give more of the id")
        return next(iter(found.values()), None)

    def note(self, kind: Kind, text: str) -> None:
        """Record something other than a conversation. On a full disk it is only logged."""
        try:
            self._append(HistoryRecord(stamp(now()), kind, text))
        except InputError as error:
            if not may_pass(error):
                raise
            log.warning("%s (not recorded: %s: %s)", printable(text), error.place, error.cause)

    def finished(self, outcome: Outcome, verdicts: Iterable[Verdict], me: str, interim: bool = False) -> None:
        """Record a conversation and save its transcript. If this fails it can be repeated."""
        transcript = ""
        if outcome.status != "declined":  # or strangers could fill the disk
            transcript = f"transcripts/{outcome.id}.jsonl"
            path = self._folder / transcript
            with file_errors(path.parent, "write"):
                path.parent.mkdir(mode=0o700, exist_ok=True)
            outcome.transcript.save(path)
        topic = str(outcome.params.get("title") or outcome.params.get("question") or "")
        title = f' "{topic[:TOPIC_CHARS_MAX]}{"..." * (len(topic) > TOPIC_CHARS_MAX)}"' if topic else ""
        stays = outcome.end == "unbooked" and outcome.params.get("old")  # a move that found no time
        result = f"{'kept' if stays else outcome.end or outcome.status}. {outcome.why}"
        text = f"{outcome.norm}{title}, opened by {outcome.opener}: {result}"
        effects = (
            RecordedEffect(e.do, msgspec.to_builtins(dict(e.args)), e.status, e.why) for e in outcome.effects
        )
        notable = (f"{v.gate} {v.decision}: {v.reason}" for v in verdicts if v.decision != "allowed")
        self._append(
            HistoryRecord(
                stamp(now()),
                "conversation",
                text.strip(),
                conversation=outcome.id,
                end=outcome.end,
                provisional=outcome.provisional or msgspec.UNSET,
                interim=interim or msgspec.UNSET,
                continues=outcome.continues or msgspec.UNSET,
                opener=outcome.opener,
                ours=outcome.opener == me,
                acts=tuple(
                    RecordedAct(s.member, s.act, msgspec.to_builtins(dict(s.fields))) for s in outcome.history
                ),
                effects=tuple(effects),
                verdicts=tuple(notable),
                reports={
                    member: list(results) for member, results in outcome.reports.items() if member != me
                },
                transcript=transcript,
            )
        )

    def _append(self, record: HistoryRecord) -> None:
        """Add a line, whole or not at all."""

        def private(path: str, flags: int) -> int:
            return os.open(path, flags, 0o600)

        with file_errors(self._path, "write"), open(self._path, "a+b", buffering=0, opener=private) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            after_a_crash = file.read() not in (b"", b"\n")
            unwritten = (b" (cut off)\n" if after_a_crash else b"") + pack(record, _VERSION)
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
            except OSError:
                file.truncate(size)
                raise
        if not record.interim:
            log.info("%s", printable(record.text), extra={"record": self._located(record)})

    def _located(self, record: HistoryRecord) -> HistoryRecord:
        """The record with the full path of its transcript."""
        path = record.transcript and str(self._folder / record.transcript)
        return msgspec.structs.replace(record, transcript=path)
