"""Decides which entries prove something against their author. Audits and evidence both ask here.

Every verdict rests on what the author signed: the entry, and the head that it had seen. None rests on a
time or on the entry's place in the log, because a relay can delay an entry and a slow member is no liar.
"""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from social_harness._conversation import BODIES, Act, Commit, Event, Replica, Secret
from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.firewall._internal import PRIOR
from social_harness.institutions._duties import Duties, Opened, Reply
from social_harness.institutions._findings import Charge, Finding
from social_harness.messaging import Record
from social_harness.messaging._internal import Entry


@dataclass(frozen=True)
class Proof:
    """A finding, with the private fields that it needs and, for two answers, the entry of the first."""

    finding: Finding
    opened: Opened = field(default_factory=set)
    first: int | None = None


class Examiner:
    def __init__(self, replica: Replica) -> None:
        self.replica, self._duties = replica, Duties()
        self._dutiful = any(not rule.public for step in replica.norm.steps.values() for rule in step.rules())

    def apply(self, record: Record, opened: Sequence[Secret] = ()) -> tuple[Event, Proof | None]:
        """Like `Replica.apply`."""
        replica = self.replica
        before, reported = copy(replica.fold) if self._dutiful else None, len(replica.reports)
        event = replica.apply(record, opened)
        replica.fold.history.clear()  # no rule reads it, and it would grow with the log

        def proof(charge: Charge, why: str, opened: Opened | None = None) -> Proof:
            kind = "unhonoured" if charge == "unhonoured" else "fault"
            finding = Finding(kind, event.seq, why, event.member, charge)  # type: ignore[arg-type]
            return Proof(finding, opened or set(), event.repeats)

        if event.ignored:
            charge: Charge = "breach" if event.repeats is None else "two answers"
            return event, proof(charge, event.ignored) if event.fault else None
        if before and before.step and event.act:
            reply = Reply(event.seq, event.member, event.act, before.step, before)
            reply.open(event.opened, f"{replica.id}/{before.visit}/{event.member}")
            if broken := self._duties.judge(reply):
                return event, proof("duty", *broken)
        if len(replica.reports) > reported and (do := self._unhonoured(event.member)):
            return event, proof("unhonoured", f"it consented to the effect {do}, and then declined it")
        return event, None

    def _unhonoured(self, member: str) -> str | None:
        for due, result in zip(self.replica.fold.effects(member), self.replica.reports[member], strict=False):
            if result.status != "applied":  # the rest depend on this one
                # An agent's consent does not reach its principal's earlier commitments.
                promised = due.visit is not None and PRIOR not in due.args and result.do == due.do
                return due.do if promised and result.status == "declined" else None
        return None


def answer_in(replica: Replica, record: Record) -> tuple[int, bytes] | None:
    """The turn that a verified entry answers and a hash of what it says, if it is an answer at all."""
    entry = decode(record.entry.body, Entry)
    try:
        plaintext = replica.key.decrypt(entry.body, record.entry.signer)
        answers = entry.kind == "say" and isinstance(decode(plaintext, BODIES), Act | Commit)
    except Invalid:
        return None
    return (entry.turn, hashlib.sha256(plaintext).digest()) if answers else None
